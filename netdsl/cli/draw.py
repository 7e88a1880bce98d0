"""`netdsl draw`: a diagram of a network."""

from __future__ import annotations

import os
import time
from argparse import ArgumentParser, Namespace

from netdsl.cli import common, terminal
from netdsl.drawing.options import add_flags, given_flags
from netdsl.drawing.picture import DPI, FORMATS, format_of
from netdsl.errors import Error
from netdsl.report.diagram import draw

WATCH_INTERVAL = 0.15  # seconds


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser)
    common.add_output(parser, f"its extension names the format: {', '.join(FORMATS)}; without it, SVG goes to a pipe")
    add_flags(parser)
    parser.add_argument("--seed", type=int, metavar="N", help="fixes random wiring and first weights")
    parser.add_argument("--watch", action="store_true", help="draw again each time the spec is saved, until Ctrl-C")
    add_dpi(parser)


def add_dpi(parser: ArgumentParser) -> None:
    parser.add_argument("--dpi", type=int, metavar="N", help=f"the resolution of a PNG ({DPI}, or less for a big one)")


def run(args: Namespace) -> None:
    if args.output is None and (args.watch or args.json or os.isatty(1)):
        args.output = default_output(args, ".svg")
    if args.output is not None:
        with common.wrong_call():
            format_of(args.output)
    if args.watch:
        _watch(args)
    else:
        _draw(args)


def default_output(args: Namespace, ending: str) -> str:
    """In the current folder, named after the network's file."""
    return (os.path.splitext(os.path.basename(args.net))[0] or "network") + ending


def _draw(args: Namespace) -> None:
    network = common.open_network(args)
    common.check_output(args, args.output)
    picture = draw(network, args.output, input=args.input, seed=args.seed, dpi=args.dpi, **given_flags(args))
    if args.output is None:
        terminal.emit(picture.svg())
    elif args.json:
        terminal.show_json({"file": args.output, "view": picture.view})
    else:
        terminal.note(f"wrote {args.output}")


def _watch(args: Namespace) -> None:
    """A mistake is shown and the last good picture kept, since a spec is often saved half written."""
    if not os.path.isfile(args.net):
        raise Error(f"cannot watch `{args.net}`: it is not a file", help="name a spec or a saved model")
    terminal.note(f"watching {args.net}; Ctrl-C stops")
    drawn: dict[str, tuple[int, ...] | None] = {args.net: None}
    try:
        while True:
            stamps = {path: _stamp(path) for path in drawn}
            # Some editors save by deleting the file and writing a new one.
            if stamps != drawn and stamps[args.net]:
                try:
                    _draw(args)
                except Error as fault:
                    terminal.report(fault)
                drawn = {str(path): _stamp(str(path)) for path in args.read} | stamps
            time.sleep(WATCH_INTERVAL)
    except KeyboardInterrupt:
        pass


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
