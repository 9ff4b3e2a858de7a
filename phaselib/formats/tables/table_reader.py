"""The base class of the readers that apply a mapping to a table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from phaselib.errors import PhaselibError
from phaselib.formats.case_metadata import METADATA_FIELDS, parse_metadata
from phaselib.formats.dates import infer_date_order
from phaselib.formats.labels import LabelRow, Labels, Notice
from phaselib.formats.options import Field, ImportOptions
from phaselib.formats.sheet_reader import Cell
from phaselib.formats.tables.mapping import Column, TableMapping
from phaselib.formats.times import has_decimal_commas
from phaselib.procedures import Procedure, normalize_label

TOTAL_LABELS = {"total", "totals", "totaltime", "sum", "mean", "average", "median"}
_NOT_DONE_PATTERN = re.compile(r"[\W_]*(n.?a.?|nan|none|not.?done|not.?performed|skipped)?", re.I)


class TableReader:
    def __init__(
        self, mapping: TableMapping, procedure: Procedure | None, options: ImportOptions
    ) -> None:
        self.mapping, self.sheet = mapping, mapping.sheet
        self.procedure, self.options = procedure, options
        self._unread_rows: dict[str, list[int]] = defaultdict(list)

    def read_cases(self) -> list[Labels]:
        self.sheet.check()
        cases = self._build_cases()
        time_cells = (cell for labels in cases for row in labels.rows for cell in row.time_cells)
        decimal_commas = has_decimal_commas(cell.text for cell in time_cells if "," in cell.text)
        date_order = self.options.date_order or infer_date_order(
            {cell.text for labels in cases for cell in labels.metadata_cells.get("date", ())}
        )
        for labels in cases:
            labels.decimal_commas = decimal_commas
            try:
                labels.metadata = parse_metadata(labels.metadata_cells, self.procedure, date_order)
            except PhaselibError as error:
                labels.metadata_error = labels.metadata_error or error
        return cases

    def list_notices(self) -> Iterator[Notice]:
        """Yield a notice for the columns and rows that `read_cases` skipped."""
        yield from self.mapping.list_unread_columns()
        for reason, row_indices in self._unread_rows.items():
            yield from self.mapping.describe_unread_rows(row_indices, reason)

    def _build_cases(self) -> list[Labels]:
        raise NotImplementedError

    def _list_preamble_indices(self) -> list[int]:
        row_indices = self.sheet.list_row_indices(0, max(self.mapping.header_index, 0))
        return [index for index in row_indices if index not in self.mapping.extra_header_indices]

    def _skip_row(self, row_index: int, reason: str) -> None:
        self._unread_rows[reason].append(row_index)

    def _skip_if_hidden(self, row_index: int) -> bool:
        if is_hidden := row_index in self.sheet.hidden_rows and not self.options.read_hidden_rows:
            self._skip_row(row_index, "hidden")
        return is_hidden

    def _skip_if_struck(self, *cells: Cell | None) -> bool:
        if self.sheet.struck_cells and not self.options.read_hidden_rows:
            for cell in cells:
                if cell and (cell.row_index, cell.column_index) in self.sheet.struck_cells:
                    self._skip_row(cell.row_index or 0, "struck through")
                    return True
        return False

    def _is_repeated_header(self, row_index: int) -> bool:
        columns = (c for group in self.mapping.columns_by_field.values() for c in group)
        return self.mapping.header_index >= 0 and all(
            normalize_label(self.sheet.get_text(row_index, c.index))
            == normalize_label(self.sheet.get_text(self.mapping.header_index, c.index))
            for c in columns
        )

    def _add_case_cells(self, labels: Labels, row_index: int) -> None:
        """Add to `labels` the cells of a row that apply to its whole case."""
        for field in self.mapping.columns_by_field:
            if field == "status":
                labels.is_draft |= (
                    normalize_label(self.mapping.get_text(row_index, field)) == "draft"
                )
            elif field == "video" or field in METADATA_FIELDS:
                try:
                    self._add_case_cell(labels, field, self.mapping.get_cell(row_index, field))
                except PhaselibError as error:
                    labels.metadata_error = labels.metadata_error or error

    def _add_case_cell(self, labels: Labels, field: Field, cell: Cell | None) -> None:
        if not (cell and cell.text) or self._skip_if_struck(cell):
            return
        if field != "video":
            labels.metadata_cells[field].append(cell)
        elif cell.text not in labels.videos:
            labels.videos.append(cell.text)

    def _add_row(self, labels: Labels, row: LabelRow) -> None:
        """Add `row` to `labels`. If its times are all empty or NA, record only its label."""
        if self._skip_if_struck(*row):
            return
        labels.listed_labels.append(row.label.text)
        if not all(map(is_not_done, row.time_cells)):
            labels.rows.append(row)

    def _read_cells(self, row_index: int, columns: Iterable[Column | None]) -> list[Cell | None]:
        return [self.mapping.read_cell(row_index, column) if column else None for column in columns]


@contextmanager
def record_error(labels: Labels) -> Iterator[None]:
    """Store the block's first `PhaselibError` in `labels`, so that other cases are still read."""
    try:
        yield
    except PhaselibError as error:
        labels.error = labels.error or error


def is_not_done(cell: Cell) -> bool:
    return "?" not in cell.text and bool(_NOT_DONE_PATTERN.fullmatch(cell.text))


def remove_formula_guard(name: str) -> str:
    """Return `name` without the apostrophe that stops a spreadsheet from evaluating it."""
    return re.sub(r"^'(?=[=+@'-])", "", name)
