"""Character recognition.

The 100-16-5 network of `specs/characters.net` learns E, H, L, O and T from one 10 × 10 picture of each. Figures are
means over ten runs. For each distortion, a *hardened* copy goes on for 2,000 epochs with the matching `noise=`. Each
test has 1,000 fresh pictures, distorted by NumPy and SciPy, and not by the code that makes the training noise.

A schedule of tolerances saves nothing here: every pattern is trained in every epoch, so it ends where its last
tolerance alone would.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

import netdsl
from examples.measures import SPECS, Row, Setting

Array = NDArray[np.float64]
Distortion = Callable[[Array, np.random.Generator], Array]

SPEC = SPECS / "characters.net"


def flipped(share: float) -> Distortion:
    return lambda image, random: abs(image - (random.random(image.shape) < share))


def shifted(image: Array, random: np.random.Generator) -> Array:
    return ndimage.shift(image, random.integers(-1, 2, 2), order=0)


def rotated(image: Array, random: np.random.Generator) -> Array:
    return ndimage.rotate(image, random.uniform(-30, 30), reshape=False, order=1).round()


def scaled(image: Array, random: np.random.Generator) -> Array:
    step, centre = 1.5 ** random.uniform(-1, 1), (len(image) - 1) / 2
    return ndimage.affine_transform(image, [step, step], centre * (1 - step), order=1).round()


# Each with the training noise that is like it.
DISTORTIONS = {
    "10% of pixels flipped": (flipped(0.1), "flip(0.1)"),
    "20% of pixels flipped": (flipped(0.2), "flip(0.2)"),
    "30% of pixels flipped": (flipped(0.3), "flip(0.3)"),
    "shifted by up to a pixel": (shifted, "shift(1)"),
    "rotated by up to 30°": (rotated, "rotate(30)"),
    "scaled by 0.67 to 1.5": (scaled, "zoom(0.5)"),
}


def trained(seed: int, **options: object) -> netdsl.Model:
    model = netdsl.load(SPEC, seed=seed)
    model.fit(**options)
    return model


def accuracy(model: netdsl.Model, images: Array) -> float:
    """The images run through the five letters in turn."""
    return float(np.mean(model.predict(images).argmax(axis=1) == np.arange(len(images)) % 5))


def lesioned(model: netdsl.Model, units: NDArray[np.int64]) -> netdsl.Model:
    """Each lesion is a new network that sees only five pictures, so it is not worth compiling."""
    return netdsl.Model(model.network.set("h", off=units.tolist()), engine="numpy")


def results(setting: Setting) -> list[Row]:
    seeds, random = setting.seeds(10), np.random.default_rng(0)
    plain = [trained(seed) for seed in seeds]
    letters = plain[0].state.prepared().train.inputs.reshape(5, 10, 10).astype(float)
    return [*schedule(plain, seeds), *distortions(plain, letters, random), *lesions(plain, letters, random)]


def schedule(plain: list[netdsl.Model], seeds: range) -> Iterator[Row]:
    for measure, models in {
        "tolerance 0.1": [trained(seed, tolerance=0.1) for seed in seeds],
        "tolerance 0.01": [trained(seed, tolerance=0.01) for seed in seeds],
        "tolerances 0.1, 0.05, 0.02 and 0.01 in turn": plain,
    }.items():
        epochs = (model.histories[-1].epochs for model in models)
        yield Row.mean(f"epochs to {measure}", epochs, ".0f", method="online, at rate 0.5")


def distortions(plain: list[netdsl.Model], letters: Array, random: np.random.Generator) -> Iterator[Row]:
    for name, (distort, noise) in DISTORTIONS.items():
        hardened = deepcopy(plain)
        for model in hardened:
            model.fit(noise=noise, epochs=2000, tolerance=None)
        images = np.array([distort(letter, random) for _ in range(200) for letter in letters])
        yield Row.mean(
            name,
            (accuracy(model, images) for model in plain),
            bar=(">", 0.95) if name.startswith("10%") else None,
            table="Accuracy on distorted letters: plain, and hardened",
            more={"hardened": f"{np.mean([accuracy(model, images) for model in hardened]):.1%}"},
            method=f"`noise={noise}`",
        )


def lesions(plain: list[netdsl.Model], letters: Array, random: np.random.Generator) -> Iterator[Row]:
    orders = [(model, random.permutation(16)) for model in plain for _ in range(5)]
    for lost in 0, 2, 4, 8, 12, 16:
        yield Row.mean(
            f"{lost} of 16 hidden units off",
            (accuracy(lesioned(model, order[:lost]), letters) for model, order in orders),
            bar=(">", 0.9) if lost == 2 else None,
            table="Accuracy on the clean letters, after random lesions",
        )
