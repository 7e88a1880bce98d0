"""What a sweep takes from the user's files. It is all read at the start, since a worker may have none of them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netdsl import data
from netdsl.data.text import read_text
from netdsl.errors import Error
from netdsl.graph import Network
from netdsl.graph.steps import Data, Set
from netdsl.syntax.options.data import LAYOUT


class Tables:
    """Two `data` statements share a table if they read one file in the same way."""

    def __init__(self) -> None:
        self._tables: dict[tuple[str, str], data.Table] = {}
        self._digests: dict[tuple[str, str], str] = {}

    def read(self, step: Data, source: Any) -> None:
        """Read the statement's table, or `source` in its place, and its test file."""
        places = {step.path: source if source is not None else step.locate(step.path)}
        if test := step.options.get("test"):
            places[test] = step.locate(test)
        reading = data.reading_options(step.options)
        for path, place in places.items():
            if place is not None and (key := _key(step, path)) not in self._tables:
                is_text = step.options.get("characters")
                self._tables[key] = read_text(place) if is_text else data.read_table(place, **reading)
                self._digests[key] = digest(_contents(self._tables[key]))

    def main(self, step: Data) -> data.Table | None:
        return None if step.rows else self._tables.get(_key(step, step.path))

    def test(self, step: Data) -> data.Table | None:
        return self._tables[_key(step, test)] if (test := step.options.get("test")) else None

    def digests(self, step: Data) -> list[str | None]:
        """Of the contents of its table and of its test file."""
        test = step.options.get("test")
        return [self._digests.get(_key(step, step.path)), test and self._digests.get(_key(step, test))]


def _key(step: Data, path: str | None) -> tuple[str, str]:
    reading = [step.options.get(name) for name in (*LAYOUT, "categorical", "numeric")]
    return step.folder.named(path, step.span).as_posix() if path else "", repr(reading)


def with_its_arrays(network: Network) -> Network:
    """With the weights, masks and biases that it names in place of their files, which opening it has checked."""

    def loaded(options: Mapping[str, Any]) -> dict[str, Any]:
        paths = {name: options[name] for name in ("weights", "mask", "bias") if isinstance(options.get(name), str)}
        paths = {name: path for name, path in paths.items() if path.endswith(".npy")}
        try:
            return {name: np.load(network.folder.locate(path), allow_pickle=False) for name, path in paths.items()}
        except (OSError, ValueError, EOFError) as fault:
            raise Error(f"cannot read `{'` or `'.join(paths.values())}`: {fault}", help="check the file") from None

    network.links = [replace(link, options=link.options.changed(loaded(link.options))) for link in network.links]
    for name, layer in network.layers.items():
        network.layers[name] = replace(layer, options=layer.options.changed(loaded(layer.options)))
    network.steps = [
        replace(step, options=step.options | loaded(step.options)) if isinstance(step, Set) else step
        for step in network.steps
    ]
    return network


def _contents(table: data.Table) -> list[Any]:
    cells = [part for each in table.columns.values() for part in (each.numbers, each.codes, list(each.words))]
    return [table.names, table.defaults, *(table.split or ()), *cells]


def digest(parts: Sequence[Any]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(
            repr(part.shape).encode() + part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        )
    return hashed.hexdigest()[:24]
