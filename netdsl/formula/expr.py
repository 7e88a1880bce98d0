"""Immutable expression trees, simplified as they are built."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar

# The scalar operations, each with its value on constants. A comparison gives 1 or 0.
SCALAR: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "fmod": math.fmod,
    "pow": math.pow,
    "exp": math.exp,
    "log": math.log,
    "sqrt": math.sqrt,
    "abs": abs,
    "floor": lambda x: float(math.floor(x)),
    "sin": math.sin,
    "cos": math.cos,
    "tanh": math.tanh,
    "sigmoid": lambda x: math.exp(min(x, 0)) / (1 + math.exp(-abs(x))),
    "min": min,
    "max": max,
    "lt": lambda a, b: float(a < b),
    "le": lambda a, b: float(a <= b),
    "eq": lambda a, b: float(a == b),
    "ne": lambda a, b: float(a != b),
    "where": lambda condition, a, b: a if condition else b,
    "surrogate": lambda value, proxy: value,  # with the slope of the proxy
}
REDUCTIONS = ("sum", "mean", "largest", "smallest")  # all units of their argument to one number
ACROSS = ("softmax", "winner", "nearest")  # each unit's result depends on all the others
# Any of these may work along some axes alone; its value then says which (see `shapes`).
ARRAY_OPERATIONS = (*REDUCTIONS, *ACROSS, "einsum", "reshape", "concat")
# Two more operations take no argument that can be folded: `random` is uniform on [0, 1), drawn for each unit, and
# its value numbers the calls in a formula; `leaf` holds whatever a later stage reads a value from.


class Expr:
    """An operation on arguments, or one of three leaves: `const`, `name` and `leaf`, told apart by `op`.

    `==` compares structure; use `equal` for the comparison in a formula.
    """

    __slots__ = ("op", "args", "value", "size", "depth", "facts", "_hash")

    def __init__(self, op: str, args: tuple[Expr, ...] = (), value: Any = None) -> None:
        self.op, self.args, self.value = op, args, value
        self.size, self.depth, parts = 1, 1, [op, value]
        for arg in args:  # one plain loop, since planning spends much of its time here
            self.size += arg.size
            self.depth = arg.depth + 1 if arg.depth >= self.depth else self.depth
            parts.append(arg._hash)
        self.facts: dict[Any, Any] = {}  # see `remembered`
        self._hash: int = hash(tuple(parts))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Expr)
            and self._hash == other._hash
            and (self.op, type(self.value), self.value, self.args)
            == (other.op, type(other.value), other.value, other.args)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.op, self.args, self.value)  # the hash of a string differs between processes

    def __repr__(self) -> str:
        head = self.op if self.value is None else str(self.value)
        return f"{head}({', '.join(map(repr, self.args))})" if self.args or self.value is None else head

    def walk(self) -> Iterator[Expr]:
        """Each distinct node once, parents first."""
        seen, pending = set(), [self]
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                yield node
                pending += reversed(node.args)

    def leaves(self) -> list[Any]:
        return [node.value for node in self.walk() if node.op == "leaf"]

    def names(self) -> set[str]:
        return {node.value for node in self.walk() if node.op == "name"}

    def is_const(self, value: float) -> bool:
        return self.op == "const" and bool(self.value == value)

    def __add__(self, other: Value) -> Expr:
        return call("add", self, other)

    def __radd__(self, other: Value) -> Expr:
        return call("add", other, self)

    def __sub__(self, other: Value) -> Expr:
        return call("sub", self, other)

    def __rsub__(self, other: Value) -> Expr:
        return call("sub", other, self)

    def __mul__(self, other: Value) -> Expr:
        return call("mul", self, other)

    def __rmul__(self, other: Value) -> Expr:
        return call("mul", other, self)

    def __truediv__(self, other: Value) -> Expr:
        return call("div", self, other)

    def __rtruediv__(self, other: Value) -> Expr:
        return call("div", other, self)

    def __pow__(self, other: Value) -> Expr:
        return call("pow", self, other)

    def __neg__(self) -> Expr:
        return call("neg", self)

    def __abs__(self) -> Expr:
        return call("abs", self)

    def __lt__(self, other: Value) -> Expr:
        return call("lt", self, other)

    def __le__(self, other: Value) -> Expr:
        return call("le", self, other)

    def __gt__(self, other: Value) -> Expr:
        return call("lt", other, self)

    def __ge__(self, other: Value) -> Expr:
        return call("le", other, self)


Value = Expr | float
Fact = TypeVar("Fact")


def remembered(question: Callable[[Expr], Fact]) -> Callable[[Expr], Fact]:
    """Keep a function's answer on the formula itself, so that it is worked out once and freed with it."""

    def ask(expr: Expr) -> Fact:
        if question not in expr.facts:
            expr.facts[question] = question(expr)
        answer: Fact = expr.facts[question]
        return answer

    return ask


def const(value: float) -> Expr:
    """A number. The language makes only floats; the IR also has integers."""
    return Expr("const", value=int(value) if isinstance(value, int) else float(value))


def name(text: str) -> Expr:
    return Expr("name", value=text)


def leaf(payload: Hashable) -> Expr:
    return Expr("leaf", value=payload)


def lift(value: Value) -> Expr:
    return value if isinstance(value, Expr) else const(value)


def where(condition: Value, then: Value, otherwise: Value) -> Expr:
    return call("where", condition, then, otherwise)


def equal(a: Value, b: Value) -> Expr:
    return call("eq", a, b)


def call(op: str, *values: Value) -> Expr:
    """Build one operation. Constants fold, to NaN where there is no finite answer, and identities vanish."""
    args = tuple(map(lift, values))
    kinds = {arg.op for arg in args}
    if op in SCALAR and kinds == {"const"}:
        try:
            return const(SCALAR[op](*(arg.value for arg in args)))
        except (ArithmeticError, ValueError):
            return const(math.nan)
    might_simplify = "const" in kinds or op in ("neg", "where")
    return (_simplified(op, args) if might_simplify else None) or Expr(op, args)


def _simplified(op: str, args: tuple[Expr, ...]) -> Expr | None:
    match op, args:
        case ("add", (a, b)) if a.is_const(0):
            return b
        case ("add" | "sub", (a, b)) if b.is_const(0):
            return a
        case ("sub", (a, b)) if a.is_const(0):
            return -b
        case ("mul", (a, b)) if a.is_const(0) or b.is_const(1):
            return a
        case ("mul", (a, b)) if b.is_const(0) or a.is_const(1):
            return b
        case ("mul", (a, b)) if a.is_const(-1) or b.is_const(-1):
            return -b if a.is_const(-1) else -a
        case ("mul", (a, Expr(op="mul", args=(b, c)))) if a.op == b.op == "const":
            return (a * b) * c
        case ("div", (a, b)) if a.is_const(0) or b.is_const(1):
            return a
        case ("neg", (Expr(op="neg", args=(a,)),)):
            return a
        case ("neg", (Expr(op="sub", args=(a, b)),)):
            return b - a
        case ("pow", (a, b)) if b.is_const(0) or b.is_const(1):
            return a if b.value else const(1.0)
        case ("where", (condition, a, b)) if condition.op == "const" or a == b:
            return a if a == b or condition.value else b
    return None


def rewrite(expr: Expr, change: Callable[[Expr], Value | None]) -> Expr:
    """Replace each outermost node for which `change` gives something."""
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node not in done:
            changed = change(node)
            if changed is None:
                args = tuple(map(visit, node.args))
                if all(map(operator.is_, args, node.args)):
                    changed = node
                else:
                    changed = call(node.op, *args) if node.value is None else Expr(node.op, args, node.value)
            done[node] = lift(changed)
        return done[node]

    return visit(expr)


def without_surrogates(expr: Expr) -> Expr:
    """The same values, for a program that finds no gradient."""
    return rewrite(expr, lambda node: without_surrogates(node.args[0]) if node.op == "surrogate" else None)


def substitute(expr: Expr, values: Mapping[str, Value]) -> Expr:
    """Put values in place of names."""
    return rewrite(expr, lambda node: values.get(node.value) if node.op == "name" else None)
