"""The loss of a batch, its gradient, and the textbook's steps down it."""

import numpy as np

from oracle.formulas import where
from oracle.network import Run, flat, padded
from oracle.values import Value, gradients, total

LOSSES = {
    "sse": "(post - target)^2 / 2",
    "mse": "(post - target)^2 / size(post)",
    "mae": "abs(post - target) / size(post)",
    "huber": "where(abs(post - target) < 1, (post - target)^2 / 2, abs(post - target) - 0.5)",
    "cross_entropy": "-target * log(post)",
}


def trainable(network, arrays):
    """One flat vector from an array for each of the network's `Weights`."""
    return np.hstack(
        [[], *(np.broadcast_to(a, w.learns.shape)[w.learns] for w, a in zip(network.weights, arrays, strict=True))]
    )


def parameters(network):
    return trainable(network, [weights.values for weights in network.weights])


def set_parameters(network, vector):
    ends = np.cumsum([weights.learns.sum() for weights in network.weights])
    for weights, part in zip(network.weights, np.split(vector, ends), strict=False):
        weights.values[weights.learns] = part


def examples(Y):
    """How many steps have a target."""
    return (~np.isnan(np.vstack(Y))).any(axis=1).sum()


def loss_and_gradient(network, X, Y):
    run, loss = Run(network, X, is_training=True), 0
    for now, targets in zip(run.moments, padded(Y), strict=True):
        row = sum(total(penalty(now)) for penalty in network.penalties)
        for name, target in network.split("output", targets).items():
            errors = network.layers[name].loss(now, post=flat(now.read(name)), target=Value(np.nan_to_num(target)))
            row += total(where(Value(~np.isnan(target)), errors, 0))
        loss += row * Value((now.step < run.lengths) / examples(Y))
    slopes = gradients(loss, run.variables.values())
    return loss.data.sum(), trainable(network, [slope[0] for slope in slopes])


def jacobian(network, X):
    """For each sequence, the slopes of the first output unit at its last step, as [step, input]."""
    run, name = Run(network, X), network.named("output")[0]
    last = sum(Value(1.0 * (run.lengths - 1 == now.step)) * now.read(name).take(0) for now in run.moments)
    slopes = np.array(gradients(last, run.inputs))
    return [slopes[:length, row] for row, length in enumerate(run.lengths)]


def sgd(momentum):
    """A generator that is sent each gradient, and answers with the step for a rate of 1."""
    step = 0
    while True:
        step = momentum * step - (yield step)


def adam(momentum):
    mean, square, step = 0, 0, None
    for count in range(1, 10**9):
        gradient = yield step
        mean, square = momentum * mean + (1 - momentum) * gradient, 0.999 * square + 0.001 * gradient**2
        step = -mean / (1 - momentum**count) / (np.sqrt(square / (1 - 0.999**count)) + 1e-8)


def fit(network, X, Y, method, epochs, batch, rate, momentum, weight_decay=0, clip=np.inf):
    """Train in place on the sequences in their order, and return the loss of each epoch."""
    described = [(each.rate, each.decays, *each.bounds) for each in network.weights]
    rates, decays, low, high = (trainable(network, column) for column in zip(*described, strict=True))
    optimiser, losses = {"sgd": sgd, "adam": adam}[method](momentum), np.zeros(epochs)
    next(optimiser)
    for epoch in range(epochs):
        for first in range(0, len(X), batch):
            inputs, targets, weights = X[first : first + batch], Y[first : first + batch], parameters(network)
            loss, gradient = loss_and_gradient(network, inputs, targets)
            losses[epoch] += loss * examples(targets) / examples(Y)
            gradient = gradient / max(1, np.linalg.norm(gradient) / clip) + weight_decay * decays * weights
            gradient[(weights <= low) & (gradient > 0) | (weights >= high) & (gradient < 0)] = 0
            set_parameters(network, np.clip(weights + rate * rates * optimiser.send(gradient), low, high))
    return losses
