"""Tables with a row for each step, and a Start and an End column for each case."""

from collections import defaultdict

from phaselib.formats.case_metadata import METADATA_FIELDS
from phaselib.formats.case_names import get_recording_stem, has_recording_suffix
from phaselib.formats.labels import LabelRow, Labels
from phaselib.formats.options import Field
from phaselib.formats.tables.headings import parse_heading
from phaselib.formats.tables.mapping import Column
from phaselib.formats.tables.table_reader import TOTAL_LABELS, TableReader, record_error
from phaselib.procedures import normalize_label


class WideTableReader(TableReader):
    def _build_cases(self) -> list[Labels]:
        groups: dict[tuple[int | None, str], list[Column]] = defaultdict(list)
        for column in self.mapping.columns:
            if column.group or column.pair_index is not None:
                groups[column.pair_index, column.group.casefold()].append(column)
        self._step_columns = self.mapping.columns_by_field["step"]
        self._step_row_indices: list[int] = []
        self._field_rows: list[tuple[Field, int]] = []
        self._classify_rows()
        return [labels for columns in groups.values() if (labels := self._read_case(columns))]

    def _classify_rows(self) -> None:
        """Sort the rows into step rows, skipped rows and metadata rows.

        A metadata row has a label such as Surgeon or Date, and may be above or below the header.
        """
        for row_index in (*self._list_preamble_indices(), *self.mapping.row_indices):
            texts = (
                self.sheet.get_text(row_index, i) for i in range(self._step_columns[0].index + 1)
            )
            label = next(filter(None, reversed([*texts])), "")
            field = parse_heading(label).field
            if field == "video" or field in METADATA_FIELDS:
                self._field_rows.append((field, row_index))
            elif row_index < self.mapping.header_index:
                self._skip_row(row_index, "above the header")
            elif normalize_label(label) in TOTAL_LABELS:
                self._skip_row(row_index, "totals")
            elif not (self._skip_if_hidden(row_index) or self._is_repeated_header(row_index)):
                self._step_row_indices.append(row_index)

    def _read_case(self, columns: list[Column]) -> Labels | None:
        first_column = columns[0]
        name_index = min(self.mapping.extra_header_indices, default=self.mapping.header_index)
        name_cell = self.sheet.get_cell(
            min(name_index, self.mapping.header_index), first_column.index
        )
        if self._skip_if_struck(name_cell) or all(column.field == "ignore" for column in columns):
            return None
        labels = Labels(get_recording_stem(first_column.group) or name_cell.location)
        labels.videos = [first_column.group] * has_recording_suffix(first_column.group)
        preceding_columns = (
            c for c in reversed(self._step_columns) if c.index < first_column.index
        )
        step_column = next(preceding_columns, self._step_columns[0])
        with record_error(labels):
            fields = [column.field for column in columns]
            if fields not in (["start", "end"], ["start"]):
                header_cell = self.sheet.get_cell(self.mapping.header_index, first_column.index)
                raise header_cell.make_error("a case needs a Start and then an End.")
            for row_index in self._step_row_indices:
                label = self.mapping.read_cell(row_index, step_column)
                self._add_row(labels, LabelRow(label, *self._read_cells(row_index, columns)))
            for field, row_index in self._field_rows:
                for cell in self._read_cells(row_index, columns):
                    self._add_case_cell(labels, field, cell)
            if labels.rows and not first_column.group:
                raise name_cell.make_error("the case's name is missing.")
        return labels if first_column.group or labels.rows else None
