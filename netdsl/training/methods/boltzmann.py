"""The Boltzmann machine's rule: correlations with the data held, less correlations when the network runs free."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from netdsl.formula import call, name, where
from netdsl.graph.wiring import Settle
from netdsl.ir import HALT, Block, Buffer, add, axis, fill, loop, put
from netdsl.plan import Field
from netdsl.plan.holding import Held, joins, sides
from netdsl.plan.losses import tensors_of
from netdsl.plan.rules import Rules
from netdsl.plan.settling import Settling
from netdsl.training.history import History
from netdsl.training.job import Job
from netdsl.training.selection import train_by_epochs
from netdsl.training.task import Task

EXAMPLE = "`visible v[6]: stochastic`, `hidden h[3]: stochastic`, `v <-> h`"


def boltzmann(task: Task) -> History:
    """Ackley, Hinton and Sejnowski (1985); with `free=data`, Hinton's contrastive divergence (2002)."""
    wiring, group = task.machine.wiring, _group(task)
    task.require_no_noise(wiring.layers[word] for word in group.layers)
    if task.examples is not None and task.examples.targets is not None:
        raise task.fault("`boltzmann` takes no targets", "make all that it should learn visible, and give it as inputs")
    if task.examples is not None:
        _require_bits(task, task.examples.inputs)
    restricted = not any(joins(wiring, side) for side in sides(wiring, group))
    anneals = any("progress" in formula.names() for word in group.layers if (formula := wiring.layers[word].formula))
    # Without annealing, a fresh start stays in the first valley that it finds, and the rule learns the wrong shares.
    free = "data" if restricted else "fresh" if anneals else "persistent"
    sweeps = {"data": 1, "persistent": 5, "fresh": group.steps}[task.options.get("free", free)]
    task = task.with_defaults(epochs=1000, rate=0.1, batch=16, free=free, sweeps=sweeps)
    return train_by_epochs(task, partial(_epoch, group))


def _group(task: Task) -> Settle:
    wiring = task.machine.wiring
    groups = [group for group in wiring.settles if sides(wiring, group)[0]]
    names = groups[0].layers if groups else ()
    inner = [link for link in wiring.links if link.source.layer in names and link.target.layer in names]
    if len(groups) != 1:
        lack = "one group of layers that settle together, some of them visible"
    elif plain := [word for word in names if not wiring.layers[word].traits.chance]:
        lack = f"stochastic units, and those of `{plain[0]}` are not"
    elif one_way := [link for link in inner if not link.symmetric]:
        lack = f"links that go both ways, and `{one_way[0].source.layer} -> {one_way[0].target.layer}` does not"
    elif wiring.memory:
        lack = "a network with no delays"
    else:
        return groups[0]
    raise task.fault(f"`boltzmann` needs {lack}", f"write it like {EXAMPLE}")


def _require_bits(task: Task, inputs: NDArray[Any]) -> None:
    """A value between 0 and 1 stands for a probability."""
    start = 0
    for layer in task.machine.wiring.inputs:
        values = inputs[:, start : (start := start + layer.size)]
        if layer.role == "visible" and (wrong := values[(values < 0) | (values > 1)]).size:
            raise task.fault(
                f"the stochastic units of `{layer.name}` are 0 or 1, and the data holds {wrong[0]:g}",
                "write 0 for off and 1 for on, or bring a table into that range with `scale=range`",
            )


def _epoch(group: Settle, job: Job) -> Block:
    wiring, weights, data, options = job.machine.wiring, job.weights, job.data, job.options
    layers = [wiring.layers[word] for word in group.layers]
    own = {tensor for layer in layers for tensor in tensors_of(wiring, layer)}
    job.tensors = [t for t in job.tensors if t in own and (t in weights.of_links or t in [k.bias for k in layers])]
    batch = data.count if options["batch"] == "all" else min(options["batch"], data.count)
    held = Held(job.machine, weights, data, batch, job.draw)
    forward, share, (visible, hidden) = held.forward, held.feed.share, sides(wiring, group)
    sign, counted = Buffer("sign", scratch=True)[()], Buffer("counted")[()]
    rules = Rules(forward, job.tensors, share * sign, False, {}, options, instead=name("post") * name("pre"))

    # The free phase starts from the clamped state, from where it ended for the last batch, or from all units off.
    free, starts, remember, forget = options["free"], {}, Block(), Block()
    for layer in layers:
        key, shape, unit = f"chain/{layer.name}", (forward.rows, layer.size), axis(layer.size)
        chain = job.state(key, shape) if free == "persistent" else Buffer(key, shape, scratch=True, family=layer.name)
        starts[layer.name] = Field.of(layer.shape, partial(lambda at, unit: at[forward.r, unit], chain))
        remember.append(put(chain[forward.r, unit], forward.read(layer.name, unit)))
        forget.append(fill(chain, 0.0))

    def count(direction: float, hidden_last: bool) -> Block:
        block: Block = [put(sign, direction)]
        # Units that were drawn last, and independently, give the same mean with less noise by their probabilities.
        for word in hidden if hidden_last and not joins(wiring, hidden) else ():
            grid, chance = held.expected(wiring.layers[word], block)
            block.append(put(grid[forward.post(word)], chance))
        return block + rules.body + [term for tensor in job.tensors for term in rules.sums(tensor, clear=False)]

    body = [*held.body, add(job.loss, share * held.error, forward.frame.axes), add(counted, share, forward.frame.axes)]
    body += {"data": remember, "fresh": forget}.get(free, [])
    body += count(1.0, held.is_complete)
    clamped = next(each for each in forward.settlings if set(each.group.layers) == set(group.layers))
    running = replace(group, layers=(*visible, *hidden), steps=options["sweeps"])
    running = replace(running, update="async") if group.update == "sync" else running  # or it would not sample P
    body += Settling(forward, running, clamped, starts, annealed=free == "fresh").body
    body += (remember if free == "persistent" else []) + count(-1.0, True)

    rate, momentum, step = job.number("rate"), job.number("momentum"), Block()
    for tensor in job.tensors:
        at = weights[tensor].axes()
        weight, decay = weights[tensor][at], job.number("weight_decay") if tensor in weights.of_links else 0.0
        change = rules.changes[tensor][at] * (1.0 / call("max", 1e-12, counted)) - decay * weight
        change = weights.masked(weight, rate * tensor.rate * change)
        if not momentum.is_const(0):
            last = job.state("change", tensor)[at]
            step.append(put(last, change + momentum * last))
            change = last
        step += [put(weight, weight + change), *job.constraints.enforce(tensor, at)]

    rows, shuffled = data.source.count[()], options.get("shuffle", True) and batch < data.count
    number = axis(max(1, 1024 // batch), where(HALT, 0, call("quotient", rows + (batch - 1), batch)))
    end = call("min", rows, (number + 1) * batch)
    tiles = held.feed.tiles(number * batch, end, body, job.order if shuffled else None, HALT, batch)
    clear = [put(counted, 0.0), *(fill(buffer, 0.0) for buffer in rules.changes.values())]
    return [
        *(job.shuffle() if shuffled else []),
        put(job.loss, 0.0),
        *loop(number, [*clear, *tiles, *step]),
        put(job.loss, job.loss / data.source.scored[()]),
    ]
