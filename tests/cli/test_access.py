"""A spec or a model from elsewhere reads nothing outside its folder, unless the user names or allows it."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import netdsl
from netdsl.cli import main
from netdsl.formats import model_file

OPENED = []
sys.addaudithook(
    lambda event, args: event == "open" and Path(str(args[0])).name.startswith("private") and OPENED.append(args[0])
)
TABLE = "a,y\n" + "".join(f"{row % 7},{row % 7 * 2.5 + row / 99}\n" for row in range(30))
QUICK = "--engine", "numpy"


@pytest.fixture(params=["parent", "absolute", "link"])
def outside(request, cli):
    """How a file in `theirs/` names the user's `private.csv` and `private.npy`, less the extension."""
    os.mkdir("theirs")
    for name in "private.csv", "given.csv", "theirs/own.csv":
        Path(name).write_text(TABLE)
    np.save("private.npy", [3.0])
    for extension in "csv", "npy":
        os.symlink(f"../private.{extension}", f"theirs/private_link.{extension}")
    OPENED.clear()
    return {"parent": "../private", "absolute": os.path.abspath("private"), "link": "private_link"}[request.param]


def spec(data, link=""):
    Path("theirs/n.net").write_text(
        f"input x[1]\noutput y[1]: linear\nx -> y{link}\ndata {data}\ntrain adam: epochs=1\n"
    )
    return "theirs/n.net"


def look_at(net):
    """Everything that can be done with a file, short of asking to train it."""
    for command, *words in [
        ("check",),
        ("predict", "given.csv", *QUICK),
        ("eval", "given.csv", *QUICK),
        ("export", "-o", "out.c", *QUICK),
        ("explain",),
        ("draw", "-o", "out.dot"),
        ("plot", "fit", "-o", "out.svg", *QUICK),
    ]:
        assert main([command, net, *words]) in (0, 1, 2)
    with suppress(netdsl.Error):
        netdsl.load(net, engine="numpy").explain()


@pytest.mark.parametrize("data", ['"{}.csv": target=y', '"own.csv": target=y, test="{}.csv"'])
def test_a_spec_reads_an_outside_table_only_to_train_and_says_so(cli, outside, data):
    net = spec(data.format(outside))
    look_at(net)
    assert "--allow" in cli("predict", net, "given.csv", status=1).err
    assert not OPENED
    for command in "train", "test":
        assert os.path.realpath("private.csv") in cli(command, net, *QUICK).err
    assert "outside" not in cli("predict", net, "given.csv", "--allow", ".", *QUICK).err


def test_a_model_file_reads_an_outside_table_only_if_allowed(cli, outside):
    path = Path(spec(f'"{outside}.csv": target=y'))
    stored = netdsl.formats.read(path)
    stored.values, stored.record = netdsl.load(path).state.values(), {"histories": []}
    Path("theirs/m").write_bytes(model_file.render(stored))
    look_at("theirs/m")
    for command in "train", "test":
        assert "--allow" in cli(command, "theirs/m", status=1).err
    with pytest.raises(netdsl.Error, match="outside"):
        netdsl.load("theirs/m").fit()
    cli("train", "theirs/m", "given.csv", *QUICK)
    assert not OPENED
    netdsl.load("theirs/m", engine="numpy", allow="private.csv").fit()
    assert OPENED


@pytest.mark.parametrize(
    "link", [': weights="{}.npy"', ': mask="{}.npy"', '\nexpect parameters > 0\nset x -> y: weights="{}.npy"']
)
def test_outside_weights_are_read_only_if_allowed(cli, outside, link):
    net = spec('"own.csv": target=y', link.format(outside))
    for command in "train", "test", "sweep":
        assert "--allow" in cli(command, net, *QUICK, status=1).err
    with pytest.raises(netdsl.SpecError, match="outside"):
        netdsl.Model(netdsl.parse(Path(net).read_text(), folder="theirs"), engine="numpy").fit()
    assert not OPENED
    if "weights" in link:
        cli("train", net, "--allow", "private.npy", *QUICK)


def test_an_untrained_model_file_is_not_trained_unasked(cli):
    netdsl.load("penguins.net").save("m")
    assert "train it first" in cli("export", "m", "-o", "m.c", status=1).err


@pytest.mark.parametrize("line", ['use "a\0b"', 'x -> y: edges("a\0b")', 'x -> y: weights="a\0.npy"', 'data "a\0b"'])
def test_a_name_that_no_file_can_have_is_refused(tmp_path, line):
    (tmp_path / "n.net").write_text(f"input x\noutput y\nx -> y: delay=1\n{line}\n")
    with pytest.raises(netdsl.Error, match="no file's name can have"):
        netdsl.load(tmp_path / "n.net").fit()
