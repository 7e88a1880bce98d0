"""Activations, rules and losses: those that a spec declares, and those that are built in, from `prelude.net`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from netdsl.errors import Span, SpecError
from netdsl.formula import ACROSS
from netdsl.syntax.parser import read
from netdsl.syntax.tree import Node
from netdsl.syntax.writer import write_node

PRIMITIVE_ACTIVATIONS = ("sigmoid", "tanh", *ACROSS)


Parameters = tuple[tuple[str, Node | None], ...]  # each with its default


def parameters_of(kind: str, head: Node) -> Parameters:
    """From a head such as `swish(x, slope=1)`."""
    if head.kind not in ("name", "call") or any(arg.kind not in ("name", "named") for arg in head.args):
        raise SpecError(f"this cannot name a new {kind}", head.span, "write it like `name(x, slope=1)`")
    parameters = tuple((arg.value, arg.args[0] if arg.args else None) for arg in head.args)
    if len(dict(parameters)) < len(parameters):
        raise SpecError(f"`{head.value}` has two parameters of one name", head.span, "rename one of them")
    return parameters


def write_head(name: str, parameters: Parameters) -> str:
    parts = [word + (f"={write_node(default)}" if default else "") for word, default in parameters]
    return name + (f"({', '.join(parts)})" if parts else "")


def bound_arguments(name: str, parameters: Parameters, call: Node, usage: str) -> dict[str, Node]:
    """The call's arguments by their parameters' names. Any that is left out has a default."""
    words, bound = [word for word, _ in parameters], dict[str, Node]()
    for index, arg in enumerate(call.args):
        word = arg.value if arg.kind == "named" else words[index] if index < len(words) else None
        if word not in words or word in bound:
            fault = "is given too many arguments" if word is None else f"cannot be given `{word}` here"
            raise SpecError(f"`{name}` {fault}", arg.span or call.span, usage)
        bound[word] = arg.args[0] if arg.kind == "named" else arg
    for word, default in parameters:
        if word not in bound and default is None:
            raise SpecError(f"`{name}` needs a value for `{word}`", call.span, usage)
    return bound


@dataclass(frozen=True)
class Definition:
    kind: str  # activation, rule or loss
    name: str
    parameters: Parameters
    body: Node
    stores: bool = False  # a rule that writes patterns into a memory
    span: Span | None = field(default=None, compare=False)

    @classmethod
    def of(cls, kind: str, head: Node, body: Node, options: Sequence[Node] = ()) -> Definition:
        """From the two sides of `swish(x, slope=1) = …`, and the options after them."""
        for option in options:
            if kind != "rule" or option != Node("name", "stores"):
                remedy = "the only option here is `stores`, on a rule"
                raise SpecError(f"this {kind} cannot take `{write_node(option)[:40]}`", option.span, remedy)
        parameters = parameters_of(kind, head)
        if kind == "activation" and (not parameters or parameters[0][1] is not None):
            remedy = f"write it like `activation {head.value}(x) = …`"
            raise SpecError("an activation's first parameter is its net input, with no default", head.span, remedy)
        return cls(kind, head.value, parameters, body, bool(options), head.span)

    @property
    def head(self) -> str:
        return write_head(self.name, self.parameters)

    def __str__(self) -> str:
        return f"{self.kind} {self.head} = {write_node(self.body)}" + ": stores" * self.stores


@cache
def _prelude_lines() -> dict[str, str]:
    lines = (Path(__file__).parent / "prelude.net").read_text(encoding="utf-8").splitlines()
    return {line.split()[1].partition("(")[0]: line for line in lines if line and not line.startswith("#")}


@cache
def built_in_names(kind: str = "") -> tuple[str, ...]:
    return tuple(word for word, line in _prelude_lines().items() if line.startswith(kind))


def built_in_help(word: str) -> str:
    return _prelude_lines()[word].partition("# ")[2]


@cache
def built_in(word: str) -> Definition:
    """Each is parsed when first used, since a spec uses few of them."""
    (statement,) = read(_prelude_lines()[word], "<built in>")
    assert statement.value
    return Definition.of(statement.keyword, statement.subject[0], statement.value, statement.options)


def find_definition(declared: Mapping[str, Definition], word: str) -> Definition | None:
    """A spec's own takes the place of a built-in one."""
    return declared.get(word) or (built_in(word) if word in _prelude_lines() else None)


def known_names(declared: Mapping[str, Definition], kind: str) -> list[str]:
    """Every activation, every rule or every loss that a spec with these declarations can name."""
    own = [word for word, definition in declared.items() if definition.kind == kind]
    return [*own, *(PRIMITIVE_ACTIVATIONS if kind == "activation" else ()), *built_in_names(kind)]
