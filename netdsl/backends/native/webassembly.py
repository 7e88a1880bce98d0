"""A program as WebAssembly, from the same code generator as machine code. The object file runs with no linker."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from netdsl.backends.native.assembler import assemble
from netdsl.backends.native.codegen import Generator
from netdsl.backends.native.kernel import starting_views
from netdsl.backends.native.target import WEBASSEMBLY
from netdsl.ir import Buffer, Program

BASE = 1 << 20  # where the program's memory starts. The stack grows down from there


@dataclass(frozen=True)
class WebModule:
    """`code` exports `run(BASE)`. It imports its memory, which must hold `image` at `BASE`, and a few C functions."""

    code: bytes
    image: bytes
    addresses: dict[Buffer, int]  # of the external buffers, which are plain arrays at the end of the image


def web_module(program: Program, dtype: np.dtype[Any]) -> WebModule:
    module = Generator(program, dtype.itemsize, WEBASSEMBLY).module()
    places, addresses, end = dict(zip(program.buffers, module.places, strict=True)), {}, module.size
    for buffer in (buffer for buffer in program.buffers if buffer.external):
        addresses[buffer], end = BASE + end, end + 8 * buffer.size + WEBASSEMBLY.vector_bytes
    image = np.zeros(end, np.uint8)
    starting_views(image, places, dtype)
    for buffer, address in addresses.items():
        image.view(np.uint64)[places[buffer].offset // 8] = address
    return WebModule(assemble(module.text, WEBASSEMBLY), image.tobytes(), addresses)
