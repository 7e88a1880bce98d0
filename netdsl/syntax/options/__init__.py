"""The one table of options. Validation, command flags, the language server and the manual all read it."""

from netdsl.syntax.options.data import COLUMN_OPTIONS, DATA
from netdsl.syntax.options.growth import GROWTH
from netdsl.syntax.options.kinds import Kind, Option
from netdsl.syntax.options.layers import EXPECT, INTEGRATE, LAYER, NETWORK, SETTLE, SHORTHAND, USE
from netdsl.syntax.options.links import LINK
from netdsl.syntax.options.training import METHODS, TRAINING

__all__ = ["METHODS", "OPTIONS", "Kind", "Option"]

# Each kind of statement's options, by name.
OPTIONS: dict[str, dict[str, Option]] = {
    "network": NETWORK,
    "shorthand": SHORTHAND,
    "layer": LAYER,
    "link": LINK,
    "use": USE,
    "settle": SETTLE,
    "integrate": INTEGRATE,
    "data": DATA,
    "column": COLUMN_OPTIONS,
    "train": TRAINING | GROWTH,
    "expect": EXPECT,
}
