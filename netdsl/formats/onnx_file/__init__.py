"""A model as an ONNX file. The `onnx` package is an extra, so it is imported only once the network is known to fit."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from netdsl.errors import Error, SpecError
from netdsl.plan.schedule import phases

if TYPE_CHECKING:
    from netdsl.graph.wiring import Wiring
    from netdsl.runtime import Machine

MOST_STEPS = 100  # of an integrator, since each is written out


def render(machine: Machine, path: Path) -> dict[Path, bytes | str]:
    _require_support(machine.wiring)
    if find_spec("onnx") is None:
        raise Error("writing ONNX needs the `onnx` package", help="install it: pip install 'netdsl[onnx]'")
    from netdsl.formats.onnx_file.model import serialise

    return {path: serialise(machine)}


def _require_support(wiring: Wiring) -> None:
    remedy = "export it to C, which holds every network: end the file's name with `.c`"
    if not wiring.inputs:  # nothing would give the batch its size
        raise SpecError("an ONNX export cannot hold a network with no input layer", help=remedy)
    for layer in wiring.layers.values():
        if layer.integration and layer.integration.steps > MOST_STEPS:
            message = f"an ONNX export cannot hold more than {MOST_STEPS} `steps` of `{layer.name}` in a row"
            raise SpecError(message, layer.integration.span, remedy)
        if layer.traits.is_random:
            raise SpecError(f"an ONNX export cannot hold the stochastic units of `{layer.name}`", layer.span, remedy)
    for stage in (stage for phase in phases(wiring) for stage in phase.stages if stage.settle):
        names = ", ".join(f"`{name}`" for name in stage.layers)
        raise SpecError(
            f"an ONNX export cannot hold the settling of {names}", wiring.layers[stage.layers[0]].span, remedy
        )
