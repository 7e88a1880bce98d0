"""The whole ONNX model: scaling, then one step or a scan over time, then scaling again."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from onnx import checker, helper

from netdsl.data.encoding.vectors import VectorFormula
from netdsl.errors import Error
from netdsl.formats.conversions import Conversions
from netdsl.formats.onnx_file.embedded_spec import spec_metadata
from netdsl.formats.onnx_file.formulas import converted, spread
from netdsl.formats.onnx_file.graph import Graph
from netdsl.formats.onnx_file.step import Step, switched_off
from netdsl.graph.wiring import Read, Wiring
from netdsl.reading.cells import show
from netdsl.version import __version__

if TYPE_CHECKING:
    from netdsl.runtime import Machine

IR_VERSION, OPSET = 8, 17  # fixed, since the package's defaults can be newer than any runtime reads


def serialise(machine: Machine) -> bytes:
    graph, conversions = Graph(machine.dtype, "input"), Conversions(machine)
    is_sequence = machine.wiring.memory or conversions.longest_lag
    rows = graph("Concat", graph("Shape", "input", end=1), [1], axis=0)
    if is_sequence:
        outputs = _Scans(machine, conversions, graph, rows).outputs()
    else:
        step = Step(machine, graph, rows, {}, {})
        step.run(_encode(graph, conversions, "input"), machine.wiring.layers)
        outputs = _decode(graph, conversions, step.outputs())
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
    helper.set_model_props(
        model, _column_metadata(conversions) | _name_metadata(machine.wiring) | spec_metadata(machine, whole)
    )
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


class _Scans:
    """Scans over time, each of which runs every sequence from its start. What a layer reverses has its own scan."""

    def __init__(self, machine: Machine, conversions: Conversions, graph: Graph, rows: str) -> None:
        self.machine, self.wiring, self.conversions = machine, machine.wiring, conversions
        self.graph, self.rows = graph, rows
        # Left to Scan, this crashes onnxruntime on an empty batch.
        self.by_step = graph("Transpose", "input", perm=[1, 0, 2])
        self.reversed: dict[Read, str] = {}

    def outputs(self) -> str:
        conversions = self.conversions

        def decoded(step: Step) -> Any:
            body, vectors = step.graph, _decode(step.graph, conversions, step.outputs())
            return body.computing_in(conversions.output_type).declare(vectors, "batch", conversions.outputs.size)

        scanned = self._scan([layer.name for layer in self.wiring.outputs], decoded)
        return self.graph("Transpose", scanned, perm=[1, 0, 2])

    def _backwards(self, read: Read) -> str:
        if read not in self.reversed:
            found = self._scan(
                [read.units.layer], lambda step: step.graph.declare(step.units(read), "batch", read.units.size)
            )
            self.reversed[read] = self.graph("Slice", found, [-1], [-(2**62)], [0], [-1])
        return self.reversed[read]

    def _scan(self, layers: list[str], result: Callable[[Step], Any]) -> str:
        """[steps, batch, units] of what `result` declares. It carries the count of steps, and the delayed values."""
        wiring, conversions, graph = self.wiring, self.conversions, self.graph
        ahead = nx.subgraph_view(wiring.graph, filter_edge=lambda _, __, key: not wiring.edges[key].is_reversed)
        wanted = set(layers).union(*(nx.ancestors(ahead, name) for name in layers))
        reads = [read for layer in wiring.layers.values() if layer.name in wanted for read in wiring.reads(layer)]
        earlier = {read: self._backwards(read) for read in reads if read.is_reversed}
        depths = {layer.name: conversions.longest_lag for layer in wiring.outputs if conversions.longest_lag}
        depths |= {name: n for name, n in wiring.depths.items() if name in wanted and n > depths.get(name, 0)}
        body = graph.body()
        age, given, pasts = body.fresh("age"), body.fresh("step"), {name: body.fresh("past") for name in depths}
        known, step = _encode(body, conversions, given), Step(self.machine, body, self.rows, pasts, depths)
        step.reversed = {read: body.fresh("reversed") for read in earlier}
        if conversions.longest_lag:
            forecasts = (
                body("IsNaN", given),
                body("GreaterOrEqual", age, np.where(conversions.lags, conversions.lags, np.inf)),
            )
            known = body("Where", body("And", *forecasts), _forecast(step, conversions), known)
        step.run(known, wanted)
        widths = {name: depth * wiring.layers[name].size for name, depth in depths.items()}
        loop_body = body.finish_body(
            [
                body.declare(age),
                *(body.declare(pasts[name], "batch", width) for name, width in widths.items()),
                body.computing_in(conversions.input_type).declare(given, "batch", conversions.inputs.size),
                *(body.declare(value, "batch", read.units.size) for read, value in step.reversed.items()),
            ],
            [
                body.declare(body("Add", age, 1.0)),
                *(body.declare(step.next_past(name), "batch", width) for name, width in widths.items()),
                result(step),
            ],
        )
        rest = []
        for name, depth in depths.items():
            layer = wiring.layers[name]
            start = np.where(switched_off(layer), 0.0, spread(layer.start, layer.shape))
            rest.append(graph("Expand", np.tile(start, (1, depth)), self.rows))
        sequences = self.by_step, *earlier.values()
        attributes = {"body": loop_body, "num_scan_inputs": len(sequences)}
        return graph.add_node(len(rest) + 2, "Scan", 0.0, *rest, *sequences, **attributes)[-1]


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


def _name_metadata(wiring: Wiring) -> dict[str, str]:
    """Metadata that names each place in the input and the output, with null for a unit that has no name."""
    sides = {"input_names": wiring.inputs, "output_names": wiring.outputs}
    return {
        key: json.dumps([name for layer in layers for name in layer.names or [None] * layer.size])
        for key, layers in sides.items()
        if any(layer.names for layer in layers)
    }


def _column_metadata(conversions: Conversions) -> dict[str, str]:
    """Metadata that says where each column of the table lies, and what its units stand for."""
    encoding, listed = conversions.encoding, {}
    for key, role in ("inputs", "input"), ("outputs", "target"):
        if encoding.states(role):
            listed[key] = [
                {"name": c.name, "start": encoding.units(c).start, "size": c.size, "coding": c.coding}
                | ({} if c.coding in ("number", "date", "index") else {"levels": list(c.levels)})
                | ({"labels": list(map(show, c.categories))} if c.is_classes else {})
                | ({"rare": list(map(show, c.rare))} if c.rare else {})
                for c in (encoding.inputs if role == "input" else encoding.targets)
            ]
    return {key: json.dumps(columns) for key, columns in listed.items()}
