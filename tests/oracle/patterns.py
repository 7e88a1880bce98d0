"""Which weight joins which two units, in each pattern of link.

An end of a link is an array of the numbers of its units, in the shape of the layer or of the selection.
"""

from typing import NamedTuple

import numpy as np


class Connections(NamedTuple):
    """Arrays with an entry for each connection."""

    target: np.ndarray
    source: np.ndarray
    weight: np.ndarray  # its place in the link's weights, counted row by row
    delay: np.ndarray
    factor: np.ndarray  # a constant that multiplies the weight

    def where(self, is_kept):
        return Connections(*(column[is_kept] for column in self))

    def transposed(self):
        return self._replace(target=self.source, source=self.target)


def connections(target, source, weight, delay=0, factor=1.0):
    return Connections(*(column.ravel() for column in np.broadcast_arrays(target, source, weight, delay, factor)))


def joined(parts):
    return Connections(*map(np.concatenate, zip(*parts, strict=True)))


def numbered(*shape):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


# Each pattern gives its connections and the shape of its weights.


def full(source, target):
    shape = target.size, source.size
    return connections(target.reshape(-1, 1), source.ravel(), numbered(*shape)), shape


def pairs(source, target, delay=0):
    """With whole layers as its ends, this is `one_to_one`."""
    return connections(target.ravel(), source.ravel(), numbered(source.size), delay), (source.size,)


def slide(lengths, field, stride, pad, dilation):
    """For each axis, an array of [position, offset in the field] that holds places in the source, or beyond it."""
    for length, width, step, gap in zip(lengths, field, stride, dilation, strict=False):
        span = gap * (width - 1) + 1
        count = -(-length // step) if pad == "same" else (length + 2 * pad - span) // step + 1
        before = max(0, (count - 1) * step + span - length) // 2 if pad == "same" else pad
        yield step * np.arange(count)[:, None] + gap * np.arange(width) - before


def window(source, target, places, shared=True):
    positions, field = zip(*(axis.shape for axis in places), strict=True)
    source, target = source.reshape(*source.shape[: len(field)], -1), target.reshape(*positions, -1)
    shape = (*(() if shared else positions), target.shape[-1], *field, source.shape[-1])
    weights, parts = numbered(*shape), []
    for position in np.ndindex(positions):
        kernel = weights if shared else weights[position]
        for offset in np.ndindex(field):
            place = tuple(axis[p, o] for axis, p, o in zip(places, position, offset, strict=True))
            if all(0 <= at < length for at, length in zip(place, source.shape, strict=False)):
                parts.append(connections(target[position][:, None], source[place], kernel[:, *offset]))
    return joined(parts), shape


def pool_fields(source, places):
    """The source's units as [position..., channel, unit of the field]."""
    positions = [len(axis) for axis in places]
    fields = [source[np.ix_(*(axis[p] for axis, p in zip(places, at, strict=True)))] for at in np.ndindex(*positions)]
    return np.reshape(fields, (*positions, -1, source.shape[-1])).swapaxes(-1, -2)


def lookup(source, target, rows):
    """From a source that has been turned into a one-hot code of `rows` units for each of its own."""
    target = target.reshape(source.size, 1, -1)
    shape = rows, target.shape[-1]
    return connections(target, numbered(source.size, rows, 1), numbered(*shape)), shape


def tapped(pattern, delays):
    """A copy of the pattern, with weights of its own, for each delay."""
    one, shape = pattern
    taps = [
        one._replace(weight=one.weight + tap * np.prod(shape), delay=one.delay + delay)
        for tap, delay in enumerate(delays)
    ]
    return joined(taps), shape if len(delays) == 1 else (len(delays), *shape)
