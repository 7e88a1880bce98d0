"""The forward pass in lines: each unit's net input and value, in topological order, a time step after another."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Encoding
from netdsl.data.encoding.coding import Coding
from netdsl.formula import Expr, const, substitute, without_surrogates
from netdsl.graph.units import unit_levels
from netdsl.graph.wiring import Layer, Read, Tensor
from netdsl.plan.fields import Field
from netdsl.plan.schedule import Stage, phases
from netdsl.plan.settling import Settling
from netdsl.report.explain.integration import IntegrationLines
from netdsl.report.explain.maths import Quantity, tidied, total
from netdsl.report.explain.naming import Connection, Names
from netdsl.report.explain.recording import Recording
from netdsl.report.explain.spelling import Spelling, position
from netdsl.report.explain.workings import Step, Workings
from netdsl.syntax.writer import write_name

Unit = tuple[str, int]
Array = NDArray[Any]


class ForwardLines:
    """`energies` has the energy after each sweep."""

    def __init__(
        self, workings: Workings, names: Names, recording: Recording, encoding: Encoding, energies: Array
    ) -> None:
        self.workings, self.names, self.recording = workings, names, recording
        self.codings, self.energies = [coding for coding in encoding.inputs for _ in range(coding.size)], energies
        outputs = [(layer.name, unit) for layer in names.wiring.outputs for unit in range(layer.size)]
        targets = [coding for coding in encoding.targets for _ in range(coding.size)]
        self.output_codings = dict(zip(outputs, targets, strict=True))
        self.wiring, self.forward = names.wiring, recording.forward
        self.values: dict[tuple[str, int, int], Quantity] = {}  # in a layer that is settling, the latest
        self.nets: dict[tuple[str, int, int], Quantity] = {}
        self.time, self.round = 0, 0

    def when(self, time: int, sweep: int | None = None) -> str:
        parts = [f"t={time}"] * (self.recording.steps > 1 or bool(self.wiring.memory))
        return ", ".join(parts + [f"sweep {sweep}"] * (sweep is not None))

    def value(self, name: str, unit: int, time: int) -> Quantity:
        if (name, unit, time) not in self.values:
            label, value = self.names.unit(self.wiring.layers[name], unit), self.recording.value(name, unit, time)
            self.values[name, unit, time] = Quantity("", label, value, self.when(time))
        return self.values[name, unit, time]

    def is_chosen(self, c: Connection, time: int) -> bool:
        """Whether the connection's weight counts at this step. In a lookup, those of one row do."""
        return c.choice is None or self.value(c.link.source.layer, c.source, time - c.delay).value == c.choice

    def write(self) -> None:
        rounds = self._rounds()
        for (number, stages), time in product(enumerate(rounds), range(self.recording.steps)):
            self.time, self.round = time, number
            self.workings.begin(self._title("Forward pass"))
            if not number:
                self._inputs()
            for stage in stages:
                if stage.settle:
                    self._settle(next(each for each in self.forward.settlings if each.group == stage.settle))
                    self.workings.begin(self._title("Forward pass, after settling"))
                    for name in stage.layers:
                        for state in (self.value(name, u, self.time) for u in range(self.wiring.layers[name].size)):
                            self.workings.state(replace(state, when=self.when(self.time)), state.symbol)
                elif stage.integration:
                    IntegrationLines(self, self.forward.integrators[stage.layers]).write()
                elif stage.by_unit:
                    for name, unit in self._unit_order(stage):
                        self._compute(self.wiring.layers[name], [unit])
                elif (layer := self.wiring.layers[stage.layers[0]]).role != "input":
                    self._compute(layer, range(layer.size))
            if stages is rounds[-1]:
                self._answers()

    def _rounds(self) -> list[list[Stage]]:
        """The stages of each run through time. One that reverses a layer comes a round after that layer."""
        wiring, numbers = self.wiring, dict[str, int]()
        rounds: dict[int, list[Stage]] = {}
        for phase in phases(wiring):
            edges = [edge for edge in wiring.edges if edge.target in phase.layers and edge.source in numbers]
            number = max((numbers[edge.source] + edge.is_reversed for edge in edges), default=0)
            numbers |= dict.fromkeys(phase.layers, number)
            if self.recording.training or not wiring.layers[phase.layers[0]].is_penalty:
                rounds.setdefault(number, []).extend(phase.stages)
        return [rounds[number] for number in sorted(rounds)]

    def _title(self, words: str) -> str:
        which = f"round {self.round + 1}" * bool(self.wiring.reversals)
        return ", ".join(filter(None, [words, which, self.when(self.time)]))

    def _inputs(self) -> None:
        units = [(layer, unit) for layer in self.wiring.inputs for unit in range(layer.size)]
        for (layer, unit), coding in zip(units, self.codings, strict=True):
            if layer.role == "input":
                quantity = self.value(layer.name, unit, self.time)
                if layer.is_off(unit):
                    self.workings.state(quantity, None, "off")
                elif coding.coding == "date":
                    self.workings.state(quantity, None, f"from the date in {write_name(coding.name)}")
                elif any(math.isclose(quantity.value, end, rel_tol=1e-6) for end in coding.clipped_units):
                    self.workings.state(quantity, None, "limited to the range that training allows, and scaled")
                else:
                    self.given(quantity, coding, "input")

    def given(self, quantity: Quantity, coding: Coding, note: str = "") -> None:
        """The line of a value that comes from the data."""
        centre, scale = coding.centre, coding.scale
        if coding.log:
            self.workings.state(quantity, None, f"the logarithm of {write_name(coding.name)}, scaled")
        elif (centre, scale) == (0, 1):
            self.workings.state(quantity, None, note)
        else:
            given = Quantity("given", quantity.of, quantity.value * scale + centre, quantity.when)
            self.workings.state(quantity, (given.symbol - centre) / scale, "scaled as in training")

    def _answers(self) -> None:
        for (name, unit), coding in self.output_codings.items():
            centre, scale = coding.centre, coding.scale
            if coding.log:
                output = self.value(name, unit, self.time)
                answer = Quantity(
                    "answer", output.of, float(coding.unlogged(output.value * scale + centre)), output.when
                )
                self.workings.state(answer, None, "in the data's units, with the scaling and the logarithm undone")
            elif (centre, scale) != (0, 1):
                output = self.value(name, unit, self.time)
                answer = Quantity("answer", output.of, output.value * scale + centre, output.when)
                self.workings.state(answer, output.symbol * scale + centre, "in the data's units")

    def _unit_order(self, stage: Stage) -> list[Unit]:
        levels = unit_levels(self.wiring, stage.layers)
        units = [(name, unit) for name in stage.layers for unit in range(len(levels[name]))]
        return sorted(units, key=lambda unit: levels[unit[0]][unit[1]])

    def _compute(
        self, layer: Layer, units: Sequence[int], settling: Settling | None = None, sweep: int = 0
    ) -> dict[tuple[str, int, int], Quantity]:
        """Lines for units that move together. In settling, the caller makes the new states the latest."""
        assert layer.formula is not None
        recording, time, name = self.recording, self.time, layer.name
        at, when = ((time, sweep), self.when(time, sweep + 1)) if settling else ((time,), self.when(time))
        progress = sweep / (settling.group.steps - 1) if settling and settling.group.steps > 1 else 1.0
        net = cache(lambda unit: self.net(layer, unit, at, when))
        if layer.activation and layer.traits.couples_units:
            list(map(net, range(layer.size)))
        bind = self.binding(time, lambda word, unit: net(unit).symbol if word == "net" else const(progress))
        key = None if settling else recording.key(name, time)
        spelling, states = Spelling(self.workings, layer, write_name(name), when, bind, key), {}
        whole = self.formula(layer)
        gradients = None if settling or layer.activation else recording.gradient(self.forward.values[name])
        for unit in units:
            if settling:
                value = float(recording.array(settling.tapes[name])[time, sweep + 1, unit])
                quantity = states[name, unit, time] = Quantity("", self.names.unit(layer, unit), value, when)
            else:
                quantity = self.value(name, unit, time)
            if layer.is_off(unit):
                self.workings.state(quantity, None, "off")
            elif settling and layer.traits.holds_at_zero and net(unit).value == 0:
                old = self.values[name, unit, time].symbol
                self.workings.work(Step(quantity, [old]), "at exactly 0, a unit keeps its state")
            else:
                gradient = None if gradients is None else float(gradients[self.forward.depth[name] + time, unit])
                own, formula = net(unit) if layer.activation else None, spelling.for_unit(whole, unit)
                self.workings.work(Step(quantity, [formula], gradient, net=own))
        return states

    def formula(self, layer: Layer) -> Expr:
        assert layer.formula is not None
        formula = substitute(layer.formula, {"training": float(self.recording.training)})
        return formula if self.recording.training else without_surrogates(formula)

    def binding(self, time: int, named: Callable[[str, int], Expr]) -> Callable[[Expr, int], Expr]:
        def bind(node: Expr, place: int) -> Expr:
            if isinstance(read := node.value, Read):
                step = (self.recording.steps - 1 - time if read.is_reversed else time) - read.delay
                return self.value(read.units.layer, int(read.units.indices().flat[place]), step).symbol
            return self.names.weights[read, place].symbol if isinstance(read, Tensor) else named(read, place)

        return bind

    def net(self, layer: Layer, unit: int, at: tuple[int, ...], when: str, field: Field | None = None) -> Quantity:
        label, terms = self.names.unit(layer, unit), []
        for link, group in groupby(self.names.into[layer.name, unit], lambda connection: connection.link):
            for _, at_delay in groupby(group, lambda connection: connection.delay):
                connections = [c for c in at_delay if self.is_chosen(c, self.time)]
                pres = [c.factor * self._carried(c) for c in connections]
                weights = [weight.symbol if (weight := self.names.weight(c)) else const(1.0) for c in connections]
                if link.index_map.choice:
                    terms += weights
                elif link.index_map.reduce == "sum":
                    terms += [(x - w) ** 2.0 if link.distance else w * x for w, x in zip(weights, pres, strict=True)]
                elif link.index_map.reduce == "max":
                    terms.append(weights[0] * self.workings.extreme("max", label, when, pres))
                else:
                    terms.append(tidied(weights[0] * (total(pres) / link.index_map.field_size)))
        if layer.bias:
            index = tuple(map(int, np.unravel_index(unit, layer.shape)))
            terms.append(self.names.weights[layer.bias, position(index, layer.bias.shape)].symbol)
        buffer, place = (field or self.forward.nets[layer.name]).buffer, (*at, unit)
        quantity = self.nets[layer.name, unit, self.time] = Quantity("net", label, 0.0, when)
        quantity.value, gradients = float(self.recording.array(buffer)[place]), self.recording.gradient(buffer)
        self.workings.work(Step(quantity, terms, None if gradients is None else float(gradients[place])))
        return quantity

    def _carried(self, c: Connection) -> Expr:
        link, time = c.link, self.time - c.delay
        source = self.value(link.source.layer, c.source, time).symbol
        return source - self.value(link.target.layer, c.target, time).symbol if link.diffusive else source

    def _settle(self, settling: Settling) -> None:
        time, group, recording = self.time, settling.group, self.recording
        self.workings.begin(self._title("Settling starts"), _ORDERS[group.update])
        free = {layer.name: self._start(layer, settling) for layer in settling.layers}
        self._energy(0)
        taken = int(recording.kernel[settling.taken.value][time])
        for sweep in range(taken):
            self.workings.begin(self._title(f"Sweep {sweep + 1}"))
            waiting: dict[tuple[str, int, int], Quantity] = {}
            for layer in settling.layers:
                orders, units = settling.orders(layer), free[layer.name]
                order = [] if orders is None else orders[sweep % len(orders)].tolist()
                for turn in [[unit] for unit in order if unit in units] or [units]:
                    (waiting if group.update == "sync" else self.values).update(
                        self._compute(layer, turn, settling, sweep)
                    )
            self.values |= waiting
            self._energy(sweep + 1)
            tapes = [recording.array(tape)[time] for tape in settling.tapes.values()]
            moved = sum(int(np.count_nonzero(tape[sweep + 1] != tape[sweep])) for tape in tapes)
            self.workings.sections[-1].notes.append(f"This sweep changes {moved:,} unit{'s' * (moved != 1)}.")
        if not settling.is_random and group.steps > 1:
            restless = recording.array(settling.moving)[time, taken, 0]
            self.workings.sections[-1].notes.append(_RESTLESS if restless else _SETTLED)

    def _start(self, layer: Layer, settling: Settling) -> list[int]:
        """The starting states. Gives the units that may move."""
        time, free = self.time, []
        given = self.recording.array(self.forward.inputs[layer.name].buffer) if layer.role == "visible" else None
        for unit, value in enumerate(self.recording.array(settling.tapes[layer.name])[time, 0].tolist()):
            known = given is not None and not math.isnan(given[time, unit])
            held = (known and settling.holds) or (given is not None and not self.wiring.incoming(layer.name))
            quantity = Quantity("", self.names.unit(layer, unit), value, self.when(time, 0))
            note = "start" if given is None else "input, and held" if held else "input" if known else "unknown"
            self.values[layer.name, unit, time] = self.workings.state(quantity, None, note).value
            free += [] if held else [unit]
        return free

    def _energy(self, sweep: int) -> None:
        if len(self.energies):
            energy = float(self.energies[min(sweep, len(self.energies) - 1)])
            note = "" if sweep else "minus the sum of w(a↔b) · a · b over all pairs, and of b(u) · u"
            self.workings.state(Quantity("energy", "", energy, self.when(self.time, sweep)), None, note)


_ORDERS = {
    "async": "Units are updated one at a time, and each sees the latest state of the others.",
    "layers": "Layers are updated one at a time, and each sees the latest state of the others.",
    "sync": "All units are updated at once, from the states of the sweep before.",
}
_SETTLED = "Nothing moves any more, to within the precision, so this is a fixed point."
_RESTLESS = "The sweeps have run out with no fixed point, so this last state is the answer."
