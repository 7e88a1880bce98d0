"""A network as the text of a spec."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from textwrap import indent
from typing import Any

from netdsl.graph.arguments import IDLE
from netdsl.graph.declarations import LayerSpec, LinkSpec, Use, write_delay
from netdsl.graph.steps import Column, Data, Expect, Set, Step, Train
from netdsl.graph.topology import Topology
from netdsl.syntax import Call
from netdsl.syntax.blocks import library_block
from netdsl.syntax.rows import write_row
from netdsl.syntax.tree import Node
from netdsl.syntax.values import is_array, same
from netdsl.syntax.writer import quote, write_name, write_node, write_options, write_value, write_word

_BARE = (
    "activation",
    "pattern",
    "frozen",
    "keep_sign",
    "off",
    "distance",
    "diffusive",
    "transposed",
    "shared",
    "reverse",
)


def write_spec(topology: Topology, columns: list[Column], steps: list[Step], arrays: dict[str, Any] | None) -> str:
    """With `arrays`, the text is for a model file, and so holds its own copy of the library's blocks too."""
    writer, used = _Writer(topology, arrays), {use.call.value for use in topology.uses.values()}
    shipped = {name: library_block(name) for name in sorted(used | {*topology.scope.blocks})}
    blocks = shipped | topology.scope.blocks
    name, options = write_name(topology.name), writer.options(topology.options)
    lets = [f"let {write_name(key)} = {write_node(value)}" for key, value in topology.scope.lets.items()]
    network = (
        [*lets, f"network {name} = auto{options}"]
        if topology.is_auto
        else [_block(f"network {name}{options}", writer.body())]
    )
    lines = [
        *map(str, topology.scope.definitions.values()),
        *(str(block) for name, block in blocks.items() if arrays is not None or block != shipped.get(name)),
        *network,
        *writer.changes,
        *(f"column {write_word(column.name)}{write_options(column.options)}" for column in columns),
        *(write_step(writer.spelt(step)) for step in steps),
    ]
    return "\n".join(lines) + "\n"


class _Writer:
    """A use of a block is written as one, and what has changed in it since, such as its weights, as `set` statements.

    Once a use has lost or gained units or links, the network is written out in full.
    """

    def __init__(self, topology: Topology, arrays: dict[str, Any] | None) -> None:
        self.topology, self.arrays = topology, arrays
        self.places = {link.options["name"]: at for at, link in enumerate(topology.links) if "name" in link.options}
        self.changes: list[str] = []
        owners = {layer.name: use for use in topology.uses.values() for layer in use.layers}  # the outermost of each
        whole = {use.name: use for use in owners.values()}
        # If one use is not intact, none stays a block, since the others may be tied to it.
        self.owners, self.whole = (owners, whole) if all(map(self._is_intact, whole.values())) else ({}, {})

    def spelt(self, step: Step) -> Step:
        """To `only` and `frozen`, the name of a use is the whole block, so its result goes by the name inside it."""
        name = self.topology.inner_name if self.whole else str
        if isinstance(step, Train) and "only" in step.options:
            return replace(step, options=step.options | {"only": list(map(name, step.options["only"]))})
        if isinstance(step, Set) and "frozen" in step.options and not step.target:
            return replace(step, source=replace(step.source, layer=name(step.source.layer)))
        return step

    def options(self, given: Mapping[str, Any]) -> str:
        short = {"delay": Node("name", write_delay(given["delay"]))} if "delay" in given else {}
        return write_options({name: self._stored(value) for name, value in given.items()} | short, _BARE)

    def _stored(self, value: Any) -> Any:
        if self.arrays is not None and is_array(value):
            self.arrays[key := f"array:{len(self.arrays)}"] = value
            return key
        if isinstance(value, Call):
            named = {name: self._stored(item) for name, item in value.kwargs.items()}
            return Call(value.name, tuple(map(self._stored, value.args)), named)
        return [self._stored(item) for item in value] if isinstance(value, list) else value

    def body(self) -> list[str]:
        """Layers, links and settling groups each keep their order, which is that of the parameters."""
        topology, lines = self.topology, list[str]()
        links, settles = 0, [group for use in self.whole.values() for group in use.groups]
        for layer in topology.layers.values():
            if not (use := self.owners.get(layer.name)):
                lines.append(self._layer(layer))
            elif layer.name == use.layers[0].name:
                first = self.places[use.links[0].options["name"]] if use.links else links
                lines += [*map(self._link, topology.links[links:first]), self._use(use)]
                links = first + len(use.links)
        lines += map(self._link, topology.links[links:])
        groups = (group for group in topology.groups if not any(group is each for each in settles))
        return lines + [
            f"{group.statement} {', '.join(map(str, group.layers))}{self.options(group.options)}" for group in groups
        ]

    def _layer(self, layer: LayerSpec) -> str:
        if layer.is_penalty and layer.formula:
            return f"penalty {write_node(layer.formula.args[0])}"
        formula = f" = {write_node(layer.formula)}" if layer.formula else ""
        shape = _write_sizes(layer) if layer.shape != (() if layer.formula else (1,)) else ""
        lender = {"tie": self.topology.canonical(layer.options["tie"])} if "tie" in layer.options else {}
        return f"{layer.role:6} {write_name(layer.name)}{shape}{formula}{self.options(layer.options | lender)}"

    def _link(self, link: LinkSpec) -> str:
        return f"{link}{self.options(link.options)}"

    def _pairs(self, use: Use) -> Iterator[tuple[Any, Any]]:
        """Each of its layers and links as it was made, and as it is now, if it is still there."""
        for layer in use.layers:
            yield layer, self.topology.layers.get(layer.name)
        for link in use.links:
            yield link, self.topology.links[at] if (at := self.places.get(link.options["name"])) is not None else None

    def _is_intact(self, use: Use) -> bool:
        for then, now in self._pairs(use):
            if now is None or not then.options.keys() <= now.options.keys() | IDLE.keys():
                return False
            if isinstance(then, LayerSpec) and then.name == use.name and None in then.shape:  # the data may size it
                then = replace(then, shape=now.shape, sizes=now.sizes)
            if not same(replace(then, options=now.options), now):
                return False
        return True

    def _use(self, use: Use) -> str:
        result = self.topology.layers[use.name]
        is_sized = use.shape or any(layer.name == use.name and layer.shape != result.shape for layer in use.layers)
        for then, now in self._pairs(use):
            changed = {key: IDLE[key] for key in then.options if key not in now.options}
            changed |= {
                key: it for key, it in now.options.items() if key not in then.options or not same(it, then.options[key])
            }
            if changed:
                self.changes.append(f"set {self._subject(now, changed)}{self.options(changed)}")
        shape = _write_sizes(result) if is_sized else ""
        return f"{use.role:6} {write_name(use.name)}{shape} = {write_node(use.call)}{self.options(use.options)}"

    def _subject(self, declared: LayerSpec | LinkSpec, changed: Mapping[str, Any]) -> str:
        """A link is known by its ends, unless another joins the same two layers."""
        if isinstance(declared, LayerSpec):
            return write_name(self.topology.inner_name(declared.name) if "frozen" in changed else declared.name)
        ends = frozenset((declared.source.layer, declared.target.layer))
        return str(declared) if self._joining[ends] == 1 else write_name(declared.options["name"])

    @cached_property
    def _joining(self) -> Counter[frozenset[str]]:
        return Counter(frozenset((link.source.layer, link.target.layer)) for link in self.topology.links)


def _write_sizes(layer: LayerSpec) -> str:
    sizes = zip_longest(layer.shape, layer.sizes)
    return f"[{', '.join(write_node(formula) if formula else str(size or '_') for size, formula in sizes)}]"


def write_step(step: Step) -> str:
    match step:
        case Data(path, options, rows, computed):
            head = "data" + ("" if path is None else f" {quote(path)}") + write_options(options)
            body = [write_row(row.inputs, row.targets) for row in rows]
            body += [f"{write_word(name)} = {write_value(formula)}" for name, formula in computed.items()]
            return _block(head, body) if body else head
        case Train(method, options):
            return f"train {method or ''}".strip() + write_options(options)
        case Set(source, target, options):
            return f"set {source}" + (f" -> {target}" if target else "") + write_options(options, _BARE)
    if step.row:
        claim = write_row(step.row.inputs, step.row.targets)
    else:
        claim = f"{write_value(Call(step.quantity or '', step.arguments))} {step.op} {write_value(step.value)}"
    return f"expect {claim}" + write_options({} if step.within == Expect.within else {"within": step.within})


def _block(head: str, lines: list[str]) -> str:
    return "\n".join([f"{head} {{", *(indent(line, "  ") for line in lines), "}"])
