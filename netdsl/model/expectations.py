"""Checking `expect` statements. NumPy is imported only to judge one, since `netdsl check` validates them without."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from netdsl.errors import Error, SpecError, suggest
from netdsl.graph.steps import Cell, Expect, Row, Step
from netdsl.syntax.metrics import METRICS
from netdsl.syntax.parser import raise_all

if TYPE_CHECKING:
    from netdsl.model.state import ModelState

PARTS = ("train", "validation", "test")


class Run(Protocol):
    """What an expectation is judged on."""

    state: ModelState

    def score(self, part: str) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Quantity:
    measure: Callable[..., Any]  # of the run, and of the names in brackets
    arguments: tuple[int, ...] = (0,)  # how many names it may take


def _score(part: str, metric: str) -> Quantity:
    def measure(run: Run) -> Any:
        scores = run.score(part)
        if not scores:
            remedy = "give data with targets, and a `split` that has one"
            if part == "validation" and (rule := run.state.encoding.split) and rule.validation_learnt:
                remedy = "`cross_validate` has learnt those rows: put this straight after that `train`, or turn it off"
            raise SpecError(f"there is no {part} part to score", help=remedy)
        if metric not in scores:
            raise SpecError(
                f"this model and its data have no `{metric}`", help=suggest("", (m for m in METRICS if m in scores))
            )
        return scores[metric]

    return Quantity(measure)


def _epochs(run: Run) -> int:
    if not run.state.record.histories:
        raise SpecError("nothing has been trained yet", help="put this after a `train` statement")
    return run.state.record.histories[-1].epochs


def _weights(run: Run, source: str, target: str | None = None) -> Any:
    from netdsl.model import lookup

    return lookup.weights(run.state.machine, source, target, None)


def _bias(run: Run, layer: str) -> Any:
    from netdsl.model import lookup

    return lookup.bias(run.state.machine, layer)


QUANTITIES = {
    "parameters": Quantity(lambda run: run.state.size),
    "epochs": Quantity(_epochs),
    "units": Quantity(lambda run, layer: run.state.layer(layer).size, (1,)),
    "weights": Quantity(_weights, (1, 2)),
    "bias": Quantity(_bias, (1,)),
    **{f"{part}.{metric}": _score(part, metric) for part in PARTS for metric in METRICS},
}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Verdict:
    """An expectation, what the model gave, and whether that meets it."""

    expectation: Expect
    actual: Any  # a number or a list of them; for a row, the answers at each step that has targets
    passed: bool

    def __bool__(self) -> bool:
        return self.passed


def validate(steps: Iterable[Step]) -> None:
    """Raise what is wrong with any expectation, whatever the model would give."""
    raise_all([fault for step in steps if isinstance(step, Expect) for fault in _mistakes(step)])


def _mistakes(step: Expect) -> Iterator[Error]:
    if step.row is not None:
        if all(_is_unknown(cell) for cells in step.row.targets for cell in cells):
            yield SpecError("this expectation checks nothing", step.span, "give a value in place of a `?`")
    elif step.quantity not in QUANTITIES:
        yield SpecError(f"no quantity is named `{step.quantity}`", step.span, suggest(str(step.quantity), QUANTITIES))
    elif len(step.arguments) not in (counts := QUANTITIES[step.quantity].arguments):
        form = f"({', '.join('ab'[: max(counts)])})" if max(counts) else ""
        yield SpecError(f"`{step.quantity}` cannot take these arguments", step.span, f"write `{step.quantity}{form}`")


def judge(step: Expect, run: Run) -> Verdict:
    import numpy as np

    try:
        if step.row is not None:
            return _judge_row(step, step.row, run)
        actual = np.asarray(QUANTITIES[str(step.quantity)].measure(run, *map(str, step.arguments)))
    except Error as fault:
        fault.span = fault.span or step.span
        raise
    values, wanted = actual.astype(float).squeeze(), np.asarray(step.value, float).squeeze()
    if not values.size or np.isnan(values).any():
        passed = False
    elif np.ndim(step.value) and wanted.shape != values.shape:
        remedy = f"give one number, or a list of shape {list(actual.shape)}"
        raise SpecError(f"`{step.quantity}` cannot be compared with a list of this shape", step.span, remedy)
    elif step.op in _ORDERS:
        passed = bool(_ORDERS[step.op](values, wanted).all())
    else:
        passed = bool((abs(values - wanted) <= step.within).all()) == (step.op == "==")
    return Verdict(step, actual.tolist(), passed)


def _judge_row(step: Expect, row: Row, run: Run) -> Verdict:
    from netdsl import data

    machine, encoding = run.state.machine, run.state.encoding
    outputs = machine.predict(data.from_rows([row], encoding, machine.dtype, targets=False))
    answers = data.answers(encoding, row, outputs)
    pairs = [pair for cells in zip(answers, row.targets, strict=True) for pair in zip(*cells, strict=True)]
    passed = bool((outputs == outputs).all()) and all(_agrees(answer, wanted, step.within) for answer, wanted in pairs)
    return Verdict(step, [list(cells) for cells in answers if cells], passed)


def _agrees(answer: Cell, wanted: Cell, within: float) -> bool:
    if isinstance(answer, str) or isinstance(wanted, str):
        return answer == wanted or _is_unknown(wanted)
    return abs(answer - wanted) <= within or _is_unknown(wanted)


def _is_unknown(cell: Cell) -> bool:
    return not isinstance(cell, str) and math.isnan(cell)
