"""The whole ONNX model: scaling, then one step or a scan over time, then scaling again."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import checker, helper

from netdsl.data.encoding.vectors import VectorFormula
from netdsl.data.reading.cells import show
from netdsl.errors import Error
from netdsl.formats.conversions import Conversions
from netdsl.formats.onnx_file.formulas import converted, spread
from netdsl.formats.onnx_file.graph import Graph
from netdsl.formats.onnx_file.step import Step, switched_off
from netdsl.version import __version__

if TYPE_CHECKING:
    from netdsl.runtime import Machine

IR_VERSION, OPSET = 8, 17  # fixed, since the package's defaults can be newer than any runtime reads


def serialise(machine: Machine) -> bytes:
    graph, conversions = Graph(machine.dtype, "input"), Conversions(machine)
    is_sequence = machine.wiring.memory or conversions.longest_lag
    rows = graph("Concat", graph("Shape", "input", end=1), [1], axis=0)
    if is_sequence:
        outputs = _scan_steps(machine, conversions, graph, rows)
    else:
        outputs = _decode(
            graph, conversions, Step(machine, graph, rows, {}, {}).run(_encode(graph, conversions, "input"))
        )
    graph.nodes.append(helper.make_node("Identity", [outputs], ["output"], "output"))
    if sum(len(key[-1]) for key in graph.constants) > checker.MAXIMUM_PROTOBUF * 0.99:
        raise Error("an ONNX file cannot hold more than 2 GB of weights", help="use smaller layers")
    lead = ("batch", "steps") if is_sequence else ("batch",)
    ends = (
        [graph.computing_in(conversions.input_type).declare("input", *lead, conversions.inputs.size)],
        [graph.computing_in(conversions.output_type).declare("output", *lead, conversions.outputs.size)],
    )
    whole = helper.make_graph(graph.nodes, machine.wiring.name or "network", *ends, list(graph.constants.values()))
    _drop_unused(whole)
    model = helper.make_model(
        whole,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="netdsl",
        producer_version=__version__,
    )
    helper.set_model_props(model, _column_metadata(conversions))
    content: bytes = model.SerializeToString()
    return content


def _encode(graph: Graph, conversions: Conversions, vectors: str) -> str:
    return _convert(graph.computing_in(conversions.input_type), conversions.inputs, vectors, graph)


def _decode(graph: Graph, conversions: Conversions, units: str) -> str:
    graph.label = "output"
    return _convert(graph, conversions.outputs, units, graph.computing_in(conversions.output_type))


def _convert(source: Graph, conversion: VectorFormula, vectors: str, target: Graph) -> str:
    """Converts vectors of the source's number type into the target's, computing in the wider of the two."""
    wider = source.computing_in(np.promote_types(source.dtype, target.dtype))
    return target.cast(converted(wider, conversion, wider.cast(vectors, source.dtype)), wider.dtype)


def _scan_steps(machine: Machine, conversions: Conversions, graph: Graph, rows: str) -> str:
    """Runs each sequence from the start. The scan carries the count of steps, and each layer's delayed values."""
    wiring, body = machine.wiring, graph.body()
    depths = {layer.name: conversions.longest_lag for layer in wiring.outputs if conversions.longest_lag}
    depths |= {name: depth for name, depth in wiring.depths.items() if depth > depths.get(name, 0)}
    age, given, pasts = body.fresh("age"), body.fresh("step"), {name: body.fresh("past") for name in depths}
    known, step = _encode(body, conversions, given), Step(machine, body, rows, pasts, depths)
    if conversions.longest_lag:
        forecasts = (
            body("IsNaN", given),
            body("GreaterOrEqual", age, np.where(conversions.lags, conversions.lags, np.inf)),
        )
        known = body("Where", body("And", *forecasts), _forecast(step, conversions), known)
    outputs = _decode(body, conversions, step.run(known))
    widths = {name: depth * wiring.layers[name].size for name, depth in depths.items()}
    loop_body = body.finish_body(
        [
            body.declare(age),
            *(body.declare(pasts[name], "batch", width) for name, width in widths.items()),
            body.computing_in(conversions.input_type).declare(given, "batch", conversions.inputs.size),
        ],
        [
            body.declare(body("Add", age, 1.0)),
            *(body.declare(step.next_past(name), "batch", width) for name, width in widths.items()),
            body.computing_in(conversions.output_type).declare(outputs, "batch", conversions.outputs.size),
        ],
    )
    rest = []
    for name, depth in depths.items():
        layer = wiring.layers[name]
        start = np.where(switched_off(layer), 0.0, spread(layer.start, layer.shape))
        rest.append(graph("Expand", np.tile(start, (1, depth)), rows))
    by_step = graph("Transpose", "input", perm=[1, 0, 2])  # left to Scan, this crashes onnxruntime on an empty batch
    scanned = graph.add_node(len(rest) + 2, "Scan", 0.0, *rest, by_step, body=loop_body, num_scan_inputs=1)[-1]
    return graph("Transpose", scanned, perm=[1, 0, 2])


def _forecast(step: Step, conversions: Conversions) -> str:
    """For each input unit, what the network's earlier outputs say of it."""
    graph, layers, width = step.graph, step.wiring.outputs, conversions.outputs.size
    lags = range(1, conversions.longest_lag + 1)
    earlier = graph.joined([step.read(layer.name, np.arange(layer.size), [lag]) for lag in lags for layer in layers])
    chosen = graph.columns(
        earlier, width * len(lags), np.maximum(conversions.lags - 1, 0) * width + conversions.sources
    )
    return graph("Add", graph("Mul", chosen, conversions.gains), conversions.offsets)


def _drop_unused(graph: Any) -> None:
    """Runtimes warn of every constant that no node reads."""

    def read(part: Any) -> set[str]:
        inner = (read(attribute.g) for node in part.node for attribute in node.attribute if attribute.name == "body")
        return {name for node in part.node for name in node.input}.union(*inner)

    used = read(graph)
    for place in reversed(range(len(graph.initializer))):
        if graph.initializer[place].name not in used:
            del graph.initializer[place]


def _column_metadata(conversions: Conversions) -> dict[str, str]:
    """Metadata that says where each column of the table lies, and what its units stand for."""
    encoding, listed = conversions.encoding, {}
    for key, role in ("inputs", "input"), ("outputs", "target"):
        if encoding.states(role):
            listed[key] = [
                {"name": c.name, "start": encoding.units(c).start, "size": c.size, "coding": c.coding}
                | ({} if c.coding in ("number", "date") else {"levels": list(c.levels)})
                | ({"labels": list(map(show, c.categories))} if c.is_classes else {})
                | ({"rare": list(map(show, c.rare))} if c.rare else {})
                for c in (encoding.inputs if role == "input" else encoding.targets)
            ]
    return {key: json.dumps(columns) for key, columns in listed.items()}
