"""Every spec in `specs/` says what it shows, checks something, and passes."""

import json

import numpy as np
import pandas as pd
import pytest

import netdsl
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


def test_the_penalty_pulls_the_variational_codes_towards_a_standard_normal():
    def mean_square(beta):
        model = netdsl.load(shipped("specs") / "variational.net", set={"beta": beta})
        model.fit()
        rows = pd.read_csv(shipped("specs") / "penguins.csv").dropna()
        layers = model.predict(rows, layer=["centre", "log_variance"])
        return np.mean(layers["centre"] ** 2 + np.exp(layers["log_variance"]))

    assert mean_square(0.05) == pytest.approx(1, abs=0.3) and mean_square(0) > 2


def test_the_specs_of_blocks_are_short():
    lengths = {spec.stem: len(spec.read_text(encoding="utf-8").splitlines()) for spec in SPECS}
    assert lengths["stacked_lstm"] < 8 and lengths["transformer"] < 20
