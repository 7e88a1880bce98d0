import math
import tracemalloc

import numpy as np
import pytest

import netdsl
from netdsl.graph.initial import initial_values

LAYERS = "input x[2]\nhidden middle[3]\noutput y\n"


def count(text):
    return sum(tensor.count for tensor in netdsl.parse(text).wire().tensors)


TDNN = """input speech[15, 16]; hidden h1[_, 8], h2[_, 3]; output phoneme[3]
speech -> h1: window(3); h1 -> h2: window(5); h2 -> phoneme: pool(all, gain=true)"""
LSTM = """input x[4]; hidden i[16], f[16], o[16], g[16]; hidden c[_] = f * c@1 + i * g; hidden h[_] = o * tanh(c)
output y[2]; x -> {i, f, o, g}; h -> {i, f, o, g}: delay=1; h -> y"""


@pytest.mark.parametrize(
    ("text", "parameters"),
    [
        ("network n = 2-1-1x", 7),
        ("network n = 203-80-26", 18_426),
        ("network n = 2-3-4-1: skips=all", 8 + 6 + 8 + 2 + 12 + 3 + 4),
        (TDNN, 521),
        (TDNN.replace("(3)", "(3, shared=false)").replace("(5)", "(5, shared=false)"), 13 * 392 + 9 * 123 + 6),
        (LSTM, 1378),
        ("visible m[5, 5]: bias=none; m <-> m", 300),
        ("visible a[4], b[4]; hidden h[2]; a <-> a; b <-> b; {a, b} <-> h", 38),
        ("input x[5]; hidden h[2]; output y[5]; x -> h: name=e; h -> y: tie=e, transposed", 10 + 2 + 5),
        ("input x[3]; output a[2]; output b[2]: tie=a; x -> a: name=e; x -> b: tie=e, delay=1", 8),
        ("input x[3]; output y[4]: radial(width=learn(1)); x -> y: distance", 16),
        ("input a[5], b[9]; output p[_, 2], q[_, 2]; a -> p: window(3), name=w; b -> q: tie=w", 6 + 2 + 2),
        ("input x; output y[2]; x -> y: delay=0..11", 26),
        ("input x[10]; output y[10]; x -> y: random(0.2)", 30),
        ("input x[4, 4]; output y[2, 2]; x -> y: pool(2, 2, by=max)", 0),
        ("input x[4, 4]; output y[3]; x[1:3, ::2] -> y[-1]; x -> y: pairs([0, 15], [1, 1])", 4 + 2 + 3),
    ],
)
def test_parameter_counts(text, parameters):
    assert count(text.replace("; ", "\n")) == parameters


@pytest.mark.parametrize(
    ("source", "pattern", "target", "shape"),
    [
        ("28, 28", "window(5, 5)", "_, _, 6", (24, 24, 6)),
        ("7, 8, 3", "window(3, 2, stride=2, pad=same)", "_, _, 4", (4, 4, 4)),
        ("10", "window(3, dilation=2, pad=1)", "_", (8,)),
        ("7, 6, 3", "pool(2, 2)", "_, _, _", (3, 3, 3)),
        ("7, 6, 3", "pool(all)", "_", (3,)),
        ("7, 6", "one_to_one", "_", (42,)),
        ("7, 6", "one_to_one", "_, _", (7, 6)),
    ],
)
def test_sizes_are_inferred(source, pattern, target, shape):
    assert netdsl.parse(f"output y[{target}]\ninput x[{source}]\nx -> y: {pattern}").shapes["y"] == shape


def test_data_fills_open_sizes_and_activations():
    network = netdsl.parse("input x[_, 2]\nhidden h[_, 4]\noutput y[_]\noutput z: tanh\nx -> h: window(3)\nh -> {y, z}")
    assert (network.unsized, network.unsettled) == (["x", "y"], ["y"])
    with pytest.raises(netdsl.SpecError, match="not known yet"):
        network.wire()
    with pytest.raises(netdsl.SpecError, match="7 values do not fit"):
        network.sized({"x": 7}, {"y": 3}, {})
    layers = network.sized({"x": 10}, {"y": 3}, {"y": "softmax", "z": "linear"}).wire().layers
    assert [(layer.shape, layer.activation) for layer in layers.values()] == [
        ((5, 2), None),
        ((3, 4), "sigmoid"),
        ((3,), "softmax"),
        ((1,), "tanh"),
    ]


def test_huge_networks_are_counted_without_being_allocated():
    count("network warm = 1-1")
    tracemalloc.start()
    text = "visible m[1000000]\nhidden h[1000000]\nm <-> m\nm -> h: random(0.5)\nh -> h: delay=1"
    assert count(text) == (10**12 - 10**6) // 2 + 10**12 // 2 + 10**12 + 2 * 10**6
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 900_000


@pytest.mark.parametrize(
    ("text", "cause", "remedy"),
    [
        ("x -> mdidle", "no layer is named `mdidle`", "did you mean `middle`?"),
        ("input x", "already a layer named `x`, on line 1", "rename"),
        ("x -> y: delay2", "`delay2` is not", "`delay`"),
        ("x -> y: frozen, frozen", "twice", "keep one"),
        ("x -> y: full, one_to_one", "twice", "keep one"),
        ("x -> y\nx[:] -> y: delay=0", "stated twice", "remove one"),
        ("x[2:2] -> y", "selects no unit", "[2]"),
        ("x[0.0] -> y", "cannot select units", "whole number"),
        ("x[[]] -> y", "cannot select units", "whole number"),
        ("x[2] -> y", "outside its layer", "from 0"),
        ("y -> x", "input layer", "visible"),
        ("x <-> y", "input layer", "visible"),
        ("hidden f = y\nx -> f", "formula layer", "linear"),
        ("hidden f = x + middle", "mixes the shapes [2] and [3]", "equal or 1"),
        ("hidden f[1] = 2 * x", "gives the shape [2]", "`f[2]`"),
        ("hidden f = y: bias=1", "`bias` does not apply", "leave it out"),
        ("hidden h: columns=[a]", "`columns` does not apply", "leave it out"),
        ("hidden h[_]\nx -> h", "cannot be inferred", "write it"),
        ("hidden h: bias=1\nx -> h: distance", "has no bias", "leave it out"),
        ("x -> middle: weights=[[1, 2, 3], [4, 5, 6]]", "[3, 2] is needed", "transposed"),
        ("x -> middle: weights=[1, 2, 3, 4, 5, 6]", "[3, 2] is needed", "[to][from]"),
        ("x -> middle: one_to_one", "2 and 3", "middle[_]"),
        ("x -> middle: window(3)", "spans [3]", "pad=same"),
        ("x -> middle: window(1)", "gives [2]", "`_`"),
        ("x -> y: window(1, strid=2)", "no option `strid`", "`stride`"),
        ("x -> y: pool(2), frozen", "no weights", "leave it out"),
        ("x -> y: pairs([0, 2], [0, 0])", "no unit 2", "0 to 1"),
        ("x -> y: mask=[1, 2]", "0s and 1s", "weights="),
        ("x -> y: init=spectral(0.9)", "square", "itself"),
        ("x -> y: transposed", "needs weights", "tie="),
        ("x -> y: tie=enc", "no link is named `enc`", "name=enc"),
        ("x -> y: name=a\nmiddle -> y: tie=a", "needs [1, 3]", "same sizes"),
        ("x -> {middle, y}: name=a", "is taken", "one link"),
        ("x -> middle: rule=delta", "needs a target", "output"),
        ("middle <-> middle: weights=[[0, 1, 2], [1, 0, 3], [2, 4, 0]]", "symmetric", "[j][i]"),
        ("settle y\nsettle y", "settles twice", "once"),
        ("set q: off", "no layer or link is named `q`", "`middle`"),
        ("x -> y\ntrain\nset x -> y: weights=[1, 2, 3]", "[1, 2] is needed", "[to][from]"),
        ("train lbfgs: lattice=hex", "does not apply to `lbfgs`", "`rules`"),
        ("expect 1 0", "checks nothing", "->"),
        ("expect parameters", "checks nothing", "comparison"),
        ("expect weights(x, y) == []", "cannot be compared", "number"),
        ("hidden h[1000000, 1000000, 2]", "2,000,000,000,000 units", "limits"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_a_remedy(text, cause, remedy):
    with pytest.raises(netdsl.SpecError) as caught:
        netdsl.parse(LAYERS + text)
    error = caught.value
    assert cause in error.message and remedy in error.help
    assert error.span.line >= 4 and error.span.column and not error.others


@pytest.mark.parametrize(
    ("text", "cycle"),
    [
        ("x -> middle -> y -> middle", "middle -> y -> middle"),
        ("middle -> middle: delay=0..1", "middle -> middle"),
        ("middle[0] -> middle[1] -> middle[2] -> middle[0]", "middle[0] -> middle[1] -> middle[2] -> middle[0]"),
        ("middle -> middle: mask=[[0, 0, 0], [0, 0, 1], [0, 1, 0]]", "middle[1] -> middle[2] -> middle[1]"),
        ("hidden f[2] = f + x", "f[0] -> f[0]"),
        ("hidden s[2]: softmax\ns[0] -> s[1]", "s -> s"),
        ("hidden a\na <-> y\ny -> middle -> a", "middle -> y -> middle"),
    ],
)
def test_a_cycle_is_shown_with_both_remedies(text, cycle):
    with pytest.raises(netdsl.SpecError) as caught:
        netdsl.parse(LAYERS + text)
    assert caught.value.message.endswith(cycle)
    assert "settle" in caught.value.help and ("delay=1" in caught.value.help or "@1" in caught.value.help)


@pytest.mark.parametrize(
    "text",
    [
        "middle[0] -> middle[1:]",
        "middle[0] -> y -> middle[1]",
        "middle -> middle: mask=[[0, 1, 1], [0, 0, 0], [0, 1, 0]]",
        "middle -> y\ny -> middle: delay=1",
        "middle -> y -> middle\nsettle middle, y",
        "hidden f[3] = 2 * middle\nf[0] -> middle[1]",
    ],
)
def test_cycles_are_judged_on_units(text):
    assert netdsl.parse(LAYERS + text).wire().links


def test_symmetric_links_settle_with_their_neighbours():
    text = "visible a, b, c\nhidden d, e\nb <-> a\nc <-> d\nd <-> e\nsettle e: steps=7"
    wiring = netdsl.parse(text).wire()
    assert [(set(group.layers), group.steps) for group in wiring.settles] == [({*"cde"}, 7), ({*"ab"}, 100)]
    there, back = wiring.links[:2]
    assert back.tensor is there.tensor and (back.transposed, back.source) == (True, there.target)


def weights(text, seed=0, index=0):
    return initial_values(netdsl.parse(text).wire(seed).tensors[index], seed)


def test_starting_weights_suit_the_activation_and_count_every_link():
    text = "input a[100], b[200]\nhidden h[300]: {}\noutput y\n{{a, b}} -> h -> y\nh -> h: delay=1"
    assert weights(text.format("relu")).std() == pytest.approx(math.sqrt(2 / 300), rel=0.02)
    assert weights(text.format("tanh")).std() == pytest.approx(math.sqrt(2 / 600), rel=0.02)
    recurrent = weights(text.format("tanh"), index=3)
    np.testing.assert_allclose(recurrent @ recurrent.T, 0.81 * np.eye(300), atol=1e-12)


def test_a_seed_fixes_each_tensor_whatever_else_is_declared():
    text = "input x[4], z\noutput y[4]\nx -> y: init=normal(0, 1), random(0.5)"
    assert np.array_equal(weights(text, 3), weights(text.replace("x -> y", "z -> y\nx -> y"), 3, 1))
    assert not np.array_equal(weights(text, 3) != 0, weights(text, 4) != 0)
    assert np.count_nonzero(weights(text)) == 8


def test_special_starting_weights():
    reservoir = weights("output h[50]\nh -> h: delay=1, random(0.2), init=spectral(0.8)")
    assert abs(np.linalg.eigvals(reservoir)).max() == pytest.approx(0.8)
    both_ways = weights("visible m[6]\nm <-> m")
    assert np.array_equal(both_ways, both_ways.T) and np.count_nonzero(both_ways) == 30
    assert not weights("network n: init=1 {\nvisible m[6]\nm <-> m: rule=store\n}").any()
    assert (weights("network n = 2-2: init=0.5") == 0.5).all()


def test_weights_come_from_a_file_beside_the_spec(tmp_path):
    text, path = 'input x[2]\noutput y\nx -> y: weights="w.npy"', tmp_path / "w.npy"
    np.save(path, np.array([3, 4]))
    network = netdsl.parse(text, folder=tmp_path)
    assert network.wire().tensors[0].given.tolist() == [[3, 4]] and network.files == [path]
    with pytest.raises(netdsl.SpecError, match="may not be opened"):
        netdsl.parse(text, folder=None).wire()
    whole = path.read_bytes()
    np.save(path, np.array([{}, {}]))
    for content in (path.read_bytes(), whole[:-3], whole[:20], b"", whole.replace(b"(2,)", b"((2,")):
        path.write_bytes(content)
        with pytest.raises(netdsl.SpecError, match="cannot read `w.npy`"):
            netdsl.parse(text, folder=tmp_path)
