"""A new user installs the package and follows the tutorial, far from the checkout.

The tutorial's blocks run in order, in one shell. A block after "Save this as `NAME`:" is written to that file, a `text`
block holds lines that the block before it must print, and a command marked `# fails` must exit with status 1.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:Save\sthis\sas\s`(.+)`:\n\n)?```(\w+)\n((?s:.*?))```")


def script(page, log):
    lines = ["set -e -o pipefail"]
    for name, language, text in BLOCK.findall(page):
        if name:
            lines.append(f"printf %s {shlex.quote(text)} > {name}")
        elif language == "sh":
            commands = re.sub(r"(?m)^(.*)# fails$", r"status=0; \1 || status=$?; test $status = 1", text)
            lines.append(f"{{\n{commands}}} > {log}")
        elif language == "text":
            lines += [f"grep -qxF -- {shlex.quote(line)} {log}" for line in text.splitlines()]
        else:
            assert language == "python", f"the tutorial does not say what to do with:\n{text}"
            lines.append(f"python -c {shlex.quote(text)}")
    return "\n".join(lines)


@pytest.mark.skipif(os.name == "nt" or not shutil.which("bash"), reason="the tutorial is for a Unix shell")
def test_tutorial_works_word_for_word_from_a_fresh_install_with_no_other_programs(tmp_path):
    tools, log = tmp_path / "tools", tmp_path / "printed"
    tools.mkdir()
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    for name in "cp", "mkdir", "grep", "uname":  # no compiler, and no Graphviz program
        (tools / name).symlink_to(shutil.which(name))
    # pip builds and installs the wheel, but the dependencies are borrowed. Their folder's .pth files are not read.
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_IGNORE_INSTALLED": "1"}
    environment = {"HOME": str(tmp_path), "PATH": str(tools), "PYTHONPATH": sysconfig.get_path("purelib"), **offline}
    commands = script((ROOT / "docs" / "tutorial.md").read_text("utf-8"), shlex.quote(str(log)))
    commands += "\npython -c 'import netdsl; print(netdsl.__file__)'"

    shell = [shutil.which("bash"), "-xc", commands]
    done = subprocess.run(shell, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:] + log.read_text("utf-8")
    assert done.stdout.startswith(str(tmp_path / "netdsl-env"))
    for picture in "xor.svg", "best.html":
        assert "<svg" in (tmp_path / "netdsl-tutorial" / picture).read_text("utf-8")
