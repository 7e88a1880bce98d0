"""Every unit's value for one input, from the reference engine."""

from __future__ import annotations

from typing import Any

import numpy as np

from netdsl import data, runtime
from netdsl.drawing.subject import Array, Subject
from netdsl.errors import Error
from netdsl.graph import arguments


def activations(subject: Subject, row: Any) -> dict[str, Array]:
    """`row` is text as in a `data` block, or an array. A sequence gives the values at its last step."""
    wiring = subject.wiring
    if subject.network.unsized:
        raise Error("the network's sizes are open, so it has no activations", help="train it, or write the sizes")
    if isinstance(row, str):
        examples = data.from_rows([arguments.row(row)], data.Encoding.of(subject.network), "float64", targets=False)
    else:
        examples = data.from_arrays(row, None, wiring, "float64")[0]
    if len(examples) != 1:
        raise Error(
            f"a diagram shows one input, and {len(examples):,} were given", help="give one row, or one sequence"
        )
    machine = runtime.Machine(subject.network, subject.seed, "float64", "numpy")
    values = machine.predict(examples, layers=list(wiring.layers))[-1]
    ends = np.cumsum([layer.size for layer in wiring.layers.values()])
    return dict(zip(wiring.layers, np.split(values, ends[:-1]), strict=True))
