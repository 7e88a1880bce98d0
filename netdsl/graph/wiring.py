"""A network with every size, default and name resolved: what the planner, the diagrams and the exporters read."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal

from netdsl.errors import Span, SpecError
from netdsl.formula import Expr, const, leaf, rewrite, substitute, without_surrogates
from netdsl.graph.index_map import IndexMap
from netdsl.graph.index_map import Shape as Shape
from netdsl.graph.patterns import Full, Pattern
from netdsl.graph.traits import LayerTraits

if TYPE_CHECKING:
    import networkx as nx
    from numpy.typing import NDArray

Role = Literal["input", "hidden", "output", "visible"]


@dataclass(frozen=True, eq=False)
class Tensor:
    """One block of adjustable values: a link's weights, a layer's bias or a `learn` value. Ties share the object."""

    key: str  # unique in the network and stable, since model files use it
    shape: Shape  # as users write it: [delay,] to, from
    init: tuple[Any, ...] = ("constant", 0.0)  # a distribution and its resolved arguments
    given: NDArray[Any] | None = None  # broadcasts to `shape`; takes the place of `init`
    mask: NDArray[Any] | None = None  # of `shape`: False where there is no link
    symmetric: bool = False  # square, with [i, j] and [j, i] one value
    frozen: bool = False
    rule: Expr | None = None  # over the names w, pre, post, net, target, near and progress
    rate: float = 1.0  # a factor on the learning rate
    keep_sign: bool = False
    bounds: tuple[Any, Any] | None = None  # the lowest and the highest value; each broadcasts to `shape`
    as_matrix: Callable[[NDArray[Any]], Any] | None = None  # for a list of connections: values to a SciPy sparse array
    is_literal: bool = False  # a bare list in a formula, which is where `given` comes from

    @property
    def is_constrained(self) -> bool:
        return self.keep_sign or self.bounds is not None

    def bounded(self, values: NDArray[Any]) -> NDArray[Any]:
        """The nearest values that lie within its bounds."""
        return values if self.bounds is None else values.clip(*self.bounds) * (1 if self.mask is None else self.mask)

    @property
    def stores(self) -> bool:
        """Whether its rule is declared with `stores`, so that the units are held at each pattern."""
        return bool(getattr(self.rule, "stores", False))

    @property
    def count(self) -> int:
        """How many independent values it holds."""
        if self.mask is None:
            size = math.prod(self.shape)
            return (size + self.shape[-1]) // 2 if self.symmetric else size
        return int((self.mask.sum() + self.mask.trace()) // 2 if self.symmetric else self.mask.sum())


@dataclass(frozen=True)
class Selection:
    """A layer, or a selection from it: in Python's style, or by the names of units."""

    layer: str
    layer_shape: Shape
    ranges: tuple[Sequence[int], ...]  # one for each axis of the layer; a `range`, unless it is picked by names
    shape: Shape  # without the axes that a single index removed

    @classmethod
    def whole(cls, layer: str, shape: Shape) -> Selection:
        return cls(layer, shape, tuple(map(range, shape)), shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def indices(self) -> NDArray[Any]:
        """The selected units' numbers in their layer, in the selection's shape."""
        import numpy as np

        picks = np.ix_(*(np.arange(r.start, r.stop, r.step) if isinstance(r, range) else r for r in self.ranges))
        return np.asarray(np.ravel_multi_index(picks, self.layer_shape)).reshape(self.shape)

    def numbers(self, places: NDArray[Any]) -> NDArray[Any]:
        """The numbers in their layer of the units at these flat places in the selection."""
        import numpy as np

        if self.ranges == tuple(map(range, self.layer_shape)):
            return places.astype(np.int64)
        index = zip(np.unravel_index(places, [*map(len, self.ranges)]), self.ranges, strict=True)
        along = [r.start + step * r.step if isinstance(r, range) else np.take(r, step) for step, r in index]
        return np.asarray(np.ravel_multi_index(along, self.layer_shape))

    def places(self, numbers: Any) -> NDArray[Any]:
        """The flat places in the selection of these units of its layer, and -1 for those that it does not hold."""
        import numpy as np

        index = np.unravel_index(np.asarray(numbers, dtype=np.int64), self.layer_shape)
        place, inside = np.zeros(len(numbers), dtype=np.int64), np.ones(len(numbers), dtype=bool)
        for along, picked in zip(index, self.ranges, strict=True):
            if isinstance(picked, range):
                step, left = np.divmod(along - picked.start, picked.step)
            else:
                order = np.argsort(picked)
                step = order[np.searchsorted(picked, along, sorter=order) % len(picked)]
                left = along - np.take(picked, step)
            inside &= (left == 0) & (step >= 0) & (step < len(picked))
            place = place * len(picked) + step
        return np.where(inside, place, -1)


@dataclass(frozen=True)
class Read:
    """A formula's leaf: some units, `delay` steps ago. Its other kind of leaf is a `Tensor`, from `learn`."""

    units: Selection
    delay: int = 0
    is_reversed: bool = False  # at step t of n, the delay counts back from step n - 1 - t


def with_reversed_reads(formula: Expr, backwards: bool = False) -> Expr:
    """The formula with each call of `reversed` turned into a mark on the reads inside it."""

    def change(node: Expr) -> Expr | None:
        if node.op == "reversed":
            return with_reversed_reads(node.args[0], not backwards)
        return leaf(replace(node.value, is_reversed=True)) if backwards and isinstance(node.value, Read) else None

    return rewrite(formula, change)


@dataclass(frozen=True, eq=False)
class Link:
    """One direction of flow. `a <-> b` is two links on one tensor, the second transposed; `a <-> a` is one."""

    source: Selection
    target: Selection
    pattern: Pattern
    index_map: IndexMap  # over the places in `source` and `target`, at one delay
    tensor: Tensor | None  # None for a pool without gain
    delays: tuple[int, ...] = (0,)  # if each connection has a delay of its own, the distinct ones
    tapped: bool = False  # the tensor has a leading axis over `delays`
    transposed: bool = False  # the tensor's source and target sides are swapped
    distance: bool = False
    diffusive: bool = field(default=False, kw_only=True)  # it carries the source less the target
    symmetric: bool = False  # written with `<->`
    tied: bool = False  # borrows its tensor, so a local rule does not run on this link
    name: str | None = None
    span: Span | None = None

    @property
    def is_dense(self) -> bool:
        """Whether it joins every source unit to every target unit, with none masked."""
        return isinstance(self.pattern, Full) and (not self.tensor or self.tensor.count == math.prod(self.tensor.shape))

    @property
    def is_symmetric_matrix(self) -> bool:
        """Whether it is a full `a <-> a`."""
        return self.symmetric and self.source == self.target and isinstance(self.pattern, Full)

    @property
    def weight_shape(self) -> Shape:
        return (len(self.delays),) * self.tapped + self.index_map.weight_shape

    @property
    def connections(self) -> int:
        """How many pairs of units it joins, before its mask and its padding."""
        return self.index_map.connections * (1 if self.index_map.delay else len(self.delays))

    def at_taps(self, taps: Sequence[int]) -> Link:
        """The connections with some of the delays, if each has its own. Any other link has all of them at each."""
        if not self.index_map.delay or len(taps) == len(self.delays):
            return self
        import numpy as np

        delays = tuple(self.delays[tap] for tap in taps)
        kept = np.flatnonzero(np.isin(self.index_map.spelt_out(self.index_map.delay), delays))
        return replace(self, index_map=self.index_map.among(kept), delays=delays)


@dataclass(frozen=True)
class Integration:
    """How states advance in each row."""

    states: tuple[str, ...] = ()  # those of one `integrate` statement; none for the defaults
    dt: Expr = const(1.0)  # a number, or the `Read` of an input layer
    steps: int = 1
    by: Literal["euler", "exponential", "rk4"] = "euler"
    span: Span | None = field(default=None, compare=False)

    def __str__(self) -> str:
        dt = f"{self.dt.value:.15g}" if self.dt.op == "const" else self.dt.value.units.layer
        return f"dt={dt}, steps={self.steps}, by={self.by}"


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    role: Role
    shape: Shape
    activation: str | None  # its name, for messages alone; None on input and formula layers
    # The units' values, broadcast as in NumPy: over the name `net`, or over `Read` leaves on a formula layer.
    # `Tensor` leaves are `learn` values. In a settling layer `progress` runs from 0 to 1 over the sweeps.
    formula: Expr | None  # None on input layers
    bias: Tensor | None = None  # broadcasts to `shape`
    start: NDArray[Any] | float = 0.0
    off: NDArray[Any] | bool = False  # all units, or a flag for each
    loss: Expr | None = None  # over `post` and `target`, summed over the units that it leaves
    columns: tuple[str | int, ...] | None = None
    span: Span | None = None
    dropout: float = 0.0
    is_penalty: bool = False  # its value is added to the training loss
    integration: Integration | None = None  # on a state, whose `formula` is its derivative
    names: tuple[str, ...] | None = None  # of its units

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_off(self, unit: int) -> bool:
        return self.off if isinstance(self.off, bool) else bool(self.off.flat[unit])

    @property
    def is_noisy_in_training(self) -> bool:
        """Whether learning draws random numbers for it that prediction does not."""
        draws = self.formula is not None and LayerTraits(substitute(self.formula, {"training": 1.0})).is_random
        return self.dropout > 0 or (draws and not self.traits.is_random)

    @cached_property
    def traits(self) -> LayerTraits:
        """Those of the formula as it is in prediction, which is also what exports compute."""
        if self.formula is None:
            return LayerTraits()
        formula = without_surrogates(substitute(self.formula, {"training": 0.0}))
        return LayerTraits(leaf("state") + formula if self.integration else formula)


@dataclass(frozen=True, eq=False)
class IndexInputs:
    """Some units of an input layer that must hold whole numbers from `lowest` to `highest`."""

    layer: Layer
    start: int  # of the layer, in the input vector
    units: NDArray[Any]
    lowest: int
    highest: int

    @property
    def places(self) -> NDArray[Any]:
        places: NDArray[Any] = self.start + self.units
        return places

    def are_wrong(self, values: NDArray[Any]) -> NDArray[Any]:
        return values != values.round().clip(self.lowest, self.highest)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Edge:
    """One layer's dependence on another, through a link or through a read in its formula."""

    source: str
    target: str
    delays: tuple[int, ...]
    via: Link | Read
    span: Span | None

    @property
    def is_reversed(self) -> bool:
        return isinstance(self.via, Read) and self.via.is_reversed


@dataclass(frozen=True)
class Settle:
    layers: tuple[str, ...]
    update: Literal["async", "layers", "sync"] = "async"
    order: Literal["index", "random"] = "index"
    steps: int = 100
    clamp: bool = False


@dataclass(frozen=True, eq=False)
class Wiring:
    name: str
    layers: dict[str, Layer]  # in declared order
    links: tuple[Link, ...]
    settles: tuple[Settle, ...] = ()
    losses: dict[str, Expr] = field(default_factory=dict)  # built-in and declared, with default arguments
    aliases: dict[str, str] = field(default_factory=dict)  # the names that blocks' results have inside them

    @cached_property
    def inputs(self) -> list[Layer]:
        return [layer for layer in self.layers.values() if layer.role in ("input", "visible")]

    @cached_property
    def outputs(self) -> list[Layer]:
        return [layer for layer in self.layers.values() if layer.role in ("output", "visible")]

    @cached_property
    def penalties(self) -> list[Layer]:
        return [layer for layer in self.layers.values() if layer.is_penalty]

    @cached_property
    def tensors(self) -> list[Tensor]:
        """Each once: the links' weights in declared order, then each layer's bias and `learn` values."""
        found: list[Any] = [link.tensor for link in self.links]
        for layer in self.layers.values():
            found += [layer.bias, *(layer.formula.leaves() if layer.formula else ())]
        return [tensor for tensor in dict.fromkeys(found) if isinstance(tensor, Tensor)]

    @cached_property
    def index_inputs(self) -> list[IndexInputs]:
        """The inputs that lookups read, whose values must be checked wherever data comes in."""
        found, start = [], 0
        for layer in self.inputs:
            for link in self.links if layer.role == "input" else ():
                if link.source.layer == layer.name and (count := link.index_map.choices):
                    lowest = -int(link.pattern.option("blanks"))
                    found.append(IndexInputs(layer, start, link.source.indices().ravel(), lowest, count - 1))
            start += layer.size
        return found

    @cached_property
    def states(self) -> list[Layer]:
        return [layer for layer in self.layers.values() if layer.integration]

    @cached_property
    def time_steps(self) -> dict[str, int]:
        """The input layers that give a `dt`, each with its place in the input vector."""
        reads = (read for layer in self.states if layer.integration for read in layer.integration.dt.leaves())
        names, starts = {read.units.layer for read in reads}, accumulate((x.size for x in self.inputs), initial=0)
        return {layer.name: start for layer, start in zip(self.inputs, starts, strict=False) if layer.name in names}

    def reads(self, layer: Layer) -> list[Read]:
        formulas = filter(None, [layer.formula, layer.integration.dt if layer.integration else None])
        return [read for formula in formulas for read in formula.leaves() if isinstance(read, Read)]

    @cached_property
    def edges(self) -> list[Edge]:
        """The links in declared order, then formulas' reads, and then diffusive links' reads of their targets."""
        found = [Edge(link.source.layer, link.target.layer, link.delays, link, link.span) for link in self.links]
        for layer in self.layers.values():
            found += [Edge(read.units.layer, layer.name, (read.delay,), read, layer.span) for read in self.reads(layer)]
        ends = ((link, link.target.layer) for link in self.links if link.diffusive)
        return found + [Edge(name, name, link.delays, link, link.span) for link, name in ends]

    @cached_property
    def graph(self) -> nx.MultiDiGraph:
        """The frozen graph that answers every question of order, cycles and reachability among layers.

        A node is a layer's name, with the attribute `layer`. An edge has the attributes `delays` and `via` of an
        `Edge`, and its key is that edge's position in `edges`.
        """
        import networkx as nx  # only now, so that checking a spec need not import it

        graph = nx.MultiDiGraph(name=self.name)
        graph.add_nodes_from((name, {"layer": layer}) for name, layer in self.layers.items())
        for key, edge in enumerate(self.edges):
            graph.add_edge(edge.source, edge.target, key, delays=edge.delays, via=edge.via)
        return nx.freeze(graph)

    def incoming(self, name: str) -> list[Link]:
        """The links into a layer, in declared order."""
        keys = sorted(key for *_, key in self.graph.in_edges(name, keys=True))
        return [self.links[key] for key in keys if key < len(self.links)]

    @cached_property
    def depths(self) -> dict[str, int]:
        """For each layer, the longest delay at which it is read."""
        depths = {name: int(layer.integration is not None) for name, layer in self.layers.items()}
        for edge in self.edges:
            depths[edge.source] = max(depths.get(edge.source, 0), *edge.delays)
        return depths

    @cached_property
    def reversals(self) -> list[Edge]:
        """The reads that run backwards in time. With any, no step can be computed until its whole sequence is known."""
        return [edge for edge in self.edges if edge.is_reversed]

    @cached_property
    def memory(self) -> int:
        """The longest delay, and at least 1 with `reversed` or `trace`: 0 for a network with no sense of time."""
        has_traces = any(node.op == "trace" for each in self.tensors if each.rule for node in each.rule.walk())
        return max([int(bool(self.reversals) or has_traces), *self.depths.values()])

    def refuse_reversal(self, what: str, remedy: str) -> None:
        """For something that has only a part of a sequence at a time."""
        for edge in self.reversals[-1:]:
            raise whole_sequence_needed(edge.target, edge.span, what, remedy)


def whole_sequence_needed(layer: str, span: Span | None, what: str, remedy: str) -> SpecError:
    message = f"{what} is not possible, since `{layer}` runs in `reverse` and so reads later steps of its sequence"
    return SpecError(message, span, remedy)
