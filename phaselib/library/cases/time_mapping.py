"""Mapping of timelines and trims between the time axes of cases, when files are regrouped."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from phaselib.library.records import Case, RecordingFile
from phaselib.timeline import IDLE, Segment, Span, Timeline, fill_idle_gaps, merge_runs

_PLACEHOLDER_DURATION_S = 1e-3
_ROUNDING_TOLERANCE_S = 0.01


@dataclass(frozen=True)
class Move:
    """The move of one file from `span` in case `source` to case `target_id`, by `shift_s`."""

    part: RecordingFile
    source: Case
    span: Span
    target_id: str
    shift_s: float

    def map_spans[S: Span](self, spans: Iterable[S]) -> Iterator[S]:
        return (subspan for span in spans for subspan in span.intersect(self.span, self.shift_s))


def list_part_spans(parts: Sequence[RecordingFile]) -> Iterator[tuple[RecordingFile, Span]]:
    end_s = 0.0
    for part in parts:
        yield part, Span(end_s, end_s := end_s + (part.duration_s or _PLACEHOLDER_DURATION_S))


def plan_moves(
    sources: Sequence[Case], groups: Mapping[str, list[RecordingFile]]
) -> Iterator[Move]:
    origins = {
        part.id: (case, span) for case in sources for part, span in list_part_spans(case.parts)
    }
    for target_id, group in groups.items():
        for part, span in list_part_spans(group):
            source, old_span = origins[part.id]
            yield Move(part, source, old_span, target_id, span.start_s - old_span.start_s)


def map_trim(moves: Sequence[Move]) -> tuple[Span | None, list[Span]]:
    """Return the trim and the blanked spans of the case that results from `moves`.

    A trim is a single span, so anything trimmed off between its ends becomes a blanked span.
    """
    blanks = [span for move in moves for span in move.map_spans(move.source.blanked)]
    retained_spans = [
        span for move in moves for span in move.map_spans([move.source.trim or move.span])
    ]
    full_span = Span(0, moves[-1].span.end_s + moves[-1].shift_s)
    trim = (
        Span(retained_spans[0].start_s, retained_spans[-1].end_s) if retained_spans else full_span
    )
    for move in moves:
        trimmed_spans = move.span.subtract(move.source.trim or move.span)
        subspans = (
            subspan for span in move.map_spans(trimmed_spans) for subspan in span.intersect(trim)
        )
        blanks += [subspan for subspan in subspans if subspan.duration_s > _ROUNDING_TOLERANCE_S]
    return None if trim.duration_s > full_span.duration_s - _ROUNDING_TOLERANCE_S else trim, blanks


def map_timelines(moves: Sequence[Move], timelines: Mapping[str, Timeline]) -> Timeline | None:
    """Return the timeline that results from `moves`, given `timelines` by source case id."""
    pairs = [(move, timelines[move.source.id]) for move in moves if move.source.id in timelines]
    if not pairs:
        return None
    segments = [
        segment for move, timeline in pairs for segment in move.map_spans(timeline.segments)
    ]
    step_segments = [
        segment
        for segment in segments
        if segment.step != IDLE and segment.duration_s > _ROUNDING_TOLERANCE_S
    ]
    # Close the gaps and overlaps that rounding leaves at file boundaries.
    for index, start_s in enumerate([segment.start_s for segment in step_segments[1:]]):
        if start_s - step_segments[index].end_s < _ROUNDING_TOLERANCE_S:
            step_segments[index] = replace(step_segments[index], end_s=start_s)
    end_s = segments[-1].end_s if segments else moves[-1].span.end_s + moves[-1].shift_s
    present_steps = {IDLE, *(segment.step for segment in step_segments)}
    source_steps = (
        step
        for _, timeline in pairs
        for step in (*timeline.not_assessed, *(segment.step for segment in timeline.segments))
    )
    mapped_timeline = Timeline(
        pairs[0][1].procedure,
        merge_runs(fill_idle_gaps(step_segments, end_s)),
        all(timeline.marks_idle for _, timeline in pairs),
        out_of_view=tuple(
            span for move, timeline in pairs for span in move.map_spans(timeline.out_of_view)
        ),
        not_assessed=tuple(
            dict.fromkeys(step for step in source_steps if step not in present_steps)
        ),
    )
    return (
        mapped_timeline.with_cut_offs(*_find_cut_offs(step_segments, pairs))
        if step_segments
        else mapped_timeline
    )


def _find_cut_offs(
    step_segments: Sequence[Segment], pairs: Sequence[tuple[Move, Timeline]]
) -> tuple[bool, bool]:
    """Return whether the first and the last step are cut off.

    An end is cut off if it already was, or if a split moved the steps beyond it to another case.
    """
    (move, timeline), *other_pairs = pairs
    occurrences = () if other_pairs else timeline.list_occurrences()
    return (
        step_segments[0].cut_off
        or any(
            occurrence.start_s < move.span.start_s - _ROUNDING_TOLERANCE_S
            for occurrence in occurrences
        ),
        step_segments[-1].cut_off
        or any(
            occurrence.end_s > move.span.end_s + _ROUNDING_TOLERANCE_S for occurrence in occurrences
        ),
    )
