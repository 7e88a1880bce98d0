"""One run of settling, step by step, with its energy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.examples import Examples
from netdsl.errors import DataError, SpecError, suggest
from netdsl.ir import Buffer
from netdsl.memory import require_memory
from netdsl.plan import Weights
from netdsl.plan.settling import Settling
from netdsl.plan.tracing import Taping, link_energy
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.machine import Machine

Array = NDArray[Any]
STEPS = ("sweep", "update")


@dataclass(frozen=True, eq=False)
class Trace:
    """Step 0 is the start, and the last step is the result."""

    states: dict[str, Array]  # of each layer: [step, unit]
    energy: Array | None  # −½ Σ wᵢⱼsᵢsⱼ − Σ bᵢsᵢ; None unless all links are `<->` and all units have two states
    sweeps: Array  # the sweep in which each step was taken
    settled: bool | None  # whether it reached a fixed point; None for stochastic units, which have none


def trace(machine: Machine, examples: Examples, every: str = "sweep", layer: str | None = None) -> Trace:
    """How the first row settles, in the group of `layer` or else in the first. Steps that change nothing are left out.

    An `update` is of one unit, of one layer or of everything, as the `settle` statement says.
    """
    wiring, weights = machine.wiring, Weights(machine.wiring)
    if every not in STEPS:
        raise SpecError(f"there is no step `{every}`", help=suggest(str(every), STEPS))
    groups = [group for group in wiring.settles if layer is None or layer in group.layers]
    if not groups:
        remedy = "join layers both ways, as in `m <-> m`, or name them in a `settle` statement"
        raise SpecError(f"`{layer or wiring.name}` does not settle", help=remedy)
    if not len(examples.inputs):
        raise DataError("there is no row to settle from", help="give one")
    data = Dataset(wiring, Examples(examples.inputs[:1]))
    program = Taping(machine, weights, data.source, groups[0], machine.draw())
    settling, kernel = program.settling, machine.load(program.body)
    machine.pack(kernel, weights)
    data.bind(kernel)
    kernel.run()

    swept = kernel[program.tape][: int(kernel[settling.taken.value][0]) + 1]
    states, sweeps = _steps(settling, swept, by_update=every == "update")
    layers = dict(zip(groups[0].layers, np.split(states, np.cumsum(program.sizes)[:-1], axis=1), strict=True))
    mutual = _mutual_energy(machine, layers)
    energy = None if mutual is None else mutual - states @ kernel[program.outside]
    return Trace(layers, energy, sweeps, None if settling.is_random else not kernel[program.restless])


def _steps(settling: Settling, swept: Array, by_update: bool) -> tuple[Array, Array]:
    """Within a sweep, the units that have had their turn are as at its end, and the rest as at its start."""
    layers, moved = settling.layers, swept[1:] != swept[:-1]
    by_update = by_update and settling.group.update != "sync"
    orders = [settling.orders(layer) for layer in layers]
    most = int(moved.sum()) if by_update and any(each is not None for each in orders) else len(swept) * len(layers)
    require_memory(2 * most * swept[0].nbytes, f"a trace of {most:,} steps", "trace every `sweep`, or lower `steps=`")
    states, sweeps = [swept[:1]], [0]
    for sweep, changes in enumerate(moved):
        turns = np.zeros(len(changes), int)
        if by_update:
            ranks = [
                np.zeros(layer.size, int) if order is None else order[sweep % len(order)].argsort()
                for layer, order in zip(layers, orders, strict=True)
            ]
            turns = np.concatenate([rank + number * len(changes) for number, rank in enumerate(ranks)])
        taken = np.unique(turns[changes])
        states.append(np.where(turns <= taken[:, None], swept[sweep + 1], swept[sweep]))
        sweeps += [sweep + 1] * len(taken)
    return np.concatenate(states), np.array(sweeps)


def _mutual_energy(machine: Machine, states: dict[str, Array]) -> Array | None:
    wiring, weights = machine.wiring, Weights(machine.wiring)
    links = [link for link in wiring.links if {link.source.layer, link.target.layer} <= {*states} and 0 in link.delays]
    # Units that are not two-valued would need the integral of their activation's inverse in the energy.
    are_binary = all(wiring.layers[name].traits.levels or wiring.layers[name].traits.chance for name in states)
    if not are_binary or not all(link.symmetric for link in links):
        return None
    count = len(next(iter(states.values())))
    buffers = {name: Buffer(name, (0, values.shape[1]), external=True) for name, values in states.items()}
    energy = Buffer("energy", (0,), external=True)
    kernel = machine.load(link_energy(weights, links, buffers, count, energy))
    machine.pack(kernel, weights)
    for name, buffer in buffers.items():
        kernel[buffer] = states[name]
    kernel[energy] = np.zeros(count, machine.dtype)
    kernel.run()
    return kernel[energy]
