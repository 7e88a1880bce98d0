"""Inverted pendulum.

A 1 kg cart carries a pole of 1 m and 0.1 kg, and is pushed with up to 10 N every 20 ms. A start counts as balanced if,
for a minute, the cart stays within 2.4 m of the centre and the pole within 12°. The 20 starts are at rest, at ±0.25 or
±0.5 m and -5°, -3°, 1°, 3° or 5°. Each figure is the **worst of five trainings**.

![Four carts: the pole falls with no controller, and three networks hold it up](pictures/pendulum.svg)

`python -m examples.pendulum` makes this animation. The look-ahead network predicts the angle ten steps on, since a push
has no effect on the next one. Its rules steer by that angle plus 0.03 x + 0.06 v: by the angle alone, the cart leaves
the track. The direct controller is `specs/pendulum.net`, and its row for C needs a compiler. The evolved one is
`specs/balance.net`, which holds the plant too, as formula layers; it is judged here on the same plant as the others.
"""

from collections.abc import Iterable

from examples.measures import Row, Setting
from examples.pendulum import controllers, in_c, plant


def worst(measure: str, counts: Iterable[int], method: str) -> Row:
    return Row(f"{measure}: starts balanced", min(counts), ".0f", bar=("≥", 18), method=method)


def results(setting: Setting) -> list[Row]:
    seeds = setting.seeds(5)
    predictors = [controllers.train_predictor(seed) for seed in seeds]
    pupils = [controllers.train_direct(seed) for seed in seeds]
    offspring = [controllers.evolve(seed) for seed in seeds]
    rows = [
        worst(measure, (plant.balanced(rule(model)) for model in models), method)
        for measure, rule, models, method in [
            ("5-20-1, zero-force rule", controllers.zero_force_rule, predictors, "2,000 Rprop epochs on 500 pushes"),
            ("5-20-1, three-force rule", controllers.three_force_rule, predictors, "the same networks"),
            ("4-16-2, direct", controllers.direct, pupils, "4,000 epochs on a linear teacher, with noise of ±0.05"),
            ("4-3-1, evolved", controllers.evolved, offspring, "no teacher; 3 runs of 40 generations of 30"),
        ]
    ]
    if in_c.COMPILER:
        counts = (int((in_c.trial(model)[:, 0] == plant.STEPS).sum()) for model in pupils)
        rows.append(worst("4-16-2, exported to C", counts, "the direct networks, with the plant in C too"))
    return rows
