"""Formulas that turn a whole vector of the user's numbers into units, or units back into numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, derivative, leaf, name
from netdsl.formula.evaluate import evaluate

VALUE = name("value")  # what a formula converts: the number at its own place in the vector


@dataclass(frozen=True, eq=False)
class Constants:
    """A leaf of a group's formula, with a constant for each of the group's places."""

    values: NDArray[Any]


class Group(NamedTuple):
    """Places whose formulas differ only in their constants."""

    places: NDArray[Any]
    formula: Expr


@dataclass(frozen=True)
class VectorFormula:
    """A formula of `VALUE` for each place of a vector, grouped so that NumPy, C and ONNX compute many at once."""

    groups: list[Group]
    size: int

    @classmethod
    def of(cls, formulas: Sequence[Expr]) -> VectorFormula:
        shapes = {formula: _shape(formula) for formula in set(formulas)}
        alike: dict[Expr, list[int]] = {}
        for place, formula in enumerate(formulas):
            alike.setdefault(shapes[formula], []).append(place)
        groups = [Group(np.array(places), _merged([formulas[at] for at in places])) for places in alike.values()]
        return cls(groups, len(formulas))

    @property
    def is_identity(self) -> bool:
        return all(group.formula == VALUE for group in self.groups)

    def __call__(self, vectors: Any) -> NDArray[Any]:
        """The result for each vector along the last axis, in float64."""
        vectors = np.asarray(vectors, float)
        if len(self.groups) == 1:
            return np.asarray(evaluate(self.groups[0].formula, {VALUE.value: vectors, **self._constants}))
        results = np.empty(vectors.shape)
        for places, formula in self.groups:
            results[..., places] = evaluate(formula, {VALUE.value: vectors[..., places], **self._constants})
        return results

    def slopes(self, vectors: Any) -> NDArray[Any]:
        """The derivative of each place's formula, at each vector."""
        groups = [Group(places, derivative(formula, VALUE)) for places, formula in self.groups]
        return np.broadcast_to(VectorFormula(groups, self.size)(vectors), np.shape(vectors))

    @cached_property
    def _constants(self) -> dict[Any, NDArray[Any]]:
        return {each: each.values for group in self.groups for each in group.formula.leaves()}


def _shape(formula: Expr) -> Expr:
    """The formula with its constants blanked out."""
    return Expr("const") if formula.op == "const" else Expr(formula.op, tuple(map(_shape, formula.args)), formula.value)


def _merged(formulas: Sequence[Expr]) -> Expr:
    first = formulas[0]
    if all(formula == first for formula in formulas):
        return first
    if first.op == "const":
        return leaf(Constants(np.array([formula.value for formula in formulas], float)))
    return Expr(first.op, tuple(map(_merged, zip(*(formula.args for formula in formulas), strict=True))))
