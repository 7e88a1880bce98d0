"""From LLVM IR to an object file. It imports nothing of netdsl, so that it also starts quickly as a script."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

import llvmlite.binding as llvm

SMALL, LARGE = 1000, 25_000  # lines of LLVM IR; a large module takes over half a second


def assemble(text: str, triple: str, cpu: str, features: str) -> bytes:
    """LLVM cannot be interrupted, so a large module goes to a child process, which Ctrl-C can end."""
    if text.count("\n") > LARGE and sys.executable and not hasattr(sys, "frozen"):
        command = [sys.executable, "-P", __file__, triple, cpu, features]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        with suppress(OSError, subprocess.CalledProcessError):  # then it is done here, where any fault will show
            return subprocess.run(command, input=text.encode(), env=environment, capture_output=True, check=True).stdout
    return _object_file(text, triple, cpu, features)


def _object_file(text: str, triple: str, cpu: str, features: str) -> bytes:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=1, jit=True)
    # The global context would keep every module's constants and types for ever.
    with machine, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.data_layout = str(machine.target_data)
        module.verify()
        _optimise(module, machine, thoroughly=text.count("\n") < SMALL)
        return bytes(machine.emit_object(module))


def _optimise(module: Any, machine: Any, thoroughly: bool) -> None:
    """The code is already tiled and vectorised, and LLVM's full pipeline would double the time to compile it.

    Only tiny networks gain from that pipeline, which keeps their weights in registers.
    """
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    if thoroughly:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_dead_code_elimination_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
    passes.run(module, builder)
    # In llvmlite 0.50, closing a pass manager frees nothing, since an empty `_dispose` hides this one.
    llvm.newpassmanagers.NewPassManager._dispose(passes)
    passes.detach()


if __name__ == "__main__":
    sys.stdout.buffer.write(_object_file(sys.stdin.buffer.read().decode(), *sys.argv[1:]))
