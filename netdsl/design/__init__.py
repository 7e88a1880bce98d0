"""`auto`: writing an ordinary spec that suits a table or a series. Nothing after this knows how the spec came about."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from netdsl.design import series, tables
from netdsl.design.survey import Survey
from netdsl.errors import SpecError
from netdsl.graph import Network, parse
from netdsl.graph.steps import Data, Step, Train, data_steps
from netdsl.syntax.options import OPTIONS

SOURCE = "<auto>"  # the name of a designed spec, in messages


def designed(network: Network, source: Any, seed: int) -> tuple[Network, list[str]]:
    """The network that an `auto` one stands for, and what was chosen, as sentences. Any other network stays as it is.

    `source` takes the place of the first data. The result keeps the statements of `network`, and gains its own
    `train` statements.
    """
    if not network.is_auto:
        return network, []
    if not data_steps(network.steps):
        raise SpecError("`auto` is designed from a table, and has none", help="train it: `netdsl train auto TABLE`")
    if len(network.layers) > 2 or len(network.links) > 1 or network.columns:
        remedy = "train it, write it out with `netdsl export MODEL -o FILE.net`, and edit that"
        raise SpecError("`auto` designs the whole network, so nothing can be added to it", network.span, remedy)
    step = data_steps(network.steps)[0]
    survey = Survey(network, step, source, seed)
    text, notes = (series if step.options.get("ahead") else tables).spec(survey)
    result = parse(text, SOURCE, folder=None)
    result.name, result.options, result.folder = network.name, network.options, network.folder
    result.scope.definitions |= network.scope.definitions
    result.steps = _merged(result.steps, network.steps, step)
    return result, notes


def for_further_training(steps: list[Step]) -> list[Step]:
    """The statements that a model keeps. A design's own training is for fresh weights and unlearnt validation rows.

    After it, a table gets default training, which keeps the weights unless new ones are better. A series has its linear
    path solved again.
    """
    kept: list[Step] = []
    for step in steps:
        if not (isinstance(step, Train) and step.span and step.span.file == SOURCE):
            kept.append(step)
        elif step.method == "adam":
            kept.append(Train(None, {"rate": 0.001, "weight_decay": 0}))
        elif step.method == "least_squares" and "cross_validate" not in step.options:
            kept.append(step)
    return kept


def _merged(own: list[Step], stated: list[Step], data: Data) -> list[Step]:
    """The user's options are laid over the design's, and a method that they name replaces its training."""
    options = {name: value for each in data_steps(own) for name, value in each.options.items()}
    training, asked = ([each for each in steps if isinstance(each, Train)] for steps in (own, stated))
    if training and len(asked) == 1 and not asked[0].method:
        training = [replace(each, options=each.options | _taken(each, asked[0])) for each in training]
        stated = [each for each in stated if each is not asked[0]]
    elif asked:
        training = []
    place = next(place for place, each in enumerate(stated) if each is data)
    return [*stated[:place], replace(data, options=options | data.options), *training, *stated[place + 1 :]]


def _taken(step: Train, asked: Train) -> dict[str, Any]:
    method = step.method or "adam"
    return {name: value for name, value in asked.options.items() if OPTIONS["train"][name].applies_to(method)}
