"""Inferring a table's mapping from its headings and its contents."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from phaselib.errors import PhaselibError
from phaselib.formats.case_metadata import METADATA_FIELDS, is_valid_value
from phaselib.formats.case_names import has_recording_suffix
from phaselib.formats.options import IGNORE, AmbiguityError, Field, ImportOptions, Remedy
from phaselib.formats.sheet_reader import MAX_HEADER_ROW_COUNT, Sheet
from phaselib.formats.tables.headings import (
    GROUPED_RANK,
    PRIMARY_RANK,
    SECONDARY_RANK,
    TIME_FIELDS,
    USER_RANK,
    is_unit,
    parse_heading,
    parse_unit,
    split_boundary,
)
from phaselib.formats.tables.mapping import Column, Layout, TableMapping
from phaselib.formats.times import parse_time
from phaselib.formatting import format_column_name, join_names
from phaselib.procedures import Procedure, normalize_label

EVENT_BOUNDARIES: dict[str, Field | None] = {
    **dict.fromkeys(("start", "begin", "in", "on", "onset"), "start"),
    **dict.fromkeys(("stop", "end", "finish", "out", "off", "offset"), "end"),
    **dict.fromkeys(("point", "state")),
}
_SAMPLE_ROW_COUNT = 200
_MIN_MATCH_FRACTION = 0.8
_END_TOLERANCE_S = 2
_POSSIBLE_END = re.compile(r"^(end|stop|fin|dur)|end$")
_WHOLE_CASE_WORDS = {"", "case", "operation", "surgery", "procedure", "video", "recording", "total"}
_IMAGE_NAME = re.compile(r".*\.(jpe?g|png|webp|bmp|tiff?)", re.I)


class UnknownLayoutError(AmbiguityError):
    """The table has no column for a field that it needs."""


def infer_mapping(
    sheet: Sheet, procedure: Procedure | None, options: ImportOptions
) -> TableMapping:
    """Return the mapping for the first row that is the header of a step table, or else of a log.

    If `procedure` is None, `sheet` is read as a log.
    """
    header_number = options.header_rows.get(sheet.name, options.header_rows.get(""))
    if header_number is not None:
        return _Inference(sheet, header_number - 1, procedure, options).build_mapping()
    row_indices, mappings = sheet.list_row_indices(0, MAX_HEADER_ROW_COUNT), []
    for row_index in row_indices:
        if any(_is_heading(text, options) for text in sheet.rows[row_index]):
            mappings.append(_Inference(sheet, row_index, procedure, options).build_mapping())
            if mappings[-1].layout not in (None, "log") and not mappings[-1].is_tentative:
                return mappings[-1]
    if usable_mappings := [mapping for mapping in mappings if mapping.layout]:
        return min(usable_mappings, key=lambda mapping: mapping.layout == "log")
    # The widest row is the most likely header, unless it holds a number and so is data.
    widest_index = max(row_indices, key=lambda i: sum(map(bool, sheet.rows[i])), default=-1)
    is_data = not row_indices or any(map(_is_time, sheet.rows[widest_index]))
    return _Inference(sheet, -1 if is_data else widest_index, procedure, options).build_mapping()


def _is_heading(text: str, options: ImportOptions) -> bool:
    return bool(
        parse_heading(text).field or normalize_label(text) in map(normalize_label, options.columns)
    )


def _parse_time(text: str) -> float | None:
    with suppress(PhaselibError):
        return parse_time(text, None, True, lambda: 1000)
    return None


def _is_time(text: str) -> bool:
    return _parse_time(text) is not None


class _Inference:
    """The mapping of `sheet`, on the assumption that `header_index` is its header row."""

    def __init__(
        self, sheet: Sheet, header_index: int, procedure: Procedure | None, options: ImportOptions
    ) -> None:
        self._sheet, self._header_index = sheet, header_index
        self._procedure, self._options = procedure, options
        self._extra_header_indices: list[int] = []
        first_index = header_index + 1
        self._sample_indices = sheet.list_row_indices(first_index, first_index + _SAMPLE_ROW_COUNT)
        has_header_width = sheet.is_text and 0 <= header_index < len(sheet.rows)
        rows = [sheet.rows[header_index]] if has_header_width else sheet.rows
        self._columns = [self._parse_column(i) for i in range(max(map(len, rows), default=0))]
        self._apply_user_fields()

    def build_mapping(self) -> TableMapping:
        error, layout, is_tentative = None, None, False
        try:
            self._read_unit_row()
            self._infer_from_contents()
            layout, is_tentative = self._infer_layout()
        except AmbiguityError as caught:
            error = caught
        if layout not in ("step_rows", "case_rows"):
            self._columns = [replace(column, group="") for column in self._columns]
        self._discard_redundant_columns(layout)
        self._resolve_units()
        return TableMapping(
            self._sheet,
            self._header_index,
            tuple(self._columns),
            layout,
            tuple(self._extra_header_indices),
            is_tentative,
            error,
        )

    def _parse_column(self, index: int) -> Column:
        heading = self._sheet.get_text(self._header_index, index)
        return Column(index, heading, *parse_heading(heading))

    def _apply_user_fields(self) -> None:
        fields = {
            normalize_label(name) or name: field for name, field in self._options.columns.items()
        }
        heading_counts = Counter(normalize_label(column.heading) for column in self._columns)
        for column in self._columns:
            key = normalize_label(column.heading) or column.heading
            field = fields.get(key)
            if not key or heading_counts[key] > 1:
                field = fields.get(format_column_name(column.index).lower(), field)
            if field:
                self._update_column(column, field=field, rank=USER_RANK)

    def _update_column(self, column: Column, **changes: object) -> None:
        self._columns[column.index] = replace(self._columns[column.index], **changes)  # type: ignore[arg-type]

    def _select_columns(self, *fields: Field | None) -> list[Column]:
        return [column for column in self._columns if column.field in fields]

    def _list_texts(self, column: Column) -> list[str]:
        texts = (self._sheet.get_text(index, column.index) for index in self._sample_indices)
        return [text for text in texts if text and text != column.heading]

    def _compute_match_fraction(self, column: Column, predicate: Callable[[str], object]) -> float:
        counts = Counter(self._list_texts(column))
        return sum(count for text, count in counts.items() if predicate(text)) / (
            counts.total() or 1
        )

    def _find_step_id(self, text: str) -> str | None:
        return self._procedure.find_step_id(split_boundary(text)[0]) if self._procedure else None

    def _count_steps(self, column: Column) -> int:
        return len({*map(self._find_step_id, {*self._list_texts(column)})} - {None})

    def _read_unit_row(self) -> None:
        row_index = next(iter(self._sample_indices), -1)
        texts = {
            c: self._sheet.get_text(row_index, c.index) for c in self._select_columns(*TIME_FIELDS)
        }
        if any(texts.values()) and all(is_unit(text) for text in texts.values() if text):
            self._extra_header_indices.append(self._sample_indices.pop(0))
            for column, text in texts.items():
                self._update_column(column, unit=parse_unit(text) or column.unit)

    def _infer_from_contents(self) -> None:
        """Assign fields to unknown headings by their contents, and clear fields that do not fit."""
        for column in self._select_columns(*TIME_FIELDS):
            is_uncertain = column.rank not in (USER_RANK, PRIMARY_RANK) and not column.group
            if (
                is_uncertain
                and self._list_texts(column)
                and not self._compute_match_fraction(column, _is_time)
            ):
                self._update_column(column, field=None)
        for column in self._select_columns("date", "role", "complexity", "autonomy"):
            field = column.field
            if field and column.rank != USER_RANK and self._list_texts(column):
                fraction = self._compute_match_fraction(
                    column,
                    lambda text: is_valid_value(text, field),  # noqa: B023
                )
                if fraction <= (0 if field == "date" else 0.5):
                    self._update_column(column, field=None)
        for column in self._select_columns(None, "status", "step"):
            if column.rank == USER_RANK:
                continue
            if (
                self._compute_match_fraction(
                    column, lambda text: normalize_label(text) in EVENT_BOUNDARIES
                )
                > _MIN_MATCH_FRACTION
            ):
                self._update_column(column, field="event")
            elif (
                not column.field
                and self._compute_match_fraction(column, has_recording_suffix) > _MIN_MATCH_FRACTION
            ):
                self._update_column(column, field="video", rank=SECONDARY_RANK)
        self._choose_step_column()
        # A column with one constant value may name some other kind of file.
        for column in self._select_columns("video"):
            is_secondary = column.rank == SECONDARY_RANK and bool(self._select_columns("step"))
            if is_secondary and len(texts := {*self._list_texts(column)}) == 1:
                self._update_column(
                    column, field="video" if has_recording_suffix(texts.pop()) else None
                )

    def _choose_step_column(self) -> None:
        """Select the column with the most known labels, since another may hold step numbers."""
        step_columns = self._select_columns("step")
        if any(column.rank == USER_RANK for column in step_columns):
            return
        fractions = {
            column: self._compute_match_fraction(column, self._find_step_id)
            for column in step_columns
        }
        if not any(fractions.values()):
            for column in self._select_columns(None):
                if self._count_steps(column) > 1:
                    fractions[column] = self._compute_match_fraction(column, self._find_step_id)
        best_fraction = max(fractions.values(), default=0)
        for column, fraction in fractions.items() if best_fraction and not self._is_wide() else ():
            self._update_column(column, field="step" if fraction == best_fraction else None)

    def _is_wide(self) -> bool:
        """Return whether the sheet has tables side by side, each with its own step column."""
        groups = (self._select_columns("step"), self._select_columns("start"))
        return all(
            len({normalize_label(c.heading) for c in group}) < len(group) for group in groups
        )

    def _infer_layout(self) -> tuple[Layout, bool]:
        """Return the layout, and whether it is tentative."""
        if any(
            self._compute_match_fraction(c, _IMAGE_NAME.fullmatch)
            for c in self._select_columns("video")
        ):
            raise UnknownLayoutError(f"{self._sheet.name} lists pictures, not steps.")
        if self._procedure:
            if layout := self._infer_two_row_header() or self._infer_grouped_headings():
                return layout, False
            if self._select_columns("step") and self._select_columns("start"):
                self._infer_end_column()
                return "segment_rows", False
            if durations := self._select_columns("step") and self._select_columns("duration"):
                is_stated = durations[0].rank == USER_RANK or self._select_columns("case", "video")
                return "segment_rows", not is_stated
            if not self._select_columns("step") and self._infer_step_headings():
                return "case_rows", True
        if not (self._procedure and self._select_columns("step")) and self._is_log():
            return "log", False
        raise self._build_unknown_layout_error()

    def _infer_two_row_header(self) -> Layout | None:
        """Return the layout if a row of case or step names is above Start and End pairs."""
        fields = [c.field if c.rank != GROUPED_RANK else None for c in self._columns]
        pairs = list(enumerate(pairwise([*fields, None])))[1:]
        above_indices = self._sheet.list_row_indices(0, max(self._header_index, 0))
        if not (above_indices and any(pair == ("start", "end") for _, pair in pairs)):
            return None
        first_indices = [i for i, (first, second) in pairs if first == "start" or second == "end"]

        def list_names(row_index: int) -> list[str]:
            def get_name(index: int) -> str:
                offsets = (0, 1, -1) if fields[index - 1] == "step" and self._is_wide() else (0, 1)
                texts = (self._sheet.get_text(row_index, index + offset) for offset in offsets)
                return next(filter(None, texts), "")

            return [get_name(index) for index in first_indices]

        def get_row_field(row_index: int) -> Field | None:
            texts = (self._sheet.get_text(row_index, index) for index in range(first_indices[0]))
            return parse_heading(next(filter(None, texts), "")).field

        # Rows of surgeons or dates may lie between the names and the header.
        name_index = next(
            (i for i in reversed(above_indices) if get_row_field(i) in (None, "case", "step")),
            next((i for i in above_indices if get_row_field(i) == "video"), None),
        )
        if name_index is None:
            return None
        names = list_names(name_index)
        has_step_names = 2 * sum(bool(self._find_step_id(name)) for name in names) > len(names)
        if len(names) == 1:
            has_title = self._sheet.get_text(name_index, 0) and not get_row_field(name_index)
            if has_title or (has_step_names and self._select_columns("step")):
                return None
        is_by_case = not self._select_columns("step") and (
            has_step_names or self._select_columns("case", "video")
        )
        if not any(names) or (self._select_columns("case") and not is_by_case):
            return None
        self._extra_header_indices.append(name_index)
        self._columns = [
            replace(column, field=None) if column.field in TIME_FIELDS else column
            for column in self._columns
        ]
        for index, name in zip(first_indices, names, strict=True):
            for column in self._columns[index : index + 2]:
                self._update_column(
                    column, field=fields[column.index], group=name, pair_index=index
                )
        if is_by_case:
            for column in self._select_columns(None):  # a heading that is merged across both rows
                if not column.heading and (text := self._sheet.get_text(name_index, column.index)):
                    self._columns[column.index] = Column(column.index, text, *parse_heading(text))
            self._apply_user_fields()
            return "case_rows"
        if not self._select_columns("step"):
            leading_columns = reversed(self._columns[: first_indices[0]])
            self._update_column(max(leading_columns, key=self._count_steps), field="step")
        return "step_rows"

    def _infer_grouped_headings(self) -> Layout | None:
        """Return the layout if there are headings such as "Phaco start" or "Case 1 start"."""
        starts = self._select_columns("start")
        if self._select_columns("step"):
            is_by_step = len({c.group for c in starts}) > 1 and not self._select_columns(
                "case", "video"
            )
            return "step_rows" if is_by_step and all(c.group for c in starts) else None
        for column in self._select_columns(*TIME_FIELDS):
            if column.rank == USER_RANK and not column.group:
                self._update_column(column, group=_strip_unit(column))
        starts = [column for column in self._select_columns("start") if column.group]
        known_count = sum(c.rank == USER_RANK or bool(self._find_step_id(c.group)) for c in starts)
        if not (known_count and (len(starts) > 1 or starts[0].rank != USER_RANK)):
            return None
        for column in self._select_columns(None):  # "Phaco duration", where a step has no end
            group, _, last_word = _strip_unit(column).rpartition(" ")
            if parse_heading(last_word).field == "duration" and self._find_step_id(group):
                self._update_column(column, field="duration", group=group)
        self._discard_case_time_columns()
        return "case_rows"

    def _infer_step_headings(self) -> bool:
        """Map headings that are step names over start times. Return whether there are several."""
        columns = [
            column
            for column in self._select_columns(None)
            if self._find_step_id(_strip_unit(column))
        ]
        columns = [c for c in columns if self._compute_match_fraction(c, _is_time)]
        for column in columns if len(columns) > 1 else ():
            self._update_column(column, field="start", group=_strip_unit(column))
        if len(columns) > 1:
            self._discard_case_time_columns()
        return len(columns) > 1

    def _discard_case_time_columns(self) -> None:
        """Clear the time columns of the whole case, except an end that its last step needs."""
        columns = self._select_columns(*TIME_FIELDS)
        step_columns = [c for c in columns if normalize_label(c.group) not in _WHOLE_CASE_WORDS]
        has_ends = any(column.field != "start" for column in step_columns)
        for column in (column for column in columns if column not in step_columns):
            if column.field == "end" and not has_ends:
                self._update_column(column, field="start", group="End")
            else:
                self._update_column(column, field=None)

    def _infer_end_column(self) -> None:
        """Find an end column with an unknown heading, or raise if one is ambiguous.

        Ignoring such a column would silently extend every step to the next.
        """
        if self._select_columns("end", "duration", "event"):
            return
        start_column = min(self._select_columns("start"), key=lambda column: column.rank)
        for column in self._select_columns(None):
            if self._has_end_times(column, start_column):
                self._update_column(column, field="end")
                return
        for column in self._select_columns(None):
            if _POSSIBLE_END.search(normalize_label(column.heading)):
                raise AmbiguityError(
                    f"{self._sheet.get_cell(self._header_index, column.index).location}: "
                    f'"{column.heading}" may be an end or a duration.',
                    *(
                        Remedy(f"it is the {f}", "column", f"{column.name}={f}")
                        for f in ("end", "duration")
                    ),
                    Remedy("it is neither", "column", f"{column.name}={IGNORE}"),
                )

    def _has_end_times(self, column: Column, start_column: Column) -> bool:
        """Return whether the times in `column` lie between their row's start and the next one's."""
        spans_s = [
            (start_s, _parse_time(self._sheet.get_text(index, column.index)) or 0)
            for index in self._sample_indices
            if (start_s := _parse_time(self._sheet.get_text(index, start_column.index))) is not None
        ]
        is_end_time = [
            start_s < end_s <= next_start_s + _END_TOLERANCE_S
            for (start_s, end_s), (next_start_s, _) in pairwise(spans_s)
            if start_s < next_start_s
        ]
        return (
            bool(is_end_time)
            and sum(is_end_time) > _MIN_MATCH_FRACTION * len(is_end_time)
            and spans_s[-1][1] > spans_s[-1][0]
        )

    def _is_log(self) -> bool:
        """Return whether the table is a log, after clearing a case column headed "Operation".

        In a log, "Operation" or "Surgery" holds the kind of operation, which many cases share.
        """
        for column in self._select_columns("case"):
            if (
                normalize_label(column.heading) in ("operation", "surgery")
                and column.rank != USER_RANK
            ):
                self._update_column(column, field=None)
        if self._select_columns("case") and not self._select_columns("video"):
            names = self._list_texts(self._select_columns("case")[0])
            if 2 * len({*names}) <= len(names) and self._select_columns(*TIME_FIELDS):
                return False
        fields = {column.field for column in self._columns}
        if {"case", "video"} <= fields and not self._procedure:
            return True
        if fields & {"case", "video"}:
            return bool(fields & {*METADATA_FIELDS} - {"role"})
        return {"surgeon", "date"} <= fields

    def _build_unknown_layout_error(self) -> UnknownLayoutError:
        fields: Sequence[Field] = ("step", "start") if self._procedure else ("video", "surgeon")
        missing_fields = [field for field in fields if not self._select_columns(field)]
        names = join_names(f'"{column.name}"' for column in self._columns)
        return UnknownLayoutError(
            f"{self._sheet.name} is in no layout that phaselib knows: no column is known to hold "
            f"the {' or the '.join(missing_fields)}." + f" Its columns are {names}." * bool(names),
            *(Remedy(f"one holds the {f}", "column", f"HEADING={f}") for f in missing_fields),
            Remedy("the header is another row", "header-row", "N"),
        )

    def _discard_redundant_columns(self, layout: Layout | None) -> None:
        def get_priority(column: Column) -> tuple[int, bool]:
            return column.rank, column.unit not in (None, "s")

        for field in {column.field for column in self._columns} - {None, IGNORE}:
            is_repeated = field in TIME_FIELDS or (field == "step" and layout == "step_rows")
            if layout in ("step_rows", "case_rows") and is_repeated:
                continue
            best_priority = min(map(get_priority, columns := self._select_columns(field)))
            for column in columns:
                if get_priority(column) > best_priority:
                    self._update_column(column, field=None)
        is_redundant = layout == "segment_rows" and self._select_columns("end")
        for column in self._select_columns(
            *TIME_FIELDS if layout == "log" else ["duration"] * bool(is_redundant)
        ):
            self._update_column(column, field=None)

    def _resolve_units(self) -> None:
        """Apply the user's unit to the columns without one, or to all if each has one.

        Without a unit from the user, a single stated unit applies to the columns without one.
        """
        columns, user_unit = self._select_columns(*TIME_FIELDS), self._options.time_unit
        unitless_columns = [column for column in columns if not column.unit]
        stated_units = {c.unit for c in columns if c.unit and c.field != "duration"}
        if user_unit:
            for column in unitless_columns or columns:
                self._update_column(column, unit=user_unit)
        elif len(stated_units) == 1:
            for column in unitless_columns:
                self._update_column(column, unit=next(iter(stated_units)))


def _strip_unit(column: Column) -> str:
    return re.sub(r" ?\(.*\)$", "", column.name)
