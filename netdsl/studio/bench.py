"""The worker that holds one spec's model. It lasts until the spec changes, or the user resets it.

It carries out the spec's statements as `netdsl test` does, and attends to the page whenever training can pause.
"""

from __future__ import annotations

import copy
import math
import warnings
from contextlib import nullcontext
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import netdsl
from netdsl import data
from netdsl.api import Model
from netdsl.graph import Network
from netdsl.graph.steps import Data, Step, Train
from netdsl.model import saving, scoring
from netdsl.model.run import Run
from netdsl.model.state import Array, ModelState
from netdsl.report import exports
from netdsl.studio import drafter, inputs, parts
from netdsl.studio.messages import Message, failure
from netdsl.studio.pace import Pace
from netdsl.studio.views import PANELS, Views
from netdsl.studio.workspace import Workspace
from netdsl.training.history import History
from netdsl.training.steering import Controls

MOST_VALUES = 20_000_000  # weights and units: a slip of the finger should not fill the memory
OPERATIONS = ("run", "pause", "step", "settings", "describe", "set_value", "lesion", "settle", "explain", "save")


def main(line: Connection, workspace: Workspace, name: str, text: str) -> None:
    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, netdsl.Warning):
            line.send({"event": "warning", "message": str(message)})

    warnings.showwarning = show
    try:
        network = drafter.parsed(workspace, name, text)
        _require_modest(network)
        bench = Bench(line, workspace, name, text, Model(network))
    except Exception as fault:
        refusal = failure(fault, name)
        line.send({"event": "status", "state": "refused", **refusal})
        while request := line.recv():
            line.send({"number": request["number"], **refusal})
    else:
        bench.serve()


def _require_modest(network: Network) -> None:
    if network.unsized:  # it is asked again once the data has given the sizes
        return
    wiring = network.wire()
    size = sum(math.prod(tensor.shape) for tensor in wiring.tensors) + sum(it.size for it in wiring.layers.values())
    if size > MOST_VALUES:
        message = f"this network has {size:,} weights and units, and the studio runs up to {MOST_VALUES:,}"
        raise netdsl.Error(message, help="make its layers smaller, or use `netdsl train`")


def _prepare_modest(*arguments: Any, **options: Any) -> data.Prepared:
    prepared = data.prepare(*arguments, **options)
    _require_modest(prepared.network)
    return prepared


class Rewired(KeyboardInterrupt):
    """A lesion changes the compiled program, so it ends a run as Ctrl-C does. `steps` are those still to do."""

    def __init__(self, network: Network, values: dict[str, Array], steps: list[Step]) -> None:
        self.network, self.values, self.steps = network, values, steps


class Bench:
    def __init__(self, line: Connection, workspace: Workspace, name: str, text: str, model: Model) -> None:
        self.line, self.workspace, self.name, self.text, self.model = line, workspace, name, text, model
        self.state, self.views, self.pace = model.state, Views(model, name), Pace()
        self.current: Run | None = None
        self.outcome: Message = {}  # of the last run that ended
        self.factor, self.has_rate = 1.0, True  # on the rate
        self.before: dict[str, Array] | None = None  # the weights that the latest step started from
        self._most_epochs, self._has_moved, self._finished = 0, False, 0
        self._told: dict[str, Message] = {}

    # ---- Training

    def serve(self) -> None:
        steps: list[Step] | None = None  # at first, the spec's own
        while True:
            try:
                if steps is None or steps:
                    self._carry_out(steps)
                self._attend()
                steps = self._last_training()
            except Rewired as change:
                self.state.rebuild(change.network, change.values)
                self.views.outdate()
                steps = change.steps

    def _carry_out(self, steps: list[Step] | None) -> None:
        self.outcome, self._finished = {}, 0
        try:
            self.current = run = Run(self.state, testing=True)
            run.steps, run.steer, run.prepare = steps or run.steps, self._steer, _prepare_modest
            run.carry_out(self._watch)
            if run.histories:
                scoring.record_results(self.state)
            verdicts = [bool(verdict) for verdict in run.verdicts]
            self.outcome = {"stopped": run.histories[-1].stopped if run.histories else "", "verdicts": verdicts}
        except (EOFError, ConnectionError):
            raise
        except Exception as fault:
            self.outcome = failure(fault, self.name)
        finally:
            self.current = self.views.running = None
        self.pace.pause()
        self.views.outdate()

    def _last_training(self) -> list[Step]:
        """To run a spec that has ended is to train some more, by its last `train` statement."""
        steps = self.state.structure.steps
        training = [step for step in steps if isinstance(step, Train)] or [Train(None)]
        return [*[step for step in steps if isinstance(step, Data)][-1:], training[-1]]

    def _remaining(self) -> list[Step]:
        """The `train` statement that is under way, with its data and all that follows it."""
        if not (run := self.current):
            return []
        place = [place for place, step in enumerate(run.steps) if isinstance(step, Train)][len(run.histories)]
        return [*[step for step in run.steps[:place] if isinstance(step, Data)][-1:], *run.steps[place:]]

    def _watch(self, history: History, most_epochs: int) -> None:
        self.views.running, self._most_epochs, self._has_moved = history, most_epochs, True

    def _steer(self, controls: Controls | None, epochs: int) -> int:
        assert self.current
        if len(self.current.histories) > self._finished:
            self._finished, self._has_moved, self.views.running = len(self.current.histories), True, None
        if self._has_moved:
            self._has_moved = self.pace.is_stepping = False
            self.views.outdate()
        self.has_rate = controls.scale_rate(self.factor) if controls else self.views.running is None
        with controls.lending_weights() if controls else nullcontext():
            self._attend()
            self.before = self.state.values()
        if controls:
            controls.scale_rate(self.factor)
        return self.pace.take(epochs)

    def _attend(self) -> None:
        """Answer requests and draw, until an epoch is due."""
        if self.state.is_built and "inputs" not in self._told:
            self._tell({"event": "inputs", **inputs.controls(self.state)})
        while True:
            while self.line.poll():
                self._answer(self.line.recv())
            self._tell(self._status())
            picture = None
            if self.state.is_built and not self.pace.is_stepping:
                # While training is behind its pace, pictures get the smaller share of the time.
                picture = self.views.next(0 if not self.pace.is_running else 10 if self.pace.owed else 1)
            if picture:
                self.line.send(picture)
            if (wait := self.pace.wait()) == 0 and not self.line.poll():
                return
            if not picture:
                self.line.poll(wait)

    def _answer(self, request: Message) -> None:
        number, op = request.pop("number"), request.pop("op")
        reply: Message = {}
        try:
            reply = getattr(self, op)(**request) or {}
        except Exception as fault:
            reply = failure(fault, self.name)
        finally:  # a lesion leaves by an exception
            self.line.send({"number": number, **reply})

    def _tell(self, event: Message) -> None:
        if event != self._told.get(event["event"]):
            self._told[event["event"]] = event
            self.line.send(event)

    def _status(self) -> Message:
        history = self.views.running or next(reversed(self.model.histories), None)
        state = "running" if self.pace.is_running else "paused" if self.current else "ended"
        status: Message = {"event": "status", "state": state, "has_rate": self.has_rate, **self.outcome}
        if history:
            rate = history.options.get("rate")
            status |= {"method": history.method, "epoch": history.epochs, "restart": history.restarts}
            status |= {"epochs": self._most_epochs if self.views.running else None}
            status |= {"rate": rate if isinstance(rate, int | float) else None}
            status |= {"loss": f"{history.loss[-1]:.4g}" if len(history.loss) else None}
        return status

    # ---- What the page may ask

    def run(self) -> None:
        self.pace.run()

    def pause(self) -> None:
        self.pace.pause()

    def step(self) -> None:
        self.pace.step()

    def settings(self, theme: str, view: str, kinds: list[str], input: Any, speed: float | None, factor: float) -> None:
        self.pace.speed, self.factor = speed, float(factor)
        views, row = self.views, inputs.as_row(self.state, input)
        panels = [f"plot{panel}" for panel in range(PANELS)]
        if theme != views.theme:
            views.outdate()
        if view != views.view or row != views.input:
            views.outdate("diagram", "answer")
        if kinds != views.kinds or (row != views.input and self.state.machine.wiring.settles):
            views.outdate(*panels)
        views.theme, views.view, views.kinds, views.input = theme, view, kinds, row

    def describe(self, tooltip: str) -> Message:
        return parts.describe(self.state, self.views.drawn_view, tooltip)

    def set_value(self, tensor: str, place: int, value: float) -> None:
        parts.set_value(self.state, tensor, place, value)
        self._changed_by_hand()

    def lesion(self, layer: str, unit: int, off: bool) -> None:
        network = parts.lesioned(self.state, layer, unit, off)
        self._admit_folds(network)
        self._changed_by_hand()
        raise Rewired(network, self.state.values(), self._remaining())

    def _admit_folds(self, network: Network) -> None:
        """Weights taken from the middle of a cross-validation may have learnt the validation rows."""
        if self.views.running and self.views.running.options.get("cross_validate"):
            network.columns = data.with_validation_learnt(network.columns)

    def _changed_by_hand(self) -> None:
        """A saved model must not carry the scores of weights that it no longer has."""
        self.before, self.outcome = None, {}
        self.state.record.scores, self.state.record.calibration = {}, {}
        self.views.outdate()

    def settle(self) -> Message:
        return inputs.settling(self.state, self.views.input)

    def explain(self, row: int | None) -> Message:
        """A training example from the weights that the latest step started with, or with no `row` the inputs set."""
        if row is None:
            return {"text": self.model.explain(self.views.input).text(), "is_past": False}
        fits = self.before and {key: it.shape for key, it in self.before.items()} == {
            tensor.key: tensor.shape for tensor in self.state.machine.wiring.tensors
        }
        state = ModelState(self.state.structure, values=self.before if fits else self.state.values())
        state.parts, status = self.state.parts, self._status()
        rate = {"rate": status["rate"] * self.factor} if status.get("method") == "sgd" and status["rate"] else {}
        return {"text": Model.of(state).explain(row=row, **rate).text(), "is_past": bool(fits)}

    def save(self, what: str, file: str, seen: str | None) -> None:
        path = self.workspace.path(file)
        exported = exports.render(self.state, path) if what == "export" else {}  # it may be several files
        self.workspace.require_approval(list(exported) or [path], seen)
        if exported:
            saving.write(self.state, exported)
        elif what == "model":
            if Path(file).suffix != ".safetensors":
                raise netdsl.Error(f"`{file}` is not named as a model", help="end its name in `.safetensors`")
            self.workspace.copy_example_tables(self.name, self.text)
            copied = copy.deepcopy(self.model)
            self._admit_folds(copied.state.structure)
            copied.save(path)
        elif what == "diagram":
            self.views.diagram().save(path)
        else:
            (self.views.learning() if what == "learning" else self.views.plot(int(what.removeprefix("plot")))).save(
                path
            )
