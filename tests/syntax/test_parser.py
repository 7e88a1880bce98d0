import json
import os
import subprocess
import sys

import lark
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netdsl
from netdsl.syntax import parser_cache
from netdsl.syntax.formatter import format_spec

LAYERS = "input x[2]\nhidden middle[3]\noutput y\n"
CLEAN = "network n {\n  input x[2]  # in\n  output y: tanh,\n    bias=1\n  x -> y\n}\ndata {\n  1 0 -> 1\n}\n"


def test_the_grammar_has_no_conflicts(caplog):
    caplog.set_level("DEBUG", "lark")
    lark.Lark(parser_cache.grammar(), parser="lalr", start=parser_cache.STARTS, debug=True)
    assert "conflict" not in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace(" -> ", "->"),
        CLEAN.replace("1 0", "1, 0"),
        CLEAN.replace("tanh,", "tanh,  # more below"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(text):
    assert netdsl.parse(text) == netdsl.parse(CLEAN)


@pytest.mark.parametrize("name", ["input", "inputs", "data", "set", "network", "delay", "é", "x2", "full", "net"])
def test_any_word_can_name_a_layer(name):
    network = netdsl.parse(f"input {name}[2]\noutput output\n{name} -> output\n{name}[0] -> output: delay=1")
    assert [link.source.layer for link in network.wire().links] == [name, name]


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2^-1", 0.5),
        ("1 - 2 - 3", -4),
        ("8 / 4 / 2", 1),
        ("1 + 2 * 3 > 6", 1),
        (".5e1", 5),
    ],
)
def test_operators_bind_as_in_mathematics(formula, value):
    assert netdsl.parse(f"output y: bias={formula}").wire().layers["y"].bias.given == value


@pytest.mark.parametrize(
    ("text", "place", "cause", "remedy"),
    [
        ("netwrok xor = 2-1", (4, 1), "`netwrok` does not start a statement", "`network`"),
        ("x -> y: 3delay", (4, 9), "`3delay`", "digit"),
        ("x -> y: frozen delay=1", (4, 16), "`delay` cannot come after `frozen`", "comma"),
        ("x -> y: weights=[1 2]", (4, 20), "`2`", "comma"),
        ("x -> y: weights=[[1, 2]\nmiddle -> y", (4, 17), "`[` is never closed", "`]`"),
        ("x -> y:", (4, 7), "stops short", "x -> h"),
        ("x ->\ny -> x", (4, 3), "stops short", "x -> h"),
        ("x => y", (4, 3), "`=>`", "`->`"),
        ("hidden f = x**2", (4, 14), "`**`", "`^`"),
        ("network n {", (4, 11), "`{` is never closed", "`}`"),
        ("}", (4, 1), "`}` cannot come here", "statement"),
        ("data table.csv", (4, 6), "quotes", 'data "table.csv"'),
        ("data “table.csv”", (4, 6), "`“`", '`"`'),
        ('data "table.csv', (4, 6), "quote is never closed", '`"`'),
        ("data {\n  1 a -> 1\n}", (5, 5), "`a` is not a number", "labels follow the arrow"),
        ("data {\n  0,5 0,2 -> 1\n}", (5, 3), "`0,5` may be one number or two", "point"),
        ("train sgd epochs=3", (4, 11), "`epochs`", "colon"),
        ("expect parameters = 3", (4, 19), "`=`", "`==`"),
        ("width = 3", (4, 1), "`width`", "let width"),
        ("x -> y\x00", (4, 7), "U+0000", "x -> h"),
        ("let a = 1e999", (4, 9), "too large", "1.8e308"),
        ("let a = 9^9^9^9", (4, 12), "no finite value", "finite"),
        pytest.param("let a = " + "(" * 50_000, (4, 109), "more than 100 deep", "simply", id="brackets"),
        pytest.param("let a = " + "-" * 500 + "1", (4, 109), "more than 100 operations deep", "split", id="signs"),
    ],
)
def test_a_syntax_error_gives_its_place_cause_and_remedy(text, place, cause, remedy):
    with pytest.raises(netdsl.SpecError) as caught:
        netdsl.parse(LAYERS + text, "a.net")
    error = caught.value
    assert (error.span.file, error.span.line, error.span.column) == ("a.net", *place)
    assert cause in error.message and remedy in error.help


def test_mistakes_of_every_kind_are_reported_together_and_in_order():
    with pytest.raises(netdsl.SpecError) as caught:
        netdsl.parse(LAYERS + "x -> mdidle\nx => y\nmiddle -> y: delay=-1, froze\ntrain sgd epochs=1\ntrain adamm")
    assert [error.span.line for error in (caught.value, *caught.value.others)] == [4, 5, 6, 6, 7, 8]


def test_a_broken_declaration_raises_no_false_alarms():
    for declaration in ("hidden h[3: tanh", "hidden h[3] tanh", "hidden h[0]", "hidden h[3]: tahn"):
        with pytest.raises(netdsl.SpecError) as caught:
            netdsl.parse(f"input x\n{declaration}\noutput y\nx -> h -> y")
        assert (caught.value.span.line, caught.value.others) == (2, [])


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text,
        lambda text: text.replace("0.", ".").replace("], ", "],  # a row\n").replace("]]", "],\n]"),
        lambda text: text.replace(" 0.", " +0."),
        lambda text: text.replace("[[", "[[1 * "),
    ],
)
def test_a_long_list_reads_exactly_however_it_is_spelt(respell):
    weights = np.random.default_rng(0).uniform(-1, 1, (20, 30))
    text = f"input x[30], e[2]\noutput y[20]\nx -> y: weights={respell(json.dumps(weights.tolist()))}\ne[0] -> y\n"
    assert np.array_equal(netdsl.parse(text).wire().tensors[0].given, weights)
    with pytest.raises(netdsl.SpecError) as caught:
        netdsl.parse(text + "x -> z")
    assert caught.value.span.line == text.count("\n") + 1


@pytest.mark.parametrize("last", ["[1]", "1", "[1, 1e999]", "[1, [2]]"])
def test_a_long_list_must_be_rectangular_and_finite(last):
    with pytest.raises(netdsl.SpecError, match="`weights` cannot be"):
        netdsl.parse(f"input x[2]\noutput y[101]\nx -> y: weights=[{'[1, 2], ' * 100}{last}]")


def test_rows_hold_numbers_gaps_pictures_labels_and_steps():
    text = LAYERS + 'data {\n  "#." ?, -1e2 -> T "a b" ".#"\n  1; 2 -> 0.5; 3 -> Iris-setosa\n}'
    first, second = netdsl.parse(text).steps[0].rows
    np.testing.assert_array_equal(first.inputs, [[1, 0, np.nan, -100]])
    assert first.targets == (("T", "a b", 0, 1),)
    assert (second.inputs, second.targets) == (((1,), (2,), (3,)), ((), (0.5,), ("Iris-setosa",)))


def test_a_backslash_in_a_path_stays_as_typed():
    assert netdsl.parse(LAYERS + r'data "C:\new\users\t.csv"').steps[0].path == r"C:\new\users\t.csv"


def test_checking_imports_no_heavy_library_and_survives_a_bad_cache(tmp_path):
    program = (
        "import sys, netdsl; netdsl.parse('network a = 2-3-1x: hidden=relu\\ntrain: rate=decay(1, 0.1)').wire();"
        "assert not {'numpy', 'networkx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"NETDSL_CACHE": str(tmp_path)}, check=True)
    (cached,) = tmp_path.iterdir()
    whole = cached.read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        for folder, content in (tmp_path, whole[:-9] + b"\x00" + whole[-8:]), (cached / "not a folder", whole):
            cached.write_bytes(content)
            patch.setenv("NETDSL_CACHE", str(folder))
            assert parser_cache.parser.__wrapped__().parse("x -> y", start="chain").data == "chain"
            assert len(cached.read_bytes()) == len(whole)


WORDS = [
    "network",
    "input",
    "hidden",
    "output",
    "visible",
    "settle",
    "let",
    "rule",
    "activation",
    "loss",
    "data",
    "train",
    "set",
    "expect",
    "column",
    "x",
    "y",
    "h",
    "_",
    "0",
    "1",
    "-1",
    "2.5",
    "1e400",
    '"a"',
    '"#."',
    "?",
    "->",
    "<->",
    ":",
    ",",
    "=",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "@",
    "..",
    "^",
    "*",
    "/",
    "-",
    "<",
    "==",
    ";",
    "window",
    "pool",
    "pairs",
    "random",
    "learn",
    "decay",
    "all",
    "weights",
    "bias",
    "delay",
    "mask",
    "tie",
    "name",
    "off",
    "frozen",
    "distance",
    "transposed",
    "tanh",
    "softmax",
    "none",
    "true",
    "\n",
    "\n",
    "\n",
    "#",
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=2), max_size=12))
def test_any_text_gives_a_network_or_an_error(words):
    for read in (netdsl.parse, format_spec):
        try:
            read(LAYERS + " ".join(words))
        except netdsl.Error as error:
            assert error.span and error.help and str(error)
