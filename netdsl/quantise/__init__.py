"""Turns a program of reals into one of integers. It sees only statements, so it serves any network.

`preparation` rearranges the statements, `calibration` measures every value in them on some rows, and `conversion`
writes them again in fixed point.
"""

from netdsl.quantise.calibration import Ranges, calibrate
from netdsl.quantise.comparison import difference, first_inexact
from netdsl.quantise.conversion import INTERFACE_BITS, MISSING, Widened, quantised
from netdsl.quantise.fixed_point import exponent_for, headroom
from netdsl.quantise.preparation import prepared
from netdsl.quantise.steps import Runner, Steps

__all__ = [
    "INTERFACE_BITS",
    "MISSING",
    "Ranges",
    "Runner",
    "Steps",
    "Widened",
    "calibrate",
    "difference",
    "exponent_for",
    "first_inexact",
    "headroom",
    "prepared",
    "quantised",
]
