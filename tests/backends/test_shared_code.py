"""A repeated block is compiled once."""

import numpy as np
import pytest
from engines import sharing_code, threaded

import netdsl
from netdsl.backends.native import codegen, target
from netdsl.runtime import Machine

X = np.random.default_rng(0).normal(size=(12, 6, 5))
Y = np.tanh(X[..., :1])


def stack(count, recurrent=False):
    """Neighbours differ only in a constant, a size or a frozen link, each of which must keep their code apart."""
    lines = ["input h0[5]", "output y: linear", f"h{count} -> y"]
    for n in range(1, count + 1):
        lines.append(f"hidden h{n}[{5 + (n % 5 == 0)}]: tanh({1 + n % 2} * net)")
        lines.append(f"h{n - 1} -> h{n}" + ": frozen" * (n % 10 == 3))
        lines += [f"h{n} -> h{n}: delay=1"] * recurrent
    return netdsl.parse("\n".join(lines))


def test_twice_the_layers_need_no_more_functions(monkeypatch):
    kernels, load = [], Machine.load
    monkeypatch.setattr(Machine, "load", lambda *args: kernels.append(load(*args)) or kernels[-1])
    for count in 30, 60:
        netdsl.Model(stack(count), engine="numpy").fit(X[0], Y[0], "sgd", epochs=0, batch=4)
    texts = [codegen.Generator(kernel.program, 4, target.host()).module().text for kernel in kernels]
    assert 0 < texts[0].count("define internal void @nest") == texts[1].count("define internal void @nest")
    assert texts[1].count("fadd") == texts[0].count("fadd") > 0


@pytest.mark.parametrize("recurrent", [False, True])
def test_shared_functions_give_what_the_reference_does(recurrent):
    models = [netdsl.Model(stack(7, recurrent), precision="float64", engine=engine) for engine in ("numpy", "native")]
    data = (X, Y) if recurrent else (np.vstack(X), np.vstack(Y))
    with sharing_code(), threaded():
        for model in models:
            model.fit(*data, "adam", epochs=1, batch=12)
    np.testing.assert_allclose(*(model.parameters for model in models), atol=1e-8)
