"""A network's diagram, with what only its data can tell: open sizes, the names of units, and their activations."""

from __future__ import annotations

import csv
import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from netdsl import data
from netdsl.data.encoding.coding import CYCLES, Coding
from netdsl.drawing.drawn_network import Array
from netdsl.drawing.options import Options
from netdsl.drawing.picture import Picture, format_of
from netdsl.drawing.views import diagram
from netdsl.errors import DataError, Error, warn
from netdsl.files import PathLike
from netdsl.graph import Network, arguments
from netdsl.graph.inference import infer_shapes
from netdsl.graph.names import tables_of_names
from netdsl.graph.steps import Data
from netdsl.graph.wiring import Wiring
from netdsl.reading.cells import show
from netdsl.reading.columns import parse_column
from netdsl.reading.table import quoted
from netdsl.wording import counted


def draw(
    network: Network,
    path: PathLike | None = None,
    view: str | None = None,
    *,
    input: Any = None,
    seed: int | None = None,
    dpi: int | None = None,
    **options: Any,
) -> Picture:
    """A diagram, also saved if there is a path, whose extension names the format.

    `input` is one row, whose activations are shown. The other options are the fields of `Options`.
    """
    if path is not None:
        format_of(path)
    checked, seed = Options.checked(view=view, **options), network.seed if seed is None else seed
    network = _sized_by_data(network, seed)
    activations = {} if input is None else _activations(network, seed, input)
    picture = diagram(network, checked, seed, unit_names(network), activations, _classes(network, checked))
    if path is not None:
        picture.save(path, dpi)
    return picture


def unit_names(network: Network) -> dict[str, list[str]]:
    """By layer, the units' own names, or else the table columns and classes that they stand for."""
    names: dict[str, dict[int, str]] = {}
    codings = data.Encoding.of(network).columns if network.columns else []
    sole_target = sum(coding.role == "target" for coding in codings) == 1
    for coding in codings:
        # A file with no header has only numbers for names, which would say nothing beside a unit's own number.
        if coding.role in ("input", "target") and (coding.is_classes or not coding.name.isdigit()):
            if coding.is_classes and coding.coding != "index":
                lead = "" if coding.role == "target" and sole_target and coding.size > 1 else f"{coding.name}="
                own = [f"{lead}{label}" for label in coding.labels[-coding.size :]]
            else:
                own = [f"{coding.name} {part}".rstrip() for part in _parts(coding)]
            names.setdefault(coding.layer, {}).update(enumerate(own, coding.unit))
    shapes = infer_shapes(network)
    sizes = {name: math.prod(filter(None, shape)) for name, shape in shapes.items()}
    listed = {name: [found.get(unit, str(unit)) for unit in range(sizes[name])] for name, found in names.items()}
    return listed | {name: list(own) for name, own in shapes.names.items()}


def _classes(network: Network, options: Options) -> dict[str, str] | None:
    """Each cell's value in the column that is to colour it."""
    if options.colour is None:
        return None
    sources = [network.folder.locate(name) for name in tables_of_names(network)]
    if not (sources := sources if options.cells is None else [options.cells]):
        remedy = "name one with `--cells`; a saved model keeps the names, but not their table"
        raise Error(f"there is no table of cells to read `{options.colour}` from", help=remedy)
    tables = [data.read_table(source, known=[options.colour], spelled=[0], cut_long_rows=True) for source in sources]
    classes: dict[str, str] = {}
    for table in [table for table in tables if options.colour in table.names] or tables[:1]:
        names, values = table.columns[table.names[0]], table.columns[table.select(options.colour)[0]]
        known = np.flatnonzero(~names.is_missing & ~values.is_missing).tolist()
        classes |= {show(names.label(row)): show(values.label(row)) for row in known}
    if classes.keys().isdisjoint(name for own in unit_names(network).values() for name in own):
        raise DataError(f"no unit is named in `{tables[0].name}`", help="put the units' names in its first column")
    return classes


def _parts(coding: Coding) -> list[str]:
    """What tells apart the units of a column that is not classes."""
    if coding.coding == "date":
        waves = {feature: [f"sin({feature})", f"cos({feature})"] for feature in CYCLES}
        ordered = sorted(coding.calendar, key=lambda feature: feature in CYCLES)  # the trend comes first
        return [part for feature in ordered for part in waves.get(feature, [feature])]
    return [""] if coding.size == 1 else [f"bit {n}" for n in reversed(range(coding.size))]


def _sized_by_data(network: Network, seed: int) -> Network:
    """The spec's own data fills in what the spec leaves open. Without it, open sizes are drawn as open."""
    step = next((step for step in network.steps if isinstance(step, Data) and step.path != "-"), None)
    if network.is_auto:  # with no data there is nothing to draw
        from netdsl import design

        network = design.designed(network, None, seed)[0]
        step = next(each for each in network.steps if isinstance(each, Data))
    if step is None or network.folder.is_closed or not (network.unsized or network.unsettled):
        return network
    try:
        with warnings.catch_warnings(action="ignore"):  # remarks on the data belong to training
            return data.prepare(network, step, seed=seed).network
    except Error as fault:
        warn(f"drawn without its data: {fault.message}")
        return network


def _activations(network: Network, seed: int, row: Any) -> dict[str, Array]:
    """Every unit's value for one input, from the reference engine. A sequence gives the values at its last step."""
    if network.unsized:
        raise Error("the network's sizes are open, so it has no activations", help="train it, or write the sizes")
    from netdsl.runtime import Machine  # only now, since most diagrams run nothing

    machine = Machine(network, seed, "float64", "numpy")
    layers = machine.wiring.layers
    values = machine.predict(one_input(row, data.Encoding.of(network), machine.wiring), layers=list(layers))[-1]
    ends = np.cumsum([layer.size for layer in layers.values()])
    return dict(zip(layers, np.split(values, ends[:-1]), strict=True))


def one_input(row: Any, encoding: data.Encoding, wiring: Wiring) -> data.Examples:
    """Text as in a `data` block, or an array. A model fitted on a table also takes a cell for each input column."""
    names = [coding.name for coding in encoding.columns if coding.role == "input"]
    if isinstance(row, str) and names and ";" not in row:
        cells = next(csv.reader([row.strip()], delimiter="," if "," in row else " ", skipinitialspace=True), [])
        if len(cells) == len(names):
            row = dict(zip(names, cells, strict=True))
        elif len(cells) != sum(coding.size for coding in encoding.inputs):
            remedy = f"give one for each of {quoted(names)}"
            raise DataError(
                f"the input has {counted(len(cells), 'cell')}, and the model takes {len(names)}", help=remedy
            )
    if isinstance(row, Mapping):
        table = data.Table("the input", {str(name): parse_column([str(cell)]) for name, cell in row.items()})
        examples = encoding.encode(table, "float64")[0]
    elif isinstance(row, str):
        examples = data.from_rows([arguments.row(row)], encoding, "float64", targets=False)
    else:
        examples = data.from_arrays(row, None, wiring, "float64")[0]
        examples = replace(examples, inputs=encoding.input_units(examples.inputs))
    if len(examples) != 1:
        raise DataError(f"a picture shows one input, and {len(examples):,} were given", help="give one row or sequence")
    return examples
