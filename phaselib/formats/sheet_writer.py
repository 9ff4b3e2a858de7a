"""Writing rows as CSV and XLSX, in which no text can act as a formula."""

import csv
import datetime
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from phaselib.formatting import format_column_name

Rows = Iterable[Sequence[str | float | datetime.date | None]]

CSV_TYPE = "text/csv"
XLSX_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\ufffe\uffff]")
# In locales whose list separator is a semicolon, a spreadsheet starts a new cell after one.
_FORMULA_START = re.compile(r"^(?= *[=+@'-])|(?<=;)(?= *\"?[=+@-])")


def encode_csv(rows: Rows) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        [
            _FORMULA_START.sub("'", _CONTROL_CHARACTER.sub(" ", value))
            if isinstance(value, str)
            else value
            for value in row
        ]
        for row in rows
    )
    return text.getvalue().encode("utf-8-sig")


def encode_xlsx(rows: Rows, title: str) -> bytes:
    return encode_workbook({title: rows})


def encode_workbook(rows_by_title: Mapping[str, Rows]) -> bytes:
    import openpyxl  # imported lazily, since it takes 0.25 s

    workbook = openpyxl.Workbook(write_only=True)
    for title, rows in rows_by_title.items():
        _fill_sheet(workbook.create_sheet(title), rows)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def _fill_sheet(sheet: Any, rows: Rows) -> None:
    from openpyxl.cell import WriteOnlyCell

    def make_text_cell(value: str) -> object:
        cell = WriteOnlyCell(sheet, _CONTROL_CHARACTER.sub(" ", value))
        cell.data_type = "s"
        return cell

    sheet.freeze_panes = "A2"
    for row_index, row in enumerate(rows):
        for column_number, heading in enumerate(() if row_index else row, 1):
            width = 28 if column_number <= 2 else max(len(str(heading)) + 2, 12)
            sheet.column_dimensions[format_column_name(column_number - 1)].width = width
        sheet.append([make_text_cell(value) if isinstance(value, str) else value for value in row])
