"""The training methods, and the options that they share."""

from dataclasses import replace

from netdsl.syntax.options.kinds import (
    COUNT,
    FLAG,
    FRACTION,
    INDEX,
    LOSS,
    NAME,
    NOT_NEGATIVE,
    NUMBER,
    POSITIVE,
    Kind,
    Option,
    calls,
    choice,
    list_of,
    number,
    schedule,
    several,
    table,
    whole,
)

METHODS = {
    "sgd": "gradient descent, with optional momentum",
    "adaptive": "full-batch gradient descent that learns its rate",
    "adam": "steps scaled by running moments of the gradient",
    "rprop": "a step size for each weight, moved by the gradient's sign",
    "quickprop": "a jump to the bottom of each weight's parabola",
    "lbfgs": "limited-memory quasi-Newton steps",
    "levenberg_marquardt": "damped Gauss-Newton steps, for small networks and squared error",
    "least_squares": "the exact solution for a linear output layer",
    "alopex": "fixed steps, by the correlation of each weight's last change with the loss's",
    "evolve": "a population of mutated copies, of which the best survive",
    "reinforce": "random changes, scaled by the error and kept when they help",
    "exhaustive": "every combination on a grid, for a few weights",
    "rules": "each link's own local rule, an example at a time",
    "kmeans": "centres and widths of `distance` links, from the inputs alone",
    "label": "each unit of a map answers with the mean target of the rows that it wins",
    "boltzmann": "the difference between clamped and free correlations",
    "cascade": "Cascade-Correlation: add frozen hidden units one at a time",
    "rce": "add and shrink cells until each example is covered by its own class",
    "art": "adaptive resonance: add a category when none matches well enough",
    "grow": "add hidden units until the tolerance is met",
    "prune": "remove the links or units that matter least, and retrain",
}

# The manual names these families, so that it need not list their members beside each option.
FAMILIES = {
    "gradient": ("sgd", "adaptive", "adam", "rprop", "quickprop", "lbfgs", "levenberg_marquardt", "least_squares"),
    "search": ("alopex", "evolve", "reinforce", "exhaustive"),
}
UNSUPERVISED = ("kmeans", "art")  # these need no targets, whatever the network
CONSTRUCTIVE = ("cascade", "rce", "art", "grow")  # these add units to a network of a set form
BINARY_INPUTS = ("art",)  # these take only 0 and 1, so their inputs are not scaled

# Which methods take which options. An option that a method would not use is an error.
_RETRAINING = ("grow", "prune")  # these hand their options on to another method
_BATCHED = ("sgd", "adam", "rprop")
_STEPPING = (*_BATCHED, "adaptive", "quickprop")
_GRADIENT = (*_STEPPING, "lbfgs", "levenberg_marquardt", "least_squares", *_RETRAINING)
_RANDOM = ("alopex", "evolve", "reinforce")
_MINIMISING = (*_GRADIENT, *_RANDOM, "exhaustive")
_ITERATIVE = (*_STEPPING, "lbfgs", "levenberg_marquardt", *_RANDOM, *_RETRAINING, "rules")
_RATED = (*_STEPPING, *_RANDOM, *_RETRAINING, "rules", "boltzmann")
_MAPPING = ("rules", *_BATCHED)
_SHUFFLED = (*_BATCHED, *_RETRAINING, "rules", "boltzmann")

_NOISE = calls(
    "normal(s)", "uniform(r)", "flip(p)", "shift(n)", "rotate(degrees)", "zoom(f)",
    test=lambda call: 0 <= call.args[0] <= {"flip": 1, "shift": 1e6}.get(call.name, 1e30),
) | calls("shift(rows, columns)", test=lambda call: all(0 <= n <= 1e6 for n in call.args))  # fmt: skip
_BELOW_ONE = number("a number from 0 to below 1", lambda value: 0 <= value < 1)
_SHRINKING = number("a number above 0, up to 1", lambda value: 0 < value <= 1)
_RANGE = Kind(
    "two numbers, the smaller first, and neither negative",
    lambda value: list_of(NOT_NEGATIVE).accepts(value) and len(value) == 2 and value[0] <= value[1],
)


def _filled(kind: Kind) -> Kind:
    return replace(kind, accepts=lambda value: kind.accepts(value) and value != [])


TRAINING = table(
    Option(
        "epochs",
        INDEX,
        None,
        "the most passes over the examples, or steps of a search",
        (*_ITERATIVE, "kmeans", "boltzmann", "cascade", "rce", "art"),
    ),
    Option(
        "batch",
        COUNT | choice("all"),
        None,
        "examples to a step: 1 is online, and `all` is the full batch",
        (*_GRADIENT, "rules", "boltzmann"),
    ),
    Option(
        "rate", schedule(NOT_NEGATIVE), None, "the learning rate, or the size of a random change", (*_RATED, "cascade")
    ),
    Option(
        "momentum",
        schedule(FRACTION),
        0,
        "the share of the last step that is added to this one",
        ("sgd", "adam", "adaptive", *_RETRAINING, "boltzmann"),
    ),
    Option(
        "loss",
        LOSS,
        None,
        "what to minimise: `cross_entropy` for softmax outputs, and otherwise `sse`",
        (*_MINIMISING, "rules", "cascade"),
    ),
    Option(
        "tolerance",
        POSITIVE | _filled(list_of(POSITIVE, "a list of them, met in turn")),
        None,
        "stop once every output of every training example is this near its target",
        (*_MINIMISING, "rules", "cascade"),
    ),
    Option("shuffle", FLAG, True, "take the examples in a new order each epoch", (*_SHUFFLED, "rce", "art")),
    Option(
        "patience",
        COUNT,
        None,
        "stop after so many epochs with no new best, and restore the best weights",
        (*_ITERATIVE, "cascade"),
    ),
    Option(
        "generalisation_loss",
        POSITIVE,
        None,
        "stop once the validation loss is this many percent above its lowest, and restore the best weights",
        _ITERATIVE,
    ),
    Option(
        "min_progress",
        POSITIVE,
        None,
        "stop once the mean training loss between two checks is within this many thousandths of the lowest",
        _ITERATIVE,
    ),
    Option("check_every", COUNT, 1, "epochs between measurements of the validation loss", _ITERATIVE),
    Option("restarts", COUNT, 1, "the most runs from fresh weights", (*_ITERATIVE, "cascade", "kmeans", "boltzmann")),
    Option(
        "cross_validate",
        INDEX,
        0,
        "choose on so many folds, and then train on all of the rows, the validation part included",
        (*_STEPPING, "lbfgs", "levenberg_marquardt", "least_squares", *_RANDOM),
    ),
    Option(
        "last_run",
        POSITIVE,
        1,
        "a factor on the epochs that the folds choose for the last run, which is still no longer than `epochs`",
        (*_STEPPING, "lbfgs", "levenberg_marquardt", *_RANDOM),
    ),
    Option("backoff", _SHRINKING, 1, "a factor on the rate at each restart", _RATED),
    Option(
        "noise",
        several(_NOISE),
        None,
        "changes made to the inputs, drawn afresh each epoch",
        (*_ITERATIVE, "least_squares"),
    ),
    Option(
        "weight_decay",
        schedule(NOT_NEGATIVE) | _filled(list_of(NOT_NEGATIVE, "a list of numbers to choose from")),
        0,
        "adds this times each weight, but no bias, to its gradient; from a list, the validation loss chooses",
        (*_MINIMISING, "cascade", "boltzmann"),
    ),
    Option(
        "random_biases",
        FLAG,
        False,
        "hidden biases that are still 0 start from random values, as PyTorch's do",
        (*_BATCHED, *_RETRAINING),
    ),
    Option(
        "average",
        _BELOW_ONE,
        0,
        "keep a running average of each epoch's weights, in which the past has this share",
        (*_BATCHED, *_RETRAINING),
    ),
    Option(
        "only",
        _filled(several(NAME)),
        None,
        "train only these layers' incoming weights, biases and learned values",
        (*_MINIMISING, "rules", "kmeans", "label", "boltzmann"),
    ),
    Option(
        "feedback",
        choice("target", "output"),
        "output",
        "`target` feeds delayed outputs their targets",
        (*_MINIMISING, "rules"),
    ),
    Option(
        "flat_spot",
        NOT_NEGATIVE,
        0,
        "added to the slope of sigmoid and tanh, so that saturated units learn",
        (*_BATCHED, "quickprop", *_RETRAINING, "cascade"),
    ),
    Option(
        "clip",
        POSITIVE,
        None,
        "a longer gradient is scaled down to this norm, over all weights together",
        ("sgd", "adaptive", "adam", *_RETRAINING),
    ),
    Option(
        "truncate",
        COUNT,
        None,
        "backpropagate through at most so many time steps",
        (*_STEPPING, "levenberg_marquardt", *_RETRAINING),
    ),
    Option(
        "class_weights",
        list_of(NOT_NEGATIVE, "a list with a weight for each class") | choice("balanced"),
        None,
        "each class's share in the loss",
        (*_MINIMISING, "rules", "label", "cascade"),
    ),
    Option(
        "increase",
        number("a number, 1 or more", lambda value: value >= 1),
        None,
        "the factor by which a step may grow: 1.05 in `adaptive`, 1.2 in `rprop` and 1.75 in `quickprop`",
        ("adaptive", "rprop", "quickprop"),
    ),
    Option(
        "decrease",
        _SHRINKING,
        None,
        "the factor on a step that went too far: 0.7 in `adaptive` and 0.5 in `rprop`",
        ("adaptive", "rprop"),
    ),
    Option("first_step", _RANGE, None, "each weight draws its first step from this range, not `rate`", ("rprop",)),
    Option("step_limits", _RANGE, [1e-6, 50], "the smallest and the largest step", ("rprop",)),
    Option("backtrack", FLAG, False, "take back a step after which the gradient changed its sign", ("rprop",)),
    Option("population", whole(2, 10_000), 50, "the networks in a generation", ("evolve",)),
    Option("survivors", COUNT, None, "how many of a generation live on and breed: a fifth unless told", ("evolve",)),
    Option("grid", _filled(list_of(NUMBER)), [-1, 0, 1], "the values to try for each weight", ("exhaustive",)),
    Option("radius", schedule(NOT_NEGATIVE), None, "how far `near`, or a new cell, reaches", (*_MAPPING, "rce")),
    Option("lattice", choice("block", "square", "round", "hex"), "block", "how a map measures distance", _MAPPING),
    Option("neighbourhood", choice("hard", "gaussian"), "hard", "how `near` falls with distance", _MAPPING),
    Option("overlap", POSITIVE, 2, "a radial unit's width, over the distance to its nearest centres", ("kmeans",)),
    Option("free", choice("data", "persistent", "fresh"), None, "where the free phase starts", ("boltzmann",)),
    Option("sweeps", COUNT, None, "the length of the free phase: the k of CD-k", ("boltzmann",)),
)
