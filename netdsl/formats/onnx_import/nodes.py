"""An ONNX file's nodes and constants, read from its protobuf messages."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from netdsl.access import Folder
from netdsl.errors import Error
from netdsl.formats.onnx_import.draft import Draft
from netdsl.formats.onnx_import.tensors import Array, Value, checked_shape, constant, require

_TYPES = "FLOAT DOUBLE FLOAT16 BOOL STRING INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64".split()  # noqa: SIM905


def text(name: str | bytes) -> str:
    """Protobuf gives bytes for an attribute, and for a name that is not UTF-8."""
    return name.decode(errors="replace") if isinstance(name, bytes) else name


def number_type(code: int) -> np.dtype[Any]:
    name = onnx.TensorProto.DataType.Name(code)
    require(name in _TYPES, f"has values of the type {name}")
    return helper.tensor_dtype_to_np_dtype(code)


def array_of(tensor: onnx.TensorProto, folder: Folder) -> Array:
    dtype, shape = number_type(tensor.data_type), checked_shape(tensor.dims)
    if tensor.data_location != tensor.EXTERNAL:
        return numpy_helper.to_array(tensor)
    entries = {entry.key: text(entry.value) for entry in tensor.external_data}
    path, offset = folder.locate(entries["location"]), int(entries.get("offset", 0))
    if not path.is_file() or path.stat().st_size < offset + math.prod(shape) * dtype.itemsize:
        cause = "is cut short" if path.is_file() else "is not there"
        raise Error(f"the model keeps its weights in `{path}`, which {cause}", help="copy that file with the model")
    try:
        return np.fromfile(path, dtype.newbyteorder("<"), math.prod(shape), offset=offset).reshape(shape)
    except OSError as fault:
        raise Error(f"cannot read `{path}`: {fault.strerror}", help="check the file's permissions") from None


@dataclass
class Node:
    """What an operator is given besides its inputs."""

    proto: onnx.NodeProto
    opset: int
    draft: Draft
    folder: Folder
    run: Callable[..., dict[str, Value]]  # runs a subgraph, given its inputs

    @property
    def op(self) -> str:
        return self.proto.op_type

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute, with text decoded and a tensor as an array."""
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                if isinstance(value, onnx.TensorProto):
                    return array_of(value, self.folder)
                return [*map(text, value)] if isinstance(value, list) else text(value)
        return default

    def setting(self, name: str, given: Value, default: Any = None) -> Any:
        """What is an attribute in early opsets and an input in later ones, as a number or a list."""
        return self.get(name, default) if given is None else constant(given, name).tolist()

    def layer_name(self, kind: str) -> str:
        """The module's name in PyTorch, from `fc.weight` or `/fc/Gemm`, or the layer's in Keras. Otherwise `kind`."""
        owners = (re.fullmatch(r"(.+)\.(weight|bias)", text(name)) for name in self.proto.input[1:])
        path = text(self.proto.name).split("/")
        name = next((owner[1] for owner in owners if owner), path[-2] if len(path) > 2 else "")
        return name if name[:1].isalpha() else kind
