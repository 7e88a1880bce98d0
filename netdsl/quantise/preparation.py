"""Rearranges a program of reals into the shape that its integer form will have. The values stay the same."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, call, const, rewrite
from netdsl.formula.evaluate import FUNCTIONS
from netdsl.ir import (
    Assign,
    Block,
    Buffer,
    Loop,
    Program,
    affine,
    axes_of,
    covers,
    extent,
    fill,
    is_injective,
    is_whole,
    loads,
    put,
    table,
    written,
)
from netdsl.ir.analysis import rewritten
from netdsl.ir.forwarding import without_copies
from netdsl.ir.uses import sets_all, uses_of, visits_of
from netdsl.quantise.fixed_point import INFINITE
from netdsl.quantise.steps import Steps

LARGEST_INLINED = 40  # operations in a formula that may move into the statement that reads it


class WeightedSum(Assign):
    """`sums[position, channel] += weights[channel, term] * operand`, where each channel may have a scale of its own."""


def prepared(steps: Steps) -> Steps:
    """Inputs are read where they lie, each sum of weights times values stands alone, and the rest is fused."""
    block = Program(steps.step).body
    inputs = [s.buffer for s in block if isinstance(s, Assign) and steps.given in {x.value for x in loads(s.value)}]
    block = _separated(rewritten(without_copies(block, inputs), _simplified), ())
    while (fused := _fused(block, uses_of(visits_of(block)), ())) is not None:
        block = fused
    rescaled = partial(_rescaled, steps.given)
    block = [s.rewritten(rescaled) if type(s) is Assign else s for s in without_copies(block)]
    kept = written(block)
    reset = [s for s in steps.reset if isinstance(s, Assign) and s.buffer in kept]
    return replace(steps, reset=[*reset], step=block)


def _rescaled(given: Buffer, node: Expr) -> Expr | None:
    """Arithmetic that standardises an input, as one gain and one offset for each count.

    The steps on the way, in which pascals lie beside amperes, may span more than an integer can hold.
    """
    read = [load for load in loads(node) if not load.value.constant]
    if len(read) != 1 or (count := read[0]).value is not given or not _is_linear(node, count):
        return None
    axes = [*axes_of(count)]
    if not axes or {*axes_of(node)} != {*axes}:
        return None
    shape = [extent(index) for index in axes]
    places = dict(zip(axes, np.indices(shape, sparse=True), strict=True))
    at_0, at_1 = (_evaluated(node, places | {count: np.full(shape, value)}).ravel() for value in (0.0, 1.0))
    if not at_0.any() or not np.ptp(at_0) and not np.ptp(at_1) or not (np.abs([at_0, at_1]) < INFINITE).all():
        return None
    return count * table(at_1 - at_0, "input gains")[_flat(axes)] + table(at_0, "inputs at zero")[_flat(axes)]


def _is_linear(node: Expr, load: Expr) -> bool:
    """Whether a formula reads the load once, and only multiplies it by constants and adds constants to it."""
    varying = [arg for arg in node.args if load in loads(arg)]
    is_allowed = node.op in ("add", "sub", "neg", "mul") or node.op == "div" and varying == [node.args[0]]
    return node == load or is_allowed and len(varying) == 1 and _is_linear(varying[0], load)


def _simplified(node: Expr) -> Expr | None:
    """Powers as products or exponentials, and a formula of constant arrays as one array."""
    found = loads(node)
    is_alike = len({(load.args, load.value.shape) for load in found}) == 1 and all(x.value.constant for x in found)
    if (
        is_alike
        and node.op != "load"
        and not is_whole(node)
        and not axes_of(rewrite(node, dict.fromkeys(found, 1.0).get))
    ):
        arrays = {load: np.broadcast_to(load.value.initial, load.value.shape) for load in found}
        return table(_evaluated(node, arrays).astype(float), found[0].value.name)[found[0].args]
    if node.op != "pow":
        return None
    base, power = (rewrite(arg, _simplified) for arg in node.args)
    if power.op == "const" and power.value in (2, 3, 4):
        return math.prod([base] * int(power.value), start=const(1.0))
    return None if "const" in (base.op, power.op) else call("exp", power * call("log", base))


def _evaluated(expr: Expr, known: dict[Expr, Any]) -> NDArray[Any]:
    """A formula of constant arrays, given the values of its axes or of its loads."""
    if expr in known or expr.op == "const":
        return np.asarray(known.get(expr, expr.value))
    args = tuple(_evaluated(arg, known) for arg in expr.args)
    if expr.op == "load":
        return np.asarray(np.broadcast_to(expr.value.initial, expr.value.shape)[args])
    with np.errstate(all="ignore"):
        return np.asarray(FUNCTIONS[expr.op](*args))


def _separated(block: Block, bound: tuple[Expr, ...]) -> Block:
    result: Block = []
    for statement in block:
        if isinstance(statement, Loop):
            result.append(replace(statement, body=_separated(statement.body, (*bound, statement.axis))))
        elif isinstance(statement, Assign) and statement.op == "add" and not statement.buffer.integer:
            result += _sum(statement, [index for index in statement.axes if index not in bound])
        else:
            result.append(statement)
    return result


def _sum(statement: Assign, free: Sequence[Expr]) -> Block:
    """One term for each element becomes a plain assignment, and weights times values become a `WeightedSum`."""
    out, placing = statement.out, axes_of(statement.out)
    if not is_injective(out, free) or any(index.value.limit for index in free):
        return [statement]
    if not (summed := [index for index in free if index not in placing]):
        return [put(out, out + statement.value)]
    factors, offset = _without_offset(list(_factors(statement.value)), summed)
    fixed = [factor for factor in factors if _is_fixed(factor)]
    weight = math.prod(fixed, start=const(1.0))
    operand = math.prod((factor for factor in factors if factor not in fixed), start=const(1.0))
    channels = [index for index in placing if index in axes_of(weight)]
    positions = [index for index in placing if index not in channels]
    shape = [extent(index) for index in (*channels, *summed)]
    is_compact = math.prod(shape) <= max((load.value.size for load in loads(weight)), default=0)
    if len(free) < len(statement.axes) or not is_compact or not loads(operand):
        return [statement]
    places = dict(zip((*channels, *summed), np.indices(shape, sparse=True), strict=True))
    values, offsets = (
        np.broadcast_to(_evaluated(it, places), shape).reshape(_size(channels), -1).astype(float)
        for it in (weight, offset)
    )
    name = max((load.value for load in loads(weight)), key=lambda buffer: buffer.size).name
    weights = table(values, name)
    family = statement.buffer.family
    sums = Buffer(f"{name} sums", (_size(positions), _size(channels)), scratch=True, family=family)
    total = sums[_flat(positions), _flat(channels)]
    term = Expr("mul", (weights[_flat(channels), _flat(summed)], operand))
    start = out + table((values * offsets).sum(axis=1), f"{name} offsets")[_flat(channels)] if offsets.any() else out
    return [fill(sums, 0.0), WeightedSum(total, "add", term, (*positions, *channels, *summed)), put(out, start + total)]


def _without_offset(factors: list[Expr], summed: Sequence[Expr]) -> tuple[list[Expr], Expr]:
    """Factors that hold `count` and `gain` in place of an input's `count * gain + offset`; and that offset in counts.

    The gain then joins the weights, and the offset is weighted once, before the weights are rounded.
    """
    match [factor for factor in factors if not _is_fixed(factor)]:
        case [Expr(op="add", args=(Expr(op="mul", args=(count, gain)), offset)) as operand] if (
            count.op == "load"
            and count.value.external
            and _is_fixed(gain + offset)
            and {*axes_of(gain + offset)} <= {*summed}
            and all(np.all(load.value.initial) for load in loads(gain))
        ):
            return [count, gain, *(factor for factor in factors if factor is not operand)], offset / gain
    return factors, const(0.0)


def _is_fixed(expr: Expr) -> bool:
    return all(load.value.constant for load in loads(expr))


def _factors(expr: Expr) -> Iterator[Expr]:
    if expr.op == "mul":
        for arg in expr.args:
            yield from _factors(arg)
    else:
        yield expr


def _size(axes: Collection[Expr]) -> int:
    return math.prod(map(extent, axes))


def _flat(axes: Sequence[Expr]) -> Expr:
    return sum((index * _size(axes[place + 1 :]) for place, index in enumerate(axes)), const(0))


def _fused(block: Block, uses: dict[Buffer, Any], bound: tuple[Expr, ...]) -> Block | None:
    """The block with some statements moved into the one later statement that reads them; None if none can move."""
    result, touched = list(block), set[Assign]()
    for statement in block:
        if isinstance(statement, Loop):
            if (body := _fused(statement.body, uses, (*bound, statement.axis))) is not None:
                result[result.index(statement)] = replace(statement, body=body)
        elif isinstance(statement, Assign) and statement not in touched and statement.buffer.scratch:
            users = list(dict.fromkeys(user for user, _ in uses[statement.buffer]))
            reader, *later = users[users.index(statement) + 1 :] or [None]
            if not isinstance(reader, Assign) or reader in touched or reader not in result:
                continue
            is_last = reader.buffer is statement.buffer or (not later and users[0] is statement)
            start, end = result.index(statement), result.index(reader)
            is_fresh = written(result[start + 1 : end + 1]).keys().isdisjoint(x.value for x in loads(statement.value))
            if is_last and is_fresh and (merged := _merged(statement, reader, bound)):
                touched |= {statement, reader}
                result[end] = merged
                del result[start]
    return result if result != block else None


def _merged(writer: Assign, reader: Assign, bound: tuple[Expr, ...]) -> Assign | None:
    """The reader with the writer's formula in place of its elements, if it reads each of them once."""
    buffer = writer.buffer
    reads = [load for load in loads(reader.value) if load.value is buffer]
    if (
        len(reads) != 1
        or buffer.integer
        or not sets_all(writer, buffer, bound)
        or writer.value.size > LARGEST_INLINED
        or not (reader.buffer.external or reader.buffer.family == buffer.family)  # layers are widened separately
        or (reader.op != "set" or reader.buffer is buffer and reader.out != reads[0])
        or not covers(read := reads[0])
        or {*axes_of(read)} != {*reader.axes} - {*bound}
    ):
        return None
    for general, particular in (writer.out, read), (read, writer.out):
        if (renamed := _matched(general, particular)) is not None:
            inlined, reader = (
                {rewrite(read, renamed.get): rewrite(writer.value, renamed.get)},
                reader.rewritten(renamed.get),
            )
            return replace(reader, value=rewrite(reader.value, inlined.get))
    return None


def _matched(general: Expr, particular: Expr) -> dict[Expr, Expr] | None:
    """What to put for the axes of one load so that it names the same element as another."""
    renamed: dict[Expr, Expr] = {}
    for mine, theirs in zip(general.args, particular.args, strict=True):
        (terms, offset), (others, other_offset) = affine(mine), affine(theirs)
        by_stride = {stride: index for index, stride in others.items()}
        if mine.op == "axis":
            renamed[mine] = theirs
        elif (sorted(terms.values()), offset) == (sorted(by_stride), other_offset):
            renamed |= {index: by_stride[stride] for index, stride in terms.items()}
        else:
            return None
    return renamed
