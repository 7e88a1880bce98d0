"""(JᵀJ + λI) x = Jᵀe inside a kernel: summed a tile of rows at a time, and solved by Cholesky's factorisation."""

from __future__ import annotations

from collections.abc import Callable

from netdsl.formula import Expr, call, equal, where
from netdsl.ir import HALT, Block, Buffer, add, axis, fill, loop, put


class NormalEquations:
    """The errors are one more column of J, so one product gives both sides, and factorising it solves the first half.

    Only the blocks on and above the diagonal are computed.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.block = size + 1 if size < 24 else 16 if size < 400 else 32
        self.blocks = -(-(size + 1) // self.block)
        self.width = self.blocks * self.block
        self.product, self.solution = Buffer("product", (self.width, self.width)), Buffer("solution", (self.width,))

    def _turns(self, count: int) -> Expr:
        """The axis of an outer loop, which Ctrl-C ends unless the matrix is one small block."""
        return axis(count, where(HALT, 0, count) if self.blocks > 1 else None)

    def clear(self) -> Block:
        return [fill(self.product, 0.0)]

    def include(self, rows: Buffer) -> Block:
        down, r = self._turns(self.blocks), axis(rows.shape[0])
        across = axis(self.blocks, self.blocks - down) if self.blocks > 1 else down
        i, j = down * self.block + axis(self.block), (down + across) * self.block + axis(self.block)
        return loop(down, loop(across, [add(self.product[i, j], rows[r, i] * rows[r, j])]))

    def right(self, place: Expr) -> Expr:
        return self.product[place, self.size]

    def ridge(self, strength: Callable[[Expr], Expr], weights: Buffer) -> Block:
        """Add a penalty of half the strength times each weight's square."""
        p = axis(self.size)
        if strength(p).is_const(0):
            return []
        return loop(p, [add(self.product[p, p], strength(p)), add(self.right(p), strength(p) * weights[p])])

    def hold(self, is_held: Callable[[Expr], Expr]) -> Block:
        """Keep some unknowns at zero, by a damping of their own that nothing else in their rows can match."""
        p, held = axis(self.size), Buffer("held")[()]
        damp = add(self.product[p, p], where(held, 1e30, 0.0))
        return loop(p, [put(held, is_held(p)), damp, put(self.right(p), where(held, 0.0, self.right(p)))])

    def solve(self, damping: Expr) -> Block:
        """Where rounding has left the matrix indefinite, the solution is NaN."""
        upper, row = Buffer("upper", (self.size, self.width)), Buffer("row", (self.width,))
        inverse, total = Buffer("inverse", (self.size,)), Buffer("total")[()]
        k, whole = self._turns(self.size), axis(self.width)
        first = call("quotient", k, self.block) if self.blocks > 1 else 0
        across = axis(self.blocks, self.blocks - first) if self.blocks > 1 else axis(1)
        j, above = (first + across) * self.block + axis(self.block), axis(max(2, self.size // 2), k)
        remainder = [
            put(row[j], self.product[k, j] + where(equal(j, k), damping, 0.0)),
            add(row[j], -upper[above, k] * upper[above, j]),
        ]
        factorising = [
            *loop(across, list(remainder)),
            put(inverse[k], 1.0 / call("sqrt", row[k])),
            put(upper[k, whole], where(whole > k, row[whole] * inverse[k], 0.0)),
        ]
        back = self.size - 1 - k
        substituting: Block = [
            put(total, upper[back, self.size]),
            add(total, -upper[back, whole] * self.solution[whole]),
            put(self.solution[back], total * inverse[back]),
        ]
        return [*loop(k, factorising), fill(self.solution, 0.0), *loop(k, substituting)]
