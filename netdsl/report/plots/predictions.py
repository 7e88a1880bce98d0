"""The plots of a model's answers beside its data, in the user's own units and labels."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from netdsl.data.encoding.coding import Coding
from netdsl.data.examples import Examples
from netdsl.data.series.calendar import times_after
from netdsl.drawing.plots import curves, grids, spaces
from netdsl.drawing.plots.figure import Array, Plot
from netdsl.errors import Error, suggest
from netdsl.graph.units import unit_name
from netdsl.report.context import ModelContext, Unsuited

GRID = 300  # points along each side of a plane, or along a curve
TILE = 64  # along each side of one unit's plane
MAX_PANELS = 6
MAX_RESPONSES = 24
MAX_POINTS = 20_000  # of each part
MAX_STEPS = 2000  # of data that has many sequences


def confusion(plot: Plot, context: ModelContext) -> None:
    """How often each class is taken for each other, on the test part if there is one."""
    part = list(context.labelled())[-1]
    scores = context.scores(part)
    found = [each for each in (scores, *scores.get("targets", {}).values()) if "confusion" in each]
    if not found:
        raise Unsuited("the model's targets are not classes", help="plot `fit` or `forecast`")
    table = found[0]["confusion"]
    counts = np.array(table["counts"])
    title = f"{part}: {counts.trace():,} of {counts.sum():,} right"
    grids.confusion(plot, counts, [_label(label) for label in table["labels"]], title)


def regions(plot: Plot, context: ModelContext, x: str | None = None, y: str | None = None) -> None:
    """The class that the model answers over the plane of two inputs, under the examples."""
    (inputs, targets), numbers = _whole_rows(context), _numeric_inputs(context)
    if not (classes := _classes(context)) or len(numbers) < 2 or context.wiring.memory:
        raise Unsuited(
            "decision regions need one target that is classes, two numeric inputs and no delays",
            help="plot `confusion`, `fit` or `forecast`",
        )
    labels, leads = classes
    truth = leads(targets).argmax(axis=1)
    axes = _telling_inputs(context, numbers, inputs, truth, [x, y])
    (across, up), plane = _grid(context, inputs, axes, GRID)
    answers = leads(context.machine.predict(plane)).reshape(GRID, GRID, -1)
    points = np.column_stack([coding.values(inputs[:, context.encoding.units(coding)]) for coding in axes])
    names = [coding.name for coding in axes]
    grids.regions(plot, across, up, answers, points, truth, names, labels[: answers.shape[-1]])
    if inputs.shape[1] > 2:
        plot.supxlabel("the other inputs are held at their means", size=8.5, color=plot.theme.muted)


def responses(
    plot: Plot, context: ModelContext, layer: str | None = None, x: str | None = None, y: str | None = None
) -> None:
    """Each hidden unit's value over the plane that `regions` shows, or along the only input."""
    (inputs, targets), numbers = _whole_rows(context), _numeric_inputs(context)
    hidden = [each for each in context.wiring.layers.values() if each.role == "hidden" and not each.is_penalty]
    layers = [context.layer(layer)] if layer else hidden[:MAX_RESPONSES]
    if not (layers and numbers and len(inputs)) or context.wiring.memory:
        raise Unsuited("units' responses need a hidden layer, a numeric input and no delays", help="plot `hinton`")
    truth = classes[1](targets).argmax(axis=1) if (classes := _classes(context)) else np.zeros(len(inputs), int)
    axes = _telling_inputs(context, numbers, inputs, truth, [x, y]) if len(numbers) > 1 else numbers
    lines, grid = _grid(context, inputs, axes, TILE if len(axes) > 1 else GRID)
    values = context.machine.predict(grid, [each.name for each in layers]).T
    found: dict[str, Array] = {}
    for each, own in zip(layers, np.split(values, np.cumsum([each.size for each in layers])), strict=False):
        if len(axes) > 1:  # a layer's tiles share a scale, on which a sigmoid at a half is not at full strength
            own = own.reshape(-1, TILE, TILE) / abs(own[np.isfinite(own)]).max(initial=1)
        found |= {unit_name(each, unit): own[unit] for unit in range(min(each.size, MAX_RESPONSES // len(layers)))}
    if len(axes) > 1:
        spaces.response_maps(plot, found, [coding.name for coding in axes])
    else:
        spaces.response_curves(plot, lines[0], found, axes[0].name)
    if len(found) < (total := sum(each.size for each in (layers if layer else hidden))):
        plot.supxlabel(f"{len(found)} of {total:,} units", size=8.5, color=plot.theme.muted)


def _whole_rows(context: ModelContext) -> tuple[Array, Array]:
    """The inputs and the targets of every part's examples, but for those with a gap."""
    parts = context.labelled().values()
    inputs = np.vstack([_thinned(part.inputs) for part, _ in parts])
    targets = np.vstack([_thinned(targets) for _, targets in parts])
    known = ~np.isnan(targets).any(axis=1) & ~np.isnan(inputs).any(axis=1)
    return inputs[known], targets[known]


def _numeric_inputs(context: ModelContext) -> list[Coding]:
    indices = context.encoding.interface.indices
    return [coding for coding in context.encoding.inputs if coding.coding == "number" and coding.layer not in indices]


def _classes(context: ModelContext) -> tuple[list[str], Callable[[Array], Array]] | None:
    """Their labels, and a function from outputs to a score for each, if there is one target and it is classes."""
    scores = context.scores(next(iter(context.labelled())))
    if "confusion" not in scores:
        return None
    classes = [coding for coding in context.encoding.targets if coding.is_classes]
    units = context.encoding.units(classes[0]) if classes else slice(None)

    def leads(outputs: Array) -> Array:
        if (chosen := outputs[:, units]).shape[1] > 1:
            return chosen
        middle = float(np.mean(classes[0].levels if classes else scores["confusion"]["labels"]))
        return np.hstack([middle - chosen, chosen - middle])

    return [_label(label) for label in scores["confusion"]["labels"]], leads


def _grid(context: ModelContext, inputs: Array, axes: list[Coding], count: int) -> tuple[list[Array], Examples]:
    """`count` values along each axis, in the user's units, and a row for each point, with the other inputs at rest."""
    places = [context.encoding.units(coding).start for coding in axes]
    lines = [_span(inputs[:, place], 0.1 if len(inputs) > 20 else 0.3, count) for place in places]
    rows = np.tile(inputs.mean(axis=0), (count ** len(axes), 1))
    for place in (place for indices in context.wiring.index_inputs for place in indices.places):
        values, counts = np.unique(inputs[:, place], return_counts=True)  # a category has no mean
        rows[:, place] = values[counts.argmax()]
    rows[:, places] = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, len(axes))
    return [coding.values(line[:, None]) for coding, line in zip(axes, lines, strict=True)], Examples(rows)


def fit(plot: Plot, context: ModelContext) -> None:
    """The fitted curve through the examples or, with several inputs, the predictions against the targets."""
    parts, codings = context.labelled(), _numeric_targets(context)
    names = [coding.name for coding in codings]
    actual = {name: _thinned(_values(context, codings, targets)) for name, (_, targets) in parts.items()}
    first = context.encoding.inputs[0]
    if [coding.coding for coding in context.encoding.inputs] != ["number"] or context.wiring.memory:
        pairs = {name: (actual[name], _thinned(_values(context, codings, context.outputs(name)))) for name in parts}
        return curves.agreement(plot, pairs, names)
    line = _span(np.vstack([part.inputs for part, _ in parts.values()]), 0.03, 2 * GRID)[:, None]
    curve = (
        first.values(line),
        _values(context, codings, context.machine.predict(Examples(line.astype(context.machine.dtype)))),
    )
    points = {name: (first.values(_thinned(part.inputs)), actual[name]) for name, (part, _) in parts.items()}
    return curves.fitted(plot, points, curve, first.name, names)


def forecast(plot: Plot, context: ModelContext, steps: int = 0) -> None:
    """A series and the model's predictions of it, and then `steps` more from its own predictions alone."""
    parts, encoding = context.labelled(), context.encoding
    if not encoding.is_series:
        raise Unsuited("the data is not a series", help="give the network delays, or the data `ahead=1`; or plot `fit`")
    if steps < 0 or (steps and not encoding.feedback):
        raise Error(f"cannot forecast {steps} steps", help="train with `ahead=1` and the target as an input")
    codings, starts, stretches = _numeric_targets(context), dict[str, int](), []
    actual, predicted = (np.empty((0, sum(layer.size for layer in context.wiring.outputs))),) * 2
    for name, (part, targets) in parts.items():
        if len(scored := np.flatnonzero(~np.isnan(targets).all(axis=1))):
            end, several = scored[-1] + 1, part.lengths is not None and len(part) > 1
            shown = slice(scored[0], min(end, MAX_STEPS // len(parts)) if several else end)
            starts[name] = len(actual)
            actual = np.vstack([actual, targets[shown]])
            predicted = np.vstack([predicted, context.outputs(name)[shown]])
            stretches += [] if part.times is None else [part.times[shown]]
    known = len(actual)
    if steps:
        predicted = np.vstack([predicted, _continued(context, part, steps)])
    across, times = "step", np.arange(known + steps)
    if sum(map(len, stretches)) == known and _rises(joined := np.concatenate(stretches)):
        across, times = _time_column(context), np.append(joined, times_after(joined, steps))
    values = (_values(context, codings, each) for each in (actual, predicted))
    curves.forecast(plot, next(values), next(values), starts, [coding.name for coding in codings], known, across, times)


def _continued(context: ModelContext, part: Examples, steps: int) -> Array:
    """The outputs for the steps after the last sequence. As in `Model.forecast`, only the time is known there."""
    if part.lengths is None:  # a network with no delays keeps only the rows that have targets
        raise Error("continuing this series needs its table", help="name it after the kind of plot, or pass `data=`")
    encoding, last = context.encoding, slice(-part.lengths[-1], None)
    future = np.tile(np.concatenate([coding.missing_units for coding in encoding.inputs]), (steps, 1))
    if part.times is not None and _rises(times := part.times[last][: -encoding.ahead]):
        later = times_after(times, steps)
        later = later.astype(float) / 1e6 if later.dtype.kind == "M" else later  # a date is encoded from its seconds
        for coding in encoding.inputs:
            if coding.name == _time_column(context) and coding.coding in ("number", "date"):
                units = encoding.units(coding)
                future[:, units] = encoding.input_units(np.broadcast_to(later[:, None], future.shape))[:, units]
    future[:, [unit for unit, *_ in encoding.feedback]] = np.nan
    inputs = np.vstack([part.inputs[last], future], dtype=part.inputs.dtype)
    run = Examples(inputs, None, np.array([len(inputs)], np.int32))
    return context.machine.predict(run, feedback=encoding.feedback)[-steps - encoding.ahead : -encoding.ahead]


def _rises(times: Array) -> bool:
    return len(times) > 1 and bool((times[1:] > times[:-1]).all())


def _time_column(context: ModelContext) -> str:
    return next(coding.name for coding in context.encoding.columns if coding.role == "time")


def _numeric_targets(context: ModelContext) -> list[Coding]:
    codings = [coding for coding in context.encoding.targets if not coding.is_classes]
    if not codings:
        raise Unsuited("the model's targets are classes, not numbers", help="plot `confusion` or `regions`")
    return codings[:MAX_PANELS]


def _values(context: ModelContext, codings: list[Coding], units: Array) -> Array:
    return np.column_stack([coding.values(units[:, context.encoding.units(coding)]) for coding in codings])


def _telling_inputs(
    context: ModelContext, numbers: list[Coding], inputs: Array, truth: Array, asked: list[str | None]
) -> list[Coding]:
    """The two inputs asked for or, in their place, those along which the classes lie furthest apart."""
    by_name = {coding.name: coding for coding in numbers}
    for name in asked:
        if name is not None and name not in by_name:
            raise Error(f"the model has no numeric input `{name}`", help=suggest(name, by_name))
    if asked[0] is not None and asked[0] == asked[1]:
        raise Error(f"both axes are `{asked[0]}`", help="name two different inputs")
    spare = [coding for coding in numbers if coding.name not in asked]
    if len(numbers) > 2:
        means = np.array(
            [inputs[truth == label].mean(axis=0) if label in truth else inputs[0] for label in range(truth.max() + 1)]
        )
        explained = means[truth].var(axis=0) / (inputs.var(axis=0) + 1e-12)
        spare.sort(key=lambda coding: -explained[context.encoding.units(coding).start])
    return [spare.pop(0) if name is None else by_name[name] for name in asked]


def _span(values: Array, margin: float, count: int = GRID) -> Array:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    extra = margin * (high - low) or 1.0
    return np.linspace(low - extra, high + extra, count)


def _thinned(rows: Array) -> Array:
    return rows[:: len(rows) // MAX_POINTS + 1]


def _label(label: object) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)
