"""Starting values and random patterns. Each tensor has its own generator, so adding a link changes no other."""

from __future__ import annotations

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import SpecError
from netdsl.graph.wiring import Shape, Tensor


def _generator(seed: int, key: str) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(hashlib.sha256(f"{seed} {key}".encode()).digest()))


def random_mask(shape: Shape, symmetric: bool, kept: int, seed: int, key: str) -> NDArray[np.bool_]:
    """Exactly `kept` connections. A symmetric mask chooses among the pairs of distinct units."""
    mask = np.tri(shape[0], k=-1, dtype=bool) if symmetric else np.ones(shape, dtype=bool)
    chosen = np.zeros(np.count_nonzero(mask), dtype=bool)
    chosen[:kept] = True
    if kept < len(chosen):
        _generator(seed, f"mask {key}").shuffle(chosen)
    mask[mask.copy()] = chosen
    return mask | mask.T if symmetric else mask


def initial_values(tensor: Tensor, seed: int) -> NDArray[np.float64]:
    """The tensor's given values, or else drawn ones; zero where it is masked, and symmetric if it must be."""
    kind, *args = tensor.init
    if tensor.given is not None or kind == "constant":
        values = np.full(tensor.shape, args[0] if tensor.given is None else tensor.given, dtype=np.float64)
    elif kind == "orthogonal":
        values = args[0] * _orthogonal(_generator(seed, tensor.key), tensor.shape)
    elif kind == "uniform":
        values = _generator(seed, tensor.key).uniform(args[0], args[1], tensor.shape)
    else:
        mean, deviation = args if kind == "normal" else (0.0, 1.0)
        values = _generator(seed, tensor.key).normal(mean, deviation, tensor.shape)
    if tensor.symmetric:
        values = np.tril(values) + np.tril(values, -1).T
    if tensor.mask is not None:
        values = np.where(tensor.mask, values, 0.0)
    if tensor.given is None and kind == "spectral":
        values = values * (args[0] / _spectral_radius(values, tensor.key))
    return values


def _orthogonal(generator: np.random.Generator, shape: Shape) -> NDArray[np.float64]:
    rows, columns = shape[0], math.prod(shape[1:])
    q, r = np.linalg.qr(generator.normal(size=(max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diag(r))  # otherwise the draw would depend on the LAPACK build
    return np.ascontiguousarray(q if rows >= columns else q.T, dtype=np.float64).reshape(shape)


def _spectral_radius(values: NDArray[np.float64], key: str) -> float:
    radius = float(np.abs(np.linalg.eigvals(values) if values.ndim == 2 else values).max())
    if radius < 1e-9:
        raise SpecError(f"`spectral` cannot scale `{key}`, whose links form no loop", help="give it more links")
    return radius
