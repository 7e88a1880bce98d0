"""A forecast's table gets a row for each time that it skips."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netdsl

pytestmark = pytest.mark.filterwarnings("ignore::netdsl.Warning")
STEPS, SKIPPED = 90, [20, 33, 34, 35, 61, 85]
SPEC = "input x[_]\noutput y[_]: linear\nx -> y: delay=[0, 1, 2, 3, 4]"


def dates(freq, form="%Y-%m-%d %H:%M"):
    return pd.date_range("2021-03-01", periods=STEPS, freq=freq).strftime(form)


def series(times):
    return pd.DataFrame({"time": times, "value": np.resize([3.5, 9.5, 1.5, 4.5, 7.5], len(times))})


def trained(table, **options):
    model = netdsl.Model(netdsl.parse(SPEC), engine="numpy")
    model.fit(table, method="least_squares", target="value", inputs=["value"], ahead=1, **options)
    return model


@pytest.mark.parametrize(
    "times",
    [
        *map(
            dates, ["MS", "ME", "QS", "W", "B", "h", pd.offsets.CustomBusinessDay(weekmask="Tue Wed Thu Fri Sat Sun")]
        ),
        dates("D", "%d/%m/%Y"),
        dates("D", "%Y%m%d").astype(int),
        1900 + np.arange(STEPS) / 4,
    ],
    ids=lambda times: str(times[1]),
)
def test_a_skipped_time_is_the_same_as_an_empty_cell(times):
    direction = -1 if "/" in str(times[0]) else 1  # one file has its newest row first
    whole = series(times)
    blank, gappy = whole.assign(value=whole["value"].drop(SKIPPED)), whole.drop(SKIPPED)[::direction]
    expected, model = trained(blank), trained(gappy)
    assert "skips 6 steps" in "".join(model.choices) and "skips" not in "".join(expected.choices)
    assert model.scores["test"]["rmse"] == pytest.approx(expected.scores["test"]["rmse"])
    assert_allclose(model.predict(gappy), expected.predict(blank)[gappy.index], rtol=1e-5)
    assert model.evaluate(gappy)["rmse"] == pytest.approx(expected.evaluate(blank)["rmse"])
    ours, theirs = model.forecast(gappy, 3), expected.forecast(blank, 3)
    assert_allclose(ours["value"], theirs["value"], rtol=1e-5)
    assert list(ours["time"]) == list(theirs["time"])


def test_each_of_several_series_is_filled():
    table = pd.concat([series(dates("D")).drop(SKIPPED[at::2]).assign(shop=shop) for at, shop in enumerate("ab")])
    model = trained(table := table.sort_values("time"), sequence="shop")
    assert "skips 6 steps" in "".join(model.choices) and len(model.predict(table)) == len(table)


def test_a_saved_model_knows_its_step(tmp_path):
    whole = series(dates("B"))
    trained(whole, warmup=4).save(tmp_path / "model.safetensors")
    model = netdsl.load(tmp_path / "model.safetensors", engine="numpy")
    assert_allclose(model.forecast(whole[:12].drop([8, 9]), 5)["value"], whole["value"][12:17], rtol=1e-3)
    with pytest.raises(netdsl.Error, match="skips .* steps after this row.*row 1 of"):
        model.predict(series(["2021-03-01", "2021-03-02", "2921-03-03"]))


def test_added_rows_are_not_blamed_on_the_file():
    table = series(dates("D")).assign(offer=np.resize(["yes", "no"], STEPS))
    model = netdsl.Model(netdsl.parse(SPEC), engine="numpy")
    model.fit(table, method="least_squares", target="value", ahead=1)
    with pytest.warns(netdsl.Warning) as caught:
        model.forecast(table, 3)
    assert [str(each.message)[:21] for each in caught] == ["the future of `offer`"]


def test_irregular_times_are_left_as_they_are():
    model = trained(series(np.random.default_rng(0).exponential(size=STEPS).cumsum()))
    assert "`time` has no regular step" in "".join(model.choices)
