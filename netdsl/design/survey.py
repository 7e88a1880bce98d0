"""What `auto` knows of a table: its usual encoding, and its training rows."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from netdsl.data.encoding.encoder import Encoding
from netdsl.data.preparation import source_of
from netdsl.data.tabular import Tabular
from netdsl.errors import DataError, SpecError, suggest
from netdsl.graph import Network
from netdsl.graph.steps import Data
from netdsl.syntax.options import Option
from netdsl.syntax.options.kinds import COUNT, INDEX, NOT_NEGATIVE, several, table
from netdsl.syntax.writer import quote

SETTINGS = table(
    Option("members", COUNT, None, "the networks in the ensemble"),
    Option("width", COUNT, None, "the units in each hidden layer"),
    Option("bins", INDEX, None, "the bins in the embedding of each number, or 0 for no embedding"),
    Option("dropout", NOT_NEGATIVE, None, "the dropout of the hidden layers"),
    Option("lags", several(INDEX), None, "the delays at which a series is read"),
)


class Survey:
    """The table as it would be prepared for `_-_`. A design may look at its training rows, and at no others."""

    def __init__(self, network: Network, step: Data, source: Any, seed: int) -> None:
        if step.options.get("characters") or step.rows and source is None:
            raise DataError("`auto` needs a table", step.span, "give a file or a data frame, or write a network")
        if step.options.get("task", "") in (None, "none", "reconstruction"):
            raise DataError("`auto` needs a target to predict", step.span, "name it with `target=`")
        self.network = network
        with warnings.catch_warnings(action="ignore"):  # they are given when the designed network meets the table
            self.tabular = tabular = Tabular(network, step, source_of(step, source), seed)
            self.split = (None if "split" in step.options else tabular.table.split) or tabular.splitter.split()
            self.fitter = tabular.fitter(self.split)
            fitted = tabular.fitted(self.split)
        self.table, self.options, self.encoding = tabular.table, step.options, Encoding.of(fitted)
        self.activation = str(fitted.layers["y"].options["activation"].value)
        self.outputs = self.encoding.interface.outputs[0].units
        for target in self.encoding.targets:
            if target.coding == "number" and not np.ptp(self.known(target.name)):
                remedy = "there is nothing to learn: check the `target=`"
                raise DataError(f"target `{target.name}` has the same value in every training row", step.span, remedy)

    def known(self, name: str) -> Any:
        """A column's numbers in the training rows, less the missing ones."""
        values = self.table.numbers(name, self.split.train)
        return values[~np.isnan(values)]

    def settings(self, **defaults: Any) -> list[Any]:
        """The values, in the same order, with any that the user's `let` statements give in their place."""
        scope = self.network.scope
        for name in scope.lets.keys() & SETTINGS.keys() - defaults.keys():
            raise SpecError(f"`{name}` does not apply to this kind of data", help=suggest(name, defaults))
        return [
            scope.option(SETTINGS[name], scope.lets[name]) if name in scope.lets else default
            for name, default in defaults.items()
        ]


def columns(names: Iterable[str]) -> str:
    """As the option of an input layer."""
    return f"columns=[{', '.join(map(quote, names))}]"
