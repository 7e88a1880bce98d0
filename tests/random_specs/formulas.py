"""Random formula layers, and random states in continuous time."""

from random_specs import choices, links
from random_specs.choices import chance, some, width

# Each keeps the shape of its arguments, and keeps moderate values moderate.
ELEMENTWISE = [
    "({a} + {b})",
    "({a} - 0.5 * {b})",
    "{a} * tanh({b})",
    "{a} / (1 + ({b})^2)",
    "sin({a}) * cos({b})",
    "sqrt(1 + ({a})^2)",
    "log(1.5 + sin({a}))",
    "exp(-abs({a}))",
    "max({a}, {b} + 0.1)",
    "clip({a}, -0.7, 0.9)",
    "where({a} > 0.2, {b}, -{a})",
    "(0.3 * ({a} < {b} + 0.1) + where(1, {a}, {b}))",
    "{a} * softmax(where(0, {b}, 0.5))",
    "surrogate({a} > 0.1, sigmoid(3 * {a}))",
    "({a} + 0.5 * stop_gradient({b}))",
    "({a} + 0.3 * training * {b})",
    "({a} - 0.5 * mean({b}))",
    "({a} + mean({b}, axis=0, keepdims=true))",
    "({a} - 0.5 * max({b}, axis=-1, keepdims=true))",
    "softmax({a}, axis=-1) * {b}",
    "({a} + min({a} / (1 + ({b})^2) + 0.3 * sin({b}), axis=0, keepdims=true))",
    "softmax({a}, axis=0)",
    "({a} + sin(arange(size({b}, -1))))",
]
# For two layers of one shape, with two axes.
OVER_AXES = [
    "sum({a} * {b}, axis=0) / size({a}, 0)",
    "min({a}, axis=1) + mean({b}, axis=1)",
    'einsum("id,jd->ij", {a}, {b}) / size({a}, 1)',
    'einsum("ti,tj->ij", {a}, tanh({b}[:, :3])) / size({a}, 0)',
    'einsum("ij,ij->ji", {a}, {b})',
    'einsum("tu,ud->td", softmax(einsum("td,ud->tu", {a}, {b}), axis=-1), {b})',
    'einsum("ij,j->i", {a}, {b}[0]) / size({a}, 1)',
    "concat({a}, {b}[:, ::-2], axis=-1)",
    "concat({a}[-1:], tanh({b}))",
    "reshape({a} * {b}, [size({a}, 1), _])",
    "reshape({a}[:, :2], [size({a}, 0), _, 1]) * {b}[0, :4]",
    "{a}[::-1] * learn(0, axis=0) + {b} * learn(0, axis=-1)",
]
# Each is linear in `v`, and leaks.
DERIVATIVES = [
    "net - {v}",
    "(tanh(net) - {v}) / (0.5 + softplus(learn(0)))",
    "sigmoid(net) - {v} * (1 + learn(0)^2)",
]


def random_formula(draft, leaves, depth):
    if depth == 0:
        return draft.random.choice(leaves)
    a, b = (random_formula(draft, leaves, draft.random.randrange(depth)) for _ in range(2))
    return draft.random.choice(ELEMENTWISE).format(a=a, b=b)


def two_alike(draft, first):
    alike = [name for name in draft.sources if name != first and draft[name].shape == draft[first].shape]
    return first, draft.random.choice(alike) if alike else choices.shaped(draft, draft[first].shape)


def elementwise(draft):
    a, b = two_alike(draft, choices.source(draft))
    name = draft.new_name()
    draft.declare(name, draft[a].shape)
    leaves = [a, b, *([f"{a}@2", f"tanh({name}@1)"] if draft.spec.has_time else [])]
    formula = f"{random_formula(draft, leaves, 3)} + {draft.random.choice(['0.3', 'learn(0)'])} * {a} * tanh({b})"
    if chance(draft, 0.2):
        draft.penalty(draft.random.choice([f"0.1 * mean({name}^2)", f"0.01 * {name} * {a}"]))
    return draft.layer(name, draft[a].shape, formula=formula)


def over_axes(draft):
    a, b = two_alike(draft, choices.grid(draft, 2))
    return draft.layer(draft.new_name(), None, formula=draft.random.choice(OVER_AXES).format(a=a, b=b))


def backwards(draft):
    a, b = two_alike(draft, choices.source(draft))
    formula = draft.random.choice(["reversed({a}) + {b}", "reversed({a} * tanh({b}))", "reversed({a}@1 - {b})"])
    draft.targets.clear()  # a link back into one would put `reversed` on a cycle
    return draft.layer(draft.new_name(), None, formula=formula.format(a=a, b=b))


def states(draft):
    """One state, or two in a ring. Each drives the next through a layer of rates."""
    by, names = draft.random.choice(["euler", "exponential", "rk4"]), []
    source = choices.source(draft)
    for _ in range(draft.random.choice([1, 1, 2])):
        v, size = draft.new_name(), width(draft, 2)
        derivative = draft.random.choice(DERIVATIVES + ["net - {v} * abs({v})"] * (by != "exponential"))
        start = choices.numbers(draft).normal(size=size).round(2).tolist()
        options = some(draft, 0.3, start=start) | some(draft, 0.1, off=[1], bias=None)
        names.append(draft.layer(v, (size,), derivative=derivative.format(v=v), **options))
        draft.layer(f"{v}_rate", None, formula=f"tanh({v})")
        links.any_link(draft, source, v, choices.delay(draft))
    for v, following in zip(names, [*names[1:], names[0]], strict=True):
        links.any_link(draft, f"{v}_rate", following)
    if not draft.prefix and chance(draft, 0.4):
        links.edge_list(draft, v, v, gain=0.3, arrow="<->", kind="diffusive")
    draft.integrate(names, choices.time_step(draft), draft.random.randint(1, 3), by)
    draft.targets += names
    return draft.random.choice([v, f"{v}_rate"])
