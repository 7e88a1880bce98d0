"""`netdsl studio`: a local page on which to edit a spec and watch it learn."""

import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from netdsl.cli import terminal
from netdsl.errors import Error


def configure(parser: ArgumentParser) -> None:
    help = "a spec, a saved model, an imported network, a shorthand, or the name of an example"
    parser.add_argument("net", metavar="NET", nargs="?", help=help)
    parser.add_argument("data", metavar="DATA", nargs="?", help="a table, whose target you pick on the page")
    parser.add_argument("--port", type=int, metavar="N", help="the port to listen on; 0 takes any that is free")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(args: Namespace) -> None:
    if not find_spec("tornado"):
        raise Error(
            "the studio needs `tornado`", help="install netdsl with its `studio` extra, or `pip install tornado`"
        )
    from netdsl.studio.opening import studio_for
    from netdsl.studio.server import serve

    def announce(address: str) -> None:
        print(address, flush=True)
        terminal.note("The studio is at that address until you press Ctrl-C.")
        if not args.no_browser:  # some browsers hold their caller until they are closed
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    serve(studio_for(args.net, args.data), args.port, announce)
