"""Refusing what would not fit in memory, before allocating it."""

from __future__ import annotations

import math
import sys

from netdsl.errors import Error
from netdsl.graph.wiring import Wiring


def require_memory(size: int, what: str, remedy: str) -> None:
    if size > 64 << 20 and size > (total := _memory()) / 2:
        raise Error(
            f"{what} would take {_gigabytes(size)}, over half of the {_gigabytes(total)} of memory", help=remedy
        )


def require_room(wiring: Wiring, real_bytes: int) -> None:
    weights = sum(math.prod(tensor.shape) for tensor in wiring.tensors)
    units = sum(layer.size for layer in wiring.layers.values())
    # Weights are drawn in float64 and then packed for the engine, and each unit has an index in the plan.
    size = weights * (8 + 2 * real_bytes) + units * (32 + 2 * real_bytes)
    require_memory(size, f"a network of {weights:,} weights and {units:,} units", "make its layers smaller")


def _memory() -> int:
    import psutil

    total: int = psutil.virtual_memory().total
    if sys.platform == "linux" and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        return min(total, int(cap))
    return total


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
