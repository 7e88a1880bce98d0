"""Resolving layers: their formulas, biases and `learn` values."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from netdsl.errors import SpecError, suggest
from netdsl.formula import Expr, Value, leaf, lift, name
from netdsl.formula.shapes import broadcast
from netdsl.graph.arguments import each
from netdsl.graph.declarations import OF_LAYER_VALUES, LayerSpec, OpenShape, write_shape
from netdsl.graph.names import picked, stated_names
from netdsl.graph.patterns import Full
from netdsl.graph.resolve.conflicts import check_layer
from netdsl.graph.resolve.context import Context
from netdsl.graph.resolve.defaults import only_pooled
from netdsl.graph.resolve.integration import integrations
from netdsl.graph.resolve.tensors import distribution, fitted
from netdsl.graph.shapes import MAX_PICKED, Open, closed, fitted_formula, layer_formula, stated_shape
from netdsl.graph.traits import LayerTraits
from netdsl.graph.wiring import Layer, Link, Shape, Tensor
from netdsl.syntax import Call, Written
from netdsl.syntax.formulas import NAMES, Inliner
from netdsl.syntax.options.layers import INIT, START
from netdsl.syntax.scope import describe
from netdsl.syntax.tree import Node
from netdsl.syntax.values import shape_of
from netdsl.syntax.writer import write_node
from netdsl.wording import counted


class LayerResolver:
    """Gives each declared layer its formula and its own tensors, once the links are resolved."""

    def __init__(self, context: Context, links: list[Link], temperatures: Mapping[str, Value]) -> None:
        self.context, self.topology, self.temperatures = context, context.topology, temperatures
        self.integrations = integrations(context)
        self.activations: dict[tuple[str, OpenShape, Expr], tuple[Written, Shape]] = {}
        self.done: dict[str, Layer] = {}
        self.learned: dict[str, list[Tensor]] = defaultdict(list)
        self.into: dict[str, list[Link]] = defaultdict(list)
        self.out_of: dict[str, list[Link]] = defaultdict(list)
        for link in links:
            self.into[link.target.layer].append(link)
            self.out_of[link.source.layer].append(link)

    def layers(self) -> dict[str, Layer]:
        for spec in sorted(self.topology.layers.values(), key=lambda spec: "tie" in spec.options):
            with self.context.gathering():
                self.done[spec.name] = self._layer(spec)
        return {name: self.done[name] for name in self.topology.layers if name in self.done}

    def _layer(self, spec: LayerSpec) -> Layer:
        options = spec.options
        check_layer(spec)
        _check_names(spec, stated_names(self.topology, spec), self.context.shapes[spec.name])
        names = self.context.shapes.names.get(spec.name)
        stated_shape(self.topology, spec, self.context.shapes)  # for the mistakes in its sizes
        loss = self.topology.scope.formula("loss", options["loss"]) if "loss" in options else None
        learning = self.context.learning(spec, spec.role)
        formula, made = None, tuple[int, ...]()
        if spec.role != "input":
            formula, made = self._formula(spec, learning)
        shape = closed(self.context.shapes[spec.name])
        if broadcast(made, shape) != shape:
            message = f"this formula gives the shape {write_shape(made)}, and `{spec.name}` is {write_shape(shape)}"
            raise SpecError(message, spec.span, f"write `{spec.name}{write_shape(made)}` or `{spec.name}[_]`")
        bias, activation = None, None
        if formula and spec.has_net_input:
            node = spec.derivative or self.context.activation(spec.name)
            activation = str(formula) if Node("name", "net") in node.walk() else node.value
            bias = self._bias(spec, shape, learning)
        if len(options.get("learned", ())) > len(self.learned[spec.name]):
            raise spec.fault(
                "learned", f"`learned` has more items than `{spec.name}` has `learn`s", "give one for each"
            )
        for option in (*OF_LAYER_VALUES, "tie"):
            if option in options and not bias and not self.learned[spec.name]:
                message = f"`{option}` applies to a bias or a `learn` value, and `{spec.name}` has neither"
                raise spec.fault(option, message, "put it on the layer's links")
        return Layer(
            spec.name,
            spec.role,
            shape,
            activation,
            formula,
            bias,
            start=_per_unit(spec, "start", options.get("start", 0), shape),
            off=_off(spec, shape, names),
            loss=loss,
            columns=tuple(options["columns"]) if "columns" in options else None,
            span=spec.span,
            dropout=options.get("dropout", 0),
            is_penalty=spec.is_penalty,
            integration=self.integrations.get(spec.name),
            names=names,
        )

    def _lender(self, spec: LayerSpec) -> Layer | None:
        """The layer that owns this one's bias and `learn` values, if it is another."""
        if (name := spec.options.get("tie")) is None:
            return None
        if (name := self.topology.canonical(name)) not in self.topology.layers:
            raise spec.fault("tie", f"no layer is named `{name}`", suggest(name, self.topology.layers))
        if "tie" in self.topology.layers[name].options:
            raise spec.fault("tie", f"`{name}` is itself tied", "tie to the layer that owns the values")
        if name not in self.done:
            raise Open
        return self.done[name]

    def _formula(self, spec: LayerSpec, learning: dict[str, Any]) -> tuple[Written, Shape]:
        """Its formula, and the shape that this gives. Layers share that of an activation with nothing of their own."""
        shape = self.context.shapes[spec.name]
        names = NAMES["activation"] | {"temperature": lift(self.temperatures.get(spec.name, 1.0))}
        learn = partial(self._learn, spec, learning)
        if spec.equation:
            return fitted_formula(spec, layer_formula(self.topology, spec, self.context.units, names, learn), shape)
        node = self.context.activation(spec.name)
        if (key := (write_node(node), shape, names["temperature"])) in self.activations:
            return self.activations[key]
        inliner = Inliner("activation", self.topology.scope.definitions, names, learn=learn)
        found = fitted_formula(spec, inliner.activation(node), shape)
        if not self.learned[spec.name]:
            self.activations[key] = found
        return found

    def _learn(self, spec: LayerSpec, learning: dict[str, Any], node: Node) -> Expr:
        """The next `learn(v)` of the layer's formula. A bare list is the same thing, frozen."""
        tensors, shape = self.learned[spec.name], self.context.shapes[spec.name]
        number, trainable = len(tensors), node.kind == "call"
        start = self.topology.scope.value(self.context.with_sizes(node.args[0] if trainable else node))
        if not START.accepts(start):
            if isinstance(start, list):
                raise SpecError("this is not a rectangular list of numbers", node.span, "give one for each unit")
            raise SpecError(f"`learn` cannot start from {describe(start)}", node.span, f"give {START.wanted}")
        if None in shape:
            return name("_")
        if trainable and node.args[1:]:
            shape = self._shared_over(spec, node.args[1], closed(shape))
        if lender := self._lender(spec):
            lent = self.learned[lender.name]
            if number >= len(lent) or lent[number].shape != shape:
                raise spec.fault("tie", f"`{lender.name}` has no such `learn` value", "give both one shape and formula")
            tensors.append(lent[number])
            return leaf(lent[number])
        trained = dict(enumerate(spec.options.get("learned", ()))).get(number)
        option, given = ("learn", start) if trained is None else ("learned", trained)
        owner = replace(spec, span=node.span or spec.span)
        if isinstance(given, int | float) or _is_drawn(given):
            begins: dict[str, Any] = {"init": self._init(owner, option, given)}
        else:
            values = self.context.loaded(owner, option, given)
            begins = {} if values is None else {"given": _per_unit(owner, option, values, closed(shape))}
        fields = begins | (learning if trainable else {"frozen": True, "is_literal": trained is None})
        tensors.append(Tensor(spec.key(f"learn{number}"), closed(shape), **fields))
        return leaf(tensors[-1])

    def _shared_over(self, spec: LayerSpec, axis: Node, shape: Shape) -> Shape:
        """The shape of a `learn(v, axis=…)`: the layer's, with one value for the whole of each other axis."""
        axes = each(self.topology.scope.value(axis.args[0]))
        if not all(type(number) is int and -len(shape) <= number < len(shape) for number in axes):
            message = f"this is not an axis of `{spec.name}{write_shape(shape)}`"
            raise SpecError(message, axis.span, "axes count from 0, or back from -1")
        return tuple(size if at in axes or at - len(shape) in axes else 1 for at, size in enumerate(shape))

    def _bias(self, spec: LayerSpec, shape: Shape, learning: dict[str, Any]) -> Tensor | None:
        links, stated = self.context.incoming[spec.name], spec.options.get("bias")
        distant = any(link.options.get("distance") for link in links)
        if distant and stated is not None:
            raise spec.fault("bias", f"`{spec.name}` takes a `distance` link, and so has no bias", "leave it out")
        if stated is None and ("bias" in spec.options or distant or only_pooled(links)):
            return None
        if lender := self._lender(spec):
            if lender.bias and lender.bias.shape not in (shape[-len(lender.bias.shape) :], (1,)):
                message = f"the bias of `{lender.name}` does not fit `{spec.name}{write_shape(shape)}`"
                raise spec.fault("tie", message, "give both layers one shape")
            return lender.bias
        if _is_drawn(stated):
            return Tensor(spec.key("bias"), self._channels(spec, shape), self._init(spec, "bias", stated), **learning)
        if (stated := self.context.loaded(spec, "bias", stated)) is None:
            return Tensor(spec.key("bias"), self._channels(spec, shape), **learning)
        own = shape if math.prod(shape_of(stated) or ()) == math.prod(shape) > 1 else self._channels(spec, shape)
        given = fitted(spec, "bias", stated, own, "one for each unit or channel", (math.prod(own),))
        return Tensor(spec.key("bias"), own, given=given, **learning)

    def _init(self, spec: LayerSpec, option: str, stated: Any) -> tuple[Any, ...]:
        """`glorot` and `he` follow the numbers of connections into and out of one of the layer's units."""
        if getattr(stated, "name", None) == "spectral":
            raise spec.fault(option, "`spectral` needs a square matrix", "use it on a layer's link to itself")
        size = math.prod(closed(self.context.shapes[spec.name]))
        fan_in, fan_out = (
            sum(link.connections for link in side[spec.name]) / size for side in (self.into, self.out_of)
        )
        return distribution(stated, LayerTraits(), False, fan_in, fan_out)

    def _channels(self, spec: LayerSpec, shape: Shape) -> Shape:
        """The shape of a bias: a layer that shares its weights over positions shares its bias too."""
        links = [link for link in self.into[spec.name] if not isinstance(link.pattern, Full)]
        declared = {id(link) for link in self.context.incoming[spec.name] if not issubclass(link.pattern_class, Full)}
        if len(links) < len(declared):
            raise Open
        maps = [link.index_map for link in links if link.target.shape == shape]
        shared = [shape[m.shared_axes :] or (1,) for m in maps if m.shared_axes < len(m.target)]
        return min([shape, *shared], key=math.prod)


def _is_drawn(start: Any) -> bool:
    return isinstance(start, Call | str) and INIT.accepts(start)


def _check_names(spec: LayerSpec, names: Sequence[str] | None, shape: OpenShape) -> None:
    if names is None:
        return
    if len(shape) > 1:
        message = f"only a layer with one axis has names, and `{spec.name}` is {write_shape(shape)}"
        raise spec.fault("names", message, "leave them out")
    if shape != (len(names),):
        message = f"`{spec.name}{write_shape(shape)}` is given {counted(len(names), 'name')}"
        raise spec.fault("names", message, f"give one for each unit, or write `{spec.name}[_]`")
    if len({*names}) < len(names):
        raise spec.fault("names", f"the name `{Counter(names).most_common(1)[0][0]}` is listed twice", "change one")


def _per_unit(spec: LayerSpec, option: str, value: Any, shape: Shape) -> Any:
    if isinstance(value, int | float):
        return float(value)
    return fitted(spec, option, value, shape, "one for each unit", (math.prod(shape),))


def _off(spec: LayerSpec, shape: Shape, names: Sequence[str] | None) -> Any:
    if isinstance(off := spec.options.get("off", False), bool):
        return off
    import numpy as np

    if words := [unit for unit in off if isinstance(unit, str)]:
        span = spec.options.spans.get("off") or spec.span
        off = [*(unit for unit in off if not isinstance(unit, str)), *picked(spec.name, names, words, span)]
    if max(off, default=0) >= (size := math.prod(shape)):
        raise spec.fault("off", f"`{spec.name}` has no unit {max(off)}", f"its units count from 0 to {size - 1:,}")
    if size > MAX_PICKED:
        raise spec.fault("off", f"`{spec.name}` has {size:,} units", f"units can be picked from at most {MAX_PICKED:,}")
    flags = np.zeros(size, dtype=bool)
    flags[off] = True
    return flags.reshape(shape)
