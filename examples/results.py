"""Run the applications, and rewrite their sections of docs/results.md."""

import re
import sys
import time
from argparse import ArgumentParser
from importlib import import_module
from itertools import groupby
from pathlib import Path

from examples import APPLICATIONS
from examples.measures import MissingData, Row, Setting, add_data_flag
from netdsl import files

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
MARK = re.compile(r"^<!-- examples/(\w+)\.py writes this section -->\n", re.MULTILINE)


def table(rows: list[Row]) -> str:
    cells = [row.cells() for row in rows]
    headings = [heading for heading in max(cells, key=len) if any(each.get(heading) for each in cells)]
    lines = [
        " | ".join(headings),
        *(" | ".join(each.get(h, "").replace("|", r"\|") for h in headings) for each in cells),
    ]
    lines = [f"| {line} |" for line in lines]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def section(name: str, setting: Setting) -> str:
    application = import_module(f"examples.{name}")
    title, _, prose = str(application.__doc__).strip().partition("\n")
    parts = [f"## {title.removesuffix('.')}", prose.strip()]
    for heading, rows in groupby(application.results(setting), lambda row: row.table):
        parts += [heading and f"### {heading}", table(list(rows))]
    return "\n\n".join(filter(None, parts)) + "\n"


def rewrite(page: Path, name: str, text: str) -> None:
    opening, *rest = MARK.split(page.read_text("utf-8"))
    sections = dict(zip(rest[::2], rest[1::2], strict=True)) | {name: text}
    marked = [
        f"<!-- examples/{each}.py writes this section -->\n{sections[each].rstrip()}"
        for each in APPLICATIONS
        if each in sections
    ]
    files.write_atomically(page, "\n\n".join([opening.rstrip(), *marked]) + "\n")


def main(arguments: list[str] | None = None, page: Path = PAGE) -> int:
    parser = ArgumentParser(prog="python -m examples.results", description=__doc__)
    parser.add_argument("names", metavar="NAME", nargs="*", help=f"all unless told: {', '.join(APPLICATIONS)}")
    add_data_flag(parser)
    parser.add_argument("--quick", action="store_true", help="print a short trial of each, and leave the page alone")
    args = parser.parse_args(arguments)
    if unknown := set(args.names) - set(APPLICATIONS):
        parser.error(f"no application is named `{min(unknown)}`: choose from {', '.join(APPLICATIONS)}")

    status = 0
    for name in args.names or APPLICATIONS:
        start = time.perf_counter()
        try:
            text = section(name, Setting(args.data, args.quick))
        except MissingData as missing:
            print(f"{name}: not run, and its section is unchanged: {missing}", file=sys.stderr)
            status = 1
            continue
        print(text, flush=True)
        print(f"{name}: {time.perf_counter() - start:.1f} s", file=sys.stderr)
        if not args.quick:
            rewrite(page, name, text)
    return status


if __name__ == "__main__":
    sys.exit(main())
