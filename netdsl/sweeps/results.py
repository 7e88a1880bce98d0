"""What a sweep gives back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from netdsl.files import PathLike
from netdsl.sweeps.ranking import Setting

if TYPE_CHECKING:
    from netdsl.api import Model
    from netdsl.drawing.plots.figure import Plot


@dataclass(frozen=True)
class Sweep:
    settings: list[Setting]  # the best first
    model: Model  # the best setting's best seed, and the only one that has met the test part
    resumed: int = 0  # runs that the results file already held

    @property
    def best(self) -> dict[str, Any]:
        return self.settings[0].values

    @property
    def test(self) -> dict[str, Any] | None:
        return self.model.scores.get("test")

    def plot(self, path: PathLike | None = None, theme: str = "light", dpi: int | None = None) -> Plot:
        """Each setting's runs, mean and spread."""
        from netdsl.sweeps.plot import plot

        figure = plot(self.settings, theme)
        if path is not None:
            figure.save(path, dpi)
        return figure
