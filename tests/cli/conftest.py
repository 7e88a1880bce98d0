import json
import shutil
from dataclasses import dataclass

import pytest

from netdsl.cli import main
from netdsl.files import shipped


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `netdsl` in a scratch copy of the gallery, and checks its exit status: 0 unless told."""
    shutil.copytree(shipped("specs"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        outcome = Outcome(main([str(word) for word in words]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run
