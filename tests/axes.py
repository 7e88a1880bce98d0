"""Formulas over axes, each with its meaning in NumPy."""

import numpy as np
from scipy.special import softmax

import netdsl

# `a` and `b` are [3, 4], and `c` is [4].
FORMULAS = {
    "sum(a, axis=0)": lambda a, b, c: a.sum(axis=0),
    "a - mean(a * b, axis=-1, keepdims=true)": lambda a, b, c: a - (a * b).mean(axis=-1, keepdims=True),
    "max(a, axis=1) + min(b, axis=1)": lambda a, b, c: a.max(axis=1) + b.min(axis=1),
    "sum(a, keepdims=true)": lambda a, b, c: a.sum(keepdims=True),
    "mean(reshape(a, [3, 2, 2]), axis=[0, 2])": lambda a, b, c: a.reshape(3, 2, 2).mean(axis=(0, 2)),
    "softmax(a + c, axis=0)": lambda a, b, c: softmax(a + c, axis=0),
    "a * winner(a, axis=-1)": lambda a, b, c: a * (a == a.max(axis=-1, keepdims=True)),
    'einsum("td,ud->tu", a, b) / sqrt(size(a, axis=-1))': lambda a, b, c: a @ b.T / 2,
    'einsum("ij->ji", tanh(a))': lambda a, b, c: np.tanh(a).T,
    'einsum("...d,d", a, c)': lambda a, b, c: a @ c,
    'einsum("ij,kj,j->ki", a, b, c)': lambda a, b, c: np.einsum("ij,kj,j->ki", a, b, c),
    'einsum("ii->i", a[:, 1:])': lambda a, b, c: a[:, 1:].diagonal(),
    'einsum("ij,ij->i", a, b[:, 0:1])': lambda a, b, c: (a * b[:, :1]).sum(axis=1),
    "reshape(a[:, ::2], [2, _])": lambda a, b, c: a[:, ::2].reshape(2, -1),
    "reshape(a * b, -1)": lambda a, b, c: (a * b).ravel(),
    "concat(a, reshape(c, [1, 4]), b^2)": lambda a, b, c: np.concatenate([a, c[None], b**2]),
    "concat(a, b[:, :1], axis=-1)": lambda a, b, c: np.concatenate([a, b[:, :1]], axis=-1),
    "concat(c, sum(a))": lambda a, b, c: np.append(c, a.sum()),
    "where(arange(4) <= reshape(arange(size(a, 0)), [_, 1]), a, 0)": lambda a, b, c: np.tril(a),
}


def built(formula, shape, **options):
    spec = f"""input x[2]
    hidden a[3, 4], b[3, 4], c[4]: linear
    output y[{", ".join("_" * len(shape))}] = {formula}
    x -> {{a, b, c}}"""
    return netdsl.Model(netdsl.parse(spec), **options)


def shape_of(formula):
    return np.shape(FORMULAS[formula](np.ones((3, 4)), np.ones((3, 4)), np.ones(4)))
