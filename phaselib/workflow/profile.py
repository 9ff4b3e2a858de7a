"""What one case contributes to a comparison: durations, transitions and deviations."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from phaselib.procedures import Procedure
from phaselib.timeline import Occurrence, Timeline
from phaselib.workflow.deviations import Deviation, find_deviations

# Keys beside step ids, which cannot contain a space.
END = "the end"
IDLE_TIME = "idle time"
OPERATING_TIME = "operating time"


@dataclass(frozen=True, eq=False)
class Profile:
    timeline: Timeline
    procedure: Procedure
    performed_steps: frozenset[str] | None = None
    """The steps that the subject performed. None for all."""

    @cached_property
    def occurrences(self) -> tuple[Occurrence, ...]:
        return self.timeline.list_occurrences()

    @cached_property
    def present_steps(self) -> frozenset[str]:
        return self.assessed & {occurrence.step for occurrence in self.occurrences}

    @cached_property
    def assessed(self) -> frozenset[str]:
        """The steps for which the timeline shows whether they were done."""
        required_ids = [step.id for step in self.procedure.steps if not step.optional]
        performed_ids = [occurrence.step for occurrence in self.occurrences]
        recorded = {step.id for step in self.procedure.steps}
        for index in (0, -1):
            if self.occurrences and self.occurrences[index].cut_off:
                ends = [
                    step
                    for step in (performed_ids[::-1] if index else performed_ids)
                    if step in required_ids
                ]
                position = required_ids.index(ends[0]) if ends else len(required_ids) * (not index)
                recorded &= {*(required_ids[:position] if index else required_ids[position:])}
        assessable_ids = (recorded | {*performed_ids}) - {*self.timeline.not_assessed}
        return frozenset(
            assessable_ids
            if self.performed_steps is None
            else assessable_ids & self.performed_steps
        )

    def get_durations_s(self, with_pauses: bool) -> dict[str, float]:
        """Return the duration of each performed step that is not cut off.

        `OPERATING_TIME` is included if that holds for all steps. With `with_pauses`, a step lasts
        until the next starts, to match labels without idle time.
        """
        return self._with_pauses if with_pauses and self.timeline.marks_idle else self._as_marked

    @cached_property
    def transitions(self) -> tuple[tuple[str, str, float], ...]:
        """Each transition from a performed step to another step or to `END`, with its time."""
        states = [(occurrence.step, occurrence.start_s) for occurrence in self.occurrences]
        if states and not self.occurrences[-1].cut_off:
            states.append((END, self.occurrences[-1].end_s))
        return tuple((a, b, at_s) for (a, _), (b, at_s) in pairwise(states) if a in self.assessed)

    @cached_property
    def deviations(self) -> tuple[Deviation, ...]:
        all_deviations = find_deviations(self.occurrences, self.procedure)
        return tuple(deviation for deviation in all_deviations if deviation.step in self.assessed)

    @cached_property
    def _as_marked(self) -> dict[str, float]:
        durations_s = self._sum_durations_s(
            [occurrence.active_s for occurrence in self.occurrences]
        )
        if OPERATING_TIME in durations_s and self.timeline.marks_idle:
            durations_s[IDLE_TIME] = max(
                durations_s[OPERATING_TIME]
                - sum(occurrence.active_s for occurrence in self.occurrences),
                0,
            )
        return durations_s

    @cached_property
    def _with_pauses(self) -> dict[str, float]:
        edges_s = [occurrence.start_s for occurrence in self.occurrences]
        edges_s += [occurrence.end_s for occurrence in self.occurrences[-1:]]
        return self._sum_durations_s([end_s - start_s for start_s, end_s in pairwise(edges_s)])

    def _sum_durations_s(self, lengths_s: list[float]) -> dict[str, float]:
        complete_steps = self.present_steps - {
            occurrence.step for occurrence in self.occurrences if occurrence.cut_off
        }
        durations_s: dict[str, float] = {}
        for occurrence, length_s in zip(self.occurrences, lengths_s, strict=True):
            if occurrence.step in complete_steps:
                durations_s[occurrence.step] = durations_s.get(occurrence.step, 0) + length_s
        required_ids = [step.id for step in self.procedure.steps if not step.optional]
        lacks_end = {*required_ids[:1], *required_ids[-1:]} & {*self.timeline.not_assessed}
        if (
            durations_s
            and not lacks_end
            and all(occurrence.step in complete_steps for occurrence in self.occurrences)
        ):
            durations_s[OPERATING_TIME] = self.occurrences[-1].end_s - self.occurrences[0].start_s
        return durations_s
