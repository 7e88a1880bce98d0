"""The small random choices that the parts of a network have in common."""

import numpy as np
from oracle.formulas import ACTIVATIONS

OWN_ACTIVATIONS = ["net * sigmoid(net)", "leaky_relu(net, slope=learn(0))", "tanh(net) * exp(learn(0, axis=-1))"]


def chance(draft, probability):
    return draft.random.random() < probability


def some(draft, probability, **options):
    """Each of the options, with that probability."""
    return {name: value for name, value in options.items() if chance(draft, probability)}


def width(draft, least=1, most=1000):
    return draft.random.randint(least, max(least, min(most, draft.spec.widest)))


def activation(draft):
    return draft.random.choice([*ACTIVATIONS, *OWN_ACTIVATIONS, "tanh", "tanh", "relu"])


def numbers(draft):
    """For a block's masks and pairs, which must be the same in each of its uses."""
    return np.random.default_rng(draft.random.getrandbits(32))


def source(draft):
    """Mostly the latest layer, so that networks are deep."""
    return draft.sources[-1] if chance(draft, 0.6) else draft.random.choice(draft.sources)


def hidden(draft, shape, **options):
    """A new layer, which later parts may add links to."""
    size = int(np.prod(shape))
    options = (some(draft, 0.1, bias=None) or some(draft, 0.1, frozen="true")) | options
    options |= some(draft, 0.05, off=[draft.random.randrange(size)])
    options |= some(draft, 0.2 * draft.spec.has_time, start=numbers(draft).normal(size=shape).round(2).tolist())
    name = draft.layer(draft.new_name(), shape, activation(draft), **options)
    draft.targets.append(name)
    return name


def shaped(draft, shape):
    """A new layer of that shape, which is fed by an old one."""
    name = hidden(draft, shape)
    draft.link(source(draft), name)
    return name


def grid(draft, rank):
    """A layer with that many axes, the last of which holds channels: an old one if there is one."""
    fitting = [name for name in draft.sources if len(draft[name].shape) == rank]
    if fitting:
        return fitting[-1]
    lengths = [draft.random.randint(2, 9 if rank == 2 else 5) for _ in range(rank - 1)]
    return shaped(draft, (*lengths, width(draft, most=36 if rank == 2 else 18)))


def selection(draft, name):
    """The layer, or sometimes a part of it."""
    if chance(draft, 0.8):
        return name
    slices = []
    for length in draft[name].shape:
        first = draft.random.randrange(length)
        slices.append(draft.random.choice([":", "::-1", f"{first}:", f":{first + 1}", f"{first % 2}::2"]))
    return f"{name}[{', '.join(slices)}]"


def delay(draft):
    return draft.random.choice([0, 0, 0, 0, 1, 3, [0, 1], [0, 2, 3]]) if draft.spec.has_time else 0


def time_step(draft):
    """A number, or at the top level sometimes the input `gap`."""
    if draft.prefix or chance(draft, 0.6):
        return draft.random.choice([0.1, 0.25, 0.5])
    if "gap" not in draft.full_names:
        draft.layer("gap", (1,), role="input")
        draft.spec.inputs["gap"] = lambda rng, shape: rng.uniform(0.05, 0.5, shape)
    return "gap"
