import numpy as np
import pytest

import netdsl
from examples.pendulum import animation, controllers, in_c, plant

TILTED = np.array([[0, 0, 0.1, 0]])


@pytest.fixture(scope="module")
def predictor():
    return controllers.train_predictor(0)


@pytest.fixture(scope="module")
def pupil():
    return controllers.train_direct(0)


@pytest.fixture(scope="module")
def offspring():
    return controllers.evolve(0)


def test_plant_takes_the_steps_worked_by_hand():
    first = plant.step(TILTED, 10)
    np.testing.assert_allclose(first[0], [0, 0.193556, 0.1, -0.259533], atol=1e-6)
    np.testing.assert_allclose(plant.step(first, 10)[0], [0.003871, 0.387119, 0.094809, -0.519075], atol=1e-6)


def test_pole_left_alone_falls_on_the_nineteenth_step():
    assert plant.is_up(plant.run(lambda states: 0, TILTED))[:, 0].tolist() == [True] * 18 + [False] * 2982
    assert plant.balanced(lambda states: 0) == 0


@pytest.mark.parametrize("rule", [controllers.zero_force_rule, controllers.three_force_rule])
def test_look_ahead_balances(rule, predictor):
    assert plant.balanced(rule(predictor)) >= 18


def test_direct_controller_balances(pupil):
    assert plant.balanced(controllers.direct(pupil)) >= 18


def test_evolved_controller_balances(offspring):
    assert plant.balanced(controllers.evolved(offspring)) >= 18


def test_plant_in_the_spec_is_the_same_plant(offspring):
    inputs = np.zeros((50, 4))
    inputs[0] = TILTED
    path = plant.run(controllers.evolved(offspring), TILTED, steps=49)[:, 0]
    inside = np.hstack([offspring.predict(inputs, layer=name) for name in ("x", "v", "angle", "spin")])
    np.testing.assert_allclose(inside[1:], path, atol=1e-3)


@pytest.mark.skipif(not in_c.COMPILER, reason="needs a C compiler")
def test_exported_controller_balances_the_same_plant(pupil):
    ends = in_c.trial(pupil)
    assert (ends[:, 0] == plant.STEPS).sum() >= 18


@pytest.mark.skipif(not in_c.COMPILER, reason="needs a C compiler")
def test_both_plants_fail_alike_under_an_untrained_controller():
    untrained = netdsl.parse("network pendulum = 4-2: output=sigmoid, init=0.5")
    model = netdsl.Model(untrained)
    path, ends = plant.run(controllers.direct(model)), in_c.trial(model)
    assert ends[:, 0].tolist() == plant.is_up(path).sum(axis=0).tolist()
    np.testing.assert_allclose(ends[:, 1:], path[-1], atol=1e-4)


def test_animation_follows_the_path_in_a_browser(tab, tmp_path):
    path = plant.run(lambda states: 1, TILTED, steps=20)[:, 0]
    (tmp_path / "film.svg").write_text(animation.film({"<fall> & slide": path}), encoding="utf-8")
    tab.goto((tmp_path / "film.svg").as_uri())
    tab.evaluate("document.documentElement.pauseAnimations(); document.documentElement.setCurrentTime(0.3999)")
    angle = tab.evaluate("document.querySelector('.pole').transform.animVal.getItem(0).angle")
    assert angle == pytest.approx(np.degrees(path[18, 2]), abs=0.1)
    assert tab.text_content("text") == "<fall> & slide"
