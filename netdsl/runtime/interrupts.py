"""Answering Ctrl-C while machine code runs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from netdsl.backends import Kernel
from netdsl.ir import Buffer

OPERATIONS_PER_SECOND = 5e8  # multiply-adds; a low guess


def halt_flag() -> Buffer:
    """A program's long loops end as soon as this is set."""
    return Buffer("halt", integer=True, volatile=True)


def run_interruptibly(kernel: Kernel, halt: Buffer, seconds: float, tick: Callable[[], None] = lambda: None) -> None:
    """Python sees a signal only between calls, so a run that may take long goes on another thread."""
    flag = kernel[halt]
    flag[...] = 0
    if seconds < 0.2:
        kernel.run()
        return
    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(kernel.run)
            while not wait([running], 0.1).done:
                tick()
            running.result()
        finally:
            flag[...] = 1
