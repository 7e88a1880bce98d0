import llvmlite.binding as llvm
import pytest

import netdsl
from netdsl.cli.inspect import STAGES


def test_statements_write_a_shorthand_out(cli):
    text = cli("inspect", "xor.net", "--stage", "statements").out
    assert {"  x -> h1", "  h1 -> y", "  x -> y"} <= set(text.splitlines())
    assert netdsl.parse(text).shapes == {"x": (2,), "h1": (1,), "y": (1,)}


def test_a_shorthand_may_have_options_but_a_specs_text_is_not_a_file(cli):
    assert "h1[3]: relu" in cli("inspect", "2-3-1: hidden=relu", "--stage", "statements").out
    with pytest.raises(netdsl.Error, match="netdsl.parse"):
        netdsl.load("network a = 2-3-1")


def test_the_graph_has_its_edges_and_order(cli):
    lines = [line.split() for line in cli("inspect", "elman.net", "--stage", "graph").out.splitlines()]
    assert ["h", "->", "h", "full", "1", "h->h@1", "[4,", "4]"] in lines
    assert [" ".join(words) for words in lines[-3:]] == ["1. bit", "2. in a loop over time: h", "3. odd"]


def test_the_forward_and_backward_passes_read_as_the_textbook_does(cli):
    assert cli("inspect", "2-1", "--stage", "forward", "--json").json["lines"][-3:] == [
        "y.net[row] = y.bias   for row < 4",
        'y.net[row] += "x->y"[i] * x[row, i]   for row < 4, i < 2',
        "y[row] = sigmoid(y.net[row])   for row < 4",
    ]
    assert {
        "d.y.net[row] += y[row] * (1 - y[row]) * d.y[row]   for row < 4",
        '"d.x->y"[i] += x[row, i] * d.y.net[row]   for i < 2, row < 4',
    } <= set(cli("inspect", "2-1", "--stage", "backward").out.splitlines())
    assert "for t < 5, backwards:" in cli("inspect", "elman.net", "--stage", "backward").out


def test_the_llvm_is_valid_whatever_the_layers_are_called(cli, tmp_path):
    (tmp_path / "odd.net").write_text('network n {\n input "a\\u{a}b"[2]\n output y\n "a\\u{a}b" -> y\n}')
    text = cli("inspect", "odd.net", "--stage", "llvm").out
    assert "; y[row] = sigmoid(y.net[row])" in text
    with llvm.parse_assembly(text) as module:
        module.verify()
        assert "store" in str(module.get_function("run"))


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("spec", ["penguins.net", "lstm.net", "tdnn.net"])
def test_each_stage_shows_open_sizes_formulas_and_windows(cli, spec, stage):
    assert len(cli("inspect", spec, "--stage", stage).out.splitlines()) > 5


def test_a_stage_that_does_not_exist_is_explained(cli):
    assert "no weight learns by a gradient" in cli("inspect", "hopfield.net", "--stage", "backward", status=1).err
    assert "takes its size from data" in cli("inspect", "_-3-_", "--stage", "graph", status=1).err
