import numpy as np
import pytest

from examples import proben1
from examples.measures import Setting

PUBLISHED = {each["file"]: each for each in proben1.published_figures(Setting())}


def by_hand(file, hidden, output, random):
    """One run of the report's set-up in plain NumPy, which shares nothing with netdsl."""
    header = dict(line.split("=") for line in file.read_text().splitlines()[:7])
    inputs = int(header["bool_in"]) + int(header["real_in"])
    ends = np.cumsum([int(header[f"{part}_examples"]) for part in ("training", "validation")])
    train, validation, test = np.split(np.loadtxt(file, skiprows=7), ends)
    sizes = [*map(int, hidden.split("-")), train.shape[1] - inputs]
    starts = 1 + inputs + np.cumsum([0, *sizes])
    layers = list(zip(starts, starts[1:], strict=False))  # each reads a 1, the inputs and every earlier layer
    squashed = [True] * (len(sizes) - 1) + [output == "softsign"]

    def run(weights, rows):
        units = np.c_[np.ones(len(rows)), rows[:, :inputs], np.zeros((len(rows), sum(sizes)))]
        for (start, end), squash in zip(layers, squashed, strict=True):
            net = units[:, :start] @ weights[:start, start:end]
            units[:, start:end] = net / (1 + abs(net)) if squash else net
        return units, units[:, starts[-2] :] - rows[:, inputs:]

    weights = random.uniform(-0.01, 0.01, (starts[-1],) * 2)
    steps, last, losses, least = random.uniform(0.005, 0.02, weights.shape), 0, [], np.inf
    for epoch in range(1, 3001):
        units, errors = run(weights, train)
        losses.append(np.mean(errors**2))
        blame, gradient = np.c_[np.zeros((len(train), starts[-2])), errors], np.zeros_like(weights)
        for (start, end), squash in reversed(list(zip(layers, squashed, strict=True))):
            delta = blame[:, start:end] * ((1 - abs(units[:, start:end])) ** 2 if squash else 1)
            gradient[:start, start:end] = units[:, :start].T @ delta
            blame[:, starts[0] : start] += delta @ weights[starts[0] : start, start:end].T
        turn = np.sign(gradient) * last
        steps = np.minimum(50, steps * np.select([turn > 0, turn < 0], [1.2, 0.5], 1))
        last = np.where(turn < 0, 0, np.sign(gradient))
        weights = weights - steps * last
        if epoch % 5 == 0:
            if (loss := np.mean(run(weights, validation)[1] ** 2)) < least:
                least, best = loss, weights
            if loss > 1.05 * least or np.mean(losses[-5:]) < 1.0001 * min(losses[-5:]):
                break
    return 100 * np.mean(run(best, test)[1] ** 2)


@pytest.mark.parametrize("name", ["horse2", "flare3"])
def test_where_netdsl_beats_the_report_so_does_plain_numpy(name, reference_data):
    published, file = PUBLISHED[name], reference_data / "proben1" / f"{name}.dt"
    ours = proben1.train(proben1.AS_REPORTED.format(**published), file, range(10)).squared
    plain = [by_hand(file, published["hidden"], published["output"], np.random.default_rng(n)) for n in range(10)]
    assert abs(ours.mean() - np.mean(plain)) < 3 * np.sqrt((ours.var(ddof=1) + np.var(plain, ddof=1)) / 10)
    assert np.mean(plain) < float(published["squared"]) - float(published["squared_sd"])


def test_a_short_trial_is_near_the_report(reference_data):
    within, by_default, *_ = proben1.results(Setting(reference_data, quick=True))
    assert within.value == 2
    assert by_default.met
