import numpy as np
import pytest

import netdsl
from netdsl.backends.native import kernel

X, XOR = np.array([[1, 0], [0, 0], [0, 1], [1, 1.0]]), np.array([[1], [0], [1], [0.0]])
P = np.linspace(-2, 2, 41)[:, None]
GIVEN = """network n {
  input x[2]
  hidden h[3]: tanh
  output y[2]: linear
  x -> h: weights=[[0.9, -0.02], [0.3, 0.5], [-0.1, 1.5]]
  h -> y: weights=[[1, 0.05, -2], [0.7, -0.2, 0.4]]
}"""


@pytest.mark.parametrize("seed", range(3))
def test_xor_without_shortcuts_stops_at_two_units(model_of, seed):
    model = model_of("network xor = 2-1-1", seed=seed)
    history = model.fit(X, XOR, method="grow", using="rprop", epochs=300, restarts=10, tolerance=0.1)
    assert history.met and model.layer("h1").size == 2 and model.layer("h1").off is False
    assert abs(model.predict(X) - XOR).max() <= 0.1


def test_growth_stops_at_its_limit_and_compiles_only_as_it_doubles(model_of, monkeypatch):
    programs, compiled = set(), kernel.compiled
    monkeypatch.setattr(kernel, "compiled", lambda p, *rest: programs.add(p.text) or compiled(p, *rest))
    model = model_of("network n = 1-4-1")
    history = model.fit(P, np.sin(9 * P), method="grow", limit=15, epochs=3, tolerance=1e-6)
    assert (history.met, history.epochs, model.layer("h1").size) == (False, 36, 15)
    assert len(programs) <= 5  # training and predicting at 8 units and at 16


def test_engines_grow_alike(model_of):
    models = [model_of("network xor = 2-1-1", engine) for engine in ("native", "numpy")]
    for model in models:
        model.fit(X, XOR, method="grow", limit=3, epochs=10)
    assert models[0].predict(X) == pytest.approx(models[1].predict(X), abs=1e-9)


def test_growth_by_validation_keeps_the_best_size(model_of):
    model, held = model_of("network n = 1-1-1: hidden=tanh"), (P + 0.05, np.sin(3 * P + 0.15))
    history = model.fit(P, np.sin(3 * P), method="grow", validation=held, using="rprop", epochs=300, limit=6)
    assert model.layer("h1").size > 2
    assert model.evaluate(*held)["loss"] == pytest.approx(history.validation[299::300].min())


def test_magnitude_removes_the_smallest_links_and_they_stay_gone(model_of, engine):
    model = model_of(GIVEN, engine)
    model.fit(X, X, method="prune", share=0.25, epochs=0)
    assert model.weights("x", "h").tolist() == [[0.9, 0], [0.3, 0.5], [0, 1.5]]
    assert model.weights("h", "y").tolist() == [[1, 0, -2], [0.7, -0.2, 0.4]]
    model.fit(X, X, method="sgd", momentum=0.5, weight_decay=0.1, epochs=3)
    assert model.size == 14 and np.count_nonzero(model.weights("x", "h")) == 4


@pytest.mark.parametrize("left", [9, 5])
def test_saliency_agrees_with_finite_differences(model_of, engine, left):
    inputs, model = np.random.default_rng(0).normal(size=(20, 2)) * [0.1, 30], model_of(GIVEN, engine)
    start, outputs, saliency = model.parameters.copy(), model.predict(inputs), []
    for index in range(12):
        model.parameters[index] += 1e-6
        saliency.append(start[index] ** 2 * (((model.predict(inputs) - outputs) / 1e-6) ** 2).sum())
        model.parameters[:] = start
    model.fit(inputs, outputs, method="prune", by="saliency", limit=left, rounds=1, epochs=0)
    kept = np.flatnonzero(np.append(model.weights("x", "h"), model.weights("h", "y")))
    assert kept.tolist() == sorted(np.argsort(saliency)[-left:]) != sorted(np.argsort(abs(start[:12]))[-left:])


@pytest.mark.parametrize(("by", "kept"), [("magnitude", [0, 2]), ("saliency", [1, 2])])
def test_whole_units_are_removed(model_of, engine, by, kept):
    model = model_of(GIVEN, engine)
    before = model.weights("x", "h"), model.weights("h", "y")
    model.fit(X * [0, 1], X, method="prune", grow="h", limit=2, by=by, epochs=0)
    assert np.array_equal(model.weights("x", "h"), before[0][kept])
    assert np.array_equal(model.weights("h", "y"), before[1][:, kept])


def test_a_tolerance_prunes_for_as_long_as_it_can_be_met(model_of):
    model = model_of("network xor = 2-8-1: hidden=tanh")
    history = model.fit(X, XOR, method="prune", grow="h1", tolerance=0.1, by="saliency", epochs=300)
    assert history.met and 2 <= model.layer("h1").size <= 3
    assert abs(model.predict(X) - XOR).max() <= 0.1


def test_symmetric_and_shared_weights_are_pruned_once(model_of):
    model = model_of(
        "network n {\n input x[6]\n hidden h[_, 1]: tanh\n output y[2]: tanh\n"
        "x -> h: window(3)\n h -> y\n h <-> h: init=uniform(-0.2, 0.2)\n}"
    )
    model.fit(np.eye(6), np.eye(6)[:, :2], method="prune", limit=8, epochs=0)
    lateral = model.weights("h", "h")
    assert (lateral == lateral.T).all()
    assert sum(map(np.count_nonzero, (np.triu(lateral), model.weights("x", "h"), model.weights("h", "y")))) == 8


@pytest.mark.parametrize("what", [{}, {"grow": "h"}])
def test_a_network_pruned_to_nothing_still_runs_draws_and_saves(model_of, tmp_path, what):
    model = model_of(GIVEN)
    model.fit(X, X, method="prune", share=1, rounds=1, epochs=100, **what)
    assert model.predict(X) == pytest.approx(np.full((4, 2), 0.5), abs=1e-3)
    model.save(tmp_path / "nothing.safetensors")
    assert netdsl.load(tmp_path / "nothing.safetensors", engine="numpy").predict(X) == pytest.approx(model.predict(X))
    assert netdsl.parse(model.network.to_spec()) == model.network
    assert "<svg" in model.draw().svg()


def test_pruning_a_memory_does_not_store_its_patterns_again(model_of):
    model = model_of("network memory {\n visible m[4]: sign, bias=none\n m <-> m: rule=store\n}")
    model.fit([[1, 1, -1, -1], [1, -1, 1, -1]], method="prune", limit=2)
    assert model.weights("m", "m").tolist() == (-2 * np.eye(4)[::-1]).tolist() and model.size == 2


def test_an_interrupted_growth_leaves_no_spare_units(model_of):
    def interrupt(history, epochs):
        if history.epochs > 10:
            raise KeyboardInterrupt

    model = model_of("network xor = 2-1-1")
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, XOR, method="grow", epochs=10, watch=interrupt)
    assert (model.layer("h1").size, model.layer("h1").off) == (2, False)


def test_lesions_degrade_recognition_gracefully(model_of):
    bars = np.zeros((6, 10, 10))  # top, middle and bottom; left, centre and right
    for bar, start in enumerate((1, 4, 7)):
        bars[bar, start : start + 2, 1:9] = bars[bar + 3, 1:9, start : start + 2] = 1
    letters = np.array(
        [bars[each].max(axis=0).ravel() for each in ([0, 1, 2, 3], [1, 3, 5], [2, 3], [0, 2, 3, 5], [0, 4])]
    )
    assert letters.sum(axis=1).tolist() == [52, 40, 28, 48, 28]
    model = model_of("network letters = 100-16-5: output=sigmoid, init=uniform(-0.3, 0.3)")
    model.fit(letters, 0.1 + 0.8 * np.eye(5), method="sgd", rate=0.5, batch=1, epochs=330)
    trained, random, accuracy = model.network, np.random.default_rng(0), []
    for lost in 0, 2, 4, 8, 12, 16:
        damaged = (trained.copy().set("h1", off=random.permutation(16)[:lost].tolist()) for _ in range(12))
        answers = [netdsl.Model(network, engine="numpy").predict(letters).argmax(axis=1) for network in damaged]
        accuracy.append(np.mean(np.array(answers) == np.arange(5)))
    assert accuracy == sorted(accuracy, reverse=True) and accuracy[1] > 0.9 and accuracy[-1] == pytest.approx(0.2)
