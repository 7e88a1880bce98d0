import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import netdsl
from netdsl.files import shipped

SPECS = shipped("specs")
ROWS = np.random.default_rng(0).uniform(size=(12, 4))


def saved(model, tmp_path):
    model.save(path := tmp_path / "model.safetensors")
    return path


def rewritten(path, **changes):
    """The file with other metadata, and a checksum made as the manual describes."""
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata() | changes | {"checksum": "0" * 64}
    content = safetensors.numpy.save(safetensors.numpy.load_file(path), metadata)
    path.write_bytes(content.replace(b"0" * 64, hashlib.sha256(content).hexdigest().encode(), 1))
    return path


@pytest.mark.parametrize(
    "body",
    [
        "hidden h[3]: radial(width=learn(1))\n x -> h: distance\n h -> y",
        "hidden h[3]\n x -> h: random(0.5)\n h -> h: delay=[1, 3]\n h -> y: frozen",
        "hidden h[3]\n x -> h: name=enc\n h -> y: tie=enc, transposed",
        'hidden "<b>\\"é"[4]: tanh\n x -> "<b>\\"é": one_to_one\n "<b>\\"é" <-> y\n settle "<b>\\"é", y: steps=99',
        "x -> y: pairs([0, 1, 3], [2, 2, 0])",
    ],
    ids=["radial", "sparse and recurrent", "tied", "settling", "pairs"],
)
def test_every_kind_of_network_comes_back_whole(body, tmp_path):
    network = netdsl.parse(f"network n {{\n input x[4]\n output y[4]: sigmoid\n {body}\n}}")
    model = netdsl.Model(network, seed=3, precision="float64", engine="numpy")
    model.parameters[:] = np.random.default_rng(1).uniform(0.1, 0.5, model.parameters.size)
    loaded = netdsl.load(saved(model, tmp_path))
    assert loaded.parameters.dtype == np.float64 and np.array_equal(loaded.parameters, model.parameters)
    np.testing.assert_allclose(loaded.predict(ROWS), model.predict(ROWS), atol=1e-9)


@pytest.mark.parametrize("method", ["sgd", "adam", "rprop"])
def test_five_epochs_and_five_more_after_loading_equal_ten(method, engine, tmp_path):
    options = {"method": method} | ({} if method == "rprop" else {"batch": 5, "rate": 0.1, "noise": "normal(0.1)"})
    options |= {"momentum": 0.5} if method == "sgd" else {}
    whole, half = (netdsl.load("3-2-1", engine=engine) for _ in range(2))
    whole.fit(ROWS[:, :3], ROWS[:, 3], epochs=10, **options)
    first = half.fit(ROWS[:, :3], ROWS[:, 3], epochs=5, **options)
    loaded = netdsl.load(saved(half, tmp_path), engine=engine)
    loaded.fit(ROWS[:, :3], ROWS[:, 3], epochs=5, **options)
    assert np.array_equal(loaded.parameters, whole.parameters)
    assert np.array_equal(loaded.histories[0].loss, first.loss) and loaded.histories[0].stopped == first.stopped
    assert loaded.histories[0].reason is first.reason is not None


def test_loading_needs_none_of_the_files_that_the_spec_named(tmp_path):
    (source := tmp_path / "source").mkdir()
    np.save(source / "w.npy", ROWS[:2])
    np.save(source / "m.npy", np.eye(2, 4))
    (source / "n.net").write_text(
        'network n {\n input x[4]\n output y[2]\n x -> y: weights="w.npy", mask="m.npy"\n}\ndata "absent.csv"'
    )
    model = netdsl.load(source / "n.net", engine="numpy")
    path = saved(model, tmp_path)
    shutil.rmtree(source)
    assert np.array_equal(netdsl.load(path, engine="numpy").predict(ROWS), model.predict(ROWS))


def test_a_file_that_names_another_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("w.npy", np.ones(2))
    spec = 'network n {\n input x[2]\n output y\n x -> y: weights="w.npy"\n}'
    with pytest.raises(netdsl.Error, match="w.npy"):
        netdsl.load(rewritten(saved(netdsl.load("2-1"), tmp_path), spec=spec))


def test_given_weights_are_tensors_and_not_text(tmp_path):
    weights = np.random.default_rng(0).normal(size=(100, 100))
    network = netdsl.Network("n").input("x", 100).output("y", 100).link("x", "y", weights=weights)
    with safetensors.safe_open(saved(netdsl.Model(network), tmp_path), "np") as file:
        assert len(json.dumps(file.metadata())) < 1000
        assert np.array_equal(file.get_tensor("values/x->y"), weights.astype(np.float32))


def test_a_change_to_any_byte_or_a_cut_anywhere_is_refused(tmp_path):
    path = saved(netdsl.load("2-1"), tmp_path)
    whole = path.read_bytes()
    flips = (whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(len(whole)))
    for content in *flips, *(whole[:length] for length in range(len(whole))), whole + b" ":
        path.write_bytes(content)
        with pytest.raises(netdsl.Error):
            netdsl.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": "3"}, "format version 3"),
        ({"spec": "network n = 1000000-1000000"}, "do not fit"),
        ({"record": '{"histories": 3}'}, "damaged"),
        ({"record": "[" * 100_000}, "damaged"),
    ],
)
def test_metadata_that_cannot_be_honoured_is_refused(changes, message, tmp_path):
    with pytest.raises(netdsl.Error, match=message):
        netdsl.load(rewritten(saved(netdsl.load("2-1"), tmp_path), **changes))


def test_another_programs_tensors_are_refused(tmp_path):
    safetensors.numpy.save_file({"w": ROWS}, path := tmp_path / "other.safetensors")
    with pytest.raises(netdsl.Error, match="not a netdsl model"):
        netdsl.load(path)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_never_opened(protocol, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (path := tmp_path / "model.net").write_bytes(pickle.dumps(Trap(), protocol))
    with pytest.raises(netdsl.Error, match="pickle"):
        netdsl.load(path)
    assert not (tmp_path / "sprung").exists()


def test_a_file_of_the_first_version_opens_with_the_same_answers(engine):
    """Never write this file again: it stands for the models that people have saved."""
    model = netdsl.load(Path(__file__).with_name("version_1.safetensors"), engine=engine)
    answers = model.answers(SPECS / "penguins.csv")
    assert answers["species"][[0, 200, 300]].tolist() == ["Adelie", "Gentoo", "Chinstrap"]
    assert answers["p(Adelie)"][[0, 3, 200, 300]] == pytest.approx([0.99862, 0.993142, 0.000952, 0.001723], abs=1e-5)
    assert model.histories[0].epochs == len(model.histories[0].loss) == 20
    assert model.scores["test"]["examples"] == 52


def test_a_first_version_that_holds_fingerprints_opens_and_tests_no_row_that_it_may_have_learned(tmp_path):
    model = netdsl.load(Path(__file__).with_name("version_1_learnt.safetensors"), engine="numpy")
    for each in model, netdsl.load(saved(model, tmp_path), engine="numpy"):
        chances = each.answers(SPECS / "penguins.csv")["p(Adelie)"][[0, 200, 300]]
        assert chances == pytest.approx([0.9662468, 0.001356453, 0.06178828], abs=1e-5)
        assert each.scores["test"]["accuracy"] == pytest.approx(50 / 52)
    model.fit(SPECS / "penguins.csv", epochs=1, cross_validate=0)
    assert list(model.scores) == ["train"]


def sales():
    """The table that the second version's fixture learned. It has dates, rare categories and a wild cell."""
    row = np.arange(300)
    shop = np.where(row % 50 == 7, np.char.add("stall ", row.astype(str)), np.where(row % 3, "north", "south"))
    size = np.where(row == 20, 1e6, row * 37 % 101)
    sold = 0.1 * (row * 37 % 101) + 4 * (shop == "north") + 3 * (row % 7 == 2) + row * 13 % 17 / 8
    return {"day": (np.datetime64("2024-01-01") + row).astype(str), "shop": shop, "size": size, "sold": sold}


@pytest.mark.filterwarnings("ignore:.*counts as a rare category")
def test_a_file_of_the_second_version_opens_whole(engine):
    model, rows = netdsl.load(Path(__file__).with_name("version_2.safetensors"), engine=engine), [7, 20, 299]
    answers = model.answers(sales(), interval=0.9)
    assert answers["sold"][rows] == pytest.approx([6.242, 13.81, 10.3782], abs=1e-3)
    assert answers["sold.high"][rows] - answers["sold"][rows] == pytest.approx([2.1295] * 3, abs=1e-3)
    test = model.evaluate(sales())["parts"]["test"]
    assert test["examples"] == 45 and test["rmse"] == pytest.approx(model.scores["test"]["rmse"], abs=1e-3)
    with pytest.warns(netdsl.Warning, match="far outside"):
        model.predict({"day": "2024-06-01", "shop": "north", "size": 1e9})
    assert model.histories[0].reason == "epochs" and model.fit(sales(), method="adam", epochs=1).epochs == 1


def test_one_model_always_gives_the_same_bytes(tmp_path):
    model = netdsl.load("4-2-1", engine="numpy")
    model.fit(ROWS, ROWS[:, :1], method="adam", epochs=2)
    (content,) = {saved(model, tmp_path).read_bytes() for _ in range(8)}
    assert saved(netdsl.load(tmp_path / "model.safetensors"), tmp_path).read_bytes() == content


def test_a_save_clears_the_draft_of_one_that_was_killed(tmp_path):
    killed = "import os, netdsl.files; os.fsync = lambda _: os._exit(9); netdsl.files.write_atomically('m[1]', 'half')"
    subprocess.run([sys.executable, "-c", killed], cwd=tmp_path)
    assert len(os.listdir(tmp_path)) == 1
    (tmp_path / ".m[1].notes.tmp").touch()
    netdsl.load("2-1").save(tmp_path / "m[1]")
    assert sorted(os.listdir(tmp_path)) == [".m[1].notes.tmp", "m[1]"]


def test_saves_of_one_file_at_once_all_succeed(tmp_path):
    model = netdsl.load("2-1")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.save, [tmp_path / "m"] * 24))
    assert os.listdir(tmp_path) == ["m"] and netdsl.load(tmp_path / "m").size == 3
