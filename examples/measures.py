"""What an application is given, and what it gives back."""

import operator
import os
import statistics
from argparse import ArgumentParser
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import netdsl

EXAMPLES = Path(__file__).parent
SPECS = EXAMPLES.parent / "specs"
COMPARISONS = {">": operator.gt, "≥": operator.ge, "<": operator.lt, "≤": operator.le, "=": operator.eq}


class MissingData(netdsl.DataError):
    """A data set that may not be shipped is not in the user's folder."""


@dataclass(frozen=True)
class Setting:
    data: Path | None = None  # the folder of data sets that may not be shipped
    quick: bool = False  # fewer runs and epochs, for the tests

    def file(self, name: str, source: str) -> Path:
        """A file of the data folder. `source` says where to get it."""
        if self.data is None or not (self.data / name).exists():
            problem = f"`{name}` is not in `{self.data}`" if self.data else f"`{name}` needs a data folder"
            raise MissingData(problem, help=f"get it from {source}, and name its folder with `--data`")
        return self.data / name

    def seeds(self, runs: int, quick: int = 1) -> range:
        return range(quick if self.quick else runs)


def add_data_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        metavar="FOLDER",
        type=Path,
        default=os.environ.get("NETDSL_TEST_DATA") or None,
        help="the data sets that may not be shipped; NETDSL_TEST_DATA unless told",
    )


def written(value: float, spread: float | None, form: str) -> str:
    return format(value, form) + ("" if spread is None else f" ± {spread:{form}}")


@dataclass(frozen=True)
class Row:
    """One figure of netdsl's, beside the published one."""

    measure: str
    value: float
    form: str = ".1%"  # how to write the value and the spread
    spread: float | None = None  # the standard deviation over runs
    published: str = ""
    bar: tuple[str, float] | None = None  # such as ("≥", 0.9): what the tests ask of the figure
    method: str = ""
    table: str = ""  # the heading of a further table, if the row is not in the section's first
    more: dict[str, str] = field(default_factory=dict)  # further cells, by their headings

    @classmethod
    def mean(cls, measure: str, runs: Iterable[float], form: str = ".1%", **rest: Any) -> "Row":
        values = [float(value) for value in runs]
        spread = statistics.stdev(values) if len(values) > 1 else None
        return cls(measure, statistics.fmean(values), form, spread, **rest)

    @property
    def met(self) -> bool:
        return self.bar is None or bool(COMPARISONS[self.bar[0]](self.value, self.bar[1]))

    def cells(self) -> dict[str, str]:
        return {
            "measure": self.measure,
            "published": self.published,
            "netdsl": written(self.value, self.spread, self.form),
            **self.more,
            "method": self.method,
        }
