"""The words and numbers that both views write beside layers and links."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from netdsl.graph.declarations import LayerSpec, LinkSpec, Use
from netdsl.graph.patterns import OneToOne, Pairs
from netdsl.graph.wiring import Layer, Link
from netdsl.syntax.tree import Node
from netdsl.syntax.writer import write_value
from netdsl.wording import counted

LINE = 32  # characters
_AUTOMATIC = re.compile(r"\.#\d+$")  # ends the name that a link in a block gets if it has none


def kind(layer: Layer) -> str:
    """Which of a theme's kinds it is."""
    if layer.is_penalty:
        return "penalty"
    return "formula" if layer.role == "hidden" and layer.activation is None else layer.role


def number(value: float, digits: int = 3) -> str:
    return (
        f"{value + 0.0:.{max(digits, 4 * (100 <= abs(value) < 1e4))}g}".replace("e-0", "e-")
        .replace("e+0", "e")
        .replace("-", "−")
    )


def delay_words(delays: Sequence[int]) -> str:
    ordered = sorted(delays)
    if len(ordered) > 2 and ordered[-1] - ordered[0] == len(ordered) - 1:
        return f"delay {ordered[0]}–{ordered[-1]}"
    return "delay " + ", ".join(map(str, ordered if len(ordered) <= 6 else [*ordered[:3], "…", ordered[-1]]))


def layer_words(spec: LayerSpec, layer: Layer) -> list[str]:
    """What the layer computes, in short lines."""
    if spec.formula:
        text = typeset(spec.formula.args[0]) if layer.is_penalty else "= " + typeset(spec.formula)
    elif spec.derivative:
        text = "d/dt = " + typeset(spec.derivative)
    else:
        text = write_value(spec.options["activation"]) if "activation" in spec.options else layer.activation or ""
    advance = [str(layer.integration)] if layer.integration and layer.integration.states else []
    return wrapped(text) + advance + dropout_words(layer) + ["off"] * (layer.off is True)


def dropout_words(layer: Layer) -> list[str]:
    return [f"dropout {layer.dropout:g}"] if layer.dropout else []


def use_words(use: Use) -> list[str]:
    """The options that change what a use of a block does."""
    marks = [flag for flag in ("shared", "reverse", "frozen") if use.options.get(flag)]
    marks += [f"tied to {use.options['tie']}"] if "tie" in use.options else []
    return [", ".join(marks)] if marks else []


def wrapped(text: str) -> list[str]:
    even = min(LINE, len(text) // (len(text) // LINE + 1) + 6)  # so that no line is left with a single term
    return textwrap.wrap(text, even, max_lines=4, placeholder=" …")


def pattern_words(spec: LinkSpec, link: Link) -> list[str]:
    """Which units the link joins: nothing, if it joins all."""
    listed = "mask" in spec.options or isinstance(link.pattern, Pairs)
    if link.tensor and listed and (isinstance(link.pattern, OneToOne) or not link.pattern.caption()):
        return [counted(link.index_map.connections if link.index_map.factor else link.tensor.count, "link")]
    return link.pattern.caption()


def learning_words(spec: LinkSpec) -> list[str]:
    """Its name, whose weights it uses, and its rule."""
    options = spec.options
    words = [options["name"]] if "name" in options and not _AUTOMATIC.search(options["name"]) else []
    if "tie" in options:
        lender = _AUTOMATIC.sub("", options["tie"])
        words.append(f"{lender}, transposed" if options.get("transposed") else f"tied to {lender}")
    if "rule" in options:
        rule: Any = options["rule"]
        named = getattr(rule, "kind", "") in ("name", "call")
        words.append(f"{rule.value} rule" if named else textwrap.shorten(f"Δw = {typeset(rule)}", 36, placeholder=" …"))
    return words


def typeset(formula: Node) -> str:
    parts = re.split(r'("(?:\\.|[^"\\])*")', write_value(formula))  # names in quotes stay as they are
    parts[::2] = [part.replace(" * ", " · ").replace(" - ", " − ") for part in parts[::2]]
    return "".join(parts)
