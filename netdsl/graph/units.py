"""Links and formulas spelt out as pairs of units."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import ACROSS, REDUCTIONS
from netdsl.graph.wiring import Full, Layer, Link, OneToOne, Pairs, Pool, Read, Units, Window

Numbers = NDArray[Any]


def unit_name(layer: Layer, unit: int) -> str:
    """Such as `h[3]`, or `map[1, 2]`."""
    index = np.unravel_index(unit, layer.shape) if len(layer.shape) > 1 else (unit,)
    return f"{layer.name}[{', '.join(map(str, index))}]"


def unit_pairs(link: Link, sources: Any = None, targets: Any = None) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """Each connection's source unit, target unit, delay, and flat position in the tensor (-1 without one).

    `sources` and `targets` restrict the answer to those units, before anything large is made.
    """
    wanted, to = _places(link.source, sources), _places(link.target, targets)
    match link.pattern:
        case Full():
            a, b = np.tile(wanted, len(to)), np.repeat(to, len(wanted))
            position = a * link.target.size + b if link.transposed else b * link.source.size + a
        case OneToOne():
            a = b = position = to
        case Pairs(a, b):
            position = np.arange(len(a))
        case pattern:
            a, b, position = _field_pairs(link, pattern, to)
    if sources is not None or targets is not None:
        kept = np.isin(a, wanted) & np.isin(b, to)
        a, b, position = a[kept], b[kept], position[kept]
    taps = len(link.delays)
    tap = np.repeat(np.arange(taps), len(a))
    a, b, position = (np.tile(part, taps) for part in (_numbers(link.source, a), _numbers(link.target, b), position))
    delay = np.asarray(link.delays)[tap]
    if link.tensor is None:
        return a, b, delay, np.full(len(a), -1)
    position = position + tap * (math.prod(link.tensor.shape) // taps)
    if link.tensor.mask is None:
        return a, b, delay, position
    kept = link.tensor.mask.ravel()[position]
    return a[kept], b[kept], delay[kept], position[kept]


def _places(units: Units, wanted: Any) -> Numbers:
    """Where in the selection the wanted units of its layer are."""
    if wanted is None:
        return np.arange(units.size)
    index = np.unravel_index(np.asarray(wanted, dtype=np.int64), units.layer_shape)
    place, inside = np.zeros(len(wanted), dtype=np.int64), np.ones(len(wanted), dtype=bool)
    for along, picked in zip(index, units.ranges, strict=True):
        step, left = np.divmod(along - picked.start, picked.step)
        inside &= (left == 0) & (step >= 0) & (step < len(picked))
        place = place * len(picked) + step
    return place[inside]


def _numbers(units: Units, places: Numbers) -> Numbers:
    """The numbers in their layer of the units at these places in the selection."""
    index = np.unravel_index(places, [len(picked) for picked in units.ranges])
    along = [picked.start + step * picked.step for step, picked in zip(index, units.ranges, strict=True)]
    return np.asarray(np.ravel_multi_index(along, units.layer_shape))


def _field_pairs(link: Link, pattern: Window | Pool, to: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    axes, taps = len(pattern.size), math.prod(pattern.size)
    channels = math.prod(link.source.shape[axes:])
    outputs = link.target.size // math.prod(pattern.positions)
    each = taps * channels if isinstance(pattern, Window) else taps
    b, within = np.repeat(to, each), np.tile(np.arange(each), len(to))
    place, output = np.divmod(b, outputs)
    if isinstance(pattern, Window):
        (tap, channel), dilation, before = np.divmod(within, channels), pattern.dilation, pattern.before
        position = (output if pattern.shared else b) * each + within
    else:
        tap, channel, position, dilation, before = within, output, output, (1,) * axes, (0,) * axes
    a, inside = np.zeros_like(b), np.ones(len(b), dtype=bool)
    places, offsets = np.unravel_index(place, pattern.positions), np.unravel_index(tap, pattern.size)
    for axis, size in enumerate(link.source.shape[:axes]):
        along = places[axis] * pattern.stride[axis] + offsets[axis] * dilation[axis] - before[axis]
        inside &= (along >= 0) & (along < size)
        a = a * size + along
    return (a * channels + channel)[inside], b[inside], position[inside]


def read_pairs(layer: Layer, read: Read) -> tuple[Numbers, Numbers]:
    """The source and target units that one of a formula layer's reads joins."""
    assert layer.formula
    sources, targets = read.units.indices(), np.arange(layer.size)
    if any(node.op in ACROSS + REDUCTIONS and read in node.leaves() for node in layer.formula.walk()):
        return np.tile(sources.ravel(), layer.size), np.repeat(targets, sources.size)
    return np.broadcast_to(sources, layer.shape).ravel(), targets


def unit_cycle(sources: Numbers, targets: Numbers) -> list[int]:
    """The nodes round one cycle of these edges, or none. Kahn's peeling, on plain lists since depth may be great."""
    if (sources < targets).all():
        return []
    count = int(max(sources.max(), targets.max())) + 1
    order = np.argsort(sources, kind="stable")
    following, bounds = targets[order].tolist(), np.searchsorted(sources[order], np.arange(count + 1)).tolist()
    waiting = np.bincount(targets, minlength=count).tolist()
    ready = [node for node, left in enumerate(waiting) if not left]
    for node in ready:
        for target in following[bounds[node] : bounds[node + 1]]:
            waiting[target] -= 1
            if not waiting[target]:
                ready.append(target)
    if len(ready) == count:
        return []
    # Each node that is left has a predecessor that is left, so walking back must come round.
    stuck = np.asarray(waiting)[sources] > 0
    before = dict(zip(targets[stuck].tolist(), sources[stuck].tolist(), strict=True))
    node, seen = min(before), dict[int, int]()
    while node not in seen:
        seen[node], node = len(seen), before[node]
    cycle = list(seen)[seen[node] :][::-1]
    lowest = cycle.index(min(cycle))
    return cycle[lowest:] + cycle[:lowest]
