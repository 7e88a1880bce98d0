"""The trial again, with the controller exported and the plant written in C."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import netdsl
from examples.pendulum.plant import STARTS, Array

COMPILER = shutil.which("cc") or shutil.which("gcc")


def trial(model: netdsl.Model) -> Array:
    """For each start, the steps that it lasted and then its last state."""
    with TemporaryDirectory() as folder:
        source, program = Path(folder, "pendulum.c"), Path(folder, "trial")
        model.export(source)
        main = Path(__file__).with_name("trial.c")
        subprocess.run([COMPILER, "-O2", "-I", folder, main, source, "-lm", "-o", program], check=True)
        starts = " ".join(map(str, STARTS.flat))
        printed = subprocess.run([program], input=starts, capture_output=True, text=True, check=True).stdout
    return np.loadtxt(printed.splitlines())
