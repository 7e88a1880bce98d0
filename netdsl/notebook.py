"""The `%%netdsl` cell magic, which `%load_ext netdsl` turns on."""

from __future__ import annotations

import shlex
from argparse import ArgumentError, ArgumentParser
from functools import partial
from typing import Any

from netdsl.drawing.options import add_flags, given_flags
from netdsl.errors import Error
from netdsl.graph import parse
from netdsl.syntax.parser import raise_all

USAGE = "%%netdsl [VARIABLE] [--train] [--set NAME=VALUE] [options of `netdsl draw`]"


def load_ipython_extension(shell: Any) -> None:
    magic = partial(_cell, shell)
    magic.__doc__ = f"Draw the spec in this cell, and keep it in a variable.\n\n{_parser().format_help()}"
    shell.register_magic_function(magic, "cell", "netdsl")


def _cell(shell: Any, line: str, cell: str) -> None:
    from IPython.core.error import UsageError

    try:
        _run(shell, line, cell)
    except (Error, ArgumentError) as fault:
        # IPython shows this one with no traceback, and still stops the cells that follow.
        raise UsageError(str(fault)) from None


def _run(shell: Any, line: str, cell: str) -> None:
    from IPython.display import display

    try:
        args, unknown = _parser().parse_known_args(shlex.split(line))
    except ValueError as fault:
        raise Error(f"cannot read the first line: {fault}".lower(), help=f"write `{USAGE}`") from None
    if unknown or not (args.variable or "x").isidentifier() or not all("=" in each for each in args.set):
        raise Error(f"cannot understand `{line.strip()}`", help=f"write `{USAGE}`")
    lets = dict(each.split("=", 1) for each in args.set)
    # The blank line stands for the magic's own, so that an error's line number is the cell's.
    made: Any = parse("\n" + cell, file="<cell>", set=lets)
    name = args.variable or (made.name if made.name.isidentifier() else "net")
    verdicts = []
    if args.train:
        from netdsl.api import Model

        verdicts = (made := Model(made)).test()
    shell.user_ns[name] = made
    display(made.draw(input=args.input, **given_flags(args)))
    if args.train and any(len(history.loss) for history in made.histories):
        display(made.plot("learning", theme=args.theme or "light"))
    raise_all(
        [Error(f"expectation not met: got {each.actual}", each.expectation.span) for each in verdicts if not each]
    )


def _parser() -> ArgumentParser:
    parser = ArgumentParser("%%netdsl", add_help=False, exit_on_error=False, allow_abbrev=False)
    parser.add_argument("variable", nargs="?", help="where to keep it; by default, under the network's own name")
    parser.add_argument("--train", action="store_true", help="run the spec's statements, and keep the Model")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="override a `let` value")
    add_flags(parser)
    return parser
