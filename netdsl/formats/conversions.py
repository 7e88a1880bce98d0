"""What an export does between the user's numbers and the network's units, for C and ONNX alike."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from netdsl import data
from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.vectors import VALUE, VectorFormula
from netdsl.formula import Expr, Value, call, equal, rewrite, where
from netdsl.graph.wiring import Layer
from netdsl.runtime import Machine


class Conversions:
    """`inputs` and `outputs` convert whole vectors, which the user holds as `input_type` and `output_type`.

    A missing input that the network forecasts is treated apart. Once `lags` steps have run, its unit takes
    `gains * output[sources] + offsets` from that many steps ago. Those arrays have an entry for each input unit, and a
    lag of 0 means no forecast.
    """

    def __init__(self, machine: Machine) -> None:
        self.encoding = encoding = data.Encoding.of(machine.structure)
        self.input_type, self.output_type = _number_type(encoding.inputs), _number_type(encoding.targets)
        in_float32 = self.input_type == machine.dtype == np.float32
        formulas = []
        for coding in encoding.inputs:
            # A missing class in a visible layer stays unknown, and settling fills it in.
            is_unknown = coding.is_classes and machine.wiring.layers[coding.layer].role == "visible"
            for formula, fill in zip(coding.unit_formulas, coding.missing_units, strict=True):
                formula = rewrite(formula, _subtracting_in_two_parts) if in_float32 else formula
                if coding.clip:  # `predict` refuses an infinite input, so it must not pass for a large one
                    formula = where(equal(abs(VALUE), math.inf), VALUE, formula)
                has_fill = not (is_unknown or math.isnan(fill))
                formulas.append(where(call("ne", VALUE, VALUE), fill, formula) if has_fill else formula)
        self.inputs, self.outputs = VectorFormula.of(formulas), encoding.output_values
        self.lags, self.sources = np.zeros((2, len(formulas)), int)
        self.gains, self.offsets = np.zeros((2, len(formulas)))
        for unit, *link in encoding.feedback:
            at = int(unit)
            self.sources[at], self.lags[at], self.gains[at], self.offsets[at] = link
        self.longest_lag = int(self.lags.max(initial=0))


def laid_out(layers: Sequence[Layer]) -> Iterator[tuple[Layer, slice]]:
    """Each layer, with its place in the input or output vector."""
    start = 0
    for layer in layers:
        yield layer, slice(start, start := start + layer.size)


def _number_type(codings: Sequence[Coding]) -> np.dtype[Any]:
    return np.dtype(np.float64 if any(coding.needs_float64 for coding in codings) else np.float32)


def _subtracting_in_two_parts(node: Expr) -> Value | None:
    """Subtracts a centre as a float32 and then what that rounded away, which matters for a column such as a year."""
    if node.op != "sub" or node.args[1].op != "const":
        return None
    centre = float(node.args[1].value)
    rounded = float(np.float32(centre))
    return node.args[0] - rounded - (centre - rounded)
