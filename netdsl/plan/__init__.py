"""From a wiring to statements: the forward pass in topological order, and its one backpropagation."""

from netdsl.plan.backward import Backward
from netdsl.plan.feeding import ExampleBuffers, ExampleTraits, Feed
from netdsl.plan.fields import Field, Frame, Grid, Weights
from netdsl.plan.forward import Forward
from netdsl.plan.losses import Loss, require_differentiable

__all__ = [
    "Backward",
    "Feed",
    "Field",
    "Forward",
    "Frame",
    "Grid",
    "Loss",
    "ExampleBuffers",
    "ExampleTraits",
    "Weights",
    "require_differentiable",
]
