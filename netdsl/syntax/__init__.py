"""The language: text to statements and back, the table of options, and the built-in formulas."""

from netdsl.syntax.values import Call, Written

__all__ = ["Call", "Written"]
