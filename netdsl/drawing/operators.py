"""Takes a layer's formula apart into its products and sums of layers, which a diagram draws as ⊗ and ⊕."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from netdsl.drawing.captions import typeset
from netdsl.drawing.drawn_network import LayerEdge
from netdsl.syntax.tree import Node

SIGNS = {"*": "⊗", "+": "⊕", "-": "⊕"}
MAX_OPERATORS = 6  # in one formula; more are easier to read as text
LONGEST_LABEL = 16  # characters
_HOLE = Node("name", "_")

Reading = tuple[str, int]  # a layer, and how many steps ago


@dataclass(frozen=True)
class Operand:
    source: Operator | LayerEdge
    label: str = ""  # what is done to it on the way, such as `tanh` or `1 − z`


@dataclass(frozen=True, eq=False)
class Operator:
    sign: str
    operands: tuple[Operand, ...]

    @property
    def count(self) -> int:
        return 1 + sum(each.source.count for each in self.operands if isinstance(each.source, Operator))


class _Opaque(Exception):
    """The formula joins layers by something that is neither a product nor a sum, or does too much between them."""


def operators(formula: Node, edges: list[LayerEdge], canonical: Callable[[str], str]) -> Operand | None:
    """The last operator of a formula that reads along these edges. None if it is best left as text."""
    splitter = _Splitter({(edge.source.layer, edge.delays[0]): edge for edge in edges}, canonical)
    if len(edges) < 2 or splitter.readings(formula) != splitter.edges.keys():
        return None
    try:
        last = splitter.operand(formula)
    except _Opaque:
        return None
    return last if isinstance(last.source, Operator) and last.source.count <= MAX_OPERATORS else None


@dataclass
class _Splitter:
    edges: Mapping[Reading, LayerEdge]
    canonical: Callable[[str], str]

    def readings(self, node: Node, delay: int = 0) -> set[Reading]:
        if node.kind in ("name", "text", "selection"):
            return {(self.canonical(node.value), delay)} & self.edges.keys()
        if not node.args or node.value == "size":
            return set()
        if node.value == "@" and isinstance(node.args[1].value, int):
            return self.readings(node.args[0], delay + node.args[1].value)
        return set().union(*(self.readings(arg, delay) for arg in node.args))

    def operand(self, node: Node) -> Operand:
        core, around = self._core(node)
        if len(read := self.readings(core)) == 1:
            return Operand(self.edges[read.pop()], _label(node))
        if core.kind != "operation" or core.value not in SIGNS:
            raise _Opaque
        return Operand(Operator(SIGNS[core.value], tuple(self._terms(core))), _label(around))

    def _core(self, node: Node) -> tuple[Node, Node]:
        """The smallest part that reads all of its layers, and the rest with a hole in that part's place."""
        reading = [arg for arg in node.args if self.readings(arg)]
        if len(reading) != 1:
            return node, _HOLE
        core, around = self._core(reading[0])
        return core, replace(node, args=tuple(around if arg is reading[0] else arg for arg in node.args))

    def _terms(self, node: Node) -> Iterator[Operand]:
        """`a + b - c` is one sum of three terms."""
        left, right = node.args
        is_chain = left.kind == "operation" and SIGNS.get(left.value) == SIGNS[node.value] and len(left.args) == 2
        yield from self._terms(left) if is_chain and all(map(self.readings, left.args)) else [self.operand(left)]
        last = self.operand(right)
        yield replace(last, label=f"− {last.label}".strip()) if node.value == "-" else last


def _label(node: Node) -> str:
    if node.kind == "call":
        return str(node.value)
    if not node.args or node.value == "@":
        return ""
    text = typeset(_shortened(node)).replace("(_)", "(…)")
    if len(text) > LONGEST_LABEL or "·" in text:  # a sum with coefficients is an equation, and reads best as one
        raise _Opaque
    return " ".join("…" if word == "_" else word for word in text.split())


def _shortened(node: Node) -> Node:
    """With `gate` for `a.gate`."""
    is_layer = node.kind in ("name", "selection") and (last := node.value.rpartition(".")[2]).isidentifier()
    return replace(node, value=last if is_layer else node.value, args=tuple(map(_shortened, node.args)))
