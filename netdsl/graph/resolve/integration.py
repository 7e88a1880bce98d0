"""How each layer with a `derivative` is advanced: as an `integrate` statement says, or else by the defaults."""

from __future__ import annotations

from netdsl.errors import SpecError, suggest
from netdsl.formula import Expr, const, leaf
from netdsl.graph.declarations import End, GroupSpec
from netdsl.graph.resolve.context import Context
from netdsl.graph.shapes import no_such_layer
from netdsl.graph.wiring import Integration, Read


def integrations(context: Context) -> dict[str, Integration]:
    topology, found = context.topology, dict[str, Integration]()
    for spec in topology.groups:
        if spec.statement != "integrate":
            continue
        with context.gathering():
            for end in spec.layers:
                if end.layer not in topology.layers:
                    raise no_such_layer(topology, end)
                if not topology.layers[end.layer].derivative:
                    remedy = f"give it one, as in `derivative=-{end}`; the layers between states join them unasked"
                    raise SpecError(f"`{end}` has no `derivative` to integrate", end.span, remedy)
                if end.layer in found:
                    raise SpecError(f"`{end}` is integrated twice", end.span, "name it once, in one `integrate`")
            options = spec.options.changed({"dt": _time_step(context, spec)})
            states = tuple(end.layer for end in spec.layers)
            found |= dict.fromkeys(states, Integration(states, span=spec.span, **options))
    return {name: found.get(name, Integration()) for name, layer in topology.layers.items() if layer.derivative}


def _time_step(context: Context, spec: GroupSpec) -> Expr:
    if not isinstance(dt := spec.options.get("dt", 1.0), str):
        return const(float(dt))
    inputs = [name for name, layer in context.topology.layers.items() if layer.role == "input" and layer.shape == (1,)]
    if dt not in inputs:
        remedy = suggest(dt, inputs) if inputs else f"declare it, as in `input {dt}`, or give a number"
        raise spec.fault("dt", f"`dt` must be a number or an input layer of one unit, and `{dt}` is neither", remedy)
    if context.topology.layers[dt].options.get("dropout"):
        raise spec.fault("dt", f"`{dt}` has `dropout`, which would change the passing of time", "take that option off")
    return leaf(Read(context.units(End(dt))))
