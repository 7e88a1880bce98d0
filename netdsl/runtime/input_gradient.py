"""How the outputs change with the inputs."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.plan.input_gradient import InputGradient
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.runners import Runner
from netdsl.runtime.store import WeightStore


class InputDifferentiator(Runner):
    def __init__(self, machine: WeightStore, rows: int, longest: int) -> None:
        super().__init__(machine)
        self.program = InputGradient(machine, self.weights, rows, longest)
        self.load(self.program.body)

    def __call__(self, data: Dataset, draw: int) -> NDArray[Any]:
        kernel, program = self.kernel, self.program
        slopes = np.empty((data.rows + 1, program.slopes.shape[1]), self.machine.dtype)  # padding writes the last row
        kernel[program.slopes], kernel[program.spare], kernel[program.draw] = slopes, data.rows, draw
        self.run_over(data, program.source)
        return slopes[:-1]
