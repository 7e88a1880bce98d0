import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netdsl
from netdsl import data

DELAYED = 'network n {\n input x[_]\n output y[_]\n x -> y: delay=0..1\n}\ndata "t.csv": '
SQUARES = pd.DataFrame({"v": np.arange(20.0) ** 2 + 0.5})


def test_ahead_pairs_rows_with_later_targets_and_each_part_scores_only_its_own(prepare):
    prepared = prepare(DELAYED + "target=v, ahead=2, warmup=1, scale=none", SQUARES)
    v = SQUARES["v"].to_numpy()
    for part, first, end in (prepared.train, 3, 14), (prepared.validation, 14, 17), (prepared.test, 17, 20):
        assert part.lengths.tolist() == [end]
        assert_array_equal(part.inputs[:, 0], v[:end])
        assert_array_equal(part.targets[:, 0], [np.nan] * (first - 2) + [*v[first:end]] + [np.nan] * 2)


def test_ahead_without_delays_gives_separate_rows_in_order(prepare):
    prepared = prepare('network n = _-_\ndata "t.csv": target=v, ahead=1, scale=none', SQUARES)
    assert prepared.test.lengths is None
    assert_array_equal(prepared.test.inputs[:, 0], SQUARES["v"][16:19])
    assert_array_equal(prepared.test.targets[:, 0], SQUARES["v"][17:])


def test_the_baseline_of_a_forecast_is_the_last_value(prepare):
    prepared = prepare(DELAYED + "target=v, ahead=1", SQUARES)
    scores = data.scores(prepared.encoding, np.zeros_like(prepared.test.targets), prepared.test)
    assert scores["baseline"] == {
        "name": "last value",
        "rmse": pytest.approx(np.sqrt(np.mean(np.square([33, 35, 37])))),
    }
    assert scores["examples"] == 3


def test_interleaved_uneven_sequences_are_gathered_and_put_back(prepare):
    frame = pd.DataFrame({"who": list("babbaab"), "step": [0, 0, 1, 2, 1, 2, 3], "v": np.arange(7) + 0.5})
    prepared = prepare(DELAYED + "target=v, ahead=1, sequence=who, scale=none", frame)
    assert prepared.train.lengths.tolist() == [4, 3]
    assert prepared.train.inputs.tolist() == [[0.5], [2.5], [3.5], [6.5], [1.5], [4.5], [5.5]]
    assert_array_equal(prepared.train.targets[:, 0], [2.5, 3.5, 6.5, np.nan, 4.5, 5.5, np.nan])
    examples, restore = prepared.encoding.encode_read(prepared.encoding.read(frame, False), "float32", forecast=2)
    assert examples.lengths.tolist() == [6, 5]
    assert_array_equal(restore(examples.inputs)[:, 0], [*frame["v"], *[np.nan] * 4])


def test_sequences_sorted_by_class_are_dealt_whole_and_at_random(prepare):
    frame = pd.DataFrame({"take": np.arange(200) // 5, "v": np.sin(np.arange(200)), "word": ["a"] * 100 + ["b"] * 100})
    prepared = prepare(DELAYED + "target=word, sequence=take", frame)
    assert prepared.test.lengths.tolist() == [5] * 6 and prepared.test.targets.sum(axis=0).tolist() == [15, 15]


@pytest.mark.parametrize(
    "values, options",
    [
        (np.arange(30.0) * 3.5, "levels=[0.1, 0.9]"),
        (list("abc") * 10, "levels=[0.1, 0.9]"),
        ([3, 8] * 15, "categorical=v"),
    ],
)
def test_feedback_turns_an_output_into_the_input_that_it_stands_for(prepare, values, options):
    prepared = prepare(DELAYED + f"target=v, ahead=1, {options}", pd.DataFrame({"v": values}), dtype="float64")
    inputs, targets = prepared.train.inputs, prepared.train.targets
    assert len(prepared.encoding.feedback) == inputs.shape[1]
    for into, out, lag, scale, offset in prepared.encoding.feedback:
        assert_allclose(scale * targets[:-lag, out] + offset, inputs[lag:, into], atol=1e-12)


def test_a_gap_takes_the_mean_where_there_is_no_prediction_for_it_yet(prepare):
    encoding = prepare(DELAYED + "target=v, ahead=1", SQUARES).encoding
    inputs = encoding.encode(pd.DataFrame({"v": [np.nan, 5, np.nan]}))[0].inputs[:, 0]
    assert inputs[0] == 0 and np.isnan(inputs[2])


def test_folds_of_a_series_never_train_on_the_future():
    network = netdsl.parse(DELAYED + "target=v, ahead=1")
    folds = data.folds(network, network.steps[0], SQUARES, 3)
    assert len(folds) == 3
    for fold in folds:
        assert fold.train.max() < fold.validation.min() <= fold.validation.max() < fold.test.min()
        assert data.prepare(network, network.steps[0], SQUARES, split=fold).validation is not None


def test_a_series_too_short_for_its_horizon(prepare):
    with pytest.raises(netdsl.DataError, match="lower `ahead`"):
        prepare(DELAYED + "target=v, ahead=50", SQUARES)


def test_sequences_of_one_class_are_also_scored_by_their_last_answer():
    total = netdsl.Network().input("x").hidden("sum", formula="x + sum@1").output("y", formula="sum > 0")
    model, steps = netdsl.Model(total), [[[-1], [-1], [5]], [[1], [-2]], [[1], [1], [-9]], [[-1]]]
    scores = model.evaluate(steps, [[[1], [1], [1]], [[0], [0]], [[1], [1], [np.nan]], [[1]]])
    assert (scores["accuracy"], scores["sequence_accuracy"]) == (4 / 8, 3 / 4)
    assert "sequence_accuracy" not in model.evaluate(steps, [[[0], [1], [1]], [[0], [0]], [[1], [1], [1]], [[1]]])


@pytest.mark.parametrize("time", [{"Year": range(2000, 2020)}, {"day": pd.date_range("2020-01-25", periods=20)}])
def test_a_series_is_put_in_the_order_of_time(prepare, time):
    frame, spec = SQUARES.assign(**time), DELAYED + "inputs=v, target=v, ahead=1"
    tidy, backwards = prepare(spec, frame), prepare(spec, frame[::-1])
    assert_array_equal(backwards.test.inputs, tidy.test.inputs)
    assert "the oldest first" in backwards.choices[0] and "the oldest first" not in "".join(tidy.choices)
    with pytest.warns(netdsl.Warning, match="the oldest first"):
        examples, restore = tidy.encoding.encode(frame[::-1])
    assert_array_equal(examples.inputs, tidy.encoding.encode(frame)[0].inputs)
    assert_array_equal(restore(examples.inputs), examples.inputs[::-1])
