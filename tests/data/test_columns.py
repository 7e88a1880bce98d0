"""What a column is taken for, and how its odd cells are coded."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets

import netdsl
from netdsl import data

PLAIN = 'network n = _-4-_\ndata "t.csv": target=y'
RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(400, 3)), RANDOM.normal(size=400)


def table(inputs, y):
    return pd.DataFrame(inputs).add_prefix("c").assign(y=y)


WHOLE_NUMBERS = {
    "counts": (X, RANDOM.poisson(np.exp(X[:, 0] / 2)), False),
    "counts that nothing explains": (X, RANDOM.poisson(1.0, 400), False),
    "ratings": (X, np.clip(np.round(3 + 2 * X[:, 0] + NOISE), 1, 5), False),
    "a price list": (X, np.array([199, 249, 299, 499])[np.digitize(X[:, 0] + NOISE / 3, [-0.7, 0, 0.7])], False),
    "iris": (*datasets.load_iris(return_X_y=True), True),
    "digits": (*datasets.load_digits(return_X_y=True), True),
    "quadrants": (X, 2 * (X[:, 0] > 0) + (X[:, 0] * X[:, 1] > 0), True),
    "classes that nothing explains": (X, RANDOM.integers(0, 5, 400), True),
}


@pytest.mark.parametrize("case", WHOLE_NUMBERS)
def test_whole_numbers_are_a_quantity_when_their_order_means_something(prepare, case):
    inputs, y, is_classes = WHOLE_NUMBERS[case]
    assert prepare(PLAIN, table(inputs, y)).encoding.targets[0].is_classes == is_classes


@pytest.mark.parametrize("name, case, is_classes", [("risk_class", "ratings", True), ("StarRating", "iris", False)])
def test_a_telling_name_decides_first(prepare, name, case, is_classes):
    frame = table(*WHOLE_NUMBERS[case][:2]).rename(columns={"y": name})
    assert prepare(PLAIN.replace("=y", f"={name}"), frame).encoding.targets[0].is_classes == is_classes


@pytest.mark.parametrize("name, other", [("year", 0.2), ("year", NOISE[:30]), ("n", 0.2)])
def test_a_year_or_the_only_column_that_varies_is_no_row_counter(prepare, name, other):
    frame = pd.DataFrame({name: range(1990, 2020), "other": other, "y": np.arange(30) + NOISE[:30]})
    assert prepare(PLAIN, frame).encoding.inputs[0].name == name


@pytest.mark.parametrize("column", ["c0", "y"])
@pytest.mark.parametrize("part", ["train", "validation"])
def test_one_wild_cell_spoils_neither_the_scaling_nor_the_rows_to_learn(prepare, column, part):
    frame, spec = table(X, X[:, 0] + NOISE).assign(key=range(400)), PLAIN + ", group=key"
    clean = prepare(spec, frame)
    frame.loc[getattr(clean.split, part)[0], column] = 9999
    wild = prepare(spec, frame)
    for before, after in zip(clean.encoding.columns, wild.encoding.columns, strict=True):
        assert_allclose([after.centre, after.scale], [before.centre, before.scale], atol=0.02)
    assert max(abs(getattr(wild, part).inputs).max(), abs(getattr(wild, part).targets).max()) < 4
    assert f"Outliers in `{column}`" in "".join(wild.choices)
    # A score is always against the cells as they are.
    scored = data.Encoding.of(netdsl.parse(wild.network.to_spec())).encode(frame, targets=True)[0]
    assert (scored.targets.max() > 1000) == (column == "y") and scored.inputs.max() < 4


def test_sparse_and_skewed_columns_are_not_wild(prepare):
    sparse = np.where(np.arange(400) % 70 == 0, np.arange(400) * 10.0, 0)
    frame = table(np.c_[sparse, np.arange(400) == 5, np.exp(NOISE)], NOISE)
    assert not any(coding.clip for coding in prepare(PLAIN + ", split=none", frame).encoding.columns)


def test_rare_categories_share_a_unit_with_new_ones(prepare):
    towns = [f"hamlet {row}" if row % 10 == 0 else ["north", "south"][row % 2] for row in range(400)]
    frame = pd.DataFrame({"town": towns, "y": NOISE})
    with pytest.warns(netdsl.Warning, match="counts as a rare category"):
        encoding = data.Encoding.of(netdsl.parse(prepare(PLAIN, frame).network.to_spec()))
        inputs = encoding.encode({"town": ["south", encoding.inputs[0].rare[0], "Atlantis"]})[0].inputs
    assert inputs.tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1]]
    assert prepare(PLAIN + ", split=none", frame).encoding.inputs[0].size == 42


@pytest.mark.parametrize(
    "shape, pattern, scales",
    [("3, 4", "window(2, 2)", 1), ("3, 4", "window(2)", 12), ("2, 2, 3", "window(2, 2)", 12), ("12", "window(3)", 12)],
)
def test_pixels_share_a_scale_but_channels_do_not(prepare, shape, pattern, scales):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 13)) * np.arange(1, 14)).add_prefix("p")
    maps = ", ".join("_" * len(pattern.split(",")))
    layers = f"input x[{shape}]\nhidden c[{maps}, 2]: relu\noutput y\nx -> c: {pattern}\nc -> y"
    prepared = prepare(f'{layers}\ndata "t.csv": target=p12', frame)
    assert len({coding.scale for coding in prepared.encoding.inputs}) == scales


def test_the_held_out_parts_give_one_warning_of_unseen_categories(prepare):
    frame = pd.DataFrame({"shop": ["a", "b"] * 35 + ["c"] * 15 + ["d"] * 15, "y": np.arange(100) / 7 % 1})
    with pytest.warns(netdsl.Warning) as caught:
        prepare('network n = _-_\ndata "t.csv": target=y, split=ordered', frame)
    (message,) = {str(each.message) for each in caught}
    assert "`c`, `d`" in message and "no effect in 30 rows" in message
