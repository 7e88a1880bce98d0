"""The arguments that commands share, and the opening and guarding of the files that they name."""

from __future__ import annotations

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netdsl import files
from netdsl.cli import terminal
from netdsl.cli.status import UsageError
from netdsl.errors import Error
from netdsl.syntax.options.kinds import SEED

if TYPE_CHECKING:
    from netdsl.api import Model
    from netdsl.files import PathLike
    from netdsl.formats import Stored
    from netdsl.graph import Network


def add_net(parser: ArgumentParser, nargs: str | None = None, metavar: str = "NET") -> None:
    parser.add_argument(
        "net",
        metavar=metavar,
        nargs=nargs,
        help="a spec, a saved model, an imported network, a shorthand such as 2-1-1x, or auto",
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="override one of the spec's `let` values"
    )
    parser.add_argument("--delay-cycles", action="store_true", help="delay each cycle of a GraphML file by a step")
    add_allow(parser)
    add_json(parser)


def add_allow(parser: ArgumentParser) -> None:
    help = "a file or folder, outside its own, that the spec or model may read"
    parser.add_argument("--allow", action="append", default=[], metavar="PATH", help=help)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_engine(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=_seed, metavar="N", help="fixes the first weights, the split and the order")
    parser.add_argument("--engine", choices=["native", "numpy"], default="native", help="native unless told")
    parser.add_argument("--precision", choices=["float32", "float64"], help="the network's own unless told")


def _seed(word: str) -> int:
    if not (word.isdecimal() and SEED.accepts(int(word))):
        raise ArgumentTypeError(f"must be {SEED.wanted}")
    return int(word)


def add_output(parser: ArgumentParser, help: str, required: bool = False) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", required=required, help=help)


def lets(args: Namespace) -> dict[str, Any]:
    """The `--set` values by name."""
    pairs = [setting.partition("=") for setting in args.set]
    for name, equals, value in pairs:
        if not (name and equals and value):
            raise UsageError(f"`--set {name}{equals}{value}` is not NAME=VALUE", help="write it as `--set width=16`")
    return {name.strip(): value for name, _, value in pairs}


def open_stored(args: Namespace, net: str | None = None) -> Stored:
    """What a NET argument holds. Every file that it draws on is noted, so that no output replaces one."""
    from netdsl import formats

    stored = formats.read(args.net if net is None else net, lets(args), args.delay_cycles, allow=args.allow)
    args.read += stored.files
    return stored


def open_network(args: Namespace, net: str | None = None) -> Network:
    """The network, with a saved model's weights. Nothing is drawn at random or compiled."""
    return open_stored(args, net).weighted()


def open_model(args: Namespace, net: str | None = None, trained: bool = False) -> Model:
    """The model. With `trained`, a spec that has data but no weights is first trained by its own statements."""
    from netdsl.api import Model
    from netdsl.cli.progress import Progress
    from netdsl.graph.steps import Train
    from netdsl.model import saving

    stored = open_stored(args, net)
    model = Model.of(saving.restore(stored, args.seed, args.precision, args.engine))
    if trained and model.state.needs_training:
        if trains_itself(model, stored.is_model_file):
            terminal.note("note: the spec gives no weights, so it is trained first; `netdsl train -o` keeps a model")
            with Progress() as progress:
                history = model.fit(watch=progress.update)
            for note in history.notes:
                terminal.note(f"note: {note}")
        elif model.state.is_built:
            terminal.note("warning: the network is untrained, so its weights are random")
    elif trained and not stored.values and any(isinstance(step, Train) for step in model.state.structure.steps):
        terminal.note("note: the spec's own weights are used, and its `train` statements are not run")
    return model


def trains_itself(model: Model, is_model_file: bool = False) -> bool:
    """Whether it can be trained unasked. For that a spec reads no table outside its folder, and a model file none."""
    from netdsl.graph.steps import Data

    tables = [(step, name) for step in model.state.structure.steps if isinstance(step, Data) for name in step.tables]
    if is_model_file and tables:
        return False
    for step, name in tables:
        step.locate(name)
    return model.state.has_data


def check_output(args: Namespace, path: PathLike | None, is_library: bool = False) -> None:
    """Refuse, before the work is done, an output that cannot be written or that is one of the command's inputs."""
    if path is None:
        return
    target = Path(os.path.realpath(path))
    is_folder = os.path.isdir(target) and not is_library
    if is_folder or not os.path.isdir(target.parent):
        reason = "it is a folder" if is_folder else "its folder does not exist"
        raise Error(f"cannot write `{path}`: {reason}", help="name a file in a folder that exists")
    if not os.path.exists(path) and not os.access(target.parent, os.W_OK):
        raise Error(f"cannot write `{path}`: its folder is read-only", help="name a file in another folder")
    sources = [*args.read, getattr(args, "data", None)]
    if os.path.isfile(target) and any(_same_file(target, source) for source in sources if source is not None):
        raise Error(f"cannot write `{path}`: this command reads that file", help="choose another name for the output")


def write_files(args: Namespace, contents: Mapping[Path, bytes | str]) -> None:
    files.make_folders(contents)
    for path in contents:
        check_output(args, path)
    for path, content in contents.items():
        files.write_atomically(path, content)


def save_model(args: Namespace, model: Model) -> None:
    from netdsl import formats

    if Path(args.output).suffix.lower() in formats.EXTENSIONS:
        from netdsl.report import exports

        write_files(args, exports.render(model.state, args.output))
    else:
        model.save(args.output)


@contextmanager
def wrong_call() -> Iterator[None]:
    """An error raised within is in the command's own words, and not in a file."""
    try:
        yield
    except Error as fault:
        raise UsageError(fault.message, help=fault.help) from None


def _same_file(path: Path, source: PathLike) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.stat(0 if source == "-" else source))
    except (OSError, ValueError):
        return False
