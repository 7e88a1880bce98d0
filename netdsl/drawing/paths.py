"""Curves as Graphviz takes them: a start, then three points for each cubic piece. A point is a complex number."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Path = list[complex]


def towards(start: complex, end: complex, distance: float) -> complex:
    return start + (end - start) * distance / (abs(end - start) or 1)


def straight(start: complex, end: complex) -> Path:
    return bent(start, (start + end) / 2, end)


def bent(start: complex, corner: complex, end: complex) -> Path:
    """The parabola that leaves `start` for the corner, and comes from the corner to `end`."""
    return [start, start + (corner - start) * 2 / 3, end + (corner - end) * 2 / 3, end]


def joined(*pieces: Path) -> Path:
    """The pieces in order, with straight lines across any gaps."""
    path = list(pieces[0])
    for piece in pieces[1:]:
        if abs(piece[0] - path[-1]) > 1e-6:
            path += straight(path[-1], piece[0])[1:]
        path += piece[1:]
    return path


def rounded(points: Sequence[complex], radius: float = 10) -> Path:
    """Straight lines through the points, with round corners."""
    corners = []
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        reach = min(radius, abs(corner - before) / 2, abs(after - corner) / 2)
        corners.append(bent(towards(corner, before, reach), corner, towards(corner, after, reach)))
    return joined([points[0]], *corners, [points[-1]])


def points_on(path: Path, shares: ArrayLike) -> NDArray[np.complex128]:
    """The points about those shares of the way along."""
    points = np.array(path)
    ends = np.append(0, abs(np.diff(points)).cumsum()[2::3])
    place = np.interp(np.multiply(shares, ends[-1]), ends, np.arange(len(ends)))
    piece = np.minimum(place.astype(int), len(ends) - 2)
    t, (a, b, c, d) = place - piece, (points[3 * piece + index] for index in range(4))
    return np.asarray((1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d)


def clearance(point: complex, start: complex, end: complex) -> float:
    """How far a point is from a straight line's nearest part."""
    share = min(1.0, max(0.0, ((point - start) / (end - start)).real))
    return abs(point - start - share * (end - start))


def corners(centre: complex, size: complex) -> list[complex]:
    half = size / 2
    return [centre - half, centre + half.conjugate(), centre + half, centre - half.conjugate()]


def rounded_corners(centre: complex, size: complex, radius: float = 10) -> list[complex]:
    """The outline of a box, as a polygon with enough points to look round at its corners."""
    hubs = corners(centre, size - 2 * complex(radius, radius))
    return [hub - radius * 1j ** (turn + step / 6) for turn, hub in enumerate(hubs) for step in range(7)]


def hull(points: Sequence[complex]) -> list[complex]:
    """The convex outline of the points, by Andrew's monotone chain."""
    ordered = sorted(set(points), key=lambda point: (point.real, point.imag))
    outline: list[complex] = []
    for sweep in ordered, ordered[::-1]:
        side: list[complex] = []
        for point in sweep:
            while len(side) > 1 and ((side[-1] - side[-2]).conjugate() * (point - side[-2])).imag <= 0:
                side.pop()
            side.append(point)
        outline += side[:-1]
    return outline
