"""Which elements of a leaf each element of a formula's result is computed from."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from netdsl.formula.expr import ACROSS, REDUCTIONS, Expr
from netdsl.formula.shapes import Geometry, Shape, broadcast

Numbers = NDArray[Any]


def dependence(formula: Expr, shape: Shape, leaf: Expr, shape_of: Callable[[Expr], Shape]) -> tuple[Numbers, Numbers]:
    """Pairs of flat positions: in the result broadcast to `shape`, and in the leaf. `shape_of` knows every leaf."""
    width = math.prod(shape_of(leaf))

    def spread(node: Expr, wider: Shape) -> Any:
        matrix, own = visit(node)
        return matrix[np.broadcast_to(_positions(own).reshape(own[max(0, len(own) - len(wider)) :]), wider).ravel()]

    @cache
    def visit(node: Expr) -> tuple[Any, Shape]:
        """A sparse matrix of flags, with a row for each of the node's elements; and the node's shape."""
        geometry = node.value if isinstance(node.value, Geometry) else None
        if node == leaf:
            return sparse.eye_array(width, dtype=bool, format="csr"), shape_of(leaf)
        if not node.args:
            own = geometry.shape if geometry else shape_of(node)
            return sparse.csr_array((math.prod(own), width), dtype=bool), own
        if geometry is None:
            space = broadcast(*(visit(arg)[1] for arg in node.args))
            if node.op not in REDUCTIONS + ACROSS:
                first, *others = (spread(arg, space) for arg in node.args)
                return sum(others, first), space
            geometry = Geometry.along(space, range(len(space)), space * (node.op in ACROSS))
        operands = [spread(arg, own) for arg, own in zip(node.args, geometry.operands, strict=True)]
        return _along_axes(node.op, geometry, operands), geometry.shape

    pairs = spread(formula, shape).sorted_indices().tocoo()
    return pairs.row.astype(int), pairs.col.astype(int)


def _along_axes(op: str, geometry: Geometry, operands: list[Any]) -> Any:
    if op == "reshape":
        return operands[0]
    if op == "concat":
        starts = np.cumsum([0, *map(math.prod, geometry.operands)])
        parts = [_positions(shape) + start for shape, start in zip(geometry.operands, starts, strict=False)]
        return sparse.vstack(operands, "csr")[np.concatenate(parts, geometry.axes[0]).ravel()]
    points, groups, count = (
        np.indices(geometry.space, sparse=True),
        _positions(geometry.reduced),
        math.prod(geometry.reduced),
    )
    gathered = []
    for matrix, shape, labels in zip(operands, geometry.operands, geometry.labels, strict=True):
        places = _positions(shape)[tuple(points[axis] * (size > 1) for axis, size in zip(labels, shape, strict=True))]
        rows, columns = (part.ravel() for part in np.broadcast_arrays(groups, places))
        gathered.append(
            sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (count, matrix.shape[0])) @ matrix
        )
    joined = sum(gathered[1:], gathered[0])
    return joined[np.broadcast_to(groups, geometry.space).ravel()] if op in ACROSS else joined


def _positions(shape: Shape) -> Numbers:
    return np.arange(math.prod(shape)).reshape(shape)
