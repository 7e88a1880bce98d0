"""The options of `network`, layer, `settle` and `expect` statements."""

from dataclasses import replace

from netdsl.syntax.options.kinds import (
    COLUMNS,
    COUNT,
    FLAG,
    FORMULA,
    INDEX,
    NAME,
    NONE,
    NOT_NEGATIVE,
    NUMBER,
    NUMBERS,
    PATH,
    POSITIVE,
    SEED,
    Kind,
    Option,
    calls,
    choice,
    list_of,
    number,
    schedule,
    table,
    whole,
)

_DISTRIBUTION = (
    calls("uniform(low, high)", test=lambda call: 0 <= call.args[1] - call.args[0] < 1e300)
    | calls("normal(mean, deviation)", "orthogonal(gain)", "spectral(radius)", test=lambda call: call.args[-1] >= 0)
    | choice("glorot", "he", "orthogonal")
    | NUMBER
)
INIT = replace(
    _DISTRIBUTION,
    wanted="`uniform(low, high)`, `normal(mean, deviation)`, `glorot`, `he`, `orthogonal`, `orthogonal(gain)`, "
    "`spectral(radius)` or a number",
)
ARRAY = NUMBERS | Kind('a file such as `"w.npy"`', lambda value: PATH.accepts(value) and value.endswith(".npy"))
START = replace(  # of a bias or a `learn` value
    ARRAY | INIT, wanted='a number, a list of numbers, a file such as `"b.npy"`, or a distribution as for `init`'
)

NETWORK = table(
    Option("init", INIT, None, "how weights start, on links that do not say; the default suits each activation"),
    Option("seed", SEED, 0, "the seed of every random choice"),
    Option("precision", choice("float32", "float64"), "float32", "the type of number that the network computes in"),
)

SHORTHAND = NETWORK | table(
    Option("hidden", FORMULA, "sigmoid", "the activation of the hidden layers"),
    Option("output", FORMULA, None, "the activation of the output layer"),
    Option("skips", choice("all", "none"), None, "`all` links every layer to every later one"),
)

_CHANCE = number("a number from 0 to below 1", lambda value: 0 <= value < 1)
_NAMES = list_of(replace(NAME | whole(0, 2**63 - 1), tidy=str), "a list of names")
_UNITS = list_of(INDEX | NAME, "a list of unit numbers or names")
LAYER = table(
    Option("activation", FORMULA, "sigmoid", "usually written bare: a name such as `tanh`, or a formula of `net`"),
    Option("derivative", FORMULA, None, "makes the layer a state, which changes at this rate in continuous time"),
    Option("bias", START | NONE, 0, "the starting bias: one for all, one for each unit, drawn, or `none` for no bias"),
    Option("learned", list_of(NUMBERS | NONE), None, "the current values for each `learn` in the layer's formula"),
    Option("frozen", FLAG, False, "the bias and the `learn` values never change"),
    Option("rule", FORMULA, None, "the bias and the `learn` values learn by this local rule, with `pre` as 1"),
    Option("rate", NOT_NEGATIVE, 1, "a factor on the learning rate of the bias and the `learn` values"),
    Option("tie", NAME, None, "use that layer's bias and `learn` values"),
    Option("start", NUMBERS, 0, "the value before the first time step"),
    Option("columns", COLUMNS, None, "the table columns that this layer takes; globs are allowed"),
    Option("loss", FORMULA, None, "this output's own loss, such as `0.1 * mse`; losses add up"),
    Option(
        "dropout", _CHANCE, 0, "while learning, each unit is 0 with this chance, and the rest are scaled up to match"
    ),
    Option("off", FLAG | _UNITS, False, "these units give 0: a lesion"),
    Option("names", _NAMES | PATH, None, "the names of its units, or a table whose first column holds them"),
)

USE = table(
    Option("repeat", COUNT, 1, "so many copies in a row: each result is the next copy's first argument"),
    Option("shared", FLAG, False, "with `repeat`: the copies have one set of weights"),
    Option("tie", NAME, None, "have the weights of that other use of the block"),
    Option("reverse", FLAG, False, "run from a sequence's last step to its first; the result lines up with the steps"),
    Option("frozen", FLAG, False, "none of its weights change"),
)
SETTLE = table(
    Option("update", choice("async", "layers", "sync"), "async", "a unit, a layer or everything at a time"),
    Option("order", choice("index", "random"), "index", "the order of the units, for `update=async`"),
    Option("steps", COUNT, 100, "the most sweeps over the units"),
    Option("temperature", schedule(POSITIVE), 1, "the temperature of `stochastic` units; a schedule anneals"),
    Option("clamp", FLAG, False, "given inputs stay fixed, and only unknown ones move"),
)

INTEGRATE = table(
    Option(
        "dt", replace(POSITIVE | NAME, wanted="a number above 0, or an input layer"), 1, "the time that each row lasts"
    ),
    Option("steps", whole(1, 10_000), 1, "the equal parts in which that time is taken"),
    Option("by", choice("euler", "exponential", "rk4"), "euler", "the method of each step"),
)
EXPECT = table(Option("within", NOT_NEGATIVE, 1e-6, "the largest absolute difference that counts as equal"))
