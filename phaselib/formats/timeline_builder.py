"""Building a timeline from a case's rows of text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from phaselib.errors import PhaselibError
from phaselib.formats import times
from phaselib.formats.labels import LabelRow, Labels
from phaselib.formats.options import AmbiguityError, ImportOptions, Remedy
from phaselib.formats.sheet_reader import Cell
from phaselib.formats.times import TimeUnit
from phaselib.limits import MAX_DURATION_S
from phaselib.procedures import Procedure
from phaselib.timeline import IDLE, Segment, Timeline, format_duration, has_gaps

MAX_FIXED_OVERLAP_S = 2

# Programs round the end of one segment and the start of the next differently.
_ROUNDING_TOLERANCE_S = 0.002
_OPEN_END_S = 1
_HOUR_S = 3600
# A spreadsheet reads a typed m:ss as h:mm:00. If all times end in :00, the largest hour count
# decides whether that may have happened, or must have.
_MIN_AMBIGUOUS_HOURS = 3
_MIN_IMPOSSIBLE_HOURS = 12
_MIN_INCLUSIVE_FRACTION = 2 / 3
_UNKNOWN_TIME = re.compile(
    r"\?+|unk(nown)?|unclear|missing|tbd|n/?[kr]|not.?(known|recorded|seen|visible|assessed)", re.I
)


class TimeUnitError(AmbiguityError):
    """The times may be in a different unit from the one in which they were parsed."""


class _Interval(NamedTuple):
    start_s: float
    end_s: float | None
    step: str
    cell: Cell


@dataclass
class TimelineBuilder:
    """One attempt to parse `labels` as a timeline. Errors name the first invalid cell."""

    labels: Labels
    procedure: Procedure
    options: ImportOptions
    get_fps: Callable[[], float]
    trial_unit: TimeUnit | None = None
    """If set, this unit overrides that of every start and end."""
    warnings: list[str] = field(default_factory=list)
    is_time_of_day: bool = False
    _inferred_unit: TimeUnit | None = None
    _untimed_steps: list[str] = field(default_factory=list)

    def build(self) -> Timeline:
        if self.labels.error:
            raise self.labels.error
        self._inferred_unit = self._infer_unit()
        intervals = list(self._parse_rows())
        if self.is_time_of_day and intervals:
            intervals = self._count_from_first_step(intervals)
        self._check_intervals(intervals)
        intervals = self._close_inclusive_ends(sorted(intervals, key=lambda i: i.start_s))
        segments = list(self._build_segments(intervals))
        if not (steps := [segment for segment in segments if segment.step != IDLE]):
            raise PhaselibError(f"{self.labels.name} has no step.")
        marks_idle = self.labels.marks_idle
        if marks_idle is None:
            has_ends = any(i.end_s or i.step == IDLE for i in intervals[1:-1] or intervals)
            marks_idle = self.procedure.marks_idle and has_ends and has_gaps(steps)
        timeline = Timeline.from_spans(self.procedure.id, segments, marks_idle)
        *earlier_segments, last_segment = timeline.segments
        # A step that has another, untimed occurrence lasted longer than its segments show.
        earlier_segments = [
            replace(s, cut_off=True) if s.step in self._untimed_steps else s
            for s in earlier_segments
        ]
        absent_steps = {*self.procedure.step_ids} - {segment.step for segment in segments}
        unassessed_steps = (*(self.labels.not_assessed or ()), *self._untimed_steps)
        return replace(
            timeline,
            segments=(*earlier_segments, replace(last_segment, cut_off=segments[-1].cut_off)),
            not_assessed=tuple(dict.fromkeys(s for s in unassessed_steps if s in absent_steps)),
        )

    def _infer_unit(self) -> TimeUnit | None:
        """Return the unit that the format of the clock times implies, if none is stated."""
        cells = [cell for row in self.labels.rows for cell in (row.start, row.end) if cell]
        cells = [cell for cell in cells if ":" in cell.text]
        if self.trial_unit or not cells or cells[0].unit in ("m:ss", "h:mm", "time-of-day"):
            return None
        texts = [times.convert_to_24_hours(cell.text) for cell in cells]
        if texts[0] != cells[0].text and not re.match(r"0+:", texts[0]):
            return "time-of-day"
        hour_count, text = times.find_longest_in_whole_minutes(texts) or (0, "")
        if _MIN_AMBIGUOUS_HOURS <= hour_count < _MIN_IMPOSSIBLE_HOURS:
            raise TimeUnitError(
                f'{cells[texts.index(text)].location}: "{text}" may be hours, or minutes that a '
                "spreadsheet took for hours."
            )
        return "m:ss" if hour_count >= _MIN_IMPOSSIBLE_HOURS else None

    @cached_property
    def _has_seconds(self) -> bool:
        """Whether the `h:mm:ss` times are genuine, and not `m:ss` with `:00` appended."""
        texts = (cell.text for row in self.labels.rows for cell in row.time_cells)
        return times.find_longest_in_whole_minutes(texts) is None

    def _get_unit(self, cell: Cell) -> TimeUnit | None:
        unit = self.labels.fixed_unit or self.trial_unit or self._inferred_unit or cell.unit
        return None if unit == "m:ss" and self._has_seconds else unit

    def _parse_time(self, cell: Cell, field_name: str) -> float:
        unit = self._get_unit(cell)
        if field_name == "duration":
            unit = cell.unit or unit
            unit = None if unit == "time-of-day" else unit
        self.is_time_of_day |= unit == "time-of-day"
        try:
            if not cell.text:
                raise PhaselibError(f"the {field_name} is missing.")
            return times.parse_time(cell.text, unit, self.labels.decimal_commas, self.get_fps)
        except PhaselibError as error:
            error.args = (f"{cell.location}: {error}",)
            raise

    def _find_step(self, row: LabelRow) -> str:
        if step_id := self.procedure.find_step_id(row.label.text):
            return step_id
        if not row.label.text:
            raise row.label.make_error("the step is missing.")
        if row.is_end_marker:
            return IDLE
        error = self.procedure.make_label_error(row.label.text)
        error.args = (f"{row.label.location}: {error}",)
        raise error

    def _parse_rows(self) -> Iterator[_Interval]:
        intervals: list[_Interval] = []
        for row in self.labels.rows:
            step = self._find_step(row)
            if any(_UNKNOWN_TIME.fullmatch(cell.text) for cell in row.time_cells):
                self._skip_untimed(row, step, intervals)
                continue
            previous_end_s = intervals[-1].end_s or 0 if intervals else 0
            start_s = self._parse_time(row.start, "start") if row.start else previous_end_s
            end_s = self._parse_time(row.end, "end") if row.end else None
            if row.duration:
                end_s = start_s + self._parse_time(row.duration, "duration")
            if self.is_time_of_day and end_s is not None:
                end_s += _get_wrap_s(start_s, end_s)
            first_cell, *_, last_cell = row.time_cells * 2
            if end_s is not None and end_s <= start_s:
                error_type = TimeUnitError if _get_wrap_s(start_s, end_s) else PhaselibError
                message = f"it ends at {last_cell.text}, not after its start at {first_cell.text}."
                raise error_type(f"{last_cell.location}: {message}")
            intervals.append(_Interval(start_s, end_s, step, first_cell))
        return iter(intervals)

    def _skip_untimed(self, row: LabelRow, step: str, intervals: list[_Interval]) -> None:
        """Record `step` as untimed. If the last of `intervals` has no end, it is untimed too."""
        steps = [step]
        if intervals and intervals[-1].end_s is None:
            steps.insert(0, intervals[-1].step)
            intervals[-1] = intervals[-1]._replace(step=IDLE)
        for step_id in (step_id for step_id in steps if step_id != IDLE):
            self._untimed_steps.append(step_id)
            name = self.procedure.get_step(step_id).name
            self.warnings.append(f"The time of {name} is unknown, so it is not assessed.")

    def _count_from_first_step(self, intervals: list[_Interval]) -> list[_Interval]:
        first_s = intervals[0].start_s
        wraps_s = [_get_wrap_s(first_s, interval.start_s) for interval in intervals]
        origin_s = min(i.start_s + wrap_s for i, wrap_s in zip(intervals, wraps_s, strict=True))
        self.warnings.append("Its times were read as times of day, counted from its first step.")
        return [
            i._replace(
                start_s=round(i.start_s + wrap_s - origin_s, 3),
                end_s=i.end_s and round(i.end_s + wrap_s - origin_s, 3),
            )
            for i, wrap_s in zip(intervals, wraps_s, strict=True)
        ]

    def _check_intervals(self, intervals: list[_Interval]) -> None:
        """Raise if a time exceeds the limit, or if the starts of rows without ends decrease.

        Rows with ends may be in any order, since a wrong time shows as an overlap.
        """
        for interval in intervals:
            if (latest_s := interval.end_s or interval.start_s) > MAX_DURATION_S:
                raise TimeUnitError(
                    f"{interval.cell.location}: the step reaches "
                    f"{format_duration(latest_s)}, and the limit "
                    "is 24 hours."
                )
        for earlier, later in pairwise(intervals if not self.options.allow_implausible else ()):
            if later.start_s < earlier.start_s and None in (earlier.end_s, later.end_s):
                raise AmbiguityError(
                    f"{later.cell.location}: the starts go backwards, from {earlier.cell.text} "
                    f"to {later.cell.text}.",
                    Remedy("the times are durations", "column", f"{later.cell.heading}=duration"),
                    Remedy("a column names several cases", "column", "HEADING=case"),
                    Remedy("the steps are only listed out of order", "anyway"),
                )

    def _close_inclusive_ends(self, intervals: list[_Interval]) -> list[_Interval]:
        """Return `intervals` with inclusive ends extended to the next start.

        Ends count as inclusive if most steps end one unit before the next starts, and none ends at
        or after that start.
        """
        if self.labels.fixed_unit or self.labels.is_export or len(intervals) < 2:
            return intervals
        unit = self._get_unit(intervals[0].cell)
        is_frame = unit == "frame" or times.is_timecode(intervals[0].cell.text)
        # A pause of a minute is ordinary in a procedure that has idle time.
        is_minute = unit in ("min", "h:mm") and not self.procedure.marks_idle
        tick_s = 1 / self.get_fps() if is_frame else 60 if is_minute else 1
        if not is_frame and any(interval.start_s % tick_s for interval in intervals):
            return intervals
        gaps_s = [b.start_s - a.end_s if a.end_s else 0 for a, b in pairwise(intervals)]
        is_tick = [abs(gap_s - tick_s) < _ROUNDING_TOLERANCE_S for gap_s in gaps_s]
        min_count = 2 if self.procedure.marks_idle and not is_frame else 1
        is_inclusive = sum(is_tick) >= max(min_count, _MIN_INCLUSIVE_FRACTION * len(gaps_s))
        if not is_inclusive or min(gaps_s) < _ROUNDING_TOLERANCE_S:
            return intervals
        self.warnings.append("Its ends were read as inclusive, so a step lasts until the next.")
        closed_intervals = [
            interval._replace(end_s=following.start_s) if is_closed else interval
            for (interval, following), is_closed in zip(pairwise(intervals), is_tick, strict=True)
        ]
        return [*closed_intervals, intervals[-1]]

    def _build_segments(self, intervals: list[_Interval]) -> Iterator[Segment]:
        for interval, following in zip(intervals, [*intervals[1:], None], strict=False):
            end_s = interval.end_s
            if following:
                overlap_s = (end_s or following.start_s) - following.start_s
                if overlap_s > _ROUNDING_TOLERANCE_S or following.start_s == interval.start_s:
                    self._check_overlap(interval, following, overlap_s)
                end_s = end_s if overlap_s < -_ROUNDING_TOLERANCE_S else following.start_s
            if end_s:
                yield Segment(interval.start_s, end_s, interval.step)
            elif interval.step != IDLE:
                start_s = interval.start_s
                yield Segment(start_s, start_s + _OPEN_END_S, interval.step, cut_off=True)

    def _check_overlap(self, interval: _Interval, following: _Interval, overlap_s: float) -> None:
        is_small = (
            following.start_s > interval.start_s
            and overlap_s <= MAX_FIXED_OVERLAP_S + _ROUNDING_TOLERANCE_S
        )
        if is_small and self.options.fix_overlaps:
            self.warnings.append("Where steps overlapped, the earlier one was shortened.")
            return
        earlier_location = interval.cell.location.rsplit(", ", 1)[-1]
        message = (
            f"{following.cell.location}: it starts before the step in {earlier_location} has ended."
        )
        if is_small:
            condition = f"overlaps of up to {MAX_FIXED_OVERLAP_S} s should end the earlier step"
            raise AmbiguityError(message, Remedy(condition, "fix-overlaps"))
        raise PhaselibError(message)


def _get_wrap_s(earlier_s: float, later_s: float) -> int:
    """Return the seconds to add to `later_s` if the clock has wrapped since `earlier_s`, or 0.

    A time of day wraps at midnight, and at 1:00 on a 12-hour clock.
    """
    period_s = (12 if earlier_s < 13 * _HOUR_S else 24) * _HOUR_S
    return period_s if later_s < earlier_s - period_s / 2 else 0
