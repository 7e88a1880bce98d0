"""Backpropagation through a few statements, against gradients worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from netdsl import backends
from netdsl.formula import call, where
from netdsl.ir import Buffer, Loop, Program, add, axis, copy, loop, put, raise_to, table
from netdsl.plan import Backward

LOSS = Buffer("loss")


def given(*values):
    return Buffer("w", (len(values),), initial=np.array(values))


@pytest.fixture
def gradient(engine):
    def gradient(block, wanted):
        backward, result = Backward(block, {LOSS: 1.0}, [wanted]), wanted.like("result")
        body = [*block, *backward.body, *backward.sums(wanted), copy(result, backward.gradient(wanted))]
        kernel = backends.load(Program(body), np.dtype("float64"), engine)
        kernel.run()
        return kernel[result].tolist()

    return gradient


def test_slopes_multiply_along_a_chain_and_add_across_branches(gradient):
    w, square, i = given(1, 2, 3), Buffer("square", (3,)), axis(3)
    block = [put(square[i], w[i] * w[i]), add(LOSS[()], square[i] * w[i]), add(LOSS[()], 10.0 * w[i])]
    assert gradient(block, w) == [13, 22, 37]  # 3w² + 10


def test_an_element_that_a_table_picks_twice_gets_both_gradients(gradient):
    w, i = given(0, 0, 0), axis(3)
    assert gradient([add(LOSS[()], w[table([2, 0, 2])[i]] * table([1.0, 10.0, 100.0])[i])], w) == [10, 0, 101]


def test_a_tie_for_the_maximum_shares_the_gradient(gradient):
    w, largest = given(5, 1, 5), Buffer("largest")[()]
    block = [put(largest, -np.inf), raise_to(largest, w[axis(3)]), add(LOSS[()], largest)]
    assert gradient(block, w) == [0.5, 0, 0.5]


def test_a_passive_statement_passes_no_gradient(gradient):
    w, held, i = given(2, 3), Buffer("held", (2,)), axis(2)
    block = [replace(put(held[i], w[i]), passive=True), add(LOSS[()], held[i] * w[i])]
    assert gradient(block, w) == [2, 3]


def test_the_branch_that_is_not_taken_adds_no_nan(gradient):
    w, i = given(0, 4), axis(2)
    assert gradient([add(LOSS[()], where(w[i] > 0.0, call("log", w[i]), 0.0))], w) == pytest.approx([0, 0.25])


def test_a_loop_runs_backwards_and_the_weights_sum_leaves_it(gradient):
    w, state, t = given(2), Buffer("state", (4,)), axis(3)
    block = [put(state[0], 1.0), *loop(t, [put(state[t + 1], w[0] * state[t])]), add(LOSS[()], state[3])]
    assert gradient(block, w) == [12]  # 3w²
    backward = Backward(block, {LOSS: 1.0}, [w])
    assert [statement.reverse for statement in backward.body if isinstance(statement, Loop)] == [True]
    assert not any(isinstance(statement, Loop) for statement in backward.sums(w))
