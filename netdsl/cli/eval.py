"""`netdsl eval`: a model's scores on a table."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from netdsl.cli import common, flags, terminal
from netdsl.cli.scores import confusion_table, score_table


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser)
    parser.add_argument("data", metavar="DATA", help="a table of inputs and any targets, or - for standard input")
    common.add_engine(parser)
    flags.add_options(parser, "data", flags.READING)


def run(args: Namespace) -> None:
    from netdsl.data.text import TextCoding

    model = common.open_model(args, trained=True)
    is_text = TextCoding.of(model.state.structure) is not None
    scores = model.evaluate(args.data if is_text else flags.open_table(args, model))
    if args.json:
        terminal.show_json(scores)
        return
    if "parts" in scores:
        terminal.note("note: the model was trained on this data, so only its held-out parts foretell new rows")
    targets = scores.get("targets", {})
    terminal.show(
        score_table(
            {"all": scores} | scores.get("parts", {}) | {f"`{name}`": each for name, each in targets.items()}, omit=()
        )
    )
    for name, each in (targets or {"": scores}).items():
        if "confusion" in each:
            terminal.show(f"\n`{name}`" if name else "")
            terminal.show(confusion_table(each["confusion"]))
