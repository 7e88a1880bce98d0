"""The passes that speed up recurrent, convolutional and attention networks: each is applied, and changes no result."""

from unittest import mock

import numpy as np
import pytest
from engines import WIDTHS, guarded, verifying

import netdsl
from netdsl import backends
from netdsl.backends.native.codegen import Generator
from netdsl.backends.native.target import Target
from netdsl.backends.native.tiling import tiled
from netdsl.ir import extent

AVX2 = Target("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma", 32, 16)
LSTM = "input x[7]\nhidden h = lstm(x, 45)\noutput y[3]: linear\nh -> y"
CTRNN = "input x[7]\nhidden h = ctrnn(x, 27, steps=2, by=rk4)\noutput y[3]: linear\nh -> y"
CONVOLUTIONS = """input x[12, 12, 2]
hidden a[_, _, 7], b[_, _, 11]: tanh
output y[3]: linear
x -> a -> b: window(3, 3)
b -> y"""
TRANSFORMER = "input x[19, 24]\nhidden h = transformer(x, 2, 40, causal=true)\noutput y[3]: linear\nh -> y"


def examples(model, rows, steps=20):
    wiring, rng = model.state.machine.wiring, np.random.default_rng(0)
    lead = (rows, steps) if wiring.memory else (rows,)
    return [rng.normal(size=(*lead, side[0].size)) for side in (wiring.inputs, wiring.outputs)]


class Planned(BaseException):
    """Carries a program out, before the time goes in compiling it."""


def training(spec, batch):
    def stop(program, *_):
        raise Planned(program)

    model = netdsl.Model(netdsl.parse(spec))
    with mock.patch.object(backends, "load", stop), pytest.raises(Planned) as planned:
        model.fit(*examples(model, 2 * batch), "adam", batch=batch, epochs=100)
    return Generator(planned.value.args[0], 4, AVX2)


def tiling_of_sum(generator, name):
    (nest,) = [n for n in generator.nests if any(s.buffer.name == name and n.summed(s) for s in n.statements)]
    return tiled(nest, generator.orientation, AVX2.registers, 4, generator.cost)


@pytest.fixture(scope="module")
def convolutions():
    return training(CONVOLUTIONS, 32)


@pytest.fixture(scope="module")
def lstm():
    return training(LSTM, 32)


def test_a_sum_along_the_rows_shares_its_loads_in_two_directions(convolutions):
    tiling = tiling_of_sum(convolutions, "d.a->b")
    assert tiling.lanes.along and tiling.rows > 1 and tiling.width > 1


def test_the_overlapping_gradient_of_a_window_is_tiled(convolutions):
    assert tiling_of_sum(convolutions, "d.a").rows > 1


def test_each_thread_takes_its_rows_through_the_whole_time_loop(lstm):
    assert [extent(repeat.axis) for repeat in lstm.sharded] in ([2], [4])


def test_the_gradient_of_a_gate_is_never_stored(lstm):
    assert "d.h.i" in {buffer.name for buffer in lstm.program.buffers} - {buffer.name for buffer in lstm.stored}


def test_a_gate_and_its_neighbours_have_the_same_axis_in_the_lanes():
    generator = training(LSTM.replace("45", "150"), 13)
    gates = [buffer for buffer in generator.program.buffers if buffer.name in ("h", "h.c", "h.i", "h.g", "h.o")]
    assert len({generator.orientation.inner(buffer) for buffer in gates}) == 1


def test_a_time_constant_is_worked_out_before_the_time_loop():
    nests = training(CTRNN, 1).nests
    costly = [nest for nest in nests for s in nest.statements if any(node.op == "exp" for node in s.value.walk())]
    assert costly and all(20 not in map(extent, (*nest.bound, *nest.statements[0].axes)) for nest in costly)


def test_a_residual_sum_and_a_masked_score_join_the_products_before_them():
    generator = training(TRANSFORMER, 1)
    unstored = {buffer.name for buffer in generator.program.buffers} - {buffer.name for buffer in generator.stored}
    assert {"h.attend", "h.change", "h.attend.score", "h.attend.score.einsum"} <= unstored


def test_temporary_buffers_share_memory():
    generator = training(TRANSFORMER, 1)
    offsets = [generator.places[buffer].offset for buffer in generator.stored]
    assert len(set(offsets)) < len(offsets) - 10


def test_a_block_compiles_to_the_code_of_its_layers_written_out():
    written_out = """input x[7]
    hidden i[45], f[45], o[45]: sigmoid
    hidden g[45]: tanh
    hidden c[45] = f * c@1 + i * g
    hidden h[45] = o * tanh(c)
    output y[3]: linear
    x -> {i, f, o, g}
    h -> {i, f, o, g}: delay=1
    h -> y"""
    assert training(written_out, 4).program.text == training(LSTM, 4).program.text


def test_an_einsum_is_tiled_as_a_link_is():
    ends = "input x[24, 64]\noutput y[3]\nh -> y\n"
    link = training(ends + "hidden h[_, 48]: linear, bias=none\nx -> h: window(1)", 4)
    einsum = training(ends + 'hidden w[64, 48] = learn(0)\nhidden h = einsum("ti,io->to", x, w)', 4)
    first, second = tiling_of_sum(link, "h.net"), tiling_of_sum(einsum, "h.einsum")
    assert first.rows * first.vectors == second.rows * second.vectors >= 8


@pytest.mark.parametrize(("spec", "batch"), [(LSTM, 26), (CTRNN, 9), (CONVOLUTIONS, 32), (TRANSFORMER, 24)])
def test_results_are_the_references_at_each_width_and_on_any_number_of_threads(spec, batch, monkeypatch):
    def trained(engine, threads=1):
        monkeypatch.setenv("NETDSL_THREADS", str(threads))
        model = netdsl.Model(netdsl.parse(spec), engine=engine)
        model.fit(*examples(model, batch + 5), "sgd", batch=batch, rate=0.01, epochs=2)
        return model.parameters

    with verifying():
        expected = trained("numpy")
    for width in WIDTHS:
        with guarded(width):
            np.testing.assert_allclose(alone := trained("native"), expected, rtol=0, atol=2e-5)
    np.testing.assert_array_equal(trained("native", threads=3), alone)
