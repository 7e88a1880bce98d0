import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import netdsl
from netdsl.files import shipped
from netdsl.sklearn import NetClassifier, NetRegressor

X, y = load_iris(return_X_y=True)
LABELS = np.array(["setosa", "versicolor", "virginica"])[y]


@pytest.mark.parametrize("kind", [NetClassifier, NetRegressor])
def test_every_estimator_check(kind, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or scikit-learn skips a check
    assert {result["status"] for result in check_estimator(kind())} == {"passed"}


def test_a_search_over_a_let_in_a_pipeline_on_two_processes():
    pipeline = make_pipeline(PCA(3), NetClassifier("_-width-_: hidden=tanh", width=1, engine="numpy"))
    grid = {"netclassifier__width": np.array([2, 8]), "netclassifier__epochs": [1, 100]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(X, LABELS)
    assert search.best_params_["netclassifier__epochs"] == 100 and search.best_score_ > 0.9
    assert search.best_estimator_[-1].model_.layer("h1").size == search.best_params_["netclassifier__width"]
    assert (pickle.loads(pickle.dumps(search)).predict_proba(X) == search.predict_proba(X)).all()


def test_a_spec_file_gives_its_network_but_not_its_data():
    estimator = clone(NetClassifier(shipped("specs") / "penguins.net", width=5, epochs=100, engine="numpy")).fit(
        X, LABELS
    )
    assert estimator.model_.layer("h1").size == 5 and estimator.score(X, LABELS) > 0.9


def test_a_shorthand_may_name_its_activation():
    estimator = NetClassifier("_-5-_: hidden=shape", shape="relu", epochs=1, engine="numpy").fit(X, y)
    assert estimator.model_.layer("h1").activation == "relu"


def test_two_classes_may_share_one_unit():
    estimator = NetClassifier("4-1", epochs=100, engine="numpy").fit(X[:100], LABELS[:100])
    assert (estimator.predict(X[:100]) == LABELS[:100]).all()


def test_the_saved_model_answers_in_the_users_units(tmp_path):
    inputs, targets = 1000 * X[:, :3], 17000 + 50 * X[:, 3]
    estimator = NetRegressor(epochs=100).fit(inputs, targets)
    estimator.model_.save(tmp_path / "m.safetensors")
    assert estimator.score(inputs, targets) > 0.9
    assert (netdsl.load(tmp_path / "m.safetensors").predict(inputs).ravel() == estimator.predict(inputs)).all()


def test_an_unknown_name_is_a_value_error():
    with pytest.raises(ValueError, match="did you mean `width`"):
        NetClassifier().set_params(widht=3).fit(X, y)


def test_the_default_does_not_learn_the_noise_in_a_table():
    from sklearn.datasets import load_diabetes
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_score

    X, y = load_diabetes(return_X_y=True)
    ours, linear = (cross_val_score(each, X, y, cv=3).mean() for each in (NetRegressor(), Ridge(0.01)))
    assert ours > linear - 0.03


def test_the_model_keeps_the_names_of_a_frame(tmp_path):
    frame = load_iris(as_frame=True).data.set_axis(["y", "a  b", "c*", "d"], axis=1)
    classifier = NetClassifier(method="adam", epochs=60).fit(frame, y)
    classifier.model_.save(tmp_path / "m")
    answers = netdsl.load(tmp_path / "m").predict(frame[frame.columns[::-1]])
    assert np.array_equal(answers.astype(int), classifier.predict(frame)) and classifier.score(frame, y) > 0.8
