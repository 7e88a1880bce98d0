"""An ONNX file as a network.

`tracing` runs the graph, and each of `operators` adds layers to a `draft`. `simplifying` merges those layers, and
`writing` makes a spec of them. The `onnx` package is an extra, so it is imported only when a file needs it.
"""

from __future__ import annotations

from importlib.util import find_spec

from netdsl.access import Folder
from netdsl.errors import Error, SpecError, warn
from netdsl.formats.stored import Stored

# The rows and steps that are traced where a model takes any number. Both must give the same network.
_SAMPLES = (3, 103), (2, 101)  # the larger comes first, since the limits count it


def read(content: bytes, name: str, folder: Folder) -> Stored:
    """`folder` is where the model's external data may lie."""
    if find_spec("onnx") is None:
        raise Error("reading ONNX needs the `onnx` package", help="install it: pip install 'netdsl[onnx]'")
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    from netdsl.formats.onnx_file.embedded_spec import embedded_network
    from netdsl.formats.onnx_import.tracing import trace
    from netdsl.formats.onnx_import.writing import network_of

    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.HasField("graph") or not model.opset_import:
        raise SpecError(f"`{name}` is not an ONNX model, or is damaged or cut short", help="copy or export it again")
    if network := embedded_network(model, name):
        return Stored(network)
    draft = trace(model, name, folder, _SAMPLES[0])
    network = network_of(draft, name)
    is_open = draft.has_open_rows or draft.has_open_steps
    if is_open and network != network_of(trace(model, name, folder, _SAMPLES[1]), name):
        raise SpecError(
            f"`{name}` cannot be imported: it computes with the size of its batch, or the length of its sequences",
            help="export it with that size fixed",
        )
    if draft.answers_once:
        warn(f"`{name}` gives one answer for a whole sequence; netdsl answers at every step, so use the last")
    return Stored(network)
