"""`Model`: a network with weights, which trains, predicts and is saved."""

from netdsl.model.model import Model, load

__all__ = ["Model", "load"]
