"""What a model says about maps and memories, which need no targets."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from netdsl import data
from netdsl.data import Examples
from netdsl.errors import DataError
from netdsl.graph.steps import Train
from netdsl.model.state import ModelState
from netdsl.plan.holding import recalling
from netdsl.plan.maps import maps_of, on_maps
from netdsl.runtime import maps, tracing, unsupervised

Columns = dict[str, NDArray[Any]]


def inputs(state: ModelState, X: Any) -> tuple[Examples, Any]:
    """The examples of a table, of an array or, for None, of the training part; and how to restore their order."""
    if X is None:
        return state.prepared().train, None
    if data.is_table(X):
        return state.encoding.encode(X, state.precision)
    return state.examples(X)[0], None


def lattice(state: ModelState) -> str:
    """The one that it was last trained on."""
    stated = [step for step in state.structure.steps if isinstance(step, Train)]
    options = [step.options for step in stated] + [history.options for history in state.record.histories]
    return next((str(each["lattice"]) for each in reversed(options) if "lattice" in each), "block")


def survey(state: ModelState, X: Any, layer: str | None) -> maps.Survey:
    examples, restore = inputs(state, X)
    if not len(examples.inputs):
        raise DataError("there are no rows to place on the map", help="give at least one")
    found = maps.survey(state.machine, examples, layer, lattice(state))
    return found.reordered(restore) if restore else found


def settling(state: ModelState, x: Any, every: str, layer: str | None) -> tracing.Trace:
    examples = inputs(state, x)[0]
    if len(examples.inputs) != 1:
        raise DataError(f"a trace is of one input, and these are {len(examples.inputs):,}", help="give one row")
    return tracing.trace(state.machine, examples, every, layer)


def scores(state: ModelState, examples: Examples) -> dict[str, Any]:
    return unsupervised.scores(state.machine, examples, lattice(state))


def unlabelled(state: ModelState, X: Any) -> Examples | None:
    """The inputs alone, if all of the outputs are maps or memories, and no table gave it targets."""
    wiring = state.machine.wiring
    if state.encoding.states("target") and not recalling(wiring):
        return None
    return inputs(state, X)[0] if {*on_maps(wiring), *recalling(wiring)} >= set(wiring.outputs) else None


def output_maps(state: ModelState) -> list[str]:
    """Those that answer for a table with their winner's number, since they stand for no column."""
    if state.encoding.states("target"):
        return []
    return [layer.name for layer in maps_of(state.machine.wiring) if layer.role == "output"]


def answers(state: ModelState, table: data.Table) -> Columns:
    """Any predictions, and then each map's winner, with its place and its distance."""
    machine, encoding, replaced = state.machine, state.encoding, output_maps(state)
    examples, restore = encoding.encode_read(table, machine.dtype)
    columns: Columns = {}
    if kept := [coding.name for coding in encoding.targets if coding.layer not in replaced]:
        columns = encoding.decode(restore(machine.predict(examples)))
        columns = {name: columns[name] for name in kept} if replaced else columns
    for layer in maps_of(machine.wiring):
        found, name = maps.survey(machine, examples, layer.name).reordered(restore), layer.name
        axes = ("row", "column", "depth")[: len(layer.shape)] if len(layer.shape) > 1 else ()
        columns[f"{name}.winner" if name in columns else name] = found.winners
        columns |= {f"{name}.{word}": places for word, places in zip(axes, found.places.T, strict=False)}
        columns[f"{name}.distance"] = found.distances
    return columns
