"""A spec's `let` values and declared formulas, and the reading of options in their light."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from netdsl.errors import Error, Span, SpecError, suggest
from netdsl.formula import ACROSS, REDUCTIONS, Expr, substitute
from netdsl.formula.folding import folded
from netdsl.syntax.blocks import Block
from netdsl.syntax.definitions import Definition, known_names
from netdsl.syntax.formulas import FUNCTIONS, NAMES, Inliner
from netdsl.syntax.layer_functions import has_size
from netdsl.syntax.options import Option
from netdsl.syntax.options.kinds import FLAG
from netdsl.syntax.parser import raise_all, read_value
from netdsl.syntax.tree import MAX_DEPTH, MAX_NODES, Node
from netdsl.syntax.values import Call, Written, is_array, is_number, plain
from netdsl.syntax.writer import CONSTANTS, as_written, write_node, write_value

MAX_RANGE = 100_000
# With `size(…)` in them, these stay formulas until shapes are known.
SIZED_OPTIONS = ("init", "weights", "bias", "bounds")


class Options(dict[str, Any]):
    """A statement's options as given, which remember where each was written."""

    def __init__(self, values: Mapping[str, Any] = {}, spans: Mapping[str, Span | None] = {}) -> None:  # noqa: B006
        super().__init__(values)
        self.spans = dict(spans)

    def changed(self, changes: Mapping[str, Any] = {}, without: Collection[str] = ()) -> Options:  # noqa: B006
        kept = {key: value for key, value in self.items() if key not in without}
        return Options({**kept, **changes}, self.spans | getattr(changes, "spans", {}))


def as_node(value: Any) -> Node:
    """The syntax of a Python caller's value. A string is read as it would be in a spec."""
    if isinstance(value, Node):
        return value
    if isinstance(value, str):
        return read_value(value)
    return as_written(value) if type(value) is Expr else read_value(write_value(plain(value)))


@dataclass
class Scope:
    lets: dict[str, Node] = field(default_factory=dict)
    definitions: dict[str, Definition] = field(default_factory=dict)
    blocks: dict[str, Block] = field(default_factory=dict)
    arrays: Mapping[str, Any] = field(default_factory=dict)  # what a model file holds in place of long lists

    def known(self, kind: str) -> list[str]:
        """The names of every activation, every rule or every loss."""
        return known_names(self.definitions, kind)

    def bind(self, node: Node, hidden: Collection[str] = ()) -> Node:
        """Put the `let` values in place of their names."""
        if not self.lets:
            return node
        room = MAX_NODES

        def visit(part: Node, depth: int, borrowed: bool) -> Node:
            nonlocal room
            room -= borrowed
            if room < 0 or depth > MAX_DEPTH:
                message = f"this expands to more than {MAX_NODES:,} parts, or more than {MAX_DEPTH} deep"
                raise SpecError(message, node.span, "write it more simply")
            if not borrowed and part.kind == "name" and part.value in self.lets and part.value not in hidden:
                return replace(visit(self.lets[part.value], depth, True), span=part.span)
            return (
                replace(part, args=tuple([visit(arg, depth + 1, borrowed) for arg in part.args])) if part.args else part
            )

        return visit(node, 0, False)

    def value(self, node: Node, text: bool = False) -> Any:
        """A plain value. Where `text` is wanted, a word stays a word even if a `let` gives it a number."""
        numeric = [word for word, value in self.lets.items() if value.kind == "literal"] if text else ()
        return self._evaluate(self.bind(node, numeric), text)

    def _evaluate(self, node: Node, text: bool = False) -> Any:
        match node.kind, node.value:
            case "text", word if word in self.arrays and not text:
                return plain(self.arrays[word])
            case "literal" | "text", value:
                return value
            case "name", word:
                return math.pi if word == "pi" and not text else CONSTANTS.get(word, word)
            case "list", _:
                return [self._evaluate(item, text) for item in node.args]
            case "blank", _:
                return None
            case "slice", _:
                return slice(*map(self._evaluate, node.args))
            case "operation", "..":
                low, high = map(self._evaluate, node.args)
                if not (type(low) is type(high) is int and 0 <= high - low < MAX_RANGE):
                    remedy = f"write whole numbers, the smaller first and at most {MAX_RANGE:,} apart, as in `0..11`"
                    raise SpecError(f"`{write_node(node)}` is not a range", node.span, remedy)
                return list(range(low, high + 1))
            case "call", word if word not in FUNCTIONS or word == "random":
                named = {arg.value: self._evaluate(arg.args[0]) for arg in node.args if arg.kind == "named"}
                args = tuple(self._evaluate(arg) for arg in node.args if arg.kind != "named")
                if len(args) + len(named) < len(node.args):
                    raise SpecError(f"`{word}` is given an argument twice", node.span, "keep one of them")
                return Call(word, args, named)
        if text and any(part.kind == "name" for part in node.walk()):
            raise SpecError("this is not one name", node.span, "put a name that holds spaces or signs in quotes")
        expr = Inliner("value", {}, {})(node)
        if expr.op != "const":
            raise SpecError(f"`{write_node(node)[:60]}` is not a constant", node.span, "write a number")
        return int(expr.value) if expr.value.is_integer() and abs(expr.value) < 2**53 else expr.value

    def formula(self, kind: str, node: Node, read: Callable[[Node], Expr | None] | None = None) -> Expr:
        """A rule, a loss or a schedule."""
        expr = Inliner(kind, self.definitions, NAMES[kind], read)(node)
        expr = Written(folded(expr), expr.text, expr.stores)
        if kind == "loss" and not expr.names() & {"post", "cross_entropy"} and not expr.is_const(0):
            raise SpecError(
                "this loss does not depend on the output", node.span, "write a formula of `post` and `target`"
            )
        if kind != "loss" and any(part.op in REDUCTIONS + ACROSS for part in expr.walk()):
            raise SpecError(
                f"a {kind} works on one number at a time", node.span, "leave out functions of a whole layer"
            )
        return expr

    def options(
        self,
        subject: str,
        table: Mapping[str, Option],
        given: Iterable[Any],
        named: Mapping[str, Any],
        faults: list[Error] | None = None,
    ) -> Options:
        """Check a statement's options against its table. Mistakes go to `faults`, or else are raised together."""
        found, mistakes = Options(), []
        for item in (*given, *named.items()):
            try:
                word, value, span = (
                    (str(item[0]), item[1], None)
                    if isinstance(item, tuple) and len(item) == 2
                    else self._split(as_node(item), table)
                )
                if word not in table:
                    raise SpecError(f"{subject} has no option `{word}`", span, suggest(word, table))
                if word in found:
                    raise SpecError(f"{subject} is given `{word}` twice", span, "keep one of them")
                if value is not None or (table[word].kind.accepts(None) and table[word].kind.form != "loss"):
                    found[word], found.spans[word] = self.option(table[word], value, span), span
            except SpecError as fault:
                mistakes.append(fault)
        if faults is None:
            raise_all(list(mistakes))
        else:
            faults += mistakes
        return found

    def _split(self, node: Node, table: Mapping[str, Option]) -> tuple[str, Any, Span | None]:
        """An option's name and value. A bare word is a flag, an activation or a pattern."""
        if node.kind == "named":
            return node.value, node.args[0], node.span
        if (
            node.kind == "name"
            and node.value in table
            and not ("activation" in table and node.value in self.definitions)
        ):
            if not table[node.value].kind.accepts(True) or table[node.value].kind.form not in ("value", "text"):
                remedy = f"write `{node.value}=` and then {table[node.value].kind.wanted}"
                raise SpecError(f"`{node.value}` needs a value", node.span, remedy)
            return node.value, True, node.span
        node = self.bind(node, ["net"])
        if node.kind == "literal":
            remedy = "write decimals with a point, lists in brackets, and options as `name=value`"
            raise SpecError(f"{describe(node.value)} belongs to no option", node.span, remedy)
        word = node.value if node.kind in ("name", "call") else write_node(node)[:40]
        known = [option.name for option in table.values() if option.kind.accepts is FLAG.accepts]
        if "activation" in table:
            known += (activations := self.known("activation"))
            if word in activations or Node("name", "net") in node.walk():
                return "activation", node, node.span
        if "pattern" in table:
            known += table["pattern"].kind.words
            if word in table["pattern"].kind.words:
                return "pattern", node, node.span
        what = "an activation or " if "activation" in table else "a pattern or " if "pattern" in table else ""
        raise SpecError(f"`{word}` is not {what}an option", node.span, suggest(word, dict.fromkeys([*known, *table])))

    def option(self, option: Option, given: Any, span: Span | None = None) -> Any:
        kind = option.kind
        span = (given.span if isinstance(given, Node) else None) or span
        if kind.form == "loss" and (callable(given) or isinstance(given, Expr)):
            return given
        if kind.form in ("formula", "loss"):
            node = self.bind(as_node(given), NAMES.get(option.name, ()) if option.name != "activation" else ["net"])
            if kind.form == "loss":
                return self.formula("loss", node)
            return None if node == Node("name", "none") else node
        if isinstance(given, str) and kind.form != "text" and not kind.accepts(given):
            given = read_value(given)
        if option.name in SIZED_OPTIONS and isinstance(given, Node) and has_size(bound := self.bind(given)):
            return bound
        if kind.form == "pattern" and isinstance(given, Node) and given.kind == "call" and given.value in kind.words:
            named = {arg.value: arg.args[0] for arg in given.args if arg.kind == "named"}
            placed = (self.bind(arg) for arg in given.args if arg.kind != "named")
            args = tuple(arg if has_size(arg) else self._evaluate(arg) for arg in placed)
            if len(args) + len(named) < len(given.args):
                raise SpecError(f"`{given.value}` is given an argument twice", span, "keep one of them")
            return Call(given.value, args, named)
        is_list = isinstance(given, Node) and (given.kind == "list" or not isinstance(given.value, str | int | float))
        if kind.form == "schedule" and isinstance(given, Node | Expr) and not is_list:
            expr = given if isinstance(given, Expr) else self.formula("schedule", self.bind(given))
            ends = [substitute(expr, {"progress": progress}) for progress in (0.0, 1.0)]
            if all(end.op == "const" and kind.accepts(end.value) for end in ends):
                return expr.value if expr.op == "const" else expr
            value: Any = expr
        else:
            value = self.value(given, kind.form == "text") if isinstance(given, Node) else plain(given)
            if kind.accepts(value):
                return kind.tidy(value)
            if kind.accepts(listed := self._listed(value, kind.form != "text")):
                return kind.tidy(listed)
            if isinstance(given, Node) and kind.accepts(value := self.value(given)):
                return kind.tidy(value)
        word = value.name if isinstance(value, Call) else value
        guess = suggest(word, kind.words) if isinstance(word, str) and word not in kind.words else ""
        remedy = guess if guess.startswith("did") else f"give {kind.wanted}"
        raise SpecError(f"`{option.name}` cannot be {describe(value)}", span, remedy)

    def _listed(self, value: Any, parse: bool) -> Any:
        """A Python caller's array as a list, or a list of strings as the values that they spell."""
        if is_array(value):
            return value.tolist()
        if parse and isinstance(value, list):
            return [self.value(read_value(item)) if isinstance(item, str) else item for item in value]
        return value


def describe(value: Any) -> str:
    """A value, short enough for a message."""
    if isinstance(value, list) or is_array(value):
        return "this list"
    spelt = isinstance(value, str | Call | Expr | bool | None) or is_number(value)
    return f"`{write_value(value)[:60]}`" if spelt else f"this `{type(value).__name__}`"
