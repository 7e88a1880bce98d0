"""Arrays from Python as examples. Those that are already right are not copied."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netdsl.data.encoding.interface import (
    DataLayer,
    check_reach,
    data_layers,
)
from netdsl.data.examples import Examples, Restore
from netdsl.data.series.sequences import step_numbers
from netdsl.errors import DataError
from netdsl.graph.units import unit_name
from netdsl.memory import require_memory

if TYPE_CHECKING:
    from netdsl.graph.wiring import Wiring


def from_arrays(X: Any, Y: Any, wiring: Wiring, dtype: DTypeLike = "float32") -> tuple[Examples, Restore]:
    """The examples, and a function that gives outputs the form of `X`: a vector, rows, a batch or a list."""
    layers, outputs, memory = wiring.inputs, data_layers(wiring.outputs), wiring.memory
    width = sum(layer.size for layer in layers)
    shapes = [layers[0].shape] if len(layers) == 1 and len(layers[0].shape) > 1 else []
    shapes += [(width,), ()] if width == 1 else [(width,)]
    uneven = bool(memory) and is_uneven(X)
    arrays = [as_numbers(each, "X") for each in X] if uneven else [as_numbers(X, "X")]
    leads = [_leading(each, shapes, 2 if memory and not uneven else 1) for each in arrays]
    if uneven:
        leads = [lead or (1,) for lead in leads]
    if Y is not None and not all(map(math.prod, leads)):
        raise DataError("`X` has no rows, or an empty sequence", help="give at least one example")
    inputs = _joined([x.reshape(math.prod(lead), width) for x, lead in zip(arrays, leads, strict=True)], dtype)
    check_finite(inputs, "X", nan=bool(wiring.settles))
    check_inputs(inputs, wiring)

    targets = None
    if Y is not None:
        if uneven and (not hasattr(Y, "__len__") or len(Y) != len(X)):
            raise DataError(f"`Y` must have an entry for each of the {len(X)} sequences of `X`")
        given = zip(Y if uneven else [Y], leads, strict=True)
        targets = _joined([_targets(as_numbers(y, "Y"), lead, outputs, uneven) for y, lead in given], dtype)
        check_finite(targets, "Y", nan=True)
        check_reach(targets, outputs)

    if uneven:
        lengths = np.array([lead[0] for lead in leads], np.int32)
        return Examples(inputs, targets, lengths), lambda rows: np.split(rows, lengths.cumsum()[:-1])
    lead = leads[0]
    steps = np.full(math.prod(lead[:-1]), math.prod(lead[-1:]), np.int32) if memory else None
    return Examples(inputs, targets, steps), lambda rows: rows.reshape(*lead, rows.shape[1])


def after_warmup(examples: Examples, warmup: int) -> Examples:
    """The examples with no targets in the first steps of each sequence."""
    if not warmup:
        return examples
    if examples.lengths is None or examples.targets is None:
        raise DataError("`warmup` needs targets, and a network with delays", help="leave it out")
    if warmup >= (longest := examples.lengths.max()):
        message = f"`warmup={warmup}` leaves no target, since the longest sequence has {longest:,} steps"
        raise DataError(message, help="lower it, or give longer sequences")
    targets = examples.targets.copy()
    targets[step_numbers(examples.lengths) < warmup] = np.nan
    return replace(examples, targets=targets)


def is_uneven(X: Any) -> bool:
    """A list of sequences. A list of equal-length rows is one sequence."""
    holds_objects = getattr(X, "dtype", None) == np.dtype(object) and X.ndim
    if not (isinstance(X, list | tuple) or holds_objects) or not len(X):
        return False
    first = X[0]
    if isinstance(first, np.ndarray) and first.ndim > 1:
        return True
    return all(hasattr(each, "__len__") and getattr(each, "ndim", 1) for each in X) and len(set(map(len, X))) > 1


def as_numbers(values: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(values)
        if array.dtype.kind != "f" or not array.flags.c_contiguous:  # a view can stand for far more than it holds
            require_memory(4 * array.size, f"a copy of the {array.size:,} numbers of `{name}`", "pass it in parts")
        if array.dtype.kind in "OSU":
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError):
        _check_even(values, name)
        array = np.array("")
    if array.dtype.kind not in "biuf":
        raise DataError(
            f"`{name}` must be an array of real numbers, with rows of one length",
            help="give labels and text in a data frame or a file; sequences need a network with delays",
        )
    return np.ma.filled(values.astype(float), np.nan) if hasattr(values, "filled") else array


def _check_even(rows: Any, name: str) -> None:
    """Name the first row of a ragged list whose length is not the usual one."""
    if isinstance(rows, list | tuple) and rows:
        lengths = [len(row) if isinstance(row, list | tuple) or getattr(row, "shape", None) else 1 for row in rows]
        usual = max(set(lengths), key=lambda length: (lengths.count(length), length == lengths[0]))
        for index, length in enumerate(lengths):
            if length != usual:
                raise DataError(
                    f"row {index} of `{name}` (counting from 0) has length {length}, but the others have {usual}",
                    help="give rows of one length; sequences of different lengths need a network with delays",
                )
        for index, row in enumerate(rows):
            _check_even(row, f"{name}[{index}]")


def _leading(x: NDArray[Any], shapes: list[tuple[int, ...]], most: int) -> tuple[int, ...]:
    """The axes before those of one input."""
    for shape in shapes:
        lead = x.ndim - len(shape)
        if 0 <= lead <= most and x.shape[lead:] == shape:
            return x.shape[:lead]
    width = math.prod(shapes[0])
    forms = f"[steps, {width}], [sequences, steps, {width}] or a list of sequences" if most > 1 else f"[rows, {width}]"
    raise DataError(f"`X` has shape {list(x.shape)}, but the network has {width} inputs", help=f"give it {forms}")


def _targets(y: NDArray[Any], lead: tuple[int, ...], layers: list[DataLayer], one_of_many: bool) -> NDArray[Any]:
    """A target for each step; or one for a whole sequence, which goes to its last step."""
    width, rows = sum(layer.units for layer in layers), math.prod(lead)
    if y.shape[: len(lead)] == lead and math.prod(y.shape[len(lead) :]) == width:
        return y.reshape(rows, width)
    positions = layers[0].positions if len(layers) == 1 else 1
    if positions > 1 and y.shape[: len(lead)] == lead and math.prod(y.shape[len(lead) :]) == positions:
        return _one_hot(y.ravel(), layers, width // positions).reshape(rows, width)
    whole = (len(lead) == 2 or one_of_many) and y.shape in (lead[:-1], (*lead[:-1], width))
    # Where [sequences, steps] could also be [sequences, outputs], only integers are class indices.
    if y.shape == lead and not (whole and y.dtype.kind == "f"):
        return _one_hot(y.ravel(), layers, width)
    if whole:
        spread = np.full((rows, width), np.nan)
        spread[lead[-1] - 1 :: lead[-1]] = _targets(y, lead[:-1], layers, False)
        return spread
    raise DataError(
        f"`Y` has shape {list(y.shape)}, but these inputs and {width} outputs need {[*lead, width]}",
        help="give a target for each output of each row"
        + f", or a class index for each {'position' if positions > 1 else 'row'}" * (width > 1),
    )


def _one_hot(indices: NDArray[Any], layers: list[DataLayer], width: int) -> NDArray[Any]:
    known = indices == indices
    if len(layers) > 1 or (wrong := known & ~np.isin(indices, np.arange(width))).any():
        detail, each = f"there are {len(layers)} output layers", "position" if layers[0].positions > 1 else "row"
        if len(layers) == 1:
            row, position = divmod(int(wrong.argmax()), layers[0].positions)
            detail = f"it holds {indices[wrong][0]:g} at row {row}" + f", position {position}" * (each != "row")
        raise DataError(
            f"`Y` has one value a {each}, so it must be class indices from 0 to {width - 1}, but {detail}",
            help=f"number the classes from 0, or give `Y` {width * layers[0].positions} columns",
        )
    units = np.full((len(indices), width), layers[0].low_level, np.float32)
    units[known, indices[known].astype(int)] = 1
    units[~known] = np.nan
    return units


def _joined(arrays: list[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        return np.require(arrays[0] if len(arrays) == 1 else np.concatenate(arrays), dtype, ["C", "A"])


def check_inputs(inputs: NDArray[Any], wiring: Wiring, by_row: bool = True) -> None:
    """Refuse a `dt` that is not positive, and a number for a lookup that has no row of weights."""
    for name, place in wiring.time_steps.items():
        if (wrong := inputs[:, place] <= 0).any():
            found = f"`{name}` is {inputs[wrong.argmax(), place]:.6g}{f' at row {wrong.argmax()}' * by_row}"
            raise DataError(f"{found}, but a `dt` must be above 0", help="give the time that the row lasts")
    for indices in wiring.index_inputs:
        values = inputs[:, indices.places]
        if (wrong := indices.are_wrong(values)).any():
            row, column = divmod(int(wrong.argmax()), values.shape[1])
            value, unit = values[row, column], unit_name(indices.layer, indices.units[column])
            remedy = "correct the value, or give the lookup more rows"
            raise DataError(
                f"`{unit}` is {value:.9g}{f' at row {row}' * by_row}, "
                f"but its lookup takes whole numbers from {indices.lowest} to {indices.highest}",
                help="correct the value, or let -1 pick no row with `blanks=true`" if value == -1 else remedy,
            )


def check_finite(values: NDArray[Any], name: str, nan: bool) -> None:
    if math.isfinite(np.vdot(values, values)):  # one quick pass, with no array made
        return
    if (wrong := np.isinf(values) if nan else ~np.isfinite(values)).any():
        row, column = divmod(int(wrong.argmax()), values.shape[1])
        fault = "is NaN" if np.isnan(values[row, column]) else f"is infinite, or too large for {values.dtype}"
        raise DataError(
            f"`{name}` {fault} at row {row}, column {column}",
            help="correct the value; in a data frame or a file, a missing input takes the training mean",
        )
