"""Tables with fixed headings: those of public data sets, and the lists in a training directory."""

from collections.abc import Iterator, Mapping, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from phaselib.errors import PhaselibError, locate_errors
from phaselib.formats.sheet_reader import MAX_HEADER_ROW_COUNT, Cell, Sheet, read_sheets
from phaselib.formats.times import parse_seconds
from phaselib.procedures import normalize_label
from phaselib.timeline import Span

Headings = Mapping[str, Set[str]]


def _combine_suffixes(words: str, *suffixes: str) -> set[str]:
    return {word + suffix for word in words.split() for suffix in ("", *suffixes)}


_UNITS = ("s", "sec", "secs", "seconds", "mmss", "hmmss", "hhmmss", "minsec", "timecode")
HEADINGS: Headings = {
    "case": _combine_suffixes(
        "case video recording operation surgery", "id", "name", "no", "number"
    ),
    "step": _combine_suffixes("step phase label surgicalstep surgicalphase", "s", "name"),
    "start": _combine_suffixes("start starttime begin from", *_UNITS),
    "end": _combine_suffixes("end endtime stop stoptime finish to until", *_UNITS),
    "time": _combine_suffixes("time timestamp", *_UNITS),
    "tool": {"tool", "instrument"},
    "file": {"file", "picture"},
}


@dataclass(frozen=True)
class Row:
    table: Table
    index: int

    def __contains__(self, column: str) -> bool:
        return column in self.table.columns

    def get_cell(self, column: str) -> Cell:
        """Return the cell of `column`. If several columns have that name, they must agree."""
        indices = [index for index, name in enumerate(self.table.columns) if name == column]
        first_cell, *other_cells = (
            self.table.sheet.get_cell(self.index, index) for index in indices
        )
        for other_cell in other_cells:
            if other_cell.text != first_cell.text:
                raise other_cell.make_error(f"two columns give its {column}. Rename or remove one.")
        return first_cell

    def get_text(self, column: str) -> str:
        if column not in self or not self.get_cell(column).text:
            raise PhaselibError(f"the {column} is missing.")
        return self.get_cell(column).text

    def parse_span(self) -> Span:
        start, end = self.get_text("start"), self.get_text("end")
        if parse_seconds(end) <= parse_seconds(start):
            raise PhaselibError(f"it ends at {end}, not after its start at {start}.")
        return Span(parse_seconds(start), parse_seconds(end))

    def check_width(self) -> None:
        self.table.sheet.check_width(self.index, len(self.table.columns))

    def locate_errors(self) -> AbstractContextManager[None]:
        return locate_errors(f"{self.table.sheet.name}, row {self.index + 1}")


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    header_index: int
    columns: list[str | None]
    headings: Headings

    @classmethod
    def find(cls, sheet: Sheet, *required: str, headings: Headings = HEADINGS) -> Self | None:
        """Return the table under the first row that has all `required` headings, or None."""
        for row_index, cells in enumerate(sheet.rows[:MAX_HEADER_ROW_COUNT]):
            if set(required) <= set(columns := match_columns(cells, headings)):
                sheet.check()
                return cls(sheet, row_index, columns, headings)
        return None

    def iter_rows(self) -> Iterator[Row]:
        """Yield the rows, except repeats of the header and those empty in all known columns."""
        known_indices = [index for index, name in enumerate(self.columns) if name]
        header_texts = [
            normalize_label(self.sheet.rows[self.header_index][index]) for index in known_indices
        ]
        for row_index in range(self.header_index + 1, len(self.sheet.rows)):
            cells = self.sheet.rows[row_index]
            texts = [cells[index].strip() if index < len(cells) else "" for index in known_indices]
            if any(texts) and not all(
                normalize_label(text) == heading
                for text, heading in zip(texts, header_texts, strict=True)
            ):
                yield Row(self, row_index)


def match_columns(cells: list[str], headings: Headings = HEADINGS) -> list[str | None]:
    texts = map(normalize_label, cells)
    return [next((name for name in headings if text in headings[name]), None) for text in texts]


def read_rows(path: Path, *required: str, headings: Headings = HEADINGS) -> list[Row]:
    """Return the rows of the first table in `path` with the `required` headings.

    Unlike an import, it raises if any row has more cells than the header.
    """
    for sheets in read_sheets(path):
        for sheet in sheets:
            if table := Table.find(sheet, *required, headings=headings):
                rows = list(table.iter_rows())
                for row in rows:
                    row.check_width()
                return rows
    raise PhaselibError(f"{path.name} needs a header row with the columns {', '.join(required)}.")
