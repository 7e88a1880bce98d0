"""The public functions that run a network, in floating point or in integers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netdsl.backends.c import CProgram, Names, braced, c_type, number, numbers, quoted
from netdsl.formats.c_file import integer
from netdsl.formats.c_file.program import StepProgram
from netdsl.formats.conversions import Conversions
from netdsl.ir import Block, Buffer
from netdsl.quantise import MISSING

if TYPE_CHECKING:
    from netdsl.runtime import Machine

_COUNT = np.dtype(np.int16)
_STEP = "Runs one row, or one step of a sequence, in the data's own units. Returns {}_OK if all is well."


class Function(NamedTuple):
    comment: str  # for the header
    signature: str
    body: list[str]


@dataclass
class Code:
    """The first of the `programs` owns the state. `declarations` are paragraphs for the header."""

    programs: list[CProgram]
    functions: list[Function]
    declarations: list[str] = field(default_factory=list)


def in_floats(machine: Machine, conversions: Conversions, name: str, names: Names) -> Code:
    program = StepProgram(machine, conversions)
    source = CProgram(program.reset, program.step, machine.dtype, program.arguments, names, machine.wiring.layers)
    step = Function(_STEP.format(name), _step_signature(conversions, name), _step_body(source, program.status))
    return Code([source], [_reset(source, name), step, *_seed(source, name)])


def in_integers(
    machine: Machine, conversions: Conversions, name: str, names: Names, program: integer.IntegerProgram
) -> Code:
    steps, scales = program.steps, program.scales
    vectors = {steps.given: _COUNT, steps.answers: _COUNT}
    source = CProgram(steps.reset, steps.step, machine.dtype, vectors, names, machine.wiring.layers)
    given, answers = (
        Buffer(side, each.shape, external=True) for side, each in (("in", steps.given), ("out", steps.answers))
    )
    inputs, outputs = (Buffer("values", each.shape, integer=True, external=True) for each in (given, answers))
    bad = Buffer("bad", integer=True)

    def helper(block: Block, arguments: Mapping[Buffer, np.dtype[Any]]) -> CProgram:
        return CProgram([], block, machine.dtype, arguments, names, (), has_state=False)

    encoding = integer.encoding(machine.wiring, conversions, scales, given, inputs, bad[()])
    encoder = helper(encoding, {given: conversions.input_type, inputs: _COUNT})
    decoding = integer.decoding(conversions, scales, outputs, answers)
    decoder = helper(decoding, {outputs: _COUNT, answers: conversions.output_type})
    functions = [
        _reset(source, name),
        Function(
            "Runs one row, or one step of a sequence, with no floating point. `in` and `out` must not overlap.",
            f"int {name}_step_integer({name}_state *state, const {name}_value *in, {name}_value *out)",
            _step_body(source, steps.status),
        ),
        Function(
            f"Turns inputs in the data's own units into values. Returns {name}_OK or {name}_BAD_INPUT.",
            f"int {name}_encode(const {c_type(conversions.input_type)} *in, {name}_value *values)",
            [
                *encoder.step,
                *["(void)in, (void)values;"] * (not given.size),
                f"return {encoder.scalar(bad)} ? {name}_BAD_INPUT : {name}_OK;",
            ],
        ),
        Function(
            "Turns values into outputs in the data's own units.",
            f"void {name}_decode(const {name}_value *values, {c_type(conversions.output_type)} *out)",
            decoder.step,
        ),
        Function(
            _STEP.format(name),
            _step_signature(conversions, name),
            [
                f"{name}_value inputs[{max(1, given.size)}] = {{0}}, outputs[{answers.size}];",
                f"if ({name}_encode(in, inputs) != {name}_OK) {{",
                f"    for (int32_t i = 0; i < {answers.size}; i++)",
                f"        out[i] = {number(np.nan, conversions.output_type)};",
                f"    return {name}_BAD_INPUT;",
                "}",
                f"const int status = {name}_step_integer(state, inputs, outputs);",
                f"{name}_decode(outputs, out);",
                "return status;",
            ],
        ),
        *_seed(source, name),
    ]
    declarations = [
        f"/* An element of the integer vectors. It stands for the number value * SCALES[i] + OFFSETS[i]. */\n"
        f"typedef int16_t {name}_value;",
        *_scales(conversions, name, "input", scales.inputs, scales.offsets, conversions.input_type),
        *_scales(conversions, name, "target", scales.outputs, 0.0, conversions.output_type),
    ]
    declarations += [
        f"/* {quoted(trend.coding.name)} must be {trend} UTC. Any other date gives {name}_BAD_INPUT. */"
        for trend in scales.trends
    ]
    if conversions.longest_lag or any(layer.role == "visible" for layer in machine.wiring.inputs):
        declarations.append(
            f"/* The input for the network to fill in. */\nenum {{ {name}_MISSING = {MISSING + 1} - 1 }};"
        )
    return Code([source, encoder, decoder], functions, declarations)


def _scales(
    conversions: Conversions,
    name: str,
    role: str,
    counts: NDArray[Any],
    zeros: NDArray[Any] | float,
    dtype: np.dtype[Any],
) -> list[str]:
    offsets, scales = conversions.encoding.scaling(role)
    for coding in conversions.encoding.inputs if role == "input" else ():
        if coding.coding == "date":  # no scale turns seconds into the inputs of a calendar
            scales[conversions.encoding.units(coding)] = 0.0
    side = "INPUT" if role == "input" else "OUTPUT"
    return [
        f"static const {c_type(dtype)} {name}_{side}_{word}[{name}_{side}S] = "
        + "\n".join(braced(numbers(values.astype(dtype)), values.shape))
        + ";"
        for word, values in (("SCALES", scales * counts), ("OFFSETS", offsets + scales * zeros))
        if values.size
    ]


def _step_signature(conversions: Conversions, name: str) -> str:
    input_type, output_type = c_type(conversions.input_type), c_type(conversions.output_type)
    return f"int {name}_step({name}_state *state, const {input_type} *in, {output_type} *out)"


def _step_body(source: CProgram, status: Buffer) -> list[str]:
    is_input_read = any(array.name == "in" for array in source.storage.values())
    unused = ["(void)state;"] * (not source.fields) + ["(void)in;"] * (not is_input_read)
    return [*source.step, *unused, f"return (int){source.scalar(status)};"]


def _reset(source: CProgram, name: str) -> Function:
    comment = "Prepares a state. Call it before the first step, and again to start a new sequence."
    return Function(comment, f"void {name}_reset({name}_state *state)", source.reset or ["(void)state;"])


def _seed(source: CProgram, name: str) -> list[Function]:
    """Only a network that draws random numbers has this function."""
    comment = "Chooses other random numbers than those that follow every reset."
    signature = f"void {name}_seed({name}_state *state, uint32_t seed)"
    draws = [
        source.scalar(buffer)
        for buffer in source.storage
        if buffer.name == "draw" and buffer.integer and not buffer.shape
    ]
    return [
        Function(comment, signature, [f"{draw} = mix((int32_t)(seed >> 1), (int32_t)(seed & 1)) & 0x7fffffff;"])
        for draw in draws
    ]
