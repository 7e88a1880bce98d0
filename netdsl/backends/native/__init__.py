"""Programs as SIMD machine code: fuse into nests, lay out memory, tile, write LLVM IR, compile and cache."""

from netdsl.backends.native.kernel import NativeKernel

__all__ = ["NativeKernel"]
