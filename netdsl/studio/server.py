"""The web server, which answers only this machine's own browser, and only at the address that it printed."""

from __future__ import annotations

import asyncio
import hashlib
import json
import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tornado import httpserver, netutil, web, websocket

from netdsl.errors import Error
from netdsl.studio.messages import Message
from netdsl.studio.tab import Studio, Tab

LOOPBACK, USUAL_PORT = "127.0.0.1", 8642
LARGEST_MESSAGE = 70 << 20  # bytes: a table of 50 MB, in base 64
PAGE = Path(__file__).with_name("page")
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
HEADERS = {
    # Nothing runs but the page's own scripts, even if a user's text were to be taken for markup.
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guarded(web.RequestHandler):
    """The token is part of every path. A cookie would also be sent to every other port of this machine."""

    def set_default_headers(self) -> None:
        for name, value in HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        headers, port = self.request.headers, self.settings["port"]
        host, token = headers.get("Host"), self.request.path.split("/")[1:2] or [""]
        is_own_host = host in [name + f":{port}" * (port != 80) for name in (LOOPBACK, "localhost")]
        is_own_origin = headers.get("Origin", f"http://{host}") == f"http://{host}"
        if not (is_own_host and is_own_origin and secrets.compare_digest(token[0].encode(), self.settings["token"])):
            self.set_status(403)
            self.set_header("Content-Type", "text/plain")
            self.finish("Open the address that `netdsl studio` printed. It is a new one at each start.\n")


class PageFile(Guarded):
    def get(self) -> None:
        name = self.request.path.partition("/")[2].partition("/")[2] or "index.html"
        if name not in (path.name for path in PAGE.iterdir()):
            raise web.HTTPError(404)
        if self.request.path.count("/") < 2:
            return self.redirect(self.request.path + "/")
        self.set_header("Content-Type", f"{TYPES[Path(name).suffix]}; charset=utf-8")
        # The browser keeps unsent text by port, and another folder's studio may be the next to use this one.
        folder = hashlib.sha256(bytes(self.settings["studio"].workspace.root)).hexdigest()[:16]
        return self.write((PAGE / name).read_text("utf-8").replace("{folder key}", folder))


class Socket(Guarded, websocket.WebSocketHandler):
    tab: Tab | None = None

    def open(self, *_: str, **__: str) -> None:
        self.set_nodelay(True)
        self.tab = Tab(self.settings["studio"], self._send)

    def on_message(self, message: str | bytes) -> None:
        assert self.tab
        self.tab.receive(json.loads(message))

    def on_close(self) -> None:
        if self.tab:
            self.tab.close()

    def _send(self, message: Message) -> None:
        with suppress(websocket.WebSocketClosedError):
            self.write_message(json.dumps(message)).add_done_callback(lambda sent: sent.cancelled() or sent.exception())


def serve(studio: Studio, port: int | None, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C. `announce` gets the address, once the port is open."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(studio, _listen(port), announce))


def _listen(port: int | None) -> list[socket.socket]:
    try:
        return netutil.bind_sockets(USUAL_PORT if port is None else port, LOOPBACK)
    except (OSError, OverflowError) as fault:
        if port is None:
            return _listen(0)
        raise Error(f"cannot listen on port {port}: {fault}", help="choose another, or leave out `--port`") from None


async def _serve(studio: Studio, sockets: list[socket.socket], announce: Callable[[str], None]) -> None:
    port, token = sockets[0].getsockname()[1], secrets.token_urlsafe(18)
    settings: dict[str, Any] = {"studio": studio, "port": port, "token": token.encode()}
    settings |= {"websocket_max_message_size": LARGEST_MESSAGE, "log_function": lambda _: None}
    application = web.Application([(r"/[^/]*/socket", Socket), (r".*", PageFile)], **settings)
    httpserver.HTTPServer(application, max_body_size=1024).add_sockets(sockets)
    announce(f"http://{LOOPBACK}:{port}/{token}/")
    try:
        await asyncio.Event().wait()
    finally:
        for tab in list(studio.tabs):
            tab.close()
