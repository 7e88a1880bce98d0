"""A link's weights: their given values, their mask, and how they start."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import partial
from itertools import product
from typing import Any

from netdsl.graph.declarations import LinkSpec, write_shape
from netdsl.graph.patterns import Random, Sparse
from netdsl.graph.resolve.context import Context
from netdsl.graph.resolve.sparse import sparse_fields
from netdsl.graph.resolve.tensors import LazyMaskTensor, distribution, fitted
from netdsl.graph.wiring import Link, Shape, Tensor

RECURRENT_GAIN = 0.9  # just under 1, so that at first a signal neither dies quickly nor grows


class WeightResolver:
    """Starting weights depend on every link of a layer, so all links are counted before any gets its tensor."""

    def __init__(self, context: Context) -> None:
        self.context, self.topology = context, context.topology
        self.fan_in: dict[str, float] = defaultdict(float)
        self.fan_out: dict[str, float] = defaultdict(float)

    def count(self, spec: LinkSpec, link: Link) -> None:
        if not self._recurrent(spec, link):
            count = link.connections * (link.pattern.args[0] if isinstance(link.pattern, Random) else 1)
            self.fan_in[link.target.layer] += count / math.prod(link.target.layer_shape)
            self.fan_out[link.source.layer] += count / math.prod(link.source.layer_shape)

    def tensor(self, spec: LinkSpec, key: str, link: Link) -> Tensor:
        shape, symmetric = link.weight_shape, link.is_symmetric_matrix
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
        if link.is_symmetric_matrix and array.ndim and (array != array.T).any():
            raise spec.fault(
                option, f"`{option}` must be symmetric on `{spec}`", "make [i][j] equal [j][i], or use `->`"
            )
        return array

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

    def _recurrent(self, spec: LinkSpec, link: Link) -> bool:
        """A plain square link, one or more steps back, from units that the network computes."""
        plain = spec.pattern.name == "full" and not (link.tapped or link.distance or "mask" in spec.options)
        square = 1 < link.source.size == link.target.size <= 2048  # beyond that, a QR factorisation is slow
        return plain and square and link.delays != (0,) and self.topology.layers[link.source.layer].role != "input"


def _mask(*args: Any) -> Any:
    from netdsl.graph.initial import random_mask

    return random_mask(*args)
