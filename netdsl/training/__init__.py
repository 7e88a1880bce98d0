"""Training: every method is a function from a `Task` to a `History`."""

from netdsl.training.defaults import Sample
from netdsl.training.history import History
from netdsl.training.methods import train

__all__ = ["History", "Sample", "train"]
