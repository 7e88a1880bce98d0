"""The one formula language: activations, losses, rules, optimiser steps and IR statements are all `Expr` trees."""

from netdsl.formula.derivative import derivative
from netdsl.formula.expr import (
    ACROSS,
    ARRAY_OPERATIONS,
    REDUCTIONS,
    Expr,
    Value,
    call,
    const,
    equal,
    leaf,
    lift,
    name,
    remembered,
    rewrite,
    substitute,
    where,
    without_surrogates,
)

__all__ = [
    "ACROSS",
    "ARRAY_OPERATIONS",
    "REDUCTIONS",
    "Expr",
    "Value",
    "call",
    "const",
    "derivative",
    "equal",
    "leaf",
    "lift",
    "name",
    "remembered",
    "rewrite",
    "substitute",
    "where",
    "without_surrogates",
]
