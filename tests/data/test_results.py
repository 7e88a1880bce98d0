import csv
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

import netdsl
from netdsl import data
from netdsl.training.class_weights import weigh_classes

MLP = 'network n = _-4-_\ndata "penguins.csv": '


def noisy(targets):
    return (targets + np.random.default_rng(0).normal(0, 0.6, targets.shape)).astype(targets.dtype)


@pytest.mark.parametrize("spec", [MLP + "target=species", 'network n = _-1\ndata "penguins.csv": target=sex'])
def test_class_scores_agree_with_scikit_learn(prepare, penguins, spec):
    prepared = prepare(spec)
    outputs = noisy(prepared.test.targets)
    (name, predicted), *chances = prepared.encoding.decode(outputs).items()
    actual, scores = penguins[name][prepared.split.test], data.scores(prepared.encoding, outputs, prepared.test)
    assert 0.4 < scores["accuracy"] == metrics.accuracy_score(actual, predicted) < 1
    assert scores["confusion"]["counts"] == metrics.confusion_matrix(actual, predicted).tolist()
    precision, recall, *_ = metrics.precision_recall_fscore_support(actual, predicted)
    assert_allclose([scores["confusion"]["precision"], scores["confusion"]["recall"]], [precision, recall])
    assert scores["baseline"]["accuracy"] == (actual == penguins[name][prepared.split.train].mode()[0]).mean()
    assert [heading for heading, _ in chances] == [f"p({label})" for label in sorted(set(actual))]
    assert_allclose(sum(column for _, column in chances), 1, rtol=1e-6)


def test_errors_are_in_the_users_units_and_agree_with_scikit_learn(prepare, penguins):
    prepared = prepare(MLP + "target=body_mass_g", dtype="float64")
    outputs, mass = noisy(prepared.test.targets), penguins["body_mass_g"]
    actual, predicted = mass[prepared.split.test], prepared.encoding.decode(outputs)["body_mass_g"]
    scores = data.scores(prepared.encoding, outputs, prepared.test)
    oracles = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    assert_allclose([scores["rmse"], scores["mae"], scores["r2"]], [f(actual, predicted) for f in oracles])
    assert scores["baseline"]["rmse"] == pytest.approx(
        ((actual - mass[prepared.split.train].mean()) ** 2).mean() ** 0.5
    )


@pytest.mark.parametrize("size", [1, 2])
def test_a_class_that_training_never_met_counts_as_wrong(prepare, size):
    frame = pd.DataFrame({"x": [0.5, 1.5], "y": ["a", "b"]})
    encoding = prepare(f'network n = 1-{size}\ndata "t.csv": target=y', frame).encoding
    with pytest.warns(netdsl.Warning, match="`c`"):
        examples, _ = encoding.encode(frame.assign(y=["a", "c"]), targets=True)
    scores = data.scores(encoding, examples.targets, examples)
    assert scores["accuracy"] == 0.5 and scores["confusion"]["labels"] == ["a", "b", "(unseen)"]


@pytest.mark.parametrize(
    "targets, outputs, accuracy",
    [
        ([[0], [1], [np.nan]], [[0.4], [0.4], [0.9]], 0.5),
        ([[-1], [1]], [[-0.1], [0.1]], 1),
        ([[0.9, 0.1], [0.1, 0.9]], [[0.3, 0.2], [0.3, 0.2]], 0.5),
        ([[1, 1], [0, 0]], [[0.9, 0.2], [0.3, 0.2]], 0.5),
        ([[0.2], [3]], [[0.2], [3]], None),
    ],
)
def test_plain_targets_of_two_levels_have_an_accuracy(targets, outputs, accuracy):
    targets = np.array(targets, np.float32)
    encoding = data.Encoding.of(netdsl.parse(f"network n = 1-{targets.shape[1]}"))
    scores = data.scores(encoding, np.array(outputs), data.Examples(targets[:, :1], targets))
    assert scores.get("accuracy") == accuracy
    assert scores["rmse"] == pytest.approx(np.nanmean((targets - outputs) ** 2) ** 0.5)


def test_class_weights(prepare):
    train = prepare(MLP + "target=species").train
    classes = train.targets.argmax(axis=1)
    assert_allclose(weigh_classes(train, "balanced").weights, compute_sample_weight("balanced", classes), 1e-6)
    assert_allclose(weigh_classes(train, [1, 5, 2]).weights, np.array([1, 5, 2])[classes])
    with pytest.raises(netdsl.Error, match="3 weights"):
        weigh_classes(train, [1, 2])
    with pytest.raises(netdsl.Error, match="classes"):
        weigh_classes(prepare(MLP + "target=body_mass_g").train, "balanced")


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers():
    risky, plain = ["=1+1", "+a", "-2+3", "@SUM(A1)", "\t=1", " =1"], ["a=b", 'say "x", y', "%s", "two\nlines", "a;=1"]
    numbers = np.linspace(-1, 1, 11, dtype=np.float32)
    text = data.to_csv({"=name": np.array(risky + plain, object), "x": numbers, "n": np.arange(-5, 6)})
    header, *rows = csv.reader(io.StringIO(text))
    labels, xs, ns = zip(*rows, strict=True)
    assert header == ["'=name", "x", "n"] and list(labels) == [f"'{label}" for label in risky] + plain
    assert '"a;=1"' in text and ns[0] == "-5"
    assert_allclose(np.array(xs, float), numbers, atol=1e-7)
