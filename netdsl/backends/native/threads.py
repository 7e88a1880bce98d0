"""Fork and join inside a kernel. Large nests are cut into parts, which waiting threads claim.

Each element is computed by one thread in one order, so results do not depend on the number of threads. The main thread
takes any part that nobody has claimed, so it never waits for a helper that has not started.
"""

from __future__ import annotations

from netdsl.backends.native.memory import CLAIMS, FINISHED, GENERATION, LINE, PARTS, TASK
from netdsl.backends.native.target import Target


def thread_functions(target: Target) -> str:
    """`fork(memory, task)` runs all the parts of a task; `serve(memory, number)` helps until the generation is −1."""
    pause = "call void @llvm.x86.sse2.pause()" if target.is_x86 else ""
    give_way = "SwitchToThread" if "windows" in target.triple else "sched_yield"
    slots = {"generation": GENERATION, "parts": PARTS, "task": TASK, "finished": FINISHED, "claims": CLAIMS}
    addresses = "\n".join(f"%{name}.at = getelementptr i8, ptr %memory, i64 {at}" for name, at in slots.items())
    return f"""
declare i32 @{give_way}()
{"declare void @llvm.x86.sse2.pause()" if pause else ""}
define internal i64 @wait(ptr %at, i64 %old) #0 {{
entry:
  br label %test
test:
  %spins = phi i64 [0, %entry], [%more, %spin], [0, %rest]
  %now = load atomic i64, ptr %at acquire, align 8
  %same = icmp eq i64 %now, %old
  br i1 %same, label %spin, label %end
spin:
  {pause}
  %more = add i64 %spins, 1
  %long = icmp sgt i64 %more, 1000
  br i1 %long, label %rest, label %test
rest:
  call i32 @{give_way}()
  br label %test
end:
  ret i64 %now
}}
define internal void @work(ptr %memory, i64 %first, i64 %generation) noinline #0 {{
entry:
  {addresses}
  %parts = load i64, ptr %parts.at
  %previous = sub i64 %generation, 1
  br label %claim
claim:
  %turn = phi i64 [0, %entry], [%more, %next]
  %sum = add i64 %first, %turn
  %part = urem i64 %sum, %parts
  %claim.at = getelementptr [{LINE} x i8], ptr %claims.at, i64 %part
  %result = cmpxchg ptr %claim.at, i64 %previous, i64 %generation acq_rel acquire
  %mine = extractvalue {{i64, i1}} %result, 1
  br i1 %mine, label %run, label %next
run:
  %task = load ptr, ptr %task.at
  call void %task(ptr %memory, i64 %part, i64 %parts)
  atomicrmw add ptr %finished.at, i64 1 release
  br label %next
next:
  %more = add i64 %turn, 1
  %again = icmp slt i64 %more, %parts
  br i1 %again, label %claim, label %end
end:
  ret void
}}
define internal void @fork(ptr %memory, ptr %task) noinline #0 {{
entry:
  {addresses}
  %parts = load i64, ptr %parts.at
  store ptr %task, ptr %task.at
  store atomic i64 0, ptr %finished.at monotonic, align 8
  %before = atomicrmw add ptr %generation.at, i64 1 release
  %generation = add i64 %before, 1
  call void @work(ptr %memory, i64 0, i64 %generation)
  br label %join
join:
  %seen = phi i64 [0, %entry], [%finished, %join]
  %finished = call i64 @wait(ptr %finished.at, i64 %seen)
  %all = icmp eq i64 %finished, %parts
  br i1 %all, label %end, label %join
end:
  ret void
}}
define void @serve(ptr %memory, i64 %number) #0 {{
entry:
  {addresses}
  %mode = call i32 @flush_denormals()
  br label %idle
idle:
  %seen = phi i64 [0, %entry], [%generation, %help]
  %generation = call i64 @wait(ptr %generation.at, i64 %seen)
  %over = icmp slt i64 %generation, 0
  br i1 %over, label %end, label %help
help:
  call void @work(ptr %memory, i64 %number, i64 %generation)
  br label %idle
end:
  call void @restore_mode(i32 %mode)
  ret void
}}
"""
