"""Accounts of a model for people to read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from netdsl.files import PathLike, write_atomically

if TYPE_CHECKING:
    from netdsl.model import Model

FORMATS = ("html", "htm")


def report(model: Model, path: PathLike, data: Any = None, *, view: str | None = None, theme: str = "light") -> None:
    """Write one HTML page with the diagram, scores, plots, choices and spec. `data` takes the place of the model's."""
    from netdsl.drawing.picture import format_of
    from netdsl.report.page import page

    format_of(path, FORMATS)
    write_atomically(path, page(model, data, view, theme))
