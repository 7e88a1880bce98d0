"""One run of settling, step by step, with its energy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import DataError, SpecError, suggest
from netdsl.formula import Expr
from netdsl.ir import Block, Buffer, add, axis, loop, put
from netdsl.plan import Feed, Frame, Weights
from netdsl.plan.links import Linker
from netdsl.plan.settling import Settling
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.limits import require_memory

if TYPE_CHECKING:
    from netdsl.data import Examples
    from netdsl.runtime.machine import Machine

Array = NDArray[Any]
STEPS = ("sweep", "update")
# Other units would need the integral of their activation's inverse in the energy.
WITH_ENERGY = ("sign", "step", "stochastic")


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
    data = Dataset(wiring, type(examples)(examples.inputs[:1]))
    forward = machine.forward(weights, taped=True)
    settling = next(each for each in forward.settlings if each.group == groups[0])

    sizes = [each.size for each in settling.layers]
    tape, outside = Buffer("tape", (groups[0].steps + 1, sum(sizes))), Buffer("outside", (sum(sizes),))
    restless, body = Buffer("restless"), list(forward.body)
    for each, first in zip(settling.layers, np.cumsum([0, *sizes]).tolist(), strict=False):
        sweep, unit = axis(tape.shape[0]), axis(each.size)
        body.append(put(tape[sweep, unit + first], settling.tapes[each.name][0, sweep, 0, unit]))
        if each.name in settling.outside:
            body.append(put(outside[unit + first], settling.outside[each.name].load(unit)))
    draw = Buffer("draw", integer=True, initial=machine.draw())[()]
    kernel = machine.load(Feed(forward, data.source, draw).tile(0, 1, [*body, put(restless[()], settling.restless)]))
    machine.pack(kernel, weights)
    data.bind(kernel)
    kernel.run()

    swept = kernel[tape][: int(kernel[settling.taken.value][0]) + 1]
    states, sweeps = _steps(settling, swept, by_update=every == "update")
    layers = dict(zip(groups[0].layers, np.split(states, np.cumsum(sizes)[:-1], axis=1), strict=True))
    mutual = _mutual_energy(machine, layers)
    energy = None if mutual is None else mutual - states @ kernel[outside]
    return Trace(layers, energy, sweeps, None if settling.is_random else not kernel[restless])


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
    if not all(link.symmetric for link in links) or any(wiring.layers[n].activation not in WITH_ENERGY for n in states):
        return None
    count = Buffer("count", integer=True, initial=len(next(iter(states.values()))))
    buffers = {name: Buffer(name, (0, values.shape[1]), external=True) for name, values in states.items()}
    step, energy, body = axis(64, count[()]), Buffer("energy", (0,), external=True), Block()

    def read(name: str, unit: Expr, delay: Expr | None = None) -> Expr:
        return buffers[name][step, unit]

    for link in links:
        c = Linker(Frame((), ()), weights, body).connection(link, partial(read, link.source.layer))
        body.append(add(energy[step], -0.5 * c.weight * c.pre * read(link.target.layer, c.unit), c.axes))
    kernel = machine.load(loop(step, body))
    machine.pack(kernel, weights)
    for name, buffer in buffers.items():
        kernel[buffer] = states[name]
    kernel[energy] = np.zeros(count.initial, machine.dtype)
    kernel.run()
    return kernel[energy]
