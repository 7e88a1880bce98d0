"""Plots of a model. Matplotlib is imported only once one is made."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from netdsl.drawing.picture import format_of
from netdsl.drawing.theme import theme_named
from netdsl.errors import Error, suggest
from netdsl.files import PathLike

if TYPE_CHECKING:
    from netdsl.drawing.plots.figure import Plot
    from netdsl.drawing.plots.study import Study
    from netdsl.model import Model
    from netdsl.training import History

FORMATS = ("svg", "png", "pdf")


class Unsuited(Error):
    """The model, or its data, is not of the kind that a plot shows."""


@dataclass(frozen=True)
class Kind:
    module: str  # which has a function of the kind's name: (plot, study, **options)
    shows: str
    options: tuple[str, ...] = ()


# When no kind is named, the first that suits the model is made.
KINDS = {
    "learning": Kind("of_weights", "the loss at each epoch of training"),
    "confusion": Kind("of_answers", "how often each class is taken for each other"),
    "regions": Kind("of_answers", "the class answered over the plane of two inputs", ("x", "y")),
    "forecast": Kind("of_answers", "a series beside the model's predictions of it", ("steps",)),
    "fit": Kind("of_answers", "the fitted curve, or the predictions against the targets"),
    "settling": Kind("of_trials", "the states and the energy on the way to a fixed point", ("input",)),
    "umatrix": Kind("of_maps", "how far each of a map's units is from its neighbours", ("layer",)),
    "planes": Kind("of_maps", "each input's weight across a map", ("layer",)),
    "fields": Kind("of_weights", "each unit's incoming weights as an image", ("layer", "shape")),
    "hinton": Kind("of_weights", "the weights as squares: colour for sign, area for size", ("layer",)),
    "lesions": Kind("of_trials", "the error as more and more hidden units are switched off", ("layer", "trials")),
}


def plot(
    model: Model,
    kind: str | None = None,
    path: PathLike | None = None,
    data: Any = None,
    *,
    theme: str = "light",
    dpi: int | None = None,
    **options: Any,
) -> Plot:
    from netdsl.drawing.plots.study import Study

    if path is not None:
        format_of(path, FORMATS)
    options = {name: value for name, value in options.items() if value is not None}
    check(kind, options)
    study = Study(model, data)
    figure = made(study, kind, theme, **options) if kind else _first_suitable(study, theme)
    if path is not None:
        figure.save(path, dpi)
    return figure


def of_history(history: History, theme: str = "light") -> Plot:
    from netdsl.drawing.plots import curves
    from netdsl.drawing.plots.figure import Plot, styled

    with styled(colours := theme_named(theme)):
        curves.learning(figure := Plot(colours, "learning"), [(history.method, history.loss, history.validation)])
    return figure


def check(kind: str | None, options: dict[str, Any]) -> None:
    if kind is not None and kind not in KINDS:
        raise Error(f"there is no plot named `{kind}`", help=suggest(str(kind), KINDS))
    for name in options:
        if kind is None or name not in KINDS[kind].options:
            takers = [f"`{other}`" for other, each in KINDS.items() if name in each.options]
            remedy = f"it is an option of {' and '.join(takers)}" if takers else "leave it out"
            raise Error(f"`{name}` does not apply to {f'`{kind}`' if kind else 'a plot of no named kind'}", help=remedy)


def made(study: Study, kind: str, theme: str, **options: Any) -> Plot:
    from netdsl.drawing.plots.figure import Plot, styled

    colours = theme_named(theme)
    with styled(colours):
        figure = Plot(colours, kind)
        getattr(import_module(f"{__name__}.{KINDS[kind].module}"), kind)(figure, study, **options)
    return figure


def _first_suitable(study: Study, theme: str) -> Plot:
    has_curve = any(len(run.loss) > 1 for run in study.model.histories)  # storing a memory gives only a dot
    for kind in sorted(KINDS, key=lambda kind: kind == "learning" and not has_curve):
        try:
            return made(study, kind, theme)
        except Unsuited:
            continue
    raise Unsuited("no plot suits this model", help="name a kind, to be told what it needs")
