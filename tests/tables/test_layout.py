"""Which rows and cells of a file are records: units, totals, footnotes, sheets, merged cells and limits."""

import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from helpers import write

from mcm import InputError
from mcm.tables import reading
from mcm.tables.options import TableOptions
from mcm.tables.parsing import parse_new_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RECORDS = "name,a,b\n" + "".join(f"n{at},{at},{at * at}.5\n" for at in range(1, 7))


def read(name, **options):
    return reading.read_table(Path(name), TableOptions(**options))


def workbook(rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("t.xlsx")
    return "t.xlsx"


@pytest.mark.parametrize(
    "text",
    [
        RECORDS + "TOTAL 2024,21,94\n",
        RECORDS + "Gesamt,,94.0\n",
        RECORDS + "Total,21,12.25\n",
        RECORDS + ",21,94\n",
        RECORDS + "Total,21,94\nAverage,3.5,15.67\n\nSource: our own books\n",
        RECORDS + "All figures are in thousands of euros,,\n* provisional\n(6 rows)\n",
        RECORDS.replace("b\n", "b\n,kg,[m/s]\n"),
        RECORDS.replace("b\n", "b\nUnit,m,l\n"),
    ],
)
def test_rows_that_are_no_records_are_left_out_with_a_warning(text):
    with pytest.warns(UserWarning, match="Left out a row"):
        table = read(write("t.csv", text))
    pd.testing.assert_frame_equal(table, read(write("clean.csv", RECORDS)))


@pytest.mark.parametrize(
    "last",
    [
        "Total,2,3",
        "Total Recall,2,3",
        "Total Wine,9000,",
        "Total Wine,21,9000",
        "Total Wine,3.5,",
        "Mean Machine,4,16",
        "Total Wine and More,,",
        "n7,,",
        "n7,21,3",
        "name,a,b\nn7,1,1",
    ],
)
def test_a_last_record_stays(last):
    assert len(read(write("t.csv", RECORDS + last))) == 7


@pytest.mark.parametrize(
    "text",
    [
        "sex,size,colour\nm,l,red\nf,s,blue\nm,m,red\n",
        "sex,size,age\nm,l,\nf,s,30\nm,m,40\n",
        "name,a,b\nBob,-,-\nAnn,1,2\nEve,3,4\n",
        "title,a,b\nAlien: Covenant,1,2\nUp,3,4\nStar Wars: Episode I,,\n",
    ],
)
def test_records_that_look_like_units_or_notes_stay(text):
    assert len(read(write("t.csv", text))) == 3


def test_a_total_that_does_not_add_up_is_refused():
    with pytest.raises(InputError, match="'Total, 90', looks like a total"):
        read(write("t.csv", RECORDS + "Total,,90\n"))


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        (["1.200,50 €", "800,25 €"], "2.000,75 €"),
        (["1,200", "987"], "2,187"),
        (["1.200", "987"], "2.187"),
        (["2 kg", "500 g"], "2.5 kg"),
        (["33.3%", "33.3%", "33.3%"], "100.0%"),
    ],
)
def test_a_total_is_known_in_any_notation(cells, total):
    text = "name;amount\n" + "".join(f"n{at};{cell}\n" for at, cell in enumerate(cells)) + f"Total;{total}\n"
    with pytest.warns(UserWarning, match="is a total"):
        assert read(write("t.csv", text))["amount"].tolist() == cells


@pytest.mark.parametrize("label", ["Total", ""])
def test_the_total_of_a_long_file_is_that_of_all_its_chunks(label, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_ROWS", 30)
    text = "name,a,b\n,kg,m\n" + "".join(f"n{at},{at},2\n" for at in range(1, 101)) + f"{label},5050,200\n"
    with pytest.warns(UserWarning, match="Left out a row"):
        assert len(read(write("t.csv", text))) == 100


def test_a_workbook_reads_as_its_csv_export_and_from_its_visible_sheet():
    book = openpyxl.Workbook()
    book.active.append(["secret"])
    book.active.append([1])
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("Sales")
    sheet.append(["rate", "size", "at", "day", "took"])
    sheet.append([0.12, 5.125, datetime.time(8, 30), datetime.date(2024, 1, 2), datetime.timedelta(hours=26)])
    sheet.append([0.5, 987, datetime.time(17), datetime.date(2024, 1, 3), datetime.timedelta(hours=1)])
    book.active = sheet
    book.save("t.xlsx")
    text = "rate,size,at,day,took\n12.0%,5.125,8:30,2024-01-02,26:00:00\n50%,987,17:00,2024-01-03,1:00:00\n"
    parsed = [parse_new_table(read(name), TableOptions())[0] for name in ("t.xlsx", write("t.csv", text))]
    pd.testing.assert_frame_equal(*parsed)
    assert read("t.xlsx", sheet="SHEET").columns.tolist() == ["secret"]
    with pytest.raises(InputError, match="Unknown sheet"):
        read("t.xlsx", sheet="Costs")


def test_a_cell_that_is_merged_down_counts_for_each_of_its_rows():
    rows = [
        [],
        [None, "A title across the table"],
        [None, "line", "grams", "price"],
        [None, "Rolls", 60, 2],
        [None, None, 61],
        [None, "Buns", 90, 3],  # Two lines tall
        [],
        [None, None, 91, 4],
    ]
    table = read(workbook(rows, merged=["B2:D2", "B4:B5", "D4:D5", "B6:B7", "C6:C7", "D6:D7"]))
    assert table.fillna("").to_numpy().tolist() == [
        ["Rolls", "60", "2"],
        ["Rolls", "61", "2"],
        ["Buns", "90", "3"],
        ["", "91", "4"],
    ]


def test_the_lower_row_of_a_merged_header_can_be_chosen():
    rows = [["line", "size"], [None, "grams", "cm"], ["Rolls", 60, 8]]
    name = workbook(rows, merged=["A1:A2", "B1:C1"])
    with pytest.raises(InputError, match="--skip-rows"):
        read(name)
    assert read(name, skip_rows=1).columns.tolist() == ["line", "grams", "cm"]


@pytest.mark.parametrize("flag", ["", "--sep ,"])
def test_a_table_of_too_many_columns_is_refused_before_it_is_read(refused, flag, monkeypatch):
    monkeypatch.delattr(pd, "read_csv")
    header = ",".join(f"c{at}" for at in range(100_000))
    write("t.csv", header + "\n" + 3 * (",".join(["1.5"] * 100_000) + "\n"))
    assert "has 100,000 columns, and the limit is 20,000" in refused(f"check t.csv {flag}")


def test_the_column_limit_holds_for_parquet_files_and_data_frames(monkeypatch):
    monkeypatch.setattr("mcm.tables.limits.MAX_COLUMNS", 2)
    table = pd.DataFrame({"a": [1], "b": 2, "c": 3})
    table.to_parquet("t.parquet")
    with pytest.raises(InputError, match="has 3 columns"):
        read("t.parquet")
    with pytest.raises(InputError, match="has 3 columns"):
        parse_new_table(table, TableOptions())


def test_a_long_line_of_short_cells_is_regular():
    line = ",".join(["x" * 50_000] * 4)
    assert read(write("t.csv", f"a,b,c,d\n{line}\n")).shape == (1, 4)


@pytest.mark.parametrize("row", [3, 250])
def test_an_oversized_cell_names_its_row_and_may_be_ignored(row):
    table = pd.DataFrame({"size": range(300), "remark": "fine"})
    table.loc[row - 1, "remark"] = "long, " * 40_000
    table.to_csv("t.csv", index=False)
    with pytest.raises(
        InputError, match=f"Row {row} of t.csv has a cell of 239,999 characters in column 'remark'"
    ):
        read("t.csv")
    assert len(read("t.csv", ignore=("remark",), sep=",")) == 300
