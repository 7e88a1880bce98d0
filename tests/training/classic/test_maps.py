"""Self-organising maps, their measures and their labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netdsl
from netdsl.files import shipped

ONCE = {"epochs": 1, "shuffle": False}


def kohonen(inputs, shape, rate=0.5):
    return f"input x[{inputs}]; output map{list(shape)}: nearest; x -> map: distance, rule=kohonen(rate={rate})"


def nearness(build, shape, winner, engine="numpy", **options):
    """With every weight at 0 but the winner's, one step towards 1 at a rate of 1 leaves `near` in the weights."""
    model = build(kohonen(1, shape, rate=1), engine)
    model.parameters = 0
    model.parameters[np.ravel_multi_index(winner, shape)] = 0.5
    model.fit([[1.0]], **ONCE, **options)
    return model.parameters.reshape(shape)


@pytest.mark.parametrize(("lattice", "sizes"), [("block", [1, 5, 11]), ("square", [1, 9, 16])])
def test_neighbourhood_sizes(build, engine, lattice, sizes):
    assert [nearness(build, (4, 4), (1, 1), engine, lattice=lattice, radius=r).sum() for r in (0, 1, 2)] == sizes


@pytest.mark.parametrize("shape", [(11, 7), (7, 11)])
@pytest.mark.parametrize("row", [2, 3])
def test_a_hexagonal_cell_has_six_neighbours_and_then_twelve(build, shape, row):
    near = nearness(build, shape, (row, 3), lattice="hex", radius=1)
    left = 2 + row % 2
    sides = [[r, column] for r in (row - 1, row + 1) for column in (left, left + 1)]
    assert np.argwhere(near).tolist() == sorted([[row, 2], [row, 3], [row, 4], *sides])
    assert nearness(build, shape, (row, 3), lattice="hex", radius=2).sum() == 19


@pytest.mark.parametrize(("lattice", "order"), [("block", 1), ("round", 2), ("square", np.inf)])
@pytest.mark.parametrize(("shape", "winner"), [((6,), (4,)), ((1, 5), (0, 1)), ((3, 4, 5), (2, 1, 3))])
def test_gaussian_neighbourhoods_in_each_dimension(build, shape, winner, lattice, order):
    distances = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - winner, order, axis=-1)
    near = nearness(build, shape, winner, lattice=lattice, neighbourhood="gaussian", radius=1.5)
    assert_allclose(near, np.exp(-(distances**2) / (2 * 1.5**2)))


def test_one_step(build, engine):
    model = build(kohonen(2, (4, 4)), engine)
    model.parameters = np.moveaxis(np.indices((4, 4)) / 3, 0, -1).ravel()
    history = model.fit([[0.4, 0.3]], radius=1, **ONCE)
    weights = model.weights("x", "map").reshape(4, 4, 2)
    assert_allclose(
        [weights[1, 1], weights[0, 1], weights[0, 0]], [[0.366667, 0.316667], [0.2, 0.316667], [0, 0]], atol=5e-7
    )
    assert_allclose(history.loss, [np.hypot(0.4 - 1 / 3, 0.3 - 1 / 3)])


@pytest.mark.parametrize("shape", [(11, 7), (7, 11), (1, 5)])
def test_training_and_measures_match_a_plain_loop(build, engine, shape):
    X = np.random.default_rng(0).random((70, 3))
    model = build(kohonen(3, shape, "decay(0.5, 0.05)"), engine)
    weights, places = model.weights("x", "map"), np.argwhere(np.ones(shape))
    for rate, radius in zip(np.geomspace(0.5, 0.05, 3), np.geomspace(4, 1, 3), strict=True):
        for x in X:
            winner = ((x - weights) ** 2).sum(axis=1).argmin()
            weights += rate * (abs(places - places[winner]).sum(axis=1, keepdims=True) <= radius + 1e-9) * (x - weights)
    model.fit(X, epochs=3, shuffle=False, radius="decay(4, 1)")
    assert_allclose(model.weights("x", "map"), weights)

    distances = np.linalg.norm(X[:, None] - weights, axis=2)
    first, second = distances.argsort(axis=1, kind="stable").T[:2]
    survey, scores = model.survey(X), model.evaluate(X)
    assert_array_equal(survey.places, places[first])
    assert_array_equal(survey.hits.ravel(), model.predict(X).sum(axis=0))
    assert scores["quantisation_error"] == pytest.approx(distances.min(axis=1).mean())
    assert scores["topographic_error"] == pytest.approx((abs(places[first] - places[second]).max(axis=1) > 1).mean())
    touching = abs(places[:, None] - places).max(axis=2) == 1
    apart = np.linalg.norm(weights[:, None] - weights, axis=2)
    assert_allclose(survey.u_matrix.ravel(), (apart * touching).sum(axis=1) / touching.sum(axis=1))


def test_colours_come_into_order(build):
    X = np.random.default_rng(0).random((5000, 3))

    def disorder(model):
        weights = model.weights("x", "map")
        places, apart = np.argwhere(np.ones((10, 10))), np.linalg.norm(weights[:, None] - weights, axis=2)
        steps = abs(places[:, None] - places).sum(axis=2)
        return apart[steps == 1].mean() / apart[steps > 0].mean()

    ordered, unordered = (build(kohonen(3, (10, 10), "ramp(0.5, 0.01)")) for _ in range(2))
    history = ordered.fit(X, epochs=10)  # a grid's radius shrinks unless told
    unordered.fit(X, epochs=10, radius=0)
    assert ordered.survey(X).quantisation_error < 0.15
    assert history.loss[-1] == pytest.approx(ordered.survey(X).quantisation_error, rel=0.02)
    assert disorder(ordered) < 0.4 and disorder(unordered) > 0.9


PROTOTYPES = "input x; hidden p[4]: nearest; x -> p: distance, weights=[0, 1, 2, 9], rule=lvq(rate=0.5); "


@pytest.mark.parametrize(("activation", "close"), [("linear", 0), ("softmax", 2e-3), ("sigmoid", 2e-3)])
def test_each_unit_is_labelled_by_the_rows_that_it_wins(build, activation, close):
    model = build(PROTOTYPES + f"output y[2]: {activation}, bias=[0.5, -1]; p -> y", "numpy")
    history = model.fit([0, 0.1, 1, 1.1, 0.9, 1.2, 2], np.array([0, 0, 0, 1, 1, 1, 1]), method="label")
    assert_allclose(model.predict([[0], [1], [2], [9]]), [[1, 0], [0.25, 0.75], [0, 1], [0, 1]], atol=close + 1e-12)
    assert history.notes == ["1 of the 4 units of `p` won no row, and answer as the nearest unit that did."]


def test_lvq_attracts_a_right_winner_and_repels_a_wrong_one(build, engine):
    model = build(PROTOTYPES + "output y[2]: linear; p -> y: weights=[[1, 0, 1, 0], [0, 1, 0, 1]]", engine)
    model.fit([0.2, 1.2], np.array([0, 0]), method="rules", **ONCE)
    assert_allclose(model.weights("x", "p").ravel(), [0.1, 0.9, 2, 9])


def test_counterpropagation_moves_only_the_winners_answer(build, engine):
    body = "input x; hidden p[2]: nearest; output y: linear, bias=none; x -> p: distance, weights=[0, 4], rule=kohonen"
    model = build(body + "; p -> y: weights=0, rule=grossberg(rate=0.5)", engine)
    model.fit([[3], [3]], [[8], [8]], **ONCE)
    assert_allclose(model.parameters, [0, 3.25, 0, 6])


def test_a_table_gets_each_rows_winner_in_place_of_its_units(build):
    table = shipped("specs") / "penguins.csv"
    model = build(kohonen("_", (3, 4)), "numpy")
    model.fit(table, epochs=1, ignore=["year"])
    columns, survey = model.answers(table), model.survey(table)
    assert list(columns) == ["map", "map.row", "map.column", "map.distance"]
    assert_array_equal(columns["map"], model.predict(table, "map").argmax(axis=1))
    assert_array_equal(columns["map"], columns["map.row"] * 4 + columns["map.column"])
    assert_array_equal(model.predict(table), survey.winners)
    assert model.evaluate(table) == model.scores["train"]
    assert model.scores["train"]["quantisation_error"] == pytest.approx(columns["map.distance"].mean())


def test_a_labelled_map_gives_its_label_first_and_its_loss_is_the_maps_own():
    model = netdsl.load(shipped("specs") / "penguin_map.net")
    model.fit()
    columns = model.answers(shipped("specs") / "penguins.csv")
    assert [*columns][0] == "species" and [*columns][-4:] == ["map", "map.row", "map.column", "map.distance"]
    assert model.histories[0].loss[-1] == pytest.approx(model.scores["train"]["quantisation_error"], rel=0.02)
    assert model.survey().lattice == "hex"


def test_a_survey_needs_a_map(build):
    with pytest.raises(netdsl.Error, match="has no map"):
        build("input x; output y; x -> y").survey([[1]])


def test_a_map_that_is_given_targets_says_how_to_label_it(build):
    with pytest.raises(netdsl.Error, match="train label"):
        build(kohonen("_", (3, 4))).fit(shipped("specs") / "penguins.csv", target="species")


def test_nothing_learns_when_the_winner_is_off(build):
    model = build("input x; output map[2, 2]: nearest, off=[3]; x -> map: distance, rule=kohonen", "numpy")
    model.parameters = [0, 1, 2, 3]
    model.fit([[4.0]], radius=1, **ONCE)
    assert model.parameters.tolist() == [0, 1, 2, 3]


def test_a_map_orders_itself_while_the_gradient_trains_what_follows(build):
    X = np.random.default_rng(0).random((400, 2))
    body = kohonen(2, (6, 6), "decay(0.5, 0.01)").replace("output", "hidden") + "; output y: linear; map -> y"
    model = build(body)
    model.fit(X, X.sum(axis=1), method="sgd", epochs=50, lattice="square")
    scores = model.evaluate(X, X.sum(axis=1))
    assert scores["topographic_error"] < 0.2 and scores["r2"] > 0.95
