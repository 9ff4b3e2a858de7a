"""Deviations of a case from the canonical order of its procedure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from phaselib.procedures import Procedure
from phaselib.serialization import stored_keys
from phaselib.timeline import Occurrence


@stored_keys("kind step at_s time after")
@dataclass(frozen=True)
class Deviation:
    kind: Literal["skipped", "repeated", "out of order", "unusually long"]
    step: str
    at_s: float
    """For a skipped step, where it would have come."""
    time: int = 1
    """Which go at the step it is."""
    after: str | None = None
    """The step that came just before."""

    @property
    def key(self) -> str:
        """The same in any case that departs in this way."""
        return f"{self.kind}/{self.step}/{self.time}"


def find_deviations(occurrences: Sequence[Occurrence], procedure: Procedure) -> list[Deviation]:
    """Optional steps have no place in the order, so they depart from nothing."""
    positions = {
        step.id: position for position, step in enumerate(procedure.steps) if not step.optional
    }
    in_order = _find_longest_ordered(occurrences, positions)
    placed = {occurrence.step for occurrence in in_order}
    deviations, occurrence_counts, after = [], Counter[str](), None
    for occurrence in occurrences:
        occurrence_counts[occurrence.step] += 1
        if occurrence.step in positions and occurrence_counts[occurrence.step] > 1:
            deviations.append(
                Deviation(
                    "repeated",
                    occurrence.step,
                    occurrence.start_s,
                    occurrence_counts[occurrence.step],
                    after,
                )
            )
        elif occurrence.step in positions and occurrence.step not in placed:
            deviations.append(
                Deviation("out of order", occurrence.step, occurrence.start_s, after=after)
            )
        after = occurrence.step
    for step in (name for name in positions if occurrences and name not in occurrence_counts):
        later = (
            occurrence.start_s
            for occurrence in in_order
            if positions[occurrence.step] > positions[step]
        )
        deviations.append(Deviation("skipped", step, next(later, occurrences[-1].end_s)))
    return sorted(deviations, key=lambda deviation: deviation.at_s)


def _find_longest_ordered(
    occurrences: Sequence[Occurrence], positions: dict[str, int]
) -> list[Occurrence]:
    """Return the longest ordered subsequence. Of two swapped steps, the early one is dropped."""
    chains_by_end: dict[int, list[Occurrence]] = {}
    for occurrence in (occurrence for occurrence in occurrences if occurrence.step in positions):
        position = positions[occurrence.step]
        earlier = [
            chain
            for end_position, chain in sorted(chains_by_end.items())
            if end_position < position
        ]
        chain = [*max(earlier, key=len, default=[]), occurrence]
        if len(chain) > len(chains_by_end.get(position, ())):
            chains_by_end[position] = chain
    return max((chain for _, chain in sorted(chains_by_end.items())), key=len, default=[])
