"""A model as an Arduino library: the C export, a description, and a sketch that runs it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from netdsl import files
from netdsl.errors import Error
from netdsl.formats import c_file
from netdsl.version import __version__

if TYPE_CHECKING:
    from netdsl.formats.c_file.integer import IntegerProgram
    from netdsl.runtime import Machine

_MARK = "# Exported by netdsl"
_PROPERTIES = """\
{mark} {version}.
name={name}
version=1.0.0
author=
maintainer=
sentence=A trained neural network.
paragraph=Call {name}_reset once, and then {name}_step for each set of inputs.
category=Data Processing
url=
architectures=*
includes={header}.h
"""
_SKETCH = """\
// Reads the network's inputs as numbers from the serial port, and prints its outputs.
#include <{header}.h>

static {name}_state state;

void setup()
{{
    Serial.begin(9600);
    {name}_reset(&state);
}}

void loop()
{{
    {name}_input in[{name}_INPUTS + 1];  // one spare, since C++ has no empty arrays
    {name}_output out[{name}_OUTPUTS];

    for (int i = 0; i < {name}_INPUTS; i++) {{
        while (Serial.peek() <= ' ')  // wait for a number
            if (Serial.available() && Serial.peek() <= ' ')
                Serial.read();
        in[i] = Serial.parseFloat();
    }}
    if ({name}_step(&state, in, out) != {name}_OK)
        Serial.print(F("no answer: "));
    for (int i = 0; i < {name}_OUTPUTS; i++) {{
        Serial.print(out[i], 4);
        Serial.print(' ');
    }}
    Serial.println();
}}
"""


def check_folder(folder: Path) -> None:
    """Refuse a name that is taken by anything but an empty folder or an earlier export."""
    properties = folder / "library.properties"
    is_ours = properties.is_file() and files.read_bytes(properties, len(_MARK)) == _MARK.encode()
    if not is_ours and (any(folder.iterdir()) if folder.is_dir() else folder.exists()):
        raise Error(
            f"cannot write the library `{folder}`: that name is taken, and not by an export", help="choose another name"
        )


def render(machine: Machine, folder: Path, integer: IntegerProgram | None = None) -> dict[Path, bytes | str]:
    check_folder(folder)
    name = c_file.prefix(machine.wiring.name)
    # A header called `net.h` or `time.h` might hide one of the board's own.
    words = {"name": name, "header": f"{name}_network", "mark": _MARK, "version": __version__}
    return {
        folder / "library.properties": _PROPERTIES.format(**words),
        **c_file.render(machine, folder / "src" / f"{words['header']}.c", integer),
        folder / "examples" / "SerialExample" / "SerialExample.ino": _SKETCH.format(**words),
    }
