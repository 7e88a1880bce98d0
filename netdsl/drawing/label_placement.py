"""Finds a clear place for each label that belongs on a wire."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from netdsl.drawing.canvas import Canvas, Line, lines_size
from netdsl.drawing.paths import Path, points_on

SHARES = np.array([0.5, 0.42, 0.58, 0.33, 0.67, 0.25, 0.75, 0.17, 0.83])  # how far along a wire to try, best first
MAX_AVOIDED = 500  # wires; among more, no place is clear of them
SAMPLES = 40  # points that stand for each of them


class Labels:
    def __init__(self, canvas: Canvas, paths: Sequence[Path]) -> None:
        self.canvas = canvas
        self._avoided = paths if len(paths) <= MAX_AVOIDED else []
        self._owners = np.repeat([id(path) for path in self._avoided], SAMPLES)
        self._centres, self._sizes = np.zeros(0, complex), np.zeros(0, complex)

    @cached_property
    def _wires(self) -> NDArray[np.complex128]:
        return np.array(
            [point for path in self._avoided for point in points_on(path, np.linspace(0, 1, SAMPLES))], complex
        )

    def reserve(self, centre: complex, size: complex) -> None:
        self._centres, self._sizes = np.append(self._centres, centre), np.append(self._sizes, size)

    def covers_a_wire(self, centre: complex, size: complex) -> bool:
        apart = self._wires - centre
        return bool(((abs(apart.real) < size.real / 2 + 3) & (abs(apart.imag) < size.imag / 2 + 3)).any())

    def put(self, lines: Sequence[Line], paths: Sequence[Path], beside: bool = False) -> None:
        """On or beside one of these wires, where it covers no other label or unit, and as few wires as it can."""
        extent = self.canvas.frame.turned(lines_size(lines)) + 2
        places, onward = (
            np.column_stack([points_on(path, SHARES + step) for path in paths]).ravel() for step in (0, 0.01)
        )
        owners = np.array([0 if beside else id(path) for path in paths] * len(SHARES))
        if beside:
            normals = 1j * (onward - places)
            normals /= abs(normals) + 1e-9
            aside = normals * ((abs(normals.real) * extent.real + abs(normals.imag) * extent.imag) / 2 + 2.5)
            places, owners = np.column_stack([places - aside, places + aside]).ravel(), owners.repeat(2)
        apart, room = places[:, None] - self._centres, (extent + self._sizes) / 2
        overlap = np.maximum(0, room.real - abs(apart.real)) * np.maximum(0, room.imag - abs(apart.imag))
        apart = places[:, None] - self._wires
        covered = (abs(apart.real) < extent.real / 2 + 1) & (abs(apart.imag) < extent.imag / 2 + 1)
        crossed = (covered & (owners[:, None] != self._owners)).sum(1)
        best = (5 * overlap.sum(1) + crossed + np.linspace(0, 0.9, len(places))).argmin()
        self.reserve(places[best], extent)
        self.canvas.lines(complex(places[best]), lines, backed=not beside or bool(crossed[best]))
