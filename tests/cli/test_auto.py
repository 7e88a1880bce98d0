"""`auto`: from a table or a series to a model, and on to everything that takes an ordinary one."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from exports import compiled, in_onnxruntime
from numpy.testing import assert_allclose

import netdsl
from netdsl.sklearn import NetClassifier, NetRegressor

SMALL = {"members": 2, "width": 16}


def shops(rows=400, seed=0):
    """The price jumps at a threshold, follows the town, and is higher where the age is not known."""
    random = np.random.default_rng(seed)
    size, age, town = random.lognormal(size=rows), random.normal(size=rows), random.choice(["a", "b", "c"], rows)
    unknown = random.random(rows) < 0.2
    price = 10 + 3 * (size > 1) + 2 * (town == "b") + 3 * unknown + random.normal(0, 0.2, rows)
    return pd.DataFrame({"town": town, "size": size, "age": np.where(unknown, np.nan, age), "price": price})


def sales(months=160, seed=0):
    """It grows by 2% a month, and its season and its noise grow with it."""
    steps, noise = np.arange(months), np.random.default_rng(seed).normal(0, 0.01, months)
    season = np.array([0, 3, 1, -2, 0, 4, -3, 0, 1, -1, 2, 6])[steps % 12] / 20
    dates = pd.date_range("2000-01-01", periods=months, freq="MS").strftime("%Y-%m-%d")
    return pd.DataFrame({"date": dates, "value": 50 * np.exp(0.02 * steps + season + noise)})


def trained(table, settings=None, **options):
    model = netdsl.load("auto", set=settings)
    model.fit(table, **options)
    return model


@pytest.fixture(scope="module")
def pricer():
    return trained(shops(), SMALL, target="price", rate=0.01)


@pytest.fixture(scope="module")
def forecaster():
    return trained(sales()[:148], target="value", ahead=1)


def test_a_table_is_learnt_with_its_thresholds_categories_and_gaps(pricer):
    new = shops(seed=1)
    assert pricer.evaluate(new)["r2"] > 0.9
    bounds = pricer.answers(new, interval=0.9)
    assert 0.8 < new["price"].between(bounds["price.low"], bounds["price.high"]).mean() < 0.98
    assert pricer.layer("first").shape == (2, 16) and pricer.histories[-1].options["rate"] == 0.01


def test_the_design_sees_the_same_training_rows_as_the_network(pricer):
    plain = netdsl.load("_-_")
    plain.fit(shops(), method="least_squares", target="price")
    assert_allclose(*(np.sort(each.state.parts["test"].targets, axis=0) for each in (pricer, plain)))


def test_the_result_is_an_ordinary_spec(pricer, cli):
    pricer.save("price.safetensors")
    cli("export", "price.safetensors", "-o", "price.net")
    with open("price.net") as file:
        assert "output y = ensemble(second, 1, linear)" in file.read()
    assert_allclose(netdsl.load("price.net").predict(shops(20)), pricer.predict(shops(20)), rtol=1e-5)
    assert "<svg" in pricer.draw().svg()


def test_a_table_model_runs_in_c_and_onnx(pricer, tmp_path):
    new = shops(20, seed=1)
    vectors = np.column_stack([new["size"], new["age"], *(new["town"] == town for town in "abc")])
    assert_allclose(in_onnxruntime(pricer, tmp_path)[1](vectors).ravel(), pricer.predict(new), rtol=1e-4)
    assert_allclose(compiled(tmp_path, {"auto": pricer})["auto"].run(vectors).ravel(), pricer.predict(new), rtol=1e-4)


def test_a_spec_may_say_auto_and_set_its_sizes(cli):
    text = 'let members = 2\nlet width = 8\nnetwork birds = auto\ndata "penguins.csv": target=species, ignore=[year]\n'
    assert netdsl.parse(netdsl.parse(text).to_spec()).to_spec() == netdsl.parse(text).to_spec()
    with open("birds.net", "w") as file:
        file.write(text + "train: rate=0.01\nexpect test.accuracy > 0.95\n")
    cli("test", "birds.net")
    with pytest.raises(netdsl.Error, match="nothing can be added"):
        netdsl.Model(netdsl.parse("network n = auto\nhidden h\nx -> h -> y")).fit(shops(), target="price")


def test_arrays_and_the_estimators_take_it():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.where(X[:, 0] * X[:, 1] > 0, "same", "other")
    assert NetClassifier("auto", rate=0.01, **SMALL).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.85
    y = X.sum(axis=1)
    assert NetRegressor("auto", rate=0.01, **SMALL).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95
    model = netdsl.load("auto", set=SMALL, precision="float64")
    model.fit(X[:200], y[:200], rate=0.01)
    assert np.corrcoef(model.predict(X[200:]).ravel(), y[200:])[0, 1] > 0.97


@pytest.mark.parametrize("activation, loss", [("linear", "sse"), ("softmax(axis=-1)", "cross_entropy")])
def test_each_member_of_an_ensemble_learns_from_its_own_error(activation, loss):
    spec = f"input x[3, 4]\noutput y = ensemble(x, 2, {activation}): loss={loss}"
    model, random = netdsl.Model(netdsl.parse(spec), precision="float64", engine="numpy"), np.random.default_rng(0)
    model.parameters = random.normal(size=model.size)
    X, Y = random.normal(size=(5, 12)), np.eye(2)[[0, 1, 1, 0, 1]]

    def mean_loss(parameters):
        model.parameters = parameters
        each = model.predict(X, layer="y.each").reshape(5, 3, 2)
        if activation == "linear":
            return ((each - Y[:, None]) ** 2).sum(axis=2).mean() / 2
        return (np.log(np.exp(each).sum(axis=2)) - (each * Y[:, None]).sum(axis=2)).mean()

    start, gradient = model.parameters.copy(), model.gradient(X, Y)[1]
    slopes = [(mean_loss(start + step) - mean_loss(start - step)) / 2e-6 for step in 1e-6 * np.eye(model.size)]
    assert_allclose(gradient, slopes, atol=1e-7)


def test_an_embedding_ramps_over_its_bins():
    model = netdsl.Model(netdsl.parse("input x[2]\noutput y = embedding(x, 3, 4)"), engine="numpy")
    assert_allclose(model.predict([0.25, -9], layer="y.ramps").ravel() + 0.5, [1, 1, 0.25, 0, 0, 0, 0, 0])


def test_a_growing_season_is_forecast_with_dates_and_intervals(forecaster, cli):
    forecaster.save("sales.safetensors")
    sales()[:148].to_csv("sales.csv", index=False)
    found = pd.read_csv(io.StringIO(cli("predict", "sales.safetensors", "sales.csv", "--forecast", 12).out))
    truth = sales()[148:].reset_index()
    assert found["date"].tolist() == truth["date"].tolist()
    assert_allclose(found["value"], truth["value"], rtol=0.05)
    assert truth["value"].between(found["value.low"], found["value.high"]).sum() >= 8
    narrow = forecaster.forecast("sales.csv", 12, interval=0.5)
    assert (found["value.low"] < narrow["value.low"]).all() and (narrow["value.low"] < found["value"]).all()


def test_forecasts_are_scored_beside_the_naive_ones(forecaster):
    values, count = sales()["value"].to_numpy()[:148], forecaster.scores["test"]["examples"]
    one, horizon = forecaster.scores["test"]["forecasts"]
    for name, lag in ("last value", 1), ("seasonal naive", 12):
        assert_allclose(one[name], np.sqrt(np.mean((values[lag:] - values[:-lag])[-count:] ** 2)), rtol=1e-4)
    ends = range(148 - count, 148)
    runs = [(forecaster.forecast(sales()[:end], 12)["value"][: 148 - end], values[end : end + 12]) for end in ends]
    assert_allclose(horizon["rmse"], np.sqrt(np.mean(np.subtract(*np.hstack(runs)) ** 2)), rtol=1e-3)
    assert one["rmse"] < one["last value"] / 4 and horizon["rmse"] < horizon["seasonal naive"] / 4


def test_a_forecast_runs_in_c_and_onnx_and_is_explained(forecaster, tmp_path):
    table = sales()[:60]
    seconds = (pd.to_datetime(table["date"]) - pd.Timestamp(0)).dt.total_seconds()
    vectors, wanted = np.column_stack([table["value"], seconds, seconds]), forecaster.predict(table)
    assert_allclose(in_onnxruntime(forecaster, tmp_path)[1](vectors[None]).ravel(), wanted, rtol=1e-4)
    assert_allclose(compiled(tmp_path, {"auto": forecaster})["auto"].run(vectors).ravel(), wanted, rtol=1e-4)
    assert "logarithm" in str(forecaster.explain(vectors[:2]))


def test_a_season_is_found_without_dates_and_across_series(cli):
    random, pattern = np.random.default_rng(0), np.array([0, 5, 1, -4, 2, 0, -3])
    values = [level + np.tile(pattern, 12) + random.normal(0, 0.3, 84) for level in (10, 30, 50)]
    pd.DataFrame({"shop": np.repeat([*"abc"], 84), "day": [*range(84)] * 3, "v": np.ravel(values)}).to_csv(
        "v.csv", index=False
    )
    found = json.loads(cli("train", "auto", "v.csv", "--target", "v", "--ahead", 1, "--sequence", "shop", "--json").out)
    assert "a season of 7 steps" in found["choices"][-1] and found["test"]["rmse"] < 0.6


def test_a_saved_model_can_be_trained_further(pricer, forecaster, tmp_path):
    for model, table in (pricer, shops()), (forecaster, sales()):
        model.save(tmp_path / "model")
        again = netdsl.load(tmp_path / "model")
        again.fit(table)
        assert again.scores["test"]["rmse"] < again.scores["test"]["baseline"]["rmse"] / 3


def test_default_training_does_not_spoil_an_exported_forecast(forecaster, tmp_path):
    forecaster.export(tmp_path / "sales.net")
    again = netdsl.load(tmp_path / "sales.net")
    assert again.fit(sales()[:148]).reason == "no_gain"
    assert_allclose(again.predict(sales()[:148]), forecaster.predict(sales()[:148]), rtol=1e-5)


@pytest.mark.parametrize("seed", [3, 9])
def test_a_slight_gain_on_a_few_steps_of_a_random_walk_earns_no_correction(seed):
    model = netdsl.load("auto")
    model.fit({"v": np.cumsum(np.random.default_rng(seed).normal(size=300))}, target="v", ahead=1)
    assert model.histories[1].reason == "no_gain"


def test_gaps_in_the_dates_do_not_make_the_seasons_slip():
    gappy = sales().drop([40, 41, 90, 143, 144])
    model = trained(gappy[:-12], target="value", ahead=1)
    assert "`date` skips 5 steps" in "".join(model.choices)
    with pytest.warns(netdsl.Warning, match="`date` skips 5 steps"):
        forecast = model.forecast(gappy[:-12], 12)
    assert_allclose(forecast["value"], gappy["value"][-12:], rtol=0.1)


@pytest.mark.parametrize("options", [{}, {"ahead": 1}])
def test_ten_rows_give_a_model(options):
    model = netdsl.load("auto", engine="numpy", set={"width": 4})
    model.fit(table := shops(10), target="price", epochs=3, **options)
    assert (abs(model.predict(table) - 13) < 15).all()


@pytest.mark.parametrize(
    "table, options, message",
    [
        (shops().assign(price="low"), {}, "has 1 class"),
        (shops().assign(price=2.5), {}, "the same value in every training row"),
        (shops().assign(price=2.5), {"ahead": 1}, "the same value in every training row"),
        (shops(), {"task": "none"}, "needs a target"),
    ],
)
def test_what_cannot_be_learnt_is_refused(table, options, message):
    with pytest.raises(netdsl.Error, match=message):
        trained(table, target="price", **options)


def test_the_summary_gives_the_delays_as_ranges():
    model = trained(sales(), {"lags": [0, 1, 2, 5, 11, 12]}, target="value", ahead=1, epochs=1)
    assert any(choice.endswith("at the delays 0 to 2, 5, 11 to 12.") for choice in model.choices)
