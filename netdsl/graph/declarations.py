"""Layers, links and settling groups as the user stated them, before sizes and defaults are resolved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from netdsl.errors import Span, SpecError
from netdsl.formula.shapes import write_shape as write_shape
from netdsl.graph.patterns import PATTERNS, Pattern
from netdsl.graph.wiring import Role
from netdsl.syntax import Call
from netdsl.syntax.scope import MAX_RANGE, Options
from netdsl.syntax.tree import Node
from netdsl.syntax.writer import quote, write_name, write_value, write_word

OpenShape = tuple[int | None, ...]  # None is `_`
Pick = int | str | tuple[int | None, ...]  # an index, a name or a glob, or a slice's start, stop and step
FULL = Call("full")
# The options that belong to whichever link or layer owns the values, and so not to one that is tied to it.
OF_WEIGHTS = ("weights", "init", "frozen", "rule", "rate", "mask", "keep_sign", "bounds")
OF_LAYER_VALUES = ("learned", "frozen", "rule", "rate")


@dataclass(frozen=True)
class End:
    """One end of a link: a layer, or a selection from it."""

    layer: str
    picks: tuple[Pick, ...] = ()
    span: Span | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return write_name(self.layer) + self.indices

    @property
    def names(self) -> list[str]:
        """The names and globs that it picks units by."""
        return [pick for pick in self.picks if isinstance(pick, str)]

    @property
    def indices(self) -> str:
        return f"[{', '.join(map(_write_pick, self.picks))}]" if self.picks else ""


def _write_pick(pick: Pick) -> str:
    if isinstance(pick, int | str):
        return quote(pick) if isinstance(pick, str) else str(pick)
    return ":".join("" if bound is None else str(bound) for bound in pick).removesuffix(":")


def write_delay(delay: int | list[int]) -> str:
    run = (
        isinstance(delay, list) and 2 < len(delay) < MAX_RANGE and delay == list(range(delay[0], delay[0] + len(delay)))
    )
    return f"{delay[0]}..{delay[-1]}" if isinstance(delay, list) and run else write_value(delay)


@dataclass(frozen=True)
class Declaration:
    options: Options
    span: Span | None = field(compare=False)

    def fault(self, option: str, message: str, remedy: str) -> SpecError:
        """An error that points at one of the options, or else at the statement."""
        return SpecError(message, self.options.spans.get(option) or self.span, remedy)


@dataclass(frozen=True)
class LayerSpec(Declaration):
    name: str
    role: Role
    shape: OpenShape  # empty for a formula layer that takes whatever shape its formula gives
    formula: Node | None = None
    sizes: tuple[Node | None, ...] = ()  # in the places of `shape`, the sizes that are formulas, such as `size(x)`
    is_penalty: bool = False  # made by a `penalty` statement

    @property
    def derivative(self) -> Node | None:
        found: Node | None = self.options.get("derivative")
        return found

    @property
    def equation(self) -> Node | None:
        """Its formula or its derivative. Either may read other layers, which an activation cannot."""
        return self.formula or self.derivative

    @property
    def parts(self) -> Iterator[Node]:
        """Every node of its equation, or of the activation that it states."""
        node = self.equation or self.options.get("activation")
        return node.walk() if node else iter(())

    @property
    def has_net_input(self) -> bool:
        """Whether it takes links. A state does if its derivative reads `net`."""
        if self.derivative:
            return Node("name", "net") in self.derivative.walk()
        return self.role != "input" and not self.formula

    @property
    def files(self) -> list[str]:
        """Those that its bias and its `learn` values start from."""
        calls = [node for node in self.parts if node.kind == "call" and node.args]
        starts = [self.options.get("bias"), *(node.args[0].value for node in calls if node.value == "learn")]
        return [start for start in starts if isinstance(start, str) and start.endswith(".npy")]

    def key(self, part: str) -> str:
        """The name of its `bias` tensor, or of `learn0`, `learn1` and so on."""
        return f"{write_word(self.name)}.{part}"


@dataclass(frozen=True)
class LinkSpec(Declaration):
    source: End
    target: End
    symmetric: bool = False

    def __str__(self) -> str:
        return f"{self.source} {'<->' if self.symmetric else '->'} {self.target}"

    @property
    def pattern(self) -> Call:
        pattern: Call = self.options.get("pattern", FULL)
        return pattern

    @property
    def pattern_class(self) -> type[Pattern]:
        return PATTERNS[self.pattern.name]

    @property
    def fed_ends(self) -> tuple[End, ...]:
        """Those that it leads into."""
        return (self.target, self.source) if self.symmetric else (self.target,)

    @property
    def sizes_target(self) -> bool:
        """Whether a `_` in its target's shape can follow from it."""
        return self.pattern_class.sizes_target() and not self.target.picks

    @property
    def has_own_delays(self) -> bool:
        """Whether each of its connections has a delay of its own."""
        return "delay" in self.pattern.kwargs

    @cached_property
    def weightless(self) -> bool:
        return not self.pattern_class.has_weights(self.pattern)


@dataclass(frozen=True)
class GroupSpec(Declaration):
    """Layers that run together."""

    layers: tuple[End, ...]
    statement: Literal["settle", "integrate"] = "settle"


@dataclass(frozen=True)
class Use(Declaration):
    """A use of a block, with the declarations that it expanded to. Later changes leave these as they were."""

    name: str
    role: Role
    shape: OpenShape  # empty unless it states one
    call: Node
    layers: tuple[LayerSpec, ...]
    links: tuple[LinkSpec, ...]
    groups: tuple[GroupSpec, ...]
    fixed: frozenset[str]  # the layers and links that the block itself freezes, as a reservoir does its weights


def link_keys(links: Iterable[LinkSpec]) -> list[str]:
    """The name of each link's tensor: `x->h`, with `@delay` if it has one, and `#2` if that is taken."""
    keys, seen = [], Counter[str]()
    for link in links:
        delay = link.options.get("delay", 0)
        ends = (write_word(end.layer) + end.indices for end in (link.source, link.target))
        key = ("<->" if link.symmetric else "->").join(ends)
        key += f"@{write_delay(delay).replace(' ', '')}" if delay else ""
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}#{seen[key]}")
    return keys
