"""From a model's predictions to a report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import mean

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from phaselib.evaluation.metrics import (
    compute_accuracy,
    compute_duration_errors_s,
    compute_edit_score,
)
from phaselib.evaluation.report import HIGH_CONFIDENCE, CaseScore, Curve, Report, StepScore
from phaselib.procedures import Procedure
from phaselib.timeline import IDLE, Floats, Timeline

_NO_PREDICTION = ""
_MAX_TOP_N = 5
_CURVE_POINTS = 80


@dataclass(frozen=True, eq=False)
class CasePredictions:
    """A model's predictions for one case: a row for each second, or for each still."""

    case: str
    true: NDArray[np.str_]
    predicted: NDArray[np.str_]
    """Empty strings if the recording was refused."""
    undecoded: NDArray[np.str_]
    steps: tuple[str, ...]
    probabilities: Floats
    """A column for each of `steps`."""
    confidence: Floats
    truth: Timeline | None = None
    timeline: Timeline | None = None
    baseline: Timeline | None = None
    note: str = ""

    def select_probabilities(self, steps: Iterable[str]) -> Floats:
        padded = np.pad(self.probabilities, ((0, 0), (0, 1)))
        return padded[:, [self.steps.index(step) if step in self.steps else -1 for step in steps]]


def wrap_timeline(
    case: str, truth: Timeline, timeline: Timeline | None, times_s: Floats
) -> CasePredictions:
    """Return the predictions of `timeline` at `times_s`. None stands for a refusal."""
    predicted = (
        timeline.get_steps_at(times_s) if timeline else np.full(len(times_s), _NO_PREDICTION)
    )
    true, zeros = truth.get_steps_at(times_s), np.zeros((len(times_s), 1))
    return CasePredictions(
        case, true, predicted, predicted, (IDLE,), zeros, zeros[:, 0], truth, timeline
    )


def score_case(predictions: CasePredictions) -> CaseScore:
    true, predicted, truth, timeline = (
        predictions.true,
        predictions.predicted,
        predictions.truth,
        predictions.timeline,
    )
    is_correct = true == predicted
    is_confident = predictions.confidence > HIGH_CONFIDENCE
    score = CaseScore(
        predictions.case,
        accuracy=float(is_correct.mean()),
        macro_f1=float(metrics.f1_score(true, predicted, average="macro", zero_division=0)),
        undecoded_accuracy=float((true == predictions.undecoded).mean()),
        confident_fraction=float(is_confident.mean()),
        confident_accuracy=float(is_correct[is_confident].mean()) if is_confident.any() else None,
        refused=bool((predicted == _NO_PREDICTION).all()),
        truth=truth,
        timeline=timeline,
    )
    if truth is None:
        return score
    errors_s = compute_duration_errors_s(timeline, truth).values() if timeline else ()
    return replace(
        score,
        second_accuracy=compute_accuracy(timeline, truth) if timeline else 0.0,
        baseline_accuracy=compute_accuracy(predictions.baseline, truth)
        if predictions.baseline
        else None,
        segments=len(timeline.segments) if timeline else 0,
        true_segments=len(truth.segments),
        edit_score=compute_edit_score(timeline, truth) if timeline else 0.0,
        duration_error_s=_compute_mean_magnitude(errors_s),
    )


def make_report(procedure: Procedure, cases: Sequence[CasePredictions]) -> Report:
    true = np.concatenate([predictions.true for predictions in cases])
    predicted = np.concatenate([predictions.predicted for predictions in cases])
    present_steps = {*true.tolist(), *predicted.tolist()}
    steps = [step for step in dict.fromkeys((*procedure.step_ids, IDLE)) if step in present_steps]
    all_steps = list(
        dict.fromkeys([*steps, *(step for predictions in cases for step in predictions.steps)])
    )
    probabilities = np.concatenate(
        [predictions.select_probabilities(all_steps) for predictions in cases]
    )
    is_true, is_predicted = (labels[:, None] == np.array(steps) for labels in (true, predicted))
    step_probabilities = probabilities[:, : len(steps)]
    true_probabilities = step_probabilities[is_true]
    # A tie counts against the model, so that a refusal gets no credit.
    ranks = np.where(
        true_probabilities > 0, (probabilities >= true_probabilities[:, None]).sum(axis=1), np.inf
    )
    errors_s = [
        compute_duration_errors_s(case.timeline, case.truth)
        for case in cases
        if case.timeline and case.truth
    ]
    return Report(
        procedure.id,
        [score_case(predictions) for predictions in cases],
        [
            _score_step(
                step,
                is_true[:, index],
                is_predicted[:, index],
                step_probabilities[:, index],
                [error_s[step] for error_s in errors_s if step in error_s],
            )
            for index, step in enumerate(steps)
        ],
        _score_step(
            "micro",
            is_true.ravel(),
            is_predicted.ravel(),
            step_probabilities.ravel(),
            [error_s for case_errors_s in errors_s for error_s in case_errors_s.values()],
        ),
        [float((ranks <= n).mean()) for n in range(1, min(_MAX_TOP_N, len(all_steps)) + 1)],
        (is_true.T.astype(int) @ is_predicted).tolist(),
        list(dict.fromkeys(predictions.note for predictions in cases if predictions.note)),
    )


def _score_step(
    step: str,
    true: NDArray[np.bool_],
    predicted: NDArray[np.bool_],
    probabilities: Floats,
    errors_s: Sequence[float],
) -> StepScore:
    true_positive_count, union_count = (true & predicted).sum(), (true | predicted).sum()
    has_both_classes = bool(true.any() and not true.all())
    precision, recall = (
        metrics.precision_recall_curve(true, probabilities)[:2] if has_both_classes else ((), ())
    )
    return StepScore(
        step,
        count=int(true.sum()),
        sensitivity=_divide(true_positive_count, true.sum()),
        specificity=_divide(len(true) - union_count, (~true).sum()),
        precision=_divide(true_positive_count, predicted.sum()),
        f1=_divide(2 * true_positive_count, true.sum() + predicted.sum()),
        jaccard=_divide(true_positive_count, union_count),
        auc=float(metrics.roc_auc_score(true, probabilities)) if has_both_classes else None,
        average_precision=float(metrics.average_precision_score(true, probabilities))
        if has_both_classes
        else None,
        duration_error_s=_compute_mean_magnitude(errors_s),
        roc=_downsample_curve(*metrics.roc_curve(true, probabilities)[:2])
        if has_both_classes
        else [],
        precision_recall=_downsample_curve(recall, precision) if has_both_classes else [],
    )


def _divide(numerator: np.integer, denominator: np.integer) -> float | None:
    return float(numerator / denominator) if denominator else None


def _compute_mean_magnitude(values: Iterable[float]) -> float | None:
    magnitudes = [abs(value) for value in values]
    return mean(magnitudes) if magnitudes else None


def _downsample_curve(x: Sequence[float], y: Sequence[float]) -> Curve:
    """Return points that are evenly spaced along the curve."""
    arc_lengths = np.cumsum(np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0])))
    indices = np.searchsorted(arc_lengths, np.linspace(0, arc_lengths[-1], _CURVE_POINTS)).clip(
        0, len(x) - 1
    )
    return [(round(float(x[index]), 4), round(float(y[index]), 4)) for index in np.unique(indices)]
