"""Which plots a report or the studio shows without being asked."""

from __future__ import annotations

from netdsl.drawing.drawn_network import is_map
from netdsl.report.context import ModelContext

MAX_IMPORTANCE_COLUMNS = 48
MAX_LESION_WORK = 2e7  # links times rows: a lesion curve is a hundred runs of the reference engine


def is_telling(kind: str, shown: list[str], context: ModelContext) -> bool:
    """Whether a plot that may be possible is also worth its place."""
    inputs = sum(layer.size for layer in context.wiring.inputs)
    match kind:
        case "fit":
            return not {"confusion", "forecast"} & {*shown} or "targets" in context.scores(list(context.labelled())[-1])
        case "regions":
            return inputs == 2 or (context.encoding.states("input") and inputs <= 16)
        case "responses":
            return "regions" in shown or ("fit" in shown and inputs <= 2)
        case "fields":  # a table's columns may happen to be a square number
            return not any(coding.role == "input" for coding in context.encoding.columns) or inputs >= 49
        case "umatrix" | "planes" | "unfolding":  # prototypes that merely compete have no neighbours
            return any(is_map(context.wiring, layer) for layer in context.wiring.layers.values())
        case "activity" | "trajectory" | "eigenvalues":  # of networks that are studied for their dynamics
            return bool(context.wiring.states)
        case "raster":
            return bool(context.wiring.memory)
        case "importance":  # the pixels of an image say little one by one
            return context.encoding.states("input") and 2 <= len(context.encoding.inputs) <= MAX_IMPORTANCE_COLUMNS
        case "hinton":
            return context.model.size <= 4000 and "planes" not in shown
        case "lesions":
            _, targets = list(context.labelled().values())[-1]
            work = sum(link.connections for link in context.wiring.links) * len(targets)
            work *= 30 if context.wiring.memory or context.wiring.settles else 1  # these run a step at a time
            return work <= MAX_LESION_WORK and len(context.wiring.layers) <= 6
    return True
