"""Where rounding or a runtime's shortcuts could make C or ONNX disagree with `predict`."""

import ctypes
import json
import re
import subprocess
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from exports import case, compiled, compiler, in_onnxruntime, model_of, sequences, streamed, untrained
from whole_networks import Case

import netdsl


@pytest.fixture(params=["c", "onnx"])
def exported(request, tmp_path):
    """Gives a function that runs a model's export on some rows."""
    if request.param == "c":
        return lambda model: compiled(tmp_path, {"net": model}, "-O2")["net"].run
    return lambda model: in_onnxruntime(model, tmp_path)[1]


def fitted_to(path, lines, **options):
    """A model with the encoding of this table, and weights that are not trained."""
    path.write_text("\n".join(lines) + "\n")
    network = netdsl.parse("network net = _-5-_: hidden=tanh, output=linear").data(str(path), **options)
    return untrained(netdsl.Model(network, engine="numpy").state.prepared().network)


def test_a_mask_applies_to_a_window_of_distances(exported):
    model = model_of("""
        network n {
          input x[3]
          output y[2]: linear, bias=none
          x -> y: window(2), distance, weights=[1, 0], mask=[1, 0], frozen
        }""")
    assert exported(model)([[1, 2, 3]]).tolist() == [[0, 1]]


def test_activations_keep_their_relative_accuracy_in_the_tails(exported):
    formulas = "sigmoid(x) tanh(x) softmax(x) softplus(x) softsign(x) exp(x) gaussian(x/10) radial(x) sine(x)".split()  # noqa: SIM905
    layers = "".join(f"output y{number}[4] = {formula}\n" for number, formula in enumerate(formulas))
    model = model_of(f"network n {{\ninput x[4]\n{layers}}}")
    rows = np.float32([[-25, -19, -22, -80], [25, 19, -40, 9.5], [1e-20, -1e-7, 1e-4, -3e-3], [80, 60, 20, 5]])
    np.testing.assert_allclose(exported(model)(rows), model.predict(rows), rtol=1e-5, atol=0)


@pytest.mark.parametrize("target", ["y", "t"])
def test_a_column_with_a_large_offset_is_not_rounded(exported, target, tmp_path):
    numbers = np.random.default_rng(0).uniform(0, 100, (40, 3)).round(2) + np.array([1_700_000_000, 0, 0])
    lines = ["t,x,y", *(",".join(map(repr, row)) for row in numbers.tolist()), ",1,1", "1700000000,,1"]
    model = fitted_to(tmp_path / "times.csv", lines[:-2], target=target)
    (tmp_path / "new.csv").write_text("\n".join(lines))
    rows = np.vstack([numbers, [[np.nan, 1, 1], [1_700_000_000, np.nan, 1]]])
    found = exported(model)(rows[:, :2] if target == "y" else rows[:, 1:])
    np.testing.assert_allclose(found[:, 0], model.predict(tmp_path / "new.csv"), rtol=0, atol=3e-4)


@pytest.fixture
def sales(tmp_path):
    """A model of dated rows with a wild cell and rare shops, some new rows, and its predictions for them."""
    numbers, lines = np.random.default_rng(0), ["when,shop,size,y"]
    for row in range(400):
        when = datetime(2021, 1, 1) + timedelta(hours=7 * row + 40 * row * (row % 50 == 0))
        shop = f"kiosk {row}" if row < 200 and row % 20 == 5 else ["north", "south", "east"][row % 3]
        size = 1e7 if row == 11 else round(numbers.normal(50, 9), 1)
        lines.append(f"{when:%Y-%m-%d %H:%M},{shop},{size},{numbers.normal():.3f}")
    model = fitted_to(tmp_path / "sales.csv", lines, target="y")
    when, shop, size = model.state.encoding.inputs
    assert len(when.calendar) > 1 and shop.rare and size.clip
    rows = [
        ("2021-06-01 13:45", "north", 48),
        ("2022-02-28 23:59", shop.rare[0], 1e9),
        ("1969-07-20 20:17", "unheard of", -1e9),
        ("", "east", ""),
        ("2021-03-03 03:03", "", 60),
    ]
    (tmp_path / "new.csv").write_text("when,shop,size\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    with pytest.warns(UserWarning):
        wanted = model.predict(tmp_path / "new.csv")
    times = [datetime.fromisoformat(row[0]).replace(tzinfo=UTC).timestamp() if row[0] else np.nan for row in rows]
    return model, [(time, shop, size or np.nan) for time, (_, shop, size) in zip(times, rows, strict=True)], wanted


def test_c_takes_dates_wild_cells_and_rare_categories(sales, tmp_path):
    model, rows, wanted = sales
    export = compiled(tmp_path, {"net": model}, "-O2")["net"]
    place = {name: int(at) for name, at in re.findall(r"net_(\w+) = (\d+)", (tmp_path / "net.h").read_text())}
    vector, found, known = np.zeros(place["INPUTS"]), [], []
    for seconds, shop, size in rows:
        export.set_when(vector.ctypes, ctypes.c_double(seconds))
        known.append(export.set_shop(vector.ctypes, shop.encode()))
        vector[place["IN_size"]] = size
        found.append(export.step(vector)[0])
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)
    assert known == [1, 1, 0, 1, 1]
    vector[place["IN_size"]] = np.inf
    assert np.isnan(export.step(vector)).all() and export.status == place["BAD_INPUT"]


def test_onnx_takes_dates_wild_cells_and_rare_categories(sales, tmp_path):
    model, rows, wanted = sales
    file, run = in_onnxruntime(model, tmp_path)
    when, shops, _ = json.loads(file.metadata_props[0].value)
    vectors = []
    for seconds, shop, size in rows:
        own = shop if shop in shops["labels"] else "(rare)"
        vectors.append(
            [seconds] * when["size"] + [label == own if shop else np.nan for label in shops["labels"]] + [size]
        )
    assert when["coding"] == "date" and rows[1][1] in shops["rare"]
    np.testing.assert_allclose(run(vectors)[:, 0], wanted, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(model.predict(np.array(vectors[:3]))[:, 0], wanted[:3], rtol=1e-5, atol=1e-5)


def test_a_forecast_of_a_dated_trend_feeds_on_its_own_answers(tmp_path):
    days = [datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=day) for day in range(64)]
    values = [*(100 + 3 * day + day % 7 for day in range(60)), *[""] * 4]
    lines = ["day,value", *(f"{day:%Y-%m-%d},{value}" for day, value in zip(days, values, strict=True))]
    model = fitted_to(tmp_path / "past.csv", lines[:61], target="value", ahead=1)
    (tmp_path / "all.csv").write_text("\n".join(lines))
    cells = {"day": [day.timestamp() for day in days], "value": [value or np.nan for value in values]}
    vectors = np.transpose([cells[each.name] for each in model.state.encoding.inputs for _ in range(each.size)])
    wanted = model.predict(tmp_path / "all.csv")
    assert vectors.shape[1] > 1
    np.testing.assert_allclose(compiled(tmp_path, {"net": model})["net"].run(vectors)[:, 0], wanted, rtol=1e-5)
    np.testing.assert_allclose(in_onnxruntime(model, tmp_path)[1]([vectors])[0, :, 0], wanted, rtol=1e-5)


def test_a_c_program_that_passes_floats_for_doubles_does_not_compile(tmp_path):
    text = "network n = 1-1\ncolumn t: role=input, layer=x, centre=1700000000, scale=30"
    model_of(text).export(tmp_path / "n.c")
    program = '#include "n.h"\nn_state s; TYPE in[1]; float out[1];\nint main(void) { return n_step(&s, in, out); }\n'
    (tmp_path / "main.c").write_text(program)
    compiler("gcc", tmp_path, "-std=c99", "-DTYPE=n_input", "main.c", "n.c", "-lm")
    compiler("g++", tmp_path, "-x", "c++", "-DTYPE=n_input", "main.c", "n.c")
    done = subprocess.run(["gcc", "-w", "-DTYPE=float", "-c", "main.c"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and "negative" in done.stderr


@pytest.mark.parametrize("seed", range(8))
def test_a_random_spec_with_blocks_and_files_gives_the_same_answers_in_each_export(seed, tmp_path):
    drawn, numbers = Case(seed, tmp_path), np.random.default_rng(seed)
    model = netdsl.load(tmp_path / "main.net", engine="numpy")
    wiring, batch = model.state.machine.wiring, np.float32([drawn.inputs(numbers, 4) for _ in range(2)])
    rows = batch if wiring.memory else batch.reshape(8, -1)
    found = [in_onnxruntime(model, tmp_path)[1](rows), netdsl.load(tmp_path / "net.onnx", engine="numpy").predict(rows)]
    if not any(edge.is_reversed for edge in wiring.edges):
        found.append([*map(compiled(tmp_path, {"net": model})["net"].run, batch)])
    for each in found:
        np.testing.assert_allclose(np.ravel(each), model.predict(rows).ravel(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("format", ["net", "graphml", "onnx"])
def test_an_export_comes_back_without_the_file_of_its_mask(format, tmp_path):
    np.save(tmp_path / "mask.npy", np.eye(2))
    (tmp_path / "a.net").write_text('input x[2]\noutput y[2]: linear, bias=none\nx -> y: mask="mask.npy", weights=3')
    netdsl.load(tmp_path / "a.net", engine="numpy").export(path := tmp_path / f"out.{format}")
    (tmp_path / "mask.npy").unlink()
    assert netdsl.load(path, engine="numpy").predict([1, 2]).tolist() == [3, 6]


def test_a_state_of_many_axes_is_reset_in_c(tmp_path):
    model = model_of("input x[2, 2, 2, 2, 2]\noutput y[2, 2, 2, 2, 2] = x + y@1: start=1")
    assert (compiled(tmp_path, {"net": model})["net"].run(np.ones((2, 32))).T == [2, 3]).all()


def test_a_float64_network_computes_in_double(exported):
    model = model_of("network n {\ninput x[2]\noutput y[2] = (x + 1e9) - 1e9\n}", "float64")
    assert exported(model)([[0.25, -3]]).tolist() == [[0.25, -3]]


@pytest.mark.parametrize(
    "name", ["links_0", "links_1", "fields", "thresholds", "broadcasting", "competing", "unit_by_unit"]
)
def test_onnxruntime_has_every_operator_of_a_float64_network(name, tmp_path):
    model = untrained(case(name), "float64")
    batch = sequences(model, 1, 4)
    found = in_onnxruntime(model, tmp_path)[1](batch if model.state.machine.wiring.memory else batch[0])
    np.testing.assert_allclose(found.ravel(), streamed(model, batch).ravel(), rtol=1e-7, atol=1e-12)


def test_a_missing_class_in_a_visible_layer_is_filled_in_by_settling(tmp_path):
    model = model_of("""
        network n {
          visible v[3]: step, bias=none
          v <-> v: weights=[[0, -1, -1], [-1, 0, 1], [-1, 1, 0]], frozen
        }
        column kind: role=input, layer=v, coding=one_hot, categories=[a, b]
        column size: role=input, layer=v, unit=2
        """)
    rows = np.array([[np.nan, np.nan, 1], [np.nan, np.nan, 0]])
    np.testing.assert_array_equal(compiled(tmp_path, {"net": model})["net"].run(rows), model.predict(rows))
