"""Resolving links: which units each one joins, at which delays, and whose weights it has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from netdsl.errors import SpecError, suggest
from netdsl.graph.arguments import each
from netdsl.graph.declarations import LinkSpec, link_keys, write_shape
from netdsl.graph.index_map import IndexMap, listed
from netdsl.graph.names import edge_list
from netdsl.graph.patterns import PATTERNS, Edges, Full, Pattern, Random, Side, Sparse
from netdsl.graph.resolve.conflicts import check_link, knows_target
from netdsl.graph.resolve.context import Context
from netdsl.graph.resolve.sparse import RandomSparse, is_stored_sparse, within_one_side
from netdsl.graph.resolve.weights import WeightResolver
from netdsl.graph.shapes import Open, side
from netdsl.graph.wiring import Link, Selection, Tensor
from netdsl.syntax import Call
from netdsl.syntax.values import same


class LinkResolver:
    """Gives each declared link its index map and its tensor."""

    def __init__(self, context: Context) -> None:
        self.context, self.topology = context, context.topology
        self.specs = self.topology.links
        self.keys = dict(zip(map(id, self.specs), link_keys(self.specs), strict=True))
        self.named: dict[str, int] = {}
        self._alike: dict[tuple[Selection, Selection], list[LinkSpec]] = defaultdict(list)

    def links(self) -> list[Link]:
        for index, spec in enumerate(self.specs):
            name = spec.options.get("name")
            if name is not None and (self.named.setdefault(name, index) != index or name in self.topology.layers):
                fault = spec.fault("name", f"the name `{name}` is taken", "a name belongs to one layer or one link")
                self.context.faults.append(fault)
        weights, placed = WeightResolver(self.context), dict[int, Link]()
        for index, spec in enumerate(self.specs):
            with self.context.gathering():
                placed[index] = self._place(spec)
                weights.count(spec, placed[index])
        tensors: dict[int, Tensor] = {}
        for index, link in placed.items():
            if not link.tied and not (spec := self.specs[index]).weightless:
                with self.context.gathering():
                    tensors[index] = weights.tensor(spec, self.keys[id(spec)], link)
        links = []
        for index, link in placed.items():
            with self.context.gathering():
                tensor = self._borrowed(self.specs[index], link, tensors) if link.tied else tensors.get(index)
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

    def _place(self, spec: LinkSpec) -> Link:
        """The link, as yet without its tensor."""
        options, lender = spec.options, self._lender(spec)
        call = spec.pattern if "pattern" in options else lender.pattern
        for end in (spec.source, spec.target):  # so that a mistake in each is reported
            with self.context.gathering():
                self.context.units(end)
        check_link(self.topology, spec, call.name)
        if lender.symmetric and lender.source == lender.target and not spec.symmetric and self._is_listed(lender):
            raise spec.fault("tie", f"`{lender}` has one weight for both ways of each pair", "use `<->` here too")
        if PATTERNS[call.name] is Edges:
            call = self._from_edge_list(lender)
        source, target = self.context.units(spec.source), self.context.units(spec.target)
        if PATTERNS[call.name].is_open(call):
            raise Open
        self._refuse_repeat(spec, source, target)
        pattern, index_map = self._connections(spec, lender, call, source, target)
        delays, index_map = self._delays(spec, index_map)
        return Link(
            source,
            target,
            pattern,
            index_map,
            tensor=None,
            delays=delays,
            tapped=isinstance(options.get("delay"), list),
            transposed="transposed" in options and isinstance(pattern, Full),
            distance="distance" in options,
            diffusive="diffusive" in options,
            symmetric=spec.symmetric,
            tied=lender is not spec,
            name=options.get("name"),
            span=spec.span,
        )

    def _refuse_repeat(self, spec: LinkSpec, source: Selection, target: Selection) -> None:
        earlier = self._alike[source, target]
        if any(same(other.options, spec.options) and other.symmetric == spec.symmetric for other in earlier):
            remedy = "remove one; or give it a delay or a name of its own"
            raise SpecError(f"`{spec}` is stated twice", spec.span, remedy)
        earlier.append(spec)
        if spec.symmetric and source != target:
            self._alike[target, source].append(spec)

    def _connections(
        self, spec: LinkSpec, lender: LinkSpec, call: Call, source: Selection, target: Selection
    ) -> tuple[Pattern, IndexMap]:
        is_undirected = spec.symmetric and source == target
        kind: Callable[[Call, Side], Pattern] = PATTERNS[call.name]
        if kind is Random and self._is_listed(lender):
            kind = partial(RandomSparse, is_undirected=is_undirected, seed=self.context.seed, key=self.keys[id(lender)])
        pattern, index_map = _laid(spec, kind, call, side(spec.source, source), side(spec.target, target))
        if is_undirected and isinstance(pattern, Sparse):
            index_map = within_one_side(spec, index_map)
        elif is_undirected and not isinstance(pattern, Full):
            raise spec.fault("pattern", f"`{call.name}` cannot join `{spec.source}` to itself both ways", "use `mask=`")
        if "distance" in spec.options and (index_map.reduce != "sum" or index_map.choice or index_map.factor):
            raise spec.fault("distance", f"`distance` does not apply to a {call.name}", "leave it out")
        if index_map.choice and self.topology.layers[source.layer].options.get("dropout"):
            message = f"`dropout` on `{source.layer}` would change the whole numbers that this {call.name} reads"
            raise spec.fault("pattern", message, f"put it on `{target.layer}` instead")
        return pattern, index_map

    def _delays(self, spec: LinkSpec, index_map: IndexMap) -> tuple[tuple[int, ...], IndexMap]:
        """The link's delays; and its index map, with the link's delay added to any that each connection has."""
        delays = tuple(each(delay := spec.options.get("delay", 0)))
        if len(set(delays)) < len(delays) or not delays:
            raise spec.fault("delay", "this list of delays is empty, or has one twice", "list each delay once")
        if not index_map.delay:
            return delays, index_map
        if isinstance(delay, list):
            raise spec.fault("delay", "a list of delays cannot be added to each edge's own", "give one number")
        delays = _distinct(steps := index_map.spelt_out(index_map.delay) + delay)
        if "diffusive" in spec.options and not knows_target(self.topology, spec, delays):
            message = f"`{spec.target.layer}` is not a state, and an edge has no delay"
            raise spec.fault("diffusive", message, "add `delay=1`")
        return delays, replace(index_map, delay=listed(steps, index_map.counters[0]))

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

    def _borrowed(self, spec: LinkSpec, link: Link, tensors: dict[int, Tensor]) -> Tensor:
        name, shape = spec.options["tie"], link.weight_shape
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
        if link.is_symmetric_matrix and not tensor.symmetric:
            raise spec.fault("tie", f"the weights of `{name}` are not symmetric", "use `->`")
        return tensor


def _distinct(steps: Any) -> tuple[int, ...]:
    import numpy as np

    return tuple(np.flatnonzero(np.bincount(steps)).tolist())


def _laid(
    spec: LinkSpec, kind: Callable[[Call, Side], Pattern], call: Call, source: Side, target: Side
) -> tuple[Pattern, IndexMap]:
    """The link's pattern and index map. A transposed link has those of a link the other way, reversed."""
    transposed = "transposed" in spec.options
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
