"""`netdsl check`: every mistake in a network, or else a summary. Nothing is allocated or compiled."""

from __future__ import annotations

import math
import os
import textwrap
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from netdsl.cli import common, terminal
from netdsl.cli.status import FAULT, UsageError
from netdsl.errors import Error, warn
from netdsl.graph.declarations import link_keys, write_shape
from netdsl.graph.steps import Cell, Data, Expect, Row
from netdsl.model import expectations
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.writer import write_node, write_options, write_value, write_word
from netdsl.wording import counted

if TYPE_CHECKING:
    from netdsl.formats import Stored
    from netdsl.graph import Network
    from netdsl.graph.wiring import Wiring


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser, nargs="+")
    parser.add_argument("--expand", action="store_true", help="list the layers and links inside blocks too")


def run(args: Namespace) -> int:
    results = []
    for net in args.net:
        try:
            stored = common.open_stored(args, net)
            result = _summary(_checked(stored))
            if stored.network.is_auto:
                terminal.note("note: `auto` designs the layers between these once it has the data")
        except UsageError:
            raise
        except Error as fault:
            terminal.report(fault)
            result = {"errors": terminal.as_records(fault)}
        results.append({"file": net} | result)
        if not args.json and not result["errors"]:
            terminal.show("\n" * any(not each["errors"] for each in results[:-1]) + _laid_out(net, result, args.expand))
    if args.json:
        terminal.show_json(results[0] if len(results) == 1 else {"files": results})
    return FAULT if any(result["errors"] for result in results) else 0


def _checked(stored: Stored) -> Network:
    """The network as its data leaves it. A saved model's data is not read."""
    network = stored.network
    expectations.validate(network.steps)
    for step in network.steps if not stored.is_model_file else ():
        if isinstance(step, Data) and (reason := _unreadable(step)):
            warn(f"{reason}, so the data was not checked")
        elif isinstance(step, Data) and (step.path or step.computed or not _plainly_fit(step.rows, network)):
            from netdsl.data import prepare

            network = prepare(network, step, seed=network.seed).network
        elif isinstance(step, Expect) and step.row and not network.unsized and not _plainly_fit([step.row], network):
            from netdsl.data import Encoding, from_rows

            from_rows([step.row], Encoding.of(network), targets=False)
    return network


def _unreadable(step: Data) -> str | None:
    if outside := [name for name in step.tables if not step.folder.permits(name)]:
        return f"`{outside[0]}` is outside the spec's own folder and `--allow` does not name it"
    if step.path and not os.path.isfile(path := step.folder.locate(step.path)):
        return f"`{path}` is not a file here"
    return None


def _plainly_fit(rows: Sequence[Row], network: Network) -> bool:
    """Rows with a 0 to 1 for every unit need no closer look, which spares most small specs the import of NumPy."""
    shapes = network.shapes

    def fit(cells: tuple[Cell, ...], role: str) -> bool:
        layers = [name for name, layer in network.layers.items() if layer.role in (role, "visible")]
        units = sum(math.prod(size or math.inf for size in shapes[name]) for name in layers)
        return len(cells) == units and all(not isinstance(cell, str) and 0 <= cell <= 1 for cell in cells)

    sides = (("input", row.inputs) for row in rows), (("output", row.targets) for row in rows)
    return all(fit(cells, role) for role, steps in chain(*sides) for cells in steps)


def _summary(network: Network) -> dict[str, Any]:
    """Counts are None while a size is open."""
    wiring = None if network.unsized else network.wire()
    if wiring:
        _warn_of_loose_ends(wiring)
    trainable = {tensor.key: 0 if tensor.frozen else tensor.count for tensor in wiring.tensors} if wiring else {}

    def count(*keys: str) -> int | None:
        return sum(trainable.get(key, 0) for key in keys) if wiring else None

    own = defaultdict(list)  # a layer's keys are `h.bias`, `h.learn0` and so on
    for key in trainable:
        own[key.rpartition(".")[0]].append(key)
    layers, shapes, unsettled = [], network.shapes, network.unsettled
    for name, layer in network.layers.items():
        stated = layer.options.get("activation")
        activation = write_node(stated) if stated else wiring.layers[name].activation if wiring else None
        layers.append(
            {
                "name": name,
                "role": "penalty" if layer.is_penalty else layer.role,
                "shape": shapes[name],
                "activation": None if name in unsettled or layer.derivative else activation,
                "formula": layer.formula and write_node(layer.formula),
                "derivative": layer.derivative and write_node(layer.derivative),
                "integration": _integration(network, name) if layer.derivative else None,
                "dropout": layer.options.get("dropout", 0),
                "parameters": count(*own[write_word(name)]),
            }
        )
    links = [
        {
            "link": str(link),
            "source": link.source.layer,
            "target": link.target.layer,
            "pattern": link.pattern.name if link.pattern.name in ("pairs", "sparse") else write_value(link.pattern),
            "distance": bool(link.options.get("distance")),
            "diffusive": bool(link.options.get("diffusive")),
            "delay": link.options.get("delay", 0),
            "parameters": count(key),
        }
        for link, key in zip(network.links, link_keys(network.links), strict=True)
    ]
    _group_by_use(network, layers, links)
    uses = [_use(network, name, layers + links) for name in dict.fromkeys(each["use"] for each in layers) if name]
    parts = {"layers": layers, "links": links, "uses": uses}
    return {"name": network.name, "parameters": count(*trainable), **parts, "errors": []}


def _integration(network: Network, name: str) -> dict[str, Any]:
    groups = (group for group in network.groups if name in (end.layer for end in group.layers))
    stated = next((group.options for group in groups), dict[str, Any]())
    return {option: stated.get(option, each.default) for option, each in OPTIONS["integrate"].items()}


def _group_by_use(network: Network, layers: list[dict[str, Any]], links: list[dict[str, Any]]) -> None:
    """Each record gains the name of the outermost use of a block that made it, or None."""
    of_layers = {layer.name: name for name, use in network.uses.items() for layer in use.layers}
    of_links = {link.options["name"]: name for name, use in network.uses.items() for link in use.links}
    for layer in layers:
        layer["use"] = of_layers.get(layer["name"])
    for link, declared in zip(links, network.links, strict=True):
        link["use"] = of_links.get(declared.options.get("name"))


def _use(network: Network, name: str, records: list[dict[str, Any]]) -> dict[str, Any]:
    use, counts = network.uses[name], [each["parameters"] for each in records if each["use"] == name]
    call = write_node(use.call) + write_options(use.options, ("shared", "reverse", "frozen"))
    return {"name": name, "block": use.call.value, "call": call, "parameters": None if None in counts else sum(counts)}


def _warn_of_loose_ends(wiring: Wiring) -> None:
    """A forgotten link leaves a network that runs, but whose answers ignore part of it."""
    sources = {name: [read.units.layer for read in wiring.reads(layer)] for name, layer in wiring.layers.items()}
    for link in wiring.links:
        sources[link.target.layer].append(link.source.layer)
    heard = [layer.name for layer in (*wiring.outputs, *wiring.penalties)]
    while heard:  # a walk back from the outputs, since importing networkx would take longer than the whole check
        heard += sources.pop(heard.pop(), [])
    if sources and wiring.outputs:
        warn(f"no output depends on {', '.join(f'`{name}`' for name in sources)}; is a link missing?")


def _laid_out(net: str, summary: dict[str, Any], expand: bool) -> str:
    """A use of a block is one row, with all of its parameters, unless it is expanded."""
    total = summary["parameters"]
    size = "sizes to come from data" if total is None else counted(total, "parameter")
    rows: list[list[Any]] = [["", "", "", "parameters"]]
    folded = {} if expand else {use["name"]: use for use in summary["uses"]}
    for layer in summary["layers"]:
        name = "" if layer["role"] == "penalty" else layer["name"] + write_shape(layer["shape"])
        if use := folded.get(layer["name"]):
            rows.append([layer["role"], name, _short(f"= {use['call']}"), use["parameters"]])
        elif layer["use"] not in folded:
            rows.append([layer["role"], name, _short(_computes(layer)), layer["parameters"]])
    for link in (each for each in summary["links"] if each["use"] not in folded):
        delay = f", delay={_delays(link['delay'])}" if link["delay"] else ""
        marks = "".join(f", {mark}" for mark in ("distance", "diffusive") if link[mark])
        rows.append(["link", link["link"], link["pattern"] + marks + delay, link["parameters"]])
    for layer in (each for each in summary["layers"] if each["integration"] and each["use"] not in folded):
        rows.append(["state", layer["name"], ", ".join(f"{k}={v}" for k, v in layer["integration"].items()), ""])
    return f"{net}: `{summary['name']}` is sound, with {size}\n{terminal.table(rows)}"


def _computes(layer: dict[str, Any]) -> str:
    unsettled = "chosen by training" if layer["role"] == "output" else ""
    does = f"derivative={layer['derivative']}" if layer["derivative"] else layer["activation"] or unsettled
    dropout = f"dropout={layer['dropout']:g}" if layer["dropout"] else ""
    return ", ".join(filter(None, [f"= {layer['formula']}" if layer["formula"] else does, dropout]))


def _short(text: str) -> str:
    """One long formula would otherwise push the counts of every row off the screen."""
    return textwrap.shorten(text, 72, placeholder=" …")


def _delays(delay: int | list[int]) -> str:
    if isinstance(delay, list) and len(delay) > 2 and delay == list(range(delay[0], delay[0] + len(delay))):
        return f"{delay[0]}..{delay[-1]}"
    return write_value(delay)
