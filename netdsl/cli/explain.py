"""`netdsl explain`: one forward and backward step, worked out in numbers."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from netdsl import files
from netdsl.cli import common, flags, terminal
from netdsl.cli.status import UsageError
from netdsl.report.explain import LIMIT, OPTIONS, document


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser)
    parser.add_argument("data", metavar="DATA", nargs="?", help="a table to take a row of, in place of the model's own")
    example = parser.add_mutually_exclusive_group()
    example.add_argument("--input", metavar="CELLS", help='as in an inline row: "1 0", with `;` between time steps')
    example.add_argument("--row", type=int, metavar="N", help="the example to use when there is no input (0)")
    parser.add_argument("--target", metavar="CELLS", help="numbers or a label; one target is for the last step")
    parser.add_argument("--trained", action="store_true", help="first carry out the spec's training")
    parser.add_argument("--sensitivities", action="store_true", help="show s = ∂E/∂net in place of δ = -∂E/∂net")
    parser.add_argument("--format", choices=list(document.FORMATS), help="text, unless the output's extension says")
    parser.add_argument("--digits", type=int, default=6, metavar="N", help="decimals to show (6)")
    parser.add_argument("--limit", type=int, default=LIMIT, metavar="N", help=f"the most links ({LIMIT:,})")
    parser.add_argument("--seed", type=int, metavar="N", help="fixes the weights that the spec does not give")
    common.add_output(parser, "write to this .txt, .md, .tex or .json file")
    flags.add_options(parser, "train", OPTIONS)
    parser.set_defaults(engine="native", precision=None)  # for `--trained`; the step itself runs on NumPy in float64


def run(args: Namespace) -> None:
    if args.json and not args.output and args.format not in (None, "json"):
        raise UsageError(f"`--json` and `--format {args.format}` disagree", help="leave out one of them")
    model, options = common.open_model(args), flags.given_options(args)
    with common.wrong_call():
        model.state.structure.training(**options)
        chosen = args.format or (document.format_of(args.output) if args.output else "json" if args.json else "text")
    common.check_output(args, args.output)
    # A memory's weights are all 0 until it has stored its patterns, so there would be nothing to see.
    is_blank = (
        model.state.is_built
        and model.state.needs_training
        and any(each.stores for each in model.state.machine.wiring.tensors)
    )
    if args.trained or (is_blank and (args.data or common.trains_itself(model))):
        model.fit(args.data)
    shown = {name: getattr(args, name) for name in ("data", "row", "limit", "digits", "sensitivities")}
    content = model.explain(args.input, args.target, **shown, **options).render(chosen)
    if args.output is None:
        return terminal.emit(content)
    files.write_atomically(args.output, content)
    return terminal.show_json({"file": args.output}) if args.json else terminal.note(f"wrote {args.output}")
