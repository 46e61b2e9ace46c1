import csv
import datetime
import gzip
import re
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.io import delimited, files
from bayesieve.models.inputs import data

CLEAN = "sample,study,A,B\n007,x,1.5,-2\nNA,y,0.25,1200\ns3,x,-3,4.5\n"
EXPECTED = pd.DataFrame(
    {"study": ["x", "y", "x"], "A": [1.5, 0.25, -3], "B": [-2, 1200, 4.5]}, ["007", "NA", "s3"]
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_clean(frame):
    pd.testing.assert_frame_equal(frame, EXPECTED, check_names=False)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("1200", "1.200,0"),
    "quoted thousands": CLEAN.replace("1200", '"1,200"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Tumours, second batch\n\n" + CLEAN,
    "padded title": "Tumours;;;\n;;;\n" + EUROPEAN,
    "comments": "# made by a script, version 2, today\n" * 5 + CLEAN,
    "full-width comments": "#Sample,Study,a,b\n#STRING,STRING,NUMBER,NUMBER\n#1,1,1,1\n" + CLEAN,
    "one full-width comment": "# made, by, a, script\n" + CLEAN.replace("sample", "tumour"),
    "header behind a #": "# made, by, a, script\n#" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on the data only": CLEAN.replace("\n", ",\n").replace("B,", "B"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "R write.csv": CLEAN.replace("sample", '""'),
    "R write.table": CLEAN.replace("sample,", "").replace(",", " "),
    "R with tabs": CLEAN.replace("sample,", "").replace(",", "\t"),
    "R with semicolons": EUROPEAN.replace("sample;", ""),
    "typeset minus": CLEAN.replace("-", "−"),
    "exponents": CLEAN.replace("1200", "1.2E+03"),
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_people_save_them_give_the_clean_result(read, form):
    assert_clean(read(SAVED[form]))


def test_every_format_gzipped_or_not_and_either_way_up(tmp_path, read):
    EXPECTED.to_excel(tmp_path / "a.xlsx")
    EXPECTED.to_parquet(tmp_path / "a.parquet")
    EXPECTED.reset_index().to_parquet(tmp_path / "b.parquet")
    EXPECTED.to_csv(tmp_path / "a.tsv", sep="\t")
    for path in list(tmp_path.iterdir()):
        assert_clean(bs.read_table(path))
        assert_clean(read(gzip.compress(path.read_bytes()), f"{path.name}.gz"))
    assert_clean(read(EXPECTED.T.to_csv(), samples="columns"))
    turned = read(EXPECTED[["A", "B"]].T.to_parquet(), "c.parquet", samples="columns")
    assert turned.equals(EXPECTED[["A", "B"]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,A,B,A\ns1,1,2,3\n", "repeats the column names 'A'"),
        ("id,A, A \ns1,1,2\n", "repeats the column names 'A'"),
        (",A\ns1,1\ns1,2\n", "repeats the row names 's1'"),
        ("id,A,,B\ns1,1,2,3\n", "column without a name, after 'A'"),
        (CLEAN + "s4,x,1\n", "line 5 .* has 3 cells"),
        (CLEAN.replace("1.5", "1,5"), "line 2 .* has 5 cells"),
        ("a,b,c\n1,2,3,4,5,6\n7,8,9,1,2,3\n", "line 2 .* has 6 cells"),
        (CLEAN.replace("y,", '"y,'), "line 3.*quotation mark"),
        ("a,b\n1,2,3,4\n7,8,9,1\n", "no header: line 2"),
        ("id,A\ns1,1,5\ns2,2,5\n", "line 2 .* has 3 cells"),
        (CLEAN + "Total,,1,2\n", "summary"),
        (CLEAN.split("\n", 1)[1], "no header"),
        ("id;A\ns1;1.234\ns2;2.500\n", r"'1.234' \(row 's1', column 'A'\).*decimal="),
        ("id\tA\ns1\t1,234\ns2\t987\n", "'1,234'.*decimal="),
        ("id\tA\ns1\t1.234\ns2\t987\n", "'1.234'.*decimal="),
        ("id;A\ns1;0.5\ns2;0,5\n", "both decimal points"),
        ("", "is empty"),
        ("id,A\n", "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("id,Größe\ns1,1\n".encode("latin-1"), "not UTF-8"),
        ('!Series_title\t"x"\n!Sample_title\t"a"\n', "read_geo"),
    ],
)
def test_what_cannot_be_read_surely_is_refused_by_its_cause(read, content, cause):
    with pytest.raises(bs.InputError, match=cause):
        read(content)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.parquet"])
def test_a_file_of_another_format_or_none_is_refused(read, tmp_path, name):
    with pytest.raises(bs.InputError, match="No such file"):
        bs.read_table(tmp_path / name)
    with pytest.raises(bs.InputError, match=name):
        read(CLEAN, name)


NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=list("abc"))
ROW_LABELS = {
    "shuffled": NUMBERS.sample(frac=1, random_state=0),
    "filtered": NUMBERS[NUMBERS["a"] > 0],
    "reversed range": NUMBERS[::-1],
    "range from 3": NUMBERS[3:],
    "two levels": NUMBERS.set_axis(pd.MultiIndex.from_product([[2, 1], list("uvwxyz")])),
}


@pytest.mark.parametrize("form", ROW_LABELS)
def test_parquet_keeps_the_row_labels_that_pandas_stored(read, form):
    frame = ROW_LABELS[form]
    pd.testing.assert_frame_equal(read(frame.to_parquet(), "a.parquet"), frame)
    pd.testing.assert_frame_equal(read(frame.to_parquet(), "a.parquet", index=True), frame)
    pd.testing.assert_frame_equal(read(frame.to_parquet(), "a.parquet", samples="columns"), frame.T)
    assert read(frame.to_parquet(), "a.parquet", index=False).index.tolist() == [*range(len(frame))]


def test_shuffled_parquet_rows_meet_their_own_outcomes(tmp_path):
    y, path = NUMBERS["a"] + NUMBERS["c"] / 10, tmp_path / "a.parquet"
    expected = bs.exact(bs.Linear(NUMBERS[["a", "b"]], y)).pip
    table = pa.Table.from_pandas(ROW_LABELS["shuffled"][["a", "b"]])
    for stored in (table, table.replace_schema_metadata()):
        pq.write_table(stored, path)
        pd.testing.assert_series_equal(bs.exact(bs.Linear(bs.read_table(path), y)).pip, expected)


def test_a_column_of_ids_goes_before_parquets_row_numbers(read):
    assert_clean(read(EXPECTED.reset_index().set_axis([7, 2, 5]).to_parquet(), "a.parquet"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_a_named_encoding_is_used(read, encoding):
    frame = read("id\tGröße\tOrt\ns1\t1\tKöln €\n".encode(encoding), encoding=encoding)
    assert frame.to_dict() == {"Größe": {"s1": 1}, "Ort": {"s1": "Köln €"}}
    with pytest.raises(bs.InputError, match="no encoding 'ansi-x'"):
        read(CLEAN, encoding="ansi-x")


@pytest.mark.parametrize("form", SAVED)
def test_the_size_of_a_block_changes_nothing(read, monkeypatch, form):
    monkeypatch.setattr(delimited, "BLOCK_CELLS", 1)
    assert_clean(read(SAVED[form]))


def test_what_shows_only_far_down_a_file_still_counts(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CELLS", 50)
    top = "id;A;B\n" + "".join(f"s{i};1.100;{i}\n" for i in range(150))
    assert read(top + "z;0,5;1\n")["A"].tolist() == [1100] * 150 + [0.5]
    assert read(top + 'z;"two\nlines";0.5\n', missing=[])["A"].tolist()[-2:] == [
        "1.100",
        "two\nlines",
    ]
    assert read(top + "s0;0.5;1\n").columns.tolist() == ["id", "A", "B"]
    with pytest.raises(bs.InputError, match=r"line 152 .* has 2 cells"):
        read(top + "z;0.5\n")
    with pytest.raises(bs.InputError, match="both decimal points"):
        read(top.replace("s0;1.100", "s0;0.5") + "z;0,5;1\n")


def test_text_is_not_kept_while_numbers_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CELLS", 5_000)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 300))).add_prefix("g")
    frame.assign(study="a").to_csv(tmp_path / "a.csv")
    bs.read_table(tmp_path / "a.csv")  # so that imports are not counted
    tracemalloc.start()
    bs.read_table(tmp_path / "a.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * frame.size


def test_a_cut_download_is_refused(read):
    with pytest.raises(bs.InputError, match="ended before"):
        read(gzip.compress(CLEAN.encode())[:-12], "table.csv.gz")


def test_decimal_settles_an_ambiguous_number(read):
    assert read("id;A\ns1;1.234\n", decimal=".").iat[0, 0] == 1.234
    assert read("id;A\ns1;1.234\n", decimal=",").iat[0, 0] == 1234
    assert read("id\tA\ns1\t7.125\ns2\t9.500\n")["A"].tolist() == [7.125, 9.5]


def test_the_row_labels_are_found_or_named(read):
    assert read("A,B\n1,2\n3,4\n").shape == (2, 2)
    assert read("A,B\n12%,2\n−3.5,4\n1 200,5\n").shape == (3, 2)
    assert read("arm,B\nx,2\nx,4\n").shape == (2, 2)
    assert read("code,B\n007,2\n07,4\n").index.tolist() == ["007", "07"]
    assert read("id,B\n1,2\n2,4\n").index.tolist() == ["1", "2"]
    assert read("A,no\n1,1.10\n3,1.1\n", index="no").index.tolist() == ["1.10", "1.1"]
    assert read("id,B\na,2\nb,4\n", index=False).columns.tolist() == ["id", "B"]
    assert read("id,7157,2099\na,2,1\n").columns.tolist() == ["7157", "2099"]
    with pytest.raises(bs.InputError, match="no column 'ID'"):
        read(CLEAN, index="ID")


@pytest.mark.parametrize("top", ["er\n", ",er\n", "Outcomes\nid,er\n", "Outcomes,\nid,er\n"])
@pytest.mark.parametrize("labels", [("pos", "neg", "pos"), (1, 0, 1)])
def test_a_table_of_one_column_keeps_its_first_row(read, top, labels):
    frame = read(top + "".join(f"s{i},{label}\n" for i, label in enumerate(labels)))
    assert frame["er"].tolist() == list(labels)


def test_cells_are_missing_boolean_or_left_as_text(read):
    with pytest.warns(bs.BayesieveWarning, match=r"'n\.d\.' in 'C'"):
        frame = read("id;A;B;C;D\na;NA;TRUE;0,5;01\nb;;false;n.d.;1\nc;2,5;TRUE;1,5;NA\n")
    assert frame["A"].isna().tolist() == [True, True, False]
    assert frame["B"].tolist() == [True, False, True]
    assert frame["D"].fillna("missing").tolist() == ["01", "1", "missing"]
    with pytest.raises(bs.InputError, match=r"'C' of X holds text, such as 'n\.d\.', in rows 'b'"):
        bs.Linear(frame[["C"]], [1, 2, 4])


def test_a_workbook_with_a_title_and_two_sheets(tmp_path):
    rows = [[None, "Tumours"], [], [None, "id", "A", "B"], [None, 1, 1.234, 2], [None, 2, 987]]
    path = workbook(tmp_path / "a.xlsx", values=rows, notes=[["Measured twice"]])
    with pytest.raises(bs.InputError, match="'values', 'notes'"):
        bs.read_table(path)
    frame = bs.read_table(path, sheet="values").fillna(-1)
    assert frame.to_dict() == {"A": {"1": 1.234, "2": 987}, "B": {"1": 2, "2": -1}}


def test_numbers_that_a_workbook_holds_as_text(tmp_path):
    path = workbook(tmp_path / "a.xlsx", a=[["A", "B"], ["0.5", "1,200"]])
    assert bs.read_table(path).to_numpy().tolist() == [[0.5, 1200]]
    with pytest.raises(bs.InputError, match="numbers as text"):
        bs.read_table(workbook(path, a=[["A", "B"], ["0,5", 1.234]]))


def test_a_gene_that_became_a_date_is_refused(tmp_path):
    rows = [["gene", "s1"], ["ESR1", 1], [datetime.date(2020, 9, 2), 2]]
    with pytest.raises(bs.InputError, match="SEPT2"):
        bs.read_table(workbook(tmp_path / "a.xlsx", genes=rows), samples="columns")


def test_too_many_cells_are_refused_before_they_are_parsed(read):
    wide = ",".join(f"g{j}" for j in range(30_000)) + "\n"
    with pytest.raises(bs.InputError, match="limit of 500,000,000 cells"):
        read(wide * 10 + "ragged\n" * 20_000)


@pytest.mark.parametrize(
    ("module", "limit", "name"),
    [
        (files, "MAX_BYTES", "a.csv.gz"),
        (files, "MAX_LINES", "a.csv"),
        (files, "MAX_LINE", "a.csv"),
        (files, "MAX_WORKBOOK_BYTES", "a.xlsx"),
        (data, "MAX_CELLS", "a.xlsx"),
        (data, "MAX_CELLS", "a.parquet"),
    ],
)
def test_each_limit_holds(tmp_path, monkeypatch, module, limit, name):
    frame = pd.DataFrame(np.zeros((400, 200))).add_prefix("g")
    write = {"xlsx": frame.iloc[:, :3].to_excel, "parquet": frame.to_parquet}
    write.get(name[2:], frame.to_csv)(tmp_path / name)
    monkeypatch.setattr(module, limit, 10_000 if limit == "MAX_BYTES" else 300)
    with pytest.raises(bs.InputError, match="above the limit"):
        bs.read_table(tmp_path / name)


names = st.text('abNA07 ,;"é$=', min_size=1, max_size=6).map(lambda s: f"x{s}".strip())


@given(
    st.lists(names, min_size=2, max_size=5, unique=True),
    st.lists(names, min_size=2, max_size=5, unique=True),
    st.sampled_from([(",", "."), ("\t", "."), (";", ","), ("\t", ","), (",", ",")]),
    st.sampled_from(["rows", "columns"]),
    st.integers(0, 1000),
)
def test_what_pandas_writes_is_read_back_exactly(
    tmp_path_factory, rows, columns, marks, samples, seed
):
    rng, shape = np.random.default_rng(seed), (len(rows), len(columns))
    frame = pd.DataFrame(rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape), rows, columns)
    path = tmp_path_factory.getbasetemp() / "any.csv"
    quoting = csv.QUOTE_ALL if seed % 2 else csv.QUOTE_MINIMAL
    written = frame if samples == "rows" else frame.T
    written.to_csv(path, sep=marks[0], decimal=marks[1], quoting=quoting)
    pd.testing.assert_frame_equal(bs.read_table(path, samples), frame, check_exact=True)


@given(st.lists(st.text('0019.-+e, "x', max_size=5), min_size=1, max_size=4))
@settings(max_examples=150)
def test_each_cell_is_what_csv_and_float_make_of_it(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "cells.tsv"
    with open(path, "w", newline="") as file:
        writer = csv.writer(file, delimiter="\t", quoting=len(cells) % 2)
        writer.writerows([["id", *"abcd"[: len(cells)]], ["s", *cells]])
    row = bs.read_table(path, decimal=".", missing=[]).loc["s"]
    for cell, value in zip(map(str.strip, cells), row, strict=True):
        try:
            expected = cell if re.match(r"[-+]?0\d", cell) else float(cell or "nan")
        except ValueError:
            expected = cell
        if not re.search(r"\d[, ]\d{3}", cell):  # float knows no thousands
            np.testing.assert_equal(value, expected)
