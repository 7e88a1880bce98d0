"""From LLVM IR to an object file."""

from __future__ import annotations

from functools import partial
from typing import Any

import llvmlite.binding as llvm

from netdsl.backends.native.target import WEBASSEMBLY, Target
from netdsl.interruptible import call_interruptibly

SMALL = 1000  # lines of LLVM IR
LINES_PER_SECOND = 40_000


def assemble(text: str, target: Target) -> bytes:
    return call_interruptibly(partial(_object_file, text, target), text.count("\n") / LINES_PER_SECOND)


def _object_file(text: str, target: Target) -> bytes:
    if target == WEBASSEMBLY:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    use = {"reloc": "static", "codemodel": "default"} if target == WEBASSEMBLY else {"jit": True}
    machine = llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, opt=1, **use)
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
