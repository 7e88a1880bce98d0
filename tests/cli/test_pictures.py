import signal
import subprocess
import sys
from pathlib import Path

import pytest


def test_draw_writes_a_file_or_a_pipe(cli):
    assert cli("draw", "lstm.net", "-o", "a.pdf", "--json").json == {"file": "a.pdf", "view": "layers"}
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")
    assert ">16 hidden<" in cli("draw", "penguins.net", "--layers", "--set", "width=16").out
    assert ">0.93<" in cli("draw", "xor_by_hand.net", "--input", "1 0", "--direction", "up").out


def test_a_saved_model_is_drawn_and_plotted(cli):
    cli("train", "penguins.net", "--epochs", 2, "--engine", "numpy", "-o", "model.safetensors")
    drawn = cli("draw", "model.safetensors").out
    assert ">Gentoo<" in drawn and ">negative<" in drawn
    plot = "plot", "model.safetensors", "--engine", "numpy"
    assert cli(*plot, "--json").json == {"file": "model-learning.svg", "kind": "learning"}
    assert "of 344 right" in cli(*plot, "confusion", "penguins.csv").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("draw xor.net -o a.gif", ".svg, .png, .pdf, .dot"),
        ("plot xor.net hinton -o a.gif", ".svg, .png, .pdf"),
        ("report xor.net -o a.gif", ".html"),
        ("plot xor.net hinten", "did you mean `hinton`"),
        ("plot xor.net hinton --trials 3", "an option of `importance` and `lesions`"),
    ],
)
def test_a_wrong_call_lists_what_is_known(cli, words, message):
    assert message in cli(*words.split(), status=2).err


@pytest.mark.parametrize(("command", "name"), [("draw", "a.svg"), ("plot", "a.svg"), ("report", "a.html")])
def test_the_spec_is_never_written_over(cli, command, name):
    Path(name).write_text(spec := Path("xor_by_hand.net").read_text())
    assert "reads that file" in cli(command, name, "-o", name, status=1).err
    assert Path(name).read_text() == spec


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_watch_redraws_on_each_save_and_outlives_a_mistake(tmp_path):
    spec, draft, picture = tmp_path / "a.net", tmp_path / "draft", tmp_path / "a.svg"

    def save(text, awaited):
        draft.write_text(text)
        draft.replace(spec)
        assert any(awaited in line for line in watcher.stderr)

    spec.write_text("network n = 2-1")
    with subprocess.Popen(
        [sys.executable, "-m", "netdsl", "draw", "a.net", "--watch"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: (signal.alarm(60), signal.signal(signal.SIGINT, signal.SIG_DFL)),
    ) as watcher:
        assert any("wrote" in line for line in watcher.stderr)
        save("network n = 2-1: output=tanhh", "did you mean `tanh`")
        assert "2 inputs" in picture.read_text()
        save("network n = 7-1", "wrote")
        assert "7 inputs" in picture.read_text()
        watcher.send_signal(signal.SIGINT)
    assert watcher.returncode == 0
