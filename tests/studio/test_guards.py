"""What the studio refuses and survives. Every request goes to the server that these tests start, on loopback."""

import http.client
import re

import psutil
import pytest

from netdsl.cli import main

expect = pytest.importorskip("playwright.sync_api").expect

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
UPGRADE["Sec-WebSocket-Key"] = "c2l4dGVlbiBieXRlcyEhIQ=="


def status(server, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request("GET", path, headers=headers)
    found = connection.getresponse().status
    connection.close()
    return found


def test_it_listens_on_loopback_alone(server):
    listening = [it for it in psutil.Process(server.process.pid).net_connections() if it.status == "LISTEN"]
    assert [tuple(it.laddr) for it in listening] == [("127.0.0.1", server.port)]


@pytest.mark.parametrize(
    ("file", "headers", "allowed"), [("", {}, 200), ("main.js", {}, 200), ("socket", UPGRADE, 101)]
)
def test_it_needs_its_token_its_own_host_and_its_own_origin(server, file, headers, allowed):
    token = server.address.split("/")[3]
    path, own = f"/{token}/{file}", f"http://127.0.0.1:{server.port}"
    assert status(server, path, **headers, Origin=own) == allowed
    for wrong in f"/{file}", f"/{token[:-1]}/{file}", f"/{token}x/{file}", f"//{file}":
        assert status(server, wrong, **headers) == 403
    for origin in "http://elsewhere.invalid", "null", "http://127.0.0.1:1", own + ".invalid":
        assert status(server, path, **headers, Origin=origin) == 403
    host = f"elsewhere.invalid:{server.port}"
    assert status(server, path, **headers, Host=host, Origin=f"http://{host}") == 403


def test_it_serves_only_its_own_page(server):
    token = server.address.split("/")[3]
    for file in "../server.py", "..%2Fserver.py", "gate.net":
        assert status(server, f"/{token}/{file}") == 404


def test_it_reads_and_writes_only_under_its_folder(page, server):
    outside = server.folder.parent
    (outside / "private.csv").write_text("a,b\n1,2\n3,4\n")
    (outside / "private.net").write_text("let n = 1\n")
    (server.folder / "door").symlink_to(outside)
    for name in "../private.csv", "door/private.csv", outside / "private.csv":
        page.fill("#text", f'network n = _-_\ndata "{name}": target=b\n')
        expect(page.locator("#mistakes")).to_contain_text(f"`{name}` is outside the folder")
    page.fill("#text", 'use "door/private.net"\nnetwork n = 1-1\n')
    expect(page.locator("#mistakes")).to_contain_text("`door/private.net` is outside the folder")
    page.click("#show-gallery")
    expect(page.locator("#shelves")).to_contain_text("gate.net")
    expect(page.locator("#shelves")).not_to_contain_text("private")
    page.keyboard.press("Escape")

    page.fill("#text", "network n = 1-1\n")
    page.click("#show-keep")
    for choice, name in [
        ("The spec (.net)", "../out.net"),
        ("The model (.safetensors)", "door/out.safetensors"),
        ("The diagram (.svg)", str(outside / "out.svg")),
    ]:
        page.select_option("#what", label=choice)
        page.fill("#file-name", name)
        page.keyboard.press("Enter")
        expect(page.locator("#keep .fault")).to_contain_text(f"`{name}` is outside the folder")
    assert not list(outside.glob("out.*"))


def test_the_command_refuses_files_outside_the_folder(tmp_path, monkeypatch, capsys):
    pytest.importorskip("tornado")
    (tmp_path / "class").mkdir()
    (tmp_path / "a.net").write_text("network n = 1-1")
    monkeypatch.chdir(tmp_path / "class")
    assert main(["studio", "../a.net", "--no-browser"]) == 1
    assert "outside the folder" in capsys.readouterr().err


def test_names_and_labels_stay_text(page, server):
    name = "<img src=x><b id=made>"
    rows = "".join(f"{n * 7 % 11},{n % 3},{name}{n % 2}\n" for n in range(40))
    (server.folder / "odd.csv").write_text(f"{name},b,kind\n{rows}")
    page.fill("#text", f'input x[_]\noutput "{name}"[_]\nx -> "{name}"\ndata "odd.csv": target=kind\n')
    expect(page.locator("#inputs label").first).to_have_text(name)
    page.click("#example")
    expect(page.locator("#outputs")).to_contain_text(f"p({name}0)")
    page.locator("#diagram .unit").last.click()
    expect(page.locator("#part-name")).to_contain_text(name)
    page.click("#explain")
    expect(page.locator("#worked")).to_contain_text(name)
    page.keyboard.press("Escape")
    page.fill("#text", f'input x\nx -> "{name}"')
    expect(page.locator("#mistakes")).to_contain_text(name)
    expect(page.locator('#made, img[src="x"]')).to_have_count(0)


def test_a_huge_a_diverging_or_an_endless_spec_leaves_the_page_answering(page):
    gate = page.input_value("#text")
    page.fill("#text", "network n = 100000-100000-10")
    expect(page.locator("#stopped")).to_contain_text("the studio runs up to")
    page.fill("#text", gate.replace("sigmoid", "linear").replace("rate=0.5", "rate=1e6"))
    page.select_option("#speed", label="full")
    page.click("#run")
    expect(page.locator("#stopped")).to_contain_text("diverged")
    page.fill("#text", gate)
    page.click("#run")
    expect(page.locator("#status")).to_contain_text(re.compile(r"epoch \d+,\d+.* of 100,000,000"))
    page.fill("#text", "network small = 3-1")
    expect(page.locator("#diagram .unit")).to_have_count(4)


def test_a_spec_or_a_table_that_is_too_long_is_refused_until_the_next_try(page):
    gate, fault = page.input_value("#text"), page.locator("#data .fault")
    page.click("#show-data")
    page.set_input_files("#file", {"name": "long.net", "mimeType": "text/plain", "buffer": b"#" * (2**21 + 1)})
    expect(fault).to_contain_text("`long.net` is longer than the 2 MB")
    page.evaluate("""() => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(50 * 2 ** 20 + 1)], "long.csv"));
      dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }""")
    expect(fault).to_contain_text("long.csv is over 50 MB")
    page.evaluate("() => document.getElementById('step').click()")  # a success elsewhere
    expect(page.locator("#status")).to_contain_text("epoch 1 of")
    expect(fault).to_contain_text("long.csv is over 50 MB")
    page.click("#wipe")
    expect(fault).to_be_empty()
    expect(page.locator("#text")).to_have_value(gate)


def test_two_tabs_do_not_disturb_each_other(page, server, visit):
    page.fill("#text", mine := page.input_value("#text").replace("h[2]", "h[3]"))
    page.click("#step")
    expect(page.locator("#status")).to_contain_text("epoch 1 of")
    other = visit(server.address)
    expect(other.locator("#text")).to_have_value(re.compile(r"h\[2\]"))
    other.fill("#text", "network other = 1-1\n")
    other.click("#save")
    expect(other.locator("#saved")).to_have_text("saved")
    other.close()
    page.click("#step")
    expect(page.locator("#status")).to_contain_text("epoch 2 of")
    expect(page.locator("#text")).to_have_value(mine)
    page.click("#save")
    expect(page.locator("#keep .fault")).to_contain_text("changed on disk")
