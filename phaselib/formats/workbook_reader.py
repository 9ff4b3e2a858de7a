"""Reading an XLSX workbook as grids of text.

openpyxl's public read-only API pads every row and column up to the furthest styled cell, and
reports neither hidden rows nor formulas without a value. So this module uses its sheet parser
directly.
"""

import datetime
import re
import warnings
import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHEET_MAIN_NS

from phaselib.errors import PhaselibError, get_user_message
from phaselib.formats.sheet_reader import Sheet, check_file_size, check_row_count
from phaselib.formats.times import MISSING_FORMULA_VALUE

_MAX_CELLS = 20_000_000
_SERIAL_DATE_EPOCH = datetime.datetime(1899, 12, 31)
# Locales, colors, and quoted or escaped text. [h], [mm] and [ss] are time codes, and are kept.
_FORMAT_LITERAL = re.compile(r'\[(?![hms]+\])[^\]]*\]|"[^"]*"|[\\_*].', re.I)
_PLAIN_INLINE_TEXT = f"{{{SHEET_MAIN_NS}}}t"


class _SheetParser(WorkSheetParser):  # type: ignore[misc]
    def parse_cell(self, element: Any) -> dict[str, Any]:
        inline_text = None
        if element.get("t") == "inlineStr" and len(element) == 1 and len(element[0]) == 1:
            # openpyxl builds a validated object for each such string, which triples the time.
            inline_text = element[0].findtext(_PLAIN_INLINE_TEXT)
        if inline_text is not None:
            element.remove(element[0])
        cell: dict[str, Any] = super().parse_cell(element)
        if inline_text is not None:
            cell["value"] = inline_text
        is_empty = cell["value"] is None and element.get("t") != "str"
        if is_empty and element.find(FORMULA_TAG) is not None:
            cell["value"] = MISSING_FORMULA_VALUE
        return cell


def read_workbook(path: Path) -> list[Sheet]:
    """Return each sheet that is not empty. Hidden sheets are returned without their rows."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_file_size(path, sum(member.file_size for member in archive.infolist()))
            if member := archive.testzip():  # openpyxl would skip a sheet that it cannot find
                raise zipfile.BadZipFile(member)
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets, cell_count = [], 0
            for worksheet in workbook.worksheets:
                sheets.append(_read_sheet(path, worksheet, _MAX_CELLS - cell_count))
                cell_count += len(sheets[-1].rows) + sum(map(len, sheets[-1].rows))
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl each raise their own
        if get_user_message(error):
            raise
        raise PhaselibError(
            f"{path.name} is damaged or has a password. Save it again as a plain XLSX file."
        ) from error
    is_single = sum(bool(sheet.rows) for sheet in sheets) == 1
    return [
        replace(sheet, title="") if is_single and sheet.rows else sheet
        for sheet in sheets
        if sheet.rows or sheet.is_hidden
    ]


def _read_sheet(path: Path, worksheet: Any, max_cell_count: int) -> Sheet:
    if worksheet.sheet_state != "visible":
        return Sheet(path, [], worksheet.title, is_hidden=True)

    @cache
    def get_style(style_id: int) -> tuple[str, bool]:
        styled_cell = ReadOnlyCell(worksheet, 1, 1, None, style_id=style_id)
        return _FORMAT_LITERAL.sub("", styled_cell.number_format).lower(), bool(
            styled_cell.font.strike
        )

    workbook, struck_cells, cell_count = worksheet.parent, set(), 0
    rows: dict[int, list[str]] = {}
    with worksheet._get_source() as source:
        parser = _SheetParser(
            source,
            worksheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        for row_number, cells in parser.parse():
            if not (cells := [cell for cell in cells if cell["value"] is not None]):
                continue
            check_row_count(path, row_number)
            width = max(cell["column"] for cell in cells)
            if (cell_count := cell_count + width) + row_number > max_cell_count:
                raise PhaselibError(f"{path.name} spans more than {_MAX_CELLS:,} cells, the limit.")
            row = rows[row_number - 1] = [""] * width
            for cell in cells:
                number_format, is_struck = get_style(cell["style_id"] or 0)
                row[cell["column"] - 1] = _format_value(cell["value"], number_format)
                if is_struck:
                    struck_cells.add((row_number - 1, cell["column"] - 1))
    empty_row: list[str] = []
    grid = [rows.get(index, empty_row) for index in range(max(rows, default=-1) + 1)]
    hidden_rows = _find_hidden_rows(parser) & rows.keys()
    return Sheet(path, grid, worksheet.title, hidden_rows=hidden_rows, struck_cells=struck_cells)


def _find_hidden_rows(parser: _SheetParser) -> set[int]:
    """Return the indices of the hidden rows, except those that a filter or a group hides.

    A filter or a collapsed group changes only the view, so its rows are still data.
    """
    if (auto_filter := getattr(parser, "auto_filter", None)) and auto_filter.filterColumn:
        return set()
    return {
        int(row_number) - 1
        for row_number, attributes in parser.row_dimensions.items()
        if attributes.get("hidden") in ("1", "true") and attributes.get("outlineLevel", "0") == "0"
    }


def _format_value(value: object, number_format: str) -> str:
    """Return `value` as the text that a spreadsheet would save in a CSV file."""
    if isinstance(value, datetime.datetime) and value.year <= 1904:  # a duration past 24 h
        value -= datetime.datetime(1904, 1, 1) if value.year == 1904 else _SERIAL_DATE_EPOCH
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_SERIAL_DATE_EPOCH, value) - _SERIAL_DATE_EPOCH
    if isinstance(value, datetime.timedelta):
        minutes, second = divmod(round(value.total_seconds(), 3), 60)
        hour, minute = divmod(int(minutes), 60)
        meridiem = ""
        if "am/pm" in number_format and hour < 24:
            hour, meridiem = hour % 12 or 12, " PM" if hour >= 12 else " AM"
        # A spreadsheet stores a typed 1:23 as hours and minutes, but still displays it as typed.
        is_as_typed = not second and "s" not in number_format
        seconds_text = "" if is_as_typed else f":{second:06.3f}".removesuffix(".000")
        return f"{hour}:{minute:02}{seconds_text}{meridiem}"
    return f"{value:.15g}" if isinstance(value, float) else str(value)
