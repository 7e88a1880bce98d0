"""Excel workbooks. A sheet is turned into CSV, so that its title, header and cells are read as any file's are."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from functools import reduce
from typing import Any

from netdsl.errors import DataError, suggest
from netdsl.memory import require_memory
from netdsl.reading.cells import show
from netdsl.reading.streams import check_expansion

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # of .xlsx and .xls
MOST_CELLS = 20_000_000  # in the rectangle that holds a sheet's cells, all of which the library allocates
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>]{0,200}(?<!/)>')


def sheet_as_csv(content: bytes, name: str, sheet: str | None) -> tuple[bytes, list[str]]:
    """The named sheet, or else the first visible one that has cells, with a line for each row; and any notes."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if content.startswith(SIGNATURES[0]):
            _check_size(content, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"`{name}` has no sheet `{sheet}`", help=suggest(sheet, book.sheet_names))
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(each, load_merged_cells=False) for each in ([sheet] if sheet else visible))
        found = next((each for each in sheets if each.start), None)
    except (CalamineError, zipfile.BadZipFile, RuntimeError) as fault:
        raise DataError(f"cannot read `{name}` as a workbook: {fault}", help="save the table as .xlsx or CSV") from None
    if found is None or found.start is None:
        return b"", []
    text = io.StringIO("\n" * found.start[0])
    text.seek(0, io.SEEK_END)
    csv.writer(text, lineterminator="\n").writerows(map(_text, row) for row in found.to_python())
    note = f"Read the sheet `{found.name}` of `{name}`; `sheet=` chooses another."
    return text.getvalue().encode(), [note] * (sheet is None and len(visible) > 1)


def _text(cell: Any) -> str:
    return show(cell) if isinstance(cell, float) else str(cell)


def _check_size(content: bytes, name: str) -> None:
    """Refuse a workbook that is small on disk but would fill the memory."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    if "xl/workbook.xml" not in archive.namelist():
        raise DataError(f"`{name}` is a zip archive, but not an .xlsx workbook", help="unpack it, or save it as CSV")
    unpacked = sum(member.file_size for member in archive.infolist())
    check_expansion(name, len(content), unpacked)
    require_memory(4 * unpacked, f"the workbook `{name}`", "save the table as CSV")
    for member in archive.infolist():
        part = archive.read(member)  # this fails if the member is larger than it claims
        places = _FILLED_CELL.findall(part)
        letters = max({letters for letters, _ in places}, key=lambda each: (len(each), each), default=b"")
        columns = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
        if (cells := columns * max((int(row) for _, row in places), default=0)) > MOST_CELLS:
            message = f"a sheet of `{name}` spans {cells:,} cells, and the limit is {MOST_CELLS:,}"
            raise DataError(message, help="delete any stray cell far from the table, or save the table as CSV")
