"""Folding that waits, because it would lose a shape: `x * 0` and `where(1, 2, x)` have as many units as `x`."""

from __future__ import annotations

from collections.abc import Sequence

from netdsl.formula.expr import ACROSS, REDUCTIONS, Expr, call, rewrite

_UNFOLDED = "unfolded"  # `rewrite` does not fold an operation that has a value


def call_keeping_operands(op: str, args: Sequence[Expr]) -> Expr:
    """As `call`, but one that would drop an operand stays as it is, until `shaped` or `folded` sees it."""
    result = call(op, *args)
    is_dropping = result.op == "const" or (op == "where" and any(result is arg for arg in args))
    has_shape = any(arg.op != "const" and arg is not result for arg in args)
    return Expr(op, tuple(args), _UNFOLDED) if is_dropping and has_shape else result


def folded(formula: Expr, is_counted: bool = False) -> Expr:
    """For a formula whose shapes will never be worked out.

    Inside a function such as `sum`, which counts units, a dropped operand x leaves `x < x`: a 0 of its own shape.
    """

    def change(node: Expr) -> Expr | None:
        if node.op in REDUCTIONS + ACROSS and not is_counted:
            return folded(node, True)
        if node.value != _UNFOLDED or not node.args:
            return None
        args = [folded(arg, is_counted) for arg in node.args]
        return sum((arg < arg for arg in args if is_counted), call(node.op, *args))

    return rewrite(formula, change)
