"""GraphML both ways: a node for each unit, and an edge for each connection.

A graph of units cannot say everything that a spec can, so the spec goes along as an attribute of the graph, with a
digest. It is believed only while the digest shows that nobody has edited the file's units or connections.
"""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.parsers import expat

import networkx as nx

from netdsl.errors import Error, Span, SpecError, warn
from netdsl.formats import spec_file
from netdsl.formats.stored import Stored, from_version_1
from netdsl.graph import Network, parse
from netdsl.graph.networkx_import import from_networkx

if TYPE_CHECKING:
    from netdsl.runtime import Machine

_OF_NODES = (
    "layer",
    "role",
    "activation",
    "formula",
    "bias",
    "start",
    "off",
    "index",
    "name",
    "derivative",
    "integrate",
)
_OF_EDGES = ("weight", "delay", "distance", "pool", "lookup", "diffusive")
# These count towards a digest only where they stand, so that files which were written without them keep theirs.
_IF_PRESENT = ("name", "derivative", "integrate", "lookup", "diffusive")
_NOT_XML = "[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"
_DELAY_CYCLES = "delay every cycle by a step with `--delay-cycles` (in Python, `delay_cycles=True`)"
_RESAVE = "save it again from the program that made it"


def render(machine: Machine, path: Path) -> dict[Path, bytes | str]:
    units, spec = machine.network.unit_graph(machine.seed), str(spec_file.render(machine, path)[path])
    names = [name for layer in machine.wiring.layers.values() for name in (layer.name, *(layer.names or ()))]
    if found := re.search(_NOT_XML, spec + "".join([units.name, *names])):
        raise Error(f"GraphML cannot hold the character {found[0]!a}", help="take it out of the network's names")
    graph = nx.MultiDiGraph(name=units.name, spec=spec)
    graph.add_nodes_from((node, own | {"index": index}) for index, (node, own) in enumerate(units.nodes(data=True)))
    graph.add_edges_from((a, b, f"e{key}", own) for key, (a, b, own) in enumerate(units.edges(data=True)))
    graph.graph["digest"] = _digest(graph)
    nx.write_graphml_xml(graph, content := io.BytesIO(), named_key_ids=True)
    return {path: content.getvalue()}


def read(content: bytes, name: str, delay_cycles: bool = False) -> Stored:
    _XmlCheck(content, name)
    try:
        graph = nx.read_graphml(io.BytesIO(content), force_multigraph=True)
    except (nx.NetworkXError, SyntaxError, ValueError, LookupError, TypeError, AttributeError) as fault:
        if isinstance(fault, ValueError) and (word := re.search(r": '(.*)'$", str(fault))):
            place = content.find(f">{word[1]}<".encode())
            span = Span(name, content.count(b"\n", 0, place) + 1) if place >= 0 else None
            raise SpecError(f"`{word[1][:60]}` is not a number of its key's type", span, "correct it") from None
        raise SpecError(f"`{name}` is not valid GraphML: {str(fault)[:200]}", help=_RESAVE) from None
    for kind, items, known in ("node", graph.nodes(data=True), _OF_NODES), ("edge", graph.edges(data=True), _OF_EDGES):
        defaults = _respelt(graph.graph.get(f"{kind}_default", {}), known, name)
        for *_, own in items:
            own.update(defaults | _respelt(own, known, name))
    original = (
        parse(from_version_1(str(graph.graph["spec"])), file=name, folder=None) if "spec" in graph.graph else None
    )
    if original and graph.graph.get("digest") == _digest(graph):
        return Stored(original)
    try:
        return Stored(_from_units(graph, name, original, delay_cycles))
    except SpecError as fault:
        remedy = (fault.help or "").replace('pass `delay="cycles"`', _DELAY_CYCLES)
        raise SpecError(f"in `{name}`, {fault.message}", help=remedy) from None


def _respelt(attributes: dict[str, Any], known: Collection[str], file: str) -> dict[str, Any]:
    """The known attributes, taken out of `attributes` in any capitalisation. An empty one counts as left out."""
    found: dict[str, Any] = {}
    for spelling in list(attributes):
        if (key := spelling.strip().lower()) in known:
            value = attributes.pop(spelling)
            value = value.strip() if isinstance(value, str) and key not in ("layer", "name") else value
            value = str(value).lower() if key == "role" else value
            if value != "" and found.setdefault(key, value) is not value and found[key] != value:
                message = f"in `{file}`, two spellings of `{key}` hold different values: {found[key]} and {value}"
                raise SpecError(message, help="delete or rename one of those attributes")
    return found


def _warn_of_unused_numbers(graph: nx.MultiDiGraph, file: str) -> None:
    """Numbers on edges that have no `weight` are probably the weights, under another name."""
    unweighted = (own for *_, own in graph.edges(data=True) if "weight" not in own)
    names = {key for own in unweighted for key, value in own.items() if type(value) in (int, float)}
    if unused := sorted(names - {"id", *_OF_EDGES}):
        warn(f"edges in `{file}` have no `weight`, so theirs are random; if `{unused[0]}` holds them, rename it")


def _from_units(graph: nx.MultiDiGraph, file: str, original: Network | None, delay_cycles: bool) -> Network:
    _warn_of_unused_numbers(graph, file)
    nodes = dict(graph.nodes(data=True))
    for node, own in nodes.items():
        if own.get("role", "hidden") not in ("input", "hidden", "output"):
            message = f"the role `{own['role']}` of node `{node}` is not supported"
            raise SpecError(message, help="write `input`, `hidden` or `output`; layers that settle need a spec")
        if re.search(r"learn\(|\[", str(own.get("activation"))):
            message = f"the activation of node `{node}` has values for each unit, which an edited graph cannot hold"
            raise SpecError(message, help="export the model as `.net`, and edit that")
    if original and original.groups:
        raise SpecError(
            "layers that settle or are integrated are not supported once edited", help="edit the model as a `.net` file"
        )
    if all(isinstance(own.get("index", 0), int | float) for own in nodes.values()):  # editors reorder nodes
        nodes = dict(sorted(nodes.items(), key=lambda item: item[1].get("index", len(nodes))))
    ordered = graph.__class__(name=graph.name or Path(file).stem)
    ordered.add_nodes_from(nodes.items())
    ordered.add_edges_from(graph.edges(data=True))
    ends = {}
    for role in "input", "output":
        ends[role] = [node for node, own in nodes.items() if own.get("role") == role]
        if not ends[role] and graph.is_directed():
            degree = graph.in_degree if role == "input" else graph.out_degree
            ends[role] = [n for n, own in nodes.items() if "role" not in own and graph.degree(n) and not degree(n)]
        if not ends[role]:
            raise SpecError(f"no node is an {role}", help=f"give some nodes the attribute `role`, with `{role}`")
    network = from_networkx(ordered, ends["input"], ends["output"], delay="cycles" if delay_cycles else 0)
    if original:
        network.scope, network.columns, network.options = original.scope, original.columns, original.options
    return network


def _digest(graph: nx.MultiDiGraph) -> str:
    """Of what matters to the network, so that a layout or colours can be added."""

    def listed(own: dict[str, Any], keys: tuple[str, ...]) -> list[Any]:
        return [own.get(key) for key in keys if key in own or key not in _IF_PRESENT]

    nodes = sorted(repr((node, *listed(own, _OF_NODES))) for node, own in graph.nodes(data=True))
    edges = sorted(repr((a, b, *listed(own, _OF_EDGES))) for a, b, own in graph.edges(data=True))
    return hashlib.sha256(repr((graph.graph["spec"].strip(), nodes, edges)).encode()).hexdigest()


class _XmlCheck:
    """A first pass, for what networkx would expand without limit, pass over in silence, or report with no line."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name, self.graphs = name, 0
        self.nodes: set[str | None] = set()
        self.named: dict[str | None, int] = {}  # by edges, and on which line
        self.parser = expat.ParserCreate(namespace_separator=" ")
        self.parser.StartDoctypeDeclHandler = self._doctype
        self.parser.StartElementHandler = self._element
        try:
            self.parser.Parse(content, True)
        except (expat.ExpatError, ValueError, LookupError) as fault:
            cause = expat.ErrorString(fault.code) if isinstance(fault, expat.ExpatError) else fault
            raise self._fault(f"the XML is broken or cut short: {cause}") from None
        if not self.graphs:
            raise SpecError(f"`{name}` is XML, but holds no GraphML graph", help="save the graph as GraphML")
        for node, line in self.named.items():
            if node not in self.nodes:
                raise SpecError(f"there is no node `{node}`", Span(name, line), "add the node, or remove the edge")

    def _fault(self, message: str, remedy: str = _RESAVE) -> SpecError:
        return SpecError(message, Span(self.name, self.parser.CurrentLineNumber), remedy)

    def _doctype(self, name: str, system: Any, public: Any, has_declarations: bool) -> None:
        if has_declarations:  # entities can grow without limit, or name other files
            raise self._fault("a DOCTYPE that declares entities is not supported", "delete the DOCTYPE")

    def _element(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.removeprefix("http://graphml.graphdrawing.org/xmlns "):
            case "edge":
                for end in "source", "target":
                    self.named.setdefault(attributes.get(end), self.parser.CurrentLineNumber)
            case "node":
                if (node := attributes.get("id")) in self.nodes or node is None:
                    raise self._fault("this node has no `id`, or that of another", "give it one of its own")
                self.nodes.add(node)
            case "graph":
                self.graphs += 1
                if self.graphs > 1:
                    raise self._fault("nested or several graphs are not supported", "put every node in one graph")
            case "hyperedge":
                raise self._fault("hyperedges are not supported", "join the nodes two at a time")
