"""Arrays are in the user's units, so a model that was fitted on a table scales them as it scaled the table."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl import backends, data
from netdsl.data.arrays import check_finite
from netdsl.data.encoding.vectors import VALUE, Constants, VectorFormula
from netdsl.data.examples import Examples, Restore
from netdsl.errors import DataError
from netdsl.formula import Expr, equal, rewrite, where
from netdsl.graph.traits import NET
from netdsl.ir import Assign, Buffer, Program, axis, lookup, put
from netdsl.runtime import Machine

Array = NDArray[Any]
IN_CACHE = 15_000  # numbers that are converted at once, so that a formula's temporary arrays stay small


class Scaling:
    """A machine, seen in the user's units."""

    def __init__(self, machine: Machine, encoding: data.Encoding) -> None:
        self.machine, self.encoding = machine, encoding

    def examples(self, X: Any, Y: Any) -> tuple[Examples, Restore]:
        wiring = self.machine.wiring
        if Y is not None and not self.encoding.output_values.is_identity:  # unscaled targets may take any value
            unbounded = {layer.name: replace(layer, formula=NET) for layer in wiring.outputs}
            wiring = replace(wiring, layers=wiring.layers | unbounded)
        is_single = all(getattr(each, "dtype", None) == np.float32 for each in (X, Y) if each is not None)
        raw, restore = data.from_arrays(X, Y, wiring, "float32" if is_single else "float64")
        inputs = self._units(self.encoding.input_units, raw.inputs, "X")
        targets = None if raw.targets is None else self._units(self.encoding.target_units, raw.targets, "Y")
        return replace(raw, inputs=inputs, targets=targets), restore

    def _units(self, formula: VectorFormula, values: Array, name: str) -> Array:
        units, rows = np.empty(values.shape, self.machine.dtype), max(1, IN_CACHE // formula.size)
        with np.errstate(over="ignore"):
            for first in range(0, len(values), rows):
                units[first : first + rows] = formula(values[first : first + rows])
        check_finite(units, name, nan=True)
        return units

    def run_row(self, run: Callable[[Array], Array], row: Any) -> Array:
        """Call `run`, which takes and gives one vector of units, with a vector of the user's numbers."""
        to_units, to_values = self._for_rows
        if type(row) is np.ndarray and row.shape == to_units.shape and row.dtype.kind == "f":
            try:
                return to_values(run(to_units(row)))
            except DataError:
                self.examples(row, None)  # which names a wrong value, and says if scaling has made it too large
                raise
        return to_values(run(self.examples(row, None)[0].inputs.ravel()))

    @cached_property
    def _for_rows(self) -> tuple[CompiledFormula, CompiledFormula]:
        encoding, engine = self.encoding, self.machine.engine
        to_units = CompiledFormula(encoding.input_units, engine, float(np.finfo(self.machine.dtype).max))
        return to_units, CompiledFormula(encoding.output_values, engine)


class ScaledStream:
    """A machine's stream, in the user's units."""

    def __init__(self, scaling: Scaling) -> None:
        self._scaling, self._stream = scaling, scaling.machine.stream()
        self.state, self.reset = self._stream.state, self._stream.reset

    def step(self, x: Any) -> Array:
        return self._scaling.run_row(self._stream.step, x)


class CompiledFormula:
    """Converts one vector, on which NumPy would take many times as long as a small network does.

    It gives infinity for a result beyond `largest`, and for an infinite value, which a clip would hide.
    """

    def __init__(self, formula: VectorFormula, engine: str, largest: float = math.inf) -> None:
        self.shape, self._engine, self._largest = (formula.size,), engine, largest
        self._given, self._result = Buffer("given", self.shape), Buffer("result", self.shape)
        self._program = Program([self._statement(*group) for group in formula.groups])
        self._idle: list[tuple[Array, Callable[[], None], Array]] = []  # each serves one thread at a time

    def __call__(self, vector: Array) -> Array:
        try:
            given, run, result = lent = self._idle.pop()
        except IndexError:
            kernel = backends.load(self._program, np.dtype(float), self._engine)
            given, run, result = lent = kernel[self._given], kernel.runner(alone=True), kernel[self._result]
        given[...] = vector
        run()
        result = result.copy()
        self._idle.append(lent)
        return result

    def _statement(self, places: Array, formula: Expr) -> Assign:
        each = axis(len(places))
        place = lookup(places, [each])
        value = self._given[place]

        def bound(node: Expr) -> Expr | None:
            if isinstance(node.value, Constants):
                return lookup(node.value.values, [each])
            return value if node == VALUE else None

        result = rewrite(formula, bound)
        is_too_large = (abs(result) > self._largest) + equal(abs(value), math.inf)
        return put(self._result[place], where(is_too_large, math.inf, result))
