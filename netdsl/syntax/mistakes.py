"""Syntax errors in the user's terms: the cause where it can be told, and the statement's proper form."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from netdsl.errors import Span, SpecError, suggest

# An example of each statement, by its opening word.
FORMS = {
    "network": "network xor = 2-1-1x",
    "input": "input x[2]",
    "hidden": "hidden h[8]: tanh, bias=0",
    "output": "output y[3]: softmax",
    "visible": "visible m[5, 5]: sign",
    "settle": "settle a, b: steps=50",
    "block": "block cell(x, size=8) -> h { … }",
    "use": 'use "cells.net"',
    "integrate": "integrate v: dt=0.1, by=rk4",
    "penalty": "penalty 0.01 * mean(h^2)",
    "let": "let width = 8",
    "activation": "activation swish(x, slope=1) = x * sigmoid(slope * x)",
    "rule": "rule fading(rate=1) = rate * post * pre - 0.1 * w",
    "loss": "loss quartic = (target - post)^4",
    "data": 'data "table.csv": target=species',
    "column": "column species: classes=[a, b]",
    "train": "train adam: epochs=100, rate=0.01",
    "set": "set h: frozen",
    "expect": "expect 1 0 -> 1: within=0.1",
}
_LINK = "x -> h: delay=1, frozen"
_INSTEAD = {"**": "^", "=>": "->", "→": "->", "↔": "<->", "−": "-", "–": "-", "—": "-", "×": "*", "//": "#"}
_INSTEAD |= dict.fromkeys("“”„‘’", '"')


def explain(
    found: Any, before: list[Any], opened: list[Any], tokens: list[Any], span: Callable[[Any], Span]
) -> SpecError:
    """`before` is the statement up to the token `found`, `opened` its open brackets, and `tokens` the whole text."""
    ended = found.type in ("$END", "_NL")
    if opened and (ended or (found.line > before[-1].line and before[-1] not in ("(", "[", ","))):
        closer = ")" if opened[-1] == "(" else "]"
        remedy = f"close it with `{closer}`, or end line {before[-1].line} with a comma if the list goes on"
        return SpecError(f"this `{opened[-1]}` is never closed", span(opened[-1]), remedy)
    braces = _open_braces(tokens)
    if found.type == "$END" and braces:
        return SpecError("this `{` is never closed", span(braces[-1]), "add `}` on a line of its own")
    if ended and not before:
        return SpecError("a value is missing", span(found), "write a number, a name, a list or a formula")

    pair = before[-1] + found if before and before[-1].end_pos == found.start_pos else ""
    if typed := next((text for text in (found, pair) if text in _INSTEAD), None):
        return SpecError(f"`{typed}` is not part of the language", span(found), f"write `{_INSTEAD[typed]}` instead")
    if found in ('"', "'"):
        return SpecError("this quote is never closed", span(found), f"add a `{found}` before the end of the line")
    if braces and any(token.type == "DATA" and token.line == braces[-1].line for token in tokens):
        remedy = "write a row like `1 0 -> 1`, with labels after the arrow, or a column like `t = sin(p)`"
    elif [token.type for token in before] == ["NAME"] and (ended or found[:1].isalpha() or found[:1] in '":{='):
        remedy = f"write `let {before[0]} = …`" if found == "=" else suggest(before[0], FORMS)
        return SpecError(f"`{before[0][:40]}` does not start a statement", span(before[0]), remedy)
    else:
        remedy = _remedy(found, before, opened)
    if ended:
        return SpecError(f"the statement stops short after `{before[-1][:40]}`", span(before[-1]), remedy)
    shown = f"`{found[:40]}`" if found.isprintable() else f"the character U+{ord(found[0]):04X}"
    place = f"after `{before[-1][:40]}`" if before else "here"
    return SpecError(f"{shown} cannot come {place}", span(found), remedy)


def _remedy(found: Any, before: list[Any], opened: list[Any]) -> str:
    """The first hint that fits, and otherwise the statement's proper form."""
    if not before:
        if found[:1].isdigit():
            return "rows belong inside `data { }`, and sizes after a name: `network xor = 2-1-1x`"
        return "a statement starts with a word such as `network`, `input`, `data` or `train`, or is a link: `x -> y`"
    keyword, last, word = before[0].type, before[-1], found[:1].isalpha()
    value = word or re.fullmatch(r"[0-9.]+", found)
    hints = {
        "a name cannot start with a digit, nor a number hold letters; put other text in quotes": re.match(
            r"[0-9.]+[^\W\d]", found
        )
        and keyword != "DATA",
        'put a file\'s name in quotes: `data "table.csv"`': keyword == "DATA"
        and len(before) == 2
        and last.type == "NAME",
        "put a name that holds spaces or signs in quotes": len(before) == 2 and last.type == "NAME" and found == "-",
        "for `and`, multiply the conditions: `(a > 0) * (b > 0)`; for `or`, take their `max`": found in ("and", "or"),
        "put a comma between the items": opened and value,
        "put a comma between options, and text with spaces in quotes": ":" in before and word and not opened,
        "write `name=value`, with one colon before all the options": ":" in before and found == ":" and not opened,
        "put a colon before the options": word and last.type in ("NAME", "STRING", "RSQB", "SIZE"),
        "compare with `==`": keyword == "EXPECT" and found == "=",
        "write each statement on a line of its own": found == ";",
        "links run from left to right: `a -> b`": found == "<",
        "end this line with `{`, or give sizes: `network xor = 2-1-1x`": keyword == "NETWORK" and "=" not in before,
    }
    example = FORMS.get(before[0], _LINK) if keyword != "NAME" else _LINK
    return next((hint for hint, fits in hints.items() if fits), f"write it like `{example}`")


def _open_braces(tokens: list[Any]) -> list[Any]:
    braces = []
    for token in tokens:
        if token.type == "LBRACE":
            braces.append(token)
        elif token.type == "RBRACE":
            del braces[-1:]
    return braces
