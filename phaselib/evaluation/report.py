"""Evaluation results, as serializable values."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean
from typing import Any, Self

from phaselib.errors import PhaselibError
from phaselib.formatting import format_count
from phaselib.serialization import from_json, serialize, stored_keys, to_json
from phaselib.system.files import write_atomically
from phaselib.timeline import Timeline

VALIDATION_FILE = "check.json"
HIGH_CONFIDENCE = 0.9

Curve = list[tuple[float, float]]

_AVERAGED_KEYS = (
    *("accuracy", "macro_f1", "undecoded_accuracy", "second_accuracy", "blind_accuracy"),
    *("segments", "true_segments", "edit_score", "duration_error_s"),
)


@stored_keys(
    "case accuracy macro_f1 undecoded_accuracy refused second_accuracy segments "
    "true_segments edit_score duration_error_s truth timeline",
    baseline_accuracy="blind_accuracy",
    confident_fraction="sure_share",
    confident_accuracy="sure_accuracy",
)
@dataclass(frozen=True)
class CaseScore:
    """Scores over a case's seconds, or its stills if it has no recording.

    None if not applicable.
    """

    case: str
    accuracy: float
    macro_f1: float
    """Over the steps that occur in the truth or in the prediction."""
    undecoded_accuracy: float
    """The accuracy of the per-frame predictions, before decoding."""
    confident_fraction: float
    """The fraction of predictions with a confidence above `HIGH_CONFIDENCE`."""
    confident_accuracy: float | None
    refused: bool
    second_accuracy: float | None = None
    baseline_accuracy: float | None = None
    segments: int | None = None
    true_segments: int | None = None
    edit_score: float | None = None
    duration_error_s: float | None = None
    """The mean absolute error of the steps' total durations."""
    truth: Timeline | None = None
    timeline: Timeline | None = None


@stored_keys(
    "step count sensitivity specificity precision f1 jaccard auc average_precision "
    "duration_error_s roc precision_recall"
)
@dataclass(frozen=True)
class StepScore:
    """One-versus-rest scores of a step, pooled over all cases."""

    step: str
    count: int
    sensitivity: float | None
    specificity: float | None
    precision: float | None
    f1: float | None
    jaccard: float | None
    auc: float | None
    average_precision: float | None
    duration_error_s: float | None
    roc: Curve
    """False positive rate, then sensitivity."""
    precision_recall: Curve
    """Sensitivity, then precision."""


@stored_keys("procedure cases steps micro top_n confusion notes")
@dataclass(frozen=True)
class Report:
    procedure: str
    cases: list[CaseScore]
    steps: list[StepScore]
    micro: StepScore
    """The micro average over all steps."""
    top_n: list[float]
    """The top-1 to top-5 accuracy."""
    confusion: list[list[int]]
    """True steps x predicted steps, both in the order of `steps`."""
    notes: list[str]

    @property
    def worst(self) -> CaseScore:
        return min(self.cases, key=lambda case: case.accuracy)

    def to_dict(self) -> dict[str, Any]:
        return {**serialize(self), "mean": compute_means(self.cases), "worst": self.worst.case}


@stored_keys("report", incumbent_model="rival", incumbent_scores="rival_scores")
@dataclass(frozen=True)
class ValidationResult:
    """A new model's held-out scores, beside those of the model that was then active."""

    report: Report
    incumbent_model: str | None
    incumbent_scores: list[CaseScore]
    """Only for the cases that were held out from the incumbent too."""

    @property
    def is_better(self) -> bool:
        """Whether it scores at least as well as the incumbent. True without incumbent scores."""
        accuracies = {score.case: score.accuracy for score in self.report.cases}
        return sum(accuracies[score.case] - score.accuracy for score in self.incumbent_scores) >= 0

    def summarize(self) -> str:
        cases, incumbent_cases = self.report.cases, {score.case for score in self.incumbent_scores}
        sentence = (
            f"It got {_format_accuracy(cases)} of the time right in {_format_case_count(cases)} "
            "that it had not seen."
        )
        if len(incumbent_cases) == len(cases):
            return (
                f"{sentence} The model then in use got {_format_accuracy(self.incumbent_scores)}."
            )
        if shared_scores := [score for score in cases if score.case in incumbent_cases]:
            return (
                f"{sentence} In the {_format_case_count(shared_scores)} that the model then in use "
                "had not seen either, "
                f"it got {_format_accuracy(shared_scores)} against "
                f"{_format_accuracy(self.incumbent_scores)}."
            )
        return sentence + " The model then in use had seen them all." * bool(self.incumbent_model)

    def redact(self, case_ids: Collection[str]) -> Self:
        """Return a copy with every score, but only the timelines of `case_ids`."""

        def redact_scores(scores: list[CaseScore]) -> list[CaseScore]:
            return [
                score if score.case in case_ids else replace(score, truth=None, timeline=None)
                for score in scores
            ]

        report = replace(self.report, cases=redact_scores(self.report.cases))
        return replace(self, report=report, incumbent_scores=redact_scores(self.incumbent_scores))

    def write(self, path: Path) -> None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(to_json(self), "utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return from_json(cls, path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise PhaselibError(f"{path} is damaged. Delete it. Its model still works.") from error


def _format_accuracy(cases: Sequence[CaseScore]) -> str:
    return f"{mean(score.accuracy for score in cases):.1%}"


def _format_case_count(cases: Sequence[CaseScore]) -> str:
    return format_count(len(cases), "case")


def compute_means(cases: Sequence[CaseScore]) -> dict[str, float | None]:
    """Return the mean of each score. Each case counts once, whatever its duration."""
    rows = [serialize(replace(case, truth=None, timeline=None)) for case in cases]
    columns = {key: [row[key] for row in rows if row[key] is not None] for key in _AVERAGED_KEYS}
    return {key: mean(values) if values else None for key, values in columns.items()}
