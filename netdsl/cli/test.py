"""`netdsl test`: run specs and check their expectations."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from netdsl.cli import common, terminal
from netdsl.cli.progress import Progress
from netdsl.cli.status import FAULT, UsageError
from netdsl.errors import Error
from netdsl.wording import counted

if TYPE_CHECKING:
    from netdsl.model.expectations import Verdict

MOST_SHOWN = 400  # characters of an answer


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser, nargs="+", metavar="SPEC")
    parser.add_argument("--data", metavar="FILE", help="a table in place of the spec's own data")
    common.add_engine(parser)


def run(args: Namespace) -> int:
    specs = [_test(args, spec) for spec in args.net]
    verdicts = [each["passed"] for spec in specs for each in spec["expectations"]]
    passed, failed, faulty = verdicts.count(True), verdicts.count(False), sum(bool(spec["errors"]) for spec in specs)
    if args.json:
        terminal.show_json({"passed": passed, "failed": failed, "faulty": faulty, "specs": specs})
    elif len(specs) > 1:
        broken = f"; {counted(faulty, 'spec')} could not run" if faulty else ""
        terminal.show(f"in all: {_tally(verdicts)}{broken}")
    return FAULT if failed or faulty else 0


def _test(args: Namespace, spec: str) -> dict[str, Any]:
    try:
        with Progress() as progress:
            verdicts = common.open_model(args, spec).test(args.data, progress.update)
    except UsageError:
        raise
    except Error as fault:
        terminal.report(fault)
        if not args.json:
            terminal.show(f"{spec}: could not run")
        return {"file": spec, "expectations": [], "errors": terminal.as_records(fault)}
    if not args.json:
        for verdict in verdicts:
            if not verdict.passed:
                terminal.show(f"failed: {Error(f'got {_written(verdict)}', verdict.expectation.span)}")
        terminal.show(f"{spec}: {_tally([verdict.passed for verdict in verdicts])}")
    records = [
        {"line": getattr(verdict.expectation.span, "line", None), "passed": verdict.passed, "actual": verdict.actual}
        for verdict in verdicts
    ]
    return {"file": spec, "expectations": records, "errors": []}


def _tally(verdicts: list[bool]) -> str:
    return f"{sum(verdicts)} of {counted(len(verdicts), 'expectation')} met" if verdicts else "nothing expected"


def _written(verdict: Verdict) -> str:
    """The answer as the spec would state it."""

    def write(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(write, value))}]"
        return f"{value:.7g}" if isinstance(value, float) else str(value)

    is_row = verdict.expectation.row is not None
    text = "; ".join(" ".join(map(write, cells)) for cells in verdict.actual) if is_row else write(verdict.actual)
    return text if len(text) <= MOST_SHOWN else text[:MOST_SHOWN] + "…"
