"""What the layer view shows, before any of it has a place: nodes, the clusters round them, and arrows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from netdsl.drawing.captions import dropout_words, kind, layer_words, typeset, use_words, wrapped
from netdsl.drawing.drawn_network import DrawnNetwork, LayerEdge
from netdsl.drawing.operators import Operator, operators
from netdsl.drawing.parts import Part, Parts
from netdsl.graph.wiring import Layer


@dataclass(eq=False)
class Node:
    """A layer, a folded block, or a product or sum in a formula."""

    name: str
    form: Literal["layer", "block", "stack", "operator"]  # a stack is a repeated block
    title: str
    kind: str = "formula"  # which of a theme's kinds it is
    facts: list[str] = field(default_factory=list)
    parameters: int | None = None
    cluster: Cluster | None = None


@dataclass(eq=False)
class Cluster:
    """An opened block. With no title it has no frame, and is the whole diagram or one of its rows."""

    name: str
    title: str = ""
    facts: list[str] = field(default_factory=list)
    parameters: int | None = None
    cluster: Cluster | None = None  # the one around it
    members: list[Node | Cluster] = field(default_factory=list)


@dataclass(eq=False)
class Connection:
    source: Node
    target: Node
    delays: tuple[int, ...] = (0,)
    edge: LayerEdge | None = None  # None where it stands for whatever a folded block does with its argument or itself
    label: str = ""
    is_reversed: bool = False  # it comes from the next time step, and not from the last


class LayerGraph:
    def __init__(self, net: DrawnNetwork, expand: bool | Sequence[str], unrolled: bool) -> None:
        """An unrolled diagram has neither clusters nor operators, and opens no block that runs in reverse."""
        self.net, self.parts, self.unrolled = net, Parts(net, expand), unrolled
        self.root, self.nodes, self.connections = Cluster(""), list[Node](), list[Connection]()
        if unrolled:
            self.parts.stand_ins, self.parts.drawn_once = {}, set()
            for each in self.parts.all.values():
                each.is_open &= not each.use.options.get("reverse")
        self._clusters: dict[Part, Cluster] = {}
        self._boxes: dict[Part | str, Node] = {}  # for each folded part, and each layer that is drawn
        self._operands: dict[str, list[tuple[Node | LayerEdge, Node, str]]] = defaultdict(list)
        self._reads = defaultdict[str, list[LayerEdge]](list)
        for edge in net.edges:
            self._reads[edge.target.layer] += [edge] * bool(edge.read)
        for name, layer in net.wiring.layers.items():
            if name in self.parts.stand_ins:
                continue
            if not (part := self.parts.folded(name)):
                self._boxes[name] = self._layer(layer)
            elif part not in self._boxes:
                self._boxes[part] = self._folded(part)
        self._connect()

    @property
    def clusters(self) -> list[Cluster]:
        return list(self._clusters.values())

    def wrap(self, rows: list[list[Node | Cluster]]) -> None:
        self.root.members = []
        for members in rows:
            self.root.members.append(row := Cluster("", cluster=self.root, members=members))
            for member in members:
                member.cluster = row

    # ---- Nodes

    def _add(self, node: Node, part: Part | None) -> Node:
        node.cluster = self._cluster(part)
        node.cluster.members.append(node)
        self.nodes.append(node)
        return node

    def _cluster(self, part: Part | None) -> Cluster:
        if part is None or self.unrolled:
            return self.root
        if part.parent in self.parts.drawn_once and part.is_copy:
            return self._cluster(part.parent)
        if part not in self._clusters:
            outer = self._cluster(part.parent)
            self._clusters[part] = Cluster(part.name, self._title(part), self._facts(part), self._count(part), outer)
            outer.members.append(self._clusters[part])
        return self._clusters[part]

    def _local(self, name: str, part: Part | None) -> str:
        return name if self.unrolled else self.parts.local_name(name, part)

    def _title(self, part: Part) -> str:
        if part.is_copy and part.parent:
            return self._local(part.use.name, part.parent.parent) + part.name.removeprefix(part.use.name)
        return self._local(part.name, part.parent) + f" ×{len(part.copies)}" * (len(part.copies) > 1)

    def _facts(self, part: Part) -> list[str]:
        if part.is_copy:
            return [part.block.name]
        written = part.parent and part.parent.written(self.parts.local_name(part.name, part.parent))
        return [typeset(written or part.use.call), *use_words(part.use)]

    def _count(self, part: Part) -> int | None:
        counts = [self.net.parameters(self.net.wiring.layers[name]) for name in part.layers]
        return None if None in counts else sum(filter(None, counts))

    def _folded(self, part: Part) -> Node:
        layers = self.net.wiring.layers
        result = layers.get(self.net.network.canonical(part.name), layers[part.layers[-1]])
        lines = [line for fact in self._facts(part) for line in wrapped(fact)]
        facts = [self.net.size_words(result), *lines, *dropout_words(result)]
        form: Literal["stack", "block"] = "stack" if len(part.copies) > 1 else "block"
        return self._add(Node(part.name, form, self._title(part), result.role, facts, self._count(part)), part.parent)

    def _layer(self, layer: Layer) -> Node:
        net, name, part = self.net, layer.name, self.parts.homes.get(layer.name)
        spec, title = net.network.layers[name], self._local(name, part)
        formula = None if layer.is_penalty or self.unrolled else spec.formula
        last = formula and operators(formula, self._reads[name], net.network.canonical)
        operator = last and isinstance(last.source, Operator) and self._operator(last.source, name, part)
        if last and operator and not last.label and name in self.parts.arguments:
            return operator  # the user gave this sum no name, so it needs no box
        if part and spec.formula and (written := part.written(title)):
            spec = replace(spec, formula=written)
        facts = [net.size_words(layer), *layer_words(spec, layer)]
        node = Node(name, "layer", "penalty" if layer.is_penalty else title, kind(layer), facts, net.parameters(layer))
        if operator:
            self._operands[name].append((operator, node, ""))
        return self._add(node, part)

    def _operator(self, operator: Operator, layer: str, part: Part | None) -> Node:
        node = Node(f"{layer} {operator.sign}", "operator", operator.sign)
        for each in operator.operands:
            source = self._operator(each.source, layer, part) if isinstance(each.source, Operator) else each.source
            self._operands[layer].append((source, node, each.label))
        return self._add(node, part)

    # ---- Arrows

    def _box(self, layer: str) -> Node:
        while layer in self.parts.stand_ins:
            layer = self.parts.stand_ins[layer]
        return self._boxes[self.parts.folded(layer) or layer]

    def _connect(self) -> None:
        merged = defaultdict[tuple[Node, Node], set[int]](set)
        # A state carries itself over from one row to the next, which only an unrolled diagram has to show.
        carried = {layer.name for layer in self.net.wiring.states} if self.unrolled else set()
        for name in sorted(carried):
            merged[self._box(name), self._box(name)].add(1)
        for edge in self.net.edges:
            name = edge.target.layer
            if edge.read and edge.source.layer == name and name in carried and not edge.read.delay:
                continue
            if name in self.parts.stand_ins or (edge.read and name in self._operands):
                continue
            source, target = self._box(edge.source.layer), self._box(name)
            if (part := self.parts.folded(name)) and (not edge.link or edge.link.name in part.link_names):
                merged[source, target].update(edge.delays)
            else:
                self.connections.append(Connection(source, target, edge.delays, edge, self._ends(edge)))
        for (source, target), delays in merged.items():
            if ordered := tuple(sorted(delays - {0} if source is target else delays)):
                part = self.parts.all.get(target.name) if source is target else None
                is_reversed = bool(part and part.use.options.get("reverse"))
                self.connections.append(Connection(source, target, ordered, is_reversed=is_reversed))
        self.connections += self._operand_connections()

    def _ends(self, edge: LayerEdge) -> str:
        """The ends of a link that picks some units, or that reaches into a folded block; otherwise nothing."""
        names = edge.source.layer, edge.target.layer
        is_hidden = [
            (part := self.parts.folded(name)) and name != self.net.network.canonical(part.name) for name in names
        ]
        if edge.spec and (any(is_hidden) or edge.spec.source.picks or edge.spec.target.picks):
            return f"{edge.spec.source} → {edge.spec.target}"
        return names[0] if is_hidden[0] else ""

    def _operand_connections(self) -> Iterator[Connection]:
        for layer, operands in self._operands.items():
            for source, target, label in operands:
                if isinstance(source, Node):
                    yield Connection(source, target, (0,), self._reads[layer][0], label)
                else:
                    yield Connection(
                        self._box(source.source.layer), target, source.delays, source, label or self._ends(source)
                    )
