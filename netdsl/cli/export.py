"""`netdsl export`: a model in another format."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from netdsl import formats
from netdsl.cli import common, terminal
from netdsl.report import exports
from netdsl.syntax.metrics import METRICS

if TYPE_CHECKING:
    from netdsl.model.integer import IntegerModel


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser)
    common.add_output(parser, f"its extension names the format: {', '.join(formats.EXTENSIONS)}", required=True)
    parser.add_argument(
        "--integer",
        nargs="?",
        const=True,
        metavar="ROWS",
        help="use no floating point, with scales that suit a table's rows, or else the training rows",
    )
    common.add_engine(parser)


def run(args: Namespace) -> None:
    with common.wrong_call():
        formats.extension_of(args.output, integer=args.integer is not None)
    model, integer = common.open_model(args, trained=True), None
    if args.integer is not None:
        args.data = None if args.integer is True else args.integer
        integer = model.quantise(args.data)
    rendered = integer.files(args.output) if integer else exports.render(model.state, args.output)
    common.write_files(args, rendered)
    if args.json:
        names = ("scores", "difference", "wide", "memory") if integer else ()
        terminal.show_json({"files": list(rendered)} | {name: getattr(integer, name) for name in names})
        return
    if integer:
        terminal.show(_summary(integer))
    terminal.note(f"wrote {' and '.join(map(str, rendered))}")


def _summary(integer: IntegerModel) -> str:
    scores = [
        [part, metric, each["float"][metric], each["integer"][metric]]
        for part, each in integer.scores.items()
        for metric in METRICS
        if metric in ("accuracy", "sequence_accuracy", "rmse", "r2") and each["float"].get(metric) is not None
    ]
    size, wide = integer.memory, {kind: ", ".join(f"`{x}`" for x in names) for kind, names in integer.wide.items()}
    with_simd = f" ({size['flash_with_simd']:,} with SIMD, as on a Cortex-M4)" * (
        size["flash_with_simd"] > size["flash"]
    )
    lines = [
        *[terminal.table([["", "", "float", "integer"], *scores]), ""] * bool(scores),
        f"outputs  differ by {integer.difference:.2%} of their spread, on average",
        "weights  8 bits" + f", and 16 in {wide['weights']}" * bool(wide["weights"]),
        "values   16 bits" + f", and 32 in {wide['values']}" * bool(wide["values"]),
        f"flash    {size['flash']:,} bytes of weights and tables{with_simd}, and the code",
        f"RAM      {size['state']:,} bytes of state, and {size['stack']:,} of arrays on the stack",
    ]
    return "\n".join(lines)
