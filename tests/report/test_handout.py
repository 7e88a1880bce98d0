"""The page to hand out, in a real browser: its WebAssembly gives `predict`'s answers."""

import numpy as np
import pandas as pd
import pytest

import netdsl
from netdsl.cli import main
from netdsl.files import shipped


def opened(tab, model, folder):
    model.export(folder / "net.html")
    tab.goto((folder / "net.html").as_uri())
    tab.wait_for_function("() => window.netdsl")
    return tab


SPECS = {
    "library functions": """input x[5]
        hidden h[9]: abs(sin(1e6 * net))^1.3 * 1e-9 + abs(net)^1.3 + mod(net, 3)
        output y[3]: softmax
        x -> h -> y""",
    "recurrent blocks": "input x[3]\nhidden a = lstm(x, 7)\noutput y = gru(a, 2)",
    "attention": "input x[4, 6]\noutput y = transformer(x, 2, 8, causal=true): repeat=2",
    "windows": """input x[9, 9]
        hidden c[_, _, 5]: relu
        output y[_, _, _]
        x -> c: window(3, 3, pad=same)
        c -> y: pool(3, 3, by=max)""",
    "sparse and double": """network n = 4-40-1: precision=float64
        h1 -> h1: random(0.1), delay=2""",
    "continuous": """input x[2]
        output v[3]: derivative=tanh(net) - v
        {x, v} -> v
        integrate v: dt=0.2, steps=3, by=rk4""",
    "wide": "network n = 10-700-700-2",
}


@pytest.mark.parametrize("case", SPECS)
def test_answers_are_those_of_predict(case, tab, tmp_path):
    model = netdsl.Model(netdsl.parse(SPECS[case]), engine="numpy")
    width = sum(layer.size for layer in model.network.wire().inputs)
    rows = np.random.default_rng(0).normal(size=(6, width)).astype(np.float32)
    page = opened(tab, model, tmp_path)
    found = page.evaluate("rows => (netdsl.reset(), rows.map((row) => netdsl.step(row)))", rows.tolist())
    np.testing.assert_allclose(found, model.predict(rows), atol=2e-5)


def test_moving_an_input_changes_the_answer_and_the_diagram(tab, tmp_path):
    model = netdsl.load(shipped("specs") / "xor_by_hand.net")
    page = opened(tab, model, tmp_path)
    page.get_by_role("spinbutton", name="x[0]").fill("1")
    assert float(page.locator("#outputs output").inner_text()) == pytest.approx(model.predict([1, 0])[0], rel=1e-3)
    assert page.locator(".unit[aria-label^=z] text").text_content() == f"{model.predict([1, 0])[0]:.2f}"
    page.get_by_role("slider", name="x[1]").press("End")
    assert float(page.locator("#outputs output").inner_text()) == pytest.approx(model.predict([1, 1])[0], rel=1e-3)


def test_a_tables_page_has_its_columns_in_their_own_units_and_its_labels_as_text(tab, tmp_path):
    generator, markup = np.random.default_rng(0), '<img src=x onerror="document.title=1">'
    table = pd.DataFrame({"mass": generator.normal(4000, 500, 90), markup: generator.choice(["a", "b", markup], 90)})
    table["day"] = pd.date_range("2020-01-01", periods=90, freq="6D")
    table["price"] = table.mass / 10 + 100 * (table[markup] == "b") + np.arange(90)
    model = netdsl.load("_-4-_")
    model.fit(table, target="price", method="adam", epochs=30)
    page = opened(tab, model, tmp_path)
    page.get_by_role("spinbutton", name="mass").fill("4321")
    page.locator("select").select_option(markup)
    page.locator("[type=datetime-local]").fill("2020-07-04T00:00")
    expected = model.predict({"mass": 4321, markup: markup, "day": "2020-07-04"})
    assert float(page.locator("#outputs output").inner_text()) == pytest.approx(float(np.ravel(expected)[0]), rel=1e-3)
    assert page.title() == "net" and not page.locator("img").count()


def test_a_classifier_names_its_class(tab, tmp_path):
    assert main(["export", str(shipped("specs") / "penguins.net"), "-o", str(tmp_path / "net.html")]) == 0
    tab.goto((tmp_path / "net.html").as_uri())
    tab.wait_for_function("() => window.netdsl")
    row = pd.read_csv(shipped("specs") / "penguins.csv").dropna().iloc[-1]
    for name, value in row.drop("species").items():
        for typed in tab.get_by_role("spinbutton", name=name).all():
            typed.fill(str(value))
        for menu in tab.get_by_role("combobox", name=name).all():
            menu.select_option(value)
    assert tab.locator("#outputs output").first.inner_text() == row.species != "Adelie"  # which is where it starts


def test_a_painted_cue_settles_and_a_network_with_delays_steps(tab, tmp_path):
    memory = netdsl.Model(netdsl.parse("visible m[5, 5]: sign, bias=none\nm <-> m: weights=0"), engine="numpy")
    page = opened(tab, memory, tmp_path)
    page.locator("#inputs canvas").click(position={"x": 30, "y": 5})
    assert page.evaluate("netdsl.step()") == [-1, 1] + [-1] * 23
    counter = netdsl.Model(netdsl.parse("input u\noutput y = y@1 + 1 + 0 * u"), engine="numpy")
    page = opened(tab, counter, tmp_path)
    for button, expected in ("Step", "2"), ("Step", "3"), ("Reset", "1"):
        page.get_by_role("button", name=button).click()
        assert page.locator("#outputs output").inner_text() == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [("network n = 5000-1", "5,000 input units"), ("input x\noutput y = gru(x, 2): reverse", "reverse")],
)
def test_what_a_page_cannot_hold_is_refused(spec, message, tmp_path):
    with pytest.raises(netdsl.Error, match=message):
        netdsl.Model(netdsl.parse(spec), engine="numpy").export(tmp_path / "net.html")


TEXT_MODELS = {
    "every position": "input x[4]\nhidden e[_, 3]: linear\noutput y[4, _]: softmax(axis=-1)\ne -> y: window(1)",
    "last position": "input x[4]\nhidden e[_, 3]: linear\noutput y[_]: softmax\ne -> y",
    "delays": "input x[1]\nhidden e[3]: linear\nhidden h = gru(e, 5)\noutput y[_]: softmax\nh -> y",
}


@pytest.mark.parametrize("case", TEXT_MODELS)
def test_a_model_of_text_takes_typing_and_continues_it_as_generate_does(case, tab, tmp_path):
    (tmp_path / "t.txt").write_text("ab<abc" * 60)
    (tmp_path / "t.net").write_text(
        f'{TEXT_MODELS[case]}\nx -> e: lookup(_)\ndata "t.txt": characters\ntrain adam: epochs=20, rate=0.05'
    )
    model = netdsl.load(tmp_path / "t.net")
    model.fit()
    page = opened(tab, model, tmp_path)
    for prompt in "a", "ab<", "abcab", "abcab<ab":
        page.get_by_role("textbox").fill(prompt + "?")
        wanted = model.generate(prompt, length=1, temperature=0)[-1]
        assert page.locator("#outputs span").first.inner_text() == wanted
    assert "never met them: ?" in page.locator("#inputs").inner_text()
    page.get_by_role("button", name="Write more").click()
    assert len(page.get_by_role("textbox").input_value()) == len(prompt) + 41
