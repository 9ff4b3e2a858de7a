"""The step durations of one case."""

from dataclasses import dataclass

from phaselib.procedures import Procedure, Step
from phaselib.timeline import IDLE, Occurrence, Span, Timeline
from phaselib.workflow.profile import Profile


@dataclass(frozen=True)
class StepDuration:
    step: Step
    occurrences: tuple[Occurrence, ...]
    """Sorted by time. `shortest`, `mean_s` and `longest` need at least one."""
    fraction: float
    """The step's fraction of the trimmed recording, without non-surgical time."""
    assessed: bool
    """False if the timeline's source cannot label this step, or it is outside the recording."""

    @property
    def total_s(self) -> float:
        return sum(occurrence.active_s for occurrence in self.occurrences)

    @property
    def mean_s(self) -> float:
        return self.total_s / len(self.occurrences)

    @property
    def shortest(self) -> Occurrence:
        return min(self.occurrences, key=lambda occurrence: occurrence.active_s)

    @property
    def longest(self) -> Occurrence:
        return max(self.occurrences, key=lambda occurrence: occurrence.active_s)

    @property
    def cut_off(self) -> bool:
        return any(occurrence.cut_off for occurrence in self.occurrences)


def compute_step_durations(timeline: Timeline, procedure: Procedure) -> dict[str, StepDuration]:
    """Return the duration of every step of `procedure`, in canonical order."""
    occurrences = timeline.list_occurrences()
    durations, total_s = {}, timeline.trimmed_duration_s - compute_non_surgical_s(timeline)
    assessed = Profile(timeline, procedure).assessed
    for step in procedure.steps:
        step_occurrences = tuple(
            occurrence for occurrence in occurrences if occurrence.step == step.id
        )
        fraction = (
            sum(occurrence.active_s for occurrence in step_occurrences) / total_s
            if step_occurrences
            else 0
        )
        durations[step.id] = StepDuration(step, step_occurrences, fraction, step.id in assessed)
    return durations


def compute_idle_s(timeline: Timeline) -> float:
    idle = (segment.duration_s for segment in timeline.segments if segment.step == IDLE)
    return sum(idle) - timeline.trimmed_s - compute_non_surgical_s(timeline)


def compute_non_surgical_s(timeline: Timeline) -> float:
    """Return the idle time inside the trim in which the operating field is not in view."""
    trim = Span(timeline.trimmed_s, timeline.duration_s)
    return sum(
        overlap.duration_s
        for segment in timeline.segments
        if segment.step == IDLE
        for subspan in segment.intersect(trim)
        for span in timeline.out_of_view
        for overlap in span.intersect(subspan)
    )
