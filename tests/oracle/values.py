"""Arrays of float64 that remember how they were made, so that gradients can be traced back through them.

The first axis of the data is the batch's, and has size 1 in a constant. `shape` and every `axis` leave it out.
"""

import heapq
import itertools

import numpy as np


class Value:
    __array_ufunc__ = None  # makes `array * value` call `__rmul__`
    ages = itertools.count()

    def __init__(self, data, *parents, is_variable=False):
        """Each parent comes with a function from this value's gradient to the parent's."""
        self.data, self.shape, self.age = data, data.shape[1:], next(self.ages)
        self.parents = [(parent, pull) for parent, pull in parents if parent.is_variable]
        self.is_variable = is_variable or bool(self.parents)

    def __add__(self, other):
        return elementwise(np.add, lambda a, b: 1, lambda a, b: 1)(self, other)

    def __mul__(self, other):
        return elementwise(np.multiply, lambda a, b: b, lambda a, b: a)(self, other)

    def __pow__(self, power):
        return elementwise(lambda a: a**power, lambda a: power * a ** (power - 1))(self)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return self * other**-1

    def __rtruediv__(self, other):
        return self**-1 * other

    def __gt__(self, other):
        return Value(1.0 * (near_misses.note((self - other).data) > 0))

    def __lt__(self, other):
        return -self > -other

    def __getitem__(self, selection):
        return self.take(np.arange(self.data[0].size).reshape(self.shape)[selection])

    def take(self, units):
        """The units with those numbers, in the shape of `units`."""
        flat = self.data.reshape(len(self.data), -1)

        def pull(gradient):
            rows = [np.bincount(np.ravel(units), row.ravel(), flat.shape[1]) for row in gradient]
            return np.reshape(rows, self.data.shape)

        return Value(flat[:, units], (self, pull))


class NearMisses:
    """How nearly a comparison went the other way. Where rounding could tip one, there is no single right answer."""

    closest = np.inf

    def note(self, gaps):
        self.closest = np.abs(gaps).min(where=gaps != 0, initial=self.closest)
        return gaps


near_misses = NearMisses()


def constant(x):
    return x if isinstance(x, Value) else Value(np.asarray(x, float)[None])


def summed_to(data, gradient):
    """Undo the broadcasting of `data`."""
    return gradient.sum(tuple(axis for axis, size in enumerate(data.shape) if size == 1), keepdims=True)


def elementwise(function, *slopes):
    """A function of values that broadcasts them, from one of arrays and its slope at each argument."""

    def apply(*arguments):
        values = [constant(argument) for argument in arguments]
        rank = max(len(value.shape) for value in values)
        arrays = [value.data.reshape(-1, *[1] * (rank - len(value.shape)), *value.shape) for value in values]

        def pull(value, array, slope):
            return lambda gradient: summed_to(array, gradient * slope(*arrays)).reshape(value.data.shape)

        pulls = map(pull, values, arrays, slopes)
        return Value(function(*arrays), *zip(values, pulls, strict=True))

    return apply


def reshape(x, shape):
    return Value(x.data.reshape(len(x.data), *np.atleast_1d(shape)), (x, lambda g: g.reshape(x.data.shape)))


def data_axes(x, axis):
    return tuple(1 + np.arange(len(x.shape))[slice(None) if axis is None else np.atleast_1d(axis)])


def total(x, axis=None, keepdims=False):
    axes = data_axes(x, axis)
    kept = x.data.sum(axes, keepdims=True)
    data = kept if keepdims else kept.squeeze(axes)
    return Value(data, (x, lambda g: np.broadcast_to(g.reshape(kept.shape), x.data.shape)))


def einsum(letters, a, b):
    """Every letter must stand in at least two of the three places."""
    left, right, result = ("..." + part for part in letters.replace("->", ",").split(","))
    return Value(
        np.einsum(f"{left},{right}->{result}", a.data, b.data),
        (a, lambda g: summed_to(a.data, np.einsum(f"{result},{right}->{left}", g, b.data))),
        (b, lambda g: summed_to(b.data, np.einsum(f"{result},{left}->{right}", g, a.data))),
    )


def product(matrix, x):
    """W x, for one matrix that serves the whole batch."""
    return Value(x.data @ matrix.data[0].T, (matrix, lambda g: (g.T @ x.data)[None]), (x, lambda g: g @ matrix.data[0]))


def scatter(x, units, size):
    """A vector of that size, in which each unit of the vector `x` is added at the place that `units` gives."""
    return Value(np.array([np.bincount(units, row, size) for row in x.data], float), (x, lambda g: g[:, units]))


def gradients(result, variables):
    """The slopes of the sum of `result` at each variable."""
    found, waiting = {result: np.ones_like(result.data)}, [(-result.age, result)]
    while waiting:
        _, value = heapq.heappop(waiting)  # the youngest, whose gradient is therefore complete
        for parent, pull in value.parents:
            if parent not in found:
                heapq.heappush(waiting, (-parent.age, parent))
            found[parent] = found.get(parent, 0) + pull(found[value])
    return [found.get(variable, np.zeros_like(variable.data)) for variable in variables]
