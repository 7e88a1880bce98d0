import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from engines import WIDTHS, guarded

import netdsl
from netdsl.backends.native import assembler, compiler, target
from netdsl.formula import call
from netdsl.ir import Buffer, Program, put
from netdsl.runtime import prediction

WIDE = "network wide = 300-520-130-7: hidden=relu, output=softmax"
XOR = "import netdsl; print(netdsl.load('2-3-1').predict([1, 0]).tolist())"


def through(formula, values, precision, engine="native"):
    spec = f"network f {{\n input x[{len(values)}]\n output y[{len(values)}] = {formula}\n}}"
    return netdsl.Model(netdsl.parse(spec), precision=precision, engine=engine).predict(np.array(values, precision))


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(
    ("formula", "exact"),
    [
        ("exp(x)", np.exp),
        ("tanh(x)", np.tanh),
        ("sigmoid(x)", lambda x: 1 / (1 + np.exp(-x))),
        ("log(abs(x))", lambda x: np.log(abs(x))),
        ("x ^ 3 + abs(x) ^ 0.3 * x", lambda x: x**3 + abs(x) ** 0.3 * x),
    ],
)
def test_inline_functions_are_as_accurate_as_their_arguments(formula, exact, precision):
    sizes = np.concatenate([np.geomspace(1e-6, 80, 500), np.linspace(0.01, 3, 500)])
    x = np.concatenate([sizes, -sizes]).astype(precision).astype(np.longdouble)
    error = abs(through(formula, x, precision) / exact(x) - 1)
    assert (error < (4 + abs(x)) * np.finfo(precision).eps).all()


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_waves_are_accurate_for_any_argument(function, precision):
    near_zeros = np.concatenate([np.arange(1, 3000), np.geomspace(3000, 1e7, 500).round()]) * np.pi / 2
    sizes = np.concatenate([np.linspace(0, 20, 501), np.geomspace(20, 1e37, 1000), [1e5, 1e7], near_zeros])
    x = np.concatenate([sizes, -sizes]).astype(precision)
    exact = function(x.astype(np.longdouble))
    assert (
        abs(through(f"{function.__name__}(x)", x, precision) - exact) <= 4 * np.finfo(precision).eps * abs(exact)
    ).all()


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("modulus", [3, -3, 0.375])
def test_remainders_are_exact_for_any_argument(modulus, precision, engine):
    x = np.array([-1e9, 1e9, -1e30, 1e30, -6, 6, -7.5, 7.5, 0], precision)
    assert through(f"mod(x, {modulus})", x, precision, engine).tolist() == [value % modulus for value in x.tolist()]


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_inline_functions_at_their_extremes(precision):
    x = [-1e30, -1e4, 0, 1e4, 1e30]
    assert through("sigmoid(x)", x, precision) == pytest.approx([0, 0, 0.5, 1, 1], abs=1e-37)
    assert through("tanh(x)", x, precision).tolist() == [-1, -1, 0, 1, 1]
    assert through("exp(x)", x, precision).tolist() == [0, 0, 1, np.inf, np.inf]
    np.testing.assert_equal(through("log(x)", [-1, 0, 1], precision), [np.nan, -np.inf, 0])


def wide_weights(engine="native"):
    rng = np.random.default_rng(0)
    model = netdsl.Model(netdsl.parse(WIDE), engine=engine)
    model.fit(rng.normal(size=(150, 300)), rng.integers(7, size=150), "sgd", batch=70, epochs=2)
    return model.parameters.copy()


@pytest.mark.parametrize("vector_bytes", WIDTHS)
def test_wide_layers_match_the_reference(vector_bytes):
    with guarded(vector_bytes):
        np.testing.assert_allclose(wide_weights(), wide_weights("numpy"), atol=2e-5)


def full_batch_weights():
    rng, model = np.random.default_rng(0), netdsl.load("20-30-3")
    model.fit(rng.normal(size=(1500, 20)), rng.random((1500, 3)), "rprop", epochs=30)
    return model.parameters.copy()


@pytest.mark.parametrize("weights", [wide_weights, full_batch_weights])
def test_results_do_not_depend_on_the_number_of_threads(monkeypatch, weights):
    results = []
    for count in "1", "2", "3", "5":
        monkeypatch.setenv("NETDSL_THREADS", count)
        results.append(weights().tobytes())
    assert len(set(results)) == 1


@pytest.mark.parametrize("cell", ["hidden h[48]: tanh\nx -> h", "hidden h = gru(x, 24)", "hidden h = ctrnn(x, 32)"])
def test_threads_share_a_prediction_of_any_number_of_examples(monkeypatch, cell):
    monkeypatch.setattr(prediction, "SECONDS_FOR_A_THREAD", 1e-9)
    network = netdsl.parse(f"input x[60]\n{cell}\noutput y[3]: linear\nh -> y")
    model, reference = netdsl.Model(network), netdsl.Model(network, engine="numpy")
    monkeypatch.setattr(model.state.machine, "few_rows", 0)
    rng = np.random.default_rng(0)
    for count in 41, 64, 65, 500, 1025:
        sequences = [rng.normal(size=(length, 60)) for length in rng.integers(1, 10, count)]
        inputs, results = rng.normal(size=(count, 60)) if "tanh" in cell else sequences, []
        for threads in "1", "3":
            monkeypatch.setenv("NETDSL_THREADS", threads)
            results.append(np.vstack(model.predict(inputs)))
        assert np.array_equal(*results)
        assert results[0] == pytest.approx(np.vstack(reference.predict(inputs)), abs=1e-4)


def test_a_state_that_overflows_in_any_shard_is_reported(monkeypatch):
    monkeypatch.setenv("NETDSL_THREADS", "3")
    monkeypatch.setattr(prediction, "SECONDS_FOR_A_THREAD", 1e-9)
    spec = "input x[40]\nhidden h[40]: derivative=h * h + net\noutput y[40] = tanh(h)\nx -> h: weights=1"
    model = netdsl.Model(netdsl.parse(spec))
    for place in 0, 333, 599:
        inputs = np.zeros((600, 9, 40))
        inputs[place] = 1e3
        with pytest.raises(netdsl.Error, match="`h"):
            model.predict(inputs)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_a_forked_child_trains_with_threads(monkeypatch):
    monkeypatch.setenv("NETDSL_THREADS", "2")
    expected = wide_weights()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(netdsl.load("2-1").predict, ([0, 0],)).get(60), [0.5])
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(int((wide_weights() != expected).any()))
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_eight_threads_predict_from_one_model():
    model, X = netdsl.load("5-20-3"), np.random.default_rng(0).normal(size=(8, 200, 5))
    expected = [model.predict(rows) for rows in X]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(model.predict, [*X] * 20)), expected * 20)
        by_row = pool.map(lambda rows: [model.predict(x) for x in rows], X)
        np.testing.assert_allclose(list(by_row), expected, atol=1e-6)


def test_the_floating_point_mode_is_restored():
    netdsl.load("2-3-1").predict([1, 0])
    assert np.float32(1e-38) / np.float32(100) > 0


def test_code_can_be_made_for_arm(monkeypatch):
    import llvmlite.binding as llvm

    from netdsl import backends

    programs, load = [], backends.load
    monkeypatch.setattr(backends, "load", lambda program, *rest: programs.append(program) or load(program, *rest))
    wide_weights()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = target.Target("aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32)
    image = compiler.build(programs[0], 4, arm).partition(b"\n")[2]
    assert image[:4] == b"\x7fELF"
    assert int.from_bytes(image[18:20], "little") == 183  # the machine number of AArch64


def run(code, cache):
    environment = os.environ | {"NETDSL_CACHE": str(cache)}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def test_a_damaged_or_unusable_cache_does_no_harm(tmp_path):
    expected = run(XOR, tmp_path).stdout
    entry = max((tmp_path / "code").iterdir(), key=os.path.getsize)  # the other is the trial kernel
    whole = entry.read_bytes()
    for damaged in whole[:-100], whole[:-900] + bytes(900):
        entry.write_bytes(damaged)
        assert run(XOR, tmp_path).stdout == expected != ""
        assert entry.read_bytes() == whole
    assert run(XOR, entry / "below a file").stdout == expected


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_kill_during_a_cache_write_does_no_harm(tmp_path):
    killer = "import os, netdsl; net = netdsl.load('2-3-1'); os.fsync = lambda _: os.kill(os.getpid(), 9); " + XOR
    assert run(killer, tmp_path).returncode == -9
    assert run(XOR, tmp_path).stdout == run(XOR, tmp_path / "clean").stdout != ""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_an_epoch_that_would_last_minutes():
    code = (
        "import numpy as np, netdsl; X = np.zeros((2_000_000, 1), 'float32')\n"
        "model = netdsl.load('1-2000-2000-1')\n"
        "model.fit(X, X, 'sgd', epochs=1, watch=lambda *_: print(flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        time.sleep(0.1)
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=30)[1]


@pytest.mark.parametrize("units", [2, 3, 8, 16, 17, 48, 100])
@pytest.mark.parametrize("output", ["winner(x)", "nearest(x)", "softmax(x)", "x - mean((x - mean(x)) ^ 2)"])
def test_a_sum_sees_the_sum_before_it(output, units):
    network = netdsl.parse(f"network n {{\n input x[{units}]\n output y[{units}] = {output}\n}}")
    X = np.random.default_rng(units).integers(9, size=(50, units)).astype(float)
    expected = netdsl.Model(network, engine="numpy").predict(X)
    np.testing.assert_allclose(netdsl.Model(network).predict(X), expected, atol=1e-5)


def test_a_deep_chain_is_cut_into_functions_and_matches_the_reference():
    X, trained = np.random.default_rng(0).normal(size=(6, 2)), []
    for engine in "native", "numpy":
        model = netdsl.Model(netdsl.parse(f"network n = {'2-' * 40}1: hidden=tanh"), precision="float64", engine=engine)
        model.fit(X, X[:, :1], "adam", epochs=2, batch=2)
        trained.append(model.parameters)
    np.testing.assert_allclose(*trained, atol=1e-8)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("inputs", ["[1.0, 1.0]", "[[1.0, 1.0]] * 3"])
def test_ctrl_c_stops_settling_that_would_never_end(inputs):
    spec = "network n {\n visible v[2]: sign\n v <-> v: weights=-1\n settle v: update=sync, steps=2e9\n}"
    code = (
        f"import netdsl, os, threading; model = netdsl.Model(netdsl.parse({spec!r}))\n"
        f"threading.Timer(1.5, os.kill, (os.getpid(), 2)).start(); [model.predict({inputs}) for _ in range(99)]"
    )
    assert b"KeyboardInterrupt" in subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=8).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_long_compilation_and_leaves_no_process(tmp_path):
    sizes = "-".join(map(str, range(4, 75)))  # layers of one size would share their code, and compile at once
    code = f"import netdsl; netdsl.load('{sizes}-1').fit([[1] * 4] * 8, [1] * 8, 'adam', epochs=1)"
    environment = os.environ | {"NETDSL_CACHE": str(tmp_path)}
    with psutil.Popen([sys.executable, "-c", code], env=environment, stderr=subprocess.PIPE) as program:
        while not (assemblers := program.children()):
            assert program.poll() is None, "LLVM ran in the process that had to answer Ctrl-C"
            time.sleep(0.01)
        assemblers[0].suspend()  # so it would never finish
        time.sleep(0.1)
        program.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in program.communicate(timeout=30)[1]
    assert not psutil.wait_procs(assemblers, timeout=30)[1]


def test_a_child_process_assembles_the_same_code(monkeypatch):
    program = Program([put(Buffer("a")[()], call("exp", Buffer("b")[()]))])
    here = compiler.build(program, 4, target.host())
    monkeypatch.setattr(assembler, "LINES_PER_SECOND", 1)
    monkeypatch.setattr(assembler, "_optimise", None)
    assert compiler.build(program, 4, target.host()) == here


def test_the_memory_of_dropped_code_is_freed(tmp_path):
    code = """
import gc, numpy, psutil
from netdsl.backends.native import NativeKernel, compiler
from netdsl.ir import Buffer, Program, put
from netdsl.runtime import prediction
compiler.KEPT_IN_MEMORY, sizes = 2, []
for constant in range(120):
    NativeKernel(Program([put(Buffer("a")[()], constant + 0.5)]), numpy.dtype("float32")).run()
    gc.collect()
    sizes.append(psutil.Process().memory_info().rss)
print((sizes[-1] - sizes[-101]) // 100)
"""
    assert int(run(code, tmp_path).stdout) < 15_000


@pytest.mark.parametrize(
    "sabotage",
    [
        "import sys; sys.modules['llvmlite.binding'] = None",
        "import llvmlite.binding as b; b.JITLibraryBuilder.add_object_img = lambda builder, _: builder",
        "from netdsl.backends.native import NativeKernel; NativeKernel.run = lambda _: None",
    ],
    ids=["not installed", "does not link", "gives a wrong answer"],
)
def test_numpy_takes_over_where_machine_code_does_not_work(sabotage, tmp_path):
    result = run(f"{sabotage}; {XOR}", tmp_path)
    assert "`numpy` engine is used" in result.stderr
    assert json.loads(result.stdout) == pytest.approx(netdsl.load("2-3-1").predict([1, 0]))


def test_threads_follow_a_cpu_quota(monkeypatch, tmp_path):
    """joblib reads a container's quota, and treats this variable as one."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.delenv("NETDSL_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert run("from netdsl.backends.native import target; print(target.thread_count())", tmp_path).stdout == "1\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("method", "rows"), [("least_squares", 4000), ("levenberg_marquardt", 8)])
def test_ctrl_c_stops_a_large_system_of_equations(method, rows):
    code = f"""
import itertools, signal, time, numpy, netdsl
X, looks, sent = numpy.random.default_rng(0).normal(size=({rows}, 6000)), itertools.count(), []
def watch(*_):  # called ten times a second
    if next(looks) == 8:
        sent.append(time.process_time())
        signal.raise_signal(signal.SIGINT)
try:
    netdsl.load("6000-1").fit(X, X[:, :1] * 3, "{method}", watch=watch)
except KeyboardInterrupt:
    print(time.process_time() - sent[0])
"""
    assert float(subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=30).stdout) < 1
