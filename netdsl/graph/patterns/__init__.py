"""Connection patterns. Each is one class, which holds its syntax, its help, its shapes and its index map.

To add a pattern, subclass `Pattern`. Parsing, the editor, planning, drawing, `explain` and the exports follow from it.
"""

# isort: skip_file
# The manual and messages list the patterns in the order in which they are imported.
from netdsl.graph.patterns.pattern import PATTERNS, Pattern, Side, option_tables
from netdsl.graph.patterns.plain import Full, OneToOne, Random
from netdsl.graph.patterns.sparse import Edges, Pairs, Sparse
from netdsl.graph.patterns.sliding import Pool, Sliding, Window
from netdsl.graph.patterns.lookup import MOST_CHOICES, Lookup

__all__ = [
    "MOST_CHOICES",
    "PATTERNS",
    "Edges",
    "Full",
    "Lookup",
    "OneToOne",
    "Pairs",
    "Pattern",
    "Pool",
    "Random",
    "Side",
    "Sliding",
    "Sparse",
    "Window",
    "option_tables",
]
