"""Past each limit, a command refuses and names the size, within 2 GB of address space."""

import json
import subprocess
import sys

import pytest

import netdsl
from netdsl import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")

ROWS = "\ndata {\n 1 -> 1\n 0 -> 0\n}\n"
MANY = [", ".join(f"{side}{n}" for n in range(320)) for side in "ab"]
DOUBLING = "".join(f"activation f{n + 1}(x) = f{n}(x) + f{n}(x + 1)\n" for n in range(40))
BLOCK = "block b0(x) -> y {\n hidden y\n x -> y\n}\n"
NESTED = "".join(f"block b{n + 1}(x) -> y {{\n hidden y = b{n}(x)\n}}\n" for n in range(25))
RECURRENT = "input x\nhidden h[1000000]\noutput y\nx -> h -> y\nh -> h: delay=1, "
FILES = {f"used{n}.net": f'use "used{n + 1}.net"' for n in range(101)}
FILES |= {"long.net": "#" * 11_000_000, "late.csv": "source,target,lag\na,b,1000001\n"}


def computed(options):
    return f"\ndata: target=t, {options} {{\n p = row()\n t = random()\n}}\n"


# The spec, the command, and what the refusal must say.
CASES = {
    "axes": ("input x[1, 1, 1, 1, 1, 1, 1, 1, 1]\noutput y\nx -> y", "check", "9 axes"),
    "units": ("network n = 1-10000000000000-1", "check", "1,000,000,000,000"),
    "picked": ("network n = 1-20000000-1\nset h1[0]: off", "check", "10,000,000"),
    "links": (f"input {MANY[0]}\noutput {MANY[1]}\n{{{MANY[0]}}} -> {{{MANY[1]}}}", "check", "100,000"),
    "lookup": ("input x\noutput y[2]\nx -> y: lookup(16777217)", "check", "16,777,216"),
    "misspelt": ("input x[4, 8]\noutput y = transformer(xs, 4, 16): repeat=64", "check", "no layer is named `xs`"),
    "delay": ("input x\noutput y\nx -> y: delay=1000001", "check", "1,000,000"),
    "range": ("input x\noutput y\nx -> y: delay=0..100001", "check", "100,000"),
    "depth": ("input x\noutput y = " + "sin(" * 200 + "x" + ")" * 200, "check", "100 deep"),
    "operations": (f"activation f0(x) = x * x\n{DOUBLING}input x\noutput y = f40(x)", "check", "10,000 operations"),
    "repeats": (f"{BLOCK}input x\noutput y = b0(x): repeat=1000000000", "check", "5,000 layers"),
    "nested": (f"{BLOCK}{NESTED}input x\noutput y = b25(x)", "check", "20 deep"),
    "files": ('use "used0.net"\nnetwork n = 1-1', "check", "100 files"),
    "bytes": ('use "long.net"\nnetwork n = 1-1', "check", "bytes, which is the limit"),
    "lag": ('input x\noutput y[_]\nx -> y\ny -> y: edges("late.csv", delay=lag)', "check", "is 1,000,001,"),
    "edges": (f"{RECURRENT}random(0.01){ROWS}", "train", "10,003,000,001 weights"),
    "weights": ("network n = 1-9000-9000-1" + ROWS, "train", "81,036,001 weights"),
    "state": ("input x\nhidden h[2000]\noutput y\nx -> h\nh -> y: delay=1000000" + ROWS, "train", "unrolled state"),
    "padding": ("input x\noutput y[_]\nx -> y: window(1, pad=1e9, stride=1e9)" + ROWS, "train", "2,000,000,001 units"),
    "sweeps": ("input x\noutput y[2]\nx -> y\ny <-> y\nsettle y: steps=2e9" + ROWS, "train", "unrolled state"),
    "population": (f"network n = 1-300-300-1{ROWS}train evolve: population=10000", "train", "over half"),
    "computed": ("network n = 1-1" + computed("rows=80000000"), "check", "80,000,000 rows"),
    # An option on the layer keeps a unit for each category, where a lookup would need little memory.
    "encoded": (
        "input x[_]: start=1\noutput y\nx -> y" + computed("rows=30000, inputs=[p], categorical=[p]"),
        "train",
        "30,000 units",
    ),
    "equations": (f"network n = 1-200-200-1{ROWS}train levenberg_marquardt", "train", "40,801 weights"),
    "settings": (f"network n = 1-20-1{ROWS}train exhaustive", "train", "1,000,000,000 settings"),
    "runs": (f"let w = 2\nnetwork n = 1-w-1{ROWS}", "sweep --set w=1,2 --seeds 100000", "200,000 runs"),
    "diagram": ("network n = 100-100-1", "draw --units --max-units 100 -o a.svg", "2,000"),
    "listed": ("network n = 10000-10000-1", "draw --units --weights colour -o a.svg", "100,000,000 links"),
    "cells": ("network n = 1-10000000-1", "draw --view graph -o a.svg", "holds 10,000"),
    "cell_links": ("network n = 2500-7500", "draw --view graph -o a.svg", "18,750,000 links"),
    "tex": ("network n = 1" + "-1" * 229, "draw --units -o a.tex", "16,000"),
    "hinton": ("network n = 400-400-1", "plot hinton -o a.svg", "160,400 weights"),
    "explain": ("network n = 1-100-100-1", "explain --input 1", "2,000"),
    "graph": ("network n = 3000-3000-1", "export -o a.graphml", "5,000,000"),
}
CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from netdsl.cli import main
results = {}
for name, (command, *flags) in json.load(sys.stdin).items():
    with contextlib.redirect_stderr(said := io.StringIO()), contextlib.redirect_stdout(said):
        results[name] = main([command, name + ".net", *flags]), said.getvalue()
json.dump(results, sys.stdout)
"""


def test_each_limit_is_refused_by_name(tmp_path):
    for name, text in (FILES | {f"{name}.net": spec for name, (spec, _, _) in CASES.items()}).items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    commands = json.dumps({name: command.split() for name, (_, command, _) in CASES.items()})
    done = subprocess.run([sys.executable, "-c", CAPPED], input=commands, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    wrong = {name: said for name, (status, said) in results.items() if status != 1 or CASES[name][2] not in said}
    assert len(results) == len(CASES) and not wrong


def test_a_containers_cap_counts_as_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CONTAINER_CAP", cap := tmp_path / "memory.max")
    cap.write_text("200000000\n")
    with pytest.raises(netdsl.Error, match="the answers would take 0.4 GB, over half of the 0.2 GB"):
        netdsl.load("1-10000").predict([[1]] * 10_000)
    cap.write_text("max\n")
    assert netdsl.load("3000-3000").size == 9_003_000
