"""Constant arrays in a program: irregular structure is data, so code size never follows it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from netdsl.formula import Expr, const
from netdsl.ir.nodes import Buffer


def table(values: Any, name: str = "table") -> Buffer:
    array = np.asarray(values)
    return Buffer(name, array.shape, integer=array.dtype.kind in "iu", initial=array, constant=True)


def lookup(values: Any, index: Sequence[Expr]) -> Expr:
    """`values[index]`: arithmetic where the values are all equal or evenly spaced integers, and else a table."""
    array = np.asarray(values)
    whole = array.dtype.kind in "iu"
    first = array.flat[0]
    result = const(int(first) if whole else float(first))
    for dimension, position in enumerate(index):
        if array.shape[dimension] > 1:
            steps = np.diff(array if whole else array.astype(float), axis=dimension)
            if (steps != steps.flat[0]).any() or (steps.flat[0] and not whole):
                return table(array)[tuple(index)]
            result = result + position * int(steps.flat[0])
    return result
