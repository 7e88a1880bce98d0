"""Restarts of a tiny network run side by side, and must end as they would one after another."""

import numpy as np
import pytest

import netdsl
from netdsl.training import parallel_restarts

X = np.array([[1, 0], [0, 0], [0, 1], [1, 1]], float)
Y = np.array([[1], [0], [1], [0]], float)


def fitted(monkeypatch, least_steps, engine, spec="2-2-1", side_by_side=None, **options):
    """It fails unless the lanes ran epochs just when they should, which is when `least_steps` is 0 unless told."""
    epochs, run = [], parallel_restarts.Lanes.run

    def counting(lanes, tick):
        run(lanes, tick)
        epochs.extend(state.epochs for state in lanes.states())

    model = netdsl.load(spec, precision="float64", engine=engine, seed=3)
    with monkeypatch.context() as patch:
        patch.setattr(parallel_restarts.Lanes, "run", counting)
        if least_steps is not None:
            patch.setattr(parallel_restarts, "LEAST_STEPS", least_steps)
        history = model.fit(X, Y, shuffle=False, **options)
    assert (np.count_nonzero(epochs) > 1) == (least_steps == 0 if side_by_side is None else side_by_side)
    return model, history


def test_long_restarts_of_a_tiny_network_run_side_by_side_unasked(monkeypatch):
    fitted(monkeypatch, None, "native", side_by_side=True, method="sgd", epochs=40_000, restarts=16)


def test_restarts_with_listed_decays_each_get_their_decay(monkeypatch):
    options = {"method": "sgd", "epochs": 30, "restarts": 3, "weight_decay": [0.1, 1], "validation": (X, Y)}
    alone, offered = (fitted(monkeypatch, n, "native", side_by_side=False, **options)[0] for n in (10**9, 0))
    assert offered.parameters.tolist() == alone.parameters.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "sgd", "rate": 2, "momentum": 0.5, "epochs": 60, "restarts": 19},
        {"method": "sgd", "rate": 3, "epochs": 330, "restarts": 16, "tolerance": [0.45, 0.3]},
        {"method": "adam", "rate": "decay(0.5, 0.1)", "batch": 3, "epochs": 80, "restarts": 5, "patience": 4},
    ],
)
def test_the_same_run_is_kept(monkeypatch, options):
    (alone, expected), (together, history) = (fitted(monkeypatch, n, "native", **options) for n in (10**9, 0))
    assert (history.reason, history.notes, history.restarts) == (expected.reason, expected.notes, expected.restarts)
    np.testing.assert_allclose(history.loss, expected.loss, rtol=1e-6)
    np.testing.assert_allclose(together.parameters, alone.parameters, rtol=1e-5)


def test_the_engines_agree(monkeypatch):
    options = {"method": "sgd", "epochs": 5, "restarts": 4, "tolerance": 0.01}
    native, reference = (fitted(monkeypatch, 0, engine, **options)[0] for engine in ("native", "numpy"))
    np.testing.assert_allclose(native.parameters, reference.parameters, rtol=1e-9)


def test_runs_that_diverge_give_way_to_one_that_does_not(monkeypatch, tmp_path):
    spec = tmp_path / "line.net"
    spec.write_text("network n = 2-1: output=linear")
    _, history = fitted(monkeypatch, 0, "native", spec, method="sgd", rate=100, backoff=0.1, restarts=4, epochs=200)
    assert history.loss[-1] < 0.2
