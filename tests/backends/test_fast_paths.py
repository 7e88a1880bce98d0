"""Each fast path gives the same answers as the slow one, so only these tests, which time nothing, see it vanish."""

import re
import threading
from unittest import mock

import networkx as nx
import numpy as np
import pytest

import netdsl
from netdsl import backends
from netdsl.backends.native import NativeKernel, compiler, loops
from netdsl.backends.native.codegen import Generator
from netdsl.backends.native.target import Target
from netdsl.runtime import dataset

AVX2 = Target("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma", 32, 16)


class Planned(BaseException):
    """Carries a program out, before the time goes in compiling it."""


def generator_for(action):
    def stop(program, *_):
        raise Planned(program)

    with mock.patch.object(backends, "load", stop), pytest.raises(Planned) as planned:
        action()
    return Generator(planned.value.args[0], 4, AVX2)


def predicting(model, rows=1000):
    inputs = sum(layer.size for layer in model.state.machine.wiring.inputs)
    return generator_for(lambda: model.predict(np.ones((rows, inputs))))


def training(shorthand, rows, method="sgd", **options):
    inputs, *_, outputs = map(int, shorthand.split("-"))
    X, Y = np.ones((rows, inputs)), np.ones((rows, outputs))
    return generator_for(lambda: netdsl.load(shorthand).fit(X, Y, method, epochs=100, **options))


def nest_writing(generator, name):
    (nest,) = [nest for nest in generator.nests if any(s.buffer.name == name for s in nest.statements)]
    return nest


def spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.fixture(scope="module")
def wide():
    return training("400-520-130-7", 640, batch=64)


def test_bias_product_and_activation_share_a_nest_and_skip_memory():
    generator = predicting(netdsl.load("20-30-3"))
    assert [s.buffer.name for s in nest_writing(generator, "h1").statements] == ["h1.net", "h1.net", "h1"]
    assert "h1.net" not in {buffer.name for buffer in generator.stored}


def test_a_gradient_is_used_by_its_step_without_being_stored(wide):
    assert nest_writing(wide, "d.x->h1") is nest_writing(wide, "x->h1")
    assert "d.x->h1" not in {buffer.name for buffer in wide.stored}


@pytest.mark.parametrize(("shorthand", "rows", "lanes"), [("2-3-1", 1000, 64), ("20-200-1", 2, 200)])
def test_vectors_run_across_rows_of_narrow_layers_and_units_of_wide_ones(shorthand, rows, lanes):
    generator = predicting(netdsl.load(shorthand), rows)
    assert generator.orientation.best(nest_writing(generator, "h1")).axis.value.extent == lanes


def test_a_large_product_is_blocked_in_registers_and_prefetched():
    generator = training("400-520-7", 640, batch=64)
    with spy(loops.NestWriter, "__init__") as writers:
        text = generator.module().text
    (tiling, *_) = [call.args[3] for call in writers.call_args_list if call.args[2] is nest_writing(generator, "h1")]
    assert tiling.rows > 1 and tiling.rows * tiling.vectors >= 8
    assert "llvm.prefetch" in text


def test_an_operand_that_is_read_crosswise_is_packed(wide):
    assert any(s.buffer.name.endswith(".packed") for nest in wide.nests for s in nest.statements)


@pytest.mark.parametrize("link", ["full", "window(3, 3, pad=same)"])
def test_regular_links_need_no_tables_or_library_calls(link):
    spec = (
        f"network n {{\n input x[8, 8]\n hidden h[8, 8, 8]: tanh\n output y[9]: softmax\n x -> h: {link}\n h -> y\n}}"
    )
    generator = predicting(netdsl.Model(netdsl.parse(spec)))
    assert not [buffer for buffer in generator.program.buffers if buffer.constant]
    assert not re.findall(r"@llvm\.(?:exp|log|tanh|pow)", generator.module().text)


def test_the_code_of_an_irregular_graph_does_not_grow_with_its_edges():
    def statements(units):
        graph = nx.DiGraph([(a, b) for b in range(units) for a in range(b) if a == b - 1 or (a * b) % 7 == 3])
        generator = predicting(netdsl.Model(netdsl.from_networkx(graph, [0], [units - 1])))
        return sum(len(nest.statements) for nest in generator.nests)

    assert statements(200) == statements(20)


def test_a_deep_network_is_cut_into_functions():
    assert "define internal void @part" in predicting(netdsl.load("2-" * 70 + "1")).module().text


def test_threads_split_large_products_and_large_batches_but_not_small_jobs(wide):
    assert wide.has_threads and not wide.sharded
    assert training("20-30-3", 5000, "rprop").sharded
    assert not training("2-2-1", 4).has_threads
    assert predicting(netdsl.load("64-64-10")).sharded
    assert not predicting(netdsl.load("700-700-10")).sharded


@pytest.mark.parametrize(("output", "has_threads"), [("h[0]", True), ("sum(h)", False)])
def test_threads_are_not_used_if_one_core_must_fetch_all_of_their_work_at_each_step(output, has_threads):
    model = netdsl.Model(netdsl.parse(f"input x\nhidden h[200000] = h@1 + x - y@1\noutput y[1] = {output}"))
    assert predicting(model).has_threads == has_threads


def test_helper_threads_are_started(monkeypatch):
    monkeypatch.setenv("NETDSL_THREADS", "3")
    with spy(threading, "Thread") as threads, spy(NativeKernel, "run") as runs:
        netdsl.load("200-300-3").predict(np.ones((1000, 200)))
    serve = runs.call_args.args[0].code.serve
    assert serve and [call.kwargs["target"] for call in threads.call_args_list] == [serve, serve]


@pytest.mark.parametrize("shape", [(5,), (3, 5), (200, 5)])
def test_a_few_rows_go_straight_to_a_kernel_that_is_kept(shape):
    model = netdsl.load("5-20-3")
    model.predict(np.ones(shape))
    with (
        spy(backends, "load") as loads,
        spy(dataset.Dataset, "__init__") as datasets,
        spy(NativeKernel, "bind") as binds,
        spy(type(model.state.machine), "pack") as weight_copies,
    ):
        model.predict(np.zeros(shape))
    assert not (loads.called or datasets.called or binds.called or weight_copies.called)


def test_one_compiled_program_serves_any_seed_rate_and_number_of_rows():
    def fit(seed, rate, rows):
        netdsl.load("3-4-2", seed).fit(np.ones((rows, 3)), np.ones((rows, 2)), "sgd", batch=8, rate=rate, epochs=seed)

    fit(2, 0.1, 80)
    with spy(compiler, "_link") as links:
        fit(3, 0.2, 160)
    assert not links.called


@pytest.mark.parametrize("recurrent", [False, True])
def test_examples_of_about_one_size_share_their_code_and_the_spare_room_counts_for_nothing(
    recurrent, monkeypatch, tmp_path
):
    monkeypatch.setenv("NETDSL_CACHE", str(tmp_path))
    monkeypatch.setattr(compiler, "_loaded", {})
    backends.can_compile()
    spec = "input x[3]\noutput y[2]: linear, bias=none\nx -> y" + "\ny -> y: delay=1, weights=0, frozen" * recurrent
    inputs, targets = np.random.default_rng(0).normal(size=(2, 104, 3))
    with spy(compiler, "build") as builds:
        for count in 97, 100, 103:
            model, x, y = netdsl.Model(netdsl.parse(spec), precision="float64"), inputs[:count], targets[:count, :2]
            start = model.parameters.reshape(2, 3).copy()
            history = model.fit(x, y, "sgd", batch="all", rate=0.1, epochs=1)
            errors = x @ start.T - y
            assert history.loss[0] == pytest.approx((errors**2).sum() / 2 / count)
            assert model.parameters.reshape(2, 3) == pytest.approx(start - 0.1 * errors.T @ x / count)
    assert builds.call_count == 1


def test_code_on_disk_is_not_generated_again(monkeypatch, tmp_path):
    monkeypatch.setenv("NETDSL_CACHE", str(tmp_path))
    backends.can_compile()
    with spy(compiler, "build") as builds:
        for _ in range(2):
            monkeypatch.setattr(compiler, "_loaded", {})
            netdsl.load("3-4-2").predict([1, 2, 3])
    assert builds.call_count == 1


def test_denormal_numbers_are_flushed_inside_a_kernel_on_x86():
    assert "or i32 %mode, 32832" in (text := predicting(netdsl.load("2-1")).module().text)
    assert "call i32 @flush_denormals()" in text


def test_the_reference_multiplies_large_matrices_without_spelling_out_the_terms():
    with mock.patch.object(np, "einsum", side_effect=np.einsum) as products:
        netdsl.load("100-100", engine="numpy").predict(np.ones((64, 100)))
    assert products.called
