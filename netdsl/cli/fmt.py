"""`netdsl fmt`: lay specs out in the standard style."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from difflib import unified_diff
from pathlib import Path

from netdsl import files
from netdsl.cli import common, terminal
from netdsl.cli.status import FAULT
from netdsl.errors import Error
from netdsl.syntax.formatter import format_spec


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "spec", metavar="SPEC", nargs="+", help="a spec, a folder of .net files, or - for standard input"
    )
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if a file would change")
    parser.add_argument("--diff", action="store_true", help="as --check, and show the changes")
    common.add_json(parser)


def run(args: Namespace) -> int:
    looking = args.check or args.diff
    changed, errors = [], []
    for name in _names(args.spec):
        try:
            text = files.decode(sys.stdin.buffer.read() if name == "-" else files.read_bytes(name), name)
            tidy = format_spec(text, name)
            if name == "-" and not looking:
                terminal.emit(tidy)
            elif tidy != text:
                if not looking:
                    files.write_atomically(name, tidy)
                changed.append(name)
                if args.diff and not args.json:
                    terminal.show(
                        "\n".join(unified_diff(text.splitlines(), tidy.splitlines(), name, name, lineterm=""))
                    )
                elif not args.json:
                    terminal.show(f"{'would change' if looking else 'changed'} {name}")
        except Error as fault:
            terminal.report(fault)
            errors += terminal.as_records(fault)
    if args.json:
        terminal.show_json({"changed": changed, "errors": errors})
    return FAULT if errors or (looking and changed) else 0


def _names(given: list[str]) -> Iterator[str]:
    for name in given:
        if name != "-" and Path(name).is_dir():
            yield from map(str, sorted(Path(name).rglob("*.net")))
        else:
            yield name
