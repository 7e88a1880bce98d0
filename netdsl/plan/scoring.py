"""The program that finds the mean loss over some examples, and its gradient."""

from __future__ import annotations

from netdsl.formula import Expr
from netdsl.graph.wiring import Tensor
from netdsl.ir import HALT, Block, Buffer, put
from netdsl.plan.fields import Weights
from netdsl.plan.passes import Learning, Measure
from netdsl.plan.planner import DataShape, Planner


class MeanLoss:
    """`body` fills `loss` and, if a gradient is wanted, a buffer in `means` for each trainable tensor."""

    def __init__(
        self, planner: Planner, weights: Weights, data: DataShape, loss: Expr | None, with_gradient: bool
    ) -> None:
        self.source, self.loss, self.draw = data.source, Buffer("loss"), Buffer("draw", integer=True)
        result, draw = self.loss[()], self.draw[()]
        self.means = {t: buffer.like("gradient") for t, buffer in weights.items() if with_gradient and not t.frozen}
        if not with_gradient:
            self.body = Measure(planner, weights, data, draw).mean_loss(result, loss, HALT)
            return
        learning = Learning(planner, weights, data, self.means, options={"loss": loss}, draw=draw)

        def keep(tensor: Tensor) -> Block:
            at = self.means[tensor].axes()
            return [put(self.means[tensor][at], learning.mean(tensor, at))]

        self.body = learning.epoch(keep, result, stop=HALT)
