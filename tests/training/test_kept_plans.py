"""A second `fit` reuses the first one's program where it may, and gives what a new model would."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import netdsl
from netdsl.runtime import Machine

RNG = np.random.default_rng(0)
X, OTHER_X = RNG.normal(size=(2, 24, 3))
Y, OTHER_Y = RNG.random((2, 24, 2))
GAPS = np.where(RNG.random(Y.shape) < 0.3, np.nan, OTHER_Y)
PLAIN = "network n = 3-4-2: output=linear"

pytestmark = pytest.mark.filterwarnings("ignore::netdsl.Warning")


@pytest.fixture
def programs(monkeypatch):
    blocks, load = [], Machine.load
    monkeypatch.setattr(Machine, "load", lambda machine, block: blocks.append(block) or load(machine, block))
    return blocks


def fit_like_a_copy(model, programs, *args, **options):
    """Train the model and a copy of it, which has no plans. Gives how many programs the model had to build."""
    copy, before = pickle.loads(pickle.dumps(model)), len(programs)
    history, built = model.fit(*args, **options), len(programs) - before
    expected = copy.fit(*args, **options)
    assert np.array_equal(model.parameters, copy.parameters)
    assert np.array_equal(history.loss, expected.loss) and np.array_equal(history.validation, expected.validation)
    assert (history.stopped, history.notes) == (expected.stopped, expected.notes)
    return built


def test_tensors_of_every_size_and_kind_go_on_from_fit_to_fit(programs):
    spec = """
    input x[3]
    hidden a[40], b[20], c[20]: tanh
    output y[2]: linear
    x -> a -> b -> y
    b -> c: one_to_one
    a -> c: random(0.5)
    x -> y: frozen
    c -> y
    """
    in_one, in_three = (netdsl.Model(netdsl.parse(spec), engine=engine) for engine in ("numpy", "native"))
    in_one.fit(X, Y, "adam", epochs=3, batch=8)
    assert [fit_like_a_copy(in_three, programs, X, Y, "adam", epochs=1, batch=8) for _ in range(3)] == [1, 0, 0]
    assert in_three.parameters == pytest.approx(in_one.parameters, abs=1e-4)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("adam", {"batch": 5, "epochs": 3, "average": 0.9}),
        ("sgd", {"epochs": 9, "patience": 1, "restarts": 2, "weight_decay": [0.1, 1], "cross_validate": 2}),
        ("rprop", {"epochs": 50, "tolerance": 0.7}),
        *((method, {"epochs": 3}) for method in ("adaptive", "lbfgs", "levenberg_marquardt", "evolve", "alopex")),
        ("least_squares", {"weight_decay": 0.1}),
    ],
)
def test_other_examples_of_the_same_outline_need_no_new_program(programs, method, options):
    model = netdsl.Model(netdsl.parse(PLAIN))
    model.fit(X, Y, method, **options)
    assert fit_like_a_copy(model, programs, OTHER_X, OTHER_Y, method, **options) == 0


def test_nor_do_other_weights_rates_and_numbers_of_epochs(programs, engine):
    model = netdsl.Model(netdsl.parse(PLAIN), engine=engine)
    model.fit(X, Y, "adam", epochs=1, rate=0.1, validation=(OTHER_X, OTHER_Y))
    model.parameters *= 0.5
    assert fit_like_a_copy(model, programs, X, Y, "adam", epochs=4, rate=0.02, validation=(X, OTHER_Y)) == 0


def test_a_schedule_follows_the_number_of_epochs(programs):
    model = netdsl.Model(netdsl.parse(PLAIN))
    model.fit(X, Y, "sgd", epochs=2, rate="decay(0.1, 0.01)")
    assert fit_like_a_copy(model, programs, X, Y, "sgd", epochs=5, rate="decay(0.1, 0.01)") == 0
    assert fit_like_a_copy(model, programs, X, Y, "sgd", epochs=5, rate="decay(0.2, 0.01)") == 1


def test_whatever_a_program_was_planned_from_may_change(programs):
    model = netdsl.Model(netdsl.parse(PLAIN), engine="numpy")
    usual = {"X": X, "Y": Y, "method": "sgd", "epochs": 1, "batch": 8}
    changes = [{"X": X[:13], "Y": Y[:13]}, {"Y": GAPS}, {"batch": 6}, {"rate": 0}, {"momentum": 0.5}, {"only": ["y"]}]
    for change in [*changes, {"validation": (X, Y)}, {"loss": "mse"}]:
        model.fit(**usual)
        assert fit_like_a_copy(model, programs, **usual | change) == 1
    assert len(model.state.machine.plans) <= 4


def test_sequences_of_other_lengths_get_a_program_of_their_own(programs):
    model = netdsl.Model(netdsl.parse("input x[3]\noutput y[2]: tanh\nx -> y\ny -> y: delay=1"), engine="numpy")
    for cut in 12, 5:
        assert fit_like_a_copy(model, programs, np.split(X, [cut]), np.split(Y, [cut]), "adam", epochs=1) == 1


def test_a_program_that_was_planned_from_the_values_is_not_kept(programs):
    model = netdsl.Model(netdsl.parse(PLAIN), engine="numpy")
    for inputs in X, 10 * X:  # a flip exchanges the ends of each input's range
        assert fit_like_a_copy(model, programs, inputs, Y, "adam", epochs=1, noise="flip(0.5)") == 1
    for targets in np.where(np.isnan(GAPS[:, :1]), np.nan, Y), GAPS:  # only in the first do the units share their rows
        assert fit_like_a_copy(model, programs, X, targets, "least_squares") == 1


def test_a_change_to_the_network_ends_its_plans(programs):
    model = netdsl.Model(netdsl.parse(PLAIN + "\ntrain sgd: epochs=1\nset x -> h1: frozen\ntrain sgd: epochs=1"))
    model.fit(X, Y)
    once = netdsl.Model(netdsl.parse(PLAIN))
    once.fit(X, Y, "sgd", epochs=1)
    assert np.array_equal(model.weights("x", "h1"), once.weights("x", "h1"))


def test_each_fit_calls_its_own_python_loss():
    model = netdsl.Model(netdsl.parse(PLAIN))
    losses = [model.fit(method="reinforce", loss=lambda _, n=n: n, epochs=2).loss[-1] for n in (3.0, 5.0)]
    assert losses == [3, 5]


def test_a_kept_plan_holds_on_to_nothing_of_the_callers():
    model, inputs = netdsl.Model(netdsl.parse(PLAIN)), X.copy()
    model.fit(inputs, Y, "adam", epochs=1)
    alive = weakref.ref(inputs)
    del inputs
    gc.collect()
    assert alive() is None


def test_a_plan_goes_with_its_model_and_does_not_wait_for_the_collector():
    model = netdsl.Model(netdsl.parse(PLAIN))
    for _ in range(2):
        gc.collect()
        model.fit(X, Y, "adam", epochs=1)
    (alive,) = [weakref.ref(plan.kernel) for plan in model.state.machine.plans.values()]
    del model
    assert alive() is None
