"""The `use` statement, which takes in another file's blocks, activations, rules and losses."""

from __future__ import annotations

import os
from typing import Any

from netdsl import files
from netdsl.errors import Error, Span, SpecError
from netdsl.graph.builder import DEFINITIONS, Builder
from netdsl.graph.topology import Topology
from netdsl.syntax.parser import read
from netdsl.syntax.tree import Node

MAX_FILES = 100
MAX_BYTES = 10_000_000


def include(topology: Topology, name: Node) -> None:
    _Includer(topology).include(topology, name, "", ())


class _Includer:
    """Each file's `let` values stay its own, and its network and steps are passed over."""

    def __init__(self, topology: Topology) -> None:
        self.topology, self.scopes = topology, dict[str, Topology]()

    def include(self, into: Topology, name: Node, folder: str, chain: tuple[str, ...]) -> None:
        if (name := into.scope.bind(name)).kind != "text":
            raise SpecError("a file's name goes in quotes", name.span, 'write it like `use "cells.net"`')
        relative = os.path.join(folder, name.value)
        path = self.topology.folder.locate(relative, name.span)
        if (real := os.path.realpath(path)) in chain:
            circle = " -> ".join(map(os.path.basename, (*chain[chain.index(real) :], real)))
            raise SpecError(f"these files use one another: {circle}", name.span, "move what they share to a third file")
        if real not in self.scopes:
            if len(self.topology.included) >= MAX_FILES:
                raise SpecError(f"this spec uses more than {MAX_FILES} files", name.span, "join some of them")
            self.topology.included.append(path)
            self.scopes[real] = self._read(str(path), os.path.dirname(relative), (*chain, real), name.span)
        other = self.scopes[real].scope
        _merge(into.scope.definitions, other.definitions, name)
        _merge(into.scope.blocks, other.blocks, name)

    def _read(self, path: str, folder: str, chain: tuple[str, ...], span: Span | None) -> Topology:
        other = Topology()
        try:
            if not os.path.isfile(path):
                raise SpecError(f"there is no file `{path}` to use", None, "name a spec, relative to this one")
            if os.path.getsize(path) > MAX_BYTES:
                remedy = "move the blocks and definitions that you need to a file of their own"
                raise SpecError(f"`{path}` has over {MAX_BYTES:,} bytes, which is the limit for `use`", None, remedy)
            statements = read(files.decode(files.read_bytes(path), path), path)
            statements += [inner for each in statements if each.keyword == "network" for inner in each.body or ()]
            for statement in sorted(statements, key=lambda each: each.keyword != "let"):
                if statement.keyword == "use":
                    self.include(other, statement.subject[0], folder, chain)
                elif statement.keyword in DEFINITIONS:
                    Builder(other, statement.span).definition(statement)
        except Error as fault:
            raise SpecError(fault.message, fault.span.reached_from(span) if fault.span else span, fault.help) from None
        return other


def _merge(own: dict[str, Any], others: dict[str, Any], name: Node) -> None:
    for key, definition in others.items():
        if own.setdefault(key, definition) != definition:
            raise SpecError(f"`{key}` is declared here and in `{name.value}`", name.span, "rename one of them")
