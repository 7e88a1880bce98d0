"""The array program that the planner writes and the back ends run."""

from netdsl.ir.analysis import affine, assignments, covers, is_injective, written
from netdsl.ir.nodes import (
    HALT,
    Assign,
    Axis,
    Block,
    Buffer,
    Callback,
    Loop,
    Statement,
    add,
    axes_of,
    axis,
    copy,
    extent,
    fill,
    loads,
    loop,
    put,
    raise_to,
    when,
)
from netdsl.ir.program import Program
from netdsl.ir.tables import lookup, table
from netdsl.ir.verifier import verify

__all__ = [
    "HALT",
    "Assign",
    "Axis",
    "Block",
    "Buffer",
    "Callback",
    "Loop",
    "Program",
    "Statement",
    "add",
    "affine",
    "assignments",
    "axes_of",
    "axis",
    "copy",
    "covers",
    "extent",
    "fill",
    "is_injective",
    "loads",
    "lookup",
    "loop",
    "put",
    "raise_to",
    "table",
    "verify",
    "when",
    "written",
]
