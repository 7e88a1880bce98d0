import numpy as np
import pytest

import netdsl


def test_any_view_of_the_parameters_stays_live(engine):
    model = netdsl.Model(netdsl.parse("network n = 1-1: output=linear"), engine=engine)
    weight = model.parameters[:1].reshape(1, 1).T
    for value in 2, 3:
        weight[0, 0] = value
        assert model.predict([1.0]) == model.predict([[1.0]]) == value
    weight[0, 0] = 4
    del weight
    assert model.predict([1.0]) == 4
    model.parameters[0] = 5
    assert model.predict([1.0]) == 5


def test_masked_pairs_add_nothing_to_a_distance(engine):
    spec = "network n {\n input x[2]\n output y[2]: linear\n x -> y: distance, weights=1, mask=[[1, 0], [1, 1]]\n}"
    assert netdsl.Model(netdsl.parse(spec), engine=engine).predict([3, 5]).tolist() == [4, 20]


def test_the_loss_follows_new_examples_of_the_same_size(engine):
    model = netdsl.Model(netdsl.parse("network n = 1-1: output=linear"), engine=engine)
    model.parameters = [1, 0]
    for x in 2.0, 4.0:
        loss, gradient = model.gradient(np.full((3, 1), x), np.zeros((3, 1)))
        assert [loss, *gradient] == pytest.approx([x * x / 2, x * x, x])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("action", "name"), [("save", "m.safetensors"), ("export", "m.c"), ("export", "m.net"), ("draw", "m.svg")]
)
def test_a_weight_that_is_not_finite_never_replaces_a_file(tmp_path, action, name, value):
    model, path = netdsl.load("2-2-1"), tmp_path / name
    getattr(model, action)(path)
    before = path.read_bytes()
    model.parameters[0] = value
    with pytest.raises(netdsl.Error, match="not a finite number"):
        getattr(model, action)(path)
    assert path.read_bytes() == before
