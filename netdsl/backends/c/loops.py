"""Statements as nests of C loops."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from netdsl.backends.c.formulas import ATOM, COMPARISONS, PRODUCT, SUM, Formulas
from netdsl.backends.c.products import Matrix
from netdsl.backends.c.storage import LANES, Storage, whole_vectors
from netdsl.backends.c.text import indented, quoted
from netdsl.formula import Expr, call, const, rewrite
from netdsl.ir import Assign, Block, Loop, assignments, axes_of, extent, is_whole, loads

TERMS = 8  # of a sum that are added together first, so that the total is read and written that much less often
MOST_UNROLLED = 24  # operations on integers, up to which counting is a large part of a loop's work
_LETTERS = "ijklmnpqrsuvw"

Counters = Mapping[Expr, str]


class Loops:
    def __init__(self, storage: Storage, layers: Collection[str]) -> None:
        self.storage, self.layers = storage, layers
        self._short = all(buffer.size < 2**14 for buffer in storage)  # `int` has 16 bits on small controllers

    def block(self, block: Block, counters: Counters) -> list[str]:
        """Its lines, with a heading wherever the work moves on to another layer."""
        lines: list[str] = []
        layer = None
        for statement, following in zip(block, [*block[1:], None], strict=False):
            if Matrix.suits(following):  # the kernel needs no zeros to add to
                continue
            if isinstance(statement, Assign):
                family = statement.buffer.family
                if family in self.layers and family != layer:
                    lines += [""] * bool(lines) + [f"/* layer {quoted(layer := str(family))} */"]
                lines += (self._product if Matrix.suits(statement) else self._assign)(statement, counters)
            elif isinstance(statement, Loop):
                lines += [""] * bool(lines) + self._loop(statement, counters)
                layer = None
        return lines

    def _loop(self, loop: Loop, counters: Counters) -> list[str]:
        assert not loop.reverse, "only a backward pass runs in reverse"
        limit = loop.axis.value.limit
        if limit and limit.op in COMPARISONS and all(loop.axis not in s.axes for s in assignments(loop.body)):
            condition = Formulas(self.storage, counters).condition(limit)
            return [f"if ({condition}) {{", *indented(self.block(loop.body, counters)), "}"]
        counters = _counting(counters, [loop.axis])
        return [self._head(loop.axis, counters) + " {", *indented(self.block(loop.body, counters)), "}"]

    def _product(self, statement: Assign, counters: Counters) -> list[str]:
        """At each position, the operands are gathered side by side and added up, and the kernel does the rest."""
        matrix, (weight, operand), position = Matrix(statement), statement.value.args, statement.out.args[0]
        outer, summed = axes_of(position), axes_of(weight.args[1])
        counters = _counting(counters, [*outer, *summed])
        formulas = Formulas(self.storage, counters, [operand])
        store = f"total += OPERANDS[{formulas(weight.args[1]).text}] = (operand){formulas(operand).within(ATOM)};"
        lines = [*formulas.preamble, store]
        for index in reversed(summed):
            lines = _nested("UNROLLED " * (index == summed[-1]) + self._head(index, counters), lines)
        sums = Formulas(self.storage, counters).element(statement.buffer[position, 0])
        arguments = f"&{sums}, {self.storage[matrix.buffer].name}, OPERANDS"
        lines = ["uint32_t total = 0;", *lines, f"{matrix.function}({arguments}, 0 - total * {matrix.offset});"]
        for index in reversed(outer):
            lines = _nested(self._head(index, counters), lines)
        return _scoped(lines)

    def _assign(self, statement: Assign, counters: Counters) -> list[str]:
        """From the outside in: the axes of the result, those that are summed, and the one that can be vectorised."""
        inner = self.storage.inner.get(statement)
        free = [index for index in statement.axes if index not in counters and index != inner]
        summed = sorted((index for index in free if index not in axes_of(statement.out)), key=extent)
        outer = [index for index in free if index not in summed] + summed
        counters = _counting(counters, [*outer, inner] if inner else outer)

        is_cheap = statement.buffer.bits == 16 and is_whole(statement.value) and statement.value.size <= MOST_UNROLLED

        def innermost(values: Sequence[Expr]) -> list[str]:
            if inner is None:
                return self._store(statement, values, counters, False)
            return [
                line
                for start, end in self._runs(statement, extent(inner))
                for line in _nested(
                    "UNROLLED " * is_cheap + self._head(inner, counters, start, end),
                    self._store(statement, values, counters, statement in self.storage.contiguous and end % LANES == 0),
                )
            ]

        reads_itself = any(load.value is statement.buffer for load in loads(statement.value))
        if summed and statement.op == "add" and not statement.buffer.integer and not reads_itself:
            index = outer.pop()

            def terms(start: Expr, count: int) -> list[str]:
                return innermost([rewrite(statement.value, {index: start + n}.get) for n in range(count)])

            if index.value.limit:  # known only at run time, so the last few terms are added singly
                name, count = counters[index], Formulas(self.storage, counters)(index.value.limit).within(SUM)
                lines = [f"{self._type(index)} {name} = 0;"]
                if extent(index) >= TERMS:
                    lines += _nested(f"for (; {name} + {TERMS} <= {count}; {name} += {TERMS})", terms(index, TERMS))
                lines += _nested(f"for (; {name} < {count}; {name}++)", terms(index, 1))
            else:
                end = extent(index) - extent(index) % TERMS if extent(index) >= 2 * TERMS else 0
                lines = _nested(self._head(index, counters, end=end, step=TERMS), terms(index, TERMS)) if end else []
                lines += _scoped(terms(const(end), extent(index) - end)) if end < extent(index) else []
        else:
            lines = innermost([statement.value])
        for index in reversed(outer):
            lines = _nested(self._head(index, counters), lines)
        return _scoped(lines)

    def _runs(self, statement: Assign, count: int) -> list[tuple[int, int]]:
        """The inner loop's ranges. One that cannot be padded is cut into whole vectors and the rest."""
        if statement in self.storage.widened:
            return [(0, whole_vectors(count))]
        cut = count - count % LANES
        is_worth_it = statement in self.storage.contiguous and 3 * LANES <= cut < count
        return [(0, cut), (cut, count)] if is_worth_it else [(0, count)]

    def _store(self, statement: Assign, values: Sequence[Expr], counters: Counters, in_row: bool) -> list[str]:
        if statement.op == "max":
            values = [call("max", statement.out, values[0])]
        formulas = Formulas(self.storage, counters, [statement.out, *values], in_row, self.storage.real_of(statement))
        out = formulas.element(statement.out)
        codes = [(formulas.whole if statement.buffer.integer else formulas.real)(value) for value in values]
        head = f"{out} {'+=' if statement.op == 'add' else '='} "
        if len(codes) == 1:
            stored = self.storage[statement.buffer].type
            is_cast = not statement.buffer.integer and stored != formulas.type
            return [*formulas.preamble, head + (f"({stored})({codes[0].text});" if is_cast else f"{codes[0].text};")]
        pairs = [[code.within(PRODUCT) for code in codes[at : at + 2]] for at in range(0, len(codes), 2)]
        rows = [f"({' + '.join(pair)})" if pair[1:] and pairs[1:] else " + ".join(pair) for pair in pairs]
        rows = [head + rows[0], *(f"{'+':>{len(head) - 1}} {row}" for row in rows[1:])]
        return [*formulas.preamble, *rows[:-1], rows[-1] + ";"]

    def _head(self, index: Expr, counters: Counters, start: int = 0, end: int = 0, step: int = 1) -> str:
        name, limit = counters[index], index.value.limit
        count = Formulas(self.storage, counters).whole(limit).within(SUM) if limit else end or extent(index)
        onward = f"{name}++" if step == 1 else f"{name} += {step}"
        return f"for ({self._type(index)} {name} = {start}; {name} < {count}; {onward})"

    def _type(self, index: Expr) -> str:
        return "int" if self._short and extent(index) < 2**14 else "int32_t"


def _counting(counters: Counters, axes: Sequence[Expr]) -> Counters:
    named = {
        index: _LETTERS[depth] if depth < len(_LETTERS) else f"i{depth}"
        for depth, index in enumerate(axes, len(counters))
    }
    return {**counters, **named}


def _nested(head: str, body: list[str]) -> list[str]:
    return [head, *indented(body)] if len(body) == 1 else [head + " {", *indented(body), "}"]


def _scoped(lines: list[str]) -> list[str]:
    """In braces, if they start by declaring a name that another statement might declare too."""
    return ["{", *indented(lines), "}"] if lines[0].startswith(("const ", "int ", "int32_t ", "uint32_t ")) else lines
