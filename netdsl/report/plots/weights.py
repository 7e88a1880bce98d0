"""The plots that need no data: of the training, and of the weights that it left."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import hstack

from netdsl.drawing.plots import curves, grids
from netdsl.drawing.plots.figure import Array, Plot
from netdsl.errors import Error
from netdsl.graph.patterns import Full, Pairs, Pool, Window
from netdsl.graph.units import weight_matrix
from netdsl.graph.wiring import Link, Tensor
from netdsl.report.context import ModelContext, Unsuited

MAX_SQUARES = 100_000
MAX_MATRICES = 12
MAX_FIELDS = 64


def learning(plot: Plot, context: ModelContext) -> None:
    """The loss at each epoch of training."""
    runs = [run.curves() for run in context.model.record.histories if len(run.loss)]
    if not runs:
        raise Unsuited("the model has no losses to plot", help="train it first, by a method that runs in epochs")
    curved = [run for run in runs if len(run[1]) > 1]  # a one-step method would fill a panel with a dot
    curves.learning(plot, (curved or runs)[-6:])


def hinton(plot: Plot, context: ModelContext, layer: str | None = None) -> None:
    """The weights as squares: colour for sign and area for size."""
    links = _weighted_links(context, layer)
    squares = sum(link.connections if isinstance(link.pattern, Pairs) else tensor.count for link, tensor in links)
    if squares > MAX_SQUARES or len(links) > MAX_MATRICES:
        raise Unsuited(
            f"{squares:,} weights on {len(links):,} links are too many for a Hinton diagram",
            help=f"choose a layer with at most {MAX_SQUARES:,} on {MAX_MATRICES} links (--layer), or plot `fields`",
        )
    last_into = {link.target.layer: link for link, _ in links}
    grids.hinton(plot, [_matrix(context, link, tensor, link is last_into[link.target.layer]) for link, tensor in links])


def fields(plot: Plot, context: ModelContext, layer: str | None = None, shape: Sequence[int] | None = None) -> None:
    """Each unit's incoming weights as an image: its receptive field."""
    for link, tensor in _weighted_links(context, layer):
        images = _images(context, link, tensor, shape)
        if images is not None:
            count, rows, columns, channels = images.shape
            numbers = range(count) if _slides(link) else link.target.indices().ravel()
            form = "{channel} → {unit}" if channels > 1 else "channel {unit}" if _slides(link) else "{layer}[{unit}]"
            names = [
                form.format(layer=link.target.layer, unit=unit, channel=channel)
                for unit in numbers[:MAX_FIELDS]
                for channel in range(channels)
            ]
            planes = images[:MAX_FIELDS].transpose(0, 3, 1, 2).reshape(-1, rows, columns)
            grids.fields(plot, planes[:MAX_FIELDS], names[:MAX_FIELDS], signed=not link.distance)
            if count * channels > MAX_FIELDS:
                plot.suptitle(f"the first {MAX_FIELDS} of {count * channels:,} fields", size=10, y=1.01, va="bottom")
            return
    if shape is not None:
        raise Error(f"no link reads {' × '.join(map(str, shape))} units", help="give a shape with a link's input count")
    raise Unsuited("no link reads an image", help="give the source layer a shape, as in `x[8, 8]`, or use --shape 8,8")


def _weighted_links(context: ModelContext, layer: str | None) -> list[tuple[Link, Tensor]]:
    """Each set of weights once, with the first link that uses it."""
    chosen = [link for link in context.wiring.links if layer is None or link.target.layer == context.layer(layer).name]
    first = {link.tensor: link for link in reversed(chosen) if link.tensor}
    if not first:
        cause = "the network has no weights" if layer is None else f"no weights lead into `{layer}`"
        raise Unsuited(cause, help="choose a layer that links lead into")
    return [(link, link.tensor) for link in chosen if link.tensor and first[link.tensor] is link]


def _slides(link: Link) -> bool:
    return isinstance(link.pattern, Window | Pool)


def _matrix(context: ModelContext, link: Link, tensor: Tensor, with_bias: bool) -> grids.Matrix:
    source, target = (context.wiring.layers[end.layer] for end in (link.source, link.target))
    title = f"{source.name} {'↔' if link.symmetric else '→'} {target.name}"
    title += f", delay {link.delays[0]}" * (len(link.delays) == 1 and link.delays != (0,))
    bias = context.machine.read(target.bias) if target.bias and with_bias else None
    if link.index_map.choice:  # a column for each number, as its one-hot unit would have
        values = context.machine.read(tensor).reshape(-1, tensor.shape[-1]).T
        numbers = [str(n % link.index_map.choices) for n in range(values.shape[1])]
        return grids.Matrix(title, values, [str(n) for n in range(len(values))], numbers, None)
    if _slides(link):
        values = context.machine.read(tensor)
        field = math.prod(values.shape[-len(link.pattern.size) - 1 :]) if isinstance(link.pattern, Window) else 1
        values = values.reshape(-1, field)
        bias = bias.ravel() if bias is not None and bias.size == len(values) else None
        channels, taps = ([str(n) for n in range(size)] for size in values.shape)
        return grids.Matrix(title, values, channels, taps, bias)
    units = link.target.indices().ravel()
    names = [context.names(layer) for layer in (source, target)]
    columns = [names[0][unit] for unit in link.source.indices().flat]
    delays = link.delays if link.tapped else [None]  # edges that each have their own delay share one matrix
    if len(delays) > 1:
        moments = [f"t−{delay}" if delay else "t" for delay in link.delays]
        columns = [f"{name} ({moment})" if len(columns) > 1 else moment for moment in moments for name in columns]
    bias = None if bias is None else np.broadcast_to(bias, target.shape).ravel()[units]
    values = hstack([weight_matrix(link, context.machine.read(tensor), delay) for delay in delays])
    return grids.Matrix(title, values, [names[1][n] for n in units], columns, bias)


def _images(context: ModelContext, link: Link, tensor: Tensor, shape: Sequence[int] | None) -> Array | None:
    """[unit, row, column, channel], if the link's source can be seen as an image."""
    pattern = link.pattern
    if isinstance(pattern, Window) and shape is None:
        field = (*pattern.size, tensor.shape[-1])
        return context.machine.read(tensor).reshape(-1, field[0], field[1], math.prod(field[2:]))
    side, size = math.isqrt(link.source.size), link.source.size
    is_input = context.wiring.layers[link.source.layer].role == "input"
    if shape is None:
        shape = link.source.shape if len(link.source.shape) > 1 else (side, side) if is_input and side >= 3 else ()
    if not isinstance(pattern, Full) or len(shape) < 2 or math.prod(shape) != size or len(link.delays) > 1:
        return None
    return context.dense(link).reshape(link.target.size, shape[0], shape[1], -1)
