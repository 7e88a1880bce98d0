"""Every export of a model. A page needs a diagram, and so cannot be written from `formats/`, which lies below."""

from __future__ import annotations

from netdsl import formats
from netdsl.files import PathLike
from netdsl.model.state import ModelState


def render(model: ModelState, path: PathLike) -> formats.Files:
    if formats.extension_of(path) == ".html":
        from netdsl.report import handout

        return handout.render(model, path)
    return formats.render(model.machine, path)
