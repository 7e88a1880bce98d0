"""The colours and words of a unit diagram, which do not depend on where anything is placed."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from netdsl.drawing.canvas import Frame, Line, Stroke
from netdsl.drawing.captions import delay_words, kind, layer_words, learning_words, number, pattern_words
from netdsl.drawing.drawn_network import DrawnNetwork, LayerEdge
from netdsl.drawing.groups import Group, Unit
from netdsl.drawing.legend import Legend
from netdsl.drawing.link_styles import LinkStyles
from netdsl.drawing.options import Options
from netdsl.drawing.scene import Scene, Wire
from netdsl.drawing.theme import theme_named

FEW_WEIGHTS = 14  # that are written as numbers by default


class UnitLook(NamedTuple):
    shape: str
    fill: str
    stroke: Stroke
    tip: str
    text: str
    ink: str


class UnitAppearance:
    def __init__(self, net: DrawnNetwork, options: Options) -> None:
        self.net, self.options = net, options
        self.theme, self.frame = theme_named(options.theme), Frame(options.direction)
        few = net.link_count <= FEW_WEIGHTS
        self.numbers = options.weights == "numbers" or (options.weights == "auto" and few and net.has_weights)
        self.biases = self.numbers if options.biases is None else options.biases
        self.scene = Scene(net, self.frame, options.max_units, options.max_links, self.biases or self.numbers)
        self.legend = Legend()
        self.styles = LinkStyles(self.scene, self.theme, self.legend, options.weights != "none")
        self._frozen = {edge for edge in net.edges if edge.tensor and edge.tensor.frozen}
        sizes = {name: abs(np.nan_to_num(values)) for name, values in net.activations.items()}
        self._strengths = {name: values / max(1, values.max()) for name, values in sizes.items()}
        for group in self.scene.groups:
            words = self._caption(group)
            group.caption = [Line(name, 13, self.theme.ink, bold=True) for name in words[:1]]
            group.caption += [Line(line, 10, self.theme.muted) for line in words[1:]]

    def _caption(self, group: Group) -> list[str]:
        layer, net = group.layer, self.net
        if group.lag and layer.size == 1:
            newer = self.scene.groups[self.scene.groups.index(group) - 1]
            return [] if newer.layer is layer and newer.column == group.column else [layer.name]
        if group.lag:
            return [group.name]
        computes = layer_words(net.network.layers[layer.name], layer)
        if group.part and group is not self.scene.of_layer[layer.name][0]:
            return [layer.name]
        edges = net.edges if group.ring else []
        rules = [word for edge in edges if edge.spec for word in learning_words(edge.spec)]
        return [layer.name, net.size_words(layer), *computes, *rules]

    def look(self, unit: Unit) -> UnitLook:
        theme, group, layer = self.theme, unit.group, unit.group.layer
        colour = theme.kinds[kind(layer)]
        value = None if group.lag else self.net.activation(layer, unit.number)
        off = layer.is_off(unit.number)
        fill = (
            theme.paper if group.lag or off else theme.wash(colour) if value is None else self.shade(group, unit.number)
        )
        stroke = Stroke(theme.wash(colour, 0.4) if off else colour, 1.4, "dashed" if group.lag else "solid")
        shape = "circle"
        if kind(layer) in ("formula", "penalty"):
            shape, stroke = "box", Stroke(stroke.colour, stroke.width, f"{stroke.style},rounded")
        if off:
            text = "×"
            self.legend.add_unit("off", "×")
        elif value is not None:
            self.legend.add_unit("activation", "0.5")
            text = (
                f"{value:.2f}".replace("-", "−")
                if 0.005 <= abs(value) < 9.99 and value % 1
                else number(round(value, 1))
            )
        elif group.lag and layer.size == 1:
            text = f"t−{group.lag}"
        else:
            text = self.net.index(layer, unit.number)
        strong = value is not None and self._strength(group, unit.number) > 0.6
        ink = theme.paper if strong else theme.ink
        tip = self._unit_tip(unit) if self.options.tooltips else ""
        return UnitLook(shape, fill, stroke, tip, text, ink)

    def bias(self, unit: Unit) -> str:
        bias = self.net.bias(unit.group.layer, unit.number) if self.biases and not unit.group.lag else None
        return "" if bias is None else f"b = {number(bias)}"

    def column_name(self, unit: Unit) -> str:
        """The unit's own name, or else the table's column or the class that it stands for."""
        names = self.net.unit_names.get(unit.group.layer.name)
        return names[unit.number] if names else ""

    def shade(self, group: Group, unit: int) -> str:
        negative = (self.net.activation(group.layer, unit) or 0) < 0 and self.theme.coloured
        colour = self.theme.negative if negative else self.theme.kinds[kind(group.layer)]
        strength = self._strength(group, unit)
        # Neither black nor white text reads well on a middle tone, so shades skip it.
        return self.theme.wash(colour, strength if group.feature_maps or strength > 0.6 else 0.7 * strength)

    def cone_words(self, edge: LayerEdge) -> list[str]:
        if not edge.spec or not edge.link:
            return []
        return [*(pattern_words(edge.spec, edge.link) or ["full"]), *learning_words(edge.spec)]

    def weights_text(self, wire: Wire) -> str:
        # Beside a large weight a tiny one's digits say nothing, and among many weights there is no room for them.
        decimals = (4 if len(self.scene.wires) <= FEW_WEIGHTS else 2) - math.ceil(math.log10(self.styles.largest or 1))
        decimals = max(decimals, 2 if self.styles.largest < 10 else 0)
        weights = self.net.weights(wire.edge, wire.positions, wire.factors) if self.numbers else []
        return ", ".join(number(round(weight, decimals)) for weight in weights)

    def notes(self, wire: Wire, delays: list[int]) -> list[str]:
        edge, source, target = wire.edge, wire.source.group, wire.target.group
        evident = edge is None and source.column == target.column  # a delay line, whose units give their times
        if evident:
            self.legend.add("delay", self.styles.stroke(wire))
        notes = [delay_words(delays)] if any(delays) and not evident else []
        if edge and edge.spec and edge.link and not source.ring:
            is_pooled = edge.link.index_map.reduce != "sum"
            if source.feature_maps or target.feature_maps or is_pooled:  # the wires do not show the pattern
                notes += pattern_words(edge.spec, edge.link)
            notes += learning_words(edge.spec)
            # The usual colour of a frozen link is taken by the sign of its weight, and its square ends may merge.
            if edge in self._frozen and len(self._frozen) <= 3 and self.styles.largest and not target.part:
                notes.append("frozen")
        return notes

    def wire_tip(self, wire: Wire) -> str:
        arrow = "↔" if wire.edge and wire.edge.symmetric else "→"
        lines = [f"{self.name(wire.source)} {arrow} {self.name(wire.target)}", *["pruned"] * wire.pruned]
        lines += [delay_words(wire.delays)] * any(wire.delays)
        return "\n".join(
            lines + [f"weight {weight:.6g}" for weight in self.net.weights(wire.edge, wire.positions, wire.factors)]
        )

    def name(self, unit: Unit) -> str:
        group = unit.group
        index = "" if group.feature_maps or unit.number < 0 else self.net.index(group.layer, unit.number)
        return group.layer.name + (f"[{index}]" if index else "") + (f"(t−{group.lag})" if group.lag else "")

    def _strength(self, group: Group, unit: int) -> float:
        return float(self._strengths[group.layer.name][unit])

    def _unit_tip(self, unit: Unit) -> str:
        layer, net = unit.group.layer, self.net
        lines = [
            ": ".join(filter(None, [self.name(unit), self.column_name(unit)])),
            *layer_words(net.network.layers[layer.name], layer),
        ]
        values = {"bias": net.bias(layer, unit.number), "activation": net.activation(layer, unit.number)}
        shown = {} if unit.group.lag else values
        return "\n".join(lines + [f"{what} {value:.6g}" for what, value in shown.items() if value is not None])
