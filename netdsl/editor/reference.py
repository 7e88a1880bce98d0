"""Bring the manual's reference tables and the TextMate grammar up to date: `python -m netdsl.editor.reference`.

A page asks for a table with `<!-- table: NAME -->`, and the table fills the lines up to `<!-- end -->`.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from netdsl.editor import glossary
from netdsl.editor.glossary import Word
from netdsl.editor.highlighting import textmate_grammar
from netdsl.files import write_atomically
from netdsl.graph.patterns import PATTERNS, option_tables
from netdsl.syntax.definitions import PRIMITIVE_ACTIVATIONS
from netdsl.syntax.options import Option
from netdsl.syntax.options.training import FAMILIES, METHODS
from netdsl.syntax.writer import write_value

_SLOT = re.compile(r"^(<!-- table: ([\w ]+) -->\n).*?^(<!-- end -->)", re.MULTILINE | re.DOTALL)


def table(name: str) -> str:
    """`layer options`, `train options`, `window options` and their like, or one of the lists of words."""
    if name.endswith(" options"):
        subject = name.removesuffix(" options")
        return _options(PATTERNS[subject].options if subject in PATTERNS else option_tables()[subject])
    if name == "methods":
        family = {method: name for name, methods in FAMILIES.items() for method in methods}
        rows = [[f"`{word.form}`", word.help, family.get(word.text, "")] for word in glossary.methods()]
        return _markdown(["written", "meaning", "family"], rows)
    words: Iterable[Word] = {
        "statements": glossary.keywords(),
        "activations": glossary.formulas("activation"),
        "losses": glossary.formulas("loss"),
        "rules": glossary.formulas("rule"),
        "functions": [word for word in glossary.functions() if word.text not in PRIMITIVE_ACTIVATIONS],
        "blocks": glossary.blocks(),
        "names": glossary.readable(),
        "patterns": glossary.patterns(),
    }[name]
    return _markdown(["written", "meaning"], [[f"`{word.form}`", word.help] for word in words])


def _options(options: Mapping[str, Option]) -> str:
    rows = [
        [
            f"`{option.name}`",
            option.help,
            option.kind.wanted,
            "" if option.default is None else f"`{write_value(option.default)}`",
        ]
        for option in options.values()
    ]
    header = ["option", "meaning", "takes", "default"]
    if any(option.methods for option in options.values()):
        header.append("methods")
        rows = [[*row, _methods(option.methods or METHODS)] for row, option in zip(rows, options.values(), strict=True)]
    return _markdown(header, rows)


def _methods(taking: Collection[str]) -> str:
    """The methods that take an option, in the fewest names: by family, or as the exceptions to all."""

    def quoted(names: Iterable[str]) -> str:
        return ", ".join(f"`{name}`" for name in names)

    def without(whole: str, members: Iterable[str]) -> str:
        missing = quoted(method for method in members if method not in taking)
        return f"{whole} (not {missing})" if missing else whole

    families = {name: members for name, members in FAMILIES.items() if len({*members} & {*taking}) > len(members) / 2}
    others = [
        method for method in METHODS if method in taking and not any(method in each for each in families.values())
    ]
    listed = ", ".join(filter(None, [*(without(*family) for family in families.items()), quoted(others)]))
    return min(listed, without("all", METHODS), key=lambda text: text.count("`"))


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, ["---"] * len(header), *rows))
    return "".join(f"| {line} |\n" for line in lines)


def outdated(root: Path) -> dict[Path, str]:
    """The generated files in a checkout that are not current, with what they should hold."""
    wanted = {root / "grammars/vscode/netdsl.tmLanguage.json": json.dumps(textmate_grammar(), indent=2) + "\n"}
    for page in sorted(root.glob("docs/**/*.md")):
        wanted[page] = _SLOT.sub(lambda slot: f"{slot[1]}\n{table(slot[2])}\n{slot[3]}", page.read_text("utf-8"))
    return {path: text for path, text in wanted.items() if not path.exists() or path.read_text("utf-8") != text}


if __name__ == "__main__":
    for path, text in outdated(Path(*sys.argv[1:2])).items():
        write_atomically(path, text)
        print(f"updated {path}")
