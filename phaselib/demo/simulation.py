"""Timelines sampled from a cohort's statistics."""

import numpy as np

from phaselib.timeline import IDLE, Segment, Timeline
from phaselib.workflow.cohort import Cohort
from phaselib.workflow.profile import END, IDLE_TIME

_MAX_STEPS = 14
_MIN_DURATION_S = 4
_OPTIONAL_S = 25


def simulate(
    cohort: Cohort,
    duration_factors: dict[str, float],
    rng: np.random.Generator,
    extra_step: str | None = None,
) -> Timeline:
    """Return a timeline with durations scaled by `duration_factors` and `extra_step` third."""
    procedure, times = cohort.procedure, cohort.get_durations(with_pauses=False)
    order = _sample_order(cohort, rng)
    order[2:2] = [extra_step] if extra_step else []

    def draw_duration_s(key: str) -> float:
        if key not in times:
            return _OPTIONAL_S * rng.uniform(0.6, 1.6)
        return times[key].get_range(rng.uniform(0.02, 0.98), 1)[0] * duration_factors.get(key, 1)

    totals_s = {step: draw_duration_s(step) for step in dict.fromkeys(order)}
    pause_s = draw_duration_s(IDLE_TIME) / len(order) if procedure.marks_idle else 0
    segments, end_s = [], 0.0
    for step in order:
        start_s = end_s + (max(round(pause_s * rng.uniform(0.5, 1.5)), 2) if pause_s else 0)
        end_s = start_s + max(round(totals_s[step] / order.count(step)), _MIN_DURATION_S)
        segments.append(Segment(start_s, end_s, step))
    segments += [Segment(end_s, end_s + _MIN_DURATION_S, IDLE)] * procedure.marks_idle
    return Timeline.from_spans(procedure.id, segments, procedure.marks_idle)


def _sample_order(cohort: Cohort, rng: np.random.Generator) -> list[str]:
    """Return a random walk over the transitions. An implausible walk is sampled again."""
    required_ids = [step.id for step in cohort.procedure.steps if not step.optional]
    fixed_count = len(required_ids) - 3 + cohort.procedure.marks_idle
    while True:
        order = [cohort.states[0]]
        while order[-1] != END and len(order) <= _MAX_STEPS:
            probabilities = cohort.transitions[cohort.states.index(order[-1])]
            order.append(cohort.states[rng.choice(len(probabilities), p=probabilities)])
        has_ended, distinct_steps = order.pop() == END, list(dict.fromkeys(order))
        repeated_count = sum(order.count(step) > 1 for step in distinct_steps)
        is_complete = len(distinct_steps) >= len(required_ids) - (not cohort.procedure.marks_idle)
        if (
            has_ended
            and is_complete
            and distinct_steps[:fixed_count] == required_ids[:fixed_count]
            and repeated_count <= 2
        ):
            return order
