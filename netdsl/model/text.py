"""A model of text: whether it can be trusted not to peek, its scores on a text, and writing more."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from netdsl.data import Examples
from netdsl.data.text import TextCoding, read_text, text_table
from netdsl.errors import DataError, SpecError
from netdsl.model.state import ModelState

CUTS = 16  # the places at which a window is changed, to see whether earlier outputs notice


def require_causal(state: ModelState, coding: TextCoding) -> None:
    """An output that reads a later input can copy its own target, and would score well without learning anything."""
    machine = state.machine
    machine.wiring.refuse_reversal("a model of text", "leave it out: it sees the characters that are to be predicted")
    if coding.positions == 1 or machine.is_random:
        return
    cuts = np.unique(np.linspace(1, coding.window, CUTS).astype(int))  # the last changes nothing
    is_later = np.arange(coding.window) >= cuts[:, None]
    window = np.random.default_rng(0).integers(len(coding.alphabet), size=coding.window)
    inputs = (window + is_later) % len(coding.alphabet)
    outputs = machine.predict(Examples(inputs.astype(machine.dtype))).reshape(*inputs.shape, -1)
    if (peeks := ~np.isclose(outputs, outputs[-1], rtol=1e-5, atol=0, equal_nan=True).all(axis=2) & ~is_later).any():
        layer = machine.wiring.outputs[0]
        raise SpecError(
            f"`{layer.name}[{np.argwhere(peeks)[0, 1]}]` depends on later inputs, so it can see what it is to predict",
            layer.span,
            f"give attention `causal=true`, or predict only the character after the window, with `{layer.name}[_]`",
        )


def examples(state: ModelState, coding: TextCoding, source: Any) -> dict[str, Examples]:
    """The whole of a text file as `all`, and its parts too if it is the text that the model has learnt."""
    text = read_text(source)
    if (whole := coding.examples(coding.numbers(text), state.precision, 0, len(text))) is None:
        raise DataError(f"`{text.name}` is too short to score", help=f"give more than {coding.window} characters")
    parts = coding.parts(text, state.precision) if coding.has_learnt(text) else []
    return {"all": whole} | {name: it for name, it in zip(("train", "validation", "test"), parts, strict=False) if it}


def generate(state: ModelState, prompt: str, length: int, temperature: float, seed: int | None) -> str:
    if (coding := TextCoding.of(state.structure)) is None:
        raise DataError("this model has learnt no text", help='train it on one, with `data "text.txt": characters`')
    if not isinstance(prompt, str):
        raise DataError(f"a prompt is text, not a {type(prompt).__name__}")
    if not isinstance(length, Integral) or length < 0:
        raise DataError(f"cannot write {length} characters", help="give a whole number, 0 or more")
    if not (isinstance(temperature, Real) and 0 <= temperature < math.inf):
        raise DataError(f"the temperature cannot be {temperature}", help="give a number, 0 or more")
    random, stream = np.random.default_rng(state.seed if seed is None else seed), state.machine.stream()
    # Number 0 stands in for what is not there. It is white space, in any text that has some.
    numbers = coding.numbers(text_table(prompt, "the prompt")).tolist() or [0]
    given, window = len(numbers), coding.window

    def chances_after(end: int) -> Any:
        seen = numbers[max(0, end - window) : end]
        padding = [0] * (window - len(seen))
        if coding.positions == 1:
            return stream.step(np.array(padding + seen, float))
        return stream.step(np.array(seen + padding, float)).reshape(window, -1)[len(seen) - 1]

    for end in range(1, given) if coding.has_delays else ():
        chances_after(end)
    for end in range(given, given + length):
        with np.errstate(divide="ignore"):
            logs = np.log(chances_after(end)[: len(coding.alphabet)])
        # The largest of the logarithms plus Gumbel noise is a draw from their softmax.
        numbers.append(int(np.argmax(logs + temperature * random.gumbel(size=len(logs)))))
    return prompt + "".join(coding.alphabet[number] for number in numbers[given:])
