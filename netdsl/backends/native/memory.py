"""Where everything lies in a kernel's one block of memory."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from netdsl.backends.native.lifetimes import Lifetime
from netdsl.backends.native.target import MOST_THREADS
from netdsl.backends.native.vectors import Orientation
from netdsl.ir import Buffer

LINE = 64
# The block starts with what threads share, a cache line for each thing that one of them writes.
CALLBACK, PARTS, TASK, GENERATION, COUNTERS = 0, 8, LINE, LINE + 8, LINE + 16
FINISHED = 8 * LINE
CLAIMS = FINISHED + LINE
HEADER = CLAIMS + MOST_THREADS * LINE


class Place(NamedTuple):
    offset: int  # in bytes: of the elements, or of the pointer to an external buffer's
    strides: tuple[int, ...]  # in elements
    span: int  # in bytes, with padding
    copies: int = 1  # more than one where each shard or thread needs its own

    @property
    def pitch(self) -> int:
        """Bytes from one copy to the next."""
        return -(-self.span // LINE) * LINE + LINE


def integer_bytes(buffer: Buffer) -> int:
    """A constant table is stored as narrow as it says that it can be, since a large one is slow to fetch."""
    return buffer.bits // 8 if buffer.constant else 4


def laid_out(
    copies: dict[Buffer, int],
    owners: Mapping[Buffer, Hashable],
    lifetimes: Mapping[Buffer, Lifetime],
    orientation: Orientation,
    real_bytes: int,
) -> tuple[dict[Buffer, Place], int]:
    """The place of each buffer's first copy, and the size of the block.

    The contiguous dimension is padded to whole vectors. Pad lanes hold garbage, which nothing sums or hands back.
    A gap follows each buffer, so that a vector may be read from its last element. A temporary buffer takes
    the place of the one like it whose life ended last.
    """
    places, end = {}, HEADER
    tenants: dict[Hashable, dict[int, int]] = {}  # for places that are alike: by offset, the last nest that uses each
    for buffer in sorted(copies, key=lambda buffer: lifetimes[buffer].first if buffer in lifetimes else -1):
        item, sizes = integer_bytes(buffer) if buffer.integer else real_bytes, list(buffer.shape)
        inner = orientation.inner(buffer)
        if sizes and not buffer.external:
            width = orientation.width(sizes[inner])
            sizes[inner] = -(-sizes[inner] // width) * width
            if sizes[inner] * item % 512 == 0 and buffer.size * item > 16384:
                sizes[inner] += LINE // item  # rows a power of two apart would share a few cache sets
        order = sorted(range(len(sizes)), key=lambda dimension: dimension == inner and not buffer.external)
        strides = tuple(math.prod(sizes[d] for d in order[order.index(k) + 1 :]) for k in range(len(sizes)))
        span = 8 if buffer.external else math.prod(sizes) * item
        place = Place(end, strides, span, copies[buffer])
        if lifetime := lifetimes.get(buffer):
            until = tenants.setdefault((span, place.copies, owners.get(buffer)), {})
            vacant = (offset for offset, last in until.items() if last < lifetime.first)
            place = place._replace(offset=max(vacant, key=until.__getitem__, default=end))
            until[place.offset] = lifetime.last
        places[buffer], end = place, max(end, place.offset + place.copies * place.pitch)
    return places, end
