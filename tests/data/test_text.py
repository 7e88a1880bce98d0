"""Learning plain text, and writing more of it."""

import json

import numpy as np
import pytest

import netdsl
from netdsl.cli import main

LINE = 'né "a\\b"?\n'  # each character tells the next, but for the two quotation marks
WINDOW = "input x[3]\nhidden e[_, 4]: linear\noutput y[_]\nx -> e: lookup(_)\ne -> y\n"
BY_POSITION = "input x[3]\noutput y[3, _]\nx -> y: lookup(_)\n"
RECURRENT = "input x\nhidden h[8]: tanh\noutput y[_]\nx -> h: lookup(_)\nh -> h: delay=1\nh -> y\n"


def spec_in(folder, network, text=LINE * 60, options=""):
    (folder / "t.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    (folder / "n.net").write_text(f'{network}data "t.txt": characters{options}\ntrain adam: epochs=100, rate=0.05')
    return folder / "n.net"


@pytest.mark.parametrize("network", [WINDOW, RECURRENT])
def test_from_the_command_line(tmp_path, capsys, network):
    def run(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    spec = spec_in(tmp_path, network, ("\ufeff" + LINE * 60).replace("\n", "\r\n").encode("utf-16-le"))
    assert run("train", spec, "-o", model := tmp_path / "m.model")["test"]["accuracy"] > 0.98
    assert model.stat().st_size < 15_000
    assert run("eval", model, tmp_path / "t.txt")["parts"]["test"]["examples"] == 90
    assert run("generate", model, LINE[:8], "--length", 22, "--temperature", 0)["text"] == LINE * 3


def test_windows_and_the_held_out_end(tmp_path):
    spec = spec_in(tmp_path, BY_POSITION, "abcdefghijklmnop", ", split=[0.5, 0.25, 0.25], stride=2")
    prepared = netdsl.load(spec).state.prepared()
    for part, starts in (prepared.train, [0, 2, 4]), (prepared.validation, [7]), (prepared.test, [11]):
        np.testing.assert_array_equal(part.inputs, np.add.outer(starts, [0, 1, 2]))
        np.testing.assert_array_equal(part.targets.reshape(-1, 3, 16), np.eye(16)[part.inputs.astype(int) + 1])


def test_draws_follow_the_probabilities_and_the_temperature(tmp_path):
    model = netdsl.load(spec_in(tmp_path, BY_POSITION, "ab" * 30))
    model.fit(epochs=0)
    model.parameters = np.r_[np.zeros(4), np.log([0.8, 0.2])]
    for temperature, share in (1, 0.8), (0.5, 16 / 17), (0, 1):
        assert model.generate("", 2000, temperature).count("a") / 2000 == pytest.approx(share, abs=0.03)
    assert model.generate("b", seed=1) == model.generate("b", seed=1) != model.generate("b", seed=2)
    model.parameters = [-9, 9, 9, -9, 0, 0]
    assert [model.generate(prompt, 4) for prompt in ("b", "bbbbba")] == ["babab", "bbbbbababa"]
    with pytest.raises(netdsl.Error, match="line 1 of `the prompt` holds 'c'"):
        model.generate("abc")


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (WINDOW.replace("y[_]", "y[3, _]"), "", r"`y\[0\]` depends on later inputs"),
        (WINDOW.replace("lookup(_)", "lookup(5)"), "", "9 different characters, and the network has room for 5"),
        (WINDOW.replace("x[3]", "x[999]"), "", "no window of 999"),
        ("network n = 3-4-_\n", "", "need a lookup"),
        (WINDOW, ", target=a", "`target` is for tables"),
    ],
)
def test_mistakes(tmp_path, network, options, message):
    with pytest.raises(netdsl.Error, match=message):
        netdsl.load(spec_in(tmp_path, network, options=options)).fit()
