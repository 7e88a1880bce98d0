"""`netdsl plot`: a picture of how a model learned, of its weights, or of its answers."""

from __future__ import annotations

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter

from netdsl.cli import common, terminal
from netdsl.cli.draw import add_dpi, default_output
from netdsl.drawing.picture import format_of
from netdsl.drawing.plots import FORMATS
from netdsl.drawing.theme import THEMES
from netdsl.report import plots


def configure(parser: ArgumentParser) -> None:
    parser.formatter_class = RawDescriptionHelpFormatter
    parser.epilog = "kinds:\n" + "\n".join(f"  {name:<12}{kind.shows}" for name, kind in plots.KINDS.items())
    common.add_net(parser)
    parser.add_argument("kind", metavar="KIND", nargs="?", help="see below; by default, the first that suits")
    parser.add_argument("data", metavar="DATA", nargs="?", help="a table in place of the model's own data")
    common.add_output(parser, f"its extension names the format: {', '.join(FORMATS)}")
    parser.add_argument("--theme", choices=list(THEMES), default="light", help="the colours; bw is black and white")
    parser.add_argument("--layer", metavar="NAME", help="the layer whose weights, map or units are meant")
    parser.add_argument("--x", metavar="COLUMN", help="regions: the input across the page")
    parser.add_argument("--y", metavar="COLUMN", help="regions: the input up the page")
    parser.add_argument("--steps", type=int, metavar="N", help="forecast: steps past the data; over time: the most")
    parser.add_argument("--shape", type=_shape, metavar="ROWS,COLUMNS", help="fields: how the inputs form an image")
    parser.add_argument("--input", metavar="ROW", help='settling: the pattern to start from, such as "1 -1 ? 1"')
    parser.add_argument("--trials", type=int, metavar="N", help="random trials: for lesions (10), for importance (5)")
    parser.add_argument("--units", metavar="NAMES", help='the units to lesion or to follow, such as "AVAL,PLM*"')
    parser.add_argument("--sequence", type=int, metavar="N", help="plots over time: which sequence, from 0")
    add_dpi(parser)
    common.add_engine(parser)


def run(args: Namespace) -> None:
    if args.kind not in plots.KINDS and args.data is None and (args.kind == "-" or os.path.exists(args.kind or "")):
        args.kind, args.data = None, args.kind
    names = {name for kind in plots.KINDS.values() for name in kind.options}
    options = {name: getattr(args, name) for name in sorted(names) if getattr(args, name) is not None}
    with common.wrong_call():
        plots.check(args.kind, options)
        if args.output is not None:
            format_of(args.output, FORMATS)
    common.check_output(args, args.output)
    model = common.open_model(args, trained=True)
    figure = plots.plot(model.state, args.kind, None, args.data, theme=args.theme, **options)
    if args.output is None and not (args.json or os.isatty(1)):
        return terminal.emit(figure.svg())
    output = args.output or default_output(args, f"-{figure.kind}.svg")
    common.check_output(args, output)
    figure.save(output, args.dpi)
    return terminal.show_json({"file": output, "kind": figure.kind}) if args.json else terminal.note(f"wrote {output}")


def _shape(text: str) -> tuple[int, ...]:
    if len(sizes := re.findall(r"\d{1,9}", text)) < 2:
        raise ArgumentTypeError("give the rows and the columns, as in 8,8")
    return tuple(map(int, sizes))
