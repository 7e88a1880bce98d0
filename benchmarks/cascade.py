"""The two spirals by Cascade-Correlation, beside FANN's cascade training: `python -m benchmarks.cascade`.

Both sides grow until all 194 outputs are within 0.4 of their targets, and each figure is the median over the seeds.
netdsl's time is that of `fit` in a new process with an empty cache, so it includes compilation.
"""

import argparse
import ctypes
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from ctypes import c_uint, c_void_p
from multiprocessing import get_context

import numpy as np

from benchmarks.peers import fann
from benchmarks.timing import heading, row

LIMIT, TOLERANCE, CANDIDATES = 60, 0.4, 8
STOP_ON_BITS = 1  # FANN stops when no output is beyond the tolerance


def spirals():
    step = np.arange(97)
    radius, angle = 6.5 * (104 - step) / 104, step * np.pi / 16
    arm = np.stack([radius * np.sin(angle), radius * np.cos(angle)], axis=1)
    return np.vstack([arm, -arm]).astype(np.float32), np.repeat([[1.0], [0.0]], 97, axis=0).astype(np.float32)


def with_netdsl(seed):
    import llvmlite.binding  # noqa: F401  Loading libraries is timed on neither side.
    import networkx  # noqa: F401

    import netdsl

    (X, Y), model = spirals(), netdsl.Model(netdsl.parse("network spirals = 2-1: output=sigmoid"), seed=seed)
    started = time.perf_counter()
    model.fit(X, Y, method="cascade", limit=LIMIT, tolerance=TOLERANCE, candidates=CANDIDATES)
    return time.perf_counter() - started, model.layer("h").size, abs(model.predict(X) - Y).max() < 0.5


def with_nothing_cached(seed):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NETDSL_CACHE"] = folder
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(with_netdsl, seed).result()


def with_fann(seed, alike):
    """`alike` gives it netdsl's pool of eight tanh units, in place of its own 80 of many kinds."""
    X, Y = spirals()
    data, net = fann.training_data(X, Y), fann.call("create_shortcut_array", 2, np.uint32([2, 1]), result=c_void_p)
    ctypes.CDLL(None).srand(seed + 1)  # FANN has just seeded itself from the system
    fann.call("randomize_weights", net, -0.1, 0.1)
    fann.call("set_activation_function_output", net, fann.ACTIVATIONS["sigmoid"][0])
    fann.call("set_train_error_function", net, 0)
    fann.call("set_train_stop_function", net, STOP_ON_BITS)
    fann.call("set_bit_fail_limit", net, TOLERANCE)
    if alike:
        kind, steepness = fann.ACTIVATIONS["tanh"]
        fann.call("set_cascade_activation_functions", net, np.uint32([kind]), 1)
        fann.call("set_cascade_activation_steepnesses", net, np.float32([steepness]), 1)
        fann.call("set_cascade_num_candidate_groups", net, CANDIDATES)
    started = time.perf_counter()
    fann.call("cascadetrain_on_data", net, data, LIMIT, 0, 0.0)
    seconds, units = time.perf_counter() - started, fann.call("get_num_layers", net, result=c_uint) - 2
    return seconds, units, abs(fann.outputs(net, X) - Y).max() < 0.5


def summary(runs):
    seconds, units, solved = zip(*runs, strict=True)
    median = statistics.median(seconds)
    return median, f"{median:.2f} s, {statistics.median(units):g} units, {sum(solved)} of {len(runs)} runs all right"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed, and not five")
    seeds = range(1 if parser.parse_args().quick else 5)
    ours, described = summary([with_nothing_cached(seed) for seed in seeds])
    heading("workload", "netdsl", "FANN", "ratio", "target")
    for name, alike in ("FANN with the same 8 candidates", True), ("FANN with its own 80 candidates", False):
        theirs, peer = summary([with_fann(seed, alike) for seed in seeds])
        row(f"two spirals; {name}", described, peer, f"{theirs / ours:.1f}×", "1×")


if __name__ == "__main__":
    main()
