"""A model file, rewritten every few seconds of training, from which a killed run goes on exactly."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from netdsl import files, formats
from netdsl.data import Examples
from netdsl.data.splitting.rule import SplitRule
from netdsl.errors import Error
from netdsl.formats import model_file
from netdsl.graph.steps import Data, Step
from netdsl.model import saving
from netdsl.model.state import ModelState


class Checkpoint:
    """A digest of the starting model, its statements and its data tells this run's checkpoint from any other."""

    def __init__(self, path: files.PathLike, state: ModelState, steps: list[Step]) -> None:
        self.path, self._state = Path(path), state
        start = saving.store(state, Path())
        start.network.steps = [step for step in steps if not isinstance(step, Data)]
        self._digest = hashlib.sha256()
        arrays: dict[str, Any] = {}
        self._digest.update(start.network.to_spec(arrays).encode())
        self._absorb(*arrays.values(), *start.values.values())
        self._saved = formats.read(self.path) if self.path.exists() else None
        if self._saved and not isinstance(self._saved.record.get("checkpoint"), dict):
            raise Error(f"`{self.path}` exists, and is not a checkpoint", help="give the checkpoint a name of its own")

    def note(self, *parts: Examples | None) -> None:
        """Take in the data that training is about to use."""
        for part in filter(None, parts):
            self._absorb(part.inputs, part.targets, part.lengths, part.ranks)

    def is_past(self, index: int) -> bool:
        """Whether the saved run had finished this statement. At the one that it was in, the model takes its state."""
        if self._saved is None:
            return False
        mark = self._saved.record["checkpoint"]
        if mark.get("statement") != index:
            return True
        if mark.get("job") != self._digest.hexdigest():
            raise self._foreign()
        self._saved.network.steps = self._state.structure.steps
        self._state.rebuild(self._saved.network, self._saved.values)
        saving.recall(self._state, self._saved)
        self._saved = None
        return False

    def has_learnt_validation(self) -> bool:
        """Whether a finished statement that cross-validated went on to learn the validation part."""
        assert self._saved is not None
        rule = SplitRule.among(self._saved.network.columns)
        return rule is None or rule.validation_learnt

    def write(self, index: int) -> None:
        stored = saving.store(self._state, self.path.parent)
        stored.record["checkpoint"] = {"statement": index, "job": self._digest.hexdigest()}
        files.write_atomically(self.path, model_file.render(stored))

    def confirm(self) -> None:
        """After the last statement: a saved run that none of them took up was some other run."""
        if self._saved is not None:
            raise self._foreign()

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def _absorb(self, *arrays: Any) -> None:
        for array in arrays:
            if array is not None:
                self._digest.update(np.ascontiguousarray(array).data)

    def _foreign(self) -> Error:
        return Error(
            f"the checkpoint `{self.path}` is from a run with another network, seed, data or options",
            help="repeat that run as it was, or delete the checkpoint to start afresh",
        )
