"""Refusing what would not fit in memory, before allocating it."""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path

from netdsl.errors import Error

CONTAINER_CAP = Path("/sys/fs/cgroup/memory.max")


def require_memory(size: int, what: str, remedy: str, kind: type[Error] = Error) -> None:
    if size > 64 << 20 and size > (total := _memory()) / 2:
        raise kind(f"{what} would take {_gigabytes(size)}, over half of the {_gigabytes(total)} of memory", help=remedy)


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
