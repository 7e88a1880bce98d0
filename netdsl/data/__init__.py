"""Tables, arrays and inline rows into examples, and outputs back into the user's labels and units.

A table from `netdsl.reading` passes through `splitting` and then `encoding`; `tabular` leads it, and
`preparation` is the way in. `series` knows the order of rows in time, which both splitting and encoding need.
"""

from netdsl.data.array_sizes import size_for_arrays
from netdsl.data.arrays import after_warmup, from_arrays
from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.encoder import Encoding
from netdsl.data.examples import Examples, with_learnt_joined
from netdsl.data.inline import answers, from_rows
from netdsl.data.output import to_csv, unit_columns
from netdsl.data.preparation import Prepared, folds, prepare, rows_by_part
from netdsl.data.reading_options import reading_options
from netdsl.data.scoring import scores
from netdsl.data.splitting.rule import with_validation_learnt
from netdsl.reading.sources import is_table, read_table
from netdsl.reading.table import Split, Table

__all__ = [
    "Coding",
    "Encoding",
    "Examples",
    "Prepared",
    "Split",
    "Table",
    "after_warmup",
    "answers",
    "folds",
    "from_arrays",
    "from_rows",
    "is_table",
    "prepare",
    "read_table",
    "reading_options",
    "rows_by_part",
    "scores",
    "size_for_arrays",
    "to_csv",
    "unit_columns",
    "with_learnt_joined",
    "with_validation_learnt",
]
