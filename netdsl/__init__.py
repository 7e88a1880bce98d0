"""A declarative neural network engine: any topology, compiled to machine code."""

from importlib import import_module  # noqa: TID251
from typing import TYPE_CHECKING, Any

from netdsl.errors import DataError, Error, SpecError, TrainingError, Warning
from netdsl.version import __version__ as __version__

if TYPE_CHECKING:
    from netdsl.api import Model, load
    from netdsl.graph import Network, parse
    from netdsl.graph.networkx_import import from_networkx
    from netdsl.sweeps import sweep

__all__ = [
    "DataError",
    "Error",
    "Model",
    "Network",
    "SpecError",
    "TrainingError",
    "Warning",
    "from_networkx",
    "load",
    "parse",
    "sweep",
]

# Imported on first use, so that a command pays only for the parts that it needs.
_HOMES = {"Network": "graph", "from_networkx": "graph.networkx_import", "parse": "graph", "Model": "api", "load": "api"}
_HOMES["sweep"] = "sweeps"
_HOMES["load_ipython_extension"] = "notebook"  # for `%load_ext netdsl`


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netdsl' has no attribute {name!r}")
    return getattr(import_module(f"netdsl.{_HOMES[name]}"), name)
