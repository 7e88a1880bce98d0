"""Networks in files: readers chosen by a file's content, and writers by its extension."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from netdsl import files
from netdsl.access import Allowed, Folder
from netdsl.errors import Error, SpecError
from netdsl.formats.stored import Stored
from netdsl.graph import parse
from netdsl.graph.steps import Data

if TYPE_CHECKING:
    from netdsl.runtime import Machine

__all__ = ["READERS", "WRITERS", "Stored", "read", "render", "writer"]

# How a file starts -> `function(content: bytes, name: str) -> Stored`, imported when first needed.
# The first match wins, and a file that matches none is a spec.
READERS = {
    rb'.{4}\0{4}|.{8}\{"__metadata__"': "model_file:read",
    rb"\x80[\x02-\x05]|(c|\(i)[\w.]+\r?\n\w+\r?\n|PK\x03\x04": "model_file:refuse_pickle",
    rb"SNNS network definition file": "snns:read",
    rb"FANN_F(LO|IX)_\d": "fann:read",
    rb"<[?!\w]": "graphml:read",
    rb"(?i)(%[^\n]*\n\s*)*\*(vertices|network)": "unsupported:pajek",
    rb"SNNS (pattern|result)|(bool|real)_(in|out)=|\d+ \d+ \d+\s": "unsupported:patterns",
}
# Extension -> `function(machine, path: Path) -> {path: bytes or text}`, since one export may be several files.
WRITERS = {
    ".net": "spec_file:render",
    ".graphml": "graphml:render",
    ".c": "c_file:render",
    ".onnx": "onnx_file:render",
}
_MODEST_SIZE = 64 << 20  # bytes: a smaller file is read without importing NumPy to ask about memory


def read(
    source: files.PathLike, set: Mapping[str, Any] | None = None, delay_cycles: bool = False, allow: Allowed = ()
) -> Stored:
    """Open a spec, a saved model, another program's network, or a bare shorthand such as `2-1-1x`.

    `delay_cycles` concerns GraphML, the one format whose cycles may lack a stated order or delay.
    """
    name = os.fspath(source)
    if isinstance(source, str) and re.fullmatch(r"(\d+|_)(-(\d+|_))+x?", name) and not os.path.isfile(name):
        return Stored(parse(f"network net = {name}", file="<shorthand>", set=set))
    if Path(name).suffix.lower() in (".csv", ".tsv"):
        raise Error(
            f"`{name}` is named as a table, where a network is needed", help="the network comes before the data"
        )
    if os.path.isfile(name) and (size := os.path.getsize(name)) > _MODEST_SIZE:
        from netdsl.memory import require_memory

        require_memory(size, f"the file `{name}`", "use a machine with more memory")
    content = files.read_bytes(name)
    for start, reader in READERS.items():
        if any(re.match(start, head, re.DOTALL) for head in (content[:4096], files.opening(content))):
            if set:
                raise SpecError(f"`{name}` is not a spec, so it has no `let` values to set", help="leave out `--set`")
            options = {"delay_cycles": delay_cycles} if reader == "graphml:read" else {}
            stored: Stored = resolve_name(f"{__name__}.{reader}")(content, name, **options)
            break
    else:
        folder = Folder.confined(Path(name).parent, allow)
        stored = Stored(parse(files.decode(content, name), file=name, set=set, folder=folder))
    if stored.is_model_file:  # it holds its own arrays, but only names its tables
        folder, steps = Folder.confined(Path(name).parent, allow, is_spec=False), stored.network.steps
        steps[:] = [replace(step, folder=folder) if isinstance(step, Data) else step for step in steps]
    stored.path = Path(name)
    return stored


def writer(path: files.PathLike) -> str:
    """The entry of `WRITERS` for a file's extension."""
    extension = Path(path).suffix.lower()
    if extension not in WRITERS:
        known = ", ".join(f"`{each}`" for each in WRITERS)
        raise Error(f"cannot tell a format from the name `{path}`", help=f"end it with one of {known}")
    return WRITERS[extension]


def render(machine: Machine, path: files.PathLike) -> dict[Path, bytes | str]:
    """The content of each file that an export to `path` consists of."""
    machine.require_finite()
    rendered: dict[Path, bytes | str] = resolve_name(f"{__name__}.{writer(path)}")(machine, Path(path))
    return rendered
