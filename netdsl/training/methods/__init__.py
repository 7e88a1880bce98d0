"""The methods that change weights and leave the graph as it is.

To add one, write a function from a `Task` to a `History` in this package (`gradient_descent.sgd` is the shortest
example), list it here, and give its name and options in `syntax/options/training.py`.
"""

from netdsl.training.methods import (
    boltzmann,
    full_batch,
    gradient_descent,
    gradient_free,
    kmeans,
    least_squares,
    levenberg_marquardt,
    local_rules,
    map_labels,
)
from netdsl.training.task import Method

WEIGHT_METHODS: dict[str, Method] = {
    "sgd": gradient_descent.sgd,
    "adam": gradient_descent.adam,
    "rprop": gradient_descent.rprop,
    "quickprop": gradient_descent.quickprop,
    "adaptive": full_batch.adaptive,
    "lbfgs": full_batch.lbfgs,
    "levenberg_marquardt": levenberg_marquardt.levenberg_marquardt,
    "least_squares": least_squares.least_squares,
    "alopex": gradient_free.alopex,
    "evolve": gradient_free.evolve,
    "reinforce": gradient_free.reinforce,
    "exhaustive": gradient_free.exhaustive,
    "rules": local_rules.rules,
    "kmeans": kmeans.kmeans,
    "label": map_labels.label,
    "boltzmann": boltzmann.boltzmann,
}
