"""Large sparse links, which are laid out in rectangles wherever their weights stay as they are."""

from unittest import mock

import numpy as np
import pytest
from engines import WIDTHS, guarded, random_data, threaded
from random_networks import random_network

import netdsl
from netdsl.backends.native import codegen
from netdsl.plan import sparse
from netdsl.runtime import Machine

UNITS = 300
RNG = np.random.default_rng(0)
X = RNG.normal(size=(5, 9, UNITS))


def with_edges(tmp_path, engine="native"):
    """A model, and its matrix for each delay. Unit 7 is a hub, and units 0, 1 and 40 have no sources."""
    rng = np.random.default_rng(1)
    kept = rng.random((2, UNITS, UNITS)) < 0.01
    kept[:, 7], kept[:, [0, 1, 40]] = True, False
    matrices = kept * rng.normal(size=kept.shape).round(2) * 0.25
    rows = [f"{j},{i},{matrices[d, i, j]},{d + 1}" for d, i, j in rng.permutation(np.argwhere(kept))]
    (tmp_path / "e.csv").write_text("\n".join(["source,target,w,lag", *rows]))
    (tmp_path / "n.net").write_text(
        f"input x[{UNITS}]\noutput y[{UNITS}]: tanh, bias=none\nx -> y: one_to_one, weights=1\n"
        'y -> y: edges("e.csv", weight=w, delay=lag), name=within'
    )
    return netdsl.load(tmp_path / "n.net", engine=engine), matrices


def by_hand(matrices, sequences):
    states = [np.zeros((len(sequences), UNITS))] * 2
    for inputs in sequences.swapaxes(0, 1):
        states.append(np.tanh(inputs + states[-1] @ matrices[0].T + states[-2] @ matrices[1].T))
    return np.stack(states[2:], 1)


@pytest.fixture
def programs(monkeypatch):
    kernels, load = [], Machine.load
    monkeypatch.setattr(Machine, "load", lambda *args: kernels.append(load(*args)) or kernels[-1])
    return kernels


def rectangles(kernel):
    return [buffer for buffer in kernel.program.buffers if buffer.name.endswith(".rearranged")]


def test_hubs_lone_units_and_delays_give_what_the_matrices_do(tmp_path, engine):
    model, matrices = with_edges(tmp_path, engine)
    expected, stream = by_hand(matrices, X), model.stream()
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-4)
    np.testing.assert_allclose([stream.step(row) for row in X[0]], expected[0], atol=1e-4)


@pytest.mark.parametrize("width", WIDTHS)
def test_one_sequence_follows_a_change_of_the_weights_at_every_width_of_vector(tmp_path, width):
    model, matrices = with_edges(tmp_path)
    with guarded(width):
        np.testing.assert_allclose(model.predict(X[0]), by_hand(matrices, X[:1])[0], atol=1e-4)
        model.parameters *= -1
        np.testing.assert_allclose(model.predict(X[0]), by_hand(-matrices, -X[:1])[0], atol=1e-4)


def test_threads_share_the_rows_and_change_no_digit(tmp_path, monkeypatch, programs):
    results = []
    with threaded():
        for count in "13":
            monkeypatch.setenv("NETDSL_THREADS", count)
            results.append(with_edges(tmp_path)[0].predict(X[0]))
    assert programs[-1].code.serve and np.array_equal(*results)


def test_the_layout_has_little_padding_and_narrow_indexes_and_fills_the_lanes(tmp_path, programs):
    model, matrices = with_edges(tmp_path)
    with mock.patch.object(codegen, "tiled", side_effect=codegen.tiled) as tiled:
        model.predict(X[0])
        codegen.Generator(program := programs[-1].program, 4, netdsl.backends.native.target.host()).module()
    assert 0 < sum(buffer.size for buffer in rectangles(programs[-1])) < 1.5 * np.count_nonzero(matrices)
    assert {programs[-1][buffer].itemsize for buffer in program.buffers if buffer.constant and buffer.shape[2:]} == {2}
    sums = [call.args[:2] for call in tiled.call_args_list if call.args[0].statements[0].buffer.name == "y.sums"]
    assert sums and all(orientation.best(nest).axis and not orientation.best(nest).packs for nest, orientation in sums)


def test_a_reservoir_is_sparse_in_training_but_a_link_that_learns_is_not_rearranged(programs):
    spec = f"input x[{UNITS}]\nhidden r[200]: tanh\noutput y: linear\nx -> r -> y\nr -> r: random(0.05), delay=1"
    models = [netdsl.Model(netdsl.parse(spec + more), precision="float64") for more in (", frozen", ", rate=0")]
    for model in models:
        model.fit(X, X[..., :1], "sgd", epochs=2)
    assert rectangles(programs[0]) and not rectangles(programs[1])
    np.testing.assert_allclose(*(model.weights("x", "r") for model in models), atol=1e-12)


def compare(seed):
    """Every masked or listed link of a random network, in rectangles and as it is."""

    def predicted():
        model = netdsl.Model(random_network(seed, smooth=True), precision="float64", engine="numpy")
        return np.vstack(model.predict(random_data(model, seed)[0]))

    expected = predicted()
    with mock.patch.multiple(sparse, LEAST_EDGES=1, MOST_SHARE=1):
        np.testing.assert_allclose(predicted(), expected, rtol=1e-7, atol=1e-9)


@pytest.mark.filterwarnings("ignore::netdsl.Warning")
@pytest.mark.parametrize("seed", range(25))
def test_the_layout_changes_no_random_network(seed):
    compare(seed)
