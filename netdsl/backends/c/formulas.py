"""Formulas as C expressions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from netdsl.backends.c import library
from netdsl.backends.c.storage import DTYPES, Storage
from netdsl.backends.c.text import number
from netdsl.formula import Expr
from netdsl.ir import affine, axes_of, extent, loads

CHOICE, COMPARISON, SUM, PRODUCT, PREFIX, ATOM = range(6)  # how tightly each binds
COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_ARITHMETIC = {"add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT)}


class Code(NamedTuple):
    text: str
    whole: bool  # an integer, as a comparison is in C
    binding: int = ATOM
    is_long: bool = False  # an integer that is sure to have 32 bits, even where `int` has 16

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class Formulas:
    """Writes the formulas of one statement. A part of `shared` that occurs twice is named, in `preamble`."""

    def __init__(
        self,
        storage: Storage,
        counters: Mapping[Expr, str],
        shared: Sequence[Expr] = (),
        in_row: bool = False,
        real: str | None = None,
    ) -> None:
        self.storage, self.in_row, self.preamble = storage, in_row, list[str]()
        self.type = real or storage.real
        self._done = {index: Code(name, True) for index, name in counters.items()}
        nodes = {node for formula in shared for node in formula.walk()}
        self._uses = Counter(arg for node in nodes for arg in node.args if _deserves_name(arg))

    def __call__(self, expr: Expr) -> Code:
        if expr not in self._done:
            code = self._written(expr)
            if self._uses[expr] > 1:
                name = f"t{len(self.preamble)}"
                self.preamble.append(f"const {'int32_t' if code.whole else self.type} {name} = {code.text};")
                code = Code(name, code.whole, is_long=True)
            self._done[expr] = code
        return self._done[expr]

    def real(self, expr: Expr) -> Code:
        if expr.op == "const":
            text = number(expr.value, DTYPES[self.type])
            return Code(text, False, PREFIX if text[0] == "-" else ATOM)
        code = self(expr)
        return Code(f"({self.type}){code.within(ATOM)}", False, PREFIX) if code.whole else code

    def whole(self, expr: Expr) -> Code:
        code = self(expr)
        return code if code.whole else _long(code)

    def condition(self, expr: Expr) -> str:
        code = self(expr)
        return code.within(COMPARISON) if expr.op in COMPARISONS else f"{code.within(SUM)} != 0"

    def _alike(self, *args: Expr) -> list[Code]:
        """Integers if all are. A comparison counts as the real 1 or 0, as it does in the engines."""
        whole = all(self(arg).whole and arg.op not in COMPARISONS for arg in args)
        return [self(arg) if whole else self.real(arg) for arg in args]

    def _written(self, expr: Expr) -> Code:
        match expr.op, expr.args:
            case "const", _ if isinstance(expr.value, int):
                return Code(str(expr.value), True, PREFIX if expr.value < 0 else ATOM, abs(expr.value) >= 2**15)
            case "const", _:
                return self.real(expr)
            case "load", _ if not expr.value.integer and self.storage[expr.value].type != self.type:
                return Code(f"({self.type}){self.element(expr)}", False, PREFIX)
            case "load", _:
                return Code(self.element(expr), expr.value.integer, ATOM, self.storage[expr.value].type == "int32_t")
            case "neg", args:
                (a,) = _safe(expr, self._alike(*args))
                return Code(f"-{a.within(ATOM)}", a.whole, PREFIX, a.is_long)
            case "where", (condition, *args):
                a, b = self._alike(*args)
                if self.in_row and not a.whole and self.type == "float":
                    return Code(f"pick({self.condition(condition)}, {a.text}, {b.text})", False)
                return Code(f"{self.condition(condition)} ? {a.within(SUM)} : {b.within(SUM)}", a.whole, CHOICE)
            case "eq" | "ne", (left, right) if left == right:
                return Code(f"{'!' * (expr.op == 'eq')}isnan({self.real(left).text})", True, PREFIX)
            case "ne", (Expr(op="sub", args=(left, right)), zero) if left == right and zero.is_const(0):
                return Code(f"!isfinite({self.real(left).text})", True, PREFIX)
            case op, args if op in COMPARISONS:
                a, b = self._alike(*args)
                return Code(f"{a.within(SUM)} {COMPARISONS[op]} {b.within(SUM)}", True, COMPARISON)
            case op, args if op in _ARITHMETIC:
                sign, binding = _ARITHMETIC[op]
                a, b = map(self.real, args) if op == "div" else _safe(expr, self._alike(*args))
                return Code(
                    f"{a.within(binding)} {sign} {b.within(binding + 1)}", a.whole, binding, a.is_long or b.is_long
                )
            case "shift", (value, count):
                return Code(f"({_long(self(value)).within(PREFIX)} >> {self(count).within(PREFIX)})", True, ATOM, True)
            case "quotient", (left, right):
                return Code(f"{self.whole(left).within(PRODUCT)} / {self.whole(right).within(PREFIX)}", True, PRODUCT)
            case "mul_shift" | "mix" | "below", args:
                return _call(expr.op, [self.whole(arg) for arg in args], True)
            case "uniform", (bits,):
                return _call(library.function("uniform", self.type), [self.whole(bits)], False)
            case "min" | "max", args if self._alike(*args)[0].whole:
                return _call(f"{expr.op}32", self._alike(*args), True)
        name = library.function(expr.op, self.type, self.in_row)
        return _call(name, [self.real(arg) for arg in expr.args], False)

    def element(self, load: Expr) -> str:
        array = self.storage[load.value]
        return array.element([self.whole(load.args[d]).text for d in array.order])


def _deserves_name(node: Expr) -> bool:
    """Anything worked out from memory, and an index read from a table; not a plain element or a sum of counters."""
    if node.op == "load":
        return bool(node.value.integer and axes_of(node))
    return bool(loads(node))


def _call(name: str, args: Sequence[Code], whole: bool) -> Code:
    return Code(f"{name}({', '.join(arg.text for arg in args)})", whole, ATOM, True)


def _long(code: Code) -> Code:
    return code if code.whole and code.is_long else Code(f"(int32_t){code.within(ATOM)}", True, PREFIX, True)


def _safe(expr: Expr, operands: list[Code]) -> list[Code]:
    """The operands of some arithmetic, with one of 32 bits unless the result is sure to fit in a 16-bit `int`."""
    if not operands[0].whole or any(operand.is_long for operand in operands):
        return operands
    terms, offset = affine(expr)
    largest = abs(offset) + sum(abs(n) * (extent(term) if term.op == "axis" else 2**15) for term, n in terms.items())
    return operands if largest < 2**15 else [_long(operands[0]), *operands[1:]]
