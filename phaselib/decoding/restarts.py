"""Detecting a second operation in one timeline."""

from collections.abc import Sequence

from phaselib.procedures import Procedure
from phaselib.timeline import Occurrence, Timeline

# An operation has at least this fraction of the procedure's required steps.
_MIN_STEP_FRACTION = 0.7


def find_second_operation(timeline: Timeline, procedure: Procedure) -> float | None:
    """Return the time at which the steps start over, or None if they do not.

    Most of the required steps must occur both before and after that time.
    """
    required_steps = [step.id for step in procedure.steps if not step.optional]
    occurrences = [
        occurrence
        for occurrence in timeline.list_occurrences()
        if occurrence.step in required_steps
    ]

    def is_operation(subsequence: Sequence[Occurrence]) -> bool:
        return len({occurrence.step for occurrence in subsequence}) >= _MIN_STEP_FRACTION * len(
            required_steps
        )

    def count_steps_back(index: int) -> int:
        return required_steps.index(occurrences[index - 1].step) - required_steps.index(
            occurrences[index].step
        )

    indices = [
        index
        for index in range(1, len(occurrences))
        if count_steps_back(index) >= len(required_steps) / 2
        and is_operation(occurrences[:index])
        and is_operation(occurrences[index:])
    ]
    return occurrences[max(indices, key=count_steps_back)].start_s if indices else None
