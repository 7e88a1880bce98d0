"""A whole program as an LLVM module with one entry point, `run(memory)`."""

from __future__ import annotations

from dataclasses import dataclass

from netdsl.backends.native.loops import NestWriter
from netdsl.backends.native.memory import CALLBACK, COUNTERS, Place, laid_out
from netdsl.backends.native.nests import Nest, Repeat, Schedule, calls_back, fused, nests
from netdsl.backends.native.packing import with_packs
from netdsl.backends.native.target import Target
from netdsl.backends.native.threads import thread_functions
from netdsl.backends.native.tiling import LARGE, separates, tiled
from netdsl.backends.native.values import MEMORY, Coordinate, Point, Values
from netdsl.backends.native.vectors import Orientation
from netdsl.backends.native.writer import Val, number
from netdsl.formula import Expr
from netdsl.ir import Buffer, Program, extent, loads

LONGEST = 60  # nests and loops in a row, in one function

# Arithmetic on denormal numbers is very slow on x86, and decaying optimiser state soon reaches them.
_X86_MODE = """
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
define internal void @restore_mode(i32 %mode) #0 {
  %slot = alloca i32
  store i32 %mode, ptr %slot
  call void @llvm.x86.sse.ldmxcsr(ptr %slot)
  ret void
}
define internal i32 @flush_denormals() #0 {
  %slot = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %slot)
  %mode = load i32, ptr %slot
  %flushing = or i32 %mode, 32832
  call void @restore_mode(i32 %flushing)
  ret i32 %mode
}"""
_OTHER_MODE = """
define internal void @restore_mode(i32 %mode) #0 { ret void }
define internal i32 @flush_denormals() #0 { ret i32 0 }"""


@dataclass
class Source:
    text: str
    places: list[Place]  # of the program's buffers
    size: int
    threaded: bool


def generate(program: Program, real_bytes: int, target: Target) -> Source:
    return _Module(program, real_bytes, target).source()


class _Module:
    def __init__(self, program: Program, real_bytes: int, target: Target) -> None:
        self.program, self.real_bytes, self.target = program, real_bytes, target
        self.orientation = Orientation(target.vector_bytes // real_bytes)
        schedule = fused(program.body)
        self.orientation.settle(list(nests(schedule)))
        self.schedule = with_packs(schedule, self.orientation)
        self.nests = list(nests(self.schedule))
        costs = {nest: self.orientation.best(nest).cost for nest in self.nests}
        self.cost = sum(cost * nest.trips for nest, cost in costs.items())
        # Threads pay when large nests are most of the work, and it is much longer than starting them.
        shared = sum(cost * nest.trips for nest, cost in costs.items() if cost > LARGE)
        self.has_threads = shared > max(0.75 * self.cost, 100 * LARGE)
        buffers = dict.fromkeys([*program.buffers, *(load.value for nest in self.nests for load in nest.accesses())])
        self.stored = {buffer for buffer in buffers if not buffer.scratch} | set(_steering(self.schedule))
        self.stored.update(buffer for nest in self.nests for buffer in nest.fetched())
        self.places, self.size = laid_out(buffers, self.orientation, real_bytes)
        self.functions: dict[str, str] = {}
        self.tasks = 0

    def source(self) -> Source:
        code = self._function()
        self.mode = code.let("call i32 @flush_denormals()", "i32")
        self._block(code, self.schedule, {})
        code.do(f"call void @restore_mode({self.mode})\nret void")
        code.define("run", "void {}(ptr align 64 %memory)")
        widths = " ".join(f'"{kind}-vector-width"="{self.target.vector_bytes * 8}"' for kind in ("prefer", "min-legal"))
        parts = [
            f'target triple = "{self.target.triple}"',
            *self.functions.values(),
            _X86_MODE if self.target.is_x86 else _OTHER_MODE,
            thread_functions(self.target) if self.tasks else "",
            f'attributes #0 = {{ nounwind "no-builtins" {widths} }}',
            '!0 = !{!"memory"}',
        ]
        places = [self.places[buffer] for buffer in self.program.buffers]
        return Source("\n".join(parts), places, self.size, self.tasks > 0)

    def _function(self) -> Values:
        return Values(self.functions, "float" if self.real_bytes == 4 else "double", self.orientation, self.places)

    def _block(self, code: Values, schedule: Schedule, at: dict[Expr, Coordinate]) -> None:
        if len(schedule) > LONGEST and not calls_back(schedule):
            size = max(LONGEST, len(schedule) // LONGEST + 1)
            for first in range(0, len(schedule), size):
                self._apart(code, schedule[first : first + size], at)
            return
        for item in schedule:
            if isinstance(item, Nest):
                self._nest(code, item, at)
            elif isinstance(item, Repeat):
                self._repeat(code, item, at)
            else:
                code.do(f"call void @restore_mode({self.mode})")
                callback = code.let(f"load ptr, {code.offset(MEMORY, 'i8', CALLBACK)}", "ptr")
                failed = code.let(f"call i32 {callback.text}(i32 {self.program.callbacks.index(item)})", "i32")
                with code.when(code.converted(failed, "i1")):
                    code.do("ret void")
                code.let("call i32 @flush_denormals()", "i32")

    def _apart(self, code: Values, schedule: Schedule, at: dict[Expr, Coordinate]) -> None:
        """In a function of its own, since LLVM's time grows faster than a function's length."""
        inner, counters = self._function(), [Val(f"%i{n}", "i64") for n in range(len(at))]
        self._block(inner, schedule, {index: (counter, 0) for index, counter in zip(at, counters, strict=True)})
        inner.do("ret void")
        name = f"part{len(self.functions)}"
        inner.define(name, f"internal void {{}}({', '.join(map(str, [MEMORY, *counters]))}) noinline")
        code.call(name, [MEMORY, *(counter for counter, _ in at.values() if counter)])

    def _repeat(self, code: Values, repeat: Repeat, at: dict[Expr, Coordinate]) -> None:
        def count() -> Val:
            if not (limit := repeat.axis.value.limit):
                return number(extent(repeat.axis), "i64")
            with code.scope():
                return code.converted(code.value(limit, Point(at)), "i64")

        def turn(counter: Val, _: list[Val]) -> list[Val]:
            if repeat.reverse:
                counter = code.binary("sub", code.binary("sub", count(), number(1, "i64")), counter)
            self._block(code, repeat.body, at | {repeat.axis: (counter, 0)})
            return []

        code.loop(number(0, "i64"), count, 1, [], turn)

    def _nest(self, code: Values, nest: Nest, at: dict[Expr, Coordinate]) -> None:
        tiling = tiled(nest, self.orientation, self.target.registers, self.real_bytes, self.cost)
        writer = NestWriter(code, nest, tiling, self.stored)
        divisible = [i for i in tiling.order if separates(nest, i) and extent(i) >= 2 * writer.step(i)]
        if tiling.lanes.cost < LARGE / 10 or not self.has_threads or not divisible:
            writer.write(at)
            return
        task, inner = self._function(), {}
        for slot, (index, (counter, _)) in enumerate(at.items()):
            code.do(f"store {counter}, {code.offset(MEMORY, 'i8', COUNTERS + 8 * slot)}")
            inner[index] = task.let(f"load i64, {task.offset(MEMORY, 'i8', COUNTERS + 8 * slot)}", "i64"), 0
        share = divisible[0], Val("%part", "i64"), Val("%parts", "i64")
        NestWriter(task, nest, tiling, self.stored).write(dict(inner), share)
        task.do("ret void")
        self.tasks += 1
        task.define(f"task{self.tasks}", "internal void {}(ptr align 64 %memory, i64 %part, i64 %parts)")
        code.do(f"call void @fork({MEMORY}, ptr @task{self.tasks})")


def _steering(schedule: Schedule) -> list[Buffer]:
    found = []
    for item in schedule:
        if isinstance(item, Repeat):
            limit = item.axis.value.limit
            found += [*(load.value for load in (loads(limit) if limit else ())), *_steering(item.body)]
    return found
