"""The program that finds the two best units of a competitive layer for each row."""

from __future__ import annotations

import math

from netdsl.formula import call, leaf, where
from netdsl.graph.wiring import Layer
from netdsl.ir import HALT, Block, Buffer, put
from netdsl.plan.arrays import Arrays
from netdsl.plan.fields import Field
from netdsl.plan.passes import Measure


def ranked(measure: Measure, layer: Layer, results: Buffer, rows: int) -> Block:
    """Each row of `results` gets the winner, the runner-up and the winner's net input. It needs one spare row."""
    body = Block()
    forward, feed, contest = measure.forward, measure.feed, str(layer.traits.contest)
    arrays, net = Arrays(forward.frame, body, layer), leaf(forward.nets[layer.name])
    unit, lost = leaf(Field.of(layer.shape, lambda position: position)), math.inf * (1 if contest == "nearest" else -1)
    first = arrays.elementwise(call(contest, net))
    second = arrays.elementwise(call(contest, where(first, lost, net)))
    spare = Buffer("spare_row", integer=True, initial=rows)[()]  # for what a last tile holds past the end
    for column, terms in enumerate((first * unit, second * unit, where(first, net, 0.0))):
        total = arrays.elementwise(call("sum", terms))
        body.append(put(results[where(feed.present, feed.row, spare), column], arrays.at(total, arrays.grid(total))))
    return measure.over_all(body, HALT)
