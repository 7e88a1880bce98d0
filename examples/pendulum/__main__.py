"""Train each controller, and film it catching the pole."""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from examples.pendulum import animation, controllers, plant

START = np.array([[1.0, 0, np.radians(5), 0]])


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(prog="python -m examples.pendulum", description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default="pendulum.svg", help="pendulum.svg unless told")
    output = parser.parse_args(arguments).output
    chosen = {
        "no controller": lambda states: np.zeros(len(states)),
        "look-ahead, 5-20-1": controllers.three_force_rule(controllers.train_predictor(0)),
        "direct, 4-16-2": controllers.direct(controllers.train_direct(0)),
        "evolved, 4-3-1": controllers.evolved(controllers.evolve(0)),
    }
    for name, controller in chosen.items():
        print(f"{name}: balances {plant.balanced(controller)} of {len(plant.STARTS)} starts")
    paths = {name: plant.run(controller, START, steps=400)[:, 0] for name, controller in chosen.items()}
    output.write_text(animation.film(paths), encoding="utf-8")
    print(f"Open {output} in a browser.")


if __name__ == "__main__":
    main()
