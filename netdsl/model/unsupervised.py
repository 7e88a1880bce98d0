"""What a model says about maps and memories, which need no targets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from netdsl import data
from netdsl.errors import DataError
from netdsl.graph.steps import Train
from netdsl.runtime import maps, tracing, unsupervised
from netdsl.runtime.holding import recalling

if TYPE_CHECKING:
    from netdsl.data import Examples
    from netdsl.model.model import Model

Columns = dict[str, NDArray[Any]]


def inputs(model: Model, X: Any) -> tuple[Examples, Any]:
    """The examples of a table, of an array or, for None, of the training part; and how to restore their order."""
    if X is None:
        return model.prepared().train, None
    if data.is_table(X):
        return model.encoding.encode(X, model.precision)
    return model.examples(X)[0], None


def lattice(model: Model) -> str:
    """The one that it was last trained on."""
    stated = [step for step in model.structure.steps if isinstance(step, Train)]
    options = [step.options for step in stated] + [history.options for history in model.histories]
    return next((str(each["lattice"]) for each in reversed(options) if "lattice" in each), "block")


def survey(model: Model, X: Any, layer: str | None) -> maps.Survey:
    examples, restore = inputs(model, X)
    if not len(examples.inputs):
        raise DataError("there are no rows to place on the map", help="give at least one")
    found = maps.survey(model.machine, examples, layer, lattice(model))
    return found.reordered(restore) if restore else found


def settling(model: Model, x: Any, every: str, layer: str | None) -> tracing.Trace:
    examples = inputs(model, x)[0]
    if len(examples.inputs) != 1:
        raise DataError(f"a trace is of one input, and these are {len(examples.inputs):,}", help="give one row")
    return tracing.trace(model.machine, examples, every, layer)


def scores(model: Model, examples: Examples) -> dict[str, Any]:
    return unsupervised.scores(model.machine, examples, lattice(model))


def needs_no_targets(model: Model) -> bool:
    """Whether all of its outputs are maps or memories."""
    wiring = model.machine.wiring
    return {*maps.maps_of(wiring), *recalling(wiring)} >= set(wiring.outputs)


def answers(model: Model, table: Any) -> Columns:
    """A map gives its winner's number, its place and its distance: after any predictions, in place of its units."""
    machine, encoding = model.machine, model.encoding
    examples, restore = encoding.encode(table, machine.dtype)
    layers = [] if encoding.feedback else maps.maps_of(machine.wiring)
    hidden = set() if encoding.states("target") else {layer.name for layer in layers}
    columns: Columns = {}
    if kept := [coding.name for coding in encoding.targets if coding.layer not in hidden]:
        columns = encoding.decode(restore(machine.predict(examples, None, encoding.feedback)))
        columns = {name: columns[name] for name in kept} if hidden else columns
    for layer in layers:
        found = maps.survey(machine, examples, layer.name).reordered(restore)
        axes = {2: ("row", "column"), 3: ("row", "column", "depth")}.get(len(layer.shape), ())
        named = {layer.name: found.winners} | {
            f"{layer.name}.{a}": p for a, p in zip(axes, found.places.T, strict=False)
        }
        for name, values in (named | {f"{layer.name}.distance": found.distances}).items():
            columns[f"{name} (map)" if name in columns else name] = values
    return columns
