"""Checking one statement, from a spec or from a Python call, and adding what it declares to a topology."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, count, pairwise, product
from pathlib import Path
from typing import Any, Literal

from netdsl.errors import Error, Span, SpecError, suggest
from netdsl.graph import arguments, edits
from netdsl.graph.declarations import GroupSpec, LayerSpec, LinkSpec
from netdsl.graph.steps import Column, Data, Expect, Set, Train
from netdsl.graph.topology import Topology
from netdsl.graph.wiring import Role
from netdsl.syntax.blocks import Block, substituted, with_nodes
from netdsl.syntax.definitions import Definition
from netdsl.syntax.formulas import FUNCTIONS, NAMES
from netdsl.syntax.options import METHODS, OPTIONS
from netdsl.syntax.scope import SIZED_OPTIONS, Options, Scope, as_node
from netdsl.syntax.tree import Node, Statement
from netdsl.syntax.writer import CONSTANTS

MAX_LINKS = 100_000
DEFINITIONS = ("let", "activation", "rule", "loss", "block")
Name = str | Node
Bare = Iterable[Any]  # options as a spec writes them
Named = Mapping[str, Any]  # options as Python's keywords


class Builder:
    """A method for each statement. Declarations go into the topology, and steps are returned.

    The parser gives the statement's `span`, and a list of `faults` that gathers wrong options so that it can go on.
    Without that list they are raised.
    """

    def __init__(self, topology: Topology, span: Span | None = None, faults: list[Error] | None = None) -> None:
        self.topology, self.scope, self.span, self.faults = topology, topology.scope, span, faults

    def at(self, span: Span | None) -> Builder:
        """A builder for a statement in another place."""
        other = copy.copy(self)
        other.span = span
        return other

    def _options(self, subject: str, kind: str, given: Bare, named: Named) -> Options:
        return self.scope.options(subject, OPTIONS[kind], given, named, self.faults)

    # ---- Layers and links

    def network(self, name: Name, sizes: Name | None, given: Bare, named: Named) -> None:
        self.topology.name, self.topology.span = arguments.label(name).layer, self.span
        self.topology.is_auto = sizes is not None and arguments.is_auto(sizes)
        kind = "network" if sizes is None or self.topology.is_auto else "shorthand"
        options = self._options("this network", kind, given, named)
        self.topology.options = options.changed(without=("hidden", "output", "skips"))
        if sizes is None:
            return
        parts, skip = arguments.shorthand(self.scope, "_-_" if self.topology.is_auto else sizes)
        names = ["x", *(f"h{number}" for number in range(1, len(parts) - 1)), "y"]
        for word, size in zip(names, parts, strict=True):
            role: Role = "input" if word == "x" else "output" if word == "y" else "hidden"
            self.layer(role, Node("name", word, (), size.span), size, (), None, {"activation": options.get(role)})
        if "hidden" in options and len(parts) == 2:
            raise SpecError("this network has no hidden layer", options.spans["hidden"], "leave out `hidden=`")
        for source, target in combinations(names, 2) if options.get("skips") else pairwise(names):
            self.link(source, target, (), {})
        if skip and len(parts) > 2 and not options.get("skips"):
            self.link("x", "y", (), {})

    def layer(self, role: Role, names: Any, shape: Any, given: Bare, formula: Any, named: Named) -> None:
        options = self._with_canonical_names(arguments.stated(self._options("a layer", "layer", given, named)))
        node = None if formula is None else as_node(formula)
        for end in map(arguments.label, arguments.each(names)):
            end = replace(end, layer=self.require_new_layer(end.layer, end.span))
            for part in node.walk() if node else ():
                if (
                    part.kind == "name"
                    and part.value in self.scope.lets
                    and part.value in (*self.topology.layers, end.layer)
                ):
                    raise SpecError(f"`{part.value}` is both a layer and a `let`", part.span, "rename one of them")
            sizes, formulas = arguments.shape(self.scope, shape, end.span)
            bound = node and self._canonical(self.scope.bind(node))
            formulas = tuple(size and self._canonical(size) for size in formulas)
            self.topology.layers[end.layer] = LayerSpec(
                options, end.span, end.layer, role, sizes or (() if node else (1,)), bound, formulas
            )

    def require_new_layer(self, name: str, span: Span | None) -> str:
        """The name that the layer will have."""
        if earlier := self.topology.layers.get(name := self.topology.canonical(name)):
            place = f", on line {earlier.span.outermost.line}" if earlier.span else ""
            raise SpecError(f"there is already a layer named `{name}`{place}", span, "rename one of them")
        return name

    def _canonical(self, node: Node) -> Node:
        aliases = self.topology.aliases
        named = {part.value for part in node.walk() if part.kind in ("name", "text", "selection")} if aliases else ()
        return (
            substituted(node, {name: Node("name", aliases[name]) for name in named if name in aliases})
            if named
            else node
        )

    def _with_canonical_names(self, options: Options) -> Options:
        formulas = (key for key in ("rule", "derivative", *SIZED_OPTIONS) if isinstance(options.get(key), Node))
        return options.changed({key: self._canonical(options[key]) for key in formulas})

    def penalty(self, formula: Any) -> None:
        """It is a hidden layer of one unit, which holds the formula's sum."""
        name = next(name for number in count(1) if (name := f"penalty {number}") not in self.topology.layers)
        self.layer("hidden", Node("name", name, (), self.span), 1, (), Node("call", "sum", (as_node(formula),)), {})
        self.topology.layers[name] = replace(self.topology.layers[name], is_penalty=True)

    def link(self, source: Any, target: Any, options: Bare, named: Named, symmetric: bool = False) -> None:
        if symmetric and arguments.is_sparse_matrix(named.get("weights")) and source == target:
            named = {**named, "weights": arguments.one_triangle(named["weights"])}
        given = arguments.stated(arguments.link_options(self.scope, options, named, self.faults))
        given, sources, targets = self._with_canonical_names(given), *map(self.topology.ends, (source, target))
        if len(self.topology.links) + len(sources) * len(targets) > MAX_LINKS:
            remedy = "put units that are alike in one layer, and link them with `pairs` or `mask=`"
            raise SpecError(f"this network has more than {MAX_LINKS:,} links between layers", self.span, remedy)
        self.topology.links += [LinkSpec(given, self.span, a, b, symmetric) for a, b in product(sources, targets)]

    def group(
        self, statement: Literal["settle", "integrate"], layers: Sequence[Name], given: Bare, named: Named
    ) -> None:
        if not layers:
            raise SpecError(f"`{statement}` names no layer", self.span, f"name the layers to {statement} together")
        options = self._options(f"`{statement}`", statement, given, named)
        if isinstance(options.get("dt"), str):
            options["dt"] = self.topology.canonical(options["dt"])
        ends = (replace(end, layer=self.topology.canonical(end.layer)) for end in map(arguments.label, layers))
        self.topology.groups.append(GroupSpec(options, self.span, tuple(ends), statement))

    # ---- Definitions

    def definition(self, statement: Statement) -> None:
        """Any statement whose keyword is one of `DEFINITIONS`."""
        match statement.keyword:
            case "let":
                self.let(statement.subject[0], statement.value)
            case "block":
                self.block(statement)
            case kind:
                self.define(kind, statement.subject[0], statement.value, {}, statement.options)

    def let(self, name: Name, value: Any) -> None:
        word = self._fresh(name, self.scope.lets, [*CONSTANTS, "pi", "_"])
        node = self.scope.bind(as_node(value))
        if all(part.kind in ("literal", "operation") for part in node.walk()):  # arithmetic is done once, here
            result = self.scope.value(node)
            node = node if isinstance(result, list) else Node("literal", result, (), node.span)
        self.scope.lets[word] = node

    def define(self, kind: str, head: Name, formula: Any, defaults: Named, options: Bare = ()) -> None:
        node = as_node(head)
        args = node.args or ((Node("name", "x"),) if kind == "activation" and isinstance(head, str) else ())
        args += tuple(Node("named", name, (as_node(value),)) for name, value in defaults.items())
        new = Definition.of(kind, replace(node, args=args), as_node(formula), [*map(as_node, options)])
        self._fresh(
            node, self.scope.definitions, [*FUNCTIONS, *CONSTANTS, *NAMES["rule"], *NAMES["loss"], "frozen", "off"]
        )
        own = [*NAMES[kind], *(name for name, _ in new.parameters)]
        parameters = tuple((name, default and self.scope.bind(default)) for name, default in new.parameters)
        self.scope.definitions[new.name] = replace(new, parameters=parameters, body=self.scope.bind(new.body, own))

    def block(self, statement: Statement) -> None:
        block = Block.of(statement)
        self._fresh(statement.subject[0], self.scope.blocks, [*FUNCTIONS, *CONSTANTS])
        local = [each.subject[0].value for each in block.body if each.keyword == "let"]
        own = {*dict(block.parameters), *block.own_names, *local, "net"}
        lets = {name: value for name, value in self.scope.lets.items() if name not in own}

        def bound(node: Node) -> Node:
            return Scope(lets).bind(node)

        parameters = tuple((name, default and bound(default)) for name, default in block.parameters)
        body = tuple(with_nodes(each, bound) for each in block.body)
        self.scope.blocks[block.name] = replace(block, parameters=parameters, body=body)

    def _fresh(self, name: Name, declared: Mapping[str, Any], reserved: Sequence[str]) -> str:
        end = arguments.label(name)
        if end.layer in declared or end.layer in reserved or not end.layer.isidentifier():
            fault = (
                "is declared twice" if end.layer in declared else "cannot be declared: it is built in, or not a word"
            )
            raise SpecError(f"`{end.layer}` {fault}", end.span, "choose another name")
        return end.layer

    # ---- Steps

    def data(self, source: Any, computed: Named | None, options: Bare, named: Named) -> Data:
        is_path = isinstance(source, Name | Path)
        path = arguments.label(str(source) if isinstance(source, Path) else source).layer if is_path else None
        rows = () if is_path or source is None else tuple(map(arguments.row, arguments.each(source)))
        if not isinstance(computed, Mapping | None):
            raise SpecError("`computed` maps names to formulas", help='write it like `computed={"t": "sin(p)"}`')
        formulas = (computed or {}).items()
        columns = {arguments.label(name).layer: arguments.computed(self.scope, formula) for name, formula in formulas}
        given = dict(self._options("`data`", "data", options, named))
        return Data(path, given, rows, columns, self.topology.folder, self.span)

    def column(self, name: Name, options: Bare, named: Named) -> Column:
        given = dict(self._options("`column`", "column", options, named))
        return Column(arguments.label(name).layer, given)

    def train(self, method: Name | None, options: Bare, named: Named) -> Train:
        chosen = None if method is None else arguments.label(method)
        name = chosen.layer if chosen else None
        if chosen and isinstance(method, Node) and name in self.scope.lets:
            name = str(self.scope.value(method))
        if chosen and name is not None and name not in METHODS:
            raise SpecError(f"no training method is named `{name}`", chosen.span, suggest(name, METHODS))
        given = self._options("`train`", "train", options, named)
        for option in given:
            if not (known := OPTIONS["train"][option]).applies_to(name):
                remedy = f"leave it out, or train with {' or '.join(f'`{each}`' for each in known.methods)}"
                raise SpecError(f"`{option}` does not apply to `{name}`", given.spans[option], remedy)
        if "grow" in given:
            given["grow"] = self.topology.canonical(given["grow"])
        if "only" in given:
            given["only"] = [layer for each in given["only"] for layer in self.topology.layers_meant(each)]
        for layer in given.get("only", ()) if self.topology.layers else ():
            if layer not in self.topology.layers:
                raise SpecError(
                    f"no layer is named `{layer}`", given.spans["only"], suggest(layer, self.topology.layers)
                )
        return Train(name, dict(given), self.span)

    def set(self, subject: Any, given: Bare, named: Named) -> list[Set]:
        steps = []
        for written, target in edits.subjects(self.topology, subject):
            source = replace(written, layer=self.topology.canonical(written.layer))
            if edits.links_meant(self.topology, source, target):
                options = arguments.link_options(self.scope, given, named, self.faults)
            else:
                options = self._options("a layer", "layer", given, named)
            if not options and not self.faults:
                raise SpecError("this `set` changes nothing", self.span, "give it an option, such as `frozen`")
            if "frozen" in options and not (target or source.picks) and self.topology.use_named(written.layer):
                whole = options.changed(without=[option for option in options if option != "frozen"])
                steps += [Set(end, None, whole, self.span) for end in edits.learners(self.topology, written, whole)]
                if not (options := options.changed(without=["frozen"])):
                    continue
            steps.append(Set(source, target, options, self.span))
        return steps

    def expect(self, claim: Any, given: Bare, named: Named) -> Expect:
        within = self._options("`expect`", "expect", given, named).get("within", Expect.within)
        return arguments.expectation(self.scope, claim, within, self.span)
