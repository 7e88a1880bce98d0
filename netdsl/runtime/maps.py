"""How a map covers a set of examples."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.examples import Examples
from netdsl.errors import SpecError, suggest
from netdsl.graph.patterns import Full
from netdsl.graph.wiring import Layer, Shape
from netdsl.ir import Buffer
from netdsl.plan import Weights
from netdsl.plan.maps import lattice_points, maps_of
from netdsl.plan.passes import Measure
from netdsl.plan.ranking import ranked
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.interrupts import run_interruptibly
from netdsl.runtime.machine import Machine

Array = NDArray[Any]
EXAMPLE = "`output map[8, 8]: nearest` with `x -> map: distance, rule=kohonen`"


@dataclass(frozen=True, eq=False)
class Survey:
    """Distances are between the values that the map is fed, so for a table they are in its scaled units."""

    layer: str
    shape: Shape
    lattice: str
    centres: Array  # [unit, input]
    winners: Array  # for each row: the number of the nearest unit,
    runners_up: Array  # of the next nearest,
    distances: Array  # and the distance to the nearest

    @property
    def places(self) -> Array:
        """Each row's winner as an index into the map: [row, axis]."""
        return np.stack(np.unravel_index(self.winners, self.shape), axis=1)

    @property
    def hits(self) -> Array:
        """How many rows each unit wins."""
        return np.bincount(self.winners, minlength=math.prod(self.shape)).reshape(self.shape)

    @property
    def quantisation_error(self) -> float:
        """The mean distance from a row to its winner."""
        return float(self.distances.mean(dtype=float))

    @property
    def topographic_error(self) -> float:
        """The share of rows whose two nearest units do not touch on the lattice (Kiviluoto 1996)."""
        return float(1 - self._touch(self.winners, self.runners_up).mean())

    @property
    def u_matrix(self) -> Array:
        """The mean distance from each unit's centre to those of the units that touch it."""
        places = np.indices(self.shape).reshape(len(self.shape), -1)
        units = np.arange(places.shape[1])
        totals, counts = np.zeros((2, len(units)))
        for step in np.indices([3] * len(self.shape)).reshape(len(self.shape), -1).T - 1:
            moved = places + step[:, None]
            others = np.ravel_multi_index(tuple(moved), self.shape, mode="clip")
            touching = (moved == places[:, others]).all(axis=0) & (others != units) & self._touch(units, others)
            totals += touching * np.linalg.norm(self.centres - self.centres[others], axis=1)
            counts += touching
        return np.reshape(totals / np.maximum(counts, 1), self.shape)

    def reordered(self, order: Callable[[Array], Array]) -> Survey:
        return replace(
            self, winners=order(self.winners), runners_up=order(self.runners_up), distances=order(self.distances)
        )

    def _touch(self, some: Array, others: Array) -> Array:
        """Square cells touch at their corners too."""
        points = lattice_points(self.shape, self.lattice)
        gaps = np.linalg.norm(points[:, some] - points[:, others], 2 if self.lattice == "hex" else np.inf, axis=0)
        return np.asarray(gaps < 1.001)


def survey(machine: Machine, examples: Examples, layer: str | None = None, lattice: str = "block") -> Survey:
    """Of the named map, or else of the first."""
    maps = {each.name: each for each in maps_of(machine.wiring)}
    if not maps:
        raise SpecError(f"`{machine.wiring.name}` has no map", help=f"a map is a layer such as {EXAMPLE}")
    if layer is not None and layer not in maps:
        raise SpecError(f"`{layer}` is not a map", help=suggest(str(layer), maps))
    found = maps[layer or next(iter(maps))]
    first, second, nets = ranking(machine, examples, found)
    distances = np.sqrt(np.maximum(nets, 0))
    return Survey(found.name, found.shape, lattice, centres(machine, found), first, second, distances)


def centres(machine: Machine, layer: Layer) -> Array:
    """The weights of each unit's full links, side by side: [unit, input]."""
    parts = [np.zeros((layer.size, 0))]
    for link in machine.wiring.links:
        if link.target.layer == layer.name and link.tensor and isinstance(link.pattern, Full):
            weights = np.moveaxis(machine.read(link.tensor), -1 if link.transposed else -2, 0)
            parts.append(np.zeros((layer.size, weights[0].size)))
            parts[-1][link.target.indices().ravel()] = weights.reshape(len(weights), -1)
    return np.hstack(parts)


def ranking(machine: Machine, examples: Examples, layer: Layer) -> tuple[Array, Array, Array]:
    """For each row: a competitive layer's winner, its runner-up, and the winner's net input."""
    data, weights = Dataset(machine.wiring, examples, targets=False), Weights(machine.wiring)
    results = Buffer("results", (0, 3), external=True)
    kernel = machine.load(ranked(Measure(machine, weights, data, machine.draw()), layer, results, data.rows))
    machine.pack(kernel, weights)
    data.bind(kernel)
    kernel[results] = np.zeros((data.rows + 1, 3), machine.dtype)
    run_interruptibly(kernel, machine.seconds_for(data.rows))
    winners, runners_up, nets = kernel[results][:-1].T
    return winners.astype(int), runners_up.astype(int), nets
