import json

import numpy as np
import pytest
from hypothesis import given
from sklearn import metrics

from phaselib.evaluation import plots, tables
from phaselib.evaluation.metrics import (
    compute_accuracy,
    compute_duration_errors_s,
    compute_edit_score,
    predict_time_baseline,
)
from phaselib.evaluation.report import Report
from phaselib.evaluation.scoring import CasePredictions, make_report, wrap_timeline
from phaselib.serialization import from_json, serialize
from tests.strategies import timelines
from tests.synthetic import (
    CALOT,
    CHOLECYSTECTOMY,
    CLIP,
    GALLBLADDER_DISSECTION,
    PREP,
    RETRACTION,
    STEPS,
    make_timeline,
)


def make_predictions(timeline, truth, name="a"):
    """The model is 95% sure, and its second choice is the true step."""
    seconds = np.arange(truth.duration_s)
    true, predicted = truth.get_steps_at(seconds), timeline.get_steps_at(seconds)
    probabilities = 0.95 * (predicted[:, None] == np.array(STEPS)) + 0.05 * (
        true[:, None] == np.array(STEPS)
    )
    return CasePredictions(
        name,
        true,
        predicted,
        predicted,
        STEPS,
        probabilities,
        probabilities.max(axis=1),
        truth,
        timeline,
    )


def test_make_report_computes_each_metric_for_late_boundary():
    #  truth  |prep  |calot        |
    #  found  |prep    |calot      |
    truth, predicted = (
        make_timeline((PREP, 30), (CALOT, 70)),
        make_timeline((PREP, 40), (CALOT, 60)),
    )
    report = make_report(CHOLECYSTECTOMY, [make_predictions(predicted, truth)])
    [case], (prep, calot) = report.cases, report.steps
    assert (case.accuracy, case.edit_score, case.duration_error_s) == (0.9, 1, 10)
    assert case.macro_f1 == pytest.approx((60 / 70 + 120 / 130) / 2)
    assert (case.confident_fraction, case.confident_accuracy) == (1, 0.9)
    assert (prep.sensitivity, prep.specificity, prep.precision) == (1, 60 / 70, 0.75)
    assert (prep.jaccard, calot.jaccard, calot.f1) == (0.75, 60 / 70, 120 / 130)
    assert (report.top_n[:2], report.confusion) == ([0.9, 1], [[30, 0], [10, 60]])
    assert report.micro.sensitivity == 0.9
    assert prep.roc[0] == (0, 0)
    assert prep.roc[-1] == (1, 1)
    assert compute_duration_errors_s(predicted, truth) == {PREP: 10, CALOT: -10}


def test_edit_score_counts_wrong_steps_regardless_of_duration():
    truth = make_timeline((PREP, 10), (CALOT, 10), (CLIP, 10), (GALLBLADDER_DISSECTION, 10))
    assert (
        compute_edit_score(
            make_timeline((PREP, 1), (CALOT, 1), (GALLBLADDER_DISSECTION, 38)), truth
        )
        == 0.75
    )
    assert (
        compute_edit_score(
            make_timeline((PREP, 9), (CLIP, 9), (CALOT, 9), (GALLBLADDER_DISSECTION, 9)), truth
        )
        == 0.5
    )


@given(timelines(), timelines())
def test_make_report_matches_scikit_learn_and_round_trips_through_json(predicted, truth):
    predictions = make_predictions(predicted, truth)
    report = make_report(CHOLECYSTECTOMY, [predictions])
    pair, steps = (predictions.true, predictions.predicted), [score.step for score in report.steps]
    jaccard = metrics.jaccard_score(*pair, labels=steps, average=None, zero_division=0)
    assert [score.jaccard for score in report.steps] == pytest.approx(jaccard)
    assert np.sum(report.confusion) == truth.duration_s
    assert report.top_n == sorted(report.top_n)
    assert report.top_n[0] == compute_accuracy(predicted, truth)
    stored = from_json(Report, json.dumps(serialize(report), allow_nan=False))
    assert stored.cases == report.cases
    assert tables.build_step_rows(stored, CHOLECYSTECTOMY) == tables.build_step_rows(
        report, CHOLECYSTECTOMY
    )


def test_make_report_scores_refused_case_zero():
    truth = make_timeline((PREP, 30), (CALOT, 70))
    refused = wrap_timeline("b", truth, None, np.arange(100))
    report = make_report(CHOLECYSTECTOMY, [make_predictions(truth, truth), refused])
    assert report.to_dict()["mean"]["accuracy"] == 0.5
    assert report.worst.refused
    assert set(report.top_n) == {0.5}


def test_predict_time_baseline_predicts_by_relative_time():
    others = [make_timeline((PREP, 500), (CALOT, 500))] * 2 + [make_timeline((RETRACTION, 10))]
    truth = make_timeline((PREP, 30), (CALOT, 70))
    assert compute_accuracy(predict_time_baseline(truth, others), truth) == 0.8


def test_html_report_escapes_case_title():
    truth = make_timeline((PREP, 30), (CALOT, 70))
    report = make_report(CHOLECYSTECTOMY, [make_predictions(truth, truth)])
    page = plots.render_html(report, CHOLECYSTECTOMY, {"a": "</script><blink>"})
    assert "&lt;blink&gt;" in page
    assert "<blink>" not in page
