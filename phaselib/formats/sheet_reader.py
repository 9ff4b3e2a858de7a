"""Grids of text, and reading them from text files."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from phaselib.errors import PhaselibError
from phaselib.formats.times import TimeUnit
from phaselib.formatting import format_column_name

MAX_ANNOTATION_BYTES = 100 * 2**20
MAX_ROW_COUNT = 2_000_000
MAX_HEADER_ROW_COUNT = 30
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

_END_OF_TEXT = "\x03"


class Cell(NamedTuple):
    text: str
    source: str
    """The file and sheet, or the complete location if `row_index` is None."""
    row_index: int | None = None
    column_index: int = 0
    unit: TimeUnit | None = None
    """The time unit that the file or the user states for this cell."""
    heading: str = "HEADING"

    @property
    def location(self) -> str:
        if self.row_index is None:
            return self.source
        row_number = self.row_index + 1
        return (
            f"{self.source}, row {row_number} (cell "
            f"{format_column_name(self.column_index)}{row_number})"
        )

    def make_error(self, message: str) -> PhaselibError:
        return PhaselibError(f"{self.location}: {message}")


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    rows: list[list[str]]
    title: str = ""
    """The sheet's name if the file has several sheets, or else empty."""
    error_message: str = ""
    """The message if `rows` is malformed. It is raised only if this sheet is actually used."""
    is_hidden: bool = False
    hidden_rows: Set[int] = field(default_factory=set)
    struck_cells: Set[tuple[int, int]] = field(default_factory=set)
    """The row and column index of each cell whose text is struck through."""

    @cached_property
    def is_text(self) -> bool:
        return self.path.suffix.lower() not in WORKBOOK_SUFFIXES

    @cached_property
    def name(self) -> str:
        return self.path.name + (f', sheet "{self.title}"' if self.title else "")

    def get_text(self, row_index: int, column_index: int) -> str:
        """Return the normalized text of a cell, or "" if it is outside the sheet."""
        cells = self.rows[row_index] if 0 <= row_index < len(self.rows) else ()
        return normalize_text(cells[column_index]) if column_index < len(cells) else ""

    def get_cell(self, row_index: int, column_index: int) -> Cell:
        return Cell(self.get_text(row_index, column_index), self.name, row_index, column_index)

    def list_row_indices(self, start_index: int, end_index: int | None = None) -> list[int]:
        """Return the indices of the non-empty rows from `start_index` up to `end_index`."""
        rows = enumerate(self.rows[start_index:end_index], start_index)
        return [index for index, cells in rows if cells and any(map(normalize_text, cells))]

    def check(self) -> None:
        if self.error_message:
            raise PhaselibError(self.error_message)

    def check_width(self, row_index: int, column_count: int) -> None:
        """Raise if a text file's row has data past `column_count`, as after an unquoted comma."""
        extra_cells = self.rows[row_index][column_count:] if self.is_text else ()
        for column_index, text in enumerate(extra_cells, column_count):
            if text.strip():
                message = "it has more cells than the header. Put quotes around commas."
                raise self.get_cell(row_index, column_index).make_error(message)


def normalize_text(text: str) -> str:
    """Return `text` in NFKC form, without zero-width spaces, and with whitespace collapsed.

    Text that looks the same, such as a case's name in a cell and in a file name, then compares
    equal.

    >>> normalize_text(" Case\N{NO-BREAK SPACE} 1")
    'Case 1'
    """
    if not text.isascii():
        text = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", text))
    return " ".join(text.split())


def read_text(path: Path) -> str:
    check_file_size(path, path.stat().st_size)
    from bs4 import UnicodeDammit  # imported lazily, since it takes 0.1 s

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise PhaselibError(f"{path.name} is not a text file. Save it as XLSX or as CSV UTF-8.")
    check_row_count(path, max(text.count("\n"), text.count("\r")))
    return text


def read_sheets(path: Path) -> Iterator[list[Sheet]]:
    """Yield each candidate parse of `path`: a workbook's sheets, or one sheet per separator."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        from phaselib.formats.workbook_reader import read_workbook  # openpyxl takes 0.25 s

        yield read_workbook(path)
        return
    text = f"{read_text(path)}\n{_END_OF_TEXT}"
    for separator in [separator for separator in ",;\t|" if separator in text] or ",":
        lines = io.StringIO(text, newline=None)
        try:
            *rows, last_row = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        except csv.Error as error:
            raise PhaselibError(
                f"{path.name} is not a table: a cell is too long, or a "
                "quotation mark is never closed."
            ) from error
        unclosed_quote_message = (
            f"{path.name}, row {len(rows) + 1}: a quotation mark is never closed."
        )
        yield [
            Sheet(
                path,
                rows,
                error_message="" if last_row == [_END_OF_TEXT] else unclosed_quote_message,
            )
        ]


def check_file_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_ANNOTATION_BYTES:
        raise PhaselibError(f"{path.name} holds more than 100 MB, the limit for annotations.")


def check_row_count(path: Path, row_count: int) -> None:
    if row_count > MAX_ROW_COUNT:
        raise PhaselibError(
            f"{path.name} has more than {MAX_ROW_COUNT:,} rows, which is the limit."
        )
