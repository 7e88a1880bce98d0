"""The steps that are to run on a topology, in order."""

from __future__ import annotations

from dataclasses import dataclass, field

from netdsl.errors import Error, SpecError
from netdsl.graph import edits
from netdsl.graph.resolve import Resolver
from netdsl.graph.steps import Expect, Set, Step, Train
from netdsl.graph.topology import Topology


@dataclass
class Script:
    steps: list[Step] = field(default_factory=list)
    pending: bool = False  # a `train` or an `expect` has yet to run, so a `set` must wait its turn

    def add(self, step: Step, topology: Topology) -> None:
        """Append a step. A `set` that has nothing to wait for changes the topology at once instead."""
        if isinstance(step, Set) and not self.pending:
            edits.apply(topology, step)
        else:
            self.steps.append(step)
            self.pending |= isinstance(step, Train | Expect)

    def mistakes(self, topology: Topology) -> list[Error]:
        """The mistakes in the topology as it stands, and as it will stand after each `set`."""
        faults = Resolver(topology, topology.seed).mistakes()
        later = topology.copy()
        for step in self.steps:
            if isinstance(step, Set) and not faults:
                try:
                    edits.apply(later, step)
                    faults += Resolver(later, later.seed).mistakes()
                except SpecError as fault:
                    faults.append(fault)
        return faults
