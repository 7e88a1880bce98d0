"""From a `Topology` to a `Wiring`: sizes, defaults, ties and starting values."""

from netdsl.graph.resolve.resolver import Resolver

__all__ = ["Resolver"]
