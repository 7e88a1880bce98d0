"""The formula language's operations in LLVM IR, on scalars and vectors alike.

`exp`, `log`, `sin` and their kin are inline polynomials, since a library call in a loop costs more than the rest of it.
The error of `exp` is about that of rounding its argument, and that of the others a few units in the last place.
No flag lets LLVM assume that NaN or infinity is absent.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from netdsl.backends.native.writer import Val, Writer, number, suffix
from netdsl.formula.evaluate import MIX_ROUNDS, MIX_SPREAD

_COMPARISONS = {"lt": ("olt", "slt"), "le": ("ole", "sle"), "eq": ("oeq", "eq"), "ne": ("une", "ne")}
_INSTRUCTIONS = {"div": "fdiv nsz", "fmod": "frem"}
_INTRINSICS = {"sqrt": "sqrt", "abs": "fabs", "floor": "floor", "pow": "pow"}


class _Format(NamedTuple):
    integer: str
    mantissa: int
    bias: int
    exp_terms: int
    odd_terms: int
    wave_bits: int  # sines and cosines are inline for arguments up to 2 to this power


_FORMATS = {"float": _Format("i32", 23, 127, 7, 5, 12), "double": _Format("i64", 52, 1023, 13, 11, 21)}
_PI = Fraction("3.14159265358979323846264338327950288419716939937510")


class Arithmetic(Writer):
    def __init__(self, module: dict[str, str], real: str) -> None:
        super().__init__(module)
        self.real, self.format = real, _FORMATS[real]

    def converted(self, value: Val, element: str) -> Val:
        if value.element == element:
            return value
        if element == "i1":
            return self.operation("ne", value, number(0, value.element))
        if value.width == 1 and value.text.lstrip("-").isdigit():
            return number(int(value.text), element)
        if element == self.real:
            return self.cast("uitofp" if value.element == "i1" else "sitofp", value, element)
        if value.element == self.real:
            return self.cast("fptosi", value, element)
        return self.cast({"i1": "zext", "i32": "sext", "i64": "trunc"}[value.element], value, element)

    def operation(self, op: str, *args: Val) -> Val:
        if op == "where":
            return self.select(self.converted(args[0], "i1"), *self._alike(args[1:]))
        if op == "quotient":
            return self.binary("udiv", *(self.converted(arg, "i32") for arg in args))  # type: ignore[arg-type]
        if op == "shift":
            return self.binary("ashr", *args)  # type: ignore[arg-type]
        if op == "mul_shift":
            a, b, count = (self.converted(arg, "i64") for arg in args)
            return self.converted(self.binary("ashr", self.binary("mul", a, b), count), "i32")
        if op in ("mix", "uniform", "below"):
            return self._random(op, *(self.converted(arg, "i32") for arg in args))
        if op in ("add", "sub", "mul", "neg", "min", "max", *_COMPARISONS):
            a, b = self._alike((number(0, "i32"), *args) if op == "neg" else args)
            whole = a.element != self.real
            if op in _COMPARISONS:
                return self.binary(f"{'fi'[whole]}cmp {_COMPARISONS[op][whole]}", a, b, "i1")
            if op in ("min", "max"):
                return self.select(self.operation("lt", *((a, b) if op == "min" else (b, a))), a, b)
            op = op.replace("neg", "sub")
            return self.binary(op if whole else f"f{op} contract nsz", a, b)
        width = max(arg.width for arg in args)
        reals = [self.splat(self.converted(arg, self.real), width) for arg in args]
        if op in _INSTRUCTIONS:
            return self.binary(_INSTRUCTIONS[op], *reals)  # type: ignore[arg-type]
        if op in _INTRINSICS:
            return self._intrinsic(_INTRINSICS[op], *reals)
        return self._helper(op, reals[0], "alwaysinline", _ELEMENTARY[op])

    def _intrinsic(self, name: str, *args: Val) -> Val:
        return self.call(f"llvm.{name}.{suffix(self.real, args[0].width)}", args, self.real, args[0].width)

    def _helper(self, name: str, x: Val, attribute: str, body: Callable[[Arithmetic, Val], Val]) -> Val:
        """Call a function of one argument, which is written the first time that it is needed."""
        name = f"{name}.{x.width}"
        if name not in self.module:
            inner = Arithmetic(self.module, self.real)
            inner.do(f"ret {body(inner, x._replace(text='%x'))}")
            inner.define(name, f"internal {x.type} {{}}({x.type} %x) {attribute}")
        return self.call(name, [x], self.real, x.width)

    def power(self, base: Val, exponent: int) -> Val:
        if exponent < 0:
            return self.operation("div", self._real(1), self.power(base, -exponent))
        if exponent == 1:
            return self.converted(base, self.real)
        root = self.power(base, exponent // 2)
        square = self.operation("mul", root, root)
        return self.operation("mul", square, base) if exponent % 2 else square

    def _alike(self, args: tuple[Val, ...]) -> list[Val]:
        element = "i32" if all(arg.element == "i32" for arg in args) else self.real
        return [self.converted(arg, element) for arg in args]

    def _random(self, op: str, a: Val, b: Val | None = None) -> Val:
        def shifted(value: Val, bits: int) -> Val:
            return self.binary("lshr", value, number(bits, value.element))

        if b is None:
            return self.operation("mul", shifted(a, 8), self._real(2**-24))
        if op == "below":
            product = self.binary("mul", self.cast("zext", a, "i64"), self.cast("zext", b, "i64"))
            return self.cast("trunc", shifted(product, 32), "i32")
        h = self.binary("xor", a, self.binary("mul", b, number(MIX_SPREAD - 2**32, "i32")))
        for shift, factor in MIX_ROUNDS:
            h = self.binary("mul", self.binary("xor", h, shifted(h, shift)), number(factor - 2**32, "i32"))
        return self.binary("xor", h, shifted(h, 16))

    def _real(self, value: float) -> Val:
        return number(value, self.real)

    def _fma(self, a: Val, b: Val | float, c: Val | float) -> Val:
        b, c = (value if isinstance(value, Val) else self._real(value) for value in (b, c))
        return self.operation("add", self.operation("mul", a, b), c)

    def _polynomial(self, x: Val, coefficients: list[float]) -> Val:
        """By Estrin's scheme, whose chain of dependent operations is shorter than Horner's."""
        terms = [self._real(c) for c in coefficients]
        while len(terms) > 1:
            pairs = [self._fma(x, high, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
            terms, x = pairs + terms[2 * len(pairs) :], self.operation("mul", x, x)
        return terms[0]

    def _exponential(self, x: Val, high: float | None = None) -> tuple[Val, Val, Val]:
        """2ⁿ, 2ⁿr and q, where exp(x) = 2ⁿ + 2ⁿr·q. The ends of n's range give exactly 0 and infinity."""
        integer, mantissa, bias, terms, *_ = self.format
        x = self.operation("max", self._real(-bias * math.log(2)), x)
        x = self.operation("min", self._real(high or (bias + 0.49) * math.log(2)), x)
        rounder = 1.5 * 2**mantissa + bias  # adding it leaves n + bias in the low bits
        rounded = self._fma(x, 1 / math.log(2), rounder)
        n = self.operation("sub", rounded, self._real(rounder))
        r = self._fma(n, -math.log(2), x)  # its error is that of rounding x, so one step is enough
        bits = self.binary("shl", self.cast("bitcast", rounded, integer), number(mantissa, integer))
        scale = self.cast("bitcast", bits, self.real)
        series = self._polynomial(r, [1 / math.factorial(k + 1) for k in range(terms)])
        return scale, self.operation("mul", scale, r), series

    def _exp(self, x: Val) -> Val:
        scale, scaled, series = self._exponential(x)
        overflows = self.operation("lt", self._real((self.format.bias + 0.49) * math.log(2)), x)
        return self.select(overflows, self._real(math.inf), self._fma(scaled, series, scale))

    def _sigmoid(self, x: Val) -> Val:
        scale, scaled, series = self._exponential(self.operation("neg", x))
        return self.operation(
            "div", self._real(1), self._fma(scaled, series, self.operation("add", scale, self._real(1)))
        )

    def _tanh(self, x: Val) -> Val:
        scale, scaled, series = self._exponential(self.operation("add", x, x), high=60)
        below, above = (self._fma(scaled, series, self.operation("add", scale, self._real(k))) for k in (-1, 1))
        return self.operation("div", below, above)

    def _sine(self, x: Val, function: str) -> Val:
        """sin(x + phase·π) is ± the sine of r, the distance from x to the nearest zero.

        π is subtracted in parts that are short enough to multiply exactly (Cody and Waite, 1980). That holds up to a
        limit, past which the C library takes over.
        """
        phase, limit_bits = 0.5 * (function == "cos"), self.format.wave_bits
        n = self.operation("floor", self._fma(x, 1 / math.pi, phase + 0.5))
        multiple, r = self.operation("sub", n, self._real(phase)), x
        for part in _parts_of_pi(self.format.mantissa + 1 - limit_bits):
            r = self._fma(multiple, -part, r)
        odd = self._fma(self.operation("floor", self.operation("mul", n, self._real(0.5))), -2, n)
        terms = [(-1) ** k / math.factorial(2 * k + 1) for k in range(self.format.odd_terms + 2)]
        signed = self.operation("mul", r, self._fma(odd, -2, 1))
        near = self.operation("mul", signed, self._polynomial(self.operation("mul", r, r), terms))
        is_far = self.operation("lt", self._real(2**limit_bits), self.operation("abs", x))
        some = is_far if x.width == 1 else self.call(f"llvm.vector.reduce.or.v{x.width}i1", [is_far], "i1")
        with self.when(some):
            far = self._helper(f"library.{function}", x, "noinline", lambda code, x: code._intrinsic(function, x))
            self.do(f"ret {self.select(is_far, far, near)}")
            self.label("unreached")
        return near

    def _log(self, x: Val) -> Val:
        """x = 2ⁿm with m near 1, and log m = 2 atanh((m − 1) / (m + 1))."""
        integer, mantissa, bias, _, terms, _ = self.format
        root_half = (bias - 1 << mantissa) + int((math.sqrt(2) - 1) * 2**mantissa)
        bits, shift = self.cast("bitcast", x, integer), number(mantissa, integer)
        n = self.binary("ashr", self.binary("sub", bits, number(root_half, integer)), shift)
        m = self.cast("bitcast", self.binary("sub", bits, self.binary("shl", n, shift)), self.real)
        s = self.operation("div", *(self.operation(op, m, self._real(1)) for op in ("sub", "add")))
        series = self._polynomial(self.operation("mul", s, s), [2 / (2 * k + 1) for k in range(terms)])
        result = self._fma(self.converted(n, self.real), math.log(2), self.operation("mul", s, series))
        result = self.select(self.operation("lt", x, self._real(math.inf)), result, x)
        special = self.select(self.operation("eq", x, self._real(0)), self._real(-math.inf), self._real(math.nan))
        return self.select(self.operation("le", x, self._real(0)), special, result)


def _parts_of_pi(bits: int) -> list[float]:
    """Four numbers that add up to π. Each but the last has at most that many significant bits."""
    rounded = [Fraction(round(_PI * 2 ** (k * bits - 2)), 2 ** (k * bits - 2)) for k in (1, 2, 3)]
    return [float(finer - coarser) for coarser, finer in pairwise([Fraction(0), *rounded, _PI])]


_ELEMENTARY: dict[str, Callable[[Arithmetic, Val], Val]] = {
    "exp": Arithmetic._exp,
    "sigmoid": Arithmetic._sigmoid,
    "tanh": Arithmetic._tanh,
    "log": Arithmetic._log,
    "sin": lambda code, x: code._sine(x, "sin"),
    "cos": lambda code, x: code._sine(x, "cos"),
}
