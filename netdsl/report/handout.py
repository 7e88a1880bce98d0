"""A page to hand out: the diagram, with inputs to move, and the network running in it as WebAssembly."""

from __future__ import annotations

import json
import math
import zlib
from base64 import b64encode
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from netdsl.backends.native.webassembly import BASE, web_module
from netdsl.data.encoding.coding import Coding
from netdsl.data.text import TextCoding
from netdsl.drawing.captions import kind
from netdsl.drawing.drawn_network import DrawnNetwork
from netdsl.drawing.options import Options
from netdsl.drawing.theme import theme_named
from netdsl.drawing.unit_view import UnitView
from netdsl.errors import Error
from netdsl.files import PathLike
from netdsl.formats import Files
from netdsl.formats.c_file.program import StepProgram
from netdsl.formats.conversions import Conversions, laid_out
from netdsl.graph.wiring import Layer
from netdsl.ir import Buffer, Program, put, when
from netdsl.model.state import ModelState
from netdsl.plan.prediction import joined
from netdsl.report.diagram import draw, unit_names
from netdsl.report.document import document, framed

MAX_VALUES = 5_000_000  # weights and units
MAX_SLIDERS = 16  # units of one layer; more are painted on a grid
MAX_PAINTED = 4096  # input units
Json = dict[str, Any]


def render(model: ModelState, path: PathLike) -> Files:
    machine, wiring = model.machine, model.machine.wiring
    machine.require_finite()
    wiring.refuse_reversal("a page, which runs a step at a time,", "export it to ONNX, which takes whole sequences")
    values = machine.vector.values.size + sum(layer.size for layer in wiring.layers.values())
    inputs = sum(layer.size for layer in wiring.inputs)
    for count, most, what in (values, MAX_VALUES, "weights and units"), (inputs, MAX_PAINTED, "input units"):
        if count > most:
            raise Error(f"`{wiring.name}` has {count:,} {what}, and a page holds {most:,}", help="export it to ONNX")
    layers = [layer for layer in wiring.layers.values() if not layer.is_penalty]
    svg, units = _diagram(model)
    theme = theme_named("light")
    drawn = [name for name, _ in units.values()]
    text = TextCoding.of(model.structure)
    description = _engine(model, layers) | {
        "inputs": [] if text else list(_inputs(model)),
        "outputs": [] if text else list(_outputs(model)),
        "text": text
        and {
            "alphabet": [*text.alphabet],
            "size": text.window,
            "positions": text.positions,
            "hasDelays": text.has_delays,
        },
        "units": units,
        "layers": {
            layer.name: {"at": places.start, "shape": layer.shape, "colour": theme.kinds[kind(layer)]}
            | {"isListed": layer.role == "hidden" and drawn.count(layer.name) < layer.size}
            for layer, places in laid_out(layers)
        },
        "negative": theme.negative,
        "hasTime": bool(wiring.memory or machine.is_random) and not text,
    }
    live = f"""<div id="live" data-network="{escape(json.dumps(description))}">
<form id="inputs" aria-label="Inputs"></form>{framed(svg, 1.4)}<div id="outputs" aria-live="polite"></div></div>
<p id="status" class="hint">This page needs a browser that runs WebAssembly.</p><div id="layers"></div>"""
    return {Path(path): document(model, {"Try it": live}, "light", ["handout.css", "handout.js"])}


def _engine(model: ModelState, layers: list[Layer]) -> Json:
    """The step that exported C takes, and then a copy of every layer for the page to show."""
    conversions = Conversions(model.machine)
    step, fresh = StepProgram(model.machine, conversions), Buffer("fresh", integer=True, initial=1)[()]
    shown = Buffer("shown", (1, sum(layer.size for layer in layers)), external=True)
    status = Buffer("result", (1,), external=True)
    body = [*when(fresh, step.reset), put(fresh, 0), *step.step, put(status[0], step.status[()])]
    body += joined(step.forward, [layer.name for layer in layers], shown, 0)
    dtype = np.result_type(model.machine.dtype, conversions.input_type, conversions.output_type)
    module = web_module(Program(body), dtype)
    arrays = dict(zip(("in", "out", "shown", "status"), (*step.arguments, shown, status), strict=True))
    return {
        "code": b64encode(zlib.compress(module.code)).decode(),
        "image": b64encode(zlib.compress(module.image)).decode(),
        "base": BASE,
        "bytes": dtype.itemsize,
        "arrays": {name: [module.addresses.get(buffer, BASE), buffer.size] for name, buffer in arrays.items()},
    }


def _diagram(model: ModelState) -> tuple[str, dict[str, tuple[str, int]]]:
    """The picture, and by the first line of its tooltip, the layer and number of each unit in it."""
    network = model.weighted()
    if (picture := draw(network, tooltips=True)).view != "units":
        return picture.svg(), {}
    view = UnitView(DrawnNetwork(network, model.seed, True, unit_names(network), {}), Options(tooltips=True))
    svg = view.picture().svg()
    groups = [group for group in view.scene.groups if not (group.lag or group.feature_maps)]
    units = [unit for group in groups for unit in group.units.values()]
    return svg, {
        view.appearance.look(unit).tip.partition("\n")[0]: (unit.group.layer.name, unit.number) for unit in units
    }


def _inputs(model: ModelState) -> Iterator[Json]:
    """A control for each column of a table, and otherwise for each unit or each large layer."""
    encoding = model.encoding
    if encoding.states("input"):
        ranges = {name: (low, high) for name, low, high in model.record.ranges}
        yield from (_column(each, encoding.units(each).start, ranges.get(each.name)) for each in encoding.inputs)
        return
    wiring, seen = model.machine.wiring, _seen_inputs(model)
    indexes = {each.layer.name: each for each in wiring.index_inputs}
    for layer, places in laid_out(wiring.inputs):
        own, start, index = seen[:, places], places.start, indexes.get(layer.name)
        low, high = layer.traits.levels or ((own.min(), own.max()) if own.size and np.ptp(own) else (-1, 1))
        low, high = (index.lowest, index.highest) if index else (float(low), float(high))
        common = {"kind": "number", "low": low, "high": high, "isWhole": index is not None}
        value = high if layer.name in wiring.time_steps else min(max(0, low), high)
        if layer.size > MAX_SLIDERS and not index:
            yield common | {"kind": "grid", "name": layer.name, "at": start, "shape": layer.shape}
        else:
            yield from (
                common | {"name": name, "at": at, "value": value} for at, name in enumerate(_unit_names(layer), start)
            )


def _seen_inputs(model: ModelState) -> Any:
    """The training inputs in the user's units, if they are at hand, from which only their range is taken."""
    examples, size = model.parts.get("train"), sum(layer.size for layer in model.machine.wiring.inputs)
    if model.encoding.fitted and any(coding.scale != 1 or coding.centre for coding in model.encoding.inputs):
        return np.array([[each.centre + side * 2 * each.scale for each in model.encoding.inputs] for side in (-1, 1)])
    return np.empty((0, size)) if examples is None else np.nan_to_num(examples.inputs)


def _column(coding: Coding, at: int, seen: tuple[float, float] | None) -> Json:
    common = {"name": coding.name, "at": at, "size": coding.size, "levels": coding.levels}
    if coding.is_classes:
        first = coding.categories.index(coding.fill) if coding.fill in coding.categories else 0
        return common | {"kind": coding.coding, "labels": list(map(str, coding.labels)), "value": first}
    if coding.coding == "date":
        return common | {"kind": "date", "value": coding.fill or coding.centre}
    if coding.coding == "binary":
        return common | {"kind": "binary", "low": 0, "high": 2**coding.bits - 1, "value": 0, "isWhole": True}
    low, high = seen or coding.unlogged(coding.centre + coding.scale * np.array([-2.0, 2.0])).tolist()
    is_known = isinstance(coding.fill, float | int) and math.isfinite(coding.fill)
    return common | {"kind": "number", "low": low, "high": high, "value": coding.fill if is_known else (low + high) / 2}


def _outputs(model: ModelState) -> Iterator[Json]:
    encoding = model.encoding
    for coding in encoding.targets if encoding.states("target") else ():
        labels = list(map(str, coding.labels)) if coding.is_classes else []
        common = {"name": coding.name, "at": encoding.units(coding).start, "size": coding.size, "levels": coding.levels}
        yield common | {"kind": coding.coding, "labels": labels, "abstentions": encoding.abstentions(coding)}
    for layer, places in () if encoding.states("target") else laid_out(model.machine.wiring.outputs):
        start = places.start
        if layer.size > MAX_SLIDERS:
            yield {"kind": "grid", "name": layer.name, "at": start, "shape": layer.shape}
        else:
            yield from ({"kind": "number", "name": name, "at": at} for at, name in enumerate(_unit_names(layer), start))


def _unit_names(layer: Layer) -> list[str]:
    numbered = [layer.name] if layer.size == 1 else [f"{layer.name}[{unit}]" for unit in range(layer.size)]
    return list(layer.names or numbered)
