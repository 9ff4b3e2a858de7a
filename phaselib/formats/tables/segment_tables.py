"""Tables with a row for each segment, or for each start and stop, as BORIS exports them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, groupby

from phaselib.errors import PhaselibError
from phaselib.formats.case_metadata import METADATA_FIELDS, is_valid_value
from phaselib.formats.case_names import get_recording_stem, make_name_key
from phaselib.formats.export import TABLE_HEADER
from phaselib.formats.labels import LabelRow, Labels, is_end_marker
from phaselib.formats.options import AmbiguityError, Field, Remedy
from phaselib.formats.sheet_reader import Cell, normalize_text
from phaselib.formats.tables.headings import parse_heading, split_boundary
from phaselib.formats.tables.mapping_inference import EVENT_BOUNDARIES
from phaselib.formats.tables.table_reader import (
    TOTAL_LABELS,
    TableReader,
    record_error,
    remove_formula_guard,
)
from phaselib.formats.times import parse_time
from phaselib.procedures import normalize_label


class SegmentTableReader(TableReader):
    def _build_cases(self) -> list[Labels]:
        fields, cases = self.mapping.columns_by_field, []
        name_field: Field | None = next((f for f in ("case", "video") if f in fields), None)
        self._preamble = self._read_preamble(has_one_case=name_field is None)
        has_one_name = "case" in self._preamble
        row_indices = [i for i in self.mapping.row_indices if self._is_data_row(i, name_field)]
        if name_field and not has_one_name:
            groups = self._group_by_name(row_indices, name_field)
        else:
            groups = self._group_by_title(row_indices)
        is_export = tuple(column.heading for column in self.mapping.columns) == TABLE_HEADER
        for labels, case_row_indices in groups:
            labels.is_export = is_export
            for field, cell in self._preamble.items():
                if field != "case" and field not in fields:
                    self._add_case_cell(labels, field, cell)
            with record_error(labels):
                self._read_case(labels, case_row_indices)
            if labels.rows or any(labels.listed_labels) or labels.error:
                cases.append(labels)
            elif labels.listed_labels:
                self._skip_row(case_row_indices[0], "no step")
        if not self.options.allow_implausible:
            _mark_split_cases(cases)
        if not cases:
            raise PhaselibError(f"{self.sheet.name} has no rows under its header.")
        return cases

    def _read_preamble(self, has_one_case: bool) -> dict[Field, Cell]:
        """Return the fields in rows such as "Surgeon, Trainee A" above a single case's header."""
        cells: dict[Field, Cell] = {}
        self._title_index = None
        for row_index in self._list_preamble_indices():
            key, *values = self._list_filled_cells(row_index)
            field = parse_heading(key.text).field
            if len(values) == 1 and normalize_label(key.text) == "observationid":
                cells["case"] = values[0]
            elif (
                has_one_case
                and len(values) == 1
                and field in METADATA_FIELDS
                and (is_valid_value(values[0].text, field))
            ):
                cells[field] = values[0]
            else:
                self._title_index = row_index if not values else self._title_index
                self._skip_row(row_index, "above the header")
        return cells

    def _list_filled_cells(self, row_index: int) -> list[Cell]:
        cells = (self.sheet.get_cell(row_index, i) for i in range(len(self.sheet.rows[row_index])))
        return [cell for cell in cells if cell.text]

    def _is_data_row(self, row_index: int, name_field: Field | None) -> bool:
        """Return False for a row of totals, and for a repeated header or row of units."""
        label = self.mapping.get_text(row_index, "step")
        if label and not (
            normalize_label(label) in TOTAL_LABELS or self._is_repeated_header(row_index)
        ):
            return True
        if self._is_repeated_header(row_index):
            return False
        texts = [normalize_label(cell.text) for cell in self._list_filled_cells(row_index)]
        if normalize_label(label) in TOTAL_LABELS or texts[0] in TOTAL_LABELS:
            self._skip_row(row_index, "totals")
            return False
        has_name = name_field and self.mapping.get_text(row_index, name_field)
        has_time = any(self._get_time_texts(row_index, with_digits=True))
        if not (is_data := bool(has_name or has_time or (len(texts) == 1 and not name_field))):
            self._skip_row(row_index, "no step")
        return is_data

    def _get_time_texts(self, row_index: int, with_digits: bool = False) -> list[str]:
        texts = (self.mapping.get_text(row_index, f) for f in ("start", "end", "duration"))
        return [text for text in texts if (re.search(r"\d", text) if with_digits else text)]

    def _group_by_name(
        self, row_indices: list[int], field: Field
    ) -> list[tuple[Labels, list[int]]]:
        """Group `row_indices` by the case name in `field`. An empty cell continues the case.

        A case is often named only in its first row, or in a merged cell.
        """
        groups: dict[str, tuple[Labels, list[int]]] = {}
        name = ""
        for row_index in row_indices:
            cell = self.mapping.get_cell(row_index, field)
            assert cell
            name = remove_formula_guard(cell.text) or name
            if (key := name.casefold()) not in groups:
                fault = None if name else cell.make_error("the case is missing.")
                groups[key] = Labels(name or cell.location, error=fault), []
            groups[key][1].append(row_index)
        stem_counts = Counter(get_recording_stem(key) for key in groups)
        for key, (labels, _) in groups.items():
            if stem_counts[get_recording_stem(key)] == 1:
                labels.name = get_recording_stem(labels.name)
        return list(groups.values())

    def _group_by_title(self, row_indices: list[int]) -> list[tuple[Labels, list[int]]]:
        """Split stacked tables into cases. A title starts a case if the times restart below it."""
        groups: list[tuple[int | None, list[int]]] = []
        title_index, previous_start_s = None, -1.0
        for row_index in row_indices:
            if self._is_title(row_index):
                if title_index is not None:
                    self._skip_row(title_index, "no times")
                title_index = row_index
                continue
            start_s = self._parse_start(row_index) if title_index is not None else None
            if title_index is not None:
                starts_s = (self._parse_start(i) for _, rows in groups[-1:] for i in reversed(rows))
                previous_start_s = next((s for s in starts_s if s is not None), -1)
            has_restarted = start_s is not None and start_s <= previous_start_s
            if not groups or has_restarted or self._is_table_start(title_index, row_index):
                groups.append((self._title_index if title_index is None else title_index, []))
            elif title_index is not None:
                self._skip_row(title_index, "no times")
            groups[-1][1].append(row_index)
            title_index = None
        if title_index is not None:
            self._skip_row(title_index, "no times")
        if len(groups) == 1:
            if groups[0][0] not in (None, self._title_index):
                self._skip_row(groups[0][0] or 0, "no times")
            name = self._preamble["case"].text if "case" in self._preamble else ""
            return [(Labels(name or self._get_default_name()), groups[0][1])]
        preamble_indices = self._unread_rows["above the header"]
        # The first title is the preamble row that matches the second title, digits aside.
        if groups and groups[0][0] in preamble_indices:
            second_title = re.sub(r"\d", "", self._get_title(groups[1][0]))
            indices = (
                i for i in preamble_indices if re.sub(r"\d", "", self._get_title(i)) == second_title
            )
            preamble_indices.remove(first_index := next(indices, groups[0][0] or 0))
            groups[0] = first_index, groups[0][1]
        return [(Labels(self._get_title(index)), rows) for index, rows in groups]

    def _is_table_start(self, title_index: int | None, row_index: int) -> bool:
        """Return whether a title above a repeated header differs from the sheet's page title."""
        if title_index is None or self._get_title(title_index) == self._get_title(
            self._title_index
        ):
            return False
        between_indices = self.sheet.list_row_indices(title_index + 1, row_index)
        return any(map(self._is_repeated_header, between_indices))

    def _get_title(self, row_index: int | None) -> str:
        if row_index is None:
            return self._get_default_name()
        return get_recording_stem(self._list_filled_cells(row_index)[0].text)

    def _get_default_name(self) -> str:
        return self.sheet.title or normalize_text(self.sheet.path.stem)

    def _is_title(self, row_index: int) -> bool:
        if sum(bool(text.strip()) for text in self.sheet.rows[row_index]) != 1:
            return False
        label = self.mapping.get_text(row_index, "step")
        is_step = self.procedure and self.procedure.has_label(label)
        return not is_step and self._parse_start(row_index) is None

    def _parse_start(self, row_index: int) -> float | None:
        with suppress(PhaselibError):
            return parse_time(self.mapping.get_text(row_index, "start"), None, True, lambda: 1000)
        return None

    def _read_case(self, labels: Labels, row_indices: list[int]) -> None:
        events: list[tuple[str, LabelRow]] = []
        for row_index in row_indices:
            if self._skip_if_hidden(row_index):
                continue
            self.sheet.check_width(row_index, len(self.mapping.columns))
            fields: tuple[Field, ...] = ("step", "start", "end", "duration")
            label, start, end, duration = (self.mapping.get_cell(row_index, f) for f in fields)
            assert label
            if not self._skip_if_struck(self.mapping.get_cell(row_index, "case")):
                self._add_case_cells(labels, row_index)
                event = normalize_label(self.mapping.get_text(row_index, "event"))
                events.append((event, LabelRow(label, start, end, duration)))
        for row in self._pair_events(events):
            self._add_row(labels, row)

    def _pair_events(self, events: list[tuple[str, LabelRow]]) -> Iterator[LabelRow]:
        """Pair each start with its stop. Point events become starts only if all are points."""
        if not any(event or row.end or row.duration for event, row in events):
            events = _infer_events([row for _, row in events])
        has_only_points = all(event == "point" for event, _ in events)
        rows: list[LabelRow] = []
        open_indices: dict[str, int] = {}
        unstopped_indices = set()
        for event, row in events:
            if event == "point" and not has_only_points:
                self._skip_row(row.label.row_index or 0, "point events, which have no duration")
            elif event == "point":
                rows.append(LabelRow(row.label, row.start))
            elif row.end or row.duration or not row.start:
                rows.append(row)
            elif not self._skip_if_struck(*row):
                label, boundary = self._split_label(row.label.text)
                if (boundary := EVENT_BOUNDARIES.get(event) or boundary) != "end":
                    open_indices[normalize_label(label)] = len(rows)
                    unstopped_indices |= {len(rows)} if EVENT_BOUNDARIES.get(event) else set()
                    rows.append(row._replace(label=row.label._replace(text=label)))
                elif (index := open_indices.pop(normalize_label(label), None)) is not None:
                    rows[index] = rows[index]._replace(end=row.start)
                    unstopped_indices.discard(index)
                else:
                    raise row.label.make_error(f'"{label}" stops, but no earlier row starts it.')
        if unstopped_indices and any(row.end for row in rows):
            label_cell = rows[min(unstopped_indices)].label
            raise label_cell.make_error(f'"{label_cell.text}" starts, but no later row stops it.')
        return iter(rows)

    def _split_label(self, label: str) -> tuple[str, Field | None]:
        """Split "Phaco end" into its step and its boundary."""
        is_mapped = normalize_label(label) in map(normalize_label, self.options.labels)
        if (
            is_mapped
            or is_end_marker(label)
            or (self.procedure and self.procedure.has_label(label))
        ):
            return label, None
        return split_boundary(label)


def _infer_events(rows: list[LabelRow]) -> list[tuple[str, LabelRow]]:
    """Return each row with its event: "start" and "stop" if all labels come in pairs, else ""."""
    run_lengths = [
        len([*run]) for _, run in groupby(rows, lambda row: normalize_label(row.label.text))
    ]
    is_paired = len(run_lengths) > 1 and {*run_lengths} == {2}
    return list(zip(cycle(("start", "stop") if is_paired else ("",)), rows))


def _mark_split_cases(cases: list[Labels]) -> None:
    """Set an error on cases with similar names and disjoint steps: probably one case, mistyped."""
    first_by_key: dict[str, Labels] = {}
    for labels in cases:
        first_labels = first_by_key.setdefault(make_name_key(labels.name), labels)
        label_texts = {normalize_label(row.label.text) for row in first_labels.rows}
        if first_labels is not labels and label_texts.isdisjoint(
            normalize_label(r.label.text) for r in labels.rows
        ):
            first_labels.error = labels.error = AmbiguityError(
                f'"{first_labels.name}" and "{labels.name}" may be one case. '
                "If so, spell them alike.",
                Remedy("they are two", "anyway"),
            )
