"""The statements that a run carries out: the spec's own, with the caller's data and options laid over them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from netdsl.data.splitting.rule import SplitRule
from netdsl.data.text import TextCoding
from netdsl.errors import DataError, SpecError, suggest, warn
from netdsl.graph import Network
from netdsl.graph.steps import Data, Step, Train, data_steps
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.values import same

_ENCODING = {"inputs", "ignore", "categorical", "binary", "bits", "levels", "scale"}
_ENCODING |= {"ahead", "warmup", "sequence", "time", "trend", "log", "season"}
_SPLITTING = {"split_seed", "ordered", "group"}


def sort_options(network: Network, method: str | None, options: Mapping[str, Any]) -> tuple[dict[str, Any], Train]:
    """A caller's options, checked: those for `data`, and those for `train`."""
    for name in options:
        if name not in OPTIONS["data"] and name not in OPTIONS["train"]:
            remedy = suggest(name, [*OPTIONS["train"], *OPTIONS["data"]])
            if name in ("seed", "precision", "engine"):
                remedy = "give it to `netdsl.load` or `netdsl.Model`"
            raise SpecError(f"there is no option `{name}`", help=remedy)
    for_data = {name: value for name, value in options.items() if name not in OPTIONS["train"]}
    for_training = {name: value for name, value in options.items() if name in OPTIONS["train"]}
    return network.data_options(**for_data), network.training(method, **for_training)


def with_data(steps: list[Step], source: Any, options: Mapping[str, Any]) -> list[Step]:
    """`source` is None for the statements' own. A data frame leaves a statement with no path."""
    if not data_steps(steps) and (options or source is not None):
        steps = [Data(), *steps]
    return [_data(step, source, options) if isinstance(step, Data) else step for step in steps]


def with_tables_allowed(steps: list[Step]) -> list[Step]:
    """For training that the user has asked for."""
    return [replace(s, folder=s.folder.for_training(s.tables)) if isinstance(s, Data) else s for s in steps]


def with_split_seed(steps: list[Step], seed: int) -> list[Step]:
    pinned = {"split_seed": seed}
    return [replace(step, options=pinned | step.options) if isinstance(step, Data) else step for step in steps]


def check_changes(network: Network, options: Mapping[str, Any]) -> None:
    """A model that has been fitted to a table keeps its encoding and its split, whatever options come later."""
    changed = {
        name
        for last in data_steps(network.steps)[-1:]
        for name, value in options.items()
        if not same(value, last.options.get(name, OPTIONS["data"][name].default))
    }
    if network.columns and (late := changed & _ENCODING):
        raise DataError(
            f"`{min(late)}` cannot change now: this model's columns and their encoding are already fitted",
            help="train from the spec instead, or leave the option out",
        )
    if TextCoding.of(network) and "split" in changed:
        warn("`split` does not change this model's split, since text that it has learnt would be tested")
    if SplitRule.among(network.columns) and (late := changed & _SPLITTING):
        warn(f"`{min(late)}` does not change this model's split, since rows that it has learnt would be tested")


def _data(step: Data, source: Any, options: Mapping[str, Any]) -> Data:
    if source is not None or "test" in options:
        step = rebased(step, Path())  # as the caller's paths are
    named = [each for each in (source, options.get("test")) if isinstance(each, str | os.PathLike) and each != "-"]
    step = replace(step, options=step.options | dict(options), folder=step.folder.allowing(named))
    if source is None:
        return step
    path = os.fspath(source) if isinstance(source, str | os.PathLike) and source != "-" else None
    kept = {name: value for name, value in step.options.items() if name != "rows" or name in options}
    return replace(step, path=path, rows=(), options=kept)


def rebased(step: Data, folder: Path) -> Data:
    """The same statement, with its paths relative to another folder."""

    def moved(path: str) -> str:
        if path == "-":
            return path
        # Links are followed first, since `..` from inside a linked folder does not lead back out of the link.
        whole, start = (Path(os.path.realpath(each)) for each in (step.folder.named(path, step.span), folder))
        return Path(os.path.relpath(whole, start) if whole.drive == start.drive else whole).as_posix()

    options = step.options | ({"test": moved(step.options["test"])} if step.options.get("test") else {})
    return replace(step, path=step.path and moved(step.path), options=options, folder=replace(step.folder, path=folder))


def with_training(steps: list[Step], asked: Train) -> list[Step]:
    """With no `train` statement, `asked` follows the first data. A method that it names is the only one to run."""
    stated = [step for step in steps if isinstance(step, Train)]
    if not stated:
        after = next((index + 1 for index, step in enumerate(steps) if isinstance(step, Data)), 0)
        return [*steps[:after], asked, *steps[after:]]
    chosen = [step for step in stated if asked.method in (None, step.method)]
    if chosen:
        changed = {id(step): replace(step, options=step.options | _taken(step, asked, chosen)) for step in chosen}
    else:
        # One statement's options describe the whole task, and so outlive its method; a rate means too little to.
        kept = {name: value for name, value in stated[0].options.items() if name != "rate" and _fits(name, asked)}
        changed = {id(stated[0]): replace(asked, options=(kept if len(stated) == 1 else {}) | asked.options)}
    return [changed.get(id(step), step) for step in steps if not isinstance(step, Train) or id(step) in changed]


def _fits(option: str, step: Train) -> bool:
    return OPTIONS["train"][option].applies_to(step.method)


def _taken(step: Train, asked: Train, running: list[Train]) -> dict[str, Any]:
    """The caller's options that apply to one statement. Each must apply to some."""
    for name in asked.options:
        if not any(_fits(name, each) for each in running):
            methods = " or ".join(f"`{method}`" for method in OPTIONS["train"][name].methods)
            raise SpecError(
                f"`{name}` does not apply to `{step.method}`", help=f"leave it out, or train with {methods}"
            )
    return {name: value for name, value in asked.options.items() if _fits(name, step)}
