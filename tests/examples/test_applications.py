"""A short trial of each application that needs reference data clears the bars of its full run."""

import io
from importlib import import_module

import numpy as np
import pytest

import netdsl
from examples import larva, nettalk, reservoirs, series, sonar
from examples.measures import SPECS, Setting


@pytest.mark.parametrize("name", ["digits", "speech", "nose", "yinyang", "occupancy", "larva"])
def test_application_clears_its_bars(name, reference_data):
    rows = import_module(f"examples.{name}").results(Setting(reference_data, quick=True))
    assert any(row.bar for row in rows)
    assert [row for row in rows if not row.met] == []


def test_sonar_as_published_gets_nine_in_ten(reference_data):
    setting = Setting(reference_data, quick=True)
    assert [sonar.read_cases(setting, part)["object"].count("mine") for part in (True, False)] == [49, 62]
    published, chosen = sonar.results(setting)
    assert published.met
    assert chosen.value > 62 / 104  # always answering "mine"


def test_series_beat_linear_models_but_for_the_sunspots_test_years(reference_data):
    rows = series.results(Setting(reference_data, quick=True))
    linear, *networks = (float(row.more["on validation"]) for row in rows if row.measure.startswith("sunspots"))
    assert max(networks) < linear
    assert [row for row in rows if not row.met and not row.measure.startswith("sunspots")] == []
    values = {row.measure: row.value for row in rows}
    assert values["chaos: Lyapunov exponent"] == pytest.approx(0.641854, abs=1e-3)
    assert values["adaptive filter: hum removed, dB"] > 20


def test_nettalk_learns_the_toy_task():
    assert nettalk.toy_row().met


def test_nettalk_pronounces_typed_words_from_a_saved_model(reference_data, tmp_path, capsys, monkeypatch):
    model, rows = nettalk.learn_to_read(Setting(reference_data, quick=True))
    assert [row for row in rows if not row.met] == []
    model.save(saved := tmp_path / "nettalk.safetensors")

    nettalk.main(["--model", str(saved), "Thin", "ship"])
    monkeypatch.setattr("sys.stdin", io.StringIO("Black cat!\n\n"))
    nettalk.main(["--model", str(saved)])
    assert capsys.readouterr().out.splitlines() == ["Thin\t/TIn/", "ship\t/SIp/", "Black cat!\t/bl@k k@t/", "\t//"]
    with pytest.raises(netdsl.DataError, match="cannot pronounce '4'"):
        nettalk.pronounce(model, "4 cats")


def test_reservoirs_match_the_published_figures():
    assert [row for row in reservoirs.results(Setting(quick=True)) if not row.met] == []
    shipped = np.loadtxt(SPECS / "mackey_glass.csv", skiprows=1)
    np.testing.assert_allclose(reservoirs.mackey_glass(300).ravel(), shipped[:300], atol=1e-6)


def test_the_larvas_shuffle_keeps_every_degree_and_repeats_no_pair():
    sources, targets = np.nonzero(np.random.default_rng(0).random((40, 40)) < np.linspace(0, 0.5, 40))
    moved = larva.shuffled(sources, targets, np.random.default_rng(1))
    assert sorted(moved) == sorted(targets) and len({*zip(sources, moved, strict=True)}) == len(sources)
    assert (moved != targets).mean() > 0.8
