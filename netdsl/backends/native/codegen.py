"""A whole program as an LLVM module with one entry point, `run(memory)`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from netdsl.backends.native.forms import Form, form_of
from netdsl.backends.native.lifetimes import lifetimes, limit_buffers
from netdsl.backends.native.loops import NestWriter
from netdsl.backends.native.memory import CALLBACK, COUNTERS, Place, laid_out
from netdsl.backends.native.nests import Changes, Nest, Repeat, Schedule, calls_back, fused, nests, repeats
from netdsl.backends.native.packing import with_packs, with_steady_parts
from netdsl.backends.native.target import WEBASSEMBLY, Target
from netdsl.backends.native.threads import thread_functions
from netdsl.backends.native.tiling import LARGE, SECOND_CACHE, separates, tiled
from netdsl.backends.native.values import MEMORY, Coordinates, Point, Values
from netdsl.backends.native.vectors import Orientation
from netdsl.backends.native.writer import Val, number
from netdsl.formula import Expr
from netdsl.ir import Block, Buffer, Program, axis, extent

LONGEST = 60  # the most nests and loops in a row that one function holds
MANY_NESTS = 100  # in a program with fewer, the time to compile does not make up for a call to each
SENDING = 1  # the cost of moving one element from one core's cache to another's
# Axes that pick a copy of a buffer in a sharded loop. Each shard has its own copy of the sums that are added up
# afterwards, and each thread's part has its own copy of everything else.
SHARD, PART = axis(2), axis(2)
_PART, _PARTS, _ZERO = Val("%part", "i64"), Val("%parts", "i64"), number(0, "i64")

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
class LlvmModule:
    text: str
    places: list[Place]  # of the program's buffers
    size: int
    threaded: bool


Comments = Callable[[Block], Iterable[str]]  # the lines to write above the code of some fused statements


class Generator:
    """It fuses, orients, packs and lays out a program when it is made, and `module` then writes the code."""

    def __init__(self, program: Program, real_bytes: int, target: Target, comments: Comments = lambda _: ()) -> None:
        self.program, self.real_bytes, self.target, self.comments = program, real_bytes, target, comments
        schedule = with_steady_parts(fused(program.body))
        self.orientation = Orientation(target.vector_bytes // real_bytes, Changes(schedule))
        self.orientation.choose(list(nests(schedule)))
        self.schedule = with_packs(schedule, self.orientation)
        self.nests = list(nests(self.schedule))
        self.costs = costs = {nest: self.orientation.best(nest).cost for nest in self.nests}
        self.cost = sum(cost * nest.trips for nest, cost in costs.items())
        sharded = {repeat: split for repeat in repeats(self.schedule) if all(split := repeat.split_at_reduction())}
        divisible = {nest for parallel, _ in sharded.values() for nest in nests(parallel)}
        divisible |= {nest for nest, cost in costs.items() if cost > LARGE and _is_worth_threads(nest, real_bytes)}
        shared = sum(cost * nest.trips for nest, cost in costs.items() if nest in divisible)
        # Threads pay when what they can share is most of the work, and it is much longer than starting them.
        whole = self.cost + _cost_of_gathering(self.nests, divisible)
        self.has_threads = target != WEBASSEMBLY and shared > max(0.75 * whole, 100 * LARGE)
        self.sharded = sharded if self.has_threads else {}
        copies = dict.fromkeys([*program.buffers, *(load.value for nest in self.nests for load in nest.accesses())], 1)
        self.owners: dict[Buffer, Expr] = {}
        for repeat, (parallel, reduction) in self.sharded.items():
            reduced = {buffer for nest in nests(reduction) for buffer in nest.fetched()}
            for buffer in {buffer for nest in nests(parallel) for buffer in nest.written if not buffer.external}:
                copies[buffer], self.owners[buffer] = extent(repeat.axis), SHARD if buffer in reduced else PART
        self.stored = {buffer for buffer in copies if not buffer.scratch} | set(limit_buffers(self.schedule))
        self.stored.update(buffer for nest in self.nests for buffer in nest.fetched())
        self.places, self.size = laid_out(copies, self.owners, lifetimes(self.schedule), self.orientation, real_bytes)
        self.functions: dict[str, str] = {}
        self.tasks = 0
        # In a long program, nests that differ only in their buffers call one function, which is compiled once.
        self.forms = {nest: self._form(nest) for nest in self.nests if len(self.nests) > MANY_NESTS}
        self.uses = Counter(text for text, _ in self.forms.values())
        self.shared: dict[str, str] = {}  # the name of each form's function

    def module(self) -> LlvmModule:
        code = self._function()
        self.mode = code.let("call i32 @flush_denormals()", "i32")
        self._block(code, self.schedule, {})
        code.do(f"call void @restore_mode({self.mode})\nret void")
        code.define("run", "void {}(ptr align 64 %memory)" + ' "wasm-export-name"="run"' * (self.target == WEBASSEMBLY))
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
        return LlvmModule("\n".join(parts), places, self.size, self.tasks > 0)

    def _function(self) -> Values:
        return Values(self.functions, self.real_bytes, self.orientation, self.places, self.owners)

    def _block(self, code: Values, schedule: Schedule, at: Coordinates) -> None:
        if len(schedule) > LONGEST and not calls_back(schedule):
            size = max(LONGEST, len(schedule) // LONGEST + 1)
            for first in range(0, len(schedule), size):
                self._outlined(code, schedule[first : first + size], at)
            return
        for item in schedule:
            if isinstance(item, Nest):
                self._nest(code, item, at)
            elif isinstance(item, Repeat) and item in self.sharded:
                self._shards(code, item, at)
            elif isinstance(item, Repeat):
                self._repeat(code, item, item.body, at)
            else:
                code.do(f"call void @restore_mode({self.mode})")
                callback = code.let(f"load ptr, {code.offset(MEMORY, 'i8', CALLBACK)}", "ptr")
                failed = code.let(f"call i32 {callback.text}(i32 {self.program.callbacks.index(item)})", "i32")
                with code.when(code.converted(failed, "i1")):
                    code.do("ret void")
                code.let("call i32 @flush_denormals()", "i32")

    def _outlined(self, code: Values, schedule: Schedule, at: Coordinates) -> None:
        """Write the schedule as a function of its own, since LLVM's time grows faster than a function's length."""
        inner, counters = self._function(), [Val(f"%i{n}", "i64") for n in range(len(at))]
        self._block(inner, schedule, {index: (counter, 0) for index, counter in zip(at, counters, strict=True)})
        inner.do("ret void")
        name = f"part{len(self.functions)}"
        inner.define(name, f"internal void {{}}({', '.join(map(str, [MEMORY, *counters]))}) noinline")
        code.call(name, [MEMORY, *(counter for counter, _ in at.values() if counter)])

    def _repeat(
        self, code: Values, repeat: Repeat, body: Schedule, at: Coordinates, start: Val = _ZERO, step: Val | int = 1
    ) -> None:
        """Run the body for every `step`th turn of a loop, from `start`."""

        def count() -> Val:
            if not (limit := repeat.axis.value.limit):
                return number(extent(repeat.axis), "i64")
            with code.scope():
                return code.converted(code.value(limit, Point(at)), "i64")

        def turn(counter: Val, _: list[Val]) -> list[Val]:
            if repeat.reverse:
                counter = code.binary("sub", code.binary("sub", count(), number(1, "i64")), counter)
            axes = [repeat.axis, SHARD] if repeat in self.sharded else [repeat.axis]
            self._block(code, body, at | dict.fromkeys(axes, (counter, 0)))
            return []

        code.loop(start, count, step, [], turn)

    def _nest(self, code: Values, nest: Nest, at: Coordinates) -> None:
        for line in self.comments([*nest.statements]):
            code.do(f"; {line}")
        if (form := self.forms.get(nest)) and self.uses[form.text] > 1 and not self._may_fork(nest, at):
            self._call_shared(code, nest, form, at)
            return
        tiling = tiled(nest, self.orientation, self.target.registers, self.real_bytes, self.cost)
        writer = NestWriter(code, nest, tiling, self.stored)
        divisible = [i for i in tiling.order if separates(nest, i) and extent(i) >= 2 * writer.step(i)]
        if not (divisible and self._may_fork(nest, at)):
            writer.write(at)
            return
        with self._task(code, at) as (task, inner):
            NestWriter(task, nest, tiling, self.stored).write(inner, (divisible[0], _PART, _PARTS))

    def _may_fork(self, nest: Nest, at: Coordinates) -> bool:
        return self.has_threads and PART not in at and self.costs[nest] >= LARGE / 10

    def _form(self, nest: Nest) -> Form:
        """Its form, with all else that its code depends on: how each buffer is laid out, and which share a place."""
        text, buffers = form_of(nest)
        offsets = [self.places[buffer].offset for buffer in buffers]
        layouts = [(self.places[b].strides, self.orientation.inner(b), b in self.stored) for b in buffers]
        return Form(repr((text, layouts, [*map(offsets.index, offsets)], self.costs[nest])), buffers)

    def _call_shared(self, code: Values, nest: Nest, form: Form, at: Coordinates) -> None:
        """The function keeps the aliasing tags of its first nest, so its loads must never be moved into a caller."""
        if form.text not in self.shared:
            counters = [Val(f"%i{n}", "i64") for n in range(len(nest.bound))]
            inner = Values(self.functions, self.real_bytes, self.orientation, self.places, {})
            inner.pointers = {buffer: Val(f"%b{n}", "ptr") for n, buffer in enumerate(form.buffers)}
            tiling = tiled(nest, self.orientation, self.target.registers, self.real_bytes, self.cost)
            inside: Coordinates = {index: (counter, 0) for index, counter in zip(nest.bound, counters, strict=True)}
            NestWriter(inner, nest, tiling, self.stored).write(inside)
            inner.do("ret void")
            self.shared[form.text] = name = f"nest{len(self.shared)}"
            parameters = ", ".join(map(str, [MEMORY, *inner.pointers.values(), *counters]))
            inner.define(name, f"internal void {{}}({parameters}) noinline")
        with code.scope():
            pointers = [code.start(buffer, Point(at)) for buffer in form.buffers]
        code.call(self.shared[form.text], [MEMORY, *pointers, *(at[index][0] or _ZERO for index in nest.bound)])

    def _shards(self, code: Values, repeat: Repeat, at: Coordinates) -> None:
        """The threads split the loop's turns between them, and then the main thread adds up the results in order."""
        parallel, reduction = self.sharded[repeat]
        with self._task(code, at) as (task, inner):
            self._repeat(task, repeat, parallel, inner | {PART: (_PART, 0)}, _PART, _PARTS)
        self._repeat(code, repeat, reduction, at)

    @contextmanager
    def _task(self, code: Values, at: Coordinates) -> Iterator[tuple[Values, Coordinates]]:
        """A function that threads run a part each of, and the loops' counters as it sees them."""
        task, inner = self._function(), Coordinates()
        for slot, (index, (counter, _)) in enumerate(at.items()):
            code.do(f"store {counter}, {code.offset(MEMORY, 'i8', COUNTERS + 8 * slot)}")
            inner[index] = task.let(f"load i64, {task.offset(MEMORY, 'i8', COUNTERS + 8 * slot)}", "i64"), 0
        yield task, inner
        task.do("ret void")
        self.tasks += 1
        task.define(f"task{self.tasks}", f"internal void {{}}(ptr align 64 %memory, {_PART}, {_PARTS})")
        code.do(f"call void @fork({MEMORY}, ptr @task{self.tasks})")


def _cost_of_gathering(every: list[Nest], divisible: set[Nest]) -> float:
    """A sum that gives a single number is not split, so one core fetches all that the others have just written."""
    spread = {statement.buffer for nest in divisible for statement in nest.statements}
    return sum(
        SENDING * max(math.prod(map(extent, nest.summed(s))) for s in nest.statements) * nest.trips
        for nest in every
        if nest not in divisible
        and all(extent(index) == 1 for index in nest.axes)
        and not spread.isdisjoint(nest.fetched())
    )


def _is_worth_threads(nest: Nest, real_bytes: int) -> bool:
    """With no sum, an element costs less to compute than to send between cores, unless no one core's cache holds it."""
    return any(nest.summed(s) or s.buffer.size * real_bytes > SECOND_CACHE for s in nest.statements)
