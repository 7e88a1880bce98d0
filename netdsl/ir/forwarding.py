"""Removes statements that only copy something, by reading the original in place of the copy."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from netdsl.formula import Expr, rewrite
from netdsl.ir.nodes import Assign, Block, Buffer, Loop, loads
from netdsl.ir.uses import Visit, sets_all, uses_of, visits_of


def without_copies(block: Block, cheap: Collection[Buffer] = ()) -> Block:
    """The formulas that set the `cheap` buffers count as copies too."""
    while found := _needless_copy(block, cheap):
        block = _forwarded(block, found)
    return block


def _needless_copy(block: Block, cheap: Collection[Buffer]) -> Assign | None:
    """A statement that only copies something which stays as it is while the copy is in use."""
    visits = list(visits_of(block))
    uses, rank = uses_of(visits), {statement: place for place, (statement, _) in enumerate(visits)}
    for buffer, ((first, scope), *later) in uses.items():
        if not isinstance(first, Assign) or not (first.value.op == "load" or buffer in cheap):
            continue
        sources = [load.value for load in loads(first.value)]
        writers = [s for source in sources for s, _ in uses[source] if isinstance(s, Assign) and s.buffer is source]
        if (
            buffer.scratch
            and sets_all(first, buffer, scope)
            and not (buffer.integer or first.value.op == "load" and first.value.value.integer)
            and all(index.op in ("const", "axis") for index in first.out.args)
            and all(_only_reads(visit, buffer, scope, any(source.external for source in sources)) for visit in later)
            and all(rank[writer] < rank[first] for writer in writers)
        ):
            return first
    return None


def _only_reads(visit: Visit, buffer: Buffer, scope: tuple[Expr, ...], is_external: bool) -> bool:
    statement, bound = visit
    if not isinstance(statement, Assign) or bound[: len(scope)] != scope:
        return False
    return statement.buffer is not buffer and not (is_external and statement.buffer.external)  # those may overlap


def _forwarded(block: Block, copy: Assign) -> Block:
    def original(node: Expr) -> Expr | None:
        if node.op != "load" or node.value is not copy.buffer:
            return None
        places = {index: at for index, at in zip(copy.out.args, node.args, strict=True) if index.op == "axis"}
        return rewrite(copy.value, places.get)

    kept = [replace(s, body=_forwarded(s.body, copy)) if isinstance(s, Loop) else s for s in block if s is not copy]
    return [s.rewritten(original) if isinstance(s, Assign) else s for s in kept]
