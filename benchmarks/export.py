"""Exported C against `fann_run`: nanoseconds for one row through the same network.

    python -m benchmarks.export [--quick]

Needs gcc and FANN (Debian's `libfann-dev`). Both sides hold the same weights and true sigmoid or tanh units, and must
agree to 1e-5 before they are timed. One program, built with `gcc -O2` and no other tuning, calls each in turn on 64
rows; the export is a separate object file, so nothing is inlined. Each figure is the best of its rounds, in CPU time.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import netdsl
from benchmarks.timing import heading, row

TARGET = 2
# layer sizes, activation, whether every layer feeds every later one
SHAPES = [
    ((2, 1, 1), "sigmoid", True),
    ((2, 3, 1), "sigmoid", False),
    ((4, 7, 3), "tanh", False),
    ((5, 20, 1), "sigmoid", False),
    ((13, 9, 9, 9, 2), "tanh", False),
    ((21, 16, 8, 3), "sigmoid", True),
    ((8, *[1] * 10, 2), "sigmoid", True),
    ((64, 64, 10), "tanh", False),
    ((100, 16, 5), "sigmoid", False),
    ((125, 2, 1), "sigmoid", False),
    ((125, 1), "sigmoid", False),
    ((203, 80, 26), "sigmoid", False),
    ((784, 256, 10), "sigmoid", False),
]

HARNESS = r"""
#include <floatfann.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "net.h"

#define ROWS 64
static float rows[ROWS][net_INPUTS], out[net_OUTPUTS];
static net_state state;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(void)
{
    const unsigned sizes[] = {SIZES};
    struct fann *peer = CREATE(sizeof sizes / sizeof *sizes, sizes);
    fann_set_activation_function_hidden(peer, FUNCTION);
    fann_set_activation_function_output(peer, FUNCTION);
    fann_set_activation_steepness_hidden(peer, STEEPNESS);
    fann_set_activation_steepness_output(peer, STEEPNESS);
    if (fread(peer->weights, sizeof(float), peer->total_connections, stdin) != peer->total_connections)
        return 1;
    net_reset(&state);
    double gap = 0, ours = INFINITY, theirs = INFINITY;
    for (int row = 0; row < ROWS; row++) {
        for (int i = 0; i < net_INPUTS; i++)
            rows[row][i] = 2.0f * rand() / RAND_MAX - 1;
        net_step(&state, rows[row], out);
        const float *wanted = fann_run(peer, rows[row]);
        for (int i = 0; i < net_OUTPUTS; i++)
            if (!(fabs(out[i] - wanted[i]) <= gap))
                gap = fabs(out[i] - wanted[i]);
    }
    const int calls = ROWS * (1 + 50000 / (peer->total_connections + 50));
    for (int round = 0; round < ROUNDS; round++) {
        const double start = now();
        for (int call = 0; call < calls; call++)
            net_step(&state, rows[call % ROWS], out);
        const double middle = now();
        for (int call = 0; call < calls; call++)
            fann_run(peer, rows[call % ROWS]);
        theirs = fmin(theirs, (now() - middle) / calls);
        ours = fmin(ours, (middle - start) / calls);
    }
    printf("%g %g %g\n", ours, theirs, gap);
    return 0;
}
"""


def in_fann_order(model, shortcut):
    """Each unit's weights in turn. A bias unit ends every layer, or with shortcuts only the first."""
    names, blocks = list(model.state.structure.layers), []
    for place, name in enumerate(names[1:], 1):
        columns = [model.weights(source, name) for source in names[0 if shortcut else place - 1 : place]]
        columns.insert(1, model.bias(name).reshape(-1, 1))
        blocks.append(np.hstack(columns).ravel())
    return np.concatenate(blocks).astype(np.float32).tobytes()


def measure(sizes, activation, shortcut, rounds, folder):
    options = f"hidden={activation}, " * (len(sizes) > 2) + f"output={activation}" + ", skips=all" * shortcut
    model = netdsl.Model(netdsl.parse(f"network net = {'-'.join(map(str, sizes))}: {options}"))
    model.parameters += np.random.default_rng(0).normal(0, 0.02, model.size)
    model.export(folder / "net.c")
    settings = {
        "SIZES": ",".join(map(str, sizes)),
        "CREATE": "fann_create_shortcut_array" if shortcut else "fann_create_standard_array",
        "FUNCTION": "FANN_SIGMOID" if activation == "sigmoid" else "FANN_SIGMOID_SYMMETRIC",
        "STEEPNESS": 0.5 if activation == "sigmoid" else 1,
        "ROUNDS": rounds,
    }
    (folder / "main.c").write_text(HARNESS)
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    subprocess.run(["gcc", "-O2", *defines, "main.c", "net.c", "-lfloatfann", "-lm"], cwd=folder, check=True)
    done = subprocess.run([folder / "a.out"], input=in_fann_order(model, shortcut), capture_output=True, check=True)
    ours, theirs, gap = map(float, done.stdout.split())
    assert gap <= 1e-5, f"the two differ by {gap}"
    return ours, theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="three small shapes, and few rounds")
    quick = parser.parse_args().quick
    heading("workload", "netdsl, ns", "fann_run, ns", "ratio", "target")
    with tempfile.TemporaryDirectory() as folder:
        for sizes, activation, shortcut in SHAPES[:3] if quick else SHAPES:
            ours, theirs = measure(sizes, activation, shortcut, 3 if quick else 30, Path(folder))
            workload = f"{'-'.join(map(str, sizes))}, {activation}" + ", shortcuts" * shortcut
            row(workload, f"{ours:,.1f}", f"{theirs:,.1f}", f"{theirs / ours:.1f}×", f"{TARGET}×")


if __name__ == "__main__":
    main()
