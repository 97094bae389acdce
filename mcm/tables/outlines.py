"""Where a sheet's filled cells lie, found in its file without holding them.

The reader of workbooks sets memory aside for the whole rectangle around those cells, so one in a far corner
must be found first. Nor does it report the merged cells of .ods files. Rows and columns count from 0.
"""

import struct
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase, digits
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from mcm.errors import InputError

Place = tuple[int, int]  # A row and a column

# A sheet may span this many cells, and more if it fills enough of them.
_MOST_SPANNED_CELLS = 4_000_000
_LEAST_FILLED_SHARE = 0.01

# The kinds of record in an .xls file
_XLS_CELLS = (0x0006, 0x00BD, 0x00D6, 0x00FD, 0x0203, 0x0204, 0x0205, 0x027E)
_XLS_SHEET_NAME, _XLS_PASSWORD = 0x0085, 0x002F


def cell_name(row: int, column: int) -> str:
    """Such as AB7."""
    letters = ""
    while column >= 0:
        column, letter = divmod(column, 26)
        letters, column = ascii_uppercase[letter] + letters, column - 1
    return f"{letters}{row + 1}"


def stray_cell_error(place: Place, sheet: str, path: Path) -> InputError:
    return InputError(
        f"Cell {cell_name(*place)} of the sheet {sheet!r} in {path} lies far from the table. Delete it, with "
        "any others near it, or copy the table into a new workbook."
    )


@dataclass
class Outline:
    n_cells: int = 0
    by_row: dict[int, Place] = field(default_factory=dict)  # One filled cell of each row
    by_column: dict[int, Place] = field(default_factory=dict)
    merged: list[tuple[Place, Place]] = field(default_factory=list)  # The first and the last cell of each

    def add(self, row: int, column: int) -> None:
        self.n_cells += 1
        self.by_row[row] = self.by_column[column] = row, column

    def refuse_if_vast(self, sheet: str, path: Path) -> None:
        if not self.n_cells:
            return
        spans = [max(lines) - min(lines) + 1 for lines in (self.by_row, self.by_column)]
        if spans[0] * spans[1] <= max(_MOST_SPANNED_CELLS, self.n_cells / _LEAST_FILLED_SHARE):
            return
        # Along the axis with the larger share of empty lines, the stray is at the end far from the middle.
        are_rows_emptier = spans[0] / len(self.by_row) >= spans[1] / len(self.by_column)
        places = self.by_row if are_rows_emptier else self.by_column
        lines = sorted(places)
        middle = lines[(len(lines) - 1) // 2]
        farthest = lines[-1] if lines[-1] - middle >= middle - lines[0] else lines[0]
        raise stray_cell_error(places[farthest], sheet, path)


def xlsx_outline(path: Path, sheet: str) -> Outline:
    outline = Outline()
    row = column = -1
    columns: dict[str, int] = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        """A row or a cell that gives no place follows the one before."""
        nonlocal row, column
        tag = tag.rpartition(":")[2]
        if tag == "c" and "r" in attributes:
            letters = attributes["r"].rstrip(digits)
            if letters not in columns:
                columns[letters] = _column_number(letters)
            row, column = int(attributes["r"][len(letters) :]) - 1, columns[letters]
        elif tag == "c":
            column += 1
        elif tag in ("v", "is"):
            outline.add(row, column)
        elif tag == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with ZipFile(path) as archive, archive.open(_sheet_part(archive, sheet)) as part:
        parser.ParseFile(part)
    return outline


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + ascii_uppercase.index(letter) + 1
    return number - 1


def _sheet_part(archive: ZipFile, sheet: str) -> str:
    """The name of the sheet's XML in the archive."""
    parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    book = ElementTree.fromstring(archive.read(parts["xl/workbook.xml"]))
    links = ElementTree.fromstring(archive.read(parts["xl/_rels/workbook.xml.rels"]))
    entry = {entry.get("name"): entry for entry in book.iterfind(".//{*}sheet")}[sheet]
    link_id = {name.rpartition("}")[2]: value for name, value in entry.items()}["id"]
    target = {link.get("Id"): link.attrib["Target"] for link in links}[link_id]
    return parts["xl/" + target.lower().removeprefix("/").removeprefix("xl/")]


def ods_outlines(path: Path) -> dict[str, Outline]:
    """By sheet. This format writes a run of equal rows or cells once, with a count."""
    outlines: dict[str, Outline] = {}
    outline, rows, column = Outline(), range(0), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal outline, rows, column
        if tag == "table:table":
            outline = outlines[attributes.get("table:name", "")] = Outline()
            rows = range(0)
        elif tag == "table:table-row":
            rows = range(rows.stop, rows.stop + int(attributes.get("table:number-rows-repeated", 1)))
            column = 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            end = column + int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                outline.add(rows[0], column)
                outline.add(rows[-1], end - 1)
                outline.n_cells += len(rows) * (end - column) - 2
            if (height := int(attributes.get("table:number-rows-spanned", 1))) > 1:
                for merged in range(column, end):
                    outline.merged.append(((rows[0], merged), (rows[0] + height - 1, merged)))
            column = end

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with ZipFile(path) as archive, archive.open("content.xml") as part:
        parser.ParseFile(part)
    return outlines


def xls_outlines(path: Path) -> dict[str, Outline]:
    """By sheet. The file's stream is a run of records, each with its kind and its size in front."""
    import olefile  # Only this format needs it.

    with olefile.OleFileIO(str(path)) as file:
        stream = file.openstream("Workbook" if file.exists("Workbook") else "Book").read()
    outlines: dict[str, Outline] = {}
    by_start: dict[int, Outline] = {}
    outline, at = Outline(), 0
    while at + 4 <= len(stream):
        outline = by_start.get(at, outline)
        kind, size = struct.unpack_from("<HH", stream, at)
        content, at = stream[at + 4 : at + 4 + size], at + 4 + size
        if kind in _XLS_CELLS:
            outline.add(*struct.unpack_from("<HH", content))
        elif kind == _XLS_SHEET_NAME:
            name = content[8:].decode("utf-16-le" if content[7] == 1 else "latin-1")
            outlines[name] = by_start[int.from_bytes(content[:4], "little")] = Outline()
        elif kind == _XLS_PASSWORD:
            break
    return outlines
