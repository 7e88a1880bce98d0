"""Exported C, compiled with gcc and held to the engine's answers."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from exports import (
    CASES,
    assert_same,
    case,
    compiled,
    compiler,
    model_of,
    sequences,
    streamed,
    table_model,
    untrained,
)

import netdsl
from netdsl.cli import main
from netdsl.files import shipped

BAD_INPUT, UNSETTLED = 1, 2
OPTIMISED = (
    "gallery_penguins",
    "gallery_lstm",
    "gallery_tdnn",
    "gallery_hopfield",
    "irregular",
    "narrow_and_sparse",
    "random_1",
    "random_2",
)
TARGETS, SOURCES = np.array(np.tril_indices(30, -1)).tolist()  # from 0 to 29 links into a unit


def cascade(units):
    mask = np.tri(units, k=-1, dtype=int).tolist()
    return f"network n {{\ninput x[3]\nhidden h[{units}]: tanh\noutput y\nx -> h -> y\nh -> h: mask={mask}\n}}"


SPECIAL = {
    "boltzmann": """
        network n {
          visible v[6]: stochastic
          hidden h[3]: stochastic
          v <-> v
          v <-> h
          settle v, h: order=random, steps=7, temperature=decay(4, 0.5)
        }""",
    "coins": "network n = 2-5-64: hidden=tanh, output=stochastic",
    "flip_flop": """
        network n {
          visible v[2]: sign, bias=none
          v <-> v: weights=[[0, -1], [-1, 0]], frozen
          settle v: update=sync, steps=5
        }""",
    "short_cascade": cascade(5),
    "long_cascade": cascade(40),
    "uneven_pairs": f"network n {{\ninput x[30]\noutput y[30]\nx -> y: pairs({SOURCES}, {TARGETS})\n}}",
    "adder": """
        network n {
          input x
          output y: linear, bias=none, start=10
          x -> y: weights=1, frozen
          y -> y: weights=1, frozen, delay=1
        }""",
    "curves": """
        network n {
          input x[4]
          output a[4] = exp(x)
          output b[4] = sigmoid(x)
          output c[4] = tanh(x)
          output d = tanh(x[0])
        }""",
    "codes": """
        network n = 5-4-4: hidden=tanh, output=linear
        column number: role=input, layer=x, coding=binary, bits=4, fill=6
        column lit: role=input, layer=x, unit=4, coding=flag, categories=[no, yes], levels=[-1, 1]
        column twice: role=target, layer=y, coding=binary, bits=3, levels=[-1, 1]
        column good: role=target, layer=y, unit=3, coding=flag, categories=[no, yes], levels=[-1, 1]
        """,
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Models by name, each with its compiled export."""
    models = {name: untrained(case(name)) for name in CASES}
    models["double"] = untrained(case("gallery_sunspots"), "float64")
    models["double_settling"] = untrained(case("gallery_hopfield"), "float64")
    models |= {name: model_of(text) for name, text in SPECIAL.items()}
    exports = {}
    for level in "-O0", "-O2":
        chosen = {n: model for n, model in models.items() if (n in OPTIMISED or n == "curves") == (level == "-O2")}
        exports |= compiled(tmp_path_factory.mktemp("c"), chosen, level)
    return {name: (model, exports[name]) for name, model in models.items()}


@pytest.mark.parametrize(
    "name", [*CASES, "double", "double_settling", "boltzmann", "short_cascade", "long_cascade", "uneven_pairs"]
)
def test_c_gives_the_engines_answer_at_every_step(built, name):
    model, export = built[name]
    machine = model.state.machine
    slow = machine.is_random or machine.wiring.settles  # and random numbers start again at a reset
    batch = sequences(model, 1, 2) if slow else sequences(model)
    assert_same(model, np.array([export.run(sequence) for sequence in batch]), streamed(model, batch))


@pytest.mark.parametrize(("name", "has_tables"), [("short_cascade", False), ("long_cascade", True)])
def test_only_a_small_irregular_graph_is_written_out(built, tmp_path, name, has_tables):
    built[name][0].export(tmp_path / "n.c")
    assert ("k_table" in (tmp_path / "n.c").read_text()) == has_tables


def test_random_units_draw_afresh_at_each_step_and_follow_the_seed(built):
    model, export = built["coins"]
    rows = np.zeros((3, 2))
    first = export.run(rows)
    np.testing.assert_array_equal(first, streamed(model, [rows])[0])
    assert (first[0] != first[1]).any()
    np.testing.assert_array_equal(export.run(rows), first)
    draws = []
    for seed in 1, 2, 1:
        export.seed(export.state, seed)
        draws.append(export.step(rows[0]).tolist())
    assert draws[0] == draws[2] != draws[1]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_input_is_reported_and_leaves_the_state_alone(built, bad):
    export = built["adder"][1]
    assert export.run([[1]]).tolist() == [[11]]
    assert np.isnan(export.step([bad])).all() and export.status == BAD_INPUT
    assert export.step([2]).tolist() == [13] and export.status == 0


def test_a_dt_that_is_not_positive_is_a_bad_input(built):
    export = built["gallery_ltc"][1]
    assert np.isnan(export.step([1, 0])).all() and export.status == BAD_INPUT


def test_settling_fills_unknowns_and_says_when_it_finds_no_fixed_point(built):
    model, export = built["gallery_hopfield"]
    row = np.where(np.arange(25) % 3, np.sign(sequences(model)[0, 0]), np.nan)
    np.testing.assert_array_equal(export.step(row), model.predict(row))
    export = built["flip_flop"][1]
    assert export.step([1, 1]).tolist() == [-1, -1] and export.status == UNSETTLED
    assert export.step([1, -1]).tolist() == [1, -1] and export.status == 0


def test_exp_sigmoid_and_tanh_are_exact_to_a_few_places_and_finite_far_out(built):
    export = built["curves"][1]
    small = np.geomspace(1e-12, 1, 1000)
    x = np.concatenate([np.linspace(-85, 85, 4000), small, -small]).astype(np.float32).reshape(-1, 4)
    exact = x.astype(float)
    wanted = np.hstack([np.exp(exact), 1 / (1 + np.exp(-exact)), np.tanh(exact), np.tanh(exact[:, :1])])
    np.testing.assert_allclose(export.run(x), wanted, rtol=1e-6)
    far = export.step([-1e4, 1e4, -3e38, 3e38])
    np.testing.assert_allclose(far, [0, np.inf, 0, np.inf, 0, 1, 0, 1, -1, 1, -1, 1, -1], atol=1e-30)


def test_a_missing_input_takes_the_networks_own_forecast(built):
    model, export = built["double"]
    table = shipped("specs") / "sunspots_yearly.csv"
    series = np.loadtxt(table, delimiter=",", skiprows=1)[:, 1:]
    found = export.run(np.vstack([series, np.full((4, 1), np.nan)]))[-5:, 0]
    assert_same(model, found, model.forecast(table, 5)["SUNACTIVITY"])
    mean = model.state.encoding.inputs[0].fill  # before the first step there is no forecast to take
    assert_same(model, export.run([[np.nan]]), streamed(model, [[[mean]]])[0])


def test_a_table_goes_in_as_cells_and_comes_out_as_labels(tmp_path):
    model, path, rows = table_model(tmp_path)
    export, answers = compiled(tmp_path, {"shop": model})["shop"], model.answers(path)
    place = {name: int(at) for name, at in re.findall(r"shop_(\w+) = (\d+)", (tmp_path / "shop.h").read_text())}
    label = export.get_kind
    label.restype = ctypes.c_char_p
    for number, (year, colour, lit, count, *_) in enumerate(rows[1:]):
        row = np.zeros(place["INPUTS"], np.float32)
        row[[place["IN_year"], place["IN_count"]]] = year or np.nan, count
        assert export.set_colour(row.ctypes, colour.encode() or None) and export.set_lit(row.ctypes, lit.encode())
        out = export.step(row)
        assert label(out.ctypes).decode() == answers["kind"][number]
        assert out[place["OUT_price"]] == pytest.approx(answers["price"][number], abs=900e-5)
    assert not export.set_colour(row.ctypes, b"re")
    assert not row[place["IN_colour"] : place["IN_lit"]].any()
    assert label(np.full_like(out, np.nan).ctypes) is None


def test_bits_and_flags_are_coded_as_the_engine_codes_them(built, tmp_path):
    model, export = built["codes"]
    cells = [(number, lit) for number in [*range(16), np.nan] for lit in ("no", "yes", "?")]
    (path := tmp_path / "cells.csv").write_text("number,lit\n" + "".join(f"{n},{lit}\n" for n, lit in cells))
    with pytest.warns(UserWarning, match="`lit`"):
        answers = model.answers(path)
    twice, good, row, found = export.get_twice, export.get_good, np.zeros(5, np.float32), []
    twice.restype, good.restype = ctypes.c_double, ctypes.c_char_p
    for number, lit in cells:
        assert export.set_number(row.ctypes, ctypes.c_double(number)) and export.set_lit(row.ctypes, lit.encode())
        out = export.step(row)
        found.append((twice(out.ctypes), good(out.ctypes).decode()))
    assert found == list(zip(answers["twice"], answers["good"], strict=True)) and len(set(found)) > 2
    assert not any(export.set_number(row.ctypes, ctypes.c_double(wrong)) for wrong in (-1, 16, 0.5, np.inf))


def test_any_names_link_into_one_cpp_program_with_only_constants_and_libm(tmp_path):
    prefixes = {"xor": "xor", "2 */ fast?": "net_2_fast", "größe": "gro_udf_e", "网": "u7f51", "!": "net", "v": "v"}
    calls = []
    for number, (name, prefix) in enumerate(prefixes.items()):
        network = netdsl.Network(name).input("step", 1).output("y", 1, "linear", bias=number)
        netdsl.Model(network.link("step", "y", weights=2), engine="numpy").export(tmp_path / f"my net {number}.c")
        calls.append(f"{prefix}_state s{number}; {prefix}_reset(&s{number}); {prefix}_step(&s{number}, &x, &x);")
    table_model(tmp_path)[0].export(tmp_path / "shop.c")
    untrained(case("awkward_names")).export(tmp_path / "awkward.c")
    sources = sorted(path.name for path in tmp_path.glob("*.c"))
    includes = "".join(f'#include "{name[:-1]}h"\n' for name in sources)
    (tmp_path / "main.cpp").write_text(f"{includes}int main() {{ float x = 1; {' '.join(calls)} return int(x); }}\n")
    compiler("gcc", tmp_path, "-std=c99", "-fno-pie", "-c", *sources)
    compiler("g++", tmp_path, "-std=c++11", "-fsyntax-only", "-x", "c++", *sources)
    objects = [name[:-1] + "o" for name in sources]
    compiler("g++", tmp_path, "-no-pie", "main.cpp", *objects)
    assert subprocess.run(tmp_path / "a.out").returncode == 121  # x = 2x + number, six times
    symbols = re.findall(
        r" (\w) (\S+)",
        subprocess.check_output(
            ["nm", *objects],
            cwd=tmp_path,
            text=True,
        ).replace("my net", ""),
    )
    assert {kind for kind, _ in symbols} <= set("TtRrU"), "nothing is writable"
    assert {name for kind, name in symbols if kind == "U"} <= {
        "expf",
        "copysignf",
        "memcpy",
        "memset",
        "__stack_chk_fail",
    }


def test_the_command_writes_both_files_and_replaces_only_its_own_header(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert main(["export", "2-1-1x", "-o", "net.c", "--engine", "numpy"]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.c", "net.h"]
    for name, text in ("mine", "int mine(void);\n"), ("spec", "network n = 2-1\n"):
        (tmp_path / f"{name}.h").write_text(text)
        assert main(["export", "spec.h" if name == "spec" else "2-1", "-o", f"{name}.c", "--engine", "numpy"]) == 1
        assert f"cannot write the header `{name}.h`" in capsys.readouterr().err
        assert (tmp_path / f"{name}.h").read_text() == text and not (tmp_path / f"{name}.c").exists()


@pytest.mark.parametrize("name", ['a"b.c', "a\nb.c", "a??=.c"])
def test_a_header_name_that_c_cannot_include_is_refused(tmp_path, name):
    with pytest.raises(netdsl.Error, match="C cannot include"):
        model_of("network n = 2-1").export(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_the_manuals_program_names_a_penguin(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text("utf-8")
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    assert main(["export", str(shipped("specs") / "penguins.net"), "-o", str(tmp_path / "penguins.c")]) == 0
    compiler("gcc", tmp_path, "-std=c99", "-O2", "main.c", "penguins.c", "-lm")
    assert subprocess.check_output(tmp_path / "a.out") == b"Gentoo\n"
