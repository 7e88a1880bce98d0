"""A network with its values, and the programs that run it over examples."""

from netdsl.backends import ENGINES
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.machine import Machine
from netdsl.runtime.prediction import Stream

__all__ = ["ENGINES", "Dataset", "Machine", "Stream"]
