"""Handwritten digits.

`examples/digits.net` reads Alpaydin and Kaynak's 8×8 digits through two layers of shared 3×3 fields, and sees each
training image turned, zoomed and speckled afresh in every epoch. It learns from 3,823 images and is tested on 1,797 by
other writers. The published figure is the best in the data set's notes: the nearest neighbour. Sizes and noise were
chosen on the last 30% of the training file.
"""

import netdsl
from examples.measures import EXAMPLES, Row, Setting

SOURCE = "the UCI repository's Optical Recognition of Handwritten Digits"


def results(setting: Setting) -> list[Row]:
    train, test = (setting.file(f"digits/optdigits.{part}", SOURCE) for part in ("tra", "tes"))
    accuracies = []
    for seed in setting.seeds(5):
        model = netdsl.load(EXAMPLES / "digits.net", seed=seed)
        model.fit(train)
        accuracies.append(model.evaluate(test)["accuracy"])
    method = f"{model.size:,} parameters; {len(accuracies)} runs, the worst {min(accuracies):.2%}"
    return [Row.mean("test accuracy", accuracies, ".2%", published="98.00%", bar=(">", 0.98), method=method)]
