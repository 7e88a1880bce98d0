"""The verifier accepts what is in range and refuses what may not be. Every other test's programs pass through it."""

import numpy as np
import pytest

import netdsl
from netdsl import backends
from netdsl.formula import call, equal, where
from netdsl.ir import Buffer, Program, add, axis, loop, put, table, when

VALUES, RESULT = Buffer("values", (5,)), Buffer("result")[()]
NUMBER, WHOLE = Buffer("number")[()], Buffer("whole", integer=True)[()]


def read(index):
    return [add(RESULT, VALUES[index])]


def through_scratch(value):
    index = Buffer("index", integer=True, scratch=True)[()]
    return [put(index, value), *read(index)]


def ragged(counts):
    row = axis(3)
    return loop(row, read(table([0, 1, 4])[row] + axis(3, table(counts)[row])))


def one_kind(kind):
    turn = axis(4)
    return loop(turn, when(equal(table([0, 1, 0, 1])[turn], kind), read(table([4, 9, 0, 7])[turn])))


def declared(high):
    return Buffer("declared", integer=True, bounds=(0, high))[()]


def guarded(*first):
    index = declared(99)
    return when(index < 5, [*(put(index, value) for value in first), *read(index)])


def counter(step):
    index = declared(4)
    return [put(index, step(index))]


def remainder(divisor):
    return read(WHOLE - call("quotient", WHOLE, divisor) * divisor)


def wrapped(size):
    index = declared(9)
    return read(where(index < size, index, index - size))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        pytest.param(read(axis(5)), read(axis(6)), id="an axis"),
        pytest.param(read(4 - axis(5)), read(3 - axis(5)), id="below zero"),
        pytest.param(read(axis(2) * 3 + axis(2)), read(axis(2) * 3 + axis(3)), id="a stride"),
        pytest.param(read(table([4, 0])[axis(2)]), read(table([5, 0])[axis(2)]), id="a table"),
        pytest.param(ragged([1, 3, 1]), ragged([1, 3, 2]), id="starts and counts"),
        pytest.param(one_kind(0), one_kind(1), id="a table under a condition"),
        pytest.param(read(declared(4)), read(declared(5)), id="declared bounds"),
        pytest.param(read(axis(5, declared(5))), read(axis(5, WHOLE)), id="a limit"),
        pytest.param(counter(lambda n: call("min", n + 1, 4)), counter(lambda n: n + 1), id="a write to bounds"),
        pytest.param(guarded(), guarded(50), id="a condition that stops being true"),
        pytest.param(remainder(5), remainder(6), id="a remainder"),
        pytest.param(wrapped(5), wrapped(4), id="a choice"),
        pytest.param(read(call("below", WHOLE, 5)), read(call("below", WHOLE, 6)), id="a random draw"),
        pytest.param(through_scratch(3), through_scratch(WHOLE), id="a scratch buffer"),
        pytest.param(
            through_scratch(call("min", call("max", NUMBER, 0.0), 4.0)),
            through_scratch(call("min", 4.0, call("max", 0.0, NUMBER))),
            id="a clamp that lets NaN through",
        ),
    ],
)
def test_only_indexes_that_are_in_range_are_proven(right, wrong):
    Program(right)
    with pytest.raises(IndexError, match="must be from 0 to 4, but may be from"):
        Program(wrong)


def test_an_index_must_be_in_range_even_in_a_sum_with_no_terms():
    row = axis(6)
    terms = axis(2, table([2, 1, 2, 1, 1, 0])[row])
    with pytest.raises(IndexError, match="index 0 of `values`"):
        Program(loop(row, [add(RESULT, VALUES[row], (terms,))]))


def test_a_proven_clamp_holds_for_any_number(engine):
    program = Program(through_scratch(call("min", call("max", NUMBER, 0.0), 4.0)))
    kernel = backends.load(program, np.dtype("float32"), engine)
    kernel[VALUES] = [10, 11, 12, 13, 14]
    for number, expected in (np.nan, 10), (-np.inf, 10), (2, 12), (1e30, 14), (np.inf, 14):
        kernel[NUMBER.value], kernel[RESULT.value] = number, 0
        kernel.run()
        assert kernel[RESULT.value] == expected


def test_python_cannot_break_declared_bounds(engine):
    index = declared(4)
    kernel = backends.load(Program(read(index)), np.dtype("float32"), engine)
    with pytest.raises(IndexError, match="from 0 to 4"):
        kernel[index.value] = 5


def test_links_that_reach_only_part_of_a_layer(engine):
    spec = """
    network n {
      input x
      hidden h[3]: linear
      output y: linear
      x -> h -> y: weights=1
      h[2] -> h[0:2]: weights=[[2], [3]]
      h[1] -> h[0]: weights=0.5
    }"""
    # h is [1 + 2 + 0.5 * 4, 1 + 3, 1]
    assert netdsl.Model(netdsl.parse(spec), engine=engine).predict([1]).tolist() == [10]
