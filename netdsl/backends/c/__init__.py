"""Programs as C99 source, for other people's compilers."""

from netdsl.backends.c.source import Source
from netdsl.backends.c.text import Names, braced, identifier, indented, number, quoted

__all__ = ["Names", "Source", "braced", "identifier", "indented", "number", "quoted"]
