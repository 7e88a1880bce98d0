"""Text that is not saved yet, kept on disk so that it outlasts the tab and the server."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from uuid import uuid4

from netdsl import files
from netdsl.errors import Error
from netdsl.studio.workspace import Workspace

FOLDER = ".netdsl-drafts"


@dataclass(frozen=True)
class Document:
    """What one tab's editor holds."""

    name: str  # the file that it would be saved as, from the workspace's root
    text: str
    saved: str  # the text as it was opened or last saved
    fingerprint: str | None = None  # of the file at that time, if there was one
    id: str = field(default_factory=lambda: uuid4().hex)


class Drafts:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def keep(self, document: Document) -> None:
        """A document with no changes needs no draft."""
        path = self._path(document.id)
        if document.text == document.saved:
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()
        else:
            with suppress(OSError):  # writing reports it
                path.parent.mkdir(exist_ok=True)
            files.write_atomically(path, json.dumps(asdict(document)))

    def adopt(self, draft: Document) -> Document:
        """The same draft under a new id, so that the tab that wrote it cannot come back and write over later work."""
        adopted = replace(draft, id=uuid4().hex)
        try:
            self._path(draft.id).rename(self._path(adopted.id))
        except OSError:
            return draft
        return adopted

    def newest_first(self) -> list[tuple[Document, float]]:
        """Each with the time of its last change."""
        found = []
        for listed in (self.workspace.root / FOLDER).glob("*.json"):
            with suppress(Error, OSError, ValueError, TypeError):  # a stray file is not a draft
                path = self._path(listed.stem)
                draft = Document(**json.loads(path.read_bytes()) | {"id": listed.stem})
                found.append((draft, path.stat().st_mtime))
        return sorted(found, key=lambda draft: -draft[1])

    def _path(self, id: str) -> Path:
        if not re.fullmatch(r"[0-9a-f]{32}", id):
            raise Error("that is not the name of a draft", help="reload the page")
        return self.workspace.path(f"{FOLDER}/{id}.json")
