"""Files as people save them give the clean file's table, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import re
from datetime import date, datetime
from pathlib import Path

import pandas as pd
import pytest
from cli_helpers import read

from nearwood._cli.io.datasets import read_training
from nearwood._cli.io.files import open_table
from nearwood._cli.options import ColumnOptions, FileOptions
from nearwood._data import fit_schema

HEADER = ["mass", "code", "town", "seen", "ringed", "label"]
ROWS = [
    [
        1000.5 * i - 3000,
        f"00{i % 3}",
        ["São Paulo", "Oslo"][i % 2],
        date(2024, 1, 2 * i + 1),
        i % 3 == 0,
        ["yes", "no"][i > 5],
    ]
    for i in range(12)
]
ROWS[4][0] = None


def text(separator=",", mass=str, seen=str, missing="", rows=ROWS):
    lines = [[missing if r[0] is None else mass(r[0]), *r[1:3], seen(r[3]), str(r[4]), r[5]] for r in rows]
    return "".join(separator.join(line) + "\n" for line in [HEADER, *lines])


CLEAN = text()
SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": text(";", lambda x: str(x).replace(".", ",")),
    "thousands points": text(";", lambda x: f"{x:,}".translate(str.maketrans(",.", ".,"))),
    "thousands commas": text(mass=lambda x: f'"{x:,}"'),
    "quoted decimal commas": text(mass=lambda x: f'"{x}"'.replace(".", ",")),
    "accountants' minus": text(mass=lambda x: f"({-x})" if x < 0 else str(x)),
    "units": text(mass=lambda x: f"{x} kg"),
    "currency and a dash": text(mass=lambda x: f"${x}", missing="-"),
    "a minus before the currency": text(mass=lambda x: f"-${-x}" if x < 0 else f"${x}"),
    "currency in brackets": text(mass=lambda x: f"(${-x})" if x < 0 else f"${x}"),
    "tabs": text("\t"),
    "aligned": text("   ", missing="?").replace("São Paulo", '"São Paulo"'),
    "padded": text(" , ", missing="NA"),
    "dash for missing": text(missing="-"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 3),
    "decomposed accents": CLEAN.replace("ã", "a\u0303", 2),
    "title": "Birds, 2024\n\n" + CLEAN,
    "padded title": "Birds,,,,,\nSaved:,today,,,,\n,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("no\n", "no\n\n  \n,,,,,\n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "quotes after spaces": CLEAN.replace(",Oslo,", ',  "Oslo" ,'),
    "all in quotes": "".join(
        '"' + line.replace(",", '","') + '"\n' for line in text(missing="NA").splitlines()
    ),
    "separators after the data only": CLEAN.replace("yes\n", "yes,\n").replace("no\n", "no,\n"),
    "no last line end": CLEAN.rstrip(),
    "day first": text(seen=lambda day: f"{day:%d/%m/%Y}"),
    "month first": text(seen=lambda day: f"{day.month}/{day.day}/{day.year}"),
    "month names": text(seen=lambda day: f"{day:%d %b %Y}"),
}


@pytest.mark.parametrize("form", SAME)
def test_the_clean_table_is_found(form):
    assert read(SAME[form]) == (HEADER, ROWS)


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d %b %Y %H:%M:%S.%f"])
def test_dates_with_times(form):
    moments = [datetime(2024, 3, 9 + i, 3 * i, i, 59) for i in range(8)]
    content = "when,y\n" + "".join(f"{moment.strftime(form)},a\n" for moment in moments)
    for given in None, form, form.rpartition("%Y")[0] + "%Y":
        assert [row[0] for row in read(content, date_format=given)[1]] == moments


def test_other_containers(monkeypatch):
    assert read(gzip.compress(CLEAN.encode()), name="a [1]'s.csv.gz") == (HEADER, ROWS)
    assert read(bz2.compress(CLEAN.encode())) == (HEADER, ROWS)
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == (HEADER, ROWS)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert read(None, name="-") == (HEADER, ROWS)
    frame = pd.DataFrame(ROWS, columns=HEADER)
    Path("a [1]").mkdir()
    frame[:5].to_parquet("a [1]/part.2.parquet")
    frame[5:].to_parquet("a [1]/part.10.parquet")
    assert read(None, name="a [1]") == read(None, name="*/part.*.parquet") == (HEADER, ROWS)


def test_a_file_without_a_header_keeps_its_first_row():
    assert read(CLEAN.partition("\n")[2]) == ([f"column{i}" for i in range(1, 7)], ROWS)
    words = [["red", "big", "yes"], ["red", "small", "no"], ["blue", "big", "yes"], ["blue", "small", "no"]]
    assert read("\n".join(map(",".join, words)))[1] == words


def test_a_first_row_that_counts_up():
    assert len(read("0,1,1\n1,0,0\n1,1,1\n")[1]) == 3
    assert len(read("0,1,yes\n1,0,no\n1,1,yes\n")[1]) == 3
    assert read("0,1,y\n1,0,no\n1,1,yes\n")[0] == ["0", "1", "y"]


def test_one_leading_zero_does_not_make_codes():
    assert read("x,y\n05,a\n" + "".join(f"{i * i},b\n" for i in range(20)))[1][0] == [5, "a"]


REFUSED = {
    "extra field": (text(rows=ROWS * 5) + "1,001,Oslo,2024-01-01,True,no,7\n", "Line 62 .* has 7 fields"),
    "a comma that pushes out an empty last cell": (
        "x,name,y\n" + "1,Ann,a\n" * 9 + "2,Lee, Bo,\n3,Ann,b\n",
        "Line 11 .* has 4 fields",
    ),
    "joined files": (CLEAN + CLEAN, "Line 14 .* repeats the header"),
    "joined files of words": (
        "hue,y\n" + "red,a\nblue,b\n" * 20_000 + "\ufeffhue,y\nred,a\n",
        "Line 40002 .* repeats the header",
    ),
    "short row": (CLEAN + "1,001\n", "Line 14 .* has 2 fields"),
    "open quote": (CLEAN + '1,001,"Oslo,2024-01-01,True,no\n', "Line 14 .* quote"),
    "text after a quote": (CLEAN.replace("Oslo", '"Os"lo', 1), "Line 3 .* quote"),
    "quote left open in the last column": (CLEAN.replace(",no", ',"no', 1), "Line 8 .* quote"),
    "two-digit years": ("born,y\n15/03/55,a\n15/03/84,b\n16/03/70,a\n", "1955 or 2055.*--first-year"),
    "a class for every row": (
        "x,y\n" + "".join(f"{i % 3},n{i}\n" for i in range(30)),
        "30 classes in 30 rows",
    ),
    "UTF-16": (CLEAN.encode("utf-16-le"), "not UTF-8.*--encoding"),
    "stray word": (text(missing="heavy"), "'mass' .* row 5 holds 'heavy'.*--missing"),
    "stray word among dates": (CLEAN.replace("2024-01-05", "soon"), "'seen' .* row 3 holds 'soon'"),
    "day or month": (text(seen=lambda day: f"{day:%d/%m/%Y}", rows=ROWS[:6]), "--date-format"),
    "thousands or decimals": ('x,y\n"1,234",a\n"2,345",b\n', "'1,234'.*--decimal"),
    "totals": (CLEAN + "Total,,,,,\n", "--footer 1"),
    "units row": ("a,b,y\nmm,kg,s\n" + "1.5,2,3\n" * 9, "two rows of names or units"),
    "title without a header": ("Birds\n" + CLEAN.partition("\n")[2], "--skip 1"),
    "header or not": ("x,2019,y\n" + "a,1.5,b\n" * 9 + "x,2,c\n", "--header or --no-header"),
    "repeated name": (CLEAN.replace("town", "code"), "more than one column named 'code'"),
    "encoding": (CLEAN.encode("cp1252"), "not UTF-8.*--encoding"),
    "empty": ("", "no rows"),
    "only a header": ("a,b\n", "no data rows|--header"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_doubt_is_an_error_that_names_the_way_out(form):
    content, message = REFUSED[form]
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_doubt():
    assert read(REFUSED["stray word"][0], missing=["heavy"])[1] == ROWS
    assert read(REFUSED["day or month"][0], date_format="%d/%m/%Y")[1] == ROWS[:6]
    assert read(REFUSED["totals"][0], footer=1)[1] == ROWS
    assert read(REFUSED["title without a header"][0], skip=1)[1] == ROWS
    assert read(REFUSED["thousands or decimals"][0], decimal=",")[1] == [[1.234, "a"], [2.345, "b"]]
    born = read(REFUSED["two-digit years"][0], first_year=1930)[1]
    assert [day.year for day, _ in born] == [1955, 1984, 1970]
    assert read(text("~"), separator="~")[1] == ROWS


@pytest.mark.parametrize(
    ("late", "value"), [("2.5", 2.5), ("70000", 70000), ("  ?", None), ("NA", None), ("\u22124", -4)]
)
def test_the_end_of_a_long_column_may_differ_from_its_start(late, value):
    rows = read("x,z,y\n" + "".join(f"{i % 50},1,a\n" for i in range(30_000)) + f"{late},1,b\n")[1]
    assert len(rows) == 30_001 and rows[-2:] == [[49, 1, "a"], [value, 1, "b"]]


def test_a_number_that_means_missing_is_found_however_it_is_written():
    for content in "x;y\n-200;a\n-200,0;b\n1,5;a\n", "x;y\n-200;a\n-200,0;b\n1,5;a\n-;b\n":
        assert [row[0] for row in read(content, missing=["-200"])[1][:3]] == [None, None, 1.5]
    pd.DataFrame({"x": [-200, 3], "y": ["a", "b"]}).to_parquet("data.parquet")
    assert read(None, name="data.parquet", missing=["-200"])[1] == [[None, "a"], [3, "b"]]


def test_a_last_column_that_starts_empty_is_still_the_last():
    content = "".join(f"{i % 7},{i % 5},{'ab'[i % 2] * (i >= 20_000)}\n" for i in range(40_000))
    names, rows = read(content)
    assert names == ["column1", "column2", "column3"] and len(rows) == 20_000 and rows[0] == [1, 0, "a"]


def test_late_commas_are_not_taken_for_thousands():
    with pytest.raises(ValueError, match="--decimal"):
        read("x;y\n" + "".join(f"{i % 50};a\n" for i in range(40_000)) + "1,234;b\n")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_blocks_may_end_anywhere(monkeypatch, rng, line_end):
    for name, value in {"_HEAD_LENGTH": 1, "_BLOCK_LENGTH": 50, "_MIN_BLOCK_LENGTH_PER_COLUMN": 1}.items():
        monkeypatch.setattr(f"nearwood._cli.io.csv.{name}", value)
    pieces = ["a", ",", '"', "\n", "\r\n", " ", "é"]
    rows = [[i % 9, "<" + "".join(rng.choice(pieces, i % 7)) + ">", "ab"[i % 2]] for i in range(400)]
    content = io.StringIO()
    csv.writer(content, lineterminator=line_end, quoting=csv.QUOTE_NONNUMERIC).writerows([list("xty"), *rows])
    content = content.getvalue()
    assert read(content + 'saved "today' + line_end * 2, footer=1)[1] == rows
    with pytest.raises(ValueError, match=f"Line {len(content.splitlines()) + 1} .* has 2 fields"):
        read(content + "1,2" + line_end)


@pytest.mark.parametrize("separator", [",", "\t", "§", " "])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_no_way_of_separating_fields_changes_a_cell(monkeypatch, rng, separator, line_end):
    for name, value in {"_HEAD_LENGTH": 1, "_BLOCK_LENGTH": 50, "_MIN_BLOCK_LENGTH_PER_COLUMN": 1}.items():
        monkeypatch.setattr(f"nearwood._cli.io.csv.{name}", value)

    def written(cell):
        is_plain = cell.strip() and cell.strip()[0] != '"' and not set(cell) & {separator, "\n"}
        if is_plain and rng.random() < 0.7:
            return cell
        return " " * rng.choice([0, 0, 2]) + '"' + cell.replace('"', '""') + '"' + " " * rng.choice([0, 0, 1])

    pieces = ["a", "é", "NA", '"', " ", ",", "\n", separator]
    rows = [["1", "2", "3"]] * 60
    rows += [
        ["".join(rng.choice(pieces, rng.integers(5))), "NA", "".join(rng.choice(pieces, i % 5))]
        for i in range(300)
    ]
    lines = [separator.join(map(written, row)) + line_end for row in [list("xty"), *rows]]
    lines[100:100] = [line_end, separator * 2 + line_end, separator * 5 + line_end] * 20
    Path("data.csv").write_bytes("".join(lines).encode())
    with open_table("data.csv", FileOptions(separator=separator)) as reader:
        columns = reader.read(reader.names, reader.names).verbatim.values()
    assert [list(row) for row in zip(*(cells.to_pylist() for cells in columns), strict=True)] == rows


@pytest.mark.parametrize("separator", ["   ", ", "])
def test_a_bare_na_is_missing_beside_a_quoted_one(separator):
    content = "x,region,y\n" + '1,"NA",a\n2,"EU",b\n3,NA,a\n' * 3
    assert [row[1] for row in read(content.replace(",", separator))[1][:3]] == ["NA", "EU", None]


def test_an_over_long_line_is_refused_as_that():
    with pytest.raises(ValueError, match="line that is too long"):
        read(CLEAN + "x" * (1 << 24) + "\n")


def test_thousands_of_columns(rng):
    rows = rng.integers(2, 9, (40, 4000)).tolist()
    assert read("".join(",".join(map(str, row)) + "\n" for row in rows))[1] == rows


@pytest.mark.parametrize("header", ["weight,y\n", "net weight,y\n", ""])
def test_a_space_before_a_unit_is_no_separator(header):
    rows = [[i + 5, "ab"[i % 2]] for i in range(20)]
    assert read(header + "".join(f"{x} kg,{y}\n" for x, y in rows))[1] == rows


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_the_header_of_r_is_one_name_short(separator):
    rows = [[i / 2, i % 4, "ab"[i % 2]] for i in range(12)]
    lines = ['"x","z","y"', *(f'"{3 * i + 2}",{x},{z},"{y}"' for i, (x, z, y) in enumerate(rows))]
    assert read("\n".join(lines).replace(",", separator)) == (["x", "z", "y"], rows)


def test_spaces_between_decimal_commas():
    assert read("1,5 2,5 a\n2,5 3,5 b\n" * 4)[1][:2] == [[1.5, 2.5, "a"], [2.5, 3.5, "b"]]


def test_the_comments_of_c45_are_not_labels():
    rows = [[i % 7, "FM"[i % 3 == 0], ["well", "sick"][i % 2]] for i in range(40)]
    assert read("".join(f"{x},{sex},{y}.|{900 + 7 * i}\n" for i, (x, sex, y) in enumerate(rows)))[1] == rows


def test_a_late_stray_word_is_found():
    with pytest.raises(ValueError, match="row 30,001 holds 'oops'"):
        read("x,y\n" + "".join(f"{i % 50},a\n" for i in range(30_000)) + "oops,b\n")


def test_ids_are_left_out_and_reported(capsys):
    content = ",user_id,name,x,y\n" + "".join(f"{i},{i * 7 + 3},n{i},{i * i},{i % 2}\n" for i in range(20))
    assert read(content)[0] == ["x", "y"]
    assert "'column1' (row numbers), 'user_id' (ids), 'name' (ids)" in capsys.readouterr().err
    assert read(content, columns={"use": ["name"], "drop": ["x"]})[0] == ["name", "y"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("+1 -1", ["+1", "-1"]),
        ("1 -1", [1, -1]),
        ("1 1.0 2", [1, 1, 2]),
        ("TRUE FALSE", ["TRUE", "FALSE"]),
        ("01 02", ["01", "02"]),
    ],
)
def test_labels_stay_as_they_are_written(labels, expected):
    rows = read("x,y\n" + "".join(f"5,{label}\n" for label in labels.split() * 3), "y")[1]
    assert [row[1] for row in rows] == expected * 3


@pytest.mark.parametrize(
    ("name", "options", "n_rows", "kinds", "classes"),
    [
        ("synchronous_machine.csv", {}, 557, "n{4}", None),
        ("AirQualityUCI.csv", {}, 9357, "dcn{12}", None),
        ("adult.data", {}, 32561, "ncncncccccnnnc", ["<=50K", ">50K"]),
        ("datingTestSet.txt", {}, 1000, "nnn", ["didntLike", "largeDoses", "smallDoses"]),
        ("lenses.txt", {}, 24, "cccc", ["hard", "no lenses", "soft"]),
        ("watermelon3_0_Ch.csv", {}, 17, "c{6}nn", ["否", "是"]),
        ("watermelon3_0_gbk.csv", {"encoding": "gbk"}, 17, "c{6}nn", ["否", "是"]),
    ],
)
def test_public_files(shared, name, options, n_rows, kinds, classes):
    dataset = read_training(
        str(shared / "data" / "messy" / name), ColumnOptions("last"), FileOptions(**options)
    )
    columns = fit_schema(dataset.X)[0].columns
    assert len(dataset) == n_rows and re.fullmatch(kinds, "".join(column.kind[0] for column in columns))
    assert dataset.target.classes is None if classes is None else dataset.target.classes.tolist() == classes
    assert all(word == word.strip() != "?" for column in columns for word in column.categories or ())
    assert not dataset.settings.file_columns[0].startswith("\ufeff")
