"""A file as people save it gives the clean file's problem, or an error that names the flag."""

import bz2
import gzip
import io
import lzma
import os
import re
import threading
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import cb_gym
from cb_gym.data.formats import delimited
from cb_gym.data.table import load_table

CLEAN = """joined,spend,rate,city,plan
2024-01-15,1234.5,0.25,Paris,basic
2024-02-03,87.25,0.5,São Paulo,pro
2023-12-25,,0.125,Paris,basic
2024-03-09,-15.5,0.75,Oslo,team
2024-05-21,10400,0.5,,pro
2022-07-04,310.5,0.25,Oslo,basic
"""
HEADER, BODY = CLEAN.split("\n", 1)
DATE = r"(\d{4})-(\d\d)-(\d\d)"

SAVED = {
    "no header": BODY,
    "title": f"Customers, as of May\n\n{CLEAN}",
    "padded titles": f"Customers,,,,\nExported:,today,,,\n,,,,\n{CLEAN}",
    "title and no header": f"Customers\n{BODY}",
    "comment": f"# one, two, three, four, five, six\n{CLEAN}",
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "German thousands": CLEAN.replace(",", ";").replace(".", ",").replace("10400", "10.400"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": CLEAN.replace("São Paulo", '"São Paulo"').replace(",,", ",?,").replace(",", "   "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "blank rows": CLEAN.replace("pro\n", "pro\n\n,,,,\n  \n"),
    "blank columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing commas": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", "\u00a0\n"),
    "quoted after spaces": re.sub(r"[^,\n]+", r' "\g<0>"', CLEAN),
    "question marks": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "None among numbers": CLEAN.replace("25,,", "25,None,"),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("-15.5", "($15.50)"),
    "percent": CLEAN.replace("0.25", "25%").replace("0.125", "12.5 %"),
    "days first": re.sub(DATE, r"\3.\2.\1", CLEAN),
    "months first": re.sub(DATE, r"\2/\3/\1", CLEAN),
    "a month's name": CLEAN.replace("2024-02-03", "3 Feb 2024"),
    "a category in capitals": CLEAN.replace("Oslo", "OSLO ", 1),
    "header again": CLEAN.replace("team\n", f"team\n{HEADER}\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "quick bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
}
ALOUD = {
    "reading 'Basic' as 'basic'": CLEAN.replace("basic", "Basic ", 1),
    "1 of the rows .* line 8. 'NA' counts": CLEAN + "2020-01-01,5,0.5,Rome,NA\n",
    "is a total": CLEAN + "Total,12016.75,,,\n",
    "notes.* line 9": CLEAN + "\nSource: billing\n",
    "numbers the rows": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
}


@pytest.fixture
def load(tmp_path):
    def call(content, **settings):
        path = tmp_path / "t"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_table(path, **settings)

    return call


def assert_same(table, clean):
    np.testing.assert_array_equal(table.contexts, clean.contexts)
    np.testing.assert_array_equal(table.target.classes, clean.target.classes)
    assert table.target.names == clean.target.names


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_the_clean_file_is_read_as_written(load):
    table = load(CLEAN, scale=False)
    cities = ("city=Oslo", "city=Paris", "city=São Paulo", "city is missing")
    assert table.feature_names == ("joined", "spend", "spend is missing", "rate", *cities)
    assert table.contexts[0].tolist() == [19737, 1234.5, 0, 0.25, 0, 1, 0, 0]
    assert table.target.classes.tolist() == [0, 1, 0, 2, 1, 0]


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_gives_the_clean_problem(load, name):
    assert_same(load(SAVED[name], scale=False), load(CLEAN, scale=False))


@pytest.mark.parametrize("message", ALOUD)
def test_what_is_left_out_or_merged_is_said_aloud(load, message):
    with pytest.warns(cb_gym.CBGymWarning, match=message):
        table = load(ALOUD[message])
    assert_same(table, load(CLEAN))


def test_a_zip_a_workbook_and_a_pipe_give_the_clean_problem(load, tmp_path):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("t.csv", CLEAN)
    assert_same(load(packed.getvalue()), load(CLEAN))
    rows = [["", *line.split(",")] for line in CLEAN.splitlines()]
    assert_same(load(workbook(notes=[["Read me"]], data=[["Title"], [], *rows])), load(CLEAN))
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()], daemon=True).start()
    assert_same(load_table(pipe), load(CLEAN))


@pytest.mark.parametrize(
    ("content", "message", "settings", "first"),
    [
        ('x,y\n"1,234",a\n7,b\n', "'1,234' in line 2.*--decimal", {"decimal": "."}, 1234),
        ("x;y\n1,234;a\n7;b\n", "'1,234' in line 2.*--decimal", {"decimal": ","}, 1.234),
        ("x;y\n1.234;a\n7;b\n", "1.234 in line 2.*--decimal", {"decimal": ","}, 1234),
        ("x,y\n01/02/1970,a\n03/04/1970,b\n", "line 2.*--day-first", {"day_first": True}, 31),
        ("x,y\n01/02/1970,a\n03/04/1970,b\n", "--month-first", {"day_first": False}, 1),
        ("x,y\n1.5,a\nlost,b\n2,a\n", "'lost' in line 3.*--missing", {"missing": "lost"}, 1.5),
        ("x,y\n1.5,a\nV2,b\n2,a\n", "--categorical 'x'", {"categorical": "x"}, 1),
        ("x,y\n1,NA\n2,EU\n3,APAC\n", "'NA' in line 2.*--missing", {"missing": ""}, 1),
        ("x,y\n1,NA\n2,EU\n3,APAC\n", "'NA' in line 2.*--missing", {"missing": []}, 1),
        ("0,1,2\n5,3,0\n4,4,1\n", "--header or --no-header", {"header": True}, 5),
        ("0,1,2\n5,3,0\n4,4,1\n", "--header or --no-header", {"header": False}, 0),
        ("oops,2.5,a\n1,3.5,b\n2,1.5,a\n", "--header or --no-header", {"header": True}, 1),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(load, content, message, settings, first):
    with pytest.raises(cb_gym.InputError, match=message):
        load(content)
    assert load(content, scale=False, **settings).contexts[0, 0] == np.float32(first)


def test_tables_on_two_sheets_need_a_choice(load):
    content = workbook(
        **{name: [["x", "y"], [x, "a"], [0, "b"]] for name, x in [("p", 5), ("q", 7)]}
    )
    with pytest.raises(cb_gym.InputError, match=r"p, q.*--sheet"):
        load(content)
    assert [load(content, sheet=each, scale=False).contexts[0, 0] for each in ("q", 0)] == [7, 5]


def test_a_dropped_column_raises_no_doubt(load):
    assert load("d,x,y\n01/02/2024,1,a\n03/04/2024,2,b\n", drop="d").feature_names == ("x",)


def test_none_is_a_class_and_case_can_be_kept(load):
    assert load("x,y\n1,None\n2,Basic\n").target.names == ("Basic", "None")
    assert load("x,y\n1,a\n2,A\n", keep_case=True).target.names == ("A", "a")


def test_a_label_is_a_number_however_it_is_written(load):
    with pytest.warns(cb_gym.CBGymWarning, match=r"reading '\+1' as '1', '1.0' as '1'"):
        assert load("x,y\n1,+1\n2,1.0\n3,−1\n4,10\n").target.names == ("-1", "1", "10")
    long = ("12345678901234567", "12345678901234568")
    assert load(f"x,y\n1,{long[0]}\n2,{long[1]}\n").target.names == long


def test_a_number_can_mark_a_gap(load):
    table = load("x,y\n2,a\n-999,b\n4,a\n", missing=-999, scale=False)
    assert table.contexts.tolist() == [[2, 0], [3, 1], [4, 0]]


def test_a_few_numbers_among_words_are_categories(load):
    table = load("doors,y\n2,a\n4,b\nmore,a\n2,b\n")
    assert table.feature_names == ("doors=2", "doors=4", "doors=more")


def test_a_long_file_reads_the_same_in_any_stretches(load, monkeypatch):
    rows = [f'{row / 4},0{row % 3},"a, b\nc{row % 2}",{"pq"[row % 5 > 1]}' for row in range(18)]
    content = "x,code,text,y\n" + "\n".join([*rows, "1,late,z,p"]) + "\n"
    whole = load(content)
    monkeypatch.setattr(delimited, "_STRETCH", 30)
    assert_same(load(content), whole)
    assert {"code=01", "code=late", "text=a, b c1"} <= set(load(content).feature_names)
    with pytest.raises(cb_gym.InputError, match="'inf' in line 39 "):
        load(content + "inf,00,z,p\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,z,y\n1,2,a\n3,b\n4,5,a\n", "line 3 .* 2 cell"),
        ("x,z,y\n1,2,a\n\n3,4,5,b\n4,5,a\n", "line 4 .* 4 cell"),
        ("x,z,y\n1,2,a\n3,4,b\n5", "line 4 .* 1 cell"),
        ('x,y\n1,a\n2,b\n3,"a\n4,b\n', "line 4 .*quote"),
        (gzip.compress(CLEAN.encode())[:-20], "Cannot read .*t"),
        (gzip.compress(CLEAN.encode())[:12] + b"\xff" * 99, "Cannot read .*t"),
        (bytes(range(256)) * 4, "is not text"),
        (b"PAR1 and no more", "as Parquet"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        ("<!DOCTYPE html>\n<p>Sign in", "web page"),
        ('{"x": 1, "y": "a"}\n{"x": 2,\n', "line 2 .* JSON"),
        ("1 1:2\n2 1:x\n", "line 2 .* LIBSVM"),
        ("1:0.5:0.25 | a\n", "cb-gym evaluate"),
        ("@relation r\n@attribute y {a,b}\n@data\na\nc\n", "'c' in line 5"),
        ("@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n1,a\nq,b", "'q' in line 6"),
        ("@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n{2 1}", "line 5"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(load, content, message):
    with pytest.raises(cb_gym.InputError, match=message):
        load(content)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_content_decides_over_a_suffix_even_where_its_first_accent_comes_late(tmp_path, encoding):
    plain = f"1,{'a' * 1000}\n" * 1100
    (path := tmp_path / "t.csv.gz").write_bytes(f"x,y\n{plain}2,café €\n".encode(encoding))
    assert load_table(path, drop="x").target.names[1] == "café €"


def workbook_with_a_formula(path, stored):
    book = openpyxl.Workbook()
    for row in [["x", "double", "y"], [1, 2, "a"], [2, "=A3*2", "b"], [3, None, "a"], [4, 8, "b"]]:
        book.active.append(row)
    book.active["B4"].number_format = "0.00"  # A blank cell with a style is in the file too.
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(rb'<c r="B3".*?</c>', stored, source.read(name)))
    return path


def test_a_formula_with_no_stored_value_is_refused(tmp_path):
    path = workbook_with_a_formula(tmp_path / "t.xlsx", rb"\g<0>")
    with pytest.raises(cb_gym.InputError, match=r"1 formula with no stored value.* B3"):
        load_table(path)
    assert load_table(path, missing="=").columns[1].missing == 2


@pytest.mark.parametrize(
    ("stored", "missing"),
    [(b'<c r="B3"><f>A3*2</f><v>4</v></c>', 1), (b'<c r="B3" t="str"><f>""</f><v></v></c>', 2)],
)
def test_a_formula_with_a_stored_value_raises_no_doubt(tmp_path, stored, missing):
    path = workbook_with_a_formula(tmp_path / "t.xlsx", stored)
    assert load_table(path).columns[1].missing == missing
