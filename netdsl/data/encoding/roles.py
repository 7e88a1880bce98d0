"""What a `data` statement asks of a table: which columns play which part, and for which layer."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from netdsl.data.encoding.interface import DataLayer, Interface
from netdsl.errors import DataError, Span
from netdsl.reading.table import Table, is_numbered, listed, quoted


@dataclass(frozen=True)
class Roles:
    targets: dict[str, list[str]]  # by output layer
    inputs: dict[str, list[str]]  # by input layer, for the layers that name their columns
    others: list[str]  # the inputs of the remaining layers
    chosen: bool  # the user named `others`, so none may be dropped
    categorical: list[str]
    binary: list[str]
    group: list[str]
    sequence: list[str]

    @classmethod
    def of(cls, table: Table, interface: Interface, options: dict[str, Any], span: Span | None) -> Roles:
        def named(option: str) -> list[str]:
            return table.select(listed(options.get(option)), span)

        ignored, group, sequence = named("ignore"), named("group"), named("sequence")
        outputs = _taking_their_names([it for it in interface.outputs if not it.visible], table, named("target"))
        targets = _targets(table, outputs, named("target"), span)
        every_target = [name for names in targets.values() for name in names]
        barred = {*ignored, *group, *sequence, *(() if options.get("ahead") else every_target)}

        def inputs(wanted: Any) -> list[str]:
            """A glob passes over the columns that have another part. A name does not."""
            exact = table.select([it for it in listed(wanted) if not _is_glob(table, it)], span)
            if clash := [name for name in exact if name in every_target and name in barred - set(ignored)]:
                remedy = "add `ahead=1` to forecast it from its past, or leave it out of the inputs"
                raise DataError(f"column `{clash[0]}` is both an input and a target", span, remedy)
            if clash := [name for name in exact if name in ignored]:
                raise DataError(f"column `{clash[0]}` is both an input and ignored", span, "take it out of one list")
            return [name for name in table.select(wanted, span) if name in exact or name not in barred]

        stated = None if options.get("inputs") is None else inputs(options["inputs"])
        free = [name for name in table.names if name not in barred] if stated is None else stated
        layers = _taking_their_names(interface.inputs, table, free)
        by_layer = {layer.name: inputs(layer.columns) for layer in layers if layer.columns}
        taken = {name for names in by_layer.values() for name in names}
        chosen, others = stated is not None, [name for name in free if name not in taken]
        if len(by_layer) == len(interface.inputs):
            if chosen and others:
                raise DataError(f"no input layer takes {quoted(others)}", span, "add it to a layer's `columns=`")
            others = []
        # Time does not run on from one group into the next.
        sequence = [*group, *sequence] if interface.memory or options.get("ahead") else sequence
        return cls(targets, by_layer, others, chosen, named("categorical"), named("binary"), group, sequence)

    @property
    def every_target(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.targets.values() for name in names))


def no_target(table: Table, span: Span | None) -> DataError:
    choices = "-1 is the last column, 0 the first" if is_numbered(table.names) else f"it has {quoted(table.names, 30)}"
    return DataError(
        f"which column of `{table.name}` should the network learn?",
        span,
        f"name it with `target=` or `--target`: {choices}",
    )


def _taking_their_names(layers: list[DataLayer], table: Table, free: list[str]) -> list[DataLayer]:
    """A layer whose units are all named after columns that are free to it takes those, whatever their order.

    Among several layers, a lone unit has its layer's name.
    """
    claimed = {table.find(it) for layer in layers for it in layer.columns if isinstance(it, str)}

    def taking(layer: DataLayer) -> DataLayer:
        is_lone = layer.units == 1 and len(layers) > 1 and table.find(layer.name) not in claimed
        names = layer.names or ((layer.name,) if is_lone else ())
        return replace(layer, columns=names) if not layer.columns and {*map(table.find, names)} <= {*free} else layer

    return layers if is_numbered(table.names) else list(map(taking, layers))


def _is_glob(table: Table, item: str | int) -> bool:
    return isinstance(item, str) and table.find(item) is None and any(mark in item for mark in "*?[")


def _targets(table: Table, layers: list[DataLayer], names: list[str], span: Span | None) -> dict[str, list[str]]:
    by_layer = {layer.name: table.select(layer.columns, span) for layer in layers if layer.columns}
    names = [name for name in names if not any(name in taken for taken in by_layer.values())]
    rest = [layer for layer in layers if not layer.columns]
    if not names and not (by_layer and rest):
        return by_layer
    counts = [len(names)] if len(rest) == 1 else [1] * len(rest) if len(rest) == len(names) else [p.units for p in rest]
    if sum(counts) != len(names) or not all(counts):
        message = f"cannot tell which output layer learns {quoted(names)}"
        raise DataError(
            message if names else f"layer `{rest[0].name}` has no target",
            span,
            "give each output layer its `columns=`",
        )
    for layer, count in zip(rest, counts, strict=True):
        by_layer[layer.name], names = names[:count], names[count:]
    return {layer.name: by_layer[layer.name] for layer in layers}
