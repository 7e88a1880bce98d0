"""The fly larva's brain as a reservoir.

Winding and others (2023) mapped 119,010 connections among the larva's neurons. Here they are the fixed weights of tanh
units, scaled to a spectral radius of 0.95; the data gives no signs, so all are positive. White noise drives the 468
input neurons, and a linear readout of the 420 output neurons recalls it from 1 to 40 steps later. The memory capacity
is the sum of r² over those delays, on 1,000 steps that follow 3,000 of training. The shuffle keeps each neuron's number
of connections in and out, and its outgoing weights. Each of 5 runs has its own input weights and shuffle. The task is
invented, and says what this wiring does for a reservoir, not what it does for a larva.

The real wiring remembers no better than its shuffle.

`python -m examples.larva --data FOLDER larva.png` draws the neurons by class:

![The larva's neurons, laid out by forces](pictures/larva.png)
"""

import csv
import shutil
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

import netdsl
from examples.measures import Row, Setting, add_data_flag

SOURCE = "`data/elife` in github.com/neurodata/bilateral-connectome"
DELAYS, LEARNT, TESTED = 40, 3000, 1000
SPEC = """
input  u
hidden n[_]: tanh, bias=none, names="{cells}"
output recalled[{delays}]: linear
u -> n[{input}]: init=uniform(-0.5, 0.5), frozen
n -> n: edges("{edges}", weight=weight), delay=1, init=spectral(0.95), frozen
n[{output}] -> recalled
train least_squares: weight_decay=1e-10
"""


def shuffled(sources: np.ndarray, targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The targets in another order, in which no pair of neurons is joined twice."""
    targets = random.permutation(targets)
    while True:
        firsts = np.unique(sources << 32 | targets, return_index=True)[1]
        if not len(repeats := np.setdiff1d(np.arange(len(targets)), firsts)):
            return targets
        moved = np.union1d(repeats, random.choice(firsts, len(repeats)))
        targets[moved] = random.permutation(targets[moved])


def network_of(cells: Path, edges: Path) -> netdsl.Network:
    with cells.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    ends = {end: ", ".join(f'"{row["id"]}"' for row in rows if row["io"] == end) for end in ("input", "output")}
    return netdsl.parse(SPEC.format(cells=cells.name, edges=edges.name, delays=DELAYS, **ends), folder=cells.parent)


def files(setting: Setting) -> list[Path]:
    return [setting.file(f"connectomes/larva_{name}", SOURCE) for name in ("cells.csv", "edges.txt.gz")]


def memory_capacity(cells: Path, edges: Path, seed: int) -> float:
    model = netdsl.Model(network_of(cells, edges), seed, "float64")
    noise = np.random.default_rng(0).uniform(-1, 1, (LEARNT + TESTED, 1))
    past = np.hstack([np.roll(noise, delay) for delay in range(1, DELAYS + 1)])
    model.fit(noise[:LEARNT], past[:LEARNT], warmup=100)
    recalled = model.predict(noise)[LEARNT:]
    return sum(np.corrcoef(a, b)[0, 1] ** 2 for a, b in zip(recalled.T, past[LEARNT:].T, strict=True))


def results(setting: Setting) -> list[Row]:
    cells, edges = files(setting)
    sources, targets, weights = np.loadtxt(edges).astype(np.int64).T
    real, rewired = [memory_capacity(cells, edges, seed) for seed in setting.seeds(5)], []
    with tempfile.TemporaryDirectory() as folder:
        cells, edges = Path(shutil.copy(cells, folder)), Path(folder) / "shuffled.txt"
        for seed in setting.seeds(5):
            np.savetxt(edges, np.c_[sources, shuffled(sources, targets, np.random.default_rng(seed)), weights], "%d")
            rewired.append(memory_capacity(cells, edges, seed))
    return [
        Row.mean("memory capacity: the larva", real, ".1f", bar=(">", 3)),
        Row.mean("memory capacity: a degree-preserving shuffle", rewired, ".1f", bar=(">", 3)),
    ]


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m examples.larva", description="Draw the larva's neurons by class.")
    parser.add_argument("picture", metavar="FILE")
    add_data_flag(parser)
    args = parser.parse_args()
    network_of(*files(Setting(args.data))).draw(args.picture, colour="simple_group", dpi=80)
