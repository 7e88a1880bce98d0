"""Networks in files: readers chosen by a file's content, and writers by its extension."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netdsl import files
from netdsl.access import Allowed, Folder
from netdsl.errors import Error, SpecError
from netdsl.formats.stored import Stored
from netdsl.graph import parse
from netdsl.graph.steps import Data

if TYPE_CHECKING:
    from netdsl.formats.c_file.integer import IntegerProgram
    from netdsl.runtime import Machine

__all__ = ["EXTENSIONS", "Files", "Stored", "extension_of", "read", "render"]

# How a file starts, and the format that this shows. The first match wins, and a file that matches none is a spec.
SIGNATURES = {
    rb'.{4}\0{4}|.{8}\{"__metadata__"': "model",
    rb"\x80[\x02-\x05]|(c|\(i)[\w.]+\r?\n\w+\r?\n|PK\x03\x04": "pickle",
    rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]": "onnx",  # the IR version, and the tag of a later field
    rb"SNNS network definition file": "snns",
    rb"FANN_F(LO|IX)_\d": "fann",
    rb"<[?!\w]": "graphml",
    rb"(?i)(%[^\n]*\n\s*)*\*(vertices|network)": "pajek",
    rb"SNNS (pattern|result)|(bool|real)_(in|out)=|\d+ \d+ \d+\s": "patterns",
}
EXTENSIONS = (".net", ".graphml", ".c", ".arduino", ".onnx", ".html")  # of the formats that can be written
Files = dict[Path, bytes | str]  # the content of each
_SHORTHAND = r"(\d+|_)(-(\d+|_))+x?( *:.*)?"
_MODEST_SIZE = 64 << 20  # bytes: a smaller file is read without importing NumPy to ask about memory


def read(
    source: files.PathLike, set: Mapping[str, Any] | None = None, delay_cycles: bool = False, allow: Allowed = ()
) -> Stored:
    """Open a spec, a saved model, another program's network, `auto`, or a shorthand such as `2-3-1: hidden=tanh`.

    `delay_cycles` concerns GraphML, the one format whose cycles may lack a stated order or delay.
    """
    name = os.fspath(source)
    if isinstance(source, str) and re.fullmatch(_SHORTHAND, name) and not os.path.isfile(name):
        return Stored(parse(f"network net = {name}", file="<shorthand>", set=set))
    if source == "auto" and not os.path.isfile(name):
        from netdsl.design.survey import SETTINGS

        lets = "".join(f"\nlet {setting} = 1" for setting in SETTINGS if setting in (set or ()))
        return Stored(parse(f"network auto = auto{lets}", file="<shorthand>", set=set))
    if re.search(r"\n|^network \S+ *[={]", name) and not os.path.isfile(name):
        raise Error("this is a spec's text, where its file is needed", help="save it, or give it to `netdsl.parse`")
    if Path(name).suffix.lower() in (".csv", ".tsv"):
        raise Error(
            f"`{name}` is named as a table, where a network is needed", help="the network comes before the data"
        )
    if os.path.isfile(name) and (size := os.path.getsize(name)) > _MODEST_SIZE:
        from netdsl.memory import require_memory

        require_memory(size, f"the file `{name}`", "use a machine with more memory")
    content = files.read_bytes(name)
    if kind := kind_of(content):
        if set:
            raise SpecError(f"`{name}` is not a spec, so it has no `let` values to set", help="leave out `--set`")
        stored = _reader(kind, delay_cycles, Folder.confined(Path(name).parent, allow, is_spec=False))(content, name)
    elif Path(name).suffix.lower() == ".onnx":
        raise SpecError(f"`{name}` is not an ONNX model, or is damaged or cut short", help="copy or export it again")
    else:
        folder = Folder.confined(Path(name).parent, allow)
        stored = Stored(parse(files.decode(content, name), file=name, set=set, folder=folder))
    if stored.is_model_file:  # it holds its own arrays, but only names its tables
        folder, steps = Folder.confined(Path(name).parent, allow, is_spec=False), stored.network.steps
        steps[:] = [replace(step, folder=folder) if isinstance(step, Data) else step for step in steps]
    stored.path = Path(name)
    return stored


def kind_of(content: bytes) -> str | None:
    """The format that a file's start shows, or None for a spec."""
    heads = content[:4096], files.opening(content)
    kinds = (kind for start, kind in SIGNATURES.items() if any(re.match(start, head, re.DOTALL) for head in heads))
    return next(kinds, None)


def _reader(kind: str, delay_cycles: bool, folder: Folder) -> Callable[[bytes, str], Stored]:
    """Each format is imported when it is first needed, since most of them load a large library."""
    if kind in ("model", "pickle"):
        from netdsl.formats import model_file

        return model_file.read if kind == "model" else model_file.refuse_pickle
    if kind == "onnx":
        from netdsl.formats import onnx_import

        return partial(onnx_import.read, folder=folder)
    if kind == "snns":
        from netdsl.formats import snns

        return snns.read
    if kind == "fann":
        from netdsl.formats import fann

        return fann.read
    if kind == "graphml":
        from netdsl.formats import graphml

        return partial(graphml.read, delay_cycles=delay_cycles)
    from netdsl.formats import unsupported

    return unsupported.pajek if kind == "pajek" else unsupported.patterns


def extension_of(path: files.PathLike, integer: bool = False) -> str:
    """One of `EXTENSIONS`. With `integer`, it must be one that can hold an integer model."""
    extension = Path(path).suffix.lower()
    if extension not in EXTENSIONS:
        known = ", ".join(f"`{each}`" for each in EXTENSIONS)
        raise Error(f"cannot tell a format from the name `{path}`", help=f"end it with one of {known}")
    if integer and extension not in (".c", ".arduino"):
        raise Error(f"a `{extension}` file cannot hold an integer model", help="end the name with `.c` or `.arduino`")
    return extension


def render(machine: Machine, path: files.PathLike, integer: IntegerProgram | None = None) -> Files:
    """The content of each file that an export to `path` consists of."""
    machine.require_finite()
    match extension_of(path, integer is not None):
        case ".net":
            from netdsl.formats.spec_file import render
        case ".graphml":
            from netdsl.formats.graphml import render
        case ".c":
            from netdsl.formats import c_file

            return c_file.render(machine, Path(path), integer)
        case ".arduino":
            from netdsl.formats import arduino

            return arduino.render(machine, Path(path), integer)
        case _:
            from netdsl.formats.onnx_file import render
    return render(machine, Path(path))
