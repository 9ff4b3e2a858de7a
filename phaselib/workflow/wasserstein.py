"""The Wasserstein distance between two workflows, step by step."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from phaselib.procedures import Procedure
from phaselib.serialization import stored_keys
from phaselib.timeline import Floats
from phaselib.workflow.cohort import Cohort


@stored_keys("step distance weight remark")
@dataclass(frozen=True)
class StepDistance:
    step: str
    distance: float | None
    """From 0 to 1, between the two sides' next-step distributions. None if one has none."""
    weight: float
    """Its weight in the average: the larger of the sides' fractions of cases with the step."""
    remark: Literal["missing", "extra", "not assessed"] | None = None
    """`missing` if only the reference has the step, and `extra` if only the subject."""


def compute_step_costs(procedure: Procedure) -> Floats:
    """Return the normalized distance in canonical order between states, with `END` last.

    An optional step is outside that order, and so has the maximum distance from every other.
    """
    is_optional = np.array([*(step.optional for step in procedure.steps), False])
    positions = np.cumsum(~is_optional)
    distances = abs(positions[:, None] - positions) / max(int(positions[-1]) - 1, 1)
    return np.where(is_optional[:, None] | is_optional, 1 - np.eye(len(positions)), distances)


def compute_step_distances(subject: Cohort, reference: Cohort) -> list[StepDistance]:
    """Return a row for each step that either side has."""
    import ot  # slow to import

    costs, distances = compute_step_costs(subject.procedure), []
    for index, step in enumerate(subject.states[:-1]):
        subject_fraction, reference_fraction = fractions = (
            subject.get_performed_fraction(step),
            reference.get_performed_fraction(step),
        )
        rows = subject.transitions[index], reference.transitions[index]
        if not (weight := max(fraction or 0 for fraction in fractions)):
            continue
        if subject_fraction == 0 or reference_fraction == 0:
            distances.append(
                StepDistance(step, 1, weight, "extra" if subject_fraction else "missing")
            )
        elif all(row.any() for row in rows):
            distances.append(StepDistance(step, round(float(ot.emd2(*rows, costs)), 12), weight))
        else:
            distances.append(StepDistance(step, None, 0, "not assessed"))
    return distances


def compute_average(distances: list[StepDistance]) -> float | None:
    total_weight = sum(distance.weight for distance in distances)
    total = sum(distance.weight * (distance.distance or 0) for distance in distances)
    return total / total_weight if total_weight else None
