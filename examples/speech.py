"""Speech.

`specs/tdnn.net` is the time-delay network of Waibel and others (1989). Its three made-up phonemes sound the same three
bands in different orders, so only their timing tells them apart. It hears them only in the middle of its 15 frames,
and is tested with them one to four frames early or late, beside a twin whose windows do not share their weights.

The Japanese vowels (Kudo, Toyama and Shimbo, 1999) are 270 training and 370 test utterances of 7 to 29 frames, by nine
speakers. The score is `sequence_accuracy`: the speaker named at an utterance's last frame. Settings were chosen on 30%
of the training utterances.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import netdsl
from examples.measures import EXAMPLES, SPECS, Row, Setting

SOURCE = "the UCI repository's Japanese Vowels, and write it as the CSV that docs/results.md describes"
FRAMES, BANDS, MIDDLE = 15, 16, 6
PHONEMES = np.array([[4, 8, 12], [12, 8, 4], [4, 12, 8]])  # the band that sounds in each of three frames
SHIFTS = (-4, -3, -2, -1, 1, 2, 3, 4)


def utterances(shifts: Any, random: np.random.Generator, noise: float = 0.05) -> tuple[NDArray[Any], NDArray[Any]]:
    """A spectrogram of each phoneme at each shift, and which phoneme it is."""
    phonemes, starts = np.tile(range(len(PHONEMES)), len(shifts)), np.repeat(shifts, len(PHONEMES)) + MIDDLE
    spectrograms = random.normal(0, noise, (len(phonemes), FRAMES, BANDS))
    for spectrogram, phoneme, start in zip(spectrograms, phonemes, starts, strict=True):
        spectrogram[start : start + 3] += np.exp(-((np.arange(BANDS) - PHONEMES[phoneme, :, None]) ** 2) / 2)
    return spectrograms, phonemes


def trained_in_place(spec: str, seed: int) -> tuple[netdsl.Model, float]:
    """The model, and its accuracy at shifts that it never met."""
    model, random = netdsl.Model(netdsl.parse(spec), seed=seed), np.random.default_rng(seed)
    model.fit(*utterances([0] * 40, random), method="adam", rate=0.01, epochs=200, loss="cross_entropy", restarts=3)
    return model, model.evaluate(*utterances(SHIFTS * 10, random))["accuracy"]


def shift_error(model: netdsl.Model) -> float:
    """How far the last feature map, for a phoneme one frame later, is from the same map moved one frame on."""
    early, late = (
        model.predict(utterances([shift], np.random.default_rng(0), noise=0)[0], layer="h2").reshape(3, -1, 3)
        for shift in (0, 1)
    )
    return float(abs(late[:, 1:] - early[:, :-1]).max())


def shift_rows(setting: Setting) -> list[Row]:
    spec = (SPECS / "tdnn.net").read_text("utf-8")
    unshared = spec.replace("window(3)", "window(3, shared=false)").replace("window(5)", "window(5, shared=false)")
    (models, shifted), (twins, twins_shifted) = (
        zip(*(trained_in_place(text, seed) for seed in setting.seeds(10)), strict=True) for text in (spec, unshared)
    )
    runs, error = f"{len(models)} runs", max(map(shift_error, models))
    return [
        Row("TDNN: parameters", models[0].size, "d", bar=("=", 521)),
        Row("TDNN: features of a later input, less the features moved on", error, ".1g", bar=("<", 1e-6), method=runs),
        Row.mean("TDNN: accuracy at new shifts", shifted, bar=("≥", 0.95), method=runs),
        Row.mean("unshared twin: the same", twins_shifted, method=f"{twins[0].size:,} parameters; chance is a third"),
    ]


def vowel_row(setting: Setting, name: str, spec: str) -> Row:
    train, test = (setting.file(f"speech/japanese_vowels_{part}.csv", SOURCE) for part in ("train", "test"))
    accuracies = []
    for seed in setting.seeds(5):
        model = netdsl.load(EXAMPLES / spec, seed=seed)
        model.fit(train)
        accuracies.append(model.evaluate(test)["sequence_accuracy"])
    method = f"`examples/{spec}`; {len(accuracies)} runs"
    return Row.mean(f"Japanese vowels, {name}", accuracies, bar=(">", 0.95), method=method)


def results(setting: Setting) -> list[Row]:
    vowels = [vowel_row(setting, "TDNN", "vowels_tdnn.net"), vowel_row(setting, "recurrent", "vowels_recurrent.net")]
    return shift_rows(setting) + vowels
