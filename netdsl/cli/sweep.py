"""`netdsl sweep`: train a spec under many settings and seeds, rank them, and keep the winner."""

from __future__ import annotations

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netdsl.cli import common, flags, terminal
from netdsl.cli.scores import score_table
from netdsl.cli.status import INTERRUPTED, UsageError
from netdsl.errors import Error
from netdsl.syntax.metrics import RANKINGS
from netdsl.wording import counted

if TYPE_CHECKING:
    from netdsl.sweeps import Setting, Sweep


def configure(parser: ArgumentParser) -> None:
    parser.usage = "netdsl sweep SPEC [DATA] --set NAME=A,B,… [--seeds N] [--folds K] [-o FILE] [options]"
    add = parser.add_argument
    add("net", metavar="SPEC", help="a spec, or a shorthand whose sizes may be names: _-width-_")
    add("data", metavar="DATA", nargs="?", help="a table in place of the spec's data; - is standard input")
    add("--set", action="append", default=[], metavar="NAME=A,B,…", help="values to try for a `let` or an option")
    add("--seeds", type=_count(1), default=3, metavar="N", help="runs of each setting, from different weights (3)")
    add("--folds", type=_count(2), metavar="K", help="cross-validate each run on so many folds")
    add("--rank-by", choices=list(RANKINGS), help="the score to rank by; accuracy, or else rmse")
    add("--results", metavar="FILE", help="add each run here, and skip those that it holds (NAME.sweep.jsonl)")
    common.add_output(parser, "save the winner's model here; an extension that `export` knows gives that format")
    add("--plot", metavar="FILE", help="plot the scores, as SVG, PNG or PDF")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--jobs", type=_count(1), metavar="N", help="runs at a time; one for each core unless told")
    place.add_argument("--cluster", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    add("--method", metavar="NAME", help="the training method of every run")
    common.add_allow(parser)
    common.add_json(parser)
    common.add_engine(parser)
    flags.add_options(parser, "train")
    flags.add_options(parser, "data")


def run(args: Namespace) -> int:
    from netdsl.sweeps import sweep

    grid = _grid(args.set)
    options = flags.given_options(args) | ({"method": args.method} if args.method else {})
    results = args.results or f"{Path(args.net).stem if os.path.isfile(args.net) else 'net'}.sweep.jsonl"
    _check_outputs(args, grid, options, results)
    names = "seeds", "folds", "rank_by", "jobs", "cluster", "seed", "precision", "engine", "allow"
    try:
        found = sweep(
            args.net, args.data, grid, results=results, watch=_watch, **{n: getattr(args, n) for n in names}, **options
        )
    except KeyboardInterrupt:
        terminal.note(f"interrupted; the same command goes on from {results}")
        return INTERRUPTED
    if found.resumed:
        terminal.note(f"took {counted(found.resumed, 'run')} from {results}")
    if args.output is not None:
        common.save_model(args, found.model)
    if args.plot is not None:
        found.plot(args.plot)
    if args.json:
        terminal.show_json(_as_json(found) | {"results": results, "model": args.output})
    else:
        _summarise(found, args)
    terminal.note("not saved: `-o FILE` keeps the winner" if args.output is None else f"saved {args.output}")
    return 0


def _count(least: int) -> Any:
    def count(word: str) -> int:
        if int(word) < least:
            raise ValueError
        return int(word)

    return count


def _grid(settings: list[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for setting in settings:
        name, _, text = setting.partition("=")
        values, pieces = [""], re.findall(r'"[^"]*"|.', text, re.DOTALL)
        depths = accumulate((piece in "([") - (piece in ")]") for piece in pieces)
        for piece, depth in zip(pieces, depths, strict=True):  # a comma in brackets or quotes is part of a value
            values[-1:] = [values[-1], ""] if piece == "," and not depth else [values[-1] + piece]
        if not (name.strip() and all(map(str.strip, values))):
            raise UsageError(f"`--set {setting}` is not NAME=A,B,…", help="write it as `--set width=4,8,16`")
        grid.setdefault(name.strip(), []).extend(_value(value.strip()) for value in values)
    return grid


def _value(word: str) -> Any:
    if re.fullmatch(r"-?\d{1,18}", word):
        return int(word)
    return float(word) if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e-?\d{1,2})?", word) else word


def _check_outputs(args: Namespace, grid: dict[str, list[Any]], options: dict[str, Any], results: str) -> None:
    """Before the runs, so that a slip of the pen costs none of them."""
    from netdsl import formats
    from netdsl.drawing.picture import format_of
    from netdsl.drawing.plots import FORMATS
    from netdsl.model.settings import configured

    firsts = options | {name: values[0] for name, values in grid.items()}
    args.read += [args.net, *formats.Stored(configured(args.net, firsts, allow=args.allow), path=Path(args.net)).files]
    for name, values in grid.items():  # a value may name another file
        for value in (value for value in values[1:] if isinstance(value, str)):
            with suppress(Error):
                args.read += formats.Stored(
                    configured(args.net, firsts | {name: value}, allow=args.allow), path=Path(args.net)
                ).files
    outputs = [path for path in (results, args.output, args.plot) if path is not None]
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise UsageError("the results, the model and the plot need a file each", help="give them different names")
    for path in outputs:
        common.check_output(args, path)
    if args.plot is not None:
        with common.wrong_call():
            format_of(args.plot, FORMATS)


def _watch(done: int, total: int) -> None:
    if sys.stderr.isatty():
        line = f"{done:,} of {counted(total, 'run')}"
        print(line if done < total else " " * len(line), end="\r", file=sys.stderr, flush=True)


def _summarise(found: Sweep, args: Namespace) -> None:
    best = found.settings[0]
    rows = [
        {
            f"mean {best.part} {best.metric}": each.mean,
            "spread": each.spread,
            f"mean train {best.metric}": each.average("train", best.metric),  # the first, with no validation
            "parameters": each.parameters,
            "runs": _runs(each),
        }
        for each in found.settings
    ]
    cells = ([*map(str, each.values.values()), *row.values()] for each, row in zip(found.settings, rows, strict=True))
    table = terminal.table([[*best.values, *rows[0]], *cells])
    lost = dict.fromkeys(run["message"] for it in found.settings for run in it.runs if run["status"] == "failed")
    notes = [f"Some runs failed: {message}." for message in lost]
    if best.part == "train":
        notes.append(
            "There is no validation part, so this ranks how well each setting fits, and not how it generalises."
        )
    values = ", ".join(f"{name}={value}" for name, value in best.values.items()) or "the spec as it stands"
    again = ", trained again on the usual split" if args.folds else ""
    winner = f"The winner is {values}, with seed {found.model.seed}{again}:\n{score_table(found.model.scores)}"
    terminal.show("\n\n".join(["\n".join(found.model.choices), table, *notes, winner]).strip("\n"))


def _runs(setting: Setting) -> str:
    statuses = [run["status"] for run in setting.runs]
    lost = [f"{statuses.count(status)} {status}" for status in ("diverged", "failed") if status in statuses]
    return f"{len(statuses)} ({', '.join(lost)})" if lost else str(len(statuses))


def _as_json(found: Sweep) -> dict[str, Any]:
    fields, best = ("values", "mean", "spread", "parameters", "runs"), found.settings[0]
    return {
        "part": best.part,
        "metric": best.metric,
        "settings": [{name: getattr(setting, name) for name in fields} for setting in found.settings],
        "best": found.best,
        "seed": found.model.seed,
        **{part: found.model.scores.get(part) for part in ("train", "validation", "test")},
        "resumed": found.resumed,
    }
