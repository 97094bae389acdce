"""Stray cells in every format of workbooks, and the merged cells of .ods files."""

import struct
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest

from mcm import InputError
from mcm.tables import reading, workbooks
from mcm.tables.options import TableOptions
from mcm.tables.outlines import cell_name

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TABLE = {(0, 0): "line", (0, 1): "grams", (1, 0): "Rolls", (1, 1): "60", (2, 0): "Buns", (2, 1): "90"}


def ods_cell(text=None, repeated=1, attributes=""):
    start = f'<table:table-cell table:number-columns-repeated="{repeated}" {attributes}'
    if text is None:
        return f"{start}/>" if repeated else ""
    return f'{start} office:value-type="string"><text:p>{text}</text:p></table:table-cell>'


def ods_row(cells, repeated=1):
    return (
        f'<table:table-row table:number-rows-repeated="{repeated}">{cells}</table:table-row>'
        if repeated
        else ""
    )


def write_ods(rows):
    with ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Sheet">{"".join(rows)}</table:table>')
    return "t.ods"


def save_ods(cells):
    rows, next_row = [], 0
    for row in sorted({row for row, _ in cells}):
        written, next_column = "", 0
        for column in sorted(column for at, column in cells if at == row):
            written += ods_cell(None, column - next_column) + ods_cell(cells[row, column])
            next_column = column + 1
        rows += [ods_row(ods_cell(), row - next_row), ods_row(written)]
        next_row = row + 1
    write_ods(rows)


def save_xls(cells):
    """The records of Excel 97, as the one stream of a compound file."""

    def record(kind, content=b""):
        return struct.pack("<HH", kind, len(content)) + content

    def start(kind):
        return record(0x809, struct.pack("<HH12x", 0x600, kind))

    def book(sheet_at):
        return start(5) + record(0x85, struct.pack("<IHBB", sheet_at, 0, 5, 0) + b"Sheet") + record(0xA)

    labels = [
        record(0x204, struct.pack("<HHHHB", *place, 0, len(text), 0) + text.encode())
        for place, text in sorted(cells.items())
    ]
    stream = (book(len(book(0))) + start(0x10) + b"".join(labels) + record(0xA)).ljust(4_096, b"\0")

    def entry(name, kind, child, sector, size):
        return struct.pack(
            "<64sHBx3i36xiQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, -1, -1, child, sector, size
        )

    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9i", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4_096, -2, 0, -2, 0, 0
    )
    sectors = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    folder = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, len(stream))
    Path("t.xls").write_bytes(
        header.ljust(512, b"\xff") + sectors.ljust(512, b"\xff") + folder.ljust(512, b"\0") + stream
    )


def read(cells, suffix, **options):
    if suffix in ("ods", "xls"):
        {"ods": save_ods, "xls": save_xls}[suffix](cells)
    else:
        book = openpyxl.Workbook()
        for place, text in cells.items():
            book.active[cell_name(*place)] = text
        book.save(f"t.{suffix}")
    return reading.read_table(Path(f"t.{suffix}"), TableOptions(**options))


FAR_CORNERS = {"Z1048576": (1_048_575, 25), "XFD1048576": (1_048_575, 16_383), "XFD1000": (999, 16_383)}


@pytest.mark.parametrize(
    ("suffix", "name", "place"),
    [(suffix, *corner) for suffix in ("xlsx", "xlsm", "ods") for corner in FAR_CORNERS.items()]
    + [("xls", "IV65536", (65_535, 255))],
)
def test_a_cell_in_a_far_corner_is_named_before_the_sheet_is_loaded(suffix, place, name, monkeypatch):
    monkeypatch.delattr(workbooks, "_grid")
    with pytest.raises(InputError, match=f"Cell {name} of the sheet 'Sheet' in t.{suffix} lies far from"):
        read(TABLE | {place: "x"}, suffix)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
@pytest.mark.parametrize(("place", "name"), [((65_535, 1), "B65536"), ((500, 25), "Z501"), ((2, 255), "IV3")])
def test_a_nearer_stray_cell_is_named_too(suffix, place, name):
    with pytest.raises(InputError, match=f"Cell {name} of") as refusal:
        read(TABLE | {place: "7"}, suffix)
    assert "--sep" not in str(refusal.value)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_table_far_from_the_first_cell_is_read_with_its_rows_counted_from_the_top(suffix):
    moved = {(row + 60_000, column + 200): text for (row, column), text in TABLE.items()}
    preamble = {(59_990, 200): "made by", (59_990, 201): "us"}
    assert read(moved | preamble, suffix, skip_rows=59_991).equals(read(TABLE, suffix))


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_an_empty_sheet_has_no_rows(suffix):
    with pytest.raises(InputError, match="has no rows"):
        read({}, suffix)


def test_a_cell_of_an_ods_file_that_is_merged_down_counts_for_each_of_its_rows():
    covered = "<table:covered-table-cell/>"
    tall = 'table:number-rows-spanned="3"'
    rows = [
        ods_row(ods_cell(), repeated=2),
        ods_row(ods_cell(repeated=2) + ods_cell("line") + ods_cell("grams")),
        ods_row(ods_cell(repeated=2) + ods_cell("Rolls", attributes=tall) + ods_cell(60)),
        ods_row(ods_cell(repeated=2) + covered + ods_cell(61), repeated=2),
        ods_row(ods_cell(repeated=3) + ods_cell(90)),
        ods_row(ods_cell(repeated=1_024), repeated=1_000_000),
    ]
    table = reading.read_table(Path(write_ods(rows)), TableOptions())
    assert table.fillna("").to_numpy().tolist() == [
        ["Rolls", "60"],
        ["Rolls", "61"],
        ["Rolls", "61"],
        ["", "90"],
    ]
