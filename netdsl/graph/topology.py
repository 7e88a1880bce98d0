"""The graph as the user declared it, apart from anything that is done with it."""

from __future__ import annotations

import copy
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from netdsl.access import Folder
from netdsl.errors import Span
from netdsl.graph import arguments
from netdsl.graph.declarations import End, GroupSpec, LayerSpec, LinkSpec, Use
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.scope import Options, Scope


class Topology:
    """Layers, links and settling groups, with the definitions that they use. Resolving it gives a `Wiring`."""

    def __init__(self) -> None:
        self.name = "net"
        self.options = Options()
        self.is_auto = False  # its layers only stand in for those that `auto` will design from the data
        self.scope = Scope()
        self.layers: dict[str, LayerSpec] = {}
        self.links: list[LinkSpec] = []
        self.groups: list[GroupSpec] = []
        self.uses: dict[str, Use] = {}  # of blocks; one that lies inside another comes before it
        self.aliases: dict[str, str] = {}  # a block's result has a name inside it, such as `a.h`, and is the layer `a`
        self.included: list[Path] = []  # the files that `use` statements have read
        self.tables: dict[str, Any] = {}  # edge lists and lists of names, each read once and shared with every copy
        self.folder = Folder()  # what paths are relative to, and which files they may reach
        self.span: Span | None = None

    @property
    def seed(self) -> int:
        return int(self.options.get("seed", OPTIONS["network"]["seed"].default))

    @property
    def precision(self) -> str:
        return str(self.options.get("precision", OPTIONS["network"]["precision"].default))

    def canonical(self, name: str) -> str:
        """The layer that a name stands for."""
        return self.aliases.get(name, name)

    def use_named(self, name: str) -> Use | None:
        """The use of a block that a name stands for, or of which it is one copy, as `b.0` is."""
        stem, _, number = name.rpartition(".")
        return self.uses.get(name) or (self.uses.get(stem) if number.isdigit() else None)

    def layers_meant(self, name: str) -> list[str]:
        """Every layer of a use, or of one copy. Any other name, such as the `a.h` of a result, is one layer."""
        result = self.canonical(name)
        if result not in self.layers or not self.use_named(name):
            return [result]
        return [layer for layer in self.layers if layer == result or layer.startswith(f"{name}.")]

    def inner_name(self, layer: str) -> str:
        """The name that means this layer alone, even if it is the result of a block."""
        return max([layer, *(alias for alias, name in self.aliases.items() if name == layer)], key=len)

    def ends(self, given: Any) -> list[End]:
        """The layers or units that one end of a link, or the subject of a `set`, names."""
        return [replace(end, layer=self.canonical(end.layer)) for end in arguments.ends(self.scope, given, self.layers)]

    def settles_by(self, link: LinkSpec) -> bool:
        """Whether a link makes its ends settle: a `<->` does, unless it has a delay or joins a state."""
        ends = filter(None, (self.layers.get(end.layer) for end in (link.source, link.target)))
        is_delayed = "delay" in link.options or link.has_own_delays
        return link.symmetric and not is_delayed and not any(layer.derivative for layer in ends)

    @property
    def has_settling(self) -> bool:
        return any(group.statement == "settle" for group in self.groups) or any(map(self.settles_by, self.links))

    @property
    def open_links(self) -> list[LinkSpec]:
        """Those with a pattern such as `lookup(_)`, whose size must come from data."""
        return [link for link in self.links if link.pattern_class.is_open(link.pattern)]

    def incoming(self) -> dict[str, list[LinkSpec]]:
        """The links into each layer. `a <-> b` leads into both."""
        links = defaultdict(list)
        for link in self.links:
            for end in link.fed_ends:
                links[end.layer].append(link)
        return links

    def copy(self) -> Self:
        """Declarations never change and arrays are read-only, so a copy shares them."""
        twin = copy.copy(self)
        twin.layers, twin.links, twin.groups = dict(self.layers), list(self.links), list(self.groups)
        twin.scope = Scope(dict(self.scope.lets), dict(self.scope.definitions), dict(self.scope.blocks))
        twin.uses, twin.aliases, twin.included = dict(self.uses), dict(self.aliases), list(self.included)
        return twin
