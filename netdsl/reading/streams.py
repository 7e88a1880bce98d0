"""A file's bytes as blocks of text, within the limits that keep a damaged or hostile file from taking the machine."""

from __future__ import annotations

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Any

from netdsl import files
from netdsl.errors import DataError, Span

BLOCK = 1 << 22  # bytes
LONGEST_ROW = 1 << 22  # characters
MOST_EXPANSION = 300  # Tables shrink 3 to 30 times when they are compressed, and a run of one byte 1,000 times.
_SMALL = 1 << 21  # bytes; a file may unpack to this much however small it is


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(MOST_EXPANSION * packed, _SMALL):
        raise DataError(
            f"`{name}` unpacks to over {MOST_EXPANSION} times its size, which is the limit",
            help="if you trust it, save it as CSV with no compression",
        )


@contextmanager
def opened(source: Any, name: str) -> Iterator[io.BufferedReader[Any]]:
    """The bytes of a path, or of standard input for `-`, unpacked if they are gzip."""
    try:
        with nullcontext(sys.stdin.buffer) if source == "-" else open(source, "rb") as file:
            stream = io.BufferedReader(_Counted(file))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(_Unpacked(stream, name))
            yield stream
    except (OSError, EOFError, ValueError, zlib.error) as fault:
        reason = str(getattr(fault, "strerror", None) or fault).lower()
        remedy = "check the path, which in a spec is relative to the spec, and that the file is whole"
        raise DataError(f"cannot read `{name}`: {reason}", help=remedy) from None


class _Counted(io.RawIOBase):
    """A stream that counts the bytes read from it, which a pipe cannot tell."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.count = stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self.stream.readinto(buffer)
        self.count += size
        return size


class _Unpacked(_Counted):
    def __init__(self, packed: io.BufferedReader[_Counted], name: str) -> None:
        super().__init__(gzip.GzipFile(fileobj=packed))
        self.packed, self.name = packed.raw, name

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer)
        check_expansion(self.name, self.packed.count, self.count)
        return size


def text_blocks(stream: IO[bytes], name: str) -> Iterator[str]:
    """Runs of whole rows, with plain line ends."""
    rest, lines = "", 0
    for text in _decoded(stream, name):
        text = rest + text
        if len(text) > LONGEST_ROW and text.find("\n", 0, LONGEST_ROW) < 0:
            message = f"this line has over {LONGEST_ROW:,} characters, which is the limit"
            raise DataError(message, Span(name, lines + 1), "check that the file is a table, with a line for each row")
        end = text.rfind("\n") + 1
        # After an odd number of quotes a cell may still be open, so its end is awaited, for as long as a row can be.
        if '"' in text and text.count('"', 0, end) % 2 and len(rest) < LONGEST_ROW:
            end = 0
        if end:
            yield text[:end]
            lines += text.count("\n")
        rest = text[end:]
    yield rest


def _decoded(stream: IO[bytes], name: str) -> Iterator[str]:
    """The encoding is decided once, at the first block that is not plain ASCII."""
    decoder, line_ends = None, io.IncrementalNewlineDecoder(None, translate=True)
    while content := stream.read(BLOCK):
        last = len(content) < BLOCK
        if last:
            content = content.removesuffix(b"\x1a")  # DOS ends a file with it
        if decoder is None and (not content.isascii() or b"\0" in content[:100]):
            decoder = codecs.getincrementaldecoder(files.text_encoding(content, name, whole=last))()
        try:
            text = decoder.decode(content, last) if decoder else content.decode()
        except UnicodeError:
            raise DataError(f"`{name}` changes its text encoding part way", help="save it as UTF-8 text") from None
        yield line_ends.decode(text.replace("\ufeff", ""), last)
