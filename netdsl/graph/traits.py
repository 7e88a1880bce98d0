"""What the rest of netdsl needs to know about a layer, worked out from its formula and never from a name."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from netdsl.formula import ARRAY_OPERATIONS, Expr, call, name
from netdsl.formula.bounds import ANY, Interval, bounds, hull
from netdsl.formula.expr import SCALAR

NET = name("net")
_NEGATIVE: Interval = (-math.inf, -sys.float_info.min)
_POSITIVE: Interval = (sys.float_info.min, math.inf)
_CONTESTS = ("winner", "nearest")
_FLAT = ("lt", "le", "eq", "ne", "floor", *_CONTESTS)  # their slope is 0 wherever they have one
_PROBES = (-30.0, -3.0, -0.5, 0.0, 1.0, 3.9, 4.1, 30.0)


@dataclass(frozen=True, eq=False)
class LayerTraits:
    """The traits of a formula of `net`, or of other layers. Its leaves, such as `learn` values, may hold anything."""

    formula: Expr = NET

    # ---- Its values

    @cached_property
    def range(self) -> Interval:
        """Bounds on its value, which are infinite where none can be proved."""
        # Each sign of the net input is taken alone, which shows that x * x is never negative.
        return hull(self._over(side) for side in ((-math.inf, 0.0), (0.0, math.inf)))

    @property
    def is_unbounded(self) -> bool:
        return self.range == ANY

    @cached_property
    def levels(self) -> tuple[float, float] | None:
        """For a threshold at zero: its one value below zero, and its one value above."""
        (below, also_below), (above, also_above) = self._over(_NEGATIVE), self._over(_POSITIVE)
        return (below, above) if below == also_below < above == also_above else None

    @property
    def holds_at_zero(self) -> bool:
        """Whether it is a threshold that is on at zero, like `step`. In settling, such a tie keeps the state."""
        return self.levels is not None and self._over((0.0, 0.0))[0] == self.levels[1]

    @property
    def abstains(self) -> bool:
        """Whether it is off until something turns it on, as `vote` is, so that it may name no class or several."""
        return self.levels == (0.0, 1.0) and not self.holds_at_zero

    @property
    def fires(self) -> bool:
        """Whether it is a comparison, which gives 1 or else exactly 0, as a spiking unit does."""
        return self.formula.op in ("lt", "le")

    @property
    def is_distribution(self) -> bool:
        """Whether its units are the probabilities of classes that exclude one another."""
        return self.formula.op == "softmax"

    def is_distribution_by_position(self, axes: int) -> bool:
        """Whether, on a layer with so many axes, it is a softmax along the last one alone."""
        along = getattr(self.formula.value, "axes", None) if self.is_distribution else None
        return axes > 1 and along in ((-1,), (axes - 1,))

    @cached_property
    def is_logistic(self) -> bool:
        return not self.formula.leaves() and self.computes(SCALAR["sigmoid"])

    @cached_property
    def is_rectifier(self) -> bool:
        """Whether it passes large net inputs on as they are, and holds back those below zero."""
        above, below = ([value / net for value in self._over((net, net))] for net in (100.0, -100.0))
        return all(0.9 < gain < 1.1 for gain in above) and all(abs(gain) < 0.9 for gain in below)

    def computes(self, function: Callable[[float], float], learned: float = 1.0) -> bool:
        """Whether it agrees with a function of the net input at a spread of points, with that value in each `learn`."""
        leaves = {node: (learned, learned) for node in self.formula.walk() if node.op == "leaf"}
        return all(
            math.isclose(value, function(net), rel_tol=1e-9)
            for net in _PROBES
            for value in bounds(self.formula, {NET: (net, net), **leaves})
        )

    # ---- How its units act on one another

    @cached_property
    def couples_units(self) -> bool:
        """Whether a unit's value depends on the others, so that the layer must be computed as a whole."""
        return self._uses(*ARRAY_OPERATIONS)

    @property
    def competes(self) -> bool:
        """Whether a winner is chosen anywhere in it."""
        return self._uses(*_CONTESTS)

    @property
    def contest(self) -> str | None:
        """`winner` if just the unit with the largest net input is on, and `nearest` if just that with the smallest."""
        return next((op for op in _CONTESTS if self.formula == call(op, NET)), None)

    # ---- Chance and slopes

    @cached_property
    def is_random(self) -> bool:
        return self._uses("random")

    @property
    def chance(self) -> Expr | None:
        """For an activation that is `random() < chance`, the chance."""
        is_drawn = self.formula.op == "lt" and self.formula.args[0].op == "random" and "net" in self.formula.names()
        return self.formula.args[1] if is_drawn else None

    @cached_property
    def differentiable(self) -> set[Expr]:
        """The parts of the formula that a gradient can reach: look for `NET`, or for a leaf."""
        reached, pending = set(), [self.formula]
        while pending:
            if (node := pending.pop()) not in reached:
                reached.add(node)
                pending += () if node.op in _FLAT else node.args[node.op == "where" :]
        return reached

    def _over(self, net: Interval) -> Interval:
        return bounds(self.formula, {NET: net})

    def _uses(self, *ops: str) -> bool:
        return any(node.op in ops for node in self.formula.walk())
