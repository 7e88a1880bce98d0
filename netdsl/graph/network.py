"""`Network`: the public face of a topology and its script, with one call for each statement of the language."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from netdsl.errors import SpecError
from netdsl.graph import arguments, edits
from netdsl.graph.builder import Builder, Name
from netdsl.graph.expansion import declare_layers
from netdsl.graph.filling import fill_sizes, fill_values
from netdsl.graph.including import include
from netdsl.graph.inference import infer_shapes
from netdsl.graph.patterns import Edges
from netdsl.graph.resolve import Resolver
from netdsl.graph.resolve.defaults import open_outputs
from netdsl.graph.script import Script
from netdsl.graph.steps import Column, Set, Step, Train
from netdsl.graph.topology import Topology
from netdsl.graph.wiring import Wiring
from netdsl.graph.writing import write_spec
from netdsl.syntax.options import Option
from netdsl.syntax.options.kinds import COUNT, INDEX, list_of
from netdsl.syntax.parser import raise_all, read
from netdsl.syntax.tree import Node
from netdsl.syntax.values import same

if TYPE_CHECKING:
    import networkx as nx

_UNITS = Option("units", COUNT | list_of(INDEX, "a list of unit numbers"), None, "what `resize` takes")


class Network(Topology):
    """Layers and links, with the data, training and expectations that go with them.

    >>> net = Network("xor")
    >>> net.input("x", 2).hidden("h", 1, "sigmoid").output("z", 1, "sigmoid")
    Network('xor': 3 layers, 0 links)
    >>> net.link("x", ["h", "z"]).link("h", "z", weights=10.9)
    Network('xor': 3 layers, 3 links)

    Options have the names that they have in a spec. Bare ones, such as `tanh`, `frozen` or `window(3)`, are
    positional strings, and a string means what it would mean there: `rate="decay(0.5, 0.01)"`.
    A wrong option is refused by its own call; what depends on other statements is found by `check` or `wire`.
    """

    def __init__(self, name: str = "net", sizes: str | None = None, **options: Any) -> None:
        super().__init__()
        self.columns: list[Column] = []  # how a table is encoded
        self.script = Script()
        Builder(self).network(name, sizes, (), options)

    # ---- Layers and links

    def input(self, name: Name | Sequence[Name], shape: Any = 1, *options: Any, **named: Any) -> Self:
        """`shape` is a size or a tuple of them; `"_"` or None is a size to be inferred."""
        Builder(self).layer("input", name, shape, options, None, named)
        return self

    def hidden(
        self, name: Name | Sequence[Name], shape: Any = (), *options: Any, formula: Any = None, **named: Any
    ) -> Self:
        """A `formula` computes the layer from others, or uses a block, as `formula="lstm(x, 16)"` does."""
        declare_layers(Builder(self), "hidden", name, shape, options, formula, named)
        return self

    def output(
        self, name: Name | Sequence[Name], shape: Any = (), *options: Any, formula: Any = None, **named: Any
    ) -> Self:
        declare_layers(Builder(self), "output", name, shape, options, formula, named)
        return self

    def visible(self, name: Name | Sequence[Name], shape: Any = 1, *options: Any, **named: Any) -> Self:
        """A layer that is both input and output."""
        Builder(self).layer("visible", name, shape, options, None, named)
        return self

    def penalty(self, formula: Any) -> Self:
        """Add a formula of any layers to the training loss."""
        Builder(self).penalty(formula)
        return self

    def link(self, source: Any, target: Any, *options: Any, symmetric: bool = False, **named: Any) -> Self:
        """`source -> target`, or `<->` if `symmetric`. An end is a layer, a selection like `"h[2:5]"`, or a list."""
        Builder(self).link(source, target, options, named, symmetric)
        return self

    def settle(self, *layers: Name | Sequence[Name], **named: Any) -> Self:
        Builder(self).group("settle", [name for item in layers for name in arguments.each(item)], (), named)
        return self

    def integrate(self, *layers: Name | Sequence[Name], **named: Any) -> Self:
        """How these layers, each of which has a `derivative`, advance in time."""
        Builder(self).group("integrate", [name for item in layers for name in arguments.each(item)], (), named)
        return self

    # ---- Definitions

    def let(self, name: Name, value: Any) -> Self:
        """A value for later calls to use by name."""
        Builder(self).let(name, value)
        return self

    def activation(self, head: Name, formula: Any, **defaults: Any) -> Self:
        """`activation("swish", "x * sigmoid(slope * x)", slope=1)`; the head may also be `"swish(x, slope=1)"`."""
        Builder(self).define("activation", head, formula, defaults)
        return self

    def rule(self, head: Name, formula: Any, *options: Any, **defaults: Any) -> Self:
        """The one option is `"stores"`, for a rule that writes patterns into a memory."""
        Builder(self).define("rule", head, formula, defaults, options)
        return self

    def loss(self, head: Name, formula: Any, **defaults: Any) -> Self:
        Builder(self).define("loss", head, formula, defaults)
        return self

    def block(self, head: str, body: str) -> Self:
        """`block("cell(x, size=8) -> h", text)`, where the text is what stands between the braces in a spec."""
        statement, *others = read(f"block {head} {{{body}\n}}", "<block>")
        if others:
            raise SpecError("this block's text closes a brace that it has not opened", others[0].span, "leave it out")
        Builder(self).block(statement)
        return self

    def use(self, path: str | Path) -> Self:
        """Take in the blocks, activations, rules and losses of a spec file."""
        include(self, Node("text", str(path)))
        return self

    # ---- Steps

    @property
    def steps(self) -> list[Step]:
        return self.script.steps

    @steps.setter
    def steps(self, steps: list[Step]) -> None:
        self.script.steps = steps

    def data(self, source: Any = None, *options: Any, computed: Mapping[str, Any] | None = None, **named: Any) -> Self:
        """`source` is a file's path, or a list of rows, each `"1 0 -> 1"` or a pair of inputs and targets."""
        self.script.add(Builder(self).data(source, computed, options, named), self)
        return self

    def column(self, name: Name, *options: Any, **named: Any) -> Self:
        self.columns.append(Builder(self).column(name, options, named))
        return self

    def train(self, method: Name | None = None, *options: Any, **named: Any) -> Self:
        self.script.add(self.training(method, *options, **named), self)
        return self

    def training(self, method: Name | None = None, *options: Any, **named: Any) -> Train:
        """A checked `train` step, which is not added to the network."""
        return Builder(self).train(method, options, named)

    def data_options(self, **named: Any) -> dict[str, Any]:
        """Options from Python or from flags, checked as a `data` statement's are."""
        return Builder(self).data(None, None, (), named).options

    def set(self, subject: Any, *options: Any, **named: Any) -> Self:
        """Change options and keep the weights. `subject` is a layer, some units, a link's name or `"a -> b"`.

        It acts at once, unless a `train` or an `expect` comes before it and has yet to run.
        """
        for step in Builder(self).set(subject, options, named):
            self.script.add(step, self)
        return self

    def expect(self, claim: Any, *options: Any, **named: Any) -> Self:
        """`claim` is a row such as `"1 0 -> 1"`, or a comparison such as `"test.accuracy >= 0.95"`."""
        self.script.add(Builder(self).expect(claim, options, named), self)
        return self

    # ---- Edits

    def apply(self, step: Set) -> Self:
        edits.apply(self, step)
        return self

    def remove(self, subject: Any) -> Self:
        """Remove a layer and its links, some of a layer's units, a named link, or the links `"a -> b"`."""
        edits.remove(self, subject)
        return self

    def resize(self, layer: str, units: int | Sequence[int], seed: int | None = None) -> Self:
        """Give a layer so many units, or keep only the listed ones. Given weights stay, and new ones are drawn."""
        from netdsl.graph.resizing import resize

        wanted = self.scope.option(_UNITS, units)
        kept, size = (wanted, len(wanted)) if isinstance(wanted, list) else (None, wanted)
        resize(self, arguments.label(layer).layer, kept, size, self.seed if seed is None else seed)
        return self

    def copy(self) -> Self:
        twin = super().copy()
        twin.columns, twin.script = list(self.columns), Script(list(self.steps), self.script.pending)
        return twin

    def sized(
        self,
        inputs: Mapping[str, int],
        outputs: Mapping[str, int],
        activations: Mapping[str, str] | None = None,
        choices: Mapping[str, int] | None = None,  # by input layer: how many rows a `lookup(_)` from it has
    ) -> Self:
        """A copy with `_` filled in from each layer's number of units, and with its open activations chosen."""
        twin = self.copy()
        fill_sizes(twin, {**inputs, **outputs}, activations or {}, choices or {})
        return twin

    def with_values(self, values: Mapping[str, Any], seed: int | None = None) -> Self:
        """A copy in which these tensors, by their keys, are given. `seed` is the one that they were wired with."""
        twin = self.copy()
        fill_values(twin, values, self.seed if seed is None else seed)
        twin.script.pending = False
        return twin

    # ---- Views

    @property
    def shapes(self) -> dict[str, tuple[int | None, ...]]:
        """Each layer's shape, with None where `_` cannot be inferred yet."""
        return infer_shapes(self)

    @property
    def unsized(self) -> list[str]:
        """The input and output layers whose `_` must come from data, and the targets of each `lookup(_)`."""
        names = [name for name, shape in self.shapes.items() if None in shape and self.layers[name].role != "hidden"]
        return names + [link.target.layer for link in self.open_links]

    @property
    def unsettled(self) -> list[str]:
        """The outputs whose activation the first `fit` will choose."""
        return open_outputs(self)

    @property
    def files(self) -> list[Path]:
        """The files that it uses, and those that starting values, masks, edges and names are read from."""
        holders: list[Any] = [*self.links, *(step for step in self.steps if isinstance(step, Set))]
        given = (holder.options.get(option) for holder in holders for option in ("weights", "mask", "bias"))
        paths = [path for path in given if isinstance(path, str) and path.endswith(".npy")]
        paths += [path for layer in self.layers.values() for path in layer.files]
        paths += [link.pattern.args[0] for link in self.links if link.pattern_class is Edges]
        paths += [path for layer in self.layers.values() if isinstance(path := layer.options.get("names"), str)]
        return [*self.included, *map(self.folder.named, paths)]

    def check(self) -> None:
        """Raise every mistake that can be found without data."""
        raise_all(self.script.mistakes(self))

    def wire(self, seed: int | None = None) -> Wiring:
        """The network with every size, default and name resolved. The seed chooses `random` patterns."""
        return Resolver(self, self.seed if seed is None else seed).wiring()

    @property
    def graph(self) -> nx.MultiDiGraph:
        """A node for each layer and an edge for each link, with their options as attributes."""
        from netdsl.graph.networkx_export import layer_graph

        return layer_graph(self)

    def unit_graph(self, seed: int | None = None) -> nx.MultiDiGraph:
        """A node for each unit, such as `"x[0]"`, and an edge with `weight` and `delay` for each connection."""
        from netdsl.graph.networkx_export import unit_graph

        return unit_graph(self.wire(seed), self.seed if seed is None else seed)

    def to_spec(self, arrays: dict[str, Any] | None = None) -> str:
        """Text that parses back to an equal network. Arrays go into `arrays` if it is given, and not into the text."""
        return write_spec(self, self.columns, self.steps, arrays)

    def draw(self, path: Any = None, **options: Any) -> Any:
        from netdsl.report.diagram import draw  # the one import that points upwards, listed in pyproject.toml

        return draw(self, path, **options)

    def _repr_svg_(self) -> Any:
        return self.draw().svg()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and same(self._meaning(), other._meaning())

    def _meaning(self) -> list[Any]:
        parts = [self.scope.definitions, list(self.layers.values()), self.links, self.groups, self.columns, self.steps]
        return [self.name, self.is_auto, self.seed, self.precision, self.options.get("init"), *parts]

    def __repr__(self) -> str:
        return f"Network({self.name!r}: {len(self.layers)} layers, {len(self.links)} links)"
