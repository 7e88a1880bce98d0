"""Options of the language as flags, made from the table that checks them."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from netdsl.cli.common import wrong_call
from netdsl.syntax.options import OPTIONS, Option
from netdsl.syntax.options.data import LAYOUT
from netdsl.syntax.options.kinds import FLAG

if TYPE_CHECKING:
    from netdsl.api import Model
    from netdsl.data import Table

READING = (*LAYOUT, "missing")  # the options of `data` that describe the file, not its use
_PREFIX = "option_"


def add_options(parser: ArgumentParser, statement: str, names: Iterable[str] | None = None) -> None:
    group = parser.add_argument_group(f"options of `{statement}`")
    for name in OPTIONS[statement] if names is None else names:
        option = OPTIONS[statement][name]
        spellings = dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"])
        shared: dict[str, Any] = {"dest": _PREFIX + name, "default": SUPPRESS}
        if option.kind is FLAG:
            group.add_argument(*spellings, nargs="?", const="true", metavar="true|false", help=_help(option), **shared)
            group.add_argument(f"--no-{name}", action="store_const", const="false", help=SUPPRESS, **shared)
        else:
            first, *others = spellings
            group.add_argument(first, action="append", metavar="VALUE", help=_help(option), **shared)
            for other in others:
                group.add_argument(other, action="append", help=SUPPRESS, **shared)


def given_options(args: Namespace) -> dict[str, Any]:
    """Each as a Python caller would give it. Of a flag that is repeated, the last counts, unless it takes a list."""
    known = OPTIONS["data"] | OPTIONS["train"]
    given = {name.removeprefix(_PREFIX): words for name, words in vars(args).items() if name.startswith(_PREFIX)}
    return {name: _value(known[name], [words] if isinstance(words, str) else words) for name, words in given.items()}


def _value(option: Option, words: list[str]) -> Any:
    """As in a spec, but a list needs no brackets and a name needs no quotes."""
    if option.kind.accepts([]) and option.kind.form == "text":
        return [_name_or_number(item.strip()) for word in words for item in items(word)]
    word = words[-1]
    if option.kind.form == "text":
        return _name_or_number(word) if option.kind.accepts(0) else word
    takes_list = option.kind.form == "value" or (option.kind.form == "schedule" and "(" not in word)
    is_list = takes_list and "," in word and not word.lstrip().startswith("[")
    return f"[{word}]" if is_list else word


def items(word: str) -> list[str]:
    import csv

    inner = word[1:-1] if word.startswith("[") and word.endswith("]") else word
    return next(csv.reader([inner.replace("\n", " ")], skipinitialspace=True))


def _name_or_number(word: str) -> str | int:
    return int(word) if word.isascii() and word.removeprefix("-").isdecimal() and len(word) < 10 else word


def _help(option: Option) -> str:
    default = "" if option.default is None else f" ({str(option.default).lower()})"
    unsaid = option.kind is not FLAG and any(f"`{word}`" not in option.help for word in option.kind.words)
    return f"{option.help}{default}{f'; {option.kind.wanted}' * unsaid}".replace("%", "%%")


def open_table(args: Namespace, model: Model, kept: Iterable[str] = ()) -> Table:
    """The DATA argument, read as the flags of `READING` say."""
    from netdsl import data

    with wrong_call():
        reading = model.state.structure.data_options(**given_options(args))
    arguments = data.reading_options(reading | {"keep": list(kept)}, model.state.structure.columns)
    return data.read_table(args.data, **arguments).without(reading.get("missing", ()))
