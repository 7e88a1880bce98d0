"""What can be asked of a diagram. The flags of the command and of the cell magic are made from this table."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from netdsl.errors import Error, suggest

_WORDS = {"around": "NAME", "colour": "COLUMN", "cells": "TABLE"}  # the options that take any text


def _option(default: Any, help: str, *choices: str) -> Any:
    return field(default=default, metadata={"help": help, "choices": choices})


@dataclass(frozen=True)
class Options:
    view: str = _option(
        "auto",
        "single units, whole layers, or a graph laid out by forces; auto chooses by size",
        *("auto", "units", "layers", "graph"),
    )
    direction: str = _option("right", "the way from inputs to outputs", "right", "down", "up")
    theme: str = _option("light", "the colours; bw is black and white", "light", "dark", "bw")
    weights: str = _option(
        "auto",
        "sign as colour and size as width, or the numbers too; auto shows those that the network holds",
        *("auto", "colour", "numbers", "none"),
    )
    biases: bool | None = _option(None, "write each unit's bias; by default, when weights are written")
    max_units: int = _option(12, "shorten wider layers with an ellipsis")
    max_links: int = _option(2000, "refuse a diagram with more links than this")
    legend: bool = _option(True, "explain the kinds of line, where any need it")
    tooltips: bool = _option(False, "in an SVG, show a unit's or link's values to whoever points at it")
    positions: bool = _option(False, "in a .dot file, fix everything in its place as in the other formats")
    expand: bool | Sequence[str] = _option(False, "open every block, or these uses of blocks, and draw what is inside")
    unroll: int | None = _option(None, "draw a recurrent network's layers once for each of this many time steps")
    around: str | None = _option(None, "draw as a graph the unit with this name or glob, and its neighbours")
    colour: str | None = _option(None, "draw as a graph, coloured by this column of the table of cells")
    cells: Any = _option(None, "the table for `colour`, with names in its first column; by default, that of `names=`")

    @classmethod
    def checked(cls, **given: Any) -> Options:
        known = {option.name: option for option in fields(cls)}
        given = {name: value for name, value in given.items() if value is not None}
        given = {"colour" if name == "color" else name: value for name, value in given.items()}
        if isinstance(given.get("weights"), bool) or given.get("weights") == "color":
            given["weights"] = "colour" if given["weights"] else "none"
        if not isinstance(uses := given.get("expand", False), bool):
            names = uses if isinstance(uses, list | tuple | set) else str(uses).split(",")
            given["expand"] = tuple(str(name).strip() for name in names)
        for name, value in given.items():
            if name not in known:
                raise Error(f"a diagram has no option `{name}`", help=suggest(name, known))
            if (choices := known[name].metadata["choices"]) and value not in choices:
                raise Error(f"`{name}` cannot be `{value}`", help=suggest(str(value), choices))
            least = 2 if name == "unroll" else 3
            if "int" in str(known[name].type) and (not hasattr(value, "__index__") or value < least):
                raise Error(f"`{name}` cannot be `{value}`", help=f"give a whole number, {least} or more")
        given |= {name: str(given[name]) for name in ("around", "colour") if name in given}
        if "cells" in given and "colour" not in given:
            raise Error("`cells` is the table that `colour` reads", help="name one of its columns as `colour`")
        if asked := given.keys() & {"around", "colour"}:
            if given.setdefault("view", "graph") not in ("graph", "auto"):
                raise Error(f"`{min(asked)}` is for the graph view", help="leave out one of these options")
            given["view"] = "graph"
        if "unroll" in given:
            given.setdefault("direction", "up")  # so that time runs from left to right, as in textbooks
        return cls(**given)


def add_flags(parser: ArgumentParser) -> None:
    add_views(parser)
    for option in fields(Options):
        flag, about = f"--{option.name.replace('_', '-')}", option.metadata
        if option.name == "weights":
            choices = (*about["choices"], "color")
            parser.add_argument(flag, nargs="?", const="colour", choices=choices, help=about["help"])
        elif option.name == "expand":
            parser.add_argument(flag, nargs="?", const=True, metavar="USE,…", help=about["help"])
        elif option.name in _WORDS:
            spellings = [flag, *["--color"] * (option.name == "colour")]
            parser.add_argument(*spellings, metavar=_WORDS[option.name], help=about["help"])
        elif about["choices"]:
            parser.add_argument(flag, choices=about["choices"], help=about["help"])
        elif "int" in str(option.type):
            default = f" ({option.default:,})" if option.default else ""
            parser.add_argument(flag, type=int, metavar="N", help=about["help"] + default)
        else:
            parser.add_argument(flag, action=BooleanOptionalAction, help=about["help"])
    parser.add_argument("--input", metavar="ROW", help='show the activations for this input, such as "1 0"')


def add_views(parser: ArgumentParser) -> None:
    views = parser.add_mutually_exclusive_group()
    views.add_argument("--units", dest="view", action="store_const", const="units", help="draw single units")
    views.add_argument("--layers", dest="view", action="store_const", const="layers", help="draw a box for each layer")


def given_flags(args: Namespace) -> dict[str, Any]:
    return {option.name: getattr(args, option.name) for option in fields(Options)}
