"""Model files: safetensors, with the spec and a checksum in the metadata. `docs/model-files.md` has the layout."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from netdsl.errors import Error
from netdsl.formats.stored import Stored, from_version_1
from netdsl.graph import parse

VERSION = 2
Arrays = dict[str, NDArray[Any]]

# The checksum covers every byte of the file, with zeros in place of its own digits. A quote within a JSON string
# is escaped, so no text of the user's can pass for this field.
_CHECKSUM = b'"checksum":"'
_BLANK = "0" * 64


def render(stored: Stored) -> bytes:
    groups: dict[str, Arrays] = {"spec": {}, "values": stored.values, "memory": stored.memory, "record": {}}

    def set_aside(value: NDArray[Any] | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        key = str(len(groups["record"]))
        groups["record"][key] = value
        return {"$tensor": key}

    metadata = {
        "format": "netdsl",
        "version": str(VERSION),
        "checksum": _BLANK,
        "spec": stored.network.to_spec(arrays=groups["spec"]),
        "record": json.dumps(stored.record, default=set_aside),
    }
    tensors = {
        f"{group}/{key}": np.asarray(array, order="C") for group, each in groups.items() for key, array in each.items()
    }
    content = _with_metadata(safetensors.numpy.save(tensors), metadata)
    return content.replace(_CHECKSUM + _BLANK.encode(), _CHECKSUM + hashlib.sha256(content).hexdigest().encode(), 1)


def _with_metadata(content: bytes, metadata: dict[str, str]) -> bytes:
    """The library would write these keys in a random order, and so give other bytes at each save."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps({"__metadata__": metadata} | json.loads(content[8:end]), separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return b"".join([len(header).to_bytes(8, "little"), header, memoryview(content)[end:]])


def read(content: bytes, name: str) -> Stored:
    try:
        metadata = _verified_metadata(content, name)
        groups: dict[str, Arrays] = {"spec": {}, "values": {}, "memory": {}, "record": {}}
        for label, array in safetensors.numpy.load(content).items():
            group, _, key = label.partition("/")
            groups[group][key] = array
        record = json.loads(
            metadata["record"],
            object_hook=lambda each: groups["record"][each["$tensor"]] if "$tensor" in each else each,
        )
        spec = metadata["spec"]
        if int(metadata["version"]) == 1:
            spec = from_version_1(spec, was_trained=bool(record.get("histories")))
        network = parse(spec, file=name, folder=None, arrays=groups["spec"])
        stored = Stored(network, groups["values"], groups["memory"], dict(record))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, safetensors.SafetensorError):
        raise damaged(name, "it is cut short, or its layout is broken") from None
    shapes = {} if network.unsized else {tensor.key: tensor.shape for tensor in network.wire().tensors}
    if shapes != {key: array.shape for key, array in stored.values.items()}:
        raise damaged(name, "its weights do not fit its network")
    return stored


def damaged(name: str | Path, cause: str) -> Error:
    return Error(f"the model file `{name}` is damaged: {cause}", help="copy it again from its source, or train again")


def refuse_pickle(content: bytes, name: str) -> NoReturn:
    raise Error(
        f"`{name}` is a Python pickle or a zip archive, which netdsl never opens: loading a pickle can run any code",
        help='save its weights as NumPy files from the program that made it, and name them as in `weights="w.npy"`',
    )


def _verified_metadata(content: bytes, name: str) -> dict[str, str]:
    header_end = 8 + int.from_bytes(content[:8], "little")
    metadata: dict[str, str] = json.loads(content[8:header_end]).get("__metadata__", {})
    if metadata.get("format") != "netdsl" and "checksum" not in metadata:
        raise Error(
            f"`{name}` is a safetensors file, but not a netdsl model", help="`netdsl train -o FILE` writes a model"
        )
    start = content.index(_CHECKSUM, 8, header_end) + len(_CHECKSUM)
    digest, view = hashlib.sha256(), memoryview(content)
    for part in view[:start], _BLANK.encode(), view[start + len(_BLANK) :]:
        digest.update(part)
    if digest.hexdigest() != metadata["checksum"]:
        raise damaged(name, "its checksum does not match, so it was cut short or changed")
    if int(metadata["version"]) > VERSION:
        raise Error(
            f"`{name}` has format version {metadata['version']}, and this netdsl reads up to version {VERSION}",
            help="upgrade netdsl",
        )
    return metadata
