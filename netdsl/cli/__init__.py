"""The `netdsl` command. Each subcommand is a module here with `configure(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

import netdsl
from netdsl.cli import terminal
from netdsl.cli.status import BUG, FAULT, INTERRUPTED, PIPE_CLOSED, WRONG_CALL, UsageError
from netdsl.errors import Error, suggest

COMMANDS = {
    "studio": "edit a spec in the browser, and watch it learn",
    "check": "report every mistake in a network, or summarise it",
    "train": "train a network, score it and save the model",
    "predict": "write a model's answers for a table, as CSV",
    "generate": "write more text, from a model that has learnt some",
    "eval": "score a model on a table",
    "sweep": "train a spec under many settings and seeds, and keep the best",
    "test": "run specs and check their expectations",
    "draw": "draw a network's diagram",
    "plot": "plot a model's learning curve, weights or answers",
    "report": "write one HTML page about a model",
    "explain": "work one forward and backward step out in numbers",
    "inspect": "print a network at one stage on its way to machine code",
    "export": "write a model in another format",
    "examples": "list the example specs, or copy one out",
    "fmt": "lay specs out in the standard style",
    "lsp": "serve an editor, by the Language Server Protocol",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status."""
    if argv is None:  # the process is this command's own
        # Its many small objects nearly all last to the end, so searching them for garbage, above all on exit, is waste.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    args = argparse.Namespace(json=False, read=[])  # `read` gathers the files that must not be written over
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: terminal.note(f"warning: {message}")
            status = _dispatch(list(sys.argv[1:] if argv is None else argv), args)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        terminal.note("interrupted")
        return INTERRUPTED
    except OSError as fault:  # mostly standard output: closed, or on a full disk
        try:
            sys.stdout.flush()
        except OSError:  # it would fail once more at exit, with a traceback
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(fault, BrokenPipeError):
            return PIPE_CLOSED
        terminal.report(Error(f"cannot finish: {fault}"))
        return FAULT
    except Exception as fault:
        if sys.flags.dev_mode:
            raise
        help = "this is a fault in netdsl; `python -X dev -m netdsl …` shows where"
        terminal.report(Error(f"{type(fault).__name__}: {fault}", help=help))
        return BUG


def _dispatch(words: list[str], args: argparse.Namespace) -> int:
    try:
        if not words or words[0] not in COMMANDS:
            parser = _overview()
            if words and not words[0].startswith("-"):
                parser.error(terminal.printable(f"no command is named `{words[0]}`; {suggest(words[0], COMMANDS)}"))
            parser.parse_args(words)
            parser.print_help(sys.stderr)
            return WRONG_CALL
        command = _command(words[0])
        parser = argparse.ArgumentParser(f"netdsl {words[0]}", description=COMMANDS[words[0]], allow_abbrev=False)
        command.configure(parser)
        parser.parse_intermixed_args(words[1:], args)
        return command.run(args) or 0
    except SystemExit as stop:  # argparse has printed the help, the version or its complaint
        return int(stop.code or 0)
    except (Error, MemoryError) as fault:
        error = fault if isinstance(fault, Error) else Error("out of memory", help="use fewer units or fewer rows")
        terminal.report(error)
        if args.json:
            terminal.show_json({"errors": terminal.as_records(error)})
        return WRONG_CALL if isinstance(error, UsageError) else FAULT


def _command(name: str) -> ModuleType:
    """Only the chosen command's module is imported, so that each starts as quickly as it can."""
    match name:
        case "studio":
            import netdsl.cli.studio
        case "check":
            import netdsl.cli.check
        case "train":
            import netdsl.cli.train
        case "predict":
            import netdsl.cli.predict
        case "generate":
            import netdsl.cli.generate
        case "eval":
            import netdsl.cli.eval
        case "sweep":
            import netdsl.cli.sweep
        case "test":
            import netdsl.cli.test
        case "draw":
            import netdsl.cli.draw
        case "plot":
            import netdsl.cli.plot
        case "report":
            import netdsl.cli.report
        case "explain":
            import netdsl.cli.explain
        case "inspect":
            import netdsl.cli.inspect
        case "export":
            import netdsl.cli.export
        case "examples":
            import netdsl.cli.examples
        case "fmt":
            import netdsl.cli.fmt
        case "lsp":
            import netdsl.cli.lsp
    command: ModuleType = getattr(netdsl.cli, name)
    return command


def _overview() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "netdsl",
        usage="netdsl COMMAND [options]",
        description=f"{netdsl.__doc__}\n\ncommands:\n{listing}",
        epilog="`netdsl COMMAND --help` lists a command's options. To begin, try `netdsl examples`.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"netdsl {netdsl.__version__}")
    return parser
