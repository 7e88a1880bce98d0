"""`netdsl examples`: the gallery of specs that ships with the package."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from netdsl import files
from netdsl.cli import common, terminal
from netdsl.cli.status import UsageError
from netdsl.errors import Error, suggest


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="the example to copy, with its data")
    parser.add_argument(
        "-o", "--output", metavar="FOLDER", default=".", help="where to; the current folder unless told"
    )
    common.add_json(parser)


def run(args: Namespace) -> None:
    gallery = {spec.stem: spec for spec in sorted(files.shipped("specs").glob("*.net"))}
    if args.name is None:
        summaries = {name: _summary(spec) for name, spec in gallery.items()}
        if args.json:
            terminal.show_json({"examples": [{"name": name, "summary": text} for name, text in summaries.items()]})
        else:
            terminal.show(terminal.table(summaries.items()))
            terminal.note("\n`netdsl examples NAME` copies one here, with its data.")
        return
    name = args.name.removesuffix(".net")
    if name not in gallery:
        raise UsageError(f"no example is named `{name}`", help=suggest(name, gallery))
    copies = _copy(gallery[name], Path(args.output))
    if args.json:
        terminal.show_json({"files": copies})
    else:
        terminal.show("\n".join(map(str, copies)))
        terminal.note(f"\nRun it with `netdsl test {shlex.quote(str(copies[0]))}`.")


def _summary(spec: Path) -> str:
    """An example's first line is a comment that says what it shows."""
    return spec.read_text(encoding="utf-8").partition("\n")[0].removeprefix("#").strip()


def _copy(spec: Path, folder: Path) -> list[Path]:
    from netdsl import formats

    copies = {folder / each.relative_to(spec.parent): each.read_bytes() for each in formats.read(spec).files}
    for path, content in copies.items():
        if path.exists() and files.read_bytes(path) != content:
            raise Error(f"`{path}` exists and differs from the example", help="move it, or choose a folder with `-o`")
    for path, content in copies.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(path, content)
    return list(copies)
