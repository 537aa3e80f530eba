"""Every kind of file gives the table that was saved, or says where it is broken."""

import gzip

import numpy as np
import pandas as pd
import pytest

from amendflow import InputError
from amendflow.data.nodes import node_sheet, read_nodes
from amendflow.data.source import TableOptions
from amendflow.tables.columns import Column
from amendflow.tables.files import header_with, read_chunks
from amendflow.tables.format import FileFormat
from amendflow.tables.parse import parse_table
from amendflow.validation import validated

TABLE = pd.DataFrame(
    {
        "id": range(1, 41),
        "weight": [None, *np.linspace(1, 9, 39).round(3)],
        "zip": ["01234", "90210"] * 20,
        "joined": pd.date_range("2024-01-01", periods=40, freq="37h"),
        "note": [f'“a”,b,c,d,e,f,g €{i} 5" disk' for i in range(40)],
        "label": ["x", "x", "y", "y"] * 10,
    }
)
CSV = TABLE.to_csv(index=False)


def save_parts(path):
    path.mkdir()
    TABLE[:1].drop(columns="weight").to_parquet(path / "part-0.parquet", index=False)
    TABLE[1:].to_parquet(path / "part-1.parquet", index=False)
    (path / "_SUCCESS").touch()
    (path / ".part-0.parquet.crc").write_text("sum")


def save_book(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Made in May"]}).to_excel(book, sheet_name="Notes", index=False)
        TABLE.to_excel(book, sheet_name="Nodes", index=False, startrow=2, startcol=1)


def save_records(path):
    lines = TABLE.to_json(orient="records", lines=True, date_format="iso").replace('"weight":null,', "")
    path.write_bytes(gzip.compress(lines.encode()))


SAVED = {
    "t.xlsx": (save_book, {}),
    "t.jsonl.gz": (save_records, {}),
    "t.parquet": (save_parts, {}),
    "t.parquet.gzip": (lambda path: TABLE.to_parquet(path, compression="gzip"), {}),
    "inner.parquet.gz": (lambda path: TABLE.to_parquet(path, compression="gzip"), {}),
    "index.parquet": (
        lambda path: TABLE.drop(columns="id").set_axis(pd.RangeIndex(1, 41, name="id")).to_parquet(path),
        {},
    ),
    "tabs.txt": (lambda path: TABLE.to_csv(path, sep="\t", index=False), {}),
    "carets.txt": (lambda path: TABLE.to_csv(path, sep="^", index=False), {"separator": "^"}),
    "ends.csv": (lambda path: path.write_bytes(CSV.replace("\n", "\r\n", 9).replace("y\n", "y\r").encode()), {}),
    "bare-quote.tsv": (lambda path: TABLE.to_csv(path, sep="\t", index=False, quoting=3), {}),
    **{
        f"{codec}.csv": (lambda path, codec=codec: path.write_bytes(CSV.encode(codec)), {"encoding": codec})
        for codec in ("cp1252", "utf-16", "utf-32-be", "gb18030")
    },
}


def read(path, **options):
    options = TableOptions(**options)
    return read_nodes(node_sheet(path, options), options)


@pytest.mark.parametrize("name", SAVED)
def test_each_kind_of_file_gives_the_table_that_was_saved(tmp_path, name):
    save, options = SAVED[name]
    save(tmp_path / name)
    found, expected = read(tmp_path / name, **options), read(TABLE)
    assert (found.ids.tolist(), found.labels.target) == (expected.ids.tolist(), expected.labels.target)
    assert found.features.columns == expected.features.columns
    np.testing.assert_equal((found.labels.y, found.features.values), (expected.labels.y, expected.features.values))
    chunks = read_chunks(tmp_path / name, header_with("id", tmp_path), FileFormat(**options), 7)
    assert sum(parse_table(sheet, expected.features.columns).size for sheet in chunks) == len(TABLE)


def rows(count, **notes):
    return "id,note,label\n" + "".join(f"{i},{notes.get(f'n{i}', 'fine')},{'xy'[i % 2]}\n" for i in range(1, count + 1))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", rows(50, n11='"open', n41='shut"'), "row 11 has a stray quote.*next 30 rows"),
        ("t.csv", rows(50, n11='"open', n12='shut"'), "row 11 has a stray quote"),
        ("t.csv", rows(9, n2='"open', n4='shut"').replace("\n", ",,\n"), "row 2 has a stray quote"),
        ("t.csv", rows(50, n11='"open'), "row 11 .*quote"),
        ("t.csv", rows(50, n50='"open'), "row 50 .*quote"),
        ("t.csv", rows(50, n11='"open', n20='"quoted, well"'), "row 11 .*quote"),
        ("t.csv", rows(50, n11='"Best" seller'), "row 11 .*quote"),
        ("t.csv", rows(900, n800="a,b"), "row 800 .*more fields"),
        ("t.csv", rows(900, n800="a,b,c,d"), "row 800 .*more fields"),
        ("t.csv", rows(900, n800="a,b,,d"), "row 800 .*more fields"),
        ("t.csv", 'id,label,note\n1,x,"open\n2,y,b\n3,x,c\n', "row 1 .*quote"),
        ("t.csv", "key,country,label\n1,DE,x\n2,ID,y\n3,FR,x\n", "no column 'id'"),
        ("t.content", "1\t0.5\tx\n2\t0.7\ty\n", "no header"),
        ("t.csv", rows(5).replace(",", "~"), "separator="),
        ("t.jsonl", '{"id": 1}\n{"id": \n', "line 2 is not a JSON object"),
        ("t.xlsx", "id,label\n", "as an Excel workbook"),
        ("t.parquet", "id,label\n", "Cannot read"),
    ],
    ids=lambda value: value[:12],
)
def test_a_broken_file_is_refused_with_the_place(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_text_of_several_lines_is_no_stray_quote(tmp_path):
    (tmp_path / "t.csv").write_text(rows(9, n3='"Dear Sir,\nthanks, Bo"', n5='"12 High St\nLeeds\nUK"'))
    assert read(tmp_path / "t.csv").features.values[0][2] == "Dear Sir,\nthanks, Bo"


def test_a_mark_that_a_file_has_shown_holds_for_its_later_chunks(tmp_path):
    (tmp_path / "t.tsv").write_text("id\tc\n1\t2,5\n2\t3,5\n3\t1.234\n")
    sheets = read_chunks(tmp_path / "t.tsv", header_with("id", tmp_path), FileFormat(), 1)
    column = Column(name="c", kind="number", decimal=".")
    assert [value for sheet in sheets for value in parse_table(sheet, [column]).values[0]] == [2.5, 3.5, 1234]


def test_two_worksheets_that_could_be_the_table_are_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for title in ("May", "June"):
            TABLE.to_excel(book, sheet_name=title, index=False)
    with pytest.raises(InputError, match="May, June"):
        read(tmp_path / "t.xlsx")


@pytest.mark.parametrize("options", [{"encoding": "utf-9"}, {"encoding": "zip"}, {"separator": "ab"}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        validated(FileFormat, options)
