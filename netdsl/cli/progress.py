"""A progress bar for training, on a terminal only."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

    from netdsl.training.history import History

QUIET_SECONDS = 0.3  # a run that ends sooner never pays for importing rich


class Progress:
    """Pass `update` to `fit` as its `watch`. The bar is erased on leaving the `with` block."""

    def __init__(self) -> None:
        self._due = time.monotonic() + QUIET_SECONDS if sys.stderr.isatty() else None
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self, history: History, epochs: int) -> None:
        if self._due is None or time.monotonic() < self._due:
            return
        bar = self._bar = self._bar or _started()
        curves = {"loss": history.loss, "validation": history.validation}
        losses = "  ".join(f"{name} {curve[-1]:.4g}" for name, curve in curves.items() if len(curve))
        bar.update(bar.task_ids[0], description=history.method, completed=history.epochs, total=epochs, losses=losses)


def _started() -> rich.progress.Progress:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, TextColumn("{task.fields[losses]}"), console=Console(stderr=True), transient=True)
    bar.add_task("", losses="")
    bar.start()
    return bar
