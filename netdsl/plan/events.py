"""Sparse links from units that spike: only those that fire are visited, so the cost follows spikes and not edges."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from netdsl.formula import Expr, call, const
from netdsl.graph.wiring import Link, Wiring
from netdsl.ir import Block, Buffer, add, assignments, axis, fill, lookup, loop, put, when
from netdsl.plan.fields import Field, Frame, Weights
from netdsl.plan.irregular import Groups, evaluated, points_of
from netdsl.plan.links import LinkPlanner, Reader

MOST_SHARE = 0.1  # of all pairs; a fuller link is quicker in vectors, whatever its sources hold
SPAN = 128  # neighbouring units whose silence is found by one test


def carries_spikes(wiring: Wiring, link: Link) -> bool:
    """Whether it is a sparse, weighted sum over time, of units that give 1 past a threshold and otherwise 0."""
    if link.distance or link.diffusive or link.pattern.local or link.index_map.choice or not link.tensor:
        return False
    pairs = link.source.size * link.target.size * len(link.delays)
    edges = link.connections if link.tensor.mask is None else link.tensor.count
    return bool(wiring.memory) and 0 < edges <= MOST_SHARE * pairs and wiring.layers[link.source.layer].traits.fires


def has_spikes(wiring: Wiring) -> bool:
    return not wiring.reversals and any(carries_spikes(wiring, link) for link in wiring.links)


def fed_by_spikes(frame: Frame, weights: Weights, link: Link, read: Reader, net: Field, taps: Sequence[int]) -> Block:
    """What `LinkPlanner.feed` adds in one step, source by source. One thread does it, in an order that never varies."""
    value, size = Buffer("spike", scratch=True)[()], int(np.prod(link.source.layer_shape))
    asked: list[Expr] = []

    def stand_in(unit: Expr, delay: Expr) -> Expr:
        asked.extend((unit, delay))
        return value

    plain: Block = []
    LinkPlanner(frame, weights, plain).feed(link, stand_in, net, taps)
    (statement,) = assignments(plain)
    points = points_of(statement, frame.axes, weights)
    units, delays = (evaluated(index, points) for index in asked)
    distinct = np.flatnonzero(np.bincount(delays))
    keys = units if len(distinct) == 1 else np.searchsorted(distinct, delays) * size + units

    tap, whole_spans = axis(len(distinct)), size // SPAN
    delay, span = lookup(distinct, [tap]), axis(-(-size // SPAN))
    # An extent of 1 tells the back end that these loops seldom run, so that it tunes the rest of the step.
    place = axis(1, call("min", SPAN, size - span * SPAN))
    unit = span * SPAN + place
    groups = Groups(points, keys, len(distinct) * size, tap * size + unit)
    spreading = add(groups.tabulated(statement.out), groups.tabulated(statement.value), (groups.within,))
    spreading = spreading.rewritten({groups.within: axis(1, lookup(groups.counts, [groups.chosen]))}.get)

    # A last span that is not whole is always searched. A NaN counts as a spike, so that it is passed on.
    firing = Buffer("firing", (whole_spans + 1,), scratch=True)
    counting: Block = [fill(firing, 0.0), put(firing[whole_spans], 1.0)]
    if whole_spans:
        number, inside = axis(whole_spans), axis(SPAN)
        counting.append(add(firing[number], abs(read(number * SPAN + inside, delay))))
    one_unit = [put(value, read(unit, delay)), *when(call("ne", value, const(0.0)), [spreading])]
    searching = loop(span, when(call("ne", firing[span], const(0.0)), loop(place, one_unit)))
    return loop(frame.axes[-1], loop(tap, counting + searching))
