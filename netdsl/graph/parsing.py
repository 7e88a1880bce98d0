"""From a spec's text to a `Network`: each statement becomes one call of a `Builder`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from netdsl.access import CLOSED, OWN, Folder
from netdsl.errors import Error, Span, SpecError, suggest
from netdsl.graph.arguments import row
from netdsl.graph.builder import DEFINITIONS, Builder
from netdsl.graph.declarations import LayerSpec
from netdsl.graph.expansion import ROLES, declare, find_block
from netdsl.graph.including import include
from netdsl.graph.network import Network
from netdsl.graph.patterns import PATTERNS
from netdsl.graph.steps import Data
from netdsl.graph.wiring import Role
from netdsl.syntax.parser import MAX_FAULTS, Reader, raise_all
from netdsl.syntax.scope import Options, as_node, describe
from netdsl.syntax.tree import Node, Statement

_STEPS = ("data", "column", "train", "set", "expect")


def parse(
    text: str,
    file: str = "<spec>",
    set: Mapping[str, Any] | None = None,
    folder: str | Path | Folder | None = OWN,
    arrays: Mapping[str, Any] | None = None,
) -> Network:
    """Read a spec, and raise a `SpecError` with all of its mistakes if it has any.

    `set` overrides `let` values. Paths are relative to `folder`, and are confined to it as `load` confines them.
    With None no file is opened, and with no `folder` the text counts as the caller's own, whose paths are free.
    `arrays` holds what `to_spec(arrays)` kept out of the text.

    >>> parse("let width = 3\\nnetwork n = 2-width-1", set={"width": 5}).shapes["h1"]
    (5,)
    """
    if not isinstance(text, str):
        raise SpecError(f"`parse` takes a spec's text, not {describe(text)}", help="to read a file, use `netdsl.load`")
    if not isinstance(folder, Folder):
        folder = CLOSED if folder is None else Folder.confined(folder)
    _, network, faults = parse_leniently(Reader(text, file), set or {}, folder, arrays or {})
    raise_all(faults)
    return network


def parse_leniently(
    reader: Reader, overrides: Mapping[str, Any], folder: Folder, arrays: Mapping[str, Any]
) -> tuple[list[Statement], Network, list[Error]]:
    """The statements that are well formed, as much of the network as is sound, and the mistakes in the rest."""
    file, network, faults = reader.file, Network(), list[Error]()
    statements = list(flattened(reader.statements()))
    network.folder, network.span, network.scope.arrays = folder, Span(file, 1), arrays
    heads = [statement for statement in statements if statement.keyword in ("network", "shorthand")]
    if heads[1:]:
        faults.append(SpecError("a spec holds one network", heads[1].span, "move this one to a file of its own"))
    elif _run_all(network, _overridden(statements, overrides, faults), faults):
        flawed = {fault.span.outermost.line for fault in faults if fault.span}  # what follows from those is not news
        faults += [
            fault
            for fault in network.script.mistakes(network)
            if not fault.span or fault.span.outermost.line not in flawed
        ]
    network.scope.arrays = {}
    # Without a statement that others may depend on, their mistakes would be false alarms.
    broken = (fault.span.text for fault in reader.faults if fault.span)
    trusted = statements and all(map(_declares_nothing, broken))
    return statements, network, reader.faults + (faults if trusted or not reader.faults else [])


def _declares_nothing(line: str) -> bool:
    """Whether a line that cannot be parsed is a step, or a link that gives neither a name nor a size."""
    declaring = "|".join(["name", *(name for name, pattern in PATTERNS.items() if pattern.sizes_target())])
    return bool(re.match(rf"\s*(data|train|expect)\b|(?!.*({declaring}))\s*\w+\s*(->|=>)", line))


def _overridden(statements: list[Statement], overrides: Mapping[str, Any], faults: list[Error]) -> list[Statement]:
    lets = {each.subject[0].value: index for index, each in enumerate(statements) if each.keyword == "let"}
    statements = list(statements)
    for name, value in overrides.items():
        if name in lets:
            statements[lets[name]] = _override(statements[lets[name]], value)
        else:
            remedy = suggest(str(name), lets) if lets else f"declare it in the spec, as in `let {name} = 8`"
            faults.append(SpecError(f"there is no `let` named `{name}` to set", help=remedy))
    return statements


def _run_all(network: Network, statements: list[Statement], faults: list[Error]) -> bool:
    """False if a mistake leaves too little to go on with."""
    # Order matters only among the definitions, within the network, and among the steps.
    stages = dict.fromkeys((*DEFINITIONS, "use"), 1) | {"let": 0} | dict.fromkeys(_STEPS, 3)
    for statement in sorted(statements, key=lambda each: stages.get(each.keyword, 2)):
        try:
            _run(network, statement, faults)
        except SpecError as fault:
            for each in (fault, *fault.others):
                each.span = (
                    each.span if each.span and each.span.outermost.file == statement.span.file else statement.span
                )
            faults.append(fault)
            if (
                statement.keyword in ("shorthand", "use", *DEFINITIONS)
                or len(faults) >= MAX_FAULTS
                or _is_cut_short(network, statement)
            ):
                return False
    return True


def _is_cut_short(network: Network, statement: Statement) -> bool:
    """Whether a statement that failed uses a block, and so may have left only a part of it."""
    value = statement.value
    return value is not None and value.kind == "call" and find_block(network.scope, value.value) is not None


def flattened(statements: list[Statement] | tuple[Statement, ...]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if statement.keyword == "network":
            yield from flattened(statement.body or ())


def _override(let: Statement, value: Any) -> Statement:
    """With a value from a flag or from Python. Text that spells no value, such as a path, stays text."""
    assert let.value
    if isinstance(value, str):
        node = Node("text", value)
        with suppress(SpecError):
            spelt = as_node(value)
            node = spelt if let.value.kind != "text" or spelt.kind == "text" else node
    else:
        node = as_node(value)
    return replace(let, value=replace(node, span=let.value.span))


def _run(network: Network, statement: Statement, faults: list[Error]) -> None:
    build = Builder(network, statement.span, faults)
    subject, options, value = statement.subject, statement.options, statement.value
    first = subject[0] if subject else None
    match statement.keyword:
        case "network" | "shorthand":
            build.network(first or "net", value, options, {})
        case role if role in (*ROLES, "link", "settle", "integrate", "penalty"):
            try:
                declare(build, statement)
            except SpecError:  # layers are left unsized, so that their links raise no further errors
                for each in subject if role in ROLES else ():
                    unsized = LayerSpec(Options(), each.span, each.value, cast(Role, role), (None,))
                    network.layers.setdefault(each.value, unsized)
                raise
        case "use":
            include(network, subject[0])
        case kind if kind in DEFINITIONS:
            build.definition(statement)
        case "column":
            network.columns.append(build.column(subject[0], options, {}))
        case "data":
            network.script.add(_data(build, statement, faults), network)
        case "train":
            network.script.add(build.train(first, options, {}), network)
        case "expect":
            network.script.add(build.expect(first, options, {}), network)
        case "set":
            for step in build.set(Node("list", None, subject) if subject[1:] else first, options, {}):
                network.script.add(step, network)


def _data(build: Builder, statement: Statement, faults: list[Error]) -> Data:
    rows, computed = [], dict[str, Node]()
    for line in statement.body or ():
        try:
            if line.kind == "row":
                rows.append(row(line))
            elif computed.setdefault(line.value, line.args[0]) is not line.args[0]:
                raise SpecError(f"the column `{line.value}` is computed twice", line.span, "rename one of them")
        except SpecError as fault:
            faults.append(fault)
    path = statement.subject[0] if statement.subject else None
    if path and (path := build.scope.bind(path)).kind != "text":
        raise SpecError("a file's name goes in quotes", path.span, 'write it like `data "table.csv"`')
    if path and rows:
        raise SpecError("this `data` has both a file and rows", rows[0].span, "keep one, or write two statements")
    if statement.body == ():
        raise SpecError("this `data` has no rows", statement.span, "write a row to a line, such as `1 0 -> 1`")
    return build.data(path or rows, computed, statement.options, {})
