"""The folder where the studio was started: the only place where it reads or writes the user's files."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path

from netdsl import files
from netdsl.access import Folder
from netdsl.errors import Error, Span, SpecError

GALLERY = files.shipped("specs")
EXAMPLES = {path.name: path for path in sorted(GALLERY.glob("*.net"))}
EXAMPLE_TABLES = {
    path.name: path for path in GALLERY.iterdir() if path.is_file() and path.suffix not in (".net", ".md")
}
LONGEST_SPEC = 2 << 20  # bytes
MOST_LISTED = 200
_OUTSIDE = "`{}` is outside the folder where the studio was started"
_REMEDY = "use a file inside that folder, or start the studio in a folder that holds it"


class Conflict(Error):
    """A save would replace a file that the user has not seen. Repeating it with `fingerprint` approves that."""

    def __init__(self, message: str, fingerprint: str) -> None:
        super().__init__(message)
        self.fingerprint = fingerprint


@dataclass(frozen=True)
class StudioFolder(Folder):
    """The gallery's tables stand in for missing files of the same names, so that opening an example writes nothing."""

    def locate(self, name: str, span: Span | None = None) -> Path:
        if not self.permits(name):
            raise SpecError(_OUTSIDE.format(name), span, _REMEDY)
        path = self.path / name
        return EXAMPLE_TABLES[name] if name in EXAMPLE_TABLES and not path.exists() else path


@dataclass(frozen=True)
class Workspace:
    root: Path  # with links followed

    def path(self, name: files.PathLike) -> Path:
        if "\0" in str(name) or not (path := Path(os.path.realpath(self.root / name))).is_relative_to(self.root):
            raise Error(_OUTSIDE.format(name), help=_REMEDY)
        return path

    def name(self, path: files.PathLike) -> str:
        return self.path(path).relative_to(self.root).as_posix()

    def folder(self, spec: str) -> Folder:
        """Where the paths in that spec start from."""
        return StudioFolder(self.path(Path(spec).parent), (self.root,))

    def specs(self) -> list[str]:
        found = islice(chain(self.root.glob("*.net"), self.root.glob("[!.]*/*.net")), MOST_LISTED)
        inside = (path for path in found if path.resolve().is_relative_to(self.root))
        return sorted(path.relative_to(self.root).as_posix() for path in inside)

    def read_spec(self, name: str) -> tuple[str, str]:
        """Its text and its fingerprint."""
        if not (path := self.path(name)).is_file():
            raise Error(f"there is no file `{name}`", help="check its name")
        require_short(name, len(content := files.read_bytes(path, LONGEST_SPEC + 1)))
        return files.decode(content, name).replace("\r\n", "\n").replace("\r", "\n"), _fingerprint([content])

    def save_spec(self, name: str, text: str, seen: str | None) -> str:
        """Gives the new fingerprint."""
        if Path(name).suffix != ".net":
            raise Error(f"`{name}` is not named as a spec", help="end its name in `.net`")
        self.require_approval([name], seen)
        files.write_atomically(self.path(name), text)
        self.copy_example_tables(name, text)
        return _fingerprint([text.encode()])

    def require_approval(self, names: Collection[files.PathLike], seen: str | None) -> None:
        """Files that exist may be replaced only if `seen` is the fingerprint of what they hold now."""
        existing = [path for path in map(self.path, names) if path.is_file()]
        if existing and (now := _fingerprint(list(map(files.read_bytes, existing)))) != seen:
            listed = " and ".join(f"`{self.name(path)}`" for path in existing)
            raise Conflict(f"{listed} {'changed on disk' if seen else 'would be replaced'}", now)

    def copy_example_tables(self, spec: str, text: str) -> None:
        """What is saved from an example must also work outside the studio."""
        for name, source in EXAMPLE_TABLES.items():
            if f'"{name}"' in text and not os.path.lexists(path := self.folder(spec).path / name):
                files.write_atomically(path, source.read_bytes())

    def add_table(self, spec: str, name: str, content: bytes) -> tuple[Path, bool]:
        """Put a file beside a spec, under a name that replaces nothing. Gives its path, and whether it is new."""
        given = Path(Path(name).name.lstrip(".") or "table.csv")
        stem, dot, suffixes = given.name.partition(".")
        for number in count(1):
            path = self.path(self.folder(spec).path / f"{stem}{f'-{number}' * (number > 1)}{dot}{suffixes}")
            if not path.exists() or (path.is_file() and files.read_bytes(path) == content):
                break
        if is_new := not path.exists():
            files.write_atomically(path, content)
        return path, is_new


def require_short(name: str, length: int) -> None:
    if length > LONGEST_SPEC:
        message = f"`{name}` is longer than the {LONGEST_SPEC >> 20} MB that the studio edits"
        raise Error(message, help="keep its rows or weights in files of their own, or use the other commands")


def _fingerprint(contents: list[bytes]) -> str:
    return hashlib.sha256(b"\0".join(contents)).hexdigest()
