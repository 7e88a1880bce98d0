"""Values and formulas as text that reads back to the same thing."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from netdsl.errors import SpecError
from netdsl.formula import Expr
from netdsl.syntax.tree import Node
from netdsl.syntax.values import Call, Written, is_array, shape_of

CONSTANTS = {"true": True, "false": False, "none": None, "True": True, "False": False, "None": None}
OPERATIONS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "^": "pow", "<": "lt", "<=": "le", "==": "eq", "!=": "ne"}
_SYMBOLS = {op: symbol for symbol, op in OPERATIONS.items()}
_BINDING = {"+": 2, "-": 2, "*": 3, "/": 3, "sign": 4, "^": 5, "@": 6}  # comparisons and `..` are 1
_WORD = re.compile(r"[^\W\d]\w*")
_DOTTED = re.compile(r"[^\W\d]\w*(\.\w+)+")
_WIDTH = 100


def quote(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\u{{{ord(c):x}}}" for c in escaped) + '"'


def write_name(name: str) -> str:
    """A layer's name, which may have dots."""
    return name if _DOTTED.fullmatch(name) else write_word(name)


def write_word(name: str) -> str:
    return name if _WORD.fullmatch(name) and name not in CONSTANTS and name != "pi" else quote(name)


def write_number(value: float) -> str:
    return "-0.0" if repr(value) == "-0.0" else repr(value).removesuffix(".0")


def write_options(options: Mapping[str, Any], bare: tuple[str, ...] = ()) -> str:
    """The part of a statement from its colon on. Options named in `bare` are written without their name."""
    parts = []
    for name, value in options.items():
        unnamed = name in bare and (
            value is True or isinstance(value, Call) or getattr(value, "kind", "") in ("name", "call")
        )
        parts.append((name if value is True else write_value(value)) if unnamed else f"{name}={write_value(value)}")
    return ": " + ", ".join(parts) if parts else ""


def write_value(value: Any) -> str:
    match value:
        case None | bool():
            return str(value).lower()
        case int() | float():
            return write_number(value)
        case str():
            return write_word(value)
        case Node():
            return write_node(value)
        case Written():
            return value.text
        case Expr():
            return write_node(as_written(value))
        case Call(name, args, kwargs):
            parts = [*map(write_value, args), *(f"{key}={write_value(item)}" for key, item in kwargs.items())]
            return f"{name}({', '.join(parts)})" if parts else name
    if is_array(value):
        return _write_numbers((value * 1).tolist(), value.ndim)
    if not isinstance(value, list | tuple):
        raise SpecError(
            f"a Python `{type(value).__name__}` cannot be written in a spec", help="give it to `fit` instead"
        )
    if value and (shape := shape_of(value)) and not any(map(is_array, value)):
        return _write_numbers(value, len(shape))
    return f"[{', '.join(map(write_value, value))}]"


def _write_numbers(numbers: Any, axes: int) -> str:
    """On one line if they fit, and otherwise a row to a line."""
    text = json.dumps(numbers).replace("true", "1").replace("false", "0")
    text = text.replace("-0.0,", "-0.0e0,").replace("-0.0]", "-0.0e0]").replace(".0,", ",").replace(".0]", "]")
    text = text.replace("-0.0e0", "-0.0")
    if len(text) <= _WIDTH or axes == 1:
        return text
    between = "]" * (axes - 1) + ", "
    return "[\n  " + text[1:-1].replace(between, between[:-1] + "\n  ") + "\n]"


def write_node(node: Node, binding: int = 0) -> str:
    """`binding` is how tightly the surroundings hold it: anything looser is put in brackets."""
    inner = ", ".join(map(write_node, node.args)) if node.kind != "operation" else ""
    match node.kind:
        case "literal":
            text = write_value(node.value)
            return f"({text})" if text[0] == "-" and binding > _BINDING["sign"] else text
        case "text":
            return quote(node.value)
        case "list":
            return f"[{inner}]"
        case "group":
            return f"{{{inner}}}" if len(node.args) > 1 else inner
        case "call":
            return f"{node.value}({inner})"
        case "named":
            return f"{node.value}={inner}"
        case "selection":
            return write_name(node.value) + (f"[{inner}]" if inner else "")
        case "slice":
            return ":".join(map(write_node, node.args)).removesuffix(":")
        case "operation":
            text, own = _write_operation(node.value, node.args)
            return f"({text})" if own < binding else text
    return str(node.value or "")


def _write_operation(symbol: str, operands: tuple[Node, ...]) -> tuple[str, int]:
    if len(operands) == 1:
        return symbol + write_node(operands[0], _BINDING["sign"] + 1), _BINDING["sign"]
    own = _BINDING.get(symbol, 1)
    left = write_node(operands[0], own if symbol in "+-*/" else own + 1)
    right = write_node(operands[1], _BINDING["sign"] if symbol == "^" else own + 1)
    return (f"{left}{symbol}{right}" if symbol in ("^", "@", "..") else f"{left} {symbol} {right}"), own


def as_written(expr: Expr) -> Node:
    """The syntax of a formula that was built and not typed."""
    args = tuple(map(as_written, expr.args))
    if expr.op == "const":
        return Node("literal", expr.value)
    if expr.op == "name":
        return Node("name" if _WORD.fullmatch(expr.value) else "text", expr.value)
    if expr.op in _SYMBOLS or expr.op == "neg":
        return Node("operation", _SYMBOLS.get(expr.op, "-"), args)
    return Node("call", {"largest": "max", "smallest": "min"}.get(expr.op, expr.op), args)
