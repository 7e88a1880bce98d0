import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netdsl
from netdsl import data
from netdsl.reading import streams

CLEAN = "size,mass,kind\n1.5,20,café\n2.25,NA,tea\n-3.5,1e3,café\n4.125,7,tea\n"
CONTENT = {"size": [1.5, 2.25, -3.5, 4.125], "mass": [20, None, 1000, 7], "kind": ["café", "tea", "café", "tea"]}


def content(table):
    return {
        name: [None if cells.is_missing[row] else cells.label(row) for row in range(len(table))]
        for name, cells in table.columns.items()
    }


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'size,mass,kind\n"1,5",20,café\n"2,25",,tea\n"-3,5",1000,café\n"4,125",7,tea\n',
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "".join("".join(f"{cell:>9}" for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "title above aligned": "Drinks, as sold in May\n" + CLEAN.replace(",", "   "),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "separate accent": CLEAN.replace("é", "e\u0301", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "title": "Drinks sold\n\n" + CLEAN,
    "padded title": "Drinks sold,,\n,,\n" + CLEAN,
    "title with a comma": "Drinks, sold\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("tea\n", "tea\n\n,,\n  \n"),
    "spaces round cells": CLEAN.replace(",", " , "),
    "spaces round quotes": "\n".join(" , ".join(f'"{c}"' for c in line.split(",")) for line in CLEAN.splitlines()),
    "question mark": CLEAN.replace("NA", "?"),
    "numpy header": "# " + CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),  # it is part of a test's name, on which all workers must agree
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, form):
    assert content(read(SAVED[form])) == CONTENT


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    assert content(data.read_table("-")) == CONTENT


@pytest.mark.parametrize("dtypes", [lambda frame: frame, pd.DataFrame.convert_dtypes, lambda f: f.astype("category")])
def test_data_frames(dtypes):
    assert content(data.read_table(dtypes(pd.read_csv(io.StringIO(CLEAN))))) == CONTENT


@pytest.mark.parametrize(
    "text, names, rows",
    [
        (CLEAN.partition("\n")[2], ["0", "1", "2"], 4),
        ("A title\n1,2\n3,4\n", ["0", "1"], 2),
        ("1\n2\n3\n", ["0"], 3),
        ("sun spots\n1\n2\n3\n", ["sun spots"], 3),
        ("sky,play\nsun,no\nrain,yes\nsun,yes\n", ["sky", "play"], 3),
        ("sun,no\nrain,yes\nsun,yes\n", ["0", "1"], 3),
        (",x\n0,5\n1,6\n", ["unnamed 0", "x"], 2),
        ("0,1,2,3\n5.5,6,7,8\n", ["0", "1", "2", "3"], 1),
        ("NA,2\n3,4\n5,6\n", ["0", "1"], 3),
        ("a,?,?\nb,1,2\na,3,4\n", ["0", "1", "2"], 3),
        ('x\n1\n""\n3\n', ["x"], 3),
        ("x,y\n", ["x", "y"], 0),
    ],
)
def test_header_or_first_row(read, text, names, rows):
    if not rows:
        with pytest.raises(netdsl.DataError, match="no rows"):
            read(text)
    else:
        table = read(text)
        assert (table.names, len(table)) == (names, rows)


def test_a_doubtful_header_is_settled_by_an_option_or_a_known_name(read):
    text = "size,2019,2020\n1,2,3\n4,5,6\n"
    with pytest.raises(netdsl.DataError, match="header=true"):
        read(text)
    assert read(text, header=True).names == read(text, known=["size"]).names == ["size", "2019", "2020"]


@pytest.mark.parametrize(
    "text, line, cause",
    [
        ("1,2\n3,4\n5,6,7\n", 3, "3 cells"),
        ("1,2\n3,4,5\n6,7,8\n", 1, "2 cells"),
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", 4, "2 cells"),
        ("a,b\n1,2,3\n4,5,6\n", 1, "2 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', 2, "never closed"),
        ("a,b,a\n1,2,3\n", 1, "more than one"),
        ("a,b\n" + "1,2\n" * 300 + "3\n", 302, "1 cell"),
    ],
)
def test_faults_name_their_line(read, text, line, cause):
    with pytest.raises(netdsl.DataError, match=cause) as fault:
        read(text)
    assert fault.value.span.line == line


@pytest.mark.parametrize("cell", ["soon", "1_0", "infinity", "1e999"])
@pytest.mark.parametrize("above", [2, 300])
def test_text_among_numbers_is_refused_at_its_line(read, cell, above):
    table = read("a,b\n" + "1.5,2\n" * above + f"{cell},3\n")
    with pytest.raises(netdsl.DataError, match="not a number, in column `a`") as fault:
        table.numbers("a")
    assert fault.value.span.line == above + 2


def test_a_comma_that_may_mark_thousands_is_not_guessed_at(read):
    text = "a\tb\n1,234\t1\n5,678\t2\n"
    assert not read(text).columns["a"].is_text
    with pytest.raises(netdsl.DataError, match="decimal=comma"):
        read(text).numbers("a")
    assert read(text, decimal="comma").numbers("a").tolist() == [1.234, 5.678]


@pytest.mark.parametrize(
    "content, cause",
    [(b"", "empty"), (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text"), (SAVED["gzip"][:-12], "cannot read")],
)
def test_files_that_are_not_tables(read, content, cause):
    with pytest.raises(netdsl.Error, match=cause):
        read(content)


words = st.sampled_from(["a", "b c", 'say "hi"', "x,y", "one\ntwo", "1.5.6", "żółw", "k;l"])
cells = st.one_of(st.floats(allow_nan=False, allow_infinity=False), st.none())


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), cells, words), min_size=1, max_size=30), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_reads_back_across_blocks(tmp_path_factory, rows, separator):
    rows = [(1, 2.5, "a")] * 120 + rows * 3
    path = tmp_path_factory.mktemp("blocks") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("n", "x", "word"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "BLOCK", 200)
        table = data.read_table(path)
    assert list(zip(*content(table).values(), strict=True)) == rows


@pytest.mark.parametrize("late", ["", "007", "1.10", "Żółw", "eight ch", "x" * 60, "9007199254740993", "1_0"])
@pytest.mark.parametrize("usual", ["{}", "n{}", "7205759406000000{:02}"])
def test_a_long_column_of_names_keeps_a_late_one_that_is_unlike_the_rest(read, monkeypatch, usual, late):
    monkeypatch.setattr(streams, "BLOCK", 1000)
    names = [usual.format(row * 7 % 31) for row in range(600)]
    names[400] = late
    table = read("name,x\n" + "".join(f"{name},0.5\n" for name in names), spelled=["name"])
    assert [f"{it:g}" if isinstance(it, float) else it or "" for it in content(table)["name"]] == names


@pytest.mark.parametrize("late", ["1_0", "inf", "soon"])
def test_a_late_word_among_measurements_with_gaps_is_refused(read, monkeypatch, late):
    monkeypatch.setattr(streams, "BLOCK", 1000)
    rows = "a,b\n" + "1.5,2\n,3\nNA,4\n" * 200
    assert content(read(rows))["a"] == [1.5, None, None] * 200
    with pytest.raises(netdsl.DataError, match=f"`{late}` is not a number"):
        read(f"{rows}{late},5\n").numbers("a")


def test_long_files_with_decimal_commas_keep_their_words(read):
    table = read("x;name\n" + "1,25;Smith, J.\n" * 500)
    assert content(table) == {"x": [1.25] * 500, "name": ["Smith, J."] * 500}


def test_a_clean_file_does_not_pay_for_the_detectors(tmp_path):
    (tmp_path / "t.csv").write_text("a,b c\n1,2\n3,4\n")
    code = "import sys; from netdsl import data; data.read_table('t.csv'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "netdsl.reading.delimited" in modules
    assert not {"clevercsv", "chardet", "dateutil", "pandas"} & set(modules)


@pytest.mark.parametrize("name", ["abalone", "iris", "mpg", "penguins", "titanic", "wine", "winequality-red"])
def test_real_tables_read_as_pandas_reads_them(reference_data, name):
    path = reference_data / "csv" / f"{name}.csv"
    options = {"header": None} if name in ("abalone", "wine") else {"sep": ";"} if "quality" in name else {}
    frame = pd.read_csv(path, **options)
    table = data.read_table(path)
    assert content(table) == content(data.read_table(frame))
    for column in frame.select_dtypes("number"):
        np.testing.assert_array_equal(table.numbers(str(column)), frame[column])


def test_a_dict_of_columns_is_a_table():
    columns = {"size": [1.5, None, float("nan"), 4], "kind": ["a", "b", None, "a"], "count": np.arange(4)}
    assert content(data.read_table(columns)) == content(data.read_table(pd.DataFrame(columns)))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"a": [1, 2], "b": [1]}, "`b` has 1 row, but `a` has 2"),
        ({"a": "word"}, "`a` is not a flat list"),
        ({"a": np.eye(2)}, "`a` is not a flat list"),
        ({}, "empty"),
    ],
)
def test_a_dict_that_is_no_table_is_refused(columns, cause):
    with pytest.raises(netdsl.DataError, match=cause):
        data.read_table(columns)
