"""How a batch is cut into tiles of rows, which threads take through the whole forward and backward pass.

The cut depends on the network and the batch alone, never on the machine, so the sums are the same on any number of
threads.
"""

from __future__ import annotations

import math

from netdsl.graph.patterns import Window
from netdsl.graph.wiring import Link, Wiring

SHARDS = 4  # the most; each has its own copy of the gradient
PREDICTION_SHARDS = 16  # the most where there is no gradient
LEAST_WORK = 300_000  # multiply-adds that repay handing them to another thread
MOST_WEIGHTS = 100_000  # each used once for an example; past this, threads do better to share each product
LEAST_USES = 150  # of each weight in a tile, which repay a copy of its gradient
LEAST_USES_IN_STEP = 8  # and in each time step, which repay fetching it
MOST_UNITS = 4 << 20  # in all the rows and steps that are held at once
LANES = 16  # in the widest vectors


def multiply_adds(wiring: Wiring) -> int:
    """About how many one row takes."""
    repeats = [layer.integration.steps for layer in wiring.layers.values() if layer.integration]
    return (100 + sum(map(_work, wiring.links))) * max([1, *repeats, *(group.steps for group in wiring.settles)])


def _work(link: Link) -> int:
    weights = link.tensor.count if link.tensor else 0
    uses = math.prod(link.pattern.positions) if isinstance(link.pattern, Window) else 1
    return link.source.size + (link.connections if link.index_map.choice or link.index_map.factor else weights * uses)


def shards_for(wiring: Wiring, rows: int, steps: int) -> int:
    """How many shards share the tiles of a long prediction. With one, threads share each product instead."""
    fitting = MOST_UNITS // (rows * steps * sum(layer.size for layer in wiring.layers.values()))
    sharding = Sharding(wiring, sum(tensor.count for tensor in wiring.tensors), PREDICTION_SHARDS * rows, steps)
    if not sharding.is_worthwhile or fitting < SHARDS:
        return 1
    return min(PREDICTION_SHARDS, 1 << fitting.bit_length() - 1)


class Sharding:
    """For batches of examples that each take `steps` steps, of which `weights` learn."""

    def __init__(self, wiring: Wiring, weights: int, batch: int, steps: int) -> None:
        self.wiring, self.batch, self.steps, self.work = wiring, batch, steps, multiply_adds(wiring) * steps
        self.uses = self.work / max(1, weights)  # of each weight, for one example
        self.is_worthwhile = batch * self.work >= LEAST_WORK and weights <= MOST_WEIGHTS * math.sqrt(max(1, self.uses))

    def rows(self, most: int) -> int:
        """The fewest rows for a tile that lose no speed, since smaller tiles stay in cache and feed more threads."""
        if not self.is_worthwhile:
            return most
        least = max(LEAST_WORK / self.work, LEAST_USES / self.uses, LEAST_USES_IN_STEP * self.steps / self.uses)
        cuts = {-(-self.batch // 2**halvings) for halvings in range(self.batch.bit_length())} | {LANES}
        speeds = {rows: self._speed(rows) for rows in (most, *cuts) if rows == most or least <= rows < most}
        return min(rows for rows, speed in speeds.items() if speed >= 0.97 * max(speeds.values()))

    def count(self, rows: int) -> int:
        """How many shards share the tiles of a batch."""
        return min(SHARDS, -(-self.batch // rows)) if self.is_worthwhile else 1

    def _speed(self, rows: int) -> float:
        """The share of the lanes that do useful work on two cores, with either rows or units in them."""
        widths = [(_work(link), link.target.shape[-1]) for link in self.wiring.links]
        by_units = sum(work for work, _ in widths) / max(1, sum(work / _filled(width, LANES) for work, width in widths))
        return max(_filled(rows, LANES), by_units) * _filled(self.batch, 2 * rows)


def _filled(count: int, size: int) -> float:
    """How full the groups of that size are, which hold `count` things."""
    return count / (size * -(-count // size))
