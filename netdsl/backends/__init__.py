"""Ways to run a program."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from netdsl.backends.kernel import Kernel
from netdsl.errors import warn
from netdsl.ir import Buffer, Program, put

ENGINES = ("native", "numpy")
__all__ = ["ENGINES", "Kernel", "can_compile", "load"]


def load(program: Program, dtype: np.dtype[Any], engine: str) -> Kernel:
    """A kernel for the program, with memory of its own."""
    if engine == "native":
        from netdsl.backends.native import NativeKernel

        return NativeKernel(program, dtype)
    from netdsl.backends.reference import ReferenceKernel

    return ReferenceKernel(program, dtype)


@cache
def can_compile() -> bool:
    """Whether machine code works here. A trial kernel must link to the C library, run, and give the right answer."""
    number = Buffer("number", initial=2.0)
    try:
        from llvmlite.binding import check_jit_execution

        from netdsl.backends.native import NativeKernel

        check_jit_execution()  # where memory may not be executed, running a kernel would crash
        kernel = NativeKernel(Program([put(number[()], number[()] ** 0.3)]), np.dtype(np.float32))
        kernel.run()
        if not math.isclose(kernel[number], 2**0.3, rel_tol=1e-5):
            raise RuntimeError("a trial gave the wrong answer")
    except (ImportError, OSError, RuntimeError) as fault:
        warn(f"machine code cannot be made here ({fault}), so the much slower `numpy` engine is used")
        return False
    return True
