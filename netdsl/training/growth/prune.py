"""Removing the links or the units that matter least, and retraining what is left."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.graph import Network
from netdsl.graph.declarations import link_keys
from netdsl.graph.wiring import Tensor
from netdsl.syntax.values import plain
from netdsl.training.growth import saliency
from netdsl.training.growth.edits import put_layer
from netdsl.training.growth.grow import SHAPE, is_silenced_by_off, resizable
from netdsl.training.growth.requirements import Requirements
from netdsl.training.growth.retraining import Retraining
from netdsl.training.history import History, StopReason
from netdsl.training.task import Task, is_untrained
from netdsl.wording import counted

EXAMPLE = """\
network wide = 2-8-1
train prune: grow=h1, limit=3, by=saliency"""


def prune(task: Task) -> History:
    aimless = not task.options.keys() & {"share", "limit", "tolerance"}
    task = task.with_defaults(by="magnitude", rounds=5, **({"share": 0.5} if aimless else {}))
    options, runs = task.options, Retraining(task)
    parts = (PrunableUnits if "grow" in options else PrunableLinks)(Requirements(task, SHAPE, EXAMPLE))
    careful, before = "tolerance" in options, parts.count
    task.require_examples(targets=careful)
    shares = [before - round(before * options["share"])] if "share" in options else []
    goal = min([before, *shares, options.get("limit", before)]) if shares or "limit" in options else 0
    if is_untrained(task.machine, task.tensors) or (careful and not runs.meets_tolerance()):
        runs.train()
    met = not careful or runs.meets_tolerance()
    step = -((goal - before) // options["rounds"])
    try:
        while met and step and parts.count > goal:
            earlier, step = runs.snapshot(), min(step, parts.count - goal)
            try:
                parts.remove(step)
                runs.train()
                undo = careful and not runs.meets_tolerance()
            except BaseException:
                runs.restore(earlier)
                raise
            if undo:
                runs.restore(earlier)
                step //= 2
    finally:
        after = parts.count
        parts.finish()

    history = runs.history
    history.met = met if careful else None
    history.reason = StopReason.LIMIT if met and after <= goal else StopReason.TOLERANCE
    history.stopped = f"It removed {before - after:,} of {counted(before, parts.noun)}, by {options['by']}"
    if not met:
        history.stopped += ", since the tolerance was not met even with all of them"
    elif after > goal:
        history.stopped += "; without the next, the tolerance was not met"
    history.stopped += "."
    return history


class Prunable(ABC):
    noun: str

    def __init__(self, needs: Requirements) -> None:
        self.task, self.machine = needs.task, needs.task.machine
        self.by_saliency = self.task.options["by"] == "saliency"

    @property
    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def remove(self, count: int) -> None:
        """Take out so many of those that matter least."""

    def finish(self) -> None:  # noqa: B027
        """Called once, after the last removal."""


class PrunableLinks(Prunable):
    """A removed link is a 0 in its tensor's mask. Biases and frozen links stay."""

    noun = "link"

    def __init__(self, needs: Requirements) -> None:
        super().__init__(needs)
        if not self._tensors and not any(link.tensor and not link.tensor.count for link in self.machine.wiring.links):
            raise self.task.fault("there is no link to prune", "remove a `frozen`, or name more layers in `only=`")

    @property
    def _tensors(self) -> list[Tensor]:
        of_links = {link.tensor for link in self.machine.wiring.links}
        return [tensor for tensor in self.task.tensors if tensor in of_links]

    @property
    def count(self) -> int:
        return sum(tensor.count for tensor in self._tensors)

    def remove(self, count: int) -> None:
        machine, tensors = self.machine, self._tensors
        if self.by_saliency:
            worth = saliency.of_weights(machine, self.task.require_examples(), tensors)
        else:
            worth = [abs(machine.read(tensor)) for tensor in tensors]
        present = [np.ones(tensor.shape, bool) if tensor.mask is None else tensor.mask for tensor in tensors]
        distinct = [np.triu(mask) if t.symmetric else mask.copy() for t, mask in zip(tensors, present, strict=True)]
        stays = _all_but_least(np.concatenate([w[d] for w, d in zip(worth, distinct, strict=True)]), count)
        masks = {}
        for tensor, mask in zip(tensors, distinct, strict=True):
            mask[mask.copy()], stays = stays[: tensor.count], stays[tensor.count :]
            masks[tensor.key] = plain((mask | mask.T if tensor.symmetric else mask).astype(np.int8))

        def cut(network: Network) -> None:
            for index, (link, key) in enumerate(zip(network.links, link_keys(network.links), strict=True)):
                if key in masks:
                    network.links[index] = replace(link, options=link.options.changed({"mask": masks[key]}))

        machine.edit(cut)


class PrunableUnits(Prunable):
    """Removed units are only `off` until the end, so that every round runs the same compiled program."""

    noun = "unit"

    def __init__(self, needs: Requirements) -> None:
        super().__init__(needs)
        layer = resizable(needs, needs.grown("hidden"))
        if not is_silenced_by_off(self.machine.wiring, layer):
            raise needs.fault(f"the units of `{layer.name}` compete, or feed a formula or a `distance` link")
        self.name = layer.name

    @property
    def _living(self) -> NDArray[Any]:
        layer = self.machine.wiring.layers[self.name]
        return np.flatnonzero(~np.broadcast_to(layer.off, layer.shape))

    @property
    def count(self) -> int:
        return len(self._living)

    def remove(self, count: int) -> None:
        machine, living = self.machine, self._living
        layer = machine.wiring.layers[self.name]
        if self.by_saliency:
            worth = saliency.of_units(machine, self.task.require_examples(), layer)[living]
        else:
            values = {link.tensor: machine.read(link.tensor).ravel() for link in machine.wiring.links if link.tensor}
            cuts = (saliency.outgoing(machine.wiring, layer, unit) for unit in living)
            worth = np.array([sum(np.square(values[tensor][at]).sum() for tensor, at in cut) for cut in cuts])
        off = np.setdiff1d(np.arange(layer.size), living[_all_but_least(worth, count)]).tolist()
        machine.edit(lambda network: put_layer(network, self.name, off=off))

    def finish(self) -> None:
        living = self._living.tolist()

        def shrink(network: Network) -> None:
            if living:
                put_layer(network.resize(self.name, living, self.machine.seed), self.name, off=...)
            else:
                network.remove(self.name)

        self.machine.edit(shrink)


def _all_but_least(worth: NDArray[Any], count: int) -> NDArray[Any]:
    stays = np.ones(len(worth), bool)
    stays[np.argsort(worth, kind="stable")[:count]] = False
    return stays
