"""Hopfield's and Kosko's memories."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netdsl

PATTERNS = np.array([[1, 1, 1, 1, -1, -1, -1, -1], [1, -1, 1, -1, 1, -1, 1, -1]], float)


def hopfield(units, settle=""):
    return f"visible m[{units}]: sign, bias=none; m <-> m: rule=store; settle m{settle}"


def test_one_sweep_restores_a_flipped_bit(build, engine):
    model = build(hopfield(8), engine)
    history = model.fit(PATTERNS)
    assert_array_equal(model.weights("m", "m"), PATTERNS.T @ PATTERNS - 2 * np.eye(8))
    assert history.loss.tolist() == [0] and not history.notes
    cue = PATTERNS[0] * [-1, 1, 1, 1, 1, 1, 1, 1]
    trace = model.settling(cue)
    assert (trace.energy.tolist(), trace.sweeps.tolist(), trace.settled) == ([-12, -24], [0, 1], True)
    assert_array_equal(trace.states["m"], [cue, PATTERNS[0]])
    assert_array_equal(model.predict([1, 1, 1, np.nan, np.nan, -1, np.nan, -1]), PATTERNS[0])


def settled(weights, state, together):
    for _ in range(100):
        before = state.copy()
        for units in [slice(None)] if together else range(len(state)):
            net = weights[units] @ state
            state[units] = np.where(net == 0, state[units], np.sign(net))
        if (state == before).all():
            break
    return state


@pytest.mark.filterwarnings("ignore:settling found no fixed point")
@pytest.mark.parametrize("update", ["async", "layers", "sync"])
def test_recall_matches_a_plain_loop(build, engine, update):
    patterns, cues = np.split(np.random.default_rng(0).choice([-1.0, 1], (15, 21)), [4])
    model = build(hopfield(21, f": update={update}"), engine)
    model.fit(patterns)
    weights = model.weights("m", "m")
    assert_array_equal(model.predict(cues), [settled(weights, cue.copy(), update != "async") for cue in cues])


@pytest.mark.parametrize("order", ["index", "random"])
def test_energy_falls_with_each_unit_that_changes(build, engine, order):
    generator = np.random.default_rng(1)
    model = build(f"input x[2]; visible m[20]: sign; x -> m; m <-> m; settle m: order={order}", engine)
    model.parameters = generator.normal(size=model.size)
    row = np.array([0.5, -1, *generator.choice([-1, 1], 20)])
    trace = model.settling(row, every="update")
    states, drive = trace.states["m"], model.bias("m") + model.weights("x", "m") @ row[:2]
    assert_allclose(trace.energy, -0.5 * (states @ model.weights("m", "m") * states).sum(axis=1) - states @ drive)
    assert (np.diff(trace.energy) < 0).all()
    steps, units = np.nonzero(np.diff(states, axis=0))
    assert steps.tolist() == list(range(len(states) - 1))
    assert (np.diff(units[trace.sweeps[1:] == 1]) > 0).all() == (order == "index")
    assert_array_equal(states[-1], model.predict(row))


def test_an_oscillation_is_reported(build, engine):
    model = build("visible m[2]: sign, bias=none; m <-> m: weights=-1; settle m: update=sync, steps=5", engine)
    with pytest.warns(netdsl.errors.Warning, match="no fixed point for 1 of 2 rows"):
        assert model.predict([[1, 1], [1, -1]]).tolist() == [[-1, -1], [1, -1]]
    trace = model.settling([1, 1])
    assert trace.settled is False and trace.states["m"][:, 0].tolist() == [1, -1, 1, -1, 1, -1]


def test_clamped_units_stay_as_given(build):
    model = build(hopfield(8, ": clamp=true"), "numpy")
    model.fit(PATTERNS)
    assert model.predict([-1, 1, 1, 1, -1, -1, -1, np.nan]).tolist() == [-1, 1, 1, 1, -1, -1, -1, -1]


@pytest.mark.parametrize(("load", "least", "most"), [(0.1, 0.98, 1), (0.2, 0, 0.7)])
def test_capacity(build, load, least, most):
    patterns = np.random.default_rng(0).choice([-1.0, 1], (int(500 * load), 500))
    model = build(hopfield(500))
    history = model.fit(patterns)
    recalled = model.predict(patterns)
    assert least < (recalled * patterns).mean() <= most
    stable = (recalled == patterns).all(axis=1).mean()
    assert model.evaluate(patterns)["stable"] == pytest.approx(stable)
    assert history.notes[0].startswith(f"{1 - stable:.0%} of the patterns are not fixed points")


def test_sign_units_refuse_patterns_of_zero_and_one(build):
    model = build(hopfield(8))
    with pytest.raises(netdsl.Error, match=r"(?s)cannot hold patterns of 0 and 1.*store\(centre=0.5\)"):
        model.fit((PATTERNS + 1) / 2)
    assert not model.weights("m", "m").any()


def test_bidirectional_memory(build, engine):
    body = "visible a[6], b[4]: step, bias=none; a <-> b: rule=store(centre=0.5); settle b, a: update=layers"
    model, pairs = build(body, engine), [[1, 0, 1, 0, 1, 0, 1, 1, 0, 0], [1, 1, 1, 0, 0, 0, 1, 0, 1, 0]]
    model.fit(pairs)
    rows = [[2, 0, 0, -2], [0, -2, 2, 0], [2, 0, 0, -2], [-2, 0, 0, 2], [0, 2, -2, 0], [-2, 0, 0, 2]]
    assert model.weights("b", "a").tolist() == rows
    assert [model.settling(pair).energy.tolist() for pair in pairs] == [[-6], [-6]]
    trace = model.settling([0, 1, 1, 0, 0, 0, *[np.nan] * 4], every="update")
    assert trace.energy.tolist() == [0, -4, -6]
    assert trace.states["b"][1].tolist() == pairs[1][6:] and trace.states["a"][2].tolist() == pairs[1][:6]


def test_store_associates_inputs_with_targets(build):
    model = build("input a[8]; output b[2]: sign, bias=none; a -> b: rule=store", "numpy")
    model.fit(PATTERNS, targets := np.array([[1.0, -1], [-1, -1]]))
    assert_array_equal(model.weights("a", "b"), targets.T @ PATTERNS)


def test_a_table_is_completed_under_its_own_headings(build, tmp_path):
    (tmp_path / "all.csv").write_text("wings,fins,says\n1,0,tweet\n0,1,blub\n")
    (tmp_path / "some.csv").write_text("says,wings,fins\n,1,?\nblub,,\n")
    model = build("visible m[_]: step, bias=none; m <-> m: rule=store(centre=0.5); settle m: clamp=true", "numpy")
    model.fit(tmp_path / "all.csv")
    columns = model.answers(tmp_path / "some.csv")
    assert [columns[name].tolist() for name in ("wings", "fins", "says")] == [[1, 0], [0, 1], ["tweet", "blub"]]
    assert model.evaluate(tmp_path / "all.csv")["stable"] == 1


def test_a_trace_has_no_energy_for_one_way_links_and_needs_settling(build):
    model = build("visible m[2]: satlin, bias=none; m -> m: weights=[[1, -0.5], [-0.5, 1]]; settle m", "numpy")
    trace = model.settling([0.5, 1])
    assert trace.energy is None and trace.states["m"][-1].tolist() == [0, 1]
    with pytest.raises(netdsl.Error, match="does not settle"):
        build("input x; output y; x -> y").settling([1])
    with pytest.raises(netdsl.Error, match="one input"):
        model.settling([[0, 1], [1, 0]])
