"""The diagram of single units, as a textbook draws a network."""

from __future__ import annotations

from collections import defaultdict
from functools import partial

import numpy as np

from netdsl.drawing.canvas import Canvas, Line, Stroke, lines_size, text_size
from netdsl.drawing.captions import kind
from netdsl.drawing.drawn_network import DrawnNetwork, LayerEdge
from netdsl.drawing.feature_maps import paint_feature_maps, paint_field
from netdsl.drawing.groups import RADIUS, Group, Unit
from netdsl.drawing.label_placement import Labels
from netdsl.drawing.options import Options
from netdsl.drawing.paths import corners, points_on, rounded, straight
from netdsl.drawing.picture import Picture
from netdsl.drawing.placement import Placement, caption_size
from netdsl.drawing.routes import Routes
from netdsl.drawing.scene import Wire, wrapped
from netdsl.drawing.unit_appearance import UnitAppearance
from netdsl.drawing.unit_dot import unit_dot
from netdsl.drawing.weight_matrix import paint_weight_matrix

DENSE_RING = 45  # links, as among ten units: more than that hide one another


class UnitView:
    """Places a scene's units, routes its wires, and paints them."""

    def __init__(self, net: DrawnNetwork, options: Options) -> None:
        self.net, self.options = net, options
        self.appearance = appearance = UnitAppearance(net, options)
        self.scene, self.styles, self.legend = appearance.scene, appearance.styles, appearance.legend
        self.theme, self.frame = appearance.theme, appearance.frame
        self.canvas = Canvas(self.theme, self.frame)

    def picture(self) -> Picture:
        scene = self.scene
        columns = len({group.column for group in scene.groups})
        gap = (90 if columns <= 5 else 56) + min(150, 15 * len(scene.wires) / columns) * self.appearance.numbers
        self.placement = Placement(scene, gap, (14 if self.frame.level else 52) * self.appearance.biases)
        routes = Routes(self.placement, self.appearance.numbers)
        self.labels = Labels(self.canvas, [wire.path for wire in scene.wires] + [t.path for t in routes.trunks])
        for group in scene.groups:
            self._group(group)
        self._cones()
        for trunk in routes.trunks:
            self.canvas.line(trunk.path, self.styles.trunk(trunk.wires))
        for wire in sorted(scene.wires, key=lambda wire: (not wire.pruned, abs(self.styles.weight(wire) or 0))):
            ends = (wire.source.node, wire.target.node) if wire.source.node and wire.target.node else None
            self.canvas.line(
                wire.path,
                self.styles.stroke(wire),
                ends,
                self.appearance.wire_tip(wire) if self.options.tooltips else "",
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
        if not self.appearance.numbers:
            self.styles.explain_signs()
        if self.options.legend:
            self.legend.draw(self.canvas)
        return self.canvas.picture(self.net.wiring.name, "units", partial(unit_dot, self.appearance))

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
            paint_feature_maps(canvas, group, colour, partial(self.appearance.shade, group) if shown else None)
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
        look = self.appearance.look(unit)
        size = 2 * RADIUS * (1 + 1j) * (0.92 if look.shape == "box" else 1)
        points = min(15 if look.text == "×" else 10, 10 * 21 / max(1, text_size(look.text, 10).real))
        unit.node = self.canvas.shape(
            unit.at, size, look.shape, look.fill, look.stroke, look.tip, look.text, points, look.ink
        )
        self.labels.reserve(unit.at, size)
        if not unit.group.lag:
            self._beside(unit)

    def _beside(self, unit: Unit) -> None:
        """A unit's bias under it, and its name on the outside of the diagram or else over it."""
        group, frame, theme = unit.group, self.frame, self.theme
        if bias := self.appearance.bias(unit):
            label = [Line(bias, 9, theme.muted)]
            size = frame.turned(lines_size(label))
            beside = frame.level or len(group.units) == 1
            at = unit.at + (1j * (RADIUS + 3 + size.imag / 2) if beside else RADIUS + 3 + size.real / 2)
            self.canvas.lines(at, label, backed=not beside or len(group.units) > 1)
            self.labels.reserve(at, size)
        name = self.appearance.column_name(unit)
        outside = -1 if group.layer.role == "input" else 1
        is_outermost = group.column == (0 if outside < 0 else len(self.placement.columns) - 1)
        if not name or group.ring or group.threads or not is_outermost:
            if name and group.layer.names:
                label = [Line(line, 9.5, theme.ink) for line in wrapped(name)]
                size = frame.turned(lines_size(label))
                at = unit.at - (1j * (RADIUS + 1 + size.imag / 2) if frame.level else RADIUS + 1 + size.real / 2)
                self.canvas.lines(at, label, backed=True)
                self.labels.reserve(at, size)
            return
        if frame.level:
            self.canvas.aligned(unit.at + outside * (RADIUS + 6), name, 10.5, theme.ink, outside)
            return
        lines = [Line(line, 10, theme.ink) for line in wrapped(name)]
        away = RADIUS + 4 + lines_size(lines).imag / 2 + 14 * (bool(bias) and len(group.units) > 1)
        self.canvas.lines(unit.at + outside * away, lines)

    def _cones(self) -> None:
        for edge in self.scene.cones:
            source, target = (self.scene.of_layer[end.layer][0] for end in (edge.source, edge.target))
            at = paint_field(self.canvas, self.net, edge, source, target)
            local = bool(edge.link and edge.link.pattern.local)
            lines = [
                line for line in self.appearance.cone_words(edge) if len(line) <= 20
            ]  # a rule's formula would not fit
            label = [Line(line, 10, self.theme.ink) for line in lines]
            self.canvas.lines(at + 1j * (self.frame.turned(lines_size(label)).imag / 2 + 4) * local, label)

    def _wire_labels(self) -> None:
        """Numbers on wires, and a note beside each link that needs one."""
        by_ends: dict[LayerEdge | Group, list[Wire]] = defaultdict(list)
        for wire in self.scene.wires:
            by_ends[wire.edge or wire.target.group].append(wire)
            if text := self.appearance.weights_text(wire):
                self.labels.put([Line(text, 10, self.theme.ink)], [wire.path], beside=wire.source is wire.target)
        for wires in by_ends.values():
            delays = sorted({delay for wire in wires for delay in wire.delays})
            if notes := self.appearance.notes(wires[0], delays):
                middles = np.array([points_on(wire.path, 0.5) for wire in wires])
                outermost = [
                    wires[pick(part)] for part in (middles.imag, middles.real) for pick in (np.argmin, np.argmax)
                ]
                paths = [wire.path for wire in [*outermost, max(wires, key=lambda wire: len(wire.path))]]
                ink = self.theme.delay if any(delays) else self.theme.ink
                self.labels.put([Line(note, 10, ink) for note in notes], paths, beside=True)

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
