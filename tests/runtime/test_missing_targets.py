"""A missing target counts for nothing in any loss."""

import numpy as np
import pytest

import netdsl


def softmax(values):
    return np.exp(values) / np.exp(values).sum()


# Each loss, and its value on the outputs `p` and the targets `t` of just those of a row's three units that have one.
LOSSES = {
    "max((target - post)^2)": lambda p, t: np.max((t - p) ** 2),
    "min(abs(target - post))": lambda p, t: np.min(abs(t - p)),
    "1 - sum(post * target) / sqrt(sum(post^2) * sum(target^2))": lambda p, t: 1 - p @ t / np.sqrt((p @ p) * (t @ t)),
    "sqrt(mean((post - target)^2))": lambda p, t: np.sqrt(np.mean((p - t) ** 2)),
    "(post - mean(post) - target + mean(target))^2": lambda p, t: np.sum((p - p.mean() - t + t.mean()) ** 2),
    "-softmax(target) * log(softmax(post))": lambda p, t: -softmax(t) @ np.log(softmax(p)),
    "-winner(target) * post": lambda p, t: -p[t.argmax()],
    "mse + 0.5 * mae": lambda p, t: np.sum((p - t) ** 2 + 0.5 * abs(p - t)) / 3,
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("in_time", [False, True])
def test_loss_and_gradient_are_those_of_the_known_targets(loss, in_time, engine):
    spec = "input x[2]\noutput y[3]: linear\nx -> y" + "\ny -> y: delay=1" * in_time
    model = netdsl.Model(netdsl.parse(spec), precision="float64", engine=engine)
    generator = np.random.default_rng(1)
    x, y = generator.normal(size=(5, 2)), generator.normal(size=(5, 3))
    y[0], y[1, 0], y[2, 1:], y[3] = np.nan, np.nan, np.nan, np.nan

    def expected():
        rows = [(p[~np.isnan(t)], t[~np.isnan(t)]) for p, t in zip(model.predict(x), y, strict=True)]
        return np.mean([LOSSES[loss](p, t) for p, t in rows if len(t)])

    value, gradient = model.gradient(x, y, loss=loss)
    assert value == pytest.approx(expected())
    direction, start = generator.normal(size=model.size), model.parameters.copy()
    ends = []
    for step in (1e-6, -1e-6):
        model.parameters = start + step * direction
        ends.append(expected())
    assert gradient @ direction == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("loss", LOSSES)
def test_explain_works_out_the_same_loss(loss):
    model = netdsl.Model(netdsl.parse("input x[2]\noutput y[3]: linear\nx -> y"), precision="float64")
    x, target = [0.3, -0.8], np.array([0.5, np.nan, -1.5])
    value = LOSSES[loss](model.predict(x)[::2], target[::2])
    assert f"{abs(value):.6f}".rstrip("0") in str(model.explain(x, target, loss=loss))
