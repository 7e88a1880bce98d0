"""Random uses of the library's blocks, with every option of a use."""

from functools import partial

from random_specs import choices, library, links
from random_specs.choices import chance, some, width


def use(draft, block, body, source, more="", seed=0, may_repeat=True, may_reverse=True):
    """Returns the name of the result, and the statements of the body."""
    options = some(draft, 0.06, frozen="true")
    if may_repeat and chance(draft, 0.2):
        options |= {"repeat": draft.random.choice([2, 2, 3])}
    if may_reverse and draft.spec.has_time and chance(draft, 0.2):
        options |= {"reverse": "true"}
        draft.targets.clear()  # a link back into one would put `reversed` on a cycle
    name = draft.new_name()
    lines = draft.use(name, block, body, source if chance(draft, 0.85) else f"tanh({source})", more, seed, **options)
    if chance(draft, 0.1):
        twin = draft.new_name()
        draft.use(twin, block, body, f"sin({source})", more, seed, tie=name, **options)
        name = draft.layer(draft.new_name(), None, formula=f"{name} - 0.5 * {twin}")
    return name, lines


def from_library(draft, block, source, **arguments):
    more = "".join(f", {name}={value}" for name, value in arguments.items())
    body = partial(block, **arguments)
    return use(draft, block.__name__, body, source, more, may_reverse=arguments.get("dt") != "gap")[0]


def recurrent(draft):
    return from_library(
        draft, draft.random.choice([library.lstm, library.gru]), choices.source(draft), size=width(draft)
    )


def reservoir(draft):
    return from_library(draft, library.reservoir, choices.source(draft), size=width(draft), leak=0.3, density=1)


def continuous(draft):
    source, size, dt, pick = choices.source(draft), width(draft), choices.time_step(draft), draft.random.choice
    if chance(draft, 0.25):
        return from_library(draft, library.cfc, source, size=size, dt=dt, backbone=width(draft))
    method = {"dt": dt, "steps": pick([1, 2, 3]), "by": pick(["euler", "exponential", "rk4"])}
    return from_library(draft, pick([library.ctrnn, library.ltc]), source, size=size, tau=pick([1, 2.5]), **method)


def spiking(draft):
    """A population, often with sparse synapses among its own units."""
    pick = draft.random.choice
    arguments = {"size": width(draft, 3), "tau": pick([1, 3]), "tau_synapse": pick([0.5, 4]), "slope": pick([2, 4])}
    arguments |= {
        "threshold": pick([0.3, 1]),
        "refractory": pick([0, 0, 1, 2]),
        "delay": pick([0, 1]),
        "dt": pick([0.5, 1]),
    }
    name = from_library(draft, library.lif, choices.source(draft), **arguments)
    if draft.full_names[name] == f"{draft.prefix}{name}.spike":  # it is not repeated, reversed or tied
        pick([links.masked, links.sparse, links.edge_list])(draft, name, f"{name}.drive", pick([1, 2]), density=0.07)
    return name


def feedforward(draft):
    squash = draft.random.choice(["relu", "tanh"])
    return draft.random.choice(
        [
            lambda: from_library(draft, library.residual, choices.source(draft), size=width(draft), activation=squash),
            lambda: from_library(draft, library.members, choices.grid(draft, 2), size=width(draft), activation=squash),
            lambda: from_library(draft, library.layer_norm, choices.source(draft), epsilon=0.01),
            lambda: from_library(draft, library.soft_clip, choices.source(draft), limit=2),
        ]
    )()


def attending(draft):
    source = choices.grid(draft, 2)
    heads = draft.random.choice([count for count in (1, 2, 3, 4) if draft[source].shape[1] % count == 0])
    arguments = {"heads": heads, "causal": draft.random.choice(["true", "false"])}
    if chance(draft, 0.6):
        return from_library(draft, library.attention, source, **arguments)
    squash = draft.random.choice(["relu", "tanh"])
    return from_library(draft, library.transformer, source, size=width(draft), activation=squash, **arguments)
