"""A formula's value at one point of a nest: arithmetic, addresses, and loads and stores of whole vectors."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from netdsl.backends.native.arithmetic import Arithmetic
from netdsl.backends.native.memory import LINE, Place, integer_bytes
from netdsl.backends.native.vectors import Orientation
from netdsl.backends.native.writer import Val, constants, number, suffix, vector_type
from netdsl.formula import Expr
from netdsl.ir import Buffer, affine, axes_of, extent

Coordinate = tuple[Val | None, int]  # a loop's counter, if any, plus a constant
Coordinates = dict[Expr, Coordinate]
MEMORY = Val("%memory", "ptr")


@dataclass(frozen=True)
class Point:
    """A value for each axis. The `lane` axis takes `valid` consecutive ones, in a vector of `width`."""

    at: Coordinates
    lane: Expr | None = None
    width: int = 1
    valid: int = 1

    def moved(self, index: Expr, by: int) -> Point:
        counter, offset = self.at[index]
        return replace(self, at=self.at | {index: (counter, offset + by)})

    def scalar(self, lane: int) -> Point:
        return Point(self.moved(self.lane, lane).at) if self.lane else self

    def key(self, expr: Expr) -> Hashable:
        """The same for two points where the formula has the same value."""
        axes = axes_of(expr)
        return expr, *(self.at[i] for i in axes), *((self.lane, self.width, self.valid) if self.lane in axes else ())


class Values(Arithmetic):
    def __init__(
        self,
        module: dict[str, str],
        real_bytes: int,
        orientation: Orientation,
        places: dict[Buffer, Place],
        owners: dict[Buffer, Expr],  # for a buffer with copies, the axis that picks one
    ) -> None:
        super().__init__(module, "float" if real_bytes == 4 else "double")
        self.real_bytes, self.orientation, self.places, self.owners = real_bytes, orientation, places, owners
        self.known: dict[Hashable, Val] = {}  # what the code so far has computed and may use again
        self.lanes: dict[Hashable, tuple[Val, int]] = {}  # elements whose latest value is in a lane of a register
        self.pointers = {
            buffer: self.let(f"load ptr, {self.offset(MEMORY, 'i8', places[buffer].offset)}", "ptr")
            for buffer in places
            if buffer.external
        }

    def start(self, buffer: Buffer, point: Point) -> Val:
        if buffer not in self.known:
            place = self.places[buffer]
            pointer = self.pointers.get(buffer) or self.offset(MEMORY, "i8", place.offset)
            if buffer in self.owners and (copy := point.at[self.owners[buffer]][0]):
                pointer = self.offset(pointer, "i8", self.binary("mul nsw", copy, number(place.pitch, "i64")))
            self.known[buffer] = pointer
        return self.known[buffer]

    def tag(self, buffer: Buffer) -> str:
        """Each place in memory is a type of its own, which tells LLVM that no two overlap."""
        n = self.places[buffer].offset // LINE * 2
        self.module[f"!{n}"] = f'!{n} = !{{!"b{n}", !0, i64 0}}\n!{n + 1} = !{{!{n}, !{n}, i64 0}}'
        return f", !tbaa !{n + 1}"

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget, at the end, the values computed within."""
        outer, self.known = self.known, dict(self.known)
        yield
        self.known = outer

    def element(self, buffer: Buffer) -> str:
        return f"i{8 * integer_bytes(buffer)}" if buffer.integer else self.real

    def value(self, expr: Expr, point: Point) -> Val:
        if expr.op == "const":
            return number(expr.value, "i32" if isinstance(expr.value, int) else self.real)
        key = point.key(expr)
        if key not in self.known:
            self.known[key] = self._computed(expr, point)
        return self.known[key]

    def _computed(self, expr: Expr, point: Point) -> Val:
        if expr.op == "load":
            if held := self.lanes.get(point.key(expr)):
                return self.shuffle(held[0], None, [held[1]])
            loaded = self._loaded(expr, point)
            return self.cast("sext", loaded, "i32") if loaded.element in ("i8", "i16") else loaded
        if expr.op == "axis":
            counter, offset = point.at[expr]
            first = self.converted(counter, "i32") if counter else number(0, "i32")
            if expr == point.lane:
                return self.binary("add", first, constants(range(offset, offset + point.width), "i32"))
            return self.binary("add", first, number(offset, "i32"))
        if expr.op == "surrogate":
            return self.value(expr.args[0], point)
        if expr.op == "pow" and expr.args[1].op == "const" and expr.args[1].value in range(-16, 17):
            return self.power(self.value(expr.args[0], point), int(expr.args[1].value))
        return self.operation(expr.op, *(self.value(arg, point) for arg in expr.args))

    def _loaded(self, load: Expr, point: Point) -> Val:
        buffer = load.value
        element, tag = self.element(buffer), self.tag(buffer)
        if point.lane not in axes_of(load):
            return self.let(f"load {'volatile ' * buffer.volatile}{element}, {self.address(load, point)}{tag}", element)
        assert point.lane
        if self.orientation.is_listed(load, point.lane):  # on many processors this is quicker than a gather
            vector = number(0, element, point.width)
            for lane in range(point.valid):
                one = self._loaded(load, point.scalar(lane))
                vector = self.let(f"insertelement {vector}, {one}, i32 {lane}", element, point.width)
            return vector
        if self.orientation.is_contiguous(load, point.lane):
            pointer = self.address(load, point)
            if point.valid == point.width or not buffer.external:
                kind = vector_type(element, point.width)
                return self.let(f"load {kind}, {pointer}, align 4{tag}", element, point.width)
            function = f"llvm.masked.load.{suffix(element, point.width)}.p0"
        else:
            pointer = self._addresses(load, point)
            function = f"llvm.masked.gather.{suffix(element, point.width)}.v{point.width}p0"
        args = [pointer, self.mask(point), number(0, element, point.width)]
        return self.call(function, args, element, point.width, tag)

    def store(self, out: Expr, point: Point, value: Val) -> None:
        buffer = out.value
        tag, kind = self.tag(buffer), suffix(value.element, value.width)
        if point.lane and not self.orientation.is_contiguous(out, point.lane):
            args = [value, self._addresses(out, point), self.mask(point)]
            self.call(f"llvm.masked.scatter.{kind}.v{point.width}p0", args, tag=tag)
        elif point.valid == point.width or (point.lane and self._is_padded(out, point.lane)):
            self.do(f"store {value}, {self.address(out, point)}, align 4{tag}")
        elif self.orientation.lanes * self.real_bytes == LINE:  # only AVX-512 has a quick masked store
            self.call(f"llvm.masked.store.{kind}.p0", [value, self.address(out, point), self.mask(point)], tag=tag)
        else:
            self.do(f"store {self.shuffle(value, None, range(point.valid))}, {self.address(out, point)}, align 4{tag}")

    def _is_padded(self, out: Expr, lane: Expr) -> bool:
        inner = self.orientation.inner(out.value)
        return not out.value.external and out.args[inner] == lane and out.value.shape[inner] == extent(lane)

    def mask(self, point: Point) -> Val:
        return constants([int(lane < point.valid) for lane in range(point.width)], "i1")

    def address(self, load: Expr, point: Point) -> Val:
        """Of the first lane. Neighbouring points share all of it but a constant."""
        buffer, constant = load.value, 0
        terms: dict[Val, int] = {}
        for index, stride in zip(load.args, self.places[buffer].strides, strict=True):
            factors, offset = affine(index)
            constant += offset * stride
            for term, factor in factors.items():
                variable, offset = point.at[term] if term.op == "axis" else (self.value(term, point), 0)
                constant += offset * factor * stride
                if variable:
                    terms[variable] = terms.get(variable, 0) + factor * stride
        pointer, element = self.start(buffer, point), self.element(buffer)
        for variable, factor in terms.items():
            key = (pointer, variable, factor)
            if key not in self.known:
                step = self.binary("mul nsw", self.converted(variable, "i64"), number(factor, "i64"))
                self.known[key] = self.offset(pointer, element, step)
            pointer = self.known[key]
        return self.offset(pointer, element, constant)

    def _addresses(self, load: Expr, point: Point) -> Val:
        total = number(0, "i64", point.width)
        for index, stride in zip(load.args, self.places[load.value].strides, strict=True):
            position = self.converted(self.value(index, point), "i64")
            total = self.binary("add", total, self.binary("mul", position, number(stride, "i64")))
        return self.offset(self.start(load.value, point), self.element(load.value), total)
