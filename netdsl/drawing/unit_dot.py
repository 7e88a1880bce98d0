"""The unit view as a Graphviz graph that people can edit and lay out again."""

from __future__ import annotations

from itertools import product

from netdsl.drawing.canvas import Line, Stroke
from netdsl.drawing.dot import DotGraph
from netdsl.drawing.unit_appearance import UnitAppearance


def unit_dot(appearance: UnitAppearance) -> str:
    """A cluster for each layer, and a node for each unit that is shown. A layer of feature maps is one box."""
    scene, theme, options = appearance.scene, appearance.theme, appearance.options
    graph = DotGraph(scene.net.wiring.name, theme, options.direction, ranksep="1", nodesep="0.15", splines="line")
    for group in scene.groups:
        with graph.cluster(group.name, group.caption):
            for unit in group.units.values():
                look, size = appearance.look(unit), "1" if group.feature_maps else "0.4"
                words = [] if group.feature_maps else [look.text, appearance.column_name(unit), appearance.bias(unit)]
                lines = [Line(word, 10, look.ink) for word in words if word]
                shape = "box3d" if group.feature_maps else look.shape
                style = (shape, look.fill, look.stroke, look.tip)
                graph.node(unit, appearance.name(unit), lines, *style, width=size, height=size, margin="0")
    noted = {wire.edge or wire.target.group: wire for wire in scene.wires}.values()  # one for each link
    for wire in scene.wires:
        source, target = wire.source.group, wire.target.group
        words = [appearance.weights_text(wire), *(appearance.notes(wire, wire.delays) if wire in noted else ())]
        label = [Line(word, 10, theme.ink) for word in words if word]
        tip, backwards = appearance.wire_tip(wire) * options.tooltips, target.column <= source.column
        # An arrow from frame to frame stands for one from each unit to its copy.
        copies = zip(source.units.values(), target.units.values(), strict=False)
        for start, end in copies if wire.source.number < 0 else [(wire.source, wire.target)]:
            graph.edge(start, end, appearance.styles.stroke(wire), label, tip, backwards and not source.ring)
    for edge in scene.cones:
        label = [Line(word, 10, theme.ink) for word in appearance.cone_words(edge)]
        for start, end in product(*(scene.units(end.layer).values() for end in (edge.source, edge.target))):
            graph.edge(start, end, Stroke(theme.link, head="normal"), label)
            label = []
    return graph.source
