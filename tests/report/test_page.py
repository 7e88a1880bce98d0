import re

import pytest

import netdsl
from netdsl.cli import main
from netdsl.files import shipped

LAYER, CLASS = "<b>&a:1{|}", "$x_{$</script>"


@pytest.fixture
def visit(tab):
    """Opens a report, and afterwards checks that it logged nothing and asked for no other file."""
    trouble = []

    def note(happening):
        if not re.match(r"data:|.*\.html$", getattr(happening, "url", "")):
            trouble.append(happening)

    def opened(path, width=1100):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri())
        return tab

    events = "console", "pageerror", "dialog", "request"
    for event in events:
        tab.on(event, note)
    yield opened
    for event in events:
        tab.remove_listener(event, note)
    assert not trouble


@pytest.fixture(scope="module")
def penguins(tmp_path_factory):
    model, path = netdsl.load(shipped("specs") / "penguins.net"), tmp_path_factory.mktemp("report") / "penguins.html"
    model.fit(epochs=10)
    model.report(path)
    return model, path


def test_it_has_the_spec_the_choices_the_scores_and_the_plots_that_suit(visit, penguins):
    model, path = penguins
    page = visit(path)
    assert page.locator("h2").all_inner_texts() == ["Network", "Scores", "Plots", "Choices made", "Spec"]
    shown = page.locator("figure").evaluate_all("figures => figures.map(figure => figure.id)")
    assert shown == ["learning", "confusion", "regions", "responses", "hinton", "importance", "lesions"]
    cells = page.locator("tbody tr", has_text="accuracy").first.inner_text().split()
    assert float(cells[-1]) == pytest.approx(model.scores["test"]["accuracy"], abs=1e-4)
    assert model.choices[-1].replace("`", "") in page.locator("li").all_inner_texts()
    assert "hidden h1[8]: tanh" in page.inner_text("pre")
    assert str(shipped("specs")) not in path.read_text(encoding="utf-8")


def test_pointing_at_a_unit_or_a_link_shows_its_values(visit, penguins):
    model, path = penguins
    page = visit(path)
    page.locator('.unit[aria-label^="h1[2]"]').hover()
    assert page.inner_text("#tip").split("\n") == ["h1[2]", "tanh", f"bias {model.bias('h1')[2]:.6g}"]
    page.locator('.link[aria-label^="h1[0] → y[0]"] .reach').hover(force=True)
    assert page.inner_text("#tip").split("\n") == ["h1[0] → y[0]", f"weight {model.weights('h1', 'y')[0, 0]:.6g}"]
    page.mouse.move(1, 1)
    assert page.is_hidden("#tip")
    page.locator(".unit").first.focus()
    assert page.inner_text("#tip") == "x[0]: island=Biscoe"


def test_it_is_readable_on_a_phone(visit, penguins):
    page = visit(penguins[1], width=375)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.locator(".wide").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
    assert (
        page.locator("svg text").evaluate_all(
            "all => Math.min(...all.map(text => parseFloat(getComputedStyle(text).fontSize) * Math.hypot("
            "text.getScreenCTM().a, text.getScreenCTM().b)))"
        )
        > 6
    )
    page.locator('.unit[aria-label^="y[2]"]').tap()
    box = page.locator("#tip").bounding_box()
    assert "Gentoo" in page.inner_text("#tip") and 0 <= box["x"] <= 375 - box["width"]


def test_users_text_stays_text(visit, tmp_path):
    rows = (f"{row % 7},{[CLASS, '<img src=x>', 'c'][row % 3]}" for row in range(30))
    (tmp_path / "odd.csv").write_text("\n".join(["<i>,kind", *rows]))
    net = netdsl.Network("</title><script>alert(1)</script>").input(LAYER, "_").output("y", "_").link(LAYER, "y")
    model = netdsl.Model(net, engine="numpy")
    model.fit(tmp_path / "odd.csv", target="kind", epochs=2)
    model.report(tmp_path / "odd.html", theme="dark")
    page = visit(tmp_path / "odd.html")
    assert page.title() == page.inner_text("h1") == net.name
    assert (page.locator("b, i, img").count(), page.locator("script").count()) == (0, 1)
    assert CLASS in page.locator("tbody th").all_inner_texts()
    assert {LAYER, CLASS} <= {*page.locator("svg text").all_text_contents()}
    page.locator(".unit").first.hover()
    assert page.inner_text("#tip") == f"{LAYER}: <i>"


def test_a_model_whose_table_is_gone_keeps_its_scores(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("\n".join(["x,y", *(f"{row % 7},{row % 7 / 3}" for row in range(30))]))
    assert main(["train", "1-1", "a.csv", "--target=y", "--epochs=2", "--engine=numpy", "-o", "a.safetensors"]) == 0
    (tmp_path / "a.csv").unlink()
    assert main(["report", "a.safetensors", "--engine=numpy"]) == 0
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "left out" in capsys.readouterr().err and "RMSE" in page
    assert re.findall('<figure id="(.*?)"', page) == ["learning", "hinton"]


def test_a_map_is_scored_without_targets(tmp_path):
    spec = "network n {\ninput x\noutput map[2]: nearest\nx -> map: distance, weights=[[0], [1]]\n}"
    netdsl.Model(netdsl.parse(spec), engine="numpy").report(tmp_path / "map.html", data=[[0.25], [1.5]])
    page = (tmp_path / "map.html").read_text(encoding="utf-8")
    assert "quantisation error" in page and "<td>0.3750</td>" in page


@pytest.mark.filterwarnings("ignore:.*both the data and the test file")
def test_a_report_names_files_without_their_folders(tmp_path):
    (folder := tmp_path / "private").mkdir()
    (edges := folder / "wiring.csv").write_text("source,target\na,b\n")
    (rows := folder / "rows.csv").write_text("a,t\n" + "".join(f"{n * 7 % 10}.5,{n * 3 % 7}.5\n" for n in range(30)))
    spec = f"""input x[_]\nhidden v[_]\noutput y[_]\nx -> v -> y\nv -> v: edges("{edges.as_posix()}")
        data "{rows.as_posix()}": target=t, test="{rows.as_posix()}" """
    (model := netdsl.Model(netdsl.parse(spec), engine="numpy")).fit(method="sgd", epochs=1)
    model.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "wiring.csv" in page and "rows.csv" in page and "private" not in page
