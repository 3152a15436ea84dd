"""A name is not a number, and what a format declares beats what could be guessed."""

import io
import json
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from cb_gym import CBGymWarning, Encoder, InputError
from cb_gym.data.table import load_table
from cb_gym.envs.problems.tables.table import from_data


@pytest.fixture
def load(tmp_path):
    def call(content, **settings):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_table(tmp_path / "t", **settings)

    return call


def labels_of(table):
    return [table.target.names[each] for each in table.target.classes]


def workbook(rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(content := io.BytesIO())
    return content.getvalue()


FORMS = {
    "csv": lambda ys: "x,y\n" + "".join(f"7,{y}\n" for y in ys),
    "csv, amid blanks": lambda ys: ",y,x\n" + "".join(f",{y},7\n,,\n" for y in ys),
    "xlsx": lambda ys: workbook([["y", "x"], *([y, 7] for y in ys)]),
    "jsonl": lambda ys: "".join(json.dumps({"x": 7, "y": y}) + "\n" for y in ys),
    "parquet": lambda ys: pd.DataFrame({"x": 7, "y": ys}).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("labels", [["1.1", "1.10", "1.2"], ["01", "001", "1"], ["1E2", "100"]])
def test_distinct_spellings_are_distinct_classes(load, form, labels):
    with pytest.warns(CBGymWarning, match="are one number, but are read as two names"):
        assert labels_of(load(FORMS[form](labels), label="y")) == labels
    assert labels_of(load(FORMS[form](labels), label="y", categorical="y")) == labels


@pytest.mark.parametrize("form", FORMS)
def test_one_and_one_point_zero_are_one_class_aloud(load, form):
    content = FORMS[form](["1", "1.0", "2.0", "007"])
    with pytest.warns(CBGymWarning, match=r"reading '1\.0' as '1'.*--keep-case"):
        assert labels_of(load(content, label="y")) == ["1", "1", "2", "007"]
    for setting in ({"keep_case": True}, {"categorical": "y"}):
        assert labels_of(load(content, label="y", **setting)) == ["1", "1.0", "2", "007"]


def test_spellings_stay_apart_as_features_and_in_records(load):
    table = load("v,y\n1.1,a\n1.10,b\n02,a\n", categorical="v")
    assert table.feature_names == ("v=1.1", "v=1.10", "v=2")
    records = [{"v": each} for each in ("1.1", "1.10", "02", 2)]
    assert table.encoder.transform(records).argmax(axis=1).tolist() == [0, 1, 2, 2]
    for records in ([{"v": 1.1}], pd.DataFrame({"v": [1.1]})):
        with pytest.raises(InputError, match=r"could be '1\.1' or '1\.10'"):
            table.encoder.transform(records)


@pytest.mark.parametrize("labels", [["about 1", "1", "2"], ["#DIV/0!", "a", "a"]])
def test_a_stray_cell_is_no_class_in_silence(load, labels):
    content = FORMS["csv"]([*labels, "3"])
    with pytest.raises(InputError, match=f"'{labels[0]}', which looks like a mistake"):
        load(content, header=True)
    assert labels[0] in load(content, header=True, categorical="y").target.names
    with pytest.warns(CBGymWarning, match="1 of the rows"):
        assert labels[0] not in load(content, header=True, missing=labels[0]).target.names


def test_a_cost_matrix_finds_its_classes_by_spelling(tmp_path):
    (tmp_path / "costs.csv").write_text("class,p,q\n1.10,1,2\n1.1,3,4\n7,5,6\n")
    data = pd.DataFrame({"x": 0, "y": ["1.1", "1.10", "007"]})
    problem = from_data(data, categorical="y", shuffle=False, cost_matrix=tmp_path / "costs.csv")
    assert problem.block(0, 0, 3).losses.tolist() == [[3, 4], [1, 2], [5, 6]]


def arff(kind, cells, is_sparse=False):
    row = "{{0 {},1 {}}}\n" if is_sparse else "{},{}\n"
    rows = "".join(row.format(cell, "ab"[at % 2]) for at, cell in enumerate(cells))
    return f"@relation r\n@attribute x {kind}\n@attribute y {{a,b}}\n@data\n{rows}"


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("pattern", "cell"),
    [
        ('"yy-MM-dd"', "24-01-02"),
        ("yyyyMMdd", "20240102"),
        ('"dd/MM/yyyy"', "02/01/2024"),
        ('"yyyy-dd-MM"', "2024-02-01"),
        ("\"d MMM yyyy 'at' h:mm a Z\"", "2 Jan 2024 at 1:00 AM +0100"),
        ("", "2024-01-02T00:00:00"),
    ],
)
def test_an_arff_date_is_read_by_its_declared_format(load, pattern, cell, is_sparse):
    table = load(arff(f"date {pattern}", [f"'{cell}'", "?"], is_sparse), scale=False)
    day = (date(2024, 1, 2) - date(1970, 1, 1)).days
    assert table.contexts.tolist() == [[day, 0], [day, 1]]
    encoder = Encoder.from_dict(table.encoder.to_dict())
    for records in ([{"x": cell}], pd.DataFrame({"x": [cell]}), [{"x": date(2024, 1, 2)}]):
        assert encoder.transform(records).tolist() == [[day, 0]]


@pytest.mark.parametrize(
    ("kind", "message"),
    [("date yyyyMMdd", "'02/01/2024' in line 5.*%Y%m%d"), ("date yyyy-ww", "line 2.*'ww'")],
)
def test_an_arff_date_that_cannot_be_read_is_named(load, kind, message):
    with pytest.raises(InputError, match=message):
        load(arff(kind, ["02/01/2024", "?"]))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    "cells", [["a", "A", "b"], ["NA", "EU", "null"], ["'?'", "b"], ["01", "1", "1.0"]]
)
@pytest.mark.parametrize("is_string", [False, True])
def test_each_declared_arff_value_is_a_value(load, cells, is_string, is_sparse):
    kind, values = (
        "string" if is_string else f"{{{','.join(cells)}}}",
        [x.strip("'") for x in cells],
    )
    table = load(arff(kind, [*cells, "?"], is_sparse))
    names = [table.feature_names[at] for at in table.contexts.argmax(axis=1)]
    assert names == [*(f"x={each}" for each in values), "x is missing"]
    records = [{"x": each} for each in [*values, None]]
    np.testing.assert_array_equal(table.encoder.transform(records), table.contexts)
    assert labels_of(load(arff(kind, cells, is_sparse), label="x")) == values


@pytest.mark.parametrize("rows", [["1,'5%',{2}", "2,b {3}"], ["{0 1},{2}", "{0 2,1 b} {3}"]])
def test_an_arff_comment_may_follow_anything(load, rows):
    lines = ["@relation r", "@attribute x real", "@attribute y {'5%',", "b}", "@data", *rows]
    table = load("".join(f"{line} % it's a {{note}}\n" for line in lines), scale=False)
    assert (table.contexts.tolist(), labels_of(table)) == ([[1], [2]], ["5%", "b"])


def test_merged_cells_share_their_value(load):
    rows = [["Sales"], [], ["town", "p", "q", "y"], ["Oslo", 1, 2, "a"], [None, 3, None, "b"]]
    rows += [["Rome", 4, 5, None], [None, 6, 7, "a"]]
    table = load(workbook(rows, ["A1:D2", "A4:A5", "A6:A7", "B5:C5", "D5:D6"]), scale=False)
    assert table.contexts.tolist() == [[1, 0, 1, 2], [1, 0, 3, 3], [0, 1, 4, 5], [0, 1, 6, 7]]
    assert labels_of(table) == ["a", "b", "b", "a"]


def test_sparse_columns_that_are_mostly_zero_are_not_centred(load):
    x, y = np.array([[0.5, 0, 1], [0, -8, 3], [0, 0, 1], [0, 2, 3], [0, 0, 2]]), [0, 1, 0, 1, 0]
    expected = np.column_stack([x[:, 0], x[:, 1] / 8, (x[:, 2] - 2) / x[:, 2].std()])
    dump_svmlight_file(x, y, libsvm := io.BytesIO())
    header = "".join(f"@attribute {at} real\n" for at in range(3)) + "@attribute y {0,1}\n@data\n"
    rows = [f"{{0 {a},1 {b},2 {c},3 {label}}}" for (a, b, c), label in zip(x, y, strict=True)]
    for table in (
        load_table((sparse.csr_array(x), y)),
        load_table((pd.DataFrame(x).astype(pd.SparseDtype(float, 0)), y)),
        load(libsvm.getvalue()),
        load(header + "\n".join(rows)),
    ):
        np.testing.assert_allclose(table.contexts, expected, rtol=1e-6)
        assert table.encoder.transform_one({"1": -8, "2": 2}).tolist() == [0, -1, 0]


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        *(("cp1252", each) for each in ("é", "Åsa", "€", "“naïve”", "£½")),
        *(("latin-1", each) for each in ("é\x81", "ü\x9d")),
        *((each, "-$1.5%+") for each in ("utf-16-le", "utf-16-be")),
        ("utf-8", "\x1b[1mé"),
    ],
)
def test_a_short_file_keeps_its_letters(load, encoding, label):
    table = load(f"1,{label}\n2,0\n".encode(encoding), header=False)
    assert labels_of(table) == [label, "0"]
