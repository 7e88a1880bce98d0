"""Files that are mistaken for networks."""

from typing import NoReturn

from netdsl.errors import Error


def pajek(content: bytes, name: str) -> NoReturn:
    remedy = "convert it to GraphML, or pass `networkx.read_pajek(…)` to `netdsl.from_networkx`"
    raise Error(f"`{name}` is a Pajek graph, which is not supported", help=remedy)


def patterns(content: bytes, name: str) -> NoReturn:
    raise Error(f"`{name}` holds data, and not a network", help="name the network first, and then its data")
