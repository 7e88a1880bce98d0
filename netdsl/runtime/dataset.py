"""Examples checked against a network, so that no index in machine code can run past them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from netdsl.backends import Kernel
from netdsl.data.arrays import check_inputs
from netdsl.data.examples import Examples
from netdsl.errors import DataError
from netdsl.graph.wiring import Wiring
from netdsl.plan import ExampleBuffers, ExampleTraits

MOST_ROWS = 2**31 - 2**20


class Dataset:
    """A program for a dataset that is `divisible` also serves any part of it."""

    def __init__(self, wiring: Wiring, examples: Examples, targets: bool = True, divisible: bool = False) -> None:
        self.wiring, self.examples, self.rows, self.divisible = wiring, examples, len(examples.inputs), divisible
        self.targets = examples.targets if targets else None
        if self.rows > MOST_ROWS:
            raise DataError(f"{self.rows:,} rows are past the limit of {MOST_ROWS:,}", help="pass them in parts")
        for kind, array, layers in ("input", examples.inputs, wiring.inputs), ("target", self.targets, wiring.outputs):
            wanted = self.rows, sum(layer.size for layer in layers)
            if array is not None and array.shape != wanted:
                raise DataError(f"the {kind}s have shape {array.shape}", help=f"this network needs {wanted}")
        check_inputs(examples.inputs, wiring)
        lengths = examples.lengths
        if lengths is None and wiring.memory:
            lengths = np.ones(self.rows, np.int32)
        self.firsts = np.zeros(1, int) if lengths is None else np.cumsum([0, *lengths.tolist()])
        if lengths is not None and (self.firsts[-1] != self.rows or (lengths < 1).any()):
            raise DataError("the sequences' lengths do not fit their rows", help="give each sequence at least one step")
        self.count = self.rows if lengths is None else len(lengths)
        self.shares, gaps = examples.weights, False
        if self.shares is not None and self.shares.shape != (self.rows,):
            raise DataError(f"there are {self.shares.size:,} weights for {self.rows:,} rows", help="give one for each")
        if self.targets is not None and (gaps := bool(np.isnan(self.targets).any())):
            self.shares = ~np.isnan(self.targets).all(axis=1) * (1.0 if self.shares is None else self.shares)
        self.scored = self.rows if self.shares is None else int(np.count_nonzero(self.shares))
        longest, shortest = (0, 0) if lengths is None or not self.rows else (int(lengths.max()), int(lengths.min()))
        self.traits = ExampleTraits(
            self.targets is not None, gaps, self.shares is not None, longest, longest != shortest
        )

    @cached_property
    def source(self) -> ExampleBuffers:
        return ExampleBuffers(self.wiring, self.traits)

    @property
    def has_every_input(self) -> bool:
        return not np.isnan(self.examples.inputs).any()

    @property
    def outline(self) -> Hashable:
        """All that a program may be planned from. Examples with the same outline can take these ones' place."""
        return self.traits, self.count, bool(self.scored), self.divisible, self.has_every_input

    def bind_part(self, kernel: Kernel, chosen: NDArray[np.bool_]) -> None:
        Dataset(self.wiring, replace(self.examples, weights=self.shares).where(chosen)).bind(kernel, self.source)

    def bind(self, kernel: Kernel, source: ExampleBuffers | None = None) -> None:
        source = source or self.source
        kernel[source.count], kernel[source.scored] = self.count, max(1, self.scored)
        kernel[source.inputs], kernel[source.firsts] = self.examples.inputs, self.firsts
        for buffer, array in (source.targets, self.targets), (source.shares, self.shares):
            if array is not None:
                kernel[buffer] = array
