"""One self-contained HTML page about a model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from html import escape
from typing import Any

from netdsl.drawing.picture import format_of
from netdsl.errors import Error, warn
from netdsl.files import PathLike, write_atomically
from netdsl.model.advice import advise
from netdsl.model.record import written_options
from netdsl.model.scoring import score_parts
from netdsl.model.state import ModelState
from netdsl.report import plots
from netdsl.report.context import ModelContext, Unsuited
from netdsl.report.diagram import draw
from netdsl.report.document import document, framed, svg_width
from netdsl.report.plots.choice import is_telling
from netdsl.syntax.metrics import METRICS
from netdsl.wording import counted

FORMATS = ("html", "htm")
MAX_SPEC = 20_000  # characters
_FOLDER = re.compile(r"""(?<=["`])[^"`\n]*[\\/](?=[^"`\\/\n]+\.[A-Za-z]\w*["`])""")  # of a file's name in quotes


def write_report(
    model: ModelState, path: PathLike, data: Any = None, *, view: str | None = None, theme: str = "light"
) -> None:
    """Write one HTML page with the diagram, scores, plots, choices and spec. `data` takes the place of the model's."""
    format_of(path, FORMATS)
    write_atomically(path, _page(model, data, view, theme))


def _page(model: ModelState, data: Any, view: str | None, theme: str) -> str:
    context = ModelContext(model, data, by_part=True)
    absence = _absent_data(context)
    diagram = draw(model.weighted(), view=view, theme=theme, tooltips=True)
    hint = "Point at a unit or a link to see its values." if diagram.view == "units" else "Point at a layer or a link."
    sections = {
        "Network": f'{framed(diagram.svg(), 1.25)}<p class="hint">{hint}</p>',
        "Scores": _scores(context) + _bullets([*advise(model), *absence]),
        "Plots": "".join(_figures(context, theme)),
        "Choices made": _bullets([*model.record.choices, *_training(model)]),
        "Spec": f"<pre><code>{escape(_spec(model))}</code></pre>",
    }
    sections["Plots"] = sections["Plots"] and f'<div class="plots">{sections["Plots"]}</div>'
    return document(model, sections, theme)


def _absent_data(context: ModelContext) -> list[str]:
    """A saved model often travels without its table, and is worth a report all the same."""
    try:
        context.parts  # noqa: B018
    except Error as fault:
        if context.source is not None:
            raise
        warn(sentence := f"the plots that need the data are left out: {fault.message}")
        context.parts = {}
        return [f"{sentence[0].upper()}{sentence[1:]}."]
    return []


def _figures(context: ModelContext, theme: str) -> Iterator[str]:
    shown: list[str] = []
    for name, kind in plots.KINDS.items():
        with suppress(Unsuited):
            if is_telling(name, shown, context):
                svg = plots.figure_of(context, name, theme).svg()
                shown.append(name)
                caption = f"<figcaption>{kind.shows[0].upper()}{escape(kind.shows[1:])}</figcaption>"
                yield f'<figure id="{name}" style="--most: {svg_width(svg):.0f}pt">{framed(svg, 1)}{caption}</figure>\n'


def _scores(context: ModelContext) -> str:
    """Those that training recorded, unless other data is given or there are none."""
    scores = dict(context.model.record.scores) if context.source is None else {}
    if not (scores := scores or score_parts(context.model, context.parts)):
        return ""
    part, last = list(scores.items())[-1]
    # There are few parts and many scores, so a column for each part fits a phone.
    by_score = _by_score(scores)
    tables = [_table(["score", *scores], ([name, *values] for name, values in by_score.items()))]
    if "targets" in last:
        by_score = _by_score(last["targets"])
        tables.append(_table([f"target ({part})", *by_score], zip(last["targets"], *by_score.values(), strict=True)))
    if (confusion := last.get("confusion")) and 2 < len(confusion["labels"]) <= 40:
        columns = confusion["labels"], map(sum, confusion["counts"]), confusion["precision"], confusion["recall"]
        tables.append(_table([f"class ({part})", "examples", "precision", "recall"], zip(*columns, strict=True)))
    return "".join(tables)


def _by_score(scores: Mapping[str, Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Under each score's title, its value for each of these parts or targets. The baselines come last."""
    sources = {"": list(scores.values()), "baseline ": [each.get("baseline", {}) for each in scores.values()]}
    return {
        lead + title: [each.get(name) for each in found]
        for lead, found in sources.items()
        for name, title in METRICS.items()
        if any(name in each for each in found)
    }


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    head = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in header)
    body = "".join(
        f'<tr><th scope="row">{escape(str(name))}</th>{"".join(f"<td>{_figure(cell)}</td>" for cell in cells)}</tr>'
        for name, *cells in rows
    )
    return f'<div class="wide"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>\n'


def _figure(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}"
    return f"{value:,}" if isinstance(value, int) else "–"


def _training(model: ModelState) -> Iterator[str]:
    for run in model.record.histories:
        options = ", ".join(f"{name}={value}" for name, value in written_options(run).items())
        length = counted(run.epochs, "epoch")
        yield f"Trained by `{run.method}{': ' * bool(options)}{options}` for {length}. {run.stopped}"
        yield from run.notes
    if model.needs_training:
        yield "The network is untrained, so its weights are random."


def _bullets(sentences: Sequence[str]) -> str:
    marked = (re.sub("`([^`]*)`", r"<code>\1</code>", escape(_without_folders(sentence))) for sentence in sentences)
    items = "".join(f"<li>{sentence}</li>" for sentence in marked)
    return items and f"<ul>{items}</ul>\n"


def _spec(model: ModelState) -> str:
    """As it was described: with no trained weights, no fitted columns, and only the names of large arrays."""
    network = model.structure.copy()
    network.columns = []
    text = network.to_spec({})
    return _without_folders(text if len(text) <= MAX_SPEC else text[:MAX_SPEC].rpartition("\n")[0] + "\n…")


def _without_folders(text: str) -> str:
    """A page gets passed around, and the folders on its author's machine are not for its readers."""
    return _FOLDER.sub("", text)
