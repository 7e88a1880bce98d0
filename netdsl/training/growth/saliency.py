"""How much each weight or unit matters: half the squared change in the outputs if it were gone, per example."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.graph.units import unit_pairs
from netdsl.graph.wiring import Layer, Tensor, Wiring
from netdsl.ir import HALT, Block, Buffer, add
from netdsl.plan import Weights
from netdsl.plan.passes import Learning
from netdsl.runtime import Dataset, Machine
from netdsl.runtime.interrupts import run_interruptibly
from netdsl.training.growth.edits import put_layer

PROBES = 16  # with more outputs than this, each pass takes several of them at once, under random signs


def of_weights(machine: Machine, examples: Examples, tensors: Sequence[Tensor]) -> list[NDArray[Any]]:
    """Optimal Brain Damage (LeCun, Denker and Solla, 1990): ½ w² Σ (∂y/∂w)², the Gauss-Newton form of ½ w² ∂²E/∂w².

    With targets one away from an output, an example's gradient of the squared error is that output's ∂y/∂w.
    """
    network = machine.network
    for layer in machine.wiring.outputs:
        put_layer(network, layer.name, loss=...)
    twin = Machine(network, machine.seed, machine.dtype.name, machine.engine)
    by_key = {tensor.key: tensor for tensor in twin.wiring.tensors}
    tensors, weights, outputs = [by_key[tensor.key] for tensor in tensors], Weights(twin.wiring), twin.predict(examples)
    data = Dataset(twin.wiring, Examples(examples.inputs, outputs, examples.lengths))
    learning = Learning(
        twin, weights, data, tensors, batch=1, options={"loss": twin.wiring.losses["sse"]}, training=False
    )
    sums = {tensor: weights[tensor].like("curvature") for tensor in tensors}

    def gather(tensor: Tensor) -> Block:
        at = sums[tensor].axes()
        slope = learning.mean(tensor, at)
        return [add(sums[tensor][at], slope * slope)]

    kernel = twin.load(learning.epoch(gather, Buffer("loss", scratch=True)[()], stop=HALT))
    twin.pack(kernel, weights)
    data.bind(kernel)
    signs = np.random.default_rng(machine.seed).choice([-1, 1], outputs.shape)
    for probe in range(min(PROBES, outputs.shape[1])):
        kernel[data.source.targets] = outputs + signs * (np.arange(outputs.shape[1]) % PROBES == probe)
        run_interruptibly(kernel, 3 * twin.seconds_for(data.rows))
    return [0.5 * twin.read(tensor) ** 2 * kernel[sums[tensor]] / data.count for tensor in tensors]


def of_units(machine: Machine, examples: Examples, layer: Layer) -> NDArray[Any]:
    """Measured, by cutting each unit's outgoing links in turn, so it needs no gradient."""
    examples = replace(examples, targets=None)
    intact, changes = machine.predict(examples), np.zeros(layer.size)
    for unit in range(layer.size):
        cuts = outgoing(machine.wiring, layer, unit)
        before = {tensor: machine.read(tensor) for tensor, _ in cuts}
        try:
            for tensor, positions in cuts:
                values = machine.read(tensor)
                values.flat[positions] = 0
                machine.write(tensor, values)
            changes[unit] = 0.5 * np.square(machine.predict(examples) - intact, dtype=float).sum() / len(intact)
        finally:
            for tensor, values in before.items():
                machine.write(tensor, values)
    return changes


def outgoing(wiring: Wiring, layer: Layer, unit: int) -> list[tuple[Tensor, NDArray[Any]]]:
    """Each tensor that carries a unit's value onwards, with the flat positions that do."""
    links = [link for link in wiring.links if link.source.layer == layer.name]
    return [(link.tensor, unit_pairs(link, [unit])[3]) for link in links if link.tensor]
