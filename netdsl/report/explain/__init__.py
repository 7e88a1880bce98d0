"""One forward and backward step, worked out in numbers."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from netdsl.data import Examples
from netdsl.errors import Error, TrainingError, suggest
from netdsl.formula import Expr
from netdsl.formula.evaluate import evaluate
from netdsl.graph.steps import Train
from netdsl.graph.wiring import Tensor, Wiring
from netdsl.model.state import ModelState
from netdsl.plan import require_differentiable
from netdsl.report.explain.document import Explanation, Section
from netdsl.report.explain.example import as_typed, example_of, require_small
from netdsl.report.explain.forward import ForwardLines
from netdsl.report.explain.learning import BackwardLines, LossLines, RuleLines
from netdsl.report.explain.maths import Quantity
from netdsl.report.explain.naming import Names
from netdsl.report.explain.recording import LearningStep, Recording
from netdsl.report.explain.workings import Workings
from netdsl.runtime import Machine, tracing
from netdsl.syntax.writer import write_name

__all__ = ["LIMIT", "OPTIONS", "Explanation", "explain"]

LIMIT = 2000  # links
OPTIONS = ("rate", "loss", "radius", "lattice", "neighbourhood")  # of `train`
MEANINGS = {
    "sigmoid": "sigmoid(x) is 1 / (1 + exp(-x)).",
    "draw": "draw(p) is 1 with probability p, and otherwise 0.",
    "surrogate": "surrogate(a, b) has the value of a, and the slope of b.",
    "log": "log is the natural logarithm.",
    **dict.fromkeys(("lt", "le", "eq", "ne"), "A comparison in square brackets is 1 if it holds, and otherwise 0."),
}


def explain(
    model: ModelState,
    input: Any = None,
    target: Any = None,
    *,
    data: Any = None,
    row: int | None = None,
    limit: int = LIMIT,
    digits: int = 6,
    sensitivities: bool = False,
    **options: Any,
) -> Explanation:
    """The model's weights do not change. `options` are those of `train` that bear on one step."""
    for word, number, most in ("limit", limit, 10**9), ("digits", digits, 15):
        if not isinstance(number, Integral) or not 1 <= number <= most:
            raise Error(f"`{word}` cannot be {number!r}", help=f"give a whole number from 1 to {most:,}")
    if (model.structure.unsized or model.structure.unsettled) and model.has_data:
        model = copy.deepcopy(model)
        model.rebuild(model.prepared().network)
    require_small(model.machine.wiring, 1, limit)
    examples, options = example_of(model, input, target, row, data), _settings(model, options)
    require_small(model.machine.wiring, len(examples.inputs), limit)
    if examples.targets is not None and np.isnan(examples.targets).all():
        examples = replace(examples, targets=None)
    values = {key: as_typed(array) for key, array in model.values().items()}
    machine = Machine(model.structure, model.seed, "float64", "numpy", values)
    whole = {name: replace(layer, dropout=0.0) for name, layer in machine.wiring.layers.items()}
    machine.wiring = replace(machine.wiring, layers=whole)

    tensors, left_out = _learners(machine, examples)
    update = LearningStep(machine, examples, options, tensors) if tensors else None
    recording = update if update and update.by_gradient else Recording(machine, examples, options, bool(update))
    workings, names = Workings(), Names(machine)
    forward = ForwardLines(workings, names, recording, model.encoding, _energies(machine, examples))
    forward.write()
    loss = LossLines(forward)
    if examples.targets is not None:
        loss.write()
    if update and update.by_gradient:
        backward = BackwardLines(loss, update, -1.0 if sensitivities else 1.0)
        backward.write()
        backward.changes()
    if update and update.by_rule:
        RuleLines(ForwardLines(workings, names, update, model.encoding, np.empty(0)), update).write()
    if update:
        _afterwards(forward, update, examples)
    sections = [section for section in workings.sections if section.lines or section.notes]
    notes = [*_preface(model, sections, digits), *_while_learning(model.machine.wiring, bool(update)), *left_out]
    if input is None:
        which = f"training example {row or 0}" if data is None else f"example {row or 0} of the data given"
        notes.insert(
            0, f"The input is {'the start of ' * bool(machine.wiring.memory and not machine.wiring.reversals)}{which}."
        )
    return Explanation(f"One step of {write_name(machine.wiring.name)}", [Section("Notes", notes), *sections], digits)


def _settings(model: ModelState, given: dict[str, Any]) -> dict[str, Any]:
    """A caller's options beat the spec's. Only `sgd` has a rate that means the same; a schedule gives its start."""
    for word in given:
        if word not in OPTIONS:
            raise Error(f"`explain` has no option `{word}`", help=suggest(word, OPTIONS))
    options: dict[str, Any] = {"rate": 0.1, "radius": 0}
    for step in model.structure.steps:
        if isinstance(step, Train):
            options |= {k: v for k, v in step.options.items() if k in OPTIONS and (k != "rate" or step.method == "sgd")}
    options |= model.structure.training(**given).options
    first = {
        k: float(evaluate(v, {"progress": 0.0})) for k, v in options.items() if k != "loss" and isinstance(v, Expr)
    }
    return options | first


def _learners(machine: Machine, examples: Examples) -> tuple[list[Tensor], list[str]]:
    """The tensors that this example can move, and why the others stay."""
    free = [tensor for tensor in machine.wiring.tensors if not tensor.frozen and tensor.count]
    reasons = ["Frozen weights do not change."] * any(tensor.frozen for tensor in machine.wiring.tensors)
    reasons += ["Training would then apply `keep_sign` and `bounds`."] * any(tensor.is_constrained for tensor in free)
    if examples.targets is None and any(layer.role == "visible" for layer in machine.wiring.inputs):
        ruled = any(tensor.rule for tensor in free)
        return [], ["This is recall. With the pattern as the target too, the step shows it being learned."] * ruled
    if examples.targets is None:
        tensors = [tensor for tensor in free if tensor.rule and not tensor.rule.names() & {"target", "correct"}]
        return tensors, reasons + ["With a target, more of the step can be shown."] * (tensors != free)
    try:
        require_differentiable(machine.wiring, [tensor for tensor in free if tensor.rule is None])
    except TrainingError as fault:
        reason = f"There is no backward pass: {fault.message.replace('`', '')}."
        return [tensor for tensor in free if tensor.rule], [*reasons, " ".join(reason.split())]
    return free, reasons


def _energies(machine: Machine, examples: Examples) -> Any:
    """After each sweep, for a memory that has an energy."""
    if len(machine.wiring.settles) != 1 or machine.is_random or len(examples.inputs) > 1:
        return np.empty(0)
    energy = tracing.trace(machine, examples).energy
    return np.empty(0) if energy is None else energy


def _afterwards(forward: ForwardLines, update: LearningStep, examples: Examples) -> None:
    machine, workings = update.machine, forward.workings
    for tensor, values in update.results.items():
        machine.write(tensor, values)
    after = Recording(machine, examples, update.options, training=True)
    workings.begin("After the step", "The same input, through the new weights.")
    for time in range(after.steps):
        for layer in machine.wiring.outputs:
            for unit in range(layer.size):
                label, value = forward.names.unit(layer, unit) + "′", after.value(layer.name, unit, time)
                workings.state(Quantity("", label, value, forward.when(time)))
    if examples.targets is not None:
        workings.state(Quantity("E′", "", after.loss))


def _while_learning(wiring: Wiring, learns: bool) -> Iterator[str]:
    layers = wiring.layers.values()
    if learns and (thinned := [write_name(layer.name) for layer in layers if layer.dropout]):
        yield f"This step is worked out without dropout. In training, some units of {', '.join(thinned)} would be 0."
    if any("training" in layer.formula.names() for layer in layers if layer.formula):
        yield "This step learns, so training is 1." if learns else "Nothing is learnt here, so training is 0."


def _preface(model: ModelState, sections: list[Section], digits: int) -> Iterator[str]:
    wiring = model.machine.wiring
    yield "w(a→b) is the weight from unit a to unit b, b(u) is the bias of unit u, and net(u) is its net input."
    formulas = [line.formula for section in sections for line in section.lines if line.formula]
    nodes = [node for formula in formulas for node in formula.walk()]
    ops = {part.op for part in formulas} | {arg.op for node in nodes for arg in node.args[node.op == "where" :]}
    if any(node.op == "leaf" and node.value.index for node in nodes):
        yield "A weight or a bias that units share is named by its link or layer, and then its place in that array."
    yield from dict.fromkeys(meaning for op, meaning in MEANINGS.items() if op in ops)
    if any(
        isinstance(it, Tensor) for layer in wiring.layers.values() if layer.formula for it in layer.formula.leaves()
    ):
        yield "θ(u) is a value in the formula of unit u that can be learned."
    if wiring.memory:
        yield "Time counts from t=0. Before that, each unit has its starting value."
    if wiring.reversals:
        yield "A reversed layer needs every step of what it reads, so the forward pass goes through time in rounds."
    if any(part.any() for part in (model.encoding.scaling("target")[0], model.encoding.scaling("target")[1] - 1)):
        yield "Outputs and targets are in the scaled units that the network learns in."
    if model.needs_training:
        yield f"Weights that the spec does not give are the untrained ones of seed {model.seed}."
    yield f"Numbers are shown to {digits} decimals but worked out in full, so a last digit may seem to be off."
