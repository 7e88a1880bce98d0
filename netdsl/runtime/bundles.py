"""Copying many arrays at once. A network may have thousands of small tensors, and each call of NumPy takes its time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
Layout = dict[str, tuple[int, int, tuple[int, ...]]]  # where each array starts and ends in a flat one, and its shape
SMALL = 256  # elements, which take about as long to gather as one more call does


@dataclass(frozen=True, eq=False)
class Snapshot(Arrays):
    """The values of a bundle's arrays at one moment."""

    layout: Layout
    flat: NDArray[Any]  # the small arrays, end to end
    others: dict[str, NDArray[Any]]

    def __getitem__(self, key: str) -> NDArray[Any]:
        if key in self.others:
            return self.others[key]
        start, end, shape = self.layout[key]
        return self.flat[start:end].reshape(shape)

    def __iter__(self) -> Iterator[str]:
        return iter([*self.layout, *self.others])

    def __len__(self) -> int:
        return len(self.layout) + len(self.others)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in (self.flat, *self.others.values()))


class Bundle:
    """Live arrays, by key. The small ones that lie within `block` are read or written in one step."""

    def __init__(self, views: Arrays, block: NDArray[Any]) -> None:
        self.views, self.block = views, block
        self.layout: Layout = {}
        places, end = [np.empty(0, np.intp)], 0
        for key, view in views.items():
            if view.size <= SMALL and view.dtype == block.dtype and np.may_share_memory(view, block):
                self.layout[key] = end, (end := end + view.size), view.shape
                places.append(_places(view, block))
        self.places = np.concatenate(places)
        self.others = {key: view for key, view in views.items() if key not in self.layout}

    def read(self, copy: bool = True) -> Snapshot:
        """Without `copy`, the snapshot is good only until the arrays change."""
        others = {key: view.copy("K") for key, view in self.others.items()} if copy else self.others
        return Snapshot(self.layout, self.block[self.places], others)

    def write(self, arrays: Arrays) -> None:
        """Arrays that are not among those given keep their values."""
        views = self.views
        if self._is_laid_out_alike(arrays):
            assert isinstance(arrays, Snapshot)
            self.block[self.places], views, arrays = arrays.flat, self.others, arrays.others
        for key, view in views.items():
            if key in arrays:
                view[...] = arrays[key]

    def is_covered_by(self, arrays: Arrays) -> bool:
        """Whether each array has one of its shape among those given."""
        views = self.others if self._is_laid_out_alike(arrays) else self.views
        return all(key in arrays and arrays[key].shape == view.shape for key, view in views.items())

    def _is_laid_out_alike(self, arrays: Arrays) -> bool:
        return isinstance(arrays, Snapshot) and (arrays.layout is self.layout or arrays.layout == self.layout)


def _places(view: NDArray[Any], block: NDArray[Any]) -> NDArray[np.intp]:
    """The index in the block of each of the view's elements."""
    offsets = np.array(view.ctypes.data - block.ctypes.data, np.intp)
    for size, stride in zip(view.shape, view.strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(size) * stride)
    return offsets.ravel() // block.itemsize
