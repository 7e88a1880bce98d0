"""The distinct values of a long array, and each element's index among them, sooner than by sorting the values."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # any large odd number


def distinct_numbers(numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """In ascending order. None may be NaN."""
    if len(numbers) and abs(least := numbers.min()) < 2**52 and numbers.max() < least + 2 * len(numbers):
        offsets = numbers.astype(np.intp)
        if (offsets == numbers).all():  # whole numbers that lie close together are counted
            offsets -= int(least)
            is_met = np.bincount(offsets) > 0
            return np.flatnonzero(is_met) + least, (is_met.cumsum() - 1)[offsets]
    return np.unique(numbers, return_inverse=True)


def distinct_texts(texts: NDArray[Any] | list[str]) -> tuple[list[str], NDArray[Any]]:
    """In the order that they are met. An array holds text of a fixed width that is a multiple of eight bytes."""
    if isinstance(texts, list):
        known: dict[str, int] = {}
        places = np.array([known.setdefault(text, len(known)) for text in texts], np.intp)
        return list(known), places
    words, hashes = texts.view(np.uint64).reshape(len(texts), -1), np.zeros(len(texts), np.uint64)
    for word in words.T:
        hashes ^= hashes >> np.uint64(32)
        hashes ^= word
        hashes *= _MIXER
    places = np.unique(hashes, return_inverse=True)[1]
    firsts = first_places(places)
    if words.shape[1] > 1 and not np.array_equal(words[firsts].take(places, axis=0), words):  # two share a hash
        return distinct_texts(texts.astype(str).tolist())
    order = np.argsort(firsts)
    return texts[firsts[order]].astype(str).tolist(), np.argsort(order)[places]


def first_places(indices: NDArray[Any]) -> NDArray[Any]:
    """Where each of 0, 1, 2, … first occurs."""
    firsts = np.full(indices.max() + 1, len(indices))
    np.minimum.at(firsts, indices, np.arange(len(indices)))
    return firsts
