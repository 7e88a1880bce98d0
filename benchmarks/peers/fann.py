"""FANN 2.2 through ctypes (Debian's `libfann-dev`), which runs whole epochs in C."""

import ctypes
import ctypes.util
import tempfile
from ctypes import POINTER, c_char_p, c_float, c_uint, c_void_p
from functools import cache

import numpy as np

INCREMENTAL, RPROP = 0, 2
ACTIVATIONS = {"linear": (0, 1.0), "sigmoid": (3, 0.5), "tanh": (5, 1.0)}  # FANN's number, and the steepness
CONNECTION = np.dtype([("source", "u4"), ("target", "u4"), ("weight", "f4")])


@cache
def library():
    path = ctypes.util.find_library("floatfann")
    if path is None:
        raise ImportError("FANN is not installed")
    return ctypes.CDLL(path)


def call(name, *args, result=None):
    """Call `fann_NAME`. Python floats pass as C floats, and arrays as pointers."""
    function = getattr(library(), f"fann_{name}")
    function.restype = result
    passed = [
        c_float(a) if isinstance(a, float) else c_void_p(a.ctypes.data) if isinstance(a, np.ndarray) else a
        for a in args
    ]
    value = function(*passed)
    return c_void_p(value) if result is c_void_p else value


def training_data(inputs, targets):
    with tempfile.NamedTemporaryFile("w") as file:
        print(len(inputs), inputs.shape[1], targets.shape[1], file=file)
        np.savetxt(file, np.hstack([inputs, targets]), "%.9g")
        file.flush()
        return call("read_train_from_file", c_char_p(file.name.encode()), result=c_void_p)


def outputs(net, inputs):
    count = call("get_num_output", net, result=c_uint)
    return np.array([call("run", net, row, result=POINTER(c_float))[:count] for row in inputs])


def network(workload):
    shortcut, sizes, start = workload.kind == "skips", np.array(workload.sizes, np.uint32), workload.start
    net = call(f"create_{'shortcut' if shortcut else 'standard'}_array", len(sizes), sizes, result=c_void_p)
    for place, name in ("hidden", workload.hidden), ("output", workload.output):
        call(f"set_activation_function_{place}", net, ACTIVATIONS[name][0])
        call(f"set_activation_steepness_{place}", net, ACTIVATIONS[name][1])
    # FANN lists each unit's weights in turn, with the bias after the first layer that feeds it.
    blocks = []
    for name in workload.names[1:]:
        first, *others = (start[f"{source}->{name}"] for source, target in workload.links if target == name)
        blocks.append(np.hstack([first, start[f"{name}.bias"][:, None], *others]).ravel())
    connections = np.zeros(call("get_total_connections", net, result=c_uint), CONNECTION)
    call("get_connection_array", net, connections)
    connections["weight"] = np.concatenate(blocks)
    call("set_weight_array", net, connections, len(connections))
    return net


def runner(workload):
    online = workload.method == "sgd" and workload.batch == 1
    known = workload.hidden in ACTIVATIONS and workload.output in ACTIVATIONS
    if not known or workload.kind not in ("layered", "skips") or not (online or workload.method == "rprop"):
        return None
    start, data = network(workload), training_data(*workload.data)

    def train(epochs):
        net = call("copy", start, result=c_void_p)
        call("set_training_algorithm", net, INCREMENTAL if online else RPROP)
        call("set_train_error_function", net, 0)
        call("set_learning_rate", net, workload.rate)
        call("train_on_data", net, data, epochs, 0, 0.0)
        return lambda: outputs(net, workload.data[0])

    return train
