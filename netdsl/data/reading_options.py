"""What a `data` statement and a model's stored columns tell the table reader."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from netdsl.graph.steps import Column
from netdsl.reading.cells import GAP_WORDS
from netdsl.reading.notation import is_written_number
from netdsl.reading.table import listed
from netdsl.syntax.options.data import LAYOUT


def reading_options(options: Mapping[str, Any], columns: Iterable[Column] = ()) -> dict[str, Any]:
    """The arguments of `read_table` that follow from the options of `data` and from a model's `column` statements."""

    def named(*keys: str) -> list[Any]:
        return [item for key in keys for item in listed(options.get(key))]

    columns = list(columns)
    classes = ["target"] if options.get("task") == "classification" else []
    return {key: options[key] for key in LAYOUT if key in options} | {
        "known": [*map(str, named("target", "inputs", "ignore")), *(column.name for column in columns)],
        "spelled": named("categorical", "group", "sequence", "keep", *classes)
        + [c.name for c in columns if _is_spelled(c)],
        "numeric": [] if columns else named("numeric"),
    }


def _is_spelled(column: Column) -> bool:
    """Whether a number's value is not enough to read this column by, as it is not for `1.10` or `1.097`."""
    words = [label for label in listed(column.options.get("categories")) if isinstance(label, str)]
    if any(word in GAP_WORDS or is_written_number(word) for word in words):
        return True
    return column.options.get("role") == "sequence" or str(column.options.get("notation", "")).startswith(("1.", "1,"))
