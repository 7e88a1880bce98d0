"""What an editor can ask of one version of a spec. Lines and columns count from 0, in characters."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from netdsl.access import CLOSED, Folder
from netdsl.editor import blocks, glossary
from netdsl.editor.cursor import Cursor, locate
from netdsl.editor.glossary import Word
from netdsl.editor.rereading import Rereader
from netdsl.errors import Error, Span
from netdsl.graph.declarations import LayerSpec, Use, write_shape
from netdsl.graph.expansion import ROLES, find_block
from netdsl.graph.parsing import parse_leniently
from netdsl.graph.patterns import PATTERNS, option_tables
from netdsl.graph.resolve import Resolver
from netdsl.graph.wiring import Link, Tensor
from netdsl.model import expectations
from netdsl.syntax.blocks import BODY_KEYWORDS
from netdsl.syntax.options import OPTIONS, Option
from netdsl.syntax.parser import in_order
from netdsl.syntax.transformer import unquote
from netdsl.syntax.tree import Statement
from netdsl.syntax.writer import write_name, write_node, write_options
from netdsl.wording import counted

_WORD = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|#.*|<?->|\w+(?:\.\w+)*""")
_SHAREABLE = ("block", "use", "let", "activation", "rule", "loss")
_FORMULAS = {"activation": "activation", "hidden": "activation", "output": "activation", "rule": "rule", "loss": "loss"}


class Document:
    """While a mistake hides the whole spec, names come from the `previous` version.

    The files that shape the network, such as those of `use`, are read if they lie in the spec's `folder`.
    """

    def __init__(self, text: str, previous: Document | None = None, folder: Path | None = None) -> None:
        self.text = text
        self.lines = re.split(r"\r\n|\r|\n", text)
        reader = Rereader(text, previous.known if previous else {})
        gate = replace(Folder.confined(folder), reads_weights=False) if folder else CLOSED
        self.statements, self.network, faults = parse_leniently(reader, {}, gate, {})
        self.file = reader.file  # what the places in this text have as their file
        if self.statements and all(each.keyword in _SHAREABLE for each in self.statements):
            faults = [fault for fault in faults if fault.span != self.network.span]  # a file to `use` needs no network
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
        """Where each layer, link name, `let`, formula and block is declared, which may be in another file."""
        layers = {word: layer.span for word, layer in self.network.layers.items() if not layer.is_penalty}
        spans = layers | {alias: layers.get(name) for alias, name in self.network.aliases.items()}
        spans |= {name: use.span for name, use in self.network.uses.items()}
        named = (link.options for link in self.network.links if "name" in link.options)
        spans |= {options["name"]: options.spans.get("name") for options in named}
        spans |= {word: block.span for word, block in self.network.scope.blocks.items()}
        spans |= {each.subject[0].value: each.subject[0].span for each in self.statements if each.keyword == "let"}
        spans |= {word: definition.span for word, definition in self.network.scope.definitions.items()}
        return {word: span for word, span in spans.items() if span}

    @property
    def outline(self) -> dict[str, Span]:
        """What this text itself declares, outside its blocks."""
        return {word: span for word, span in self.declarations.items() if span.file == self.file and not span.used_at}

    def word_at(self, line: int, column: int) -> tuple[str, int, int] | None:
        """The word, name in quotes or arrow under the cursor, with its start and end.

        Of a dotted name, it is as much as ends with the part under the cursor.
        """
        touched = [found for found in _WORD.finditer(self.line(line)) if found.start() <= column <= found.end()]
        if not touched or (found := touched[-1])[0].startswith("#"):
            return None
        if found[0][0] in "\"'":
            return unquote(found[0]), found.start(), found.end()
        end = f"{found[0]}.".index(".", column - found.start())
        return found[0][:end], found.start(), found.start() + end

    def definition(self, line: int, column: int) -> Span | None:
        if not (found := self.word_at(line, column)) or not (cursor := locate(self.lines, line, found[1])):
            return None
        text, _, end = found
        if cursor.keyword == "use":
            named = self.network.folder.path / text
            return Span(str(named), 1) if named in self.network.included else None
        if self.line(line)[end:].startswith("(") and (block := find_block(self.network.scope, text)):
            return block.span  # although a layer may have the same name
        local = {word.text: span for word, span in self._local_names(cursor)}
        return local.get(write_name(text)) or self.declarations.get(text)

    def completions(self, line: int, column: int) -> list[Word]:
        typed = self.line(line)[:column]
        start = len(typed) - len(re.split(r"[^\w.]", typed)[-1])
        cursor = locate(self.lines, line, start) if line < len(self.lines) else None
        offered = (word for word in self._fitting(cursor) if word.text not in cursor.given) if cursor else ()
        if cursor and cursor.keyword != "expect":  # the layers inside a block come after its name and a dot
            inner = self.declarations.keys() - self.outline.keys()
            depth = typed[start:].count(".")
            offered = (word for word in offered if word.text not in inner or word.text.count(".") == depth)
        return list({word.text: word for word in reversed(list(offered))}.values())[::-1]

    def hover(self, line: int, column: int) -> Word | None:
        if not (found := self.word_at(line, column)):
            return None
        text, start, end = found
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
        if self.line(line)[end:].startswith("(") and (block := find_block(self.network.scope, text)):
            return blocks.describe(block, self.network.scope)
        candidates = [*self._fitting(cursor), *self._visible(cursor), *self._lets(), *self._declared()]
        matches = [word for word in candidates if word.text in (text, write_name(text))]
        match = next((word for word in matches if opening or word.sort != "keyword"), None)
        if (match and match.text == "network") or (cursor.keyword == "network" and not cursor.subject):
            return Word(text, "name", f"network {write_name(self.network.name)}", self._total())
        return match

    def line(self, line: int) -> str:
        return self.lines[line] if line < len(self.lines) else ""

    # ---- What may be written where

    def _fitting(self, cursor: Cursor) -> Iterator[Word]:
        table, layers, scope = self._table(cursor), self._visible(cursor), self.network.scope
        if cursor.call in PATTERNS and PATTERNS[cursor.call].options and cursor.in_options:
            own = PATTERNS[cursor.call].options
            yield from self._values(own[cursor.argument]) if cursor.argument in own else glossary.options(own)
            yield from self._lets()
        elif cursor.call and cursor.in_options:
            yield from self._parameters(cursor.call) if not cursor.argument else ()
            yield from (*self._lets(), *glossary.functions())
        elif cursor.option in table:
            yield from (*self._values(table[cursor.option]), *self._lets(), *(layers if cursor.block else ()))
        elif cursor.in_options:
            yield from self._formulas("activation") if "activation" in table and "repeat" not in table else ()
            yield from glossary.patterns() if "pattern" in table else ()
            yield from glossary.options(table)
        elif not cursor.keyword:
            yield from (word for word in glossary.keywords() if word.text in BODY_KEYWORDS or not cursor.block)
            yield from layers
        elif cursor.keyword == "train":
            yield from glossary.methods()
        elif cursor.keyword == "expect":
            yield from self._layers if cursor.call else glossary.quantities()
        elif cursor.keyword in ("link", "settle", "integrate", "set"):
            yield from (*layers, *(self._named_links() if cursor.keyword == "set" else ()))
        elif cursor.keyword == "penalty" or ("=" in cursor.subject and cursor.keyword not in ("network", "let")):
            yield from glossary.readable() if cursor.keyword in ("activation", "rule", "loss") else layers
            if cursor.call and not cursor.argument and (block := find_block(scope, cursor.call)):
                yield from blocks.parameters(block)
            if cursor.keyword in ROLES:
                yield from (blocks.describe(each, scope) for each in blocks.usable(scope) if each.name != cursor.block)
            yield from (*self._lets(), *glossary.functions(), *self._formulas("activation"))
        else:
            yield from (*(layers if cursor.block else ()), *self._lets())

    def _local_names(self, cursor: Cursor) -> Iterator[tuple[Word, Span | None]]:
        for statement in self.statements:
            if statement.keyword == "block" and statement.subject[0].value == cursor.block:
                yield from blocks.local_names(statement, self.network.scope)

    def _visible(self, cursor: Cursor) -> list[Word]:
        """The network's layers or, in a block, that block's own names."""
        return [word for word, _ in self._local_names(cursor)] if cursor.block else self._layers

    def _table(self, cursor: Cursor) -> dict[str, Option]:
        keyword, subject = cursor.keyword, cursor.subject
        if keyword == "set":
            keyword = "link" if "->" in subject or subject in (word.text for word in self._named_links()) else "layer"
        elif keyword == "network" and "=" in subject:
            keyword = "shorthand"
        elif keyword in ROLES:
            if find_block(self.network.scope, subject.partition("=")[2].strip()):
                return {**option_tables()["layer"], **OPTIONS["use"]}
            keyword = "layer"
        table = option_tables().get(keyword, {})
        return {name: option for name, option in table.items() if option.applies_to(subject or None)}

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
        layers = {name: each for name, each in self.network.layers.items() if not each.is_penalty}
        words = {name: self._layer(layer, into.get(name, [])) for name, layer in layers.items()}
        words |= {alias: words[name] for alias, name in self.network.aliases.items() if name in words}
        words |= {name: self._use(use) for name, use in self.network.uses.items()}
        return [replace(word, text=write_name(name)) for name, word in words.items()]

    def _use(self, use: Use) -> Word:
        shape, wiring = self._resolved.shapes[self.network.canonical(use.name)], self._resolved.partial
        form = f"{use.role} {write_name(use.name)}{write_shape(shape)} = {write_node(use.call)}"
        help, inside = counted(len(use.layers), "layer"), {layer.name for layer in use.layers}
        if not self.faults and not self.network.unsized:
            things: list[object] = [link.tensor for link in wiring.links if link.target.layer in inside]
            for layer in (wiring.layers[name] for name in inside):
                things += [layer.bias, *(layer.formula.leaves() if layer.formula else ())]
            help += f"; {counted(_parameters(things), 'parameter')}" + ", shared" * ("tie" in use.options)
        return Word(use.name, "name", form + write_options(use.options, ("shared", "reverse", "frozen")), help)

    def _layer(self, spec: LayerSpec, weights: list[Tensor | None]) -> Word:
        shape, layer = self._resolved.shapes[spec.name], self._resolved.partial.layers.get(spec.name)
        form = f"{spec.role} {write_name(spec.name)}{write_shape(shape)}"
        if spec.formula:
            form += f" = {write_node(spec.formula)}"
        elif spec.derivative:
            form += f": derivative={write_node(spec.derivative)}"
        elif spec.role != "input" and (spec.role != "output" or "activation" in spec.options):
            form += f": {write_node(self._resolved.activation(spec.name))}"
        help = "its size is not known yet" if None in shape else counted(math.prod(filter(None, shape)), "unit")
        sources = [self._resolved.shapes.get(link.source.layer, (None,)) for link in self._resolved.incoming[spec.name]]
        if layer and layer.formula and not any(None in source for source in sources):
            count = _parameters([*weights, layer.bias, *layer.formula.leaves()])
            help += f"; {counted(count, 'parameter')}, with its incoming weights"
        help += f"; a state, advanced by {layer.integration}" if layer and layer.integration else ""
        return Word(write_name(spec.name), "name", form, help)

    def _named_links(self) -> list[Word]:
        described = {link.name: _describe(link) for link in self._resolved.partial.links}
        named = ((link.options["name"], link) for link in self.network.links if link.options.spans.get("name"))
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
    state = ", shared" * link.tied + ", frozen" * link.tensor.frozen + ", diffusive" * link.diffusive
    return f"{sides}: {counted(link.tensor.count, 'weight')} of shape {write_shape(link.tensor.shape)}{state}"


def _parameters(things: Iterable[object]) -> int:
    return sum(thing.count for thing in set(things) if isinstance(thing, Tensor) and not thing.frozen)
