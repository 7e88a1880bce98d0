"""From declarations to a `Wiring`, gathering every mistake on the way."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from netdsl.errors import Error, SpecError, suggest
from netdsl.formula import Expr, const, leaf, lift, name
from netdsl.graph.cycles import cycle_faults
from netdsl.graph.declarations import Declaration, End, LayerSpec, LinkSpec, write_shape
from netdsl.graph.links import Linker
from netdsl.graph.settling import settle_groups
from netdsl.graph.shapes import (
    Open,
    broadcast,
    closed,
    formula_shape,
    infer_shapes,
    layer_formula,
    sizes_target,
    units_of,
)
from netdsl.graph.tensors import fitted
from netdsl.graph.wiring import Layer, Link, Pool, Shape, Tensor, Units, Window, Wiring
from netdsl.syntax.formulas import Inliner, check_definition
from netdsl.syntax.parser import raise_all
from netdsl.syntax.tree import Node
from netdsl.syntax.values import shape_of

if TYPE_CHECKING:
    from netdsl.graph.network import Network

_LEARNING = ("learned", "frozen", "rule", "rate")


def incoming(network: Network) -> dict[str, list[LinkSpec]]:
    links = defaultdict(list)
    for link in network.links:
        links[link.target.layer].append(link)
        if link.symmetric:
            links[link.source.layer].append(link)
    return links


def _only_pooled(links: list[LinkSpec]) -> bool:
    return bool(links) and all(link.weightless for link in links)


def unsettled(network: Network) -> list[str]:
    links = incoming(network)
    given = {link.options.get("name") for link in network.links if "weights" in link.options} - {None}
    return [
        word
        for word, layer in network.layers.items()
        if layer.role == "output"
        and not (layer.formula or "activation" in layer.options or _only_pooled(links[word]))
        and not any("weights" in link.options or link.options.get("tie") in given for link in links[word])
    ]


class Resolver:
    """A part that is wrong, or whose size is still open, is left out, and so is whatever depends on it."""

    def __init__(self, network: Network, seed: int) -> None:
        self.network, self.seed = network, seed
        self.faults: list[Error] = []
        self.unread: list[Error] = []  # files that may not be opened: no mistake, until the values are needed
        self.shapes = infer_shapes(network)
        self.incoming = incoming(network)
        self.layers: dict[str, Layer] = {}
        self._learned: dict[str, list[Tensor]] = {}
        for definition in network.scope.definitions.values():
            with self.gathering():
                check_definition(definition, network.scope.definitions)
        self.settles, self._temperatures = settle_groups(network, self.faults)
        self.links = Linker(self).links()
        self._into: dict[str, list[Link]] = defaultdict(list)
        for link in self.links:
            self._into[link.target.layer].append(link)
        for spec in sorted(network.layers.values(), key=lambda spec: "tie" in spec.options):
            with self.gathering():
                self.layers[spec.name] = self._layer(spec)
        self.layers = {word: self.layers[word] for word in network.layers if word in self.layers}
        self.partial = Wiring(network.name, self.layers, tuple(self.links), self.settles)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except Open:
            pass
        except SpecError as fault:
            self.faults.append(fault)

    def mistakes(self) -> list[Error]:
        faults = self.faults + cycle_faults(self.partial)
        if not any(layer.role in ("output", "visible") for layer in self.network.layers.values()):
            remedy = "declare one, as in `output y`" if self.network.layers else "start with `network xor = 2-1-1x`"
            message = (
                f"`{self.network.name}` has no output layer" if self.network.layers else "there is no network here"
            )
            faults.append(SpecError(message, self.network.span, remedy))
        return faults

    def wiring(self) -> Wiring:
        faults = self.mistakes() + self.unread
        for word, shape in self.shapes.items():
            if None in shape and not faults:
                message = f"the size of `{word}{write_shape(shape)}` is not known yet"
                faults.append(SpecError(message, self.network.layers[word].span, "train it on data, or write the size"))
        raise_all(faults)
        losses: dict[str, Expr] = {"cross_entropy": name("cross_entropy")}
        for word in Inliner("loss", self.network.scope.definitions, {}).known("loss"):
            with suppress(SpecError):  # one that needs arguments has no meaning by its name alone
                losses[word] = self.network.scope.formula("loss", Node("name", word))
        return replace(self.partial, losses=losses)

    def units(self, end: End) -> Units:
        return units_of(self.network, self.shapes, end)

    def activation(self, word: str) -> Node:
        default = "linear" if _only_pooled(self.incoming[word]) else "sigmoid"
        node: Node = self.network.layers[word].options.get("activation", Node("name", default))
        return node

    def learning(self, spec: Declaration, role: str) -> dict[str, Any]:
        """How a link's or a layer's tensors learn, as `Tensor` fields."""
        options = spec.options
        rule = self.network.scope.formula("rule", options["rule"]) if "rule" in options else None
        if rule and "target" in rule.names() and role == "hidden":
            raise spec.fault(
                "rule", f"`{rule}` needs a target, and a hidden layer has none", "use it on an output layer"
            )
        return {"frozen": options.get("frozen", False), "rule": rule, "rate": float(options.get("rate", 1))}

    def _layer(self, spec: LayerSpec) -> Layer:
        options = spec.options
        self._check_options(spec)
        loss = self.network.scope.formula("loss", options["loss"]) if "loss" in options else None
        learning = self.learning(spec, spec.role)
        formula = None if spec.role == "input" else self._formula(spec, learning)
        shape = closed(self.shapes[spec.name])
        if spec.formula and formula and broadcast(spec, made := formula_shape(spec, formula), shape) != shape:
            message = f"this formula gives the shape {write_shape(made)}, and `{spec.name}` is {write_shape(shape)}"
            raise SpecError(message, spec.span, f"write `{spec.name}{write_shape(made)}` or `{spec.name}[_]`")
        bias, activation = None, None
        if spec.role != "input" and not spec.formula:
            node = self.activation(spec.name)
            activation = node.value if node.kind in ("name", "call") else str(formula)
            bias = self._bias(spec, shape, learning)
        if not bias and not self._learned.get(spec.name):
            for option in (option for option in (*_LEARNING, "tie") if option in options):
                message = f"`{option}` applies to a bias or a `learn` value, and `{spec.name}` has neither"
                raise spec.fault(option, message, "put it on the layer's links")
        start = self._per_unit(spec, "start", options.get("start", 0), shape)
        columns = tuple(options["columns"]) if "columns" in options else None
        return Layer(
            spec.name,
            spec.role,
            shape,
            activation,
            formula,
            bias,
            start,
            self._off(spec, shape),
            loss,
            columns,
            spec.span,
        )

    def _check_options(self, spec: LayerSpec) -> None:
        shape = self.shapes[spec.name]
        inferable = spec.formula or any(map(sizes_target, self.incoming[spec.name]))
        waiting = inferable and (self.faults or self.network.unsized)
        if None in shape and not waiting and (spec.role == "hidden" or shape.count(None) > 1) and not spec.formula:
            remedy = "write the size; `_` follows from a window, a pool, `one_to_one`, a formula, or once from the data"
            raise SpecError(f"the size of `{spec.name}{write_shape(shape)}` cannot be inferred", spec.span, remedy)
        if spec.formula and spec.role in ("input", "visible"):
            raise SpecError(
                f"`{spec.name}` takes its values from the data", spec.span, "give a formula to a hidden layer"
            )
        for barred, reason, applies in (
            (("activation", "bias", *_LEARNING, "tie", "loss"), "an input layer", spec.role == "input"),
            (("columns", "loss"), "a hidden layer", spec.role == "hidden"),
            (("activation", "bias"), "a formula layer", spec.formula is not None),
            (("bias", *_LEARNING), "a layer that is tied to another", "tie" in spec.options),
        ):
            for option in (option for option in barred if applies and option in spec.options):
                raise spec.fault(option, f"`{option}` does not apply to `{spec.name}`, {reason}", "leave it out")

    def _lender(self, spec: LayerSpec) -> Layer | None:
        if (word := spec.options.get("tie")) is None:
            return None
        if word not in self.network.layers:
            raise spec.fault("tie", f"no layer is named `{word}`", suggest(word, self.network.layers))
        if "tie" in self.network.layers[word].options:
            raise spec.fault("tie", f"`{word}` is itself tied", "tie to the layer that owns the values")
        if word not in self.layers:
            raise Open
        return self.layers[word]

    def _formula(self, spec: LayerSpec, learning: dict[str, Any]) -> Expr:
        tensors = self._learned[spec.name] = []
        lender, overrides = self._lender(spec), dict(enumerate(spec.options.get("learned", ())))

        def learn(node: Node) -> Expr:
            shape, number = self.shapes[spec.name], len(tensors)
            if None in shape:
                return name("_")
            start = self.network.scope.value(node.args[0] if node.kind == "call" else node)
            if shape_of(start) is None:
                raise SpecError("this is not a rectangular list of numbers", node.span, "give one for each unit")
            if lender:
                lent = self._learned.get(lender.name, [])
                if number >= len(lent) or lent[number].shape != shape:
                    raise spec.fault(
                        "tie", f"`{lender.name}` has no such `learn` value to share", "give both one shape and formula"
                    )
                tensors.append(lent[number])
                return leaf(lent[number])
            given = start if overrides.get(number) is None else overrides[number]
            values = self._per_unit(replace(spec, span=node.span or spec.span), "learned", given, closed(shape))
            init, array = (("constant", values), None) if isinstance(values, float) else (Tensor.init, values)
            fields = learning if node.kind == "call" else {"frozen": True}
            tensors.append(Tensor(spec.key(f"learn{number}"), closed(shape), init, array, **fields))
            return leaf(tensors[-1])

        names = {"temperature": lift(self._temperatures.get(spec.name, const(1.0)))}
        if spec.formula:
            formula = layer_formula(self.network, spec, self.units, names, learn)
            if None in self.shapes[spec.name] and spec.role == "hidden":
                formula_shape(spec, formula)
                raise SpecError(f"the size of `{spec.name}` cannot be inferred", spec.span, "write the size")
        else:
            formula = Inliner("activation", self.network.scope.definitions, names, learn=learn).activation(
                self.activation(spec.name)
            )
        if len(overrides) > len(tensors) and closed(self.shapes[spec.name]):
            message = f"`learned` has {len(overrides)} items, and `{spec.name}` has {len(tensors)} `learn` values"
            raise spec.fault("learned", message, "give one item for each")
        return formula

    def _bias(self, spec: LayerSpec, shape: Shape, learning: dict[str, Any]) -> Tensor | None:
        links, stated = self.incoming[spec.name], spec.options.get("bias", "unset")
        distant = any(link.options.get("distance") for link in links)
        if distant and shape_of(stated) is not None:
            raise spec.fault("bias", f"`{spec.name}` takes a `distance` link, and so has no bias", "leave it out")
        if stated is None or distant or (isinstance(stated, str) and _only_pooled(links)):
            return None
        if lender := self._lender(spec):
            if lender.bias and lender.bias.shape not in (shape, shape[-len(lender.bias.shape) :], (1,)):
                message = f"the bias of `{lender.name}` is {write_shape(lender.bias.shape)}, and `{spec.name}` is {write_shape(shape)}"
                raise spec.fault("tie", message, "give both layers one shape")
            return lender.bias
        own = shape
        for link in self._into[spec.name]:  # what shares its weights over positions shares its bias too
            pattern = link.pattern
            sliding = (
                isinstance(pattern, Window | Pool) and getattr(pattern, "shared", True) and link.target.shape == shape
            )
            if sliding and isinstance(pattern, Window | Pool) and math.prod(pattern.positions) > 1:
                own = min(own, shape[len(pattern.size) :] or (1,), key=math.prod)
        if any(link.pattern.name in ("window", "pool") for link in links) and len(self._into[spec.name]) < len(links):
            raise Open
        if isinstance(stated, str):
            return Tensor(spec.key("bias"), own, **learning)
        if math.prod(shape_of(stated) or ()) == math.prod(shape):
            own = shape
        return Tensor(
            spec.key("bias"),
            own,
            given=fitted(spec, "bias", stated, own, "one for each unit or channel", (math.prod(own),)),
            **learning,
        )

    def _per_unit(self, spec: LayerSpec, option: str, value: Any, shape: Shape) -> Any:
        if isinstance(value, int | float):
            return float(value)
        return fitted(spec, option, value, shape, "one for each unit", (math.prod(shape),))

    def _off(self, spec: LayerSpec, shape: Shape) -> Any:
        if isinstance(off := spec.options.get("off", False), bool):
            return off
        import numpy as np

        if max(off, default=0) >= math.prod(shape):
            raise spec.fault(
                "off", f"`{spec.name}` has no unit {max(off)}", f"its units count from 0 to {math.prod(shape) - 1:,}"
            )
        flags = np.zeros(math.prod(shape), dtype=bool)
        flags[off] = True
        return flags.reshape(shape)
