"""Every word of the language with its meaning, gathered from the tables that validation uses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

from netdsl.graph.patterns import PATTERNS
from netdsl.model.expectations import QUANTITIES
from netdsl.syntax.blocks import library, library_block
from netdsl.syntax.definitions import PRIMITIVE_ACTIVATIONS, built_in, built_in_help, built_in_names
from netdsl.syntax.formulas import FUNCTIONS
from netdsl.syntax.layer_functions import LAYER_FUNCTIONS
from netdsl.syntax.mistakes import FORMS
from netdsl.syntax.options import METHODS, Option
from netdsl.syntax.writer import write_value

Sort = Literal["keyword", "option", "function", "name", "value"]


@dataclass(frozen=True)
class Word:
    text: str
    sort: Sort
    form: str = ""  # how it is written in full
    help: str = ""
    suffix: str = ""  # typed with it when it is completed


_STATEMENTS = {
    "network": "names the network, and gives its sizes or opens its block",
    "input": "a layer that takes its values from the data",
    "hidden": "a layer between the inputs and the outputs",
    "output": "a layer whose values are the network's answer",
    "visible": "a layer that is both input and output",
    "settle": "runs these layers again and again, until they are stable",
    "integrate": "says how these layers, which have a `derivative`, advance in time",
    "penalty": "adds a formula of any layers to the training loss",
    "let": "names a value, which `--set` can override",
    "activation": "declares an activation",
    "rule": "declares a local learning rule",
    "loss": "declares a loss",
    "block": "declares a part of a network, which a layer can then use",
    "use": "takes in another file's blocks, activations, rules and losses",
    "data": "the examples: a file, inline rows or computed columns",
    "column": "how a table's column becomes units; training writes these",
    "train": "trains on the latest data",
    "set": "changes options, and keeps the weights",
    "expect": "a claim for `netdsl test` to check",
}
_READABLE = {
    "w": "in a rule, the weight",
    "pre": "in a rule, the source unit's value; 1 for a bias",
    "post": "in a rule or a loss, the unit's value",
    "net": "in a rule or an activation, the unit's net input",
    "target": "in a rule or a loss, the value that the data wants for the unit",
    "near": "in a rule, the unit's closeness to its layer's winner, from 0 to 1",
    "correct": "in a rule, 1 if the outputs name the example's class, and otherwise 0",
    "progress": "in a rule or a schedule, how much of the run has passed, from 0 to 1",
    "temperature": "in an activation, that of the layer's `settle` statement",
    "training": "in a layer's formula, 1 while learning, and 0 in predictions, scores, streams and exports",
    "pi": "3.14159…",
}


def keywords() -> list[Word]:
    return [Word(word, "keyword", FORMS[word], help, " ") for word, help in _STATEMENTS.items()]


def options(table: Mapping[str, Option]) -> list[Word]:
    words = []
    for name, option in table.items():
        bare = option.default is False
        default = "" if option.default is None or bare else f" Default: `{write_value(option.default)}`."
        help = f"{option.help}. Takes {option.kind.wanted}.{default}"
        words.append(Word(name, "option", name if bare else f"{name}=…", help, "" if bare else "="))
    return words


def functions() -> list[Word]:
    return [
        Word(word, "function", f"{word}({takes})", help)
        for word, (takes, help) in (FUNCTIONS | LAYER_FUNCTIONS).items()
    ]


@cache
def formulas(kind: str) -> list[Word]:
    """The built-in activations, losses or rules."""
    words = [word for word in functions() if kind == "activation" and word.text in PRIMITIVE_ACTIVATIONS]
    if kind == "loss":
        help = "the negative natural logarithm of the target's probability, summed over units"
        words.append(Word("cross_entropy", "function", "cross_entropy", help))
    written = ((word, str(built_in(word)).removeprefix(f"{kind} ")) for word in built_in_names(kind))
    return words + [Word(word, "function", form, built_in_help(word)) for word, form in written]


def blocks() -> list[Word]:
    """The library's."""
    shipped = ((library_block(name), help) for name, (_, help) in library().items())
    return [Word(block.name, "function", block.head, help) for block, help in shipped if block]


def readable() -> list[Word]:
    return [Word(word, "name", word, help) for word, help in _READABLE.items()]


def patterns() -> list[Word]:
    return [Word(name, "function", pattern.example, pattern.help) for name, pattern in PATTERNS.items()]


def methods() -> list[Word]:
    return [Word(word, "value", f"train {word}", help) for word, help in METHODS.items()]


def quantities() -> list[Word]:
    return [Word(word, "value") for word in QUANTITIES]
