"""The kernel that multiplies a matrix of integer weights by a vector, and the layout of its weights.

A Cortex-M0 loads only unsigned bytes in one instruction, so weights are stored with an offset that makes them
positive, and each sum starts at minus the offset times the sum of the operands. The offset is added and taken away
modulo 2³², which leaves the exact sum. Weights lie in tiles of four rows and four columns, in the order
of their use, so that one pointer serves all four sums.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from netdsl.backends.c.text import braced, indented, numbers
from netdsl.ir import Assign, MatrixProduct

TYPES = """\
/* A Cortex-M0 has eight registers that can do everything. This emits no code: it tells the compiler to keep a value in
 * one of them, and to assume nothing about it. */
#if defined(FOR_SPEED) && !defined(__ARM_FEATURE_SIMD32)
#define KEEP(value) __asm__ volatile("" : "+l"(value))
#else
#define KEEP(value) (void)0
#endif

/* With SIMD, one instruction multiplies two pairs of 16-bit numbers, so 8-bit weights are stored in 16 bits as well. */
#if defined(FOR_SPEED) && defined(__ARM_FEATURE_SIMD32)
#include <arm_acle.h>
#define WITH_SIMD
#define ALIGNED __attribute__((aligned(8)))
#define OPERANDS state->operands.packed
typedef int16_t operand, weight8, weight16;
typedef volatile uint64_t __attribute__((may_alias)) four; /* volatile, so that one instruction loads it */

static inline uint32_t add_four(uint32_t sum, uint64_t w, uint64_t x)
{
    const int32_t half = __smlad((int32_t)w, (int32_t)x, (int32_t)sum);
    return (uint32_t)__smlad((int32_t)(w >> 32), (int32_t)(x >> 32), half);
}
#else
#define ALIGNED
#define OPERANDS state->operands.plain
typedef int operand;
typedef uint8_t weight8;
typedef uint16_t weight16;
#endif"""
ROWS, COLUMNS = 4, 4  # of a tile. With more rows, the sums would not stay in registers.
TILES = range(8, 3, -1)  # in one turn of an unrolled loop

Terms = Callable[[int, int, int], list[str]]  # the lines for a tile: of its rows, first weight and first operand


class Matrix:
    """The weights of a `MatrixProduct`, as its kernel reads them."""

    def __init__(self, statement: Assign) -> None:
        self.buffer = statement.value.args[0].value
        weights = self.buffer.initial
        self.rows, count = weights.shape
        self.offset, self.columns = max(0, -int(weights.min())), -(-count // COLUMNS) * COLUMNS
        self.bits = 8 if weights.max() + self.offset < 256 else 16
        padded = np.pad(weights + self.offset, [(0, 0), (0, self.columns - count)]).reshape(self.rows, -1, COLUMNS)
        self.values = np.concatenate(
            [padded[at : at + ROWS].swapaxes(0, 1).ravel() for at in range(0, self.rows, ROWS)]
        )
        self.function = f"multiply{self.bits}_{self.rows}x{self.columns}"

    @staticmethod
    def suits(statement: object) -> bool:
        """With a single row or a few columns, a plain loop is quicker."""
        rows, columns = statement.value.args[0].value.shape if isinstance(statement, MatrixProduct) else (0, 0)
        return rows > 1 and columns > 2

    def definition(self, name: str) -> str:
        lines = braced(numbers(self.values), self.values.shape)
        return f"static const weight{self.bits} {name}[{self.values.size}] ALIGNED IN_FLASH = " + "\n".join(lines) + ";"

    def kernel(self) -> str:
        tiles = self.columns // COLUMNS
        unrolled = min(TILES, key=lambda count: tiles % count) if tiles > max(TILES) else tiles
        arguments = f"int32_t *sums, const weight{self.bits} *w, const operand *operands, uint32_t start"
        lines = [
            f"static NOT_INLINED void {self.function}({arguments})",
            "{",
            "#if defined(WITH_SIMD)",
            *indented(self._blocks(_packed_terms, unrolled)),
            "#elif defined(FOR_SPEED)",
            *indented(self._blocks(_plain_terms, unrolled)),
            "#else",
            *indented(self._blocks(self._looped_terms, 1)),
            "#endif",
            "}",
        ]
        return "\n".join(lines)

    def _blocks(self, terms: Terms, unrolled: int) -> list[str]:
        """The blocks that are as high as a tile, and then one of the rows that are left."""
        turns, rest = divmod(self.columns // COLUMNS, unrolled)
        lines = []
        for count, rows in (self.rows // ROWS, ROWS), (1, self.rows % ROWS):
            sums = [f"s{row}" for row in range(rows)]
            body = [
                "const operand *x = operands; KEEP(x); KEEP(w);",
                f"uint32_t {', '.join(f'{each} = start' for each in sums)};",
                "do {",
                *indented([*_tiles(terms, rows, unrolled), f"x += {unrolled * COLUMNS};"]),
                f"}} while (x != operands + {turns * unrolled * COLUMNS});",
                *["KEEP(x);"] * bool(rest),
                *_tiles(terms, rows, rest),
                " ".join(f"*sums++ = (int32_t){each};" for each in sums),
            ]
            if count * rows:
                lines += [f"for (const int32_t *end = sums + {count * rows}; sums != end;) {{", *indented(body), "}"]
        return lines

    def _looped_terms(self, rows: int, weight: int, operand: int) -> list[str]:
        terms = [f"s{row} += (int32_t)ROM_U{self.bits}(w[{row * COLUMNS} + i]) * x[i];" for row in range(rows)]
        return [f"for (int i = 0; i < {COLUMNS}; i++) {{", *indented(terms), "}"]


def _tiles(terms: Terms, rows: int, count: int) -> list[str]:
    """The pointer moves on after two tiles, which is as far as a Cortex-M0 can reach from it."""
    lines = []
    for tile in range(count):
        lines += terms(rows, tile % 2 * rows * COLUMNS, tile * COLUMNS)
        if tile % 2 or tile == count - 1:
            lines.append(f"w += {(tile % 2 + 1) * rows * COLUMNS}; KEEP(w);")
    return lines


def _plain_terms(rows: int, weight: int, operand: int) -> list[str]:
    return [
        " ".join(f"s{r} += w[{weight + r * COLUMNS + c}] * x[{operand + c}]; KEEP(s{r});" for r in range(rows))
        for c in range(COLUMNS)
    ]


def _packed_terms(rows: int, weight: int, operand: int) -> list[str]:
    terms = [f"s{r} = add_four(s{r}, *(const four *)&w[{weight + r * COLUMNS}], xs);" for r in range(rows)]
    return ["{", *indented([f"const uint64_t xs = *(const four *)&x[{operand}];", *terms]), "}"]
