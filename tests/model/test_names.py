"""The names of units reach everything that a model shows or writes, and stay text there."""

import csv
import io
import json
import xml.etree.ElementTree as ET

import networkx as nx
import numpy as np
import onnx
import pytest
from exports import compiler

import netdsl
from netdsl.cli import main

ODD = '=<b>$x$ */ "\\'
SPEC = """
input  touch[_]: names=[head, tail]
hidden n[_]: tanh, names=[AVAL, PLML, '=<b>$x$ */ "\\\\']
output move[_]: linear, names=[back, forward]
touch -> n: sparse([0, 1, 1], [0, 1, 2], weight=[0.25, -0.75, 2], tie_by=[0, 0, 1])
n -> move: weights=[[1, 0, 0], [0, 1, 0.125]]
"""


@pytest.fixture
def model():
    return netdsl.Model(netdsl.parse(SPEC), engine="numpy")


def words(svg):
    return " ".join(" ".join(ET.fromstring(svg).itertext()).split())


def test_diagrams_and_explanations(model):
    drawn = words(model.draw(view="units").svg())
    assert all(name in drawn for name in ("head", "AVAL", ODD, "forward", "−0.75"))
    explained = str(model.explain([1, 2], [0, 0]))
    assert "n[AVAL]→move[back]" in explained and "touch[tail]" in explained and "0.75" in explained


def test_tables_are_matched_and_answered_by_name(model, tmp_path, capsys):
    table = {"tail": [0.0], "head": [4.0]}
    assert model.answers(table) == {"back": pytest.approx([np.tanh(1)]), "forward": [0]}
    model.save(tmp_path / "m")
    (tmp_path / "t.csv").write_text("tail,head\n0,4\n")
    assert main(["predict", str(tmp_path / "m"), str(tmp_path / "t.csv"), "--layer", "n", "--engine", "numpy"]) == 0
    header = next(csv.reader(io.StringIO(capsys.readouterr().out)))
    assert header[:2] == ["AVAL", "PLML"] and header[2] == "'" + ODD


def test_training_takes_columns_by_name_whatever_their_order():
    rows = np.random.default_rng(0).normal(size=(4, 30))
    model = netdsl.Model(
        netdsl.parse("input x[_]: names=[a, b]\noutput y[_]: linear, names=[p, q]\nx -> y: one_to_one")
    )
    table = {"b": rows[0], "q": 3 * rows[0], "a": rows[1], "p": -rows[1]}
    model.fit(table, method="least_squares", target=["q", "p"])
    assert np.allclose(model.answers(table)["p"], table["p"], atol=1e-4)


def test_graphml_keeps_names_through_an_edit(model, tmp_path):
    model.export(path := tmp_path / "m.graphml")
    assert netdsl.load(path).network == model.network
    graph = nx.read_graphml(path)
    assert graph.nodes["n[2]"]["name"] == ODD and graph.edges["touch[1]", "n[1]"]["weight"] == -0.75
    graph.nodes["n[0]"]["name"] = "AVAR"
    nx.write_graphml(graph, path)
    assert netdsl.load(path).names("n") == ["AVAR", "PLML", ODD]


def test_exports_name_their_inputs_and_outputs(tmp_path):
    model = netdsl.Model(netdsl.parse(SPEC.replace("output move", "hidden move").replace("hidden n", "output n")))
    model.export(tmp_path / "m.onnx")
    metadata = {each.key: each.value for each in onnx.load(tmp_path / "m.onnx").metadata_props}
    names = [json.loads(metadata[f"{side}_names"]) for side in ("input", "output")]
    assert names == [["head", "tail"], ["AVAL", "PLML", ODD]]
    model.export(tmp_path / "m.c")
    (tmp_path / "use.c").write_text(
        '#include "m.h"\ntypedef char fits[net_IN_tail == 1 && net_OUT_PLML == 1 ? 1 : -1];\n'
    )
    compiler("gcc", tmp_path, "-c", "use.c")


def test_plots_of_weights_and_of_lesions(model):
    inputs = np.random.default_rng(0).normal(size=(20, 2))
    plot = model.plot("lesions", data=(inputs, model.predict(inputs)), units="AVAL, PLM*")
    errors = [0, *(np.sqrt(np.mean(np.tanh(w * inputs[:, n]) ** 2) / 2) for n, w in enumerate([0.25, -0.75]))]
    assert np.allclose([bar.get_width() for bar in plot.axes[0].patches], errors, atol=1e-3)
    assert [label.get_text() for label in plot.axes[0].get_yticklabels()] == ["(intact)", "AVAL", "PLM*"]
    assert "AVAL" in [label.get_text() for label in model.plot("hinton").axes[0].get_yticklabels()]
