"""The diagram of single units, as a textbook draws a network."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import partial

import numpy as np

from netdsl.drawing.blocks import RADIUS, Block, Unit
from netdsl.drawing.canvas import Canvas, Frame, Line, Pen, lines_size, text_size
from netdsl.drawing.labels import Labels
from netdsl.drawing.legend import Legend
from netdsl.drawing.options import Options
from netdsl.drawing.paths import corners, points_on, rounded, straight
from netdsl.drawing.pens import Pens
from netdsl.drawing.picture import Picture
from netdsl.drawing.placement import Placement, caption_size
from netdsl.drawing.plates import paint_field, paint_plates
from netdsl.drawing.routes import Routes
from netdsl.drawing.scene import Scene, Wire, wrapped
from netdsl.drawing.subject import Flow, Subject
from netdsl.drawing.theme import theme_named
from netdsl.drawing.words import delay_words, kind, layer_words, learning_words, number, pattern_words
from netdsl.graph.wiring import OneToOne, Pool, Window

FEW_WEIGHTS = 14  # that are written as numbers unless told otherwise


class UnitView:
    def __init__(self, subject: Subject, options: Options) -> None:
        self.subject, self.options = subject, options
        self.theme, self.frame = theme_named(options.theme), Frame(options.direction)
        self.canvas = Canvas(self.theme, self.frame)
        few = subject.link_count <= FEW_WEIGHTS
        self.numbers = options.weights == "numbers" or (options.weights == "auto" and few and subject.has_weights)
        self.biases = self.numbers if options.biases is None else options.biases
        self.scene = Scene(subject, self.frame, options.max_units, options.max_links, self.biases or self.numbers)
        self.legend = Legend()
        self.pens = Pens(self.scene, self.theme, self.legend, options.weights != "none")
        sizes = {name: abs(np.nan_to_num(values)) for name, values in subject.activations.items()}
        self._strengths = {name: values / max(1, values.max()) for name, values in sizes.items()}

    def picture(self) -> Picture:
        scene = self.scene
        for block in scene.blocks:
            words = self._caption(block)
            block.caption = [Line(name, 13, self.theme.ink, bold=True) for name in words[:1]]
            block.caption += [Line(line, 10, self.theme.muted) for line in words[1:]]
        columns = len({block.column for block in scene.blocks})
        gap = (90 if columns <= 5 else 56) + min(150, 15 * len(scene.wires) / columns) * self.numbers
        self.placement = Placement(scene, gap, (14 if self.frame.level else 52) * self.biases)
        routes = Routes(self.placement, self.numbers)
        self.labels = Labels(self.canvas, [wire.path for wire in scene.wires] + [t.path for t in routes.trunks])
        for block in scene.blocks:
            self._block(block)
        self._cones()
        for trunk in routes.trunks:
            self.canvas.line(trunk.path, self.pens.trunk(trunk.wires))
        for wire in sorted(scene.wires, key=lambda wire: (not wire.pruned, abs(self.pens.weight(wire) or 0))):
            ends = (wire.source.node, wire.target.node) if wire.source.node and wire.target.node else None
            self.canvas.line(
                wire.path, self.pens.pen(wire), ends, self._wire_tip(wire) if self.options.tooltips else ""
            )
        for block in scene.blocks:
            self._lattice(block)
        in_a_row = set(self.placement.captions.values()) == {"heading"}
        if not in_a_row:
            self._captions(routes, None)
        self._wire_labels()
        if in_a_row:
            self._captions(routes, self.frame.flow(self.canvas.bounds()[0]).imag - 10)
        if not self.numbers:
            self.pens.explain_signs()
        if self.options.legend:
            self.legend.draw(self.canvas)
        return self.canvas.picture(self.subject.wiring.name, "units")

    def _caption(self, block: Block) -> list[str]:
        layer, subject = block.layer, self.subject
        if block.lag and layer.size == 1:
            newer = self.scene.blocks[self.scene.blocks.index(block) - 1]
            return [] if newer.layer is layer and newer.column == block.column else [layer.name]
        if block.lag:
            return [f"{layer.name}(t−{block.lag})"]
        computes = layer_words(subject.network.layers[layer.name], layer)
        if block.part and block is not self.scene.of_layer[layer.name][0]:
            return [layer.name]
        rules = [word for flow in subject.flows if block.ring and flow.spec for word in learning_words(flow.spec)]
        return [layer.name, subject.size_words(layer), *computes, *rules]

    def _block(self, block: Block) -> None:
        canvas, colour = self.canvas, self.theme.kinds[kind(block.layer)]
        if block.framed:
            outline = corners(block.centre, block.size)
            middle = (outline[0] + outline[1]) / 2
            canvas.line(rounded([middle, *outline[1:], outline[0], middle], 14), Pen(self.theme.wash(colour, 0.5), 0.8))
        if block.plates:
            shown = block.layer.name in self.subject.activations
            paint_plates(canvas, block, colour, partial(self._shade, block) if shown else None)
            self.labels.reserve(block.centre, block.size)
        else:
            for unit in block.units.values():
                self._unit(unit, colour)
        before = -0.5j * (block.size.imag + self.scene.pitch - 2 * RADIUS + 12), 1j
        for offset, direction in block.gaps + [before] * block.after_gap:
            for step in -1, 0, 1:
                dot = self.theme.muted
                canvas.shape(block.centre + offset + 5.5 * step * direction, 2 + 2j, "circle", dot, Pen(dot, 0.4))

    def _lattice(self, block: Block) -> None:
        """A map's threads, over a veil that pales the wires passing behind its nearer units."""
        colour = self.theme.kinds[kind(block.layer)]
        if block.threads and len(block.layer.shape) > 1:
            half = block.size.real / 2 + 5  # only a line can lie over other lines, so the veil is one, very broad
            veil = Pen(self.theme.wash(colour, self.theme.tint / 2) + "c8", block.size.imag + 10)
            self.canvas.line(straight(block.centre - half, block.centre + half), veil)
        for start, end in block.threads:
            self.canvas.line(straight(block.centre + start, block.centre + end), Pen(colour, 1.8))

    def _unit(self, unit: Unit, colour: str) -> None:
        canvas, theme, block, layer = self.canvas, self.theme, unit.block, unit.block.layer
        value = None if block.lag else self.subject.activation(layer, unit.number)
        off = self.subject.is_off(layer, unit.number)
        fill = (
            theme.paper
            if block.lag or off
            else theme.wash(colour)
            if value is None
            else self._shade(block, unit.number)
        )
        pen = Pen(theme.wash(colour, 0.4) if off else colour, 1.4, "dashed" if block.lag else "solid")
        shape, size = "circle", 2 * RADIUS * (1 + 1j)
        if kind(layer) == "formula":
            shape, size, pen = "box", size * 0.92, Pen(pen.colour, pen.width, f"{pen.style},rounded")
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
        elif block.lag and layer.size == 1:
            text = f"t−{block.lag}"
        else:
            text = self.subject.index(layer, unit.number)
        strong = value is not None and self._strength(block, unit.number) > 0.6
        ink = theme.paper if strong else theme.ink
        tip = self._unit_tip(unit) if self.options.tooltips else ""
        points = min(15 if off else 10, 10 * 21 / max(1, text_size(text, 10).real))
        unit.node = canvas.shape(unit.at, size, shape, fill, pen, tip, text, points, ink)
        self.labels.reserve(unit.at, size)
        if not block.lag:
            self._beside(unit)

    def _beside(self, unit: Unit) -> None:
        """A unit's bias under it, and its name on the outside of the diagram."""
        block, frame, theme = unit.block, self.frame, self.theme
        bias = self.subject.bias(block.layer, unit.number) if self.biases else None
        if bias is not None:
            label = [Line(f"b = {number(bias)}", 9, theme.muted)]
            size = frame.turned(lines_size(label))
            beside = frame.level or len(block.units) == 1
            at = unit.at + (1j * (RADIUS + 3 + size.imag / 2) if beside else RADIUS + 3 + size.real / 2)
            self.canvas.lines(at, label, backed=not beside or len(block.units) > 1)
            self.labels.reserve(at, size)
        names = self.subject.unit_names.get(block.layer.name)
        outside = -1 if block.layer.role == "input" else 1
        if not names or block.ring or block.threads:
            return
        if block.column != (0 if outside < 0 else len(self.placement.columns) - 1):
            return
        if frame.level:
            self.canvas.aligned(unit.at + outside * (RADIUS + 6), names[unit.number], 10.5, theme.ink, outside)
            return
        lines = [Line(line, 10, theme.ink) for line in wrapped(names[unit.number])]
        away = RADIUS + 4 + lines_size(lines).imag / 2 + 14 * (bias is not None and len(block.units) > 1)
        self.canvas.lines(unit.at + outside * away, lines)

    def _strength(self, block: Block, unit: int) -> float:
        return float(self._strengths[block.layer.name][unit])

    def _shade(self, block: Block, unit: int) -> str:
        negative = (self.subject.activation(block.layer, unit) or 0) < 0 and self.theme.coloured
        colour = self.theme.negative if negative else self.theme.kinds[kind(block.layer)]
        strength = self._strength(block, unit)
        # Neither black nor white text reads well on a middle tone, so shades skip it.
        return self.theme.wash(colour, strength if block.plates or strength > 0.6 else 0.7 * strength)

    def _cones(self) -> None:
        for flow in self.scene.cones:
            source, target = (self.scene.of_layer[end.layer][0] for end in (flow.source, flow.target))
            at = paint_field(self.canvas, self.subject, flow, source, target)
            pattern = pattern_words(flow.spec, flow.link) if flow.spec and flow.link else []
            local = bool(flow.link and isinstance(flow.link.pattern, Window | Pool | OneToOne))
            lines = [*(pattern or ["full"]), *learning_words(flow.spec)] if flow.spec else []
            lines = [line for line in lines if len(line) <= 20]  # a rule's formula would not fit between the plates
            label = [Line(line, 10, self.theme.ink) for line in lines]
            self.canvas.lines(at + 1j * (self.frame.turned(lines_size(label)).imag / 2 + 4) * local, label)

    def _wire_labels(self) -> None:
        """Numbers on wires, and a note beside each link that needs one."""
        # Beside a large weight a tiny one's digits say nothing, and among many weights there is no room for them.
        decimals = (4 if len(self.scene.wires) <= FEW_WEIGHTS else 2) - math.ceil(math.log10(self.pens.largest or 1))
        decimals = max(decimals, 2 if self.pens.largest < 10 else 0)
        groups: dict[Flow | Block, list[Wire]] = defaultdict(list)
        for wire in self.scene.wires:
            groups[wire.flow or wire.target.block].append(wire)
            if self.numbers and (weights := self.subject.weights(wire.flow, wire.positions)):
                text = ", ".join(number(round(weight, decimals)) for weight in weights)
                self.labels.put([Line(text, 10, self.theme.ink)], [wire.path], beside=wire.source is wire.target)
        for wires in groups.values():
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
        flow, source, target = wire.flow, wire.source.block, wire.target.block
        evident = flow is None and source.column == target.column  # a delay line, whose units give their times
        if evident:
            self.legend.add("delay", self.pens.pen(wire))
        notes = [delay_words(delays)] if any(delays) and not evident else []
        if flow and flow.spec and flow.link and not source.ring:
            if source.plates or target.plates or isinstance(flow.link.pattern, Pool):  # which the wires do not show
                notes += pattern_words(flow.spec, flow.link)
            notes += learning_words(flow.spec)
            frozen = [each for each in self.subject.flows if each.tensor and each.tensor.frozen]
            if (
                flow in frozen and len(frozen) <= 3 and self.pens.largest and not target.part
            ):  # its colour is taken, and ends may merge
                notes.append("frozen")
        return notes

    def _captions(self, routes: Routes, edge: float | None) -> None:
        """Headings make a row at the edge, unless a tall stack of blocks would leave it far from the other columns."""
        frame, places = self.frame, self.placement.captions
        sizes = {block: caption_size(block, frame) for block in places}
        tallest = max((size.imag for size in sizes.values()), default=0)
        for block, size in sizes.items():
            if places[block] == "above":
                at = self.placement.caption_box(block)[0]
            elif places[block] == "outside":
                side = 1 if block.column else -1
                at = complex(routes.outside(block.column, side) + side * (10 + size.real / 2), block.centre.imag)
            elif edge is not None:
                at = complex(block.centre.real, edge - (tallest - size.imag / 2 if frame.level else tallest / 2))
            else:
                at = complex(block.centre.real, 4 - routes.skyline[-1][block.column] - size.imag / 2)
            self.canvas.lines(at, block.caption, backed=edge is None)
            self.labels.reserve(at, size)

    def _unit_tip(self, unit: Unit) -> str:
        layer, subject = unit.block.layer, self.subject
        names = subject.unit_names.get(layer.name)
        lines = [
            self._name(unit) + (f": {names[unit.number]}" if names else ""),
            *layer_words(subject.network.layers[layer.name], layer),
        ]
        values = {"bias": subject.bias(layer, unit.number), "activation": subject.activation(layer, unit.number)}
        shown = {} if unit.block.lag else values
        return "\n".join(lines + [f"{what} {value:.6g}" for what, value in shown.items() if value is not None])

    def _wire_tip(self, wire: Wire) -> str:
        arrow = "↔" if wire.flow and wire.flow.symmetric else "→"
        lines = [f"{self._name(wire.source)} {arrow} {self._name(wire.target)}", *["pruned"] * wire.pruned]
        lines += [delay_words(wire.delays)] * any(wire.delays)
        return "\n".join(lines + [f"weight {weight:.6g}" for weight in self.subject.weights(wire.flow, wire.positions)])

    def _name(self, unit: Unit) -> str:
        block = unit.block
        index = "" if block.plates or unit.number < 0 else self.subject.index(block.layer, unit.number)
        return block.layer.name + (f"[{index}]" if index else "") + (f"(t−{block.lag})" if block.lag else "")
