"""Long calls into LLVM, LAPACK or NumPy. They cannot hear Ctrl-C, so they are made in a child process."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from tempfile import TemporaryFile
from types import SimpleNamespace
from typing import Any, TypeVar

Result = TypeVar("Result")
LONG = 0.7  # seconds; a child takes about a third of that to start
PIECE = 1 << 23  # bytes
_CHILD = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer, protocol=5)"


def call_interruptibly(
    call: Callable[[], Result], seconds: float, is_cancelled: Callable[[], Any] = lambda: False
) -> Result:
    """The result of a call that can be pickled and has no side effects. `seconds` is a guess at its time.

    Only the main thread hears Ctrl-C, so a caller on another passes `is_cancelled`.
    """
    if seconds > LONG and sys.executable and not hasattr(sys, "frozen"):
        # If the child fails, the call is made here, where any fault in it will show.
        with suppress(OSError, pickle.UnpicklingError), TemporaryFile() as question, TemporaryFile() as answer:
            pickle.dump(call, SimpleNamespace(write=partial(_write, question, is_cancelled)), protocol=5)
            question.seek(0)
            if _run_child(question, answer, is_cancelled) == 0:
                answer.seek(0)
                result: Result = pickle.load(answer)
                return result
    return call()


def _write(file: Any, is_cancelled: Callable[[], Any], content: Any) -> None:
    """In pieces, since a large matrix can itself take seconds to write."""
    raw = pickle.PickleBuffer(content).raw()
    for start in range(0, len(raw), PIECE):
        if is_cancelled():
            raise KeyboardInterrupt
        file.write(raw[start : start + PIECE])


def _run_child(question: Any, answer: Any, is_cancelled: Callable[[], Any]) -> int:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-c", _CHILD]
    # In a session of its own, the terminal's Ctrl-C reaches only this process, which then ends the child.
    child = subprocess.Popen(
        command, stdin=question, stdout=answer, stderr=subprocess.DEVNULL, env=environment, start_new_session=True
    )
    try:
        while not is_cancelled():
            with suppress(subprocess.TimeoutExpired):
                return child.wait(0.05)
        raise KeyboardInterrupt
    finally:
        child.kill()
        child.wait()
