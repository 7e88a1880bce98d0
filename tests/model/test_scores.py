import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import netdsl
from netdsl.model.importance import permutation_importance


def table(rows, seed, classes=0):
    """`y` follows `strong`, then `kind`, then `weak`, and `noise` not at all."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)).round(2), columns=["noise", "weak", "strong"])
    frame["kind"] = random.choice(["a", "b", "c"], rows)
    y = 3 * frame.strong + 3 * (frame.kind == "b") + 0.7 * frame.weak + 0.5 * random.normal(size=rows)
    return frame.assign(y=np.array(["low", "mid", "top"])[np.digitize(y, [3, 5][: classes - 1])] if classes else y)


def fitted(frame, epochs=20, **options):
    model = netdsl.load("_-4-_")
    model.fit(frame, target="y", method="adam", rate=0.02, epochs=epochs, **options)
    return model


@pytest.mark.parametrize("classes", [2, 3])
def test_auc_and_balanced_accuracy_agree_with_scikit_learn(classes):
    model, new = fitted(table(300, 0, classes), epochs=2), table(300, 1, classes)
    new.loc[:60, ["noise", "weak", "strong"]] = 0  # these rows tie
    scores, answers = model.evaluate(new), model.answers(new)
    areas = [roc_auc_score(new.y == label, answers[f"p({label})"]) for label in set(new.y)]
    assert scores["auc"] == pytest.approx(np.mean(areas))
    assert scores["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(new.y, answers["y"]))
    assert "auc" not in model.evaluate(new[new.y == "low"])


def test_importance_ranks_whole_columns():
    state = fitted(table(600, 0)).state
    found = permutation_importance(state, state.parts["test"])
    assert found.names == ["strong", "kind", "weak", "noise"]
    assert abs(found.means[-1]) < found.means[-2] / 5


def test_scores_and_intervals_are_measured_against_outliers_that_training_clipped():
    frame = table(200, 0)
    frame.loc[[7, 170], "y"] = 5000
    model = fitted(frame, split=[0.8, 0.2, 0], ordered=True)
    errors = abs(model.predict(frame) - frame.y)
    assert "Outliers in `y`" in "".join(model.choices)
    for part, own in ("train", errors[:160]), ("validation", errors[160:]):
        assert model.scores[part]["rmse"] == pytest.approx(np.sqrt(np.mean(own**2)), rel=1e-4)
    assert model.answers(frame, interval=0.97)["y.high"].min() > 4900  # the largest of the 40 errors
