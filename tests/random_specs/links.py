"""Random links of each pattern. A function that makes a layer returns its name."""

import numpy as np
from oracle import patterns
from oracle.formulas import maximum, mean
from oracle.network import Weights
from oracle.values import Value

from random_specs import choices
from random_specs.choices import chance, hidden, some, width


def learning(draft):
    return some(draft, 0.06, frozen="true") or some(draft, 0.08, rate=0.5, keep_sign="true")


def any_link(draft, source, target, delay=0, **options):
    """A link of some pattern that suits any two layers."""
    draft.random.choice([full, full, full, masked, sparse, edge_list])(draft, source, target, delay, **options)


def full(draft, source, target, delay=0, **options):
    source, target = choices.selection(draft, source), choices.selection(draft, target)
    if draft.units(source).size == draft.units(target).size and chance(draft, 0.4):
        options |= {"pattern": patterns.pairs(draft.units(source), draft.units(target)), "written": "one_to_one"}
    draft.link(source, target, delay=delay, **learning(draft), **options)


def random_mask(draft, source, target, density=None):
    """As [to, from], with at least one pair, and sometimes with a hub that reads every source."""
    numbers = choices.numbers(draft)
    mask = numbers.random((draft[target].size, draft[source].size)) < (density or numbers.choice([0.03, 0.08, 0.4]))
    mask[numbers.integers(len(mask)), slice(None) if chance(draft, 0.2) else 0] = True
    return mask


def random_pairs(draft, source, target, density=None):
    """Source units and target units, in no order."""
    targets, sources = (
        choices.numbers(draft).permutation(np.argwhere(random_mask(draft, source, target, density)))[:600].T
    )
    return sources, targets


def masked(draft, source, target, delay=0, density=None, **options):
    draft.link(
        source, target, delay=delay, mask=random_mask(draft, source, target, density), **learning(draft), **options
    )


def own_delays(draft, count, options):
    """For each pair, in half of the links that may have them."""
    is_wanted = draft.spec.has_time and "kind" not in options and chance(draft, 0.5)
    return choices.numbers(draft).integers(3 if is_wanted else 1, size=count)


def sparse(draft, source, target, delay=0, density=None, **options):
    sources, targets = random_pairs(draft, source, target, density)
    ends, delays = f"{sources.tolist()}, {targets.tolist()}", own_delays(draft, len(sources), options)
    pattern = patterns.pairs(sources, targets, delays)
    if delays.any():
        written, delay = f"sparse({ends}, delay={delays.tolist()})", int(np.max(delay))
    elif chance(draft, 0.3):
        gains, factors = np.arange(len(sources)) % 3, choices.numbers(draft).normal(size=len(sources)).round(2)
        pattern = patterns.connections(targets, sources, gains, factor=factors), (gains.max() + 1,)
        written, delay = f"sparse({ends}, weight={factors.tolist()}, tie_by={gains.tolist()})", int(np.max(delay))
    else:
        written = f"{draft.random.choice(['pairs', 'sparse'])}({ends})"
    draft.link(source, target, pattern, written, delay=delay, **learning(draft), **options)


def edge_list(draft, source, target, delay=0, density=None, gain=1, arrow="->", **options):
    """Some rows are left out by `where`, and some pairs are given in two rows, which add."""
    if draft.prefix:  # every use of the block would have the same weights, which could not be told apart
        return sparse(draft, source, target, delay, density, gain=gain, **options)
    sources, targets = random_pairs(draft, source, target, density)
    if arrow == "<->":
        sources, targets = np.array(
            sorted({(0, 1), *((a, b) for a, b in zip(sources, targets, strict=True) if a < b)})
        ).T
    delay, delays = int(np.max(delay)), own_delays(draft, len(sources), options)
    connections, shape = patterns.pairs(sources, targets, delay + delays)
    weights, _ = draft.draw(
        f"#{draft.link_count}", shape, gain * (len(set(targets)) / len(targets)) ** 0.5, decays=True
    )
    rows = []
    for a, b, weight, lag in zip(sources, targets, weights.values, delays, strict=True):
        parts = [weight] if chance(draft, 0.8) else [weight / 4, 3 * weight / 4]
        rows += [f"{b},{a},{part / 2},{lag},kept" for part in parts] + [f"{b},{a},9,0,other"] * chance(draft, 0.1)
    draft.random.shuffle(rows)
    file = draft.spec.file("csv", "\n".join(["post,pre,strength,lag,kind", *rows]))
    written = f'edges({file}, weight=2 * strength, where=kind == "kept"{", delay=lag" * bool(delays.any())})'
    return draft.connect(source, target, connections, weights, written, arrow, delay=delay or None, **options)


def dense(draft):
    name = hidden(draft, (width(draft),))
    for source in dict.fromkeys(choices.source(draft) for _ in range(2)):
        any_link(draft, source, name, choices.delay(draft))
    return name


def distance(draft):
    name = draft.layer(draft.new_name(), (width(draft),), "exp(-net / 20)", bias=None)
    draft.random.choice([full, masked])(draft, choices.source(draft), name, kind="distance")
    return name


def tied(draft):
    """Into a code and back out through the same weights, as in an autoencoder."""
    source, code = choices.source(draft), hidden(draft, (width(draft),))
    link = draft.link(source, code, name=f"into_{code}")
    name = hidden(draft, draft[source].shape)
    draft.connect(code, name, link.connections.transposed(), link.weights, tie=f"into_{code}", transposed="true")
    return name


def window(draft):
    source = choices.grid(draft, draft.random.choice([2, 3]))
    lengths, pick = draft[source].shape[:-1], draft.random.choice
    field = [draft.random.randint(1, min(4, length)) for length in lengths]
    stride = [pick([1, 1, 2, 3]) for _ in lengths]
    dilation = [pick([1, 2]) if 2 * size <= length + 1 else 1 for size, length in zip(field, lengths, strict=True)]
    pad, shared = pick([0, 0, 1, "same", "same"]), chance(draft, 0.85)
    places = list(patterns.slide(lengths, field, stride, pad, dilation))
    if any(np.all((axis < 0) | (axis >= length)) for axis, length in zip(places, lengths, strict=True)):
        return window(draft)  # it would see only padding
    shape = (*map(len, places), width(draft, most=36 if len(lengths) == 1 else 18))
    name = hidden(draft, shape, bias=shape[-1:] if shared else shape)
    pattern = patterns.window(draft.units(source), draft.units(name), places, shared)
    written = f"window({str(field)[1:-1]}, {stride=}, pad={pad}, {dilation=}, shared={str(shared).lower()})"
    draft.link(source, name, pattern, written, delay=choices.delay(draft), **learning(draft))
    return name


def pool(draft):
    source = choices.grid(draft, draft.random.choice([2, 3]))
    *lengths, channels = draft[source].shape
    field = [draft.random.randint(1, min(3, length)) for length in lengths]
    stride, by = [draft.random.randint(1, size) for size in field], draft.random.choice(["mean", "max"])
    fields = patterns.pool_fields(draft.units(source), list(patterns.slide(lengths, field, stride, 0, [1, 1])))
    name = draft.layer(draft.new_name(), fields.shape[:-1], "linear", bias=None)
    units, text = draft.units(name), f"pool({str(field)[1:-1]}, {stride=}, by={by}"
    connections = patterns.connections(units, units, units % channels)

    def prepare(x):
        return {"mean": mean, "max": maximum}[by](x.take(fields), axis=-1)

    if chance(draft, 0.3):
        draft.link(source, name, (connections, (channels,)), f"{text}, gain=true)", prepare=prepare)
    else:
        ones = Weights(np.ones(channels), np.zeros(channels, bool))
        draft.spec.meaning.weights.append(ones)
        draft.connect(source, name, connections, ones, f"{text})", prepare=prepare)
    return name


def lookup(draft):
    """An embedding of a new input, which may have blanks."""
    count, rows, blanks = draft.random.randint(1, 6), width(draft, 2), chance(draft, 0.4)
    source = draft.layer(draft.new_name(), (count,), role="input")
    draft.spec.inputs[source] = lambda rng, shape: rng.integers(-blanks, rows, shape)
    features = width(draft, most=36)
    name = hidden(draft, (count, features), bias=(features,))
    pattern = patterns.lookup(draft.units(source), draft.units(name), rows)
    options = {"delay": choices.delay(draft), "prepare": lambda x: Value(1.0 * (x.data[..., None] == np.arange(rows)))}
    draft.link(source, name, pattern, f"lookup({rows}, blanks={str(blanks).lower()})", gain=rows**0.5, **options)
    return name


def feedback(draft):
    """A delayed link from the latest layer to an earlier one, which puts all between them in a loop over time."""
    name = dense(draft)
    target = draft.random.choice(draft.targets)
    any_link(draft, name, target, draft.random.choice([1, 1, 2, [1, 3]]), gain=0.6)
    return name
