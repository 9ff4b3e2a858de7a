"""Correcting a timeline. Each edit gives a new timeline, and constraints on later edits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from math import isfinite
from typing import Literal, Self, get_args

from phaselib.decoding.decoder import decode
from phaselib.decoding.prior import Prior
from phaselib.serialization import stored_keys
from phaselib.timeline import (
    IDLE,
    DecodingResult,
    Evidence,
    Segment,
    Span,
    StepConstraint,
    Timeline,
)

EditKind = Literal["is", "starts", "relabel", "split", "move", "cut_off", "clear"]

_MIN_SEGMENT_S = 0.1


@dataclass(frozen=True)
class DecoderInputs:
    """The inputs from which a draft was decoded."""

    prior: Prior
    evidence: Sequence[Evidence]
    start_s: float = 0
    out_of_view: Sequence[Span] = ()

    def supports_step(self, step: str) -> bool:
        return step in self.prior.labels and any(
            step in evidence.steps for evidence in self.evidence
        )

    def decode(
        self, duration_s: float, constraints: Sequence[StepConstraint] = ()
    ) -> DecodingResult:
        return decode(
            self.prior, self.evidence, duration_s, constraints, self.start_s, self.out_of_view
        )


@dataclass(frozen=True)
class Edit:
    kind: EditKind
    """The operation to apply.

    `is` and `starts` add a constraint and may decode again. `clear` removes every step. The others
    change only the segment or boundary at `at_s`. `starts` with the idle step ends the step that
    was started last.
    """
    at_s: float
    step: str = IDLE
    to_s: float = 0
    """For `move`, the new time of the boundary that is nearest to `at_s`."""

    def __post_init__(self) -> None:
        if self.kind not in get_args(EditKind) or not isfinite(self.at_s + self.to_s):
            raise ValueError(
                f"kind must be one of {get_args(EditKind)}, and at_s and to_s must be finite, "
                f"got {self}."
            )

    @property
    def needs_decoding(self) -> bool:
        return self.kind in ("is", "starts")


@stored_keys("timeline", constraints="marks", is_cleared="cleared")
@dataclass(frozen=True)
class EditState:
    """A timeline under review, with the constraints that its edits have added."""

    timeline: Timeline
    constraints: tuple[StepConstraint, ...] = ()
    is_cleared: bool = False
    """The draft was cleared, so later edits do not use the model's evidence."""

    def apply_trim(self, trim: Span | None) -> Self:
        if trim is None:
            return self
        constraints = tuple(
            _clip_constraints(self.constraints, lambda constraint: constraint.intersect(trim))
        )
        return replace(self, timeline=self.timeline.apply_trim(trim), constraints=constraints)

    def splice(self, inner: Self, trim: Span | None) -> Self:
        """Return `inner` inside `trim`, and this state outside it."""
        if trim is None:
            return inner
        constraints = (
            *_clip_constraints(self.constraints, lambda m: m.subtract(trim)),
            *inner.apply_trim(trim).constraints,
        )
        return replace(
            inner, timeline=self.timeline.splice(inner.timeline, trim), constraints=constraints
        )


def apply_edit(
    state: EditState, edit: Edit, decoder_inputs: DecoderInputs | None = None
) -> EditState:
    """Return `state` after `edit`.

    If `decoder_inputs` is None or does not support the edit's step, the edit changes only the
    segment at its time, and the timeline is not decoded again.
    """
    timeline, decoder_inputs = state.timeline, None if state.is_cleared else decoder_inputs
    at_s = min(max(edit.at_s, 0), max(timeline.duration_s - _MIN_SEGMENT_S, 0))
    current_segment = next(segment for segment in timeline.segments if segment.contains(at_s))
    if edit.kind == "clear":
        segments = (Segment(0, timeline.duration_s, IDLE),)
        return EditState(
            replace(timeline, segments=segments, doubts=(), not_assessed=()), is_cleared=True
        )
    if edit.kind == "move":
        return _move_boundary(state, at_s, edit.to_s)
    if edit.kind == "cut_off":
        end_segments = {timeline.segments[index] for index in timeline.end_step_indices} & {
            current_segment
        }
        toggled_segments = (
            replace(segment, cut_off=not segment.cut_off) if segment in end_segments else segment
            for segment in timeline.segments
        )
        return replace(state, timeline=replace(timeline, segments=tuple(toggled_segments)))
    starts = edit.kind == "starts"
    if starts and edit.step == IDLE and (start := _get_open_start(state, at_s)):
        end_s = timeline.duration_s if edit.at_s > at_s else at_s
        return _end_step(state, replace(start, end_s=end_s), decoder_inputs)
    if edit.needs_decoding and decoder_inputs and decoder_inputs.supports_step(edit.step):
        end_s = min(int(at_s) + 1, timeline.duration_s)
        constraint = StepConstraint(at_s if starts else int(at_s), end_s, edit.step, starts)
        state = replace(
            state,
            constraints=tuple(_retain_compatible_constraints(state, constraint, current_segment)),
        )
        new_constraints = (
            _extend_start_constraint(state, constraint)
            if starts and constraint.step != IDLE
            else [constraint]
        )
        return _decode_again(
            replace(state, constraints=(*state.constraints, *new_constraints)), decoder_inputs
        )
    if edit.kind in ("is", "relabel"):
        return _assign_step(state, current_segment, edit.step)
    at_s = current_segment.start_s if at_s - current_segment.start_s < _MIN_SEGMENT_S else at_s
    if starts and current_segment.step == edit.step and at_s > current_segment.start_s:
        if edit.step == IDLE:
            return state
        previous_step = (
            str(timeline.get_steps_at(current_segment.start_s - _MIN_SEGMENT_S / 2))
            if current_segment.start_s
            else IDLE
        )
        state = _assign_step(state, Span(current_segment.start_s, at_s), previous_step)
    return _assign_step(state, Span(at_s, current_segment.end_s), edit.step, starts)


def _decode_again(state: EditState, decoder_inputs: DecoderInputs) -> EditState:
    decoded_timeline = decoder_inputs.decode(state.timeline.duration_s, state.constraints).timeline
    return replace(state, timeline=state.timeline.replace_segments(decoded_timeline))


def _extend_start_constraint(state: EditState, start: StepConstraint) -> list[StepConstraint]:
    """Return the constraints that move the adjacent start of the same step to `start`.

    `start`, possibly extended, is the last of them. Alone and against strong evidence, it would
    only insert a short occurrence of its step.
    """

    def is_unconstrained(span: Span) -> bool:
        return not any(any(constraint.intersect(span)) for constraint in state.constraints)

    timeline, occurrences = state.timeline, state.timeline.list_occurrences()
    earlier_occurrences = [
        occurrence for occurrence in occurrences if occurrence.start_s < start.start_s
    ]
    later_occurrences = occurrences[len(earlier_occurrences) :]
    if (
        earlier_occurrences
        and earlier_occurrences[-1].step == start.step
        and earlier_occurrences[-1].contains(start.start_s)
    ):
        has_previous = len(earlier_occurrences) > 1
        follows_pause = (
            has_previous and earlier_occurrences[-2].end_s < earlier_occurrences[-1].start_s
        )
        is_idle = not has_previous or (follows_pause and timeline.marks_idle)
        previous_step = IDLE if is_idle else earlier_occurrences[-2].step
        lead_span = Span(earlier_occurrences[-1].start_s, start.start_s)
        subspans = (
            subspan for segment in timeline.segments for subspan in segment.intersect(lead_span)
        )
        reassigned_spans = [
            subspan for subspan in subspans if subspan.step != IDLE and is_unconstrained(subspan)
        ]
        # The decoder works in whole seconds, and the second of `start` belongs to its step.
        latest_start_s = int(start.start_s) - 1
        lead_constraints = (
            StepConstraint(min(subspan.start_s, latest_start_s), subspan.end_s, previous_step)
            for subspan in reassigned_spans
            if latest_start_s >= 0
        )
        return [*lead_constraints, start]
    if later_occurrences and later_occurrences[0].step == start.step:
        extended = replace(start, end_s=max(later_occurrences[0].start_s, start.end_s))
        return [extended if is_unconstrained(extended) else start]
    return [start]


def _get_open_start(state: EditState, at_s: float) -> StepConstraint | None:
    """Return the latest constraint if it starts a non-idle step before `at_s`, or else None."""
    constraints = (
        constraint
        for constraint in state.constraints[-1:]
        if constraint.starts_step and constraint.step != IDLE
    )
    return next((constraint for constraint in constraints if constraint.start_s < at_s), None)


def _end_step(
    state: EditState, occurrence: StepConstraint, decoder_inputs: DecoderInputs | None
) -> EditState:
    """Assign exactly the span of `occurrence` to its step. The rest of the step becomes idle."""
    state = _assign_step(state, occurrence, occurrence.step, starts=True)
    if decoder_inputs:
        state = _decode_again(state, decoder_inputs)
    if occurrence.end_s == state.timeline.duration_s:
        return state
    later_segments = (
        segment for segment in state.timeline.segments if segment.end_s > occurrence.end_s
    )
    remainder = list(
        takewhile(lambda segment: segment.step in (occurrence.step, IDLE), later_segments)
    )
    # Keep a later occurrence whose start the reviewer has set.
    later_starts_s = (
        m.start_s for m in state.constraints if m.starts_step and m.start_s > occurrence.end_s
    )
    end_s = min([remainder[-1].end_s if remainder else 0, *later_starts_s])
    if end_s > occurrence.end_s:
        return _assign_step(state, Span(occurrence.end_s, end_s), IDLE)
    # Repeat the last second as a constraint, or `_get_open_start` would still return this step.
    closing_constraint = StepConstraint(
        max(occurrence.start_s, occurrence.end_s - 1), occurrence.end_s, occurrence.step
    )
    return replace(state, constraints=(*state.constraints, closing_constraint))


def rebase_edits(state: EditState, base: Timeline | None, new_base: Timeline) -> EditState:
    """Apply to `new_base` the changes by which `state` differs from `base`.

    If `base` is None, every segment is a change, except trailing idle time, which the reviewer has
    not labeled yet.
    """
    rebased_state, last_segment = (
        EditState(new_base, is_cleared=state.is_cleared),
        state.timeline.segments[-1],
    )
    base_segments = base.segments if base else [last_segment] * (last_segment.step == IDLE)
    for edited_segment in state.timeline.segments:
        changed_spans: list[Segment] = [edited_segment]
        for base_segment in (
            segment for segment in base_segments if segment.step == edited_segment.step
        ):
            changed_spans = [
                subspan for segment in changed_spans for subspan in segment.subtract(base_segment)
            ]
        for subspan in (
            segment for segment in changed_spans if segment.start_s < new_base.duration_s
        ):
            rebased_state = _assign_step(rebased_state, subspan, subspan.step)
    return rebased_state


def _clip_constraints(
    constraints: Sequence[StepConstraint],
    clip: Callable[[StepConstraint], Iterator[StepConstraint]],
) -> Iterator[StepConstraint]:
    """Yield the subspans that `clip` gives, clearing `starts` on those whose start has moved."""
    for constraint in constraints:
        for subspan in clip(constraint):
            yield replace(
                subspan,
                starts_step=constraint.starts_step and subspan.start_s == constraint.start_s,
            )


def _assign_step(state: EditState, span: Span, step: str, starts: bool = False) -> EditState:
    subspans = _clip_constraints(state.constraints, lambda constraint: constraint.subtract(span))
    retained_constraints = (
        replace(
            constraint,
            starts_step=constraint.starts_step
            and (constraint.start_s, constraint.step) != (span.end_s, step),
        )
        for constraint in subspans
    )
    constraint = StepConstraint(span.start_s, span.end_s, step, starts)
    return replace(
        state,
        timeline=state.timeline.assign_step(span, step),
        constraints=(*retained_constraints, constraint),
    )


def _move_boundary(state: EditState, from_s: float, to_s: float) -> EditState:
    """Move the boundary nearest to `from_s`, and constrain both sides so that decoding keeps it."""
    segments = state.timeline.segments
    if len(segments) < 2:
        return state
    index = min(range(1, len(segments)), key=lambda index: abs(segments[index].start_s - from_s))
    left, right = segments[index - 1 : index + 1]
    from_s, to_s = right.start_s, min(max(to_s, left.start_s), right.end_s)
    if to_s > left.start_s:
        state = _assign_step(state, Span(max(min(from_s, to_s - 1), left.start_s), to_s), left.step)
    if to_s < right.end_s:
        state = _assign_step(state, Span(to_s, min(max(from_s, to_s + 1), right.end_s)), right.step)
    return state


def _retain_compatible_constraints(
    state: EditState, new_constraint: StepConstraint, current_segment: Segment
) -> Iterator[StepConstraint]:
    """Yield the constraints of `state`, clipped where they conflict with `new_constraint`."""
    moves_boundary = (
        new_constraint.starts_step
        and state.timeline.get_steps_at(current_segment.end_s)
        == new_constraint.step
        != current_segment.step
    )
    # Each earlier move of this boundary left a constraint. They form a chain that ends at it.
    chain_ends_s = {current_segment.end_s}
    for constraint in sorted(state.constraints, key=lambda constraint: -constraint.end_s):
        if constraint.end_s in chain_ends_s and constraint.step != new_constraint.step:
            chain_ends_s.add(constraint.start_s)
    for constraint in state.constraints:
        conflict_span: Span = new_constraint
        if constraint.step == new_constraint.step and not new_constraint.starts_step:
            yield constraint
            continue
        if constraint.step == new_constraint.step == current_segment.step:
            conflict_span = Span(
                min(current_segment.start_s, new_constraint.start_s), new_constraint.end_s
            )
        elif constraint.step != new_constraint.step and constraint.contains(new_constraint.start_s):
            conflict_span = Span(
                new_constraint.start_s if new_constraint.starts_step else constraint.start_s,
                max(constraint.end_s, new_constraint.end_s),
            )
        elif moves_boundary and constraint.end_s in chain_ends_s:
            conflict_span = Span(
                new_constraint.start_s, max(constraint.end_s, new_constraint.end_s)
            )
        starts = constraint.starts_step and not (
            moves_boundary and constraint.start_s == current_segment.end_s
        )
        for subspan in constraint.subtract(conflict_span):
            yield replace(subspan, starts_step=starts and subspan.start_s == constraint.start_s)
