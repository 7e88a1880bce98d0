"""Answering Ctrl-C while machine code runs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from netdsl.backends import Kernel
from netdsl.ir import HALT

OPERATIONS_PER_SECOND = 5e8  # multiply-adds; a low guess


def run_interruptibly(kernel: Kernel, seconds: float, tick: Callable[[], None] = lambda: None) -> None:
    """Python sees a signal only between calls, so a run that may take long goes on another thread."""
    flag = kernel[HALT.value]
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
        except BaseException:
            flag[...] = 1
            raise
