"""What an export costs on a controller, counted in emulators: `python -m benchmarks.controllers [--data FOLDER]`.

With a folder of data sets, it also trains the digits network and a GRU on the Japanese vowels.
"""

import argparse
import sys
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import netdsl
from benchmarks import emulators
from benchmarks.emulators import CORES, Arm
from examples.measures import EXAMPLES
from examples.pendulum import controllers, plant

SHAPES = ("64-32-10", "20-32-4", "50-30-30-7", "100-45-6", "128-64-32-8")
GRU = """
network vowels {
  input  frame[12]
  hidden state = gru(frame, 24)
  output speaker[9]: softmax
  state -> speaker
}
data: target=speaker, sequence=utterance, inputs=["c*"], warmup=4, split=none
train adam: epochs=60, batch=16, rate=decay(0.01, 0.001), noise=normal(1), weight_decay=0.001
"""
# The trial of examples/pendulum/plant.py, with the plant on the controller too. It prints how long each start lasts.
PENDULUM_TRIAL = """
#include <math.h>
#include "pendulum.h"

static void run(void)
{{
    static const float starts[][2] = {{{starts}}}, ranges[] = {{2.4, 2, 0.21, 2}};
    static pendulum_state network;
    for (unsigned start = 0; start < sizeof starts / sizeof *starts; start++) {{
        float x = starts[start][0], v = 0, angle = starts[start][1], spin = 0, out[2];
        int lasted = 0;
        pendulum_reset(&network);
        for (; lasted < {steps} && fabs(x) <= 2.4 && fabs(angle) <= 0.20944; lasted++) {{
            float in[] = {{x, v, angle, spin}};
            for (int i = 0; i < 4; i++)
                in[i] = in[i] / (2 * ranges[i]) + 0.5;
            pendulum_step(&network, in, out);
            const float force = fmin(fmax((out[0] - 0.1) / 0.08, 0), 10) * (out[1] > 0.5 ? 1 : -1);
            const float s = sin(angle), c = cos(angle), thrust = force + 0.05 * spin * spin * s;
            const float turning = (1.1 * 9.8 * s - c * thrust) / (0.5 * (4.0 / 3 * 1.1 - 0.1 * c * c));
            x += 0.02 * v;
            v += 0.02 * (thrust - 0.05 * turning * c) / 1.1;
            angle += 0.02 * spin;
            spin += 0.02 * turning;
        }}
        print(lasted);
    }}
}}
"""


def dense(shape: str) -> tuple[netdsl.Model, np.ndarray, np.ndarray, int]:
    """A classifier with ReLU units, trained to tell noisy prototypes apart; its rows and targets; its multiply-adds."""
    sizes, random = [*map(int, shape.split("-"))], np.random.default_rng(0)
    classes = np.arange(300) % sizes[-1]
    rows = random.normal(size=(sizes[-1], sizes[0]))[classes] + random.normal(size=(300, sizes[0]))
    model = netdsl.Model(netdsl.parse(f"network net = {shape}: hidden=relu, output=linear"))
    model.fit(rows, targets := np.eye(sizes[-1])[classes], method="adam", epochs=30)
    return model, rows, targets, sum(a * b for a, b in pairwise(sizes))


def digits(data: Path, **options: int) -> tuple[netdsl.Model, Path]:
    model = netdsl.load(EXAMPLES / "digits.net")
    model.fit(data / "digits/optdigits.tra", **options)
    return model, data / "digits/optdigits.tes"


def vowels(data: Path, **options: int) -> tuple[netdsl.Model, Path]:
    model = netdsl.Model(netdsl.parse(GRU))
    model.fit(data / "speech/japanese_vowels_train.csv", **options)
    return model, data / "speech/japanese_vowels_test.csv"


def pendulum_on_avr(folder: Path, starts: np.ndarray, steps: int) -> list[int]:
    """How many steps the export `pendulum.c` balances the pole for, from each start."""
    listed = ", ".join(f"{{{x}, {angle}}}" for x, _, angle, _ in starts)
    return emulators.on_avr(folder, "pendulum", PENDULUM_TRIAL.format(starts=listed, steps=steps))


def show(*cells: object) -> None:
    print("| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells) + " |", flush=True)


def wide(integer) -> str:
    return ", ".join(integer.wide["weights"]) or "none"


def dense_networks(folder: Path) -> None:
    show(
        "network",
        "build",
        "16-bit weights",
        *(f"{core}: {x}" for core in CORES for x in ("instructions", "each", "flash")),
    )
    for shape in SHAPES:
        model, rows, targets, work = dense(shape)
        integer = model.quantise(rows, targets)
        builds = {"integer": (integer, [], "step_integer", integer.encode(rows[0]))}
        if shape == SHAPES[0]:
            builds["integer, `NETDSL_SMALL`"] = integer, ["-DNETDSL_SMALL"], *builds["integer"][2:]
            builds["float"] = model, [], "step", rows[0].astype(np.float32)
        for label, (source, flags, function, row) in builds.items():
            source.export(folder / "net.c")
            programs = [Arm(folder, "net", core, *flags, function=function) for core in CORES]
            costs = [(count := each.instructions(row), f"{count / work:.2f}", each.flash) for each in programs]
            show(shape, label, wide(integer) if source is integer else "", *(cell for cost in costs for cell in cost))


def application(folder: Path, model: netdsl.Model, test: Path, metric: str) -> None:
    integer, name = model.quantise(), model.network.name
    integer.export(folder / f"{name}.c")
    row = np.random.default_rng(0).integers(-2000, 2000, model.state.machine.wiring.inputs[0].size, np.int16)
    programs = [Arm(folder, name, core) for core in CORES]
    costs = [cell for each in programs for cell in (each.instructions(row), each.flash)]
    scores = (f"{each.evaluate(test)[metric]:.2%}" for each in (model, integer))
    show(name, *scores, wide(integer), *costs, programs[0].ram)


def pendulum(folder: Path) -> None:
    model = controllers.train_direct(0)
    integer = model.quantise()
    integer.export(folder / "pendulum.c")
    cycles = emulators.rows_on_avr(folder, "pendulum", integer.encode(np.full((1, 4), 0.5))[None])[1]
    lasted = pendulum_on_avr(folder, plant.STARTS, plant.STEPS)
    flash, ram = emulators.sizes(folder, "avr")
    print(f"pendulum: {plant.balanced(controllers.direct(model))} of 20 starts last a minute in floats")
    print(f"on an ATmega328P in integers: {lasted.count(plant.STEPS)}, in {cycles:,} cycles a step")
    print(f"with the plant and the float wrapper: {flash:,} bytes of flash and {ram} of static RAM")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds digits/ and speech/")
    data = parser.parse_args().data
    if lacking := emulators.lacking():
        sys.exit(f"this needs {', '.join(lacking)}")
    with TemporaryDirectory() as name:
        dense_networks(folder := Path(name))
        if data:
            costs = (f"{core}: {what}" for core in CORES for what in ("instructions", "flash"))
            show("network", "float", "integer", "16-bit weights", *costs, "state")
            application(folder, *digits(data), "accuracy")
            application(folder, *vowels(data), "sequence_accuracy")
        pendulum(folder)


if __name__ == "__main__":
    main()
