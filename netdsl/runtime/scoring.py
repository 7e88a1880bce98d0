"""The mean loss over some examples, and its gradient."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from netdsl.formula import Expr
from netdsl.plan.scoring import MeanLoss
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.runners import Runner
from netdsl.runtime.store import WeightStore
from netdsl.runtime.vector import Vector


class Scorer(Runner):
    """Serves any examples with the traits of those that it was made for; for a gradient, as many of them too."""

    def __init__(self, machine: WeightStore, data: Dataset, loss: Expr | None, with_gradient: bool) -> None:
        super().__init__(machine, with_gradient)
        self.with_gradient = with_gradient
        self.program = MeanLoss(machine, self.weights, data, loss, with_gradient)
        self.load(self.program.body)

    def __call__(self, data: Dataset) -> tuple[float, NDArray[Any]]:
        self.kernel[self.program.draw] = self.machine.draw(self.with_gradient)
        self.run_over(data, self.program.source)
        gradient = Vector(self.program.means, self.machine.dtype)
        for tensor, buffer in self.program.means.items():
            gradient.write(tensor, self.kernel[buffer].reshape(tensor.shape))
        return float(self.kernel[self.program.loss]), gradient.values
