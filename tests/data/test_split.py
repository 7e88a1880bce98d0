"""The test score foretells new data: a learnt row is never tested, and dated rows are tested on their latest part."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import netdsl
from netdsl import data

PLAIN = 'network n = _-4-_\ndata "t.csv": '
DELAYED = 'network n {\n input x[_]\n output y[_]\n x -> y: delay=0..1\n}\ndata "t.csv": '

pytestmark = pytest.mark.filterwarnings("ignore:.*which the training rows did not")


def rows(count, seed):
    """`name` follows a row wherever it goes, and is no input."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "name": [f"row {seed} {index}" for index in range(count)],
            "a": random.normal(size=count),
            "town": random.choice(["north", "south", "east"], count),
            "patient": random.integers(0, 60, count),
            "day": (np.datetime64("2023-01-01") + random.integers(0, 100 * (seed + 1), count)).astype(str),
            "kind": random.choice(["p", "q", "r"], count, p=[0.7, 0.2, 0.1]),
            "y": random.normal(size=count),
        }
    )


@pytest.mark.parametrize("options", ["time=none", "group=day", "time=none, split=ordered"])
def test_respelt_dates_leave_each_row_in_its_part(prepare, options):
    table = rows(200, 0)
    first = prepare(PLAIN + f"target=y, {options}", table.assign(day=pd.to_datetime(table.day).dt.strftime("%d/%m/%Y")))
    assert_array_equal(again(first, table).split.test, first.split.test)
    assert len(first.split.test) > 10


def again(prepared, table, **options):
    """Prepare a table for the network as a spec would store it."""
    network = netdsl.parse(prepared.network.to_spec())
    network.steps[0].options.update(options)
    return data.prepare(network, network.steps[0], table, seed=99)


@pytest.mark.parametrize(
    "options", ["target=y, time=none", "target=kind, time=none", "target=y, group=patient", "target=kind"]
)
def test_a_learnt_row_is_never_tested_however_the_table_grows_or_is_sorted(prepare, options):
    table = rows(300, 0)
    prepared, learnt = prepare(PLAIN + options, table), set()
    for step in range(1, 6):
        learnt |= {*table["name"].iloc[prepared.split.train]}
        table = pd.concat([table.sample(frac=0.9, random_state=step), rows(80, step)]).sort_values("a")
        table = table[table.columns[::-1]].assign(a=table["a"].astype(np.float32).astype(float))
        prepared = again(prepared, table, **{"split": [0.4, 0.2, 0.4], "split_seed": 7} if step == 4 else {})
        held = table["name"].iloc[[*prepared.split.validation, *prepared.split.test]]
        assert learnt.isdisjoint(held) and 0.03 < len(prepared.split.test) / len(table) < 0.3
        assert_array_equal(data.rows_by_part(prepared.encoding, table).test, prepared.split.test)


def test_a_stored_cut_point_keeps_its_meaning(prepare):
    """Saved models hold cut points, so the hash may never change."""
    table = {"a": np.arange(12) / 4 - 1, "w": ["ü", "b", None] * 4, "y": [np.nan, *np.arange(11) ** 2 / 7]}
    prepared = prepare(PLAIN + "target=y", table)
    assert (prepared.encoding.split.test_from, prepared.split.test.tolist()) == ((0.8740408672661064,), [5, 9])


def test_cases_that_recur_keep_their_parts_as_more_come(prepare):
    table = pd.DataFrame({"a": [0, 0, 1, 1] * 50, "b": [0, 1, 0, 1] * 50, "y": [0, 1, 1, 0] * 50})
    first = prepare(PLAIN + "target=y", table)
    shuffled = table.sample(frac=1, random_state=0)
    assert sorted(shuffled.index[again(first, shuffled).split.test] % 4) == sorted(first.split.test % 4)


def test_a_model_that_has_learnt_every_row_has_no_test_part(prepare):
    table = rows(100, 0).drop(columns="day")
    later = again(prepare(PLAIN + "target=y, split=none", table), table, split=[0.8, 0.2])
    assert later.test is None and "may have learnt any of these rows" in later.choices[-1]


def test_one_new_row_is_always_learnt(prepare):
    first, more = prepare(PLAIN + "target=y, time=none", rows(100, 0)), rows(20, 1)
    assert all(len(again(first, more[index : index + 1]).train) == 1 for index in range(20))


def test_a_split_by_file_order_holds_only_while_the_learnt_rows_come_first(prepare):
    table = rows(100, 0)
    first = prepare(PLAIN + "target=y, split=ordered", table)
    assert again(first, pd.concat([table, rows(100, 1)])).split.test.tolist() == list(range(170, 200))
    assert again(first, table.sort_values("a")).test is None


def test_a_damaged_rule_is_refused():
    with pytest.raises(netdsl.SpecError, match="incomplete"):
        data.Encoding.of(netdsl.parse("network n = 1-1\ncolumn part: role=split, by=hash"))


def test_dated_rows_are_tested_on_their_latest_days(prepare):
    table = rows(400, 0).assign(born=lambda it: (np.datetime64("1960-01-01") + it.index.to_numpy() * 9).astype(str))
    table.loc[:9, "day"] = None
    prepared = prepare(PLAIN + "target=y", table)
    train, validation, test = (table["day"][part].dropna() for part in prepared.split)
    assert train.max() < validation.min() and validation.max() < test.min() and abs(len(test) - 60) < 6
    assert {*range(10)} <= {*prepared.split.train} and "order of `day`" in prepared.choices[-1]
    assert prepare(PLAIN + "target=y, time=born", table).split.test.tolist() == list(range(340, 400))
    assert "at random" in prepare(PLAIN + "target=y, time=none", table).choices[-1]


def shops():
    days = pd.date_range("2024-01-01", periods=40).strftime("%d.%m.%Y")
    table = pd.DataFrame([(shop, day) for shop in "abcde" for day in days], columns=["shop", "day"])
    return table.assign(sales=np.random.default_rng(0).normal(size=200), week=np.tile(range(40), 5))[7:]


@pytest.mark.parametrize("time", ["day", "week"])
def test_several_series_are_all_cut_at_one_time(prepare, time):
    table = shops()
    prepared = prepare(DELAYED + "target=sales, ahead=1, sequence=shop, scale=none", table[["shop", time, "sales"]])
    latest = table[table["week"] >= 34]
    assert_array_equal(table.index[prepared.split.test], latest.index)
    # Each series is read from its start, and only its latest steps are scored.
    assert prepared.test.lengths.tolist() == [33, 40, 40, 40, 40]
    assert_array_equal(prepared.test.targets[~np.isnan(prepared.test.targets)], latest["sales"].astype(np.float32))


def test_several_series_need_their_column_named(prepare):
    with pytest.raises(netdsl.DataError, match="goes back and repeats itself(.|\n)*`sequence=`"):
        prepare(DELAYED + "target=sales, ahead=1", shops())


def test_dated_sequences_with_one_label_each_stay_whole(prepare):
    table = shops().assign(kind=lambda it: it["shop"].isin(["a", "b"]))
    prepared = prepare(DELAYED + "target=kind, sequence=shop", table)
    assert sum(table["shop"].iloc[part].nunique() for part in prepared.split) == 5


def test_the_test_score_of_dated_prices_foretells_the_next_month():
    random, day = np.random.default_rng(0), np.arange(530).repeat(3)
    x = random.normal(size=len(day))
    price = 50 + day / 6 + 4 * x + 8 * np.sin(day * 2 * np.pi / 7) + random.normal(size=len(day))
    table = pd.DataFrame({"date": (np.datetime64("2022-01-01") + day).astype(str), "x": x, "price": price})
    model = netdsl.load("_-16-_")
    model.fit(table[day < 500], target="price")
    reported = model.scores["test"]["rmse"]
    assert reported < 3 and model.evaluate(table[day >= 500])["rmse"] < 1.5 * reported


@pytest.mark.parametrize(
    "path, target, time, latest",
    [
        ("tables/hotel_rates.csv.gz", "avg_price_per_room", "arrival_date", "2017-08-01"),
        ("series/texas_housing.csv", "sales", "date", 2014.55),
    ],
)
def test_the_test_score_of_a_real_table_foretells_its_latest_rows(reference_data, path, target, time, latest):
    table, model = pd.read_csv(reference_data / path), netdsl.load("_-16-_")
    model.fit(table[table[time] < latest], target=target)
    assert 1 / 1.5 < model.evaluate(table[table[time] >= latest])["rmse"] / model.scores["test"]["rmse"] < 1.5
