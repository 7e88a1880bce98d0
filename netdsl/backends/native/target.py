"""The processor to write code for."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")


WEBASSEMBLY = Target("wasm32-unknown-unknown", "generic", "+simd128", 16, 16)


@cache
def host() -> Target:
    import llvmlite.binding as llvm

    triple = llvm.get_process_triple()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    flags = features.split(",")
    width = 64 if "+avx512f" in flags else 32 if "+avx" in flags else 16
    registers = 16 if triple.startswith("x86_64") and width < 64 else 32
    return Target(triple, llvm.get_host_cpu_name(), features, width, registers)


MOST_THREADS = 16


def thread_count() -> int:
    """joblib and Dask set `OMP_NUM_THREADS` in their workers, so that they do not fight over the cores."""
    asked = os.environ.get("NETDSL_THREADS") or os.environ.get("OMP_NUM_THREADS") or ""
    return max(1, min(int(asked) if asked.isdecimal() else _cores(), MOST_THREADS))


@cache
def _cores() -> int:
    """Those that this process may use, given its affinity and a container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())
