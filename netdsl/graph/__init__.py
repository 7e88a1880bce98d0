"""Networks as graphs: described by statements, checked, and resolved into a `Wiring`.

Checking a spec imports neither NumPy nor networkx, so the modules that need them are not imported here.
"""

from netdsl.graph.network import Network
from netdsl.graph.parsing import parse

__all__ = ["Network", "parse"]
