"""Two ways to the least-squares solution of equations that come a few rows at a time, both in float64.

A row holds the unknowns' coefficients and then the right-hand sides. A penalty is the factor on an unknown's square.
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
        self.unknowns, self.waiting = unknowns, list[NDArray[Any]]()
        self.left, self.right = np.zeros((unknowns, unknowns), order="F"), np.zeros((unknowns, sides), order="F")

    def include(self, kernel: Kernel, rows: NDArray[Any]) -> None:
        self.waiting.append(rows)
        if sum(map(len, self.waiting)) >= ROWS_AT_ONCE:
            self._add_waiting(kernel)

    def solution(self, kernel: Kernel, penalties: NDArray[Any]) -> NDArray[Any] | None:
        """None if the equations are too ill conditioned to be solved as accurately as `RunningQR` would."""
        self._add_waiting(kernel)
        self.left[np.diag_indices(self.unknowns)] += penalties
        solve = partial(_by_cholesky, self.left, self.right, WORST_CONDITION[kernel.dtype.itemsize])
        return call_interruptibly(solve, self.unknowns**3 / 1e11, kernel[HALT.value].any)

    def _add_waiting(self, kernel: Kernel) -> None:
        from scipy.linalg.blas import dgemm, dsyrk

        if not self.waiting:
            return
        rows, self.waiting = np.vstack(self.waiting), []
        count = max(64, PRODUCTS_AT_ONCE // self.unknowns**2)
        for first in range(0, len(rows), count):
            if kernel[HALT.value].any():
                raise KeyboardInterrupt
            left, right = (side.astype(float) for side in np.hsplit(rows[first : first + count], [self.unknowns]))
            self.left = dsyrk(1.0, left.T, 1.0, self.left, lower=True, overwrite_c=True)
            self.right = dgemm(1.0, left.T, right, 1.0, self.right, overwrite_c=True)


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

    def include(self, kernel: Kernel, rows: NDArray[Any]) -> None:
        self.parts.append(rows)
        if sum(map(len, self.parts)) > max(4096, 8 * self.unknowns):
            rows = np.vstack(self.parts, dtype=float)
            factorise, seconds = partial(np.linalg.qr, rows, "r"), rows.size * self.unknowns / 2e10
            self.parts = [np.asarray(call_interruptibly(factorise, seconds, kernel[HALT.value].any))]

    def solution(self, kernel: Kernel, penalties: NDArray[Any]) -> NDArray[Any]:
        """The best solution with the least norm. Directions that rounding errors could explain are left at zero."""
        ridge = np.sqrt(penalties)
        self.include(kernel, np.eye(len(ridge), self.parts[0].shape[1])[ridge > 0] * ridge[ridge > 0, None])
        rows, self.parts = np.vstack(self.parts, dtype=float), []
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
