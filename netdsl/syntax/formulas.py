"""Formulas as written to `Expr` trees, with every declared function inlined."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from netdsl.errors import Error, SpecError, suggest
from netdsl.formula import Expr, call, const, name, where
from netdsl.formula.folding import call_keeping_operands
from netdsl.syntax.definitions import Definition, bound_arguments, built_in, find_definition, known_names
from netdsl.syntax.layer_functions import LAYER_FUNCTIONS, has_size, is_layer_function, layer_function
from netdsl.syntax.options.layers import INIT
from netdsl.syntax.tree import MAX_DEPTH, MAX_NODES, Node
from netdsl.syntax.values import Written
from netdsl.syntax.writer import OPERATIONS, write_node

PROGRESS, TRAINING = name("progress"), name("training")

# The functions that are not written in the language: their arguments, and what they give.
FUNCTIONS = {
    "exp": ("x", "e to the power x"),
    "log": ("x", "the natural logarithm"),
    "sqrt": ("x", "the square root"),
    "abs": ("x", "the magnitude"),
    "floor": ("x", "the whole number at or below x"),
    "mod": ("x, m", "the remainder of x / m, with the sign of m"),
    "sin": ("x", "the sine, of radians"),
    "cos": ("x", "the cosine, of radians"),
    "min": ("a, …", "the smallest of its arguments; of one argument, its smallest unit"),
    "max": ("a, …", "the largest of its arguments; of one argument, its largest unit"),
    "clip": ("x, low, high", "x, kept between the bounds"),
    "where": ("condition, a, b", "a where the condition is not 0, and b elsewhere"),
    "sum": ("x", "the sum over all units, or along `axis=`"),
    "mean": ("x", "the mean over all units, or along `axis=`"),
    "random": ("", "uniform from 0 to 1; each call is drawn afresh for each unit or row"),
    "row": ("", "in a computed column, the row's number, from 0"),
    "learn": ("start", "a trainable value for each unit; with `axis=`, one for each place along those axes"),
    "ramp": ("from, to", "moves in equal steps as `progress` runs from 0 to 1"),
    "decay": ("from, to", "moves in equal ratios as `progress` runs from 0 to 1"),
    "sigmoid": ("x", "1 / (1 + exp(-x))"),
    "tanh": ("x", "the hyperbolic tangent"),
    "softmax": ("x", "probabilities over the layer"),
    "winner": ("x", "1 at the layer's largest net input and 0 elsewhere; ties go to the lowest index"),
    "nearest": ("x", "1 at the layer's smallest net input and 0 elsewhere; ties go to the lowest index"),
}

# The names that each kind of formula may read.
NAMES = {
    "activation": {"temperature": const(1.0), "training": TRAINING},
    "rule": {word: name(word) for word in ("w", "pre", "post", "net", "target", "near", "correct", "progress")},
    "loss": {word: name(word) for word in ("post", "target", "cross_entropy")},
    "schedule": {"progress": PROGRESS},
}


@dataclass
class Inliner:
    """Turns one formula into an `Expr`. What a formula may read depends on where it stands."""

    kind: str  # for messages, and to allow definitions of this kind by their bare names
    definitions: Mapping[str, Definition]
    names: Mapping[str, Expr]  # visible inside definitions too
    read: Callable[[Node], Expr | None] | None = None  # gives any other name, selection or `@` that it knows
    learn: Callable[[Node], Expr] | None = None  # gives `learn(v)`, or a list with a constant for each unit
    blocks: Collection[str] = ()  # for messages
    _calls: list[str] = field(default_factory=list)
    _work: int = 0
    _draws: int = 0  # the calls of `random` so far
    _stores: bool = False

    def __call__(self, node: Node) -> Written:
        return Written(self._expr(node, {}, 0), write_node(node), self._stores)

    def activation(self, node: Node) -> Written:
        """A layer's activation: `tanh`, `radial(width=2)` or a formula of `net`."""
        applied = node
        if node.kind in ("name", "call") and not any(part == Node("name", "net") for part in node.walk()):
            if node.value not in (known := self._known("activation")):
                raise SpecError(f"no activation is named `{node.value}`", node.span, suggest(node.value, known))
            applied = Node("call", node.value, (Node("name", "net"), *node.args), node.span)
        expr = self._expr(applied, {"net": name("net")}, 0)
        if node.kind not in ("name", "call") and "net" not in expr.names():
            raise SpecError(
                "this is not an activation", node.span, "write a name such as `tanh`, or a formula of `net`"
            )
        return Written(expr, write_node(node))

    def _known(self, kind: str) -> list[str]:
        return known_names(self.definitions, kind)

    def _expr(self, node: Node, local: Mapping[str, Expr], depth: int) -> Expr:
        self._work += 1
        expr = self._build(node, local, depth + 1) if self._work <= 5 * MAX_NODES and depth < 1.5 * MAX_DEPTH else None
        if expr is None or expr.size > MAX_NODES or expr.depth > MAX_DEPTH:
            message = f"this formula expands to more than {MAX_NODES:,} operations, or more than {MAX_DEPTH} deep"
            raise SpecError(message, node.span, "split it over several formula layers")
        if expr.op == "const" and not math.isfinite(expr.value):
            raise SpecError(f"`{write_node(node)[:60]}` has no finite value", node.span, "use finite constants")
        return expr

    def _build(self, node: Node, local: Mapping[str, Expr], depth: int) -> Expr:
        match node.kind, node.value:
            case "literal", int() | float():
                return const(float(node.value))
            case "name", word if word in local or word in self.names:
                return local[word] if word in local else self.names[word]
            case "name", "pi":
                return const(math.pi)
            case "operation", symbol if symbol not in ("@", ".."):
                args = [self._expr(arg, local, depth) for arg in node.args]
                if symbol in (">", ">="):
                    return call(OPERATIONS[symbol.replace(">", "<")], *reversed(args))
                return self._operation(OPERATIONS[symbol] if len(args) == 2 else "neg", args)
            case "call", word if is_layer_function(node) and word not in self.definitions:
                return layer_function(node, self.kind, lambda part: self._expr(part, local, depth), self._draw)
            case "call", word if word in FUNCTIONS:
                return self._function(node, local, depth)
            case "call", _:
                return self._inline(self._called(node), node, local, depth)
            case "name", word if self.kind in ("rule", "loss") and word in self._known(self.kind):
                return self._inline(find_definition(self.definitions, word) or built_in(word), node, local, depth)
            case ("name" | "text" | "selection", _) | ("operation", "@") if (
                self.read and not self._calls and (known_value := self.read(node))
            ):
                return known_value
            case "list" | "literal", _ if self.learn:
                return self.learn(node)
            case "name", word:
                known = [*(self._known(self.kind) if self.kind in ("rule", "loss") else ()), *local, *self.names]
                remedy = suggest(word, known) if known else f"declare it first, with `let {word} = …`"
                raise SpecError(f"`{word}` means nothing in this {self.kind}", node.span, remedy)
        remedy = "use numbers, names, operators and functions"
        raise SpecError(f"`{write_node(node)[:60]}` cannot stand in this {self.kind}", node.span, remedy)

    def _called(self, node: Node) -> Definition:
        """Any formula may call an activation, and one of its own kind."""
        definition = find_definition(self.definitions, word := node.value)
        if definition and definition.kind in ("activation", self.kind):
            return definition
        if word in self.blocks:
            remedy = f"give it a layer of its own, as in `hidden a = {word}(…)`, and use that layer here"
            raise SpecError(f"`{word}` is a block, which cannot stand inside a formula", node.span, remedy)
        known = [*self._known(self.kind), *FUNCTIONS, *LAYER_FUNCTIONS, *self._known("activation"), *self.blocks]
        raise SpecError(f"`{word}` is not a function that this {self.kind} can use", node.span, suggest(word, known))

    def _start(self, node: Node, local: Mapping[str, Expr], depth: int) -> Node:
        """What a `learn` starts from, with its arithmetic worked out: numbers, a file or a distribution."""
        if node.kind in ("list", "literal", "text"):
            return node
        if node.kind in ("name", "call") and node.value in INIT.words and node.value not in local:
            return replace(node, args=tuple(self._start(arg, local, depth) for arg in node.args))
        if has_size(node) and not any(part.kind == "name" and part.value in local for part in node.walk()):
            return node  # it is worked out once the layers' shapes are known
        start = self._expr(node, local, depth)
        if any(word.startswith("$") for word in start.names()):
            return node  # a definition is being checked, and its parameters have no values yet
        if start.op != "const":
            remedy = "write it like `learn(1)` or `learn(uniform(1, 5))`"
            raise SpecError("`learn` must start from a number", node.span, remedy)
        return Node("literal", start.value)

    def _function(self, node: Node, local: Mapping[str, Expr], depth: int) -> Expr:
        word, (wanted, _) = node.value, FUNCTIONS[node.value]
        count = max(1, len(node.args)) if "…" in wanted else len(wanted.split())
        plain = [arg for arg in node.args if (word, arg.kind, arg.value) != ("learn", "named", "axis")]
        if len(plain) != count or any(arg.kind == "named" for arg in plain):
            raise SpecError(f"`{word}` cannot take these arguments", node.span, f"write `{word}({wanted})`")
        if word == "learn":
            if not self.learn:
                raise SpecError(f"`learn` cannot stand in this {self.kind}", node.span, "use it in a layer's formula")
            return self.learn(replace(node, args=(self._start(node.args[0], local, depth), *node.args[1:])))
        args = [self._expr(arg, local, depth) for arg in plain]
        if word in ("ramp", "decay") and "progress" not in self.names:
            remedy = "schedules belong in training options, rules, temperatures and computed columns"
            raise SpecError(f"`{word}` cannot stand in this {self.kind}", node.span, remedy)
        if word == "row" and self.kind != "column":
            raise SpecError(f"`row()` cannot stand in this {self.kind}", node.span, "use it in a computed column")
        match word, args:
            case "random", []:
                return self._draw()
            case "row", []:
                return name("row()")
            case "mod", [x, m]:
                remainder = call("fmod", x, m)  # exact for any size of x, but with the sign of x
                return remainder + where(where(m < 0.0, remainder > 0.0, remainder < 0.0), m, 0.0)
            case "ramp", [start, end]:
                return start + (end - start) * PROGRESS
            case "decay", [start, end]:
                if (end / start).op == "const" and not 0 < (end / start).value < math.inf:
                    raise SpecError("`decay` cannot reach or cross 0", node.span, "use `ramp`, or a small number")
                return start * (end / start) ** PROGRESS
            case "clip", [x, low, high]:
                return call("min", high, call("max", low, x))  # x goes second, where a NaN comes through
            case "min" | "max", [x]:
                return x if x.op == "const" else call("smallest" if word == "min" else "largest", x)
            case "min" | "max", _:
                return reduce(lambda a, b: call(word, a, b), args)
            case "sum" | "mean", [x] if x.op == "const":
                return x
        return self._operation(word, args)

    def _operation(self, op: str, args: Sequence[Expr]) -> Expr:
        has_shapes = self.kind in ("formula", "activation", "loss")
        return call_keeping_operands(op, args) if has_shapes else call(op, *args)

    def _draw(self) -> Expr:
        """Each is numbered, so that two calls are two draws and not one shared subexpression."""
        self._draws += 1
        return Expr("random", value=self._draws - 1)

    def _inline(self, definition: Definition, node: Node, local: Mapping[str, Expr], depth: int) -> Expr:
        usage = f"it is declared as `{definition.head}`"
        if definition.name in self._calls:
            circle = " -> ".join([*self._calls[self._calls.index(definition.name) :], definition.name])
            raise SpecError(f"`{definition.name}` is defined by itself: {circle}", node.span, "formulas cannot recurse")
        given = bound_arguments(definition.name, definition.parameters, node, usage)
        bound = {word: self._expr(arg, local, depth) for word, arg in given.items()}
        self._calls.append(definition.name)
        self._stores |= definition.stores
        try:
            for word, default in definition.parameters:
                if word not in bound and default:
                    bound[word] = self._expr(default, bound, depth)
            return self._expr(definition.body, bound, depth)
        except SpecError as fault:
            if fault.span and fault.span.file == "<built in>":
                fault.span = node.span
            raise
        finally:
            self._calls.pop()


def definition_faults(definitions: Mapping[str, Definition]) -> list[Error]:
    """The mistakes in declarations, even unused ones. Past a budget, the rest are checked only where they are used."""
    faults: list[Error] = []
    budget = 5 * MAX_NODES
    for definition in definitions.values():
        unknown = {word: name(f"${word}") for word, _ in definition.parameters}
        learn = (lambda node: name("$learn")) if definition.kind == "activation" else None
        inliner = Inliner(
            definition.kind, definitions, NAMES[definition.kind] | unknown, None, learn, (), [definition.name]
        )
        try:
            for node in (definition.body, *(default for _, default in definition.parameters if default)):
                inliner(node)
        except SpecError as fault:
            faults.append(fault)
        if (budget := budget - inliner._work) < 0:
            break
    return faults
