"""Bringing examples into a forward pass, a tile of rows and a run of steps at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from netdsl.formula import Value, call, const, lift, where
from netdsl.graph.wiring import Layer, Wiring
from netdsl.ir import Block, Buffer, axis, extent, loop, put, raise_to
from netdsl.plan.fields import Field
from netdsl.plan.forward import Forward


@dataclass(frozen=True)
class ExampleTraits:
    """What a program must know about its examples. Their number is left out, so that one program serves many sets."""

    targets: bool = False
    gaps: bool = False  # some targets are NaN
    weighted: bool = False  # some rows count for more, or for nothing
    longest: int = 0  # steps in the longest sequence; 0 when each row stands alone
    uneven: bool = False


class ExampleBuffers:
    """The buffers of a set of examples."""

    def __init__(self, wiring: Wiring, traits: ExampleTraits) -> None:
        self.traits = traits
        self.inputs = Buffer("inputs", (0, sum(layer.size for layer in wiring.inputs)), external=True)
        self.targets = Buffer("targets", (0, sum(layer.size for layer in wiring.outputs)), external=True)
        self.shares = Buffer("shares", (0,), external=True)
        self.firsts = Buffer("firsts", (0,), integer=True, external=True)  # each sequence's first row, and then the end
        self.count = Buffer("count", integer=True)  # of rows, or of sequences
        self.scored = Buffer("scored")  # how many rows have a share


Noise = Callable[["Feed", Layer, Field], Field]  # a layer's inputs, changed; it may add to `feed.loading`


class Feed:
    """`row` is the row of the source at each step and row of the tile, and `share` how much it counts.

    A tile that runs past its last example repeats that one, and a sequence that has ended repeats its last step; both
    with a share of 0. Pass `whole` if no tile runs past.
    """

    def __init__(
        self, forward: Forward, source: ExampleBuffers, draw: Value = 0, whole: bool = False, noise: Noise | None = None
    ) -> None:
        self.forward, self.source, self.whole = forward, source, whole
        traits, frame, rows = source.traits, forward.frame, forward.rows
        self.example, self.real = (Buffer(n, (rows,), True, scratch=True)[forward.r] for n in ("example", "real"))
        self.start, self.longest = (Buffer(n, integer=True, scratch=True)[()] for n in ("start", "longest"))
        self.place = self.start + forward.r  # in the order of the visit, counting past the end
        self.chunk = const(0)
        self.row, self.present = self.example, const(1.0) if whole else self.real
        self.loading: Block = []
        if traits.longest:
            self.first, self.length = (Buffer(n, (rows,), True, scratch=True)[forward.r] for n in ("first", "length"))
            if traits.longest > forward.steps:
                forward.wiring.refuse_reversal("taking a sequence in parts", "train it with `adam`")
                chunks = call("quotient", self.longest + (forward.steps - 1), forward.steps)
                self.chunk = axis(min(16, -(-traits.longest // forward.steps)), chunks)
            step, self.row = self.chunk * forward.steps + forward.t, frame.field("row", integer=True).first
            self.loading += [
                put(forward.length[()], call("min", forward.steps, self.longest - self.chunk * forward.steps)),
                put(self.row, self.first + call("min", step, self.length - 1)),
            ]
            if traits.uneven or traits.longest % forward.steps:
                self.present = self.present * (step < self.length)
        self.share = self.present * (source.shares[self.row] if traits.weighted else 1.0)
        if self.share.op != "const":
            self.loading.append(put(stored := frame.field("share").first, self.share))
            self.share = stored
        self.loading.append(put(forward.key, call("mix", call("mix", draw, 0), self.row)))
        self._load(forward.wiring.inputs, source.inputs, forward.inputs, noise)
        if traits.targets:
            self._load(forward.wiring.outputs, source.targets, forward.targets, None)

    def _load(self, layers: list[Layer], rows: Buffer, fields: dict[str, Field], noise: Noise | None) -> None:
        offset = 0
        for layer in layers:
            values = Field.of(layer.shape, lambda unit, at=offset: rows[self.row, unit + at])  # type: ignore[misc]
            values, unit = noise(self, layer, values) if noise else values, axis(layer.size)
            self.loading.append(put(fields[layer.name].load(unit), values.load(unit)))
            offset += layer.size

    def tile(self, start: Value, end: Value, body: Block, order: Buffer | None = None) -> Block:
        """Run the body on each run of steps of the examples from `start`, as many as fit before `end`."""
        forward, firsts = self.forward, self.source.firsts
        place = lift(start) + forward.r
        last = place if self.whole else call("min", place, end - 1)
        block: Block = [
            put(self.start, start),
            put(self.example, order[last] if order else last),
            put(self.real, where(place < end, 1, 0)),
        ]
        if self.source.traits.longest:
            block += [
                put(self.first, firsts[self.example]),
                put(self.length, firsts[self.example + 1] - self.first),
                put(self.longest, 0),
                raise_to(self.longest, self.length),
            ]
            if forward.wiring.reversals:
                block.append(put(forward.lengths[forward.r], call("min", self.length, forward.steps)))
        advance = forward.advance if self.chunk.op == "axis" else []
        return block + forward.rest + loop(self.chunk, self.loading + body + advance)

    def tiles(
        self,
        start: Value,
        end: Value,
        body: Block,
        order: Buffer | None = None,
        stop: Value = 0,
        typical: int = 1024,
        shard: Value = 0,
    ) -> Block:
        """Run the body on all the examples from `start` to `end`, unless `stop` becomes true.

        If `shard` is an axis, the tiles are split among its values in turn, and only that shard's tiles are run.
        """
        first, stride = lift(shard) * self.forward.rows + start, extent(lift(shard)) * self.forward.rows
        count = call("quotient", lift(end) - first + (stride - 1), stride)
        tile = axis(max(1, typical // stride), where(stop, 0, count))
        return loop(tile, self.tile(tile * stride + first, end, body, order))
