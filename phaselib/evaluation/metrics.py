"""Metrics that compare a timeline with the ground truth."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from phaselib.timeline import IDLE, Segment, Timeline

_BASELINE_BIN_COUNT = 100


def compute_accuracy(timeline: Timeline, truth: Timeline) -> float:
    """Return the fraction of the seconds of `truth` at which `timeline` has the right step."""
    seconds = np.arange(truth.duration_s)
    return float((timeline.get_steps_at(seconds) == truth.get_steps_at(seconds)).mean())


def compute_edit_score(timeline: Timeline, truth: Timeline) -> float:
    """Return 1 minus the edit distance between the step sequences, over the longer length."""
    predicted_steps, true_steps = (
        [occurrence.step for occurrence in source.list_occurrences()]
        for source in (timeline, truth)
    )
    distances = list(range(len(true_steps) + 1))
    for row, step in enumerate(predicted_steps, 1):
        previous_row, distances = distances, [row]
        for column, other_step in enumerate(true_steps):
            distances.append(
                min(
                    distances[-1] + 1,
                    previous_row[column + 1] + 1,
                    previous_row[column] + (step != other_step),
                )
            )
    return 1 - distances[-1] / max(len(predicted_steps), len(true_steps), 1)


def compute_duration_errors_s(timeline: Timeline, truth: Timeline) -> dict[str, float]:
    """Return predicted minus true duration for each step, within the span of `truth`."""
    errors_s: dict[str, float] = {}
    for sign, source in ((1, timeline), (-1, truth)):
        for segment in source.segments:
            inside_s = min(segment.end_s, truth.duration_s) - segment.start_s
            if segment.step != IDLE and inside_s > 0:
                errors_s[segment.step] = errors_s.get(segment.step, 0) + sign * inside_s
    return errors_s


def _find_modal_steps(others: Sequence[Timeline]) -> list[str]:
    """Return the most common step of `others` at each hundredth of the duration."""
    fractions = (np.arange(_BASELINE_BIN_COUNT) + 0.5) / _BASELINE_BIN_COUNT
    steps = np.array(
        [other_step.get_steps_at(fractions * other_step.duration_s) for other_step in others]
    )
    return [Counter(column.tolist()).most_common(1)[0][0] for column in steps.T]


def predict_time_baseline(truth: Timeline, others: Sequence[Timeline]) -> Timeline:
    """Return the baseline that ignores the video and uses only the elapsed fraction."""
    edges_s = np.linspace(0, truth.duration_s, _BASELINE_BIN_COUNT + 1).tolist()
    segments = map(Segment, edges_s[:-1], edges_s[1:], _find_modal_steps(others), strict=True)
    return Timeline.from_spans(truth.procedure, segments, truth.marks_idle)
