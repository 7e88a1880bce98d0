"""Maps, Hopfield recall and Boltzmann sampling, beside MiniSom and plain NumPy loops.

Run as `python -m benchmarks.classic`. Each time is the best of three, so compilation is left out. Every row also
checks that both sides gave an answer of the same quality.
"""

import argparse

import numpy as np
from minisom import MiniSom

import netdsl
from benchmarks.timing import heading, row, seconds

TARGET = 10


def report(workload, ours, theirs, check):
    row(workload, f"{ours * 1e3:.2f} ms", f"{theirs * 1e3:.1f} ms", f"{theirs / ours:.1f}×", f"{TARGET}×", check)


def self_organising_map(side, rows, epochs):
    """As many online steps on each side, with MiniSom's schedules for the rate and the Gaussian neighbourhood."""
    generator = np.random.default_rng(0)
    X = generator.random((8, 16))[generator.integers(8, size=rows)] + generator.normal(0, 0.1, (rows, 16))
    network = netdsl.parse(f"""
        network map {{
          input  x[16]
          output map[{side}, {side}]: nearest
          x -> map: distance, rule=kohonen(rate=0.5 / (1 + 2 * progress))
        }}
        train rules: epochs={epochs}, lattice=round, neighbourhood=gaussian, radius=ramp({side / 4}, 1)
    """)
    centres = {}

    def ours():
        model = netdsl.Model(network)
        model.fit(X)
        centres["netdsl"] = model.weights("x", "map")

    def theirs():
        peer = MiniSom(side, side, 16, sigma=side / 4, sigma_decay_function="linear_decay_to_one", random_seed=0)
        peer.train(X, rows * epochs, random_order=True)
        centres["MiniSom"] = peer.get_weights().reshape(-1, 16)

    times = seconds(ours), seconds(theirs, 2)
    errors = {
        name: np.linalg.norm(X[:1000, None] - found, axis=2).min(axis=1).mean() for name, found in centres.items()
    }
    check = "quantisation error " + ", ".join(f"{name} {error:.3f}" for name, error in errors.items())
    return f"{side}×{side} map, 16 inputs, {rows * epochs:,} steps; MiniSom", *times, check


def recalled(weights, cue):
    state, changed = cue.copy(), True
    while changed:
        changed = False
        for unit in range(len(state)):
            if weights[unit] @ state * state[unit] < 0:
                state[unit], changed = -state[unit], True
    return state


def hopfield(units):
    generator = np.random.default_rng(0)
    patterns = generator.choice(np.float32([-1, 1]), (units // 10, units))
    cues = np.where(generator.random(patterns.shape) < 0.1, -patterns, patterns)
    text = f"network memory {{\n visible m[{units}]: sign, bias=none\n m <-> m: rule=store\n}}"
    model = netdsl.Model(netdsl.parse(text))
    model.fit(patterns)
    weights = model.weights("m", "m")
    theirs = seconds(lambda: [recalled(weights, cue) for cue in cues], 2)
    same = np.array_equal(model.predict(cues), [recalled(weights, cue) for cue in cues])
    check = "the same states" if same else "THE STATES DIFFER"
    name = f"Hopfield, {units:,} units, {len(cues)} cues"
    report(f"{name} at once; NumPy loop", seconds(lambda: model.predict(cues)), theirs, check)
    report(f"{name} one by one; NumPy loop", seconds(lambda: [model.predict(cue) for cue in cues]), theirs, check)


def sampled(weights, sweeps, generator):
    state = np.zeros(len(weights))
    for _ in range(sweeps):
        thresholds = generator.logistic(size=len(state))  # the same as comparing a uniform draw with the sigmoid
        for unit in range(len(state)):
            state[unit] = weights[unit] @ state > thresholds[unit]
    return state


def boltzmann(units, chains, sweeps):
    generator = np.random.default_rng(0)
    text = f"network machine {{\n visible s[{units}]: stochastic\n s <-> s\n settle s: steps={sweeps}\n}}"
    model, unknown = netdsl.Model(netdsl.parse(text)), np.full((chains, units), np.nan)
    weights = model.weights("s", "s").astype(float)
    samples = []
    theirs = seconds(lambda: samples.extend(sampled(weights, sweeps, generator) for _ in range(chains)), 2)
    check = f"share of units on: netdsl {model.predict(unknown).mean():.2f}, NumPy {np.mean(samples):.2f}"
    name = f"Boltzmann, {units} units, {chains} chains of {sweeps} sweeps"
    report(f"{name} at once; NumPy loop", seconds(lambda: model.predict(unknown)), theirs, check)
    report(f"{name} one by one; NumPy loop", seconds(lambda: [model.predict(x) for x in unknown]), theirs, check)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    quick = parser.parse_args().quick
    heading("workload", "netdsl", "peer", "ratio", "target", "check")
    report(*self_organising_map(*((5, 100, 2) if quick else (20, 5000, 10))))
    hopfield(50 if quick else 1000)
    boltzmann(*((10, 8, 5) if quick else (100, 64, 100)))


if __name__ == "__main__":
    main()
