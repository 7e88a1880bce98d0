"""`netdsl generate`: more text from a model that has learnt some."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from netdsl.cli import common, terminal


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser)
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", default="", help="the text to go on from")
    parser.add_argument("--length", type=int, default=200, metavar="N", help="how many characters to add (200)")
    parser.add_argument(
        "--temperature", type=float, default=1.0, metavar="T", help="0 takes the likeliest; more is more varied (1)"
    )
    common.add_engine(parser)


def run(args: Namespace) -> None:
    text = common.open_model(args, trained=True).generate(args.prompt, args.length, args.temperature)
    if args.json:
        terminal.show_json({"text": text})
    else:
        terminal.show(text)
