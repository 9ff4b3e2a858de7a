"""A table's mapping: its header row, its layout, and the field of each column."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from phaselib.errors import PhaselibError
from phaselib.formats.labels import Notice, describe_rows
from phaselib.formats.options import IGNORE, AmbiguityError, Field, Remedy
from phaselib.formats.sheet_reader import Cell, Sheet
from phaselib.formats.tables.headings import PRIMARY_RANK
from phaselib.formats.times import MISSING_FORMULA_VALUE, TIME_UNITS, TimeUnit
from phaselib.formatting import format_column_name, join_names
from phaselib.procedures import normalize_label

type Layout = Literal["segment_rows", "step_rows", "case_rows", "log"]

LAYOUT_DESCRIPTIONS: dict[Layout | None, str] = {
    "segment_rows": "a row for each segment",
    "step_rows": "a row for each step, and columns for each case",
    "case_rows": "a row for each case, and columns for each step",
    "log": "a log, with a row for each case",
    None: "layout unknown",
}


@dataclass(frozen=True)
class Column:
    index: int
    heading: str
    field: Field | None = None
    rank: int = PRIMARY_RANK
    unit: TimeUnit | None = None
    group: str = ""
    """The step or the case that a start or an end belongs to."""
    pair_index: int | None = None
    """In a two-row header, the index of the first column of this column's Start and End pair."""

    @property
    def name(self) -> str:
        return self.heading or format_column_name(self.index)


@dataclass(frozen=True, eq=False)
class TableMapping:
    sheet: Sheet
    header_index: int
    """-1 if the table has no header."""
    columns: tuple[Column, ...]
    layout: Layout | None = None
    extra_header_indices: tuple[int, ...] = ()
    """The rows of names above the header, and of units below it."""
    is_tentative: bool = False
    """The table could also be a summary of durations, so it is read only if nothing else is."""
    error: PhaselibError | None = None
    """The reason why `layout` is None."""

    @cached_property
    def row_indices(self) -> list[int]:
        """The indices of the non-empty data rows."""
        return self.sheet.list_row_indices(max([self.header_index, *self.extra_header_indices]) + 1)

    @cached_property
    def columns_by_field(self) -> dict[Field, list[Column]]:
        columns: dict[Field, list[Column]] = defaultdict(list)
        for column in self.columns:
            if column.field and column.field != IGNORE:
                columns[column.field].append(column)
        return dict(columns)

    @cached_property
    def signature(self) -> str:
        """A key that is equal for tables with the same headings, whichever cases they hold."""
        headings = (column.heading for column in self.list_distinct_columns())
        return "|".join(re.sub(r"\d+", "", normalize_label(heading)) for heading in headings)

    def list_distinct_columns(self) -> list[Column]:
        """Return the columns, except those of a wide table's later cases, which are repeats."""
        columns: dict[object, Column] = {}
        for column in self.columns:
            is_repeated = self.layout == "step_rows" and column.heading
            if column.heading or self.list_samples(column):
                key = (column.field or column.heading) if is_repeated else column.index
                columns.setdefault(key, column)
        return list(columns.values())

    def describe_layout(self) -> str:
        return LAYOUT_DESCRIPTIONS[self.layout]

    def describe(self) -> str:
        header = f"header in row {self.header_index + 1}" if self.header_index >= 0 else "no header"
        fields = dict.fromkeys(
            f'"{column.name}" is the {column.field}'
            + (f" in {TIME_UNITS[column.unit]}" if column.unit else "")
            for column in self.list_distinct_columns()
            if column.field not in (None, IGNORE)
        )
        description = f"{self.sheet.name}: {self.describe_layout()}; {header}."
        return description + f" {join_names(fields, 12)}." * bool(fields)

    def get_text(self, row_index: int, field: Field) -> str:
        """Return the text in the first column for `field`, without any check."""
        columns = self.columns_by_field.get(field)
        return self.sheet.get_text(row_index, columns[0].index) if columns else ""

    def get_cell(self, row_index: int, field: Field) -> Cell | None:
        """Return the cell of `field`, or None if no column has it.

        If several columns have `field`, their non-empty cells must agree.
        """
        if not (columns := self.columns_by_field.get(field)):
            return None
        selected_column, cell = columns[0], self.read_cell(row_index, columns[0])
        for column in columns[1:]:
            other_cell = self.read_cell(row_index, column)
            if not cell.text:
                selected_column, cell = column, other_cell
            elif other_cell.text and other_cell.text.casefold() != cell.text.casefold():
                names = [selected_column.name, column.name]
                if selected_column.name == column.name:
                    names = [
                        format_column_name(selected_column.index),
                        format_column_name(column.index),
                    ]
                raise AmbiguityError(
                    f'{other_cell.location}: the columns "{names[0]}" and "{names[1]}" both '
                    f"give the {field}, and they differ.",
                    *(Remedy(f'"{name}" is right', "column", f"{name}={field}") for name in names),
                )
        return cell

    def read_cell(self, row_index: int, column: Column) -> Cell:
        text = self.sheet.get_text(row_index, column.index)
        cell = Cell(text, self.sheet.name, row_index, column.index, column.unit, column.name)
        if cell.text == MISSING_FORMULA_VALUE:
            raise cell.make_error(
                "its formula has no stored value. Open the file in a spreadsheet program, and "
                "save it again."
            )
        return cell

    def list_samples(self, column: Column, max_count: int = 3) -> list[str]:
        texts = (self.sheet.get_text(index, column.index) for index in self.row_indices[:100])
        return list(dict.fromkeys(filter(None, texts)))[:max_count]

    def list_unread_columns(self) -> Iterator[Notice]:
        """Yield a notice for the columns that have data and no field, except ignored ones."""
        unread_indices = {column.index for column in self.columns if column.field is None}
        filled_indices = {
            column_index
            for row_index in (self.row_indices if unread_indices else ())
            for column_index, text in enumerate(self.sheet.rows[row_index])
            if text and column_index in unread_indices and text.strip()
        }
        names = dict.fromkeys(
            f'"{column.heading}"' if column.heading else column.name
            for column in self.columns
            if column.index in filled_indices
        )
        if names:
            noun = "columns" if len(names) > 1 else "column"
            yield Notice(self.sheet.name, f"{noun} {join_names(names)}")

    def describe_unread_rows(self, row_indices: list[int], reason: str) -> Iterator[Notice]:
        if row_indices:
            yield Notice(self.sheet.name, f"{describe_rows(sorted({*row_indices}))} ({reason})")
