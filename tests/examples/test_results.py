import pytest

from examples import APPLICATIONS, results, sonar
from examples.measures import Row

MARK = "<!-- examples/{}.py writes this section -->\n"
PAGE = f"# Results\n\nOpening.\n\n{MARK.format('digits')}## Digits\n\n{MARK.format('series')}## Series\n"


@pytest.fixture
def page(tmp_path):
    (path := tmp_path / "results.md").write_text(PAGE, "utf-8")
    return path


def test_a_section_is_rewritten_in_its_place(page, monkeypatch):
    for value in 0.5, 0.875:
        rows = [Row("a | b", value, bar=("≥", 0.9)), Row.mean("error", [1, 3], ".1f", bar=("<", 4), table="More")]
        monkeypatch.setattr(sonar, "results", lambda setting, rows=rows: rows)
        assert results.main(["sonar"], page) == 0
    before, rest = page.read_text("utf-8").split(MARK.format("sonar"))
    assert before + rest[rest.index("<!--") :] == PAGE
    assert "| a \\| b | 87.5% |\n\n### More\n" in rest
    assert "| error | 2.0 ± 1.4 |\n" in rest
    assert "50.0%" not in rest


def test_a_quick_trial_leaves_the_page_alone(page, monkeypatch, capsys):
    monkeypatch.setattr(sonar, "results", lambda setting: [Row("quick", setting.quick, "d")])
    assert results.main(["sonar", "--quick"], page) == 0
    assert "| quick | 1 |" in capsys.readouterr().out
    assert page.read_text("utf-8") == PAGE


def test_missing_data_names_its_source_and_loses_nothing(page, tmp_path, capsys):
    assert results.main(["digits", "--data", str(tmp_path)], page) == 1
    message = capsys.readouterr().err
    assert "digits/optdigits.tra" in message and "Optical Recognition" in message
    assert page.read_text("utf-8") == PAGE


def test_the_page_has_every_application():
    assert results.MARK.findall(results.PAGE.read_text("utf-8")) == list(APPLICATIONS)
