"""Each method against an oracle, and all of them on graphs with masks, ties, delays and settling."""

import numpy as np
import pytest
from scipy.optimize import minimize

import netdsl

ITERATIVE = ["sgd", "adam", "rprop", "quickprop", "adaptive", "lbfgs", "levenberg_marquardt"]
ITERATIVE += ["alopex", "evolve", "reinforce"]
AWKWARD = """
input x[3]
hidden h[3]: tanh
hidden g[3]: sigmoid
output y[2]: linear
x -> h: mask=[[1, 0, 1], [0, 1, 0], [1, 1, 0]], name=first
h -> g: tie=first, transposed
x -> y: frozen
g -> y
"""
GRAPHS = {
    "masks and ties": AWKWARD,
    "recurrent": "input x[3]\nhidden h[2]: tanh\noutput y[2]: linear\nx -> h -> y\nh -> h: delay=1\ny -> h: delay=2",
    "tapped": "input x[3]\nhidden h[2]: tanh\noutput y[2]: linear\nx -> h: delay=0..2\nh -> y",
    "window": "input x[3]\nhidden h[2, 2]: radial(width=learn(2))\noutput y[2]: softmax\nx -> h: window(2)\nh -> y",
    "settling": "input x[3]\nhidden h[3]: tanh\noutput y[2]: linear\nx -> h -> y\nh <-> h\nsettle h: steps=3",
    "wide": "network wide = 3-12-2: output=linear",
}


def model(text, engine="native", precision="float64", seed=0):
    return netdsl.Model(netdsl.parse(text), seed=seed, precision=precision, engine=engine)


def table(rows=12, inputs=3, outputs=2):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, inputs))
    return X, 0.5 + 0.4 * np.tanh(X @ random.normal(size=(inputs, outputs)) + X[:, :1] ** 2)


@pytest.mark.parametrize("method", ITERATIVE)
def test_the_engines_agree_and_training_goes_on_exactly(method, tmp_path):
    whole, halves, reference = model(AWKWARD), model(AWKWARD), model(AWKWARD, "numpy")
    frozen, before = whole.weights("x", "y"), whole.evaluate(*table())["loss"]
    options = {"weight_decay": 0.01} | ({"batch": 5} if method in ("sgd", "adam") else {})
    options |= {"sgd": {"momentum": 0.5}, "adam": {"average": 0.5}, "evolve": {"population": 6}}.get(method, {})
    for each in whole, reference:
        each.fit(*table(), method, epochs=12, **options)
    halves.fit(*table(), method, epochs=5, **options)
    halves.save(tmp_path / "half.safetensors")
    halves = netdsl.load(tmp_path / "half.safetensors")
    halves.fit(*table(), method, epochs=7, **options)
    assert halves.parameters.tolist() == whole.parameters.tolist()
    assert reference.parameters == pytest.approx(whole.parameters, abs=1e-5)
    assert whole.weights("x", "y").tolist() == frozen.tolist()
    assert (whole.weights("first") != 0).tolist() == [[1, 0, 1], [0, 1, 0], [1, 1, 0]]
    whole.fit(*table(), method, epochs=100, **options)
    assert whole.evaluate(*table())["loss"] < before / 2


@pytest.mark.filterwarnings("ignore:settling found no fixed point")
@pytest.mark.parametrize("graph", GRAPHS)
def test_levenberg_marquardt_takes_the_step_that_finite_differences_give(graph):
    X, Y = table()
    Y[3, 0] = np.nan if graph in ("recurrent", "tapped") else Y[3, 0]
    if graph == "recurrent":
        X, Y = [X[:7], X[7:]], [Y[:7], Y[7:]]
    net = model(GRAPHS[graph])
    start = net.parameters.copy()

    def errors(weights):
        net.parameters = weights
        return np.nan_to_num(np.vstack(net.predict(X)) - np.vstack(Y)).ravel()

    J = np.stack([(errors(start + d) - errors(start - d)) / 2e-6 for d in 1e-6 * np.eye(net.size)], axis=1)
    e, dampings = errors(start), 12 * 0.01 * np.cumprod([1, 2, 4, 8, 16])
    steps = (start - np.linalg.solve(J.T @ J + damping * np.eye(net.size), J.T @ e) for damping in dampings)
    expected = next(weights for weights in steps if np.sum(errors(weights) ** 2) < e @ e)
    net.parameters = start
    net.fit(X, Y, "levenberg_marquardt", epochs=1)
    assert net.parameters == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("method", "loss"), [("lbfgs", "cross_entropy"), ("levenberg_marquardt", "mse")])
def test_a_penalised_minimum_is_the_one_that_scipy_finds(method, loss):
    net, (X, Y) = model("network logistic = 3-2: output=sigmoid"), table(40)

    def objective(weights):
        p = 1 / (1 + np.exp(-X @ weights[:6].reshape(2, 3).T - weights[6:]))
        each = (p - Y) ** 2 / 2 if loss == "mse" else -Y * np.log(p) - (1 - Y) * np.log(1 - p)
        return each.sum(axis=1).mean() + 0.005 * weights[:6] @ weights[:6]

    history = net.fit(X, Y, method, loss=loss, weight_decay=0.01)
    assert net.parameters == pytest.approx(minimize(objective, np.zeros(8), tol=1e-10).x, abs=1e-5)
    assert history.reason == "converged" and history.epochs < 100


@pytest.mark.parametrize(("rows", "decay"), [(3, 0), (5000, 0), (30, 0.1)])
def test_least_squares_is_numpys(rows, decay, engine):
    net, (X, Y) = model("network elm = 3-6-2: output=linear", engine), table(rows)
    hidden = net.weights("x", "h1")
    net.fit(X, Y, "least_squares", weight_decay=decay)
    H = np.vstack([np.c_[net.predict(X, "h1"), np.ones(rows)], np.sqrt(rows * decay) * np.eye(6, 7)])
    expected = np.linalg.lstsq(H, np.vstack([Y, np.zeros((6, 2))]))[0].T
    assert np.c_[net.weights("h1", "y"), net.bias("y")] == pytest.approx(expected, abs=1e-7)
    assert net.weights("x", "h1").tolist() == hidden.tolist()


@pytest.mark.parametrize("decay", [0, 0.1])
@pytest.mark.parametrize(("width", "link"), [(3, "full"), (150, "full"), (150, "random(0.6)"), (3, "bounds=[0, 0.1]")])
def test_least_squares_reports_the_loss_of_its_solution(width, link, decay):
    net = model(f"input x[{width}]\noutput y[2]: linear\nx -> y: {link}")
    X, Y = np.hsplit(np.random.default_rng(0).normal(size=(700, width + 2)), [width])
    history = net.fit(X, Y, "least_squares", weight_decay=decay)
    assert history.loss[-1] == pytest.approx(((net.predict(X) - Y) ** 2).sum(axis=1).mean() / 2, rel=1e-9)


@pytest.mark.parametrize("link", ["mask=[[1, 0, 1], [0, 1, 1]]", "window(2)", "delay=[0, 3]"])
def test_least_squares_leaves_no_gradient(link):
    net, (X, Y) = model(f"input x[3]\noutput y[2]: linear\nx -> y: {link}"), table(100)
    Y[5, 1] = np.nan if "delay" in link else Y[5, 1]
    net.fit(X, Y, "least_squares")
    assert abs(net.gradient(X, Y)[1]).max() < 1e-12


@pytest.mark.parametrize("method", ["least_squares", "levenberg_marquardt", "lbfgs"])
def test_teacher_forcing_identifies_a_linear_system(method):
    u, y = np.random.default_rng(0).normal(size=150), [0, 0]
    for push in u:
        y.append(0.5 * y[-1] - 0.3 * y[-2] + 2 * push)
    net = model("input u\noutput y: linear, bias=none\nu -> y\ny -> y: delay=1..2")
    net.fit(u[:, None], np.c_[y[2:]], method, feedback="target")
    assert net.parameters == pytest.approx([2, 0.5, -0.3], abs=1e-6)


@pytest.mark.parametrize(
    ("text", "method", "options", "words"),
    [
        ("network n = 3-2: output=sigmoid", "least_squares", {}, "linear in the weights"),
        (AWKWARD, "least_squares", {"only": "g"}, "only for output layers"),
        (GRAPHS["recurrent"], "least_squares", {}, "feedback=target"),
        (AWKWARD, "levenberg_marquardt", {"loss": "mae"}, "squared error"),
        ("network n = 3-2-2: hidden=step", "levenberg_marquardt", {}, "`h1`"),
        ("network n = 3-40000-2", "levenberg_marquardt", {}, "240,002 weights"),
        ("network n = 3-9-2", "exhaustive", {}, "1,000,000,000 settings"),
        (AWKWARD, "evolve", {"population": 5, "survivors": 5}, "no room"),
        (AWKWARD, "adam", {"truncate": 5}, "no delays"),
        (GRAPHS["tapped"], "adam", {"feedback": "target"}, "no output is read"),
        (AWKWARD, "lbfgs", {"batch": 2}, "all of the examples"),
        (AWKWARD, "lbfgs", {"rate": 0.1}, "does not apply"),
        (AWKWARD, "rprop", {"momentum": 0.5}, "does not apply"),
        (AWKWARD, "rprop", {"rate": "decay(1, 0.1)"}, "first step"),
        (AWKWARD, "adam", {"loss": lambda model: 0}, "no gradient"),
        (AWKWARD, "evolve", {"loss": lambda model: None}, "not a number"),
        (AWKWARD, None, {"momentum": 0.5, "population": 9}, "no method"),
    ],
)
def test_what_a_method_cannot_do_is_refused_and_changes_nothing(text, method, options, words):
    net = model(text)
    before = net.parameters.copy()
    with pytest.raises(netdsl.Error, match=words):
        net.fit(*table(), method, **options)
    assert (net.parameters == before).all()


@pytest.mark.parametrize("method", ["alopex", "evolve", "reinforce"])
def test_step_units_learn_without_a_gradient(method):
    net, X, Y = model("network xor = 2-4-1: hidden=step, output=step"), [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert net.fit(X, np.c_[Y] * 1.0, method, tolerance=0.1, restarts=5).met
    assert net.predict(X).ravel().tolist() == Y


@pytest.mark.parametrize("method", ["alopex", "evolve", "reinforce", "exhaustive", None])
def test_a_python_loss_needs_no_data(method):
    def loss(model):
        miss = (model.predict([1.0])[0] - 2) ** 2 + model.predict([-1.0])[0] ** 2
        return np.nan if miss > 8 else miss

    net = model("input x\noutput y: linear\nx -> y: weights=0.5")
    history = net.fit(method=method, loss=loss, tolerance=0.01)
    assert history.met and history.loss[-1] == loss(net) <= 0.01


def test_rprop_with_backtracking_follows_its_definition():
    net, (X, Y) = model(GRAPHS["wide"]), table()
    twin, size, last = model(GRAPHS["wide"]), np.full(net.size, 0.05), np.zeros(net.size)
    for _ in range(15):
        sign = np.sign(twin.gradient(X, Y)[1])
        twin.parameters += np.where(sign * last < 0, size * last, 0)
        size = np.clip(size * np.select([sign * last > 0, sign * last < 0], [1.3, 0.4], 1), 0.01, 0.08)
        last = np.where(sign * last < 0, 0, sign)
        twin.parameters -= size * last
    net.fit(X, Y, "rprop", epochs=15, rate=0.05, increase=1.3, decrease=0.4, step_limits=[0.01, 0.08], backtrack=True)
    assert net.parameters == pytest.approx(twin.parameters, abs=1e-9)


def test_rprop_draws_a_first_step_for_each_weight():
    net = model(GRAPHS["wide"])
    before = net.parameters.copy()
    net.fit(*table(), "rprop", epochs=1, first_step=[0.005, 0.02])
    steps = abs(net.parameters - before)
    assert 0.005 <= steps.min() < 0.007 and 0.018 < steps.max() <= 0.02 and len(set(steps.round(9))) == net.size
