"""Explains the marks that a diagram uses, and no others."""

from __future__ import annotations

from netdsl.drawing.canvas import Canvas, Stroke, text_size
from netdsl.drawing.paths import straight


class Legend:
    def __init__(self) -> None:
        self.entries: dict[str, tuple[Stroke, ...]] = {}
        self._units: dict[str, str] = {}
        self._swatches: dict[str, tuple[str, str]] = {}

    def add(self, meaning: str, *samples: Stroke) -> None:
        self.entries[meaning] = samples

    def add_unit(self, meaning: str, text: str) -> None:
        """An entry whose sample is a unit with that text in it."""
        self.entries[meaning], self._units[meaning] = (), text

    def add_swatch(self, meaning: str, shape: str, fill: str) -> None:
        self.entries[meaning], self._swatches[meaning] = (), (shape, fill)

    def draw(self, canvas: Canvas) -> None:
        """Centred rows under everything else."""
        theme, flow = canvas.theme, canvas.frame.flow
        low, high = canvas.bounds()
        widths = {entry: 40 + text_size(entry, 10).real for entry in self.entries}
        rows: list[list[str]] = []
        for entry in self.entries:
            if not rows or sum(widths[each] for each in [*rows[-1], entry]) > max(330, high.real - low.real):
                rows.append([])
            rows[-1].append(entry)
        for index, row in enumerate(rows):
            width = sum(widths[entry] for entry in row) - 12
            at = complex((low.real + high.real - width) / 2, high.imag + 22 + 17 * index)
            for entry in row:
                samples = self.entries[entry]
                for place, sample in enumerate(samples):
                    start = at + 4j * (place - (len(samples) - 1) / 2)
                    canvas.line(straight(flow(start), flow(start + 22)), sample)
                if text := self._units.get(entry):
                    canvas.shape(
                        flow(at + 15), 16 + 16j, "circle", theme.paper, Stroke(theme.link), "", text, 8, theme.ink
                    )
                if swatch := self._swatches.get(entry):
                    canvas.shape(flow(at + 17), 10 + 10j, *swatch, Stroke(theme.paper, 0.5))
                canvas.aligned(flow(at + 27), entry, 10, theme.muted, 1)
                at += widths[entry]
