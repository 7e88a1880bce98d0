"""Character recognition.

The 100-16-5 network of `specs/characters.net` learns E, H, L, O and T from one 10 × 10 picture of each. Figures are
means over ten runs. The *plain* network is trained as the spec says. The *hardened* one goes on for 10,000 epochs with
`noise=[shift(1), rotate(20), zoom(0.25), flip(0.2)]`. Each test has 1,000 fresh copies, distorted by SciPy and not by
the code that makes the training noise.

A schedule of tolerances saves nothing here: every pattern is trained in every epoch, so it ends where its last
tolerance alone would.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

import netdsl
from examples.measures import SPECS, Row, Setting

Array = NDArray[np.float64]
Distortion = Callable[[Array, np.random.Generator], Array]

SPEC = SPECS / "characters.net"
NOISE = "[shift(1), rotate(20), zoom(0.25), flip(0.2)]"


def flipped(share: float) -> Distortion:
    return lambda image, random: abs(image - (random.random(image.shape) < share))


def shifted(image: Array, random: np.random.Generator) -> Array:
    return ndimage.shift(image, random.integers(-1, 2, 2), order=0)


def rotated(image: Array, random: np.random.Generator) -> Array:
    return ndimage.rotate(image, random.uniform(-20, 20), reshape=False, order=1).round()


def scaled(image: Array, random: np.random.Generator) -> Array:
    step, centre = 1.25 ** random.uniform(-1, 1), (len(image) - 1) / 2
    return ndimage.affine_transform(image, [step, step], centre * (1 - step), order=1).round()


DISTORTIONS = {
    **{f"{share:.0%} of pixels flipped": flipped(share) for share in (0.05, 0.1, 0.2, 0.3)},
    "shifted by up to a pixel": shifted,
    "rotated by up to 20°": rotated,
    "scaled by 0.8 to 1.25": scaled,
}


def trained(seed: int, **options: object) -> netdsl.Model:
    model = netdsl.load(SPEC, seed=seed)
    model.fit(**options)
    return model


def accuracy(model: netdsl.Model, images: Array) -> float:
    """The images run through the five letters in turn."""
    return float(np.mean(model.predict(images).argmax(axis=1) == np.arange(len(images)) % 5))


def lesioned(model: netdsl.Model, units: NDArray[np.int64]) -> netdsl.Model:
    return netdsl.Model(model.network.set("h", off=units.tolist()))


def results(setting: Setting) -> list[Row]:
    seeds, random = setting.seeds(10), np.random.default_rng(0)
    plain = [trained(seed) for seed in seeds]
    letters = plain[0].prepared().train.inputs.reshape(5, 10, 10).astype(float)
    return [*schedule(plain, seeds), *distortions(plain, seeds, letters, random), *lesions(plain, letters, random)]


def schedule(plain: list[netdsl.Model], seeds: range) -> Iterator[Row]:
    for measure, models in {
        "tolerance 0.1": [trained(seed, tolerance=0.1) for seed in seeds],
        "tolerance 0.01": [trained(seed, tolerance=0.01) for seed in seeds],
        "tolerances 0.1, 0.05, 0.02 and 0.01 in turn": plain,
    }.items():
        epochs = (model.histories[-1].epochs for model in models)
        yield Row.mean(f"epochs to {measure}", epochs, ".0f", method="online, at rate 0.5")


def distortions(plain: list[netdsl.Model], seeds: range, letters: Array, random: np.random.Generator) -> Iterator[Row]:
    hardened = [trained(seed) for seed in seeds]
    for model in hardened:
        model.fit(noise=NOISE, epochs=10_000, tolerance=None)
    for name, distort in DISTORTIONS.items():
        images = np.array([distort(letter, random) for _ in range(200) for letter in letters])
        yield Row.mean(
            name,
            (accuracy(model, images) for model in plain),
            bar=(">", 0.95) if name.startswith("10%") else None,
            table="Accuracy on distorted letters: plain, and hardened",
            more={"hardened": f"{np.mean([accuracy(model, images) for model in hardened]):.1%}"},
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
