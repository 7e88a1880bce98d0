"""Runs an ONNX graph on traced tensors, which drafts a network from its inputs to its outputs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import onnx

from netdsl.access import Folder
from netdsl.errors import SpecError
from netdsl.formats.onnx_import.draft import Draft, Layer
from netdsl.formats.onnx_import.nodes import Node, array_of, number_type, text
from netdsl.formats.onnx_import.operators import OPERATORS
from netdsl.formats.onnx_import.operators.loops import is_over_time
from netdsl.formats.onnx_import.shapes import foreseen
from netdsl.formats.onnx_import.tensors import (
    Examples,
    TooLarge,
    Traced,
    Unsupported,
    Untraced,
    Value,
    checked_shape,
    compressed,
    require,
    within,
)

MOST_NODES, MOST_OPERANDS = 5_000, 50_000
MOST_WORK = 2**26  # cells in all of the tensors together; a node counts as at least 1,000
_MANUAL = "docs/import.md lists what can be imported"
_SMALLER = "export a smaller model, or this one with smaller inputs and a batch of 1"
# What a malformed node makes NumPy or an operator raise.
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, ArithmeticError


@dataclass(frozen=True)
class Layout:
    """Which axes of the inputs are the batch and the time steps."""

    batch: int | None
    time: int | None


def trace(model: onnx.ModelProto, file: str, folder: Folder, sample: tuple[int, int]) -> Draft:
    """`sample` is the rows and steps to trace, where the model takes any number.

    ONNX does not say what an input's axes mean, so each usual layout is tried until the model fits one.
    """
    nodes = list(_all_nodes(model.graph))
    if len(nodes) > MOST_NODES:
        raise SpecError(f"`{file}` has {len(nodes):,} nodes, and the limit is {MOST_NODES:,}", help=_SMALLER)
    if (count := sum(len(node.input) for node in nodes)) > MOST_OPERANDS:
        raise SpecError(
            f"the nodes of `{file}` have {count:,} inputs, and the limit is {MOST_OPERANDS:,}", help=_SMALLER
        )
    if unknown := [node for node in nodes if node.op_type not in OPERATORS.get(node.domain, ())]:
        others = sorted({f"`{text(node.op_type)[:40]}`" for node in unknown if node.op_type != unknown[0].op_type})
        also = f"; nor is {' or '.join(others[:10])}" * bool(others)
        raise SpecError(f"in `{file}`, {_described(unknown[0])} is not supported{also}", help=_MANUAL)
    is_recurrent = any(map(is_over_time, nodes))
    layouts = [Layout(0, 1), Layout(1, 0), Layout(None, 0)] if is_recurrent else [Layout(0, None), Layout(None, None)]
    faults = []
    for layout in layouts:
        tracer = _Tracer(model, file, folder, sample)
        try:
            with np.errstate(all="ignore"):
                return tracer.whole(layout)
        except SpecError as fault:
            # A copy, since the fault's traceback holds every tensor that was traced.
            faults.append((tracer.done, SpecError(fault.message, fault.span, fault.help)))
    raise max(faults, key=lambda each: each[0])[1]  # from the layout that got furthest


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g)


def _described(node: onnx.NodeProto) -> str:
    name = text(node.name) or next(map(text, node.output), "")
    return f"the operator `{text(node.op_type)[:40]}` of node `{name[:120]}`"


class _Tracer:
    def __init__(self, model: onnx.ModelProto, file: str, folder: Folder, sample: tuple[int, int]) -> None:
        self.graph, self.file, self.folder, self.sample = model.graph, file, folder, sample
        self.opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=1)
        self.done = self.work = 0

    @contextmanager
    def blaming(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Unsupported as fault:
            remedy = _SMALLER if isinstance(fault, TooLarge) else _MANUAL
            raise SpecError(f"`{self.file}` cannot be imported: {subject} {fault}", help=remedy) from None
        except MemoryError:
            raise SpecError(f"`{self.file}` cannot be imported: {subject} runs out of memory", help=_SMALLER) from None
        except _MALFORMED as fault:
            cause = f"{subject} is malformed ({str(fault)[:150]})"
            raise SpecError(f"`{self.file}` is damaged: {cause}", help="export the model again") from None

    def whole(self, layout: Layout) -> Draft:
        given = self._inputs(layout) | self._constants(self.graph)
        work, read = self.work, 0
        for proto, inputs, outputs in foreseen(self.graph, self.opset, given, partial(self._results, {})):
            with self.blaming(_described(proto)):
                self._count(map(checked_shape, outputs))
                read += sum(map(math.prod, inputs))  # weights that many nodes share become a copy for each
                within(read <= MOST_WORK, f"takes the model past the limit of {MOST_WORK:,} values read in all")
        self.work = work  # tracing counts them again, with those that could not be foreseen
        self._outputs(self._run_nodes(self.graph, given), layout)
        return self.draft

    def run(
        self, outer: Mapping[str, Value], graph: onnx.GraphProto, given: Mapping[str, Value], scalars_only: bool = False
    ) -> dict[str, Value]:
        """Every value of a loop's body, by name. With `scalars_only`, whatever reads more than a number is untraced."""
        return self._run_nodes(graph, {**outer, **given, **self._constants(graph)}, scalars_only)

    def _constants(self, graph: onnx.GraphProto) -> dict[str, Value]:
        values = {}
        for tensor in graph.initializer:
            with self.blaming(f"the constant `{text(tensor.name)[:120]}`"):
                values[tensor.name] = array_of(tensor, self.folder)
                self._count([values[tensor.name].shape])
        return values

    def _run_nodes(
        self, graph: onnx.GraphProto, values: dict[str, Value], scalars_only: bool = False
    ) -> dict[str, Value]:
        for proto in graph.node:
            with self.blaming(_described(proto)):
                if missing := [name for name in proto.input if name and name not in values]:
                    raise Unsupported(f"reads `{text(missing[0])[:120]}`, which no earlier node gives")
                inputs = [values[name] if name else None for name in proto.input]
                untraced = [each for each in inputs if isinstance(each, Untraced)]
                if scalars_only and any(isinstance(it, Traced) or getattr(it, "ndim", 0) for it in inputs):
                    results: list[Value] = [Untraced()] * len(proto.output)
                elif untraced and not (proto.op_type == "Gather" and untraced[0].is_step and not scalars_only):
                    is_label = proto.op_type in ("Cast", "Identity", "Reshape")
                    results = [untraced[0] if is_label else Untraced()] * len(proto.output)
                else:
                    results = self._results(values, proto, inputs)
                self._count(each.shape for each in results if not isinstance(each, Untraced))
                # A further output, such as a pool's indices, matters only if something reads it.
                values.update(zip(proto.output, results + [Untraced()] * len(proto.output), strict=False))
            self.done += 1
        return values

    def _results(self, values: Mapping[str, Value], proto: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
        node = Node(proto, self.opset, self.draft, self.folder, partial(self.run, values))
        result = OPERATORS[proto.domain][proto.op_type](node, *inputs)
        results = result if isinstance(result, list) else [result]
        keeps_type = proto.domain != "ai.onnx.ml" and proto.op_type not in ("Cast", "Where", "Loop", "Scan")
        if keeps_type and inputs and isinstance(inputs[0], Traced) and inputs[0].is_integer:
            results = [replace(each, is_integer=True) for each in results]
        return results

    def _count(self, shapes: Iterable[tuple[int, ...]]) -> None:
        self.work += 1000 + sum(map(math.prod, shapes))
        within(self.work <= MOST_WORK, f"takes the model past the limit of {MOST_WORK:,} values in all")

    def _inputs(self, layout: Layout) -> dict[str, Value]:
        constants, values = {tensor.name for tensor in self.graph.initializer}, dict[str, Value]()
        for each in (each for each in self.graph.input if each.name not in constants):
            with self.blaming(f"the input `{text(each.name)[:120]}`"):
                values[each.name] = self._input(each, layout, is_first=not values)
        if not values:
            raise SpecError(f"`{self.file}` is damaged: its graph has no inputs", help="export the model again")
        return values

    def _input(self, declared: onnx.ValueInfoProto, layout: Layout, is_first: bool) -> Traced:
        kind, axes = declared.type.tensor_type, (layout.batch, layout.time)
        require(kind.HasField("shape"), "is not a tensor with a stated shape")
        dtype, sizes = number_type(kind.elem_type), [max(dim.dim_value, 0) for dim in kind.shape.dim]
        require(dtype.kind != "O" and dtype != np.float16, "holds text or 16-bit floats")
        is_one_vector = is_first and len(sizes) == 1 and sizes[0] and layout.batch is not None
        require(not is_one_vector and all(axis is None or axis < len(sizes) for axis in axes), "has too few axes")
        for axis, size in enumerate(sizes):
            require(size or axis in axes, f"has no fixed size along its axis {axis}")
        shape = checked_shape(size or self.sample[axes.index(axis)] for axis, size in enumerate(sizes))
        rows, steps = (1 if axis is None else shape[axis] for axis in axes)
        if is_first:
            self.draft = Draft(rows, steps, np.float64 if dtype == np.float64 else np.float32)
            self.draft.has_open_rows, self.draft.has_open_steps = (at is not None and not sizes[at] for at in axes)
        is_alike = (rows, steps) == (self.draft.rows, self.draft.steps)
        require(is_alike, "does not have the same batch and time steps as the first input")
        own = [1 if axis in axes else size for axis, size in enumerate(shape)]
        layer = self.draft.add(text(declared.name), [size for size in own if size > 1], role="input")
        places = np.indices(shape, sparse=True)
        moments = self.draft.moments(*(0 if axis is None else places[axis] for axis in axes))
        return Traced.of(layer.units.reshape(own), moments, dtype.kind in "iu")

    def _outputs(self, values: dict[str, Value], layout: Layout) -> None:
        """A classifier's label is left out, and names the units of its scores."""
        draft, classes, outputs = self.draft, tuple[str, ...](), list[Layer]()
        automatic = {text(node.name).removeprefix("node_") for node in self.graph.node if node.name[:5] == "node_"}
        for each in self.graph.output:
            with self.blaming(f"the output `{(name := text(each.name))[:120]}`"):
                if isinstance(value := values[each.name], Untraced) and value.classes:
                    classes = value.classes
                    continue
                require(isinstance(value, Traced), "is constant, or is something that no layer can hold")
                rows, steps = ([*dict.fromkeys(compressed(it).ravel().tolist())] for it in draft.rows_and_steps(value))
                is_by_row = layout.time is not None or (np.diff(value.moments.ravel()) >= 0).all()
                require(is_by_row and rows == [*range(draft.rows)], "does not have each row of the batch in turn")
                require(steps in ([*range(draft.steps)], [draft.steps - 1]), "has neither every step nor only the last")
                draft.answers_once |= len(steps) < draft.steps
                examples = Examples([value])
                units = np.atleast_1d(examples.one(value.units))
                layer = draft.whole(units) or draft.as_layer(units)
                if layer.role != "hidden" or layer.first < max((it.first for it in outputs), default=0):
                    layer = draft.add("", layer.shape, formula=layer.ref)  # outputs are declared in their order
                layer.role, layer.name = "output", "" if name in automatic else name
                outputs.append(layer)
        if not outputs:
            raise SpecError(f"`{self.file}` has no output that a layer can hold", help="export its scores too")
        if outputs[0].shape == (len(classes),) and len(set(classes)) == len(classes):
            outputs[0].options["names"] = list(classes)
