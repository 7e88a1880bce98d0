"""Whatever goes wrong, the old files are whole and the message is clear."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import netdsl

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
OLD = b"the model of last week"


def run_with(preparation, *words, **options):
    """The command in a process of its own, after some Python that sets the scene."""
    script = f"import os, signal, sys, netdsl.cli\n{preparation}\nsys.exit(netdsl.cli.main())"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", script, *words], text=True, timeout=120, **options)


@pytest.fixture
def old(cli):
    (path := Path("model.safetensors")).write_bytes(OLD)
    return path


@pytest.mark.parametrize(
    "words",
    [
        ("train", "penguins.net", "-o", "penguins.net"),
        ("train", "penguins.net", "-o", "./penguins.csv"),
        ("train", "penguins.net", "-o", "link.csv"),
        ("train", "penguins.net", "--checkpoint", "penguins.csv"),
        ("train", "penguins.net", "--checkpoint", "xor.net"),
        ("train", "_-_", "sunspots_yearly.csv", "--target", "1", "--test", "penguins.csv", "-o", "penguins.csv"),
        ("predict", "xor_by_hand.net", "penguins.csv", "-o", "penguins.csv"),
        ("export", "xor_by_hand.net", "-o", "xor_by_hand.net"),
        ("train", "xor.net", "-o", "absent/model.safetensors"),
    ],
)
def test_no_command_writes_over_what_it_reads(cli, words):
    os.symlink("penguins.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    cli(*words, status=1)
    assert before == {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_a_run_that_diverges_saves_nothing(cli, old):
    flags = "--target", "SUNACTIVITY", "--method", "sgd", "--rate", "1e6", "--engine", "numpy"
    outcome = cli("train", "_-_", "sunspots_yearly.csv", *flags, "-o", old, "--json", status=1)
    assert "diverged" in outcome.err and "diverged" in outcome.json["errors"][0]["message"]
    assert old.read_bytes() == OLD


def test_a_process_killed_while_saving_leaves_the_old_model(old):
    kill = "os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL)"
    done = run_with(kill, "train", "xor.net", "--epochs", "1", "--engine", "numpy", "-o", old)
    assert done.returncode == -signal.SIGKILL and old.read_bytes() == OLD
    assert any(path.stat().st_size for path in Path().glob(".model.safetensors.*")), "it was to die in mid-save"


def test_a_full_disk_leaves_the_old_model_and_no_scraps(old):
    before = set(os.listdir())
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"
    done = run_with(no_room, "train", "xor.net", "--epochs", "1", "--engine", "numpy", "-o", old)
    assert done.returncode == 1 and done.stderr.startswith("error: cannot write `model.safetensors`")
    assert old.read_bytes() == OLD and set(os.listdir()) == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_device_is_reported_as_a_file_and_as_standard_output(cli):
    outcome = cli("train", "xor.net", "--epochs", "1", "--engine", "numpy", "-o", "/dev/full", status=1)
    assert "cannot write `/dev/full`: no space left" in outcome.err
    with open("/dev/full", "w") as full:
        done = run_with("", "check", "xor.net", stdout=full)
    assert done.returncode == 1 and done.stderr.startswith("error: cannot finish") and done.stderr.count("\n") == 1


def test_output_that_nobody_reads_ends_quietly(cli):
    read, write = os.pipe()
    os.close(read)
    done = run_with("", "check", "xor.net", stdout=write)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, "")


def test_ctrl_c_keeps_the_best_weights_beside_the_old_model_and_erases_the_bar(old):
    controller, screen = os.openpty()
    command = "-m", "netdsl", "train", "penguins.net", "--epochs", "100000000", "--patience", "100000000", "-o", old
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([sys.executable, *command], stderr=screen, env=environment) as process:
        os.close(screen)
        shown = b""
        try:
            while b"validation" not in shown:  # the progress bar, so training is under way
                shown += os.read(controller, 4096)
            process.send_signal(signal.SIGINT)
            while b"model.interrupted.safetensors" not in shown:
                shown += os.read(controller, 4096)
            assert process.wait(30) == 130
        finally:
            process.kill()
            os.close(controller)
    assert old.read_bytes() == OLD and b"\x1b[?25h" in shown, "the cursor must be shown again"
    assert netdsl.load("model.interrupted.safetensors").evaluate("penguins.csv")["loss"] < 1


STAGES = """
network n = _-4-_
data "penguins.csv": target=species
train sgd: epochs=1
set h1: tanh
train adam: epochs=40, rate=decay(0.05, 0.001), restarts=2, patience=30
train rprop: epochs=2
"""
# Checkpoints come as often as they can, and the process dies just after one from the second restart.
DIE_MIDWAY = """
from netdsl.cli.progress import Progress
from netdsl.model.checkpoint import Checkpoint
from netdsl.training import selection
selection.CHECKPOINT_EVERY = 0
write, runs = Checkpoint.write, []
Progress.update = lambda self, history, epochs: runs.append(history.restarts)
Checkpoint.write = lambda self, index: (write(self, index), 2 in runs and os.kill(os.getpid(), signal.SIGKILL))
"""


def test_a_killed_run_goes_on_exactly_from_its_checkpoint(cli):
    Path("stages.net").write_text(STAGES)
    command = "train", "stages.net", "--checkpoint", "run.checkpoint", "-o", "resumed.safetensors"
    assert run_with(DIE_MIDWAY, *command).returncode == -signal.SIGKILL
    assert "another network, seed, data or options" in cli(*command, "--seed", "1", status=1).err
    assert "another network, seed, data or options" in cli(*command, "--split", "0.5,0.2,0.3", status=1).err
    assert "goes on from run.checkpoint" in cli(*command).err
    cli("train", "stages.net", "-o", "whole.safetensors")
    resumed, whole = netdsl.load("resumed.safetensors"), netdsl.load("whole.safetensors")
    assert np.array_equal(resumed.parameters, whole.parameters)
    assert [run.loss.tolist() for run in resumed.histories] == [run.loss.tolist() for run in whole.histories]
    assert not os.path.exists("run.checkpoint")
