"""What was chosen for the user, in words."""

from __future__ import annotations

from netdsl.data.encoding.coding import Coding
from netdsl.reading.cells import show
from netdsl.reading.table import quoted
from netdsl.wording import counted

_SCALINGS = {
    "standard": "Numbers are scaled to mean 0 and deviation 1 on the training rows.",
    "shared": "Numbers are scaled to mean 0 and deviation 1 on the training rows, the inputs of a layer all alike.",
    "range": "Numbers are scaled to 0..1 on the training rows.",
    "none": "Numbers are not scaled.",
}


def describe(inputs: list[Coding], targets: list[Coding], scale: str, activations: dict[str, str]) -> list[str]:
    kinds = {"number": "numbers", "one_hot": "categories, a unit each", "binary": "whole numbers, a unit for each bit"}
    kinds["index"] = "categories, through a lookup"
    groups = {words: [c.name for c in inputs if c.coding == kind] for kind, words in kinds.items()}
    for coding in (coding for coding in inputs if coding.calendar):
        groups.setdefault(f"dates ({', '.join(coding.calendar)})", []).append(coding.name)
    listing = "; ".join(f"{quoted(names)} as {words}" for words, names in groups.items() if names)
    sentences = [f"Inputs ({counted(sum(coding.size for coding in inputs), 'unit')}): {listing}."]
    sentences += describe_targets(targets, activations)
    if clipped := dict.fromkeys(coding.name for coding in inputs + targets if coding.clip):
        sentences.append(f"Outliers in {quoted(clipped)} are clipped to the range of the rest.")
    return sentences + [_SCALINGS[scale]] * any(coding.coding == "number" for coding in inputs + targets)


def describe_targets(targets: list[Coding], activations: dict[str, str]) -> list[str]:
    ahead = f", {counted(targets[0].ahead, 'row')} ahead" if targets and targets[0].ahead else ""
    sentences = []
    if numbers := [coding.name for coding in targets if not coding.is_classes]:
        sentences.append(f"Target {quoted(numbers)}{ahead}: regression.")
    for coding in [coding for coding in targets if coding.is_classes][:8]:
        classes = f"{counted(len(coding.categories), 'class')} ({quoted(map(show, coding.categories))})"
        hint = "" if any(isinstance(c, str) for c in coding.categories[2:]) or coding.size < 3 else _AS_QUANTITY
        sentences.append(f"Target `{coding.name}`{ahead}: {classes}{hint}.")
    return sentences + [f"Output `{layer}` is {activation}." for layer, activation in activations.items()]


_AS_QUANTITY = "; `task=regression` would learn it as a quantity"
