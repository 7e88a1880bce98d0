"""What passes between the page and Python. A request has an `op` and a `number`, which its reply repeats."""

from __future__ import annotations

from typing import Any

from netdsl.errors import Error
from netdsl.studio.workspace import Conflict

Message = dict[str, Any]


def failure(fault: Exception, spec: str = "") -> Message:
    """A fault as the page shows it. Each mistake that lies in `spec` has its place there."""
    if isinstance(fault, MemoryError):
        fault = Error("out of memory", help="use fewer units or fewer rows")
    if not isinstance(fault, Error):
        fault = Error(f"{type(fault).__name__}: {fault}", help="this is a fault in netdsl")
    mistakes = [_mistake(each, spec) for each in (fault, *fault.others)]
    return {"mistakes": mistakes, "conflict": fault.fingerprint if isinstance(fault, Conflict) else None}


def _mistake(fault: Error, spec: str) -> Message:
    mistake: Message = {"message": fault.message, "help": fault.help}
    if span := fault.span:
        if span.file != spec:
            mistake["message"] = f"{span}: {fault.message}"
        if (place := span.outermost).file == spec:
            mistake |= {"line": place.line, "column": place.column, "length": place.length}
    return mistake
