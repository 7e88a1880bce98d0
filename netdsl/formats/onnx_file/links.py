"""What each pattern of link adds to its target's net input."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formats.onnx_file.graph import Graph
from netdsl.graph.wiring import Full, Link, OneToOne, Pairs, Pool, Window

Array = NDArray[Any]
Reader = Callable[[Array, Sequence[int]], str]  # some units of the source layer, at each of some delays


def fed(graph: Graph, net: str, link: Link, weights: Array | None, read: Reader, taps: Sequence[int]) -> str:
    """The net input with the link's share added, over some of its delays."""
    mask = link.tensor.mask if link.tensor and link.distance else None  # elsewhere a weight of 0 says the same
    sources, targets, pattern = link.source.indices(), link.target.indices().ravel(), link.pattern
    is_whole = np.array_equal(targets, np.arange(math.prod(link.target.layer_shape)))

    def part(array: Array | None, tap: int) -> Any:
        array = array[tap] if array is not None and link.tapped else array
        return array.T if array is not None and link.transposed else array

    def added(net: str, share: str) -> str:
        if is_whole and not isinstance(pattern, Pairs):
            return graph("Add", net, share)
        units = targets[pattern.targets] if isinstance(pattern, Pairs) else targets
        places = graph("Expand", units, graph("Shape", share))
        rows = graph("Expand", net, graph("Concat", graph("Shape", share, end=1), [1], axis=0))
        return graph("ScatterElements", rows, places, share, axis=1, reduction="add")

    if isinstance(pattern, Full) and taps:  # the delays side by side, as one product
        pre = read(sources, [link.delays[tap] for tap in taps])
        matrix = np.hstack([part(weights, tap) for tap in taps])
        if link.distance:
            kept = None if mask is None else np.hstack([part(mask, tap) for tap in taps])
            terms = _terms(graph, link, graph("Unsqueeze", pre, [1]), matrix, kept)
            return added(net, graph("ReduceSum", terms, [2], keepdims=0))
        layout = {"transB": int(not link.transposed)}  # as the owner of tied weights has them
        matrix = matrix.T if link.transposed else matrix
        return (
            graph("Gemm", pre, matrix, net, **layout) if is_whole else added(net, graph("Gemm", pre, matrix, **layout))
        )
    for tap in taps:
        own, kept, delay = part(weights, tap), part(mask, tap), [link.delays[tap]]
        match pattern:
            case OneToOne():
                share = _terms(graph, link, read(sources, delay), own.ravel(), None if kept is None else kept.ravel())
            case Pairs() if len(pattern.sources):
                share = _terms(graph, link, read(sources.ravel()[pattern.sources], delay), own, kept)
            case Window():
                share = _window(graph, link, pattern, read(sources, delay), own, kept)
            case Pool():
                share = _pool(graph, link, pattern, read(sources, delay))
                share = share if own is None else graph("Mul", share, np.resize(own, len(targets)))
            case _:
                continue
        net = added(net, share)
    return net


def _terms(graph: Graph, link: Link, pre: str, weights: Array, kept: Array | None = None) -> str:
    if not link.distance:
        return graph("Mul", pre, weights)
    gap = graph("Sub", pre, weights)
    square = graph("Mul", gap, gap)
    return square if kept is None else graph("Where", kept, square, 0.0)


def _window(graph: Graph, link: Link, window: Window, pre: str, weights: Array, kept: Array | None) -> str:
    rank = len(window.size)
    if window.shared and not link.distance and graph.dtype == np.float32:
        pads = [*window.before, *(after for _, after in _padding(link, window))]
        kernel = np.moveaxis(weights.reshape(len(weights), *window.size, -1), -1, 1)
        return _sliding(
            graph, link, rank, "Conv", pre, kernel, strides=window.stride, dilations=window.dilation, pads=pads
        )
    patches = _patches(graph, link, window, pre, lambda units: units.reshape(len(units), 1, -1))
    count = math.prod(window.size) * math.prod(link.source.shape[rank:])
    weights = weights.reshape(1 if window.shared else math.prod(window.positions), -1, count)
    kept = None if kept is None else kept.reshape(weights.shape)
    return graph("Flatten", graph("ReduceSum", _terms(graph, link, patches, weights, kept), [3], keepdims=0))


def _pool(graph: Graph, link: Link, pool: Pool, pre: str) -> str:
    if 1 <= len(pool.size) <= 3 and graph.dtype == np.float32:  # runtimes pool over no more axes than that
        op = "MaxPool" if pool.by == "max" else "AveragePool"
        return _sliding(graph, link, len(pool.size), op, pre, kernel_shape=pool.size, strides=pool.stride)
    window = Window(pool.size, pool.stride, (1,) * len(pool.size), (0,) * len(pool.size), pool.positions)
    patches = _patches(graph, link, window, pre, lambda units: units)
    return graph("Flatten", graph("ReduceMax" if pool.by == "max" else "ReduceMean", patches, axes=[2]))


def _sliding(graph: Graph, link: Link, rank: int, op: str, pre: str, *inputs: Any, **attributes: Any) -> str:
    """ONNX wants channels first, and layers have them last."""
    field = graph.shaped(pre, *link.source.shape[:rank], math.prod(link.source.shape[rank:]))
    result = graph(op, graph("Transpose", field, perm=[0, rank + 1, *range(1, rank + 1)]), *inputs, **attributes)
    return graph("Flatten", graph("Transpose", result, perm=[0, *range(2, rank + 2), 1]))


def _padding(link: Link, window: Window) -> list[tuple[int, int]]:
    axes = zip(
        link.source.shape, window.positions, window.stride, window.size, window.dilation, window.before, strict=False
    )
    return [
        (before, max(0, (positions - 1) * stride + (size - 1) * dilation + 1 - before - length))
        for length, positions, stride, size, dilation, before in axes
    ]


def _patches(graph: Graph, link: Link, window: Window, pre: str, arranged: Callable[[Array], Array]) -> str:
    """What lies under the window, as [rows, position, place in the window, channel] before it is `arranged`."""
    rank, size = len(window.size), link.source.size
    units = np.arange(size).reshape(*link.source.shape[:rank], -1)
    units = np.pad(units, [*_padding(link, window), (0, 0)], constant_values=size)
    at = np.indices((*window.positions, *window.size), sparse=True)
    units = units[tuple(at[d] * window.stride[d] + at[rank + d] * window.dilation[d] for d in range(rank))]
    units = units.reshape(math.prod(window.positions), math.prod(window.size), -1)
    return graph("Gather", graph("Pad", pre, [0, 0, 0, 1]), arranged(units), axis=1)
