import re
from itertools import combinations

import networkx as nx
import numpy as np
import pygraphviz
import pytest
from pictures import Shape, geometry, looks, network, texts, tips
from random_networks import random_network

import netdsl
from netdsl.drawing.theme import THEMES
from netdsl.files import shipped

LIGHT = THEMES["light"]


def gallery(name):
    return netdsl.parse((shipped("specs") / f"{name}.net").read_text(), folder=shipped("specs"))


def shorthand(sizes):
    return netdsl.parse(f"network n = {sizes}")


@pytest.mark.parametrize(("direction", "along", "across"), [("right", 1, -1j), ("down", -1j, 1), ("up", 1j, 1)])
def test_layers_stand_in_straight_columns_in_their_declared_order(direction, along, across):
    shapes, _ = geometry(shorthand("3-5-4-2: skips=all").draw(direction=direction, tooltips=True))
    places = []
    for layer, size in ("x", 3), ("h1", 5), ("h2", 4), ("y", 2):
        centres = np.array([shapes[f"{layer}[{unit}]"].centre for unit in range(size)])
        assert np.ptp((centres / along).real) == 0
        assert (np.diff((centres / across).real) > 0).all()
        places.append((centres[0] / along).real)
    assert (np.diff(places) > 0).all()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("view", ["units", "layers"])
def test_nothing_overlaps_and_no_link_passes_through_a_unit(view, seed):
    picture = random_network(seed, widest=4).draw(view=view, direction=("right", "down")[seed % 2], tooltips=True)
    shapes, curves = geometry(picture)
    for first, second in combinations(shapes.values(), 2):
        apart, room = first.centre - second.centre, (first.size + second.size) / 2
        assert abs(apart.real) >= room.real or abs(apart.imag) >= room.imag
    for curve in curves:
        assert not [shape.name for shape in shapes.values() if shape.holds(curve.points).any()], curve.name


@pytest.mark.parametrize("seed", range(6))
def test_every_link_is_drawn_with_its_own_weight(seed):
    body = "input x[4];hidden h[3], g[_];output y[4];x -> h: random(0.6);x[1:] -> g: window(2);g -> h: name=a;"
    net = network(body + "h[::2] -> y[1:3]: tie=b, transposed;x[:2] -> h[1:]: name=b;x -> y: one_to_one")
    drawn = [
        re.match(r"(.*) → (.*)\nweight (.*)", tip) for tip in tips(net.draw(weights=True, tooltips=True, seed=seed))
    ]
    expected = [
        (source, target, f"{weight:.6g}") for source, target, weight in net.unit_graph(seed).edges(data="weight")
    ]
    assert sorted(found.groups() for found in drawn if found) == sorted(expected)


def test_given_weights_and_biases_are_written_out():
    shown = texts(gallery("xor_by_hand").draw())
    assert [shown.count(text) for text in ("7.1", "10.9", "−4.95", "b = −2.76", "b = −3.29")] == [2, 1, 2, 1, 1]
    assert not {"7.1", "b = −2.76"} & {*texts(gallery("xor_by_hand").draw(weights="none"))}


def test_sign_is_colour_and_size_is_width():
    drawn = looks(network("input x[3];output y;x -> y: weights=[2, -2, 0.5]"), weights="colour")
    strong, negative, weak = (drawn[f"x[{unit}] → y"] for unit in range(3))
    assert (strong["color"], negative["color"]) == (LIGHT.positive, LIGHT.negative)
    assert float(strong["penwidth"]) == float(negative["penwidth"]) > 2 * float(weak["penwidth"])


def test_activations_are_those_of_the_input():
    shown = tips(gallery("xor_by_hand").draw(input="1 0", tooltips=True))
    assert "z\nsigmoid\nbias -3.29\nactivation 0.925513" in shown
    assert {"0.99", "0.93"} <= {*texts(gallery("xor_by_hand").draw(input=[1, 0]))}


def test_a_sequence_shows_its_last_step():
    net = network("input x;output y: linear;x -> y: weights=1;y -> y: delay=1, weights=0.5")
    assert "1.75" in texts(net.draw(input="1; 1; 1"))


def test_a_table_model_names_its_units_and_takes_a_row_of_cells():
    model = netdsl.Model(gallery("penguins"), engine="numpy")
    model.fit(epochs=1)
    assert {"bill_length_mm", "island=Dream", "Adelie", "Gentoo"} <= {*texts(model.draw())}
    shown = "\n".join(tips(model.draw(input="Torgersen, 39.1, 18.7, 181, 3750, male", tooltips=True)))
    chance = float(re.search(r"y\[0\]: Adelie\n.*\n.*\nactivation (.*)", shown)[1])
    assert chance == pytest.approx(model.answers(shipped("specs") / "penguins.csv")["p(Adelie)"][0], abs=1e-5)
    with pytest.raises(netdsl.DataError, match="`island`, `bill_length_mm`"):
        model.draw(input="1 2")


def test_delays_are_dashed_and_labelled_and_parallel_links_stay_apart():
    picture = network("input a;output y;a -> y;a -> y: delay=2").draw(tooltips=True)
    now, late = sorted(geometry(picture)[1], key=lambda curve: curve.look["style"], reverse=True)
    assert (now.look["style"], late.look["style"]) == ("solid", "dashed")
    assert abs(now.points[15] - late.points[15]) > 8
    assert "delay 2" in texts(picture)


def test_a_delay_line_and_a_recurrent_layer_are_drawn_through_their_past():
    net = network("input x;hidden h[3];output y;x -> h: delay=0..2;h -> h: delay=1;h -> y")
    drawn = looks(net)
    assert drawn["x → x(t−1)"]["style"] == drawn["x(t−1) → x(t−2)"]["style"] == "dashed"
    assert drawn["h[2] → h[2](t−1)"]["style"] == "dashed"
    assert {"x → h[0]", "x(t−2) → h[2]", "h[0](t−1) → h[2]"} <= drawn.keys()


@pytest.mark.parametrize(("body", "count"), [("visible m[6];m <-> m", 15), ("visible a[3], b[2];a <-> b", 6)])
def test_symmetric_links_are_drawn_once_with_no_arrowheads(body, count):
    _, curves = geometry(network(body).draw(tooltips=True))
    assert [(curve.look["arrowhead"], curve.look.get("dir")) for curve in curves] == [("none", None)] * count


def test_shared_weights_share_a_colour():
    drawn = looks(network("input x[5];output y[_];x -> y: window(3)"))
    colours = [{drawn[f"x[{unit + tap}] → y[{unit}]"]["color"] for unit in range(3)} for tap in range(3)]
    assert [len(each) for each in colours] == [1, 1, 1] and len(set.union(*colours)) == 3
    tied = looks(network("input x[2];hidden h;output y[2];x -> h: name=e;h -> y: tie=e, transposed;x -> y"))
    assert tied["x[0] → h"]["color"] == tied["h → y[1]"]["color"] != tied["x[0] → y[0]"]["color"]


@pytest.mark.parametrize("theme", THEMES)
def test_frozen_and_pruned_links_differ_in_more_than_colour(theme):
    net = network("input x[2], z;output y;x -> y: weights=[1, 0], mask=[1, 0];z -> y: weights=1, frozen")
    drawn = looks(net, theme=theme)
    assert len({(drawn[name]["style"], drawn[name]["arrowhead"]) for name in ("x[0] → y", "x[1] → y", "z → y")}) == 3
    assert {"frozen", "pruned"} <= {*texts(net.draw(theme=theme))}
    assert "pruned" not in texts(net.draw(theme=theme, legend=False))


def test_a_plain_network_has_no_legend():
    assert {*texts(shorthand("2-1").draw())} == {"x", "2 inputs", "y", "output", "sigmoid", "0", "1"}


@pytest.mark.parametrize(("lattice", "neighbours"), [("block", 4), ("hex", 6)])
def test_a_map_lies_on_its_lattice(lattice, neighbours):
    net = network("input x[2];output m[3, 5]: nearest;x -> m: distance, rule=kohonen").train("rules", lattice=lattice)
    shapes, _ = geometry(net.draw(tooltips=True))
    apart = np.sort([abs(shape.centre - shapes["m[1,2]"].centre) for shape in shapes.values()])[1:]
    assert (apart < 1.01 * apart[0]).sum() == neighbours
    assert shapes["m[0,4]"].centre.imag == shapes["m[0,0]"].centre.imag > shapes["m[2,0]"].centre.imag


def test_a_window_is_a_field_of_its_own_size():
    picture = network("input x[6, 8];output y[_, _, 2];x -> y: window(2, 3)").draw()
    outlines = re.findall(rf'<polygon [^>]*stroke="{LIGHT.negative}" stroke-width="1.5" points="(.*?)"', picture.svg())
    field, unit = (np.ptp(np.array(re.findall(r"[-\d.]+", each), float).reshape(-1, 2), axis=0) for each in outlines)
    assert field / unit == pytest.approx([3, 2])
    assert "window 2 × 3" in texts(picture)


def test_an_irregular_graph_is_set_out_in_topological_order():
    graph = nx.DiGraph((a, b) for a, b in nx.gnm_random_graph(14, 34, seed=3).edges if max(a, b) > 1)
    net = netdsl.from_networkx(graph, inputs=[0, 1], outputs=[13])
    shapes, curves = geometry(net.draw(tooltips=True))
    shapes = {name.partition(":")[0]: shape for name, shape in shapes.items()}  # each is followed by its node's name
    ends = [curve.name.split(" → ") for curve in curves if curve.name]
    assert len(ends) == graph.number_of_edges()
    assert all(shapes[source].centre.real < shapes[target].centre.real for source, target in ends)


def test_wide_layers_are_shortened_without_making_their_weights():
    shapes, _ = geometry(shorthand("200000-100000-10").draw(view="units", tooltips=True))
    assert {"x[0]", "x[199999]", "h1[99999]"} <= shapes.keys() and len(shapes) < 30
    selected = network("input x[100];output y;x[40:42] -> y")
    assert "x[40] → y" in looks(selected)


def test_the_limit_on_links_can_be_raised():
    net = shorthand("10-10")
    with pytest.raises(netdsl.Error, match=r"(?s)100 links.*99.*--max-links"):
        net.draw(view="units", max_links=99)
    assert len(geometry(net.draw(view="units", max_links=100))[1]) == 100
    with pytest.raises(netdsl.Error, match="25,000,000 links"):
        shorthand("5000-5000").draw(view="units", max_units=5000)


def test_open_sizes_are_not_made_up():
    for view in "units", "layers":
        shown = texts(shorthand("_-3-_").draw(view=view))
        assert {"inputs", "outputs", "3 hidden"} <= {*shown}
        assert not [text for text in shown if re.search(r"\d\d|parameter", text)]


def test_a_spec_whose_table_is_missing_is_drawn_open():
    net = netdsl.parse('network n = _-3-_\ndata "absent.csv": target=a')
    with pytest.warns(netdsl.Warning, match="absent.csv"):
        assert "inputs" in texts(net.draw())


def test_a_network_with_no_links_draws():
    for view in "units", "layers":
        assert {"x", "y"} <= {*texts(network("input x[2];output y").draw(view=view))}


def test_no_link_runs_through_the_caption_of_a_one_cell_lstm():
    spec = (shipped("specs") / "lstm.net").read_text().replace("[16]", "[1]").partition("\ndata")[0]
    picture = netdsl.parse(spec).draw(view="units")
    graph = pygraphviz.AGraph(string=picture.placed)
    formula = next(node.attr for node in graph if "c@1" in (node.attr["label"] or ""))
    size = 72 * complex(float(formula["width"]), float(formula["height"]))
    caption = Shape("c", complex(*map(float, formula["pos"].split(","))), size, round=False)
    assert not any(caption.holds(curve.points).any() for curve in geometry(picture)[1])


def test_a_dense_ring_has_its_weights_as_a_matrix_too():
    pattern = np.array([1] * 8 + [-1] * 4)
    net = (
        netdsl.Network()
        .visible("m", 12)
        .link("m", "m", symmetric=True, weights=np.outer(pattern, pattern) - np.eye(12))
    )
    squares = re.findall(r'<polygon fill="(#\w+)" stroke="none"', net.draw().svg())
    assert [squares.count(LIGHT.positive), squares.count(LIGHT.negative)] == [8 * 7 + 4 * 3, 2 * 8 * 4]
