"""Tables through training and back out as answers."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netdsl
from netdsl.cli import main
from netdsl.files import shipped

SPECS = shipped("specs")
MLP = "network n = _-8-_: hidden=tanh"


def fitted(spec, *data, **options):
    model = netdsl.Model(netdsl.parse(spec, folder=SPECS))
    model.fit(*data, **options)
    return model


@pytest.fixture(scope="module")
def forecaster():
    model = netdsl.load(SPECS / "sunspots.net")
    model.fit()
    return model


@pytest.mark.filterwarnings("ignore::netdsl.Warning")
def test_changing_the_test_rows_changes_no_weight(prepare, penguins):
    penguins["bird"] = range(344)  # a group of its own keeps a row in its part when its cells change
    rows = prepare(MLP + '\ndata "penguins.csv": target=species, group=bird', penguins).split.test
    before = fitted(MLP, penguins, target="species", group="bird")
    penguins.loc[rows, ["bill_length_mm", "body_mass_g", "island"]] = [-1e4, np.nan, "Atlantis"]
    after = fitted(MLP, penguins, target="species", group="bird")
    assert_array_equal(after.parameters, before.parameters)
    assert after.scores["test"]["accuracy"] < before.scores["test"]["accuracy"]


def test_changing_the_last_years_changes_no_weight(forecaster):
    years = pd.read_csv(SPECS / "sunspots_yearly.csv")
    years.loc[len(years) - forecaster.scores["test"]["examples"] :, "SUNACTIVITY"] = 1e4
    model = netdsl.load(SPECS / "sunspots.net")
    model.fit(years)
    assert_array_equal(model.parameters, forecaster.parameters)


def test_sunspots_beat_the_same_as_last_year(forecaster):
    years = pd.read_csv(SPECS / "sunspots_yearly.csv")
    spots, scores = years["SUNACTIVITY"].to_numpy(), forecaster.scores["test"]
    errors = (forecaster.predict(years)[:-1] - spots[1:])[-scores["examples"] :]
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert scores["rmse"] < np.sqrt(np.mean(np.diff(spots)[-scores["examples"] :] ** 2))


def test_a_forecast_is_each_prediction_fed_back_in_turn(forecaster):
    years = pd.read_csv(SPECS / "sunspots_yearly.csv")
    spots = years["SUNACTIVITY"].tolist()
    for _ in range(20):
        spots.append(float(forecaster.predict(pd.DataFrame({"SUNACTIVITY": spots}))[-1]))
    assert_allclose(forecaster.forecast(years, 20)["SUNACTIVITY"], spots[-20:], atol=0.05)
    assert -30 < min(spots[-20:]) < max(spots[-20:]) - 30 < 220


def test_several_outputs_answer_in_their_own_labels_and_units_after_saving(penguins, tmp_path):
    spec = """
        network both {
          input x[_]
          hidden h[8]: tanh
          output species[_]: columns=[species]
          output mass: columns=[body_mass_g], loss=0.5 * mse
          x -> h -> {species, mass}
        }
    """
    model = fitted(spec, penguins)
    scores = model.scores["test"]["targets"]
    assert scores["species"]["accuracy"] > 0.9 and scores["body_mass_g"]["r2"] > 0.7
    model.save(tmp_path / "both.safetensors")
    answers = netdsl.load(tmp_path / "both.safetensors").answers(penguins.drop(columns=["species", "body_mass_g"]))
    assert (answers["species"] == penguins["species"]).mean() > 0.9
    assert (answers["body_mass_g"] - penguins["body_mass_g"]).abs().mean() < 350


def test_uneven_sequences_in_any_row_order():
    random = np.random.default_rng(0)
    takes = [pd.DataFrame({"take": i, "v": random.normal(size=random.integers(2, 9))}) for i in range(80)]
    frame = pd.concat([take.assign(before=take["v"].shift()) for take in takes]).sort_index(kind="stable")
    spec = "network echo {\n input x\n output y\n x -> y: delay=0..1\n}"
    model = fitted(spec, frame, target="before", sequence="take", method="rprop", epochs=200)
    known = frame["before"].notna().to_numpy()
    assert_allclose(model.predict(frame)[known], frame["before"][known], atol=0.01)


def test_from_an_awkward_file_to_labels_that_are_safe_in_a_spreadsheet(penguins, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    penguins["species"] = penguins["species"].replace({"Adelie": "=1+1", "Gentoo": "Papú"})
    penguins.to_csv("clean.csv", index=False)
    penguins.to_csv("saved.csv", index=False, sep=";", decimal=",", encoding="utf-16", lineterminator="\r\n")
    results = []
    for name in "clean.csv", "saved.csv":
        assert main(["train", "_-8-_", name, "--target", "species", "--json", "-o", f"{name}.safetensors"]) == 0
        results.append(json.loads(capsys.readouterr().out)["test"])
    assert results[0] == results[1]
    assert main(["predict", "clean.csv.safetensors", "saved.csv"]) == 0
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["species", "p(=1+1)", "p(Chinstrap)", "p(Papú)"]
    assert len(rows) == 344 and {row[0] for row in rows} == {"'=1+1", "Chinstrap", "Papú"}
