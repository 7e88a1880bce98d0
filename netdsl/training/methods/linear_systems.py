"""Two ways to the least-squares solution of equations that come a few rows at a time, both in float64.

Each equation has its unknowns' coefficients on the left, and one or more sides on the right. A penalty is the factor on
an unknown's square.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.backends import Kernel
from netdsl.interruptible import call_interruptibly
from netdsl.ir import HALT

Bounds = tuple[NDArray[Any], NDArray[Any]]  # the lowest and the highest value of each unknown
ROWS_AT_ONCE = 512
PRODUCTS_AT_ONCE = 2**31  # BLAS cannot hear Ctrl-C, so each call is kept short
# The largest condition number of the normal equations, by the bytes in a coefficient. In float32 their error is then
# far below that of the coefficients' own rounding, and in float64 about eleven digits are right.
WORST_CONDITION = {4: 1e12, 8: 1e5}


class GramMatrix:
    """The normal equations. They take a fraction of the time of `RunningQR`, but square the condition number."""

    def __init__(self, unknowns: int, sides: int) -> None:
        self.unknowns, self.squares = unknowns, 0.0
        self.left, self.right = np.zeros((unknowns, unknowns), order="F"), np.zeros((unknowns, sides), order="F")
        room = max(64, min(ROWS_AT_ONCE, PRODUCTS_AT_ONCE // unknowns**2))
        self.waiting, self.count = (np.empty((room, unknowns)), np.empty((room, sides))), 0

    def include(self, kernel: Kernel, left: NDArray[Any], right: NDArray[Any]) -> None:
        while taken := min(len(left), len(self.waiting[0]) - self.count):
            for waiting, rows in zip(self.waiting, (left, right), strict=True):
                waiting[self.count : self.count + taken] = rows[:taken]
            left, right, self.count = left[taken:], right[taken:], self.count + taken
            if self.count == len(self.waiting[0]):
                self._add_waiting(kernel)

    def solution(self, kernel: Kernel, penalties: NDArray[Any]) -> NDArray[Any] | None:
        """None if the equations are too ill conditioned to be solved as accurately as `RunningQR` would."""
        self._add_waiting(kernel)
        self.left[np.diag_indices(self.unknowns)] += penalties
        solve = partial(_by_cholesky, self.left, self.right, WORST_CONDITION[kernel.dtype.itemsize])
        return call_interruptibly(solve, self.unknowns**3 / 1e11, kernel[HALT.value].any)

    def cost(self, solution: NDArray[Any]) -> float:
        """The sum of the squared errors and the penalties."""
        return float(self.squares - (solution * self.right).sum())

    def _add_waiting(self, kernel: Kernel) -> None:
        from scipy.linalg.blas import dgemm, dsyrk

        if kernel[HALT.value].any():
            raise KeyboardInterrupt
        if self.count:
            (left, right), self.count = [rows[: self.count] for rows in self.waiting], 0
            self.left = dsyrk(1.0, left.T, 1.0, self.left, lower=True, overwrite_c=True)
            self.right = dgemm(1.0, left.T, right, 1.0, self.right, overwrite_c=True)
            self.squares += float((right**2).sum())


def _by_cholesky(lower: NDArray[Any], right: NDArray[Any], worst_condition: float) -> NDArray[Any] | None:
    from scipy.linalg.lapack import dpocon, dpotrf, dpotrs

    largest = lower.trace()  # no eigenvalue is larger
    if not np.isfinite(largest + right.sum()):
        return None
    factor, failed = dpotrf(lower, lower=True, clean=False, overwrite_a=True)
    if failed or dpocon(factor, largest, "L")[0] * worst_condition < 1:
        return None
    return np.asarray(dpotrs(factor, right, lower=True)[0])


class RunningQR:
    """The R of the QR factorisation of all the rows so far, whose first columns are the unknowns' coefficients."""

    def __init__(self, unknowns: int, limits: Bounds | None) -> None:
        self.unknowns, self.limits, self.parts = unknowns, limits, list[NDArray[Any]]()

    def include(self, kernel: Kernel, left: NDArray[Any], right: NDArray[Any]) -> None:
        self.parts.append(np.hstack([left, right]))
        if sum(map(len, self.parts)) > max(4096, 8 * self.unknowns):
            rows = np.vstack(self.parts, dtype=float)
            factorise, seconds = partial(np.linalg.qr, rows, "r"), rows.size * self.unknowns / 2e10
            self.parts = [np.asarray(call_interruptibly(factorise, seconds, kernel[HALT.value].any))]

    def solution(self, kernel: Kernel, penalties: NDArray[Any]) -> NDArray[Any]:
        """The best solution with the least norm. Directions that rounding errors could explain are left at zero."""
        ridge = np.sqrt(penalties)
        penalised = np.eye(len(ridge), self.parts[0].shape[1])[ridge > 0] * ridge[ridge > 0, None]
        self.include(kernel, *np.hsplit(penalised, [self.unknowns]))
        self.parts = [rows := np.vstack(self.parts, dtype=float)]
        left, right = np.hsplit(rows, [self.unknowns])
        if not np.isfinite(rows).all():
            return np.full((self.unknowns, right.shape[1]), np.nan)
        if self.limits:
            from scipy.optimize import lsq_linear

            low, high = (limit.astype(float) for limit in self.limits)
            left, right = np.hsplit(np.linalg.qr(rows, "r"), [self.unknowns])
            within = partial(lsq_linear, left, right[:, 0], (low, np.maximum(high, np.nextafter(low, np.inf))), "bvls")
            return np.asarray(call_interruptibly(within, self.unknowns**4 / 5e10, kernel[HALT.value].any).x[:, None])
        cut = max(float(np.finfo(kernel.dtype).eps), np.finfo(float).eps * max(left.shape))
        solve, seconds = partial(np.linalg.lstsq, left, right, cut), left.size * self.unknowns / 5e9
        return np.asarray(call_interruptibly(solve, seconds, kernel[HALT.value].any)[0])

    def cost(self, solution: NDArray[Any]) -> float:
        """The sum of the squared errors and the penalties."""
        left, right = np.hsplit(self.parts[0], [self.unknowns])
        return float(((left @ solution - right) ** 2).sum())
