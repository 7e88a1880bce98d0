"""Imported ONNX models, against onnxruntime. `onnx_models/make.py` wrote the files with the real exporters."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from exports import assert_same, case, in_onnxruntime, model_of, sequences, table_model, untrained
from onnx_graphs import GRAPHS, SERIES, STEPS, parsed, text_of

import netdsl
from netdsl.cli import main
from netdsl.formats.onnx_import.operators import OPERATORS

MODELS = Path(__file__).parent / "onnx_models"
pytestmark = pytest.mark.filterwarnings("ignore:.*one answer for a whole sequence")


def saved(folder, *graph):
    onnx.save(parsed(text_of(*graph)), path := folder / "model.onnx")
    return path


def assert_matches_onnxruntime(path, model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, rng, inputs = onnxruntime.InferenceSession(path, options), np.random.default_rng(0), {}
    for each in session.get_inputs():
        shape = [size if isinstance(size, int) else 3 for size in each.shape]
        dtype = np.float64 if "double" in each.type else np.float32
        inputs[each.name] = (
            rng.integers(10, size=shape) if "int" in each.type else rng.normal(0, 2, shape).astype(dtype)
        )
    scores = [each.name for each in session.get_outputs() if each.name != "output_label"]
    outputs = [[[*row.values()] for row in y] if isinstance(y, list) else y for y in session.run(scores, inputs)]
    rows = shape[0] if shape[1:] else 1
    wanted = np.hstack([np.reshape(each, (rows, -1)) for each in outputs])
    if model.state.machine.wiring.memory:
        found = model.predict(*inputs.values())
        found = found[:, -1] if found.size > wanted.size else found
    else:
        found = model.predict(np.hstack([each.reshape(rows, -1) for each in inputs.values()]))
    np.testing.assert_allclose(found.reshape(wanted.shape), wanted, rtol=1e-5 * (path.parent != MODELS), atol=1e-5)


@pytest.mark.parametrize("name", sorted(path.stem for path in MODELS.glob("*.onnx") if path.stem != "sklearn_tree"))
def test_a_real_exporters_model_matches_onnxruntime(name):
    assert_matches_onnxruntime(path := MODELS / f"{name}.onnx", netdsl.load(path, engine="numpy"))


@pytest.mark.parametrize("name", GRAPHS)
def test_each_operator_matches_onnxruntime_after_a_trip_through_a_spec(name, tmp_path):
    netdsl.load(path := saved(tmp_path, *GRAPHS[name]), engine="numpy").export(tmp_path / "model.net")
    assert_matches_onnxruntime(path, netdsl.load(tmp_path / "model.net", engine="numpy"))


READABLE = {
    "torchscript_cnn": """input x[8, 8]; hidden features_0[8, 8, 3]: relu; hidden pooled1[4, 4, 3];
        hidden features_4[3, 3, 4]: tanh; hidden pooled2[2, 2, 4]; output y[3]: linear;
        x -> features_0: window(3, 3, pad=1); features_0 -> pooled1: pool(2, 2, by=max);
        pooled1 -> features_4: window(2, 2); features_4 -> pooled2: pool(2, 2, stride=1); pooled2 -> y""",
    "torchscript_bilstm": """input x[3]; hidden rnn = lstm(x, 4); hidden rnn_back = lstm(x, 4): reverse;
        output y[2]: linear; rnn -> y; rnn_back -> y""",
    "dynamo_norms": """input x[5]; hidden dense1[6]: relu; hidden dense2[6]: linear; output y = layer_norm(dense2);
        x -> dense1; dense1 -> dense2""",
    "sklearn_logistic_binary": """input X[4]; output output_probability[2]: sigmoid, names=["0", "1"];
        X -> output_probability""",
}


@pytest.mark.parametrize("name", READABLE)
def test_the_spec_is_what_a_person_would_write(name):
    spec = netdsl.load(MODELS / f"{name}.onnx", engine="numpy").network.to_spec(arrays={})
    body = re.sub(r'[:,] \w+="array:\d+"', "", spec.partition(f"network {name} {{")[2].partition("}")[0])
    assert body.split() == READABLE[name].replace(";", "").split()


def test_the_commands_take_an_onnx_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path, rows = str(MODELS / "sklearn_mlp_regressor.onnx"), np.random.default_rng(0).normal(size=(40, 4))
    np.savetxt("rows.csv", np.c_[rows, rows[:, 0]], delimiter=",", header="a,b,c,d,t", comments="")
    for words in "check", "draw -o m.svg", "export -o m.c", "train rows.csv --target t --method lbfgs -o m.safetensors":
        assert main([words.split()[0], path, *words.split()[1:]]) == 0
    errors = [abs(netdsl.load(each).predict(rows).ravel() - rows[:, 0]).mean() for each in (path, "m.safetensors")]
    assert errors[1] < errors[0] / 3
    capsys.readouterr()
    Path("row.csv").write_text("a,b,c,d\n1,2,3,4\n")
    assert main(["predict", path, "row.csv"]) == 0
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(netdsl.load(path).predict([1, 2, 3, 4])[0], 1e-3)


def test_training_leaves_scaling_and_padding_as_they_are():
    for name, part in ("sklearn_mlp_classifier", "scaled"), ("keras_conv1d", "padded"):
        model = netdsl.load(MODELS / f"{name}.onnx", engine="numpy")
        x = np.random.default_rng(0).normal(size=(8, model.state.machine.wiring.inputs[0].size))
        before = model.predict(x, layer=part), model.predict(x)
        model.fit(x, np.eye(3)[np.arange(8) % 3], method="sgd", epochs=2)
        assert (model.predict(x, layer=part) == before[0]).all() and (model.predict(x) != before[1]).any()


def test_a_model_that_answers_once_says_which_step_to_use():
    with pytest.warns(netdsl.Warning, match="use the last"):
        netdsl.load(MODELS / "keras_lstm.onnx", engine="numpy")


def test_the_manual_lists_every_operator():
    manual = (Path(__file__).parents[2] / "docs/import.md").read_text("utf-8")
    assert [name for table in OPERATORS.values() for name in table if f"`{name}`" not in manual] == []


# ---- netdsl's own exports


@pytest.mark.parametrize("name", ["gallery_sunspots", "gallery_gru", "irregular_cycles", "links_0", "axes", "table"])
def test_an_export_comes_back_as_the_same_network(name, tmp_path):
    model = table_model(tmp_path)[0] if name == "table" else untrained(case(name))
    model.export(tmp_path / "net.onnx")
    again = netdsl.load(tmp_path / "net.onnx", engine="numpy")
    assert list(again.network.layers) == list(model.network.layers) and (again.parameters == model.parameters).all()
    assert again.network.columns == model.network.columns
    batch = sequences(model) if model.state.machine.wiring.memory else sequences(model)[0]
    assert (again.predict(batch) == model.predict(batch)).all()


def test_an_export_does_not_store_its_matrices_twice(tmp_path):
    (model := model_of("network n = 100-100-10")).export(tmp_path / "net.onnx")
    assert (tmp_path / "net.onnx").stat().st_size < 1.1 * 4 * model.size


EDITED = {
    "lstm": "input x[3]\nhidden h = lstm(x, 4)\noutput y[2]: softmax\nh -> y",
    "delays": "input x[2]\noutput y[2]: tanh, start=0.5\nx -> y: delay=[0, 2]\ny -> y: delay=[1, 3]",
    "chain": "input x[2]\noutput y[3]: tanh\nx -> y[0:2]\ny -> y: pairs([0, 1], [1, 2])",
    "windows": "input x[5, 5]\nhidden h[_, _, 2]: relu\noutput y[_, _, _]\nx -> h: window(2, 2)\nh -> y: pool(2, 2)",
}


@pytest.mark.parametrize("name", [*EDITED, "table"])
def test_an_export_that_was_edited_is_read_from_its_graph(name, tmp_path):
    model = table_model(tmp_path)[0] if name == "table" else model_of(EDITED[name])
    file, run = in_onnxruntime(model, tmp_path)
    batch = sequences(model) if model.state.machine.wiring.memory else sequences(model)[0]
    file.graph.node[-1].op_type = "Neg"
    onnx.save(file, tmp_path / "edited.onnx")
    assert_same(model, -netdsl.load(tmp_path / "edited.onnx", engine="numpy").predict(batch), run(batch))


# ---- Refusals

RNN = f"{SERIES}, float[1,2,3] W, float[1,2,2] R", f"{STEPS} h = RNN<hidden_size=2>(t, W, R)"
HUGE = "s = Constant<value_ints=[100000,100000,3]>()"
REFUSED = {
    "`TopK` of node `y` is not supported; nor is `Tan`": ("float[N,3] x", "y, i = TopK(x, one) z = Tan(y)"),
    "`Softmax` of node `y` combines different rows": ("float[N,3] x", "y = Softmax<axis=0>(x)"),
    "`Conv` of node `y` computes its weights from": ("float[N,1,3] x", "y = Conv(x, x)"),
    "`RNN` of node `h` clips": (RNN[0], RNN[1].replace("=2>", "=2, clip=1.0>") + " y = Identity(h)"),
    "`y` has neither every step nor only the last": (RNN[0], f"{RNN[1]} y = Gather(h, one)"),
    "`Slice` of node `y` keeps only some time steps": (
        RNN[0].replace("N,4", "N,T"),
        f"{RNN[1]} z = Constant<value_ints=[0]>() e = Constant<value_ints=[500]>() y = Slice(h, z, e)",
    ),
    "computes with the size of its batch, or the length of its sequences": (
        RNN[0].replace("N,4", "N,T"),
        f"{RNN[1]} s = Shape<end=1>(h) n = Cast<to=1>(s) y = Div(h, n)",
    ),
    "`x` has no fixed size along its axis 1": ("float[N,M] x", "y = Relu(x)"),
    "`x` has a tensor of 3,000,000,000,000 values": ("float[N,1000000,1000000] x", "y = Relu(x)"),
    "`Expand` of node `y` has a tensor of 30,000,000,000": ("float[1,3] x", f"{HUGE} y = Expand(x, s)"),
    "`ConstantOfShape` of node `y` has a tensor of": ("float[1,3] x", f"{HUGE} y = ConstantOfShape(s)"),
    "damaged: the operator `MatMul` of node `y` is malformed": ("float[N,3] x, float[4,2] W", "y = MatMul(x, W)"),
    "`Div` of node `y` divides whole numbers": ("int64[N,3] x", "a = Mod(x, two) y = Div(a, two)"),
    "`Div` of node `c` divides whole numbers": ("int64[N,3] x", "a = Mod(x, two) b = ReduceMax(x, one) c = Div(a, b)"),
    "`ReduceMean` of node `y` rounds its result": ("int64[N,3] x", "y = ReduceMean(x, one)"),
    "has a constant that is not a number": ("float[N,3] x", "z = Sub(half, half) n = Div(z, z) y = Max(x, n)"),
    "`Sum` of node `y` takes the model past the limit of 67,108,864 values read": (
        "float[1,1000000] x",
        f"y = Sum({', '.join('x' * 68)})",
    ),
    "have 50,001 inputs, and the limit is 50,000": ("float[N,3] x", f"y = Sum({', '.join('x' * 50_001)})"),
    "reads `y`, which no earlier node gives": ("float[N,3] x", "y = Add(x, y)"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_place_and_the_cause(message, tmp_path):
    with pytest.raises(netdsl.SpecError, match=re.escape(message)):
        netdsl.load(saved(tmp_path, *REFUSED[message]))


def test_a_model_that_is_too_large_is_refused_before_its_tensors_are_made(tmp_path):
    """The shape that `Reshape` takes is itself computed, as it is in PyTorch's exports with an open batch."""
    start = "n = Shape<end=1>(x) r = Constant<value_ints=[-1]>() s = Concat<axis=0>(n, r) v0 = Reshape(x, s) "
    chain = " ".join(f"v{at + 1} = Tanh(v{at})" for at in range(200))
    path = saved(tmp_path, "float[N,512,512] x", start + chain, "v200")
    tracemalloc.start()
    try:
        with pytest.raises(
            netdsl.SpecError, match="node `v85` takes the model past the limit of 67,108,864"
        ) as refusal:
            netdsl.load(path)
        assert tracemalloc.get_traced_memory()[1] < 100e6  # tracing them would take over 500 MB
    finally:
        tracemalloc.stop()
    assert "smaller" in refusal.value.help


def test_a_refusal_holds_none_of_the_tensors_that_were_traced(tmp_path):
    path = saved(tmp_path, "float[3,100000] x", "a = Tanh(x) b = Exp(a) y = Add(b, absent)")
    tracemalloc.start()
    try:
        with pytest.raises(netdsl.SpecError, match="absent") as refusal:
            netdsl.load(path)
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    finally:
        tracemalloc.stop()
    assert refusal.value and sum(trace.size for trace in held.traces) < 1e6  # each layout traces 7.2 MB


def test_a_tree_is_refused_by_its_operator():
    with pytest.raises(netdsl.SpecError, match="operator `TreeEnsembleClassifier` of node `TreeEnsembleClassifier`"):
        netdsl.load(MODELS / "sklearn_tree.onnx")


def test_a_file_that_is_cut_short_anywhere_is_refused(tmp_path):
    content = (MODELS / "torchscript_mlp.onnx").read_bytes()
    for size in range(0, len(content), 7):
        (tmp_path / "cut.onnx").write_bytes(content[:size])
        with pytest.raises(netdsl.SpecError, match="damaged or cut short"):
            netdsl.load(tmp_path / "cut.onnx")


def test_a_constant_that_claims_a_huge_size_is_refused(tmp_path):
    model = onnx.load(MODELS / "dynamo_mlp.onnx")
    model.graph.initializer[0].dims[0] = 2**50
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(netdsl.SpecError, match="the constant `0.weight` has a tensor of .* and the limit is"):
        netdsl.load(tmp_path / "model.onnx")


def test_external_data_is_read_only_from_the_models_own_folder(tmp_path):
    (folder := tmp_path / "own").mkdir()
    path = folder / "model.onnx"
    onnx.save(onnx.load(MODELS / "dynamo_mlp.onnx"), path, save_as_external_data=True, location="w", size_threshold=0)
    assert_matches_onnxruntime(path, netdsl.load(path, engine="numpy"))
    (folder / "w").rename(outside := tmp_path / "w")
    with pytest.raises(netdsl.Error, match="which is not there"):
        netdsl.load(path)
    (folder / "w").write_bytes(outside.read_bytes()[:-1])
    with pytest.raises(netdsl.Error, match="which is cut short"):
        netdsl.load(path)
    (folder / "link").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for location in "../w", str(outside), "link":
        for tensor in model.graph.initializer:
            tensor.external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(netdsl.SpecError, match="leads outside the model's own folder"):
            netdsl.load(path)
        assert netdsl.load(path, engine="numpy", allow=outside).size == 212


@pytest.mark.parametrize("names", [["low", "middle", "high"], ["1", "2", "3"], ["2", "0", "1"]])
def test_a_classifier_is_scored_on_its_own_labels(names, tmp_path):
    spec = f"network n {{ input x[3]\n output y[3] = softmax(x): names={names} }}".replace("'", '"')
    model, table = model_of(spec), tmp_path / "rows.csv"
    table.write_text("a,b,c,kind\n1,0,0,{}\n0,1,0,{}\n0,0,1,{}\n".format(*names))
    assert model.evaluate(table)["accuracy"] == 1
    table.write_text("a,b,c,kind\n1,0,0,other\n")
    with pytest.raises(netdsl.Error, match="not one of the classes"):
        model.evaluate(table)
