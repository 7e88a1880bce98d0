import json
import math
import re

import numpy as np
import pytest
from axes import FORMULAS, built, shape_of
from random_networks import random_network

import netdsl
from netdsl.cli import main
from netdsl.files import shipped

SPECS = shipped("specs")
FUNCTIONS = {name: getattr(math, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "floor")}
FUNCTIONS["surrogate"] = lambda value, proxy: value
FUNCTIONS["sigmoid"] = lambda x: (1 + math.tanh(x / 2)) / 2
ODD = 'network "a`b|" {\n input A\n output B\n A -> B\n}'.replace("A", '"<b>&a:1{|}"')
ODD = ODD.replace("B", r'"$x_{$</script>\u{1b}%#"')


def model_of(text, **options):
    return netdsl.Model(netdsl.parse(text), **options)


def lines_of(explanation):
    return [line for section in explanation.data()["sections"] for line in section["lines"]]


def assert_arithmetic_holds(explanation):
    """Do each line's sum as a student would, from the printed numbers, and compare it with the engine's result."""
    lines = [
        line for line in lines_of(explanation) if line["numbers"] and not re.search("draw|random", line["numbers"])
    ]
    assert lines
    for line in lines:
        python = line["numbers"].replace(" = ", " == ")
        for sign, meaning in {"·": "*", "^": "**", "[": "(", "]": ")", "≥": ">=", "≤": "<=", "≠": "!="}.items():
            python = python.replace(sign, meaning)
        assert eval(python, dict(FUNCTIONS)) == pytest.approx(line["value"], rel=1e-8, abs=1e-9), line


def assert_shows(explanation, expected):
    assert {name: explanation[name] for name in expected} == pytest.approx(expected, abs=5e-7)


def test_the_first_step_of_xor_from_zero_weights():
    model = model_of("network xor = 2-1-1x: init=0")
    step = model.explain([1, 0], 1, rate=0.1)
    assert_shows(step, {"h1": 0.5, "y": 0.5, "δ(y)": 0.125, "δ(h1)": 0, "y′": 0.507031})
    assert_shows(step, {"w′(x[0]→y)": 0.0125, "w′(x[1]→y)": 0, "w′(h1→y)": 0.00625, "b′(y)": 0.0125, "w′(x[0]→h1)": 0})
    assert "  δ(y) = y · (1 - y) · e(y) = 0.5 · (1 - 0.5) · 0.5 = 0.125\n" in str(step)
    assert "  Δw(h1→y) = rate · δ(y) · h1 = 0.1 · 0.125 · 0.5 = 0.00625\n" in str(step)
    assert not model.parameters.any()


def test_hagans_step_with_sensitivities():
    model = model_of("""network sine {
      input p
      hidden a1[2]: bias=[-0.48, -0.13]
      output a2: linear, bias=0.48
      p -> a1: weights=[-0.27, -0.41]
      a1 -> a2: weights=[0.09, -0.17]
    }""")
    step = model.explain(1, 1 + math.sin(math.pi / 4), loss="mse", rate=0.1, sensitivities=True, digits=15)
    assert_shows(step, {"a1[0]": 0.320821, "a1[1]": 0.368188, "a2": 0.446282, "e(a2)": 1.260825})
    assert_shows(step, {"s(a2)": -2.521650, "s(a1[0])": -0.049451, "s(a1[1])": 0.099722})
    assert_shows(step, {"w′(p→a1[0])": -0.265055, "w′(p→a1[1])": -0.419972, "b′(a1[0])": -0.475055})
    assert_shows(step, {"b′(a1[1])": -0.139972, "w′(a1[0]→a2)": 0.1709, "w′(a1[1]→a2)": -0.077156, "b′(a2)": 0.732165})
    assert_arithmetic_holds(step)


def test_nilssons_step():
    step = model_of("""network parity {
      input x[3]
      hidden h[2]: bias=none
      output y: bias=-1
      x -> h: weights=[[2, -2, 0], [1, 3, -1]]
      h -> y: weights=[3, -2]
    }
    train sgd: rate=1""").explain("1 0 1", "0")
    assert_shows(step, {"h[0]": 0.880797, "h[1]": 0.5, "y": 0.655294})
    assert_shows(step, {"δ(y)": -0.148020, "δ(h[0])": -0.046624, "δ(h[1])": 0.074010})
    for unit, weights in enumerate([(1.953376, -2, -0.046624), (1.074010, 3, -0.925990)]):
        assert_shows(step, {f"w′(x[{source}]→h[{unit}])": weight for source, weight in enumerate(weights)})
    assert_shows(step, {"w′(h[0]→y)": 2.869624, "w′(h[1]→y)": -2.074010, "b′(y)": -1.148020})


@pytest.mark.filterwarnings("ignore:settling found no fixed point")
@pytest.mark.parametrize("seed", range(16))
def test_every_line_adds_up_on_any_graph_and_the_step_is_that_of_training(seed):
    model = netdsl.Model(
        random_network(seed, without={"dropout"}, smooth=seed % 2, widest=3), precision="float64", engine="numpy"
    )
    wiring, random = model.state.machine.wiring, np.random.default_rng(seed)
    X, Y = (
        random.uniform(0.1, 0.9, (3 if wiring.memory else 1, sum(layer.size for layer in side)))
        for side in (wiring.inputs, wiring.outputs)
    )
    step = model.explain(X, Y, rate=0.3, digits=15, limit=10**5)
    assert_arithmetic_holds(step)
    assert step["E"] == pytest.approx(model.gradient(X, Y)[0])
    model.fit(X, Y, method="sgd", rate=0.3, epochs=1)
    assert step["E′"] == pytest.approx(model.gradient(X, Y)[0])


def assert_is_the_engines_step(model, X, Y):
    step = model.explain(X, Y, rate=0.3, digits=15)
    assert_arithmetic_holds(step)
    loss, gradient = model.gradient(X, Y)
    changes = [line["value"] for line in lines_of(step) if line["name"].startswith("Δ")]
    assert step["E"] == pytest.approx(loss) and sorted(changes) == pytest.approx(sorted(-0.3 * gradient))
    model.parameters -= 0.3 * gradient
    assert step["E′"] == pytest.approx(model.gradient(X, Y)[0])
    return step


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas_over_axes(formula):
    model = built(formula, shape_of(formula), precision="float64", engine="numpy")
    assert_is_the_engines_step(model, [[0.3, -0.8]], np.full((1, model.layer("y").size), 0.3))


@pytest.mark.parametrize(
    "lines",
    [
        "output y[2] = h\npenalty 0.1 * h^2\npenalty mean(abs(h@1 - h))",
        "output y[2] = h + training * h^2",
        "output y[2] = surrogate(h > 0, sigmoid(4 * h)) + stop_gradient(h) * h",
        "hidden b = gru(h, 1): reverse\noutput y[2] = b * h + reversed(h@1)",
        "hidden a = reshape(h, [2, 1]) * h\nhidden t = transformer(a, 2, 2, causal=true)\noutput y[2] = t[1]",
    ],
)
def test_what_acts_while_learning_and_backwards_in_time(lines):
    model = model_of(f"input x\nhidden h[2]: tanh\nx -> h: delay=[0, 1]\n{lines}", precision="float64", engine="numpy")
    assert_is_the_engines_step(model, [[0.3], [-0.8], [1.0]], [[0.1, 0.2], [np.nan, np.nan], [0.5, -0.5]])


def test_a_step_shows_its_draws_and_says_that_it_has_no_dropout():
    spec = "input x: dropout=0.5\nhidden h[2]: linear\nx -> h: weights=1\n"
    model = model_of(spec + "output y[2] = h * (1 + training * (normal() + sum(h * random())))")
    step = model.explain(2, [0, 0], digits=15)
    assert_arithmetic_holds(step)
    assert step["h[0]"] == 2 and step["normal(y[0])"] != step["normal(y[1])"]
    assert "without dropout" in str(step) and "training is 1" in str(step)
    assert model.explain(2)["y[0]"] == 2 and "training is 0" in str(model.explain(2))


@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
@pytest.mark.parametrize("loss", ["cross_entropy", "sse", "mae", "0.5 * cross_entropy + huber"])
def test_losses_and_missing_targets(output, loss):
    model = model_of(f"network n = 2-2-3: output={output}")
    assert_arithmetic_holds(model.explain("1 -2", "0 1 ?", loss=loss, digits=15))


@pytest.mark.parametrize(
    ("name", "cells"),
    [("banana", "1 1"), ("colours", "0.2 0.5 0.9"), ("oja", None), ("adaline", "1 1 -> 1"), ("lvq", None)],
)
def test_local_rules_add_up(name, cells):
    step = netdsl.load(SPECS / f"{name}.net").explain(cells, digits=15)
    assert any(line["name"].startswith("Δw") and line["value"] for line in lines_of(step))
    assert_arithmetic_holds(step)


def test_a_memory_settles_with_falling_energy_and_stores_a_pattern():
    patterns = np.array([[1, 1, 1, 1, -1, -1, -1, -1], [1, -1, 1, -1, 1, -1, 1, -1]])
    model = model_of("network memory {\n visible m[8]: sign, bias=none\n m <-> m: rule=store\n}")
    assert model.explain(patterns[0], patterns[0])["w′(m[0]↔m[4])"] == -1
    model.fit(patterns, method="rules")
    step = model.explain("-1 1 1 1 -1 -1 -1 -1")
    assert_shows(step, {"energy(sweep 0)": -12, "energy(sweep 1)": -24, "m[0](sweep 0)": -1, "m[0]": 1})
    assert "fixed point" in str(step)
    assert_arithmetic_holds(step)


def test_a_stochastic_unit_shows_its_chance():
    step = model_of("network n {\n input x\n output y[2]: stochastic\n x -> y: weights=[0, 50]\n}").explain(1)
    assert_shows(step, {"p(y[0])": 0.5, "p(y[1])": 1, "y[1]": 1})


def test_units_with_no_slope_still_show_their_forward_pass():
    step = model_of("network n = 2-2-1: hidden=step").explain("1 0", "1")
    assert "no gradient can pass through the layer h1" in str(step) and step["E"] > 0
    assert "δ" not in str(step)


def test_a_table_row_is_scaled_as_in_training(capsys):
    assert main(["explain", str(SPECS / "penguins.net"), "--row", "3", "--json", "--digits", "15"]) == 0
    inputs = json.loads(capsys.readouterr().out)["sections"][1]["lines"]
    assert any(
        line["note"] == "scaled as in training" and float(line["numbers"][1:].split()[0]) > 2000 for line in inputs
    )


def test_a_scaled_target_and_answer_are_worked_out(tmp_path):
    (tmp_path / "t.csv").write_text("kind,size,price\na,1,10\nb,3,30\n")
    model = model_of("network n = _-_: output=linear", engine="numpy")
    model.fit(tmp_path / "t.csv", target="price", split="none", method="sgd", epochs=1)
    step = model.explain("b, 3", 25, digits=15)
    assert step["target(y)"] == pytest.approx(0.5)
    assert step["answer(y)"] == pytest.approx(model.predict(tmp_path / "t.csv")[1], abs=1e-4)
    assert model.explain({"size": 3, "kind": "b"})["y"] == step["y"]
    assert_arithmetic_holds(step)


def test_the_example_may_be_a_row_of_a_pattern_file(tmp_path, capsys):
    (tmp_path / "or.data").write_text("2 2 1\n0 0\n0\n0.25 1\n1\n")
    assert main(["explain", "2-1", str(tmp_path / "or.data"), "--row", "1"]) == 0
    text = capsys.readouterr().out
    assert "x[0] = 0.25" in text and "target(y) = 1" in text


def test_a_radial_unit_is_written_as_in_a_textbook():
    model = model_of("network n {\ninput x\noutput y: radial(width=learn(2))\nx -> y: distance, weights=1\n}")
    step = model.explain(3, 1, digits=15)
    assert "1e-12" not in str(step) and step["y"] == pytest.approx(math.exp(-1))
    assert_arithmetic_holds(step)


def test_a_long_training_series_is_shown_by_its_first_steps():
    step = netdsl.load(SPECS / "sunspots.net").explain(digits=15)
    assert "Forward pass, t=3" in str(step) and "t=20" not in str(step)
    assert_arithmetic_holds(step)


def test_the_limit_is_quick_and_can_be_raised(capsys):
    assert main(["explain", "784-500-10", "--input", "1"]) == 1
    assert "397,000 links, over the limit of 2,000" in capsys.readouterr().err
    assert main(["explain", "2001-1", "--input", "1 " * 2001, "--limit", "2001"]) == 0


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 1, "no input"),
        (["--input", "1"], 1, "2 are needed"),
        (["--input", "1 0; 0 1"], 1, "no delays"),
        (["--input", "1 0", "--target", "1 1"], 1, "cannot give"),
        (["--input", "1 0", "--digits", "0"], 1, "from 1 to 15"),
        (["--input", "1 0", "--rate", "-1"], 2, "`rate`"),
        (["--input", "1 0", "-o", "step.doc"], 2, ".txt, .md, .tex, .json"),
    ],
)
def test_mistakes(capsys, words, status, message):
    assert main(["explain", "2-1-1x", *words]) == status
    assert message in capsys.readouterr().err


def test_names_stay_text():
    from markdown_it import MarkdownIt

    step = model_of(ODD).explain(1, 1)
    page = MarkdownIt().enable("table").render(step.markdown())
    assert "<b>" not in page and "</script>" not in page
    assert "<td><code>&quot;&lt;b&gt;&amp;a:1{|}&quot;</code></td>" in page
    assert page.count("<td>") == 4 * len(lines_of(step))
    assert '"<b>&a:1{|}" = 1' in step.text() and "\x1b" not in step.text()
    assert r"\texttt{\char36}x\_\{\texttt{\char36}$<$/script$>$\textbackslash{}u\{1b\}\%\#" in step.latex()


def test_a_file_takes_its_format_from_its_extension(tmp_path):
    for extension, start in {"txt": "One step", "md": "# One step", "tex": r"\documentclass", "json": "{"}.items():
        assert main(["explain", "2-1", "--input", "1 0", "-o", str(path := tmp_path / f"step.{extension}")]) == 0
        assert path.read_text(encoding="utf-8").startswith(start)


@pytest.mark.parametrize("by", ["euler", "exponential", "rk4"])
def test_each_step_and_stage_of_an_integrator_adds_up(by):
    model = model_of(
        "input u, gap\nhidden v[2]: derivative=(net - v) / softplus(learn(1))\nhidden r = tanh(v)\noutput y: linear\n"
        f"{{u, r}} -> v\nv <-> v: diffusive\nr -> y\nintegrate v: dt=gap, steps=2, by={by}",
        precision="float64",
    )
    step = model.explain([[1, 0.5], [0, 0.2]], [[1], [0.5]], digits=15)
    assert_arithmetic_holds(step)
    assert step["y(t=1)"] == pytest.approx(model.predict([[1, 0.5], [0, 0.2]])[1, 0]) and "step 2" in str(step)


def test_the_traces_of_spike_timing_plasticity_add_up():
    model = model_of("input x, s\noutput y: linear, bias=none\nx -> y: weights=0, rule=stdp(s, rate=1, tau=2)")
    step = model.explain([[1, 0], [0, 0], [0, 1]], digits=15)
    assert_arithmetic_holds(step)
    assert step["Δw(x→y)"] == pytest.approx(math.exp(-1) / 3)
