"""`Network`: a description of a network, built by one call for each statement of the language."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from netdsl.access import Folder
from netdsl.errors import Error, Span, SpecError, suggest
from netdsl.graph import arguments, edits
from netdsl.graph.declarations import LayerSpec, LinkSpec, SettleSpec
from netdsl.graph.resolve import Resolver, unsettled
from netdsl.graph.shapes import infer_shapes
from netdsl.graph.steps import Column, Data, Expect, Set, Step, Train
from netdsl.graph.wiring import Role, Wiring
from netdsl.graph.writing import write_spec
from netdsl.syntax.formulas import FUNCTIONS, NAMES, Definition
from netdsl.syntax.options import METHODS, OPTIONS, Option
from netdsl.syntax.options.kinds import COUNT, INDEX, list_of
from netdsl.syntax.parser import raise_all
from netdsl.syntax.scope import Options, Scope, as_node
from netdsl.syntax.tree import Node
from netdsl.syntax.values import same
from netdsl.syntax.writer import CONSTANTS

if TYPE_CHECKING:
    import networkx as nx

MAX_LINKS = 100_000
Name = str | Node
_UNITS = Option("units", COUNT | list_of(INDEX, "a list of unit numbers"), None, "what `resize` takes")


class Network:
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
        self.name = "net"
        self.options = Options()
        self.scope = Scope()
        self.layers: dict[str, LayerSpec] = {}
        self.links: list[LinkSpec] = []
        self.settles: list[SettleSpec] = []
        self.columns: list[Column] = []
        self.steps: list[Step] = []
        self.folder = Folder()  # what paths are relative to, and which files they may reach
        self.span: Span | None = None
        self._waiting = False  # a `train` or `expect` has yet to run, so a `set` must wait its turn
        # While a spec is read: the statement's place, and the list that gathers mistakes in options.
        self._at: Span | None = None
        self._faults: list[Error] | None = None
        self._begin(name, sizes, (), options)

    def _begin(self, name: Name, sizes: Name | None, given: Iterable[Any], named: Mapping[str, Any]) -> None:
        self.name, self.span = arguments.label(name).layer, self._at
        options = self._options("this network", "network" if sizes is None else "shorthand", given, named)
        self.options = options.changed(without=("hidden", "output", "skips"))
        if sizes is None:
            return
        parts, skip = arguments.shorthand(self.scope, sizes)
        names = ["x", *(f"h{number}" for number in range(1, len(parts) - 1)), "y"]
        for word, size in zip(names, parts, strict=True):
            role: Role = "input" if word == "x" else "output" if word == "y" else "hidden"
            self._layer(role, Node("name", word, (), size.span), size, (), None, {"activation": options.get(role)})
        if "hidden" in options and len(parts) == 2:
            raise SpecError("this network has no hidden layer", options.spans["hidden"], "leave out `hidden=`")
        for source, target in combinations(names, 2) if options.get("skips") else pairwise(names):
            self.link(source, target)
        if skip and len(parts) > 2 and not options.get("skips"):
            self.link("x", "y")

    def _options(self, subject: str, kind: str, given: Iterable[Any], named: Mapping[str, Any]) -> Options:
        return self.scope.options(subject, OPTIONS[kind], given, named, self._faults)

    # ---- Layers and links

    def input(self, name: Name | Sequence[Name], shape: Any = 1, *options: Any, **named: Any) -> Self:
        """`shape` is a size or a tuple of them; `"_"` or None is a size to be inferred."""
        return self._layer("input", name, shape, options, None, named)

    def hidden(
        self, name: Name | Sequence[Name], shape: Any = 1, *options: Any, formula: Any = None, **named: Any
    ) -> Self:
        return self._layer("hidden", name, shape, options, formula, named)

    def output(
        self, name: Name | Sequence[Name], shape: Any = 1, *options: Any, formula: Any = None, **named: Any
    ) -> Self:
        return self._layer("output", name, shape, options, formula, named)

    def visible(self, name: Name | Sequence[Name], shape: Any = 1, *options: Any, **named: Any) -> Self:
        """A layer that is both input and output."""
        return self._layer("visible", name, shape, options, None, named)

    def _layer(
        self, role: Role, names: Any, shape: Any, given: Iterable[Any], formula: Any, named: Mapping[str, Any]
    ) -> Self:
        options = arguments.stated(self._options("a layer", "layer", given, named))
        node = None if formula is None else as_node(formula)
        for end in map(arguments.label, arguments.each(names)):
            if earlier := self.layers.get(end.layer):
                place = f", on line {earlier.span.line}" if earlier.span else ""
                raise SpecError(f"there is already a layer named `{end.layer}`{place}", end.span, "rename one of them")
            for part in node.walk() if node else ():
                if part.kind == "name" and part.value in self.scope.lets and part.value in (*self.layers, end.layer):
                    raise SpecError(f"`{part.value}` is both a layer and a `let`", part.span, "rename one of them")
            sizes = arguments.shape(self.scope, shape, end.span)
            self.layers[end.layer] = LayerSpec(
                options, end.span, end.layer, role, sizes, node and self.scope.bind(node)
            )
        return self

    def link(self, source: Any, target: Any, *options: Any, symmetric: bool = False, **named: Any) -> Self:
        """`source -> target`, or `<->` if `symmetric`. An end is a layer, a selection like `"h[2:5]"`, or a list."""
        given = arguments.stated(arguments.link_options(self.scope, options, named, self._faults))
        sources, targets = (arguments.ends(self.scope, end, self.layers) for end in (source, target))
        if len(self.links) + len(sources) * len(targets) > MAX_LINKS:
            remedy = "put units that are alike in one layer, and link them with `pairs` or `mask=`"
            raise SpecError(f"this network has more than {MAX_LINKS:,} links between layers", self._at, remedy)
        self.links += [LinkSpec(given, self._at, a, b, symmetric) for a, b in product(sources, targets)]
        return self

    def settle(self, *layers: Name | Sequence[Name], **named: Any) -> Self:
        return self._settle([name for item in layers for name in arguments.each(item)], (), named)

    def _settle(self, layers: Sequence[Name], given: Iterable[Any], named: Mapping[str, Any]) -> Self:
        if not layers:
            raise SpecError("`settle` names no layer", self._at, "name the layers that settle together")
        options = self._options("`settle`", "settle", given, named)
        self.settles.append(SettleSpec(options, self._at, tuple(map(arguments.label, layers))))
        return self

    # ---- Definitions

    def let(self, name: Name, value: Any) -> Self:
        """A value for later calls to use by name."""
        word = self._fresh(name, self.scope.lets, [*CONSTANTS, "pi", "_"])
        node = self.scope.bind(as_node(value))
        if all(part.kind in ("literal", "operation") for part in node.walk()):  # arithmetic is done once, here
            result = self.scope.value(node)
            node = node if isinstance(result, list) else Node("literal", result, (), node.span)
        self.scope.lets[word] = node
        return self

    def activation(self, head: Name, formula: Any, **defaults: Any) -> Self:
        """`activation("swish", "x * sigmoid(slope * x)", slope=1)`; the head may also be `"swish(x, slope=1)"`."""
        return self._define("activation", head, formula, defaults)

    def rule(self, head: Name, formula: Any, *options: Any, **defaults: Any) -> Self:
        """The one option is `"stores"`, for a rule that writes patterns into a memory."""
        return self._define("rule", head, formula, defaults, options)

    def loss(self, head: Name, formula: Any, **defaults: Any) -> Self:
        return self._define("loss", head, formula, defaults)

    def _define(
        self, kind: str, head: Name, formula: Any, defaults: Mapping[str, Any], options: Iterable[Any] = ()
    ) -> Self:
        node = as_node(head)
        args = node.args or ((Node("name", "x"),) if kind == "activation" and isinstance(head, str) else ())
        args += tuple(Node("named", word, (as_node(value),)) for word, value in defaults.items())
        new = Definition.of(kind, replace(node, args=args), as_node(formula), [*map(as_node, options)])
        self._fresh(
            node, self.scope.definitions, [*FUNCTIONS, *CONSTANTS, *NAMES["rule"], *NAMES["loss"], *OPTIONS["layer"]]
        )
        own = [*NAMES[kind], *(word for word, _ in new.parameters)]
        parameters = tuple((word, default and self.scope.bind(default)) for word, default in new.parameters)
        self.scope.definitions[new.name] = replace(new, parameters=parameters, body=self.scope.bind(new.body, own))
        return self

    def _fresh(self, name: Name, declared: Mapping[str, Any], reserved: Sequence[str]) -> str:
        end = arguments.label(name)
        if end.layer in declared or end.layer in reserved or not end.layer.isidentifier():
            fault = (
                "is declared twice" if end.layer in declared else "cannot be declared: it is built in, or not a word"
            )
            raise SpecError(f"`{end.layer}` {fault}", end.span, "choose another name")
        return end.layer

    # ---- Steps

    def data(self, source: Any = None, *options: Any, computed: Mapping[str, Any] | None = None, **named: Any) -> Self:
        """`source` is a file's path, or a list of rows, each `"1 0 -> 1"` or a pair of inputs and targets."""
        is_path = isinstance(source, Name | Path)
        path = arguments.label(str(source) if isinstance(source, Path) else source).layer if is_path else None
        rows = () if is_path or source is None else tuple(map(arguments.row, arguments.each(source)))
        if not isinstance(computed, Mapping | None):
            raise SpecError("`computed` maps names to formulas", help='write it like `computed={"t": "sin(p)"}`')
        formulas = (computed or {}).items()
        columns = {arguments.label(word).layer: arguments.computed(self.scope, formula) for word, formula in formulas}
        given = dict(self._options("`data`", "data", options, named))
        self.steps.append(Data(path, given, rows, columns, self.folder, self._at))
        return self

    def column(self, name: Name, *options: Any, **named: Any) -> Self:
        given = dict(self._options("`column`", "column", options, named))
        self.columns.append(Column(arguments.label(name).layer, given))
        return self

    def train(self, method: Name | None = None, *options: Any, **named: Any) -> Self:
        self.steps.append(self.training(method, *options, **named))
        self._waiting = True
        return self

    def training(self, method: Name | None = None, *options: Any, **named: Any) -> Train:
        """A checked `train` step, which is not added to the network."""
        chosen = None if method is None else arguments.label(method)
        word = chosen.layer if chosen else None
        if chosen and isinstance(method, Node) and word in self.scope.lets:
            word = str(self.scope.value(method))
        if chosen and word is not None and word not in METHODS:
            raise SpecError(f"no training method is named `{word}`", chosen.span, suggest(word, METHODS))
        given = self._options("`train`", "train", options, named)
        for option in given:
            if word and (methods := OPTIONS["train"][option].methods) and word not in methods:
                remedy = f"leave it out, or train with {' or '.join(f'`{each}`' for each in methods)}"
                raise SpecError(f"`{option}` does not apply to `{word}`", given.spans[option], remedy)
        for layer in given.get("only", ()) if self.layers else ():
            if layer not in self.layers:
                raise SpecError(f"no layer is named `{layer}`", given.spans["only"], suggest(layer, self.layers))
        return Train(word, dict(given), self._at)

    def data_options(self, **named: Any) -> dict[str, Any]:
        """Options from Python or from flags, checked as a `data` statement's are."""
        return dict(self._options("`data`", "data", (), named))

    def set(self, subject: Any, *options: Any, **named: Any) -> Self:
        """Change options and keep the weights. `subject` is a layer, some units, a link's name or `"a -> b"`.

        It acts at once, unless a `train` or an `expect` comes before it and has yet to run.
        """
        for step in edits.changes(self, subject, options, named):
            if self._waiting:
                self.steps.append(step)
            else:
                self.apply(step)
        return self

    def expect(self, claim: Any, *options: Any, **named: Any) -> Self:
        """`claim` is a row such as `"1 0 -> 1"`, or a comparison such as `"test.accuracy >= 0.95"`."""
        within = self._options("`expect`", "expect", options, named).get("within", Expect.within)
        self.steps.append(arguments.expectation(self.scope, claim, within, self._at))
        self._waiting = True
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
        """Declarations never change and arrays are read-only, so a copy shares them."""
        twin = copy.copy(self)
        for part in ("layers", "links", "settles", "columns", "steps"):
            setattr(twin, part, copy.copy(getattr(self, part)))
        twin.scope = Scope(dict(self.scope.lets), dict(self.scope.definitions))
        return twin

    def sized(
        self, inputs: Mapping[str, int], outputs: Mapping[str, int], activations: Mapping[str, str] | None = None
    ) -> Self:
        """A copy with `_` filled in from each layer's number of units, and with its open activations settled."""
        twin = self.copy()
        edits.fill(twin, {**inputs, **outputs}, activations or {})
        return twin

    def with_values(self, values: Mapping[str, Any], seed: int | None = None) -> Self:
        """A copy in which these tensors, by their keys, are given. `seed` is the one that they were wired with."""
        twin = self.copy()
        edits.give(twin, values, self.seed if seed is None else seed)
        twin._waiting = False
        return twin

    # ---- Views

    @property
    def seed(self) -> int:
        return int(self.options.get("seed", OPTIONS["network"]["seed"].default))

    @property
    def precision(self) -> str:
        return str(self.options.get("precision", OPTIONS["network"]["precision"].default))

    @property
    def shapes(self) -> dict[str, tuple[int | None, ...]]:
        """Each layer's shape, with None where `_` cannot be inferred yet."""
        return infer_shapes(self)

    @property
    def unsized(self) -> list[str]:
        """The input and output layers whose `_` must come from data."""
        return [word for word, shape in self.shapes.items() if None in shape and self.layers[word].role != "hidden"]

    @property
    def unsettled(self) -> list[str]:
        """The outputs whose activation the first `fit` will choose."""
        return unsettled(self)

    @property
    def files(self) -> list[Path]:
        """The files that weights and masks are read from."""
        holders: list[Any] = [*self.links, *(step for step in self.steps if isinstance(step, Set))]
        given = (holder.options.get(option) for holder in holders for option in ("weights", "mask"))
        return [self.folder.path / path for path in given if isinstance(path, str)]

    def check(self) -> None:
        """Raise every mistake that can be found without data."""
        raise_all(edits.mistakes(self))

    def wire(self, seed: int | None = None) -> Wiring:
        """The network with every size, default and name resolved. The seed chooses `random` patterns."""
        return Resolver(self, self.seed if seed is None else seed).wiring()

    @property
    def graph(self) -> nx.MultiDiGraph:
        """A node for each layer and an edge for each link, with their options as attributes."""
        from netdsl.graph.views import layer_graph

        return layer_graph(self)

    def unit_graph(self, seed: int | None = None) -> nx.MultiDiGraph:
        """A node for each unit, such as `"x[0]"`, and an edge with `weight` and `delay` for each connection."""
        from netdsl.graph.views import unit_graph

        return unit_graph(self.wire(seed), self.seed if seed is None else seed)

    def to_spec(self, arrays: dict[str, Any] | None = None) -> str:
        """Text that parses back to an equal network. Arrays go into `arrays` if it is given, and not into the text."""
        return write_spec(self, arrays)

    def draw(self, path: Any = None, **options: Any) -> Any:
        from netdsl import draw  # a lazy name of the public face, since drawing is built on this package

        return draw(self, path, **options)

    def _repr_svg_(self) -> Any:
        return self.draw().svg()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and same(self._meaning(), other._meaning())

    def _meaning(self) -> list[Any]:
        parts = [self.scope.definitions, list(self.layers.values()), self.links, self.settles, self.columns, self.steps]
        return [self.name, self.seed, self.precision, *map(self.options.get, ("init", "learnt")), *parts]

    def __repr__(self) -> str:
        return f"Network({self.name!r}: {len(self.layers)} layers, {len(self.links)} links)"
