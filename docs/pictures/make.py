"""Draws every picture in the README and the manual: `python docs/pictures/make.py [FOLDER]`, or `make pictures`."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import netdsl

HERE = Path(__file__).parent
SPECS = HERE.parents[1] / "specs"

WIDEST = 1300  # points; a wider picture would shrink too far on a page, so it runs downwards
RESHAPING = ("cascade", "rce", "art", "grow", "prune")
CONVOLUTION = """network digits {
  input  image[16, 16]
  hidden c[_, _, 4]: relu
  hidden p[_, _, 4]
  output digit[4]: softmax
  image -> c: window(5, 5)
  c -> p: pool(2, 2, by=max)
  p -> digit
}"""
ELMAN = """network elman {
  input  x[2]
  hidden h[3]: tanh
  output y: linear
  x -> h -> y
  h -> h: delay=1
}"""
MARKS = """network marks {
  input  x[3]
  hidden h[3]: off=[2]
  output y
  x -> h: weights=[[1, 0, -1], [0, -2, 1], [1, 0.5, 0]], mask=[[1, 0, 1], [0, 1, 1], [1, 1, 0]]
  h -> y: weights=[1, -1, 2], frozen
}"""
SHARED = """network shared {
  input  x[6]
  output y[_]: tanh
  x -> y: window(3)
}"""
WAVE = """network wave = 1-5-1: hidden=tanh, output=linear
data: rows=40, target=t {
  p = ramp(-2, 2)
  t = sin(2 * p) + 0.3 * (random() - 0.5)
}
train rprop: epochs=400"""
MAP = """network penguins {
  input  x[_]
  output map[7, 10]: nearest
  x -> map: distance, rule=kohonen(rate=decay(0.5, 0.01))
}
data "penguins.csv": inputs=[bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g]
train rules: epochs=30, radius=decay(5, 0.9), lattice=hex"""
BARS = """network bars {
  input  image[6, 6]
  output row[6]: softmax
  image -> row
}"""


def read(name):
    return netdsl.parse((SPECS / f"{name}.net").read_text("utf-8"), folder=SPECS)


def trained(network, *examples, **options):
    model = netdsl.Model(network)
    model.fit(*examples, **options)
    return model


def diagrams():
    yield "xor", read("xor_by_hand").draw()
    yield "xor-input", read("xor_by_hand").draw(input="1 0", theme="dark")
    yield "xor-up", netdsl.parse("network xor = 2-2-1x").draw(direction="up", theme="bw")
    yield "marks", netdsl.parse(MARKS).draw(weights="colour", biases=False)
    yield "layers", netdsl.parse("network n = 784-500-300-10x: hidden=relu, output=softmax").draw()
    yield "unrolled", read("lstm").draw(unroll=3)
    yield "expanded", read("residual").draw(expand=True)
    yield "around", read("worm").draw(around="ALML")
    for name, spec in {"windows": CONVOLUTION, "elman": ELMAN, "shared": SHARED}.items():
        yield name, netdsl.parse(spec).draw()
    for spec in sorted(SPECS.glob("*.net")):
        network = read(spec.stem)
        if grown := any(getattr(step, "method", None) in RESHAPING for step in network.steps):
            network = trained(network).network  # as written, it is only a seed
        draw = partial(network.draw, weights="none" if grown else "auto")
        draw = partial(draw, view="layers") if draw().view == "graph" else draw  # a spec is better shown by its layers
        picture = draw()
        yield f"gallery/{spec.stem}", picture if picture.size.real < WIDEST else draw(direction="down")


def plots():
    penguins = trained(read("penguins"))
    yield "penguins", penguins.draw()
    for kind in "learning", "confusion", "regions", "hinton", "importance", "lesions":
        yield kind, penguins.plot(kind)
    yield "fit", trained(netdsl.parse(WAVE)).plot("fit")
    yield "forecast", trained(read("sunspots")).plot("forecast", steps=22)
    organised = trained(netdsl.parse(MAP, folder=SPECS))
    yield "umatrix", organised.plot("umatrix")
    yield "planes", organised.plot("planes")
    rows = np.arange(600) % 6
    images = np.eye(6)[rows].repeat(6, axis=1) + np.random.default_rng(0).normal(0, 0.5, (600, 36))
    yield "fields", trained(netdsl.parse(BARS), images, rows, epochs=60, weight_decay=0.02).plot("fields")
    yield "settling", trained(read("hopfield")).plot("settling")
    yield "worm-lesions", worm_lesions()
    bell = trained(read("ctrnn"))
    yield "activity", bell.plot("activity", units=range(4))
    yield "trajectory", bell.plot("trajectory")
    yield "raster", trained(read("spiking")).plot("raster", sequence=1)
    yield "eigenvalues", netdsl.Model(read("mackey_glass")).plot("eigenvalues")


def worm_lesions():
    intact = netdsl.parse((SPECS / "worm.net").read_text("utf-8").partition("\nset ")[0], folder=SPECS)
    return trained(intact).plot("lesions", layer="v", units=["A[LV]M*", "PLM?", "AVD?", "PVC?", "DVA", "AFD?"])


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE
    (folder / "gallery").mkdir(parents=True, exist_ok=True)
    for old in folder.glob("gallery/*.svg"):
        if folder == HERE and not (SPECS / f"{old.stem}.net").exists():
            old.unlink()
    for name, picture in (*diagrams(), *plots()):
        picture.save(folder / f"{name}.svg")
