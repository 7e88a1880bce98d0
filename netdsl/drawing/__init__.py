"""Diagrams of networks, and plots of models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from netdsl.drawing.options import Options
from netdsl.drawing.picture import Picture, format_of
from netdsl.files import PathLike

if TYPE_CHECKING:
    from netdsl.drawing.plots.figure import Plot
    from netdsl.graph import Network
    from netdsl.model import Model

__all__ = ["Picture", "draw", "plot"]


def draw(
    network: Network,
    path: PathLike | None = None,
    view: str | None = None,
    *,
    input: Any = None,
    seed: int | None = None,
    dpi: int | None = None,
    **options: Any,
) -> Picture:
    """A diagram, also saved if there is a path, whose extension names the format.

    `input` is one row, whose activations are shown. The other options are the fields of `Options`.
    """
    from netdsl.drawing.views import diagram

    if path is not None:
        format_of(path)
    picture = diagram(network, Options.checked(view=view, **options), input, seed)
    if path is not None:
        picture.save(path, dpi)
    return picture


def plot(model: Model, kind: str | None = None, path: PathLike | None = None, data: Any = None, **options: Any) -> Plot:
    """A Matplotlib figure of that kind, or of the kind that best suits the model; also saved if there is a path.

    `data` is a table, or arrays `X` or `(X, Y)`, and takes the place of the model's own.
    """
    from netdsl.drawing.plots import plot

    return plot(model, kind, path, data, **options)
