"""Sonar.

Gorman and Sejnowski (1988) told mines from rocks by 60 bands of an echo, with 104 training and 104 test cases balanced
by aspect angle. The first table follows their set-up: two sigmoid outputs, weights within ±0.3, 300 epochs at rate 2,
and errors under 0.2 ignored. Their update is described only as slightly non-standard; ours is plain online
backpropagation. The second has the settings that did best in eight-fold cross-validation on the training cases:
standardised inputs, ReLU units, a softmax and Adam. Each figure is the test accuracy over 30 runs; theirs were over 10.
"""

import re
from typing import Any

import netdsl
from examples.measures import Row, Setting
from netdsl.data import read_table

SOURCE = "the UCI repository's Connectionist Bench (Sonar, Mines vs. Rocks)"
PUBLISHED = {0: (73.1, 4.8), 2: (85.7, 6.3), 3: (87.6, 3.0), 6: (89.3, 2.4), 12: (90.4, 1.8), 24: (89.2, 1.4)}
RECIPES = {
    "As published": """
        loss lenient = where(abs(post - target) < 0.2, 0, sse)
        network sonar = {sizes}: output=sigmoid, init=uniform(-0.3, 0.3)
        data: target=object, split=none, scale=none
        train sgd: epochs=300, batch=1, rate=2, loss=lenient
    """,
    "As cross-validation chose": """
        network sonar = {sizes}: {relu}output=softmax
        data: target=object, split=none
        train adam: epochs=300, batch=16, rate=0.01, weight_decay=0.001, noise=normal(0.01)
    """,
}


def read_cases(setting: Setting, training: bool) -> dict[str, Any]:
    """Each case is a name, starred if it is for training, and then its bands in braces."""
    cases = [
        (kind, *map(float, bands.split()))
        for kind in ("mine", "rock")
        for star, bands in re.findall(
            r"(\*?)C[MR]\d+:\s*\{(.*?)\}", setting.file(f"sonar/sonar.{kind}s", SOURCE).read_text("utf-8"), re.DOTALL
        )
        if bool(star) == training
    ]
    kinds, *bands = zip(*cases, strict=True)
    return {"object": kinds} | {f"band{number}": band for number, band in enumerate(bands, 1)}


def results(setting: Setting) -> list[Row]:
    train, test = (read_table(read_cases(setting, training)) for training in (True, False))
    rows = []
    for title, recipe in RECIPES.items():
        for hidden in [12] if setting.quick else PUBLISHED:
            sizes, relu = (f"60-{hidden}-2", "hidden=relu, ") if hidden else ("60-2", "")
            network = netdsl.parse(recipe.format(sizes=sizes, relu=relu))
            models = [netdsl.Model(network, seed=seed) for seed in setting.seeds(30, quick=3)]
            for model in models:
                model.fit(train)
            rows.append(
                Row.mean(
                    f"{hidden} hidden units",
                    (model.evaluate(test)["accuracy"] for model in models),
                    published="{}% ± {}%".format(*PUBLISHED[hidden]),
                    bar=("≥", 0.9) if hidden == 12 else None,
                    table=title,
                )
            )
    return rows
