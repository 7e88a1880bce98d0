import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

import netdsl
from netdsl import data

MLP = 'network n = _-4-_\ndata "penguins.csv": '
MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


def names(codings):
    return [coding.name for coding in codings]


def output(prepared):
    (layer,) = prepared.network.wire(0).outputs
    return layer.size, layer.activation


@pytest.mark.parametrize("scale, scaler", [("standard", StandardScaler), ("range", MinMaxScaler)])
def test_encoding_agrees_with_scikit_learn_fitted_on_the_training_rows(prepare, penguins, scale, scaler):
    frame = penguins.dropna().reset_index(drop=True)
    prepared = prepare(MLP + f"target=species, ignore=[year, sex], scale={scale}", frame, dtype="float64")
    train, test = frame.iloc[prepared.split.train], frame.iloc[prepared.split.test]
    islands = OneHotEncoder(sparse_output=False).fit(train[["island"]]).transform(test[["island"]])
    numbers = scaler().fit(train[MEASURES]).transform(test[MEASURES])
    assert_allclose(prepared.test.inputs, np.hstack([islands, numbers]), atol=1e-12)
    assert_array_equal(prepared.test.targets, pd.get_dummies(test["species"]))
    assert output(prepared) == (3, "softmax")


def test_a_shared_scale_is_that_of_all_the_layers_numbers(prepare, penguins):
    frame = penguins.dropna()
    train = prepare(MLP + 'target=species, inputs="bill*", scale=shared, split=none', frame, dtype="float64").train
    values = frame[MEASURES[:2]].to_numpy()
    assert_allclose(train.inputs, (values - values.mean()) / values.std())


def test_numbers_are_not_taken_for_categories_when_most_cells_say_unknown(prepare, penguins):
    penguins["body_mass_g"] = [mass if row % 4 == 0 else "unknown" for row, mass in enumerate(penguins["body_mass_g"])]
    with pytest.raises(netdsl.DataError, match="`unknown` is not a number"):
        prepare(MLP + "target=species", penguins)


def test_missing_inputs_take_the_training_mean_or_a_category(prepare, penguins):
    prepared = prepare(MLP + "target=species, inputs=[body_mass_g, sex], scale=none, split=none")
    assert prepared.encoding.inputs[1].categories == ("female", "male", "?")
    assert_allclose(prepared.train.inputs[3], [penguins["body_mass_g"].mean(), 0, 0, 1])
    assert prepared.validation is prepared.test is None


def test_rows_with_no_target_are_left_out_and_counted(prepare):
    prepared = prepare(MLP + "target=sex")
    assert len(prepared.train) + len(prepared.validation) + len(prepared.test) == 333
    assert any("11 rows with no target" in choice for choice in prepared.choices)


def test_useless_columns_are_left_out_unless_asked_for(prepare, penguins):
    shuffled = np.random.default_rng(0).permutation(344)
    frame = penguins.assign(row=range(1, 345), BirdId=shuffled, name=[f"bird {i}" for i in shuffled], void=None, same=7)
    prepared = prepare(MLP + "target=species", frame)
    assert names(prepared.encoding.inputs) == ["island", *MEASURES, "sex", "year", "same"]
    assert all(any(f"Left out `{name}`" in it for it in prepared.choices) for name in ("row", "BirdId", "name", "void"))
    assert not prepared.train.inputs[:, -1].any()
    assert names(prepare(MLP + "target=species, inputs=[row]", frame).encoding.inputs) == ["row"]


@pytest.mark.parametrize("index", ["gaps", "reversed", "shuffled"])
def test_the_row_numbers_of_a_tidied_table_are_left_out(prepare, penguins, tmp_path, index):
    frame = {"gaps": penguins.dropna(), "reversed": penguins[::-1], "shuffled": penguins.sample(344, random_state=0)}
    frame[index].to_csv(tmp_path / "t.csv", index_label="" if index == "shuffled" else "n")
    inputs = prepare(MLP + "target=species", tmp_path / "t.csv").encoding.inputs
    assert names(inputs) == ["island", *MEASURES, "sex", "year"]


def test_an_index_beside_numbered_columns_is_left_out(prepare, tmp_path):
    pd.DataFrame(np.random.default_rng(0).random((20, 4))).to_csv(tmp_path / "t.csv")
    assert names(prepare(MLP + "target=-1", tmp_path / "t.csv").encoding.inputs) == ["0", "1", "2"]


def test_a_second_header_is_refused(prepare, tmp_path):
    (tmp_path / "t.csv").write_text("a,y\np,u\nq,v\n" * 2)
    with pytest.raises(netdsl.DataError, match=r"repeats the header\s.*t.csv:4"):
        prepare(MLP + "target=y", tmp_path / "t.csv")


def test_columns_by_glob_index_and_loose_name(prepare):
    prepared = prepare(MLP + 'target=0, inputs=[-1, "b*", "Flipper length mm"], ignore=bill_depth_mm')
    assert names(prepared.encoding.inputs) == ["year", "bill_length_mm", "body_mass_g", "flipper_length_mm"]
    assert "species" not in names(prepare(MLP + 'target=species, inputs="*"').encoding.inputs)


@pytest.mark.parametrize(
    "network, options, expected",
    [
        ("_-2-_", "target=year", (3, "softmax")),
        ("_-2-_", "target=year, task=regression", (1, "linear")),
        ("_-2-1", "target=year", (1, "linear")),
        ("_-2-_: output=linear", "target=year", (1, "linear")),
        ("_-2-_", "target=flipper_length_mm", (1, "linear")),
        ("_-2-_", "target=sex", (2, "softmax")),
        ("_-2-1", "target=sex", (1, "sigmoid")),
        ("_-2-_", "target=[sex, island]", (4, "sigmoid")),
        ("_-2-_", "target=[year, body_mass_g]", (2, "linear")),
        ("_-2-_", "target=species, levels=[0.1, 0.9]", (3, "sigmoid")),
        ("_-2-_", 'inputs="bill*", task=reconstruction', (2, "linear")),
    ],
)
def test_the_task_follows_the_target_and_the_output_layer(prepare, network, options, expected):
    assert output(prepare(f'network n = {network}\ndata "penguins.csv": {options}')) == expected


@pytest.mark.parametrize(
    "activation, options, low, high",
    [
        ("sigmoid", "target=body_mass_g", 0.1, 0.9),
        ("tanh", "target=body_mass_g", -0.8, 0.8),
        ("tanh", "target=species", -1, 1),
        ("sigmoid", "target=species, levels=[0.1, 0.9]", 0.1, 0.9),
    ],
)
def test_targets_lie_within_the_reach_of_the_output(prepare, penguins, activation, options, low, high):
    prepared = prepare(f'network n = _-2-_: output={activation}\ndata "penguins.csv": {options}', dtype="float64")
    assert_allclose([prepared.train.targets.min(), prepared.train.targets.max()], [low, high])
    name, decoded = next(iter(prepared.encoding.decode(prepared.test.targets).items()))
    assert decoded.tolist() == pytest.approx(penguins[name][prepared.split.test].tolist())


def test_a_short_table_of_prices_is_not_taken_for_classes(prepare):
    x = np.arange(12) / 7
    assert output(prepare(MLP + "target=y", {"x": x, "y": np.arange(12) ** 2 * 500})) == (1, "linear")
    assert output(prepare(MLP + "target=y, split=none", {"x": x, "y": np.arange(12) * 5 % 12})) == (12, "softmax")
    assert output(prepare(MLP + "target=y", {"x": x, "y": [200, 404, 500] * 4})) == (3, "softmax")


def test_binary_coding(prepare):
    frame = pd.DataFrame({"n": [0, 5, 6, 3], "next": [1, 6, 7, 4]})
    prepared = prepare(MLP + "target=next, binary=[n, next]", frame)
    assert prepared.train.inputs.tolist() == [[0, 0, 0], [1, 0, 1], [1, 1, 0], [0, 1, 1]]
    assert output(prepared) == (3, "sigmoid")
    assert prepared.encoding.decode(0.2 + 0.6 * prepared.train.targets)["next"].tolist() == [1, 6, 7, 4]
    with pytest.raises(netdsl.DataError, match="8 is not a whole number of 3 bits"):
        prepared.encoding.encode(pd.DataFrame({"n": [8]}))


def test_large_values_keep_their_small_differences(prepare):
    frame = pd.DataFrame({"x": 1.7e9 + np.arange(20) / 4, "y": 1e9 + np.arange(20) / 8})
    prepared = prepare(MLP + "target=y, split=none", frame)
    assert_allclose(prepared.encoding.decode(prepared.train.targets)["y"], frame["y"], rtol=0, atol=1e-4)
    assert len(np.unique(prepared.train.inputs)) == 20


def test_layers_take_their_own_columns(prepare):
    prepared = prepare("""
        network n {
          input place[_]: columns=[island]
          input rest[_]
          output mass: columns=[body_mass_g]
          output kind[_]
          {place, rest} -> {mass, kind}
        }
        data "penguins.csv": target=species, ignore=[year, sex]
    """)
    layers = prepared.network.wire(0).layers.values()
    assert [(it.size, it.activation) for it in layers] == [(3, None), (3, None), (1, "linear"), (3, "softmax")]
    assert names(prepared.encoding.targets) == ["body_mass_g", "species"]


@pytest.mark.parametrize(
    "spec, cause",
    [
        (MLP + "ignore=year", "which column"),
        (MLP + "target=specie", "did you mean `species`"),
        (MLP + "target=species, inputs=[species, year]", "both an input and a target"),
        (MLP + "target=species, task=regression", "`Adelie` is not a number"),
        (MLP + "target=species, split=[0.5, 0.1, 0.1]", "adding up to 1"),
        (MLP + "target=species, warmup=3", "needs a network with delays"),
        (MLP + "target=species, group=sex", "`sex` is empty"),
        ('network n = 4-2-_\ndata "penguins.csv": target=species', r"takes 4 inputs.*island \(3 units\)"),
        ('network n = _-2-2\ndata "penguins.csv": target=species', "takes 2 outputs"),
        ('network n = _-1: output=sigmoid\ndata "penguins.csv": target=year, scale=none', "cannot reach"),
        ('network n = _-_: output=softmax\ndata "penguins.csv": target=[sex, island]', "one softmax"),
        ('network n = _-_\ndata "nowhere.csv": target=a', "cannot read"),
    ],
)
def test_mistakes(prepare, spec, cause):
    with pytest.raises(netdsl.DataError, match=cause):
        prepare(spec)


def test_a_copy_of_the_target_and_a_misspelt_label_are_reported(prepare, penguins):
    with pytest.warns(netdsl.Warning, match="`code` gives the target `species` away"):
        prepare(MLP + "target=species", penguins.assign(code=penguins["species"].str[0]))
    with pytest.warns(netdsl.Warning, match="`pounds` gives the target `body_mass_g` away"):
        prepare(MLP + "target=body_mass_g", penguins.assign(pounds=(penguins["body_mass_g"] / 453.6).round(2)))
    with pytest.warns(netdsl.Warning, match="both the data and the test file"):
        prepare(MLP + 'target=species, test="penguins.csv"')
    with pytest.warns(netdsl.Warning, match="`nest_id` is named as an identifier"):
        prepare(MLP + "target=species", penguins.assign(nest_id=np.arange(344) // 2))
    penguins.loc[0, "species"] = "ADELIE"
    with pytest.warns(netdsl.Warning, match="both `ADELIE` and `Adelie`"):
        prepare(MLP + "target=species", penguins)


# The split


def test_the_split_is_seeded_complete_and_stratified(prepare, penguins):
    first, again, other = (prepare(MLP + "target=species", seed=seed).split for seed in (1, 1, 2))
    assert list(map(len, first)) == [240, 52, 52] and sorted(np.concatenate(first)) == list(range(344))
    assert first.test.tolist() == again.test.tolist() != other.test.tolist()
    for rows in first:
        shares = penguins["species"].value_counts(normalize=True)
        assert abs(penguins["species"][rows].value_counts() - shares * len(rows)).max() < 1.5


def test_copies_of_a_row_stay_in_one_part(prepare, penguins):
    frame = pd.concat([penguins] * 3, ignore_index=True).assign(row=range(3 * 344))
    first = prepare(MLP + "target=species", frame)
    folds = data.folds(first.network, first.network.steps[0], frame, 3)
    for split in first.split, *folds:
        assert sum(len(set(rows % 344)) for rows in split) == 344
        assert_array_equal(split.test, first.split.test)
    assert list(map(len, first.split)) == [720, 156, 156] and "688 repeats" in first.choices[-1]


def test_cases_that_recur_by_nature_are_split_row_by_row(prepare):
    random = np.random.default_rng(0)
    truth = pd.DataFrame({"a": [0, 0, 1, 1] * 100, "b": [0, 1, 0, 1] * 100, "y": [0, 1, 1, 0] * 100})
    survey = pd.DataFrame({"age": random.integers(18, 80, 400), "y": random.integers(0, 2, 400)})
    for frame in truth, survey:
        prepared = prepare(MLP + "target=y", frame)
        assert list(map(len, prepared.split)) == [280, 60, 60] and "copies" not in prepared.choices[-1]


def test_training_meets_every_class(prepare, penguins):
    penguins.loc[[5, 200], "species"] = ["Emperor", "King"]
    assert all(output(prepare(MLP + "target=species", penguins, seed=seed))[0] == 5 for seed in range(8))


@pytest.mark.filterwarnings("ignore:.*Chinstrap")
def test_stated_splits(prepare):
    assert prepare(MLP + "target=year, task=regression, split=ordered").split.test.tolist() == list(range(292, 344))
    split = prepare(MLP + "target=sex, split=[300, 33], ordered").split
    assert list(map(len, split)) == [300, 0, 33] and split.train.max() < split.test.min()


def test_groups_stay_whole_in_splits_and_folds(prepare, penguins):
    frame = penguins.assign(nest=np.arange(344) % 40)
    network = netdsl.parse(MLP + "target=species, group=nest")
    folds = data.folds(network, network.steps[0], frame, 4)
    prepared = data.prepare(network, network.steps[0], frame)
    assert "nest" not in names(prepared.encoding.inputs)
    for split in prepared.split, *folds:
        assert sum(frame["nest"][rows].nunique() for rows in split) == 40
        assert_array_equal(split.test, prepared.split.test)
    assert sorted(np.concatenate([*(fold.validation for fold in folds), folds[0].test])) == list(range(344))
    assert len(data.prepare(network, network.steps[0], frame, split=folds[2]).validation) == len(folds[2].validation)


@pytest.mark.filterwarnings("ignore::netdsl.Warning")
@pytest.mark.parametrize("options", ["target=species", "target=body_mass_g", "target=flipper_length_mm, split=ordered"])
def test_held_out_rows_leave_no_trace(prepare, penguins, options):
    # Each row is its own group, so that it stays in its part when its cells change.
    penguins, options = penguins.assign(bird=range(344)), options + ", group=bird"
    before = prepare(MLP + options, penguins)
    held = np.concatenate([before.split.validation, before.split.test])
    penguins.loc[held, MEASURES] += 0.5
    penguins.loc[before.split.test, MEASURES] *= 1000
    penguins.loc[held, "island"] = [f"isle {row}" for row in held]
    penguins.loc[held, "year"] = np.nan
    after = prepare(MLP + options, penguins)
    assert after.encoding.columns == before.encoding.columns
    assert_array_equal(after.train.inputs, before.train.inputs)
    assert_array_equal(after.train.targets, before.train.targets)
    assert not np.array_equal(after.test.inputs, before.test.inputs)


def test_a_separate_test_file(prepare, penguins, tmp_path):
    penguins[:50][penguins.columns[::-1]].to_csv(tmp_path / "test.csv", sep=";", index=False)
    penguins.to_csv(tmp_path / "penguins.csv", index=False)
    prepared = prepare(MLP + 'target=species, test="test.csv"', folder=tmp_path)
    assert list(map(len, (prepared.train, prepared.validation, prepared.test))) == [292, 52, 50]
    assert_array_equal(prepared.test.inputs, prepared.encoding.encode(penguins[:50])[0].inputs)
    assert [path.name for path in prepared.files] == ["penguins.csv", "test.csv"]


# The stored encoding


def test_the_encoding_survives_as_text_and_is_never_fitted_again(prepare, penguins):
    penguins["island"] = penguins["island"].map({"Dream": "true", "Biscoe": 'a "b", c', "Torgersen": "7"})
    first = prepare(MLP + "target=species, categorical=year", penguins)
    network = netdsl.parse(first.network.to_spec())
    assert data.Encoding.of(network).columns == first.encoding.columns
    second = data.prepare(network, network.steps[0], penguins.assign(body_mass_g=penguins["body_mass_g"] * 2))
    assert second.encoding.columns == first.encoding.columns and second.train.inputs[:, 6].mean() > 3
    with pytest.raises(netdsl.DataError, match="has learnt `species`"):
        data.prepare(network, netdsl.parse(MLP + "target=sex").steps[0], penguins)


@pytest.mark.parametrize(
    "options", ["target=[sex, species]", "target=body_mass_g, group=island", "task=reconstruction", "task=none"]
)
@pytest.mark.filterwarnings("ignore::netdsl.Warning")
def test_further_training_meets_the_same_split(prepare, options):
    outputs = 3 if "none" in options else "_"
    first = prepare(f'network n = _-{outputs}\ndata "penguins.csv": split=[0.5, 0.5], {options}', seed=3)
    second = data.prepare(first.network, first.network.steps[0], seed=3)
    assert_array_equal(second.split.test, first.split.test)
    assert_array_equal(second.train.targets, first.train.targets)


def test_prediction_matches_columns_by_name_or_position(prepare, penguins, tmp_path):
    encoding = prepare(MLP + "target=species, ignore=year").encoding
    expected = encoding.encode(penguins)[0].inputs
    assert_array_equal(encoding.encode(penguins[penguins.columns[:0:-1]].assign(more="x"))[0].inputs, expected)
    for columns in penguins.columns, penguins.columns[1:], penguins.columns[1:-1]:
        penguins[columns].to_csv(tmp_path / "bare.csv", header=False, index=False)
        assert_array_equal(encoding.encode(tmp_path / "bare.csv")[0].inputs, expected)
    with pytest.raises(netdsl.DataError, match="no column `sex`"):
        encoding.encode(penguins.drop(columns="sex"))
    with pytest.warns(netdsl.Warning, match="`Atlantis`"):
        assert not encoding.encode(penguins.assign(island="Atlantis"))[0].inputs[:, :3].any()


def test_a_network_with_no_columns_takes_them_in_order(tmp_path):
    encoding = data.Encoding.of(netdsl.parse("network n = 2-3"))
    (tmp_path / "t.csv").write_text("a,b,class\n5,6,2\n7,8,0\n")
    examples, _ = encoding.encode(tmp_path / "t.csv", targets=True)
    assert examples.inputs.tolist() == [[5, 6], [7, 8]] and examples.targets.tolist() == [[0, 0, 1], [1, 0, 0]]
    assert list(encoding.decode(examples.targets)) == ["y[0]", "y[1]", "y[2]"]
    with pytest.raises(netdsl.DataError, match="2 inputs"):
        encoding.encode(pd.DataFrame({"a": [1]}))


def test_columns_that_no_longer_fit_are_refused():
    with pytest.raises(netdsl.SpecError, match="do not fit"):
        data.Encoding.of(netdsl.parse("network n = 2-1\ncolumn a: role=input, layer=x"))


# Computed columns


def test_computed_rows_are_used_as_they_are(prepare):
    spec = (
        "network n = _-3-1\ndata: rows=41, target=t {\n p = ramp(-2, 2)\n e = random() - random()\n t = 1 + sin(p)\n}"
    )
    prepared = prepare(spec, dtype="float64")
    p, e = prepared.train.inputs.T
    assert_allclose(p, np.linspace(-2, 2, 41), atol=1e-12)
    assert_allclose(prepared.train.targets[:, 0], 1 + np.sin(p))
    assert prepared.test is None and len(set(e)) == 41
    assert_array_equal(prepare(spec, dtype="float64").train.inputs, prepared.train.inputs)


@pytest.mark.parametrize("target", ["body_mass_g", "kg", "size"])
def test_formulas_do_not_bring_the_target_in_among_the_inputs(prepare, target):
    formulas = "{\n kg = body_mass_g / 1000\n size = log(kg)\n ratio = bill_length_mm / bill_depth_mm\n}"
    inputs = names(prepare(MLP + f"target={target} {formulas}").encoding.inputs)
    assert inputs == ["species", "island", *MEASURES[:3], "sex", "year", "ratio"]


def test_a_formula_of_the_only_column_is_learnt_from_it(prepare):
    assert names(prepare(MLP + "target=y {\n y = sin(x)\n}", {"x": np.arange(20) / 7}).encoding.inputs) == ["x"]


def test_the_model_computes_its_columns_again(prepare, penguins):
    formulas = "{\n year = year - 2000\n ratio = bill_length_mm / bill_depth_mm\n mix = ratio * year\n}"
    prepared = prepare(MLP + "target=species, inputs=[mix, year], scale=none, split=none " + formulas)
    network = netdsl.parse(prepared.network.to_spec())
    examples, _ = data.Encoding.of(network).encode(penguins[:1])
    assert_allclose(examples.inputs, [[39.1 / 18.7 * 7, 7]], rtol=1e-6)
    assert_array_equal(data.prepare(network, network.steps[0], penguins).train.inputs, prepared.train.inputs)


@pytest.mark.parametrize("formula, cause", [("log(year - 2008)", "no finite value"), ("mean(year)", "other rows")])
def test_formulas_that_cannot_be_columns(prepare, formula, cause):
    with pytest.raises(netdsl.Error, match=cause):
        prepare(MLP + f"target=species {{\n new = {formula}\n}}")


@pytest.mark.filterwarnings("ignore:.*alive")
@pytest.mark.parametrize(
    "name, target, shape",
    [
        ("abalone", -1, (10, 1)),
        ("iris", "species", (4, 3)),
        ("mpg", "mpg", (9, 1)),
        ("titanic", "survived", (35, 2)),
        ("wine", 13, (13, 3)),
        ("winequality-red", "quality", (11, 1)),
    ],
)
def test_real_tables(prepare, reference_data, name, target, shape):
    train = prepare(MLP + f"target={target}", reference_data / "csv" / f"{name}.csv").train
    assert (train.inputs.shape[1], train.targets.shape[1]) == shape
    assert np.isfinite(train.inputs).all() and np.isfinite(train.targets).all()


def test_other_words_for_a_missing_cell(prepare, penguins):
    marked = penguins.astype(object).fillna({"sex": "NULL"}).fillna("#N/A")
    clean = prepare(MLP + "target=species", penguins)
    prepared = prepare(MLP + 'target=species, missing=["#N/A", NULL]', marked)
    assert_array_equal(prepared.train.inputs, clean.train.inputs)
    stored = data.Encoding.of(netdsl.parse(prepared.network.to_spec()))
    assert_array_equal(stored.encode(marked)[0].inputs, clean.encoding.encode(penguins)[0].inputs)
