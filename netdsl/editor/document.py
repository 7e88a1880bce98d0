"""What an editor can ask of one version of a spec. Lines and columns count from 0, in characters."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from netdsl.access import CLOSED
from netdsl.editor import glossary
from netdsl.editor.cursor import Cursor, locate
from netdsl.editor.glossary import Word
from netdsl.editor.rereading import Rereader
from netdsl.errors import Error, Span
from netdsl.graph.declarations import LayerSpec, write_shape
from netdsl.graph.parsing import parse_leniently
from netdsl.graph.patterns import PATTERNS, option_tables
from netdsl.graph.resolve import Resolver
from netdsl.graph.wiring import Link, Tensor
from netdsl.model import expectations
from netdsl.syntax.options import Option
from netdsl.syntax.parser import in_order
from netdsl.syntax.transformer import unquote
from netdsl.syntax.tree import Statement
from netdsl.syntax.writer import write_name, write_node
from netdsl.wording import counted

_WORD = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|#.*|<?->|\w+""")
_FORMULAS = {"activation": "activation", "hidden": "activation", "output": "activation", "rule": "rule", "loss": "loss"}


class Document:
    """No other file is opened. While a mistake hides the whole spec, names come from the `previous` version."""

    def __init__(self, text: str, previous: Document | None = None) -> None:
        self.text = text
        self.lines = re.split(r"\r\n|\r|\n", text)
        reader = Rereader(text, previous.known if previous else {})
        self.statements, self.network, faults = parse_leniently(reader, {}, CLOSED, {})
        self.known: dict[str, Statement] = reader.known
        try:
            expectations.validate(self.network.steps)
        except Error as fault:
            faults.append(fault)
        self.faults = in_order(faults)
        if previous and faults and not self.statements:
            self.statements, self.network = previous.statements, previous.network

    @cached_property
    def _resolved(self) -> Resolver:
        return Resolver(self.network, self.network.seed)

    @cached_property
    def declarations(self) -> dict[str, Span]:
        """Where each layer, link name, `let` and formula is declared."""
        spans = {word: layer.span for word, layer in self.network.layers.items()}
        spans |= {
            link.options["name"]: link.options.spans["name"] for link in self.network.links if "name" in link.options
        }
        spans |= {each.subject[0].value: each.subject[0].span for each in self.statements if each.keyword == "let"}
        spans |= {word: definition.span for word, definition in self.network.scope.definitions.items()}
        return {word: span for word, span in spans.items() if span}

    def word_at(self, line: int, column: int) -> tuple[str, int, int] | None:
        """The word, name in quotes or arrow under the cursor, with its start and end."""
        touched = [found for found in _WORD.finditer(self.line(line)) if found.start() <= column <= found.end()]
        if not touched or (found := touched[-1])[0].startswith("#"):
            return None
        return unquote(found[0]) if found[0][0] in "\"'" else found[0], found.start(), found.end()

    def definition(self, line: int, column: int) -> Span | None:
        found = self.word_at(line, column)
        return self.declarations.get(found[0]) if found else None

    def completions(self, line: int, column: int) -> list[Word]:
        typed = self.line(line)[:column]
        start = len(typed) - len(re.split(r"[^\w.]", typed)[-1])
        cursor = locate(self.lines, line, start) if line < len(self.lines) else None
        offered = (word for word in self._fitting(cursor) if word.text not in cursor.given) if cursor else ()
        return list({word.text: word for word in reversed(list(offered))}.values())[::-1]

    def hover(self, line: int, column: int) -> Word | None:
        if not (found := self.word_at(line, column)):
            return None
        text, start, _ = found
        if text.endswith("->"):
            links = [
                link
                for link in self._resolved.partial.links
                if link.span and (link.span.line - 1, link.span.column - 1) == (line, start)
            ]
            form = "\n".join(f"{write_name(link.source.layer)} -> {write_name(link.target.layer)}" for link in links)
            return Word(text, "name", form, "\n\n".join(map(_describe, links))) if links else None
        if not (cursor := locate(self.lines, line, start)):
            return None
        opening = self.line(line)[start:].startswith(text) and not cursor.keyword and "->" not in self.line(line)
        candidates = [*self._fitting(cursor), *self._layers, *self._lets(), *self._declared()]
        matches = [word for word in candidates if word.text in (text, write_name(text))]
        match = next((word for word in matches if opening or word.sort != "keyword"), None)
        if (match and match.text == "network") or (cursor.keyword == "network" and not cursor.subject):
            return Word(text, "name", f"network {write_name(self.network.name)}", self._total())
        return match

    def line(self, line: int) -> str:
        return self.lines[line] if line < len(self.lines) else ""

    # ---- What may be written where

    def _fitting(self, cursor: Cursor) -> Iterator[Word]:
        table = self._table(cursor)
        if cursor.call in PATTERNS and PATTERNS[cursor.call].options and cursor.in_options:
            own = PATTERNS[cursor.call].options
            yield from self._values(own[cursor.argument]) if cursor.argument in own else glossary.options(own)
            yield from self._lets()
        elif cursor.call and cursor.in_options:
            yield from self._parameters(cursor.call) if not cursor.argument else ()
            yield from (*self._lets(), *glossary.functions())
        elif cursor.option in table:
            yield from (*self._values(table[cursor.option]), *self._lets())
        elif cursor.in_options:
            yield from self._formulas("activation") if "activation" in table else ()
            yield from glossary.patterns() if "pattern" in table else ()
            yield from glossary.options(table)
        elif not cursor.keyword:
            yield from (*glossary.keywords(), *self._layers)
        elif cursor.keyword == "train":
            yield from glossary.methods()
        elif cursor.keyword == "expect":
            yield from self._layers if cursor.call else glossary.quantities()
        elif cursor.keyword in ("link", "settle", "integrate", "set"):
            yield from (*self._layers, *(self._named_links() if cursor.keyword == "set" else ()))
        elif "=" in cursor.subject and cursor.keyword not in ("network", "let"):
            yield from glossary.readable() if cursor.keyword in ("activation", "rule", "loss") else self._layers
            yield from (*self._lets(), *glossary.functions(), *self._formulas("activation"))
        else:
            yield from self._lets()

    def _table(self, cursor: Cursor) -> dict[str, Option]:
        keyword, subject = cursor.keyword, cursor.subject
        if keyword == "set":
            keyword = "link" if "->" in subject or subject in (word.text for word in self._named_links()) else "layer"
        elif keyword == "network" and "=" in subject:
            keyword = "shorthand"
        elif keyword in ("input", "hidden", "output", "visible"):
            keyword = "layer"
        table = option_tables().get(keyword, {})
        return {
            name: option
            for name, option in table.items()
            if not (option.methods and subject) or subject in option.methods
        }

    def _values(self, option: Option) -> Iterator[Word]:
        if option.name in _FORMULAS:
            yield from self._formulas(_FORMULAS[option.name])
        elif option.name in ("tie", "only", "grow", "layer"):
            yield from (*self._named_links(), *self._layers)
        known = {word.text: word for word in (*glossary.functions(), *glossary.patterns())}
        yield from (known.get(word, Word(word, "value")) for word in option.kind.words)

    def _parameters(self, function: str) -> Iterator[Word]:
        for word in (*self._formulas("activation"), *self._formulas("rule"), *self._formulas("loss")):
            if word.text == function:
                names = re.findall(r"(\w+)=", word.form.partition(" = ")[0])
                yield from (Word(name, "option", word.form, word.help, "=") for name in names)

    def _formulas(self, kind: str) -> list[Word]:
        return [*self._declared(kind), *glossary.formulas(kind)]

    def _declared(self, kind: str | None = None) -> list[Word]:
        definitions = (each for each in self.network.scope.definitions.values() if kind in (None, each.kind))
        return [
            Word(each.name, "function", str(each).partition(" ")[2], f"a declared {each.kind}") for each in definitions
        ]

    def _lets(self) -> list[Word]:
        return [
            Word(word, "name", f"let {word} = {write_node(node)[:200]}")
            for word, node in self.network.scope.lets.items()
        ]

    # ---- Shapes and counts

    @cached_property
    def _layers(self) -> list[Word]:
        into: dict[str, list[Tensor | None]] = {}
        for link in self._resolved.partial.links:
            into.setdefault(link.target.layer, []).append(link.tensor)
        return [self._layer(layer, into.get(word, [])) for word, layer in self.network.layers.items()]

    def _layer(self, spec: LayerSpec, weights: list[Tensor | None]) -> Word:
        shape, layer = self._resolved.shapes[spec.name], self._resolved.partial.layers.get(spec.name)
        form = f"{spec.role} {write_name(spec.name)}{write_shape(shape)}"
        if spec.formula:
            form += f" = {write_node(spec.formula)}"
        elif spec.role != "input" and (spec.role != "output" or "activation" in spec.options):
            form += f": {write_node(self._resolved.activation(spec.name))}"
        help = "its size is not known yet" if None in shape else counted(math.prod(filter(None, shape)), "unit")
        sources = [self._resolved.shapes.get(link.source.layer, (None,)) for link in self._resolved.incoming[spec.name]]
        if layer and layer.formula and not any(None in source for source in sources):
            count = _parameters([*weights, layer.bias, *layer.formula.leaves()])
            help += f"; {counted(count, 'parameter')}, with its incoming weights"
        return Word(write_name(spec.name), "name", form, help)

    def _named_links(self) -> list[Word]:
        described = {link.name: _describe(link) for link in self._resolved.partial.links}
        named = ((link.options["name"], link) for link in self.network.links if "name" in link.options)
        return [Word(write_name(word), "name", str(link), described.get(word, "")) for word, link in named]

    def _total(self) -> str:
        sizes = f"{counted(len(self.network.layers), 'layer')}, {counted(len(self.network.links), 'link')}"
        if self.faults or self.network.unsized:
            return sizes
        return f"{sizes}, {counted(_parameters(self._resolved.partial.tensors), 'parameter')}"


def _describe(link: Link) -> str:
    sides = f"{write_shape(link.source.shape)} to {write_shape(link.target.shape)}"
    if not link.tensor:
        return f"{sides}, with no weights"
    state = ", shared" * link.tied + ", frozen" * link.tensor.frozen
    return f"{sides}: {counted(link.tensor.count, 'weight')} of shape {write_shape(link.tensor.shape)}{state}"


def _parameters(things: Iterable[object]) -> int:
    return sum(thing.count for thing in set(things) if isinstance(thing, Tensor) and not thing.frozen)
