"""`netdsl inspect`: a network at each stage on its way to machine code."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import networkx as nx

from netdsl import backends
from netdsl.cli import common, terminal
from netdsl.errors import Error
from netdsl.formula import Expr
from netdsl.graph.declarations import write_delay, write_shape
from netdsl.graph.steps import Train
from netdsl.graph.wiring import Link, Read, Wiring
from netdsl.ir import Block, Program
from netdsl.ir.listing import Listing
from netdsl.plan import Backward, Forward, Loss, Weights, require_differentiable
from netdsl.plan.schedule import Stage, phases
from netdsl.runtime import Machine
from netdsl.syntax.writer import write_name

STAGES = ("statements", "graph", "forward", "backward", "llvm")
ROWS, STEPS = 4, 5  # the programs shown take this many at once; those that run are sized for their data


def configure(parser: ArgumentParser) -> None:
    common.add_net(parser)
    parser.add_argument("--stage", choices=STAGES, required=True, help="they follow one another in this order")


def run(args: Namespace) -> None:
    if args.stage == "statements":
        lines = common.open_stored(args).network.to_spec(arrays={}).splitlines()
    elif args.stage == "graph":
        lines = list(_graph(_machine(args).wiring))
    else:
        programs = _Programs(_machine(args))
        lines = list({"forward": programs.forward, "backward": programs.backward, "llvm": programs.llvm}[args.stage]())
    if args.json:
        terminal.show_json({"stage": args.stage, "lines": lines})
    else:
        terminal.show("\n".join(lines))


def _machine(args: Namespace) -> Machine:
    """The network with its sizes filled in, from its data if need be. Nothing is trained or compiled."""
    args.seed, args.precision, args.engine = None, None, "numpy"
    state = common.open_model(args).state
    if state.is_built or not state.has_data:
        return state.machine
    return Machine(state.prepared().network, state.seed, state.precision, args.engine)


def _graph(wiring: Wiring) -> Iterator[str]:
    graph: nx.MultiDiGraph = wiring.graph
    nodes = [["node", "role", "shape", "activation"]]
    for name, layer in graph.nodes(data="layer"):
        activation = layer.activation or "a formula" * bool(layer.formula)
        nodes.append([write_name(name), layer.role, write_shape(layer.shape), activation])
    edges = [["edge", "pattern", "delay", "weights"]]
    for source, target, edge in graph.edges(data=True):
        pattern, weights = _pattern_and_weights(edge["via"])
        delay = write_delay(list(edge["delays"]) if edge["delays"][1:] else edge["delays"][0])
        edges.append([f"{write_name(source)} -> {write_name(target)}", pattern, delay, weights])
    yield from (*terminal.table(nodes).splitlines(), "", *terminal.table(edges).splitlines(), "", "order")
    for number, phase in enumerate(phases(wiring), 1):
        stages = "; then ".join(map(_stage, phase.stages))
        yield f"{number}. {'in a loop over time: ' * (phase.stepwise and wiring.memory > 0)}{stages}"


def _pattern_and_weights(via: Link | Read) -> tuple[str, str]:
    if isinstance(via, Read):
        return "read by the formula" + ", reversed" * via.is_reversed, ""
    pattern = re.sub("(?<!^)(?=[A-Z])", "_", type(via.pattern).__name__).lower()
    return pattern, f"{via.tensor.key} {write_shape(via.tensor.shape)}" if via.tensor else ""


def _stage(stage: Stage) -> str:
    manner = ", until settled" if stage.settle else ", a unit at a time" if stage.by_unit else ""
    return ", ".join(map(write_name, stage.layers)) + manner


class _Programs:
    """The listings of a network's array programs."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.weights = machine, Weights(machine.wiring)
        self.steps = STEPS if machine.wiring.memory else 1
        self.examples = f"{ROWS} sequences of {STEPS} steps" if self.steps > 1 else f"{ROWS} rows"

    def _planned(self, taped: bool = False) -> tuple[Forward, Listing]:
        forward = self.machine.forward(self.weights, ROWS, self.steps, taped=taped)
        return forward, Listing({forward.r: "row", forward.t: "t"})

    def forward(self) -> Iterator[str]:
        forward, listing = self._planned()
        yield from _buffers(listing, forward.rest + forward.body)
        yield from _section("Before a sequence, each delayed layer's past is its starting value", listing, forward.rest)
        yield from _section(f"The forward pass, for {self.examples}", listing, forward.body)

    def backward(self) -> Iterator[str]:
        wiring = self.machine.wiring
        tensors = [tensor for tensor in wiring.tensors if not tensor.frozen and tensor.rule is None]
        if not tensors:
            remedy = "see `--stage forward`, or `netdsl explain` for a step of a local rule"
            raise Error("there is no backward pass, since no weight learns by a gradient", help=remedy)
        require_differentiable(wiring, tensors)
        forward, listing = self._planned(taped=True)
        stated = [step.options.get("loss") for step in self.machine.structure.steps if isinstance(step, Train)]
        loss = Loss(forward, next((each for each in stated if isinstance(each, Expr)), None))
        wanted = [self.weights[tensor] for tensor in tensors]
        backward = Backward(forward.body + loss.body, dict.fromkeys(loss.totals, 1.0), wanted)
        sums = [statement for buffer in wanted for statement in backward.sums(buffer)]
        listing.declarations(
            forward.rest + forward.body
        )  # so that buffers of one name are numbered as in the forward pass
        yield from _buffers(listing, loss.body + backward.body + sums)
        yield from _section(f"The loss, for {self.examples}", listing, loss.body)
        yield from _section("Back through the layers. `d.` marks the gradient of the loss", listing, backward.body)
        yield from _section("The gradients of the weights", listing, sums)

    def llvm(self) -> Iterator[str]:
        if not backends.can_compile():
            raise Error("machine code cannot be made here", help="`--stage forward` shows what the NumPy engine runs")
        from netdsl.backends.native import codegen, target

        forward, listing = self._planned()
        for layer in forward.wiring.outputs:
            forward.values[layer.name].scratch = False  # or nothing would read the answers, and all would be pruned
        program, host = Program(forward.rest + forward.body), target.host()
        listing.declarations(forward.rest + forward.body)
        module = codegen.Generator(program, self.machine.dtype.itemsize, host, listing.lines).module()
        yield f"; The forward pass for {self.examples}, on `{host.cpu}`, before LLVM optimises it."
        yield "; The entry point is @run. Each buffer lies at an offset in bytes from %memory:"
        for buffer, place in zip(program.buffers, module.places, strict=True):
            yield f"; {place.offset:>8}  {listing.declaration(buffer)}"
        for line in sorted(module.text.splitlines(), key=lambda line: line.startswith("!")):  # metadata goes last
            is_instruction = line.startswith(("%", "br ", "call ", "store ", "ret ", ";"))
            yield from [""] * line.startswith(("define", "target"))
            yield "  " * is_instruction + line


def _buffers(listing: Listing, block: Block) -> Iterator[str]:
    yield "# Buffers, without their dimensions of size 1"
    yield from listing.declarations(block)


def _section(title: str, listing: Listing, block: Block) -> Iterator[str]:
    if block:
        yield from ("", f"# {title}", *listing.lines(block))
