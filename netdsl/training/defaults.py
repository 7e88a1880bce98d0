"""Which method trains a network when the user names none."""

from __future__ import annotations

from dataclasses import replace

from netdsl.syntax.options import OPTIONS
from netdsl.training.default_adam import DefaultAdam, Sample
from netdsl.training.task import Task


def with_method(task: Task, sample: Sample | None = None) -> Task:
    """The first method that suits the network and takes every option given."""
    suited, options = _suited(task), [OPTIONS["train"][name] for name in task.options]
    method = next((each for each in suited if all(option.applies_to(each) for option in options)), None)
    if method is None:
        given = ", ".join(f"`{name}`" for name in task.options)
        raise task.fault(
            f"no method that suits this network and data takes {'all of ' * (len(task.options) > 1)}{given}",
            f"name the method, as in `train {suited[0]}`",
        )
    task = replace(task, method=method)
    if method != "adam" or task.examples is None or task.examples.targets is None or not len(task.examples):
        return task
    return DefaultAdam(task, task.examples, sample).completed_task()


def _suited(task: Task) -> list[str]:
    if task.has_python_loss:
        return ["evolve", "exhaustive"]
    wiring, ruled = task.machine.wiring, [tensor.rule is not None for tensor in task.tensors]
    has_targets = task.examples is not None and task.examples.targets is not None
    if any(ruled) and (all(ruled) or not has_targets):
        return ["rules"]
    if not has_targets:
        if any(all(wiring.layers[name].traits.chance for name in group.layers) for group in wiring.settles):
            return ["boltzmann"]
        if any(link.distance for link in wiring.links):
            return ["kmeans"]
    return ["adam", "rprop", "evolve", "exhaustive"]
