import ctypes
import ctypes.util

import numpy as np
import pytest

import netdsl
from benchmarks.peers import fann
from netdsl import data

NET = """FANN_FLO_2.1
num_layers=3
network_type=0
layer_sizes=3 3 2
scale_included=0
neurons (num_inputs, activation_function, activation_steepness)=(0, 0, 0) (0, 0, 0) (0, 0, 0) \
(3, 5, 5.0e-001) (3, 5, 1) (0, 5, 1) (3, 3, 0.5) (0, 3, 0.5)
connections (connected_to_neuron, weight)=(0, 1) (1, 2) (2, -1) (0, -1) (1, 0.5) (2, 0) (3, 2) (4, -3) (5, 0.25)
"""


@pytest.fixture
def load(tmp_path):
    def opened(text):
        (tmp_path / "made.net").write_text(text)
        return netdsl.load(tmp_path / "made.net", precision="float64", engine="numpy")

    return opened


def test_steepness_goes_into_the_weights_of_plain_layers(load):
    model = load(NET)
    hidden = np.tanh([0.5 * (1 + 4 - 1), -1 + 1])
    assert model.predict([1, 2]) == pytest.approx([1 / (1 + np.exp(-(hidden @ [2, -3] + 0.25)))])
    assert [layer.activation for layer in model.state.machine.wiring.layers.values()] == [None, "tanh", "sigmoid"]


def test_the_rectifiers_of_later_versions(load):
    for code, below in (18, 0), (19, -0.01):
        text = NET.replace("(3, 3, 0.5)", f"(3, {code}, 1)").replace("(3, 2) (4, -3) (5, 0.25)", "(0, 1) (1, 0) (5, 0)")
        assert load(text).predict([[-1, 0], [2, 0], [999, 0]]).ravel().tolist() == [below, 2, 150]


def test_decimal_commas_are_told_from_those_between_numbers(load):
    head, tail = NET.split("neurons")
    wanted = load(NET).predict([1, 2])
    assert load(f"{head}neurons{tail.replace('.', ',')}").predict([1, 2]) == wanted
    assert load(NET.replace("(0, 1) (1, 2)", "(0,1) (1,2)")).predict([1, 2]) == wanted


def test_finite_numbers_whose_product_is_not_are_refused(load):
    with pytest.raises(netdsl.SpecError, match="too large"):
        load(NET.replace("5.0e-001", "1e308"))


def test_a_column_that_never_varied_is_not_scaled(load):
    lines = "mean_in=5 7|deviation_in=0 2|new_min_in=-1 0|factor_in=1 0.5|mean_out=10|deviation_out=3|new_min_out=0"
    scales = "".join(f"\nscale_{line}" for line in f"{lines}|factor_out=0.5".split("|"))
    scaled = load(NET.replace("included=0", "included=1" + scales)).predict([1, 8])
    assert scaled == pytest.approx((load(NET).predict([1, 0.75]) / 0.5 - 1) * 3 + 10)


@pytest.mark.parametrize(
    "old, new, message, line",
    [
        ("2.1", "1.1", "`FANN_FLO_1.1` is not supported", 1),
        ("type=0", "type=2", "`network_type=2` is not supported", 3),
        ("layers=3", "layers=4", "has 3 sizes", 4),
        ("3 3 2", "3 99999999999 2", "8 items, but `layer_sizes` adds up to 100,000,000,004", 6),
        ("(3, 5, 1)", "(4000000000, 5, 1)", "number of inputs", 6),
        ("(3, 5, 1)", "(3, 20, 1)", "activation function 20, of neuron 4, is not supported", 6),
        ("(3, 5, 1)", "(3, 5, -1)", "negative steepness", 6),
        ("(4, -3)", "(7, -3)", "neuron 6 reads neuron 7", 7),
        ("(4, -3)", "(4, inf)", "`inf` is not a finite number", 7),
        ("0.25", "0, 25", "19 numbers, where 18 belong", 7),
        ("included=0", "included=1", "no `scale_mean_in` line", 7),
    ],
)
def test_faults_name_their_line(load, old, new, message, line):
    with pytest.raises(netdsl.SpecError, match=message) as caught:
        load(NET.replace(old, new))
    assert caught.value.span.line == line


def test_a_file_cut_anywhere_is_refused(load):
    for end in range(10, len(NET) - 1):
        with pytest.raises(netdsl.SpecError) as caught:
            load(NET[:end])
        assert caught.value.span


# Against the library itself


@pytest.fixture
def made(tmp_path):
    """Has FANN save one of its networks, and imports that."""
    if not ctypes.util.find_library("floatfann"):
        pytest.skip("FANN is not installed")

    def imported(net, engine="numpy", save="save"):
        fann.call(save, net, str(tmp_path / "fann.net").encode())
        spec = netdsl.load(tmp_path / "fann.net").network.to_spec()
        return netdsl.Model(netdsl.parse(spec), precision="float64", engine=engine)

    return imported


def create(kind, sizes, *rate, seed=0):
    net = fann.call(f"create_{kind}_array", *rate, len(sizes), np.array(sizes, np.uint32), result=ctypes.c_void_p)
    connections = np.zeros(fann.call("get_total_connections", net, result=ctypes.c_uint), fann.CONNECTION)
    fann.call("get_connection_array", net, connections)
    connections["weight"] = np.random.default_rng(seed).uniform(-1, 1, len(connections)) if seed else [1, 0]
    fann.call("set_weight_array", net, connections, len(connections))
    return net


@pytest.mark.parametrize("code", range(18))
def test_every_activation_and_the_clamp(made, code):
    net = create("standard", [1, 1])
    fann.call("set_activation_function_output", net, code)
    fann.call("set_activation_steepness_output", net, 0.75)
    inputs = np.float32([*np.arange(-5, 5, 0.125), -1000, 1000])[:, None]  # FANN's products are exact in float32
    np.testing.assert_allclose(made(net).predict(inputs), fann.outputs(net, inputs), atol=1e-7, rtol=0)


@pytest.mark.parametrize(
    "kind, sizes, rate",
    [("standard", [4, 6, 5, 3], ()), ("sparse", [20, 30, 4], (0.1,)), ("shortcut", [3, *[1] * 20, 2], ())],
)
def test_mixed_neurons_in_each_topology(made, engine, kind, sizes, rate):
    net, random = create(kind, sizes, *rate, seed=1), np.random.default_rng(2)
    for layer, size in enumerate(sizes[1:], 1):
        for neuron in range(size):
            fann.call("set_activation_function", net, int(random.choice([3, 8, 11])), layer, neuron)
            fann.call("set_activation_steepness", net, float(random.choice([0.25, 1])), layer, neuron)
    inputs, model = random.uniform(-1, 1, (5, sizes[0])).astype(np.float32), made(net, engine)
    np.testing.assert_allclose(model.predict(inputs), fann.outputs(net, inputs), atol=1e-5)
    assert len(model.state.machine.wiring.layers) <= 10


@pytest.mark.parametrize("code", [0, 1, 2, 3, 4, 5, 6, 12, 13])
def test_fixed_point_as_the_fixed_library_runs_it(made, tmp_path, code):
    net = create("standard", [2, 3], seed=3)
    fann.call("set_activation_function_output", net, code)
    model, fixed = made(net, save="save_to_fixed"), ctypes.CDLL(ctypes.util.find_library("fixedfann"))
    fixed.fann_create_from_file.restype, fixed.fann_run.restype = ctypes.c_void_p, ctypes.POINTER(ctypes.c_int)
    theirs = ctypes.c_void_p(fixed.fann_create_from_file(str(tmp_path / "fann.net").encode()))
    one = fixed.fann_get_multiplier(theirs)
    for row in (1, 0), (-1, 1), (0.5, 0.25):
        outputs = fixed.fann_run(theirs, (ctypes.c_int * 2)(*(int(value * one) for value in row)))[:3]
        np.testing.assert_allclose(model.predict(row), np.array(outputs) / one, atol=8 / one)


# Real files


def test_xor(reference_data):
    outputs = netdsl.load(reference_data / "fann-nets/xor_float.net").predict(reference_data / "fann/xor.data")
    np.testing.assert_allclose(outputs.ravel(), [-0.983579, 0.990033, 0.974352, -0.978851], atol=1e-6)


LOOSER = {"cascade": 1e-4, "scaling": 1e-4, "shortcut_no_hidden": 1e-4, "meetci_fixed": 0.005}


@pytest.mark.parametrize("name", ["xor_float", "robot_float", "meetci_float", "sparse", *LOOSER])
def test_real_networks_answer_as_in_fann(reference_data, engine, name):
    model = netdsl.load(reference_data / f"fann-nets/{name}.net", precision="float64", engine=engine)
    rows = np.loadtxt(reference_data / f"fann-nets/{name}.expected.csv", delimiter=",", skiprows=1)
    inputs, outputs = np.hsplit(rows, [model.state.machine.wiring.inputs[0].size])
    np.testing.assert_allclose(model.predict(inputs), outputs, atol=LOOSER.get(name, 1e-6), rtol=0)
    assert len(model.state.machine.wiring.layers) <= 4


def test_a_scaled_network_trains_on_and_is_saved_in_raw_units(reference_data, tmp_path):
    model, table = netdsl.load(reference_data / "fann-nets/scaling.net"), reference_data / "fann/scaling.data"
    before = model.evaluate(table)["rmse"]
    model.fit(table, method="lbfgs", epochs=20)
    model.save(tmp_path / "on.safetensors")
    assert netdsl.load(tmp_path / "on.safetensors").evaluate(table)["rmse"] < before
    assert model.predict(table).mean() == pytest.approx(data.read_table(table).numbers("y[0]").mean(), abs=0.1)
