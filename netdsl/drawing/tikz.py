"""A diagram as TikZ. It is translated from the SVG, shape for shape, so that the two cannot differ."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from netdsl.errors import Error

MAX_SIDE = 16_000  # points; TeX has no larger lengths
ANCHORS = {"start": "base west", "middle": "base", "end": "base east"}
LATEX_SIGNS = {
    "δ": r"\delta", "ε": r"\varepsilon", "Δ": r"\Delta", "θ": r"\theta", "∂": r"\partial", "Σ": r"\Sigma", "′": "'",
    "→": r"\to", "↔": r"\leftrightarrow", "·": r"\cdot", "≥": r"\ge", "<": "<", ">": ">", "|": "|", "×": r"\times",
    "−": "-",
}  # fmt: skip
_ESCAPES = {
    **{sign: f"${command}$" for sign, command in LATEX_SIGNS.items()},
    **{character: "\\" + character for character in "#$%&_{}"},
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "$": r"\texttt{\char36}",  # the usual dollar sign needs a font that a small TeX installation lacks
}  # fmt: skip


def escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_ESCAPES))


def require_tex_size(size: complex) -> None:
    if (side := max(size.real, size.imag)) > MAX_SIDE:
        message = f"this diagram is {side:,.0f} points long, and TeX takes at most {MAX_SIDE:,}"
        raise Error(message, help="draw by layers (--layers), or write a PDF")


def tikz_document(svg: str) -> str:
    """A LaTeX document of one page. Its `tikzpicture` needs nothing but TikZ, and can be copied into a paper."""
    root = ElementTree.fromstring(svg)
    width, height = (float(root.attrib[side].removesuffix("pt")) for side in ("width", "height"))
    background, *shapes = filter(None, map(_command, root.iter()))
    commands = "\n".join([background.replace("[", "[use as bounding box, ", 1), *shapes])
    colours = sorted(set(re.findall(r"(?:fill|draw|text)=hex([0-9A-F]{6})", commands)))
    definitions = "".join(f"\\definecolor{{hex{colour}}}{{HTML}}{{{colour}}}\n" for colour in colours)
    return rf"""\documentclass{{article}}
\usepackage[papersize={{{width + 2:g}bp,{height + 2:g}bp}}, margin=0bp]{{geometry}}
\usepackage{{tikz}}
\pagestyle{{empty}}
\begin{{document}}
\noindent
\begin{{tikzpicture}}[x=1bp, y=-1bp, inner sep=0, font=\fontsize{{10}}{{12}}\sffamily]
{definitions}{commands}
\end{{tikzpicture}}
\end{{document}}
"""


def _command(element: ElementTree.Element) -> str | None:
    given = element.attrib
    match element.tag.rpartition("}")[2]:
        case "text":
            look = f"anchor={ANCHORS[given['text-anchor']]}, scale={float(given['font-size']) / 10:g}"
            text = r"\bfseries " * (given.get("font-weight") == "bold") + escape_latex(element.text or "")
            colour = _colour(given.get("fill", "black"))
            return rf"\node[{look}, text={colour}] at ({given['x']},{given['y']}) {{{text}}};"
        case "ellipse":
            path = f"({given['cx']},{given['cy']}) ellipse ({given['rx']} and {given['ry']})"
        case "polygon" | "polyline" as tag:
            path = " -- ".join(_points(given["points"]) + ["cycle"] * (tag == "polygon"))
        case "path":  # Graphviz writes a start, and then three points for each cubic piece
            path, *rest = _points(given["d"])
            path += (" .. controls {} and {} .. {}" * (len(rest) // 3)).format(*rest)
        case _:
            return None
    if given.get("stroke-width") == "0":  # which in a PDF would be a hairline
        given = given | {"stroke": "none"}
    style = []
    for attribute, option in ("fill", "fill"), ("stroke", "draw"):
        if given.get(attribute, "none") != "none":
            style.append(f"{option}={_colour(given[attribute])}")
            style += [f"{option} opacity={opacity}"] if (opacity := given.get(f"{attribute}-opacity")) else []
    style.append(f"line width={given.get('stroke-width', 1)}bp")
    if dashes := given.get("stroke-dasharray"):
        style.append("dash pattern=on {}bp off {}bp".format(*dashes.split(",")))
    return rf"\path[{', '.join(style)}] {path};"


def _points(text: str) -> list[str]:
    return [f"({point})" for point in re.findall(r"[-\d.]+,[-\d.]+", text)]


def _colour(name: str) -> str:
    return f"hex{name[1:].upper()}" if name.startswith("#") else name
