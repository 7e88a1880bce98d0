"""Adding hidden units one at a time, until the network can learn its task."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from netdsl.errors import SpecError
from netdsl.graph import Network
from netdsl.graph.wiring import Layer, Wiring
from netdsl.training.growth.edits import put_layer
from netdsl.training.growth.requirements import Requirements
from netdsl.training.growth.retraining import Retraining
from netdsl.training.history import History, StopReason
from netdsl.training.task import Task
from netdsl.wording import counted

SHAPE = "a hidden layer that is linked as a whole"
EXAMPLE = """\
network xor = 2-1-1
train grow: grow=h1, limit=8, tolerance=0.1, restarts=10"""
PATIENCE = 3  # sizes in a row that fail to lower the validation loss


def grow(task: Task) -> History:
    needs, machine = Requirements(task, SHAPE, EXAMPLE), task.machine
    layer = resizable(needs, needs.grown("hidden"))
    task.require_examples(targets=True)
    task = task.with_defaults(limit=max(32, 2 * layer.size), **({} if task.is_validated else {"tolerance": 0.1}))
    if (limit := task.options["limit"]) < layer.size:
        raise task.fault(f"`{layer.name}` already has more units than `limit={limit}`", "raise it, or use `prune`")
    runs, by_tolerance = Retraining(task), "tolerance" in task.options
    lesions = np.flatnonzero(np.broadcast_to(layer.off, layer.shape)).tolist()
    can_pad = is_silenced_by_off(machine.wiring, layer) and not machine.wiring.penalties  # a `mean` would count spares

    def resize(network: Network, size: int, room: int) -> None:
        network.resize(layer.name, room, machine.seed)
        put_layer(network, layer.name, off=[*lesions, *range(size, room)] or ...)

    size = kept = layer.size
    least, best, met = math.inf, None, False
    try:
        for size in range(layer.size, limit + 1):
            # Spare units that are `off` round the size up, so the program is compiled only when the size doubles.
            room = min(limit + 1, max(4, 1 << size.bit_length())) if can_pad else size
            machine.edit(partial(resize, size=size, room=room))
            runs.train()
            if by_tolerance:
                if met := runs.meets_tolerance():
                    break
            elif (loss := runs.validation_loss()) < least:
                least, best, kept = loss, runs.snapshot(), size
            elif size - kept >= PATIENCE:
                break
    finally:
        if best:
            runs.restore(best)
        final = kept if best else size
        machine.edit(partial(resize, size=final, room=final))

    history, units = runs.history, counted(final, "unit")
    history.met = met if by_tolerance else None
    if by_tolerance:
        history.reason = StopReason.TOLERANCE if met else StopReason.LIMIT
        ending = "the tolerance was met" if met else "its limit, the tolerance was not met"
        history.stopped = f"With {units} in `{layer.name}`, {ending}."
    else:
        history.reason = StopReason.BEST_VALIDATION
        history.stopped = (
            f"Of {layer.size:,} to {size:,} units in `{layer.name}`, {final:,} gave the least validation loss."
        )
    return history


def resizable(needs: Requirements, layer: Layer) -> Layer:
    machine = needs.task.machine
    try:
        machine.structure.copy().resize(layer.name, layer.size + 1, machine.seed)
    except SpecError as fault:
        raise needs.fault(fault.message) from None
    return layer


def is_silenced_by_off(wiring: Wiring, layer: Layer) -> bool:
    """Whether a unit that gives 0 is as good as gone: not so if it competes, or is measured for distance or counted."""
    assert layer.formula is not None
    competes = layer.traits.couples_units
    measured = any(link.distance and link.source.layer == layer.name for link in wiring.links)
    readers = [other for other in wiring.layers.values() if not other.is_penalty]
    read = any(read.units.layer == layer.name for other in readers for read in wiring.reads(other))
    return not (competes or measured or read)
