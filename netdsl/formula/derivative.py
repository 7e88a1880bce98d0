"""Symbolic derivatives of the scalar operations."""

from __future__ import annotations

from collections.abc import Callable

from netdsl.formula.expr import Expr, Value, call, const, lift, where

# The slope of each operation with respect to each argument, from its result `y` and its arguments.
# Written with `y` where possible: that reuses the forward value, and stays finite when a unit saturates.
SLOPES: dict[str, Callable[..., tuple[Value, ...]]] = {
    "add": lambda y, a, b: (1.0, 1.0),
    "sub": lambda y, a, b: (1.0, -1.0),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1.0 / b, -y / b),
    "neg": lambda y, a: (-1.0,),
    "fmod": lambda y, a, b: (1.0, (y - a) / b),
    "pow": lambda y, a, b: (b * a ** (b - 1.0), where(a > 0.0, y * call("log", a), 0.0)),
    "exp": lambda y, a: (y,),
    "log": lambda y, a: (1.0 / a,),
    "sqrt": lambda y, a: (where(y > 0.0, 0.5 / y, 0.0),),
    "abs": lambda y, a: (where(a >= 0.0, 1.0, -1.0),),
    "sin": lambda y, a: (call("cos", a),),
    "cos": lambda y, a: (-call("sin", a),),
    "tanh": lambda y, a: (1.0 - y * y,),
    "sigmoid": lambda y, a: (y * (1.0 - y),),
}


def derivative(expr: Expr, variable: Expr, flat_spot: Value = 0.0) -> Expr:
    """d expr / d variable. `flat_spot` is added to the slope of sigmoid and tanh, after Fahlman (1988)."""
    done = {variable: const(1.0)}

    def visit(node: Expr) -> Expr:
        if node not in done:
            done[node] = slope_of(node)
        return done[node]

    def slope_of(node: Expr) -> Expr:
        match node.op, node.args:
            # Choices select a slope; multiplying by 0 would let the other branch's NaN through.
            case "where", (condition, a, b):
                return where(condition, visit(a), visit(b))
            case "surrogate", (_, proxy):
                return visit(proxy)
            case "max", (a, b):
                return where(a >= b, visit(a), visit(b))
            case "min", (a, b):
                return where(a <= b, visit(a), visit(b))
        total = const(0.0)
        if node.op in SLOPES:
            bonus = flat_spot if node.op in ("sigmoid", "tanh") else 0.0
            for arg, slope in zip(node.args, SLOPES[node.op](node, *node.args), strict=True):
                total = total + (lift(slope) + bonus) * visit(arg)
        return total

    return visit(expr)
