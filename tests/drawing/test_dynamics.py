"""Plots over time, eigenvalues, and graphs laid out by forces."""

import re

import numpy as np
import pytest

import netdsl
from netdsl.cli import main

# Two units that turn about each other, once in 2π, and a third that only leaks.
RING = """input u, gap
hidden v[3]: derivative=net, bias=none, names=[cos, sin, leak], start=[1, 0, 0.1]
output spike = v > 0.5
v -> v: weights=[[0, -1, 0], [1, 0, 0], [0, 0, -2]]
integrate v: dt=gap, by=rk4"""
ROWS = np.c_[np.zeros(40), np.tile([0.1, 0.2], 20)]
TIMES = ROWS[:, 1].cumsum()


@pytest.fixture(scope="module")
def ring():
    return netdsl.Model(netdsl.parse(RING), engine="numpy")


def test_traces_are_the_units_values_at_their_times(ring):
    (axes,) = ring.plot("activity", data=ROWS, units="s*", steps=30).axes
    np.testing.assert_allclose(axes.lines[0].get_xydata(), np.c_[TIMES, np.sin(TIMES)][:30], atol=1e-4)
    assert (axes.get_ylabel(), axes.get_xlabel()) == ("sin", "time")


def test_a_raster_has_a_tick_for_each_spike(ring):
    steps, units = np.nonzero(np.c_[np.cos(TIMES), np.sin(TIMES)] > 0.5)
    ticks = ring.plot("raster", data=ROWS).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(ticks, np.c_[TIMES[steps], units], atol=1e-5)


def test_a_trajectory_keeps_the_shape_of_a_circle(ring):
    path = ring.plot("trajectory", data=ROWS).axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(np.hypot(*np.diff(path, axis=0).T), 2 * np.sin(ROWS[1:, 1] / 2), atol=0.005)


def test_eigenvalues_of_weights_and_of_gap_junctions(ring):
    gaps = netdsl.parse("input u\noutput v[2]: derivative=net\nv <-> v: diffusive, weights=0.5")
    for model, wanted in (ring, [[-2, 0], [0, -1], [0, 1]]), (netdsl.Model(gaps), [[-1, 0], [0, 0]]):
        assert sorted(model.plot("eigenvalues").axes[0].collections[0].get_offsets().round(6).tolist()) == wanted


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("activity", {"data": ROWS, "sequence": 1}, "no sequence 1"),
        ("activity", {"data": ROWS, "units": "tan"}, "no unit named `tan`"),
        ("activity", {}, "needs a sequence"),
        ("raster", {"data": ROWS, "layer": "v"}, "other than 0 and 1"),
        ("trajectory", {"data": ROWS, "units": ["cos"]}, "two units"),
        ("eigenvalues", {"layer": "u"}, "no square link"),
    ],
)
def test_refusals(ring, kind, options, message):
    with pytest.raises(netdsl.Error, match=message):
        ring.plot(kind, **options)


@pytest.fixture
def tribes(tmp_path):
    """Two tribes of 40 cells, each wired within itself, with one link between them."""
    random = np.random.default_rng(0)
    edges = [f"{t}{a},{t}{b}" for t in "ab" for a in range(40) for b in random.choice(40, 7, replace=False)]
    (tmp_path / "edges.csv").write_text("\n".join(["from,to", "a0,b0", *edges]), encoding="utf-8")
    cells = [f"{tribe}{n},<{tribe}>" for tribe in "ab" for n in range(40)]
    (tmp_path / "cells.csv").write_text("\n".join(["name,tribe", *cells]), encoding="utf-8")
    spec = 'input u\nhidden v[_]: derivative=net - v, names="cells.csv"\nhidden r = tanh(v)\noutput y\n'
    (tmp_path / "n.net").write_text(spec + 'r -> v: edges("edges.csv")\nu -> v["a0"]\nr["b1"] -> y', encoding="utf-8")
    return netdsl.parse((tmp_path / "n.net").read_text("utf-8"), folder=tmp_path), edges


def names_in(svg):
    found = re.findall(r'<text[^>]* x="(.*?)" y="(.*?)"[^>]*>([abuy]\d*)</text>', svg)
    return {name: complex(float(x), float(y)) for x, y, name in found}


def test_forces_part_the_tribes_and_a_column_colours_them(tribes, capfd):
    assert tribes[0].draw().view == "graph"
    svg = tribes[0].draw(colour="tribe").svg()
    a, b = (np.array([at for name, at in names_in(svg).items() if name[0] == tribe]) for tribe in "ab")
    assert len(a) == len(b) == 40 and abs(a.mean() - b.mean()) > 1.5 * max(a.std(), b.std())
    assert svg.count('<ellipse fill="#0072b2"') == svg.count('<ellipse fill="#d55e00"') == 41 and "&lt;a&gt;" in svg
    assert svg == tribes[0].draw(color="tribe").svg() and not capfd.readouterr().err


def test_around_draws_just_a_cells_neighbours(tribes, tmp_path):
    assert main(["draw", str(tmp_path / "n.net"), "--around", "a0", "-o", str(tmp_path / "n.svg")]) == 0
    near = {name for edge in tribes[1] if "a0" in edge.split(",") for name in edge.split(",")}
    assert names_in((tmp_path / "n.svg").read_text("utf-8")).keys() == near | {"b0", "u"}
    assert "layout=sfdp" in tribes[0].draw(around="a0, b1*").render("dot").decode()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"around": "c1"}, "no unit is named `c1`"),
        ({"colour": "tripe"}, "tribe"),
        ({"colour": "kind", "cells": {"name": ["z"], "kind": ["x"]}}, "no unit is named in"),
        ({"around": "a0", "view": "layers"}, "for the graph view"),
        ({"cells": "cells.csv"}, "name one of its columns"),
    ],
)
def test_mistakes_in_a_graph(tribes, options, message):
    with pytest.raises(netdsl.Error, match=message):
        tribes[0].draw(**options)


@pytest.mark.parametrize(
    "spec",
    [
        "network n = 2-3-1",
        "input x\noutput y = x",
        "output y[2]",
        "input x\noutput y = lstm(x, 3)",
        "input x\noutput y[2]\nx -> y\npenalty sum(y)",
    ],
)
def test_any_network_can_be_a_graph(spec):
    assert "nan" not in netdsl.parse(spec).draw(view="graph").svg()
