"""What the resolving of links and of layers both need."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from netdsl.errors import Error, SpecError
from netdsl.formula import Expr, leaf
from netdsl.graph import arguments
from netdsl.graph.declarations import Declaration, End, LayerSpec, LinkSpec
from netdsl.graph.inference import infer_shapes
from netdsl.graph.resolve.defaults import activation_of, declared_traits
from netdsl.graph.resolve.tensors import load
from netdsl.graph.shapes import Open, constant, units_of
from netdsl.graph.topology import Topology
from netdsl.graph.traits import LayerTraits
from netdsl.graph.wiring import Read, Selection
from netdsl.syntax.formulas import definition_faults
from netdsl.syntax.layer_functions import has_size
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.scope import SIZED_OPTIONS, Options
from netdsl.syntax.tree import Node
from netdsl.syntax.writer import write_node

Declared = TypeVar("Declared", LayerSpec, LinkSpec)


class Context:
    """A topology with its inferred shapes, and the mistakes that have been found in it so far."""

    def __init__(self, topology: Topology, seed: int) -> None:
        self.topology, self.seed = copy.copy(topology), seed
        self.faults: list[Error] = definition_faults(topology.scope.definitions)
        self.unread: list[Error] = []  # files that may not be opened: no mistake, until the values are needed
        self.shapes = infer_shapes(topology)
        self._selections: dict[End, Selection] = {}
        self._traits: dict[tuple[str, bool, bool, str], LayerTraits] = {}
        self.topology.options = self._sized_options(topology.options, "network")
        self.topology.layers = {name: self._sized(layer, "layer") for name, layer in topology.layers.items()}
        self.topology.links = [self._sized(link, "link") for link in topology.links]
        self.incoming = self.topology.incoming()

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except Open:
            pass
        except SpecError as fault:
            self.faults.append(fault)

    def units(self, end: End) -> Selection:
        if end not in self._selections:
            self._selections[end] = units_of(self.topology, self.shapes, end)
        return self._selections[end]

    def with_sizes(self, node: Node) -> Node:
        """The value with a number in place of each `size(…)`."""
        if (node.kind, node.value) != ("call", "size"):
            return replace(node, args=tuple(map(self.with_sizes, node.args))) if has_size(node) else node
        alone = LayerSpec(Options(), node.span, write_node(node), "hidden", (), node)
        return Node("literal", int(constant(self.topology, alone, self.shapes).value), (), node.span)

    def _sized(self, spec: Declared, kind: str) -> Declared:
        options = self._sized_options(spec.options, kind)
        return spec if options is spec.options else replace(spec, options=options)

    def _sized_options(self, options: Options, kind: str) -> Options:
        """With the formulas of sizes worked out. One that is wrong, or still open, is left out."""
        scope, given = self.topology.scope, options
        for name in SIZED_OPTIONS:
            if isinstance(formula := given.get(name), Node):
                options = options.changed(without=[name])
                with self.gathering():
                    options[name] = scope.option(OPTIONS[kind][name], self.with_sizes(formula))
        if (pattern := given.get("pattern")) and pattern.args and isinstance(share := pattern.args[0], Node):
            options = options.changed(without=["pattern"])
            with self.gathering():
                pattern = replace(pattern, args=(scope.value(self.with_sizes(share)),))
                options["pattern"] = arguments.checked_pattern(scope, pattern, share.span)
        return options

    def activation(self, name: str) -> Node:
        return activation_of(self.topology.layers[name], self.incoming[name])

    def starting_traits(self, name: str) -> LayerTraits:
        """Layers that are written alike share theirs, since working them out is a quarter of the time to wire one."""
        layer = self.topology.layers[name]
        text = write_node(layer.equation or self.activation(name))
        key = layer.role, bool(layer.derivative), bool(layer.formula), text
        if key not in self._traits:
            self._traits[key] = declared_traits(self.topology.scope, layer, self.incoming[name], True)
        return self._traits[key]

    def loaded(self, spec: Declaration, option: str, value: Any) -> Any:
        """The value, or the array in the file that it names. None if that file may not be opened."""
        if not isinstance(value, str):
            return value
        if self.topology.folder.reads_weights and not self.topology.folder.is_closed:
            return load(spec, option, value, self.topology.folder)
        self.unread.append(spec.fault(option, f"`{value}` may not be opened here", "write the numbers out"))
        return None

    def _read(self, node: Node) -> Expr | None:
        """A `rule=` may read layers by name."""
        if node.kind == "operation" or node.value not in self.topology.layers:
            return None
        return leaf(Read(self.units(arguments.selection(self.topology.scope, node))))

    def learning(self, spec: Declaration, role: str) -> dict[str, Any]:
        """How a link's or a layer's tensors learn, as `Tensor` fields."""
        options = spec.options
        rule = self.topology.scope.formula("rule", options["rule"], self._read) if "rule" in options else None
        if rule and "target" in rule.names() and role == "hidden":
            raise spec.fault("rule", f"`{rule}` needs a target, and a hidden layer has none", "use it on an output")
        return {"frozen": options.get("frozen", False), "rule": rule, "rate": float(options.get("rate", 1))}
