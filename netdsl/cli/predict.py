"""`netdsl predict`: a model's answers for a table."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress

from netdsl import data, files
from netdsl.cli import common, flags, terminal
from netdsl.cli.status import UsageError
from netdsl.data.text import TextCoding
from netdsl.wording import counted


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser)
    parser.add_argument("data", metavar="DATA", help="a table of inputs, or - for standard input")
    common.add_output(parser, "write the CSV here, and not to standard output")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--layer", metavar="NAME", help="give this layer's values in place of the predictions")
    instead.add_argument("--forecast", type=int, metavar="N", help="give the N steps after the table's end")
    parser.add_argument(
        "--interval", type=_level, metavar="LEVEL", help="add bounds, or a set of classes, that are right so often: 0.9"
    )
    parser.add_argument(
        "--keep", action="append", default=[], metavar="COLUMNS", help="copy these columns of DATA to the output"
    )
    common.add_engine(parser)
    flags.add_options(parser, "data", flags.READING)


def _level(word: str) -> float:
    with suppress(ValueError):
        if 0 < (level := float(word)) < 1:
            return level
    raise ArgumentTypeError("must be a share between 0 and 1, such as 0.9")


def run(args: Namespace) -> None:
    if args.forecast is not None and args.forecast < 1:
        raise UsageError(f"cannot forecast {args.forecast} steps", help="give `--forecast` 1 or more")
    if args.forecast and args.keep:
        raise UsageError("a forecast's rows are not in the table, so none can be kept", help="leave out `--keep`")
    if args.layer and args.interval:
        raise UsageError("an interval is of the predictions, and not of a layer", help="ask for one or the other")
    keep = [name.strip() for word in args.keep for name in flags.items(word)]
    model = common.open_model(args, trained=True)
    common.check_output(args, args.output)
    if TextCoding.of(model.state.structure):
        raise UsageError("this model has learnt text, and not a table", help="`netdsl generate` writes more of it")
    table = flags.open_table(args, model, keep)
    for note in table.notes:
        terminal.note(f"note: {note}")
    if args.forecast:
        columns = model.forecast(table, args.forecast, interval=args.interval)
    else:
        columns = model.answers(table, args.layer, keep=keep, interval=args.interval)
    if model.state.encoding.ahead and not (args.forecast or args.layer):
        terminal.note(f"note: each row holds the prediction for {counted(model.state.encoding.ahead, 'step')} later")
    result = {"rows": len(next(iter(columns.values())))}
    if args.output is not None:
        files.write_atomically(args.output, data.to_csv(columns))
    if args.json:
        terminal.show_json(result | ({"columns": columns} if args.output is None else {"file": args.output}))
    elif args.output is None:
        terminal.emit(data.to_csv(columns))
    else:
        terminal.note(f"wrote {counted(result['rows'], 'row')} to {args.output}")
