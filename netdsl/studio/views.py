"""The pictures of a model that the page shows, each drawn again when it is out of date and there is time."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from netdsl.api import Model
from netdsl.drawing.picture import Picture
from netdsl.drawing.plots import curves
from netdsl.drawing.plots.figure import Plot, styled
from netdsl.drawing.theme import theme_named
from netdsl.model import scoring
from netdsl.report import plots
from netdsl.report.context import ModelContext, Unsuited
from netdsl.report.plots.choice import is_telling
from netdsl.studio import inputs
from netdsl.studio.messages import Message, failure
from netdsl.training.history import History

PANELS = 2  # for plots, besides the learning curve
TALLEST = 2  # times its width: a taller plot shrinks to a sliver in its panel
# The order of `netdsl plot`, but with those that show learning best first, and the one that suits anything last.
ORDER = ("regions", "unfolding", "responses", "raster", *sorted(plots.KINDS, key=lambda kind: kind == "hinton"))
METRICS = {"accuracy": "accuracy {:.1%}", "rmse": "RMSE {:.3g}", "quantisation_error": "quantisation error {:.3g}"}


@dataclass
class View:
    make: Callable[[], Message]
    is_stale: bool = True
    made_at: float = 0.0
    seconds: float = 0.0


class Views:
    def __init__(self, model: Model, name: str) -> None:
        self.model, self.name = model, name
        self.theme, self.view, self.kinds = "light", "auto", [""] * PANELS  # an empty kind is left to netdsl
        self.drawn_view = ""  # what `auto` came to
        self.input: Any = None
        self.running: History | None = None  # the statement that is being carried out
        self._suited: tuple[object, list[str]] = None, []
        makers: dict[str, Callable[[], Message]] = {"diagram": lambda: {"svg": self.diagram().svg()}}
        makers |= {"answer": self._answer, "scores": self._scores, "learning": self._learning}
        makers |= {f"plot{panel}": partial(self._panel, panel) for panel in range(PANELS)}
        self._views = {name: View(make) for name, make in makers.items()}

    def outdate(self, *names: str) -> None:
        """Those views, or else all."""
        for name in names or self._views:
            self._views[name].is_stale = True

    def next(self, rest: float) -> Message | None:
        """The stale view that has waited longest, among those that have rested for `rest` times what they cost."""
        now = time.monotonic()
        due = [name for name, it in self._views.items() if it.is_stale and now >= it.made_at + rest * it.seconds]
        if not due:
            return None
        # At rest they come in their order, so that no old score or curve waits behind a slow plot.
        name = min(due, key=lambda name: self._views[name].made_at) if rest else due[0]
        view = self._views[name]
        try:
            content = view.make()
        except Exception as fault:
            content = failure(fault, self.name)
        view.is_stale, view.made_at, view.seconds = False, time.monotonic(), time.monotonic() - now
        return {"event": "view", "view": name, **content}

    def diagram(self) -> Picture:
        draw = partial(self.model.network.draw, theme=self.theme, tooltips=True)
        picture: Picture = draw(view=self.view)
        self.drawn_view = picture.view
        # Only units can show activations, and a network too large for them keeps its layers.
        return draw(input=self.input) if self.input is not None and picture.view == "units" else picture

    def plot(self, panel: int) -> Plot:
        context = ModelContext(self.model.state)
        chosen = [kind for kind in self._suitable(context) if kind not in self.kinds]
        place = self.kinds[:panel].count("")
        if not (kind := self.kinds[panel] or "".join(chosen[place : place + 1])):
            raise Unsuited("no other plot suits this network")
        takes_input = kind in plots.KINDS and "input" in plots.KINDS[kind].options
        plots.check(kind, {})
        return plots.figure_of(context, kind, self.theme, **({"input": self.input} if takes_input else {}))

    def learning(self) -> Plot:
        runs = [*self.model.histories, *filter(None, [self.running])]
        curved = [run for run in runs if len(run.loss) > 1]
        curved = curved or [run for run in runs if run is self.running and len(run.loss)]
        if not self.model.state.has_data:
            raise Unsuited("there is nothing to learn from yet", help="press Data, or write a `data` statement")
        if not curved:
            raise Unsuited(
                "this training took a single step, so there is no curve"
                if self.model.histories
                else "the loss at each epoch appears here as it runs"
            )
        with styled(theme := theme_named(self.theme)):
            figure = Plot(theme, "learning")
            curves.learning(figure, [run.curves() for run in curved[-3:]])
            figure.set_size_inches(6, 2.5)
        return figure

    def _suitable(self, context: ModelContext) -> list[str]:
        """Those that a report would show, but for experiments of many trials, which are too slow to follow."""
        if self._suited[0] is not context.wiring:
            found: list[str] = []
            for kind in ORDER:
                if (
                    len(found) < PANELS
                    and kind not in ("learning", *found)
                    and "trials" not in plots.KINDS[kind].options
                ):
                    with suppress(Unsuited):
                        if is_telling(kind, found, context):
                            width, height = plots.figure_of(context, kind, self.theme).get_size_inches()
                            found += [kind] * int(height <= TALLEST * width)
            self._suited = context.wiring, found
        return self._suited[1]

    def _panel(self, panel: int) -> Message:
        figure = self.plot(panel)
        if figure.kind == "forecast":  # it is drawn for the width of a page, and a panel is nearly square
            figure.set_size_inches(4.8, max(3.6, figure.get_figheight()))
        return {"svg": figure.svg(), "shows": plots.KINDS[figure.kind].shows}

    def _learning(self) -> Message:
        """Until there is a curve, its place tells how the data was read, such as which columns were left out."""
        if self.model.choices and not (self.model.histories or self.running):
            return {"choices": self.model.choices}
        return {"svg": self.learning().svg(), "shows": plots.KINDS["learning"].shows}

    def _answer(self) -> Message:
        return {"outputs": [] if self.input is None else inputs.outputs(self.model.state, self.input)}

    def _scores(self) -> Message:
        """The validation part is left out, since a run that is under way may be learning it."""
        state, scores = self.model.state, []
        for part in "train", "test":
            found = scoring.score(state, examples) if (examples := state.parts.get(part)) else {}
            scores += [f"{part} {form.format(found[name])}" for name, form in METRICS.items() if name in found][:1]
        return {"scores": scores}
