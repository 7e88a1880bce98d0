"""The values of a stream's layers, for a user to read and write between steps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import DataError, Error, suggest
from netdsl.graph.wiring import Wiring


class StreamState(Mapping[str, NDArray[Any]]):
    """Each layer's values at the latest step, or its `start` before the first.

    An array that is handed out is a copy, so it keeps its values as the stream goes on. Until the next step it is
    also lent: what is written into it then takes effect.
    """

    def __init__(self, wiring: Wiring, timelines: Mapping[str, NDArray[Any]], control: Any) -> None:
        """A timeline is [past steps + 1, units], the oldest first. `control[0]` is set until the past is cleared."""
        self._wiring, self._timelines, self._control = wiring, timelines, control
        self.lent: dict[str, NDArray[Any]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._timelines)

    def __len__(self) -> int:
        return len(self._timelines)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._wiring.aliases.get(name, name) in self._timelines

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise _NoSuchLayer(f"no layer is named `{name}`", help=suggest(str(name), self))
        if self._control[0]:
            self._rest()
        name = self._wiring.aliases.get(name, name)
        if name not in self.lent:
            self.lent[name] = self._timelines[name][-1].copy()
            self.lent[name].flags.writeable = len(self._timelines[name]) > 1
        return self.lent[name]

    def __setitem__(self, name: str, values: Any) -> None:
        if not (own := self[name]).flags.writeable:
            carried = ", ".join(f"`{each}`" for each, timeline in self._timelines.items() if len(timeline) > 1)
            remedy = f"the layers that carry over are {carried}" if carried else "this network keeps nothing"
            raise Error(f"writing `{name}` would change nothing, since each step computes it afresh", help=remedy)
        fresh = np.full_like(own, np.nan)
        with suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
            fresh[:] = np.ravel(values).astype(own.dtype, casting="same_kind")
        if not np.isfinite(fresh).all():
            raise DataError(f"`{name}` takes {own.size:,} finite numbers, or one", help=f"it was given {values!r:.80}")
        self.lent[self._wiring.aliases.get(name, name)] = fresh  # so that an earlier reading stays as it was

    def take_back(self) -> None:
        for name, values in self.lent.items():
            self._timelines[name][-2:] = values  # the latest step is also the newest of the past
        self.lent.clear()

    def _rest(self) -> None:
        for name, timeline in self._timelines.items():
            layer = self._wiring.layers[name]
            timeline[:] = np.broadcast_to(np.where(layer.off, 0.0, layer.start), layer.shape).ravel()
        self._control[0] = 0

    def __repr__(self) -> str:
        return repr(dict(self))


class _NoSuchLayer(Error, KeyError):
    """A mapping's `get` looks for a `KeyError`."""
