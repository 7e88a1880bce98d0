"""Blocks as boxes and clusters, and products and sums as signs."""

import re

import pygraphviz
import pytest
from pictures import geometry, network, texts

import netdsl
from netdsl.cli import main
from netdsl.files import shipped

RESIDUAL = "input x[8];hidden deep = residual(x, 4): repeat=6;output y;deep -> y"
TRANSFORMER = "input x[4, 8];output t = transformer(x, 2, 16): repeat=2"
PAIR = "input x[3];hidden a = gru(x, 2);hidden b = gru(x, 2): tie=a, reverse;output y;{a, b} -> y"


def dot(picture):
    return pygraphviz.AGraph(string=picture.render("dot").decode())


def clusters(graph):
    return {each.name.removeprefix("cluster_"): clusters(each) for each in graph.subgraphs()}


def test_a_repeated_block_is_one_box_that_counts_all_of_its_parameters():
    picture = network(RESIDUAL).draw()
    assert dot(picture).edges() == [("x", "deep"), ("deep", "y")]
    assert {"deep ×6", "residual(x, 4)", f"{6 * (36 + 40)} parameters"} <= {*texts(picture)}
    assert {"shared", "76 parameters"} <= {*texts(network(RESIDUAL.replace("=6", "=6, shared")).draw())}


@pytest.mark.parametrize("expand", [False, True])
def test_six_residual_blocks_fit_a_slide(expand):
    assert network(RESIDUAL).draw(expand=expand).size.real < 960  # points


@pytest.mark.parametrize("expand", [False, True])
def test_six_separate_blocks_are_wrapped_into_rows(expand):
    uses = ";".join(f"hidden stage{n + 1} = residual(stage{n}, 32)" for n in range(6))
    net = network(f"input x[2];hidden stage0[16];{uses};output y;x -> stage0;stage6 -> y")
    picture = net.draw(expand=expand, tooltips=True)
    assert 1 < picture.size.real / picture.size.imag < 4 and picture.size.real < 1400
    shapes, curves = geometry(picture)
    assert not [shape.name for shape in shapes.values() for curve in curves if shape.holds(curve.points).any()]
    assert list(clusters(dot(picture))) == [f"stage{n + 1}" for n in range(6) if expand]


@pytest.mark.parametrize("options", [{}, {"expand": True}, {"view": "units"}, {"expand": True, "unroll": 2}])
def test_automatic_link_names_are_never_shown(options):
    picture = network(PAIR).draw(tooltips=True, **options)
    assert not re.search(r"\.#\d", picture.svg() + picture.render("dot").decode())
    assert "tied to a" in picture.svg()


@pytest.mark.parametrize(
    ("expand", "opened"),
    [
        (False, {}),
        ("t", {"t": {}}),
        (["t.0.attend"], {"t": {"t.0.attend": {}}}),
        ("t.1", {"t": {"t.1": {}}}),
        (True, {"t": {"t.0.attend": {}, "t.0.middle": {}, "t.0.y": {}}}),
    ],
)
def test_expand_opens_the_named_uses_as_clusters(expand, opened):
    assert clusters(dot(network(TRANSFORMER).draw(expand=expand))) == opened


@pytest.mark.parametrize("difference", ["deep.2.inner -> y", "y -> deep.2.inner: delay=1", "set deep.2.inner: tanh"])
def test_copies_that_differ_are_all_drawn(difference):
    opened = clusters(dot(network(f"{RESIDUAL};{difference}").draw(expand=True)))
    assert list(opened["deep"]) == [f"deep.{number}" for number in range(6)]


def test_a_link_into_a_folded_block_names_its_end():
    assert "a.reset → y" in texts(network(f"{PAIR};a.reset -> y").draw())


def test_a_reversed_block_unrolls_backwards():
    assert {("a(t=0)", "a(t=1)"), ("b(t=1)", "b(t=0)")} <= {*dot(network(PAIR).draw(unroll=2)).edges()}


def test_a_cell_is_drawn_as_its_products_and_sums():
    graph = dot(netdsl.load(shipped("specs") / "lstm.net").draw())

    def written(node):
        if node[-1] not in "⊗⊕'":
            return node
        return f"({node.rstrip(chr(39))[-1].join(sorted(map(written, graph.predecessors(node))))})"

    assert [written(*graph.predecessors(name)) for name in "ch"] == ["((c⊗f)⊕(g⊗i))", "(c⊗o)"]


def test_penalties_dropout_and_derivatives_are_drawn_as_what_they_are():
    net = network("input x[2];hidden h[3]: dropout=0.25;output v[3]: derivative=h - v;x -> h;penalty 2 * h^2")
    for view in "auto", "units":
        shown = " ".join(texts(net.draw(view=view)))
        assert all(words in shown for words in ("dropout 0.25", "added to the loss", "2 · h^2", "d/dt = h − v"))


@pytest.mark.parametrize("direction", ["right", "down", "up"])
@pytest.mark.parametrize("body", [RESIDUAL, TRANSFORMER, PAIR, "input x[2];output y = lstm(gru(x, 3), 2): repeat=2"])
def test_no_arrow_passes_through_a_box_of_an_opened_block(body, direction):
    shapes, curves = geometry(network(body).draw(expand=True, direction=direction, tooltips=True))
    assert len(shapes) >= 6
    assert not [shape.name for shape in shapes.values() for curve in curves if shape.holds(curve.points).any()]


def test_expand_from_the_command_line(tmp_path, capsys):
    spec = str(shipped("specs") / "tagger.net")
    assert main(["draw", spec, "--expand", "forwards,backwards", "-o", str(tmp_path / "a.tex")]) == 0
    assert (tmp_path / "a.tex").read_text("utf-8").count(r"\bfseries update") == 2
    assert main(["draw", spec, "--expand", "forward", "-o", str(tmp_path / "a.svg")]) == 1
    assert "did you mean `forwards`" in capsys.readouterr().err
