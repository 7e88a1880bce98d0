"""Diagnostics as data, and the one place that renders them."""

from __future__ import annotations

import builtins
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

# What other libraries call things, where the spelling alone would not lead to netdsl's name.
_ELSEWHERE = {
    "lr": "rate",
    "learning_rate": "rate",
    "max_iter": "epochs",
    "l2": "weight_decay",
    "early_stopping": "patience",
    "lm": "levenberg_marquardt",
    "logistic": "sigmoid",
    "identity": "linear",
}


@dataclass(frozen=True)
class Span:
    """A place in a user's file. Lines and columns count from 1; column 0 means the whole line."""

    file: str
    line: int
    column: int = 0
    length: int = 1
    text: str = field(default="", compare=False, repr=False)  # the source line, for the caret
    used_at: Span | None = None  # for a place in a block or in another file, the statement that brought it in

    @property
    def outermost(self) -> Span:
        """The place in the spec itself."""
        return self.used_at.outermost if self.used_at else self

    def reached_from(self, outer: Span | None) -> Span:
        return replace(self, used_at=self.used_at.reached_from(outer) if self.used_at else outer)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f":{self.column}" if self.column else "")


class Error(Exception):
    """A fault in what the user gave: its cause, its place and a remedy."""

    def __init__(self, message: str, span: Span | None = None, help: str | None = None) -> None:
        super().__init__(message, span, help)
        self.message, self.span, self.help = message, span, help
        self.others: list[Error] = []  # further faults found in the same pass

    def __str__(self) -> str:
        lines = [self.message]
        if self.span:
            lines += [f" --> {self.span}", *_excerpt(self.span)]
            outer = self.span.used_at
            while outer:
                lines += [f"note: used at {outer}", *_excerpt(outer)]
                outer = outer.used_at
        if self.help:
            lines.append(f"help: {self.help}")
        return "\n\nerror: ".join(["\n".join(lines), *map(str, self.others)])


class SpecError(Error):
    """A mistake in a network's description, or in an option."""


class DataError(Error):
    """Data that cannot be read, or that does not fit the network."""


class TrainingError(Error):
    """A run that cannot start or that diverged."""


class Warning(builtins.UserWarning):
    """Something that the user should know about a result that is still valid."""


def warn(message: str) -> None:
    """It is reported at the caller's own line, however deep in netdsl it arises."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, Warning, stacklevel=level)


def suggest(word: str, known: Iterable[str], most: int = 1) -> str:
    """A remedy for an unknown name: the nearest known ones, or else the list of them."""
    from difflib import get_close_matches

    names = list(known)
    if _ELSEWHERE.get(word) in names:
        return f"did you mean `{_ELSEWHERE[word]}`?"
    recased = [name for name in names if name.casefold().startswith(word.casefold())] if word and most > 1 else []
    if close := recased[:most] or get_close_matches(word[:100], names, most, 0.6 if most == 1 else 0.5):
        return f"did you mean {' or '.join(f'`{name}`' for name in close)}?"
    listed = ", ".join(f"`{name}`" for name in names[:24]) + (", …" if len(names) > 24 else "")
    return f"choose from {listed}" if names else "there are none to choose from"


def _excerpt(span: Span, width: int = 100) -> list[str]:
    """The source line with a caret under the span, cut to the part around it."""
    if not span.text:
        return []
    start = max(0, span.column - width + 20) if len(span.text) > width else 0
    shown = "".join(c if c.isprintable() else " " for c in span.text[start : start + width])
    lines = [f"{span.line} | {shown.rstrip()}"]
    if span.column:
        indent = span.column - 1 - start
        lines.append(f"{' ' * len(str(span.line))} | {' ' * indent}{'^' * max(1, min(span.length, width - indent))}")
    return lines
