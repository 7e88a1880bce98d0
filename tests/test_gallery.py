"""Every spec in `specs/` says what it shows, checks something, and passes."""

import json

import pytest

from netdsl.cli import main
from netdsl.files import shipped

SPECS = sorted(shipped("specs").glob("*.net"))


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.stem)
def test_spec_meets_its_expectations(spec, capsys):
    status = main(["test", str(spec), "--json"])
    printed = capsys.readouterr()
    assert status == 0, printed.out + printed.err
    assert json.loads(printed.out)["passed"] > 0
    assert spec.read_text(encoding="utf-8").startswith("# "), "`netdsl examples` lists a spec by its first line"
