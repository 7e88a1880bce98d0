"""Resolving the links that are stored as lists of connections, so that their cost follows their edges."""

from __future__ import annotations

from functools import partial
from typing import Any

from netdsl.formula import Expr
from netdsl.graph.declarations import LinkSpec
from netdsl.graph.index_map import IndexMap, counter, listed
from netdsl.graph.patterns import Side, Sparse
from netdsl.graph.wiring import Link, Selection
from netdsl.syntax import Call
from netdsl.syntax.values import as_array, shape_of

# A `random` link is a masked matrix while that is small, or full enough to be the quicker of the two.
MOST_DENSE_PAIRS, MOST_SPARSE_SHARE = 4_000_000, 0.1


def is_stored_sparse(spec: LinkSpec, source: Selection, target: Selection) -> bool:
    """Whether a `random` link is a list of connections. One that is given a matrix of weights or a mask is not."""
    pairs, share = source.size * target.size, spec.pattern.args[0]
    if pairs <= MOST_DENSE_PAIRS or not 2 / pairs <= share <= MOST_SPARSE_SHARE or min(source.size, target.size) == 1:
        return False
    axes = 1 + isinstance(spec.options.get("delay"), list)
    given = (spec.options.get(option) for option in ("weights", "mask"))
    return not any(isinstance(value, str) or len(shape_of(value) or ()) > axes for value in given)


class RandomSparse(Sparse):
    """A large `random` link. Its pairs are drawn when they are first read, so that it can be counted without them."""

    def __init__(self, call: Call, source: Side, is_undirected: bool, seed: int, key: str) -> None:
        super().__init__(call, source)
        self.is_undirected, self.seed, self.key = is_undirected, seed, key

    def index_map(self, target: Side) -> IndexMap:
        rows, columns = self.shape = target.size, self.source.size
        self.kept = round(self.args[0] * (rows * (rows - 1) // 2 if self.is_undirected else rows * columns))
        pair = counter(self.kept)
        source, to = (listed(partial(self._drawn, end), pair, (0, n - 1)) for end, n in enumerate((columns, rows)))
        return IndexMap(target=(to,), source=(source,), weight=(pair,))

    def _drawn(self, end: int) -> Any:
        from netdsl.graph.initial import random_pairs

        return random_pairs(self.shape, self.is_undirected, self.kept, self.seed, self.key)[end]

    def as_call(self) -> Call:
        return Call("sparse", tuple(map(self._drawn, (0, 1))))

    def caption(self) -> list[str]:
        return [f"random {100 * self.args[0]:.3g}%"]


def within_one_side(spec: LinkSpec, index_map: IndexMap) -> IndexMap:
    """The connections of `a <-> a`, from a list that has each pair once."""
    a, b = (index_map.spelt_out(side[0]).astype("int64") for side in (index_map.source, index_map.target))
    if not (a < b).all() and {*(a << 32 | b).tolist()} & {*(b << 32 | a).tolist()}:
        remedy = "list each pair of distinct units one way only, or use `->`"
        raise spec.fault("pattern", f"`{spec}` lists a pair both ways, or joins a unit to itself", remedy)
    return index_map.both_ways()


def sparse_fields(spec: LinkSpec, link: Link, init: tuple[Any, ...], given: Any) -> dict[str, Any]:
    """How the tensor of a list of connections starts, as `Tensor` fields."""
    fields: dict[str, Any] = {"as_matrix": partial(_matrix, link)}
    if link.index_map.factor and "bounds" in spec.options:
        fields["bounds"] = _bounds_of_gains(spec, link.index_map, link.index_map.factor)
    if given is not None or (weights := link.pattern.call.kwargs.get("weight")) is None:
        return fields
    if "init" in spec.options and init[0] != "spectral":
        remedy = "leave out one of them; only `init=spectral`, which scales the weights, goes with `weight=`"
        raise spec.fault("init", "`init` would replace the weights that this link's `weight=` gives", remedy)
    start = {"init": ("rescaled", init[1])} if "init" in spec.options else {}
    return fields | start | {"given": as_array(1.0 if link.index_map.factor else weights)}


def _bounds_of_gains(spec: LinkSpec, connections: IndexMap, factor: Expr) -> tuple[Any, Any]:
    """With `tie_by`, the gains that keep every one of their weights within `bounds`."""
    import numpy as np

    factors, gains = connections.spelt_out(factor), connections.spelt_out(connections.weight[0])
    with np.errstate(over="ignore"):
        ends = np.sort(np.divide.outer(spec.options["bounds"], factors[factors != 0]), axis=0)
    low, high = (np.full(connections.weight_shape, bound) for bound in (-1e30, 1e30))
    np.maximum.at(low, gains[factors != 0], ends[0])
    np.minimum.at(high, gains[factors != 0], ends[1])
    if (low > high).any():
        raise spec.fault("bounds", "no gain can bring all of the weights that share it within `bounds`", "widen them")
    return low, high


def _matrix(link: Link, values: Any) -> Any:
    from scipy.sparse import csr_array

    connections = link.index_map
    rows, columns, places = (
        connections.spelt_out(side[0]) for side in (connections.target, connections.source, connections.weight)
    )
    weights = values[places] * connections.spelt_out(connections.factor) if connections.factor else values[places]
    return csr_array((weights, (rows, columns)), shape=(link.target.size, link.source.size))
