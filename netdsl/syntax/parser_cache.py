"""The Lark parser, with its tables kept between runs because building them takes longer than a whole `check`."""

from __future__ import annotations

import marshal
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import lark
from lark.grammar import Rule
from lark.lark import PostLex
from lark.lexer import TerminalDef

from netdsl.errors import Error
from netdsl.files import cache_folder, shipped, write_atomically

STARTS = ["spec", "value", "end", "chain", "sizes"]


class _Everywhere(PostLex):
    """Has the lexer give line ends and comments in every state; the reader decides which of them count."""

    always_accept = ("_NL", "COMMENT")

    def process(self, stream: Iterator[lark.Token]) -> Iterator[lark.Token]:
        return stream


def grammar() -> str:
    return (shipped("grammars") / "netdsl.lark").read_text(encoding="utf-8")


@cache
def parser() -> lark.Lark:
    # Lark's own cache is a pickle, written in place. This one is plain data, checksummed and replaced in one step.
    text = grammar()
    path = cache_folder() / f"grammar-{lark.__version__}-{marshal.version}-{_checksum(text.encode()).hex()}"
    with suppress(OSError):
        content = path.read_bytes()
        if content[4:] and content[:4] == _checksum(content[4:]):
            loaded: lark.Lark = lark.Lark._load_from_dict(*marshal.loads(content[4:]), postlex=_Everywhere())  # type: ignore[no-untyped-call]
            return loaded
    built = lark.Lark(text, parser="lalr", start=STARTS, postlex=_Everywhere())
    tables, shared = built.memo_serialize([TerminalDef, Rule])
    tables["options"] = tables["options"] | {"postlex": None}
    content = marshal.dumps(_bare((tables, shared)))
    with suppress(OSError, Error):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _checksum(content) + content)
    return built


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _bare(data: Any) -> Any:
    """The tables with Lark's subclass of `str` made plain."""
    if isinstance(data, dict):
        return {_bare(key): _bare(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return type(data)(map(_bare, data))
    return str(data) if isinstance(data, str) else data
