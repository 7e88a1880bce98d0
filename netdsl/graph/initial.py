"""Starting values and random patterns. Each tensor has its own generator, so adding a link changes no other."""

from __future__ import annotations

import hashlib
import math
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import SpecError
from netdsl.graph.wiring import Shape, Tensor
from netdsl.interruptible import call_interruptibly

MOST_EXACT = 1000  # units whose eigenvalues are all computed, which takes about half a second
MOST_ARNOLDI, POWER_STEPS = 10_000, 200  # past so many units, a sparse matrix's radius is its rate of growth


def _generator(seed: int, key: str) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(hashlib.sha256(f"{seed} {key}".encode()).digest()))


def random_mask(shape: Shape, symmetric: bool, kept: int, seed: int, key: str) -> NDArray[np.bool_]:
    """Exactly `kept` connections. A symmetric mask chooses among the pairs of distinct units."""
    mask = np.tri(shape[0], k=-1, dtype=bool) if symmetric else np.ones(shape, dtype=bool)
    chosen = np.zeros(np.count_nonzero(mask), dtype=bool)
    chosen[:kept] = True
    if kept < len(chosen):
        shuffle = partial(np.random.Generator.permutation, _generator(seed, f"mask {key}"), chosen)
        chosen = call_interruptibly(shuffle, seconds=len(chosen) / 2e7)
    mask[mask.copy()] = chosen
    return mask | mask.T if symmetric else mask


_DRAWN: WeakValueDictionary[tuple[Any, ...], NDArray[Any]] = WeakValueDictionary()  # a network is wired many times


def random_pairs(shape: Shape, is_undirected: bool, kept: int, seed: int, key: str) -> NDArray[Any]:
    """The sources and the targets of exactly `kept` connections, by target, drawn without listing the absent ones."""
    if (pairs := _DRAWN.get(asked := (shape, is_undirected, kept, seed, key))) is None:
        total = shape[0] * (shape[0] - 1) // 2 if is_undirected else math.prod(shape)
        generator, chosen = _generator(seed, f"mask {key}"), np.zeros(0, np.int64)
        while len(chosen) < kept:
            chosen = np.append(chosen, np.sort(generator.integers(total, size=kept - len(chosen))))
            chosen.sort(kind="stable")  # it merges two sorted runs
            chosen = chosen[np.append(True, chosen[1:] != chosen[:-1])]
        rows = np.arange(shape[0] + 1)
        starts = rows * (rows - 1) // 2 if is_undirected else rows * shape[1]
        pairs = _DRAWN[asked] = np.empty((2, kept), np.int32)
        pairs[1] = np.repeat(rows[:-1].astype(np.int32), np.diff(np.searchsorted(chosen, starts)))
        pairs[0] = chosen - starts[pairs[1]]
        pairs.flags.writeable = False
    return pairs


def initial_values(tensor: Tensor, seed: int) -> NDArray[np.float64]:
    """The tensor's given values, or else drawn ones; zero where it is masked, and symmetric if it must be."""
    kind, *args = tensor.init
    if tensor.given is not None or kind == "constant":
        values = np.full(tensor.shape, args[0] if tensor.given is None else tensor.given, dtype=np.float64)
    elif kind == "orthogonal":
        size, draw = math.prod(tensor.shape), partial(_orthogonal, _generator(seed, tensor.key), tensor.shape)
        values = args[0] * call_interruptibly(draw, seconds=size * min(tensor.shape[0], size / tensor.shape[0]) / 5e9)
    elif kind == "uniform":
        values = _generator(seed, tensor.key).uniform(args[0], args[1], tensor.shape)
    else:
        mean, deviation = args if kind == "normal" else (0.0, 1.0)
        values = _generator(seed, tensor.key).normal(mean, deviation, tensor.shape)
    if tensor.symmetric:
        values = np.tril(values) + np.tril(values, -1).T
    if tensor.mask is not None:
        values = np.where(tensor.mask, values, 0.0)
    if kind == "rescaled" or (tensor.given is None and kind == "spectral"):
        matrix = tensor.as_matrix(values) if tensor.as_matrix else values
        values = values * (args[0] / _spectral_radius(matrix, tensor.key))
    return tensor.bounded(values)


def _orthogonal(generator: np.random.Generator, shape: Shape) -> NDArray[np.float64]:
    rows, columns = shape[0], math.prod(shape[1:])
    q, r = np.linalg.qr(generator.normal(size=(max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diag(r))  # otherwise the draw would depend on the LAPACK build
    return np.ascontiguousarray(q if rows >= columns else q.T, dtype=np.float64).reshape(shape)


def _spectral_radius(values: Any, key: str) -> float:
    """Of a dense matrix, of a SciPy sparse one, or of a diagonal one that is given as a list."""
    if values.ndim == 2 and (values.shape[0] > MOST_EXACT or not isinstance(values, np.ndarray)):
        radius = max(map(_largest_eigenvalue, _cyclic_parts(values)), default=0.0)
    else:
        radius = float(np.abs(np.linalg.eigvals(values) if values.ndim == 2 else values).max())
    if radius < 1e-9:
        raise SpecError(f"`spectral` cannot scale `{key}`, whose links form no loop", help="give it more links")
    return radius


def _cyclic_parts(matrix: Any) -> list[Any]:
    """The blocks of the strongly connected components, which hold all the eigenvalues.

    Links between components would mislead an iterative method: it finds large eigenvalues where there is no loop.
    """
    from scipy.sparse import csgraph, csr_array

    if isinstance(matrix, np.ndarray) and np.count_nonzero(matrix) > matrix.size - len(matrix) + 1:
        return [matrix]  # too few are missing to cut any unit off
    sparse = csr_array(matrix)
    sparse.eliminate_zeros()
    labels = csgraph.connected_components(sparse, connection="strong")[1]
    sizes = np.bincount(labels)
    if len(sizes) == 1:
        return [sparse]
    alone = np.abs(matrix.diagonal()[sizes[labels] == 1]).max(initial=0.0)  # such a unit's eigenvalue is its self-link
    return [np.array([[alone]]), *(sparse[labels == it][:, labels == it] for it in np.flatnonzero(sizes > 1))]


def _largest_eigenvalue(matrix: Any) -> float:
    """Its magnitude, by Arnoldi iteration where the matrix is large."""
    from scipy.sparse import issparse
    from scipy.sparse.linalg import ArpackNoConvergence, eigs

    if (size := matrix.shape[0]) > MOST_ARNOLDI and issparse(matrix):
        return _growth_rate(matrix.astype(np.float32))
    if size > MOST_EXACT:
        # The time goes in reading the matrix, which single precision halves. A random matrix has many eigenvalues
        # of nearly the largest size, so several are sought, in a wide basis.
        single, start = matrix.astype(np.float32), np.random.default_rng(0).normal(size=size).astype(np.float32)
        # A mask such as a ring can make iteration end on a false value, which the transpose does not confirm.
        with suppress(ArpackNoConvergence):
            sides = [single, single.T] if issparse(matrix) else [single]
            radii = [np.abs(eigs(side, 4, v0=start, ncv=150, tol=1e-3, maxiter=20)[0]).max() for side in sides]
            if math.isclose(radii[0], radii[-1], rel_tol=1e-3):
                return float(radii[0])
    exact = partial(np.linalg.eigvals, matrix.toarray() if issparse(matrix) else matrix)
    return float(np.abs(call_interruptibly(exact, seconds=size**3 / 2e9)).max())


def _growth_rate(matrix: Any) -> float:
    """The factor by which a vector's length grows at each product, in the long run, is the spectral radius (Gelfand).

    Unlike Arnoldi's method, this needs no gap between the eigenvalues, and no memory beyond one vector.
    """
    vector, growth = np.random.default_rng(0).normal(size=matrix.shape[0]).astype(np.float32), []
    for _ in range(2 * POWER_STEPS):
        vector = matrix @ vector
        if not (length := math.sqrt(np.square(vector, dtype=float).sum())):
            return 0.0
        vector /= length
        growth.append(math.log(length))
    return math.exp(sum(growth[POWER_STEPS:]) / POWER_STEPS)
