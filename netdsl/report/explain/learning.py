"""The loss, the deltas and the changes of the weights, in lines.

Each formula is the chain rule on the lines of the forward pass. The results beside them are the engine's own.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from netdsl.formula import Expr, call, const, derivative, name, rewrite, substitute
from netdsl.graph.wiring import Layer, Tensor
from netdsl.plan.losses import KNOWN, loss_of, over_known_units, tensors_of
from netdsl.report.explain.forward import ForwardLines
from netdsl.report.explain.maths import Quantity, tidied, total, value_of
from netdsl.report.explain.naming import Connection
from netdsl.report.explain.recording import LearningStep
from netdsl.report.explain.spelling import Spelling, position
from netdsl.report.explain.workings import Step
from netdsl.syntax.definitions import built_in_help, built_in_names
from netdsl.syntax.writer import write_name

POST, TARGET, ERROR, CROSS_ENTROPY = map(name, ("post", "target", "error", "cross_entropy"))
Blame = dict[Quantity, list[Expr]]  # the terms of each quantity's −∂E/∂quantity


class LossLines:
    """`direct` gathers the slope of the loss itself on each quantity."""

    def __init__(self, forward: ForwardLines) -> None:
        self.forward, self.workings, self.recording = forward, forward.workings, forward.recording
        self.direct: Blame = defaultdict(list)

    def write(self) -> None:
        forward, recording = self.forward, self.recording
        losses = {
            layer: loss_of(layer, forward.wiring, recording.options.get("loss")) for layer in forward.wiring.outputs
        }
        penalties = forward.wiring.penalties if recording.training else []
        note = f"The loss E is {' plus '.join(dict.fromkeys(map(_described, losses.values())))}."
        self.workings.begin("Loss", note + " Each penalty is added to it at every step." * bool(penalties))
        each = []
        for time in range(recording.steps):
            terms = [term for layer, loss in losses.items() for term in self._terms(layer, loss, time)]
            for penalty in (forward.value(layer.name, 0, time) for layer in penalties):
                terms.append(penalty.symbol)
                self.direct[penalty].append(const(-1.0))
            if terms and recording.scored > 1:
                terms = [
                    self.workings.state(Quantity("E", "", value_of(total(terms)), forward.when(time)), total(terms))
                ]
            each += terms
        self.workings.state(Quantity("E", "", recording.loss), total(each) / recording.scored)

    def target(self, layer: Layer, unit: int, time: int) -> Quantity:
        value = float(self.recording.array(self.recording.forward.targets[layer.name].buffer)[time, unit])
        return Quantity("target", self.forward.names.unit(layer, unit), value, self.forward.when(time))

    def _terms(self, layer: Layer, loss: Expr, time: int) -> list[Expr]:
        forward, when = self.forward, self.forward.when(time)
        targets = [self.target(layer, unit, time) for unit in range(layer.size)]
        if not (units := [unit for unit, target in enumerate(targets) if not math.isnan(target.value)]):
            return []
        posts = [forward.value(layer.name, unit, time) for unit in range(layer.size)]
        formula = rewrite(loss, {POST - TARGET: -ERROR, TARGET - POST: ERROR}.get)
        if formula.op in ("sum", "mean"):
            formula = formula.args[0] * (1.0 if formula.op == "sum" else 1 / layer.size)
        if len(units) < layer.size:
            formula = over_known_units(formula)
        errors: dict[int, Quantity] = {}
        for unit in units:
            forward.given(targets[unit], forward.output_codings[layer.name, unit])
            if "error" in formula.names():
                gap = targets[unit].symbol - posts[unit].symbol
                errors[unit] = self.workings.state(Quantity("e", posts[unit].of, value_of(gap), when), gap).value
        if share := self._share_of_cross_entropy(layer, formula):
            mass = sum(targets[unit].value for unit in units) if layer.traits.is_distribution else 1.0
            for unit in range(layer.size) if layer.traits.is_distribution else units:
                gap = (targets[unit].symbol if unit in units else 0.0) - round(mass, 12) * posts[unit].symbol
                self.direct[forward.nets[layer.name, unit, time]].append(share * gap)
        surprise = -TARGET * call("log", POST)
        surprise -= 0.0 if layer.traits.is_distribution else (1.0 - TARGET) * call("log", 1.0 - POST)
        formula = substitute(formula, {"cross_entropy": surprise})

        def bind(node: Expr, unit: int) -> Expr:
            if node == KNOWN:
                return const(float(unit in units))
            sources = {"post": posts, "target": targets, "error": errors}[node.value]
            return sources[unit].symbol if unit in units or node == POST else const(0.0)  # type: ignore[index]

        self.workings.steps += [Step(error, [], stated=[(posts[unit], const(-1.0))]) for unit, error in errors.items()]
        spelling = Spelling(self.workings, layer, f"loss of {write_name(layer.name)}", when, bind)
        terms = [spelling.for_unit(formula, unit) for unit in (units if spelling.shape(formula) else [0])]
        for used, slope in Step(Quantity("E", "", 0.0), [*terms, const(0.0)]).slopes() if not share else ():
            self.direct[used].append(tidied(-slope))
        return terms

    def _share_of_cross_entropy(self, layer: Layer, formula: Expr) -> float:
        """With softmax or sigmoid, the slopes of cross-entropy and of the activation cancel to target − output."""
        slope = derivative(formula, CROSS_ENTROPY)
        is_logistic = layer.traits.is_logistic and layer.traits.formula == layer.formula
        paired = (layer.formula == call("softmax", name("net")) or is_logistic) and not np.any(layer.off)
        settles = any(layer.name in each.group.layers for each in self.recording.forward.settlings)
        alone = formula.names() == {"cross_entropy"} and slope.op == "const"
        return float(slope.value) if paired and alone and not settles else 0.0


def _described(loss: Expr) -> str:
    return f"{loss}, {built_in_help(str(loss))}" if str(loss) in built_in_names("loss") else str(loss)


class BackwardLines:
    """With `sign` −1 the lines are of sensitivities, ∂E/∂net, in place of deltas."""

    def __init__(self, loss: LossLines, update: LearningStep, sign: float) -> None:
        self.workings, self.names, self.update, self.sign = loss.workings, loss.forward.names, update, sign
        self.blame: Blame = defaultdict(list, {used: [sign * t for t in terms] for used, terms in loss.direct.items()})
        self.weights = {it for (tensor, _), it in self.names.weights.items() if tensor in update.by_gradient}

    def write(self) -> None:
        slopes, active = {step: step.slopes() for step in self.workings.steps}, set(self.weights)
        for step, pairs in slopes.items():  # a delta is of use only where some weight that learns lies behind it
            slopes[step] = [pair for pair in pairs if pair[0] in active]
            active |= {step.quantity} if slopes[step] else set()
        self.workings.begin("Backward pass", *self._notes())
        for step in _backwards(self.workings.steps, slopes):
            quantity = step.quantity
            if not (slopes[step] and (terms := self.blame[quantity])):
                continue
            # A unit's activation, and its error, go into the line of its delta, as in a textbook.
            carried = total(terms)
            if quantity.kind != "e" and [used for used, _ in slopes[step]] != [step.net]:
                kind = (
                    ("δ" if self.sign > 0 else "s")
                    if quantity.kind == "net" or not (quantity.kind or step.net)
                    else "ε"
                )
                of = quantity.of if quantity.kind in ("", "net") else f"{quantity.kind} of {quantity.of}"
                value = value_of(carried) if step.gradient is None else -self.sign * step.gradient
                note = "it goes back only to what was chosen" if quantity.kind in ("max", "min") else ""
                carried = self.workings.state(Quantity(kind, of, value, quantity.when), carried, note)
            for used, slope in slopes[step]:
                self.blame[used].append(tidied(carried * slope if used in self.weights else slope * carried))
        if any(line.quantity.kind == "ε" for line in self.workings.sections[-1].lines):
            self.workings.sections[-1].notes.append("ε is the same kind of slope, for a value that is not a net input.")

    def _notes(self) -> Iterator[str]:
        symbol, meaning = (
            ("δ", "-∂E/∂net: how fast the loss falls") if self.sign > 0 else ("s", "∂E/∂net: how fast the loss rises")
        )
        yield (
            f"A unit's {symbol} is {meaning} as its net input rises. It is the slope of the unit's activation, "
            "times what comes back to the unit: from the loss if it is an output, "
            f"and weight · {symbol} from each unit that it feeds."
        )
        layers = self.names.wiring.layers.values()
        if any(layer.formula and not layer.activation for layer in layers):
            yield f"A formula layer has no net input, so its {symbol} is for its value."
        if any(used.kind == "net" for used in self.blame):
            yield "Cross-entropy's slope cancels that of a softmax or a sigmoid, and leaves only their difference."
        if self.update.scored > 1:
            yield "Here E is the sum of the steps' losses; the changes of the weights divide by their number."

    def changes(self) -> None:
        update, rate = self.update, Quantity("rate", "", self.update.options["rate"]).symbol
        shared = any(len(self.blame[weight]) > 1 for weight in self.weights)
        notes = f"This is plain gradient descent, at a rate of {rate.value.value:g}."
        notes += " A weight that is used more than once adds up its uses." * shared
        self.workings.begin("Weight changes", notes + " A prime marks the new value.")
        for (tensor, place), weight in self.names.weights.items():
            if weight in self.weights:
                terms, factor = self.blame[weight], self.sign * tensor.rate * rate
                formula = tidied(factor * total(terms) / update.scored) if terms else None
                _move(self, update, tensor, place, formula, "" if terms else "no gradient reaches it")


def _backwards(steps: list[Step], slopes: dict[Step, list[tuple[Quantity, Expr]]]) -> list[Step]:
    """Last to first, but with a run of units that do not feed one another in its own order, which is easier to read."""
    runs: list[list[Step]] = []
    made: set[Quantity] = set()
    for step in steps:
        feeds = any(used in made and used is not step.net for used, _ in slopes[step])
        if not runs or feeds or _family(step) != _family(runs[-1][-1]):
            runs.append([])
            made.clear()
        runs[-1].append(step)
        made.add(step.quantity)
    return [step for run in reversed(runs) for step in sorted(run, key=lambda step: step.quantity.kind == "net")]


def _family(step: Step) -> tuple[str, str]:
    return step.quantity.of.rpartition("[")[0] or step.quantity.of, step.quantity.when


class RuleLines:
    """`forward` reads the update's own pass, in which visible units are held at the pattern."""

    def __init__(self, forward: ForwardLines, update: LearningStep) -> None:
        self.forward, self.update, self.workings, self.names = forward, update, forward.workings, forward.names
        self.loss = LossLines(forward)
        self._spellings: dict[tuple[Layer, int, bool], Spelling] = {}

    def write(self) -> None:
        update, wiring = self.update, self.names.wiring
        rules = [tensor.rule for tensor in update.by_rule if tensor.rule]
        notes = [f"Each weight changes by its link's rule: {'; '.join(dict.fromkeys(map(str, rules)))}."]
        notes += ["A prime marks the new value."]
        if update.forward.hold and any(layer.role == "visible" for layer in wiring.inputs):
            notes.append("While it learns, the network's visible units are held at the input.")
        if any(tensor.symmetric for tensor in update.by_rule):
            notes.append("A symmetric weight takes the mean of its two directions.")
        if any("near" in rule.names() for rule in rules):
            notes.append(f"near is a unit's closeness to the winner, at a radius of {update.options['radius']:g}.")
        if any("progress" in rule.names() for rule in rules):
            notes.append("A schedule has its first value.")
        self.workings.begin("Weight changes by local rules", " ".join(notes))
        shares = update.data.shares
        times = [time for time in range(update.steps) if shares is None or shares[time]]
        for tensor, place in self.names.weights:
            if tensor in update.by_rule:
                terms = [term for time in times for term in self._terms(tensor, place, time)]
                count = update.scored * (2 if tensor.symmetric else 1)  # the mean of the two directions
                _move(self, update, tensor, place, tidied(tensor.rate * total(terms) / count), "")

    def _terms(self, tensor: Tensor, place: int, time: int) -> Iterator[Expr]:
        assert tensor.rule is not None
        forward, wiring, weight = self.forward, self.names.wiring, self.names.weights[tensor, place].symbol
        uses: list[tuple[Layer, int, Connection | None]] = [
            (wiring.layers[c.link.target.layer], c.target, c)
            for c in self.names.uses.get((tensor, place), ())
            if not c.link.tied and forward.is_chosen(c, time)
        ]
        if (tensor, place) not in self.names.uses:
            layer = next(layer for layer in wiring.layers.values() if tensor in tensors_of(wiring, layer))
            indices = enumerate(np.ndindex(layer.shape))
            uses = [(layer, unit, None) for unit, index in indices if position(index, tensor.shape) == place]
        for layer, unit, c in uses:
            held = tensor.stores and layer in wiring.outputs and self.update.data.traits.targets
            if (held or "target" in tensor.rule.names()) and math.isnan(self.loss.target(layer, unit, time).value):
                continue
            yield tidied(substitute(self._spelt(tensor.rule, layer, unit, c, time, held), {"w": weight}))

    def _spelt(self, rule: Expr, layer: Layer, unit: int, c: Connection | None, time: int, held: bool) -> Expr:
        """A rule, or a part of one, for a connection or a bias at one step. A trace becomes the sum that it is."""
        forward, pre, traces = self.forward, const(1.0), dict[str, Expr]()

        def summed(node: Expr) -> Expr | None:
            if node.op != "trace":
                return None
            trace = const(0.0)
            for earlier in range(time):
                value, tau = (self._spelt(part, layer, unit, c, earlier, held) for part in node.args)
                trace = call("exp", -1.0 / tau) * (trace + value)
            traces[word := f"trace {len(traces)}"] = trace
            return name(word)

        if c and c.choice is None:
            pre = c.factor * forward.value(c.link.source.layer, c.source, time - c.delay).symbol
        if (layer, time, held) not in self._spellings:
            bind = forward.binding(time, partial(self._named, layer, time, held))
            spelling = Spelling(self.workings, layer, f"rule of {write_name(layer.name)}", forward.when(time), bind)
            self._spellings[layer, time, held] = spelling
        formula = self._spellings[layer, time, held].for_unit(rewrite(rule, summed), unit)
        return substitute(formula, {"pre": pre, **traces})

    def _named(self, layer: Layer, time: int, held: bool, word: str, unit: int) -> Expr:
        forward, update = self.forward, self.update
        if word in ("w", "pre", "progress") or word.startswith("trace "):
            return const(0.0) if word == "progress" else name(word)
        if word == "target" or (word == "post" and held):
            return self.loss.target(layer, unit, time).symbol
        if word == "post" or (word == "net" and layer.name not in update.forward.nets):
            return forward.value(layer.name, unit, time).symbol
        values = update.array(update.forward.nets[layer.name].buffer) if word == "net" else update.extra(word, layer)
        if values.ndim == 3:  # of each sweep
            (settling,) = (each for each in update.forward.settlings if layer.name in each.group.layers)
            values = values[:, int(update.kernel[settling.taken.value][time]) - 1]
        return Quantity(word, self.names.unit(layer, unit), float(values[time, unit]), forward.when(time)).symbol


def _move(
    lines: BackwardLines | RuleLines, update: LearningStep, tensor: Tensor, place: int, formula: Expr | None, note: str
) -> None:
    weight = lines.names.weights[tensor, place]
    change = Quantity(f"Δ{weight.kind}", weight.of, float(update.changes[tensor].flat[place]), index=weight.index)
    result = Quantity(f"{weight.kind}′", weight.of, float(update.results[tensor].flat[place]), index=weight.index)
    lines.workings.state(result, weight.symbol + lines.workings.state(change, formula, note))
