"""Any table, saved in any of the usual ways, reads back as itself."""

import csv
import gzip
import re
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from aid_nb.data import sheets
from aid_nb.data.codes import code_table
from aid_nb.data.long_tables import read_codes
from aid_nb.data.parsing import UNUSED, ColumnType, ReadOptions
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


@pytest.mark.parametrize("line", [",-", "---,---", ",years", "-,10^9/L", ",$", ",kg/m2"])
def test_a_line_of_dashes_or_units_is_not_a_patient(tmp_path, line):
    (path := tmp_path / "table.csv").write_text(f"id,age\n{line}\nA1,71\nA2,34\n")
    with pytest.raises(ValueError, match="Row 2 is an underline"):
        read_table(path)
    path.write_text("culture,swab\n-,-\n+,-\n")
    assert read_table(path).culture.tolist() == ["-", "+"]


def test_a_compressed_file(tmp_path):
    pd.DataFrame({"id": ["007"], "age": [71]}).to_csv(tmp_path / "table.csv.gz", index=False)
    assert read_table(tmp_path / "table.csv.gz").to_dict("records") == [{"id": "007", "age": 71}]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    marks=st.lists(
        st.tuples(st.integers(0, 8), st.integers(0, 3), st.booleans()),
        min_size=1,
        max_size=3,
        unique_by=lambda mark: mark[0],
    ),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    last_end=st.booleans(),
    suffix=st.sampled_from([".csv", ".csv.gz"]),
    chunked=st.booleans(),
)
def test_stray_quotation_marks_drop_no_patient(
    tmp_path_factory, marks, separator, line_end, last_end, suffix, chunked
):
    rows = [["id", "ward", "age", "note"], *([f"P{i}", "icu", f"{60 + i}", "seen"] for i in range(8))]
    for row, column, before in marks:
        rows[row][column] = '"' + rows[row][column] if before else rows[row][column] + '"'
    content = (line_end.join(map(separator.join, rows)) + line_end * last_end).encode()
    path = tmp_path_factory.getbasetemp() / f"stray{suffix}"
    path.write_bytes(gzip.compress(content) if suffix == ".csv.gz" else content)
    try:
        table = pd.concat(read_chunks(path)) if chunked else read_table(path)
    except ValueError as error:
        assert "quot" in str(error)
    else:
        assert len(table) == 8


@pytest.mark.parametrize("later", ["fine", '"fine', 'fine"'])
def test_a_stray_mark_deep_in_a_file_is_named_before_any_chunk_is_given(tmp_path, later):
    lines = ["id,age,note", *(f"{i},60,fine" for i in range(40_000))]
    lines[500], lines[30_000] = '500,60,"seen', f"30000,60,{later}"
    (tmp_path / "long.csv").write_text("\n".join(lines))
    with pytest.raises(ValueError, match="Line 501 opens a quotation mark"):
        next(read_chunks(tmp_path / "long.csv"))


@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_note_of_several_lines_is_one_cell(tmp_path, position):
    notes = [
        "Seen twice.\nStable, eating, walking\n",
        'Said "no",\nthen "yes"',
        "12 Mill Lane, Flat 2\nLeeds",
    ]
    table = pd.DataFrame({"id": ["P1", "P2", "P3"], "age": [61, 47, 80]})
    table.insert(position, "last\nnote", notes)
    table.to_csv(tmp_path / "notes.csv", index=False)
    assert read_table(tmp_path / "notes.csv")["last note"].tolist() == [note.strip() for note in notes]


def workbook(path, columns, formats=None):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Notes").write("A1", "Exported on Monday")
        sheet = book.add_worksheet("Stays")
        for position, (name, values) in enumerate(columns.items()):
            style = book.add_format({"num_format": formats[name]}) if name in (formats or {}) else None
            for row, value in enumerate([name, *values]):
                if str(value).startswith("#"):
                    sheet.write_formula(row, position, "=NA()", style, value)
                else:
                    sheet.write(row, position, value, style)
    return path


@pytest.mark.parametrize("options", [ReadOptions(), ReadOptions(decimal=",", date_order="mdy")])
def test_a_workbook_s_true_numbers_and_dates_mean_one_thing(tmp_path, options):
    columns = {
        "true": [1.234, 2.125, 12.345],
        "extreme": [2.5e-7, 1.5e20, -0.001],
        "typed": ["1,5", "2,25", "1.234,5"],
        "mixed": [1.234, "NA", "0,5"],
        "day": [date(2024, 2, 1), date(2024, 4, 3), date(2024, 6, 5)],
    }
    table = read_table(workbook(tmp_path / "labs.xlsx", columns), options)
    assert table.true.tolist() == columns["true"] and table.extreme.tolist() == columns["extreme"]
    assert table.day.dt.date.tolist() == columns["day"] and table.typed.tolist() == [1.5, 2.25, 1234.5]
    assert table.mixed[0] == 1.234 and pd.isna(table.mixed[1])


def test_true_numbers_say_nothing_of_the_mark_in_typed_ones(tmp_path):
    path = workbook(tmp_path / "labs.xlsx", {"true": [1.5, 2.25], "typed": ["1,234", "2,500"]})
    with pytest.raises(ValueError, match="'typed' has numbers such as"):
        read_table(path)
    assert read_table(path, ReadOptions(decimal=",", text=["true"])).true.tolist() == ["1.5", "2.25"]


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!"])
@pytest.mark.parametrize("beside", [1.5, "icu", date(2024, 1, 31), True])
def test_an_error_cell_is_named_unless_it_is_excused_or_unused(tmp_path, error, beside):
    path = workbook(tmp_path / "labs.xlsx", {"id": ["a", "b"], "x": [beside, error]})
    for options in (ReadOptions(), ReadOptions(text=["x"]), ReadOptions(missing=["NA"])):
        with pytest.raises(ValueError, match=re.escape(f"Cell B3 holds the error {error}")):
            list(read_chunks(path, options))
    assert read_table(path, ReadOptions(missing=[error])).x.isna().tolist() == [False, True]
    assert read_table(path, expected={"x": UNUSED}).x.isna().tolist() == [False, True]


def test_a_code_keeps_the_zeros_that_its_format_shows(tmp_path):
    columns = {"mrn": [7, 123456], "bare": [389, 4280], "dotted": [38.9, 250], "dose": [1.5, 3]}
    formats = {"mrn": "000000", "bare": "0000", "dotted": "000.00", "dose": "0.00"}
    assert read_table(workbook(tmp_path / "codes.xlsx", columns, formats)).to_dict("list") == {
        "mrn": ["000007", "123456"],
        "bare": ["0389", "4280"],
        "dotted": ["038.90", "250.00"],
        "dose": [1.5, 3],
    }


def test_an_opendocument_sheet_with_leading_zeros_is_refused(tmp_path):
    def save(digits):
        with zipfile.ZipFile(tmp_path / "codes.ods", "w") as book:
            book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            book.writestr(
                "content.xml",
                f'<office:document-content><number:number number:min-integer-digits="{digits}"/>'
                '<table:table table:name="Stays"><table:table-row>'
                '<table:table-cell office:value-type="string" office:string-value="code"/></table:table-row>'
                '<table:table-row><table:table-cell office:value-type="float" office:value="389"/>'
                "</table:table-row></table:table></office:document-content>",
            )
        return tmp_path / "codes.ods"

    assert read_table(save(1)).code.tolist() == [389]
    with pytest.raises(ValueError, match="leading zeros"):
        read_table(save(4))


@pytest.mark.parametrize(
    ("name", "typed", "distinct"),
    [
        ("principal", ["E11.9", "E119", "I10", "S72.001A", "S72001A"], 3),
        ("principal", ["250.00", "250.0", "428.0"], 3),
        ("principal", ["250.00", "25000", "250.0", "2500", "V45.81"], 3),
        ("icd9", ["250", "250.0", "140.1"], 3),
        ("diag_1", ["428.0", "4280", "584.9"], 2),
        ("procedure", ["81.50", "81.5", "36.1"], 3),
    ],
)
def test_long_and_wide_tables_count_the_same_codes(tmp_path, name, typed, distinct):
    records = pd.DataFrame({"mrn": [f"P{i}" for i in range(len(typed))], name: typed})
    records.to_csv(tmp_path / "codes.csv", index=False)
    wide = read_table(tmp_path / "codes.csv")[name]
    assert wide.nunique() == distinct and set(wide) <= set(typed)
    assert set(read_codes(tmp_path / "codes.csv", "mrn", name)) == {"mrn", *wide}
    assert set(code_table(records, patient="mrn", code=name)) == set(wide)


@pytest.mark.parametrize(
    "typed", [["70.50", "70.5", "81"], ["140.0", "140", "138.5"], ["250.50", "310.25", "250.00"]]
)
def test_measurements_with_needless_zeros_stay_numbers(tmp_path, typed):
    (tmp_path / "t.csv").write_text("\n".join(["value", *typed]))
    assert read_table(tmp_path / "t.csv").value.tolist() == list(map(float, typed))


def test_a_model_s_own_spellings_decide_the_columns(tmp_path):
    (path := tmp_path / "new.csv").write_text("mrn,icd\na,E11.9\nb,E119\nc,I509\nd,250.0\n")
    both = ["E11.9", "E119", "Heart failure (I50.9)", "250.00"]
    assert (
        read_codes(path, "mrn", "icd", codes=both)[both].to_numpy().tolist() == np.diag([1, 1, 1, 0]).tolist()
    )
    known = {"icd": ColumnType("category", ["E11.9", "E119", "I50.9"])}
    assert read_table(path, expected=known).icd.tolist() == ["E11.9", "E119", "I50.9", "250.0"]
