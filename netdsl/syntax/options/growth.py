"""The options of the methods that change the graph."""

from netdsl.syntax.options.kinds import COUNT, FRACTION, NAME, Option, choice, table
from netdsl.syntax.options.training import METHODS

GROWING = ("cascade", "rce", "art", "grow", "prune")

GROWTH = table(
    Option("grow", NAME, None, "the layer that gains or loses units", GROWING),
    Option("limit", COUNT, None, "the most units that the layer may have; in pruning links, the most links", GROWING),
    Option("vigilance", FRACTION, 0.7, "the share of an input's 1s that its category must have", ("art",)),
    Option("candidates", COUNT, 8, "how many units compete to be the next one", ("cascade",)),
    Option("candidate_epochs", COUNT, 400, "the most epochs for each pool of candidates", ("cascade",)),
    Option(
        "using",
        choice(*(method for method in METHODS if method not in GROWING)),
        None,
        "the method that trains the network after each change",
        ("grow", "prune"),
    ),
    Option("by", choice("magnitude", "saliency"), "magnitude", "how to judge what matters least", ("prune",)),
    Option("share", FRACTION, None, "the share of the links, or of the units, to remove", ("prune",)),
    Option("rounds", COUNT, 5, "remove them in so many steps, retraining after each", ("prune",)),
)
