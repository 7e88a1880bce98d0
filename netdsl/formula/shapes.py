"""The shapes of formulas over arrays, by NumPy's rules, and the geometry of each operation that works along axes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from string import ascii_letters
from typing import NamedTuple

from netdsl.errors import SpecError
from netdsl.formula.expr import ACROSS, ARRAY_OPERATIONS, REDUCTIONS, Expr, call, const

Shape = tuple[int, ...]
MAX_AXES = 8  # of a layer, and of any part of a formula
MAX_ELEMENTS = 10**12


class Along(NamedTuple):
    """The `axis=` and `keepdims=` of a call, as written. No axes means all of them."""

    axes: tuple[int, ...] | None = None
    keepdims: bool = False


@dataclass(frozen=True)
class Geometry:
    """How an operation lines its operands up: it visits each point of `space`, and works along the axes not `kept`."""

    operands: tuple[Shape, ...]
    labels: tuple[tuple[int, ...], ...]  # for each axis of each operand, the axis of `space` that it runs along
    space: Shape
    kept: tuple[int, ...]  # in the order of the result's axes
    shape: Shape  # of the result

    @classmethod
    def along(cls, space: Shape, axes: Iterable[int], shape: Shape, operands: Sequence[Shape] = ()) -> Geometry:
        """For operands whose axes are already those of the space."""
        every, operands = tuple(range(len(space))), tuple(operands) or (space,)
        return cls(operands, (every,) * len(operands), space, tuple(sorted({*every} - {*axes})), shape)

    @property
    def axes(self) -> tuple[int, ...]:
        """Those that it sums, compares or joins along."""
        return tuple(axis for axis in range(len(self.space)) if axis not in self.kept)

    @property
    def reduced(self) -> Shape:
        """The space, with a size of 1 along those axes."""
        return tuple(size if axis in self.kept else 1 for axis, size in enumerate(self.space))


def write_shape(shape: Iterable[int | None]) -> str:
    return f"[{', '.join('_' if size is None else str(size) for size in shape)}]"


def broadcast(*shapes: Shape) -> Shape:
    sizes = [set(column) - {1} for column in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(column) > 1 for column in sizes):
        mixed = " and ".join(write_shape(shape) for shape in dict.fromkeys(shapes) if shape)
        raise SpecError(f"mixes the shapes {mixed}", help="sizes must be equal or 1, from the last axis back")
    return tuple(max(column, default=1) for column in reversed(sizes))


def shaped(formula: Expr, shape_of_leaf: Callable[[Expr], Shape]) -> tuple[Expr, Shape]:
    """The formula with each `size` as a number and a `Geometry` on each operation along axes; and its shape.

    A mistake's message completes "the formula of `h` …".
    """

    @cache
    def visit(node: Expr) -> tuple[Expr, Shape]:
        if node.op in ("name", "leaf"):
            return node, shape_of_leaf(node)
        if isinstance(node.value, Geometry):
            return node, node.value.shape
        if not node.args:
            return node, ()
        args, shapes = zip(*map(visit, node.args), strict=True)
        if node.op == "size":
            return const(float(math.prod(shapes[0][axis] for axis in _axes(node, shapes[0])))), ()
        if node.op not in (*ARRAY_OPERATIONS, "arange"):
            return call(node.op, *args), broadcast(*shapes)
        # Folding may take away the only part that gives an operand its shape: in `x * 0` now, and in others later.
        folds_later = "training" in node.names() or any(part.op == "surrogate" for part in node.walk())
        keeps_shape = visit(args[0])[1] == shapes[0] and not folds_later
        if node.value is None and node.op in REDUCTIONS + ACROSS and keeps_shape:
            return call(node.op, *args), () if node.op in REDUCTIONS else shapes[0]
        geometry = _geometry(node, args, shapes)
        if len(geometry.shape) > MAX_AXES or math.prod(geometry.space) > MAX_ELEMENTS:
            remedy = f"the limits are {MAX_AXES} axes and {MAX_ELEMENTS:,} terms"
            raise SpecError(f"has a `{node.op}` over {write_shape(geometry.space)}, which is too large", help=remedy)
        return Expr(node.op, args[: len(geometry.operands)], geometry), geometry.shape

    return visit(formula)


def _geometry(node: Expr, args: Sequence[Expr], shapes: Sequence[Shape]) -> Geometry:
    match node.op:
        case "einsum":
            return _einsum(node.value, shapes)
        case "arange":
            shape = _sizes(node, args, least=1)
            return Geometry((), (), shape, (0,), shape)
        case "reshape":
            shape = _reshaped(shapes[0], _sizes(node, args[1:], least=-1))
            return Geometry.along(shapes[0], (), shape)
        case "concat":
            return _concat(node, [shape or (1,) for shape in shapes])
    space, axes = shapes[0], _axes(node, shapes[0])
    if node.op in ACROSS:
        return Geometry.along(space, axes, space)
    keepdims = node.value is not None and node.value.keepdims
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(space) if keepdims or axis not in axes)
    return Geometry.along(space, axes, shape)


def _axes(node: Expr, shape: Shape) -> list[int]:
    if node.value is None or node.value.axes is None:
        return list(range(len(shape)))
    axes = [axis % len(shape) for axis in node.value.axes if -len(shape) <= axis < len(shape)]
    if len(set(axes)) < len(node.value.axes):
        named = ", ".join(map(str, node.value.axes))
        remedy = "axes count from 0, or back from -1, and each may be named once"
        raise SpecError(f"asks for axis {named} of an array of the shape {write_shape(shape)}", help=remedy)
    return axes


def _sizes(node: Expr, args: Sequence[Expr], least: int) -> Shape:
    for arg in args:
        if arg.op != "const" or not least <= arg.value <= MAX_ELEMENTS or arg.value % 1 or not arg.value:
            size = f"the size {arg.value:g}" if arg.op == "const" else "a size that is not a constant"
            raise SpecError(f"gives `{node.op}` {size}", help="sizes are whole numbers above 0")
    return tuple(int(arg.value) for arg in args)


def _reshaped(old: Shape, sizes: Shape) -> Shape:
    rest = math.prod(old) // math.prod(size for size in sizes if size > 0)
    new = tuple(rest if size < 0 else size for size in sizes)
    if sizes.count(-1) > 1 or math.prod(new) != math.prod(old):
        remedy = f"the new shape must hold {math.prod(old):,} values too, and one of its sizes may be `_`"
        raise SpecError(f"cannot reshape {write_shape(old)} to {write_shape(sizes)}", help=remedy)
    return new


def _concat(node: Expr, shapes: Sequence[Shape]) -> Geometry:
    (axis,) = _axes(node, shapes[0])
    if len({(len(shape), *shape[:axis], *shape[axis + 1 :]) for shape in shapes}) > 1:
        listed = " and ".join(map(write_shape, shapes))
        raise SpecError(f"cannot join {listed} along axis {axis}", help="their other axes must have the same sizes")
    space = (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])
    return Geometry.along(space, [axis], space, shapes)


def _einsum(subscripts: str, shapes: Sequence[Shape]) -> Geometry:
    def mistake(what: str, remedy: str) -> SpecError:
        return SpecError(f'has an `einsum`, "{subscripts[:60]}", {what}', help=remedy)

    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in (*terms, right)):
        raise mistake("that cannot be read", 'write a letter for each axis, as in "ij,jk->ik"')
    if len(terms) != len(shapes):
        raise mistake(f"that names {len(terms)} arrays and is given {len(shapes)}", "give one for each")
    # The axes under `...` are named by digits that count from the last, so that they line up as in broadcasting.
    hidden = [len(shape) - len(term) + 3 if "..." in term else 0 for term, shape in zip(terms, shapes, strict=True)]
    terms = [term.replace("...", "76543210"[8 - max(0, count) :]) for term, count in zip(terms, hidden, strict=True)]
    once = "".join(letter for letter in sorted(ascii_letters) if left.count(letter) == 1)
    result = (right if arrow else "..." + once).replace("...", "76543210"[8 - max(0, *hidden) :])
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        if len(term) != len(shape):
            raise mistake(f"in which `{term}` stands for the shape {write_shape(shape)}", "give each axis one letter")
        for letter, size in zip(term, shape, strict=True):
            if size != (earlier := sizes.setdefault(letter, size)) and 1 not in (size, earlier):
                axis = f"`{letter}`" if letter.isalpha() else "an axis under `...`"
                remedy = f"the arrays have the shapes {' and '.join(map(write_shape, shapes))}"
                raise mistake(f"in which {axis} has both the sizes {earlier} and {size}", remedy)
            sizes[letter] = max(size, earlier)
    if len(set(result) & set(sizes)) < len(result) or any(key.isdigit() and key not in result for key in sizes):
        raise mistake("whose result has the wrong letters", "name each at most once, from those before `->`")
    letters = list(dict.fromkeys([*result, *sizes]))
    labels, space = tuple(tuple(map(letters.index, term)) for term in terms), tuple(sizes[key] for key in letters)
    return Geometry(tuple(shapes), labels, space, tuple(range(len(result))), space[: len(result)])
