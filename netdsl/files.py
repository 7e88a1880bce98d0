"""Reading and writing users' files, and finding the package's own."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from netdsl.errors import Error

PathLike = str | os.PathLike[str]
_DRAFT = ".{}.{}.tmp"  # the name of the file that it will replace, and eight random hex digits


def read_bytes(path: PathLike, limit: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(limit)
    except (OSError, ValueError) as fault:
        raise Error(f"cannot read `{path}`: {_reason(fault)}", help="check the path and its permissions") from None


def decode(content: bytes, name: str) -> str:
    """Text as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252."""
    return content.decode(text_encoding(content, name), errors="replace")


def text_encoding(content: bytes, name: str, whole: bool = True) -> str:
    """The encoding of a whole file, or of a first part of it, which may end in the middle of a character."""
    # chardet's `detect` runs this and then guesses the language, which takes a third as long as a whole `check`.
    from chardet import EncodingEra
    from chardet.pipeline.orchestrator import _run_pipeline_core as detect

    sample = content.rstrip(b"\x1a") + b"\n\n" * whole  # or a last `é` would pass for a UTF-8 character cut short
    encodings = frozenset(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", *["ascii"] * whole])
    encoding = detect(sample, EncodingEra.ALL, len(sample) + 1, include_encodings=encodings)[0].encoding
    if encoding is None:
        raise Error(f"`{name}` is not a text file", help="save it as UTF-8 text")
    return encoding


def opening(content: bytes) -> bytes:
    """A text file's first words as ASCII, whatever its encoding: enough to tell its format by."""
    return content[:4096].replace(b"\0", b"").replace(b"\xc2\xa0", b" ").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")


def write_atomically(path: PathLike, content: bytes | str) -> None:
    """Replace the file in one step, so that a crash or a full disk leaves the old one whole."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device is written to, not replaced
            Path(path).write_bytes(data)
            return
        target = Path(os.path.realpath(path))
        while not _replace(target, data):
            pass
        with suppress(OSError):  # a writer that was killed has left its draft behind
            for draft in target.parent.glob(_DRAFT.format(glob.escape(target.name[:100]), "[0-9a-f]" * 8)):
                draft.unlink(missing_ok=True)
    except (OSError, ValueError) as fault:
        raise Error(
            f"cannot write `{path}`: {_reason(fault)}", help="choose a folder that exists, is writable and has room"
        ) from None


def make_folders(paths: Iterable[Path]) -> None:
    """For files that lie in several folders: the one that holds them all, and those inside it."""
    folders = sorted({path.parent for path in paths})
    for folder in folders if folders[1:] else ():
        try:
            folder.mkdir(parents=folder != folders[0], exist_ok=True)
        except (OSError, ValueError) as fault:
            raise Error(
                f"cannot make `{folder}`: {_reason(fault)}", help="name it inside a folder that exists"
            ) from None


def _replace(target: Path, data: bytes) -> bool:
    """False if another writer of the same file finished first, and cleared this draft away as a leftover."""
    draft = target.parent / _DRAFT.format(target.name[:100], os.urandom(4).hex())
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            draft.replace(target)
            return True
        return False
    finally:
        draft.unlink(missing_ok=True)


def shipped(folder: str) -> Path:
    """`grammars` or `specs`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def cache_folder() -> Path:
    """The per-user folder for parser tables and compiled code. It may not exist or be writable."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("NETDSL_CACHE") or user_cache_path("netdsl"))


def _reason(fault: Exception) -> str:
    return str(getattr(fault, "strerror", None) or fault).lower()
