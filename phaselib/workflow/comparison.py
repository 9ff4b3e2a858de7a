"""One or several cases against a reference: durations, transitions and deviations."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from statistics import median

from phaselib.errors import PhaselibError
from phaselib.procedures import ProcedureRegistry
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import Timeline
from phaselib.workflow.cohort import (
    Cohort,
    Distribution,
    Times,
    compute_distributions,
    compute_pace,
)
from phaselib.workflow.deviations import Deviation
from phaselib.workflow.profile import IDLE_TIME, Profile
from phaselib.workflow.wasserstein import StepDistance, compute_average, compute_step_distances

RARE_PROBABILITY = 0.1
"""A transition is unusual if its probability in the reference is below this."""

_MIN_SLOW_PERCENTILE = 0.75
_FALSE_ALARM_RATE = 0.1
"""The fraction of ordinary cases in which any step at all is flagged as slow."""
_MAX_TO_WORK_ON = 3


@dataclass(frozen=True)
class DurationComparison:
    key: str
    subject: Distribution
    reference: Distribution | None

    @property
    def ratio(self) -> float | None:
        return (
            self.subject.median / self.reference.median
            if self.reference and self.reference.median
            else None
        )

    @property
    def slower_than(self) -> float | None:
        """The fraction of the reference's cases that were faster than the subject's median."""
        return (
            self.reference.compute_percentile_rank(self.subject.median) if self.reference else None
        )


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`: the subject's `profiles` against a `reference` cohort."""

    profiles: Sequence[Profile]
    reference: Cohort

    @cached_property
    def subject(self) -> Cohort:
        return Cohort.from_profiles(self.reference.procedure, self.profiles)

    @cached_property
    def with_pauses(self) -> bool:
        """Whether each step includes the idle time after it, as when either side marks none."""
        reference_marks_idle = self.reference.as_marked is not None or not self.reference.n
        return not (
            reference_marks_idle and all(profile.timeline.marks_idle for profile in self.profiles)
        )

    @property
    def reference_durations(self) -> Times:
        return self.reference.get_durations(self.with_pauses)

    @cached_property
    def timings(self) -> dict[str, DurationComparison]:
        subject_durations = compute_distributions(
            [profile.get_durations_s(self.with_pauses) for profile in self.profiles]
        )
        return {
            key: DurationComparison(key, distribution, self.reference_durations.get(key))
            for key, distribution in subject_durations.items()
        }

    def compute_pace(self, profile: Profile) -> float | None:
        return compute_pace(
            profile.procedure, profile.get_durations_s(self.with_pauses), self.reference_durations
        )

    @cached_property
    def pace(self) -> float | None:
        """The ratio of the subject's step durations to the reference's.

        None without a shared step.
        """
        paces = [pace for profile in self.profiles if (pace := self.compute_pace(profile))]
        return median(paces) if paces else None

    @cached_property
    def distances(self) -> list[StepDistance]:
        return compute_step_distances(self.subject, self.reference) if self.reference.n else []

    @property
    def wasserstein(self) -> float | None:
        """From 0, for equal workflows, to 1. None if no step can be compared."""
        return compute_average(self.distances)

    @property
    def rare_transitions(self) -> list[tuple[str, str]]:
        return [
            (before, after)
            for before, row in self.subject.transition_counts.items()
            for after in row
            if before in self.reference.transition_counts
            and self.reference.get_transition_probability(before, after) < RARE_PROBABILITY
        ]

    def is_slow(self, timing: DurationComparison) -> bool:
        """Return whether `timing` is unusually long, corrected for the number of steps tested.

        Always false against another hospital's cohort.
        """
        if self.reference.credit or not timing.reference:
            return False
        keys = [*(step.id for step in self.reference.procedure.steps), IDLE_TIME]
        significance = _FALSE_ALARM_RATE / max(
            sum(key in self.reference_durations for key in keys), 1
        )
        is_above_max = (timing.slower_than or 0) >= _MIN_SLOW_PERCENTILE
        return is_above_max and timing.reference.is_exceeded_by(timing.subject, significance)

    def list_improvement_targets(
        self, steps: Collection[str] | None = None
    ) -> list[DurationComparison]:
        """Return the slow steps that lose most time, without optional or safety-critical ones."""
        eligible_ids = [
            step.id
            for step in self.subject.procedure.steps
            if not (step.optional or step.safety_critical)
        ]
        keys = (
            [*eligible_ids, IDLE_TIME] if steps is None else [k for k in eligible_ids if k in steps]
        )
        excess_s = {
            timing: timing.subject.median - timing.reference.median
            for timing in map(self.timings.get, keys)
            if timing and timing.reference and self.is_slow(timing)
        }
        return sorted(excess_s, key=lambda timing: -excess_s[timing])[:_MAX_TO_WORK_ON]

    def is_common_in_reference(self, deviation: Deviation) -> bool:
        """Return whether most of the reference's cases have `deviation` too."""
        habit_count = self.reference.deviation_counts.get(deviation.key, 0)
        return 2 * habit_count > self.reference.assessed_counts.get(deviation.step, 0)

    def list_deviations(self, profile: Profile) -> list[Deviation]:
        """Return the deviations of `profile`, except those that most of the reference has."""
        deviations = [
            deviation
            for deviation in profile.deviations
            if not self.is_common_in_reference(deviation)
        ]
        for step, duration_s in profile.get_durations_s(self.with_pauses).items():
            occurrences = [
                occurrence for occurrence in profile.occurrences if occurrence.step == step
            ]
            if occurrences and self.is_slow(
                DurationComparison(
                    step, Distribution.from_values([duration_s]), self.reference_durations.get(step)
                )
            ):
                longest = max(occurrences, key=lambda occurrence: occurrence.active_s)
                deviations.append(Deviation("unusually long", step, longest.start_s))
        return sorted(deviations, key=lambda deviation: deviation.at_s)


def compare(
    timeline: Timeline,
    reference_timelines: Iterable[Timeline] | Mapping[str, Timeline] | Timeline,
    *,
    library: str | PathLike[str] | None = None,
) -> Comparison:
    """Return the comparison of `timeline` with `reference_timelines`.

    Args:
        timeline: The case to compare.
        reference_timelines: Exactly the cases to compare with, so omit `timeline` itself.
        library: The directory of the library that defines custom procedures. The default is
            `PHASELIB_LIBRARY`, or else the default library.

    Raises:
        PhaselibError: There is no reference timeline, or one is of another procedure.
    """
    timeline_inputs = reference_timelines
    if isinstance(timeline_inputs, Timeline):
        timeline_inputs = [timeline_inputs]
    others = list(
        timeline_inputs.values() if isinstance(timeline_inputs, Mapping) else timeline_inputs
    )
    if not others:
        raise PhaselibError("A comparison needs at least one reference timeline.")
    if other_procedures := {timeline.procedure for timeline in others} - {timeline.procedure}:
        raise PhaselibError(
            f"{timeline.procedure} cannot be compared with {min(other_procedures)}."
        )
    procedure = ProcedureRegistry(resolve_library_directory(library)).load(timeline.procedure)
    subject_profiles, reference_profiles = (
        [Profile(timeline, procedure) for timeline in timelines]
        for timelines in ([timeline], others)
    )
    return Comparison(subject_profiles, Cohort.from_profiles(procedure, reference_profiles))
