"""Methods that change the graph. Each leaves an ordinary network in the machine."""

from netdsl.training.growth.cascading import cascade
from netdsl.training.growth.cells import rce
from netdsl.training.growth.pruning import prune
from netdsl.training.growth.resonance import art
from netdsl.training.growth.widening import grow

__all__ = ["art", "cascade", "grow", "prune", "rce"]
