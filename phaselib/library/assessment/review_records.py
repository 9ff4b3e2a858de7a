"""The figures of a committee review. A signed review stores them as JSON."""

import datetime
from dataclasses import dataclass
from typing import Literal

from phaselib.serialization import stored_keys
from phaselib.workflow.periods import Period


@stored_keys("count value")
@dataclass(frozen=True)
class Estimate:
    count: int = 0
    """The number of cases or ratings that `value` rests on."""
    value: float | None = None


@stored_keys("name kind previous current scale")
@dataclass(frozen=True)
class Measure:
    name: str
    kind: Literal["mean", "rate"]
    """For a rate, an estimate's `value` is the number of events."""
    previous: Estimate
    current: Estimate
    scale: str = ""


@stored_keys("name color previous_autonomy autonomy previous_s current_s reference_s")
@dataclass(frozen=True)
class StepFigures:
    name: str
    color: str
    previous_autonomy: Estimate
    autonomy: Estimate
    previous_s: Estimate
    current_s: Estimate
    reference_s: Estimate


@stored_keys(
    "name previous_case_count case_count total_case_count min_case_count undated_case_count "
    "measures reference_label steps"
)
@dataclass(frozen=True)
class ProcedureFigures:
    name: str
    previous_case_count: int
    case_count: int
    total_case_count: int
    """All dated cases up to the end of the period."""
    min_case_count: int
    undated_case_count: int
    measures: tuple[Measure, ...]
    reference_label: str
    steps: tuple[StepFigures, ...]


@stored_keys("id text set_on is_met")
@dataclass(frozen=True)
class Goal:
    id: int
    text: str
    set_on: datetime.date
    is_met: bool


@stored_keys("text signed_by signed_on")
@dataclass(frozen=True)
class Decision:
    text: str
    signed_by: str
    signed_on: datetime.date


@stored_keys("person_id name role period procedures goals decisions")
@dataclass(frozen=True)
class TraineeReview:
    """It names no case, so nothing of a deleted case remains in a signed review."""

    person_id: int
    name: str
    role: str
    period: Period
    procedures: tuple[ProcedureFigures, ...]
    goals: tuple[Goal, ...]
    decisions: tuple[Decision, ...] = ()
    """The signed decision, followed by any addenda. Empty until the review is signed."""
