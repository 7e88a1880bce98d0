"""Declaring layers and links from statements, with each use of a block expanded into the ones that it stands for.

After this a network is flat, so nothing that runs it knows of blocks. A `Use` remembers what each one made.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar, cast

from netdsl.errors import Span, SpecError
from netdsl.graph import arguments
from netdsl.graph.builder import Bare, Builder, Named
from netdsl.graph.declarations import (
    OF_LAYER_VALUES,
    OF_WEIGHTS,
    Declaration,
    GroupSpec,
    LayerSpec,
    LinkSpec,
    Use,
    write_shape,
)
from netdsl.graph.patterns import Edges
from netdsl.graph.resolve.defaults import has_values
from netdsl.graph.topology import Topology
from netdsl.graph.wiring import Role
from netdsl.syntax.blocks import Block, library_block, substituted, with_nodes
from netdsl.syntax.definitions import bound_arguments
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.scope import Options, Scope, as_node
from netdsl.syntax.tree import Node, Statement
from netdsl.syntax.writer import CONSTANTS

ROLES = ("input", "hidden", "output", "visible")
MAX_LAYERS = 5_000  # that blocks may make
MAX_NESTING = 20
_READING_OPTIONS = ("derivative", "rule", "dt")  # those whose values may read layers
Declared = TypeVar("Declared", LayerSpec, LinkSpec)


def find_block(scope: Scope, name: str) -> Block | None:
    """A spec's own block, or else the library's, unless the spec has an activation of that name."""
    return scope.blocks.get(name) or (None if name in scope.definitions else library_block(name))


def declare(build: Builder, statement: Statement, within: tuple[str, ...] = ()) -> None:
    """Carry out a statement of layers, a link, a group or a `penalty`. `within` names the blocks around it."""
    subject, options = statement.subject, statement.options
    match statement.keyword:
        case "link":
            for source, arrow, target in zip(subject[::2], subject[1::2], subject[2::2], strict=False):
                build.at(arrow.span).link(source, target, options, {}, arrow.value == "<->")
        case "settle":
            build.group("settle", subject, options, {})
        case "integrate":
            build.group("integrate", subject, options, {})
        case "penalty":
            build.penalty(statement.value)
        case role:
            for layer in subject:
                declare_layers(build, cast(Role, role), layer, layer.args, options, statement.value, {}, within)


def declare_layers(
    build: Builder,
    role: Role,
    names: Any,
    shape: Any,
    given: Bare,
    formula: Any,
    named: Named,
    within: tuple[str, ...] = (),
) -> None:
    """Layers, or uses of a block if the formula is a call of one."""
    call = None if formula is None else as_node(formula)
    if not (call and call.kind == "call" and (block := find_block(build.scope, call.value))):
        _refuse_block_options(build.scope, given := tuple(given))
        return build.layer(role, names, shape, given, formula, named)
    options = build.scope.options(f"a use of `{block.name}`", OPTIONS["layer"] | OPTIONS["use"], given, named)
    for end in map(arguments.label, arguments.each(names)):
        _Expansion(build, block, end.layer, end.span, options, within).use(role, shape, build.scope.bind(call))
    return None


def _fewest_layers(scope: Scope, block: Block, depth: int, known: dict[str, int]) -> int:
    """How many layers a use of a block must make, counting the blocks that it uses down to this depth."""
    if block.name not in known:
        known[block.name], total = 1, 0  # a block that uses itself is refused later
        local = {*dict(block.parameters), *(each.subject[0].value for each in block.body if each.keyword == "let")}
        for statement in (each for each in block.body if each.keyword == "hidden"):
            call = statement.value
            inner = depth and call and call.kind == "call" and call.value not in local and find_block(scope, call.value)
            total += len(statement.subject) * (_fewest_layers(scope, inner, depth - 1, known) if inner else 1)
        known[block.name] = total
    return known[block.name]


def _refuse_block_options(scope: Scope, given: Bare) -> None:
    """A block where an activation would stand, or a use's option on a plain layer, would only be an unknown option."""
    for node in (each for each in given if isinstance(each, Node)):
        block = find_block(scope, node.value) if node.kind in ("name", "call") else None
        if block and block.name not in (*scope.lets, *scope.known("activation")):
            remedy = f"write it after `=`, as in `hidden a = {block.head.partition(' -> ')[0]}`"
            raise SpecError(f"`{block.name}` is a block, and not an activation", node.span, remedy)
        if node.kind == "named" and node.value in OPTIONS["use"].keys() - OPTIONS["layer"].keys():
            remedy = "put the layer and its links in a `block`, and use that"
            raise SpecError(f"`{node.value}` is for a use of a block, and this is a plain layer", node.span, remedy)


class _Expansion:
    """One use of a block."""

    def __init__(
        self, build: Builder, block: Block, name: str, span: Span | None, options: Options, within: tuple[str, ...]
    ) -> None:
        self.topology, self.block, self.name, self.span, self.options = build.topology, block, name, span, options
        self.outer, self.within = build, (*within, block.name)
        # A spec's `let` values are already in its own blocks and in the arguments, and must not reach the library's.
        self.build = build.at(span)
        self.build.scope = replace(build.scope, lets={})

    def use(self, role: Role, sizes: Any, call: Node) -> None:
        topology, name, options = self.topology, self.name, self.options
        self._check(role)
        added, values = _Added(topology), self._arguments(call)
        copies = [f"{name}.{number}" for number in range(options["repeat"])] if "repeat" in options else [name]
        last = f"{copies[-1]}.{self.block.result}"
        if options.get("reverse"):
            values |= {key: self._layer(key, Node("call", "reversed", (values[key],))) for key in self._read(values)}
        else:
            topology.aliases |= {alias: topology.canonical(name) for alias in (copies[-1], last) if alias != name}
        for number, copy in enumerate(copies):
            if copy != name:
                topology.aliases.setdefault(f"{copy}.{self.block.result}", copy)
            self._copy(copy, values, self._lender(number))
            values = values | {key: Node("name", copy, (), self.span) for key, _ in self.block.parameters[:1]}
        if options.get("reverse"):
            self._declare(name, Node("call", "reversed", (Node("name", last, (), self.span),)))
        fixed = added.frozen()
        if options.get("frozen"):
            added.freeze()
        self._finish(role, sizes)
        shape = topology.layers[topology.canonical(name)].shape if arguments.each(sizes) else ()
        topology.uses[name] = Use(options, self.span, name, role, shape, call, *added.declarations(), fixed)

    def _lender(self, number: int) -> str | None:
        """The copy whose weights this one has, if it has none of its own."""
        lender, first = self.options.get("tie"), 0 if self.options.get("shared") else number
        if "repeat" not in self.options:
            return None if lender is None else str(lender)
        return f"{lender or self.name}.{first}" if lender or first != number else None

    def _finish(self, role: Role, sizes: Any) -> None:
        """The result takes the role, the shape and the layer options that the use states."""
        layer = self.topology.layers[self.topology.canonical(self.name)]
        own = Options(
            {key: value for key, value in self.options.items() if key not in OPTIONS["use"]}, self.options.spans
        )
        layer = replace(layer, role=role, options=arguments.stated(layer.options.changed(own)))
        if arguments.each(sizes):
            shape, formulas = arguments.shape(self.outer.scope, sizes, self.span)
            if not layer.shape or None in layer.shape:
                layer = replace(layer, shape=shape, sizes=formulas)
            elif None not in shape and shape != layer.shape:
                message = f"`{self.block.name}` gives the shape {write_shape(layer.shape)} here"
                raise SpecError(message, self.span, f"write that shape after `{self.name}`, or none")
        self.topology.layers[layer.name] = layer

    def _check(self, role: Role) -> None:
        name, options = self.block.name, self.options
        if name in self.within[:-1]:
            circle = " -> ".join(self.within[self.within.index(name) :])
            raise SpecError(f"the block `{name}` uses itself: {circle}", self.span, "use `repeat=` for a stack of it")
        if len(self.within) > MAX_NESTING:
            raise SpecError(f"blocks are nested more than {MAX_NESTING} deep", self.span, "write it more simply")
        if role in ("input", "visible"):
            raise SpecError(f"`{self.name}` takes its values from the data", self.span, "use blocks in hidden layers")
        self.build.require_new_layer(self.name, self.span)
        if options.get("shared") and "repeat" not in options:
            raise SpecError("`shared` is for the copies that `repeat=` makes", options.spans["shared"], "add `repeat=`")
        if "repeat" in options and not self.block.parameters:
            message = f"`{name}` has no argument to take the result of the copy before"
            raise SpecError(message, options.spans["repeat"], "give it a first parameter for its input")
        # The outermost use counts those within it, since blocks that double would take seconds to reach the limit.
        each = _fewest_layers(self.build.scope, self.block, MAX_NESTING if len(self.within) == 1 else 0, {})
        if len(self.topology.layers) + options.get("repeat", 1) * each > MAX_LAYERS:
            message = f"this use of `{name}` makes the network more than {MAX_LAYERS:,} layers"
            raise SpecError(message, options.spans.get("repeat") or self.span, "use fewer copies")

    def _arguments(self, call: Node) -> dict[str, Node]:
        """The value of each parameter. An argument that is a formula of layers gets a layer, if the block needs one."""
        values = bound_arguments(self.block.name, self.block.parameters, call, f"it is declared as `{self.block.head}`")
        for key, default in self.block.parameters:
            if key not in values and default:
                values[key] = substituted(default, values, self.span)
            if self._needs_layer(key, values[key]):
                values[key] = self._layer(key, values[key], self.within[:-1])
        return values

    def _needs_layer(self, key: str, value: Node) -> bool:
        if value.kind == "call" and find_block(self.build.scope, value.value):
            return any(arg.kind != "named" for arg in value.args)  # with none, the block itself is being handed in
        if value.kind == "selection":
            return any(node.kind == "selection" and node.value == key and node.args for node in self._nodes())
        return value.kind in ("call", "operation") and bool(self._read({key: value}))

    def _is_layers(self, value: Node) -> bool:
        """Whether a value reads layers. They may be declared later, so this is told from what else a name can be."""
        scope, word = self.build.scope, value.value
        if value.kind in ("name", "selection"):
            other_words = [*CONSTANTS, "pi", "_", "net", *scope.known("activation")]
            return word in self.topology.layers or not (word in other_words or find_block(scope, word))
        # The formulas of an edge list read columns, a rule reads its own layers, and `size` reads no values.
        is_opaque = value.kind == "call" and word in ("size", Edges.name, *scope.known("rule"))
        return not is_opaque and any(map(self._is_layers, value.args))

    def _nodes(self) -> Iterator[Node]:
        """The parts of the body in which it can read a layer. In other options a name is a word, such as `euler`."""
        for statement in self.block.body:
            formulas = (each for each in statement.options if each.kind == "named" and each.value in _READING_OPTIONS)
            for node in (*statement.subject, *filter(None, [statement.value]), *formulas):
                yield from node.walk()

    def _read(self, values: dict[str, Node]) -> list[str]:
        """The parameters that hold layers which the block reads."""
        named = {node.value for node in self._nodes() if node.kind in ("name", "selection")}
        return [key for key, value in values.items() if key in named and self._is_layers(value)]

    def _layer(self, key: str, formula: Node, within: tuple[str, ...] = ()) -> Node:
        name = f"{self.name}.{key}"
        return self._declare(f"{name}.reversed" if name in self.topology.layers else name, formula, within)

    def _declare(self, name: str, formula: Node, within: tuple[str, ...] = ()) -> Node:
        node = Node("name", name, (), self.span)
        declare_layers(self.build, "hidden", node, (), (), formula, {}, within)
        return node

    def _copy(self, name: str, values: dict[str, Node], lender: str | None) -> None:
        """The body once, with `name.` before the names of its layers and links."""
        block, added = self.block, _Added(self.topology)
        values = values | {key: Node("name", f"{name}.{key}") for key in block.own_names}
        for statement in sorted(block.body, key=lambda each: each.keyword != "let"):
            if statement.keyword == "let" and statement.value:
                values[statement.subject[0].value] = substituted(statement.value, values, self.span)
            else:
                build = self.build.at(replace(statement.span, used_at=self.span))
                declare(build, with_nodes(statement, lambda node: substituted(node, values, self.span)), self.within)
        added.name_links(name)
        if lender:
            added.tie(name, lender, self.options.spans.get("tie"))


class _Added:
    """The declarations that a topology gains from now on."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.layers, self.links, self.groups = len(topology.layers), len(topology.links), len(topology.groups)

    def declarations(self) -> tuple[tuple[LayerSpec, ...], tuple[LinkSpec, ...], tuple[GroupSpec, ...]]:
        topology = self.topology
        layers = tuple(islice(reversed(topology.layers.values()), len(topology.layers) - self.layers))[::-1]
        return layers, tuple(topology.links[self.links :]), tuple(topology.groups[self.groups :])

    def name_links(self, prefix: str) -> None:
        """Every link gets a name, so that a tie or a `set` can tell it from others between the same layers."""
        self._change_links(lambda number, link: {"name": link.options.get("name", f"{prefix}.#{number}")})

    def frozen(self) -> frozenset[str]:
        layers, links, _ = self.declarations()
        options = {it.name: it.options for it in layers} | {it.options["name"]: it.options for it in links}
        return frozenset(name for name in options if options[name].get("frozen"))

    def freeze(self) -> None:
        self._change_links(lambda _, link: {} if link.weightless or "tie" in link.options else {"frozen": True})
        self._change_layers(lambda layer: {} if "tie" in layer.options else {"frozen": True})

    def tie(self, prefix: str, lender: str, span: Span | None) -> None:
        """Each link and layer borrows the values of its twin, whose name has the lender's in place of the prefix."""
        inner = {name: alias for alias, name in self.topology.aliases.items() if alias.startswith(f"{prefix}.")}

        def borrowing(declared: Declaration, name: str, own: Sequence[str]) -> Options:
            owner = declared.options.get("tie", name)
            owner = inner.get(owner, owner)
            twin = lender + owner.removeprefix(prefix) if owner.startswith(f"{prefix}.") else owner
            return Options(dict.fromkeys(own, ...) | {"tie": twin}, {"tie": span})

        self._change_links(lambda _, link: {} if link.weightless else borrowing(link, link.options["name"], OF_WEIGHTS))
        self._change_layers(lambda layer: borrowing(layer, layer.name, ("bias", *OF_LAYER_VALUES)))

    def _change_links(self, changes: Callable[[int, LinkSpec], Mapping[str, Any]]) -> None:
        links = self.declarations()[1]
        self.topology.links[self.links :] = [_changed(link, changes(at, link)) for at, link in enumerate(links)]

    def _change_layers(self, changes: Callable[[LayerSpec], Mapping[str, Any]]) -> None:
        """Those that have a bias or a `learn` value."""
        layers, links, _ = self.declarations()
        for layer in layers:
            if has_values(self.topology.scope, layer, [link for link in links if link.target.layer == layer.name]):
                self.topology.layers[layer.name] = _changed(layer, changes(layer))


def _changed(declared: Declared, changes: Mapping[str, Any]) -> Declared:
    """An option that is given as `...` is taken away."""
    options = declared.options.changed(changes).changed(without=[key for key in changes if changes[key] is ...])
    return replace(declared, options=options)
