"""The range of every value that a program computes, measured on some rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from netdsl.formula import Expr, const, where
from netdsl.ir import Assign, Block, Buffer, Loop, is_whole, loads, raise_to
from netdsl.quantise.fixed_point import INFINITE
from netdsl.quantise.preparation import WeightedSum
from netdsl.quantise.steps import Runner, Steps

# An infinite value counts as this large. With headroom, it then saturates so far from the finite ones that a softmax
# gives a masked score no weight.
STAND_IN = 16.0


class Ranges(dict[Expr | Buffer, tuple[float, float]]):
    """The least and greatest value of each part of each formula, and of all that is read from each buffer."""

    def include(self, key: Expr | Buffer, low: float, high: float) -> None:
        least, greatest = self.get(key, (low, high))
        self[key] = min(low, least), max(high, greatest)

    def magnitude(self, key: Expr | Buffer) -> float:
        """The largest absolute value, or 1 if the rows gave no other value than 0."""
        return max(map(abs, self.get(key, (0.0,)))) or 1.0


def calibrate(steps: Steps, rows: NDArray[Any], starts: NDArray[Any], engine: str) -> tuple[Ranges, NDArray[Any]]:
    """The ranges, and the program's answers."""
    records: dict[Expr, tuple[Buffer, Buffer]] = {}  # the greatest of minus the value, and of the value

    def recording(block: Block) -> Block:
        result: Block = []
        for statement in block:
            if isinstance(statement, Loop):
                statement = replace(statement, body=recording(statement.body))
            for node, is_used in dict.fromkeys(_parts(statement)):
                pair = records.setdefault(node, (Buffer("low", initial=-math.inf), Buffer("high", initial=-math.inf)))
                for record, value in zip(pair, (-node, node), strict=True):
                    finite = where(value >= INFINITE, STAND_IN, where(value <= -INFINITE, -STAND_IN, value))
                    result.append(
                        raise_to(record[()], where(is_used, where(value <= math.inf, finite, -math.inf), -math.inf))
                    )
            result.append(statement)
        return result

    runner = Runner(replace(steps, step=recording(steps.step)), engine)
    answers, kernel, ranges = runner(rows, starts), runner.kernel, Ranges()
    for node, (lows, highs) in records.items():
        if (low := -float(kernel[lows])) <= (high := float(kernel[highs])):
            for key in (node, node.value) if node.op == "load" else (node,):
                ranges.include(key, low, high)
    return ranges, answers


def _parts(statement: Any) -> Iterator[tuple[Expr, Expr]]:
    if isinstance(statement, Assign):
        yield from _used(statement.value.args[1] if isinstance(statement, WeightedSum) else statement.value, const(1.0))


def _used(node: Expr, is_used: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Each real part of a formula, with the condition under which it matters. A branch that is not taken does not."""
    if node.op == "const" or node.op == "load" and node.value.constant or is_whole(node) and not loads(node):
        return
    yield node, is_used
    if node.op == "where":
        condition, then, otherwise = node.args
        yield from _used(condition, is_used)
        yield from _used(then, where(condition, is_used, 0.0))
        yield from _used(otherwise, where(condition, 0.0, is_used))
    elif node.op != "load" and node.op not in ("mix", "uniform"):
        for arg in node.args:
            yield from _used(arg, is_used)
