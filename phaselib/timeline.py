"""Value types for time in a recording: spans, segments, timelines and per-step evidence.

Times are in seconds. Second 0 is the first frame that a player displays.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise, takewhile
from math import isfinite
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phaselib.errors import PhaselibError
from phaselib.serialization import (
    deserialize,
    select_keys,
    serialize,
    stored_keys,
)

if TYPE_CHECKING:
    import pandas as pd

IDLE = "idle"
_MIN_RELIABLE_CONFIDENCE = 0.5
# A trim is set by hand, so it may miss a segment boundary by this many seconds.
_TRIM_TOLERANCE_S = 1
_MIN_OPERATION_STEP_COUNT = 3

Floats = NDArray[np.float64]


def format_duration(seconds: float) -> str:
    """Return `seconds`, rounded to a whole second, as M:SS or H:MM:SS.

    >>> format_duration(725), format_duration(3725.4)
    ('12:05', '1:02:05')
    """
    minutes, second = divmod(int(seconds + 0.5), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


@stored_keys("start_s end_s")
@dataclass(frozen=True, order=True)
class Span:
    """A half-open time interval in a recording, from `start_s` to `end_s`.

    >>> Span(10, 25).duration_s
    15
    """

    start_s: float
    end_s: float

    def __post_init__(self) -> None:
        if not (0 <= self.start_s < self.end_s and isfinite(self.end_s)):
            raise ValueError(
                "start_s and end_s must be finite with 0 <= start_s < end_s, "
                f"got start_s={self.start_s}, end_s={self.end_s}."
            )

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    def contains(self, time_s: float) -> bool:
        return self.start_s <= time_s < self.end_s

    def subtract(self, other: Span) -> Iterator[Self]:
        """Yield the parts of this span that lie before and after `other`.

        >>> list(Span(0, 10).subtract(Span(2, 7)))
        [Span(start_s=0, end_s=2), Span(start_s=7, end_s=10)]
        """
        if self.start_s < other.start_s:
            yield replace(self, end_s=min(self.end_s, other.start_s))
        if self.end_s > other.end_s:
            yield replace(self, start_s=max(self.start_s, other.end_s))

    def intersect(self, other: Span, shift_s: float = 0) -> Iterator[Self]:
        """Yield the overlap with `other`, if there is one, shifted by `shift_s`.

        >>> list(Span(0, 10).intersect(Span(2, 70), shift_s=100))
        [Span(start_s=102, end_s=110)]
        """
        start_s = max(self.start_s, other.start_s) + shift_s
        if start_s < (end_s := min(self.end_s, other.end_s) + shift_s):
            yield replace(self, start_s=start_s, end_s=end_s)


@stored_keys("step confidence cut_off")
@dataclass(frozen=True)
class Segment(Span):
    """A time interval of a recording that is assigned to one step.

    Args:
        start_s: The start in seconds, inclusive.
        end_s: The end in seconds, exclusive.
        step: The id of the step, or "idle".
        confidence: The estimated probability that `step` is correct.
        cut_off: Whether the step lasted longer than this segment.

    Raises:
        ValueError: The times do not satisfy 0 <= `start_s` < `end_s`, `end_s` is infinite, or
            `confidence` is outside [0, 1].
    """

    step: str
    confidence: float = 1.0
    cut_off: bool = False
    """The recording starts or ends inside this step, so `duration_s` is a lower bound."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.confidence <= 1:
            raise ValueError(f"confidence must be between 0 and 1, got {self.confidence}.")


@stored_keys("reason alternative")
@dataclass(frozen=True)
class UncertainSpan(Span):
    """A span whose decoded step a reviewer should check."""

    reason: Literal["overruled", "unseen", "unsure"]
    """The prior overruled the evidence, the prior inserted the step, or the posterior is low."""
    alternative: str
    """The most likely alternative step."""


@stored_keys("step", starts_step="starts")
@dataclass(frozen=True)
class StepConstraint(Span):
    """A reviewer's assertion that this span belongs to `step`."""

    step: str
    starts_step: bool = False
    """The step starts at `start_s`, so the preceding second belongs to another step."""


@dataclass(frozen=True)
class Occurrence(Span):
    """Consecutive segments of one step, which only idle time may separate."""

    step: str
    active_s: float
    """The duration without the idle time between the segments."""
    cut_off: bool


@stored_keys(
    "procedure segments marks_idle doubts out_of_view not_assessed trimmed_s",
    write_only="trimmed_s",
)
@dataclass(frozen=True)
class Timeline:
    """The segments of one recording, contiguous and in order from second 0.

    Raises:
        ValueError: `segments` is empty, does not start at second 0, has a gap or an overlap, or has
            adjacent segments of the same step.

    >>> timeline = Timeline("cataract", (Segment(0, 8, IDLE), Segment(8, 20, "create_wound")))
    >>> timeline.duration_s, timeline.get_steps_at([7.9, 8]).tolist()
    (20, ['idle', 'create_wound'])
    """

    procedure: str
    """The id of the procedure."""
    segments: tuple[Segment, ...]
    marks_idle: bool = False
    """Whether the source ends a step when the instrument leaves, not when the next step starts."""
    doubts: tuple[UncertainSpan, ...] = ()
    """The spans that a reviewer should check."""
    out_of_view: tuple[Span, ...] = ()
    """The spans that do not show the operating field. They do not split a step."""
    not_assessed: tuple[str, ...] = ()
    """The steps that the source cannot detect, so their absence does not mean they were skipped."""
    trimmed_s: float = field(default=0, compare=False)
    """The leading idle time that a trim excludes. It comes from the case, and is not stored."""

    def __post_init__(self) -> None:
        if not self.segments or self.segments[0].start_s != 0:
            raise ValueError(f"segments must start at second 0, got {self.segments[:1]}.")
        for previous, following in pairwise(self.segments):
            if previous.end_s != following.start_s:
                raise ValueError(f"segments must be contiguous, got {previous} and {following}.")
            if previous.step == following.step:
                raise ValueError(
                    f"Adjacent segments must differ in step, got {previous} and {following}."
                )

    @classmethod
    def from_spans(cls, procedure: str, segments: Iterable[Segment], marks_idle: bool) -> Self:
        """Build a timeline from non-overlapping `segments` in any order.

        Gaps become idle, and adjacent segments of one step are merged. `confidence` and `cut_off`
        are reset to their defaults.
        """
        filled_segments = fill_idle_gaps(sorted(segments), 0)
        merged_segments = (
            Segment(run[0].start_s, run[-1].end_s, run[0].step)
            for run in _group_by_step(filled_segments)
        )
        return cls(procedure, tuple(merged_segments), marks_idle)

    @property
    def duration_s(self) -> float:
        return self.segments[-1].end_s

    @property
    def trimmed_duration_s(self) -> float:
        return self.duration_s - self.trimmed_s

    @property
    def is_unreliable(self) -> bool:
        """Whether the mean confidence of the steps is so low that manual labeling may be faster."""
        steps = [segment for segment in self.segments if segment.step != IDLE]
        return sum((s.confidence - _MIN_RELIABLE_CONFIDENCE) * s.duration_s for s in steps) < 0

    @property
    def end_step_indices(self) -> list[int]:
        """The indices of the first and the last non-idle segment, or [] if all are idle."""
        indices = [index for index, segment in enumerate(self.segments) if segment.step != IDLE]
        return indices[:1] + indices[-1:]

    def get_steps_at(self, times_s: ArrayLike) -> NDArray[np.str_]:
        """Return the step at each of `times_s`. A time past the end has the last step."""
        starts_s = [segment.start_s for segment in self.segments[1:]]
        steps = np.array([segment.step for segment in self.segments], np.str_)
        return steps[np.searchsorted(starts_s, np.asarray(times_s), side="right")]

    def list_occurrences(self) -> tuple[Occurrence, ...]:
        """Return the occurrences in order. Segments of one step around idle time form one."""
        return tuple(
            Occurrence(
                run[0].start_s,
                run[-1].end_s,
                run[0].step,
                active_s=sum(segment.duration_s for segment in run),
                cut_off=any(segment.cut_off for segment in run),
            )
            for run in _group_by_step(segment for segment in self.segments if segment.step != IDLE)
        )

    def assign_step(self, span: Span, step: str) -> Self:
        """Return a copy with `span` assigned to `step` and removed from `doubts`."""
        subspans = [subspan for segment in self.segments for subspan in segment.subtract(span)]
        subspans.append(Segment(span.start_s, min(span.end_s, self.duration_s), step))
        doubts = tuple(
            subspan for uncertain_span in self.doubts for subspan in uncertain_span.subtract(span)
        )
        return self.replace_segments(
            replace(self, segments=merge_runs(sorted(subspans)), doubts=doubts)
        )

    def replace_segments(self, other: Self) -> Self:
        """Return a copy with the segments and `doubts` of `other`.

        The first and the last step keep their `cut_off` flags if `other` has the same step there.
        Steps that occur in `other` are removed from `not_assessed`.
        """
        segments, present_steps = list(other.segments), {segment.step for segment in other.segments}
        matching_ends = [
            (index, self.segments[original_index])
            for original_index, index in zip(
                self.end_step_indices, other.end_step_indices, strict=False
            )
            if self.segments[original_index].step == segments[index].step
        ]
        for index, original in matching_ends:
            is_only_step_cut_off = len(set(other.end_step_indices)) == 1 and any(
                segment.cut_off for _, segment in matching_ends
            )
            segments[index] = replace(
                segments[index], cut_off=original.cut_off or is_only_step_cut_off
            )
        not_assessed = tuple(name for name in self.not_assessed if name not in present_steps)
        return replace(
            self, segments=tuple(segments), doubts=other.doubts, not_assessed=not_assessed
        )

    def apply_trim(self, trim: Span | None) -> Self:
        """Return a copy that is idle before `trim` and ends with it. Times are not shifted.

        A step that `trim` shortens is flagged `cut_off`, and one that it removes is added to
        `not_assessed`. If `trim` is None, return this timeline.
        """
        if trim is None:
            return self
        steps = [segment for segment in self.segments if segment.step != IDLE]
        retained_segments = [subspan for segment in steps for subspan in segment.intersect(trim)]
        outside_segments = [subspan for segment in steps for subspan in segment.subtract(trim)]
        segments_before = [
            subspan for subspan in reversed(outside_segments) if subspan.end_s <= trim.start_s
        ]
        segments_after = [subspan for subspan in outside_segments if subspan.start_s >= trim.end_s]
        removed_steps = set() if retained_segments else {segment.step for segment in steps}
        for index, side in (
            ((0, segments_before), (-1, segments_after)) if retained_segments else ()
        ):
            if side_steps := _find_trimmed_steps(
                side, retained_segments, retained_segments[index].step
            ):
                retained_segments[index] = replace(retained_segments[index], cut_off=True)
                removed_steps |= side_steps
        retained_segments = [
            replace(s, cut_off=s.cut_off or s.step in removed_steps) for s in retained_segments
        ]
        absent_steps = sorted(removed_steps - {segment.step for segment in retained_segments})
        return replace(
            self,
            segments=fill_idle_gaps(retained_segments, min(trim.end_s, self.duration_s)),
            doubts=tuple(
                subspan
                for uncertain_span in self.doubts
                for subspan in uncertain_span.intersect(trim)
            ),
            not_assessed=tuple(dict.fromkeys((*self.not_assessed, *absent_steps))),
            trimmed_s=trim.start_s if trim.start_s < self.duration_s else 0,
        )

    def splice(self, inner: Self, trim: Span | None) -> Self:
        """Return `inner` inside `trim`, and this timeline outside it. This undoes `apply_trim`."""
        if trim is None:
            return inner
        if inner == (trimmed_timeline := self.apply_trim(trim)):
            return self

        def combine[S: Span](outer_spans: Iterable[S], inner_spans: Iterable[S]) -> list[S]:
            subspans = [subspan for span in outer_spans for subspan in span.subtract(trim)]
            subspans += [subspan for span in inner_spans for subspan in span.intersect(trim)]
            return sorted(subspans, key=lambda subspan: subspan.start_s)

        steps = [
            subspan for subspan in combine(self.segments, inner.segments) if subspan.step != IDLE
        ]
        present_steps = {step.step for step in steps}
        spliced = replace(
            inner,
            segments=merge_runs(fill_idle_gaps(steps, max(self.duration_s, inner.duration_s))),
            doubts=tuple(combine(self.doubts, inner.doubts)),
            not_assessed=tuple(step for step in inner.not_assessed if step not in present_steps),
            trimmed_s=0,
        )
        if inner.out_of_view != self.out_of_view:
            out_of_view = tuple(combine(self.out_of_view, inner.out_of_view))
            spliced = replace(spliced, out_of_view=out_of_view)

        def is_cut_off(end: int) -> bool:
            """Return the flag at `end` (0 or -1), ignoring one that only the trim set."""
            original, visible, edited = (
                bool(t.end_step_indices) and t.segments[t.end_step_indices[end]].cut_off
                for t in (self, trimmed_timeline, inner)
            )
            return edited if edited != visible and trim.contains(steps[end].start_s) else original

        return spliced.with_cut_offs(is_cut_off(0), is_cut_off(-1)) if steps else spliced

    def with_cut_offs(self, is_start_cut_off: bool, is_end_cut_off: bool) -> Self:
        """Return a copy with these `cut_off` flags on the first and last step, and no others."""
        flags = zip(self.end_step_indices, (is_start_cut_off, is_end_cut_off), strict=True)
        indices = {index for index, is_cut_off in flags if is_cut_off}
        segments = (replace(s, cut_off=i in indices) for i, s in enumerate(self.segments))
        return replace(self, segments=tuple(segments))

    def close_last_segment(self, end_s: float | None) -> Self:
        """Return a copy whose last segment, if it is cut off, ends at `end_s` and is complete.

        For annotation files that omit the end of the last step. Nothing changes if `end_s` is None
        or not after the start of that segment.
        """
        *earlier, last = self.segments
        if not (last.cut_off and end_s and end_s > last.start_s):
            return self
        return replace(self, segments=(*earlier, replace(last, end_s=end_s, cut_off=False)))

    def remove_idle(self) -> Self:
        """Return a copy in which each step lasts until the next one starts.

        The result is what a source that marks no idle time would give. Idle time before the first
        step is kept.
        """
        starts = [
            (segment.start_s, segment.step) for segment in self.segments if segment.step != IDLE
        ]
        ends_s = [start_s for start_s, _ in starts[1:]] + [self.duration_s]
        filled_segments = [
            Segment(start[0], end_s, start[1]) for start, end_s in zip(starts, ends_s, strict=False)
        ]
        return self.from_spans(self.procedure, filled_segments or self.segments, marks_idle=False)

    def to_dataframe(self) -> pd.DataFrame:
        """Return the segments as a table.

        Returns:
            A row for each segment, idle ones included, with the columns `step`, `start_s`, `end_s`,
            `duration_s`, `confidence` and `cut_off`.
        """
        # Imported lazily, since it would add half a second to every command.
        import pandas as pd

        columns = ("step", "start_s", "end_s", "duration_s", "confidence", "cut_off")
        return pd.DataFrame({name: [getattr(s, name) for s in self.segments] for name in columns})

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if key != "trimmed_s"}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Deserialize `stored`, ignoring extra keys such as those of `analyze --json`."""
        return deserialize(cls, select_keys(cls, stored))


@dataclass(frozen=True, eq=False)
class Evidence:
    """The log-likelihood per second of each step, from one source, over spans of time.

    The class prior of the training set is removed, and time outside the spans counts as zero. Since
    the values are rates, splitting a span does not change their integral:

    >>> whole = Evidence(("a", "b"), np.array([[0.0, 2.0]]), np.array([[0.0, -1.0]]))
    >>> halves = Evidence(("a", "b"), np.array([[0, 0.5], [0.5, 2]]), whole.rates.repeat(2, 0))
    >>> whole.integrate(np.array([0, 1, 3])).tolist()
    [[0.0, -1.0], [0.0, -1.0]]
    >>> halves.integrate(np.array([0, 1, 3])).tolist()
    [[0.0, -1.0], [0.0, -1.0]]
    """

    steps: tuple[str, ...]
    spans_s: Floats = field(repr=False)
    """Spans x 2: start and end times, sorted and not overlapping."""
    rates: Floats = field(repr=False)
    """Spans x steps."""

    def __post_init__(self) -> None:
        expected_shape = (len(self.spans_s), len(self.steps))
        if self.rates.shape != expected_shape:
            raise ValueError(
                f"rates must have shape (span_count, step_count) = {expected_shape}, "
                f"got {self.rates.shape}."
            )
        if not (is_finite := np.isfinite(self.rates)).all():
            raise ValueError(f"rates must be finite, got {self.rates[~is_finite][0]}.")
        if (np.diff(self.spans_s.ravel()) < 0).any():
            raise ValueError(f"spans_s must be sorted and must not overlap, got {self.spans_s}.")

    def scale(self, weight: float) -> Self:
        return replace(self, rates=weight * self.rates)

    def integrate(self, edges_s: Floats) -> Floats:
        """Return the log-likelihood in each bin between adjacent `edges_s`, as bins x steps."""
        if not len(self.spans_s):
            return np.zeros((len(edges_s) - 1, len(self.steps)))
        span_totals = self.rates * np.diff(self.spans_s)
        totals = np.cumsum(span_totals, axis=0)
        knots = np.stack([totals - span_totals, totals], axis=1).reshape(-1, len(self.steps))
        cumulative = [np.interp(edges_s, self.spans_s.ravel(), column) for column in knots.T]
        return np.diff(cumulative).T


@dataclass(frozen=True, eq=False)
class DecodingResult:
    timeline: Timeline
    confidence: Floats
    """For each second, the probability that the timeline's step is correct."""
    steps: tuple[str, ...]
    probabilities: Floats
    """Seconds x steps: the posteriors from unweighted evidence, which determine the timeline."""
    review_times_s: tuple[float, ...]
    """The times at which a reviewer's label would correct the most, in descending order of gain."""


def fill_idle_gaps(steps: Iterable[Segment], duration_s: float) -> tuple[Segment, ...]:
    """Return the sorted `steps` with idle segments in all gaps from second 0 to `duration_s`."""
    filled_segments: list[Segment] = []
    previous_end_s = 0.0
    for segment in steps:
        filled_segments += (
            [Segment(previous_end_s, segment.start_s, IDLE)]
            if previous_end_s != segment.start_s
            else []
        )
        filled_segments.append(segment)
        previous_end_s = segment.end_s
    return (
        *filled_segments,
        *([Segment(previous_end_s, duration_s, IDLE)] if previous_end_s < duration_s else []),
    )


def merge_runs(segments: Iterable[Segment]) -> tuple[Segment, ...]:
    """Merge adjacent segments of one step, keeping the lowest confidence of each run."""
    return tuple(
        Segment(run[0].start_s, run[-1].end_s, run[0].step, min(s.confidence for s in run))
        for run in _group_by_step(segments)
    )


def _find_trimmed_steps(
    removed_segments: list[Segment], retained_segments: list[Segment], end_step: str
) -> set[str]:
    """Return the steps that lose time on one side of a trim.

    `removed_segments` is ordered by distance from the trim. If at least half of the retained steps
    recur in it, it is another operation, and only `end_step`, the step at that end of the trim, can
    lose time.
    """
    retained_steps = {segment.step for segment in retained_segments}
    recurring_count = len(retained_steps & {segment.step for segment in removed_segments})
    if recurring_count >= max(_MIN_OPERATION_STEP_COUNT, len(retained_steps) / 2):
        removed_segments = list(
            takewhile(lambda segment: segment.step == end_step, removed_segments)
        )
    return {
        segment.step
        for segment in removed_segments
        if segment.duration_s > _TRIM_TOLERANCE_S or segment.step not in retained_steps
    }


def is_within_duration(timeline: Timeline, duration_s: float) -> bool:
    """Return whether `timeline` fits a recording of `duration_s`, within 2% plus 5 seconds.

    Labels that run further past the end use another time base.
    """
    return timeline.duration_s <= 1.02 * duration_s + 5


def check_timeline_duration(
    timeline: Timeline, case: str, duration_s: float, recording: str
) -> None:
    if not is_within_duration(timeline, duration_s):
        raise PhaselibError(
            f"The labels of {case} last {format_duration(timeline.duration_s)}, but "
            f"{recording} lasts "
            f"{format_duration(duration_s)}. Check the file and the frame rate."
        )


def has_gaps(segments: Iterable[Segment]) -> bool:
    """Return whether `segments` may mark idle time: the steps have a gap, or are fewer than 3."""
    steps = [segment for segment in segments if segment.step != IDLE]
    return len(steps) < 3 or any(a.end_s < b.start_s for a, b in pairwise(steps))


def find_runs(values: NDArray[Any]) -> Iterator[tuple[int, int]]:
    """Return the start and stop indices of each run of equal `values`.

    >>> list(find_runs(np.array([4, 4, 7])))
    [(0, 2), (2, 3)]
    """
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return pairwise([0, *changes.tolist(), len(values)] if len(values) else [])


def _group_by_step(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    return (list(run) for _, run in groupby(segments, key=lambda segment: segment.step))
