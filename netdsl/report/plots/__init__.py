"""The plots of a model. Each kind works out its numbers here, and has `netdsl.drawing.plots` draw them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from netdsl.drawing.picture import format_of
from netdsl.drawing.plots import FORMATS
from netdsl.drawing.plots.figure import Plot, styled
from netdsl.drawing.theme import theme_named
from netdsl.errors import Error, suggest
from netdsl.files import PathLike
from netdsl.model.state import ModelState
from netdsl.report.context import ModelContext, Unsuited
from netdsl.report.plots.dynamics import activity, eigenvalues, raster, trajectory
from netdsl.report.plots.experiments import importance, lesions, settling
from netdsl.report.plots.maps import planes, umatrix, unfolding
from netdsl.report.plots.predictions import confusion, fit, forecast, regions, responses
from netdsl.report.plots.weights import fields, hinton, learning


@dataclass(frozen=True)
class Kind:
    draw: Callable[..., None]  # called with the figure, the model's context and the options
    shows: str
    options: tuple[str, ...] = ()


_OVER_TIME = ("layer", "units", "sequence", "steps")

# When no kind is named, the first that suits the model is made.
KINDS = {
    "learning": Kind(learning, "the loss at each epoch of training"),
    "confusion": Kind(confusion, "how often each class is taken for each other"),
    "regions": Kind(regions, "the class answered over the plane of two inputs", ("x", "y")),
    "forecast": Kind(forecast, "a series beside the model's predictions of it", ("steps",)),
    "fit": Kind(fit, "the fitted curve, or the predictions against the targets"),
    "responses": Kind(responses, "what each hidden unit responds to", ("layer", "x", "y")),
    "settling": Kind(settling, "the states and the energy on the way to a fixed point", ("input",)),
    "umatrix": Kind(umatrix, "how far each of a map's units is from its neighbours", ("layer",)),
    "planes": Kind(planes, "each input's weight across a map", ("layer",)),
    "unfolding": Kind(unfolding, "a map's units among the examples, over two inputs", ("layer", "x", "y")),
    "fields": Kind(fields, "each unit's incoming weights as an image", ("layer", "shape")),
    "hinton": Kind(hinton, "the weights as squares: colour for sign, area for size", ("layer",)),
    "raster": Kind(raster, "when each unit spikes", _OVER_TIME),
    "activity": Kind(activity, "the values of a layer's units over time", _OVER_TIME),
    "trajectory": Kind(trajectory, "the path of a layer's state, in its two main components", _OVER_TIME),
    "eigenvalues": Kind(eigenvalues, "the eigenvalues of the recurrent weights", ("layer",)),
    "importance": Kind(importance, "how much worse the model does when each input is shuffled", ("trials",)),
    "lesions": Kind(lesions, "the error as more and more hidden units are switched off", ("layer", "trials", "units")),
}


def plot(
    model: ModelState,
    kind: str | None = None,
    path: PathLike | None = None,
    data: Any = None,
    *,
    theme: str = "light",
    dpi: int | None = None,
    **options: Any,
) -> Plot:
    """A Matplotlib figure of that kind, or of the kind that best suits the model; also saved if there is a path.

    `data` is a table, or arrays `X` or `(X, Y)`, and takes the place of the model's own.
    """
    if path is not None:
        format_of(path, FORMATS)
    options = {name: value for name, value in options.items() if value is not None}
    check(kind, options)
    context = ModelContext(model, data)
    figure = figure_of(context, kind, theme, **options) if kind else _first_suitable(context, theme)
    if path is not None:
        figure.save(path, dpi)
    return figure


def check(kind: str | None, options: dict[str, Any]) -> None:
    if kind is not None and kind not in KINDS:
        raise Error(f"there is no plot named `{kind}`", help=suggest(str(kind), KINDS))
    for name in options:
        if kind is None or name not in KINDS[kind].options:
            takers = [f"`{other}`" for other, each in KINDS.items() if name in each.options]
            remedy = f"it is an option of {' and '.join(takers)}" if takers else "leave it out"
            raise Error(f"`{name}` does not apply to {f'`{kind}`' if kind else 'a plot of no named kind'}", help=remedy)


def figure_of(context: ModelContext, kind: str, theme: str, **options: Any) -> Plot:
    colours = theme_named(theme)
    with styled(colours):
        figure = Plot(colours, kind)
        KINDS[kind].draw(figure, context, **options)
    return figure


def _first_suitable(context: ModelContext, theme: str) -> Plot:
    has_curve = any(len(run.loss) > 1 for run in context.model.record.histories)  # storing a memory gives only a dot
    for kind in sorted(KINDS, key=lambda kind: kind == "learning" and not has_curve):
        try:
            return figure_of(context, kind, theme)
        except Unsuited:
            continue
    raise Unsuited("no plot suits this model", help="name a kind, to be told what it needs")
