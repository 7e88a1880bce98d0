"""The colours of diagrams and plots. Hues come from Okabe and Ito's set, which colour-blind readers can tell apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from netdsl.errors import Error, suggest

HUES = ("blue", "orange", "green")  # of a theme's first series


def series_for(classes: Sequence[str]) -> Sequence[int]:
    """The series that draws each class. Classes that are all named after hues take their own, as painted points do."""
    return [HUES.index(name) for name in classes] if set(classes) <= set(HUES) else range(len(classes))


@dataclass(frozen=True)
class Theme:
    paper: str
    ink: str
    muted: str  # secondary text
    link: str
    delay: str
    frozen: str
    positive: str
    negative: str
    kinds: dict[str, str]  # the outline of each kind of layer
    series: tuple[str, ...]  # classes, curves and sets of shared weights
    tint: float  # how much of its outline's colour fills a shape

    @property
    def coloured(self) -> bool:
        return self.positive != self.ink

    def wash(self, colour: str, strength: float | None = None) -> str:
        """The colour thinned with the paper's: opaque, so that it prints as it looks."""
        share = self.tint if strength is None else strength
        pairs = zip(bytes.fromhex(self.paper[1:]), bytes.fromhex(colour[1:]), strict=True)
        return "#" + bytes(round(under + share * (over - under)) for under, over in pairs).hex()

    def nth(self, index: int) -> str:
        return self.series[index % len(self.series)]


def _kinds(*colours: str) -> dict[str, str]:
    return dict(zip(("input", "hidden", "output", "visible", "formula", "penalty"), colours, strict=True))


THEMES = {
    "light": Theme(
        paper="#ffffff",
        ink="#1c2128",
        muted="#59636e",
        link="#7d8791",
        delay="#a8487f",
        frozen="#3d9bd4",
        positive="#0072b2",
        negative="#d55e00",
        kinds=_kinds("#00875f", "#0072b2", "#c77700", "#00875f", "#59636e", "#d55e00"),
        series=("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2128"),
        tint=0.14,
    ),
    "dark": Theme(
        paper="#14181d",
        ink="#eef1f4",
        muted="#a5afba",
        link="#8b96a2",
        delay="#e59cc4",
        frozen="#8fd0f5",
        positive="#56b4e9",
        negative="#f08a3c",
        kinds=_kinds("#2fc79b", "#56b4e9", "#f0b030", "#2fc79b", "#a5afba", "#f08a3c"),
        series=("#56b4e9", "#f08a3c", "#2fc79b", "#e59cc4", "#f0e442", "#8c9cf5", "#eef1f4"),
        tint=0.2,
    ),
    "bw": Theme(
        paper="#ffffff",
        ink="#000000",
        muted="#333333",
        link="#333333",
        delay="#000000",
        frozen="#000000",
        positive="#000000",
        negative="#a0a0a0",
        kinds=_kinds(*["#000000"] * 6),
        series=("#000000", "#b0b0b0", "#666666"),
        tint=0.0,
    ),
}


def theme_named(name: str) -> Theme:
    if name not in THEMES:
        raise Error(f"there is no theme `{name}`", help=suggest(str(name), THEMES))
    return THEMES[name]
