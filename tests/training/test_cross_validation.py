"""`cross_validate`, and what becomes of a validation part that has been learnt."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import netdsl
from netdsl.files import shipped
from netdsl.training import selection

NETWORK = "network n = _-6-_: hidden=tanh\n"
DECAYS = [0.001, 0.03, 1]


def table(rows=90, seed=0, spread=0.4):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    return {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": np.sin(2 * X[:, 0]) + random.normal(0, spread, rows)}


def arrays(rows, seed):
    *inputs, y = table(rows, seed).values()
    return np.stack(inputs, 1), y[:, None]


def model(statements="", engine="native"):
    return netdsl.Model(netdsl.parse(NETWORK + statements), precision="float64", engine=engine)


def on_file(tmp_path, statements="", rows=90):
    np.savetxt(tmp_path / "t.csv", np.stack([*table(rows).values()], 1), delimiter=",", header="a,b,c,y", comments="")
    (tmp_path / "t.net").write_text(f'{NETWORK}data "t.csv": target=y\n{statements}')
    return netdsl.load(tmp_path / "t.net")


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sgd", {"batch": 1, "rate": 0.02}),
        ("adam", {"batch": 16, "average": 0.5, "noise": "normal(0.1)"}),  # whole batches in all, but not in each fold
        ("rprop", {}),
        ("quickprop", {}),
        ("lbfgs", {}),
        ("levenberg_marquardt", {}),
        ("evolve", {"population": 6}),
    ],
)
def test_the_runs_are_those_that_plain_fits_would_make(method, options, engine):
    train, held_out = arrays(40, 0), arrays(8, 1)
    whole, first, last = (model(engine=engine) for _ in range(3))
    options = options | {"method": method, "epochs": 4, "weight_decay": 0.01}
    history = whole.fit(*train, validation=held_out, cross_validate=3, **options)
    assert history.validation == pytest.approx(first.fit(*train, validation=held_out, **options).validation)
    last.fit(*map(np.vstack, zip(train, held_out, strict=True)), **options)
    assert whole.parameters == pytest.approx(last.parameters)


@pytest.mark.parametrize("seed", range(4))
def test_the_choice_is_that_of_scikit_learns_grid_search(seed):
    from sklearn.model_selection import GridSearchCV, KFold

    from netdsl.sklearn import NetRegressor

    rows, decays = table(60, seed, 0.3 * seed), np.geomspace(1e-4, 0.3, 8).tolist()
    options = {"method": "lbfgs", "epochs": 15, "scale": "none"}
    ours = model()
    ours.fit(rows, target="y", split=[1, 0, 0], ordered=True, cross_validate=6, weight_decay=decays, **options)
    X, y = np.stack([rows[name] for name in "abc"], 1), rows["y"]
    search = GridSearchCV(NetRegressor(NETWORK, **options), {"weight_decay": decays}, cv=KFold(6))
    search.set_params(scoring="neg_mean_squared_error").fit(X, y)
    assert f"weight_decay={search.best_params_['weight_decay']:g}." in ours.histories[-1].notes[0]
    assert ours.predict(X).ravel() == pytest.approx(search.predict(X), abs=1e-6)


def test_the_last_run_stops_at_the_epoch_that_validated_best():
    train, held_out, options = arrays(30, 0), arrays(30, 1), {"method": "adam", "rate": 0.05}
    whole, plain = model(), model()
    history = whole.fit(*train, validation=held_out, cross_validate=1, patience=20, **options)
    best = int(history.validation.argmin()) + 1
    assert best == history.epochs - 20
    plain.fit(*map(np.vstack, zip(train, held_out, strict=True)), epochs=best, **options)
    assert whole.parameters == pytest.approx(plain.parameters)


def test_a_last_run_that_ends_far_worse_is_not_used():
    """One long row is enough to make this rate unstable, and the run that held it out fits it well."""
    X = np.linspace(-1, 1, 20)[:, None]
    line = netdsl.Model(netdsl.parse("input x\noutput y: linear\nx -> y"))
    held_out = [[12.0]], [[24.0]]
    history = line.fit(X, 2 * X, "sgd", batch="all", rate=0.5, epochs=40, validation=held_out, cross_validate=1)
    assert line.predict([1.0]) == pytest.approx(2, abs=0.01) and "is not used" in history.notes[-1]
    assert len(line.fit(X, 2 * X, "sgd", epochs=1, validation=held_out).validation) == 1


def test_a_last_run_is_used_when_both_losses_are_nearly_zero():
    penguins = netdsl.load(shipped("specs") / "penguins.net")
    penguins.fit(cross_validate=0)
    assert "learnt all 292 rows" in penguins.fit(method="adam", weight_decay=0, cross_validate=1).notes[0]


def test_rows_of_a_group_are_held_out_together():
    """Each group's target is noise, which only a row of the same group could give away."""
    rows = {name: column.repeat(4) for name, column in table(24, spread=5).items()} | {"g": np.arange(24).repeat(4)}
    options = {"target": "y", "inputs": list("abc"), "split": "none", "cross_validate": 6, "weight_decay": [1e-5, 1]}
    rows["a"] = rows["a"] + np.random.default_rng(1).normal(0, 1e-6, 96)  # so that they are not known for copies
    assert "weight_decay=1e-05" in model().fit(rows, method="lbfgs", **options).notes[0]
    assert "weight_decay=1." in model().fit(rows, method="lbfgs", group="g", **options).notes[0]


def test_whole_sequences_are_held_out():
    random = np.random.default_rng(0)
    X = [random.normal(size=(steps, 1)) for steps in random.integers(3, 9, 14)]
    Y, spec = [np.roll(x, 1) for x in X], "input x\nhidden h[3]: tanh\noutput y: linear\nx -> h -> y\nh -> h: delay=1"
    whole, plain = (netdsl.Model(netdsl.parse(spec), precision="float64") for _ in range(2))
    history = whole.fit(X, Y, "adam", epochs=40, batch=4, cross_validate=6, weight_decay=[3, 0])
    plain.fit(X, Y, "adam", epochs=40, batch=4)
    assert whole.parameters == pytest.approx(plain.parameters)
    assert f"all {sum(map(len, X))} rows" in history.notes[-1] and not len(history.validation)


def test_by_default_a_table_is_all_learnt_and_the_validation_score_is_still_honest():
    learnt, held_out = model(), model()
    history = learnt.fit(table(), target="y")
    held_out.fit(table(), target="y", method="adam", **history.options | history.chosen | {"cross_validate": 0})
    assert learnt.scores["validation"]["loss"] == pytest.approx(history.validation.min(), rel=1e-9)
    assert history.validation[:100] == pytest.approx(held_out.histories[0].validation[:100], rel=1e-9)
    assert learnt.scores["test"]["rmse"] != pytest.approx(held_out.scores["test"]["rmse"], rel=1e-3)
    assert [part["examples"] for part in learnt.scores.values()] == [62, 14, 14]
    assert "all 76 rows" in history.notes[1]
    assert learnt.state.prepared().validation is None  # or a plot would show learnt rows as held out


def test_arrays_to_validate_by_are_not_learnt_unless_asked():
    assert "cross_validate" not in model().fit(*arrays(90, 0), validation=arrays(20, 1)).options


@pytest.mark.parametrize("way", ["itself", "saved", "exported", "network"])
def test_learnt_rows_never_validate_again(way, tmp_path):
    trained = on_file(tmp_path)
    trained.fit()
    trained.save(tmp_path / "saved")
    trained.export(tmp_path / "exported.net")
    paths = {"saved": tmp_path / "saved", "exported": tmp_path / "exported.net"}
    later = netdsl.load(paths[way]) if way in paths else trained if way == "itself" else netdsl.Model(trained.network)
    assert not len(later.fit(tmp_path / "t.csv", method="adam", epochs=2).validation)
    assert {part: scores["examples"] for part, scores in later.scores.items()} == {"train": 76, "test": 14}


def test_a_second_default_fit_on_the_same_rows_does_not_learn_their_noise():
    again = model()
    again.fit(table(spread=1), target="y")
    before = again.parameters.copy()
    assert again.fit(table(spread=1)).reason == "no_gain" and again.parameters.tolist() == before.tolist()


def test_rows_that_the_weights_have_learnt_do_not_choose_the_decay():
    overfitted, rows = netdsl.Model(netdsl.parse("network n = _-30-_: hidden=tanh")), table(300, spread=1)
    overfitted.fit(rows, target="y", method="lbfgs")
    before = overfitted.scores["test"]["rmse"]
    history = overfitted.fit(rows)
    assert history.options["cross_validate"] == 1 and overfitted.scores["test"]["rmse"] < 0.8 * before
    with pytest.warns(match="not fresh"):
        overfitted.fit(rows, method="adam", epochs=1, cross_validate=3)


def test_the_summary_gives_the_epochs_that_the_last_run_took():
    history = model().fit(*arrays(40, 0), "lbfgs", epochs=100_000, weight_decay=1, cross_validate=3)
    assert history.epochs < 1000 and f"A last run of {history.epochs} epochs" in history.notes[0]


def test_the_last_run_can_be_longer_than_the_folds_chose():
    options = {"epochs": 300, "rate": 0.05, "patience": 3, "cross_validate": 1}
    usual, longer, longest = (model().fit(*arrays(40, 0), "adam", last_run=k, **options).epochs for k in (1, 2, 1000))
    assert 0 < usual < 150 and (longer, longest) == (2 * usual, 300)


def test_later_statements_keep_their_validation_part_unless_it_is_given_up(tmp_path):
    verdicts = on_file(tmp_path, "set h1: off\nexpect validation.r2 < 0.1").test()
    assert [verdict.passed for verdict in verdicts] == [True]
    stages = on_file(tmp_path, "train adam: epochs=3, cross_validate=1\ntrain sgd: epochs=2")
    assert not len(stages.fit().validation) and "validation" not in stages.scores
    with pytest.raises(netdsl.Error, match="`cross_validate` has learnt those rows"):
        on_file(tmp_path, "train adam: epochs=3, cross_validate=1\nset h1: off\nexpect validation.r2 < 1").test()


@pytest.mark.parametrize("looks", [2, 15, 27, 31, 35])  # in each kind of run, and in the statement after them
def test_a_checkpoint_goes_on_exactly(looks, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "CHECKPOINT_EVERY", 0)
    statements = f"train adam: epochs=40, cross_validate=3, weight_decay={DECAYS}\ntrain sgd: epochs=40"
    resumed, whole, seen = on_file(tmp_path, statements), on_file(tmp_path, statements), []

    def kill(history, _):
        seen.append(history)
        if len(seen) == looks:
            raise SystemExit

    with pytest.raises(SystemExit):
        on_file(tmp_path, statements).fit(watch=kill, checkpoint=tmp_path / "run")
    assert (tmp_path / "run").exists()
    resumed.fit(checkpoint=tmp_path / "run")
    whole.fit()
    assert resumed.parameters.tolist() == whole.parameters.tolist() and resumed.scores == whole.scores


def test_an_interruption_leaves_weights_that_have_not_learnt_the_validation_part():
    def interrupt(history, _):
        if not len(history.validation):
            raise KeyboardInterrupt

    stopped, plain, options = model(), model(), {"target": "y", "method": "adam", "epochs": 50}
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(table(), cross_validate=2, watch=interrupt, **options)
    plain.fit(table(), **options)
    assert stopped.parameters == pytest.approx(plain.parameters)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cross_validate": 9}, "too few rows.*`cross_validate=8` or less"),
        ({"cross_validate": 2, "tolerance": 0.1}, "does not go with `tolerance`"),
        ({"cross_validate": 2, "method": "evolve", "loss": lambda model: 0.0}, "a formula as the loss"),
    ],
)
def test_what_cannot_be_cross_validated_is_refused(options, message):
    with pytest.raises(netdsl.Error, match="(?s)" + message):
        model().fit(*arrays(8, 0), **options)


@pytest.mark.parametrize("width", [4, 400])  # by QR, and by the normal equations
def test_least_squares_chooses_a_ridge_and_then_learns_every_row(width):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, width))
    y = X[:, 0] + random.normal(0, 2, 600)
    ridges = [Ridge(decay * 500).fit(X[:500], y[:500]) for decay in DECAYS]
    losses = [np.mean((ridge.predict(X[500:]) - y[500:]) ** 2) / 2 for ridge in ridges]
    best = DECAYS[np.argmin(losses)]

    linear = netdsl.Model(netdsl.parse(f"input x[{width}]\noutput y: linear\nx -> y"), precision="float64")
    options = {"weight_decay": DECAYS, "cross_validate": 1, "validation": (X[500:], y[500:])}
    history = linear.fit(X[:500], y[:500], "least_squares", **options)
    assert history.chosen == {"weight_decay": best} and history.validation == pytest.approx([min(losses)])
    assert linear.predict(X).ravel() == pytest.approx(Ridge(best * 600).fit(X, y).predict(X))
