"""Networks as graphs: described by statements, checked, and resolved into a `Wiring`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netdsl.graph.grouping import from_networkx
    from netdsl.graph.initial import initial_values
    from netdsl.graph.network import Network
    from netdsl.graph.reading import parse
    from netdsl.graph.units import read_pairs, unit_pairs

__all__ = ["Network", "from_networkx", "initial_values", "parse", "read_pairs", "unit_pairs"]

# Imported on first use: checking a spec needs neither NumPy nor networkx.
_HOMES = {
    "Network": "network",
    "from_networkx": "grouping",
    "initial_values": "initial",
    "parse": "reading",
    "read_pairs": "units",
    "unit_pairs": "units",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
