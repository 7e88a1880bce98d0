"""A process that works for one tab, and that can be ended at any moment, whatever it is doing."""

from __future__ import annotations

import asyncio
import multiprocessing
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from netdsl.studio.messages import Message

# A fork server imports the libraries once, and then starts a worker in milliseconds. Windows has none.
_processes: Any = multiprocessing.get_context(
    "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
)


class Worker:
    """Runs `main(line, *arguments)`. Its messages go to `hear` on the event loop, and then None if it dies."""

    def __init__(self, hear: Callable[[Message | None], None], main: Callable[..., None], *arguments: Any) -> None:
        self._hear, self._loop, self._is_ended = hear, asyncio.get_running_loop(), False
        self._outbox: SimpleQueue[Message | None] = SimpleQueue()
        self._line, far = _processes.Pipe()
        _processes.set_forkserver_preload(["netdsl.studio.bench", "netdsl.studio.drafter"])
        self._process = _processes.Process(target=_run, args=(main, far, *arguments), daemon=True)
        # Starting, sending and receiving can each block, which the event loop must never do.
        threading.Thread(target=self._supervise, args=(far,), daemon=True).start()

    def send(self, message: Message) -> None:
        self._outbox.put(message)

    def end(self) -> None:
        self._is_ended = True
        self._outbox.put(None)
        if self._process.pid:
            self._process.kill()

    def _supervise(self, far: Connection) -> None:
        with suppress(EOFError, OSError):
            with far:
                self._process.start()
            threading.Thread(target=self._send_all, daemon=True).start()
            while not self._is_ended:
                self._pass_on(self._line.recv())
            self._process.kill()  # it may have been ended before it had started
        self._outbox.put(None)
        self._pass_on(None)

    def _send_all(self) -> None:
        with suppress(OSError):
            while message := self._outbox.get():
                self._line.send(message)

    def _pass_on(self, message: Message | None) -> None:
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(lambda: self._is_ended or self._hear(message))


def _run(main: Callable[..., None], line: Connection, *arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which ends its workers
    with suppress(EOFError, ConnectionError):
        main(line, *arguments)
