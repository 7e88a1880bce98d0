"""Continuous time, against SciPy's integrator and finite differences."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import netdsl
from netdsl.cli import main

# A recurrent rate network with gap junctions and a slow adaptation, sampled at uneven times.
CIRCUIT = """input  u, dt
hidden drive[3]: linear
hidden v[3]: derivative=(drive - v - slow + net) / softplus(learn(1)), bias=none, start=0.1
hidden slow[3]: derivative=0.5 * (r - slow)
hidden r = tanh(v)
output y: linear
{{u, r}} -> drive
v <-> v: diffusive, init=uniform(0.1, 0.5)
r -> y
integrate v, slow: dt=dt, steps={}, by={}
"""
ROWS = np.array([[1.0, 0.5], [-0.5, 0.2], [0.3, 0.8], [0.0, 0.4]])


def model_of(spec, engine="numpy"):
    return netdsl.Model(netdsl.parse(spec), precision="float64", engine=engine)


def solved(model):
    inward, recurrent, gaps = model.weights("u", "drive")[:, 0], model.weights("r", "drive"), model.weights("v", "v")

    def rates(time, state, u):
        v, slow = state[:3], state[3:]
        net = gaps @ v - gaps.sum(axis=1) * v
        return np.r_[(inward * u + recurrent @ np.tanh(v) - v - slow + net) / np.log1p(np.e), (np.tanh(v) - slow) / 2]

    states = [np.array([0.1] * 3 + [0] * 3)]
    for u, dt in ROWS:
        states.append(
            solve_ivp(rates, (0, dt), states[-1], args=(u,), rtol=1e-12, atol=1e-13, method="DOP853").y[:, -1]
        )
    return np.tanh(np.array(states)[1:, :3]) @ model.weights("r", "y").T


@pytest.mark.parametrize(("by", "order"), [("euler", 1), ("exponential", 1), ("rk4", 4)])
def test_the_error_falls_at_the_methods_order(by, order, engine):
    models = [model_of(CIRCUIT.format(steps, by), engine) for steps in (16, 32)]
    coarse, fine = (abs(model.predict(ROWS) - solved(model)).max() for model in models)
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.15) and fine < 0.5 * 32.0**-order


@pytest.mark.parametrize(("by", "steps"), [("euler", 1), ("exponential", 3), ("rk4", 2)])
def test_gradients_are_those_of_the_steps_taken(by, steps, engine):
    model, sequences = model_of(CIRCUIT.format(steps, by), engine), [ROWS, ROWS[:0:-1]]
    targets = [np.full((len(each), 1), 0.3) for each in sequences]
    gradient, start = model.gradient(sequences, targets)[1], model.parameters.copy()
    for direction in np.random.default_rng(0).normal(size=(3, model.size)):
        losses = []
        for step in (1e-6, -1e-6):
            model.parameters = start + step * direction
            losses.append(0.5 * np.mean((np.concatenate(model.predict(sequences)) - 0.3) ** 2))
        assert gradient @ direction == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-6)


def test_a_leak_is_exact_by_the_exponential_method_however_fast_it_is(engine):
    spec = "input u\noutput v[4]: derivative=[0, 0.01, 1, 1000] * (u - v)\nintegrate v: dt=0.5, by=exponential"
    expected = 1 - np.exp(-np.outer([0.5, 1, 1.5], [0, 0.01, 1, 1000]))
    np.testing.assert_allclose(model_of(spec, engine).predict(np.ones((3, 1))), expected, atol=1e-12)


def test_a_stream_a_saved_model_and_a_written_spec_agree(tmp_path):
    model = model_of(CIRCUIT.format(2, "rk4"))
    stream = model.stream()
    np.testing.assert_allclose([stream.step(row) for row in ROWS], model.predict(ROWS), atol=1e-14)
    model.save(tmp_path / "m.safetensors")
    np.testing.assert_equal(netdsl.load(tmp_path / "m.safetensors", engine="numpy").predict(ROWS), model.predict(ROWS))
    assert netdsl.parse(model.network.to_spec()) == model.network


def test_with_no_statement_a_state_takes_one_euler_step_of_1():
    model = model_of("input u\nhidden a: derivative=b + u\noutput b: derivative=-0.5 * a")
    assert model.predict(np.ones((3, 1))).ravel().tolist() == [0, -0.5, -1.5]


def test_a_symmetric_link_with_a_delay_does_not_settle(engine):
    spec = "input u\noutput v[2]: linear\nu -> v: weights=[1, 0]\nv <-> v: delay=1, diffusive, weights=0.25"
    assert model_of(spec, engine).predict([[1.0], [0.0], [0.0]]).tolist() == [[1, 0], [-0.25, 0.25], [0.125, -0.125]]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("integrate v: dt=0", "`dt` cannot be `0`"),
        ("integrate v: dt=v", "an input layer of one unit"),
        ("integrate u", "`u` has no `derivative`"),
        ("integrate v\nintegrate v", "integrated twice"),
        ("u -> v", "does not read `net`"),
        ("settle v", "cannot settle"),
        ("hidden h\nu -> h: diffusive", "not a state"),
        ("hidden h: tanh, derivative=u", "which is a state"),
        ("hidden a: derivative=b\nhidden b: derivative=a\nintegrate a\nintegrate b", "integrated apart"),
    ],
)
def test_mistakes(spec, message):
    with pytest.raises(netdsl.SpecError, match=message):
        model_of("input u\noutput v: derivative=u - v\n" + spec).predict([[1.0]])


UNEVEN = "input u, gap\nhidden h = {}(u, 3, dt=gap)\noutput y: linear\nh -> y"


@pytest.mark.parametrize("block", ["ctrnn", "cfc"])
def test_a_dt_is_never_scaled_and_must_be_positive(block):
    table = {"u": np.arange(20.0) * 50, "gap": np.linspace(3, 9, 20), "y": np.arange(20.0) % 3}
    rows = np.c_[table["u"], table["gap"]]
    for given, targets in (table, None), (rows, table["y"][:, None]):
        model = model_of(UNEVEN.format(block))
        model.fit(given, targets, epochs=1, **{"target": "y", "scale": "shared"} if targets is None else {})
        np.testing.assert_allclose(model.predict(given, layer="gap").ravel(), table["gap"])
        assert abs(model.predict(given, layer="u")).max() < 5
        table["gap"][7] = rows[7, 1] = 0
        with pytest.raises(netdsl.DataError, match=r"(?s)`gap` .*0.*a `dt` must be above 0") as caught:
            model.predict(given)
        assert "row 7" in str(caught.value)
        table["gap"] = rows[:, 1] = np.linspace(3, 9, 20)
    with pytest.raises(netdsl.DataError, match="a `dt` must be above 0"):
        model_of(UNEVEN.format(block)).stream().step([1.0, -1.0])


@pytest.mark.parametrize("dt", ["0.5", "gap"])
def test_a_run_that_blows_up_names_the_unit_and_the_time_even_if_the_output_hides_it(dt, engine):
    spec = f"input u, gap\nhidden v[2]: derivative=[0, 2] * (v^2 + u)\noutput y = tanh(v)\nintegrate v: dt={dt}"
    model, v, steps = model_of(spec, engine), 0.0, 0
    while v < np.inf:
        v, steps = v + v * v + 1, steps + 1
    message, rows = rf"`v\[1\]` is inf by time {steps / 2:g}", np.tile([1, 0.5], (steps, 1))
    with pytest.raises(netdsl.Error, match=f"{message}, at step {steps - 1} of sequence 1"):
        model.predict([rows[:3], rows])
    stream = model.stream()
    for _ in range(2):
        stream.reset()
        assert np.isfinite([stream.step(row) for row in rows[1:]]).all()
        with pytest.raises(netdsl.Error, match=message):
            stream.step(rows[0])


def test_training_says_which_state_blew_up():
    model = model_of("input u\noutput v: derivative=net + v^2, bias=1\nu -> v")
    with pytest.raises(netdsl.TrainingError, match=r"`v\[0\]` is inf by time"):
        model.fit(np.zeros((30, 1)), np.zeros((30, 1)), method="adam", epochs=2)


@pytest.mark.parametrize(
    "method",
    "sgd adaptive adam rprop quickprop lbfgs levenberg_marquardt least_squares alopex evolve reinforce".split(),  # noqa: SIM905
)
def test_each_method_trains_states_and_gap_junctions(method):
    model, targets = model_of(CIRCUIT.format(1, "euler")), np.array([[0.5], [0.2], [0.6], [0.4]])
    before = model.evaluate(ROWS, targets)["loss"]
    model.fit(ROWS, targets, method, **{} if method == "least_squares" else {"epochs": 5 if method == "evolve" else 25})
    assert model.evaluate(ROWS, targets)["loss"] < before
    np.testing.assert_array_equal(model.weights("v", "v"), model.weights("v", "v").T)


def test_graphs_mark_states_and_gap_junctions_and_graphml_brings_them_back(tmp_path):
    model = model_of(CIRCUIT.format(2, "rk4"))
    graph = model.network.unit_graph()
    assert graph.nodes["slow[0]"]["derivative"] == "0.5 * (r - slow)" and "activation" not in graph.nodes["v[0]"]
    assert graph.nodes["v[0]"]["integrate"] == "dt=dt, steps=2, by=rk4" and graph.edges["v[0]", "v[1]", 0]["diffusive"]
    with pytest.raises(netdsl.SpecError, match="computed by a formula"):
        netdsl.from_networkx(graph)
    model.export(path := tmp_path / "m.graphml")
    np.testing.assert_allclose(netdsl.load(path, engine="numpy").predict(ROWS), model.predict(ROWS))


def test_check_and_diagrams_say_how_states_advance(tmp_path, capsys):
    (path := tmp_path / "c.net").write_text(CIRCUIT.format(2, "rk4"), encoding="utf-8")
    assert main(["check", str(path)]) == 0
    network = netdsl.parse(CIRCUIT.format(2, "rk4"))
    for text in capsys.readouterr().out, network.draw(view="units").svg(), network.draw(view="layers").svg():
        assert "dt=dt, steps=2, by=rk4" in text and "diffusive" in text


@pytest.mark.parametrize(
    "output", ["output v: derivative=net", "output v: linear\nhidden unused\nv -> unused: delay=1"]
)
def test_least_squares_solves_for_an_output_whose_past_is_kept(output, engine):
    model, x = model_of(f"input u\n{output}\nu -> v", engine), np.sin(np.arange(30.0))[:, None]
    model.fit(x, 0.3 * (x.cumsum(axis=0) if "derivative" in output else x), "least_squares")
    assert model.weights("u", "v").item() == pytest.approx(0.3)


@pytest.mark.parametrize("spec", [CIRCUIT.format(1, "euler"), UNEVEN.format("ltc")], ids=["layers", "block"])
def test_an_unrolled_diagram_carries_each_state_to_the_next_step(spec):
    name, picture = "h" if "ltc" in spec else "v", netdsl.parse(spec).draw(unroll=2)
    assert f'"{name}(t=0)" -> "{name}(t=1)"' in picture.render("dot").decode() and picture.svg()


@pytest.mark.parametrize("dt", [1e-9, 0.049, 0.051])
def test_an_exponential_step_is_exact_to_the_last_digits(dt, engine):
    spec = f"input u\noutput v: derivative=u - v\nintegrate v: dt={dt}, by=exponential"
    model = netdsl.Model(netdsl.parse(spec), precision="float64", engine=engine)
    np.testing.assert_allclose(model.predict([[1]]), -np.expm1(-dt), rtol=2e-14)
