"""The frame of a self-contained HTML page, which loads nothing and runs no script but its own."""

from __future__ import annotations

import hashlib
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from netdsl.drawing.theme import theme_named
from netdsl.model.state import ModelState
from netdsl.wording import counted

MIN_SCALE = 0.46  # of a picture, below which its text could not be read


def document(model: ModelState, sections: Mapping[str, str], theme: str, assets: Sequence[str] = ()) -> str:
    """`sections` are HTML by their headings, and `assets` name further style sheets and scripts beside this file."""
    colours, name = theme_named(theme), escape(model.structure.name)
    files = [Path(__file__).with_name(file) for file in ("page.css", "pointer.js", *assets)]
    style, script = ("".join(it.read_text("utf-8") for it in files if it.suffix == kind) for kind in (".css", ".js"))
    digest = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    allowed = f"'sha256-{digest}'" + " 'wasm-unsafe-eval'" * ("WebAssembly" in script)
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src {allowed}"
    palette = {"paper": colours.paper, "ink": colours.ink, "muted": colours.muted}
    palette |= {"rule": colours.wash(colours.link, 0.3), "shade": colours.wash(colours.link, 0.1)}
    facts = [counted(len(model.machine.wiring.layers), "layer"), counted(model.size, "parameter"), model.precision]
    body = "\n".join(f"<section><h2>{title}</h2>\n{html}</section>" for title, html in sections.items() if html)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name}</title>
<link rel="icon" href="data:,">
<style>:root {{ {" ".join(f"--{role}: {colour};" for role, colour in palette.items())} }}
{style}</style>
</head>
<body>
<header><h1>{name}</h1><p>{" · ".join(facts)} · seed&nbsp;{model.seed}</p></header>
<main>
{body}
</main>
<div id="tip" role="tooltip" hidden></div>
<script>{script}</script>
</body>
</html>
"""


def framed(svg: str, scale: float) -> str:
    width = svg_width(svg)
    return f'<div class="wide" style="--least: {MIN_SCALE * width:.0f}pt; --most: {scale * width:.0f}pt">{svg}</div>'


def svg_width(svg: str) -> float:
    return float(re.findall(r' width="([\d.]+)pt"', svg)[0])
