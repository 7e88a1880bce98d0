"""Noise is seen through a rule that copies each input into a weight."""

import numpy as np
import pytest
from scipy import stats

import netdsl


def seen(image, noise, epochs=1, engine="native"):
    """The inputs that the network gets in each epoch."""
    shape = ", ".join(map(str, np.shape(image)))
    text = f"rule copy = pre - w\ninput x[{shape}]\noutput y: linear, bias=none\nx -> y: weights=0, rule=copy"
    model, results = netdsl.Model(netdsl.parse(text), precision="float64", engine=engine), []
    for _ in range(epochs):
        model.fit(np.reshape(image, (1, -1)), None, "rules", epochs=1, noise=noise)
        results.append(model.weights("x", "y").reshape(np.shape(image)))
    return np.array(results)


def dot(*place, shape=(9, 9)):
    image = np.zeros(shape)
    image[place] = 1
    return image


def centres(images):
    """Of brightness, from the middle."""
    return np.einsum("nij,dij->nd", images, np.indices((9, 9)) - 4) / images.sum(axis=(1, 2))[:, None]


@pytest.mark.parametrize(("noise", "law"), [("normal(0.3)", stats.norm(2, 0.3)), ("uniform(0.5)", stats.uniform(1.5))])
def test_added_noise_has_its_distribution_and_is_drawn_afresh(noise, law):
    first, second = seen(np.full(5000, 2.0), noise, 2)
    assert stats.kstest(first, law.cdf).pvalue > 0.01 and abs(np.corrcoef(first, second)[0, 1]) < 0.05


@pytest.mark.parametrize("low", [0, -1])
def test_flip_exchanges_the_two_values(low):
    image = np.tile([low, 1.0], 2500)
    (flipped,) = seen(image, "flip(0.2)")
    assert set(flipped) == {low, 1} and np.mean(flipped != image) == pytest.approx(0.2, abs=0.02)


def test_shift_moves_by_whole_units_and_fills_with_the_background():
    images = seen(2 * dot(4, 4) - 1, "shift(1)", 60)
    assert set(images.ravel()) == {-1, 1}
    assert set(map(tuple, centres((images + 1) / 2))) == {(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)}
    assert set(centres(seen(dot(4, 4), "shift(2, 0)", 8))[:, 1]) == {0}


def test_rotation_keeps_the_distance_from_the_middle_and_zoom_the_direction():
    down, across = centres(seen(dot(4, 7), "rotate(30)", 14)).T
    angles = np.degrees(np.arctan2(down, across))
    assert np.hypot(down, across) == pytest.approx(3, abs=0.1) and -31 < angles.min() < -15 < 15 < angles.max() < 31
    down, across = centres(seen(dot(4, 6), "zoom(0.5)", 14)).T
    assert down == pytest.approx(0) and 1 <= across.min() < 1.7 < 2.4 < across.max() < 3.1


@pytest.mark.parametrize("shape", [(5, 7), (4, 3, 2)])
def test_the_engines_draw_the_same_noise(shape):
    image, noise = np.random.default_rng(0).random(shape), "[shift(1), rotate(40), zoom(0.3), flip(0.1), normal(0.1)]"
    assert seen(image, noise, 2) == pytest.approx(seen(image, noise, 2, "numpy"), abs=1e-5)


@pytest.mark.parametrize(("noise", "words"), [("rotate(5)", "rows and columns"), ("shift(0.5)", "whole units")])
def test_a_move_that_makes_no_sense_is_refused(noise, words):
    with pytest.raises(netdsl.Error, match=words):
        seen(np.ones(4), noise)
