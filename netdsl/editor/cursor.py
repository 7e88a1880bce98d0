"""Where in its statement a cursor is. This reads characters, since what is being typed seldom parses."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import accumulate

from netdsl.syntax.mistakes import FORMS

_TEXT_OR_COMMENT = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|#.*""")


@dataclass(frozen=True)
class Cursor:
    keyword: str  # the statement's opening word; `link` if it has none; empty at its very start
    subject: str  # what lies between that word and the options
    in_options: bool = False
    given: frozenset[str] = frozenset()  # the options before this one
    option: str | None = None  # whose value is being written
    call: str | None = None  # the innermost function whose brackets are open
    argument: str | None = None  # that function's argument whose value is being written
    block: str | None = None  # whose body the statement is in


def locate(lines: list[str], line: int, column: int) -> Cursor | None:
    """The place of the word that starts at this column. None in a comment or in quotes."""
    typed = lines[line][:column]
    if re.search("[\"']", code := _code(typed)) or len(code) < len(typed):
        return None
    for earlier in reversed(lines[max(0, line - 200) : line]):
        if (before := _code(earlier).rstrip()) and not before.endswith((",", "(", "[")):
            break
        code = f"{before} {code}"
    code = re.sub(r"^\s*(network|block)\b[^{]*\{", "", code).lstrip()
    opening = re.match(r"(\w+)(?=[\s:])(?!\s*(->|<->|\[))", code)
    keyword = opening[1] if opening and opening[1] in FORMS else "link" if code else ""
    code = code.removeprefix(keyword) if keyword != "link" else code
    # Brackets that are closed hide what is in them, which leaves only the commas and colons that count.
    while (flat := re.sub(r"\([^][()]*\)|\[[^][()]*\]", " ", code)) != code:
        code = flat
    outside, *inside = re.split(r"[([]", code)
    subject, colon, options = outside.partition(":")
    *done, current = options.split(",")
    call = re.search(r"(\w+)\(([^(]*)$", code) if inside else None
    given = frozenset(item.partition("=")[0].strip() for item in done)
    argument = _named(call[2].rpartition(",")[2]) if call else None
    function, block = call[1] if call else None, _block_around([*lines[:line], typed])
    return Cursor(keyword, subject.strip(), bool(colon), given, _named(current), function, argument, block)


def _block_around(lines: list[str]) -> str | None:
    """The block whose braces are still open at the end of these lines."""
    for start in reversed(range(len(lines))):
        if head := re.match(r"\s*block\s+(\w+)", lines[start]):
            braces = re.findall("[{}]", "".join(map(_code, lines[start:])))
            return head[1] if braces and all(accumulate(1 if brace == "{" else -1 for brace in braces)) else None
    return None


def _code(line: str) -> str:
    return _TEXT_OR_COMMENT.sub(lambda found: "" if found[0][0] == "#" else "_" * len(found[0]), line)


def _named(item: str) -> str | None:
    return found[1] if (found := re.match(r"\s*(\w+)\s*=(?!=)", item)) else None
