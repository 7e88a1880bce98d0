import ctypes
import json
import shutil
import subprocess

import numpy as np
import pytest

import netdsl
from netdsl.cli import main
from netdsl.files import shipped

SPEC = shipped("specs") / "rce.net"
QUERIES = "u,v\n0,0.5\n3,0\n1.6,0\n-3,0\n"


def radii(model):
    return model.state.machine.read(model.layer("cell").formula.leaves()[0])


def test_cells_are_added_and_shrunk(engine):
    model = netdsl.load(SPEC, precision="float64", engine=engine)
    history = model.fit()
    assert model.weights("x", "cell").tolist() == [[0, 0], [2, 0], [3, 1]]
    assert radii(model) == pytest.approx([2, 0.8, 2.059126], abs=5e-7)
    assert (history.epochs, history.loss[-1]) == (3, 0)
    assert model.predict([[0, 0.5], [3, 0], [1.6, 0], [-3, 0]]).tolist() == [[1, 0], [0, 1], [1, 1], [0, 0]]


def test_commands_answer_unknown_and_ambiguous_and_count_them_wrong(tmp_path, capsys):
    model, queries, labelled = (str(tmp_path / name) for name in ("rce.safetensors", "queries.csv", "labelled.csv"))
    (tmp_path / "queries.csv").write_text(QUERIES)
    (tmp_path / "labelled.csv").write_text("u,v,class\n0,0.5,A\n3,0,B\n1.6,0,A\n-3,0,A\n")
    assert main(["train", str(SPEC), "-o", model]) == 0
    assert netdsl.load(model).predict(queries).tolist() == ["A", "B", "ambiguous", "unknown"]
    capsys.readouterr()
    assert main(["predict", model, queries]) == 0
    assert [line.split(",")[0] for line in capsys.readouterr().out.split()] == [
        "class",
        "A",
        "B",
        "ambiguous",
        "unknown",
    ]
    assert main(["eval", model, labelled, "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["accuracy"] == 0.5
    assert scores["confusion"]["labels"] == ["A", "B", "unknown", "ambiguous"]
    assert scores["confusion"]["counts"][0] == [1, 0, 1, 1]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_exported_c_abstains_too(tmp_path):
    model = netdsl.load(SPEC)
    model.fit()
    model.export(tmp_path / "rce.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", "rce.c", "-o", "rce.so"], cwd=tmp_path, check=True)
    label = ctypes.CDLL(str(tmp_path / "rce.so")).classifier_get_class
    label.restype = ctypes.c_char_p
    answers = [label((ctypes.c_float * 2)(*votes)) for votes in [(0, 1), (1, 1), (0, 0)]]
    assert answers == [b"B", b"ambiguous", b"unknown"]


def test_a_class_named_unknown_is_told_from_no_answer(model_of):
    model = model_of(SPEC.read_text().replace("-> unknown", '-> "(unknown)"').replace("-> B", "-> unknown"))
    assert all(model.test())


def test_every_training_example_is_recalled_on_both_engines(model_of, tmp_path):
    random = np.random.default_rng(0)
    X, classes = random.normal(size=(300, 37)), random.integers(3, size=300)
    model = model_of("network n = _-1-_", precision="float32")
    model.fit(X, classes, method="rce", shuffle=True)
    model.save(tmp_path / "rce.safetensors")
    for each in model, netdsl.load(tmp_path / "rce.safetensors", engine="numpy"):
        assert each.predict(X).tolist() == np.eye(3)[classes].tolist()
    assert model.evaluate(X + 100, classes)["accuracy"] == 0
    size = model.layer("h1").size
    assert model.fit(X, classes, method="rce").epochs == 1 and model.layer("h1").size == size


def test_contradictory_examples_do_not_grow_for_ever(model_of, engine):
    model = model_of("network n = 1-1-2", engine)
    history = model.fit([[0], [0], [5]], [0, 1, 1], method="rce", radius=2)
    assert model.predict([[0], [5]]).tolist() == [[0, 0], [0, 1]]
    assert history.epochs < 4 and "the 2 examples" in history.notes[-1]


def test_the_limit_holds(model_of):
    model = model_of("network n = 1-1-2")
    history = model.fit(np.arange(40)[:, None], np.arange(40) % 2, method="rce", limit=17)
    assert model.layer("h1").size == 17 and "left 23 examples out" in history.notes[-1]
