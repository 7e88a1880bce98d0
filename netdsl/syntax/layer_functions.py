"""Calls that work along axes or along time, that draw normal numbers, or that change a gradient."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from netdsl.errors import SpecError
from netdsl.formula import ACROSS, REDUCTIONS, Expr, call
from netdsl.formula.shapes import Along
from netdsl.syntax.tree import Node
from netdsl.syntax.writer import CONSTANTS

# A spec's own declaration may take any of these names. Most stand only in a layer's formula.
LAYER_FUNCTIONS = {
    "einsum": ('"ij,jk->ik", a, b', "a sum of products over the letters that the result lacks, as in NumPy"),
    "reshape": ("x, [4, _]", "the same units in another shape; `_` or -1 is the size that is left"),
    "concat": ("a, b, axis=0", "its arguments, joined along an axis"),
    "size": ("x, axis=0", "the size of an axis of x; with no axis, how many units it has"),
    "arange": ("n", "the numbers from 0 to n - 1"),
    "reversed": ("x", "x with its sequence run backwards: at step t of n, its value at step n - 1 - t"),
    "normal": ("", "a standard normal draw, made afresh as `random()` is"),
    "surrogate": ("value, proxy", "the value, with the gradient of the proxy"),
    "stop_gradient": ("x", "x, with no gradient"),
    "trace": ("x, tau", "in a rule, the sum of x over all earlier steps, each faded by exp(-its age in steps / tau)"),
}
_ANYWHERE = ("normal", "surrogate", "stop_gradient")
_ALONG_AXES = {"sum": "sum", "mean": "mean", "min": "smallest", "max": "largest", **{op: op for op in ACROSS}}


def has_size(node: Node) -> bool:
    return any((part.kind, part.value) == ("call", "size") for part in node.walk())


def is_layer_function(node: Node) -> bool:
    return node.value in LAYER_FUNCTIONS or (node.value in _ALONG_AXES and any(a.kind == "named" for a in node.args))


def layer_function(node: Node, kind: str, value: Callable[[Node], Expr], draw: Callable[[], Expr]) -> Expr:
    """Axes and sizes are kept as written, until `formula.shapes` can check them against the layers."""
    word, given = node.value, [arg for arg in node.args if arg.kind != "named"]
    named = {arg.value: arg.args[0] for arg in node.args if arg.kind == "named"}
    if word == "trace":
        if kind != "rule":
            remedy = "in a layer `a`, write `exp(-1 / tau) * (a@1 + x@1)`"
            raise SpecError(f"`trace` belongs in a rule, and cannot stand in this {kind}", node.span, remedy)
    elif word not in _ANYWHERE and kind != "formula" and (kind != "activation" or word == "reversed"):
        what = f"`{word}` along axes" if word in _ALONG_AXES else f"`{word}`"
        raise SpecError(f"{what} cannot stand in this {kind}", node.span, "use it in a layer's formula")

    def values(nodes: Sequence[Node]) -> tuple[Expr, ...]:
        return tuple(map(value, nodes))

    def numbers(listed: Node) -> tuple[Expr, ...]:
        items = listed.args if listed.kind == "list" else (listed,)
        return values([Node("literal", -1) if item == Node("name", "_") else item for item in items])

    def along(default: tuple[int, ...] | None = None) -> Along:
        axes, flag = numbers(named["axis"]) if "axis" in named else None, named.get("keepdims")
        if any(axis.op not in ("const", "name") or (axis.op == "const" and axis.value % 1) for axis in axes or ()):
            raise SpecError("`axis` must be a whole number, or a list of them", node.span, "write `axis=-1`")
        if flag and not isinstance(CONSTANTS.get(str(flag.value)), bool):
            raise SpecError("`keepdims` must be `true` or `false`", flag.span, "write `keepdims=true`")
        # A name is a parameter of a declaration that is being checked before its use.
        listed = default if axes is None else tuple(int(axis.value) if axis.op == "const" else 0 for axis in axes)
        return Along(listed, bool(flag and CONSTANTS[flag.value]))

    options = {"axis", "keepdims"} if _ALONG_AXES.get(word) in REDUCTIONS else {"axis"}
    match word, given, {*named} <= options if named else None:
        case "normal", [], None:  # Box and Muller (1958)
            radius = call("sqrt", -2.0 * call("log", 1.0 - draw()))
            return radius * call("cos", 2 * math.pi * draw())
        case "surrogate", [_, _], None:
            return call(word, *values(given))
        case "trace", [_, _], None:
            if (args := values(given))[1].op == "const" and args[1].value <= 0:
                raise SpecError("the `tau` of a trace must be above 0", node.span, "give it in steps, such as 20")
            return Expr(word, args)
        case "stop_gradient", [held], None:
            return call("surrogate", value(held), 0.0)
        case "einsum", [Node("text", subscripts), *operands], None if operands:
            return Expr(word, values(operands), subscripts)
        case "reshape", [array, sizes], None:
            return Expr(word, (*values([array]), *numbers(sizes)))
        case "arange" | "reversed", [_], None:
            return Expr(word, values(given))
        case "concat", [_, *_], None | True if len(along((0,)).axes or ()) == 1:
            return Expr(word, values(given), along((0,)))
        case "size", [array, axis], None:
            named["axis"] = axis
            return Expr(word, values([array]), along())
        case _, [_], None | True if word in (*_ALONG_AXES, "size"):
            return Expr(_ALONG_AXES.get(word, word), values(given), along())
    wanted = LAYER_FUNCTIONS[word][0] if word in LAYER_FUNCTIONS else "x, axis=-1"
    raise SpecError(f"`{word}` cannot take these arguments", node.span, f"write it like `{word}({wanted})`")
