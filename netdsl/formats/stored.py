"""What any network file holds, once read."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netdsl.graph.steps import Data

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from netdsl.graph import Network


@dataclass
class Stored:
    """A network and, from a model file, the rest of a model."""

    network: Network
    values: dict[str, NDArray[Any]] = field(default_factory=dict)  # by `Tensor.key`
    memory: dict[str, NDArray[Any]] = field(default_factory=dict)  # what training needs to go on exactly
    record: dict[str, Any] = field(default_factory=dict)  # how training went: plain values and arrays, nested
    path: Path | None = None

    @property
    def is_model_file(self) -> bool:
        return bool(self.record)

    def weighted(self) -> Network:
        return self.network.with_values(self.values) if self.values else self.network

    @property
    def files(self) -> list[Path]:
        """The file itself, and the weights and tables that it names."""
        found = [self.path, *self.network.files] if self.path else []
        for step in self.network.steps:
            if isinstance(step, Data):
                found += map(step.folder.named, step.tables)
        return found


def from_version_1(spec: str, was_trained: bool = False) -> str:
    """It had `learnt=`, a few fingerprints of rows, where version 2 has the rule that splits a table.

    Its own split cannot be made again, so it gets the rule under which any row may have been learned.
    """
    spec, has_learnt = re.subn(r'learnt="[0-9a-f]*",\s*|[:,]\s*learnt="[0-9a-f]*"(?!,)', "", spec)
    was_split = (was_trained or has_learnt) and re.search(r"(?m)^column ", spec)
    return f"{spec}\ncolumn part: role=split\n" if was_split else spec
