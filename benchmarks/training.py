"""`model.fit` beside FANN, JAX and PyTorch, in nanoseconds for each training example.

    python -m benchmarks.training                 # the standard workloads
    python -m benchmarks.training lstm gru        # those whose names start so; `--help` lists the names
    python -m benchmarks.training --random SEED   # random shapes, topologies, optimisers and batches

Every side starts from the same weights and visits the same float32 rows in the same order. "Loss gap" is the largest
relative difference between netdsl's loss and a peer's after the same short run. FANN and PyTorch are optional.
"""

import argparse
import importlib
import math
import os
import random
import statistics
import tempfile

import numpy as np

from benchmarks.classic import self_organising_map
from benchmarks.features import by_hand
from benchmarks.peers import with_jax
from benchmarks.timing import heading, row, seconds
from benchmarks.workloads import STANDARD, XOR, drawn, with_netdsl

PEERS = {"FANN": "fann", "JAX": "with_jax", "PyTorch": "with_torch"}
CHECKED_EPOCHS = 3


def peers(workload):
    for name, module in PEERS.items():
        try:
            if train := importlib.import_module(f"benchmarks.peers.{module}").runner(workload):
                yield name, train
        except ImportError:
            continue


def pace(train, workload, budget):
    """Nanoseconds for each example, over as many epochs as fill the budget."""
    epochs = CHECKED_EPOCHS
    while (taken := seconds(lambda n=epochs: train(n), 2)) < budget * 0.7:
        epochs = math.ceil(epochs * budget / taken)
    return min(taken, seconds(lambda: train(epochs), 1)) / (epochs * workload.rows) * 1e9


def compare(workload, budget, peak):
    """Print a row. Returns the ratio of the best peer's time to netdsl's."""
    train = with_netdsl(workload)
    compiling = seconds(lambda: train(1), 1) - seconds(lambda: train(1), 1)
    loss, ours = workload.loss(train(CHECKED_EPOCHS)()), pace(train, workload, budget)
    gaps, theirs = {}, {}
    for name, peer in peers(workload):
        gaps[name], theirs[name] = abs(workload.loss(peer(CHECKED_EPOCHS)()) / loss - 1), pace(peer, workload, budget)
    if workload.method == "rprop":  # FANN's is another variant: it also lengthens a step that follows a change of sign
        gaps.pop("FANN", None)
    ratio = min(theirs.values()) / ours
    others = [f"{theirs[name]:,.0f}" if name in theirs else "" for name in PEERS]
    checks = f"{workload.flops / ours / peak:.0%}", f"{max(gaps.values()):.0e}", f"{compiling:.2f}"
    row(workload, f"{ours:,.0f}", *others, f"**{ratio:.1f}×**", *checks)
    return ratio


def self_organising():
    name, ours, theirs, check = self_organising_map(20, 5000, 10)
    print(f"\n{name}: {ours / 5e-5:,.0f} ns a step against {theirs / 5e-5:,.0f}, **{theirs / ours:.0f}×**; {check}.")


def one_row(workload=STANDARD["dense-20"], calls=20_000):
    model, x = workload.model(), workload.data[0][0]
    sides = {"netdsl": model.predict, "NumPy by hand": by_hand(model), "JAX": with_jax.predictor(workload)}
    assert all(np.allclose(predict(x), model.predict(x), atol=1e-6) for predict in sides.values())
    times = {name: seconds(lambda f=f: [f(x) for _ in range(calls)]) / calls * 1e9 for name, f in sides.items()}
    ratio = min(times["NumPy by hand"], times["JAX"]) / times["netdsl"]
    print(f"One row through 5-20-1 from Python: {listed(times)}, **{ratio:.1f}×**.")


def restarts(budget, count=16):
    times = {"netdsl": pace(with_netdsl(XOR, count), XOR, budget)}
    times |= {f"{name} one by one": count * pace(peer, XOR, budget) for name, peer in peers(XOR)}
    times["JAX under `vmap`"] = pace(with_jax.runner(XOR, count), XOR, budget)
    ours, *theirs = times.values()
    print(f"{count} restarts of {XOR}: {listed(times)}, **{min(theirs) / ours:.1f}×**.")


def listed(times):
    return ", ".join(f"{name} {time:,.0f} ns" for name, time in times.items())


def sgemm_peak():
    a, b = np.ones((2, 2048, 2048), np.float32)
    return 2 * 2048**3 / seconds(lambda: a @ b, 12) / 1e9


def chosen(parser, arguments):
    if arguments.random is not None:
        rng = random.Random(arguments.random)
        return [drawn(rng) for _ in range(arguments.count)]
    for start in arguments.names:
        if not any(name.startswith(start) for name in STANDARD):
            parser.error(f"no workload's name starts with `{start}`; choose from {', '.join(STANDARD)}")
    return [workload for name, workload in STANDARD.items() if name.startswith((*arguments.names,) or "")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(STANDARD))
    parser.add_argument("--random", type=int, metavar="SEED")
    parser.add_argument("--count", type=int, default=16, help="how many random workloads")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    workloads, budget, peak = chosen(parser, arguments), 0.05 if arguments.quick else 0.5, sgemm_peak()
    heading("workload", "netdsl", *PEERS, "against the best", "of the peak", "loss gap", "compile, s")
    with tempfile.TemporaryDirectory() as os.environ["NETDSL_CACHE"]:
        ratios = [compare(workload, budget, peak) for workload in workloads]
    print(
        f"\nThe peak is the {peak:.0f} GFLOP/s that `sgemm` reaches, and only the links' arithmetic counts towards it."
    )
    print(f"Geometric mean of the table: {statistics.geometric_mean(ratios):.1f}×. Least: {min(ratios):.1f}×.")
    if arguments.random is None and not arguments.names:
        self_organising()
        one_row()
        restarts(budget)


if __name__ == "__main__":
    main()
