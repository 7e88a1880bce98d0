"""`netdsl train`: carry out a spec's statements, say how it went, and save the model."""

from __future__ import annotations

import os
import time
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netdsl.cli import common, flags, terminal
from netdsl.cli.progress import Progress
from netdsl.cli.scores import forecast_table, score_table
from netdsl.cli.status import INTERRUPTED, UsageError
from netdsl.errors import Error, warn
from netdsl.syntax.options import METHODS
from netdsl.wording import counted

if TYPE_CHECKING:
    from netdsl.api import Model
    from netdsl.training.history import History


def configure(parser: ArgumentParser) -> None:
    parser.usage = "netdsl train NET [DATA] [-o FILE] [options]"
    common.add_net(parser)
    parser.add_argument(
        "data", metavar="DATA", nargs="?", help="a table in place of the spec's data; - is standard input"
    )
    common.add_output(parser, "save the model here; an extension that `export` knows gives that format")
    parser.add_argument("--method", metavar="NAME", help=f"one of {', '.join(METHODS)}")
    parser.add_argument(
        "--checkpoint", metavar="FILE", help="keep the run's state here, and go on from it if it exists"
    )
    common.add_engine(parser)
    flags.add_options(parser, "train")
    flags.add_options(parser, "data")


def run(args: Namespace) -> int:
    from netdsl.model import overrides
    from netdsl.model.checkpoint import Checkpoint
    from netdsl.model.run import Run

    model, options = common.open_model(args), flags.given_options(args)
    with common.wrong_call():
        overrides.sort_options(model.state.structure, args.method, options)
    args.read.append(options.get("test"))
    if is_library := args.output is not None and Path(args.output).suffix.lower() == ".arduino":
        from netdsl.formats import arduino

        arduino.check_folder(Path(args.output))
    common.check_output(args, args.output, is_library)
    common.check_output(args, args.checkpoint)
    if args.output and args.checkpoint and os.path.realpath(args.output) == os.path.realpath(args.checkpoint):
        raise UsageError("the checkpoint and the model are one file", help="give the checkpoint a name of its own")

    job = Run(model.state, args.data, None, args.method, options)
    checkpoint = None if args.checkpoint is None else Checkpoint(args.checkpoint, model.state, job.steps)
    if checkpoint and checkpoint.path.exists():
        terminal.note(f"note: the run goes on from {args.checkpoint}")
    start = time.perf_counter()
    try:
        with Progress() as progress:
            job.carry_out(progress.update, checkpoint)
        seconds = time.perf_counter() - start
        advice = _assess(model)
    except KeyboardInterrupt:
        _rescue(args, model, job.histories)
        return INTERRUPTED
    if args.output is not None:
        common.save_model(args, model)
    if checkpoint:
        checkpoint.discard()

    if args.json:
        terminal.show_json(
            _as_json(model, job.histories) | {"seconds": seconds, "advice": advice, "model": args.output}
        )
    else:
        _summarise(model, job.histories, advice)
    terminal.note("not saved: `-o FILE` keeps the model" if args.output is None else f"saved {args.output}")
    return 0


def _assess(model: Model) -> list[str]:
    from netdsl.model.advice import assess

    try:
        return assess(model.state)
    except Error as fault:  # no reason to lose what was learnt
        warn(f"the model could not be scored: {fault}")
        return []


def _rescue(args: Namespace, model: Model, histories: list[History]) -> None:
    """Half-trained weights get a name of their own, so that they neither replace a model nor pass for one."""
    epochs = sum(history.epochs for history in histories)
    terminal.note(f"interrupted after {counted(epochs, 'epoch')}")
    if args.output is not None and histories:
        stem = Path(args.output).with_suffix("")
        names = (f"{stem}.interrupted{f'-{number}' * (number > 1)}.safetensors" for number in count(1))
        model.save(path := next(name for name in names if not os.path.lexists(name)))
        terminal.note(f"the best weights so far are in {path}")
    if args.checkpoint is not None and os.path.exists(args.checkpoint):
        terminal.note(f"the same command goes on from {args.checkpoint}")


def _summarise(model: Model, histories: list[History], advice: list[str]) -> None:
    size = f"`{model.state.structure.name}` has {counted(model.size, 'parameter')}."
    runs = ["\n".join([_describe(history), history.stopped, *history.notes]) for history in histories]
    scores = [score_table(model.scores)] if model.scores else []
    if forecasts := model.scores.get("test", {}).get("forecasts"):
        scores.append(forecast_table(forecasts))
    paragraphs = ["\n".join([*model.choices, size]), *runs, *scores, *advice]
    terminal.show("\n\n".join(paragraphs))


def _describe(history: History) -> str:
    from netdsl.model.record import written_options

    options = ", ".join(f"{name}={value}" for name, value in written_options(history).items())
    length = f"{counted(history.epochs, 'epoch')} in {history.seconds:.2f} s"
    return f"Trained by `{history.method}{': ' if options else ''}{options}` for {length}."


def _as_json(model: Model, histories: list[History]) -> dict[str, Any]:
    from netdsl.model.record import plain_options

    fields = "method", "epochs", "reason", "stopped", "met", "restarts", "seconds", "notes"
    runs = [{name: getattr(run, name) for name in fields} | {"options": plain_options(run)} for run in histories]
    return {
        **runs[-1],
        "epochs": sum(history.epochs for history in histories),
        "parameters": model.size,
        **{part: model.scores.get(part) for part in ("train", "validation", "test")},
        "choices": model.choices,
        "runs": runs,
    }
