"""The meaning of formulas. Their syntax is nearly Python's, so Python evaluates them."""

import itertools
import math
import re

import numpy as np

from oracle.values import Value, constant, data_axes, einsum, elementwise, near_misses, reshape, total

exp = elementwise(np.exp, np.exp)
log = elementwise(np.log, np.reciprocal)
sin = elementwise(np.sin, np.cos)
where = elementwise(np.where, lambda c, a, b: 0, lambda c, a, b: c != 0, lambda c, a, b: c == 0)
surrogate = elementwise(lambda value, proxy: value + 0 * proxy, lambda value, proxy: 0, lambda value, proxy: 1)


def size(x, axis=None):
    return math.prod(x.shape) if axis is None else x.shape[axis]


def mean(x, axis=None, keepdims=False):
    sums = total(x, axis, keepdims)
    return sums * (size(sums) / size(x))


def maximum(a, b=None, axis=None, keepdims=False):
    """On a tie, `b` takes the gradient."""
    if b is not None:
        return where(constant(a) > b, a, b)
    axes = data_axes(a, axis)
    is_top = near_misses.note(a.data - a.data.max(axes, keepdims=True)) == 0
    return total(a * Value(is_top / is_top.sum(axes, keepdims=True)), axis, keepdims)


def minimum(*arguments, **options):
    return -maximum(*(-argument for argument in arguments), **options)


def softmax(x, axis=None):
    powers = exp(x - Value(x.data.max(data_axes(x, axis), keepdims=True)))
    return powers / total(powers, axis, keepdims=True)


def concat(a, b, axis=0):
    units = [np.arange(size(x)).reshape(x.shape) for x in (a, b)]
    joined = np.concatenate([units[0], size(a) + units[1]], axis)
    return where(joined < size(a), a.take(joined % size(a)), b.take((joined - size(a)) % size(b)))


ACTIVATIONS = {
    "linear": lambda x: x,
    "sigmoid": lambda x: 1 / (1 + exp(-x)),
    "tanh": elementwise(np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "softmax": softmax,
    "relu": lambda x: maximum(x, 0),
    "leaky_relu": lambda x, slope=0.01: where(x > 0, x, slope * x),
    "softplus": lambda x: log(1 + exp(x)),
    "softsign": lambda x: x / (1 + maximum(x, -x)),
    "sine": sin,
    "satlins": lambda x: minimum(maximum(x, -1), 1),
    "gaussian": lambda x: exp(-x * x),
}
NAMES = ACTIVATIONS | {
    "exp": exp,
    "log": log,
    "sqrt": lambda x: x**0.5,
    "abs": lambda x: maximum(-x, x),
    "sin": sin,
    "cos": lambda x: sin(x + math.pi / 2),
    "min": minimum,
    "max": maximum,
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
    "where": where,
    "sum": total,
    "mean": mean,
    "einsum": einsum,
    "reshape": reshape,
    "concat": concat,
    "size": size,
    "arange": lambda count: constant(np.arange(count)),
    "surrogate": surrogate,
    "stop_gradient": lambda x: Value(x.data),
    "true": True,
    "_": -1,
}
LEARN = re.compile(r"learn\(0(?:, axis=(-?\d))?\)")


class Formula:
    """`layers` gives the full name of each layer that the text may name."""

    def __init__(self, text, layers):
        self.reads = set()  # the layers whose present values it needs

        def read(match):
            name, delay = match["name"], int(match["delay"] or 0)
            if name not in layers:
                return match[0]
            if not delay:
                self.reads.add(layers[name])
            return f"now.read({layers[name]!r}, {delay})"

        numbers = itertools.count()
        text = re.sub(r'"[^"]*"|\b(?P<name>[a-z][\w.]*)(@(?P<delay>\d+))?', read, text)
        text = LEARN.sub(lambda _: f"learned[{next(numbers)}]", text)
        text = text.replace("^", "**").replace("reversed(", "now.reversed(lambda now: ")
        self.code = compile(text.replace("training", "now.is_training"), text, "eval")

    def __call__(self, now, **values):
        return constant(eval(self.code, NAMES | values | {"now": now}))
