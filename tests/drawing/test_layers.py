import re

import pygraphviz
import pytest
from pictures import geometry, network, texts

import netdsl
from netdsl.files import shipped

SPECS = sorted(shipped("specs").glob("*.net"))


def read(spec):
    return netdsl.parse(spec.read_text(encoding="utf-8"), folder=spec.parent)


def test_the_view_is_chosen_by_size():
    views = [netdsl.parse(f"network n = {sizes}").draw().view for sizes in ("2-1-1x", "100-16-5", "784-500-300-10x")]
    assert views == ["units", "units", "layers"]


def test_boxes_give_shape_activation_and_parameters():
    shown = texts(netdsl.parse("network n = 784-500-300-10x: hidden=relu").draw())
    assert shown[:6] == ["x", "784 inputs", "h1", "500 hidden", "relu", "392,500 parameters"]
    assert "10,850 parameters" in shown


@pytest.mark.parametrize(("name", "total"), [("lstm", 1378), ("tdnn", 521), ("hopfield", 300)])
def test_the_boxes_parameters_add_up(name, total):
    shown = "\n".join(texts(read(shipped("specs") / f"{name}.net").draw(view="layers")))
    assert sum(int(count.replace(",", "")) for count in re.findall(r"([\d,]+) parameters", shown)) == total


def test_formulas_patterns_and_delays_are_written_out():
    assert {"= f · c@1 + i · g", "= o · tanh(c)", "delay 1"} <= {*texts(read(shipped("specs") / "lstm.net").draw())}
    net = network(
        "input x[9, 9];hidden c[_, _, 2], p[_, _, 2], h[4];output y;x -> c: window(3, 3, stride=2);"
        "c -> p: pool(2, 2, by=max);p -> h: random(0.25), frozen;h[:2] -> y: delay=0..3"
    )
    expected = {"window 3 × 3", "stride 2", "max pool 2 × 2", "random 25%", "frozen", "h[:2] → y", "delay 0–3"}
    assert expected <= {*texts(net.draw(view="layers"))}


def test_two_links_between_one_pair_are_both_drawn():
    _, curves = geometry(network("input a;output y;a -> y;a -> y: delay=1").draw(view="layers"))
    assert len(curves) == 2 and abs(curves[0].points - curves[1].points).min() > 5


def test_values_need_the_unit_view():
    with pytest.raises(netdsl.Error, match="--units"):
        netdsl.parse("network n = 2-1").draw(view="layers", weights="numbers")


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.stem)
def test_every_spec_draws_in_both_views(spec):
    net = read(spec)
    inner = {layer.name for use in net.uses.values() for layer in use.layers}
    outer = {name for name, layer in net.layers.items() if name not in inner and not layer.is_penalty}
    assert outer <= {*texts(net.draw(view="layers"))}
    if len(inner) < 30:  # more would be refused, for their links
        assert outer | inner <= {*texts(net.draw(view="units"))}


def test_an_unrolled_link_joins_steps_as_far_apart_as_its_delay():
    picture = network("input x;output y;x -> y: delay=0..2;y -> y: delay=1").draw(unroll=3)
    graph = pygraphviz.AGraph(string=picture.render("dot").decode())
    taps = [(f"x(t={start})", f"y(t={end})") for end in range(3) for start in range(end + 1)]
    assert sorted(graph.edges()) == sorted([*taps, ("y(t=0)", "y(t=1)"), ("y(t=1)", "y(t=2)")])
    assert sorted(curve.look["style"] for curve in geometry(picture)[1]) == ["dashed"] * 5 + ["solid"] * 3
    assert [text for text in texts(picture) if text.startswith("t =")] == ["t = 0", "t = 1", "t = 2"]


@pytest.mark.parametrize("name", ["lstm", "gru", "jordan", "echo_state"])
def test_no_unrolled_link_passes_through_a_box(name):
    shapes, curves = geometry(read(shipped("specs") / f"{name}.net").draw(unroll=3, tooltips=True))
    assert len(shapes) % 3 == 0 and len(shapes) >= 9
    assert not [shape.name for shape in shapes.values() for curve in curves if shape.holds(curve.points).any()]


@pytest.mark.parametrize(
    ("link", "options", "message"),
    [
        ("", {"unroll": 3}, "no delays"),
        (": delay=4", {"unroll": 3}, "unroll 5 or more"),
        (": delay=1", {"unroll": 1}, "2 or more"),
        (": delay=1", {"unroll": 10**12}, "unroll fewer steps"),
        (": delay=1", {"unroll": 3, "view": "units"}, "shows layers"),
    ],
)
def test_what_cannot_be_unrolled_says_why(link, options, message):
    with pytest.raises(netdsl.Error, match=message):
        network(f"input x;output y;x -> y{link}").draw(**options)
