"""Tables as people, spreadsheets and other programs write them."""

import gzip
import io
import sys
import warnings
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import netdsl
from netdsl import files


@pytest.fixture
def fit(tmp_path):
    """A model that has been trained on some text, saved and opened again, and a function that predicts from text."""

    def fit(text, **options):
        (tmp_path / "old.csv").write_text(text, encoding="utf-8")
        model = netdsl.load("_-3-_", engine="numpy")
        model.fit(tmp_path / "old.csv", method="adam", epochs=2, split="none", **options)
        model.save(tmp_path / "m")
        model = netdsl.load(tmp_path / "m", engine="numpy")

        def predict(text):
            (tmp_path / "new.csv").write_text(text, encoding="utf-8")
            return np.ravel(model.predict(tmp_path / "new.csv")).tolist()

        return {column.name: column.options for column in model.network.columns}, predict

    return fit


def column(cells, separator="\t"):
    return "".join(f"{cell}{separator}{row}\n" for row, cell in enumerate(["a", *cells])).replace("0\n", "b\n", 1)


@pytest.mark.parametrize("text, encoding", [("≥65", "utf-8"), ("Ä Ö", "cp1252"), ("café", "cp1252"), ("ż", "utf-16")])
def test_text_is_decoded_whatever_its_length(text, encoding):
    for rows in (1, 7, 60_000):
        whole = "1,2\n" * rows + text
        assert files.decode(whole.encode(encoding), "t") == whole


@pytest.mark.parametrize(
    "cells, numbers",
    [
        (["774 €", "1097 €", "0"], [774, 1097, 0]),
        (["USD 774", "USD 1,097.50"], [774, 1097.5]),
        (["$1,097", "-$5", "($2.50)"], [1097, -5, -2.5]),
        (["774 m2", "80 m2"], [774, 80]),
        (["12%", "0.5 %"], [0.12, 0.005]),
        (["1.097,5", "1.640"], [1097.5, 1640]),
        (["1 097", "1'640", "−5"], [1097, 1640, -5]),
        (["１．５", "－２"], [1.5, -2]),
        (["1,234,567", "1,097"], [1234567, 1097]),
        (["1.5", "N/A", "2", "NULL", "3"], [1.5, np.nan, 2, np.nan, 3]),
    ],
)
def test_numbers_as_people_write_them(read, cells, numbers):
    table = read(column(cells))
    assert not table.columns["a"].is_text
    np.testing.assert_array_equal(table.numbers("a"), numbers)


@pytest.mark.parametrize(
    "cells, cause",
    [
        (["774", "1.097"], "may be 1.097 or 1097.*decimal=comma"),
        (["774"] * 300 + ["1.000"], "may be 1 or 1000"),
        (["1.5", "1.25", "1,234"], "may be 1234 or 1.234"),
        (["5 kg", "300 g"], "another unit"),
        (["1.5", "2", "12%"], "other numbers have none"),
    ],
)
def test_a_doubtful_number_is_an_error_that_names_the_doubt(read, cells, cause):
    with pytest.raises(netdsl.DataError, match=f"(?s){cause}"):
        read(column(cells)).numbers("a")


def test_a_later_table_is_read_as_training_read_its_own(fit):
    _, predict = fit("area;y\n774 m2;1,5\n1.097 m2;2,5\n1.640 m2;4,5\n", target="y")
    assert predict("area;z\n1.097;a\n") == predict("area;z\n1.097 m2;a\n") == predict("area\n1097\n")
    with pytest.raises(netdsl.DataError, match="not written as in training"):
        predict("area;z\n5 ft;a\n")


def test_categories_keep_their_spelling(fit, read):
    rows = "07030,1.1,1.5\n10001,1.10,2.5\n00501,1.2,3.5\n" * 2
    columns, predict = fit("zip,code,y\n" + rows, target="y", categorical="code")
    assert columns["zip"]["categories"] == ["00501", "07030", 10001]
    assert columns["code"]["categories"] == [1.1, "1.10", 1.2]
    assert predict("zip,code\n07030,1.1\n") == predict("zip,code\n7030,1.1\n") != predict("zip,code\n07030,1.10\n")
    late = column(["10001"] * 300 + ["07030"], ",")
    assert read(late).columns["a"].is_text and not read(late, numeric=["a"]).columns["a"].is_text
    # Earlier releases stored these categories as numbers.
    assert read(late).columns["a"].places([7030.0, 10001.0])[-2:].tolist() == [1, 0]


def test_a_few_numbers_beside_a_letter_are_classes(fit):
    columns, _ = fit(column([*"3333123355U21U"], ","), target="a")
    assert columns["a"]["categories"] == [1, 2, 3, 5, "U"]


@pytest.mark.parametrize("code", [-999, "-999", [-999.0]])
def test_a_gap_code_may_be_a_number(fit, code):
    columns, predict = fit("x,y\n1.5,1.5\n-999.0,2.5\n2.5,-999\n4.5,3.5\n", target="y", missing=code)
    assert (columns["x"]["fill"], columns["y"]["fill"]) == (3, 2.5)
    assert predict("x\n-999\n") == predict("x\n3\n")


@pytest.mark.parametrize(
    "text",
    [
        "# a station\n# \n# wind,temp\n# \n5.1,11.2\n9.5,20\n",
        '# one, two\n#a 5" note\n' * 150 + "wind,temp\n5.1,11.2\n# 1,2\n9.5,20\n# the end",
        '"wind" "temp"\n"1" 5.1 11.2\n"2" 9.5 20\n',
        "Price,wind,temp\nTicker,Z,Z\nDate,,\n2021-03-01,5.1,11.2\n2021-03-02,9.5,20\n",
        "wind,temp\nm/s,°C\n5.1,11.2\n9.5,20\n",
        "sep=;\nwind;temp\n5.1;11.2\n9.5;20\n",
        "#id,wind,temp\n#a,5.1,11.2\n#b,9.5,20\n",
        "wind,temp\n5.1,11.2,\n9.5,20,\n",
    ],
    ids=range(8),
)
def test_comments_row_names_and_more_header_rows(read, text):
    table = read(text)
    assert (table.numbers("wind").tolist(), table.numbers("temp").tolist()) == ([5.1, 9.5], [11.2, 20])


def test_pattern_files_with_decimal_commas(read):
    table = read("2 1 1\n0,5\n1\n-0,25\n0\n")
    assert table.numbers("x[0]").tolist() == [0.5, -0.25]


FRAME = pd.DataFrame({"day": pd.to_datetime(["2024-01-02", "2024-03-04"]), "zip": ["07030", "a"], "x": [1.097, None]})


@pytest.mark.parametrize("write", [lambda to: FRAME.to_excel(to, index=False, startrow=2), FRAME.to_parquet])
def test_workbooks_and_parquet_files(read, write):
    write(content := io.BytesIO())
    table = read(content.getvalue())
    assert table.dates("day")[0].tolist() == [datetime(2024, 1, 2), datetime(2024, 3, 4)]
    assert table.columns["zip"].factors()[0] == ["07030", "a"]
    np.testing.assert_array_equal(table.numbers("x"), [1.097, np.nan])


def test_parquet_without_its_library_says_what_to_install(read, monkeypatch):
    content = FRAME.to_parquet()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(netdsl.DataError, match=r"netdsl\[parquet\]"):
        read(content)


def zip_bomb():
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", " " * 10**7)
    return content.getvalue()


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(b"a,b\n1,2\n" + b"\n" * 10**7),
        lambda: b"a,b\n1,2\n" + b"\n" * 10**7,
        lambda: b"1," * 5_000_000,
        lambda: b"1," * 300_000,
        lambda: gzip.compress(b"\n" * 10**7),
        lambda: gzip.compress(b",\n" * 10**7),
        lambda: gzip.compress(b"#\n" * 10**7),
        zip_bomb,
        far_cell,
    ],
)
def test_reading_has_limits(read, make):
    with pytest.raises(netdsl.DataError, match="limit"):
        read(make())


def test_a_table_is_found_below_many_blank_rows(read):
    table = read(";;\n" * 300 + "a;b;c\n1;2;3\n4;5;6\n")
    assert table.numbers("c").tolist() == [3, 6] and table.lines.tolist() == [302, 303]


SALES = (
    "day;shop;units;price\n13.01.2024;a;2;1,50 €\n14.01.2024;b;4;2,00 €\n15.01.2024;a;7;1,00 €\n16.01.2024;b;3;3,50 €\n"
)


@pytest.mark.parametrize(
    "foot",
    [
        "Total;;16;8,00 €",
        ";;;\n;Grand total:;16;8",
        "Summe;;;",
        "Total;all;16;2,00 €",
        ";;;8,00 €",
        "Yhteensä;kaikki;16;8,00 €",
        "Total;;16;8,00 €\nAverage;;4;2,00 €\nMax;;7;3,50 €",
    ],
)
def test_totals_at_the_foot_are_not_examples(read, foot):
    table = read(SALES + foot)
    assert table.numbers("units").tolist() == [2, 4, 7, 3] and table.numbers("price").tolist() == [1.5, 2, 1, 3.5]
    assert str(table.dates("day")[0][-1]).startswith("2024-01-16") and list(table.columns["shop"].words) == ["a", "b"]
    assert "of totals at the foot" in table.notes[-1]


@pytest.mark.parametrize(
    "text",
    [
        "firm,staff,sales\nBP,70,210\nEni,30,90\nShell,90,320\nTotal,100,220",
        "name,age\nAda,30\nBo,25\nMax,30",
        "grade,mark\nAverage,2\nGood,3\nPoor,1\nAverage,2",
        "id,n\na,1\nb,2\nc,3\nd,4\ne,10",
        "source,target,weight\nx,h,1\ny,h,1\nh,sum,2",
        "a,b,y\n1,0,1\n0,1,0\n0,0,1\n0,0,1\n1,1,",
        "a,y\n1e308,1\n1e308,2\n3,4\n5,6",
    ],
)
def test_a_last_row_that_only_looks_like_a_total_stays(read, text):
    assert len(read(text)) == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "area,shop,n\nN,a,2\nN,b,4\nN total,,6\nS,a,7\nS,b,3\nS total,,10\nGrand total,,16",
        "area,shop,n\nN,a,2\nN,b,4\n,Subtotal,6\nS,a,7\n,Subtotal,7\nTotal,,13\nS,b,3\n,Subtotal,3",
        "area,shop,n\nN,a,2\nN,b,4\nSubtotal,,6\nS,a,7\nS,b,3",
        "shop,n\na,$2\nb,$4\nSubtotal,$6\nc,$7\nd,$3\nSubtotal,$10\nTotal,$16",
    ],
)
def test_subtotals_are_not_examples(read, text):
    table = read(text)
    assert table.numbers("n").tolist() == [2, 4, 7, 3] and table.columns["shop"].is_word.all()
    assert "subtotals" in table.notes[-1] and "from line 4" in table.notes[-1]


@pytest.mark.parametrize(
    "text",
    [
        "sex,year,n\nF,2020,2\nM,2020,4\nTotal,2020,6\nF,2021,3\nM,2021,4\nTotal,2021,7",
        "firm,note,n\nBP,a,2\nEni,b,4\nTotal,,6\nBP,a,3\nEni,b,4\nTotal,,5\nBP,a,1",
        "source,target,weight\nx,h,1\ny,h,1\nsum,z,2\nh,sum,2\nsum,y,2\nz,y,1",
        "source,target,weight,note\nx,sum,1,\nsum,y,1,\nx,y,1,",
        "part,n\naxon,1\nspine,2\nsoma,3\naxon,5",
    ],
)
def test_rows_that_only_look_like_subtotals_stay(read, text):
    assert len(read(text)) == text.count("\n")


@pytest.mark.parametrize("known", [[], ["load"]])
@pytest.mark.parametrize(
    "header", ["day,load\n,-", "day,load\ndate,MW", "Details,Details\nday,load", "Details,\nday,load"]
)
def test_a_header_of_two_rows_above_one_column_of_numbers(read, header, known):
    table = read(f"{header}\n2024-01-01,5\n2024-01-02,7\n2024-01-03,6\n", known=known)
    assert table.names == ["day", "load"] and table.numbers("load").tolist() == [5, 7, 6]


def test_a_row_that_groups_the_columns_is_passed_over(read):
    rows = "day,shop,price,load\n2024-01-01,a,1,5\n2024-01-02,b,2,7\n"
    assert read(f"Where,,What,\n{rows}").names == ["day", "shop", "price", "load"]
    assert read(f"A,B,C,D\n{rows}", known=["load"]).names == ["day", "shop", "price", "load"]


@pytest.mark.parametrize("size", ["3", "", "N/A"])
def test_an_expected_name_in_the_first_example_does_not_make_it_the_header(read, size):
    table = read(f"worm,kind,size\nAVAL,neuron,{size}\nBWM,muscle,4\nRIM,neuron,5\n", known=["name", "neuron"])
    assert table.names == ["worm", "kind", "size"] and len(table) == 3


@pytest.mark.parametrize("first", ["2024-01-01,absent", "Ada,absent"])
def test_a_slip_in_the_first_row_is_not_taken_for_a_header(read, first):
    rest = "2024-01-02,7\n2024-01-03,6\n" if first[0] == "2" else "Bo,7\nCy,6\n"
    with pytest.raises(netdsl.DataError, match="`absent` is not a number"):
        read(f"key,load\n{first}\n{rest}").numbers("load")


def test_serial_numbers_of_days_are_pointed_out():
    days = np.arange(0, 90, 3)
    serials, dates = {"Order date": 45_292 + days}, {"Order date": np.datetime64("2024-01-01") + days}
    y, options = {"y": days % 7 / 2}, {"target": "y", "method": "least_squares"}
    with pytest.warns(netdsl.Warning, match="`Order date` .* such as 45292.* serial numbers"):
        netdsl.load("_-_").fit(serials | y, **options)
    with warnings.catch_warnings(action="error"):
        netdsl.load("_-_").fit(serials | y, numeric="Order date", **options)
        netdsl.load("_-_").fit({"sales to date": 45_292 + days} | y, **options)
        (model := netdsl.load("_-_")).fit(dates | y, **options)
    with pytest.raises(netdsl.DataError, match="`45292` is not a date") as fault:
        model.predict(serials)
    assert "serial numbers" in fault.value.help


def test_a_ragged_list_names_its_row():
    with pytest.raises(netdsl.DataError, match="row 2 of `X`"):
        netdsl.load("2-1", engine="numpy").predict([[1, 2], [3, 4], [5], [6, 7]])


def test_a_prediction_too_large_for_float32_is_not_infinite(tmp_path):
    model = netdsl.load("_-_")
    model.fit({"a": np.arange(20) % 7, "y": np.arange(20) % 7 * 1e20}, target="y", method="least_squares")
    model.parameters *= 1e20
    (tmp_path / "new.csv").write_text("a\n6\n")
    assert 1e40 < model.predict(tmp_path / "new.csv")[0] < 1e41
