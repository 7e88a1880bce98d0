"""Large matrices start by other methods than small ones. Lower thresholds put those to work on quick sizes."""

import numpy as np
import pytest

import netdsl
from netdsl import interruptible
from netdsl.graph import initial


def recurrent_weights(options, units=300):
    spec = f"network n {{\n input x\n output h[{units}]\n x -> h\n h -> h: delay=1, {options}\n}}"
    (_, link) = netdsl.parse(spec).wire(0).links
    return initial.initial_values(link.tensor, 0)


@pytest.mark.parametrize("pattern", ["full", "random(0.05)", "random(0.01)"])
def test_a_large_spectral_radius_is_found_by_iteration(pattern, monkeypatch):
    eigenvalues = np.linalg.eigvals
    monkeypatch.setattr(initial, "MOST_EXACT", 160)
    monkeypatch.setattr(np.linalg, "eigvals", lambda matrix: eigenvalues(matrix) if len(matrix) <= 160 else None)
    weights = recurrent_weights(f"{pattern}, init=spectral(0.9)")
    assert abs(eigenvalues(weights)).max() == pytest.approx(0.9, rel=1e-3)


def test_a_large_ring_is_scaled_and_a_large_chain_is_refused(monkeypatch):
    monkeypatch.setattr(initial, "MOST_EXACT", 160)
    ring = np.roll(np.eye(200, dtype=int), 1, axis=0)
    weights = recurrent_weights(f"mask={ring.tolist()}, init=spectral(0.9)", 200)
    assert np.exp(np.log(abs(weights[ring == 1])).mean()) == pytest.approx(0.9, rel=1e-3)
    with pytest.raises(netdsl.SpecError, match="form no loop"):
        recurrent_weights(f"mask={np.tri(200, k=-1, dtype=int).tolist()}, init=spectral(0.9)", 200)


@pytest.mark.parametrize("options", ["init=orthogonal", "random(0.3)"])
def test_a_child_process_draws_the_same_weights(options, monkeypatch):
    here = recurrent_weights(options)
    monkeypatch.setattr(interruptible, "LONG", 0)
    monkeypatch.setattr(np.linalg, "qr", None)
    # LAPACK rounds differently with another number of threads, which a child may have.
    np.testing.assert_allclose(recurrent_weights(options), here, rtol=0, atol=1e-13)
