import numpy as np
import pytest
from numpy.testing import assert_array_equal

import netdsl
from netdsl import data

PLAIN = "network n = 2-3"
DELAYED = "network n {\n input x[2]\n output y[3]\n x -> y: delay=1\n}"


def convert(spec, X, Y=None):
    return data.from_arrays(X, Y, netdsl.parse(spec).wire(0), np.float32)


def test_arrays_that_are_right_are_not_copied():
    X, Y = np.ones((4, 5, 2), np.float32), np.ones((4, 5, 3), np.float32)
    for spec, x, y in (PLAIN, X[0], Y[0]), (DELAYED, X, Y):
        examples, _ = convert(spec, x, y)
        assert np.shares_memory(examples.inputs, X) and np.shares_memory(examples.targets, Y)


BASE = np.arange(16, dtype=np.float32).reshape(4, 4)


@pytest.mark.parametrize("X", [BASE[:, ::2], BASE[:2].T, BASE[:, :2].astype(int), BASE[:, :2].tolist(), BASE[:0, :2]])
def test_other_arrays_are_made_contiguous(X):
    inputs = convert(PLAIN, X)[0].inputs
    assert inputs.flags.c_contiguous and inputs.dtype == np.float32
    assert_array_equal(inputs, X)


@pytest.mark.parametrize(
    "spec, shape, lengths, result",
    [
        (PLAIN, (2,), None, (3,)),
        (PLAIN, (5, 2), None, (5, 3)),
        ("network n = 1-3", (5,), None, (5, 3)),
        ("network n {\n input x[2, 4]\n output y[3]\n x -> y\n}", (5, 2, 4), None, (5, 3)),
        (DELAYED, (5, 2), [5], (5, 3)),
        (DELAYED, (2, 5, 2), [5, 5], (2, 5, 3)),
    ],
)
def test_outputs_take_the_form_of_the_inputs(spec, shape, lengths, result):
    examples, restore = convert(spec, np.zeros(shape))
    assert (examples.lengths is None and lengths is None) or examples.lengths.tolist() == lengths
    assert restore(np.zeros((len(examples.inputs), 3))).shape == result


def test_uneven_sequences_with_a_class_for_each_step_or_each_sequence():
    X = [np.zeros((2, 2)), np.zeros((1, 2))]
    examples, restore = convert(DELAYED, X, [[0, 1], [2]])
    assert examples.lengths.tolist() == [2, 1] and [len(piece) for piece in restore(examples.targets)] == [2, 1]
    assert_array_equal(examples.targets, np.eye(3))
    assert_array_equal(convert(DELAYED, X, [1, 2])[0].targets, [[np.nan] * 3, [0, 1, 0], [0, 0, 1]])
    assert_array_equal(convert(DELAYED, np.zeros((1, 2, 2)), [1])[0].targets, [[np.nan] * 3, [0, 1, 0]])


@pytest.mark.parametrize(
    "X, Y, cause",
    [
        (np.zeros((4, 3)), None, r"shape \[4, 3\]"),
        (np.zeros((4, 2)), np.zeros((3, 3)), r"shape \[3, 3\]"),
        (np.zeros((2, 2)), [0, 3], "class indices from 0 to 2"),
        (np.zeros((2, 2)), ["a", "b"], "real numbers"),
        (np.zeros((1, 2)), [[0, 1, -1]], "cannot reach the target -1"),
        ([[0, 0], [0, np.nan]], None, "NaN at row 1, column 1"),
        ([[1e300, 0]], None, "too large"),
        ([[0, 0], [0]], None, "one length"),
        (np.zeros((1, 2), complex), None, "real numbers"),
        (np.zeros((0, 2)), np.zeros((0, 3)), "no rows"),
    ],
)
def test_mistakes(X, Y, cause):
    with pytest.raises(netdsl.DataError, match=cause):
        convert(PLAIN, X, Y)


@pytest.mark.parametrize(
    "output, Y, expected",
    [
        ("_", [0, 2, 1], (3, "softmax")),
        ("3", [0, 2, 1], (3, "softmax")),
        ("2", [0, 1, 1], (2, "softmax")),
        ("_", [0, 1, 1], (1, "sigmoid")),
        ("1", [0, 2, 1], (1, "linear")),
        ("_", [0.5, 2, 1], (1, "linear")),
        ("_", [[0, 1], [1, 1], [0, 0]], (2, "sigmoid")),
    ],
)
def test_sizes_and_activations_come_from_the_arrays(output, Y, expected):
    wiring = data.size_for_arrays(netdsl.parse(f"network n = _-{output}"), np.zeros((3, 5)), Y).wire(0)
    assert wiring.inputs[0].size == 5 and (wiring.outputs[0].size, wiring.outputs[0].activation) == expected
