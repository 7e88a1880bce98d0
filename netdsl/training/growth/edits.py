"""Changes to a network's declarations."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from netdsl.graph import Network
from netdsl.graph.declarations import End, LayerSpec, LinkSpec
from netdsl.syntax.scope import Options, as_node
from netdsl.syntax.values import plain


def put_layer(network: Network, name: str, size: int | None = None, **options: Any) -> None:
    """Change a layer, or add a hidden one just before the outputs. An option of `...` is taken away."""
    if name not in network.layers:
        network.layers[name] = LayerSpec(Options(), None, name, "hidden", (1,))
        network.layers = dict(sorted(network.layers.items(), key=lambda item: item[1].role == "output"))
    if "activation" in options:
        options["activation"] = as_node(options["activation"])
    layer = network.layers[name]
    shape = layer.shape if size is None else (size,)
    network.layers[name] = replace(layer, shape=shape, options=_changed(layer.options, options))


def put_link(network: Network, source: str, target: str, **options: Any) -> None:
    """Change the link between two layers, or add one. An option of `...` is taken away."""
    ends = [(link.source.layer, link.target.layer) for link in network.links]
    if (source, target) not in ends:
        network.links.append(LinkSpec(Options(), None, End(source), End(target)))
    index = [*ends, (source, target)].index((source, target))
    link = network.links[index]
    network.links[index] = replace(
        link, source=End(source), target=End(target), options=_changed(link.options, options)
    )


def unused_name(network: Network, name: str) -> str:
    taken = {*network.layers, *(link.options.get("name") for link in network.links)}
    return next(word for word in (name, *(f"{name}{n}" for n in range(2, len(taken) + 2))) if word not in taken)


def _changed(options: Options, changes: dict[str, Any]) -> Options:
    given = {name: plain(value) for name, value in changes.items() if value is not ...}
    return options.changed(given, without=changes.keys() - given.keys())
