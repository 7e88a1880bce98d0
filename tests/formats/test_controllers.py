"""Exports, built by the real cross-compilers and run in emulators."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from exports import model_of

import netdsl
from benchmarks import controllers, emulators
from benchmarks.emulators import CORES, Arm
from examples.pendulum import plant
from examples.pendulum.controllers import direct, train_direct
from netdsl.cli import main

pytestmark = pytest.mark.skipif(bool(emulators.lacking()), reason=f"needs {', '.join(emulators.lacking())}")
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")
MIXED = """
    network n {
      input x[5, 5]
      hidden maps[_, _, 3]: relu
      hidden pooled[_, _, 3]
      hidden state = gru(pooled, 5)
      hidden few[4]: softsign
      hidden best[4]: winner
      output y[3]: softmax
      output z[4] = few / (1.5 + best) + 0.01 * random() - x[0, :4]@2
      x -> maps: window(3, 3, pad=same)
      maps -> pooled: pool(2, 2, by=max)
      x -> few: pairs([0, 7, 7, 24, 12], [2, 0, 1, 1, 3])
      state -> {y, best}
    }"""


def test_every_controller_gives_the_bits_of_the_reference(tmp_path):
    model, random = model_of(MIXED), np.random.default_rng(0)
    rows = random.normal(size=(3, 5, 25))
    integer = model.quantise(rows)
    integer.export(tmp_path / "n.c")
    values = np.concatenate([integer.encode(rows), random.choice([-32768, 32767], (1, 5, 25)).astype(np.int16)])
    wanted = integer.run(values)
    for core, *flags in ("Cortex-M0",), ("Cortex-M4",), ("Cortex-M4", "-DNETDSL_SMALL"):
        program = Arm(tmp_path, "n", core, *flags)
        assert np.array_equal([program.run(sequence, 7) for sequence in values], wanted)
        assert not [symbol for symbol in program.symbols if symbol.startswith(("__aeabi_f", "__aeabi_d"))]
        assert program.ram == pytest.approx(integer.memory["state"], abs=16)
    assert np.array_equal(emulators.rows_on_avr(tmp_path, "n", values)[0], wanted)


@pytest.mark.parametrize(("shape", "is_scored"), [("64-32-10", True), ("64-32-10", False), ("100-45-6", True)])
def test_instructions_for_a_dense_network(shape, is_scored, tmp_path):
    model, rows, targets, work = controllers.dense(shape)
    integer = model.quantise(rows, targets if is_scored else None)
    assert ("h1" in integer.wide["weights"]) != is_scored  # so that both sizes of weights are counted
    most = np.array([9700, 3450]) * work / 2368  # half of CMSIS-NN's, on 64-32-10
    integer.export(tmp_path / "net.c")
    values = integer.encode(rows[:4])
    wanted = integer.run(values)
    for core, limit, constants in zip(CORES, most, ("flash", "flash_with_simd"), strict=True):
        program = Arm(tmp_path, "net", core)
        assert np.array_equal(program.run(values, wanted.shape[1]), wanted)
        assert program.instructions(values[0]) <= limit
        assert 0 < program.flash - integer.memory[constants] < 4000


@pytest.mark.parametrize("name", ["sklearn_mlp_classifier", "torchscript_cnn"])
def test_an_onnx_model_reaches_an_m0_in_one_command(name, tmp_path):
    path = Path(__file__).parent / f"onnx_models/{name}.onnx"
    session = onnxruntime.InferenceSession(path)
    (given,) = session.get_inputs()
    x = np.random.default_rng(0).normal(1, 2, (100, *given.shape[1:])).astype(np.float32)
    rows, table = x.reshape(100, -1), tmp_path / "rows.csv"
    np.savetxt(table, rows, delimiter=",")
    assert main(["export", str(path), "-o", str(tmp_path / f"{name}.c"), "--integer", str(table)]) == 0
    wanted = np.array(
        [[*row.values()] if isinstance(row, dict) else row for row in session.run(None, {given.name: x})[-1]]
    )
    integer = netdsl.load(path).quantise(table)
    found = Arm(tmp_path, name, "Cortex-M0").run(integer.encode(rows[:10]), 3)
    assert np.array_equal(found, integer.run(integer.encode(rows[:10])))
    np.testing.assert_allclose(integer.predict(rows[:10]), wanted[:10], atol=0.02)


def test_weights_beyond_the_reach_of_an_avr_do_not_compile_for_one(tmp_path):
    """Each array is small enough for the compiler, and the chip has the flash."""
    model_of("network n = 80-80-80-80").export(tmp_path / "n.c")
    with pytest.raises(AssertionError, match="over an AVR's limit of 64,000"):
        emulators.tool(tmp_path, "avr-gcc", "-mmcu=atmega2560", "-c", "n.c")
    emulators.tool(tmp_path, "arm-none-eabi-gcc", "-c", "n.c")


def test_float_weights_stay_in_an_avrs_flash(tmp_path):
    model = model_of("network n = 20-32-4: hidden=tanh, output=softmax")
    model.export(tmp_path / "n.c")
    rows = np.random.default_rng(0).normal(size=(3, 20)).astype(np.float32)
    np.testing.assert_allclose(emulators.rows_on_avr(tmp_path, "n", rows[None])[0][0], model.predict(rows), atol=1e-5)
    assert emulators.sizes(tmp_path, "avr")[1] < 100


def test_the_pendulum_stays_up_in_integers_and_on_an_atmega(tmp_path):
    model = train_direct(0)
    integer = model.quantise()
    assert plant.balanced(direct(integer)) == plant.balanced(direct(model)) == len(plant.STARTS)
    integer.export(tmp_path / "pendulum.c")
    assert controllers.pendulum_on_avr(tmp_path, plant.STARTS[[0, -1]], 500) == [500, 500]


@pytest.mark.parametrize(
    ("trained", "epochs", "metric"),
    [(controllers.digits, 3, "accuracy"), (controllers.vowels, 30, "sequence_accuracy")],
)
def test_real_models_keep_their_test_scores(trained, epochs, metric, reference_data):
    model, test = trained(reference_data, epochs=epochs)
    before = model.evaluate(test)[metric]
    assert before > 0.9
    assert model.quantise().evaluate(test)[metric] >= before - 0.01


@pytest.mark.skipif(not ARDUINO.is_dir(), reason="needs the Arduino core for AVR")
def test_the_arduino_librarys_example_links_for_an_uno(tmp_path):
    model, library = model_of("network time = 20-32-4"), tmp_path / "Net.arduino"
    for integer in None, np.eye(20):  # the second export replaces the first
        model.export(library, integer=integer)
    properties = dict(line.split("=") for line in (library / "library.properties").read_text().splitlines()[1:])
    assert (library / "src" / properties["includes"]).is_file()
    (sketch,), core = library.glob("examples/*/*.ino"), ARDUINO / "cores/arduino"
    flags = ["-Os", "-mmcu=atmega328p", "-DF_CPU=16000000L", "-DDECIMAL_DIG=9", *emulators.UNUSED_DROPPED]
    flags += [f"-I{folder}" for folder in (core, ARDUINO / "variants/standard", library / "src")]
    emulators.tool(
        tmp_path, "avr-gcc", *flags, "-std=gnu11", "-c", *library.glob("src/*.c"), core / "wiring.c", core / "hooks.c"
    )
    parts = [core / f"{name}.cpp" for name in ("main", "HardwareSerial", "HardwareSerial0", "Print", "Stream", "abi")]
    sources = [*tmp_path.glob("*.o"), *parts, "-include", "Arduino.h", "-x", "c++", sketch]
    emulators.tool(tmp_path, "avr-gcc", *flags, "-std=gnu++11", "-fno-exceptions", *sources, "-o", "program.elf")
    assert emulators.sizes(tmp_path, "avr")[1] < 400


def test_an_arduino_library_replaces_nothing_else(tmp_path):
    (folder := tmp_path / "Mine.arduino").mkdir()
    (folder / "library.properties").write_text("name=mine")
    with pytest.raises(netdsl.Error, match="that name is taken"):
        model_of("network n = 2-1").export(folder)
    assert [path.read_text() for path in folder.iterdir()] == ["name=mine"]


def test_training_again_replaces_its_library_and_no_other_folder(tmp_path):
    spec, library = str(Path(__file__).parents[2] / "specs" / "xor.net"), tmp_path / "Xor.arduino"
    assert main(["train", spec, "-o", str(library)]) == main(["train", spec, "-o", str(library)]) == 0
    (library / "library.properties").write_text("name=Mine")
    assert main(["train", spec, "-o", str(library)]) != 0
    assert (library / "library.properties").read_text() == "name=Mine"
