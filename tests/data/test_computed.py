import numpy as np
import pytest

import netdsl


def column(formula, rows=7):
    spec = f"network n = 1-1: output=linear\ndata: rows={rows}, inputs=[p], target=t {{\n p = {formula}\n t = 0.5\n}}"
    return netdsl.Model(netdsl.parse(spec), precision="float64").state.prepared().train.inputs[:, 0]


def test_row_counts_from_zero_and_mod_agrees_with_python():
    assert column("row()").tolist() == list(range(7))
    assert column("mod(row() - 4, 3)").tolist() == [(n - 4) % 3 for n in range(7)]


def test_a_draw_is_the_same_wherever_a_function_reads_it():
    values = column("mod(10 * random(), 3)", rows=500)
    assert values.min() >= 0 and values.max() < 3


def test_two_written_draws_are_independent():
    assert np.std(column("random() + random()", rows=5000)) == pytest.approx(6**-0.5, abs=0.02)


def test_a_layer_has_no_row():
    with pytest.raises(netdsl.SpecError, match="computed column"):
        netdsl.parse("input x\noutput y = x + row()").check()


def test_a_comparison_costs_no_digits():
    assert column("123456789.1 * (row() > 0)", rows=2).tolist() == [0, 123456789.1]
