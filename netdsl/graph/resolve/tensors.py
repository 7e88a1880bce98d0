"""Given values and masks, fitted to their shapes; and how weights start when nothing is given."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from netdsl.access import Folder
from netdsl.graph.declarations import Declaration, write_shape
from netdsl.graph.traits import LayerTraits
from netdsl.graph.wiring import Shape, Tensor
from netdsl.syntax import Call
from netdsl.syntax.values import as_array, shape_of

if TYPE_CHECKING:
    from numpy.typing import NDArray


def fitted(owner: Declaration, option: str, value: Any, shape: Shape, layout: str, *others: Shape) -> NDArray[Any]:
    """One number, or an array of `shape`. Axes of size 1 may be left out, and `others` are shapes of the same size."""
    array: NDArray[Any] = as_array(value)
    if not array.ndim:
        return array
    if squeezed(array.shape) not in map(squeezed, (shape, *others)):
        message = f"`{option}` has the shape {write_shape(array.shape)}, where {write_shape(shape)} is needed"
        swapped = "; these look transposed" if array.shape[::-1] == shape else ""
        raise owner.fault(option, message, f"give one number, or {layout}{swapped}")
    return array.reshape(shape)


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def load(owner: Declaration, option: str, path: str, folder: Folder) -> NDArray[Any]:
    """The numbers in a `.npy` file. Mapping it refuses a header that claims more than the file holds."""
    from tokenize import TokenError

    import numpy as np

    try:
        array = np.lib.format.open_memmap(folder.locate(path, owner.options.spans.get(option) or owner.span), mode="r")
    except (OSError, ValueError, OverflowError, SyntaxError, TokenError) as fault:
        reason = fault.strerror.lower() if isinstance(fault, OSError) and fault.strerror else "it is not a whole array"
        raise owner.fault(
            option, f"cannot read `{path}`: {reason}", "name a file from `numpy.save`, relative to the spec"
        ) from None
    if array.dtype.kind not in "biuf" or shape_of(array) is None:
        raise owner.fault(option, f"`{path}` holds something other than finite numbers", "save an array of floats")
    return np.array(array, dtype=np.float64)


def distribution(stated: Any, traits: LayerTraits, hidden: bool, fan_in: float, fan_out: float) -> tuple[Any, ...]:
    """`Tensor.init` for what the user stated, or else for what keeps a signal's spread from layer to layer."""
    if isinstance(stated, Call):
        return (stated.name, *map(float, stated.args))
    if isinstance(stated, int | float):
        return ("constant", float(stated))
    if stated == "orthogonal":
        return ("orthogonal", 1.0)
    if stated == "he" or (stated is None and traits.is_rectifier):
        bound = math.sqrt(6 / max(fan_in, 1))  # He et al. (2015)
    else:
        bound = math.sqrt(6 / (max(fan_in, 1) + max(fan_out, 1)))  # Glorot and Bengio (2010)
        if stated is None and hidden and traits.is_logistic:
            bound *= 2  # sigmoid(2x) is tanh(x), shifted and halved
    return ("uniform", -bound, bound)


@dataclass(frozen=True, eq=False)
class LazyMaskTensor(Tensor):
    """A tensor whose mask is made when first read, so that a huge network can be counted without it."""

    kept: int = 0
    make_mask: Callable[[], NDArray[Any]] | None = None

    def __post_init__(self) -> None:
        if self.__dict__["mask"] is None:
            del self.__dict__["mask"]

    @cached_property  # type: ignore[misc]
    def mask(self) -> NDArray[Any] | None:
        return self.make_mask() if self.make_mask else None

    @property
    def count(self) -> int:
        return self.kept if self.__dict__.get("mask") is None else super().count
