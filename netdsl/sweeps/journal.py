"""The results file: a line of JSON for each run, added as it ends."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any

from netdsl import files
from netdsl.errors import Error

_START = b'{"run": "'


class Journal:
    """With no path it only remembers."""

    def __init__(self, path: files.PathLike | None) -> None:
        self.path, self._file = path, None
        self.runs: dict[str, dict[str, Any]] = {}
        if path is None:
            return
        content = files.read_bytes(path) if os.path.isfile(path) else b""
        lines = content.removeprefix(b"\xef\xbb\xbf").splitlines()
        if not all(_START.startswith(line[: len(_START)]) for line in lines):
            raise Error(f"`{path}` is not the results file of a sweep", help="choose another name for the results")
        for line in lines:
            with suppress(ValueError, KeyError):  # a line that a crash cut short
                if (run := json.loads(line))["status"] != "failed":  # what caused a failure may have been put right
                    self.runs[run.pop("run")] = run
        try:
            self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        except OSError as fault:
            raise self._fault(fault) from None
        self._gap = b"\n" if content and not content.endswith(b"\n") else b""

    def add(self, key: str, run: dict[str, Any]) -> None:
        self.runs[key] = run
        if self._file:
            try:
                self._file.write(self._gap + json.dumps({"run": key} | run, default=str).encode() + b"\n")
            except OSError as fault:
                raise self._fault(fault) from None
            self._gap = b""
            with suppress(OSError):  # not every kind of file can be synchronised
                os.fsync(self._file.fileno())

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _fault(self, fault: OSError) -> Error:
        return Error(
            f"cannot write `{self.path}`: {fault.strerror}", help="choose a folder that is writable and has room"
        )
