"""What a program is planned from: a network, and the shape of the examples that it will run on."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from netdsl.graph.wiring import Wiring
from netdsl.plan.feeding import ExampleBuffers, ExampleTraits
from netdsl.plan.fields import Weights
from netdsl.plan.forward import Forward


class Planner:
    """A wired network with its seed and precision, which together fix its forward pass."""

    wiring: Wiring
    seed: int
    dtype: np.dtype[Any]

    def forward(self, weights: Weights, rows: int = 1, steps: int = 1, **options: Any) -> Forward:
        precision = 1e-6 if self.dtype.itemsize == 4 else 1e-10
        return Forward(self.wiring, weights, rows, steps, precision=precision, seed=self.seed, **options)


class DataShape(Protocol):
    """What a program needs to know about its examples. Their values are bound when it runs."""

    traits: ExampleTraits
    count: int  # of rows, or of sequences
    divisible: bool  # whether the program must also serve any part of them

    @property
    def source(self) -> ExampleBuffers: ...

    @property
    def has_every_input(self) -> bool: ...
