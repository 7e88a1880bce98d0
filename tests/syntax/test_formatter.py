import io
import json
import random
import re
from pathlib import Path

import pytest
from random_networks import random_network

import netdsl
from netdsl.cli import main
from netdsl.syntax.formatter import format_spec

SPECS = sorted((Path(__file__).parents[2] / "specs").glob("*.net"))
UNTIDY = """

#first
let w=2*( 3+-1 )^2
activation  swish( x,slope = 1 )=x*sigmoid( slope*x )
network   a:seed = 3{

input x [ 2,2 ]#one
     hidden   c[_] = x[ 0,:: -1 ]*c @ 1- -1 # two


output y:tanh ,
bias=[ -1 ]
{ c }->y:delay=0 .. 1,weights=[
[1,2],# now
[3,4],
]

}
data:rows=3{p=ramp(-1,1)}
data{
 1   0 -> 1
}
expect test.accuracy>=-1"""
TIDY = """\
#first
let w = 2 * (3 + -1)^2
activation swish(x, slope=1) = x * sigmoid(slope * x)
network a: seed=3 {
  input  x[2, 2]                       #one
  hidden c[_] = x[0, ::-1] * c@1 - -1  # two

  output y: tanh,
    bias=[-1]
  {c} -> y: delay=0..1, weights=[
    [1, 2],  # now
    [3, 4],
  ]
}
data: rows=3 { p = ramp(-1, 1) }
data {
  1   0 -> 1
}
expect test.accuracy >= -1
"""


def test_the_standard_layout():
    assert format_spec(UNTIDY) == TIDY
    assert format_spec(UNTIDY.replace("\n", "\r\n")) == TIDY.replace("\n", "\r\n")
    assert format_spec("network n=2 - ( w+1 ) - _x") == "network n = 2-(w + 1)-_x\n"
    assert format_spec("") == ""


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_formatting_keeps_meaning_and_comments_and_is_idempotent(path):
    text = path.read_text("utf-8")
    tidy = format_spec(text)
    assert netdsl.parse(tidy, folder=path.parent) == netdsl.parse(text, folder=path.parent)
    assert re.sub(r"\s", "", tidy) == re.sub(r"\s", "", text)
    assert format_spec(tidy) == tidy


@pytest.mark.parametrize("seed", range(25))
def test_written_specs_are_already_tidy_and_spacing_is_undone(seed):
    text, chance = random_network(seed).to_spec(), random.Random(seed)
    assert format_spec(text) == text
    signs = re.compile(r'"[^"]*"| *([,()\[\]*=]|<?->) *')  # spaces within quotes would be part of the text
    assert format_spec(signs.sub(lambda m: m[1].center(chance.randint(1, 5)) if m[1] else m[0], text)) == text


def test_the_command_checks_then_rewrites_and_leaves_a_broken_file_alone(tmp_path, capsys):
    spec, broken = tmp_path / "a.net", tmp_path / "b.net"
    spec.write_text(UNTIDY, encoding="utf-16")
    before = spec.read_bytes()
    assert main(["fmt", "--diff", str(spec)]) == 1 and "+let w = 2" in capsys.readouterr().out
    assert main(["fmt", "--check", str(spec)]) == 1 and spec.read_bytes() == before
    capsys.readouterr()
    broken.write_text("x  ->")
    assert main(["fmt", "--json", str(tmp_path)]) == 1
    result = json.loads(capsys.readouterr().out)
    assert result["changed"] == [str(spec)] and result["errors"][0]["file"] == str(broken)
    assert (spec.read_text("utf-8"), broken.read_text()) == (TIDY, "x  ->")
    assert main(["fmt", "--check", str(spec)]) == 0


def test_the_command_as_a_filter(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(UNTIDY.encode())))
    assert main(["fmt", "-"]) == 0
    assert capsys.readouterr().out == TIDY
