"""The options of `data` and `column` statements."""

from netdsl.syntax.options.kinds import (
    COUNT,
    FLAG,
    FORMULA,
    INDEX,
    NAME,
    NONE,
    NOT_NEGATIVE,
    NUMBER,
    PATH,
    SEED,
    TEXT,
    Kind,
    Option,
    choice,
    list_of,
    several,
    table,
    whole,
)

_NAME_OR_INDEX = NAME | whole(-(2**31))  # -1 is the last column
_COLUMN = Kind("a column's name or number", _NAME_OR_INDEX.accepts, "text", tidy=_NAME_OR_INDEX.tidy)
_COLUMNS = several(_COLUMN)
_LABEL = TEXT | NUMBER
_GAP = Kind("a word or a number", _LABEL.accepts, "text", tidy=lambda value: str(value).removesuffix(".0"))
_BITS = whole(1, 53)
_LEVELS = Kind(
    "a low and a high value, such as [0.1, 0.9]",
    lambda value: list_of(NUMBER).accepts(value) and len(value) == 2 and value[0] < value[1],
)

DATA = table(
    Option("target", _COLUMNS, None, "the columns to predict"),
    Option("inputs", _COLUMNS, None, "the columns to predict from; every other useful column unless told"),
    Option("ignore", _COLUMNS, None, "columns to leave out"),
    Option("categorical", _COLUMNS, None, "columns whose values are categories, even if they are numbers"),
    Option("numeric", _COLUMNS, None, "columns whose values are quantities, even if they are zero-padded"),
    Option("missing", several(_GAP), None, "more words or numbers that mark a missing cell, such as unknown or -999"),
    Option("log", _COLUMNS, None, "columns of numbers to take the logarithm of, before they are scaled"),
    Option("binary", _COLUMNS, None, "columns of whole numbers to code with a unit for each bit"),
    Option("bits", _BITS, None, "the units of a `binary` column; enough for the training rows unless told"),
    Option(
        "task",
        choice("classification", "regression", "reconstruction", "none"),
        None,
        "whether the targets are classes, quantities, the inputs themselves, or absent",
    ),
    Option("levels", _LEVELS, None, "the low and high values of the targets, such as [0.1, 0.9]"),
    Option("scale", choice("standard", "range", "shared", "none"), "standard", "how numeric columns are scaled"),
    Option(
        "split",
        list_of(NOT_NEGATIVE, "a list of shares") | choice("ordered", "none"),
        [0.7, 0.15, 0.15],
        "the shares, or rows, of the training, validation and test parts; two are training and test",
    ),
    Option("split_seed", SEED, None, "the seed of the split and of computed columns, if not the network's"),
    Option("ordered", FLAG, False, "cut the `split` in file order"),
    Option("time", _COLUMN | NONE, None, "the column of dates that orders the rows, or `none`; found unless told"),
    Option("test", PATH, None, "a separate file of test rows"),
    Option("group", _COLUMN, None, "rows with the same value here stay in one part"),
    Option("sequence", _COLUMN, None, "rows with the same value here are the steps of one sequence"),
    Option("ahead", INDEX, 0, "pair each row with the target so many rows later"),
    Option("trend", FLAG, None, "whether a link to the output follows a drifting target; found unless told"),
    Option("season", INDEX, None, "with `ahead=`, the steps in a season, or 0 for none; found unless told"),
    Option("warmup", INDEX, 0, "steps at the start of each sequence that are neither trained on nor scored"),
    Option("characters", FLAG, False, "the file is plain text, and each character is learnt from those before it"),
    Option("stride", COUNT, None, "with `characters`, the step from one training window to the next"),
    Option("rows", COUNT, None, "how many rows of computed columns to make"),
    Option("header", FLAG, None, "whether the first row names the columns; found unless told"),
    Option(
        "separator",
        choice("comma", "semicolon", "tab", "bar", "space"),
        None,
        "what is between cells; found unless told",
    ),
    Option("sheet", TEXT, None, "the sheet of a workbook; the first unless told"),
    Option("decimal", choice("point", "comma"), None, "the decimal mark; found unless told"),
    Option(
        "dates",
        choice("day_first", "month_first", "year_first"),
        None,
        "the order in dates such as 01/02/24; found unless told",
    ),
)
LAYOUT = ("header", "separator", "decimal", "dates", "sheet")  # the options that say how a file is laid out

COLUMN_OPTIONS = table(
    Option(
        "role",
        choice("input", "target", "sequence", "time", "unused", "split", "text"),
        "unused",
        "the part that the column plays",
    ),
    Option("layer", NAME, None, "the layer that holds its units"),
    Option("unit", INDEX, 0, "the first of its units in that layer"),
    Option(
        "coding", choice("number", "one_hot", "index", "flag", "binary", "date"), "number", "how a cell becomes units"
    ),
    Option("centre", NUMBER, 0, "a number's unit holds (value - centre) / scale"),
    Option("scale", NUMBER, 1, "see `centre`"),
    Option("log", NOT_NEGATIVE, 0, "unless 0, the value is first replaced by log(1 + |value| / this), with its sign"),
    Option("clip", _LEVELS, None, "the bounds of an input, or of a target while it is learnt"),
    Option("categories", list_of(_LABEL), None, 'the categories or classes, in order; "?" is that of missing cells'),
    Option("rare", list_of(_LABEL), None, 'the categories that share the unit of "(rare)"'),
    Option("calendar", list_of(choice("trend", "year", "week", "day")), None, "the inputs that a date gives"),
    Option("dates", choice("day_first", "month_first", "year_first"), None, "how to read a date such as 01/02/24"),
    Option("bits", _BITS, None, "the units of a binary number, the most significant first"),
    Option("levels", _LEVELS, [0, 1], "the values of a category's or a bit's unit when off and on"),
    Option("fill", _LABEL, None, "the training mean or majority: a missing input's value, and a target's baseline"),
    Option("ahead", INDEX, 0, "how many rows later the target is taken"),
    Option("season", INDEX, 0, "the steps in a season of the target, for the seasonal naive forecast"),
    Option("step", NOT_NEGATIVE, 0, "how far the time moves from row to row, so that a forecast can fill its gaps"),
    Option("step_in", TEXT, None, 'what a `step` of dates counts if not seconds: "months", or days such as "Mon Tue"'),
    Option("warmup", INDEX, 0, "steps at the start of each sequence that have no target"),
    Option("missing", list_of(TEXT), None, "more words that mark a missing cell"),
    Option("notation", TEXT, None, 'how the training table wrote the numbers, as an example such as "1.234,5 kg"'),
    Option("formula", FORMULA, None, "computes the column from others"),
    Option("alphabet", TEXT, None, "for `role=text`, the characters in the order of their numbers"),
    # The rest are for `role=split`.
    Option("by", choice("hash", "time", "order"), None, "what gives each row its position in the split"),
    Option("keys", list_of(TEXT), None, "the columns that make up a row's content"),
    Option("groups", list_of(TEXT), None, "rows that agree in these columns share a position"),
    Option("dated", list_of(TEXT), None, "the keys and groups that are hashed as dates, however they are spelled"),
    Option("date_orders", list_of(TEXT), None, "the order of day, month and year in each of those"),
    Option("seed", SEED, 0, "the seed of the hash"),
    Option("copies_apart", FLAG, False, "rows with the same content are separate cases"),
    Option("stratify", TEXT, None, "a target whose `categories` each have their own cut points"),
    Option("shares", list_of(NOT_NEGATIVE), None, "the shares that the cut points were made for"),
    Option("validation_from", list_of(NUMBER), None, "the position at which the validation part begins"),
    Option("test_from", list_of(NUMBER), None, "the position at which the test part begins"),
    Option("checksum", whole(0, 2**32), 0, "of the rows before the test part, in a split by file order"),
)
