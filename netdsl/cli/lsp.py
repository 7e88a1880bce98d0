"""`netdsl lsp`: serve an editor over standard input and output."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from importlib.util import find_spec

from netdsl.errors import Error


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help=SUPPRESS)  # many editors pass it unasked


def run(args: Namespace) -> int:
    if not find_spec("pygls"):
        raise Error(
            "the language server needs `pygls`", help="install netdsl with its `lsp` extra, or `pip install pygls`"
        )
    from netdsl.editor.server import serve

    return serve()
