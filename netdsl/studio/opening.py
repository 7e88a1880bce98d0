"""What the studio opens with, from the arguments of its command."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from netdsl import api, data, files, formats
from netdsl.studio import rewriting
from netdsl.studio.drafts import Document
from netdsl.studio.tab import Studio
from netdsl.studio.workspace import EXAMPLES, Workspace, require_short

WELCOME = """\
# Edit this, and the diagram follows.
# Press Run to watch it learn.
network ring {
  input  x[2]
  hidden h[6]: tanh
  output y: sigmoid
  x -> h -> y
}

# Is a point inside the circle?
data: rows=400, split=[0.6, 0.2, 0.2],
      inputs=[a, b], target=inside {
  a = 2 * random() - 1
  b = 2 * random() - 1
  inside = a^2 + b^2 < 0.5
}

train adam: rate=0.01, epochs=300,
            loss=cross_entropy
"""


def studio_for(net: str | None, table: str | None) -> Studio:
    workspace = Workspace(Path(os.path.realpath(Path.cwd())))
    if net and not table and Path(net).suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        net, table = None, net
    if net:
        first = _document(workspace, net)
    else:
        text = rewriting.FOR_A_TABLE if table else WELCOME
        first = Document("net.net" if table else "ring.net", text, text)
    studio = Studio(workspace, first, restores_any=not (net or table))
    if not table:
        return studio
    found = data.read_table(path := workspace.path(table))
    file = Path(os.path.relpath(path, workspace.folder(first.name).path)).as_posix()
    return replace(studio, table={"file": file, "columns": found.names, "rows": len(found)})


def _document(workspace: Workspace, net: str) -> Document:
    """A spec is opened as its text, even with mistakes. Any other network is written out as a spec, weights and all."""
    path = workspace.path(net)
    if not path.exists():
        if example := EXAMPLES.get(f"{net.removesuffix('.net')}.net"):
            return Document(example.name, *[example.read_text("utf-8")] * 2)
        if path.suffix == ".net":
            return Document(workspace.name(path), WELCOME, WELCOME)
        formats.read(net)  # it must be a shorthand
        return Document("net.net", *[f"network net = {net}\n"] * 2)
    if formats.kind_of(files.read_bytes(path, 4096)):
        model = api.load(path)
        require_short(net, 3 * model.size)  # each weight takes at least `0, `, and writing millions would be slow
        require_short(net, len(text := model.network.to_spec()))
        return Document(workspace.name(path.with_suffix(".net")), text, text)
    text, fingerprint = workspace.read_spec(net)
    return Document(workspace.name(path), text, text, fingerprint)
