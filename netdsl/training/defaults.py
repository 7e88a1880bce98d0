"""How to train when the user does not say."""

from __future__ import annotations

from dataclasses import replace

from netdsl.training.task import Task


def with_method(task: Task) -> Task:
    has_targets = task.examples is not None and task.examples.targets is not None
    ruled = [tensor.rule is not None for tensor in task.tensors]
    if any(ruled) and (all(ruled) or not has_targets):
        return replace(task, method="rules")
    count = len(task.examples) if task.examples is not None else 0
    stopping = {"patience": 50} if task.validation is not None else {}
    if count <= 32 and "batch" not in task.options:
        return replace(task, method="rprop").with_defaults(epochs=1000, rate=0.01, **stopping)
    return replace(task, method="adam").with_defaults(epochs=500, rate=0.003, batch=32, **stopping)
