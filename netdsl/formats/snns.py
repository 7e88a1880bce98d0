"""SNNS network files: what their functions, sites and update orders mean here."""

from __future__ import annotations

from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from netdsl import files
from netdsl.errors import Error
from netdsl.formats.snns_tables import SnnsTables, UnitRow
from netdsl.formats.stored import Stored
from netdsl.formats.units_to_layers import Array, Links, Unit, assemble, define, refusing_overflow
from netdsl.graph import Network
from netdsl.graph.order import find_cycle
from netdsl.graph.wiring import Role

DEFINITIONS = {
    "centred_sigmoid": "sigmoid(x) - 0.5",
    "half_tanh": "tanh(clip(x, -9, 9) / 2)",
    "slow_sine": "sin(0.1 * x)",
    "bell": "exp(-x * x / 2)",
    "positive": "x > 0",
    "negative": "x < 0",
    "signum": "where(x > 0, 1, -1)",
    "signum0": "(x > 0) - (x < 0)",
    "times(x, gain)": "gain * x",
    "at_least(x, level)": "x >= level",
    "at_most(x, level)": "x <= level",
    "near_one": "(x > 0.8) * (x < 1.2)",
    "reciprocal": "(x != 0) / (x + (x == 0))",
    "euclid": "sqrt(x)",
    "rbf_gaussian(x, sharpness)": "exp(-sharpness * x)",
    "multiquadric(x, offset)": "sqrt(x + offset)",
    "thin_plate(x, scale)": "0.5 * scale * scale * x * log(max(1e-30, scale * scale * x))",
}
# Each activation, and the factor that makes SNNS's bias ours: None where it is not added. `{0}` is that bias.
ACTIVATIONS: dict[str, tuple[str, int | None]] = {
    **dict.fromkeys(["Act_Logistic", "Act_LogisticTbl", "Act_TD_Logistic"], ("sigmoid", 1)),
    **dict.fromkeys(["Act_Elliott", "Act_TD_Elliott"], ("softsign", 1)),
    **dict.fromkeys(["Act_Identity", "Act_Product"], ("linear", None)),
    "Act_IdentityPlusBias": ("linear", 1),
    "Act_LogSym": ("centred_sigmoid", 1),
    "Act_TanH": ("tanh", 1),
    "Act_TanH_Xdiv2": ("half_tanh", 1),
    "Act_Sinus": ("slow_sine", 1),
    "Act_Exponential": ("bell", 1),
    "Act_Perceptron": ("step", -1),
    "Act_CC_Thresh": ("step", 1),
    "Act_StepFunc": ("positive", None),
    "Act_Signum": ("signum", None),
    "Act_Signum0": ("signum0", None),
    "Act_BSB": ("times(gain={0})", None),
    "Act_at_least_1": ("at_least(level=1)", None),
    "Act_at_least_2": ("at_least(level=2)", None),
    "Act_at_most_0": ("at_most(level=0)", None),
    "Act_less_than_0": ("negative", None),
    "Act_exactly_1": ("near_one", None),
    "Act_Euclid": ("euclid", None),
    "Act_RBF_Gaussian": ("rbf_gaussian(sharpness=learn({0}))", None),
    "Act_RBF_MultiQuadratic": ("multiquadric(offset=learn({0}))", None),
    "Act_RBF_ThinPlateSpline": ("thin_plate(scale=learn({0}))", None),
}
OUTPUTS = {
    "Out_Identity": "",
    "Out_Clip_01": "satlin({})",
    "Out_Clip_11": "satlins({})",
    "Out_Threshold05": "step({} - 0.5)",
}
# A site that is not a plain sum becomes a unit of its own: its activation, and how it combines its links.
SITES = {
    **dict.fromkeys(["Site_Pi", "Site_Produkt"], ("linear", "product")),
    "Site_WeightedSum": ("linear", ""),
    "Site_Max": ("linear", "max"),
    "Site_Min": ("linear", "min"),
    "Site_Reciprocal": ("reciprocal", ""),
    **{f"Site_{test}": (ACTIVATIONS[f"Act_{test}"][0], "") for test in ("at_least_1", "at_least_2", "at_most_0")},
}
AT_ONCE = ("Topological_Order", "TimeDelay_Order", "Kohonen_Order", "CC_Order")
ORDERS = (*AT_ONCE, "JE_Order", "BPTT_Order", "Synchronous_Order", "Serial_Order")
ROLES: dict[str, Role] = {"i": "input", "h": "hidden", "o": "output"}
ROLES |= {"s": "hidden", **{f"s{status}": role for status, role in ROLES.items()}}
BPTT_RESET = 0.0001  # `BPTT_Order` clears the state when no input is further from 0 than this
MOST_LINKS = 50_000_000  # once each time-delay unit has its copy


@refusing_overflow
def read(content: bytes, name: str) -> Stored:
    file = SnnsTables(files.decode(content, name), name)
    records = file.records()
    links, inlet, inlets = file.links(len(records))
    line, order = file.header.get("update function", (0, "Topological_Order"))
    if order not in ORDERS:
        raise _unsupported(file, line, "update function", order, ORDERS)
    units = [_unit(file, record) for record in records]
    if order == "Kohonen_Order":  # a map has no outputs but itself
        for unit in units:
            unit.role = "input" if unit.role == "input" else "output"
    for role in "input", "output":
        if not any(unit.role == role for unit in units):
            raise file.fault(records[0].line, f"the network has no {role} unit", f"set some `st` to `{role[0]}`")

    if any(record.act_func.startswith("Act_TD_") for record in records):
        links, inlet = _copy_frames(file, records, units, links, inlet)
    computed = np.array([unit.role != "input" for unit in units])
    links, inlet = links.where(computed[links.targets]), inlet[computed[links.targets]]  # inputs ignore their links
    links = links._replace(delays=_delayed(order, units, computed, links).astype(int))
    if cycle := find_cycle(len(units), links.sources[links.delays == 0], links.targets[links.delays == 0]):
        path = " -> ".join(str(number + 1) for number in [*cycle[:12], cycle[0]])
        remedy = "state a recurrent update function, such as `BPTT_Order`"
        raise file.fault(records[cycle[0]].line, f"`{order}` cannot run this cycle of units: {path}", remedy)
    for number in np.unique(links.sources[links.delays == 1]).tolist():
        units[number].start = records[number].act
    if order == "JE_Order":
        for unit in units:
            unit.stem = "context" if unit.frozen and unit.role == "hidden" else ""
        _delay_outputs(units, links)
    links = _add_sites(file, records, units, links, inlet, inlets)
    network = Network(file.header.get("network name", (0, ""))[1].removesuffix(".net") or Path(name).stem)
    define(network, units, DEFINITIONS)
    assemble(network, units, links, reset_level=BPTT_RESET if order == "BPTT_Order" else None)
    if order == "Kohonen_Order":
        _add_map(network, [record for record in records if ROLES[record.status] != "input"])
    return Stored(network)


def _add_map(network: Network, records: list[UnitRow]) -> None:
    """SNNS's map units give their distances. A `nearest` layer on the same weights has the winner, and learns."""
    plain = all(record.act_func == "Act_Euclid" and record.status[0] != "s" for record in records)
    if not plain or len(network.links) != 1 or set(network.links[0].options) != {"weights", "distance"}:
        return
    link = network.links.pop()
    rows = [
        len(list(run)) for _, run in groupby(records, lambda record: record.position.replace(" ", "").split(",")[1:])
    ]
    shape = (len(rows), rows[0]) if len(set(rows)) == 1 and 1 < len(rows) < len(records) else (len(records),)
    network.hidden("map", shape, "nearest")
    # A gentle rate, since the map is probably trained already.
    rule = "kohonen(rate=decay(0.1, 0.01))"
    network.link(link.source.layer, "map", "distance", weights=link.options["weights"], rule=rule, name="centres")
    network.link(link.source.layer, link.target.layer, "distance", tie="centres")


def _unsupported(file: SnnsTables, line: int, what: str, name: str, known: Any) -> Error:
    return file.fault(line, f"the {what} `{name[:60]}` is not supported", f"netdsl reads {', '.join(known)}")


def _unit(file: SnnsTables, record: UnitRow) -> Unit:
    if record.status not in ROLES:
        dual = "dual " * (record.status in ("d", "sd"))
        raise _unsupported(file, record.line, f"{dual}unit status", record.status, ROLES)
    if ROLES[record.status] == "input":
        if record.out_func != "Out_Identity":
            raise _unsupported(file, record.line, "input unit's output function", record.out_func, ["Out_Identity"])
        return Unit("input")
    for what, name, known in ("activation", record.act_func, ACTIVATIONS), ("output", record.out_func, OUTPUTS):
        if name not in known:
            raise _unsupported(file, record.line, f"{what} function", name, known)
    activation, sign = ACTIVATIONS[record.act_func]
    if outer := OUTPUTS[record.out_func]:
        head, _, arguments = activation.partition("(")
        activation = outer.format(f"{head}(net, {arguments}" if arguments else f"{head}(net)")
    return Unit(
        ROLES[record.status],
        activation,
        argument=record.bias,
        bias=None if sign is None else sign * record.bias,
        frozen=record.status.startswith("s"),
        distance=record.act_func.startswith(("Act_RBF_", "Act_Euclid")),
    )


def _delayed(order: str, units: list[Unit], computed: Array, links: Links) -> Array:
    """Which links read their source's value from before this step."""
    if order == "JE_Order":
        return np.array([unit.frozen and unit.role == "hidden" for unit in units])[links.sources]
    late = links.sources >= links.targets if order == "Serial_Order" else order not in AT_ONCE
    return np.asarray(computed[links.sources] & late)


def _delay_outputs(units: list[Unit], links: Links) -> None:
    """Move a Jordan context's delay to the link from its output, which is where teacher forcing acts.

    The context is then worked out a step later, so the output must start at what gives the context's first value.
    """
    into = np.array([bool(unit.stem) for unit in units])[links.targets]
    feeds, loops = links.where(into & (links.delays == 0)), links.where(into & (links.delays == 1))
    contexts = [number for number, unit in enumerate(units) if unit.stem]
    plain = all(units[number].activation == "linear" and units[number].bias is None for number in contexts)
    paired = sorted(feeds.targets.tolist()) == contexts and len(set(feeds.sources.tolist())) == len(contexts)
    if plain and paired and feeds.weights.all() and {units[n].role for n in feeds.sources} == {"output"}:
        starts = np.array([unit.start for unit in units])
        rest = starts - np.bincount(loops.targets, loops.weights * starts[loops.sources], len(units))
        for source, start in zip(feeds.sources, (rest[feeds.targets] / feeds.weights).tolist(), strict=True):
            units[source].start = start
        links.delays[:] = into


def _copy_frames(
    file: SnnsTables, records: list[UnitRow], units: list[Unit], links: Links, inlet: Array
) -> tuple[Links, Array]:
    """Give each time-delay unit the links and bias of its reference unit, shifted along."""
    rows = file.time_delays(len(units))
    channels = Counter(layer for _, layer, to_reference, _, _ in rows if not to_reference)
    counts, order = np.bincount(links.targets, minlength=len(units)), links.targets.argsort(kind="stable")
    lenders, shifts = np.arange(len(units)), np.zeros(len(units), int)
    for number, (_, layer, to_reference, shift, borrows) in enumerate(rows):
        units[number].channels = channels[layer]
        if borrows and records[number].act_func.startswith("Act_TD_") and units[number].role != "input":
            lenders[number], shifts[number] = number + to_reference, shift
            units[number].bias = records[number + to_reference].bias
    each = counts[lenders]
    if each.sum() > MOST_LINKS:
        message = f"the time-delay units come to {each.sum():,} links, and an imported network may have {MOST_LINKS:,}"
        raise file.fault(rows[0][0], message, "write it as a spec, with `window`")
    targets = np.arange(len(units)).repeat(each)
    chosen = order[np.arange(each.sum()) + ((counts.cumsum() - counts)[lenders] - (each.cumsum() - each))[targets]]
    sources = links.sources[chosen] + shifts[targets]
    if (wrong := (sources < 0) | (sources >= len(units))).any():
        raise file.fault(rows[targets[wrong][0]][0], f"there is no unit {sources[wrong][0] + 1} to read")
    return Links.of(sources, targets, links.weights[chosen]), inlet[chosen]


def _add_sites(
    file: SnnsTables,
    records: list[UnitRow],
    units: list[Unit],
    links: Links,
    inlet: Array,
    inlets: list[tuple[int, int, str]],
) -> Links:
    """Put a unit in between wherever links are not simply added up."""
    moved, added = np.full(len(inlets), -1), []
    products: dict[int, int] = {}

    def feeding(target: int, activation: str, combine: str) -> int:
        stem = "product" if combine == "product" else "site"
        units.append(Unit("hidden", activation, combine=combine, stem=stem, frozen=units[target].frozen))
        added.append((len(units) - 1, target))
        return len(units) - 1

    inlet_sizes = np.bincount(inlet, minlength=len(inlets))
    for index, (line, unit, function) in enumerate(inlets):
        multiplies = records[unit].act_func == "Act_Product" and bool(function or inlet_sizes[index])
        if units[unit].role == "input" or (function in ("", "Site_WeightedSum") and not multiplies):
            continue
        if function and function not in SITES:
            raise _unsupported(file, line, "site function", function, SITES)
        if units[unit].distance or records[unit].act_func.startswith("Act_TD_"):
            raise file.fault(line, f"`{function}` is not supported on `{records[unit].act_func}`", "remove the site")
        if multiplies and unit not in products:
            products[unit] = feeding(unit, "linear", "product")
        target = products.get(unit, unit)
        moved[index] = feeding(target, *SITES[function]) if function else target
        if function == "Site_Pi":
            links.weights[inlet == index] = 1
    for number, record in enumerate(records):
        if record.act_func == "Act_Product" and units[number].role != "input" and number not in products:
            units[number].bias, units[number].frozen = 1.0, True  # the product of no links
    if not added:
        return links
    links = links._replace(targets=np.where(moved[inlet] < 0, links.targets, moved[inlet]))
    sites, owners = np.transpose(added)
    joints = Links.of(sites, owners, np.ones(len(added)))._replace(frozen=np.ones(len(added), bool))
    return Links(*map(np.concatenate, zip(links, joints, strict=True)))
