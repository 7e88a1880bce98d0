"""Refusing what would not fit in memory, before allocating it."""

from __future__ import annotations

import math
import sys
from contextlib import suppress
from pathlib import Path

from netdsl.errors import Error
from netdsl.graph.wiring import Wiring
from netdsl.plan.links import padding

CONTAINER_CAP = Path("/sys/fs/cgroup/memory.max")


def require_memory(size: int, what: str, remedy: str, kind: type[Error] = Error) -> None:
    if size > 64 << 20 and size > (total := _memory()) / 2:
        raise kind(f"{what} would take {_gigabytes(size)}, over half of the {_gigabytes(total)} of memory", help=remedy)


def require_room(wiring: Wiring, real_bytes: int) -> None:
    weights = sum(math.prod(tensor.shape) for tensor in wiring.tensors)
    units = sum(layer.size for layer in wiring.layers.values())
    # Weights are drawn in float64 and then packed for the engine, and each unit has an index in the plan.
    size = weights * (8 + 2 * real_bytes) + units * (32 + 2 * real_bytes)
    require_memory(size, f"a network of {weights:,} weights and {units:,} units", "make its layers smaller")
    for link in wiring.links:
        if pads := padding(link):
            lengths = [n + sum(pad) for n, pad in zip(link.source.shape, pads, strict=False)]
            padded = math.prod([*lengths, *link.source.shape[len(pads) :]]) * len(link.delays)
            what = f"layer `{link.source.layer}`, padded to {padded:,} units,"
            require_memory(padded * (32 + 2 * real_bytes), what, "use a smaller `pad` or `dilation`")


def _memory() -> int:
    import psutil

    total: int = psutil.virtual_memory().total
    if sys.platform == "linux" and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        total = min(total, int(cap))
    with suppress(OSError, ValueError):  # it is absent outside a container, and holds `max` in one with no cap
        total = min(total, int(CONTAINER_CAP.read_text()))
    return total


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
