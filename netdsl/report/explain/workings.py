"""The lines of a calculation, with what each depends on, so that they can be gone through backwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from netdsl.formula import Expr, derivative, rewrite
from netdsl.report.explain.document import Line, Section
from netdsl.report.explain.maths import Quantity, tidied, total, value_of


@dataclass(eq=False)
class Step:
    """A quantity as a sum of terms. `gradient` is the engine's ∂E/∂quantity, where it keeps one."""

    quantity: Quantity
    terms: Sequence[Expr]
    gradient: float | None = None
    stated: list[tuple[Quantity, Expr]] | None = None  # the slopes, where the terms' own derivatives would mislead
    net: Quantity | None = None  # of a unit's value

    def slopes(self) -> list[tuple[Quantity, Expr]]:
        if self.stated is not None:
            return self.stated
        own = {self.terms[0]: self.quantity.symbol} if len(self.terms) == 1 and self.terms[0].args else {}
        found = [(used, derivative(term, used.symbol)) for term in self.terms for used in term.leaves()]
        return [(used, tidied(rewrite(slope, own.get))) for used, slope in found if not slope.is_const(0)]


@dataclass
class Workings:
    sections: list[Section] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def begin(self, title: str, *notes: str) -> None:
        self.sections.append(Section(title, list(filter(None, notes))))

    def state(self, quantity: Quantity, formula: Expr | None = None, note: str = "") -> Expr:
        """A line that no gradient passes through."""
        self.sections[-1].lines.append(Line(quantity, formula, note))
        return quantity.symbol

    def work(self, step: Step, note: str = "") -> Expr:
        self.steps.append(step)
        return self.state(step.quantity, total(step.terms), note)

    def aside(self, kind: str, of: str, when: str, terms: Sequence[Expr]) -> Expr:
        """A part of a formula that is worth a line of its own."""
        return self.work(Step(Quantity(kind, of, value_of(total(terms)), when), terms))

    def extreme(self, op: str, of: str, when: str, terms: Sequence[Expr]) -> Expr:
        """The `max` or the `min`. Those that tie for it share its gradient."""
        whole = total(terms, op)
        quantity = Quantity(op, of, value_of(whole), when)
        tied = [term for term in terms if value_of(term) == quantity.value]
        slopes = [(used, slope * (1 / len(tied))) for used, slope in Step(quantity, tied).slopes()]
        return self.work(Step(quantity, [whole], stated=slopes))
