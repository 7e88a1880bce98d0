"""A pole hinged on a cart, and the trial that judges a controller. States are rows of x, v, angle and spin."""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Controller = Callable[[Array], Array]  # a force for each state

MASS, POLE_MASS, HALF_LENGTH, GRAVITY = 1.1, 0.1, 0.5, 9.8  # MASS is the cart's and the pole's together
TICK = 0.02  # seconds
TRACK, TILT, PUSH = 2.4, np.radians(12), 10.0  # the farthest that the cart and the pole may go; the largest force
STEPS = 3000
STARTS = np.array([(x, 0, np.radians(tilt), 0) for x, tilt in product((-0.5, -0.25, 0.25, 0.5), (-5, -3, 1, 3, 5))])


def step(states: Array, force: Array | float) -> Array:
    """One tick of Euler's method, with no friction."""
    _, v, angle, spin = states.T
    sin, cos = np.sin(angle), np.cos(angle)
    thrust = force + POLE_MASS * HALF_LENGTH * spin**2 * sin
    turning = (MASS * GRAVITY * sin - cos * thrust) / (HALF_LENGTH * (4 / 3 * MASS - POLE_MASS * cos**2))
    speeding = (thrust - POLE_MASS * HALF_LENGTH * turning * cos) / MASS
    return states + TICK * np.array([v, speeding, spin, turning]).T


def is_up(states: Array) -> NDArray[np.bool_]:
    return (abs(states[..., 0]) <= TRACK) & (abs(states[..., 2]) <= TILT)


def run(controller: Controller, starts: Array = STARTS, steps: int = STEPS) -> Array:
    """The states after each step, as [step, start, 4]. A cart that has failed stays as it was then."""
    states, path = starts, np.empty((steps, *starts.shape))
    for tick in range(steps):
        if not (up := is_up(states)).any():
            path[tick:] = states
            break
        states = path[tick] = np.where(up[:, None], step(states, controller(states)), states)
    return path


def balanced(controller: Controller) -> int:
    """How many of the 20 starts last a minute."""
    return int(is_up(run(controller)[-1]).sum())
