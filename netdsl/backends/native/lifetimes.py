"""When each temporary buffer is in use, so that a later one can take its memory while that is still in cache."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from netdsl.backends.native.nests import Nest, Repeat, Schedule, repeats
from netdsl.ir import Buffer, loads
from netdsl.ir.uses import sets_all


class Lifetime(NamedTuple):
    """The nests, counted through the whole schedule, between which a buffer holds something of use."""

    first: int
    last: int


def lifetimes(schedule: Schedule) -> dict[Buffer, Lifetime]:
    """Of the scratch buffers that are set in full before each use, and so carry nothing from turn to turn."""
    visits = list(_visits(schedule, ()))
    ends = {repeat: number for number, (_, around) in enumerate(visits) for repeat in around}
    found: dict[Buffer, Lifetime] = {}
    scopes: dict[Buffer, tuple[Repeat, ...]] = {}
    for number, (nest, around) in enumerate(visits):
        for s in nest.statements:
            for buffer in (load.value for load in (*loads(s.out), *loads(s.value))):
                if buffer not in scopes:
                    scopes[buffer] = around
                    if buffer.scratch and not buffer.integer and sets_all(s, buffer, nest.bound):
                        found[buffer] = Lifetime(number, number)
        for buffer in {*nest.fetched(), *(s.buffer for s in nest.statements)} & found.keys():
            depth = len(scopes[buffer])
            if around[:depth] != scopes[buffer]:
                del found[buffer]
            else:  # an inner loop may read it again in any turn
                found[buffer] = Lifetime(found[buffer].first, ends[around[depth]] if around[depth:] else number)
    tested = set(limit_buffers(schedule))
    return {buffer: lifetime for buffer, lifetime in found.items() if buffer not in tested}


def _visits(schedule: Schedule, around: tuple[Repeat, ...]) -> Iterator[tuple[Nest, tuple[Repeat, ...]]]:
    for item in schedule:
        if isinstance(item, Nest):
            yield item, around
        elif isinstance(item, Repeat):
            yield from _visits(item.body, (*around, item))


def limit_buffers(schedule: Schedule) -> list[Buffer]:
    """The buffers that decide how many turns the loops take."""
    limits = (repeat.axis.value.limit for repeat in repeats(schedule))
    return [load.value for limit in limits if limit for load in loads(limit)]
