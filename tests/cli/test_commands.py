import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

import netdsl
from netdsl.cli import COMMANDS, main
from netdsl.syntax.options import OPTIONS

XOR = "a,b,z\n1,0,1\n0,0,0\n0,1,1\n1,1,0\n"
QUICK = "--engine", "numpy"


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def test_help_and_version(cli):
    assert cli("--version").out == f"netdsl {netdsl.__version__}\n"
    assert all(name in cli("--help").out and cli(name, "--help").out for name in COMMANDS)
    flags = cli("train", "--help").out
    assert all(f"--{name.replace('_', '-')}" in flags for name in OPTIONS["data"] | OPTIONS["train"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "usage"),
        (("trian",), "did you mean `train`"),
        (("check",), "NET"),
        (("train", "xor.net", "--epochs", "many"), "`epochs`"),
        (("train", "xor.net", "--method", "adma"), "did you mean `adam`"),
        (("test", "penguins.net", "--set", "width"), "NAME=VALUE"),
        (("check", "2-1", "--engine", "numpy"), "unrecognized"),
        (("train", "xor.net", "--seed", "-1"), "seed"),
        (("export", "xor.net", "-o", "xor.doc"), "`.net`"),
        (("examples", "penguin"), "did you mean `penguins`"),
    ],
)
def test_a_wrong_call_exits_with_2(cli, words, message):
    outcome = cli(*words, status=2)
    assert message in outcome.err and not outcome.out


def test_check_counts_without_allocating(cli):
    summary = cli("check", "1000000-1000000-10x", "--json").json
    assert summary["parameters"] == 10**12 + 10**6 + 2 * 10**7 + 10
    assert [layer["name"] for layer in summary["layers"]] == ["x", "h1", "y"]
    assert sum(part["parameters"] for part in summary["layers"] + summary["links"]) == summary["parameters"]


def test_check_takes_sizes_from_the_data_and_from_set(cli):
    assert cli("check", "penguins.net", "--set", "width=2", "--json").json["parameters"] == 10 * 2 + 2 + 2 * 3 + 3
    os.remove("penguins.csv")
    outcome = cli("check", "penguins.net", "--json")
    assert outcome.json["parameters"] is None and "penguins.csv" in outcome.err


def test_check_reports_every_mistake_of_every_file(cli):
    Path("a.net").write_text("network n {\n input x\n output middle\n x -> mdidle\n x -> middle: dealy=1\n}")
    Path("b.net").write_text("network n = 2-1\ndata {\n 1 0 -> 1\n 1 -> 0\n}")
    Path("c.net").write_text("network n = 2-1\nexpect paramters == 3")
    outcome = cli("check", "a.net", "b.net", "c.net", "absent.net", "xor.net", status=1)
    assert all(place in outcome.err for place in ("a.net:4:7", "a.net:5:", "b.net:4", "c.net:2", "absent.net"))
    assert outcome.out.startswith("xor.net")
    assert [error["line"] for error in cli("check", "a.net", "--json", status=1).json["errors"]] == [4, 5]


def test_check_imports_no_numerical_library(cli):
    script = "import sys, netdsl.cli; netdsl.cli.main(['check', 'xor.net']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "7 parameters" in done.stdout
    assert not {"numpy", "networkx", "llvmlite", "rich"} & set(done.stderr.split())


def test_check_loads_no_model_of_a_language_to_decode_a_spec(cli):
    Path("arrow.net").write_text("# déjà vu →\nnetwork n = 2-1", encoding="utf-8")
    script = "import chardet.models as m, netdsl.cli; m._load_models_data = None; "
    script += "print(netdsl.cli.main(['check', 'xor.net', 'arrow.net']))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith("\n0\n")


def test_explain_imports_no_plotting_library(cli):
    script = "import sys, netdsl.cli; netdsl.cli.main(['explain', 'xor.net']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "One step of xor" in done.stdout
    assert "matplotlib" not in done.stderr.split()


def test_train_predict_and_eval_a_real_table(cli):
    trained = cli("train", "penguins.net", "-o", "p.safetensors", "--json").json
    assert trained["test"]["accuracy"] >= 0.95 > trained["test"]["baseline"]["accuracy"]
    assert trained["epochs"] > 0 and trained["seconds"] > 0 and trained["train"]["loss"] > 0

    header, *answers = rows(cli("predict", "p.safetensors", "penguins.csv").out)
    actual = [row[0] for row in rows(Path("penguins.csv").read_text())[1:]]
    assert header == ["species", "p(Adelie)", "p(Chinstrap)", "p(Gentoo)"]
    assert all(sum(map(float, answer[1:])) == pytest.approx(1, abs=1e-5) for answer in answers)
    right = sum(answer[0] == label for answer, label in zip(answers, actual, strict=True))
    assert cli("eval", "p.safetensors", "penguins.csv", "--json").json["accuracy"] == right / 344
    assert "precision" in cli("eval", "p.safetensors", "penguins.csv").out
    assert len(rows(cli("predict", "p.safetensors", "penguins.csv", "--layer", "h1").out)[0]) == 8

    again = cli("train", "p.safetensors", "--epochs", "0", "--json").json
    assert again["test"] == trained["test"], "a saved model must keep its split"


def test_a_saved_model_keeps_the_split_that_flags_gave(cli):
    os.mkdir("models")
    flags = "--target", "species", "--ignore", "year,sex", "--split", "0.5,0.3,0.2", "--seed", "4", "--epochs", "1"
    first = cli("train", "_-_", "penguins.csv", *flags, "-o", "models/p.safetensors", "--json", *QUICK).json
    assert (first["parameters"], first["train"]["examples"]) == ((4 + 3) * 3 + 3, 172)
    again = cli("train", "models/p.safetensors", "--allow", ".", "--epochs", "0", "--json", *QUICK).json
    assert again["test"] == first["test"]


def test_flags_beat_the_spec(cli):
    flags = "--method", "sgd", "--rate", "decay(0.5, 0.1)", "--epochs=4", "--no-shuffle", "--weight-decay", "0.01"
    options = cli("train", "xor.net", *flags, "--restarts", "1", "--json", *QUICK).json["options"]
    wanted = {"rate": "decay(0.5, 0.1)", "epochs": 4, "shuffle": False, "weight_decay": 0.01, "tolerance": 0.1}
    assert wanted.items() <= options.items()


def test_the_summary_says_what_to_act_on(cli):
    Path("big.net").write_text("network n = _-60-_: hidden=tanh, init=uniform(-500, 500)")
    summary = cli("train", "big.net", "penguins.csv", "--target", "species", "--epochs", "1", *QUICK).out
    for phrase in "for validation", "It ran", "majority class", "`h1` are saturated":
        assert phrase in summary
    sound = cli("train", "penguins.net", "--epochs", "20").out
    assert not any(phrase in sound for phrase in ("too few", "saturated", "no better"))


def test_predict_reads_standard_input_and_plain_columns(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1,0\n0,0\n")))
    header, *answers = rows(cli("predict", "xor_by_hand.net", "-", *QUICK).out)
    assert header == ["z"] and [float(z) for (z,) in answers] == pytest.approx([0.925513, 0.066534], abs=1e-6)
    Path("xor.csv").write_text(XOR)
    assert cli("eval", "xor_by_hand.net", "xor.csv", "--json", *QUICK).json["rmse"] == pytest.approx(0.077423, abs=1e-6)


def test_a_spec_with_no_weights_is_trained_first_or_said_to_be_untrained(cli):
    Path("xor.csv").write_text(XOR)
    outcome = cli("eval", "xor.net", "xor.csv", "--json")
    assert outcome.json["accuracy"] == 1 and "trained first" in outcome.err
    assert "untrained" in cli("predict", "2-1", "xor.csv", *QUICK).err


def test_sunspots_beat_last_year_and_are_forecast(cli):
    test = cli("train", "sunspots.net", "-o", "s.safetensors", "--json").json["test"]
    assert test["baseline"]["name"] == "last value" and test["rmse"] < test["baseline"]["rmse"]
    _, *years = rows(cli("predict", "s.safetensors", "sunspots_yearly.csv", "--forecast", "20").out)
    assert len(years) == 20 and all(-50 < float(spots) < 250 for spots, *_ in years)


def test_a_failed_expectation_shows_its_place_and_the_answer(cli):
    Path("wrong.net").write_text(Path("xor_by_hand.net").read_text() + "expect 1 0 -> 0.91\n")
    outcome = cli("test", "wrong.net", "tdnn.net", *QUICK, status=1)
    assert "got 0.92551" in outcome.out and "wrong.net:18" in outcome.out and "6 of 7" in outcome.out
    assert cli("test", "wrong.net", "absent.net", "--json", *QUICK, status=1).json["faulty"] == 1


def test_an_exported_spec_gives_the_same_answers(cli):
    cli("train", "penguins.net", "--epochs", "2", "-o", "p.safetensors", *QUICK)
    cli("export", "p.safetensors", "-o", "p.net")
    from_spec, from_model = (cli("predict", net, "penguins.csv", *QUICK) for net in ("p.net", "p.safetensors"))
    assert from_spec.out == from_model.out and not from_spec.err


def test_examples_are_listed_and_copied_with_their_data(cli):
    assert "penguins" in [each["name"] for each in cli("examples", "--json").json["examples"]]
    cli("examples", "penguins", "-o", "new/folder")
    assert sorted(os.listdir("new/folder")) == ["penguins.csv", "penguins.net"]
    Path("new/folder/penguins.net").write_text("# mine")
    cli("examples", "penguins", "-o", "new/folder", status=1)
    assert Path("new/folder/penguins.net").read_text() == "# mine"


def test_users_text_cannot_steer_a_terminal_or_a_spreadsheet(cli):
    Path("t.csv").write_text("x,kind\n" + "0.5,=1+1\n1.5,\x1b[2Jb\n" * 10)
    trained = cli("train", "_-_", "t.csv", "--target", "kind", "--epochs", "1", "-o", "m", *QUICK)
    scored = cli("eval", "m", "t.csv", *QUICK)
    assert "\x1b" not in trained.out + trained.err + scored.out and r"\x1b[2Jb" in scored.out
    assert not any(cell.startswith("=") for row in rows(cli("predict", "m", "t.csv", *QUICK).out) for cell in row)


def test_check_points_out_a_forgotten_link(cli, tmp_path):
    spec = "network n {\n input x\n hidden a, b\n output y = 2 * a\n x -> a: distance\n x -> b\n}"
    (tmp_path / "n.net").write_text(spec)
    checked = cli("check", "n.net")
    assert "no output depends on `b`;" in checked.err and "full, distance" in checked.out


def test_predict_says_which_rows_it_passed_over(cli, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,0\n,\n0,1\n\n")
    assert "1 blank row or comment of `t.csv`, from line 3" in cli("predict", "xor_by_hand.net", "t.csv").err


def test_predict_takes_another_word_for_a_missing_cell(cli, tmp_path):
    (tmp_path / "t.csv").write_text("a,y\n1,0.5\n4,0.7\n")
    (tmp_path / "new.csv").write_text("a\n2.5\nN/A\n")
    cli("train", "_-_", "t.csv", "--target", "y", "--epochs", 1, "--engine", "numpy", "-o", "m")
    _, mean, gap = cli("predict", "m", "new.csv", "--missing", "N/A", "--engine", "numpy").out.split()
    assert gap == mean


def test_check_gives_a_use_of_a_block_one_row(tmp_path, capsys):
    spec = tmp_path / "deep.net"
    spec.write_text("input x[2]\nhidden r = residual(x, 3): repeat=6\noutput y\nr -> y\npenalty r^2\n")
    assert main(["check", str(spec)]) == 0
    printed = capsys.readouterr()
    rows = [" ".join(line.split()) for line in printed.out.splitlines()[2:]]
    assert rows[1] == f"hidden r[2] = residual(x, 3): repeat=6 {6 * (9 + 8)}" and len(rows) == 5 and not printed.err
    assert main(["check", str(spec), "--expand"]) == 0 and "r.5.inner -> r.5.change" in capsys.readouterr().out
