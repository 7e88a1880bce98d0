"""Reading the tables that describe a network: the edge list of `edges(FILE)`, and the cell table of `names=FILE`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import Error, Span, SpecError, suggest, warn
from netdsl.formula import Expr, const, name
from netdsl.formula.evaluate import evaluate
from netdsl.graph.wiring import Selection
from netdsl.reading.cells import ALL, parse, show
from netdsl.reading.distinct import distinct_numbers, first_places
from netdsl.reading.sources import read_table
from netdsl.reading.table import Table, is_numbered, quoted
from netdsl.syntax import Call
from netdsl.syntax.definitions import Definition
from netdsl.syntax.formulas import Inliner
from netdsl.syntax.options.links import MOST_DELAY
from netdsl.syntax.tree import Node
from netdsl.syntax.values import plain
from netdsl.syntax.writer import write_node

Array = NDArray[Any]
USUAL_COLUMNS = ("source", "target", "weight")  # what the first columns of a file with no header are called
_DIRECTIONS = {"source": "target", "pre": "post", "presynaptic": "postsynaptic", "from": "to", "src": "dst"}
_FOR_A_MATRIX = 'give it a row for each source and target, or save the matrix for `weights="w.npy"`'
_NAME_HEADINGS = ("name", "id", "cell", "neuron", "node", "unit", "label")


@contextmanager
def reached_from(span: Span | None) -> Iterator[None]:
    """A fault in a table is a mistake in the spec that names it, and shows both places."""
    try:
        yield
    except Error as fault:
        is_inside = fault.span and not isinstance(fault, SpecError)
        place = fault.span.reached_from(span) if fault.span and is_inside else fault.span or span
        raise SpecError(fault.message, place, fault.help) from None


def read_names(path: Path) -> tuple[str, ...]:
    """A table's first column."""
    table = read_table(path, known=_NAME_HEADINGS, spelled=[0], cut_long_rows=True)
    names, codes = _labels(table, table.names[0], np.arange(len(table)))
    if len(names) < len(codes):
        again = int(np.argmax(first_places(codes)[codes] != np.arange(len(codes))))
        raise table.fault(f"the name `{names[codes[again]]}` is listed twice", ALL, again, "give each unit one row")
    return tuple(names[code] for code in codes.tolist())


def _labels(table: Table, column: str, rows: Array) -> tuple[list[str], Array]:
    """The distinct cells of some rows as text, in order, and each row's index among them."""
    labels, codes = table.columns[column][rows].factors()
    if (codes < 0).any():
        raise table.fault(
            f"this row has no `{column}`", rows, int(codes.argmin()), "fill in the cell, or delete the row"
        )
    return list(map(show, labels)), codes


@dataclass(frozen=True, eq=False)
class EdgeList:
    """The rows of a table that pass `where`."""

    table: Table
    rows: Array
    names: tuple[list[str], list[str]]  # the distinct sources, and the distinct targets
    ends: tuple[Array, Array]  # for each row, its source's and its target's index in `names`
    columns: dict[str, Array]  # for each row, whichever of `weight`, `delay` and `tie_by` are stated
    _patterns: dict[Any, Call] = field(default_factory=dict)  # from `as_sparse`, since a network is wired many times

    @classmethod
    def read(cls, path: Path, options: Mapping[str, Any], definitions: Mapping[str, Definition]) -> EdgeList:
        table, ends = _table_and_ends(path, options)
        formulas, rows = _Formulas(table, definitions), np.arange(len(table))
        if "where" in options:
            rows = rows[formulas.values("where", options["where"], rows) != 0]
            if not len(rows):
                message = f"no row of `{table.name}` has `{write_node(options['where'])}`"
                raise SpecError(message, options["where"].span, "change `where=`, or leave it out")
        columns = {key: formulas.values(key, options[key], rows) for key in ("weight", "delay") if key in options}
        delays = columns.get("delay", np.zeros(0))
        # Arithmetic such as 1.8 / 0.1 may miss a whole number by a rounding error.
        if (wrong := (abs(delays - delays.round()) > 1e-6) | (delays < 0) | (delays > MOST_DELAY)).any():
            delay = delays[wrong][0]
            message = f"this row's delay is {delay:,.10g}, not a whole number of steps from 0 to {MOST_DELAY:,}"
            raise table.fault(message, rows, int(wrong.argmax()), "round it, as in `delay=floor(length / 2 + 0.5)`")
        if "delay" in columns:
            columns["delay"] = delays.round().astype(np.int64)
        if "tie_by" in options:
            columns["tie_by"] = _labels(table, table.select(options["tie_by"])[0], rows)[1]
        (sources, a), (targets, b) = (_labels(table, column, rows) for column in ends)
        return cls(table, rows, (sources, targets), (a, b), columns)

    def as_sparse(
        self, sides: Sequence[Selection], names: Mapping[str, Sequence[str]], is_undirected: bool = False
    ) -> Call:
        """The `sparse` pattern that it stands for. A row that lies outside the selected units is left out."""
        if (key := (tuple((units, names.get(units.layer)) for units in sides), is_undirected)) not in self._patterns:
            source, target = (self._places(end, units, own) for end, (units, own) in enumerate(key[0]))
            self._patterns[key] = self._merged(source, target, is_undirected)
        return self._patterns[key]

    def _merged(self, source: Array, target: Array, is_undirected: bool) -> Call:
        rows = np.flatnonzero((source >= 0) & (target >= 0) & ((source != target) | (not is_undirected)))
        if not len(rows):
            message = f"no row of `{self.table.name}` joins the units that this link selects"
            raise SpecError(message, help="select other units, or link whole layers")
        keys = {"target": target, "source": source} | {k: v for k, v in self.columns.items() if k != "weight"}
        firsts, runs = _runs([key[rows] for key in keys.values()])
        weights = np.bincount(runs, self.columns["weight"][rows]) if "weight" in self.columns else None
        rows = rows[firsts]
        if is_undirected:  # a pair that is listed both ways is still one junction
            keys |= {"target": np.maximum(source, target), "source": np.minimum(source, target)}
            firsts, runs = _runs([key[rows] for key in keys.values()])
            if weights is not None and (differs := ~np.isclose(weights, weights[firsts][runs], atol=0)).any():
                a, b = (self.names[end][self.ends[end][rows[differs][0]]] for end in (0, 1))
                message = f"`{a}` and `{b}` are listed both ways with different weights, and `<->` has one"
                remedy = "make the two rows agree, or use `->`, which gives each direction its own weight"
                raise self.table.fault(message, self.rows, int(rows[differs][0]), remedy)
            rows, weights = rows[firsts], None if weights is None else weights[firsts]
        lists: dict[str, Array] = {key: values[rows].astype(np.int32) for key, values in keys.items()}
        if "tie_by" in lists:
            lists["tie_by"] = np.unique(lists["tie_by"], return_inverse=True)[1]
        lists |= {} if weights is None else {"weight": weights}
        ends = plain(lists.pop("source")), plain(lists.pop("target"))
        return Call("sparse", ends, {key: plain(values) for key, values in lists.items()})

    def _places(self, end: int, units: Selection, names: Sequence[str] | None) -> Array:
        """Where among the selected units each row's source (0) or target (1) is, or -1."""
        labels, size = self.names[end], int(np.prod(units.layer_shape))
        if names:
            known = {word: number for number, word in enumerate(names)}
        else:
            known = {word: int(word) for word in labels if word.isdecimal() and len(word) < 19 and int(word) < size}
        numbers = np.array([known.get(word, -1) for word in labels])
        if (numbers < 0).any():
            word = labels[self.ends[end][row := int(numbers[self.ends[end]].argmin())]]
            unnamed = f"its units count from 0 to {size - 1:,}; to name them, write `{units.layer}[_]` or give `names=`"
            remedy = f"leave the row out with `where=`, or correct it: {suggest(word, names, 3)}" if names else unnamed
            raise self.table.fault(f"`{units.layer}` has no unit `{word}`", self.rows, row, remedy)
        return units.places(numbers)[self.ends[end]]


def _runs(keys: Sequence[Array]) -> tuple[Array, Array]:
    """The first row with each distinct combination of keys, in the keys' order, and each row's index among those."""
    runs = keys[0]  # each key is below 2^32
    for key in keys[1:]:
        runs = distinct_numbers(runs << 32 | key)[1]
    return first_places(runs), runs


def _table_and_ends(path: Path, options: Mapping[str, Any]) -> tuple[Table, list[str]]:
    wanted = [options.get("source", 0), options.get("target", 1)]
    layout = {key: options[key] for key in ("header", "separator", "decimal", "sheet") if key in options}
    known = [*USUAL_COLUMNS, *(column for column in wanted if isinstance(column, str))]
    table = read_table(path, known=known, spelled=wanted, **layout)
    if len(table.names) < 2 or not len(table):
        raise SpecError(f"`{table.name}` is not an edge list", help="give it a row for each source and target")
    if is_numbered(table.names):
        table = replace(
            table, columns=dict(zip([*USUAL_COLUMNS, *table.names[3:]], table.columns.values(), strict=False))
        )
    if options.keys().isdisjoint(USUAL_COLUMNS[:2]) and (usual := _usual_ends(table)) != table.names[:2]:
        return _table_and_ends(path, {**options, "source": usual[0], "target": usual[1]})
    ends = [table.select(column)[0] for column in wanted]
    if (weight := table.find("weight")) in ends and not options.keys() >= {*USUAL_COLUMNS[:2]}:
        raise SpecError(f"the column `{weight}` would name units", help="state the columns `source=` and `target=`")
    if ends[0] == ends[1]:
        raise SpecError(
            f"the column `{ends[0]}` is both the source and the target", help="state `source=` and `target=`"
        )
    # A first row of two names looks like a header, unless one of them is met again as a unit.
    if "header" not in options and any(
        name in table.columns[column].words for name in {*ends} - {*known} for column in ends
    ):
        return _table_and_ends(path, {**options, "header": False})
    return table, ends


def _usual_ends(table: Table) -> list[str]:
    """The columns whose headings give the direction, as `pre_id` and `post_id` do, or else the first two."""
    if len(table) > 1 and list(map(show, map(table.columns[table.names[0]].label, range(2)))) == table.names[1:3]:
        raise SpecError(f"`{table.name}` is a matrix, not an edge list", help=_FOR_A_MATRIX)
    if (source := table.find("source")) and (target := table.find("target")):
        return [source, target]
    first = [heading for heading in table.names[:3] if not re.fullmatch("(?i)unnamed:? 0", heading)][:2]  # row numbers
    headings = {tuple(re.findall(r"[a-z]+|[A-Z][a-z]+|[A-Z]+|\d+", it)): it for it in table.names}
    headings = {tuple(map(str.lower, words)): heading for words, heading in headings.items()}
    pairs = [
        [heading, headings[opposite]]
        for words, heading in headings.items()
        if (opposite := tuple(_DIRECTIONS.get(word, word) for word in words)) != words and opposite in headings
    ]
    if pairs and {*pairs[0]}.isdisjoint(first):  # they may be the ends, or only say more about them
        message = f"the ends in `{table.name}` may be {quoted(first)} or {quoted(pairs[0])}"
        raise SpecError(message, help="state the columns `source=` and `target=`")
    return pairs[0] if pairs else first if len(first) == 2 else table.names[:2]


class _Formulas:
    """Formulas of a table's columns. Text names a column, except where it is compared with one."""

    def __init__(self, table: Table, definitions: Mapping[str, Definition]) -> None:
        self.table, self.definitions = table, definitions
        self.comparisons: dict[str, Array] = {}

    def values(self, option: str, formula: Node, rows: Array) -> Array:
        expr = Inliner("edge list", self.definitions, {}, self._read)(self._with_comparisons(formula))
        if any(node.op == "random" for node in expr.walk()):
            raise SpecError(f"`{option}` cannot be random", formula.span, "leave `weight` out, and weights are drawn")
        given = {}
        for column in sorted(expr.names()):
            given[column] = (
                self.comparisons[column][rows] if column in self.comparisons else self._numbers(column, rows)
            )
        values = np.broadcast_to(np.asarray(evaluate(expr, given), float), rows.shape)
        if (wrong := ~np.isfinite(values)).any():
            message = f"`{option}={write_node(formula)}` is not a finite number in this row"
            raise self.table.fault(message, rows, int(wrong.argmax()), "correct the row, or leave it out with `where=`")
        return values

    def _numbers(self, column: str, rows: Array) -> Array:
        try:
            numbers = self.table.numbers(column, rows)
        except Error as fault:
            fault.help = f'correct the cell; a column of text can only be compared, as in `{column} == "a"`'
            raise
        if (missing := np.isnan(numbers)).any():
            message = f"this row's `{column}` is missing or NaN"
            raise self.table.fault(message, rows, int(missing.argmax()), "give it a number, or delete the row")
        return numbers

    def _column(self, node: Node) -> str | None:
        return self.table.find(node.value) if node.kind in ("name", "text") else None

    def _read(self, node: Node) -> Expr:
        if node.kind not in ("name", "text"):
            raise SpecError("a formula of an edge list reads whole columns", node.span, "write a column's name")
        if node.value in self.comparisons:
            return name(node.value)
        if node.kind == "name" and node.value in ("true", "false") and not self._column(node):
            return const(float(node.value == "true"))
        return name(self.table.select(node.value, node.span)[0])

    def _with_comparisons(self, node: Node) -> Node:
        """Each comparison of a column with text, or with another column, is worked out here and given a name."""
        words = [arg for arg in node.args if arg.kind in ("name", "text") and arg.value != "pi"]
        if node.kind != "operation" or node.value not in ("==", "!=") or len(words) < 2:
            return replace(node, args=tuple(map(self._with_comparisons, node.args)))
        first, second = sorted(words, key=lambda arg: (not self._column(arg), arg.kind != "name"))
        cells = self.table.columns[column := self.table.select(first.value, first.span)[0]]
        labels, codes = cells.factors()
        if second.kind == "name" and (other := self._column(second)):
            is_equal = (self.table.columns[other].places(labels) == codes) & (codes >= 0)
        elif not second.value.strip():
            is_equal = cells.is_missing
        else:
            wanted = (second.value, parse(second.value))
            if (code := next((labels.index(each) for each in wanted if each in labels), None)) is None:
                message = f"no row has `{second.value}` in the column `{column}`"
                raise SpecError(message, second.span, suggest(second.value, map(show, labels), 3))
            is_equal = codes == code
            if alike := [
                it for it in map(show, labels) if it != show(labels[code]) and _bare(it) == _bare(second.value)
            ]:
                warn(f"`{column}` in `{self.table.name}` also holds `{alike[0]}`, which is not `{second.value}`")
        self.comparisons[key := f"\0{len(self.comparisons)}"] = (is_equal == (node.value == "==")).astype(float)
        return Node("text", key)


def _bare(word: str) -> str:
    """Without the differences that are usually slips of typing."""
    return unicodedata.normalize("NFKC", word).casefold().rstrip(".")
