"""Write, bring data, watch, poke and keep, in a real browser."""

import math
import re

import numpy as np
import pytest

import netdsl

expect = pytest.importorskip("playwright.sync_api").expect


def write(page, text):
    page.fill("#text", text)


def edit(page, old, new):
    write(page, page.input_value("#text").replace(old, new))


def save(page, choice, name):
    page.click("#show-keep")
    page.select_option("#what", label=choice)
    page.fill("#file-name", name)
    page.keyboard.press("Enter")


def saved_model(page, server, name):
    save(page, "The model (.safetensors)", name)
    expect(page.locator("#notice")).to_have_text(f"Saved {name}.")
    return netdsl.load(server.folder / name)


def step(page, epoch):
    page.click("#step")
    expect(page.locator("#status")).to_contain_text(f"epoch {epoch} of")


def finish(page):
    page.select_option("#speed", label="full")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#run")).to_have_text("Train more")


def open_example(page, name):
    page.keyboard.press("Control+o")
    page.fill("#search", name)
    page.locator(".shelf strong").get_by_text(name, exact=True).click()
    expect(page.locator("#name")).to_have_text(f"{name}.net")


def part(page, label):
    return page.locator(f'#diagram [aria-label^="{label}"]')


def test_a_mistake_is_marked_in_place_and_the_last_good_diagram_stays(page):
    expect(page.locator("#coloured .keyword").first).to_have_text("network")
    edit(page, "h[2]", "h[3]")
    expect(page.locator("#diagram .unit")).to_have_count(6)
    edit(page, "tanh", "tanhh")
    expect(page.locator("#coloured .marked")).to_have_text("tanhh")
    expect(page.locator("#mistakes")).to_contain_text(re.compile("Line 3: .*did you mean `tanh`"))
    expect(page.locator("#diagram .unit")).to_have_count(6)
    page.click("#mistakes button")
    page.keyboard.type("relu")
    expect(page.locator("#diagram")).to_contain_text("relu")
    expect(page.locator("#mistakes li")).to_have_count(0)


def test_a_dropped_table_is_learnt_for_the_target_picked(page, server):
    (server.folder / "fruit.csv").write_text("someone else's")
    rows = "".join(f"{'lime' if n % 2 else 'plum'},{n % 2 * 5 + n / 50},{n % 7}\n" for n in range(60))
    page.evaluate(
        """text => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], "fruit.csv"));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
        }""",
        "the kind,size,day\n" + rows,
    )
    page.select_option("#target", "the kind")
    page.click("#table-new")
    expect(page.locator("#text")).to_have_value(re.compile('data "fruit-2.csv": target="the kind"'))
    expect(page.locator("#learning")).to_contain_text("Target `the kind`: 2 classes")
    page.click("#step")
    expect(page.locator("#status")).to_contain_text("epoch 1 of")
    # Any fold may be the one under way, so a model saved now has no honest validation score.
    parts = saved_model(page, server, "early.safetensors").evaluate(server.folder / "fruit-2.csv")["parts"]
    assert set(parts) == {"train", "test"}
    finish(page)
    expect(page.locator("#scores")).to_contain_text("test accuracy 100.0%")
    assert (server.folder / "fruit.csv").read_text() == "someone else's"


def test_painted_points_replace_the_data_and_can_be_undone(page):
    before = page.input_value("#text")
    page.click("#show-data")
    side = page.locator("#plane").bounding_box()["width"]
    page.click("#plane", position={"x": side * 0.25, "y": side * 0.25})
    page.click("#points-here")
    expect(page.locator("#data .fault")).to_contain_text("two colours")
    page.get_by_label("orange").check()
    page.focus("#plane")
    for key in "ArrowRight", "ArrowDown", "ArrowDown", "Space":
        page.keyboard.press(key)
    page.click("#points-here")
    rows = r"\}\n\ndata \{\n  -0.[45]\d 0.[45]\d -> blue\n  0.10 -0.20 -> orange\n\}\n\ntrain sgd"
    expect(page.locator("#text")).to_have_value(re.compile(rows))
    page.keyboard.press("Control+z")
    expect(page.locator("#text")).to_have_value(before)


def test_painted_points_start_a_spec_that_learns_them(page):
    page.click("#show-data")
    for place, colour in enumerate(("blue", "orange", "green")):
        page.get_by_label(colour).check()
        page.click("#plane", position={"x": 40 + 80 * place, "y": 60})
    page.click("#points-here")  # the gate has one output, for three classes
    expect(page.locator("#plot0")).to_have_text("Mend the mistake on line 8 first.")
    page.click("#show-data")
    page.click("#points-new")
    expect(page.locator("#name")).to_have_text("painted.net")
    finish(page)
    expect(page.locator("#scores")).to_have_text("train accuracy 100.0%")


def test_stepping_and_changing_the_rate_train_as_fit_does(page, server):
    first = part(page, "x[0] → h[0]").get_attribute("aria-label")
    step(page, 1)
    edit(page, "network", "# A comment does not cost the model.\nnetwork")
    step(page, 2)
    expect(part(page, "x[0] → h[0]")).not_to_have_attribute("aria-label", first)
    page.fill("#rate", "1")
    expect(page.locator("#rate-now")).to_have_text("5 (×10)")
    step(page, 3)
    expected = netdsl.load(server.folder / "gate.net")
    expected.fit(epochs=2)
    from_second = expected.explain(row=0, rate=5).text()
    expected.fit(epochs=1, rate=5)
    assert np.allclose(saved_model(page, server, "stepped.safetensors").parameters, expected.parameters, atol=1e-6)
    page.keyboard.press("Control+e")
    expect(page.locator("#worked")).to_contain_text(from_second)
    page.keyboard.press("Escape")
    expect(page.locator("#plot0 img")).to_have_attribute("alt", re.compile("over the plane"))
    expect(page.locator("#plot1 img")).to_have_attribute("alt", re.compile("hidden unit"))
    expect(page.locator("#learning img")).to_be_visible()
    page.click("#reset")
    expect(part(page, "x[0] → h[0]")).to_have_attribute("aria-label", first)


def test_a_run_that_is_paused_ends_with_the_weights_of_one_that_is_not(page, server):
    edit(page, "rate=0.5, batch=all, epochs=100000000", "rate=decay(1, 0.1), batch=1, epochs=3000, restarts=2")
    page.select_option("#speed", label="10 epochs/s")
    page.click("#run")
    expect(page.locator("#status")).to_contain_text(" of 3,000")
    page.click("#run")
    expect(page.locator("body")).to_have_attribute("data-state", "paused")
    finish(page)
    expected = netdsl.Model(netdsl.parse(page.input_value("#text")))
    expected.fit()
    assert np.array_equal(saved_model(page, server, "paused.safetensors").parameters, expected.parameters)


def test_inputs_weights_and_lesions_in_the_middle_of_a_run(page, server):
    step(page, 1)
    page.focus("#diagram")
    for key in "ArrowLeft", "Enter":  # the last link
        page.keyboard.press(key)
    expect(page.locator("#part-name")).to_contain_text("→")
    page.keyboard.press("Escape")
    box = part(page, "h[1] → y").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator("#part-name")).to_have_text("h[1] → y")
    page.get_by_label("weight", exact=True).fill("3")
    page.keyboard.press("Enter")
    expect(part(page, "h[1] → y")).to_have_attribute("aria-label", re.compile("weight 3$"))
    step(page, 2)
    part(page, "h[0]\\a ").click()
    page.click("#lesion")
    expect(page.locator("#diagram")).to_contain_text("×")
    step(page, 1)

    model = saved_model(page, server, "poked.safetensors")
    assert 2.8 < model.weights("h", "y")[0, 1] < 3.2
    hidden = math.tanh(model.weights("x", "h")[1] @ [0.25, 0] + model.bias("h")[1])
    output = 1 / (1 + math.exp(-model.weights("h", "y")[0, 1] * hidden - model.bias("y")[0]))  # with no `h[0]`
    page.locator("#inputs [type=number]").first.fill("0.25")
    expect(page.locator("#outputs")).to_contain_text(f"= {output:.4g}")
    expect(part(page, "h[1]\\a ")).to_contain_text(f"{abs(hidden):.2f}")


def test_a_painted_cue_settles_into_the_memory(page):
    open_example(page, "hopfield")
    finish(page)
    expect(page.locator("#coloured .passed")).to_have_count(2)
    cells, lit = page.locator(".pad button"), page.locator('.pad [aria-pressed="true"]')
    expect(lit).to_have_count(9)
    for place in 0, 1, 7:
        cells.nth(place).click()
    expect(lit).to_have_count(6)
    page.click("#settle")
    expect(lit).to_have_count(9)
    assert [cell.get_attribute("aria-label") for cell in lit.all()] == [f"m[{n}]" for n in (*range(5), 7, 12, 17, 22)]


def test_a_saved_example_and_its_pictures_and_exports_stand_alone(page, server):
    open_example(page, "penguins")
    page.wait_for_selector("#diagram .unit")
    assert not (server.folder / "penguins.csv").exists()
    page.keyboard.press("Control+s")
    expect(page.locator("#saved")).to_have_text("saved")
    assert netdsl.load(server.folder / "penguins.net").draw().view == "units"
    assert (server.folder / "penguins.csv").exists()
    for choice, name, start in [
        ("The diagram (.svg)", "net.svg", b"<svg"),
        ("The upper plot (.png)", "plot.png", b"\x89PNG"),
        ("An export (.html)", "net.html", b"<!"),
        ("An export (.c)", "net.c", b"/"),
    ]:
        save(page, choice, name)
        expect(page.locator("#notice")).to_have_text(f"Saved {name}.")
        assert (server.folder / name).read_bytes().startswith(start)
    (server.folder / "net.c").write_text("mine")
    save(page, "An export (.c)", "net.c")
    expect(page.locator("#keep .fault")).to_contain_text(re.compile("`net.c`.* would be replaced"))
    assert (server.folder / "net.c").read_text() == "mine"


def test_a_file_changed_on_disk_is_replaced_only_when_asked(page, server):
    path = server.folder / "gate.net"
    edit(page, "h[2]", "h[4]")
    path.write_text("theirs")
    page.keyboard.press("Control+s")
    expect(page.locator("#keep .fault")).to_contain_text("changed on disk")
    assert path.read_text() == "theirs"
    page.click("#replace")
    expect(page.locator("#saved")).to_have_text("saved")
    assert "h[4]" in path.read_text()


def test_no_text_is_lost_to_a_reload_a_closed_tab_or_a_stopped_server(tmp_path, start, visit):
    server = start(tmp_path)
    page = visit(server.address)
    write(page, "# one")
    page.reload()
    expect(page.locator("#text")).to_have_value("# one")
    write(page, "# two")
    page.close()
    page = visit(server.address)
    expect(page.locator("#text")).to_have_value("# two")
    server.stop()
    expect(page.locator("#offline")).to_be_visible()
    write(page, "# three, typed with no server")
    page.close()
    again = start(tmp_path, port=server.port)
    expect(visit(again.address).locator("#text")).to_have_value("# three, typed with no server")
    assert "# three" in next(tmp_path.glob(".netdsl-drafts/*.json")).read_text()


def test_the_command_takes_a_saved_model_and_a_table(tmp_path, start, visit):
    model = netdsl.Model(netdsl.parse("input x[2]\noutput y: linear\nx -> y: weights=[[0.25, -4]]"))
    model.save(tmp_path / "line.safetensors")
    (tmp_path / "rows.csv").write_text("a,b,c\n" + "".join(f"{n % 5},{n % 7},{n % 5 - n % 7}\n" for n in range(35)))
    page = visit(start(tmp_path, "line.safetensors", "rows.csv").address)
    expect(page.locator("#target")).to_have_value("c")
    page.click("#table-here")
    expect(page.locator("#name")).to_have_text("line.net")
    expect(page.locator("#text")).to_have_value(re.compile(r'0\.25, -4.*data "rows.csv": target=c', re.DOTALL))
    expect(page.locator("#inputs label")).to_have_text(["a", "b"])
