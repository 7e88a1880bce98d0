"""ART1 (Carpenter and Grossberg, 1987), with fast learning and L = 2."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import equal, where
from netdsl.graph.wiring import Layer
from netdsl.ir import Block, Buffer, add, put, raise_to, when
from netdsl.runtime import Machine
from netdsl.syntax import Call
from netdsl.training.growth.edits import put_layer, put_link, unused_name
from netdsl.training.growth.prototypes import Prototypes
from netdsl.training.growth.requirements import Requirements
from netdsl.training.history import History
from netdsl.training.task import Task
from netdsl.wording import counted

SHAPE = "one input layer linked to one output layer, whose units become the categories"
EXAMPLE = """\
network sorter {
  input  x[6]
  output category: winner
  x -> category
}
train art: grow=category, vigilance=0.7"""


def art(task: Task) -> History:
    task.refuse_constraints(task.tensors)
    task = task.with_defaults(vigilance=0.7, limit=1000, epochs=100, shuffle=False)
    needs, machine = Requirements(task, SHAPE, EXAMPLE), task.machine
    source, category = needs.one("input"), needs.grown("output")
    resets = needs.layers("hidden")[:1] if category.traits.competes and not category.traits.contest else []
    needs.only_layers([source, category, *resets])
    links = [
        link for link in machine.wiring.links if (link.source.layer, link.target.layer) == (source.name, category.name)
    ]
    if not resets:
        needs.links([(source, category)])
    inputs = _binary_inputs(needs)
    known = machine.read(links[0].tensor) if links and links[0].tensor else np.empty(0)
    if not resets and not (links[0].tensor and links[0].tensor.given is not None):
        known = np.empty((0, source.size))  # the declared units only hold the place
    elif known.shape != (category.size, source.size) or not np.isin(known, (0, 1)).all():
        raise needs.fault(f"the weights of `{source.name} -> {category.name}` are not prototypes of 0s and 1s")

    # As a ratio of whole numbers, the test of vigilance is exact in any precision and any order of adding.
    vigilance = Fraction(task.options["vigilance"]).limit_denominator(1000)
    reset = resets[0].name if resets else unused_name(machine.structure, "reset")
    categories = Prototypes(task, inputs)
    sizes = categories.column("sizes")
    history = categories.learn(
        _present(categories, sizes, vigilance),
        {categories.vectors: known, sizes: known.sum(axis=1)},
        lambda learned: _build(machine, source, category, reset, learned[categories.vectors], vigilance),
        "categories",
    )
    size = counted(machine.wiring.layers[category.name].size, "category", "categories")
    history.notes.insert(0, f"`{category.name}` has {size}.")
    if blank := int(np.count_nonzero(~inputs.any(axis=1))):
        history.notes.append(f"An input of all 0s matches nothing, so no category holds {counted(blank, 'example')}.")
    return history


def _binary_inputs(needs: Requirements) -> NDArray[Any]:
    examples = needs.task.require_examples()
    if examples.targets is not None:
        raise needs.task.fault("`art` finds its own categories, but this data has targets", "give the inputs alone")
    if len(wrong := examples.inputs[(examples.inputs != 0) & (examples.inputs != 1)]):
        remedy = "give 0s and 1s; read a table with `scale=none`, and name its other numbers in `categorical=`"
        raise needs.task.fault(f"`art` sorts patterns of 0s and 1s, but an input is {wrong[0]:g}", remedy)
    if not examples.inputs.any():
        raise needs.task.fault("`art` has nothing to sort, since every input is 0", "give patterns that have some 1s")
    return examples.inputs


def _present(categories: Prototypes, sizes: Buffer, vigilance: Fraction) -> Block:
    """Trying the categories in turn until one passes comes to the same as taking the best of those that pass."""
    each, x = categories.each, categories.x
    overlaps, choices = categories.column("overlaps"), categories.column("choices")
    part, whole = (
        Buffer(name, initial=float(n))[()] for name, n in zip("pq", vigilance.as_integer_ratio(), strict=True)
    )
    lit, best, first = (Buffer(name)[()] for name in ("lit", "best", "first"))
    winner = Buffer("winner", integer=True)[()]
    won = categories.at(winner)
    resonate: Block = [
        put(first, -math.inf),
        raise_to(first, where(equal(choices[each], best), -1.0 * categories.number, -math.inf)),
        put(winner, -first),
        put(categories.changed, where(overlaps[won] < sizes[won], 1, 0)),
        put(categories.vector(won), categories.vector(won) * x),
        put(sizes[won], overlaps[won]),
    ]
    return [
        put(lit, 0.0),
        add(lit, x),
        put(overlaps[each], 0.0),
        add(overlaps[each], categories.vector(each) * x),
        put(choices[each], where(overlaps[each] * whole >= lit * part, overlaps[each] / (1.0 + sizes[each]), 0.0)),
        put(best, 0.0),
        raise_to(best, choices[each]),
        *when(best > 0.0, resonate),
        *when(equal(best, 0.0) * (lit > 0.0), categories.append({sizes: lit})),
    ]


def _build(
    machine: Machine, source: Layer, category: Layer, reset: str, prototypes: NDArray[Any], vigilance: Fraction
) -> None:
    """Each category has a reset unit, which fires when the input fails its test of vigilance, and silences it."""
    network, count, prototypes = machine.network, len(prototypes), prototypes.astype(int)
    bare: dict[str, Any] = dict.fromkeys(("off", "start", "rule", "tie"), ...)
    unmasked: dict[str, Any] = dict.fromkeys(("mask", "pattern", "distance"), ...)
    sizes = [prototypes.sum(axis=1)]
    put_layer(network, reset, count, activation="step", bias=-0.5, frozen=True, **bare)
    put_layer(
        network,
        category.name,
        count,
        activation="resonant(size=learn(0))",
        learned=sizes,
        bias=None,
        frozen=True,
        **bare,
    )
    put_link(network, source.name, category.name, weights=prototypes, **unmasked)
    shortfall = vigilance.numerator - vigilance.denominator * prototypes
    put_link(network, source.name, reset, weights=shortfall, frozen=True, **unmasked)
    put_link(network, reset, category.name, pattern=Call("one_to_one"), weights=-source.size, mask=..., frozen=True)
    machine.rewire(network)
