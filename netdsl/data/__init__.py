"""Tables, arrays and inline rows into examples, and outputs back into the user's labels and units.

A table passes through `reading`, `splitting` and `encoding`, in that order; `tabular` leads it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netdsl.data.arrays import from_arrays, size_for_arrays
    from netdsl.data.encoding.coding import Coding
    from netdsl.data.encoding.encoder import Encoding
    from netdsl.data.examples import Examples
    from netdsl.data.inline import answers, from_rows
    from netdsl.data.output import to_csv, unit_columns
    from netdsl.data.preparation import Prepared, folds, prepare
    from netdsl.data.reading.sources import is_table, read_table
    from netdsl.data.reading.table import Split, Table
    from netdsl.data.scoring import scores, weigh_classes

__all__ = [
    "Coding",
    "Encoding",
    "Examples",
    "Prepared",
    "Split",
    "Table",
    "answers",
    "folds",
    "from_arrays",
    "from_rows",
    "is_table",
    "prepare",
    "read_table",
    "scores",
    "size_for_arrays",
    "to_csv",
    "unit_columns",
    "weigh_classes",
]

# Imported on first use, so that training on arrays does not load the table reader.
_HOMES = {
    "arrays": ["from_arrays", "size_for_arrays"],
    "encoding.coding": ["Coding"],
    "encoding.encoder": ["Encoding"],
    "examples": ["Examples"],
    "inline": ["answers", "from_rows"],
    "output": ["to_csv", "unit_columns"],
    "preparation": ["Prepared", "folds", "prepare"],
    "scoring": ["scores", "weigh_classes"],
    "reading.sources": ["is_table", "read_table"],
    "reading.table": ["Split", "Table"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
