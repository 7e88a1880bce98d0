"""Sparse links from spiking units, and spike-timing plasticity, against plain NumPy."""

import numpy as np
import pytest
from random_networks import random_network

import netdsl
from netdsl.ir import Program
from netdsl.plan import Weights
from netdsl.plan.prediction import Prediction

SIZE = 300  # two whole spans of units, and a part of one


def spiking(link, engine):
    """A network, and its recurrent weights as [delay, to, from]. Quarters add exactly, so spikes must agree exactly."""
    random = np.random.default_rng(0)
    sources, targets = np.divmod(random.choice(SIZE * SIZE, 3000, replace=False), SIZE)
    values, delays, matrix = random.integers(-4, 5, 3000) / 4, random.integers(1, 5, 3000), np.zeros((5, SIZE, SIZE))
    network = netdsl.parse(f"""input x[{SIZE}]
        hidden drive[{SIZE}]: linear, bias=none
        hidden v[{SIZE}] = 0.5 * v@1 * (v@1 <= 1) + drive
        output s[{SIZE}] = v > 1
        x -> drive: one_to_one, weights=1""")
    if link == "own delays":
        matrix[delays, targets, sources] = values
        lists = (each.tolist() for each in (sources, targets, values, delays))
        network.link("s", "drive", "sparse({}, {}, weight={}, delay={})".format(*lists))
    elif link == "taps":
        matrix[1, targets, sources], matrix[4, targets, sources] = values, -values
        network.link("s", "drive", pairs=(sources, targets), delay=[1, 4], weights=np.array([values, -values]))
    elif link == "selection":
        matrix[2, targets[:999], 7 + sources[:999] // 2] = values[:999]
        network.link("s[7:]", "drive", mask=matrix[2, :, 7:] != 0, weights=matrix[2, :, 7:], delay=2)
    else:
        matrix[1, targets, sources] = values
        network.link("s", "drive", pairs=(sources, targets), weights=values, delay=1)
    return netdsl.Model(network, precision="float64", engine=engine), matrix


def simulated(matrix, inputs):
    v, spikes = np.zeros(SIZE), [np.zeros(SIZE)] * 4
    for x in inputs:
        v = 0.5 * v * (v <= 1) + x + sum(matrix[delay] @ spikes[-delay] for delay in range(1, 5))
        spikes.append(1.0 * (v > 1))
    return np.array(spikes[4:])


@pytest.mark.parametrize("link", ["pairs", "own delays", "taps", "selection"])
def test_visiting_only_the_units_that_fire_gives_the_same_spikes(link, engine):
    (model, matrix), random = spiking(link, engine), np.random.default_rng(1)
    sequences = [2.0 * (random.random((steps, SIZE)) < 0.01) for steps in (13, 6, 9)]
    expected, stream = [simulated(matrix, each) for each in sequences], model.stream()
    assert expected[0].sum() > sequences[0].sum() / 2  # some spikes come from others
    np.testing.assert_equal(model.predict(sequences), expected)
    np.testing.assert_equal(model.predict(sequences[0]), expected[0])
    np.testing.assert_equal(np.array([stream.step(x) for x in sequences[0]]), expected[0])


def test_the_fast_path_is_taken():
    machine = spiking("own delays", "numpy")[0].state.machine
    program = Program(Prediction(machine, Weights(machine.wiring), ["s"], 1, 1024, (), ()).body)
    names = {buffer.name for buffer in program.buffers}
    assert {"firing", "s.turn"} <= names and "v.turn" not in names


@pytest.mark.parametrize("delay", [0, 2])
def test_stdp_sums_its_window_over_every_pair_of_spikes(delay, engine):
    spikes = 1.0 * (np.random.default_rng(0).random((2, 40, 5)) < 0.2)
    spec = f"""input x[3], s[2]
        output y[2]: linear, bias=none
        x -> y: weights=0, delay={delay}, rule=stdp(s, rate=0.1, tau=4, depression=0.5, tau_depression=8)"""
    model = netdsl.Model(netdsl.parse(spec), precision="float64", engine=engine)
    model.fit(spikes, method="rules", epochs=1, batch=1)
    lag = np.subtract.outer(np.arange(40), np.arange(40) + delay)  # [the target's step, the source's]
    window = 0.1 * ((lag > 0) * np.exp(-abs(lag) / 4) - 0.5 * (lag < 0) * np.exp(-abs(lag) / 8))
    window[:, 40 - delay :] = 0  # those spikes never arrive
    expected = np.einsum("nti,tu,nuj->ij", spikes[..., 3:], window, spikes[..., :3])
    np.testing.assert_allclose(model.weights("x", "y"), expected, atol=1e-12)


def test_a_trace_makes_the_rows_of_a_spec_a_sequence():
    spec = "input x, s\noutput y: linear, bias=none\nx -> y: weights=0, rule=stdp(s, rate=1, tau=2)\n"
    model = netdsl.Model(netdsl.parse(spec + "data: rows=3 {\n a = row() == 0\n b = row() == 2\n}"), engine="numpy")
    model.fit(method="rules", epochs=1, scale="none", split="none")
    assert model.weights("x", "y").item() == pytest.approx(np.exp(-1))


@pytest.mark.parametrize(
    ("line", "message"), [("hidden h = trace(x, 2)", "belongs in a rule"), ("x -> y: rule=stdp(tau=0)", "above 0")]
)
def test_mistakes(line, message):
    with pytest.raises(netdsl.SpecError, match=message):
        netdsl.parse(f"input x\noutput y\n{line}").check()


def test_the_number_of_threads_changes_nothing(monkeypatch):
    spec = """input x[20]
        hidden a = lif(x, 70000, tau=3, threshold=0.05, pattern=random(0.001))
        output y = sum(a.v)
        a -> a.drive: random(0.00002), delay=3, init=normal(0, 0.3)"""
    runs, inputs = [], np.random.default_rng(0).random((60, 20))
    for threads in "12":
        monkeypatch.setenv("NETDSL_THREADS", threads)
        runs.append(netdsl.Model(netdsl.parse(spec)).predict(inputs, layer=["a", "y"]))
    np.testing.assert_equal(*runs)
    assert runs[0]["a"].any(axis=0).sum() > 100


@pytest.mark.filterwarnings("ignore:settling found no fixed point")
@pytest.mark.parametrize("seed", range(6))
def test_going_source_by_source_is_right_for_any_link(seed, monkeypatch):
    network = random_network(seed, without={"reversed", "windows", "pools"}, widest=4).link("y0", "y0", delay=3)
    width = sum(layer.size for layer in network.wire().inputs)
    sequences = [np.random.default_rng(steps).normal(size=(steps, width)) for steps in (7, 3)]
    expected = netdsl.Model(network, precision="float64", engine="numpy").predict(sequences)
    monkeypatch.setattr("netdsl.plan.events.MOST_SHARE", 2)
    monkeypatch.setattr("netdsl.graph.traits.LayerTraits.fires", True)
    found = netdsl.Model(network, precision="float64").predict(sequences)
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-9)
