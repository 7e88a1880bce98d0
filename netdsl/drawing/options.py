"""What can be asked of a diagram. The flags of the command and of the cell magic are made from this table."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import dataclass, field, fields
from typing import Any

from netdsl.errors import Error, suggest


def _option(default: Any, help: str, *choices: str) -> Any:
    return field(default=default, metadata={"help": help, "choices": choices})


@dataclass(frozen=True)
class Options:
    view: str = _option("auto", "single units or whole layers; auto chooses by size", "auto", "units", "layers")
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

    @classmethod
    def checked(cls, **given: Any) -> Options:
        known = {option.name: option for option in fields(cls)}
        given = {name: value for name, value in given.items() if value is not None}
        if isinstance(given.get("weights"), bool) or given.get("weights") == "color":
            given["weights"] = "colour" if given["weights"] else "none"
        for name, value in given.items():
            if name not in known:
                raise Error(f"a diagram has no option `{name}`", help=suggest(name, known))
            if (choices := known[name].metadata["choices"]) and value not in choices:
                raise Error(f"`{name}` cannot be `{value}`", help=suggest(str(value), choices))
            if name.startswith("max_") and (not hasattr(value, "__index__") or value < 3):
                raise Error(f"`{name}` cannot be `{value}`", help="give a whole number, 3 or more")
        return cls(**given)


def add_flags(parser: ArgumentParser) -> None:
    add_views(parser)
    for option in fields(Options):
        flag, about = f"--{option.name.replace('_', '-')}", option.metadata
        if option.name == "weights":
            choices = (*about["choices"], "color")
            parser.add_argument(flag, nargs="?", const="colour", choices=choices, help=about["help"])
        elif about["choices"]:
            parser.add_argument(flag, choices=about["choices"], help=about["help"])
        elif option.type == "int":
            parser.add_argument(flag, type=int, metavar="N", help=f"{about['help']} ({option.default:,})")
        else:
            parser.add_argument(flag, action=BooleanOptionalAction, help=about["help"])
    parser.add_argument("--input", metavar="ROW", help='show the activations for this input, such as "1 0"')


def add_views(parser: ArgumentParser) -> None:
    views = parser.add_mutually_exclusive_group()
    views.add_argument("--units", dest="view", action="store_const", const="units", help="draw single units")
    views.add_argument("--layers", dest="view", action="store_const", const="layers", help="draw a box for each layer")


def given_flags(args: Namespace) -> dict[str, Any]:
    return {option.name: getattr(args, option.name) for option in fields(Options)}
