"""What a model remembers of its training."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

from netdsl.syntax.values import plain
from netdsl.syntax.writer import write_value
from netdsl.training.history import History

PYTHON_LOSS = "<python>"  # stands in a history for a function, which can be neither saved nor pickled


@dataclass
class Record:
    histories: list[History] = field(default_factory=list)  # one for each `train` that has run
    choices: list[str] = field(default_factory=list)  # what was chosen for the user about the data, as sentences
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)  # of `train`, `validation` and `test`
    calibration: dict[str, Any] = field(default_factory=dict)  # errors on held-out rows, for `intervals`
    ranges: list[tuple[str, float, float]] = field(default_factory=list)  # of each numeric input, over training
    marks: list[int] = field(default_factory=list)  # hashes of a few training rows, to know their table again

    def to_plain(self) -> dict[str, Any]:
        """As a model file holds it: nested lists and dicts of plain values and arrays."""
        return vars(self) | {"histories": [vars(run) | {"options": plain_options(run)} for run in self.histories]}

    @classmethod
    def from_plain(cls, stored: dict[str, Any]) -> Record:
        known = [each.name for each in fields(History)]
        runs = [History(**{name: run[name] for name in known if name in run}) for run in stored.get("histories", [])]
        ranges = [(name, float(low), float(high)) for name, low, high in stored.get("ranges", [])]
        choices, scores = list(stored.get("choices", [])), dict(stored.get("scores", {}))
        return cls(
            runs, choices, scores, dict(stored.get("calibration", {})), ranges, list(map(int, stored.get("marks", [])))
        )


def written_options(history: History) -> dict[str, str]:
    """As a spec would state them."""

    def written(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(written, value))}]"
        return value if isinstance(value, str) else write_value(value)

    return {name: written(value) for name, value in plain_options(history).items()}


def plain_options(history: History) -> dict[str, Any]:
    """Formulas and calls become the text that means the same to `fit`."""

    def spelt(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(spelt, value))
        return value if isinstance(value, str | int | float | None) else write_value(value)

    return {name: spelt(plain(it)) for name, it in history.options.items()}
