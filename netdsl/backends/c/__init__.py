"""Programs as C99 source, for other people's compilers."""

from netdsl.backends.c.program import CProgram, definitions
from netdsl.backends.c.text import Names, braced, c_type, identifier, indented, number, numbers, quoted

__all__ = [
    "CProgram",
    "Names",
    "braced",
    "c_type",
    "definitions",
    "identifier",
    "indented",
    "number",
    "numbers",
    "quoted",
]
