"""A model as a C source file and its header."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from netdsl import files
from netdsl.backends.c import Names, c_type, definitions, identifier, indented, quoted
from netdsl.errors import Error
from netdsl.formats.c_file.columns import ColumnAccessors
from netdsl.formats.c_file.functions import in_floats, in_integers
from netdsl.formats.c_file.integer import IntegerProgram
from netdsl.formats.c_file.program import BAD_INPUT, OK, UNSETTLED
from netdsl.formats.conversions import Conversions

if TYPE_CHECKING:
    from netdsl.runtime import Machine

_MARK = "/* Exported by netdsl"
_FLOAT_NOTE = "/* Weights are stored [from][to], and rows are padded to a multiple of four so that loops vectorise. */"
_INTEGER_NOTE = """\
/* Every value is a fixed-point number. It saturates wherever some input could make it overflow. C99 leaves the
 * shifting of a negative number to the compiler, so this line compiles only if that keeps the sign. */
typedef char shifts_keep_the_sign[(-3 >> 1) == -2 ? 1 : -1];"""
_PUBLIC = (
    "state reset step seed input output INPUTS OUTPUTS OK BAD_INPUT UNSETTLED"
    " step_integer encode decode value MISSING INPUT_SCALES INPUT_OFFSETS OUTPUT_SCALES OUTPUT_OFFSETS"
)


def render(machine: Machine, path: Path, integer: IntegerProgram | None = None) -> dict[Path, bytes | str]:
    header_path = _header_beside(path)
    name, conversions = prefix(machine.wiring.name), Conversions(machine)
    names = Names(f"{name}_{word}" for word in _PUBLIC.split())
    columns = ColumnAccessors(conversions, name, names)
    common = machine, conversions, name, names
    parts = in_integers(*common, integer) if integer else in_floats(*common)
    source, functions = parts.programs[0], parts.functions
    input_type, output_type = c_type(conversions.input_type), c_type(conversions.output_type)
    libm = ", and libm for the functions that take or give floats" if integer else " and libm"
    title = f"{_MARK} from the network {quoted(machine.wiring.name)}. It needs C99{libm}. */"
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
        *parts.declarations,
        *(f"/* {comment} */\n{signature};" for comment, signature, _ in functions),
        *columns.declarations,
        *_size_check(name, {"in": input_type, "out": output_type}),
        "#ifdef __cplusplus\n}\n#endif",
        "#endif",
    ]
    bodies = [
        "\n".join([signature.replace("*state", "*restrict state"), "{", *indented(body), "}"])
        for _, signature, body in functions
    ]
    code = [
        f'{title}\n#include "{header_path.name}"' + f"\n#undef {name}_step" * ("double" in (input_type, output_type)),
        "#include <math.h>\n#include <stddef.h>",
        "#ifdef __cplusplus\n#define restrict __restrict\n#endif",
        _INTEGER_NOTE if integer else _FLOAT_NOTE,
        *definitions(parts.programs, bodies),
        *columns.definitions,
    ]
    return {path: "\n\n".join(code) + "\n", header_path: "\n\n".join(header) + "\n"}


def memory(machine: Machine, integer: IntegerProgram) -> dict[str, int]:
    """The bytes that `NAME_step_integer` needs besides its code."""
    source = in_integers(machine, Conversions(machine), "net", Names(), integer).programs[0]
    flash = {"flash": source.constant_bytes, "flash_with_simd": source.constant_bytes + source.simd_bytes}
    return flash | {"state": source.state_bytes, "stack": source.stack_bytes}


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


def prefix(name: str) -> str:
    """What every public symbol starts with."""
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
