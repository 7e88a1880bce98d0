import numpy as np
import pytest
from numpy.testing import assert_array_equal

import netdsl
from netdsl import data

DELAYED = "network n {\n input x\n output y\n x -> y: delay=1\n}\n"


def test_numbers_are_used_as_written_and_size_the_network(prepare):
    prepared = prepare("network n = _-2-_\ndata {\n 100 0 -> 5\n 3 -4 -> ?\n 1 1\n}")
    assert prepared.train.inputs.tolist() == [[100, 0], [3, -4], [1, 1]]
    assert_array_equal(prepared.train.targets[:, 0], [5, np.nan, np.nan])
    assert prepared.network.wire(0).outputs[0].activation == "linear"
    assert prepared.test is None and not prepared.network.columns


@pytest.mark.parametrize(
    "size, targets, activation", [("_", [[0, 1], [1, 0]], "softmax"), ("1", [[1], [0]], "sigmoid")]
)
def test_pictures_and_labels(prepare, size, targets, activation):
    prepared = prepare(f'network n = _-{size}\ndata {{\n "##" ".#" -> T\n "#." "##" -> L\n}}\nexpect "##" "##" -> L')
    assert prepared.train.inputs.tolist() == [[1, 1, 0, 1], [1, 0, 1, 1]]
    assert prepared.train.targets.tolist() == targets
    assert prepared.network.wire(0).outputs[0].activation == activation
    row = prepared.network.steps[0].rows[0]
    assert data.answers(prepared.encoding, row, prepared.train.targets[1:]) == [("L",)]


def test_one_number_for_several_outputs_is_a_class(prepare):
    assert prepare("network n = 1-3\ndata {\n 0 -> 2\n 1 -> 0\n}").train.targets.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_sequences(prepare):
    train = prepare(DELAYED + "data {\n 1; 0 -> 1\n 0 -> 0; 1; 1 -> 1\n}").train
    assert train.lengths.tolist() == [2, 3]
    assert_array_equal(train.targets[:, 0], [np.nan, 1, 0, np.nan, 1])
    assert prepare(DELAYED + "data {\n 1 -> 0\n 0 -> 1\n 0 -> 0\n}").train.lengths.tolist() == [3]


def test_a_settling_network_takes_unknown_inputs_and_no_targets(prepare):
    train = prepare("network n {\n visible m[_]: sign\n m <-> m: rule=store\n}\ndata {\n 1 ? -1\n}").train
    assert_array_equal(train.inputs, [[1, np.nan, -1]])
    assert train.targets is None


def test_rows_need_an_input_layer(prepare):
    with pytest.raises(netdsl.DataError, match="(?s)takes 0 inputs.*declare an `input` layer"):
        prepare("network n {\n hidden x\n output y\n x -> y\n}\ndata {\n 1 -> 0\n}")


@pytest.mark.parametrize(
    "rows, cause, line",
    [
        ("1 0 -> 1\n 1 -> 0", "1 input, where 2", 4),
        ("1 0 1 -> 1", "takes 2 inputs", 3),
        ("1 0 -> 1\n 1 1 -> 0 1", "2 targets, where 1", 4),
        ("1 0 -> 1\n ? 1 -> 0", "settles", 4),
        ("1 1e60 -> 1", "too large", 3),
    ],
)
def test_mistakes_name_their_row(prepare, rows, cause, line):
    with pytest.raises(netdsl.Error, match=cause) as fault:
        prepare(f"network n = 2-1\ndata {{\n {rows}\n}}")
    assert fault.value.span.line == line
