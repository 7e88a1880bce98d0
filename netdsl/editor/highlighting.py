"""Colours for specs: one list of rules, as a Pygments lexer and as a TextMate grammar."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pygments import token
from pygments.lexer import RegexLexer

from netdsl.graph.patterns import PATTERNS
from netdsl.syntax.blocks import library
from netdsl.syntax.definitions import built_in_names
from netdsl.syntax.formulas import FUNCTIONS
from netdsl.syntax.layer_functions import LAYER_FUNCTIONS
from netdsl.syntax.mistakes import FORMS
from netdsl.syntax.options import METHODS, OPTIONS


def _any_of(words: Iterable[str]) -> str:
    return rf"(?:{'|'.join(sorted(set(words)))})\b"


_FLAGS = [
    name for kind in ("layer", "link", "use") for name, option in OPTIONS[kind].items() if option.default is False
]
_BUILT_IN = [*FUNCTIONS, *LAYER_FUNCTIONS, *built_in_names(), "cross_entropy", *PATTERNS, *_FLAGS]

# In order of precedence: a regular expression that both engines read alike, a TextMate scope and a Pygments token.
RULES = [
    (r"#.*", "comment.line.number-sign", token.Comment.Single),
    (r'"(?:[^"\\\n]|\\.)*"?', "string.quoted.double", token.String.Double),
    (r"'(?:[^'\\\n]|\\.)*'?", "string.quoted.single", token.String.Single),
    (rf"(?:^|(?<=\{{))[ \t]*{_any_of(FORMS)}(?!\.\w|[ \t]*(?:->|<->|\[|=|,))", "keyword.control", token.Keyword),
    (rf"(?<=train ){_any_of(METHODS)}", "support.function", token.Name.Builtin),
    (r"(?<=\bblock )[^\W\d]\w*", "entity.name.function", token.Name.Function),
    (r"[^\W\d]\w*(?:\.\w+)+", "variable.other", token.Name),
    (rf"{_any_of(library())}(?=\()", "support.function", token.Name.Builtin),
    (r"[^\W\d]\w*(?==(?!=))", "variable.parameter", token.Name.Attribute),
    (r"(?:true|false|none|pi|_x?)\b|\?", "constant.language", token.Keyword.Constant),
    (_any_of(_BUILT_IN), "support.function", token.Name.Builtin),
    (r"[^\W\d]\w*", "variable.other", token.Name),
    (r"(?:\d+(?:\.(?!\.)\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?:x\b)?", "constant.numeric", token.Number),
    (r"<->|->|\.\.|[-+*/^@]|[<>=!]=?", "keyword.operator", token.Operator),
    (r"[(){}\[\],:;.]", "punctuation", token.Punctuation),
]


class NetdslLexer(RegexLexer):  # type: ignore[misc]
    """netdsl specs."""

    name = "netdsl"
    aliases = ["netdsl", "net"]
    filenames = ["*.net"]
    tokens = {
        "root": [
            *((pattern, kind) for pattern, _, kind in RULES),
            (r"\n|[^\S\n]+", token.Whitespace),
            (r".", token.Text),
        ]
    }


def textmate_grammar() -> dict[str, Any]:
    patterns = [{"name": f"{scope}.netdsl", "match": pattern} for pattern, scope, _ in RULES]
    return {"name": "netdsl", "scopeName": "source.netdsl", "fileTypes": ["net"], "patterns": patterns}
