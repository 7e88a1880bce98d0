"""Plots of a recurrent network at work: its units over time, and the eigenvalues of its feedback."""

from __future__ import annotations

from functools import partial
from typing import Any

import networkx as nx
import numpy as np

from netdsl.data import Examples
from netdsl.drawing.plots import dynamics
from netdsl.drawing.plots.figure import Array, Plot, shown
from netdsl.errors import Error
from netdsl.graph.names import picked
from netdsl.graph.units import weight_matrix
from netdsl.graph.wiring import Layer, Link, Wiring
from netdsl.interruptible import call_interruptibly
from netdsl.report.context import ModelContext, Unsuited

MOST_TRACES, MOST_CHOSEN, MOST_PATHS, MOST_PANELS = 8, 40, 7, 6
MOST_EXACT, LARGEST = 2000, 50  # units whose eigenvalues are all found; and how many are found past that


def activity(
    plot: Plot, context: ModelContext, layer: str | None = None, units: Any = None, sequence: int = 0, steps: Any = None
) -> None:
    chosen = _layer(context, layer)
    examples = _sequences(context, sequence, 1, steps)
    values, names = context.machine.predict(examples, [chosen.name]), context.names(chosen)
    if units is None:
        kept = np.sort(np.argsort(-values.std(axis=0), kind="stable")[:MOST_TRACES])
        which = f": the {len(kept)} of its {chosen.size:,} units that vary most" * (len(kept) < chosen.size)
    elif len(kept := _units(context, chosen, units)) > MOST_CHOSEN:
        raise Error(f"`units` picks {len(kept):,} units, and {MOST_CHOSEN} traces fit", help="name fewer")
    else:
        which = ""
    times, across = _times(context.wiring, examples)
    dynamics.traces(plot, times, values[:, kept], [names[unit] for unit in kept], across, _title(chosen) + which)


def raster(
    plot: Plot, context: ModelContext, layer: str | None = None, units: Any = None, sequence: int = 0, steps: Any = None
) -> None:
    spiking = [each for each in context.wiring.layers.values() if each.traits.fires]
    if layer is None and not spiking:
        raise Unsuited("no layer of this network spikes", help="name one of 0s and 1s as `layer`, or plot `activity`")
    chosen = context.layer(layer) if layer else max(spiking, key=lambda each: each.size)
    examples = _sequences(context, sequence, 1, steps)
    kept = np.arange(chosen.size) if units is None else _units(context, chosen, units)
    spikes, names = context.machine.predict(examples, [chosen.name])[:, kept], context.names(chosen)
    if ((spikes != 0) & (spikes != 1)).any():
        raise Unsuited(f"`{chosen.name}` has values other than 0 and 1", help="plot its `activity`")
    times, across = _times(context.wiring, examples)
    dynamics.raster(plot, times, spikes, [names[unit] for unit in kept], across, _title(chosen))


def trajectory(
    plot: Plot,
    context: ModelContext,
    layer: str | None = None,
    units: Any = None,
    sequence: Any = None,
    steps: Any = None,
) -> None:
    chosen = _layer(context, layer)
    kept = np.arange(chosen.size) if units is None else _units(context, chosen, units)
    if len(kept) < 2:
        raise Unsuited(f"a trajectory needs two units of `{chosen.name}` or more", help="plot its `activity`")
    examples = _sequences(context, sequence or 0, MOST_PATHS if sequence is None else 1, steps)
    points = context.machine.predict(examples, [chosen.name])[:, kept].astype(float)
    names = [f"unit {context.names(chosen)[unit]}" for unit in kept[:2]]
    if len(kept) > 2:
        left, sizes, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
        points, shares = left[:, :2] * sizes[:2], sizes[:2] ** 2 / ((sizes**2).sum() or 1)
        names = [f"component {number} ({share:.0%} of the variance)" for number, share in enumerate(shares, 1)]
    assert examples.lengths is not None
    dynamics.trajectories(plot, np.split(points, examples.lengths.cumsum()[:-1]), names, _title(chosen))


def eigenvalues(plot: Plot, context: ModelContext, layer: str | None = None) -> None:
    wiring, name = context.wiring, layer and context.layer(layer).name
    cycles = _cycles(wiring)
    links = [
        link
        for link in wiring.links
        if link.tensor and link.source.size == link.target.size and not (link.distance or link.index_map.choice)
        if any({link.source.layer, link.target.layer, name or link.source.layer} <= cycle for cycle in cycles)
    ]
    if not links:
        message = f"no square link lies on a cycle{f' with `{layer}`' * bool(layer)}"
        raise Unsuited(message, help="eigenvalues need recurrent weights, as in `h -> h: delay=1`")
    spectra: dict[str, Array] = {}
    taps = [(each, delay) for each in links for delay in (each.delays if each.tapped else [None])]
    for link, delay in taps[:MOST_PANELS]:
        values = _spectrum(context, link, delay)
        ends = f" {'↔' if link.symmetric else '→'} ".join(shown([link.source.layer, link.target.layer]))
        notes = [f"delay {delay}"] * link.tapped + ["diffusive"] * link.diffusive
        notes += [f"the largest {len(values)}"] * (len(values) < link.target.size)
        title = ", ".join([ends, *notes])
        spectra[title if title not in spectra else f"{title}, link {len(spectra) + 1}"] = values
    dynamics.eigenvalues(plot, spectra)


def _spectrum(context: ModelContext, link: Link, delay: int | None) -> Array:
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import ArpackNoConvergence, eigs

    assert link.tensor
    matrix = weight_matrix(link, context.machine.read(link.tensor).astype(float), delay)
    if link.diffusive:  # each weight also takes its target away
        matrix = matrix - diags_array(matrix.sum(axis=1))
    if (size := matrix.shape[0]) <= MOST_EXACT:
        return np.asarray(call_interruptibly(partial(np.linalg.eigvals, matrix.toarray()), seconds=size**3 / 2e9))
    start = np.random.default_rng(0).normal(size=size)
    try:
        return np.asarray(eigs(matrix, LARGEST, v0=start, ncv=4 * LARGEST, tol=1e-3, maxiter=100)[0])
    except ArpackNoConvergence:
        raise Unsuited(f"the eigenvalues of these {size:,} units were not found", help="plot `hinton`") from None


def _cycles(wiring: Wiring) -> list[set[str]]:
    parts = nx.strongly_connected_components(wiring.graph)
    return [part for part in parts if len(part) > 1 or wiring.graph.has_edge(*[min(part)] * 2)]


def _layer(context: ModelContext, name: str | None) -> Layer:
    """Unless told, the largest that lies on a cycle: outside any block if it can be, and the first of its size."""
    if name is not None:
        return context.layer(name)
    recurrent = set[str]().union(*_cycles(context.wiring))
    layers = [each for each in context.wiring.layers.values() if each.role != "input" and not each.is_penalty]
    return max(
        layers, key=lambda each: (each.name in recurrent, not each.traits.fires, each.size, "." not in each.name)
    )


def _units(context: ModelContext, layer: Layer, units: Any) -> Array:
    """From names, globs or numbers: a list, or text with commas."""
    words = units.split(",") if isinstance(units, str) else np.atleast_1d(units).tolist()
    return np.array(picked(layer.name, context.names(layer), [str(word).strip() for word in words], None))


def _sequences(context: ModelContext, first: int, most: int, steps: int | None) -> Examples:
    """Some sequences of the data's first part, each cut to so many steps."""
    if not context.wiring.memory:
        raise Unsuited("this network has no time in it", help="these plots are for networks with delays or states")
    if not context.parts:
        remedy = "name a table after the kind of plot, or from Python pass `data=` a table or an array"
        raise Unsuited("this plot needs a sequence of inputs, and the model has none", help=remedy)
    examples = next(iter(context.parts.values()))
    lengths = np.array([len(examples.inputs)]) if examples.lengths is None else examples.lengths
    if first not in range(len(lengths)):
        raise Error(f"there is no sequence {first}", help=f"they count from 0 to {len(lengths) - 1:,}")
    if steps is not None and steps not in range(2, 2**31):
        raise Error(f"`steps` cannot be {steps}", help="give a whole number, 2 or more")
    starts, kept = (
        each[int(first) :][:most] for each in (lengths.cumsum() - lengths, np.minimum(lengths, steps or lengths))
    )
    if kept.max() < 2:
        raise Unsuited("this sequence has only one step", help="give a longer one")
    rows = np.concatenate([np.arange(start, start + count) for start, count in zip(starts, kept, strict=True)])
    return Examples(examples.inputs[rows], None, kept.astype(np.int32))


def _times(wiring: Wiring, examples: Examples) -> tuple[Array, str]:
    """The time at the end of each row if all states agree on it, and otherwise the row's number."""
    lengths = {layer.integration.dt for layer in wiring.states if layer.integration}
    if len(lengths) != 1:
        return np.arange(len(examples.inputs)), "step"
    (dt,) = lengths
    if dt.op == "const":
        return dt.value * np.arange(1, len(examples.inputs) + 1), "time"
    return examples.inputs[:, wiring.time_steps[dt.value.units.layer]].cumsum(), "time"


def _title(layer: Layer) -> str:
    return shown([layer.name])[0]
