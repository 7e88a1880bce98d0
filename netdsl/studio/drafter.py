"""The worker that follows the editor: it checks and draws the text, and rewrites it for new data. It keeps no state."""

from __future__ import annotations

import base64
import hashlib
import warnings
from multiprocessing.connection import Connection
from pathlib import Path

import netdsl
from netdsl import data
from netdsl.graph import Network
from netdsl.graph.steps import Data, Expect
from netdsl.model import expectations
from netdsl.studio import rewriting
from netdsl.studio.messages import Message, failure
from netdsl.studio.workspace import Workspace, require_short

LARGE_TABLE = 1 << 20  # bytes: too many to read at each keystroke


def main(line: Connection, workspace: Workspace) -> None:
    warnings.simplefilter("ignore")  # the bench meets the same ones, and shows them
    while request := line.recv():
        number, op = request.pop("number"), request.pop("op")
        try:
            reply = OPERATIONS[op](workspace, **request)
        except Exception as fault:
            reply = failure(fault, request["name"])
        line.send({"number": number, **reply})


def parsed(workspace: Workspace, name: str, text: str) -> Network:
    require_short(name, len(text))
    network = netdsl.parse(text, file=name, folder=workspace.folder(name))
    expectations.validate(network.steps)
    return network


def check(workspace: Workspace, name: str, text: str, theme: str, view: str) -> Message:
    """`meaning` stays the same through changes of comments and layout, which need not cost the trained model."""
    network = parsed(workspace, name, text)
    meaning = hashlib.sha256(f"{workspace.folder(name).path}\n{network.to_spec()}".encode()).hexdigest()
    expects = [step.span.line for step in network.steps if isinstance(step, Expect) and step.span]
    if not network.is_auto and any(path.stat().st_size > LARGE_TABLE for path in _tables(network)):
        network.steps = []  # its sizes are drawn as open, until the bench has read it
    try:
        svg = network.draw(theme=theme, view=view).svg()
    except netdsl.Error:  # the spec is sound, so it may run; the bench has the data, and draws it or says why not
        svg = None
    return {"meaning": meaning, "expects": expects, "svg": svg}


def _tables(network: Network) -> list[Path]:
    named = (step.locate(name) for step in network.steps if isinstance(step, Data) for name in step.tables)
    return [path for path in named if path.is_file()]


def add_table(workspace: Workspace, name: str, file: str, content: str) -> Message:
    path, is_new = workspace.add_table(name, file, base64.b64decode(content))
    try:
        table = data.read_table(path)
    except Exception:
        if is_new:
            path.unlink()
        raise
    return {"file": path.name, "columns": table.names, "rows": len(table)}


def use_table(workspace: Workspace, name: str, text: str | None, file: str, target: str) -> Message:
    return {"text": rewriting.with_table(text, file, target)}


def use_points(workspace: Workspace, name: str, text: str | None, points: list[rewriting.Point]) -> Message:
    return {"text": rewriting.with_points(text, points)}


OPERATIONS: Message = {each.__name__: each for each in (check, add_table, use_table, use_points)}
