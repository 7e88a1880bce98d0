"""A model's state: its machine, the encoding of its table, and the record of its training."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

from numpy.typing import NDArray

from netdsl import data
from netdsl.data.examples import Examples, Restore
from netdsl.errors import SpecError
from netdsl.graph import Network
from netdsl.graph.steps import data_steps
from netdsl.graph.wiring import Layer
from netdsl.model import lookup, overrides
from netdsl.model.record import Record
from netdsl.model.scaling import Scaling
from netdsl.runtime import Machine
from netdsl.syntax.values import same

Array = NDArray[Any]
_DERIVED = ("encoding", "scaling", "row_shape", "predict_row")  # cached until the network changes


class ModelState:
    """A network whose sizes are still open has no machine until its data has filled them in."""

    def __init__(
        self,
        network: Network,
        seed: int | None = None,
        precision: str | None = None,
        engine: str = "native",
        values: Mapping[str, Array] | None = None,  # by tensor key, in place of the initial ones
    ) -> None:
        given: dict[str, Any] = {
            "seed": seed,
            "precision": getattr(precision, "__name__", precision and str(precision)),
        }
        given = {name: value for name, value in given.items() if value is not None}
        network = network.copy()
        if network.columns and seed not in (None, network.seed):  # so that its computed columns stay the same
            network.steps = overrides.with_split_seed(network.steps, network.seed)
        if given:  # they become the network's own, so that its spec, and a `Model` made of it again, keep them
            network.options = network.options.changed(Network(**given).options)
        self.seed, self.precision = network.seed, network.precision
        self.engine = engine
        self.record = Record()
        self.parts: dict[str, Examples | None] = {}  # the last data; never saved or pickled
        self.sources: set[str] = set()  # the real paths of the specs and tables that it was made from
        self._machine: Machine | None = None
        self.is_restored = bool(values)
        if network.unsized:
            network.check()
        self.rebuild(network, values)

    @property
    def is_built(self) -> bool:
        return self._machine is not None

    @property
    def machine(self) -> Machine:
        if self._machine is None and self._pending.is_auto:
            raise SpecError("`auto` is designed from a table, so there is no network yet", help="train it first")
        if self._machine is None:
            layer = self._pending.layers[self._pending.unsized[0]]
            remedy = "train it first, or write a size in place of `_`"
            raise SpecError(f"`{layer.name}` takes its size from data, so there are no weights yet", layer.span, remedy)
        return self._machine

    @property
    def structure(self) -> Network:
        """The network as it was described, without the current weights."""
        return self._machine.structure if self._machine else self._pending

    @cached_property
    def encoding(self) -> data.Encoding:
        return data.Encoding.of(self.machine.structure)

    @cached_property
    def scaling(self) -> Scaling | None:
        """None when units hold the user's numbers as they are."""
        if not self.structure.columns or (
            self.encoding.input_units.is_identity and self.encoding.output_values.is_identity
        ):
            return None
        return Scaling(self.machine, self.encoding)

    @cached_property
    def row_shape(self) -> tuple[int] | None:
        """That of one input, if rows do not depend on each other."""
        wiring = self.machine.wiring
        return None if wiring.memory else (sum(layer.size for layer in wiring.inputs),)

    @cached_property
    def predict_row(self) -> Callable[[Array], Array]:
        """Gives the outputs for one input, both in the user's units."""
        return partial(self.scaling.run_row, self.machine.predict_row) if self.scaling else self.machine.predict_row

    @property
    def needs_training(self) -> bool:
        """Whether some link that can learn still has the weights that were drawn for it."""
        tensors = [link.tensor for link in self.machine.wiring.links] if self._machine else None
        fresh = tensors is None or any(each and each.given is None and not each.frozen for each in tensors)
        return fresh and not self.record.histories and not self.is_restored

    @property
    def has_data(self) -> bool:
        steps = data_steps(self.structure.steps)
        return bool(self.parts) or any(step.path or step.rows or "rows" in step.options for step in steps)

    def prepared(self, table: Any = None) -> data.Prepared:
        """The data that the model last met, or a table, in the model's own encoding and split."""
        if table is None and self.parts.get("train") is not None:
            return data.Prepared(self.structure, self.encoding, **data.with_learnt_joined(self.parts))
        from netdsl import design  # only now, since a model that just predicts needs none of it

        network = design.designed(self.structure, table, self.seed)[0]
        steps = data_steps(overrides.with_data(network.steps, table, {}))
        return data.prepare(network, steps[-1] if steps else None, table, self.seed, self.precision)

    def examples(self, X: Any, Y: Any = None) -> tuple[Examples, Restore]:
        """Arrays as the engine takes them, and a function that gives outputs the form of `X`."""
        if self.scaling:
            return self.scaling.examples(X, Y)
        return data.from_arrays(X, Y, self.machine.wiring, self.precision)

    @property
    def size(self) -> int:
        return self.machine.vector.trainable

    def layer(self, name: str) -> Layer:
        return lookup.layer(self.machine.wiring, name)

    def weighted(self) -> Network:
        """A copy of the network that states the current weights."""
        return (self._machine.network if self._machine else self._pending).copy()

    def values(self) -> dict[str, Array]:
        """A copy of each tensor, by its key."""
        return {tensor.key: self.machine.read(tensor) for tensor in self.machine.wiring.tensors}

    def rebuild(self, network: Network, values: Mapping[str, Array] | None = None) -> None:
        """Become a network that differs in its sizes, options or statements. The weights stay, unless given."""
        if self._machine is None:
            self._pending = network
            if not network.unsized:
                self._machine = Machine(network, self.seed, self.precision, self.engine, values)
        elif values is not None or not same(
            [network.layers, network.links], [self.structure.layers, self.structure.links]
        ):
            self._machine.rewire(network, self.values() if values is None else values)
        elif network is self.structure:
            return
        else:  # the compiled code, and what training remembers, still hold
            self.structure.columns, self.structure.steps = network.columns, network.steps
        self.refresh()

    def refresh(self) -> None:
        """Forget what was worked out from the machine's network, which training may have changed."""
        for name in _DERIVED:
            vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _DERIVED} | {"parts": {}}
