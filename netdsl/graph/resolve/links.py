"""Resolving links: their patterns first, since starting weights depend on every link of a layer; then their tensors."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from netdsl.errors import SpecError, suggest
from netdsl.graph.arguments import each
from netdsl.graph.declarations import OF_WEIGHTS, LinkSpec, link_keys, write_shape
from netdsl.graph.index_map import IndexMap, listed
from netdsl.graph.names import edge_list
from netdsl.graph.patterns import PATTERNS, Edges, Full, Pattern, Random, Side, Sparse
from netdsl.graph.resolve.context import Context
from netdsl.graph.resolve.sparse import RandomSparse, is_stored_sparse, sparse_fields, within_one_side
from netdsl.graph.resolve.tensors import LazyMaskTensor, distribution, fitted
from netdsl.graph.shapes import Open, side
from netdsl.graph.wiring import Link, Selection, Shape, Tensor
from netdsl.syntax import Call
from netdsl.syntax.values import same

RECURRENT_GAIN = 0.9  # just under 1, so that at first a signal neither dies quickly nor grows


class LinkResolver:
    """Gives each declared link its index map and its tensor."""

    def __init__(self, context: Context) -> None:
        self.context, self.topology = context, context.topology
        self.specs = self.topology.links
        self.keys = dict(zip(map(id, self.specs), link_keys(self.specs), strict=True))
        self.named: dict[str, int] = {}
        self.placed: dict[int, tuple[Link, Shape]] = {}  # each link without its tensor, and that tensor's shape
        self.fan_in: dict[str, float] = defaultdict(float)
        self.fan_out: dict[str, float] = defaultdict(float)
        self._alike: dict[tuple[Selection, Selection], list[LinkSpec]] = defaultdict(list)

    def links(self) -> list[Link]:
        for index, spec in enumerate(self.specs):
            name = spec.options.get("name")
            if name is not None and (self.named.setdefault(name, index) != index or name in self.topology.layers):
                fault = spec.fault("name", f"the name `{name}` is taken", "a name belongs to one layer or one link")
                self.context.faults.append(fault)
        for index, spec in enumerate(self.specs):
            with self.context.gathering():
                self.placed[index] = self._place(spec)
        tensors: dict[int, Tensor | None] = {}
        for index, key in enumerate(link_keys(self.specs)):
            with self.context.gathering():
                if index in self.placed and "tie" not in (spec := self.specs[index]).options:
                    tensors[index] = None if spec.weightless else self._tensor(spec, key, *self.placed[index])
        links = []
        for index, (link, shape) in self.placed.items():
            with self.context.gathering():
                tensor = self._borrowed(self.specs[index], link, shape, tensors) if link.tied else tensors.get(index)
                links.append(link := replace(link, tensor=tensor))
                if link.symmetric and link.source != link.target:
                    links.append(_reversed(link))
        return links

    def _lender(self, spec: LinkSpec) -> LinkSpec:
        """The link that owns this one's weights."""
        if (name := spec.options.get("tie")) is None:
            if spec.options.get("transposed"):
                raise spec.fault(
                    "transposed", "`transposed` needs weights to transpose", "add `tie=` and a link's name"
                )
            return spec
        if name not in self.named:
            remedy = suggest(name, self.named) if self.named else f"add `name={name}` to the link that owns the weights"
            raise spec.fault("tie", f"no link is named `{name}`", remedy)
        lender = self.specs[self.named[name]]
        if "tie" in lender.options or lender.weightless:
            raise spec.fault("tie", f"`{name}` has no weights of its own", "tie to the link that owns them")
        if "pattern" in spec.options and spec.pattern.name != lender.pattern.name:
            raise spec.fault("pattern", f"`{name}` has another pattern", "leave it out: a tied link takes the same one")
        return lender

    def _place(self, spec: LinkSpec) -> tuple[Link, Shape]:
        options, lender = spec.options, self._lender(spec)
        call = spec.pattern if "pattern" in options else lender.pattern
        self._check(spec, call.name)
        if lender.symmetric and lender.source == lender.target and not spec.symmetric and self._is_listed(lender):
            raise spec.fault("tie", f"`{lender}` has one weight for both ways of each pair", "use `<->` here too")
        if PATTERNS[call.name] is Edges:
            call = self._from_edge_list(lender)
        source, target = self.context.units(spec.source), self.context.units(spec.target)
        if PATTERNS[call.name].is_open(call):
            raise Open
        if any(
            same(other.options, options) and other.symmetric == spec.symmetric for other in self._alike[source, target]
        ):
            raise SpecError(
                f"`{spec}` is stated twice", spec.span, "remove one; or give it a delay or a name of its own"
            )
        self._alike[source, target].append(spec)
        if spec.symmetric and source != target:
            self._alike[target, source].append(spec)
        transposed = options.get("transposed", False)
        kind: Callable[[Call, Side], Pattern] = PATTERNS[call.name]
        if kind is Random and self._is_listed(lender):
            is_undirected = spec.symmetric and source == target
            kind = partial(RandomSparse, is_undirected=is_undirected, seed=self.context.seed, key=self.keys[id(lender)])
        pattern, index_map = _laid(spec, kind, call, side(spec.source, source), side(spec.target, target), transposed)
        if spec.symmetric and source == target and isinstance(pattern, Sparse):
            index_map = within_one_side(spec, index_map)
        elif spec.symmetric and source == target and not isinstance(pattern, Full):
            raise spec.fault("pattern", f"`{call.name}` cannot join `{spec.source}` to itself both ways", "use `mask=`")
        if options.get("distance") and (index_map.reduce != "sum" or index_map.choice or index_map.factor):
            raise spec.fault("distance", f"`distance` does not apply to a {call.name}", "leave it out")
        if index_map.choice and self.topology.layers[source.layer].options.get("dropout"):
            message = f"`dropout` on `{source.layer}` would change the whole numbers that this {call.name} reads"
            raise spec.fault("pattern", message, f"put it on `{target.layer}` instead")
        tapped = isinstance(delay := options.get("delay", 0), list)
        delays = tuple(delay) if tapped else (delay,)
        if len(set(delays)) < len(delays) or not delays:
            raise spec.fault("delay", "this list of delays is empty, or has one twice", "list each delay once")
        if index_map.delay:
            if tapped:
                raise spec.fault("delay", "a list of delays cannot be added to each edge's own", "give one number")
            steps = index_map.spelt_out(index_map.delay) + delay
            index_map = replace(index_map, delay=listed(steps, index_map.counters[0]))
            delays = _distinct(steps)
            if 0 in delays and options.get("diffusive") and not self._knows_target(spec, delays):
                raise spec.fault(
                    "diffusive", f"`{target.layer}` is not a state, and an edge has no delay", "add `delay=1`"
                )
        link = Link(
            source, target, pattern, index_map, None, delays, tapped, transposed and isinstance(pattern, Full),
            options.get("distance", False), spec.symmetric, lender is not spec, options.get("name"), spec.span,
            diffusive=options.get("diffusive", False),
        )  # fmt: skip
        if not self._recurrent(spec, link):
            count = link.connections * (call.args[0] if isinstance(pattern, Random) else 1)
            self.fan_in[target.layer] += count / math.prod(target.layer_shape)
            self.fan_out[source.layer] += count / math.prod(source.layer_shape)
        return link, (len(delays),) * tapped + index_map.weight_shape

    def _is_listed(self, spec: LinkSpec) -> bool:
        """Whether it is stored as a list of connections."""
        if spec.pattern_class is Random:
            return is_stored_sparse(spec, self.context.units(spec.source), self.context.units(spec.target))
        return spec.pattern_class in (Edges, Sparse)

    def _from_edge_list(self, spec: LinkSpec) -> Call:
        from netdsl.graph.edge_lists import reached_from

        edges = edge_list(self.topology, spec)
        source, target = self.context.units(spec.source), self.context.units(spec.target)
        with reached_from(spec.options.spans.get("pattern") or spec.span):
            return edges.as_sparse((source, target), self.context.shapes.names, spec.symmetric and source == target)

    def _check(self, spec: LinkSpec, pattern: str) -> None:
        """What is wrong whatever the sizes are."""
        for end in (spec.source, spec.target):
            with self.context.gathering():
                self.context.units(end)
        for end in (spec.target, spec.source)[: 1 + spec.symmetric]:
            if (layer := self.topology.layers.get(end.layer)) and not layer.has_net_input:
                what, remedy = (
                    ("a formula layer", "link to a `linear` layer, and use that in the formula")
                    if layer.formula
                    else (
                        "a state whose derivative does not read `net`",
                        "add `net` to it, which is the sum of its links",
                    )
                    if layer.derivative
                    else ("an input layer", "turn the link round, or make the layer `visible`")
                )
                raise SpecError(f"`{end.layer}` is {what}, and so takes no links", end.span, remedy)
        one_way = not PATTERNS[pattern].reversible
        for barred, reason, applies in (
            (OF_WEIGHTS, "a tied link, which learns as its owner does", "tie" in spec.options),
            (OF_WEIGHTS, "a pool with no `gain=true`, which has no weights", spec.weightless),
            (("transposed",), f"a {pattern}", one_way),
            (("distance", *("pattern",) * one_way), "a `<->` link", spec.symmetric),
            (
                ("delay",),
                "a `<->` link, which takes one delay and no list",
                spec.symmetric and isinstance(spec.options.get("delay"), list),
            ),
            (("distance",), "a diffusive link", "diffusive" in spec.options),
            (("diffusive",), f"a {pattern}", one_way),
            (
                ("diffusive",),
                "a link into a layer that is not a state, unless it has a delay",
                not spec.has_own_delays and not self._knows_target(spec, each(spec.options.get("delay", 0))),
            ),
        ):
            for option in (option for option in barred if applies and option in spec.options):
                shown = pattern if option == "pattern" else option
                raise spec.fault(option, f"`{shown}` does not apply to {reason}", "leave it out")

    def _knows_target(self, spec: LinkSpec, delays: Sequence[int]) -> bool:
        """Whether the target's own value is known before the link is added to it."""
        layers = (self.topology.layers.get(end.layer) for end in (spec.target, spec.source)[: 1 + spec.symmetric])
        return 0 not in delays or all(not it or it.derivative for it in layers)

    def _recurrent(self, spec: LinkSpec, link: Link) -> bool:
        """A plain square link, one or more steps back, from units that the network computes."""
        plain = spec.pattern.name == "full" and not (link.tapped or link.distance or "mask" in spec.options)
        square = 1 < link.source.size == link.target.size <= 2048  # beyond that, a QR factorisation is slow
        return plain and square and link.delays != (0,) and self.topology.layers[link.source.layer].role != "input"

    def _array(self, spec: LinkSpec, option: str, link: Link, shape: Shape) -> Any:
        if (value := self.context.loaded(spec, option, spec.options.get(option))) is None:
            return None
        # An axis of the weights that numbers the units of one side may also be written in that side's shape.
        whole = {link.index_map.source: link.source.shape, link.index_map.target: link.target.shape}
        axes = zip(link.index_map.weight, link.index_map.weight_shape, strict=True)
        forms = [{(size,), whole.get((axis,), (size,))} for axis, size in axes]
        others = [sum(parts, shape[: link.tapped]) for parts in product(*forms)]
        layout = link.pattern.layout + (", for each delay" if link.tapped else "")
        array = fitted(spec, option, value, shape, layout, *others)
        if _is_symmetric_matrix(link) and array.ndim and (array != array.T).any():
            raise spec.fault(
                option, f"`{option}` must be symmetric on `{spec}`", "make [i][j] equal [j][i], or use `->`"
            )
        return array

    def _tensor(self, spec: LinkSpec, key: str, link: Link, shape: Shape) -> Tensor:
        symmetric = _is_symmetric_matrix(link)
        learning = self.context.learning(spec, self.topology.layers[link.target.layer].role)
        fields = {
            "init": self._init(spec, link, shape, getattr(learning["rule"], "stores", False)),
            "given": self._array(spec, "weights", link, shape),
            "symmetric": symmetric,
            "keep_sign": spec.options.get("keep_sign", False),
            "bounds": tuple(map(float, spec.options["bounds"])) if "bounds" in spec.options else None,
            **learning,
        }
        if isinstance(link.pattern, Sparse):
            fields |= sparse_fields(spec, link, fields["init"], fields["given"])
        if symmetric and (given := fields["given"]) is not None and given.ndim and given.diagonal().any():
            raise spec.fault("weights", f"`{spec}` has no self-links", "put 0 on the diagonal of `weights`")
        if (mask := self._array(spec, "mask", link, shape)) is not None:
            import numpy as np

            if not mask.ndim or not ((mask == 0) | (mask == 1)).all():
                raise spec.fault("mask", "`mask` must be a list of 0s and 1s", "give other numbers as `weights=`")
            return Tensor(
                key, shape, mask=(mask == 1) & ~np.eye(shape[0], dtype=bool) if symmetric else mask == 1, **fields
            )
        if not symmetric and not isinstance(link.pattern, Random):
            return Tensor(key, shape, **fields)
        pairs = shape[0] * (shape[0] - 1) // 2 if symmetric else math.prod(shape)
        kept = round(pairs * spec.pattern.args[0]) if spec.pattern.args else pairs
        return LazyMaskTensor(
            key, shape, kept=kept, make_mask=partial(_mask, shape, symmetric, kept, self.context.seed, key), **fields
        )

    def _init(self, spec: LinkSpec, link: Link, shape: Shape, stores: bool) -> tuple[Any, ...]:
        stated = spec.options.get("init")
        if stated is None:
            if link.pattern.init:
                return link.pattern.init
            if stores:
                return ("constant", 0.0)
            stated = self.topology.options.get("init")
        shape = (link.target.size, link.source.size) if isinstance(link.pattern, Sparse) and not link.tapped else shape
        if getattr(stated, "name", None) == "spectral" and not (
            shape == (link.target.size,) * len(shape) and len(shape) <= 2 and not link.tapped
        ):
            message = f"`spectral` needs a square matrix, and `{spec}` has the weights {write_shape(shape)}"
            raise spec.fault("init", message, "use it on a layer's link to itself")
        if stated is None and link.distance:
            return ("uniform", 0.0, 1.0) if "rule" in spec.options else ("uniform", -1.0, 1.0)
        if stated is None and self._recurrent(spec, link):
            return ("orthogonal", RECURRENT_GAIN)
        name = link.target.layer
        hidden, traits = self.topology.layers[name].role == "hidden", self.context.starting_traits(name)
        fan_in = self.fan_in[name] + link.source.size * self._recurrent(spec, link)
        fan_out = self.fan_out[link.source.layer] + link.target.size * self._recurrent(spec, link)
        return distribution(stated, traits, hidden, fan_in, fan_out)

    def _borrowed(self, spec: LinkSpec, link: Link, shape: Shape, tensors: dict[int, Tensor | None]) -> Tensor:
        name = spec.options["tie"]
        if not (tensor := tensors.get(self.named[name])):
            raise Open
        if tensor.shape != shape:
            remedy = (
                f"{'leave out' if link.transposed else 'add'} `transposed`"
                if tensor.shape == shape[::-1]
                else "give both links the same sizes and delays"
            )
            if ".#" in name:  # a block named this link, so the user knows it by its ends
                name, remedy = self.topology.links[self.named[name]], "give uses that share weights inputs of one size"
            message = f"`{name}` has the weights {write_shape(tensor.shape)}, and `{spec}` needs {write_shape(shape)}"
            raise spec.fault("tie", message, remedy)
        if _is_symmetric_matrix(link) and not tensor.symmetric:
            raise spec.fault("tie", f"the weights of `{name}` are not symmetric", "use `->`")
        return tensor


def _is_symmetric_matrix(link: Link) -> bool:
    return link.symmetric and link.source == link.target and isinstance(link.pattern, Full)


def _distinct(steps: Any) -> tuple[int, ...]:
    import numpy as np

    return tuple(np.flatnonzero(np.bincount(steps)).tolist())


def _laid(
    spec: LinkSpec, kind: Callable[[Call, Side], Pattern], call: Call, source: Side, target: Side, transposed: bool
) -> tuple[Pattern, IndexMap]:
    """The link's pattern and index map. A transposed link has those of a link the other way, reversed."""
    try:
        pattern = kind(call, target if transposed else source)
        return pattern, pattern.connect(source).reversed() if transposed else pattern.connect(target)
    except SpecError as fault:
        raise spec.fault("pattern", fault.message, fault.help or "") from None


def _reversed(link: Link) -> Link:
    """The way back along `a <-> b`."""
    transposed = isinstance(link.pattern, Full) and not link.transposed
    ends: dict[str, Any] = {"source": link.target, "target": link.source, "index_map": link.index_map.reversed()}
    return replace(link, **ends, transposed=transposed, tied=True, name=None)


def _mask(*args: Any) -> Any:
    from netdsl.graph.initial import random_mask

    return random_mask(*args)
