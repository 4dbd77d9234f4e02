"""Any table, saved in any of the usual ways, reads back as itself."""

import csv
import zipfile
from datetime import date

import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from aid_nb.data import sheets
from aid_nb.data.parsing import ReadOptions
from aid_nb.data.readers import read_chunks, read_table
from aid_nb.data.writers import write_table

ROWS = st.lists(
    st.tuples(
        st.sampled_from(["0389", "V45.81", "250.00", "4280"]),
        st.none() | st.integers(-(10**8), 10**8).map(lambda hundredths: hundredths / 100),
        st.none() | st.dates(date(1920, 1, 1), date(2030, 1, 1)),
        st.none()
        | st.sampled_from(["Médecine", "Day, care", "a;b", 'the "ICU"', "two\nlines", "=1+1", "None"]),
    ),
    max_size=30,
).map(lambda rows: [*rows, ("0389", 0.25, date(2024, 1, 31), "ICU")])  # the last row settles every doubt
NAMES = ["code", "change", "admitted", "ward"]


def as_frame(rows):
    return pd.DataFrame(rows, columns=NAMES).astype({"change": float, "admitted": "datetime64[us]"})


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=ROWS,
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([".", ".,", ",", ",.", ",\xa0"]),
    dates=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y/%m/%d"]),
    missing=st.sampled_from(["", "NA", "?"]),
    above=st.sampled_from([[], [["Discharges, 2024"], []], [["Discharges", "", "", ""]]]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_every_spelling_gives_the_same_table(
    tmp_path_factory, rows, separator, marks, dates, missing, above, line_end, encoding
):
    path = tmp_path_factory.getbasetemp() / "spelled.csv"
    swaps = str.maketrans({".": marks[0], ",": marks[1:]})
    lines = [
        [code, missing if number is None else f"{number:,.2f}".translate(swaps)]
        + [missing if day is None else day.strftime(dates), ward or missing]
        for code, number, day, ward in rows
    ]
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator, lineterminator=line_end).writerows([*above, NAMES, [], *lines])
    pd.testing.assert_frame_equal(read_table(path), as_frame(rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sheets, "_BLOCK_BYTES", 200)
        chunks = list(read_chunks(path))
    assert all(chunk.dtypes.equals(chunks[-1].dtypes) for chunk in chunks)
    pd.testing.assert_frame_equal(pd.concat(chunks), as_frame(rows))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(rows=ROWS, suffix=st.sampled_from([".csv", ".tsv", ".xlsx", ".parquet"]))
def test_what_is_written_reads_back(tmp_path_factory, rows, suffix):
    path = tmp_path_factory.getbasetemp() / f"written{suffix}"
    write_table(as_frame(rows), path)
    pd.testing.assert_frame_equal(read_table(path), as_frame(rows))


def test_no_cell_becomes_a_formula(tmp_path):
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1+1", "\t=1+1", "{=A1}", "-1+2"]
    table = pd.DataFrame({"=head": texts, "kind": pd.Categorical(texts), "mixed": [1, *texts[1:]]})
    write_table(table, tmp_path / "table.csv")
    write_table(table, tmp_path / "table.xlsx")
    with (tmp_path / "table.csv").open(newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.strip()[0] in "=+-@"]
    assert b"<f" not in zipfile.ZipFile(tmp_path / "table.xlsx").read("xl/worksheets/sheet1.xml")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def chunks():
        yield pd.DataFrame({"risk": [0.5]})
        raise ValueError("a bad cell")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(ValueError, match="bad cell"):
        write_table(chunks(), tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_workbook_with_notes_a_margin_and_two_tables(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write_column("A1", ["Exported on Monday", "Do not share"])
        for name, age in {"2023": 71, "2024": 34}.items():
            sheet = book.add_worksheet(name)
            sheet.write("C1", "Stays")
            sheet.write_row("C3", ["id", "age", "smoker"])
            sheet.write_row("C4", ["007", age, True])
    with pytest.raises(ValueError, match="--sheet"):
        read_table(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx", ReadOptions(sheet="2024"))
    assert table.to_dict("records") == [{"id": "007", "age": 34, "smoker": True}]


def test_a_cell_merged_down_holds_for_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "id")
        sheet.merge_range("A2:A3", "007")
        sheet.write_column("B1", ["code", "0389", "V45.81"])
    assert list(read_table(tmp_path / "book.xlsx").id) == ["007", "007"]


def test_parquet_keeps_its_types_in_every_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "_BLOCK_CELLS", 3)
    table = pd.DataFrame({"code": pd.Categorical(["4280"] * 4), "days": pd.array([1, 2, 3, None], "Int64")})
    table.set_axis(list("abcd")).to_parquet(tmp_path / "table.parquet")
    first, last = read_chunks(tmp_path / "table.parquet")
    assert first.dtypes.equals(last.dtypes) and first.to_dict("list") == {
        "code": ["4280"] * 2,
        "days": [1, 2],
    }


@pytest.mark.parametrize("line", [",-", "---,---"])
def test_a_line_of_dashes_is_not_a_patient(tmp_path, line):
    (path := tmp_path / "table.csv").write_text(f"id,age\n{line}\nA1,71\nA2,34\n")
    with pytest.raises(ValueError, match="Row 2 is an underline"):
        read_table(path)
    path.write_text("culture,swab\n-,-\n+,-\n")
    assert read_table(path).culture.tolist() == ["-", "+"]


def test_a_compressed_file(tmp_path):
    pd.DataFrame({"id": ["007"], "age": [71]}).to_csv(tmp_path / "table.csv.gz", index=False)
    assert read_table(tmp_path / "table.csv.gz").to_dict("records") == [{"id": "007", "age": 71}]
