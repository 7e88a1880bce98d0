"""The one gate for every file that a spec or a model file names, so that a stranger's reads nothing of the user's."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from netdsl.errors import Span, SpecError, warn
from netdsl.files import PathLike

Allowed = PathLike | Iterable[PathLike]  # files and folders that the user lets netdsl read


@dataclass(frozen=True)
class Folder:
    """Where a spec's paths start from, and how far they may lead. By default they are the user's own, and are free."""

    path: Path = Path()
    readable: tuple[Path, ...] | None = None  # real paths of files and folders; None is everything
    is_spec: bool = False  # a spec is text that its user can read, so asking to train it allows its tables
    reads_weights: bool = True  # an editor has no use for them, and checks a spec at every keystroke

    @classmethod
    def confined(cls, path: PathLike, allow: Allowed = (), is_spec: bool = True) -> Folder:
        """For a file that may have come from anywhere."""
        return cls(Path(path), (), is_spec).allowing(path).allowing(allow)

    @property
    def is_closed(self) -> bool:
        return self.readable == ()

    def allowing(self, allow: Allowed) -> Folder:
        if self.readable is None:
            return self
        paths = [allow] if isinstance(allow, str | os.PathLike) else allow
        return replace(self, readable=(*self.readable, *(Path(os.path.realpath(path)) for path in paths)))

    def permits(self, name: str) -> bool:
        return self.readable is None or any(map(self._real(name).is_relative_to, self.readable))

    def named(self, name: str, span: Span | None = None) -> Path:
        """Where a name leads, to list or compare. Only `locate` says whether it may be opened."""
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", name):  # other surrogates stand for bytes that are not UTF-8
            raise SpecError(f"{name!r} has a character that no file's name can have", span, "type the name again")
        return self.path / name

    def locate(self, name: str, span: Span | None = None) -> Path:
        """The path to open, for a name that a spec gives. No other way from a name to a file is safe."""
        path = self.named(name, span)
        if self.is_closed:
            raise SpecError(f"`{name}` may not be opened here", span, "give the data or the numbers themselves")
        if not self.permits(name):
            raise SpecError(
                f"`{name}` leads outside the {'spec' if self.is_spec else 'model'}'s own folder, so it is not read",
                span,
                f"if you want `{self._real(name)}` read, name it with `--allow`, or with `allow=` in Python",
            )
        return path

    def for_training(self, tables: Iterable[str]) -> Folder:
        """A spec that the user trains may read its tables wherever they are, and says so."""
        outside = [self._real(name) for name in tables if self.is_spec and not self.permits(name)]
        for path in outside:
            warn(f"reading `{path}`, which is outside the spec's own folder; `--allow` or `allow=` approves it")
        return self.allowing(outside)

    def _real(self, name: str) -> Path:
        """With `..` and symbolic links followed."""
        return Path(os.path.realpath(self.named(name)))


OWN, CLOSED = Folder(), Folder(readable=())
