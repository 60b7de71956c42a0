import csv
import io

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from voxmine.corpus import tables
from voxmine.corpus.attributes import Attribute, Vocabulary, declare
from voxmine.corpus.errors import VoxmineError
from voxmine.corpus.tables import read_table

CLEAN = "file,speaker,start,emotion\na.wav,007,1.5,Freude\nb.wav,08,2.25,Ärger\n"
EXPECTED = {
    "file": ["a.wav", "b.wav"],
    "speaker": ["007", "08"],
    "start": ["1.5", "2.25"],
    "emotion": ["Freude", "Ärger"],
}


def table_of(tmp_path, content, name="t.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1.5", "1,5").replace("2.25", "2,25"),
        "Recordings, spring; all of them, again, and more, too\n\n" + CLEAN,
        CLEAN.replace("\n", ",,\n") + ",,,,,\n\n",
        CLEAN.replace("file,speaker", "FILE,Speaker"),
        CLEAN.replace("b.wav", "file,speaker,start,emotion\nb.wav"),
        CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"').replace("007", '"007"'),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert table_of(tmp_path, content).columns == EXPECTED


def test_workbooks_and_parquet_read_the_same(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet()
    for row in (["Title"], [], list(EXPECTED), ["a.wav", "007", 1.5, "Freude"], ["b.wav", "08", 2.25, "Ärger"]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    pd.DataFrame(EXPECTED).astype({"start": float}).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.xlsx").columns == read_table(tmp_path / "t.parquet").columns == EXPECTED
    assert read_table(tmp_path / "t.xlsx").where(1) == "t.xlsx, row 5"


def test_stray_quotes_in_a_tsv_swallow_no_rows(tmp_path):
    table = table_of(
        tmp_path,
        'path\tsentence\na\t"Hello, she said\nb\tand left."\nc\t"a ""b"""\n',
        "t.tsv",
        mapping={"file": "path", "text": "Sentence"},
    )
    assert table.columns == {"file": ["a", "b", "c"], "text": ['"Hello, she said', 'and left."', 'a "b"']}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,label\na,b\n", "no column named file.*path, label.*--column file=path"),
        ("", "no column named file"),
        ("file,File\na,b\n", "two columns named 'file'"),
        ("file,text\na,one, two\n", "row 2 has 3 cells"),
        ('file,text\na,"open\nb,c\nd,e\n', "row 2: a quote"),
        ('file,text\na,"open\nb,"other" c\n', "row 2: a quote"),
        ('file,text\na,b\nc,"open\n', "row 3: a quote"),
        ('"A title\nfile,text\na,b\n', "row 1: a quote"),
        (CLEAN.encode("cp1252"), "line 3: this is not UTF-8"),
        (b"PK\x03\x04 broken", "not a readable workbook"),
        (b"PAR1 broken", "not a readable Parquet"),
    ],
)
def test_what_cannot_be_read_names_its_cause(tmp_path, content, message):
    with pytest.raises(VoxmineError, match=message):
        table_of(tmp_path, content)


def test_times_are_seconds_or_clock_times_and_never_guessed(tmp_path):
    table = table_of(tmp_path, 'file,start,end\na,1:15.5,0:02:00\nb,,3\nc,"1,234",\nd,5,2\n')
    assert [table.span(0), table.span(1)] == [(75.5, 120), (None, 3)]
    with pytest.raises(VoxmineError, match=r"row 4: start '1,234' could have a decimal comma"):
        table.span(2)
    with pytest.raises(VoxmineError, match="row 5: the span"):
        table.span(3)


cells = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc", "Zl", "Zp"]) | st.sampled_from('",;\n'), max_size=12
).map(str.strip)


@example([("a, b, c", ""), ("two\nlines", "")], ";")
@example([("a", "two\nlines"), ("b", "")], "\t")
@given(st.lists(st.tuples(cells.filter(bool), cells), min_size=1, max_size=5), st.sampled_from(",;|\t"))
def test_any_text_survives_a_standard_writer(tmp_path_factory, rows, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("file", "text"), *rows])
    table = table_of(tmp_path_factory.getbasetemp(), text.getvalue())
    assert list(zip(*table.columns.values(), strict=True)) == rows


@given(st.binary(max_size=60) | st.text('file,;\t"\n\r a1', max_size=40).map(str.encode))
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, content):
    try:
        assert "file" in table_of(tmp_path_factory.getbasetemp(), b"file," + content).columns
    except VoxmineError as error:
        assert "t.csv" in str(error)  # noqa: PT017


def test_attributes_are_declared_in_full_or_by_a_well_known_name():
    assert declare("Age") == Attribute("Age", "speaker", "number")
    assert declare("diagnosis:speaker:class:ill, well") == Attribute("diagnosis", "speaker", "class", ("ill", "well"))
    assert declare("AGE", [declare("age:clip:class")]) == Attribute("age", "clip", "class")
    for text, message in (
        ("emotoin", "not a well-known"),
        ("a:room", "Unknown level"),
        ("../x:clip", "cannot name"),
        ("split:clip", "cannot name"),
    ):
        with pytest.raises(VoxmineError, match=message):
            declare(text)


def test_values_get_one_spelling():
    classes = Vocabulary(declare("emotion"), ["Angry", "Angry", "angry ", "none", "N/A"])
    assert classes.classes == ("Angry", "none")
    assert [classes.value(text, "") for text in ("ANGRY", "n/a", "None")] == ["Angry", None, "none"]
    tags = Vocabulary(declare("tags"), ["laugh; Cough", "none"])
    assert [tags.value(text, "") for text in ("LAUGH,cough", "None", "")] == ["Cough;laugh", "none", None]
    assert Vocabulary(declare("accent:speaker:class:NA,EU")).value("na", "") == "NA"
    assert Vocabulary(declare("age")).value("31,5", "") == "31.5"
    with pytest.raises(VoxmineError, match=r"t\.csv, row 4: age 'twenties' is not a number.*age:speaker:class"):
        Vocabulary(declare("age")).value("twenties", "t.csv, row 4")


@pytest.mark.parametrize("separator", ",\t")
def test_long_cells_and_wide_tables_are_read(tmp_path, separator):
    text, others = "word " * 40_000 + "end", separator.join(map(str, range(30_000)))
    table = table_of(tmp_path, f'file{separator}text{separator}{others}\na{separator}"{text}"\n')
    assert (table.cell("text", 0), len(table.columns)) == (text, 30_002)


def test_a_table_is_limited_by_what_it_unpacks_to(tmp_path, monkeypatch):
    frame = pd.DataFrame({"file": ["a.wav"] * 3, "text": "word " * 5000})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    monkeypatch.setattr(tables, "MOST_CELLS", 5)
    for content in (frame.to_parquet(), "file,text\na\nb\nc\n"):
        with pytest.raises(VoxmineError, match="3 rows of 2 columns, and the limit is 5 cells"):
            table_of(tmp_path, content)
    monkeypatch.setattr(tables, "LARGEST", 20_000)
    with pytest.raises(VoxmineError, match="once unpacked"):
        read_table(tmp_path / "t.xlsx")


def test_a_time_that_is_not_available_is_none(tmp_path):
    assert table_of(tmp_path, "file,start,end\na,n/a,#N/A\n").span(0) == (None, None)


def test_parquet_columns_without_names_are_passed_by(tmp_path):
    pq.write_table(pa.table([["a.wav"], [1], [2]], names=["file", "", ""]), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").columns == {"file": ["a.wav"]}
