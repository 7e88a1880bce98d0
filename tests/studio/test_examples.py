"""Every example opens in the studio and takes a step. The worker runs in this process, with no browser."""

import pytest

from netdsl.studio import bench, drafter
from netdsl.studio.views import Views
from netdsl.studio.workspace import EXAMPLES, Workspace


class ScriptedPage:
    """Sends each request once the worker has nothing left to do, and then hangs up."""

    def __init__(self, requests):
        self.requests, self.heard, self.is_due = requests(self), [], False

    def latest(self, event):
        return next(message for message in reversed(self.heard) if message.get("event") == event)

    def send(self, message):
        self.heard.append(message)

    def poll(self, timeout=0):
        self.is_due |= timeout is None
        return self.is_due

    def recv(self):
        self.is_due = False
        if request := next(self.requests, None):
            return {"number": 1, **request}
        raise EOFError


def open_and_step(page):
    if page.latest("status")["state"] == "paused":
        yield {"op": "step"}
    example = next(iter(page.latest("inputs")["examples"]), None)
    settings = {"theme": "light", "view": "auto", "kinds": ["", ""], "speed": None, "factor": 1}
    yield {"op": "settings", "input": list(example) if isinstance(example, tuple) else example, **settings}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_opens_and_runs(name, tmp_path, monkeypatch):
    monkeypatch.setattr(Views, "_panel", lambda *_: {})  # Matplotlib would take ten times as long as all the rest
    monkeypatch.setattr(Views, "_learning", lambda *_: {})
    workspace, text = Workspace(tmp_path.resolve()), EXAMPLES[name].read_text("utf-8")
    assert drafter.check(workspace, name, text, "light", "auto")["svg"].startswith("<svg")
    page = ScriptedPage(open_and_step)
    with pytest.raises(EOFError):
        bench.main(page, workspace, name, text)
    assert not [message for message in page.heard if message.get("mistakes")]
    status = page.latest("status")
    assert status.get("method") or status["verdicts"]
    answers = [message["outputs"] for message in page.heard if "outputs" in message]
    assert answers[-1] or page.latest("inputs")["settles"]
    assert not list(tmp_path.iterdir())
