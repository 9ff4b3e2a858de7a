"""The status of an operation in progress, for the Live page."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from phaselib.timeline import IDLE, Timeline, format_duration
from phaselib.workflow.cohort import MIN_REFERENCE_SIZE, Cohort
from phaselib.workflow.comparison import RARE_PROBABILITY
from phaselib.workflow.deviations import find_deviations
from phaselib.workflow.profile import END

# An occurrence implies a skipped step only after this fraction of its median duration.
_MIN_DURATION_FRACTION = 0.1
_LONG_QUANTILE = 0.95


@dataclass(frozen=True)
class LiveStatus:
    step: str
    in_step_s: float
    """The total of all occurrences of `step` so far."""
    reference_s: float | None
    next_steps: list[tuple[str, float]]
    """Likely next steps, or `END`, each with its probability in the reference."""
    notices: list[str]


def compute_live_status(
    timeline: Timeline, reference: Cohort, untrained_steps: Collection[str] = ()
) -> LiveStatus:
    """Return the status. `untrained_steps` are never reported as skipped."""
    current_segment, occurrences = timeline.segments[-1], timeline.list_occurrences()
    with_pauses = timeline.marks_idle and reference.as_marked is None
    comparable_timeline = timeline.remove_idle() if with_pauses else timeline
    in_step_s = sum(
        occurrence.active_s
        for occurrence in comparable_timeline.list_occurrences()
        if occurrence.step == current_segment.step
    )
    reference_duration = reference.get_durations(not timeline.marks_idle).get(current_segment.step)
    row = reference.transition_counts.get(occurrences[-1].step, {}) if occurrences else {}
    probabilities = (
        (step, reference.get_transition_probability(occurrences[-1].step, step)) for step in row
    )
    likely_steps = sorted(
        (probability for probability in probabilities if probability[1] >= RARE_PROBABILITY),
        key=lambda pair: -pair[1],
    )
    notices = list(_find_skipped_steps(timeline, reference, untrained_steps))
    # Another hospital's times give no advice.
    is_critical = reference.procedure.get_step(current_segment.step).safety_critical
    if (
        reference_duration
        and reference_duration.n >= MIN_REFERENCE_SIZE
        and not (reference.credit or is_critical)
    ):
        longest_s = reference_duration.get_range(_LONG_QUANTILE, 1)[0]
        if in_step_s > longest_s:
            name = reference.procedure.get_step(current_segment.step).name
            notices.append(
                f"{name} is taking longer than 19 in 20 usually do ({format_duration(longest_s)})."
            )
    return LiveStatus(
        current_segment.step,
        current_segment.duration_s if current_segment.step == IDLE else in_step_s,
        reference_duration.median if reference_duration else None,
        [pair for pair in likely_steps if pair[0] == END or pair[0] not in untrained_steps][:3],
        notices,
    )


def _find_skipped_steps(
    timeline: Timeline, reference: Cohort, untrained_steps: Collection[str]
) -> Iterator[str]:
    """Yield a notice for each step that was passed over and that most cases include."""
    occurrences, durations = (
        timeline.list_occurrences(),
        reference.get_durations(not timeline.marks_idle),
    )
    stable_occurrences = [
        occurrence
        for occurrence in occurrences
        if occurrence.step not in durations
        or occurrence.active_s > _MIN_DURATION_FRACTION * durations[occurrence.step].median
    ]
    for deviation in find_deviations(stable_occurrences, reference.procedure):
        is_passed = stable_occurrences[0].start_s < deviation.at_s < stable_occurrences[-1].end_s
        is_expected = (
            fraction := reference.get_performed_fraction(deviation.step)
        ) is None or fraction > 0.5
        is_missing = deviation.step not in {
            *untrained_steps,
            *(occurrence.step for occurrence in occurrences),
        }
        if deviation.kind == "skipped" and is_passed and is_expected and is_missing:
            yield f"{reference.procedure.get_step(deviation.step).name} has not been seen."
