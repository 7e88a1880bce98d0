"""Plain text as examples: windows of characters, each with the characters that follow as its targets."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netdsl import files
from netdsl.data.encoding.encoder import is_text
from netdsl.data.encoding.interface import Interface, allocate
from netdsl.data.examples import Examples
from netdsl.data.scoring import Scores, position_scores
from netdsl.data.splitting.rule import SHARES
from netdsl.errors import DataError, Span
from netdsl.graph.steps import Column
from netdsl.reading.cells import Cells
from netdsl.reading.table import Table

if TYPE_CHECKING:
    from netdsl.graph import Network

STEPS = 128  # in each of the sequences that a text is cut into, for a network with delays
OPTIONS = ("characters", "stride", "split", "split_seed")


def read_text(source: Any) -> Table:
    """A text file as a table with one column, which holds the code point of each character."""
    if isinstance(source, Table) and source.names == ["text"]:
        return source
    if not isinstance(source, str | os.PathLike):
        raise DataError("`characters` needs a text file", help='name one, as in `data "text.txt": characters`')
    return text_table(files.decode(files.read_bytes(source), os.fspath(source)), os.fspath(source))


def text_table(text: str, name: str) -> Table:
    plain = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return Table(name, {"text": Cells(_code_points(plain).astype(float))})


def _code_points(text: str) -> NDArray[Any]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def _checksum(text: Table) -> int:
    return zlib.crc32(text.columns["text"].numbers.astype("<u4").tobytes())


@dataclass(frozen=True)
class TextCoding:
    """A `column text: role=text` statement, with the sizes of the network that reads the text."""

    alphabet: str  # a character's number is its place here
    shares: tuple[float, ...]  # of the training, validation and test parts, which follow one another
    checksum: int  # of the text that was learnt
    window: int  # the characters that the input holds
    positions: int  # the characters that the output predicts: the next one after each input, or after the last
    classes: int
    has_delays: bool

    @classmethod
    def of(cls, network: Network, span: Span | None = None) -> TextCoding | None:
        if not (column := next(filter(is_text, network.columns), None)):
            return None
        alphabet, interface = str(column.options.get("alphabet", "")), Interface.of(network)
        if not (alphabet and len(interface.inputs) == len(interface.outputs) == 1):
            raise DataError("`column text` needs an `alphabet`, one input layer and one output layer", span)
        (source,), (target,) = interface.inputs, interface.outputs
        classes = target.units // target.positions
        if not target.traits.is_distribution or target.positions not in (1, source.units):
            remedy = f"write `{target.name}[{source.units}, _]: softmax(axis=-1)`, or `{target.name}[_]: softmax`"
            raise DataError(f"`{target.name}` must choose the character after each input, or the last", span, remedy)
        if interface.memory and target.positions > 1:
            remedy = f"write `{source.name}[1]` and `{target.name}[_]`"
            raise DataError("a network with delays predicts one character at each step", span, remedy)
        if source.indices is None:
            remedy = f"read it with `{source.name} -> e: lookup(_)`"
            raise DataError(f"`{source.name}` holds the numbers of characters, which need a lookup", span, remedy)
        if (room := min(classes, source.indices.stop)) < len(alphabet):
            message = f"the text has {len(alphabet)} different characters, and the network has room for {room}"
            raise DataError(message, span, "write `_` for the size of the lookup and for the output's last axis")
        shares = tuple(column.options.get("shares", (1, 0, 0)))
        checksum = column.options.get("checksum", 0)
        return cls(alphabet, shares, checksum, source.units, target.positions, classes, bool(interface.memory))

    def has_learnt(self, text: Table) -> bool:
        return self.checksum == _checksum(text)

    def numbers(self, text: Table) -> NDArray[Any]:
        points, known = text.columns["text"].numbers, _code_points(self.alphabet)
        order = known.argsort()
        numbers = order[known.searchsorted(points, sorter=order).clip(max=len(known) - 1)]
        if (unknown := known[numbers] != points).any():
            at = int(unknown.argmax())
            line = np.count_nonzero(points[:at] == ord("\n")) + 1
            message = f"line {line} of `{text.name}` holds {chr(int(points[at]))!r}, which the model has never met"
            raise DataError(message, help="take it out, or train from the spec on a text that has it")
        return np.asarray(numbers)

    def scores(self, outputs: NDArray[Any], examples: Examples) -> Scores:
        assert examples.targets is not None
        labels = [*map(repr, self.alphabet), *range(len(self.alphabet), self.classes)]
        return {"examples": len(outputs)} | position_scores(outputs, examples.targets, labels)

    def parts(self, text: Table, dtype: DTypeLike, stride: int | None = None) -> list[Examples | None]:
        """Training, validation and test. A window may read the part before its own, but no target is in two parts."""
        numbers = self.numbers(text)
        cuts = np.rint(np.cumsum([0, *self.shares]) / sum(self.shares) * len(numbers)).astype(int)
        strides = stride, None, None
        parts = [self.examples(numbers, dtype, *ends, each) for ends, each in zip(pairwise(cuts), strides, strict=True)]
        if any(share and part is None for share, part in zip(self.shares, parts, strict=True)):
            message = f"the {len(numbers):,} characters of `{text.name}` leave a part with no window of {self.window}"
            raise DataError(message, help="give a longer text, a smaller input layer, or `split=none`")
        return parts

    def examples(
        self, numbers: NDArray[Any], dtype: DTypeLike, start: int, stop: int, stride: int | None = None
    ) -> Examples | None:
        """The windows whose targets lie from `start` to `stop`. Unless told, each character is a target once."""
        context = self.window - self.positions + 1  # the characters before a window's first target
        firsts = np.arange(max(start, context), stop - self.positions + 1, stride or self.positions)[:, None]
        if not len(firsts):
            return None
        targets = allocate(len(firsts), self.positions * self.classes, dtype, "use a shorter text or a larger `stride`")
        wanted = numbers[firsts + np.arange(self.positions)].ravel()
        targets[:] = 0
        targets.reshape(-1, self.classes)[np.arange(len(wanted)), wanted] = 1
        lengths = np.bincount(np.arange(len(firsts)) // STEPS).astype(np.int32) if self.has_delays else None
        return Examples(numbers[firsts - context + np.arange(self.window)].astype(dtype), targets, lengths)


def fitted_to_text(network: Network, text: Table, options: Mapping[str, Any], span: Span | None) -> Network:
    """A copy of the network, with its sizes and its alphabet. One that has an alphabet keeps it, and its split."""
    if others := [name for name in options if name not in OPTIONS]:
        raise DataError(f"`{others[0]}` is for tables, and this data is text", span, "leave it out")
    interface = Interface.of(network)
    if interface.memory and "stride" in options:
        raise DataError("a network with delays reads every character in turn", span, "leave out `stride`")
    if any(map(is_text, network.columns)):
        return network.copy()
    if not (len(interface.inputs) == len(interface.outputs) == 1 and interface.inputs[0].units) or network.columns:
        remedy = "write them like `input x[32]` and `output y[32, _]: softmax(axis=-1)`, with no `column` lines"
        raise DataError("text needs one input layer of a stated size, and one output layer", span, remedy)
    alphabet = "".join(map(chr, np.flatnonzero(np.bincount(text.columns["text"].numbers.astype(int)))))
    if len(alphabet) < 2:
        raise DataError(f"`{text.name}` has fewer than two different characters", span, "check the file")
    source, target = interface.inputs[0].name, interface.outputs[0].name
    positions = math.prod(size or 1 for size in network.shapes[target][:-1])
    activation = "softmax(axis=-1)" if positions > 1 else "softmax"
    network = network.sized({}, {target: positions * len(alphabet)}, {target: activation}, {source: len(alphabet)})
    stored = {"alphabet": alphabet, "shares": _shares(options, span), "checksum": _checksum(text)}
    network.columns = [Column("text", {"role": "text"} | stored)]
    return network


def _shares(options: Mapping[str, Any], span: Span | None) -> list[float]:
    stated = options.get("split", "ordered")
    if not isinstance(stated, list):
        return list(SHARES) if stated == "ordered" else [1, 0, 0]
    if len(stated) not in (2, 3) or not stated[0] or abs(sum(stated) - 1) > 0.011:
        raise DataError(f"`split` cannot be {stated}", span, "give the shares of training, validation and test")
    return stated if len(stated) == 3 else [stated[0], 0, stated[1]]
