"""The shapes of a graph's tensors, found without making them, so that a model that is too large is refused at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from netdsl.formats.onnx_import.tensors import MOST_AXES, Value

Shape = list[int]


def foreseen(
    graph: onnx.GraphProto, opset: int, given: Mapping[str, Value], compute: Callable[..., list[Value]]
) -> Iterator[tuple[onnx.NodeProto, list[Shape], list[Shape]]]:
    """Each node, with the shapes that it reads and makes, as far as ONNX can infer them from the `given` values.

    Short lists of whole numbers may be shapes themselves, so `compute` is asked for them, given a node and its inputs.
    Nodes are inferred one at a time, since a whole graph can double its number of axes at each of them.
    """
    kinds = {each.name: each.type.tensor_type.elem_type for each in graph.input}
    kinds |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    types = {name: helper.make_tensor_type_proto(kinds[name], value.shape) for name, value in given.items()}
    lists = {name: value for name, value in given.items() if isinstance(value, np.ndarray) and _is_list(types[name])}
    for node in graph.node:
        shapes = []
        if any(attribute.HasField("g") for attribute in node.attribute):  # its body is a whole graph
            continue
        with suppress(Exception):  # whatever is wrong with the node, tracing will say
            data = {name: numpy_helper.from_array(lists[name]) for name in node.input if name in lists}
            schema, read = onnx.defs.get_schema(node.op_type, opset), {name: types[name] for name in node.input if name}
            for name, found in shape_inference.infer_node_outputs(schema, node, read, data).items():
                if (shape := _shape(found)) is not None:
                    types[name] = found
                    shapes.append(shape)
            if _is_list(types[node.output[0]]):
                if node.op_type == "Shape":
                    inputs: list[Value] = [np.broadcast_to(0, _shape(types[node.input[0]]) or ())]
                else:
                    inputs = [lists[name] if name else None for name in node.input]
                lists.update(zip(node.output, compute(node, inputs), strict=False))
        known = [types[name] for name in node.input if name in types and node.op_type != "Shape"]
        yield node, [_shape(kind) or [] for kind in known], shapes


def _shape(kind: onnx.TypeProto) -> Shape | None:
    sizes = [dim.dim_value for dim in kind.tensor_type.shape.dim]
    return sizes if kind.tensor_type.HasField("shape") and min(sizes, default=1) > 0 else None


def _is_list(kind: onnx.TypeProto) -> bool:
    is_short = math.prod(dim.dim_value for dim in kind.tensor_type.shape.dim) <= 2 * MOST_AXES
    return is_short and kind.tensor_type.elem_type == onnx.TensorProto.INT64
