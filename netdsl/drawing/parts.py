"""The uses of blocks in a network, as a tree, and which of them a diagram opens."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from netdsl.drawing.drawn_network import DrawnNetwork
from netdsl.errors import Error, suggest
from netdsl.graph.declarations import Use
from netdsl.graph.expansion import find_block
from netdsl.syntax.blocks import Block
from netdsl.syntax.tree import Node


@dataclass(eq=False)
class Part:
    """A use of a block, or one of the copies that `repeat=` makes of it."""

    name: str
    use: Use
    block: Block
    layers: list[str]
    parent: Part | None
    copies: list[Part] = field(default_factory=list)
    is_open: bool = False

    @property
    def is_copy(self) -> bool:
        return self.name != self.use.name

    @cached_property
    def link_names(self) -> set[str]:
        return {link.options["name"] for link in self.use.links}

    def outwards(self) -> Iterator[Part]:
        yield self
        yield from self.parent.outwards() if self.parent else ()

    def written(self, name: str) -> Node | None:
        """The formula of one of the block's layers as the block has it, before any argument was put in."""
        layers = (each for each in self.block.body if each.keyword == "hidden")
        return next((each.value for each in layers if any(node.value == name for node in each.subject)), None)


class Parts:
    def __init__(self, net: DrawnNetwork, expand: bool | Sequence[str]) -> None:
        """`expand` names the parts to open, or is True for all."""
        self.net, self.all = net, dict[str, Part]()
        self.homes: dict[str, Part] = {}  # the innermost part of each layer that is in one
        self.arguments: set[str] = set()  # the layers that were made for formulas given as arguments
        self.stand_ins: dict[str, str] = {}  # for a layer of a copy that is not drawn, its twin in the first copy
        self.drawn_once: set[Part] = set()  # open parts whose first copy stands for all
        self._names = defaultdict[str, list[str]](list)
        for alias, name in net.network.aliases.items():
            self._names[name].append(alias)
        for use in reversed(net.network.uses.values()):
            self._add(use)
        self._open(expand)

    def local_name(self, name: str, part: Part | None) -> str:
        """What a layer or a use is called inside a part."""
        prefix = f"{part.name}." if part else ""
        inner = (each for each in (name, *self._names[name]) if each.startswith(prefix))
        return min(inner, key=len, default=name).removeprefix(prefix) if part else name

    def folded(self, layer: str) -> Part | None:
        """The closed part whose box stands for the layer, if there is one."""
        around = self.homes[layer].outwards() if layer in self.homes else ()
        return next((part for part in reversed(list(around)) if not part.is_open), None)

    def _add(self, use: Use) -> None:
        block = find_block(self.net.network.scope, use.call.value)
        assert block
        layers = [layer.name for layer in use.layers if layer.name in self.net.wiring.layers]
        # An argument is worked out before the block, so it is drawn outside. What `reverse` adds stays inside.
        given = () if use.options.get("reverse") else [f"{use.name}.{key}" for key, _ in block.parameters]
        self.arguments.update(given)
        layers = [name for name in layers if not f"{name}.".startswith(tuple(f"{each}." for each in given))]
        if not layers:
            return
        part = self._part(use.name, use, block, layers, self.homes.get(layers[0]))
        numbered = defaultdict(list)
        for name in layers if "repeat" in use.options else ():
            if (number := self.local_name(name, part).partition(".")[0]).isdigit():
                numbered[number].append(name)
        part.copies = [self._part(f"{use.name}.{number}", use, block, own, part) for number, own in numbered.items()]

    def _part(self, name: str, use: Use, block: Block, layers: list[str], parent: Part | None) -> Part:
        self.all[name] = part = Part(name, use, block, layers, parent)
        self.homes |= dict.fromkeys(layers, part)
        return part

    def _open(self, expand: bool | Sequence[str]) -> None:
        for name in () if isinstance(expand, bool) else expand:
            if name not in self.all:
                remedy = suggest(name, sorted(self.all)) if self.all else "this network uses no blocks"
                raise Error(f"cannot expand `{name}`, which is not a use of a block", help=remedy)
            for part in self.all[name].outwards():
                part.is_open = True
        for part in self.all.values():
            is_picked = [copy.is_open for copy in part.copies]
            part.is_open |= expand is True
            if part.is_open and part.copies and not any(is_picked[1:]):
                if self._are_alike(part):
                    self.drawn_once.add(part)
                    for copy in part.copies[1:]:
                        self.stand_ins |= zip(copy.layers, part.copies[0].layers, strict=True)
                for copy in part.copies if not any(is_picked) else ():
                    copy.is_open = True

    def _are_alike(self, part: Part) -> bool:
        """Whether the copies have the same sizes and options, and nothing else is joined to the ones in the middle."""
        net, inside = self.net, set(part.layers)
        owners = {name: copy for copy in part.copies for name in copy.layers}
        arriving = defaultdict[Part, list[object]](list)
        for edge in net.edges:
            source, target = edge.source.layer, edge.target.layer
            if source in owners and target not in inside and source != net.network.canonical(part.name):
                return False
            if target in owners:
                size = edge.tensor and (edge.tensor.count, edge.tensor.frozen)
                arriving[owners[target]].append((edge.source.shape, edge.target.shape, edge.delays, size))

        def outline(copy: Part) -> object:
            layers = (net.wiring.layers[name] for name in copy.layers)
            return arriving[copy], [(each.shape, each.activation, each.dropout, each.off is True) for each in layers]

        return all(outline(copy) == outline(part.copies[0]) for copy in part.copies)
