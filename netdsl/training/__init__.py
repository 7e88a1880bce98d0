"""Training: every method is a function from a `Task` to a `History`."""

from netdsl.training.defaults import Sample
from netdsl.training.dispatch import train
from netdsl.training.history import History, StopReason

__all__ = ["History", "Sample", "StopReason", "train"]
