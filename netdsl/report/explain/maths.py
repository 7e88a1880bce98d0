"""Named numbers, and formulas over them, written out in symbols or with the numbers put in."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from netdsl.drawing.tikz import LATEX_SIGNS, escape_latex
from netdsl.formula import Expr, call, const, leaf
from netdsl.formula.evaluate import evaluate

MAX_SPELT = 6  # a longer sum is shortened in symbols, and never in numbers


@dataclass(eq=False)
class Quantity:
    """Written `kind(of, when)`, as in `net(h[0], t=2)`. A unit's own value has no kind."""

    kind: str
    of: str
    value: float
    when: str = ""
    index: str = ""  # of a shared weight in its tensor, such as `[0, 2]`

    @property
    def symbol(self) -> Expr:
        return leaf(self)


def total(terms: Sequence[Expr], op: str = "add") -> Expr:
    """As a balanced tree, since a chain of a thousand terms would be too deep to walk."""
    half = len(terms) // 2
    return call(op, total(terms[:half], op), total(terms[half:], op)) if half else terms[0] if terms else const(0.0)


def value_of(expr: Expr) -> float:
    """NaN if it holds a random number, which only the engine knows."""
    if any(node.op in ("random", "draw") for node in expr.walk()):
        return math.nan
    return float(evaluate(expr, {quantity: np.float64(quantity.value) for quantity in expr.leaves()}))


def tidied(expr: Expr) -> Expr:
    """As a person would write it: squares as powers, and signs and constants in front."""
    if not expr.args:
        return expr
    expr = call(expr.op, *map(tidied, expr.args))
    match expr.op, expr.args:
        case "mul", (Expr(op="neg", args=(a,)), b) | (a, Expr(op="neg", args=(b,))):
            return -tidied(a * b)
        case "div", (Expr(op="neg", args=(a,)), b):
            return -(a / b)
        case "mul", (a, b) if a == b:
            return a**2.0
        case "mul", (Expr(op="mul", args=(c, a)), b) if a == b:
            return c * a**2.0
        case "mul", (a, b) if b.op == "const":
            return b * a
        case "mul", (Expr(op="div", args=(one, b)), a) | (a, Expr(op="div", args=(one, b))) if one.is_const(1):
            return a / b
        case "abs", (Expr(op="neg", args=(a,)),):
            return abs(a)
        case "add", (a, b) if a == b:
            return tidied(2.0 * a)
    return expr


class Notation:
    """Plain text. The patterns are those of `str.format`."""

    minus, times, ellipsis = "-", " · ", "…"
    brackets, power, fraction, function = "({})", "{}^{}", "{} / {}", "{}({})"
    choice, test = "({1} if {0} else {2})", "[{}]"
    relations = {"lt": "<", "le": "≤", "gt": ">", "ge": "≥", "eq": "=", "ne": "≠"}

    def __init__(self, digits: int) -> None:
        self.digits = digits

    def name(self, quantity: Quantity) -> str:
        head, inside = (quantity.kind, [quantity.of]) if quantity.kind else (quantity.of, [])
        listed = ", ".join(filter(None, [*inside, quantity.when]))
        return f"{head}({listed}){quantity.index}" if listed else head

    def number(self, value: float) -> str:
        """To so many decimals; in powers of ten where those would show too little of it, or it is huge."""
        if value == 0 or 10.0 ** -max(2, self.digits // 2) <= abs(value) < 1e9:
            return f"{value + 0.0:.{self.digits}f}".rstrip("0").rstrip(".")
        return f"{value:.{self.digits}g}"

    def symbols(self, expr: Expr) -> list[str]:
        """The terms of a sum, each after the first with its sign."""
        terms = self._terms(expr, self.name)
        return terms if len(terms) <= MAX_SPELT else [*terms[:3], f"+ {self.ellipsis}", terms[-1]]

    def numbers(self, expr: Expr) -> list[str]:
        return self._terms(expr, lambda quantity: self.number(quantity.value))

    def _terms(self, expr: Expr, show: Callable[[Quantity], str]) -> list[str]:
        terms: list[str] = []

        def gather(node: Expr, negative: bool) -> None:
            if node.op in ("add", "sub"):
                gather(node.args[0], negative)
                if node.op == "add":
                    return gather(node.args[1], negative)
                node, negative = node.args[1], not negative
            elif node.op == "neg":
                node, negative = node.args[0], not negative
            text = self._factor(node, show, leading=not terms and not negative)
            return terms.append(f"{self.minus if negative else '+'} {text}" if terms else self.minus * negative + text)

        gather(expr, False)
        return terms

    def _factor(self, node: Expr, show: Callable[[Quantity], str], leading: bool = False, atom: bool = False) -> str:
        """Brackets go round a sum, round a negative number unless it leads, and round a product if `atom`."""

        def whole(part: Expr) -> str:
            return " ".join(self._terms(part, show))

        def relation(part: Expr) -> str:
            if part.op not in self.relations:
                return f"{whole(part)} {self.relations['ne']} 0"
            op, (a, b) = part.op, part.args
            if a.op == "const" and op in ("lt", "le"):
                op, a, b = op.replace("l", "g"), b, a
            return f"{whole(a)} {self.relations[op]} {whole(b)}"

        match node.op, node.args:
            case "const" | "leaf", _:
                text = self.number(node.value) if node.op == "const" else show(node.value)
                return self.brackets.format(text) if text.startswith(self.minus) and not leading else text
            case "add" | "sub" | "neg", _:
                return self.brackets.format(whole(node))
            case "mul", (a, b):
                text = self._factor(a, show, leading and not atom) + self.times + self._factor(b, show)
            case "div", (a, b):
                text = self.fraction.format(
                    self._factor(a, show, leading and not atom), self._factor(b, show, atom=True)
                )
            case "pow", (a, b):
                text = self.power.format(self._factor(a, show, atom=True), self._factor(b, show, atom=True))
            case "where", (condition, a, b):
                return self.choice.format(relation(condition), whole(a), whole(b))
            case op, _ if op in self.relations:
                return self.test.format(relation(node))
            case op, _:
                return self.function.format(op, ", ".join(map(whole, _arguments(node))))
        return self.brackets.format(text) if atom else text


def _arguments(node: Expr) -> list[Expr]:
    """`max` and `min` of many are trees, and are written as one call."""
    nested = node.op in ("max", "min")
    return [part for arg in node.args for part in (_arguments(arg) if nested and arg.op == node.op else [arg])]


class Latex(Notation):
    times, ellipsis = r" \cdot ", r"\dots"
    power, function = "{{{}}}^{{{}}}", r"\operatorname{{{}}}({})"
    choice = r"({1} \text{{ if }} {0} \text{{ else }} {2})"
    relations = {"lt": "<", "le": r"\le", "gt": ">", "ge": r"\ge", "eq": "=", "ne": r"\ne"}

    def name(self, quantity: Quantity) -> str:
        of, kind = rf"\text{{{escape_latex(quantity.of)}}}", quantity.kind
        head = (
            " ".join(LATEX_SIGNS.get(c, c) for c in kind) if len(kind.strip("Δ′12345")) == 1 else rf"\mathrm{{{kind}}}"
        )
        head = of if not kind else f"{head}_{{{of}}}" if quantity.of else head
        return head + quantity.index + (rf"(\text{{{quantity.when}}})" if quantity.when else "")

    def number(self, value: float) -> str:
        if not math.isfinite(value):
            return r"\text{?}" if math.isnan(value) else "-" * (value < 0) + r"\infty"
        mantissa, _, exponent = super().number(value).partition("e")
        return rf"{mantissa}{{\times}}10^{{{int(exponent)}}}" if exponent else mantissa
