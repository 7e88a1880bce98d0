from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import netdsl
from netdsl.cli import main
from netdsl.files import shipped

SWISH = """
activation swish(x) = x * sigmoid(x)
network "a <b> & c" {
  input x[2]
  hidden "h</node>"[3]: swish, start=0.5
  output y[2]: softmax
  x -> "h</node>": delay=[0, 2]
  "h</node>" -> y
}
"""
PLAIN = """<?xml version="1.0"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="w" for="edge" attr.name="weight" attr.type="double"><default>2</default></key>
<key id="a" for="node" attr.name="activation" attr.type="string"><default>linear</default></key>
<graph edgedefault="directed">
<node id="a"/><node id="b"/><node id="c"/>
<edge source="a" target="b"><data key="w">3</data></edge>
<edge source="b" target="c"/>
</graph>
</graphml>
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.graphml"


@pytest.mark.parametrize("name", ["xor_by_hand", "lstm", "tdnn", "hopfield"])
def test_an_untouched_file_gives_back_the_whole_network(path, name):
    model = netdsl.load(shipped("specs") / f"{name}.net", precision="float64", engine="numpy")
    model.export(path)
    expected = model.network
    expected.steps = []
    assert netdsl.load(path).network.to_spec() == expected.to_spec()
    assert nx.read_graphml(path).number_of_edges() == expected.unit_graph().number_of_edges()


def test_edits_made_in_another_program_count(path):
    model = netdsl.Model(netdsl.parse(SWISH), precision="float64", engine="numpy")
    model.export(path)
    graph = nx.read_graphml(path)
    graph.nodes["y[1]"]["bias"] = 4.0
    edited = nx.MultiDiGraph(**graph.graph)
    edited.add_nodes_from(reversed(list(graph.nodes(data=True))))
    edited.add_edges_from(graph.edges(data=True))
    nx.write_graphml(nx.convert_node_labels_to_integers(edited), path)
    inputs = np.random.default_rng(0).normal(size=(5, 2))
    expected = netdsl.Model(model.network.set("y", bias=[0, 4]), engine="numpy").predict(inputs)
    np.testing.assert_allclose(netdsl.load(path, engine="numpy").predict(inputs), expected, atol=1e-12)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_plain_graph_runs_from_its_sources_to_its_sinks(path, encoding):
    path.write_text(PLAIN, encoding)
    assert netdsl.load(path, engine="numpy").predict([1]).tolist() == [6]


@pytest.mark.parametrize(
    "old, new, message, line",
    [
        ("?>", '?><!DOCTYPE g [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]>', "declares entities", 1),
        ("?>", '?><!DOCTYPE g [<!ENTITY a SYSTEM "beside.txt">]>', "declares entities", 1),
        ("</graph>\n</graphml>\n", "", "cut short", 9),
        ('target="c"', 'target="d"', "no node `d`", 8),
        ('<node id="c"/>', '<node id="b"/>', "that of another", 6),
        ('<node id="c"/>', '<node id="c"><graph/></node>', "nested", 6),
        ("</graph>", "<hyperedge/></graph>", "hyperedges", 9),
        (">3<", ">three<", "`three` is not a number", 7),
        (">3<", ">NaN<", "not a finite number", None),
        ("</graph>", '<edge source="b" target="b"/></graph>', "cycle has no delay: b -> b", None),
        ('"directed"', '"undirected"', "no node is an input", None),
        (">linear<", ">lineal<", "lineal", None),
    ],
)
def test_faults(path, old, new, message, line):
    path.write_text(PLAIN.replace(old, new))
    with pytest.raises(netdsl.SpecError, match=message) as caught:
        netdsl.load(path)
    assert line is None or caught.value.span.line == line


def test_attributes_are_read_in_any_capitalisation(path):
    role = '<key id="r" for="node" attr.name="ROLE" attr.type="string"/><graph '
    text = PLAIN.replace('"weight"', '"Weight"').replace('"activation"', '"Activation "').replace("<graph ", role)
    path.write_text(text.replace('<node id="b"/>', '<node id="b"><data key="r">Output</data></node>'))
    assert netdsl.load(path, engine="numpy").predict([1]).tolist() == [3]


def test_two_spellings_that_disagree_are_refused(path):
    text = PLAIN.replace("<graph ", '<key id="W" for="edge" attr.name="Weight" attr.type="double"/><graph ')
    path.write_text(text.replace("3</data>", '3</data><data key="W">4</data>'))
    with pytest.raises(netdsl.SpecError, match="two spellings of `weight`"):
        netdsl.load(path)


def test_weights_under_another_name_are_pointed_out(path):
    path.write_text(PLAIN.replace('"weight"', '"strength"'))
    with pytest.warns(UserWarning, match="random; if `strength` holds them"):
        netdsl.load(path)


def test_the_flag_that_the_error_names_delays_every_cycle(path, capsys):
    path.write_text(PLAIN.replace("</graph>", '<edge source="b" target="b"/><edge source="c" target="b"/></graph>')
        .replace("</graph>", '<node id="d"/><edge source="c" target="d"/></graph>'))  # fmt: skip
    assert main(["check", str(path)]) == 1
    assert "--delay-cycles" in capsys.readouterr().err
    assert main(["check", str(path), "--delay-cycles"]) == 0
    # b = 3 a + 2 b@1 + 2 c@1, c = 2 b and d = 2 c
    assert netdsl.load(path, engine="numpy", delay_cycles=True).predict([[1], [0]]).tolist() == [[12], [72]]


def test_an_external_doctype_is_never_opened(path, tmp_path):
    (tmp_path / "beside.dtd").write_text('<!ENTITY weight "5">')
    text = PLAIN.replace("?>", f'?><!DOCTYPE graphml SYSTEM "{tmp_path / "beside.dtd"}">')
    path.write_text(text.replace(">3<", ">1&weight;<"))
    with pytest.raises(netdsl.SpecError, match="entity"):
        netdsl.load(path)


def test_a_pajek_graph_is_named(path):
    path.write_text("% a graph\n*Vertices 2\n")
    with pytest.raises(netdsl.Error, match="Pajek"):
        netdsl.load(path)


@pytest.mark.filterwarnings("error")
def test_a_file_of_the_first_release_opens_unedited():
    """It was written by commit 2077d19, which also gave these predictions."""
    model = netdsl.load(Path(__file__).with_name("version_1.graphml"), engine="numpy")
    np.testing.assert_allclose(model.predict({"x": [0.25, 0.75]}), [0.2038464, 1.6947919], rtol=1e-5)
    assert "role=split" in model.network.to_spec()  # so no row that it has learnt becomes a test row
