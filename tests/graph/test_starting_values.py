"""Biases and `learn` values start as weights do."""

import numpy as np
import pytest

import netdsl

SPEC = """let top = 4
activation leak(x, low=1) = x / learn(uniform(low, 2 * low))
input x[6]
hidden h[500]: {}
output y: linear
x -> h -> y"""


def values(options, seed=0):
    model = netdsl.Model(netdsl.parse(SPEC.format(options)), seed=seed)
    assert netdsl.parse(model.state.structure.to_spec()) == model.state.structure
    return model.state.values()


@pytest.mark.parametrize(
    ("options", "key", "low", "high"),
    [
        ("bias=uniform(-1, 1 / sqrt(top))", "h.bias", -1, 0.5),
        ("bias=he", "h.bias", -1, 1),
        ("net / learn(uniform(1, top + 1))", "h.learn0", 1, 5),
        ("radial(width=learn(glorot))", "h.learn0", -((6 / 7) ** 0.5), (6 / 7) ** 0.5),
        ("leak(low=3)", "h.learn0", 3, 6),
    ],
)
def test_uniform_draws_fill_their_range(options, key, low, high):
    drawn = values(options)[key]
    assert low <= drawn.min() < low + 0.05 and high - 0.05 < drawn.max() <= high
    assert (drawn == values(options)[key]).all() and (drawn != values(options, seed=1)[key]).all()


def test_normal_draws_survive_the_default_training():
    model = netdsl.Model(netdsl.parse(SPEC.format("net * learn(normal(3, 0.5)), bias=normal(-2, 0.1)")))
    model.fit(np.eye(6), np.arange(6.0), epochs=1, rate=1e-9)
    for key, mean, deviation in ("h.learn0", 3, 0.5), ("h.bias", -2, 0.1):
        drawn = model.state.values()[key]
        assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), rel=0.1)


def test_files_are_read_through_the_gate_and_saved_with_the_model(tmp_path):
    (folder := tmp_path / "spec").mkdir()
    np.save(folder / "b.npy", [1.0, 2, 3])
    np.save(tmp_path / "g.npy", [4.0, 5, 6])
    (spec := folder / "n.net").write_text('input x\noutput y[3]: net * learn("../g.npy"), bias="b.npy"\nx -> y')
    with pytest.raises(netdsl.Error, match="outside"):
        netdsl.load(spec)
    netdsl.load(spec, allow=[tmp_path]).save(tmp_path / "m.model")
    (folder / "b.npy").unlink()
    (tmp_path / "g.npy").unlink()
    assert netdsl.load(tmp_path / "m.model").predict([0.0]).tolist() == [4, 10, 18]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("bias=spectral(1)", "needs a square matrix"),
        ("bias=uniform(2, 1)", "`bias` cannot be"),
        ("net * learn(uniform(1))", "cannot start from"),
        ("net * learn(uniform(0, net))", "must start from a number"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(netdsl.Error, match=message):
        values(options)


@pytest.mark.parametrize("layer", ["output y: net * {}", "output y = x * {}", "output y: derivative=x * {}"])
def test_a_file_that_a_learned_value_starts_from_is_one_of_the_networks_files(layer, tmp_path):
    np.save(tmp_path / "g.npy", [4.0])
    assert netdsl.parse("input x\n" + layer.format('learn("g.npy")'), folder=tmp_path).files == [tmp_path / "g.npy"]
