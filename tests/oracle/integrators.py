"""One step of each method of `integrate`. `at(states)` is the network with its states at those values."""

from oracle.formulas import exp


def slopes(at, states):
    stage = at(states)
    return {name: stage.derivative(name) for name in states}


def moved(states, slope, time):
    return {name: state + time * slope[name] for name, state in states.items()}


def euler(at, states, dt):
    return moved(states, slopes(at, states), dt)


def rk4(at, states, dt):
    k1 = slopes(at, states)
    k2 = slopes(at, moved(states, k1, dt / 2))
    k3 = slopes(at, moved(states, k2, dt / 2))
    k4 = slopes(at, moved(states, k3, dt))
    return moved(states, {name: k1[name] + 2 * k2[name] + 2 * k3[name] + k4[name] for name in states}, dt / 6)


def exponential(at, states, dt):
    """The exact solution of dv/dt = a v + b, for an `a` that is not 0."""
    stage, after = at(states), {}
    for name, state in states.items():
        a = stage.own_slope(name)
        after[name] = state + stage.derivative(name) * (exp(a * dt) - 1) / a
    return after


INTEGRATORS = {"euler": euler, "rk4": rk4, "exponential": exponential}
