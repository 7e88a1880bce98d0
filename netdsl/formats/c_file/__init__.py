"""A model as a C source file and its header."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from netdsl import files
from netdsl.backends.c import CProgram, Names, c_type, identifier, indented, quoted
from netdsl.errors import Error
from netdsl.formats.c_file.columns import ColumnAccessors
from netdsl.formats.c_file.program import BAD_INPUT, OK, UNSETTLED, StepProgram
from netdsl.formats.conversions import Conversions

if TYPE_CHECKING:
    from netdsl.runtime import Machine

_MARK = "/* Exported by netdsl"
_PUBLIC = ("state", "reset", "step", "seed", "input", "output", "INPUTS", "OUTPUTS", "OK", "BAD_INPUT", "UNSETTLED")


def render(machine: Machine, path: Path) -> dict[Path, bytes | str]:
    header_path = _header_beside(path)
    name, conversions = _prefix(machine.wiring.name), Conversions(machine)
    names, program = Names(f"{name}_{word}" for word in _PUBLIC), StepProgram(machine, conversions)
    columns = ColumnAccessors(conversions, name, names)
    source = CProgram(program.reset, program.step, machine.dtype, program.arguments, names, machine.wiring.layers)
    input_type, output_type = c_type(conversions.input_type), c_type(conversions.output_type)
    unused = [] if source.fields else ["(void)state;"]
    functions = [  # the header's comment, the signature and the body
        (
            "Prepares a state. Call it before the first step, and again to start a new sequence.",
            f"void {name}_reset({name}_state *state)",
            source.reset + unused,
        ),
        (
            f"Runs one row, or one step of a sequence, in the data's own units. Returns {name}_OK if all is well.",
            f"int {name}_step({name}_state *state, const {input_type} *in, {output_type} *out)",
            [
                *source.step,
                *unused,
                *["(void)in;"] * (not machine.wiring.inputs),
                f"return (int){source.scalar(program.status)};",
            ],
        ),
    ]
    if program.draw in source.storage:
        functions.append(
            (
                "Chooses other random numbers than those that follow every reset.",
                f"void {name}_seed({name}_state *state, uint32_t seed)",
                [f"{source.scalar(program.draw)} = mix((int32_t)(seed >> 1), (int32_t)(seed & 1)) & 0x7fffffff;"],
            )
        )
    title = f"{_MARK} from the network {quoted(machine.wiring.name)}. It needs C99 and libm. */"
    size = f"about {source.state_bytes:,} bytes" if source.fields else "this network needs none"
    fields = "\n".join(indented(source.fields or ["char unused;"]))
    header = [
        f"{title}\n#ifndef NETDSL_{name}_H\n#define NETDSL_{name}_H",
        "#include <stdint.h>",
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        "/* The lengths of `in` and `out`. */\n"
        f"enum {{ {name}_INPUTS = {conversions.inputs.size}, {name}_OUTPUTS = {conversions.outputs.size} }};",
        "/* Their elements: double if a float is too coarse for some column, as it is for a date. */\n"
        f"typedef {input_type} {name}_input;\ntypedef {output_type} {name}_output;",
        f"/* What {name}_step returns. */\nenum {{\n"
        f"    {name}_OK = {OK},\n"
        f"    {name}_BAD_INPUT = {BAD_INPUT}, /* not finite, a bad index or dt: `out` is NaN, the state kept */\n"
        f"    {name}_UNSETTLED = {UNSETTLED} /* settling found no fixed point: `out` is the last state */\n}};",
        f"/* The past and the working space of one running copy: {size}. */\n"
        f"typedef struct {name}_state {{\n{fields}\n}} {name}_state;",
        *(f"/* {comment} */\n{signature};" for comment, signature, _ in functions),
        *columns.declarations,
        *_size_check(name, {"in": input_type, "out": output_type}),
        "#ifdef __cplusplus\n}\n#endif",
        "#endif",
    ]
    code = [
        f'{title}\n#include "{header_path.name}"' + f"\n#undef {name}_step" * ("double" in (input_type, output_type)),
        "#include <math.h>\n#include <stddef.h>",
        "#ifdef __cplusplus\n#define restrict __restrict\n#endif",
        "/* Weights are stored [from][to], and rows are padded to a multiple of four so that loops vectorise. */",
        *source.constants,
        *source.functions,
        *(
            "\n".join([signature.replace("*state", "*restrict state"), "{", *indented(body), "}"])
            for _, signature, body in functions
        ),
        *columns.definitions,
    ]
    return {path: "\n\n".join(code) + "\n", header_path: "\n\n".join(header) + "\n"}


def _size_check(name: str, types: dict[str, str]) -> list[str]:
    """Many C compilers only warn of a `float *` passed for a `double *`, and the program would then read nonsense."""
    tests = [f"sizeof *({argument}) == sizeof(double)" for argument, kind in types.items() if kind == "double"]
    if not tests:
        return []
    return [
        f"/* If compiling stops here, declare the arrays as {name}_input and {name}_output. */\n"
        f"#define {name}_step(state, in, out) \\\n"
        f"    ((void)sizeof(char[{' && '.join(tests)} ? 1 : -1]), {name}_step(state, in, out))"
    ]


def _prefix(name: str) -> str:
    if re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        return name
    spelt = identifier(name)
    return spelt if spelt[:1].isalpha() else f"net_{spelt}".rstrip("_")


def _header_beside(path: Path) -> Path:
    """The user never named this file, so it may replace only an earlier export."""
    header = path.with_suffix(".h")
    if re.search(r'["\\]|\?\?', header.name) or not header.name.isprintable():
        remedy = "choose a file name without quotation marks, backslashes or `??`"
        raise Error(f"C cannot include a header named `{header.name}`", help=remedy)
    if header.is_dir() or header.is_file() and files.read_bytes(header, len(_MARK)) not in (b"", _MARK.encode()):
        remedy = f"move it away, or choose another name than `{path.name}`"
        raise Error(f"cannot write the header `{header}`: that name is taken, and not by an export", help=remedy)
    return header
