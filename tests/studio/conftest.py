import shutil
import subprocess
import sys

import pytest

GATE = """\
network gate {
  input  x[2]
  hidden h[2]: tanh
  output y: sigmoid
  x -> h -> y
}
data {
  0 0 -> 0
  0 1 -> 1
  1 0 -> 1
  1 1 -> 0
}
train sgd: rate=0.5, batch=all, epochs=100000000
"""


class Server:
    """`netdsl studio` itself, on a free port of the loopback address."""

    def __init__(self, folder, *arguments, port=0):
        command = [sys.executable, "-m", "netdsl", "studio", *arguments, "--port", str(port), "--no-browser"]
        self.folder, self.process = folder, subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().strip()
        self.port = int(self.address.split(":")[2].split("/")[0])

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=30)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    pytest.importorskip("tornado")
    folder = tmp_path_factory.mktemp("outside") / "class"
    folder.mkdir()
    (folder / "gate.net").write_text(GATE)
    running = Server(folder, "gate.net")
    yield running
    running.stop()


@pytest.fixture
def start():
    """Starts further servers."""
    pytest.importorskip("tornado")
    started = []
    yield lambda *arguments, **options: started.append(Server(*arguments, **options)) or started[-1]
    for each in started:
        if each.process.poll() is None:
            each.stop()


@pytest.fixture
def visit(tab):
    """Opens tabs of one browser profile, in which no script may fail and no other address may be asked for."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    context, faults = tab.context.browser.new_context(viewport={"width": 1280, "height": 720}), []
    context.set_default_timeout(60_000)

    def opened(address):
        page = context.new_page()
        page.on("pageerror", lambda fault: faults.append(fault))
        page.on("request", lambda it: it.url.startswith((address, "data:")) or faults.append(it.url))
        page.goto(address)
        page.wait_for_selector("#text:enabled")
        return page

    yield opened
    context.close()
    assert not faults


@pytest.fixture
def page(server, visit):
    """A tab on a fresh `gate.net`."""
    (server.folder / "gate.net").write_text(GATE)
    shutil.rmtree(server.folder / ".netdsl-drafts", ignore_errors=True)
    opened = visit(server.address)
    opened.wait_for_selector("#diagram .unit")
    return opened
