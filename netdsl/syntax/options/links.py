"""The options of links. `graph/patterns.py` adds `pattern`, and has each pattern's own options."""

from netdsl.syntax.options.kinds import (
    FLAG,
    FORMULA,
    NAME,
    NONE,
    NOT_NEGATIVE,
    Kind,
    Option,
    one_or_list,
    table,
    whole,
)
from netdsl.syntax.options.layers import ARRAY, INIT
from netdsl.syntax.values import shape_of

MOST_DELAY = 1_000_000
_DELAY = whole(0, MOST_DELAY)
_RANGE = Kind(
    "two numbers, the smaller first",
    lambda value: isinstance(value, list) and shape_of(value) == (2,) and value[0] < value[1],
)

LINK = table(
    Option("mask", ARRAY | NONE, None, "1 where there is a weight and 0 where there is none, shaped as `weights`"),
    Option("distance", FLAG, False, "add the squared distance between source and weights, not their dot product"),
    Option("diffusive", FLAG, False, "add weight × (source − target), as a gap junction does"),
    Option("delay", one_or_list(_DELAY), 0, "read the source so many steps ago; a list is a tapped delay line"),
    Option("weights", ARRAY, None, "one number for all, or `[to][from]` as in y = W x"),
    Option("init", INIT, None, "how the weights start; the default suits the activation"),
    Option("frozen", FLAG, False, "the weights never change"),
    Option("keep_sign", FLAG, False, "in training, no weight crosses zero"),
    Option("bounds", _RANGE | NONE, None, "no weight leaves this range, as in `[0, 5]`"),
    Option("rule", FORMULA, None, "learn by this local rule, and not by the gradient"),
    Option("rate", NOT_NEGATIVE, 1, "a factor on the learning rate of these weights"),
    Option("name", NAME, None, "a name for `tie=`, `set` and `weights()`"),
    Option("tie", NAME, None, "use the weights of the link with that name, and learn as it does"),
    Option("transposed", FLAG, False, "with `tie=`: use those weights from target to source"),
)
