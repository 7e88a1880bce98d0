"""The names of units: where a layer gets them, and which units a name or a glob picks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain, filterfalse
from typing import TYPE_CHECKING

from netdsl.errors import Span, SpecError, suggest
from netdsl.graph.declarations import End, LayerSpec, LinkSpec, OpenShape
from netdsl.graph.patterns import Edges, OneToOne
from netdsl.graph.topology import Topology
from netdsl.syntax.writer import write_name, write_value

if TYPE_CHECKING:
    from netdsl.graph.edge_lists import EdgeList

Names = tuple[str, ...]


class Shapes(dict[str, OpenShape]):
    """Each layer's shape, and the names of its units if it has any. Either may follow from the other."""

    def __init__(self, shapes: Mapping[str, OpenShape]) -> None:
        super().__init__(shapes)
        self.names: dict[str, Names] = {}


def picked(layer: str, names: Sequence[str] | None, wanted: Sequence[str], span: Span | None) -> tuple[int, ...]:
    """The units with these names, or that these globs match, each once and in the order asked."""
    if not names:
        remedy = f"give it `names=`, or pick its units by number, as in `{write_name(layer)}[0]`"
        raise SpecError(f"`{layer}` has no unit named `{wanted[0]}`, since its units have no names", span, remedy)
    numbers, found = {word: number for number, word in enumerate(names)}, list[int]()
    for word in wanted:
        matches = [numbers[word]] if word in numbers else [n for n, it in enumerate(names) if fnmatchcase(it, word)]
        if not matches:
            raise SpecError(f"`{layer}` has no unit named `{word}`", span, suggest(word.replace("*", ""), names, 3))
        found += matches
    return tuple(dict.fromkeys(found))


def stated_names(topology: Topology, layer: LayerSpec) -> Names | None:
    if not isinstance(given := layer.options.get("names"), str):
        return None if given is None else tuple(given)
    if (key := f"names {given}") not in topology.tables:
        from netdsl.graph.edge_lists import reached_from, read_names  # only now, since it needs NumPy

        with reached_from(span := layer.options.spans.get("names") or layer.span):
            topology.tables[key] = read_names(topology.folder.locate(given, span))
    return tuple(topology.tables[key])


def tables_of_names(topology: Topology) -> list[str]:
    """Those that have been read for it, though a network with weights now lists the names in their place."""
    return [key.removeprefix("names ") for key in topology.tables if key.startswith("names ")]


def edge_list(topology: Topology, link: LinkSpec) -> EdgeList:
    from netdsl.graph.edge_lists import EdgeList, reached_from

    if (key := write_value(link.pattern)) not in topology.tables:
        with reached_from(span := link.options.spans.get("pattern") or link.span):
            path = topology.folder.locate(link.pattern.args[0], span)
            topology.tables[key] = EdgeList.read(path, link.pattern.kwargs, topology.scope.definitions)
    found: EdgeList = topology.tables[key]
    return found


class Namer:
    """Gives names to layers while their shapes are inferred. The resolver reports any mistakes later.

    A layer *follows* the units that it reads one to one, by a link or by a formula. Layers that follow one another
    stand for the same cells, and so share their names, whichever of them was given them.
    """

    def __init__(self, topology: Topology, shapes: Shapes, reads: Callable[[LayerSpec], list[End]]) -> None:
        self.topology, self.shapes, self.names, self.reads = topology, shapes, shapes.names, reads
        self.listed = [link for link in topology.links if link.pattern_class is Edges]
        self.stated = [name for name, layer in topology.layers.items() if "names" in layer.options]
        for name in self.stated:
            with suppress(SpecError):
                self._give(name, stated_names(topology, topology.layers[name]) or (), is_stated=True)

    def advance(self) -> bool:
        """Name some more layers, by the surest way that is left. False when there is none."""
        if not self.names and not self.listed:
            return False
        ways = (self._forwards(), self._backwards(), self._from_edge_lists())
        return any(sum(self._give(layer, names) for layer, names in way) for way in ways)

    def _give(self, layer: str, names: Names, is_stated: bool = False) -> bool:
        spec = self.topology.layers[layer]
        can_size = is_stated or bool(spec.shape) and not spec.sizes
        if layer in self.names or not names or (layer in self.stated and not is_stated):
            return False
        if self.shapes[layer] != (len(names),) and not (can_size and self.shapes[layer] == (None,)):
            return False
        self.shapes[layer], self.names[layer] = (len(names),), names
        return True

    @cached_property
    def following(self) -> list[tuple[End, str]]:
        layers = self.topology.layers
        links = (link for link in self.topology.links if link.pattern_class is OneToOne and not link.target.picks)
        pairs = [(link.source, link.target.layer) for link in links]
        pairs += [(end, name) for name, layer in layers.items() for end in self.reads(layer)]
        return [(end, name) for end, name in pairs if end.layer in layers and name in layers and end.layer != name]

    def _forwards(self) -> Iterator[tuple[str, Names]]:
        for end, follower in self.following:
            if (names := self.names.get(end.layer)) and follower not in self.names:
                with suppress(SpecError, IndexError):
                    yield follower, _selected(end, names)

    def _backwards(self) -> Iterator[tuple[str, Names]]:
        """An input is left out, since one that has no size takes it from the data, and may be a single number."""
        for end, follower in self.following:
            if follower in self.names and not end.picks and self.topology.layers[end.layer].role != "input":
                yield end.layer, self.names[follower]

    def _from_edge_lists(self) -> Iterator[tuple[str, Names]]:
        ends = [(link, side, end.layer) for link in self.listed for side, end in enumerate((link.source, link.target))]
        for layer in dict.fromkeys(layer for *_, layer in ends if layer in self.shapes and layer not in self.names):
            family = self._family(layer)
            with suppress(SpecError):
                lists = (edge_list(self.topology, link).names[side] for link, side, at in ends if at in family)
                names = _numbers_first(dict.fromkeys(chain.from_iterable(lists)))
                # In a layer that has a size, whole numbers are the numbers of its units.
                if None in self.shapes[layer] or not all(map(str.isdecimal, names)):
                    yield from ((member, names) for member in family if member not in self.names)

    def _family(self, layer: str) -> list[str]:
        """The layers of the same shape that it follows or that follow it, however indirectly."""
        alike = {name for name, shape in self.shapes.items() if shape == self.shapes[layer]}
        pairs = [(end.layer, name) for end, name in self.following if not end.picks and {end.layer, name} <= alike]
        # A formula such as `mean(v)` follows nothing, and so joins no family, though its size may not be known yet.
        roots = [name for name, spec in self.topology.layers.items() if spec.has_net_input or spec.derivative]
        cells = _reached(roots, pairs)
        pairs = [pair for pair in pairs if pair[0] in cells]
        return _reached([layer], pairs + [(b, a) for a, b in pairs])


def _reached(starts: list[str], pairs: list[tuple[str, str]]) -> list[str]:
    found = dict.fromkeys(starts)
    while more := [b for a, b in pairs if a in found and b not in found]:
        found |= dict.fromkeys(more)
    return list(found)


def _selected(end: End, names: Names) -> Names:
    if end.names:
        return tuple(names[number] for number in picked(end.layer, names, end.names, end.span))
    pick = end.picks[0] if end.picks else (None,)
    return (names[pick],) if isinstance(pick, int) else names[slice(*pick)]


def _numbers_first(words: Collection[str]) -> Names:
    return (*sorted(sorted(filter(str.isdecimal, words)), key=len), *sorted(filterfalse(str.isdecimal, words)))
