"""The parts from which a method builds the program of one epoch."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from typing import Any

from netdsl.backends import Kernel
from netdsl.data import Examples
from netdsl.formula import Expr, call, const, equal, substitute
from netdsl.graph.wiring import Tensor
from netdsl.ir import HALT, Block, Buffer, axis, copy, loop, put
from netdsl.plan import ExampleBuffers, Weights
from netdsl.plan.feeding import Noise
from netdsl.plan.passes import Learning, Measure
from netdsl.runtime import Dataset
from netdsl.training.constraints import Constraints
from netdsl.training.folds import Folds
from netdsl.training.noise import InputNoise
from netdsl.training.task import Task

Step = Callable[[Tensor, tuple[Expr, ...], Expr], Block]  # from a tensor, an element's index and its mean gradient


class Job:
    """A method takes a job and gives the statements of one epoch, which must leave that epoch's loss in `loss`.

    It reads its options through `number`, so that one compiled program serves every value of them. It keeps what it
    must remember, such as momentum, in buffers from `state` or `local`.
    """

    def __init__(self, task: Task) -> None:
        self.task, self.machine, self.options = task, task.machine, task.options
        self.tensors = task.tensors
        self.weights = Weights(task.machine.wiring, fixed={*task.machine.wiring.tensors} - {*self.tensors})
        self.states: dict[str, Buffer] = {}  # from `state`
        self.trial_buffers: dict[str, Buffer] = {}  # from `local`
        self.choices: dict[str, Buffer] = {}  # for each option that lists values to try, the current trial's
        self.settings: dict[str, Buffer] = {}  # for each option that gives one number
        self.is_reusable = True  # the program serves any examples that have the same outline
        self._take_examples()
        self.notes: list[Callable[[Kernel], str]] = []  # each gives a sentence for the history
        self.forcing = self.options.get("feedback") == "target"
        self.follows_rate = False  # whether each epoch's steps are in proportion to the option `rate`
        self.passes = 3  # a guess at an epoch's work, in forward passes
        self.constraints = Constraints(self.weights, self.tensors)
        self.preamble: Block = [*self.constraints.preamble]  # runs before each epoch
        self.loss, self.progress = Buffer("loss")[()], Buffer("progress")[()]
        self.done = self.local("done", integer=True)[()]  # the epochs of this run so far
        self.finished = self.local("finished", integer=True)[()]  # a method sets it when more epochs cannot help
        self.ending = "More epochs could not lower the loss"  # what the user is told once `finished` is set
        self.backoff = Buffer("backoff", initial=1.0)
        self.seed = Buffer("seed", integer=True)
        self.epoch = self.state("epoch", integer=True)[()]  # counted over all fits, so that random draws go on
        self.draw = call("mix", call("mix", self.seed[()], 0), self.epoch)  # the key of this epoch's random numbers
        self.order = Buffer("order", (0,), integer=True, external=True)
        self._numbers: dict[str, Expr] = {}
        self._served: dict[str, tuple[Hashable, ExampleBuffers] | None] = {}

    def _take_examples(self) -> None:
        self.datasets: list[Dataset] = []
        self.folds = Folds(self.task) if self.options.get("cross_validate") else None

    def put_down(self) -> None:
        """Let go of the task's examples and callbacks, and remember only the outline of what the program reads."""
        used = {part: vars(self).pop(part) for part in ("data", "validation") if part in vars(self)}
        self._served = {part: data and (data.outline, data.source) for part, data in used.items()}
        del self.task, self.machine, self.options, self.datasets, self.folds  # a cycle would keep the machine alive

    def take_up(self, task: Task) -> bool:
        """Go on with a task that has the same options, if the program serves its examples."""
        self.task, self.machine, self.options = task, task.machine, task.options
        self._take_examples()
        for part, served in self._served.items():
            data = getattr(self, part)
            if (data and data.outline) != (served and served[0]):
                return False
            if served:
                data.source = served[1]
        return True

    @property
    def examples(self) -> Examples:
        """For a program that is planned from their values, and so cannot be kept for other examples."""
        self.is_reusable = False
        return self.data.examples

    @cached_property
    def data(self) -> Dataset:
        examples = self.task.require_examples()
        return self._dataset(self.folds.examples if self.folds else examples)

    @cached_property
    def validation(self) -> Dataset | None:
        examples = self.folds.examples if self.folds else self.task.validation
        if examples is None or not len(examples) or examples.targets is None:
            return None
        return data if (data := self._dataset(examples)).scored else None

    def _dataset(self, examples: Examples) -> Dataset:
        """With folds, the program must serve any part of the rows."""
        self.datasets.append(Dataset(self.machine.wiring, examples, divisible=bool(self.folds)))
        return self.datasets[-1]

    @property
    def scored(self) -> Dataset:
        """The examples, which must have targets."""
        self.task.require_examples(targets=True)
        return self.data

    @property
    def noise(self) -> Noise | None:
        return InputNoise(self.task, self.examples, self.draw) if self.options.get("noise") else None

    @property
    def is_steady(self) -> bool:
        """Whether the same weights have the same loss in every epoch."""
        scheduled = isinstance(self.options.get("weight_decay"), Expr)
        return not (scheduled or self.options.get("noise") or self.machine.is_random_in_training)

    @property
    def is_stale(self) -> Expr:
        """Whether a loss measured before this epoch may be wrong now. Between fits, anything may have changed."""
        return equal(self.done, 0) if self.is_steady else const(1.0)

    def number(self, name: str, default: float = 0.0) -> Expr:
        """An option's value in this epoch. Zero is a constant, so that what it multiplies is never computed."""
        if name not in self._numbers:
            self.follows_rate |= name == "rate"
            value = self.options.get(name, default)
            if isinstance(value, Expr):
                value = substitute(value, {"progress": self.progress})
            elif isinstance(value, list):  # each run has one of them
                value = self.choices.setdefault(name, Buffer(name))[()]
            elif value:
                value = self.settings.setdefault(name, Buffer(name, initial=float(value)))[()]
            self._numbers[name] = Buffer(f"{name}.now")[()] if isinstance(value, Expr) else const(0.0)
            if isinstance(value, Expr):
                self.preamble.append(put(self._numbers[name], value * (self.backoff[()] if name == "rate" else 1.0)))
        return self._numbers[name]

    def state(self, name: str, like: Tensor | tuple[int, ...] = (), initial: Any = 0, integer: bool = False) -> Buffer:
        """A buffer that lasts from one fit to the next, and through model files. A restart sets it back."""
        key = f"{self.task.method}/{name}" + (f"/{like.key}" if isinstance(like, Tensor) else "")
        if key not in self.states:
            if isinstance(like, Tensor):
                self.states[key] = self.weights[like].like(key, initial=initial)
            else:
                self.states[key] = Buffer(key, like, integer, initial)
        return self.states[key]

    def local(self, name: str, shape: tuple[int, ...] = (), initial: Any = 0, integer: bool = False) -> Buffer:
        """A buffer that lasts from one epoch to the next, and through a checkpoint, but ends with the run."""
        return self.trial_buffers.setdefault(name, Buffer(name, shape, integer, initial))

    def measure(self, data: Dataset) -> Measure:
        return Measure(self.machine, self.weights, data, self.draw)

    def require_full_batch(self) -> None:
        if (batch := self.options.get("batch", "all")) != "all" and batch < self.data.count:
            raise self.task.fault(
                f"`{self.task.method}` takes all of the examples at once, so `batch={batch}` does not apply",
                "leave it out, or train with `sgd` or `adam`",
            )

    def descend(
        self, step: Step, before: Block | None = None, full: bool = False, multiple: Expr | None = None
    ) -> Block:
        """An epoch of steps down the gradient, in which weights with a rule follow that instead.

        `before` runs once for each batch. `full` is for methods that take one step an epoch. A method whose step
        is just a `multiple` of the gradient says so, since it then need not visit weights that have no gradient.
        """
        by_rule = [tensor for tensor in self.tensors if tensor.rule is not None]
        by_gradient = [tensor for tensor in self.tensors if tensor.rule is None]
        self.tensors = by_gradient + by_rule
        learning = self.learning(by_gradient, by_rule, full)
        clipping, factor = self.clipping(learning, by_gradient)

        def move(tensor: Tensor) -> Block:
            buffer = self.weights[tensor]
            at = buffer.axes()
            weight, mean = buffer[at], learning.mean(tensor, at)
            if tensor.rule is not None:
                return [put(weight, weight + mean * tensor.rate), *self.constraints.enforce(tensor, at)]
            decay = self.number("weight_decay") if tensor in self.weights.of_links else 0.0
            gradient = factor * mean + decay * weight
            if tensor.is_constrained:
                gradient = self.constraints.limits(tensor, at).projected(weight, gradient)
            return step(tensor, at, gradient) + self.constraints.enforce(tensor, at)

        shuffled = self.options.get("shuffle", True) and learning.batch < self.data.count
        multiples = None
        if multiple is not None and self.number("weight_decay").is_const(0):
            multiples = {tensor: multiple * tensor.rate for tensor in by_gradient if not tensor.is_constrained}
        epoch = learning.epoch(move, self.loss, before, self.order if shuffled else None, HALT, clipping, multiples)
        return self._averaged((self.shuffle() if shuffled else []) + epoch, by_gradient)

    def clipping(self, learning: Learning, tensors: Collection[Tensor]) -> tuple[Block, Expr]:
        """The statements and the factor that `clip` asks for. As in PyTorch, weight decay is added afterwards."""
        return learning.clipping(tensors, self.number("clip")) if "clip" in self.options else ([], const(1.0))

    def _averaged(self, epoch: Block, tensors: Collection[Tensor]) -> Block:
        """Between epochs the weights hold the running average, and `lead` is how far the descent is ahead of it."""
        if not self.options.get("average"):
            return epoch
        past = call("min", self.number("average"), self.epoch / (self.epoch + 3.0))  # early weights are soon forgotten
        before: Block = []
        after: Block = []
        for tensor in tensors:
            weights, lead = self.weights[tensor], self.state("lead", tensor)
            mean, at = weights.like("mean", scratch=True), weights.axes()
            before += [copy(mean, weights), put(weights[at], weights[at] + lead[at])]
            after += [put(lead[at], past * (weights[at] - mean[at])), put(weights[at], weights[at] - lead[at])]
            after += self.constraints.enforce(tensor, at)  # rounding may have crossed a limit
        return before + epoch + after

    def learning(
        self, by_gradient: Collection[Tensor], by_rule: Collection[Tensor] = (), full: bool = False
    ) -> Learning:
        self.task.require_formula_loss()
        data = self.scored if by_gradient else self.data
        batch = self.options.get("batch", "all")
        return Learning(
            self.machine,
            self.weights,
            data,
            by_gradient,
            by_rule,
            batch=None if full else data.count if batch == "all" else batch,
            options=self.options,
            names={"progress": self.progress, "radius": self.number("radius")},
            draw=self.draw,
            noise=self.noise,
        )

    def shuffle(self) -> Block:
        """Fill `order` by the inside-out form of the Fisher-Yates shuffle, which needs no earlier order."""
        place, other = axis(1024, self.data.source.count[()]), Buffer("other", integer=True, scratch=True)[()]
        pick = put(other, call("below", call("mix", call("mix", self.draw, 1), place), place + 1))
        return loop(place, [pick, put(self.order[place], self.order[other]), put(self.order[other], place)])
