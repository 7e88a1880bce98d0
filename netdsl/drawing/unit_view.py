"""The diagram of single units, as a textbook draws a network."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from netdsl.drawing.canvas import Canvas, Frame, Line, Stroke, lines_size, text_size
from netdsl.drawing.captions import delay_words, kind, layer_words, learning_words, number, pattern_words
from netdsl.drawing.dot import DotGraph
from netdsl.drawing.drawn_network import DrawnNetwork, LayerEdge
from netdsl.drawing.feature_maps import paint_feature_maps, paint_field
from netdsl.drawing.groups import RADIUS, Group, Unit
from netdsl.drawing.label_placement import Labels
from netdsl.drawing.legend import Legend
from netdsl.drawing.link_styles import LinkStyles
from netdsl.drawing.options import Options
from netdsl.drawing.paths import corners, points_on, rounded, straight
from netdsl.drawing.picture import Picture
from netdsl.drawing.placement import Placement, caption_size
from netdsl.drawing.routes import Routes
from netdsl.drawing.scene import Scene, Wire, wrapped
from netdsl.drawing.theme import theme_named
from netdsl.drawing.weight_matrix import paint_weight_matrix

FEW_WEIGHTS = 14  # that are written as numbers unless told otherwise
DENSE_RING = 45  # links, as among ten units: more than that hide one another


class UnitLook(NamedTuple):
    shape: str
    fill: str
    stroke: Stroke
    tip: str
    text: str
    ink: str


class UnitView:
    def __init__(self, net: DrawnNetwork, options: Options) -> None:
        self.net, self.options = net, options
        self.theme, self.frame = theme_named(options.theme), Frame(options.direction)
        self.canvas = Canvas(self.theme, self.frame)
        few = net.link_count <= FEW_WEIGHTS
        self.numbers = options.weights == "numbers" or (options.weights == "auto" and few and net.has_weights)
        self.biases = self.numbers if options.biases is None else options.biases
        self.scene = Scene(net, self.frame, options.max_units, options.max_links, self.biases or self.numbers)
        self.legend = Legend()
        self.styles = LinkStyles(self.scene, self.theme, self.legend, options.weights != "none")
        sizes = {name: abs(np.nan_to_num(values)) for name, values in net.activations.items()}
        self._strengths = {name: values / max(1, values.max()) for name, values in sizes.items()}

    def picture(self) -> Picture:
        scene = self.scene
        for group in scene.groups:
            words = self._caption(group)
            group.caption = [Line(name, 13, self.theme.ink, bold=True) for name in words[:1]]
            group.caption += [Line(line, 10, self.theme.muted) for line in words[1:]]
        columns = len({group.column for group in scene.groups})
        gap = (90 if columns <= 5 else 56) + min(150, 15 * len(scene.wires) / columns) * self.numbers
        self.placement = Placement(scene, gap, (14 if self.frame.level else 52) * self.biases)
        routes = Routes(self.placement, self.numbers)
        self.labels = Labels(self.canvas, [wire.path for wire in scene.wires] + [t.path for t in routes.trunks])
        for group in scene.groups:
            self._group(group)
        self._cones()
        for trunk in routes.trunks:
            self.canvas.line(trunk.path, self.styles.trunk(trunk.wires))
        for wire in sorted(scene.wires, key=lambda wire: (not wire.pruned, abs(self.styles.weight(wire) or 0))):
            ends = (wire.source.node, wire.target.node) if wire.source.node and wire.target.node else None
            self.canvas.line(
                wire.path, self.styles.stroke(wire), ends, self._wire_tip(wire) if self.options.tooltips else ""
            )
        for group in scene.groups:
            self._lattice(group)
        in_a_row = set(self.placement.captions.values()) == {"heading"}
        if not in_a_row:
            self._captions(routes, None)
        self._wire_labels()
        if in_a_row:
            self._captions(routes, self.frame.flow(self.canvas.bounds()[0]).imag - 10)
        if scene.groups[0].ring and len(scene.wires) > DENSE_RING and self.styles.largest:
            paint_weight_matrix(self.canvas, scene, self.styles)
        if not self.numbers:
            self.styles.explain_signs()
        if self.options.legend:
            self.legend.draw(self.canvas)
        return self.canvas.picture(self.net.wiring.name, "units", self.dot)

    def dot(self) -> str:
        """A cluster for each layer, and a node for each unit that is shown. A layer of feature maps is one box."""
        graph = DotGraph(
            self.net.wiring.name, self.theme, self.options.direction, ranksep="1", nodesep="0.15", splines="line"
        )
        for group in self.scene.groups:
            with graph.cluster(group.name, group.caption):
                for unit in group.units.values():
                    look, size = self._look(unit), "1" if group.feature_maps else "0.4"
                    words = [] if group.feature_maps else [look.text, self._column_name(unit), self._bias(unit)]
                    lines = [Line(word, 10, look.ink) for word in words if word]
                    shape = "box3d" if group.feature_maps else look.shape
                    style = (shape, look.fill, look.stroke, look.tip)
                    graph.node(unit, self._name(unit), lines, *style, width=size, height=size, margin="0")
        noted = {wire.edge or wire.target.group: wire for wire in self.scene.wires}.values()  # one for each link
        for wire in self.scene.wires:
            source, target = wire.source.group, wire.target.group
            words = [self._weights_text(wire), *(self._notes(wire, wire.delays) if wire in noted else ())]
            label = [Line(word, 10, self.theme.ink) for word in words if word]
            tip, backwards = self._wire_tip(wire) * self.options.tooltips, target.column <= source.column
            # An arrow from frame to frame stands for one from each unit to its copy.
            copies = zip(source.units.values(), target.units.values(), strict=False)
            for start, end in copies if wire.source.number < 0 else [(wire.source, wire.target)]:
                graph.edge(start, end, self.styles.stroke(wire), label, tip, backwards and not source.ring)
        for edge in self.scene.cones:
            label = [Line(word, 10, self.theme.ink) for word in self._cone_words(edge)]
            for pair in product(*(self.scene.units(end.layer).values() for end in (edge.source, edge.target))):
                graph.edge(*pair, Stroke(self.theme.link, head="normal"), label)
                label = []
        return graph.source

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
        rules = [word for edge in net.edges if group.ring and edge.spec for word in learning_words(edge.spec)]
        return [layer.name, net.size_words(layer), *computes, *rules]

    def _group(self, group: Group) -> None:
        canvas, colour = self.canvas, self.theme.kinds[kind(group.layer)]
        if group.framed:
            outline = corners(group.centre, group.size)
            middle = (outline[0] + outline[1]) / 2
            canvas.line(
                rounded([middle, *outline[1:], outline[0], middle], 14), Stroke(self.theme.wash(colour, 0.5), 0.8)
            )
        if group.feature_maps:
            shown = group.layer.name in self.net.activations
            paint_feature_maps(canvas, group, colour, partial(self._shade, group) if shown else None)
            self.labels.reserve(group.centre, group.size)
        else:
            for unit in group.units.values():
                self._unit(unit)
        before = -0.5j * (group.size.imag + self.scene.pitch - 2 * RADIUS + 12), 1j
        for offset, direction in group.gaps + [before] * group.after_gap:
            for step in -1, 0, 1:
                dot = self.theme.muted
                canvas.shape(group.centre + offset + 5.5 * step * direction, 2 + 2j, "circle", dot, Stroke(dot, 0.4))

    def _lattice(self, group: Group) -> None:
        """A map's threads, over a veil that pales the wires passing behind its nearer units."""
        colour = self.theme.kinds[kind(group.layer)]
        if group.threads and len(group.layer.shape) > 1:
            half = group.size.real / 2 + 5  # only a line can lie over other lines, so the veil is one, very broad
            veil = Stroke(self.theme.wash(colour, self.theme.tint / 2) + "c8", group.size.imag + 10)
            self.canvas.line(straight(group.centre - half, group.centre + half), veil)
        for start, end in group.threads:
            self.canvas.line(straight(group.centre + start, group.centre + end), Stroke(colour, 1.8))

    def _unit(self, unit: Unit) -> None:
        look = self._look(unit)
        size = 2 * RADIUS * (1 + 1j) * (0.92 if look.shape == "box" else 1)
        points = min(15 if look.text == "×" else 10, 10 * 21 / max(1, text_size(look.text, 10).real))
        unit.node = self.canvas.shape(
            unit.at, size, look.shape, look.fill, look.stroke, look.tip, look.text, points, look.ink
        )
        self.labels.reserve(unit.at, size)
        if not unit.group.lag:
            self._beside(unit)

    def _look(self, unit: Unit) -> UnitLook:
        theme, group, layer = self.theme, unit.group, unit.group.layer
        colour = theme.kinds[kind(layer)]
        value = None if group.lag else self.net.activation(layer, unit.number)
        off = self.net.is_off(layer, unit.number)
        fill = (
            theme.paper
            if group.lag or off
            else theme.wash(colour)
            if value is None
            else self._shade(group, unit.number)
        )
        stroke = Stroke(theme.wash(colour, 0.4) if off else colour, 1.4, "dashed" if group.lag else "solid")
        shape = "circle"
        if kind(layer) == "formula":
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

    def _bias(self, unit: Unit) -> str:
        bias = self.net.bias(unit.group.layer, unit.number) if self.biases and not unit.group.lag else None
        return "" if bias is None else f"b = {number(bias)}"

    def _column_name(self, unit: Unit) -> str:
        """The table's column, or the class, that the unit stands for."""
        names = self.net.unit_names.get(unit.group.layer.name)
        return names[unit.number] if names else ""

    def _beside(self, unit: Unit) -> None:
        """A unit's bias under it, and its name on the outside of the diagram."""
        group, frame, theme = unit.group, self.frame, self.theme
        if bias := self._bias(unit):
            label = [Line(bias, 9, theme.muted)]
            size = frame.turned(lines_size(label))
            beside = frame.level or len(group.units) == 1
            at = unit.at + (1j * (RADIUS + 3 + size.imag / 2) if beside else RADIUS + 3 + size.real / 2)
            self.canvas.lines(at, label, backed=not beside or len(group.units) > 1)
            self.labels.reserve(at, size)
        name = self._column_name(unit)
        outside = -1 if group.layer.role == "input" else 1
        if not name or group.ring or group.threads:
            return
        if group.column != (0 if outside < 0 else len(self.placement.columns) - 1):
            return
        if frame.level:
            self.canvas.aligned(unit.at + outside * (RADIUS + 6), name, 10.5, theme.ink, outside)
            return
        lines = [Line(line, 10, theme.ink) for line in wrapped(name)]
        away = RADIUS + 4 + lines_size(lines).imag / 2 + 14 * (bool(bias) and len(group.units) > 1)
        self.canvas.lines(unit.at + outside * away, lines)

    def _strength(self, group: Group, unit: int) -> float:
        return float(self._strengths[group.layer.name][unit])

    def _shade(self, group: Group, unit: int) -> str:
        negative = (self.net.activation(group.layer, unit) or 0) < 0 and self.theme.coloured
        colour = self.theme.negative if negative else self.theme.kinds[kind(group.layer)]
        strength = self._strength(group, unit)
        # Neither black nor white text reads well on a middle tone, so shades skip it.
        return self.theme.wash(colour, strength if group.feature_maps or strength > 0.6 else 0.7 * strength)

    def _cones(self) -> None:
        for edge in self.scene.cones:
            source, target = (self.scene.of_layer[end.layer][0] for end in (edge.source, edge.target))
            at = paint_field(self.canvas, self.net, edge, source, target)
            local = bool(edge.link and edge.link.pattern.local)
            lines = [line for line in self._cone_words(edge) if len(line) <= 20]  # a rule's formula would not fit
            label = [Line(line, 10, self.theme.ink) for line in lines]
            self.canvas.lines(at + 1j * (self.frame.turned(lines_size(label)).imag / 2 + 4) * local, label)

    def _cone_words(self, edge: LayerEdge) -> list[str]:
        if not edge.spec or not edge.link:
            return []
        return [*(pattern_words(edge.spec, edge.link) or ["full"]), *learning_words(edge.spec)]

    def _weights_text(self, wire: Wire) -> str:
        # Beside a large weight a tiny one's digits say nothing, and among many weights there is no room for them.
        decimals = (4 if len(self.scene.wires) <= FEW_WEIGHTS else 2) - math.ceil(math.log10(self.styles.largest or 1))
        decimals = max(decimals, 2 if self.styles.largest < 10 else 0)
        weights = self.net.weights(wire.edge, wire.positions) if self.numbers else []
        return ", ".join(number(round(weight, decimals)) for weight in weights)

    def _wire_labels(self) -> None:
        """Numbers on wires, and a note beside each link that needs one."""
        by_ends: dict[LayerEdge | Group, list[Wire]] = defaultdict(list)
        for wire in self.scene.wires:
            by_ends[wire.edge or wire.target.group].append(wire)
            if text := self._weights_text(wire):
                self.labels.put([Line(text, 10, self.theme.ink)], [wire.path], beside=wire.source is wire.target)
        for wires in by_ends.values():
            delays = sorted({delay for wire in wires for delay in wire.delays})
            if notes := self._notes(wires[0], delays):
                middles = np.array([points_on(wire.path, 0.5) for wire in wires])
                outermost = [
                    wires[pick(part)] for part in (middles.imag, middles.real) for pick in (np.argmin, np.argmax)
                ]
                paths = [wire.path for wire in [*outermost, max(wires, key=lambda wire: len(wire.path))]]
                ink = self.theme.delay if any(delays) else self.theme.ink
                self.labels.put([Line(note, 10, ink) for note in notes], paths, beside=True)

    def _notes(self, wire: Wire, delays: list[int]) -> list[str]:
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
            frozen = [each for each in self.net.edges if each.tensor and each.tensor.frozen]
            # The usual colour of a frozen link is taken by the sign of its weight, and its square ends may merge.
            if edge in frozen and len(frozen) <= 3 and self.styles.largest and not target.part:
                notes.append("frozen")
        return notes

    def _captions(self, routes: Routes, edge: float | None) -> None:
        """Headings make a row at the edge, unless a tall stack of groups would leave it far from the other columns."""
        frame, places = self.frame, self.placement.captions
        sizes = {group: caption_size(group, frame) for group in places}
        tallest = max((size.imag for size in sizes.values()), default=0)
        for group, size in sizes.items():
            if places[group] == "above":
                at = self.placement.caption_box(group)[0]
            elif places[group] == "outside":
                side = 1 if group.column else -1
                at = complex(routes.outside(group.column, side) + side * (10 + size.real / 2), group.centre.imag)
            elif edge is not None:
                at = complex(group.centre.real, edge - (tallest - size.imag / 2 if frame.level else tallest / 2))
            else:
                at = complex(group.centre.real, 4 - routes.skyline[-1][group.column] - size.imag / 2)
                while self.labels.covers_a_wire(at, size):
                    at -= 4j
            self.canvas.lines(at, group.caption, backed=edge is None)
            self.labels.reserve(at, size)

    def _unit_tip(self, unit: Unit) -> str:
        layer, net = unit.group.layer, self.net
        lines = [
            ": ".join(filter(None, [self._name(unit), self._column_name(unit)])),
            *layer_words(net.network.layers[layer.name], layer),
        ]
        values = {"bias": net.bias(layer, unit.number), "activation": net.activation(layer, unit.number)}
        shown = {} if unit.group.lag else values
        return "\n".join(lines + [f"{what} {value:.6g}" for what, value in shown.items() if value is not None])

    def _wire_tip(self, wire: Wire) -> str:
        arrow = "↔" if wire.edge and wire.edge.symmetric else "→"
        lines = [f"{self._name(wire.source)} {arrow} {self._name(wire.target)}", *["pruned"] * wire.pruned]
        lines += [delay_words(wire.delays)] * any(wire.delays)
        return "\n".join(lines + [f"weight {weight:.6g}" for weight in self.net.weights(wire.edge, wire.positions)])

    def _name(self, unit: Unit) -> str:
        group = unit.group
        index = "" if group.feature_maps or unit.number < 0 else self.net.index(group.layer, unit.number)
        return group.layer.name + (f"[{index}]" if index else "") + (f"(t−{group.lag})" if group.lag else "")
