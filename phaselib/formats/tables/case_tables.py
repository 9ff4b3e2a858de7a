"""Tables with a row for each case: a log, with or without columns for the times of its steps."""

from collections import Counter

from phaselib.errors import PhaselibError
from phaselib.formats.case_names import get_recording_stem
from phaselib.formats.labels import LabelRow, Labels
from phaselib.formats.options import Field
from phaselib.formats.sheet_reader import Cell
from phaselib.formats.tables.mapping import Column
from phaselib.formats.tables.table_reader import (
    TOTAL_LABELS,
    TableReader,
    record_error,
    remove_formula_guard,
)
from phaselib.formats.times import normalize_integer
from phaselib.procedures import normalize_label


class CaseTableReader(TableReader):
    """Each row gives one `Labels`, so a case that is listed twice gives two."""

    def read_cases(self) -> list[Labels]:
        """Return the cases. An unnamed row is named by its date and surgeon, reproducibly."""
        cases, name_counts = super().read_cases(), Counter[str]()
        for labels in (labels for labels in cases if labels.is_unnamed):
            if labels.metadata.date and labels.metadata.surgeon:
                name = f"{labels.metadata.date} {labels.metadata.surgeon}"
                name_counts[name.casefold()] += 1
                count = name_counts[name.casefold()]
                labels.name = f"{name} ({count})" if count > 1 else name
            else:
                message = "it needs a case, a video, or both a date and a surgeon."
                error = labels.metadata_error or PhaselibError(f"{labels.location}: {message}")
                labels.error = labels.error or error
        return cases

    def _build_cases(self) -> list[Labels]:
        for row_index in self._list_preamble_indices():
            self._skip_row(row_index, "above the header")
        step_columns = self._pair_step_columns()
        cases = (self._read_case(index, step_columns) for index in self.mapping.row_indices)
        return [labels for labels in cases if labels]

    def _pair_step_columns(self) -> list[dict[Field, Column]]:
        """Return the time columns of each occurrence of a step, by field.

        A column joins the first group of its step that does not have its field yet.
        """
        pairs: list[tuple[str, dict[Field, Column]]] = []
        for column in self.mapping.columns:
            if column.field not in ("start", "end", "duration"):
                continue
            key = (self.procedure and self.procedure.find_step_id(column.group)) or normalize_label(
                column.group
            )
            open_pairs = (p for k, p in pairs if k == key and column.field not in p)
            if (pair := next(open_pairs, None)) is None:
                pairs.append((key, pair := {}))
            pair[column.field] = column
        return [pair for _, pair in pairs]

    def _read_case(self, row_index: int, step_columns: list[dict[Field, Column]]) -> Labels | None:
        texts = [key for text in self.sheet.rows[row_index] if (key := normalize_label(text))]
        if len(texts) < 2 or texts[0] in TOTAL_LABELS:  # a single cell is a title or a footnote
            self._skip_row(row_index, "at most one value" if len(texts) < 2 else "totals")
            return None
        if self._is_repeated_header(row_index) or self._skip_if_hidden(row_index):
            return None
        location = f"{self.sheet.name}, row {row_index + 1}"
        labels = Labels(location, location=location, is_log_row=True, is_unnamed=True)
        with record_error(labels):
            self.sheet.check_width(row_index, len(self.mapping.columns))
            fields: tuple[Field, ...] = ("case", "video", "date")
            key_cells = [c for f in fields if (c := self.mapping.get_cell(row_index, f)) and c.text]
            if self._skip_if_struck(*key_cells[:1]):
                return None
            self._add_case_cells(labels, row_index)
            labels.case_id = normalize_integer(
                remove_formula_guard(self.mapping.get_text(row_index, "case"))
            )
            if name := labels.case_id or next(iter(labels.videos), ""):
                labels.name, labels.is_unnamed = get_recording_stem(normalize_integer(name)), False
            for pair in step_columns:
                self._add_row(labels, self._read_step(row_index, pair))
        return labels

    def _read_step(self, row_index: int, pair: dict[Field, Column]) -> LabelRow:
        column = next(iter(pair.values()))
        label = Cell(column.group, self.sheet.name, row_index, column.index)
        duration_column = None if "end" in pair else pair.get("duration")
        start, end, duration = self._read_cells(
            row_index, (pair.get("start"), pair.get("end"), duration_column)
        )
        return LabelRow(label, start or label._replace(text=""), end, duration)
