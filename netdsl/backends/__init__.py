"""Ways to run a program."""

from __future__ import annotations

from typing import Any

import numpy as np

from netdsl.backends.kernel import Kernel
from netdsl.ir import Program

ENGINES = ("native", "numpy")
__all__ = ["ENGINES", "Kernel", "load"]


def load(program: Program, dtype: np.dtype[Any], engine: str) -> Kernel:
    """A kernel for the program, with memory of its own."""
    if engine == "native":
        from netdsl.backends.native import NativeKernel

        return NativeKernel(program, dtype)
    from netdsl.backends.reference import ReferenceKernel

    return ReferenceKernel(program, dtype)
