"""The pattern files of PROBEN1, FANN and SNNS: a few counts, and then each row's inputs and targets."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from netdsl import files
from netdsl.errors import DataError
from netdsl.reading.cells import Cells
from netdsl.reading.table import Split, Table, pattern_names
from netdsl.reading.words import Lines, Words
from netdsl.wording import counted

READY = 10  # patterns whose numbers all lie within this of zero were scaled by their author


def read_proben1(content: bytes, name: str) -> Table:
    file = Lines(files.decode(content, name), name, DataError)
    start = _body(file, "=")
    fields = file.fields("=", start)

    def counts(*keys: str) -> list[int]:
        return [file.count(*file.field(fields, key)) for key in keys]

    inputs, outputs = sum(counts("bool_in", "real_in")), sum(counts("bool_out", "real_out"))
    parts = counts("training_examples", "validation_examples", "test_examples")
    if not parts[0]:
        raise file.fault(fields["training_examples"][0], "there are no training examples")
    words = _words(file, start)
    if (wrong := (words.widths != inputs + outputs) & (words.widths > 0)).any():
        found = counted(int(words.widths[wrong][0]), "number")
        raise file.fault(words.places[wrong][0], f"this row has {found}, and the header says {inputs + outputs:,}")
    table = _table("PROBEN1", words, sum(parts), inputs, outputs)
    split = Split(*np.split(np.arange(sum(parts)), np.cumsum(parts[:2])))
    return replace(table, split=split, defaults={k: v for k, v in table.defaults.items() if k != "split"})


def read_fann(content: bytes, name: str) -> Table | None:
    """None for a plain table that happens to open with three whole numbers: FANN's files have no signature."""
    file = Lines(files.decode(content, name), name, DataError)
    first = _body(file, "=")
    rows, inputs, outputs = map(int, file.lines[first].split())
    words = _words(file, first + 1)
    adds_up = rows * inputs * outputs and len(words) == rows * (inputs + outputs)
    tabbed = all(line.count("\t") == 2 for line in file.lines[first : first + 3])  # and so it may have empty cells
    if tabbed or not adds_up and (words.widths[words.widths > 0][:2] == 3).all():
        return None
    return _table("FANN", words, rows, inputs, outputs)


def read_snns(content: bytes, name: str) -> Table:
    file = Lines(files.decode(content, name), name, DataError)
    start = _body(file, ":")
    fields = {"no. of output units": (0, "0"), "no. of classes": (0, "0")} | file.fields(":", start)
    for key, (index, value) in fields.items():
        if key.startswith("no. of variable") and file.count(index, value):
            remedy = "SNNS keeps the window that cuts them up outside the file; write each window as a row"
            raise file.fault(index, "patterns with variable dimensions are not supported", remedy)
        if key == "remap function" and value != "None":
            remedy = "write the remapped targets into the patterns, and delete this line"
            raise file.fault(index, f"the remap function `{value[:60]}` is not supported", remedy)
    rows, inputs, outputs, classes = (
        file.count(*file.field(fields, f"no. of {key}"))
        for key in ("patterns", "input units", "output units", "classes")
    )
    table = _table("SNNS", _words(file, start), rows, inputs, outputs, named=bool(classes))
    if classes:
        table.notes.append("Left out the patterns' class names, so each pattern comes once in an epoch.")
    return table


def refuse_results(content: bytes, name: str) -> NoReturn:
    raise DataError(f"`{name}` is an SNNS result file, which is not supported", help="give the `.pat` file instead")


def refuse_network(content: bytes, name: str) -> NoReturn:
    raise DataError(f"`{name}` holds a network, and not data", help="name the network first, and then its data")


def _body(file: Lines, mark: str) -> int:
    """The index of the first line after the header: the first to open with a number."""
    starts = (
        i for i, line in enumerate(file.lines) if re.match(r"\s*[-+.\d[]", line) and mark not in line.split("#")[0]
    )
    return next(starts, len(file.lines))


def _words(file: Lines, start: int) -> Words:
    texts = [line.partition("#")[0] for line in file.lines[start:]]
    if not any("." in text for text in texts):  # in some locales these programs write decimal commas
        texts = [text.replace(",", ".") for text in texts]
    return Words(file, texts, range(start, len(file.lines)))


def _table(kind: str, words: Words, rows: int, inputs: int, outputs: int, named: bool = False) -> Table:
    """With `named`, a word follows each row. Nothing is sized by the header until the body has borne it out."""
    file, width = words.file, inputs + outputs + named
    claim = f"{counted(rows, 'row')} of {counted(inputs, 'input')} and {counted(outputs, 'output')}"
    if not rows * inputs:
        raise file.fault(0, f"there is nothing to read: the {kind} header says {claim}")
    if len(words) < rows * width:
        raise file.fault(-1, f"the file ends in row {len(words) // width + 1:,}, but its {kind} header says {claim}")
    if len(words) > rows * width:
        raise file.fault(words.line(rows * width), f"the file goes on past the {claim} that its {kind} header says")
    values = words.numbers([True] * (width - 1) + [False] if named else None).reshape(rows, -1)
    columns = dict(zip(pattern_names(inputs, outputs), map(Cells, np.ascontiguousarray(values.T)), strict=True))
    defaults: dict[str, Any] = {"inputs": ["x*"], "split": "none"}
    if outputs:
        defaults |= {"target": ["y*"], "task": "regression"}  # a column to a unit, even where they stand for classes
    if max(values.max(), -values.min()) <= READY:
        defaults["scale"] = "none"
    lines = words.line(np.arange(rows) * width) + 1
    return Table(file.name, columns, lines, [f"Read `{file.name}` as {kind} data: {claim}."], defaults)
