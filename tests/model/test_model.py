import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import netdsl
from netdsl.files import shipped

SPECS = shipped("specs")
X = np.array([[1.0, 0], [0, 0], [0, 1], [1, 1]])
Y = np.array([[1.0], [0], [1], [0]])
ROWS = "data {\n 1 0 -> 1\n 0 0 -> 0\n 0 1 -> 1\n 1 1 -> 0\n}\n"


def model_of(text, engine="numpy", **options):
    return netdsl.Model(netdsl.parse(text), engine=engine, **options)


@pytest.fixture(scope="module")
def line():
    """A table far from zero, and a model that has learnt it."""
    frame = pd.DataFrame({"a": np.linspace(17_000, 17_100, 40), "b": np.tile([0.001, 0.003], 20)})
    frame["c"] = 3 * frame.a + 10_000 * frame.b
    model = netdsl.load("_-_")
    model.fit(frame, target="c", method="rprop", epochs=300)
    return frame, model


def test_one_vector_gives_one_vector_in_any_form(engine):
    model = netdsl.load(SPECS / "xor_by_hand.net", engine=engine)
    for row in [1, 0], (1, 0), np.array([1, 0]), np.array([1.0, 9, 0])[::2], np.array([True, False]):
        assert model.predict(row) == pytest.approx([0.925513], abs=1e-6)
    first = model.predict(X[0])
    model.predict(X[1])
    assert first == pytest.approx([0.925513], abs=1e-6), "an answer must not be a view of the engine's buffer"
    assert model.predict(X[:0]).shape == (0, 1)


@pytest.mark.parametrize("row", [[1, 0, 0], np.array([np.nan, 0]), ["a", "b"], [[1, 0], [1]], np.array([np.inf, 0])])
def test_a_wrong_input_is_refused(row):
    with pytest.raises(netdsl.DataError):
        netdsl.load("2-1", engine="numpy").predict(row)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: netdsl.Model("2-1"), "takes a Network"),
        (lambda: netdsl.load("2-1", engine="nativ"), "did you mean `native`"),
        (lambda: netdsl.load("2-1", precision="float16"), "`precision`"),
        (lambda: netdsl.load("2-1", seed=-1), "`seed`"),
        (lambda: netdsl.load("_-1").predict([1]), "takes its size from data"),
        (lambda: netdsl.load("2-1").fit(), "no data"),
        (lambda: netdsl.load("2-1").fit(X, Y, epoch=1), "did you mean `epochs`"),
        (lambda: netdsl.load("2-1").fit(X, Y, split="none"), "is for tables"),
        (lambda: netdsl.load("2-1").fit(X, Y, validation=X), "pair of arrays"),
        (lambda: netdsl.load("2-1").weights("x", "h"), "no link `x -> h`"),
        (lambda: netdsl.load("2-1").bias("x"), "no bias"),
        (lambda: netdsl.load("2-1").predict(X, layer="h"), "no layer is named `h`"),
        (lambda: netdsl.load("1000000-1000000"), "half"),
    ],
)
def test_a_wrong_call_says_why(call, message):
    with pytest.raises(netdsl.Error, match=message):
        call()


def test_parameters_are_live_and_weights_are_copies(engine):
    model = netdsl.load("2-1", engine=engine)
    view = model.parameters
    view[:] = 0
    model.weights("x", "y")[:] = 5
    assert model.predict(X[0]) == 0.5
    model.fit(X, Y, method="sgd", epochs=1, batch=1)
    assert view.any() and np.array_equal(view, model.parameters)
    model.parameters -= view.copy()
    assert model.predict(X).ravel().tolist() == [0.5] * 4


def test_weights_are_found_by_name_delay_and_selection():
    model = model_of("""
    network n {
      input x[2]
      hidden h[3]
      output y[2]
      x -> h: name=enc, weights=[[1, 2], [3, 4], [5, 6]]
      h -> y: tie=enc, transposed
      y -> y: delay=1, weights=7
      y -> y: delay=2, weights=8
      h[0] -> h[1]: weights=9
      h[1] -> h[2]: weights=10
    }""")
    assert model.weights("enc").tolist() == model.weights("h", "y").T.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert model.weights("y", "y", delay=2).tolist() == [[8, 8], [8, 8]]
    assert model.weights("h[1]", "h[2]").item() == 10
    with pytest.raises(netdsl.SpecError, match="2 links"):
        model.weights("y", "y")


def test_the_network_holds_todays_weights_seed_and_precision():
    model = netdsl.load("2-3-1", seed=7, precision="float64", engine="numpy")
    model.fit(X, Y, epochs=3)
    again = model_of(model.network.to_spec())
    assert (again.seed, again.precision) == (7, "float64")
    assert np.array_equal(again.predict(X), model.predict(X))
    model.network.set("h1", "off")
    assert np.array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_trains_on_alone_and_alike(duplicate, engine):
    model, options = netdsl.load("2-3-1", engine=engine), {"method": "adam", "epochs": 3, "batch": 1}
    model.fit(X, Y, **options)
    before, twin = model.predict(X), duplicate(model)
    twin.fit(X, Y, **options)
    assert np.array_equal(model.predict(X), before) and not np.array_equal(twin.predict(X), before)
    model.fit(X, Y, **options)
    assert np.array_equal(twin.parameters, model.parameters)


@pytest.mark.parametrize("activation", ["winner", "nearest"])
def test_many_rows_are_answered_as_each_is_alone(activation, engine):
    model = model_of(f"network n = 3-16: output={activation}", engine)
    rows = np.random.default_rng(0).normal(size=(50, 3))
    assert model.predict(rows).tolist() == [model.predict(row).tolist() for row in rows]


def test_eight_threads_share_one_model():
    model, rows = netdsl.load("5-20-2"), np.random.default_rng(0).normal(size=(400, 5))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(model.predict, rows))
    np.testing.assert_allclose(answers, model.predict(rows), atol=1e-6)


def test_statements_run_in_order_and_set_keeps_the_weights():
    model = model_of(f"network n = 2-2-1\n{ROWS}train sgd: epochs=2\nset x -> h1: frozen\ntrain adam: epochs=3")
    first_only = model_of(f"network n = 2-2-1\n{ROWS}train sgd: epochs=2")
    model.fit(), first_only.fit()
    assert [(history.method, history.epochs) for history in model.histories] == [("sgd", 2), ("adam", 3)]
    assert np.array_equal(model.weights("x", "h1"), first_only.weights("x", "h1"))
    assert not np.array_equal(model.weights("h1", "y"), first_only.weights("h1", "y"))


@pytest.mark.parametrize(
    ("statements", "arguments", "runs"),
    [
        ("train sgd: epochs=2, rate=0.25", {"epochs": 3}, [("sgd", 3, True)]),
        ("train sgd: epochs=2, rate=0.25", {"method": "adam"}, [("adam", 2, False)]),
        ("train sgd: epochs=2\ntrain adam: epochs=4", {"rate": 0.25}, [("sgd", 2, True), ("adam", 4, True)]),
        ("train sgd: epochs=2\ntrain adam: epochs=4", {"method": "adam"}, [("adam", 4, False)]),
        ("train sgd: epochs=2\ntrain adam: epochs=4", {"method": "rprop", "epochs": 1}, [("rprop", 1, False)]),
    ],
)
def test_an_argument_beats_the_spec(statements, arguments, runs):
    model = model_of(f"network n = 2-1\n{statements}")
    model.fit(X, Y, **arguments)
    assert [(run.method, run.epochs, run.options.get("rate") == 0.25) for run in model.histories] == runs


def test_a_table_is_answered_in_its_own_units(line):
    frame, model = line
    assert model.predict(frame) == pytest.approx(frame.c.to_numpy(), abs=0.5)
    assert model.predict(frame[["b", "a"]]) == pytest.approx(frame.c.to_numpy(), abs=0.5)
    assert model.scores["test"]["rmse"] < 0.5 < model.scores["test"]["baseline"]["rmse"]


def test_arrays_are_scaled_as_the_table_was(line):
    frame, model = line
    rows, wanted = frame[["a", "b"]].to_numpy(), model.predict(frame)
    assert model.predict(rows).ravel() == pytest.approx(wanted, abs=0.01)
    assert [*model.predict(rows[3]), *model.stream().step(rows[3])] == pytest.approx([wanted[3]] * 2)
    assert model.evaluate(rows, frame.c.to_numpy())["rmse"] == pytest.approx(model.evaluate(frame)["rmse"], abs=0.01)
    assert netdsl.Model(model.network, engine="numpy").predict(frame) == pytest.approx(wanted, abs=0.01)


def test_one_row_is_scaled_as_many_are_whatever_its_columns_need():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 4)) * [1000, 1, 3, 0.01] + [1.7e9, 0, 50, 0]
    X[:, 1], X[0, 2] = X[:, 1] > 0, 1e6  # a timestamp, a bit, and a column that is clipped
    model = netdsl.load("4-5-_")
    model.fit(X, 300 * X[:, 1] + 1e4 * X[:, 3], epochs=3)
    wanted, stream = model.predict(X[:20]), model.stream()
    for run in model.predict, stream.step, pickle.loads(pickle.dumps(model)).predict:
        assert np.array([run(row) for row in X[:20]]) == pytest.approx(wanted, abs=1e-3)
        assert run(X[1].tolist()) == pytest.approx(wanted[1], abs=1e-3)
        for wrong in np.inf, np.nan:
            with pytest.raises(netdsl.Error, match="NaN|infinite"):
                run(np.array([1.7e9, 0, wrong, 0]))


def test_inputs_and_targets_may_come_apart():
    frame = pd.read_csv(SPECS / "penguins.csv")
    apart, together = (netdsl.load("_-_", engine="numpy") for _ in range(2))
    apart.fit(frame.drop(columns="species"), frame.species, epochs=2)
    together.fit(frame, target="species", epochs=2)
    assert apart.predict(frame).tolist() == together.predict(frame).tolist()
    assert set(apart.predict(frame)) <= set(frame.species)
    assert apart.evaluate(frame.drop(columns="species"), list(frame.species)) == together.evaluate(frame)


def test_a_forecast_is_what_feeding_back_each_prediction_gives():
    model = netdsl.load(SPECS / "sunspots.net", precision="float64", engine="numpy")
    model.fit(epochs=2)
    stream = model.stream()
    for value in pd.read_csv(SPECS / "sunspots_yearly.csv").SUNACTIVITY:
        answer = stream.step([value])
    by_hand = [answer, *(answer := stream.step(answer) for _ in range(4))]
    forecast = model.forecast(SPECS / "sunspots_yearly.csv", 5)
    assert forecast["SUNACTIVITY"] == pytest.approx(np.ravel(by_hand))
    assert forecast["steps ahead"].tolist() == [1, 2, 3, 4, 5]


def test_each_sequence_is_forecast_from_its_own_end():
    model = model_of("""
    network n {
      input x
      output y: linear, bias=1
      x -> y: weights=1
    }""")
    frame = pd.DataFrame({"who": ["b", "a"] * 4, "v": [0.5, 10, 1.5, 11, 2.5, 12, 3.5, 13]})
    model.fit(frame, target="v", inputs="v", sequence="who", ahead=2, split="none", epochs=0)
    forecast = model.forecast(frame, 3)
    assert forecast["who"].tolist() == ["b"] * 3 + ["a"] * 3
    assert forecast["v"].tolist() == [3.5, 4.5, 4.5, 13, 14, 14]


WEIGHTED = "network n {\n input x[2]\n output y: linear, bias=1\n x -> y: weights=[2, 3]\n}\n" + ROWS


@pytest.mark.parametrize(
    ("claim", "met"),
    [
        ("1 1 -> 6", True),
        ("1 1 -> 6.001", False),
        ("1 1 -> 6.001: within=0.01", True),
        ("weights(x, y) == [2, 3]", True),
        ("weights(x, y) == [3, 2]", False),
        ("weights(x, y) != [2, 4]", True),
        ("weights(x, y) > 2", False),
        ("bias(y) <= 1", True),
        ("parameters != 3", False),
        ("units(x) == 2", True),
        ("train.mae == 3", True),
        ("train.rmse < 3", False),
    ],
)
def test_expectations_are_judged(claim, met):
    assert [verdict.passed for verdict in model_of(f"{WEIGHTED}expect {claim}").test()] == [met]


@pytest.mark.parametrize("claim", ["1 1 -> 6: within=1e30", "weights(x, y) != 0", "train.rmse != 0"])
@pytest.mark.filterwarnings("ignore:an output is not finite")
def test_nan_meets_no_expectation(claim):
    model = model_of(f"{WEIGHTED}expect {claim}")
    model.parameters[0] = np.nan
    assert not model.test()[0]


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ("1 1 -> ?", "checks nothing"),
        ("test.rmse < 1", "no test part"),
        ("train.acuracy > 0", "did you mean `train.accuracy`"),
        ("weights(x, y) == [2, 3, 4]", "shape"),
        ("bias == 0", "arguments"),
        ("epochs > 0", "nothing has been trained"),
    ],
)
def test_an_expectation_that_cannot_be_judged_is_an_error_at_its_line(claim, message):
    with pytest.raises(netdsl.Error, match=message) as caught:
        model_of(f"{WEIGHTED}expect {claim}").test()
    assert caught.value.span.line == 12


def test_a_model_never_writes_over_what_it_was_made_from(tmp_path):
    spec, table, saved = tmp_path / "n.net", tmp_path / "t.csv", tmp_path / "n.safetensors"
    spec.write_text("network n = _-_  # mine")
    table.write_text("a,y\n1,0.5\n4,0.7\n")
    model = netdsl.load(spec, engine="numpy")
    model.fit(table, target="y", epochs=1)
    for write, path in (model.save, spec), (model.export, spec), (model.save, table):
        with pytest.raises(netdsl.Error, match="made from that file"):
            write(path)
    assert spec.read_text().endswith("# mine") and table.read_text().startswith("a,y")
    model.save(saved)
    netdsl.load(saved).save(saved)


def test_further_training_keeps_the_split_and_refuses_another_encoding(tmp_path):
    model, options = netdsl.load("_-_", engine="numpy"), {"target": "species", "ignore": "year", "epochs": 1}
    model.fit(SPECS / "penguins.csv", **options)
    model.save(tmp_path / "m")
    again = netdsl.load(tmp_path / "m", seed=5, engine="numpy", allow=SPECS)
    again.fit(**options, scale="standard")
    assert np.array_equal(again.state.parts["test"].inputs, model.state.parts["test"].inputs)
    for change in {"ignore": ["year", "island"]}, {"scale": "range"}, {"inputs": ["sex"]}, {"ahead": 1}:
        with pytest.raises(netdsl.DataError, match="cannot change now"):
            again.fit(**change)
    with pytest.warns(netdsl.Warning, match="does not change this model's split") as caught:
        again.fit(split=[0.5, 0.5], split_seed=9, epochs=1)
    assert np.array_equal(again.state.parts["test"].inputs, model.state.parts["test"].inputs)
    assert caught[0].filename == __file__


def test_single_rows_are_matched_by_name():
    frame = pd.read_csv(SPECS / "penguins.csv")
    model = netdsl.load("_-_", engine="numpy")
    model.fit(frame, target="body_mass_g", epochs=1)
    expected = model.predict(frame[:4])
    assert np.array_equal(model.predict(frame[:4].to_dict("records")), expected)
    for row in frame.iloc[3], frame.iloc[3][::-1].to_dict():
        assert model.predict(row) == pytest.approx(expected[3:])


def test_other_libraries_names_lead_to_ours():
    for option, remedy in ("lr", "`rate`"), ("seed", "`netdsl.load`"):
        with pytest.raises(netdsl.SpecError, match=remedy):
            netdsl.load("2-1").fit(X, Y, **{option: 1})
