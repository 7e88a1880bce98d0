import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netdsl

TRAINING = "--method", "adam", "--rate", "0.03", "--epochs", "15"


def houses(rows, seed):
    """The noise is skewed, and the price lies far from zero, so that no normal formula would do."""
    random = np.random.default_rng(seed)
    area, age = random.uniform(40, 140, rows).round(1), random.uniform(0, 50, rows).round(1)
    price = 5000 + 3 * area - age + random.exponential(20, rows)
    return pd.DataFrame({"area": area, "age": age, "price": price.round(2)})


def graded(frame):
    return frame.assign(price=pd.cut(frame.price, [0, 5220, 5300, 9999], labels=["cheap", "fair", "dear"]).astype(str))


def train(cli, frame, *words, net="_-4-_"):
    frame.to_csv("t.csv", index=False)
    return cli("train", net, "t.csv", "--target", "price", "-o", "m", *TRAINING, *words)


def predicted(cli, frame, *words):
    frame.to_csv("new.csv", index=False)
    outcome = cli("predict", "m", "new.csv", *words)
    return pd.read_csv(io.StringIO(outcome.out), dtype=str, keep_default_na=False), outcome.err


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_an_interval_covers_its_share_of_new_rows(cli, level):
    train(cli, houses(4000, 0))
    new = houses(3000, 1)
    found = predicted(cli, new, "--interval", level)[0].astype(float)
    assert new.price.between(found["price.low"], found["price.high"]).mean() == pytest.approx(level, abs=0.06)
    answers = netdsl.load("m", precision="float64").answers(new, interval=level)
    assert np.allclose(answers["price.high"], found["price.high"])


def test_classes_get_a_set_that_holds_the_truth(cli):
    train(cli, graded(houses(4000, 0)))
    new = graded(houses(3000, 1))
    found = predicted(cli, new, "--interval", 0.97)[0]
    sets = found["price.set"].str.split("|")
    assert np.mean([truth in each for truth, each in zip(new.price, sets, strict=True)]) == pytest.approx(
        0.97, abs=0.02
    )
    assert all(label in each for label, each in zip(found.price, sets, strict=True)) and sets.map(len).mean() < 1.6


def test_an_interval_that_nothing_supports_is_refused(cli):
    train(cli, houses(100, 0))
    assert "needs 99 held-out rows" in cli("predict", "m", "t.csv", "--interval", 0.99, status=1).err
    cli("predict", "m", "t.csv", "--interval", 90, status=2)
    model = netdsl.load("m")
    assert "price.low" in model.answers("t.csv", interval=0.5)
    model.parameters[0] += 1
    with pytest.raises(netdsl.DataError, match="these weights"):
        model.answers("t.csv", interval=0.5)


def test_columns_are_kept_as_they_were_written(cli):
    train(cli, houses(100, 0))
    new = houses(3, 1).assign(
        id=["12345678901234567891", "007", ""], version=["1.10", "1.1", "2"], who=["a,b", "c", "d"]
    )
    found = predicted(cli, new, "--keep", "id,version", "--keep", "who", "--keep", "price")[0]
    assert list(found) == ["id", "version", "who", "price.given", "price"]
    assert found[["id", "version", "who"]].values.tolist() == new[["id", "version", "who"]].values.tolist()
    assert found["price.given"].astype(float).tolist() == new.price.tolist()
    assert "did you mean `who`" in cli("predict", "m", "new.csv", "--keep", "whom", status=1).err
    ids = [f"123456789012345678{digit}" for digit in (1, 2, 3)]
    assert predicted(cli, new.assign(id=ids), "--keep", "id")[0]["id"].tolist() == ids
    with pytest.raises(netdsl.DataError, match="too long to copy"):
        netdsl.load("m").answers(new.assign(id=list(map(int, ids))), keep="id")


def test_blank_and_far_out_columns_are_named(cli):
    train(cli, houses(100, 0), "--scale", "none")
    new = houses(5, 1)
    assert predicted(cli, new)[1] == ""
    new.loc[3, "area"], new["age"] = 250_000, np.nan
    blank, far = sorted(predicted(cli, new)[1].splitlines())
    assert "`age`" in blank and "wholly blank" in blank
    assert "`area`" in far and "250000, in line 5" in far
    with warnings.catch_warnings(action="error"):
        netdsl.load("m").predict({"area": 150, "age": None})


@pytest.mark.parametrize("words", [(), ("--ahead", 1), ("--ordered",)])
def test_the_table_that_was_learned_is_scored_by_part(cli, words):
    trained = train(cli, houses(200, 0), "--json", *words).json
    parts = cli("eval", "m", "t.csv", "--json").json["parts"]
    for part in "train", "validation", "test":
        assert parts[part]["examples"] == trained[part]["examples"]
        assert parts[part]["rmse"] == pytest.approx(trained[part]["rmse"], rel=0.02)
    assert "parts" not in netdsl.load("m").evaluate(houses(200, 1))


def test_a_learned_table_is_known_when_sorted_and_grown(cli):
    train(cli, houses(200, 0))
    pd.concat([houses(200, 0), houses(100, 1)]).sort_values("age").to_csv("grown.csv", index=False)
    outcome = cli("eval", "m", "grown.csv")
    assert "was trained on this" in outcome.err and "\ntest " in outcome.out
    cli("report", "m", "grown.csv", "-o", "m.html")
    assert all(f">{part}</t" in Path("m.html").read_text() for part in ("training", "validation", "test"))


def test_a_wide_network_that_does_well_gets_no_advice(cli):
    assert train(cli, houses(100, 0), "--json", net="_-64-_").json["advice"] == []


def test_too_few_rows_are_named_when_held_out_rows_go_badly(cli):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 21))).add_prefix("c").rename(columns={"c0": "price"})
    assert "too few" in train(cli, noise, "--split", "0.5,0.5", "--epochs", 200, net="_-32-_").out
    assert "none were held out" in train(cli, noise, "--split", "none", net="_-32-_").out


@pytest.mark.parametrize(("outliers", "is_flattered"), [([5, 60], True), ([5, 60, 190], False)])
def test_a_test_part_that_has_missed_the_outliers_is_pointed_out(cli, outliers, is_flattered):
    frame = houses(200, 0)
    frame.loc[outliers, "price"] += 2000
    advice = train(cli, frame, "--split", "ordered", "--json").json["advice"]
    assert any("very large errors in `price`" in each for each in advice) == is_flattered


def test_a_good_ranking_of_a_rare_class_is_not_called_a_failure(cli):
    frame = houses(4000, 0)
    rare = np.random.default_rng(1).random(4000) < 0.2 * (frame.area > 110)
    (advice,) = train(cli, frame.assign(price=np.where(rare, "yes", "no")), "--json").json["advice"]
    assert "AUC" in advice and "threshold" in advice
    assert "auc" in cli("eval", "m", "t.csv").out


def test_a_learnt_table_is_known_however_its_dates_are_spelled(cli):
    frame = houses(100, 0).assign(day=pd.date_range("2024-01-01", periods=100))
    train(cli, frame, "--epochs", 2)
    frame.to_csv("saved_again.csv", index=False, date_format="%d.%m.%Y")
    assert "test" in cli("eval", "m", "saved_again.csv", "--json").json["parts"]


def test_a_forecast_that_a_naive_one_beats_is_pointed_out(cli):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"price": np.tile(random.normal(size=12), 15) + random.normal(0, 0.01, 180)})
    with open("short.net", "w") as spec:
        spec.write("input x[_]\noutput y\nx -> y: delay=0..1\n")
    advice = train(cli, frame, "--ahead", 1, "--season", 12, "--json", net="short.net").json["advice"]
    assert any("worse than the seasonal naive" in each for each in advice)
