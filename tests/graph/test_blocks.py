"""Blocks: what a use expands to, how it is written and saved, and its mistakes."""

import numpy as np
import pytest

import netdsl
from netdsl.syntax.blocks import LIBRARY, library
from netdsl.syntax.formatter import format_spec

CELL = """block cell(x, size=8) -> h {
  hidden gate[size]: sigmoid
  hidden fresh[size]: tanh
  hidden h[size] = gate * h@1 + (1 - gate) * fresh
  x -> {gate, fresh}
  h -> {gate, fresh}: delay=1
}
"""
STACK = CELL + "input  x[4]\nhidden a = cell(x, 16)\nhidden b = cell(a, 16): repeat=2\noutput y[2]: softmax\nb -> y\n"
NESTED = """let width = 3
block step2(x, gain=2) -> y {
  hidden inner[width]: tanh
  hidden y = layer_norm(gain * inner + x)
  x -> inner: name=into
  x -> inner: delay=1
  penalty 0.1 * inner^2
}
input x[3], z[3]
"""
X = np.random.default_rng(0).normal(size=(6, 6))


def model_of(spec, **options):
    return netdsl.Model(netdsl.parse(spec), engine="numpy", **options)


def test_a_block_is_the_same_as_its_layers_written_out():
    flat = CELL.split("\n", 1)[1].rstrip("}\n").replace("size", "5")
    out = "\noutput y[2]\nh -> y"
    written, used = model_of("input x[6]\n" + flat + out), model_of(CELL + "input x[6]\nhidden h = cell(x, 5)" + out)
    used.parameters = written.parameters
    np.testing.assert_equal(used.predict(X), written.predict(X))
    np.testing.assert_equal(used.predict(X, layer="h.gate"), written.predict(X, layer="gate"))
    np.testing.assert_equal(used.predict(X, layer="h.h"), written.predict(X, layer="h"))


def test_repeats_chain_and_dotted_names_work_wherever_a_layers_does():
    model = model_of(
        STACK + "a.gate[:2] -> y\nb.0 -> y\na.h -> y\nset b.1.gate: bias=3\ntrain sgd: only=b.1.fresh, epochs=1"
    )
    assert model.size == 672 + 2 * 1056 + 34 + 4 + 32 + 32
    assert model.weights("b.0", "b.1.gate").shape == (16, 16) and (model.bias("b.1.gate") == 3).all()
    before = model.parameters.copy()
    model.fit(X[:, :4], np.arange(6) % 2)
    assert model.bias("b.1.fresh").any() and np.count_nonzero(model.parameters != before) <= 2 * 256 + 16


def test_shared_copies_have_one_set_of_weights():
    once, thrice = (model_of(NESTED + f"output y = step2(x): repeat={count}, shared") for count in (1, 3))
    assert once.size == thrice.size == 27
    thrice.parameters = once.parameters = np.random.default_rng(1).normal(size=27)
    x = X
    for _ in range(3):
        x = np.hstack([once.predict(x), x[:, 3:]])
    np.testing.assert_allclose(thrice.predict(X), x[:, :3], atol=1e-4)


@pytest.mark.parametrize("options", ["", ", repeat=2", ", repeat=2, shared"])
def test_a_tied_use_computes_the_same_function(options):
    uses = f"hidden b = step2(z): tie=a{options}\nhidden a = step2(x): dropout=0{options}\noutput y = a - b"
    model = model_of(NESTED + uses)
    model.parameters = np.random.default_rng(1).normal(size=model.size)
    assert model.size == 27 * (2 if options == ", repeat=2" else 1)
    assert not model.predict(np.hstack([X[:, :3], X[:, :3]])).any() and model.predict(X).all()


def test_a_frozen_use_has_no_parameters():
    assert model_of(NESTED + "hidden a = step2(x): frozen\noutput y\na -> y").size == 4


DEEP = """block pair(x) -> y {
  hidden m[2]: tanh
  hidden y[2]: tanh
  x -> m -> y
}
block outer(x) -> y {
  hidden m[2]: tanh
  x -> m
  hidden y = pair(m)
}
input x[6]
hidden a = pair(x)
hidden b = pair(a): repeat=2
hidden c = outer(b)
hidden d = layer_norm(c + a)
output y: linear
{c, d} -> y
"""
PARTS = {"a": 20, "a.y": 6, "a.m": 14, "b": 24, "b.0": 12, "b.1": 12, "b.1.y": 6, "c": 18, "c.y": 12, "c.y.y": 6}


@pytest.mark.parametrize("name", PARTS)
def test_only_trains_all_that_a_name_stands_for(name):
    network = netdsl.parse(DEEP + f"train sgd: only={name}, epochs=1, batch=all")
    assert netdsl.parse(network.to_spec()) == network
    for model, options in (model_of(network.to_spec()), {"rate": 0.5}), (model_of(DEEP), {"only": name, "epochs": 1}):
        before = model.parameters.copy()
        model.fit(X, X[:, 0], method="sgd", **options)
        assert (model.parameters != before).sum() == PARTS[name]


@pytest.mark.parametrize(("name", "count"), (PARTS | {"a.y": 2, "a.m": 2, "b.1.y": 2, "c.y.y": 2, "d": 4}).items())
def test_set_freezes_all_that_a_name_stands_for(name, count, tmp_path):
    whole = model_of(DEEP)
    frozen = whole.network
    frozen.set(name, "frozen")
    netdsl.Model(frozen, engine="numpy").save(tmp_path / "m")
    for model in model_of(frozen.to_spec()), netdsl.load(tmp_path / "m", engine="numpy"):
        assert model.size == whole.size - count
        assert np.allclose(model.predict(X), whole.predict(X))
    thawed = model.network
    thawed.set(name, frozen=False)
    assert model_of(thawed.to_spec()).size == whole.size
    later = netdsl.parse(DEEP + f"train sgd: epochs=1\nset {name}: frozen\ntrain sgd: epochs=1")
    assert netdsl.parse(later.to_spec()) == later


def test_thawing_a_use_leaves_what_its_block_freezes():
    spec = "input x[3]\nhidden r = reservoir(x, 4)\nhidden a = gru(r, 2): frozen\noutput y\na -> y\n"
    thawed = model_of(spec + "set {r, a}: frozen=false, start=1")
    assert thawed.size == model_of(spec.replace(": frozen", "")).size
    assert model_of(thawed.network.to_spec()).size == thawed.size


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("pick(x)", lambda x: x[:, 1:3]),
        ("pick(x[2:])", lambda x: x[:, 3:5]),
        ("pick(2 * x + 1)", lambda x: 2 * x[:, 1:3] + 1),
        ("pick(pick(x), stop=2)", lambda x: x[:, 2:3]),
        ("pick(x, squash=tanh)", lambda x: np.tanh(x[:, 1:3])),
        ("pick(x, squash=leaky_relu(slope=0.5))", lambda x: np.maximum(x, x / 2)[:, 1:3]),
        ("twice(x, part=pick)", lambda x: x[:, 2:3]),
    ],
)
def test_arguments_may_be_selections_formulas_activations_and_blocks(use, expected):
    blocks = "block pick(x, stop=3, squash=linear) -> y {\nhidden y = squash(x[1:stop])\n}\n"
    blocks += "block twice(x, part) -> y {\nhidden y = part(x): repeat=2\n}\n"
    np.testing.assert_allclose(model_of(f"{blocks}output y = {use}\ninput x[6]").predict(X), expected(X), atol=1e-6)


def test_a_specs_own_names_keep_their_meaning():
    spec = """activation gru(a) = 2 * a
    let size = 1
    let same = 3
    input block
    hidden use, reservoir: linear
    hidden memory = lstm(block, 2)
    output y = gru(use) + reservoir
    block -> use: weights=1
    use -> reservoir: weights=1"""
    assert model_of(spec).predict([1.0]) == 3 and netdsl.parse(spec).shapes["memory.c"] == (2,)


def test_sizes_follow_the_data_through_blocks():
    model = model_of("input x[_]\nhidden a = residual(layer_norm(x), 4): repeat=2\noutput y[_]\na -> y")
    model.fit(X, X[:, :2], "sgd", epochs=1)
    assert model.network.shapes["a.0.change"] == (6,)


def test_python_builds_the_same_network():
    head, body = CELL.removeprefix("block ").rstrip("}\n").split(" {", 1)
    network = netdsl.Network().block(head, body).input("x", 4).hidden("a", formula="cell(x, 16)")
    network.hidden("b", formula="cell(a, 16)", repeat=2).output("y", 2, "softmax").link("b", "y")
    assert network == netdsl.parse(STACK)


TRAINED = (
    NESTED
    + """hidden first[3]: tanh
x -> first
hidden a = step2(first): repeat=2, shared
hidden b = step2(z, gain=3): repeat=2, shared, tie=a
hidden both = gru(concat(a, b), 2): dropout=0.1
output y[_] = residual(both, 2)
"""
)


def test_a_trained_network_is_written_and_saved_as_blocks(tmp_path):
    model = model_of(TRAINED)
    model.fit(X, X[:, :2], "adam", epochs=2)
    text = model.network.to_spec()
    assert "hidden both = gru(concat(a, b), 2)" in text and "block step2" in text and "block gru" not in text
    assert netdsl.parse(text) == model.network
    model.save(tmp_path / "m.safetensors")
    assert b"block gru(" in (tmp_path / "m.safetensors").read_bytes()  # so that a later library cannot change it
    again = netdsl.load(tmp_path / "m.safetensors", engine="numpy")
    assert again.network.to_spec() == text
    for each in (model, again):
        each.fit(X, X[:, :2], "adam", epochs=2)
    np.testing.assert_equal(again.parameters, model.parameters)


def test_a_block_that_has_lost_a_part_is_written_out():
    network = netdsl.parse(TRAINED).remove("both -> both.reset")
    again = netdsl.parse(network.to_spec())
    assert "hidden both.reset[2]" in network.to_spec()
    np.testing.assert_equal(*(netdsl.Model(each, engine="numpy").predict(X) for each in (network, again)))


def test_use_takes_in_definitions_and_a_model_keeps_its_own_copy(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/base.net").write_text("let gain = 3\nactivation triple(a) = gain * a\nnetwork other = 2-1")
    (tmp_path / "parts/cells.net").write_text('use "base.net"\nblock part(x) -> y {\nhidden y = triple(x)\n}')
    spec = 'use "parts/cells.net"\nuse "parts/base.net"\nlet gain = 5\ninput x\noutput y = part(x)'
    (tmp_path / "n.net").write_text(spec)
    netdsl.load(tmp_path / "n.net").save(tmp_path / "m.safetensors")
    (tmp_path / "parts/base.net").unlink()
    assert netdsl.load(tmp_path / "m.safetensors", engine="numpy").predict([1.0]) == 3


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ('use "n.net"', "these files use one another: other.net -> n.net -> other.net"),
        ('use "../outside.net"', "leads outside"),
        ('use "missing.net"', "there is no file"),
        ("activation own(a) = 3 * a", "`own` is declared here and in `other.net`"),
        ("block broken(x) -> y {", "other.net:1"),
    ],
)
def test_a_mistake_in_a_used_file(other, message, tmp_path):
    (tmp_path / "other.net").write_text(other)
    (tmp_path / "n.net").write_text('activation own(a) = a\nuse "other.net"\nnetwork n = 1-1')
    with pytest.raises(netdsl.SpecError, match=message) as caught:
        netdsl.load(tmp_path / "n.net")
    assert caught.value.span.outermost.line == 2


def test_a_mistake_inside_a_block_shows_both_places():
    with pytest.raises(netdsl.SpecError) as caught:
        netdsl.parse(CELL + "input x\noutput y = cell(x, size=-1)", "n.net")
    assert "--> n.net:2:15" in str(caught.value) and "note: used at n.net:9:8" in str(caught.value)
    assert not caught.value.others


DOUBLING = "".join(f"block b{n}(x) -> y {{\nhidden m = b{n + 1}(x)\nhidden y = b{n + 1}(m)\n}}\n" for n in range(18))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            "block a(x) -> y {\nhidden y = b(x)\n}\nblock b(x) -> y {\nhidden y = a(x)\n}\noutput y = a(x)",
            "a -> b -> a",
        ),
        ("output y = lstm(x, 2): repeat=1000000000", "more than 5,000 layers"),
        (DOUBLING + "block b18(x) -> y {\nhidden y = x\n}\noutput y = b0(x)", "more than 5,000 layers"),
        ("output y = lstm(x)", "needs a value for `size`"),
        ("output y = lstm(x, 2, 3)", "too many arguments"),
        ("output y = lstm(3, 2)", "`x` must be a layer here"),
        ("output y = lstm(missing, 2)", "no layer is named `missing`"),
        ("output y = lsmt(x, 2)", "did you mean `lstm`"),
        ("output y = 2 * lstm(x, 2)", "cannot stand inside a formula"),
        ("output y[3] = lstm(x, 2)", r"gives the shape \[2\]"),
        ("output y = lstm(x, 2): shared", "`shared` is for the copies"),
        ("hidden a = gru(x, 2)\noutput y = lstm(x, 2): tie=a", "no other use of `lstm` is named `a`"),
        ("hidden a = lstm(x, 3)\noutput y = lstm(x, 2): tie=a", "has the weights"),
        ("output y = attention(x, 2)", "axis 1"),
        ("block a(x) -> y {\ninput y\n}", "cannot hold this `input`"),
        ("block a(x) -> y {\nhidden z\n}", "has no layer `y`"),
        ("block a(x) -> x {\nhidden x\n}", "`x` is a parameter"),
    ],
)
def test_mistakes(spec, message):
    with pytest.raises(netdsl.SpecError, match=message) as caught:
        netdsl.parse("input x[4]\n" + spec)
    assert caught.value.span.outermost.file == "<spec>"


def test_the_library_is_in_the_standard_layout_and_each_block_has_help():
    for path in LIBRARY.glob("*.net"):
        assert format_spec(path.read_text()) == path.read_text()
    assert all(help for _, help in library().values())


GROWING = """
block dense(x) -> h {
  hidden h[2]: tanh
  x -> h
}
input  x[2]
hidden a = dense(x)
output y
data {
  0 0 -> 0
  0 1 -> 1
  1 0 -> 1
  1 1 -> 0
}
"""


def test_a_layer_grows_under_its_name_in_the_block(tmp_path):
    model = netdsl.Model(netdsl.parse(GROWING + "a -> y\ntrain grow: grow=a.h, limit=3, tolerance=1e-9, epochs=5"))
    model.fit()
    model.save(tmp_path / "grown.safetensors")
    assert netdsl.load(tmp_path / "grown.safetensors").network.shapes["a"] == (3,)


def test_a_layer_that_a_block_takes_its_size_from_is_not_resized():
    network = netdsl.parse(GROWING + "hidden r = residual(a, 4)\nr -> y")
    with pytest.raises(netdsl.Error, match="the size of `r.change` follows it"):
        network.resize("a.h", 3)


@pytest.mark.parametrize(
    ("statements", "said"),
    [
        ("hidden a[4]: lstm", "as in `hidden a = lstm(x, size)`"),
        ("hidden a[4]: repeat=2", "`repeat` is for a use of a block"),
        ("hidden a = lstm(x, 4)\nhidden b = lstm(x, 4): tie=a\nset b: frozen", "set `frozen` on `a`"),
        ("hidden a = lstm(x, 4): repeat=2, shared", "`x -> a.0.i` has the weights [4, 3]"),
    ],
)
def test_a_first_try_at_blocks_is_told_what_to_write(statements, said):
    with pytest.raises(netdsl.Error) as caught:
        netdsl.parse(f"input x[3]\noutput y\n{statements}\na -> y")
    assert said in str(caught.value)


def test_a_block_may_have_the_name_of_the_activation_that_it_uses():
    block = "block linear(x, size) -> h {\n  hidden h[size]: linear\n  x -> h\n}\n"
    assert netdsl.parse(block + "input x[3]\noutput y = linear(x, 2)").shapes["y"] == (2,)


@pytest.mark.parametrize("call", ["ctrnn(x, 2, by=rk4)", "ltc(x, 2)", "lif(x, 2)"])
def test_a_word_given_to_a_reversed_block_is_not_taken_for_a_layer(call):
    network = netdsl.parse(f"input x[3]\noutput y = {call}: reverse")
    given = [name for name, layer in network.layers.items() if layer.formula and layer.formula.value == "reversed"]
    assert given == ["y.x", "y"]


def test_a_pattern_with_a_word_in_it_may_be_an_argument():
    block = "block filter(x, pattern) -> h {\n  hidden h[_, 2]\n  x -> h: pattern\n}\n"
    assert netdsl.parse(block + "input x[5, 1]\noutput y = filter(x, window(3, pad=same))").shapes["y"] == (5, 2)


@pytest.mark.parametrize(
    "statements",
    [
        "hidden y = a.gate * a.h@1",
        "hidden y[3]: tanh\na.gate[:2] -> y\ny -> a.fresh: delay=1",
        'hidden y[size(a.gate)]: tanh\nx -> y: tie="a.#0"',
        "hidden y = cell(a.fresh, 2)",
    ],
)
def test_a_block_can_name_the_parts_of_the_blocks_that_it_uses(statements):
    body = f"hidden a = cell(x, 3)\n{statements}\n"
    written = model_of(f"{CELL}input x[6]\n{body}output z = y")
    used = model_of(
        f"{CELL}block outer(x) -> y {{\n{body}}}\ninput x[6]\nhidden a = cell(x, 1): frozen\noutput z = outer(x)"
    )
    used.parameters = written.parameters
    np.testing.assert_equal(used.predict(X), written.predict(X))
