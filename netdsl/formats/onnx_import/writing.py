"""A draft as a network: its layers get their names, and are written as a spec whose arrays are kept aside."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from netdsl.errors import SpecError
from netdsl.formats.onnx_import.draft import REFERENCE, Draft, Layer
from netdsl.formats.onnx_import.simplifying import simplified
from netdsl.graph import Network, parse
from netdsl.syntax.writer import quote

_DEFINITIONS = re.compile(r"(?ms)^(activation (\w+)[^\n]*|block (\w+).*?^\})")
_AUTOMATIC = re.compile(r"(keras_tensor|input_layer|args|output|variable)(_\d+)?")  # names that exporters make up
# Words that mean something else at the start of a statement, or in a formula.
_RESERVED = """network input hidden output visible settle integrate penalty let activation rule loss block use data
column train set expect true false none True False None pi net w pre post target near correct progress temperature
training"""


@np.errstate(all="ignore")  # a weight that overflows is refused by the parser
def network_of(draft: Draft, file: str) -> Network:
    layers = simplified(draft.layers)
    layers.sort(key=lambda layer: ["input", "hidden", "output"].index(layer.role))
    names, arrays = _names(layers), dict[str, Any]()

    def value(item: Any) -> str:
        if isinstance(item, np.ndarray):
            arrays[key := f"array:{len(arrays)}"] = item if item.dtype.kind == "i" else item.astype(draft.dtype)
            return quote(key)
        if isinstance(item, list):
            return f"[{', '.join(map(value, item))}]"
        return quote(item) if isinstance(item, str) else str(item).lower()

    def options(given: dict[str, Any], *bare: str) -> str:
        listed = ", ".join([*bare, *(f"{key}={value(item)}" for key, item in given.items())])
        return listed and f": {listed}"

    def named(text: str) -> str:
        return REFERENCE.sub(lambda ref: names[ref[0]], text)

    declared, links, changes = [], [], []
    for layer in layers:
        own, shape = names[layer.ref], list(layer.shape)
        if layer.formula:
            head, bare = f"{own}{'' if layer.parts else shape} = {named(layer.formula)}", []
        else:  # an input and a plain pool have neither a bias nor an activation
            head, bare = f"{own}{shape}", [layer.activation] * ("bias" in layer.options)
        declared.append(f"{layer.role} {head}{options(layer.options, *bare)}")
        for link in layer.links:
            pattern = [link.pattern] * (link.pattern != "full")
            links.append(f"{named(link.source)} -> {own}{link.picks}{options(link.options, *pattern)}")
        for part, given in layer.parts.items():
            is_result = part == ".h" and not layer.options.get("reverse")
            changes.append(f"set {quote(own + part * (not is_result))}{options(given)}")
    precision = ": precision=float64" * (draft.dtype == np.float64)
    body = "\n".join([f"network {quote(Path(file).stem)}{precision} {{", *declared, *links, "}", *changes])
    try:
        return parse("\n".join([*_definitions(layers), body]), file=file, folder=None, arrays=arrays)
    except SpecError as fault:  # its place would be in a text that the user never sees
        raise SpecError(f"`{file}` cannot be imported: {fault.message}", help=fault.help) from None


def _definitions(layers: list[Layer]) -> list[str]:
    """Those that the layers use, and those that these use in turn."""
    text = Path(__file__).with_name("definitions.net").read_text("utf-8")
    known = {activation or block: whole for whole, activation, block in _DEFINITIONS.findall(text)}
    waiting, used = [f"{layer.formula} {layer.activation}" for layer in layers], set[str]()
    while waiting:
        found = known.keys() & set(re.findall(r"[a-z]\w+", waiting.pop())) - used
        used |= found
        waiting += [known[name] for name in found]
    return [whole for name, whole in known.items() if name in used]


def _names(layers: list[Layer]) -> dict[str, str]:
    """The model's own names, where it has any that a person chose. Layers that share a name are numbered."""
    wanted = {}
    for layer in layers:
        name = re.sub(r"[\W_]+", "_", layer.name, flags=re.ASCII).strip("_")[:40]
        is_automatic = layer.role != "hidden" and (not layer.name.isidentifier() or _AUTOMATIC.fullmatch(name))
        if is_automatic or not name[:1].isalpha() or name in _RESERVED.split():
            name = {"input": "x", "hidden": "h", "output": "y"}[layer.role]
        wanted[layer.ref] = name
    counts, numbers, names = Counter(wanted.values()), Counter[str](), dict[str, str]()
    taken = set(counts)
    for ref, stem in wanted.items():
        name = stem
        while counts[stem] > 1 and name in taken:
            numbers[stem] += 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{numbers[stem]}"
        taken.add(name)
        names[ref] = name
    return names
