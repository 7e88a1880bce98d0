"""The spec that an ONNX export carries in its metadata, so that it comes back in as the network that it was.

The spec is believed only while a digest shows that nobody has edited the graph. Its arrays are not stored again where
the graph has them as they are.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from netdsl.errors import SpecError
from netdsl.formats.spec_file import exported
from netdsl.graph import Network, parse

if TYPE_CHECKING:
    import onnx

    from netdsl.runtime import Machine


def spec_metadata(machine: Machine, graph: onnx.GraphProto) -> dict[str, str]:
    arrays: dict[str, Any] = {}
    spec, held = exported(machine).to_spec(arrays), {tensor.raw_data: tensor.name for tensor in graph.initializer}
    listed = {}
    for key, array in arrays.items():
        content = array.tobytes()
        place = {"constant": held[content]} if content in held else {"base64": base64.b64encode(content).decode()}
        listed[key] = {"type": array.dtype.str, "shape": array.shape} | place
    metadata = {"netdsl.spec": spec, "netdsl.arrays": json.dumps(listed)}
    return metadata | {"netdsl.digest": _digest(graph, metadata)}


def embedded_network(model: onnx.ModelProto, file: str) -> Network | None:
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    try:
        if metadata["netdsl.digest"] != _digest(model.graph, metadata):
            return None
        held, arrays = {tensor.name: tensor.raw_data for tensor in model.graph.initializer}, {}
        for key, entry in json.loads(metadata["netdsl.arrays"]).items():
            content = held[entry["constant"]] if "constant" in entry else base64.b64decode(entry["base64"])
            arrays[key] = np.frombuffer(content, entry["type"]).reshape(entry["shape"])
        network = parse(metadata["netdsl.spec"], file=file, folder=None, arrays=arrays)
    except (SpecError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None  # the graph itself still says what the model computes
    return None if network.steps else network


def _digest(graph: onnx.GraphProto, metadata: Mapping[str, str]) -> str:
    texts = metadata["netdsl.spec"] + metadata["netdsl.arrays"]
    return hashlib.sha256(graph.SerializeToString(deterministic=True) + texts.encode()).hexdigest()
