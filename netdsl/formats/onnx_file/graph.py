"""An ONNX graph, built a node at a time. Unless it says otherwise, a value is a matrix: [rows, units]."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

INTEGER, BOOL = onnx.TensorProto.INT64, onnx.TensorProto.BOOL


@dataclass
class Graph:
    """A value is a name. Constants belong to the outermost graph, where the bodies of loops can see them."""

    dtype: np.dtype[Any]  # of its real numbers
    label: str = "network"  # what is being computed, which the names of new values start with
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[tuple[Any, ...], onnx.TensorProto] = field(default_factory=dict)
    rowless: set[str] = field(default_factory=set)  # values that come from constants alone
    numbers: Iterator[int] = field(default_factory=itertools.count)

    @property
    def real(self) -> int:
        """ONNX's code for `dtype`."""
        return helper.np_dtype_to_tensor_dtype(self.dtype)

    def computing_in(self, dtype: np.dtype[Any]) -> Graph:
        """A view that adds nodes to this graph, with another type of real number."""
        return replace(self, dtype=dtype)

    def cast(self, value: str, dtype: np.dtype[Any]) -> str:
        """A value of that type, in this graph's type."""
        return value if dtype == self.dtype else self("Cast", value, to=self.real)

    def body(self) -> Graph:
        return replace(self, nodes=[])

    def fresh(self, kind: str) -> str:
        return f"{self.label}/{kind}_{next(self.numbers)}"

    def constant(self, values: Any) -> str:
        """Whole numbers become int64 and other numbers `dtype`. Equal constants, such as tied weights, are one."""
        array = np.asarray(values)
        with np.errstate(over="ignore"):
            array = array.astype(self.dtype if array.dtype.kind == "f" else bool if array.dtype == bool else np.int64)
        key = array.dtype.str, array.shape, array.tobytes()
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, self.fresh("constant"))
            self.rowless.add(self.constants[key].name)
        return self.constants[key].name

    def add_node(self, count: int, op: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs. An input that is not a name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [self.fresh(op) for _ in range(count)]
        self.nodes.append(helper.make_node(op, names, outputs, outputs[0], **attributes))
        if self.rowless.issuperset(names) and "body" not in attributes:
            self.rowless.update(outputs)
        return outputs

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_node(1, op, *inputs, **attributes)[0]

    def columns(self, value: str, width: int, chosen: Any) -> str:
        """Some columns of a matrix that has `width` of them."""
        chosen = np.ravel(chosen)
        if (np.diff(chosen) != 1).any():
            return self("Gather", value, chosen, axis=1)
        return value if len(chosen) == width else self("Slice", value, [chosen[0]], [chosen[-1] + 1], [1])

    def joined(self, values: Sequence[str]) -> str:
        return values[0] if len(values) == 1 else self("Concat", *values, axis=1)

    def shaped(self, value: str, *shape: int) -> str:
        """Gives each row this shape."""
        return self("Reshape", value, [0, *shape])

    def finish_body(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        """The body of a loop, each of whose outputs must be made by a node of its own."""
        for output in outputs:
            output.name = self("Identity", output.name)
        return helper.make_graph(self.nodes, self.fresh("body"), inputs, outputs)

    def declare(self, name: str, *shape: int | str, kind: int | None = None) -> onnx.ValueInfoProto:
        """The declaration of an input or output, which holds real numbers unless `kind` is given."""
        return helper.make_tensor_value_info(name, kind or self.real, shape)
