"""Exported ONNX, checked and run in onnxruntime."""

import json

import numpy as np
import pytest
from exports import (
    CASES,
    ODD_LABELS,
    assert_same,
    case,
    gallery_network,
    in_onnxruntime,
    model_of,
    sequences,
    streamed,
    table_model,
    untrained,
)
from random_networks import random_network

import netdsl
from netdsl.cli import main
from netdsl.files import shipped


@pytest.mark.parametrize("name", CASES)
def test_onnx_gives_the_engines_answer_for_any_batch_or_is_refused(name, tmp_path, capfd):
    model = untrained(case(name))
    wiring = model.state.machine.wiring
    if model.state.machine.is_random or wiring.settles or {layer.role for layer in wiring.inputs} != {"input"}:
        with pytest.raises(netdsl.SpecError, match="cannot hold (the (stochastic units|settling) of `|.* no input)"):
            model.export(tmp_path / "net.onnx")
        assert not list(tmp_path.iterdir())
        return
    batch = sequences(model)
    wanted, run = streamed(model, batch), in_onnxruntime(model, tmp_path)[1]
    if not wiring.memory and not model.state.encoding.feedback:
        batch, wanted = np.concatenate(batch), np.concatenate(wanted)
    assert_same(model, run(batch), wanted)
    assert_same(model, run(batch[1:2]), wanted[1:2])
    assert not capfd.readouterr().err, "the runtime has nothing to warn of"


@pytest.mark.parametrize("seed", range(12))
def test_onnx_gives_the_engines_answer_with_reversals(seed, tmp_path):
    model = untrained(random_network(seed, {"reversed", "blocks", "delays", "inner", "skips", "selections", "lesions"}))
    batch = sequences(model) if model.state.machine.wiring.memory else sequences(model)[0]
    assert_same(model, in_onnxruntime(model, tmp_path)[1](batch), model.predict(batch))


def test_onnx_gives_the_bidirectional_taggers_answer(tmp_path):
    model = untrained(gallery_network(shipped("specs") / "tagger.net"))
    assert_same(model, in_onnxruntime(model, tmp_path)[1](sequences(model)), model.predict(sequences(model)))


@pytest.mark.parametrize(
    ("name", "operators"), [("penguins", {"Gemm", "Softmax"}), ("tdnn", {"Conv", "AveragePool"}), ("lstm", {"Scan"})]
)
def test_the_file_uses_standard_operators_of_a_fixed_version(name, operators, tmp_path):
    file, _ = in_onnxruntime(untrained(case(f"gallery_{name}")), tmp_path)
    assert operators <= {node.op_type for node in file.graph.node}
    assert (file.ir_version, [(each.domain, each.version) for each in file.opset_import]) == (8, [("", 17)])


@pytest.mark.parametrize(("name", "shape"), [("penguins", (0, 10)), ("lstm", (0, 3, 4))])
def test_an_empty_batch_gives_an_empty_answer(name, shape, tmp_path):
    assert in_onnxruntime(untrained(case(f"gallery_{name}")), tmp_path)[1](np.zeros(shape)).shape[:-1] == shape[:-1]


def test_a_tables_scaling_missing_cells_and_labels_go_with_it(tmp_path):
    model, path, rows = table_model(tmp_path)
    (file, run), answers = in_onnxruntime(model, tmp_path), model.answers(path)
    inputs, (kind, price) = (json.loads(entry.value) for entry in file.metadata_props[:2])
    parts = []
    for column in inputs:
        cells = [row[rows[0].index(column["name"])] for row in rows[1:]]
        labels = column.get("labels", [])[-column["size"] :]
        parts.append([[np.nan] * column["size"] if c == "" else [c == label for label in labels] or [c] for c in cells])
    outputs = run(np.hstack(parts))
    assert kind["labels"] == sorted(ODD_LABELS[:3])
    assert [kind["labels"][best] for best in outputs[:, :3].argmax(axis=1)] == answers["kind"].tolist()
    np.testing.assert_allclose(outputs[:, price["start"]], answers["price"], atol=900e-5, rtol=0)


def test_a_missing_input_takes_the_networks_own_forecast(tmp_path):
    model, table = untrained(case("gallery_sunspots"), "float64"), shipped("specs") / "sunspots_yearly.csv"
    series, run = np.loadtxt(table, delimiter=",", skiprows=1)[:, 1:], in_onnxruntime(model, tmp_path)[1]
    found = run([np.vstack([series, np.full((4, 1), np.nan)])])[0, -5:, 0]
    assert_same(model, found, model.forecast(table, 5)["SUNACTIVITY"])
    assert_same(model, run([[[np.nan]]]), streamed(model, [[[model.state.encoding.inputs[0].fill]]]))


def test_a_refusal_names_the_layer_its_line_and_the_way_out(tmp_path, capsys):
    assert (
        main(["export", str(shipped("specs") / "hopfield.net"), "-o", str(tmp_path / "a.onnx"), "--engine", "numpy"])
        == 1
    )
    message = capsys.readouterr().err
    assert "settling of `m`" in message and "hopfield.net:" in message and "`.c`" in message
    with pytest.raises(netdsl.SpecError, match="stochastic units of `y`"):
        model_of("network n = 2-2: output=stochastic").export(tmp_path / "a.onnx")
