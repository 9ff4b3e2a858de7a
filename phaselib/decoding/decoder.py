"""Decoding evidence and a prior into a timeline with confidences and uncertain spans."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from phaselib.decoding.constraints import ConstrainedScores
from phaselib.decoding.hmm import compute_posteriors
from phaselib.decoding.prior import Prior
from phaselib.decoding.uncertainty import find_uncertain_spans
from phaselib.decoding.viterbi import find_best_path_by_runs
from phaselib.timeline import (
    IDLE,
    DecodingResult,
    Evidence,
    Floats,
    Segment,
    Span,
    StepConstraint,
    Timeline,
    find_runs,
)

_EXCLUDED_SCORE = -1e3
_CHANGE_WEIGHT = 0.2
# A model's errors persist for minutes, so unweighted evidence makes posteriors overconfident.
_CONFIDENCE_WEIGHT = 0.3
_MAX_UNCERTAIN_CONFIDENCE = 0.8
# The first (or last) step is cut off if a lower fraction of complete operations starts (or ends) in
# it.
_MIN_END_PROBABILITY = 0.08
# How far a model error extends, as a fraction of the median step duration.
_ERROR_RADIUS_FRACTION = 0.125
# A shorter span out of view, such as for cleaning the lens, stays part of its step.
_MIN_INTERRUPTION_S = 120
# At either end of the recording, a shorter span may be a single misclassified frame.
_MIN_END_SPAN_S = 5


def decode(
    prior: Prior,
    evidence: Iterable[Evidence],
    duration_s: float,
    constraints: Sequence[StepConstraint] = (),
    start_s: float = 0,
    out_of_view: Sequence[Span] = (),
) -> DecodingResult:
    """Choose the step of each second by its posterior over all orders, and merge the seconds.

    The Viterbi path is unsuitable: it scores the exact second of every boundary, and so tends to
    omit a step whose boundaries are uncertain.

    Args:
        marks: Hard constraints. If two conflict, the later one applies.
        start_s: The start of the trim. The time before it becomes idle.
        out_of_view: Spans without the operating field. Those that are not surgery become idle.
    """
    steps = tuple(dict.fromkeys((*prior.labels, IDLE)))
    idle_index, label_count = len(steps) - 1, len(prior.labels)
    edges_s = np.append(np.arange(max(round(duration_s), 1), dtype=float), duration_s)
    scores, assessed_steps = _sum_evidence(list(evidence), steps, edges_s)
    assessed_steps &= {*prior.labels}
    is_surgery = _find_surgery_seconds(
        len(scores), Span(start_s, duration_s), out_of_view, constraints
    )
    seconds = np.flatnonzero(is_surgery)
    time_scale = prior.estimate_time_scale(len(seconds))
    error_radius_s = _ERROR_RADIUS_FRACTION * float(np.median(prior.mean_s)) * time_scale
    constrained_scores = ConstrainedScores(
        scores,
        steps,
        [constraint for constraint in constraints if constraint.step in assessed_steps],
        error_radius_s,
    )
    scores = constrained_scores.apply_constraints()
    scores[:, [step not in assessed_steps for step in steps]] += _EXCLUDED_SCORE

    weighted_scores = scores[seconds, None, :label_count] * np.array([[1], [_CONFIDENCE_WEIGHT]])
    starts = [
        (int(seconds.searchsorted(second)), step)
        for second, step in constrained_scores.list_starts()
    ]
    edges = seconds.searchsorted(constrained_scores.list_edges()).tolist()
    by_label, by_position = compute_posteriors(prior, weighted_scores, starts, edges)
    posteriors = np.zeros((2, len(scores), len(steps)))
    posteriors[:, ~is_surgery, idle_index] = 1
    posteriors[:, seconds, :label_count] = by_label.swapaxes(0, 1)
    probabilities, tempered_posteriors = posteriors

    is_active = probabilities[seconds, idle_index] < 0.5
    path, positions = np.full(len(scores), idle_index), np.zeros(0, np.intp)
    if is_active.any():
        log_posteriors = np.log(by_position[is_active] + 1e-30)
        positions = find_best_path_by_runs(log_posteriors, _CHANGE_WEIGHT * prior.transitions)
        path[seconds[is_active]] = np.array([*map(steps.index, prior.steps)])[positions]
    path[seconds], gains_s = constrained_scores.refine_boundaries(
        path[seconds], tempered_posteriors[seconds], seconds
    )
    confidence = tempered_posteriors[np.arange(len(path)), path].clip(0, 1)
    scores[~is_surgery] = np.where(np.arange(len(steps)) == idle_index, 0, _EXCLUDED_SCORE)
    uncertain_spans = find_uncertain_spans(steps, edges_s, path, scores, probabilities)
    unresolved_spans = tuple(
        span for span in uncertain_spans if not constrained_scores.has_constraint_in(span)
    )
    for span in unresolved_spans:
        span_confidence = confidence[int(span.start_s) : round(span.end_s)]
        span_confidence.clip(max=_MAX_UNCERTAIN_CONFIDENCE, out=span_confidence)

    is_start_cut_off = (
        len(positions) and prior.first_probabilities[positions[0]] < _MIN_END_PROBABILITY
    )
    is_end_cut_off = (
        len(positions) and prior.last_probabilities[positions[-1]] < _MIN_END_PROBABILITY
    )
    segments = tuple(
        Segment(
            float(edges_s[start]),
            float(edges_s[stop]),
            steps[path[start]],
            confidence=round(float(confidence[start:stop].mean()), 3),
            cut_off=bool(
                path[start] != idle_index
                and (
                    (start == seconds[0] and is_start_cut_off)
                    or (stop > seconds[-1] and is_end_cut_off)
                )
            ),
        )
        for start, stop in find_runs(path)
    )
    timeline = Timeline(
        prior.procedure,
        segments,
        marks_idle=prior.marks_idle,
        doubts=unresolved_spans,
        out_of_view=tuple(out_of_view),
        not_assessed=tuple(step for step in prior.labels if step not in assessed_steps),
    )
    for constraint in constraints:
        timeline = _apply_exact_constraint(timeline, constraint, constraints)
    review_times_s = tuple(constrained_scores.rank_review_times(gains_s, unresolved_spans))
    timeline = timeline.apply_trim(Span(start_s, duration_s) if start_s else None)
    return DecodingResult(timeline, confidence, steps, probabilities, review_times_s)


def _find_surgery_seconds(
    second_count: int,
    trim: Span,
    out_of_view: Sequence[Span],
    constraints: Sequence[StepConstraint],
) -> NDArray[np.bool_]:
    """Return a mask of the seconds to decode, with at least one second set.

    A span in `out_of_view` is excluded if it is long or lies at an end of `trim`, unless one of
    `constraints` assigns a step in it.
    """
    in_trim = np.arange(second_count) >= min(int(trim.start_s), second_count - 1)
    is_surgery = in_trim.copy()
    for span in (
        subspan for out_of_view_span in out_of_view for subspan in out_of_view_span.intersect(trim)
    ):
        at_end = span.start_s == trim.start_s or span.end_s == trim.end_s
        has_step = any(
            constraint.step != IDLE and any(constraint.intersect(span))
            for constraint in constraints
        )
        if span.duration_s >= (_MIN_END_SPAN_S if at_end else _MIN_INTERRUPTION_S) and not has_step:
            is_surgery[int(span.start_s) : round(span.end_s)] = False
    return is_surgery if is_surgery.any() else in_trim


def _apply_exact_constraint(
    timeline: Timeline, constraint: StepConstraint, constraints: Sequence[StepConstraint]
) -> Timeline:
    """Apply `constraint` with sub-second precision, even if no source supports its step."""
    second = int(constraint.start_s)
    if constraint.starts_step and second < constraint.start_s:
        partial_second = Span(second, constraint.start_s)
        if not any(any(other.intersect(partial_second)) for other in constraints):
            previous_step = str(timeline.get_steps_at(second - 0.5)) if second else IDLE
            timeline = timeline.assign_step(partial_second, previous_step)
    return timeline.assign_step(constraint, constraint.step)


def _sum_evidence(
    sources: Sequence[Evidence], steps: tuple[str, ...], edges_s: Floats
) -> tuple[Floats, set[str]]:
    """Return the summed scores as bins x steps, and the steps that any of `sources` supports.

    A source contributes its lowest score to a step that it does not support. Without sources, all
    `steps` count as supported.
    """
    scores = np.zeros((len(edges_s) - 1, len(steps)))
    for source in sources:
        source_scores = source.integrate(edges_s)
        for column, step in enumerate(steps):
            is_supported = step in source.steps
            scores[:, column] += (
                source_scores[:, source.steps.index(step)]
                if is_supported
                else source_scores.min(axis=1)
            )
    assessed_steps = {step for source in sources for step in source.steps} or set(steps)
    return scores, assessed_steps
