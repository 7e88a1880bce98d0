import gzip

import numpy as np
import pytest

import netdsl
from netdsl import data

ROWS = ["0 0.5 1 0", "1 -1 0 1", "0 0 1 0", "1 1 0 1", "0.25 0 1 0", "1 0.75 0 1"]
PROBEN1 = "bool_in=1\nreal_in=1\nbool_out=2\nreal_out=0\ntraining_examples=3\nvalidation_examples=1\ntest_examples=2\n"
SNNS = "SNNS pattern definition file V4.2\ngenerated at 10:00:00\n\nNo. of patterns : 6\nNo. of input units : 2\n"
FILES = {
    "proben1": PROBEN1 + "\n".join(ROWS) + "\n",
    "fann": "6 2 2\n" + "".join(f"{row[:-4]}\n{row[-3:]}\n" for row in ROWS),
    "snns": SNNS + "No. of output units : 2\n\n" + "".join(f"# pattern: 1\n{row} # done\n" for row in ROWS),
    "classes": SNNS + "No. of output units : 2\nNo. of classes : 2\n" + " 7\n".join(ROWS) + " odd_one\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "rows").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "rows"

    return save


@pytest.mark.parametrize("kind", FILES)
def test_patterns_are_used_as_written_however_they_are_saved(saved, kind):
    text, network = FILES[kind], netdsl.parse("network n = _-_")
    windows, pasted = text.replace("\n", "\r\n").encode("utf-16"), text.replace(" ", "\xa0")
    for content in text, windows, pasted, gzip.compress(text.encode("utf-8-sig")):
        prepared = data.prepare(network, source=saved(content))
        parts = [part for part in (prepared.train, prepared.validation, prepared.test) if part is not None]
        assert [len(part) for part in parts] == ([3, 1, 2] if kind == "proben1" else [6])
        assert (
            np.vstack([np.hstack([part.inputs, part.targets]) for part in parts]).tolist() == np.loadtxt(ROWS).tolist()
        )


def test_large_numbers_are_scaled(saved):
    prepared = data.prepare(netdsl.parse("network n = _-_"), source=saved("2 1 1\n1000\n5\n3000\n7\n"))
    assert prepared.train.inputs.tolist() == [[-1], [1]]


def test_folds_leave_the_files_test_part_alone(saved):
    for split in data.folds(netdsl.parse("network n = _-_"), None, saved(FILES["proben1"]), 2):
        assert (sorted([*split.train, *split.validation]), split.test.tolist()) == ([0, 1, 2, 3], [4, 5])


@pytest.mark.parametrize("text", ["1 2 3\n4 5 6\n7 8 9\n", "1\t2\t3\n4\t\t6\n7\t8\t9\n", "0 0 0\n0 1 1\n1 0 1\n"])
def test_a_table_of_three_columns_is_not_taken_for_fann(saved, text):
    table = data.read_table(saved(text))
    assert (table.names, len(table)) == (["0", "1", "2"], 3)


def test_patterns_and_tables_stand_in_for_one_another(saved, tmp_path):
    (tmp_path / "named.csv").write_text("t,a,b\n0.5,1,2\n1.5,3,5\n")
    model = netdsl.load("2-1", engine="numpy")
    model.fit(tmp_path / "named.csv", target="t", epochs=1)
    assert model.evaluate(saved("2 2 1\n1 2\n0.5\n3 5\n1.5\n")) == model.evaluate(tmp_path / "named.csv")
    with pytest.raises(netdsl.DataError, match="has 1 input, but the network takes 2"):
        model.predict(saved("1 1 2\n1\n2 3\n"))


@pytest.mark.parametrize(
    "kind, old, new, message, line",
    [
        ("proben1", "1 1 0 1", "1 1 0", "has 3 numbers, and the header says 4", 11),
        ("proben1", "test_examples=2", "test_examples=1", "goes on past", 13),
        ("proben1", "real_out=0\n", "", "no `real_out` line", 6),
        ("fann", "6 2 2", "999999999999 2 2", "ends in row 7", 13),
        ("fann", "0.25", "0,25", "`0,25` is not a finite number", 10),
        ("snns", "input units : 2", "input units : 99999999999999", "ends in row 1", 19),
        ("snns", "patterns : 6", "patterns : six", "`six` is not a count", 4),
        ("snns", "generated at 10", "Remap function : Inverse\n#", "remap function `Inverse` is not supported", 2),
        ("classes", "0.75", "1_0", "`1_0` is not a finite number", 13),
    ],
)
def test_faults_name_their_line(saved, kind, old, new, message, line):
    with pytest.raises(netdsl.DataError, match=message) as caught:
        data.read_table(saved(FILES[kind].replace(old, new)))
    assert caught.value.span.line == line


def test_networks_and_data_in_each_others_place(saved):
    with pytest.raises(netdsl.Error, match="holds a network"):
        data.read_table(saved("FANN_FLO_2.1\n"))
    for text in FILES.values():
        with pytest.raises(netdsl.Error, match="holds data"):
            netdsl.load(saved(text))


def test_the_real_collections(reference_data):
    for path in [*reference_data.glob("proben1/*1.dt"), *reference_data.glob("fann/*")]:
        assert data.read_table(path).defaults["target"]
    cancer = data.prepare(netdsl.parse("network n = 9-2"), source=reference_data / "proben1/cancer1.dt")
    assert [len(cancer.train), len(cancer.validation), len(cancer.test)] == [350, 175, 174]
