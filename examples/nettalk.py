"""NETtalk.

Sejnowski and Rosenberg (1987) slid a window of seven letters along a word, and trained a network to give the middle
letter's sound. The toy task has their 203-80-26 shape and one rule that needs context: each letter stands for itself,
but c is s before e, i or y, and k elsewhere.

On their dictionary **the comparison is loose**. Their 26 outputs were articulatory features and stress, and the table
of those features does not come with the corpus, so here there is a softmax unit for each of its 51 phoneme symbols and
no stress. The window, the 120 hidden units and the number of passes are theirs; the method is Adam. As in the paper,
the first and last of these three scores are on words that the network was trained on, and a word with two
pronunciations keeps its first.

```sh
python -m examples.nettalk --data FOLDER --model nettalk.safetensors network thought
```

That pronounces the words, or with none each line that you type. The model is trained if its file is not there yet.
`nettalk.names` explains the symbols.
"""

import re
import string
import sys
from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import netdsl
from examples.measures import Row, Setting, add_data_flag

SOURCE = "the UCI repository's Connectionist Bench (Nettalk Corpus)"
LETTERS = string.ascii_lowercase
SYMBOLS = LETTERS + " ,."
WINDOW, MIDDLE = 7, 3
SILENT = "-"

TOY = """
network toy = 203-80-26: output=sigmoid, init=uniform(-0.3, 0.3)
train sgd: epochs=30, batch=10, rate=2, flat_spot=0.1
"""
READER = """
network nettalk = _-120-_
data: target=phoneme, split=none
train adam: batch=32
"""


def toy_task(count: int, random: np.random.Generator) -> tuple[NDArray[Any], NDArray[Any]]:
    """Random windows, a quarter of them on a c and half of those soft, with the letter that each one sounds like."""
    c, k, s, *softening = map(SYMBOLS.index, "ckseiy")
    letters = random.integers(len(SYMBOLS), size=(count, WINDOW))
    letters[:, MIDDLE] = random.integers(len(LETTERS), size=count)
    letters[: count // 4, MIDDLE] = c
    letters[: count // 8, MIDDLE + 1] = random.choice(softening, count // 8)
    sound_of_c = np.where(np.isin(letters[:, MIDDLE + 1], softening), s, k)
    sounds = np.where(letters[:, MIDDLE] == c, sound_of_c, letters[:, MIDDLE])
    return np.eye(len(SYMBOLS))[letters].reshape(count, -1), sounds


def read_dictionary(setting: Setting) -> dict[str, str]:
    text = setting.file("nettalk/nettalk.data", SOURCE).read_text("utf-8")
    return dict(reversed(re.findall(r"^([a-z]+)\t(\S+)\t", text, re.MULTILINE)))  # so that a word's first entry wins


def common_words(setting: Setting) -> list[str]:
    """Fahlman's reconstruction of the paper's list, which follows his note as one list of Lisp."""
    text = setting.file("nettalk/nettalk.list", SOURCE).read_text("utf-8")
    return text.rpartition("(")[2].partition(")")[0].lower().split()


def windows(words: Iterable[str]) -> dict[str, list[str]]:
    """A table with a row for each letter, and a column for each place in the window."""
    padded = ["_" * MIDDLE + word + "_" * MIDDLE for word in words]
    seen = [word[start : start + WINDOW] for word in padded for start in range(len(word) - 2 * MIDDLE)]
    return {f"letter{place - MIDDLE:+}": [window[place] for window in seen] for place in range(WINDOW)}


def lessons(dictionary: dict[str, str]) -> dict[str, list[str]]:
    return windows(dictionary) | {"phoneme": list("".join(dictionary.values()))}


def learn_to_read(setting: Setting) -> tuple[netdsl.Model, list[Row]]:
    dictionary = read_dictionary(setting)
    common = lessons({word: dictionary[word] for word in common_words(setting)})
    every = lessons(dict(list(dictionary.items())[:: 5 if setting.quick else 1]))
    model, rows = netdsl.Model(netdsl.parse(READER)), []

    def score(measure: str, table: dict[str, list[str]], **rest: Any) -> None:
        rows.append(Row(f"phonemes right, {measure}", model.evaluate(table)["accuracy"], **rest))

    model.fit(every, epochs=0)  # only to give a unit to the phonemes that no common word has
    model.fit(common, epochs=30, rate="decay(0.01, 0.002)")
    score("1,000 common words", common, published="98%", bar=("≥", 0.98), method="30 passes over them")
    score("whole dictionary", every, published="77%", method="no further training")
    model.fit(every, epochs=5, rate="decay(0.005, 0.001)")
    score("whole dictionary", every, published="90%", bar=("≥", 0.9), method=f"5 passes over {len(dictionary):,} words")
    return model, rows


def pronounce(model: netdsl.Model, text: str) -> str:
    if strange := re.search(r"[^a-z\s'’.,;:!?-]", text := text.lower()):
        raise netdsl.DataError(f"cannot pronounce {strange[0]!r}", help="spell it out in the letters a to z")
    words = re.findall("[a-z]+", re.sub("['’]", "", text))
    return " ".join("".join(model.predict(windows([word]))).replace(SILENT, "") for word in words)


def toy_row() -> Row:
    random, toy = np.random.default_rng(0), netdsl.Model(netdsl.parse(TOY))
    toy.fit(*toy_task(2000, random))
    accuracy = toy.evaluate(*toy_task(2000, random))["accuracy"]
    method = f"{toy.size:,} parameters; 30 epochs of backpropagation on 2,000 windows"
    return Row("toy task, fresh windows", accuracy, bar=("≥", 0.98), method=method)


def results(setting: Setting) -> list[Row]:
    return [toy_row(), *learn_to_read(setting)[1]]


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(prog="python -m examples.nettalk", description="Pronounce English words as phonemes.")
    parser.add_argument("words", metavar="WORD", nargs="*", help="each line of standard input unless told")
    parser.add_argument("--model", metavar="FILE", type=Path, help="keeps the trained model, for the next time")
    add_data_flag(parser)
    args = parser.parse_args(arguments)
    if args.model and args.model.exists():
        model = netdsl.load(args.model)
    else:
        model, _ = learn_to_read(Setting(args.data))
        if args.model:
            model.save(args.model)
    for line in args.words or sys.stdin:
        print(f"{line.strip()}\t/{pronounce(model, line)}/", flush=True)


if __name__ == "__main__":
    try:
        main()
    except netdsl.Error as fault:
        sys.exit(f"error: {fault}")
