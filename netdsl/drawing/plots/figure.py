"""A Matplotlib figure in netdsl's style, which needs neither pyplot nor a screen."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from netdsl.drawing.picture import format_of, printable, resolution
from netdsl.drawing.plots import FORMATS
from netdsl.drawing.theme import THEMES, Theme
from netdsl.files import PathLike, write_atomically

Array = NDArray[Any]
MARKERS = "os^DvP*X<>"  # so that colour is never the only difference
DASHES = ("-", "--", "-.", ":")


class Plot(Figure):
    """An ordinary figure, to be changed at will, which also shows itself in a notebook."""

    def __init__(self, theme: Theme = THEMES["light"], kind: str = "", **options: Any) -> None:
        super().__init__(**{"layout": "constrained", **options})
        self.theme, self.kind = theme, kind

    def panels(self, count: int, width: float, height: float, across: int = 3) -> list[Axes]:
        """Size the figure for that many panels, each of so many inches."""
        rows = math.ceil(count / across)
        across = math.ceil(count / rows)
        self.set_size_inches(width * across, height * rows)
        return [self.add_subplot(rows, across, index + 1) for index in range(count)]

    def key(self, entries: Sequence[tuple[Artist, str]]) -> None:
        """A legend above the panels, where it can hide no data."""
        if len(entries) > 1:
            handles, labels = zip(*entries, strict=True)
            fitting = int(self.get_figwidth() // (0.6 + 0.07 * sum(map(len, labels)) / len(labels)))
            self.legend(handles, shown(labels), loc="outside upper center", ncols=max(1, min(len(entries), fitting)))

    @property
    def signed(self) -> Colormap:
        """For values on both sides of zero."""
        theme = self.theme
        stops = [theme.negative, theme.paper, theme.positive] if theme.coloured else [theme.paper, theme.ink]
        return LinearSegmentedColormap.from_list("signed", stops)

    @property
    def amounts(self) -> Colormap:
        return LinearSegmentedColormap.from_list(
            "amounts", [self.theme.wash(self.theme.positive, 0.04), self.theme.positive]
        )

    def render(self, format: str = "svg", dpi: int | None = None) -> bytes:
        content = io.BytesIO()
        undated = {"svg": {"Date": None, "Creator": None, "Format": None, "Type": None}, "pdf": {"CreationDate": None}}
        with styled(self.theme):
            self.savefig(content, format=format, dpi=resolution(dpi), bbox_inches="tight", metadata=undated.get(format))
        return content.getvalue()

    def svg(self) -> str:
        text = self.render("svg", dpi=150).decode()
        # A hundredth of a point is fine enough, and halves the size of a plot with many shapes.
        return re.sub(r"<(path|use) [^>]*>", _coarser, text[text.index("<svg") :])

    def save(self, path: PathLike, dpi: int | None = None) -> None:
        format = format_of(path, FORMATS)
        write_atomically(path, self.svg() if format == "svg" else self.render(format, dpi))

    def _repr_svg_(self) -> str:
        return self.svg()


def _coarser(element: re.Match[str]) -> str:
    return " ".join(re.sub(r"(\.\d\d)\d+", r"\1", element[0]).split())


def shown(names: Iterable[object]) -> list[str]:
    """Users' names as labels, cut where they would push the plot off the page."""
    texts = (printable(str(name)) for name in names)
    return [text if len(text) <= 40 else text[:39] + "…" for text in texts]


def bare(axes: Axes, frame: str | None = None) -> None:
    """No ticks, and a thin frame or none: for pictures rather than graphs."""
    axes.set(xticks=[], yticks=[])
    for spine in axes.spines.values():
        spine.set(visible=frame is not None, color=frame, linewidth=0.6)


@contextmanager
def styled(theme: Theme) -> Iterator[None]:
    settings: dict[Any, Any] = {
        "text.parse_math": False,  # a dollar sign in a class's name is a dollar sign
        "text.usetex": False,
        "axes.formatter.use_mathtext": False,
        "axes.formatter.useoffset": False,
        "date.converter": "concise",
        "font.family": ["sans-serif", "DejaVu Sans"],
        "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
        "font.size": 10,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "legend.frameon": False,
        "lines.linewidth": 1.6,
        "grid.color": theme.wash(theme.link, 0.2),
        "svg.fonttype": "none",  # text stays text
        "svg.hashsalt": "netdsl",  # the same plot gives the same bytes
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        **dict.fromkeys(["figure.facecolor", "axes.facecolor", "savefig.facecolor"], theme.paper),
        **dict.fromkeys(["text.color", "axes.labelcolor"], theme.ink),
        **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], theme.muted),
    }
    with matplotlib.rc_context(settings):
        yield
