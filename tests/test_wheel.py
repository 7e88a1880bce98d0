"""The built wheel works far from the checkout, with no other program to call on."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_installed_wheel_trains_predicts_and_draws_with_an_empty_path(tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    home = tmp_path / "environment"
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    python, netdsl = Path(paths["scripts"], "python"), Path(paths["scripts"], "netdsl")
    install = "install", "--no-deps", "--no-index", "--no-compile", *tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "--python", python, *install)
    # Borrow the dependencies. A folder named in a .pth file has its own .pth files ignored, so the checkout stays out.
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    bare = {"PATH": "", "HOME": str(tmp_path), "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    assert run(python, "-c", "import netdsl; print(netdsl.__file__)", env=bare).startswith(str(home))
    run(netdsl, "examples", "penguins", env=bare)
    run(netdsl, "train", "penguins.net", "-o", "penguins.safetensors", env=bare)
    answers = run(netdsl, "predict", "penguins.safetensors", "penguins.csv", env=bare).splitlines()
    run(netdsl, "draw", "penguins.safetensors", "-o", "penguins.svg", env=bare)
    assert len(answers) == 345 and answers[1].startswith("Adelie,")
    assert "<svg" in (tmp_path / "penguins.svg").read_text(encoding="utf-8")
