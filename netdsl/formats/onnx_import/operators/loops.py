"""`Scan` and `Loop`. Over the input's time steps, a body is traced once, and reads its states with a delay."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from netdsl.formats.onnx_import.nodes import Node
from netdsl.formats.onnx_import.operators.products import each_step
from netdsl.formats.onnx_import.tensors import (
    Examples,
    Traced,
    Untraced,
    Value,
    checked_shape,
    constant,
    require,
    within,
)


def is_over_time(node: onnx.NodeProto) -> bool:
    """A `Loop` is, if it picks from something by one of its counters. Any other only repeats its body."""
    if node.op_type != "Loop":
        return node.op_type in ("GRU", "LSTM", "RNN", "Scan")
    bodies = [attribute.g for attribute in node.attribute]
    counters = {each.name for body in bodies for each in body.input}
    return any(it.op_type == "Gather" and counters & {*it.input[1:]} for body in bodies for it in body.node)


def _traced_body(
    node: Node, body: onnx.GraphProto, starts: Sequence[Value], known: dict[str, Value], skipped: tuple[int, int]
) -> list[Value]:
    """The last states, and then every step's outputs. `skipped` counts the body's inputs and outputs before them."""
    draft, pasts = node.draft, {}
    states = [each.name for each in body.input[skipped[0] : skipped[0] + len(starts)]]
    for name, start in zip(states, starts, strict=True):
        if name in known:
            continue
        if constant(start, "first state").ndim == 0:  # a counter, of which each row gets its own
            start = np.full((draft.rows, 1), start)
        require(start.ndim > 1 and len(start) == draft.rows, "has a state whose first axis is not the batch")
        past = draft.add("past", start.shape[1:])
        moments = draft.moments(np.arange(draft.rows), draft.steps).reshape(-1, *[1] * past.units.ndim)
        known[name], pasts[name] = Traced.of(past.units, moments), (past, start)
    values = node.run(body, known)
    results = [values[each.name] for each in body.output[skipped[1] :]]
    for at, name in enumerate(states):
        if name not in pasts:
            results[at] = Untraced()
            continue
        (past, start), state = pasts[name], results[at]
        require(isinstance(state, Traced), "has a state that does not depend on the model's inputs")
        examples = Examples([state, known[name]], state.ndim - 1)
        units = examples.one(state.units).reshape(past.shape)
        if start.any():
            options = {"start": examples.one(start).reshape(past.shape)}
            layer = draft.add("state", past.shape, formula=draft.expression(units), options=options)
        else:
            layer = draft.as_layer(units)
        past.formula = f"{layer.ref}@1"
        results[at] = Traced.of(state.units, state.moments - 1) if starts[at].ndim else Untraced()
    for at, each in enumerate(results[len(states) :], len(states)):
        require(isinstance(each, Traced), "gives something that does not come from the current time step")
        rows, steps = draft.rows_and_steps(each)
        require((steps == draft.steps).all(), "gives something that does not come from the current time step")
        checked_shape([draft.steps, *each.shape])
        results[at] = Traced.of(each.units, draft.moments(rows, np.arange(draft.steps).reshape(-1, *[1] * each.ndim)))
    return results


def scan(node: Node, *inputs: Value) -> list[Value]:
    settings = (f"scan_{side}_{what}" for side in ("input", "output") for what in ("axes", "directions"))
    require(node.opset > 8 and not any(any(node.get(name, [])) for name in settings), "has other axes or directions")
    body, count = node.get("body"), len(inputs) - node.get("num_scan_inputs")
    sequences = zip(body.input[count:], inputs[count:], strict=True)
    return _traced_body(node, body, inputs[:count], {it.name: each_step(node.draft, x) for it, x in sequences}, (0, 0))


def loop(node: Node, turns: Value, is_going: Value, *starts: Value) -> list[Value]:
    if is_over_time(node.proto):
        return _loop_over_time(node, turns, is_going, *starts)
    body, carried = node.get("body"), [np.array(True) if is_going is None else is_going, *starts]
    count = constant(turns, "number of turns").item()
    require(len(body.output) == len(carried), "gives an output at each turn")
    within(count * (1 + len(body.node)) <= 5_000, "would take over 5,000 nodes")
    for turn in range(count):
        require(constant(carried[0], "number of turns"), "stops early")
        values = node.run(body, dict(zip((each.name for each in body.input), [np.array(turn), *carried], strict=True)))
        carried = [values[each.name] for each in body.output]
    return carried[1:]


def _loop_over_time(node: Node, turns: Value, is_going: Value, *starts: Value) -> list[Value]:
    """The part of the body that counts is run for every turn, to show that the loop goes once through the steps."""
    body, steps, refusal = node.get("body"), node.draft.steps, "does not take one turn for each time step"
    within(steps <= 10_000, "takes over 10,000 turns")
    turn, going, *states = (each.name for each in body.input)
    following = dict(zip([going, *states], (each.name for each in body.output), strict=False))
    first = dict(zip([going, *states], [np.array(True) if is_going is None else is_going, *starts], strict=True))
    counters = {name: value for name, value in first.items() if constant(value, "first state").ndim == 0}
    history: list[dict[str, Value]] = []
    while len(history) != node.setting("count", turns) and (is_going is None or counters[going]):
        require(len(history) < steps, refusal)
        history.append(counters | {turn: np.array(len(history))})
        values = node.run(body, dict.fromkeys(states, Untraced()) | history[-1], scalars_only=True)
        counters = {name: constant(values[following[name]], "number of turns") for name in counters}
    require(len(history) == steps, refusal)
    known: dict[str, Value] = {name: first[name] for name in states if following[name] == name}
    for name in history[0].keys() - known.keys():
        known[name] = Untraced(is_step=all(each[name] == at for at, each in enumerate(history)))
    return _traced_body(node, body, starts, known, (2, 1))


OPERATORS: dict[str, Callable[..., Any]] = {"Loop": loop, "Scan": scan}
