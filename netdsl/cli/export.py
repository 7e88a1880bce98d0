"""`netdsl export`: a model in another format."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from netdsl import formats
from netdsl.cli import common, terminal


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser)
    common.add_output(parser, f"its extension names the format: {', '.join(formats.EXTENSIONS)}", required=True)
    common.add_engine(parser)


def run(args: Namespace) -> None:
    with common.wrong_call():
        formats.extension_of(args.output)
    rendered = formats.render(common.open_model(args, trained=True).state.machine, args.output)
    common.write_files(args, rendered)
    if args.json:
        terminal.show_json({"files": list(rendered)})
    else:
        terminal.note(f"wrote {' and '.join(map(str, rendered))}")
