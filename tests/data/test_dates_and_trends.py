"""Dates as inputs, and forecasts that carry them and follow a trend."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netdsl
from netdsl import data

PLAIN = 'network n = _-4-_\ndata "t.csv": target=y'
TAPS = "network n {\n input x[_]\n hidden h[8]: tanh\n output y[_]: linear\n x -> h: delay=0..12\n h -> y\n}"


def dated(times):
    return pd.DataFrame({"when": times, "y": np.sin(np.arange(len(times)))})


@pytest.mark.parametrize(
    "frequency, count, calendar",
    [
        ("h", 60, ("trend", "day")),
        ("D", 60, ("trend", "week")),
        ("D", 600, ("trend", "year", "week")),
        ("MS", 40, ("trend", "year")),
        ("YS", 20, ("trend",)),
    ],
)
def test_a_date_gives_the_cycles_that_the_rows_can_show(prepare, frequency, count, calendar):
    prepared = prepare(PLAIN, dated(pd.date_range("2001-01-01", periods=count, freq=frequency)))
    assert prepared.encoding.inputs[0].calendar == calendar


def test_calendar_inputs_agree_with_the_calendar_and_keep_the_order_of_day_and_month(prepare):
    days = pd.date_range("2020-01-01", periods=1200)
    prepared = prepare(PLAIN + ", split=none", dated(days.strftime("%d/%m/%Y")), dtype="float64")
    trend, *cycles = prepared.train.inputs.T
    assert_allclose(trend, (np.arange(1200) - 599.5) / np.arange(1200).std(), atol=1e-9)
    angles = 2 * np.pi * (days.day_of_year - 1) / 365.25, 2 * np.pi * (days.day_of_week - 3) / 7  # from a Thursday
    assert_allclose(cycles, [wave(angle) for angle in angles for wave in (np.sin, np.cos)], atol=0.02)
    stored = data.Encoding.of(netdsl.parse(prepared.network.to_spec()))
    inputs = stored.encode({"when": ["02/01/2020", None]}, "float64")[0].inputs
    assert_allclose(inputs[0], prepared.train.inputs[1])
    assert inputs[1, 0] == 0


def test_a_layer_whose_size_has_no_room_for_a_date_goes_without(prepare):
    table = dated(pd.date_range("2020-01-01", periods=50)).assign(x=np.cos(np.arange(50)))
    prepared = prepare(PLAIN.replace("_-4", "1-4"), table)
    assert [coding.name for coding in prepared.encoding.inputs] == ["x"] and prepared.split.test[-1] == 49


def monthly():
    month = np.arange(168)
    value = 100 + 2 * month + 15 * np.sin(month * np.pi / 6)
    return pd.DataFrame({"date": pd.date_range("2010-01-01", periods=168, freq="MS").astype(str), "value": value})


@pytest.fixture(scope="module")
def forecaster():
    model = netdsl.Model(netdsl.parse(TAPS))
    model.fit(monthly()[:156].sample(frac=1, random_state=0), target="value", ahead=1)
    return model


def test_a_shuffled_series_that_trends_is_forecast_beyond_its_range(forecaster, tmp_path):
    assert "the oldest first" in forecaster.choices[0]
    assert forecaster.scores["test"]["rmse"] < forecaster.scores["test"]["baseline"]["rmse"] / 3
    forecaster.save(tmp_path / "m")
    with pytest.warns(netdsl.Warning, match="the oldest first"):
        forecast = netdsl.load(tmp_path / "m").forecast(monthly()[155::-1], 12)
    assert forecast["date"].tolist() == monthly()["date"][156:].tolist()
    assert_allclose(forecast["value"], monthly()["value"][156:], atol=6)


@pytest.mark.parametrize("frequency", ["D", "B", "W", "MS", "ME", "QE", "YS", "15min"])
def test_a_forecast_goes_on_as_the_dates_do(forecaster, frequency):
    times = pd.date_range("2019-12-20", periods=27, freq=frequency)
    forecast = forecaster.forecast({"date": times[:20], "value": 100 + np.arange(20.0)}, 7)
    assert pd.to_datetime(forecast["date"]).tolist() == times[20:].tolist()


def test_each_series_goes_on_from_its_own_last_year():
    years = [*range(2000, 2020), *range(2000, 2015)]
    table = {"town": ["a"] * 20 + ["b"] * 15, "year": years, "v": np.sin(np.arange(35))}
    model = netdsl.load("_-2-_")
    model.fit(table, method="adam", epochs=1, target="v", ahead=1, sequence="town")
    assert model.forecast(table, 2)["year"].tolist() == [2020, 2021, 2015, 2016]


def test_only_a_level_that_drifts_is_linked_to_the_output(prepare):
    spec, steps = TAPS + '\ndata "t.csv": target=v, ahead=1', np.arange(400)
    cycle, walk = np.sin(steps / 2), np.random.default_rng(0).normal(size=400).cumsum()
    links = [
        len(prepare(spec + option, {"v": values}).network.links)
        for values, option in [(cycle, ""), (walk, ""), (walk, ", trend=false"), (cycle, ", trend=true")]
    ]
    assert links == [2, 3, 2, 3]


def test_a_network_of_stated_sizes_is_linked_too_and_can_be_solved_exactly():
    model = netdsl.Model(netdsl.parse("network n {\n input x\n output y: linear\n x -> y: delay=0..2\n}"))
    model.fit(monthly(), method="least_squares", target="value", ahead=1, warmup=2)
    assert len(model.network.links) == 2 and model.scores["test"]["rmse"] < 0.01


def test_the_last_value_stands_in_for_a_gap_while_training(prepare):
    table = {"v": [1.5, 2.5, None, None, 9.5, 7.5]}
    train = prepare(TAPS + '\ndata "t.csv": target=v, ahead=1, scale=none', table).train
    assert train.inputs[:, 0].tolist() == train.previous[:, 0].tolist() == [1.5, 2.5, 2.5, 2.5, 9.5, 7.5]
    assert np.isnan(train.targets[1:3]).all()


@pytest.mark.parametrize("name", ["air_passengers", "drug_sales", "chicago_riders"])
def test_real_series_are_forecast_better_than_by_their_last_value(reference_data, name):
    model = netdsl.Model(netdsl.parse(TAPS))
    model.fit(reference_data / "series" / f"{name}.csv", target="value", ahead=1)
    assert model.scores["test"]["rmse"] < model.scores["test"]["baseline"]["rmse"]


def test_part_of_a_year_is_a_season_unless_the_target_follows_a_line(prepare):
    days, steps = pd.date_range("2020-01-01", periods=400), np.arange(400)
    season = prepare(PLAIN, {"when": days, "serial": 43831.5 + steps, "y": np.cos(steps / 45)})
    assert [coding.calendar for coding in season.encoding.inputs] == [("year", "week")]
    assert "Left out `serial`: it repeats `when`." in season.choices and len(season.network.links) == 2
    rising = prepare(PLAIN, {"when": days, "y": steps / 45 + np.cos(steps)})
    assert rising.encoding.inputs[0].calendar == ("trend", "year", "week") and len(rising.network.links) == 3
    both = prepare(PLAIN + ", split=none", {"when": days[:350], "y": (steps / 6 + 30 * np.sin(steps / 58.1))[:350]})
    assert "trend" in both.encoding.inputs[0].calendar


def test_a_date_that_can_teach_nothing_is_no_input(prepare):
    table = dated(pd.date_range("2020-01-01", periods=50)).assign(x=np.cos(np.arange(50)))
    one_day = prepare(PLAIN, table.assign(when="2020-01-01"))
    no_target = prepare(PLAIN.replace("target=y", "task=reconstruction"), table)
    assert all("when" not in [coding.name for coding in it.encoding.inputs] for it in (one_day, no_target))


def test_dates_written_as_numbers_stay_dates_in_a_short_table():
    table, model = monthly().assign(date=lambda it: it["date"].str.replace("-", "").astype(int)), netdsl.load("_-2-_")
    model.fit(table, method="adam", epochs=1, target="value", ahead=1)
    assert model.forecast(table[-2:], 2)["date"].tolist() == ["2024-01-01", "2024-02-01"]


def test_a_method_that_adds_units_gets_the_network_as_it_was_written():
    model = netdsl.load("_-_")
    model.fit(monthly(), method="cascade", epochs=2, target="value", ahead=1)
    assert "drifts" not in "".join(model.choices)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_walk_is_forecast_as_well_as_by_its_last_value(seed):
    model = netdsl.load("_-16-_")
    model.fit({"v": np.random.default_rng(seed).normal(size=400).cumsum()}, target="v", ahead=1)
    assert model.scores["test"]["rmse"] < 1.05 * model.scores["test"]["baseline"]["rmse"]


def test_other_inputs_that_drift_are_read_by_their_change():
    orders, noise = np.random.default_rng(0).normal(1, 1, (2, 400))
    table = {"orders": orders.cumsum(), "sales": np.append(0, orders.cumsum()[:-1]), "other": noise.cumsum()}
    model = netdsl.load("_-16-_")
    model.fit(table, target="sales", ahead=1)
    assert model.scores["test"]["rmse"] < model.scores["test"]["baseline"]["rmse"] / 4


def test_a_logarithm_gives_back_any_later_value(prepare):
    prepared = prepare(PLAIN + ", log=[x, y], split=none", {"x": 10.0 ** np.arange(12), "y": 1.5 ** np.arange(12)})
    assert_allclose(np.diff(prepared.train.inputs[:, 0], 2), 0, atol=0.01)
    later = np.array([[-3.0], [0], [1e9]])
    assert_allclose(prepared.encoding.output_values(prepared.encoding.target_units(later)), later, atol=1e-9)
