"""A statement's parts, from text or from a Python caller, in the one form that a `Network` stores."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from netdsl.errors import Error, Span, SpecError
from netdsl.formula import Expr
from netdsl.formula import name as variable
from netdsl.formula.shapes import MAX_AXES
from netdsl.graph.declarations import FULL, End, OpenShape, Pick
from netdsl.graph.patterns import PATTERNS, option_tables
from netdsl.graph.steps import Expect, Row
from netdsl.syntax import Call
from netdsl.syntax.formulas import NAMES, Inliner
from netdsl.syntax.layer_functions import has_size
from netdsl.syntax.options.kinds import whole
from netdsl.syntax.parser import read_value
from netdsl.syntax.rows import read_row
from netdsl.syntax.scope import Options, Scope, as_node, describe
from netdsl.syntax.tree import Node
from netdsl.syntax.values import is_array, plain, same, shape_of
from netdsl.syntax.writer import write_node, write_value

MAX_UNITS = 10**12
_SIZE = whole(1, MAX_UNITS)
# Stating one of these changes nothing, so it is not stored: networks that mean the same are then equal.
IDLE = {
    "pattern": FULL,
    "delay": 0,
    "mask": None,
    "bounds": None,
    "rule": None,
    "loss": None,
    "activation": None,
    "derivative": None,
    "rate": 1,
    "start": 0,
    "dropout": 0,
}
IDLE |= dict.fromkeys(("frozen", "distance", "diffusive", "transposed", "off", "keep_sign"), False)


def stated(options: Options) -> Options:
    return options.changed(without=[name for name in options if name in IDLE and same(options[name], IDLE[name])])


def label(given: Any) -> End:
    """A name, with its place in the text if it has one."""
    name, span = (given.value, given.span) if isinstance(given, Node) else (given, None)
    if not isinstance(name, str):
        raise SpecError(f"a name must be text, not {describe(name)}", span, 'write it like "h"')
    return End(str(name), (), span)


def each(given: Any) -> list[Any]:
    """One thing, or several. A Python set has no order of its own, so it is sorted."""
    if isinstance(given, set | frozenset):
        return sorted(given, key=str)
    return list(given) if isinstance(given, list | tuple) else [given]


def shape(scope: Scope, given: Any, span: Span | None) -> tuple[OpenShape, tuple[Node | None, ...]]:
    """The sizes, and if any of them follows another layer's through `size(…)`, the formulas in their places."""
    items = [scope.bind(as_node(item)) if isinstance(item, Node | str) else item for item in each(_listed(given))]
    items = [part for item in items for part in (item.args if getattr(item, "kind", "") == "list" else [item])]
    formulas = tuple(item if isinstance(item, Node) and has_size(item) else None for item in items)
    sizes: list[int | None] = []
    for item, formula in zip(items, formulas, strict=True):
        size: Any = None if formula else scope.value(item) if isinstance(item, Node) else plain(item)
        inferred = size is None or same(size, "_")
        if not inferred and not _SIZE.accepts(size):
            remedy = f"declare it first, with `let {size} = 8`" if isinstance(size, str) else "write it like `h[8]`"
            message = f"a size must be `_` or {_SIZE.wanted}, not {describe(size)}"
            raise SpecError(message, getattr(item, "span", None) or span, remedy)
        sizes.append(None if inferred else int(size))
    if len(sizes) > MAX_AXES or (units := math.prod(filter(None, sizes))) > MAX_UNITS:
        size = f"{len(sizes)} axes" if len(sizes) > MAX_AXES else f"{units:,} units"
        raise SpecError(f"this layer has {size}", span, f"the limits are {MAX_AXES} axes and {MAX_UNITS:,} units")
    return tuple(sizes), formulas * any(formulas)


def is_auto(sizes: Any) -> bool:
    return [part.value for part in sizes.args] == ["auto"] if isinstance(sizes, Node) else str(sizes) == "auto"


def shorthand(scope: Scope, given: Any) -> tuple[list[Node], bool]:
    """The sizes in `2-3-1x`, and whether it ends in `x`."""
    parts = list((given if isinstance(given, Node) else read_value(str(given), "sizes")).args)
    last = parts[-1]
    if skip := last.kind == "name" and bool(re.fullmatch(r"([0-9]+|_)x", last.value)):
        parts[-1] = replace(last, value=last.value[:-1])
    if len(parts) < 2:
        raise SpecError("a network needs an input size and an output size", last.span, "write it like `2-3-1`")
    digits = [part.kind == "name" and part.value.isdecimal() and len(part.value) < 100 for part in parts]
    return [Node("literal", int(p.value), (), p.span) if d else p for p, d in zip(parts, digits, strict=True)], skip


def ends(scope: Scope, given: Any, layers: Collection[str]) -> list[End]:
    """`h`, `h[2:5]` or a set of them. A Python string that is a layer's whole name is never parsed."""
    found: list[End] = []
    for item in each(given):
        if isinstance(item, str) and item not in layers and re.search(r"[]}\"]\s*$", item):
            item = read_value(item, "end")
        if isinstance(item, Node):
            found += [selection(scope, node) for node in (item.args if item.kind == "group" else [item])]
        else:
            found.append(item if isinstance(item, End) else label(item))
    if not found:
        raise SpecError("this set names no layer", help="name at least one")
    return found


def selection(scope: Scope, node: Node) -> End:
    picks: list[Pick] = []
    values = [scope.value(arg) for arg in node.args]
    if (names := [word for value in values for word in each(value)]) and all(isinstance(word, str) for word in names):
        return End(node.value, tuple(names), node.span)
    for arg, pick in zip(node.args, values, strict=True):
        bounds = (pick.start, pick.stop, pick.step) if isinstance(pick, slice) else (pick,)
        if pick is None or any(type(bound) is not int and bound is not None for bound in bounds) or bounds[2:] == (0,):
            remedy = 'write a whole number or a slice, such as `3`, `2:5` or `::2`; or only names, such as `"AVA*"`'
            raise SpecError(f"`{write_node(arg)[:40]}` cannot select units", arg.span, remedy)
        picks.append(bounds if isinstance(pick, slice) else pick)
    return End(node.value, tuple(picks), node.span)


def link_options(scope: Scope, given: Iterable[Any], named: Mapping[str, Any], faults: list[Error] | None) -> Options:
    """A pattern may also be given by its own name: `window=3` or `one_to_one=True`."""
    items = list(given)
    for name, value in named.items():
        if name == "weights" and is_sparse_matrix(value):
            items += _sparse_options(value)
        elif name not in PATTERNS:
            items.append((name, value))
        elif value is not False and value is not None:
            args = () if value is True else plain(value)
            items.append(("pattern", Call(name, tuple(args) if isinstance(args, list | tuple) else (args,))))
    options = scope.options("a link", option_tables()["link"], items, {}, faults)
    if "pattern" in options:
        options["pattern"] = checked_pattern(scope, options["pattern"], options.spans["pattern"])
    return options


def is_sparse_matrix(value: Any) -> bool:
    return hasattr(value, "tocsr")


def _sparse_options(matrix: Any) -> list[tuple[str, Any]]:
    """A SciPy sparse array is both a pattern and its weights."""
    import numpy as np

    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.nnz:
        raise SpecError("these sparse `weights` are empty, or not a real matrix", help="give them as `[to, from]`")
    (rows := matrix.tocsr(copy=True)).sum_duplicates()
    entries = rows.tocoo()
    for at in np.flatnonzero(~np.isfinite(entries.data))[:1]:
        message = f"the weight from unit {entries.col[at]} to unit {entries.row[at]} is {entries.data[at]}"
        raise SpecError(message, help="give finite numbers")
    pattern = Call("sparse", (entries.col, entries.row), {"shape": list(matrix.shape)})
    return [("pattern", pattern), ("weights", entries.data)]


def one_triangle(matrix: Any) -> Any:
    """Each pair of a symmetric SciPy sparse array once, for a `<->` link from some units to themselves."""
    from scipy.sparse import tril

    if matrix.shape != matrix.shape[::-1] or (matrix != matrix.T).nnz or matrix.diagonal().any():
        remedy = "make [i, j] equal [j, i], with 0 on the diagonal, or leave out `symmetric`"
        raise SpecError("the `weights` of a `<->` link within one layer must be symmetric", help=remedy)
    return tril(matrix, -1)


def checked_pattern(scope: Scope, pattern: Call, span: Span | None) -> Call:
    name, kind = pattern.name, PATTERNS[pattern.name]
    if (args := kind.read_arguments(tuple(map(plain, pattern.args)))) is None:
        wanted = f"; give {kind.arguments[0].wanted}" if len(kind.arguments) == len(pattern.args) == 1 else ""
        remedy = f"write it like `{kind.example}`: {kind.help}{wanted}"
        raise SpecError(f"`{name}` cannot take these arguments", span, remedy)
    try:
        return Call(name, args, dict(scope.options(f"`{name}`", kind.options, (), pattern.kwargs)))
    except SpecError as fault:
        for mistake in (fault, *fault.others):
            mistake.span = mistake.span if mistake.span and span and mistake.span.file == span.file else span
        raise


def row(given: Any) -> Row:
    """From `"1 0 -> 1"`, from a list of inputs, or from a pair of inputs and targets."""
    if isinstance(given, Row):
        return given
    if isinstance(given, Node | str):
        text = label(given)
        return Row(*read_row(text.layer, text.span), text.span)
    parts = [_listed(part) for part in each(_listed(given))]
    sides = parts if len(parts) == 2 and isinstance(parts[0], list) else [parts]
    cells = [["?" if cell is None or cell != cell else write_value(cell) for cell in each(side)] for side in sides]
    return row(" -> ".join(map(" ".join, cells)))


def _listed(value: Any) -> Any:
    value = plain(value)
    return value.tolist() if is_array(value) else value


def computed(scope: Scope, formula: Any) -> Expr:
    """A column's formula, over the names of other columns."""

    def column(node: Node) -> Expr:
        if node.kind not in ("name", "text"):
            raise SpecError("a computed column reads whole columns of its own row", node.span, "write a column's name")
        return variable(node.value)

    return Inliner("column", scope.definitions, NAMES["schedule"], column)(scope.bind(as_node(formula)))


def expectation(scope: Scope, claim: Any, within: float, span: Span | None) -> Expect:
    if isinstance(claim, str) and "->" not in claim:
        claim = read_value(claim)
    if not isinstance(claim, Node) or claim.kind == "row":
        if not any((example := row(claim)).targets):
            raise SpecError("this expectation checks nothing", example.span, "add `->` and the outputs that you expect")
        return Expect(example, within=within, span=span)
    compares = claim.kind == "operation" and claim.value in ("==", "!=", "<", "<=", ">", ">=")
    if not compares or claim.args[0].kind not in ("name", "call"):
        remedy = "write a row, as in `expect 1 0 -> 1`, or a comparison, as in `expect test.accuracy >= 0.9`"
        raise SpecError("this expectation checks nothing", claim.span, remedy)
    quantity, value = claim.args[0], scope.value(claim.args[1])
    if not isinstance(value, bool) and (not math.prod(shape_of(value) or ()) or shape_of(value) is None):
        remedy = "write a number, or a rectangular list of numbers"
        raise SpecError(f"`{quantity.value}` cannot be compared with {describe(value)}", claim.args[1].span, remedy)
    arguments = tuple(
        str(selection(scope, arg)) if arg.kind == "selection" else scope.value(arg, True) for arg in quantity.args
    )
    return Expect(None, quantity.value, arguments, claim.value, value, within, span)
