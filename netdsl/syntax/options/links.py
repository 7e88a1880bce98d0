"""The options of links, and of their patterns."""

from netdsl.syntax.options.kinds import (
    COUNT,
    FLAG,
    FORMULA,
    INDEX,
    NAME,
    NONE,
    NOT_NEGATIVE,
    NUMBERS,
    PATH,
    Kind,
    Option,
    choice,
    one_or_list,
    table,
    whole,
)
from netdsl.syntax.options.layers import INIT
from netdsl.syntax.values import Call

# Each pattern: how it is written, and what it links.
PATTERNS = {
    "full": ("full", "every source unit to every target unit"),
    "one_to_one": ("one_to_one", "each unit to the unit in the same place"),
    "random": ("random(0.2)", "that share of all pairs, chosen by the seed"),
    "pairs": ("pairs([0, 1], [1, 2])", "the listed source units to the listed target units, a weight to a pair"),
    "window": ("window(3, 3)", "a field of shared weights that slides over the source's first axes"),
    "pool": ("pool(2, 2)", "the mean or maximum of a field, for each channel; `pool(all)` spans every position"),
}

_STEPS = one_or_list(COUNT)
PATTERN_OPTIONS = {
    "window": table(
        Option("stride", _STEPS, 1, "the step between positions: one number, or one for each axis"),
        Option("pad", one_or_list(INDEX) | choice("same"), 0, "zeros on each side; `same` keeps ⌈n/stride⌉"),
        Option("dilation", _STEPS, 1, "the step between the field's units"),
        Option("shared", FLAG, True, "`false` gives each position its own weights"),
    ),
    "pool": table(
        Option("by", choice("mean", "max"), "mean", "how a field becomes one value"),
        Option("stride", _STEPS, None, "the step between positions; the field's size unless told"),
        Option("gain", FLAG, False, "adds a weight for each channel, starting at 1"),
    ),
}

_PATTERN = Kind(
    choice(*(example for example, _ in PATTERNS.values())).wanted,
    lambda value: isinstance(value, Call | str) and getattr(value, "name", value) in PATTERNS,
    words=tuple(PATTERNS),
    tidy=lambda value: Call(value) if isinstance(value, str) else value,
)
_DELAY = whole(0, 1_000_000)
_ARRAY = NUMBERS | Kind('a file such as `"w.npy"`', lambda value: PATH.accepts(value) and value.endswith(".npy"))

LINK = table(
    Option("pattern", _PATTERN, "full", "which pairs of units connect; usually written bare, as `window(3)`"),
    Option("mask", _ARRAY | NONE, None, "1 where there is a weight and 0 where there is none, shaped as `weights`"),
    Option("distance", FLAG, False, "add the squared distance between source and weights, not their dot product"),
    Option("delay", one_or_list(_DELAY), 0, "read the source so many steps ago; a list is a tapped delay line"),
    Option("weights", _ARRAY, None, "one number for all, or `[to][from]` as in y = W x"),
    Option("init", INIT, None, "how the weights start; the default suits the activation"),
    Option("frozen", FLAG, False, "the weights never change"),
    Option("rule", FORMULA, None, "learn by this local rule, and not by the gradient"),
    Option("rate", NOT_NEGATIVE, 1, "a factor on the learning rate of these weights"),
    Option("name", NAME, None, "a name for `tie=`, `set` and `weights()`"),
    Option("tie", NAME, None, "use the weights of the link with that name, and learn as it does"),
    Option("transposed", FLAG, False, "with `tie=`: use those weights from target to source"),
)
