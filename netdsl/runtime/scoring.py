"""The mean loss over some examples, and its gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from netdsl.formula import Expr
from netdsl.graph.wiring import Tensor
from netdsl.ir import HALT, Block, Buffer, put
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.passes import Learning, Measure
from netdsl.runtime.runners import Runner
from netdsl.runtime.vector import Vector

if TYPE_CHECKING:
    from netdsl.runtime.machine import Machine


class Scorer(Runner):
    """Serves any examples with the traits of those that it was made for; for a gradient, as many of them too."""

    def __init__(self, machine: Machine, data: Dataset, loss: Expr | None, with_gradient: bool) -> None:
        super().__init__(machine)
        self.source, self.loss, self.draw = data.source, Buffer("loss"), Buffer("draw", integer=True)
        weights, result, draw = self.weights, self.loss[()], self.draw[()]
        self.means = {t: buffer.like("gradient") for t, buffer in weights.items() if with_gradient and not t.frozen}
        if not with_gradient:
            self.load(Measure(machine, weights, data, draw).mean_loss(result, loss, HALT))
            return
        learning = Learning(machine, weights, data, self.means, options={"loss": loss}, draw=draw)

        def keep(tensor: Tensor) -> Block:
            at = self.means[tensor].axes()
            return [put(self.means[tensor][at], learning.mean(tensor, at))]

        self.load(learning.epoch(keep, result, stop=HALT))

    def __call__(self, data: Dataset) -> tuple[float, NDArray[Any]]:
        self.kernel[self.draw] = self.machine.draw()
        self.run_over(data, self.source)
        gradient = Vector(self.means, self.machine.dtype)
        for tensor, buffer in self.means.items():
            gradient.write(tensor, self.kernel[buffer].reshape(tensor.shape))
        return float(self.kernel[self.loss]), gradient.values
