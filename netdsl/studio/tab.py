"""One tab of the browser: its requests, each passed to the part that can answer it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from uuid import uuid4

from netdsl import formats
from netdsl.drawing import picture, plots
from netdsl.drawing.options import Options
from netdsl.editor.highlighting import RULES
from netdsl.errors import Error
from netdsl.report.plots import KINDS
from netdsl.studio import bench, drafter
from netdsl.studio.drafts import Document, Drafts
from netdsl.studio.messages import Message, failure
from netdsl.studio.worker import Worker
from netdsl.studio.workspace import EXAMPLES, Workspace, require_short

PATIENCE = 20  # seconds, for the drafter


@dataclass
class Studio:
    """What the tabs share."""

    workspace: Workspace
    first: Document  # what the command asked for
    restores_any: bool  # whether a new tab takes up a draft of any spec, or only one of `first`
    table: Message | None = None  # a table that the command named, whose target is still to be picked
    tabs: set[Tab] = field(default_factory=set)


class Tab:
    def __init__(self, studio: Studio, send: Callable[[Message], None]) -> None:
        self.studio, self.workspace, self.drafts, self.send = studio, studio.workspace, Drafts(studio.workspace), send
        self.holds = ""  # the id of its document
        self.bench: Worker | None = None
        self.drafter = self._new_drafter()
        self._deadlines: dict[int, asyncio.TimerHandle] = {}  # of the requests that the drafter has
        studio.tabs.add(self)

    def close(self) -> None:
        self.studio.tabs.discard(self)
        self.stop()
        self.drafter.end()
        for deadline in self._deadlines.values():
            deadline.cancel()

    def receive(self, request: Message) -> None:
        number, op = request["number"], request["op"]
        if op in drafter.OPERATIONS:
            self._deadlines[number] = asyncio.get_running_loop().call_later(PATIENCE, self._from_drafter, None)
            return self.drafter.send(request)
        if op in bench.OPERATIONS and self.bench:
            return self.bench.send(request)
        try:
            if op not in ("hello", "listing", "open", "keep", "save_spec", "start", "stop"):
                raise Error("there is no model yet", help="mend the spec, or press Reset")
            reply = getattr(self, op)(**{key: value for key, value in request.items() if key not in ("number", "op")})
        except Exception as fault:
            reply = failure(fault)
        return self.send({"number": number, **(reply or {})})

    # ---- Documents

    def hello(self, own: Message | None, unsent: list[Message]) -> Message:
        """`own` is the document that a reloaded tab had, and `unsent` those typed while the server was away."""
        kept, unwritten = [], []
        for each in (Document(**it) for it in unsent if it["id"] not in self._held()):
            try:
                self.drafts.keep(each)
                kept.append(each.id)
            except Error:  # in a folder that cannot be written, the browser goes on keeping it
                unwritten.append(each)
        document = Document(**own) if own else self._first_document(unwritten)
        if document.fingerprint and document.text == document.saved and self.workspace.path(document.name).is_file():
            document = self._file(document.name)  # it may have changed on disk, and there is nothing to lose
        table, self.studio.table = self.studio.table, None
        return self._hold(document) | {
            "kept": kept,
            "table": table,
            "highlighting": [(pattern, scope.split(".")[:2]) for pattern, scope, _ in RULES],
            "views": Options.__dataclass_fields__["view"].metadata["choices"],
            "plots": [kind for kind in KINDS if kind != "learning"],
            "formats": {"export": formats.EXTENSIONS, "diagram": picture.FORMATS, "plot": plots.FORMATS},
        }

    def listing(self) -> Message:
        drafts = [(draft, time) for draft, time in self.drafts.newest_first() if draft.id not in self._held()]
        summaries = {name: path.read_text("utf-8").partition("\n")[0].lstrip("# ") for name, path in EXAMPLES.items()}
        return {
            "examples": summaries,
            "files": self.workspace.specs(),
            "drafts": [{"id": draft.id, "name": draft.name, "time": time} for draft, time in drafts],
        }

    def open(self, source: str, name: str, text: str = "") -> Message:
        if source == "text":
            require_short(name, len(text))
            return self._hold(Document(name, text.replace("\r\n", "\n"), ""))
        if source == "example":
            text = EXAMPLES[name].read_text("utf-8")
            return self._hold(Document(name, text, text))
        if source == "file":
            return self._hold(self._file(name))
        for draft, _ in self.drafts.newest_first():
            if draft.id == name:
                return self._hold(self.drafts.adopt(draft))
        raise Error("that draft has been saved or discarded", help="open its file")

    def keep(self, document: Message) -> None:
        self.drafts.keep(Document(**document))

    def save_spec(self, file: str, text: str, seen: str | None) -> Message:
        return {"fingerprint": self.workspace.save_spec(file, text, seen), "name": self.workspace.name(file)}

    def _first_document(self, unwritten: list[Document]) -> Document:
        first = self.studio.first
        for draft in *unwritten, *(draft for draft, _ in self.drafts.newest_first()):
            if draft.id not in self._held() and (self.studio.restores_any or draft.name == first.name):
                return self.drafts.adopt(draft)
        return replace(first, id=uuid4().hex)

    def _file(self, name: str) -> Document:
        text, fingerprint = self.workspace.read_spec(name)
        return Document(name, text, text, fingerprint)

    def _held(self) -> set[str]:
        return {tab.holds for tab in self.studio.tabs}

    def _hold(self, document: Document) -> Message:
        """A duplicated tab gets a document of its own."""
        if document.id in self._held():
            document = replace(document, id=uuid4().hex)
        self.holds = document.id
        return {"document": asdict(document)}

    # ---- Workers

    def start(self, name: str, text: str, serial: int) -> None:
        """Events carry the `serial`, so that the page can drop those of a model that it has given up."""
        self.stop()
        self.bench = Worker(partial(self._from_bench, serial), bench.main, self.workspace, name, text)

    def stop(self) -> None:
        if self.bench:
            self.bench.end()
        self.bench = None

    def _from_bench(self, serial: int, message: Message | None) -> None:
        if message is None:
            self.bench = None
            fault = Error("the model's process has ended, perhaps for lack of memory", help="press Reset")
            message = {"event": "status", "state": "refused", **failure(fault)}
        self.send({"serial": serial, **message})

    def _new_drafter(self) -> Worker:
        return Worker(self._from_drafter, drafter.main, self.workspace)

    def _from_drafter(self, message: Message | None) -> None:
        """None means that it has died, or has run out of time."""
        if message:
            self._deadlines.pop(message["number"]).cancel()
            return self.send(message)
        self.drafter.end()
        self.drafter = self._new_drafter()
        fault = Error(f"this is too large to read and draw in {PATIENCE} seconds", help="make it smaller")
        while self._deadlines:
            number, deadline = self._deadlines.popitem()
            deadline.cancel()
            self.send({"number": number, **failure(fault)})
        return None
