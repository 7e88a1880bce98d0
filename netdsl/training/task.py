"""One `train` statement, with everything that it acts on."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netdsl.data import Examples
from netdsl.errors import Span, TrainingError, suggest
from netdsl.graph.initial import initial_values
from netdsl.graph.wiring import Layer, Tensor, Wiring
from netdsl.plan.losses import tensors_of
from netdsl.runtime import Machine
from netdsl.syntax.writer import write_name
from netdsl.training.history import History
from netdsl.training.steering import Steer


@dataclass(frozen=True)
class Task:
    machine: Machine
    method: str  # empty until the defaults have chosen one
    options: dict[str, Any]
    examples: Examples | None = None
    validation: Examples | None = None
    watch: Callable[[History, int], None] | None = None  # gets the history so far, and the most epochs
    checkpoint: Callable[[], None] | None = None  # saves the machine, which then holds all of training's state
    span: Span | None = None
    before_refit: Callable[[], None] | None = None  # called just before the model learns its validation rows
    must_improve: bool = False  # keep the model's weights unless held-out rows show that the new ones are better
    steer: Steer | None = None

    def with_defaults(self, **defaults: Any) -> Task:
        return replace(self, options=defaults | self.options)

    def fault(self, message: str, remedy: str) -> TrainingError:
        return TrainingError(message, self.span, remedy)

    @property
    def has_python_loss(self) -> bool:
        return callable(self.options.get("loss"))

    @property
    def is_validated(self) -> bool:
        targets = None if self.validation is None else self.validation.targets
        return targets is not None and not self.has_python_loss and not np.isnan(targets).all()

    def require_examples(self, targets: bool = False) -> Examples:
        examples = self.examples
        if examples is None or not len(examples):
            raise self.fault(f"`{self.method}` needs examples", "add a `data` statement, or pass data")
        if targets and (examples.targets is None or np.isnan(examples.targets).all()):
            remedy = "name them with `target=`, or write rows as `1 0 -> 1`"
            raise self.fault(f"`{self.method}` needs targets, and the data has none", remedy)
        return examples

    def refuse_constraints(self, tensors: Iterable[Tensor | None]) -> None:
        """For a method that works these weights out from the examples, and so takes no steps that could be limited."""
        for tensor in tensors:
            if tensor and tensor.is_constrained:
                option = "keep_sign" if tensor.keep_sign else "bounds"
                raise self.fault(
                    f"`{self.method}` sets the weights `{tensor.key}` outright, so `{option}` has no meaning for it",
                    f"leave `{option}` out until after this training, or train with a gradient, a search or `rules`",
                )

    def require_formula_loss(self) -> None:
        if self.has_python_loss:
            raise self.fault(
                f"`{self.method}` cannot use a Python function as its loss, since that has no gradient",
                "train with `evolve`, `reinforce`, `alopex` or `exhaustive`, or declare the loss as a formula",
            )

    def require_no_noise(self, layers: Iterable[Layer]) -> None:
        for layer in layers:
            if layer.is_noisy_in_training:
                cause, remedy = "draws", "leave them out"
                if layer.dropout:
                    cause, remedy = "dropout", f"turn it off first, with `set {write_name(layer.name)}: dropout=0`"
                message = f"`{self.method}` cannot average over the {cause} of `{layer.name}` while it learns"
                raise self.fault(message, f"{remedy}, or train with `adam`")

    @property
    def tensors(self) -> list[Tensor]:
        """The tensors that training may change."""
        wiring, only = self.machine.wiring, self.options.get("only")
        for name in only or ():
            if name not in wiring.layers:
                raise self.fault(f"`only` names `{name}`, which is not a layer", suggest(name, wiring.layers))
        chosen = {tensor for name in only or wiring.layers for tensor in tensors_of(wiring, wiring.layers[name])}
        return [tensor for tensor in wiring.tensors if tensor in chosen and not tensor.frozen and tensor.count]

    @property
    def hidden_biases(self) -> dict[Tensor, float]:
        """The hidden layers' biases that may change and that the spec does not give, each with its layer's fan-in."""
        wiring, tensors = self.machine.wiring, self.tensors
        hidden = [layer for layer in wiring.layers.values() if layer.role == "hidden" and layer.bias in tensors]
        unstated = [it for it in hidden if it.bias and it.bias.given is None and it.bias.init[0] == "constant"]
        return {it.bias: fan_in(wiring, it) for it in unstated if it.bias and it.bias.rate}


def is_untrained(machine: Machine, tensors: Iterable[Tensor | None]) -> bool:
    """Whether these still hold the values that were drawn for them, and so nothing that is worth keeping."""
    return all(
        tensor.given is None
        and np.array_equal(machine.read(tensor), initial_values(tensor, machine.seed).astype(machine.dtype))
        for tensor in tensors
        if tensor
    )


def fan_in(wiring: Wiring, layer: Layer) -> float:
    """The mean number of weights that lead into one of a layer's units, with its bias."""
    links = [(link, link.tensor.mask) for link in wiring.incoming(layer.name) if link.tensor]
    return 1 + sum(link.connections * (1 if mask is None else float(mask.mean())) for link, mask in links) / layer.size


Method = Callable[[Task], History]
