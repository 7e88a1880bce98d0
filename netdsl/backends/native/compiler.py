"""From a program to code that can be called, through a cache in memory and one on disk."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import json
import os
import sys
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from netdsl.backends.native.memory import Place
from netdsl.backends.native.target import Target
from netdsl.errors import Error
from netdsl.files import cache_folder, write_atomically
from netdsl.ir import Program

KEPT_IN_MEMORY, KEPT_ON_DISK = 128, 2000


@dataclass(frozen=True)
class Code:
    run: Any
    serve: Any  # None unless some nest is shared among threads
    places: list[Place]
    size: int
    library: Any  # the machine code is freed with these two
    linker: Any


_lock = threading.RLock()
_loaded: dict[str, Code] = {}
if hasattr(os, "register_at_fork"):  # a child must not inherit a build that is half done
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def compiled(program: Program, real_bytes: int, target: Target) -> Code:
    key = hashlib.sha256(f"{_generator_version()} {target} {real_bytes} {program.text}".encode()).hexdigest()
    with _lock:
        code = _loaded.pop(key, None) or _link(_cached(key) or _store(key, build(program, real_bytes, target)))
        _loaded[key] = code
        if len(_loaded) > KEPT_IN_MEMORY:
            del _loaded[next(iter(_loaded))]
        return code


def build(program: Program, real_bytes: int, target: Target) -> bytes:
    """A line of JSON that describes the memory, and then an object file."""
    from netdsl.backends.native.assembler import assemble
    from netdsl.backends.native.codegen import Generator

    source = Generator(program, real_bytes, target).module()
    description = json.dumps([source.places, source.size, source.threaded]).encode()
    return description + b"\n" + assemble(source.text, target)


def _link(content: bytes) -> Code:
    description, _, image = content.partition(b"\n")
    places, size, threaded = json.loads(description)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # A linker never forgets a library, so each has its own. LLVM's older one, RuntimeDyld, aborts on Apple Silicon
    # when sections land far apart, but it is the only one that llvmlite supports on Windows.
    linker = llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32")
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process().export_symbol("run")
    library = (builder.export_symbol("serve") if threaded else builder).link(linker, "kernel")
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library["run"])
    serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(library["serve"]) if threaded else None
    places = [Place(offset, tuple(strides), *rest) for offset, strides, *rest in places]
    return Code(run, serve, places, size, library, linker)


@cache
def _generator_version() -> str:
    """Changes whenever the code that would be generated might."""
    package = Path(__file__).parents[2]
    files = sorted([*package.glob("backends/native/*.py"), *package.glob("ir/*.py"), *package.glob("formula/*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest() + str(llvm.llvm_version_info)


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _cached(key: str) -> bytes | None:
    with contextlib.suppress(OSError):
        stored = (cache_folder() / "code" / key).read_bytes()
        if stored[:32] == _checksum(key, stored[32:]):
            return stored[32:]
    return None


def _store(key: str, content: bytes) -> bytes:
    with contextlib.suppress(OSError, Error):  # a cache that cannot be written only costs time
        folder = cache_folder() / "code"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if len(entries := list(folder.iterdir())) > KEPT_ON_DISK:
            for old in sorted(entries, key=os.path.getmtime)[: KEPT_ON_DISK // 2]:
                old.unlink()
        write_atomically(folder / key, _checksum(key, content) + content)
    return content
