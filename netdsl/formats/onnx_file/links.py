"""What a link adds to its target's net input.

Every pattern can be exported from its index map. Those for which ONNX has a quicker operator use that.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formats.onnx_file.graph import INTEGER, Graph
from netdsl.graph.index_map import counters_in, extents, places
from netdsl.graph.patterns import Full, Pool, Sliding, Window
from netdsl.graph.wiring import Link

Array = NDArray[Any]
Reader = Callable[[Array, Sequence[int]], str]  # some units of the source layer, at each of some delays


def add_link(graph: Graph, net: str, link: Link, weights: Array | None, read: Reader, taps: Sequence[int]) -> str:
    """Returns the net input plus what the link contributes at the delays that `taps` picks."""
    mask = link.tensor.mask if link.tensor and link.distance else None  # elsewhere a weight of 0 says the same
    sources, targets, pattern = link.source.indices(), link.target.indices().ravel(), link.pattern

    def part(array: Array | None, tap: int) -> Any:
        return array[tap] if array is not None and link.tapped else array

    if isinstance(pattern, Full) and taps and not link.distance:  # the delays side by side, as one product
        pre = read(sources, [link.delays[tap] for tap in taps])
        matrix = np.concatenate([part(weights, tap) for tap in taps], axis=int(not link.transposed))
        layout = {"transB": int(not link.transposed)}  # as the owner of tied weights has them
        if _is_whole(link, targets):
            return graph("Gemm", pre, matrix, net, **layout)
        return _add_to_units(graph, link, net, graph("Gemm", pre, matrix, **layout), targets)
    can_slide = graph.dtype == np.float32  # onnxruntime has no `Conv` or `AveragePool` for doubles
    for tap in taps:
        own, delay, units = part(weights, tap), [link.delays[tap]], targets
        if link.index_map.choice:
            share = _gather_rows(graph, read(sources, delay), own)
        elif can_slide and isinstance(pattern, Window) and pattern.shared and not link.distance:
            share = _convolve(graph, link, pattern, read(sources, delay), own)
        elif can_slide and isinstance(pattern, Pool) and len(pattern.size) <= 3:  # runtimes pool over 3 axes at most
            op = "MaxPool" if link.index_map.reduce == "max" else "AveragePool"
            share = _slide(graph, pattern, op, read(sources, delay), kernel_shape=pattern.size)
            share = share if own is None else graph("Mul", share, np.resize(own, len(targets)))
        else:
            share, units = _from_index_map(graph, link.at_taps([tap]), read, delay, own, part(mask, tap))
        net = _add_to_units(graph, link, net, share, units)
    return net


def _is_whole(link: Link, units: Array) -> bool:
    return np.array_equal(units, np.arange(math.prod(link.target.layer_shape)))


def _add_to_units(graph: Graph, link: Link, net: str, share: str, units: Array) -> str:
    """The net input, with each column of `share` added to its unit."""
    if _is_whole(link, units):
        return graph("Add", net, share)
    columns = graph("Expand", units, graph("Shape", share))
    rows = graph("Expand", net, graph("Concat", graph("Shape", share, end=1), [1], axis=0))
    return graph("ScatterElements", rows, columns, share, axis=1, reduction="add")


def _from_index_map(
    graph: Graph, link: Link, read: Reader, delay: list[int], weights: Array | None, mask: Array | None
) -> tuple[str, Array]:
    """Any pattern, from its index map: what the link adds, and the target unit of each column of that."""
    index_map, sources = link.index_map, link.source.indices().ravel()
    # Each counter that moves is an axis, those of the target first. An array has size 1 along those that it ignores.
    moving = [each for each in index_map.counters if each.value.extent > 1] or index_map.counters[:1]
    counts = dict.fromkeys(index_map.counters, np.zeros([1] * len(moving), int))
    counts |= zip(moving, np.indices(extents(moving), sparse=True), strict=True)
    under = places(index_map.source, link.source.shape, counts)
    if under.min() < 0:  # outside the source, which a last column of zeros stands for
        pre = graph("Gather", graph("Pad", read(sources, delay), [0, 0, 0, 1]), under % (len(sources) + 1), axis=1)
    else:
        pre = read(sources[under], delay)
        pre = graph.shaped(pre, *under.shape) if under.ndim > 1 else pre
    position = places(index_map.weight, index_map.weight_shape, counts)
    unseen = [n if n > max(a, b) else 1 for n, a, b in zip(extents(moving), under.shape, position.shape, strict=True)]
    position = position + np.zeros(unseen, int)  # so that the terms have every axis
    field = [axis for axis, each in enumerate(moving, 1) if each not in counters_in(*index_map.target)]
    if field and index_map.reduce != "sum":
        pre = graph("ReduceMax" if index_map.reduce == "max" else "ReduceMean", pre, axes=field)
    factors = np.ones(position.shape) if weights is None else weights.ravel()[position]
    if index_map.factor:
        factors = factors * index_map.spelt_out(index_map.factor)
    terms = _terms(graph, link, pre, factors, None if mask is None else mask.ravel()[position])
    if field and index_map.reduce == "sum":
        terms = graph("ReduceSum", terms, field, keepdims=0)
    units = link.target.indices().ravel()[places(index_map.target, link.target.shape, counts)].ravel()
    return graph("Flatten", terms) if len(moving) > 1 or field else terms, units


def _terms(graph: Graph, link: Link, pre: str, weights: Array, kept: Array | None = None) -> str:
    if not link.distance:
        return graph("Mul", pre, weights)
    gap = graph("Sub", pre, weights)
    square = graph("Mul", gap, gap)
    return square if kept is None else graph("Where", kept, square, 0.0)


def nearest_index(graph: Graph, values: str, lowest: int, highest: int) -> str:
    """Whole numbers in that range, which equal the values just where those are valid."""
    return graph("Floor", graph("Min", graph("Max", values, float(lowest)), float(highest)))


def _gather_rows(graph: Graph, pre: str, weights: Array) -> str:
    """A lookup. A value that chooses nothing takes a last row of zeros."""
    is_valid = graph("Equal", pre, nearest_index(graph, pre, 0, len(weights) - 1))
    rows = graph("Cast", graph("Where", is_valid, pre, float(len(weights))), to=INTEGER)
    return graph("Flatten", graph("Gather", np.pad(weights, [(0, 1), (0, 0)]), rows, axis=0))


def _convolve(graph: Graph, link: Link, window: Window, pre: str, weights: Array) -> str:
    before, after = zip(*link.index_map.padding(link.source.shape)[:-1], strict=True)
    kernel = np.moveaxis(weights, -1, 1)
    return _slide(graph, window, "Conv", pre, kernel, dilations=window.dilation, pads=[*before, *after])


def _slide(graph: Graph, pattern: Sliding, op: str, pre: str, *inputs: Any, **attributes: Any) -> str:
    """ONNX wants channels first, and layers have them last."""
    rank = len(pattern.size)
    field = graph.shaped(pre, *pattern.source.shape[:rank], math.prod(pattern.channels))
    field = graph("Transpose", field, perm=[0, rank + 1, *range(1, rank + 1)])
    result = graph(op, field, *inputs, strides=pattern.stride, **attributes)
    return graph("Flatten", graph("Transpose", result, perm=[0, *range(2, rank + 2), 1]))
