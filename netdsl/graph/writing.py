"""A network as the text of a spec."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from textwrap import indent
from typing import Any

from netdsl.graph.declarations import write_delay, write_shape
from netdsl.graph.steps import Column, Data, Expect, Set, Step, Train
from netdsl.graph.topology import Topology
from netdsl.syntax import Call
from netdsl.syntax.rows import write_row
from netdsl.syntax.tree import Node
from netdsl.syntax.values import is_array
from netdsl.syntax.writer import quote, write_name, write_node, write_options, write_value

_BARE = ("activation", "pattern", "frozen", "off", "distance", "transposed")


def write_spec(topology: Topology, columns: list[Column], steps: list[Step], arrays: dict[str, Any] | None) -> str:
    def stored(value: Any) -> Any:
        if arrays is not None and is_array(value):
            arrays[key := f"array:{len(arrays)}"] = value
            return key
        if isinstance(value, Call):
            return replace(value, args=tuple(map(stored, value.args)))
        return [stored(item) for item in value] if isinstance(value, list) else value

    def options(given: Mapping[str, Any]) -> str:
        short = {"delay": Node("name", write_delay(given["delay"]))} if "delay" in given else {}
        return write_options({name: stored(value) for name, value in given.items()} | short, _BARE)

    body = []
    for layer in topology.layers.values():
        if layer.is_penalty and layer.formula:
            body.append(f"penalty {write_node(layer.formula.args[0])}")
            continue
        shape = write_shape(layer.shape) if layer.shape != (1,) else ""
        formula = f" = {write_node(layer.formula)}" if layer.formula else ""
        body.append(f"{layer.role:6} {write_name(layer.name)}{shape}{formula}{options(layer.options)}")
    body += [f"{link}{options(link.options)}" for link in topology.links]
    body += [f"settle {', '.join(map(str, group.layers))}{options(group.options)}" for group in topology.settles]
    lines = [
        *map(str, topology.scope.definitions.values()),
        _block(f"network {write_name(topology.name)}{options(topology.options)}", body),
        *(f"column {write_name(column.name)}{write_options(column.options)}" for column in columns),
        *map(write_step, steps),
    ]
    return "\n".join(lines) + "\n"


def write_step(step: Step) -> str:
    match step:
        case Data(path, options, rows, computed):
            head = "data" + ("" if path is None else f" {quote(path)}") + write_options(options)
            body = [write_row(row.inputs, row.targets) for row in rows]
            body += [f"{write_name(name)} = {write_value(formula)}" for name, formula in computed.items()]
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
