"""`netdsl report`: one HTML page about a model."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from netdsl.cli import common, terminal
from netdsl.cli.draw import default_output
from netdsl.drawing.options import add_views
from netdsl.drawing.picture import format_of
from netdsl.drawing.theme import THEMES
from netdsl.report.page import FORMATS, write_report


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser)
    parser.add_argument(
        "data", metavar="DATA", nargs="?", help="a table to score and plot, in place of the model's own"
    )
    common.add_output(parser, "the page, which ends in .html; by default it is named after NET")
    add_views(parser)
    parser.add_argument("--theme", choices=list(THEMES), default="light", help="the colours; bw is black and white")
    common.add_engine(parser)


def run(args: Namespace) -> None:
    output = args.output or default_output(args, ".html")
    with common.wrong_call():
        format_of(output, FORMATS)
    common.check_output(args, output)
    model = common.open_model(args, trained=True)
    common.check_output(args, output)  # again, now that the files which the spec names are known
    write_report(model.state, output, args.data, view=args.view, theme=args.theme)
    if args.json:
        terminal.show_json({"file": output})
    else:
        terminal.note(f"wrote {output}")
