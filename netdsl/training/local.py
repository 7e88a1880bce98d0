"""Learning by each link's own rule."""

from __future__ import annotations

from netdsl.training.epochs import Epochs
from netdsl.training.history import History
from netdsl.training.task import Task


def rules(task: Task) -> History:
    tensors = [tensor for tensor in task.tensors if tensor.rule is not None]
    if not tensors:
        raise task.fault("`rules` has nothing to train, since no link has a rule", "add one: `x -> y: rule=hebb`")
    once = all(tensor.stores for tensor in tensors)  # a second epoch would store each pattern twice
    return Epochs(task.with_defaults(epochs=1 if once else 100, batch=1), lambda job: job.descend(None)).run()
