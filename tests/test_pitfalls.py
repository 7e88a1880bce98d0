"""Faults that libraries of this kind are prone to, and that no one part of netdsl answers for."""

import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

import netdsl

X = np.random.default_rng(0).uniform(size=(6, 2))
Y = X[:, ::-1].round()


def model(body, engine="native", precision="float32"):
    return netdsl.Model(netdsl.parse(body.replace(";", "\n")), engine=engine, precision=precision)


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_saturated_outputs_have_the_exact_loss_and_gradient(output, engine):
    net = model(f"input x;output y[2]: {output};x -> y: weights=[1e4, -1e4]", engine)
    np.testing.assert_allclose(net.predict([[1], [-1]]), [[1, 0], [0, 1]], atol=1e-30)
    loss, gradient = net.gradient([[1]], [[0, 1]], loss="cross_entropy")
    assert (loss, gradient.tolist()) == (pytest.approx(2e4), [1, -1, 1, -1])


def test_a_radial_unit_of_no_width_answers_only_at_its_centre(engine):
    net = model("input x;output y: radial(width=learn(0));x -> y: distance, weights=1", engine)
    np.testing.assert_allclose(net.predict([[1], [1.01], [1e4]]).ravel(), [1, 0, 0], atol=1e-30)
    loss, gradient = net.gradient([[1], [1.01], [1e4]], [0, 1, 1])
    assert loss == pytest.approx(0.5) and gradient == pytest.approx([0, 0])


def test_outputs_that_are_not_finite_never_come_quietly(engine):
    loop = model("input x;output y: linear;x -> y: weights=1;y -> y: delay=1, weights=2", engine)
    with pytest.warns(netdsl.Warning, match="not finite.* row 127"):
        assert np.isfinite(loop.predict(np.ones((200, 1)))).sum() == 127
    stream = loop.stream()
    assert np.isfinite([stream.step([1]) for _ in range(127)]).all()
    with pytest.warns(netdsl.Warning, match="not finite"):
        stream.step([1])
    with pytest.warns(netdsl.Warning, match="not finite"):
        model("input x;output y = log(x)", engine).predict([-1])


def test_weights_that_the_precision_cannot_hold_are_refused():
    with pytest.raises(netdsl.Error, match="(?s)`x->y` is too large for float32.*float64"):
        model("input x;output y;x -> y: weights=1e39")
    net = model("input x;output y;x -> y: weights=1e39", precision="float64")
    for values in [1, np.inf], [1, None], [1, 1j], np.nan:
        with pytest.raises(netdsl.Error, match="finite"):
            net.parameters = values
    assert net.parameters.tolist() == [1e39, 0]


def test_a_unit_with_only_a_bias_is_evaluated_and_learns(engine):
    net = model("input x;hidden h: linear, bias=3;output y: linear;x -> y: weights=1;h -> y: weights=2", engine)
    assert net.predict([1]).tolist() == [7]
    net.fit([[1]], [[6]], "sgd", rate=0.25, epochs=1)
    assert net.bias("h").tolist() == [2.5]


def test_an_impulse_passes_a_recurrent_layer_in_the_same_step(engine):
    layers = "input x;hidden a, b: linear;output y: linear;"
    net = model(layers + "x -> a -> b -> y: weights=1;a -> a: delay=1, weights=0.5", engine)
    assert net.predict([[1], [0], [0]]).ravel().tolist() == [1, 0.5, 0.25]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "sgd", "momentum": 0.9, "average": 0.3},
        *({"method": method} for method in ("adam", "rprop", "quickprop", "lbfgs", "levenberg_marquardt", "evolve")),
    ],
    ids=lambda options: options["method"],
)
def test_masked_and_frozen_weights_do_not_move_by_a_bit(options):
    net = model("input x[2];hidden h[2]: frozen, bias=0.3;output y[2];x -> h: mask=[[1, 0], [1, 1]];h -> y: frozen")
    free, frozen, bias = net.weights("x", "h"), net.weights("h", "y"), net.bias("h")
    net.fit(X, Y, epochs=5, weight_decay=0.1, restarts=2, **options)
    assert (net.weights("x", "h") != free).tolist() == [[True, False], [True, True]] and free[0, 1] == 0
    assert (net.weights("h", "y").tobytes(), net.bias("h").tobytes()) == (frozen.tobytes(), bias.tobytes())


def test_the_global_generators_are_neither_read_nor_moved():
    def trained(seed):
        np.random.seed(seed)
        random.seed(seed)
        net = model("input x[2];output y[2];x -> y: random(0.75)", "numpy")
        net.fit(X, Y, "sgd", batch=2, epochs=2, restarts=2, noise="normal(0.1)")
        assert (np.random.random(), random.random()) == (
            np.random.RandomState(seed).random(),
            random.Random(seed).random(),
        )
        return net.parameters.tolist()

    assert trained(1) == trained(2)


@pytest.mark.parametrize("extension", [".c", ".onnx", ".net", ".graphml"])
def test_a_loaded_model_is_exported_with_no_run_between(extension, tmp_path):
    net = model("input x[2];output y[2];x -> y: delay=0..1", "numpy")
    net.fit(X, Y, "sgd", epochs=1)
    net.save(tmp_path / "saved")
    net.export(path := tmp_path / f"n{extension}")
    direct = path.read_bytes()
    netdsl.load(tmp_path / "saved").export(path)
    assert path.read_bytes() == direct


# ---- Arrays on their way to machine code

WHOLE = np.arange(12, dtype=np.float32).reshape(6, 2)
LAYOUTS = {
    "integer": WHOLE.astype(np.int64),
    "half": WHOLE.astype(np.float16),
    "big-endian": WHOLE.astype(">f4"),
    "Fortran": np.asfortranarray(WHOLE),
    "strided": WHOLE.repeat(2, axis=1)[:, ::2],
    "backwards": WHOLE[::-1, ::-1].copy()[::-1, ::-1],
    "read-only and unaligned": np.frombuffer(b"." + WHOLE.tobytes(), np.float32, offset=1).reshape(6, 2),
    "objects": WHOLE.astype(object),
}


@pytest.mark.parametrize("rows", LAYOUTS.values(), ids=LAYOUTS)
def test_an_array_means_the_same_in_any_layout(rows):
    def results(rows):
        net = model("input x[2];output y[2]: linear;x -> y")
        net.fit(rows, rows, "adam", epochs=2)
        return net.predict(rows).tolist(), net.predict(rows[3]).tolist(), net.predict(rows[:0]).shape

    assert results(rows) == results(WHOLE)


@pytest.mark.parametrize("link", ["x -> y", "x -> y: delay=0..1"])
@pytest.mark.parametrize(
    "wrong",
    [
        np.array([1j, 0]),
        np.array([1, 2], "datetime64[D]"),
        np.ma.array([1.0, 2.0], mask=[True, False]),
        np.array(None),
        [10**400, 1],
        [1, np.nan],
        np.zeros((3, 0)),
        np.broadcast_to(1.0, (10**13, 2)),
    ],
    ids=["complex", "dates", "masked", "none", "huge integer", "nan", "no columns", "a view of too many"],
)
def test_what_is_no_array_of_real_numbers_is_refused_at_every_door(wrong, link):
    net = model(f"input x[2];output y[2];{link}", "numpy")
    for call in net.predict, net.stream().step, lambda x: net.fit(x, Y, "sgd"):
        with pytest.raises(netdsl.Error):
            call(wrong)


def test_a_value_that_scaling_takes_out_of_range_is_refused():
    net = model("network n = 1-1;column a: role=input, layer=x, scale=1e-30", "numpy")
    for call in net.predict, net.stream().step:
        with pytest.raises(netdsl.DataError, match="too large for float32"):
            call([1e30])


def test_a_network_with_no_inputs_learns_the_mean(engine):
    net, nothing = model("hidden h;output y[2];h -> y", engine), np.zeros((4, 0))
    net.fit(nothing, [[1, 0], [0, 0], [0, 1], [0, 1]], "lbfgs")
    assert net.predict(nothing) == pytest.approx(np.tile([0.25, 0.5], (4, 1)), abs=1e-3)


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf", b"# only a comment\r\n"])
def test_an_empty_file_is_explained(content, tmp_path):
    (tmp_path / "empty.net").write_bytes(content)
    with pytest.raises(netdsl.SpecError, match="(?s)no network here.*start with"):
        netdsl.load(tmp_path / "empty.net")


def test_a_name_that_no_file_can_have_is_refused():
    with pytest.raises(netdsl.Error, match="cannot write"):
        netdsl.load("2-1").save("a\0b")


# ---- Locales

EVERYTHING = """
import locale, sys, netdsl.cli
locale.setlocale(locale.LC_ALL, "")
assert locale.localeconv()["decimal_point"] == sys.argv[1]
commands = ["train n.net -o m --engine numpy", "predict m rows.csv -o out.csv", "draw m -o out.svg"]
for command in commands + [f"export m -o out.{kind}" for kind in ("net", "c", "onnx", "graphml")]:
    assert netdsl.cli.main(command.split()) == 0
"""


@pytest.mark.skipif(not shutil.which("localedef"), reason="needs glibc's localedef, to make a locale")
def test_files_are_the_same_under_an_ascii_locale_with_a_decimal_comma(tmp_path):
    characters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    (tmp_path / "characters").write_text(f"<code_set_name> ANSI_X3.4-1968\nCHARMAP\n{characters}END CHARMAP\n")
    (tmp_path / "rules").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n')
    subprocess.run(["localedef", "-c", "-f", "./characters", "-i", "./rules", "./comma"], cwd=tmp_path, check=False)

    def written(name, point, **environment):
        (folder := tmp_path / f"under {name}").mkdir()
        (folder / "rows.csv").write_text("größe,art\n" + "1000.5,süß\n2000.25,été\n" * 5, "utf-8")
        (folder / "n.net").write_text('network é = _-_\ndata "rows.csv": target=art\ntrain sgd: epochs=2', "utf-8")
        environment |= {"LOCPATH": str(tmp_path), "LC_ALL": name}
        subprocess.run([sys.executable, "-c", EVERYTHING, point], cwd=folder, env=os.environ | environment, check=True)
        return {path.name: path.read_bytes() for path in folder.glob("out.*")}

    usual = written("C", ".", PYTHONUTF8="1")
    assert len(usual) == 7 and written("comma", ",", PYTHONUTF8="0") == usual
