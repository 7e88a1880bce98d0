"""From a spec's text to a `Network`: each statement becomes one call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from netdsl.errors import Error, Span, SpecError, suggest
from netdsl.graph.declarations import LayerSpec
from netdsl.graph.network import Network
from netdsl.graph.wiring import Role
from netdsl.syntax.parser import Reader, raise_all
from netdsl.syntax.scope import Options, as_node, describe
from netdsl.syntax.tree import Node, Statement

ROLES = ("input", "hidden", "output", "visible")
DEFINITIONS = ("let", "activation", "rule", "loss")
_STEPS = ("data", "column", "train", "set", "expect")


def parse(
    text: str,
    file: str = "<spec>",
    set: Mapping[str, Any] | None = None,
    folder: str | Path | None = Path(),
    arrays: Mapping[str, Any] | None = None,
) -> Network:
    """Read a spec, and raise a `SpecError` with all of its mistakes if it has any.

    `set` overrides `let` values. Paths are relative to `folder`; with None, no other file is opened.
    `arrays` holds what `to_spec(arrays)` kept out of the text.

    >>> parse("let width = 3\\nnetwork n = 2-width-1", set={"width": 5}).shapes["h1"]
    (5,)
    """
    if not isinstance(text, str):
        raise SpecError(f"`parse` takes a spec's text, not {describe(text)}", help="to read a file, use `netdsl.load`")
    reader = Reader(text, file)
    statements = reader.statements()
    raise_all(reader.faults)
    network, faults = build(statements, Span(file, 1), set or {}, None if folder is None else Path(folder), arrays)
    raise_all(faults)
    return network


def build(
    statements: list[Statement],
    start: Span,
    overrides: Mapping[str, Any],
    folder: Path | None,
    arrays: Mapping[str, Any] | None = None,
) -> tuple[Network, list[Error]]:
    """As much of the network as is sound, and the mistakes in the rest."""
    network, faults = Network(), list[Error]()
    network.folder, network.span, network._faults, network.scope.arrays = folder, start, faults, arrays or {}
    flat = list(flattened(statements))
    lets = [statement.subject[0].value for statement in flat if statement.keyword == "let"]
    for word in overrides:
        if word not in lets:
            remedy = suggest(word, lets) if lets else f"declare it in the spec, as in `let {word} = 8`"
            faults.append(SpecError(f"there is no `let` named `{word}` to set", help=remedy))
    heads = [statement for statement in flat if statement.keyword in ("network", "shorthand")]
    for extra in heads[1:]:
        return network, [SpecError("a spec holds one network", extra.span, "move this one to a file of its own")]
    # Order matters only within each of these: definitions, the network, and the steps.
    for statement in sorted(
        flat, key=lambda s: (s.keyword != "let", s.keyword not in DEFINITIONS, s.keyword in _STEPS)
    ):
        if statement.keyword == "let" and (word := statement.subject[0].value) in overrides:
            statement = replace(statement, value=_override(overrides[word], statement))
        network._at = statement.span
        try:
            _run(network, statement)
        except SpecError as fault:
            fault.span = fault.span or statement.span
            faults.append(fault)
            if statement.keyword == "shorthand":
                return network, faults
    network._at, network._faults, network.scope.arrays = None, None, {}
    try:
        network.check()
    except SpecError as fault:
        flawed = {mistake.span.line for mistake in faults if mistake.span}  # what follows from those is not news
        found = [fault, *fault.others]
        fault.others = []
        faults += [each for each in found if not each.span or each.span.line not in flawed]
    return network, faults


def flattened(statements: list[Statement] | tuple[Statement, ...]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if statement.keyword == "network":
            yield from flattened(statement.body or ())


def _override(value: Any, statement: Statement) -> Node:
    """A value from a flag or from Python. Text that is not a value, such as a path, stays text."""
    was_text = statement.value is not None and statement.value.kind == "text"
    try:
        node = as_node(value)
    except SpecError:
        if not isinstance(value, str):
            raise
        was_text, node = True, Node("blank")
    return Node("text", value) if was_text and isinstance(value, str) and node.kind != "text" else node


def _run(network: Network, statement: Statement) -> None:
    subject, options, value = statement.subject, statement.options, statement.value
    first = subject[0] if subject else None
    match statement.keyword:
        case "network" | "shorthand":
            network._begin(first or "net", value, options, {})
        case role if role in ROLES:
            for layer in subject:
                try:
                    network._layer(cast(Role, role), layer, layer.args, options, value, {})
                except SpecError:  # left unsized, so that its links raise no further errors
                    for each in subject:
                        network.layers.setdefault(
                            each.value, LayerSpec(Options(), each.span, each.value, cast(Role, role), (None,))
                        )
                    raise
        case "link":
            for source, arrow, target in zip(subject[::2], subject[1::2], subject[2::2], strict=False):
                network._at = arrow.span
                network.link(source, target, *options, symmetric=arrow.value == "<->")
        case "settle":
            network._settle(subject, options, {})
        case word if word in DEFINITIONS:
            getattr(network, word)(first, value)
        case "data":
            _data(network, statement)
        case "set":
            network.set(Node("list", None, subject) if subject[1:] else first, *options)
        case word:
            getattr(network, word)(first, *options)


def _data(network: Network, statement: Statement) -> None:
    from netdsl.graph.arguments import row

    rows, computed = [], dict[str, Node]()
    for line in statement.body or ():
        try:
            if line.kind == "row":
                rows.append(row(line))
            elif computed.setdefault(line.value, line.args[0]) is not line.args[0]:
                raise SpecError(f"the column `{line.value}` is computed twice", line.span, "rename one of them")
        except SpecError as fault:
            assert network._faults is not None
            network._faults.append(fault)
    path = statement.subject[0] if statement.subject else None
    if path and (path := network.scope.bind(path)).kind != "text":
        raise SpecError("a file's name goes in quotes", path.span, 'write it like `data "table.csv"`')
    if path and rows:
        raise SpecError("this `data` has both a file and rows", rows[0].span, "keep one, or write two statements")
    if statement.body == ():
        raise SpecError("this `data` has no rows", statement.span, "write a row to a line, such as `1 0 -> 1`")
    network.data(path or rows, *statement.options, computed=computed)
