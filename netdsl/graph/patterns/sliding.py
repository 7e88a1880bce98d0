"""Patterns in which a field slides over the source: convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from netdsl.errors import SpecError
from netdsl.formula.shapes import write_shape
from netdsl.graph.index_map import IndexMap, Shape, counter
from netdsl.graph.patterns.pattern import Pattern, Side
from netdsl.syntax import Call
from netdsl.syntax.options.kinds import COUNT, FLAG, INDEX, Option, choice, one_or_list, table
from netdsl.syntax.values import same


class Sliding(Pattern):
    """A field that slides over the source's first `len(size)` axes. The other axes of each side are channels."""

    def __init__(self, call: Call, source: Side) -> None:
        super().__init__(call, source)
        self.size: Shape = (source.shape[:-1] or source.shape) if self.args == ("all",) else self.args
        if len(self.size) > len(source.shape):
            message = f"this {self.name} has {len(self.size)} axes, and `{source}` has {len(source.shape)}"
            raise SpecError(message, help=f"give `{source.layer}` a shape such as `[28, 28]`")
        lengths, self.channels = source.shape[: len(self.size)], source.shape[len(self.size) :]
        self.stride = self._per_axis("stride", self.options["stride"].default or self.size)
        self.dilation = self._per_axis("dilation", 1)
        reach = [(taps - 1) * step + 1 for taps, step in zip(self.size, self.dilation, strict=True)]
        axes = list(zip(lengths, reach, self.stride, strict=True))
        if call.kwargs.get("pad") == "same":
            self.positions = tuple(-(-n // s) for n, _, s in axes)
            self.before = tuple(max(0, (-(-n // s) - 1) * s + r - n) // 2 for n, r, s in axes)
        else:
            self.before = self._per_axis("pad", 0)
            self.positions = tuple((n + 2 * b - r) // s + 1 for (n, r, s), b in zip(axes, self.before, strict=True))
        if min(self.positions) < 1:
            spans = f"this {self.name} spans {write_shape(reach)}"
            remedy = "make it smaller" + ", or add `pad=same`" * ("pad" in self.options)
            raise SpecError(f"{spans}, more than `{source}`, which is {write_shape(source.shape)}", help=remedy)

    @classmethod
    def read_arguments(cls, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        return tuple(map(int, args)) if args and all(map(COUNT.accepts, args)) else None

    def _per_axis(self, option: str, default: Any) -> Shape:
        value = self.call.kwargs.get(option, default)
        if not isinstance(value, int) and len(value) != len(self.size):
            message = f"`{option}` has {len(value)} numbers, and the {self.name} has {len(self.size)} axes"
            raise SpecError(message, help="give one number, or one for each axis")
        return (value,) * len(self.size) if isinstance(value, int) else tuple(value)

    def slide(self, target: Side, channels: Shape) -> tuple[Any, Any, Any]:
        """The counters of the target's positions and of the field's units, and the source's coordinates there."""
        moves = math.prod(self.positions) > 1  # a field that has only one position may feed a target of any shape
        needed = (*self.positions * moves, *channels) or (1,)
        if target.size != math.prod(needed) or (moves and target.shape[: len(self.size)] != self.positions):
            raise self.misfit(needed, target)
        positions, offsets = tuple(map(counter, self.positions)), tuple(map(counter, self.size))
        axes = zip(positions, self.stride, offsets, self.dilation, self.before, strict=True)
        under = tuple(at * stride + offset * dilation - before for at, stride, offset, dilation, before in axes)
        return positions, offsets, under


_STEPS = one_or_list(COUNT)


class Window(Sliding):
    example = "window(3, 3)"
    help = "a field of shared weights that slides over the source's first axes"
    layout = "`[out channel, window…, in channel]`"
    options = table(
        Option("stride", _STEPS, 1, "the step between positions: one number, or one for each axis"),
        Option("pad", one_or_list(INDEX) | choice("same"), 0, "zeros on each side; `same` keeps ⌈n/stride⌉"),
        Option("dilation", _STEPS, 1, "the step between the field's units"),
        Option("shared", FLAG, True, "`false` gives each position its own weights"),
    )

    @property
    def shared(self) -> bool:
        return bool(self.option("shared"))

    def target_shape(self, declared: Sequence[int | None]) -> Sequence[int | None]:
        return (*self.positions, *declared[len(self.size) :])

    def index_map(self, target: Side) -> IndexMap:
        moves = math.prod(self.positions) > 1
        channels = target.shape[len(self.size) * moves :]
        positions, offsets, under = self.slide(target, channels)
        outward, inward = counter(math.prod(channels)), counter(math.prod(self.channels))
        weight = (*positions * (not self.shared), outward, *offsets, inward)
        return IndexMap(target=(*positions * moves, outward), source=(*under, inward), weight=weight)

    def caption(self) -> list[str]:
        steps = {"stride": self.stride, "dilation": self.dilation}
        lines = [
            f"{name} {_by(sizes[:1] if len({*sizes}) == 1 else sizes)}"
            for name, sizes in steps.items()
            if max(sizes) > 1
        ]
        return [
            f"window {_by(self.size)}",
            *lines,
            *["padded"] * bool(self.option("pad")),
            *["not shared"] * (not self.shared),
        ]


class Pool(Sliding):
    example = "pool(2, 2)"
    help = "the mean or maximum of a field, for each channel; `pool(all)` spans every position"
    layout = "one for each channel"
    init = ("constant", 1.0)
    options = table(
        Option("by", choice("mean", "max"), "mean", "how a field becomes one value"),
        Option("stride", _STEPS, None, "the step between positions; the field's size unless told"),
        Option("gain", FLAG, False, "adds a weight for each channel, starting at 1"),
    )

    @classmethod
    def read_arguments(cls, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        return args if same(args, ["all"]) else super().read_arguments(args)

    @classmethod
    def has_weights(cls, call: Call) -> bool:
        return bool(call.kwargs.get("gain"))

    def target_shape(self, declared: Sequence[int | None]) -> Shape:
        return (*self.positions, *self.channels)

    def index_map(self, target: Side) -> IndexMap:
        positions, _, under = self.slide(target, self.channels)
        channel = counter(math.prod(self.channels))
        to = (*positions * (math.prod(self.positions) > 1), channel)
        return IndexMap(target=to, source=(*under, channel), weight=(channel,), reduce=self.option("by"))

    def caption(self) -> list[str]:
        if self.args == ("all",):
            return [f"{self.option('by')} pool", "over all"]
        return [
            f"{self.option('by')} pool {_by(self.size)}",
            *[f"stride {_by(self.stride)}"] * (self.stride != self.size),
        ]


def _by(sizes: Shape) -> str:
    return " × ".join(map(str, sizes))
