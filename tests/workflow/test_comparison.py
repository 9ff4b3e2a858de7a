from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

import phaselib
from phaselib import PhaselibError, compare
from phaselib.timeline import IDLE
from phaselib.workflow.learning_curve import Curve
from phaselib.workflow.profile import END, IDLE_TIME, OPERATING_TIME, Profile
from phaselib.workflow.published import SOURCES, load_published_cohorts
from phaselib.workflow.published.__main__ import summarize_source
from phaselib.workflow.wasserstein import compute_step_costs
from tests.strategies import any_timeline, timelines
from tests.synthetic import (
    CALOT,
    CATARACT,
    CATARACT_TIMELINE,
    CHOLECYSTECTOMY,
    CLEAN,
    CLIP,
    GALLBLADDER_DISSECTION,
    PACKAGING,
    PREP,
    RETRACTION,
    STEPS,
    make_canonical_timeline,
    make_timeline,
)

REFERENCE_TIMELINES = [
    make_canonical_timeline(*[seconds] * 7) for seconds in (80, 90, 100, 110, 120)
]


def make_ordered_timeline(*steps, seconds=100):
    return make_timeline(*((step, seconds) for step in steps))


def cut_off(timeline, index):
    segments = list(timeline.segments)
    segments[index] = replace(segments[index], cut_off=True)
    return replace(timeline, segments=tuple(segments))


def list_deviations(timeline, reference=REFERENCE_TIMELINES):
    comparison = compare(timeline, reference)
    return [
        (deviation.kind, deviation.step, deviation.at_s)
        for deviation in comparison.list_deviations(comparison.profiles[0])
    ]


@given(any_timeline)
def test_compare_finds_no_difference_for_identical_timeline(timeline):
    comparison = compare(timeline, [timeline])
    assert (comparison.wasserstein, comparison.rare_transitions) == (0, [])
    assert comparison.pace in (None, pytest.approx(1))
    assert not comparison.subject.transitions.diagonal().any()


@given(timelines(), timelines())
def test_wasserstein_is_symmetric_bounded_and_zero_only_for_equal_transitions(first, second):
    there, back = compare(first, [second]), compare(second, [first])
    assert there.wasserstein == pytest.approx(back.wasserstein)
    assert 0 <= there.wasserstein <= 1
    same = np.allclose(there.subject.transitions, there.reference.transitions)
    assert (there.wasserstein == 0) == same


def test_compare_weights_transition_by_distance_from_reference_step():
    #  prep > clip > calot > bed: three rows lead 1, 2 and 1 places astray, of 7
    comparison = compare(make_ordered_timeline(PREP, CLIP, CALOT, *STEPS[3:]), REFERENCE_TIMELINES)
    assert [7 * distance.distance for distance in comparison.distances] == pytest.approx(
        [1, 1, 2, 0, 0, 0, 0]
    )
    assert comparison.wasserstein == pytest.approx(4 / 49)
    assert set(comparison.rare_transitions) == {
        (PREP, CLIP),
        (CLIP, CALOT),
        (CALOT, GALLBLADDER_DISSECTION),
    }


@pytest.mark.parametrize("procedure", [CATARACT, CHOLECYSTECTOMY])
def test_compute_step_costs_returns_metric(procedure):
    costs = compute_step_costs(procedure)
    assert ((costs == 0) == np.eye(len(costs))).all()
    assert (costs == costs.T).all()
    assert (costs <= (costs[:, :, None] + costs).min(axis=1) + 1e-12).all()


def test_compare_reports_and_scores_missing_step():
    comparison = compare(
        make_ordered_timeline(PREP, CALOT, CLIP, GALLBLADDER_DISSECTION, PACKAGING, RETRACTION),
        REFERENCE_TIMELINES,
    )
    missing = [
        (distance.step, distance.distance)
        for distance in comparison.distances
        if distance.remark == "missing"
    ]
    assert missing == [(CLEAN, 1)]
    assert comparison.wasserstein == pytest.approx((1 + 1 / 7) / 7)


def test_compare_does_not_report_cut_off_or_unassessed_steps_missing():
    excerpt = cut_off(cut_off(make_ordered_timeline(CALOT, CLIP, GALLBLADDER_DISSECTION), 0), -1)
    blind = replace(make_ordered_timeline(*STEPS[:6]), not_assessed=(RETRACTION,))
    assert list_deviations(excerpt) == []
    assert list_deviations(blind) == []
    assert compare(excerpt, REFERENCE_TIMELINES).wasserstein == 0
    assert Profile(excerpt, CHOLECYSTECTOMY).get_durations_s(False) == {CLIP: 100}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (STEPS, []),
        (
            (PREP, CALOT, GALLBLADDER_DISSECTION, PACKAGING, CLEAN, RETRACTION),
            [("skipped", CLIP, 200)],
        ),
        (
            (PREP, CALOT, CLIP, GALLBLADDER_DISSECTION, CLEAN, PACKAGING, RETRACTION),
            [("out of order", CLEAN, 400)],
        ),
        ((PREP, RETRACTION, *STEPS[1:6]), [("out of order", RETRACTION, 100)]),
        ((*STEPS[:6], PACKAGING, RETRACTION), [("repeated", PACKAGING, 300)]),
    ],
)
def test_list_deviations_returns_kind_step_and_time(steps, expected):
    seconds = 50 if len(steps) > 7 else 100
    assert list_deviations(make_ordered_timeline(*steps, seconds=seconds)) == expected


def test_list_deviations_omits_deviation_common_in_reference():
    twice = make_ordered_timeline(*STEPS[:6], PACKAGING, RETRACTION)
    assert list_deviations(twice, [twice, twice, make_canonical_timeline()]) == []


def test_to_work_on_ranks_slow_steps_by_excess_time():
    case = make_canonical_timeline(115, 400, 100, 350, 600, 50, 125)
    comparison = compare(case, REFERENCE_TIMELINES)
    assert [timing.key for timing in comparison.list_improvement_targets()] == [
        PACKAGING,
        GALLBLADDER_DISSECTION,
    ]
    assert [comparison.timings[name].slower_than for name in (PREP, CLIP, CLEAN)] == [0.8, 0.5, 0]
    assert ("unusually long", CALOT, 115) in list_deviations(case)
    assert compare(case, REFERENCE_TIMELINES[:4]).list_improvement_targets() == []


def test_pace_is_unaffected_by_absent_steps():
    assert compare(
        make_ordered_timeline(*STEPS, seconds=200), REFERENCE_TIMELINES
    ).pace == pytest.approx(2)
    assert compare(
        make_ordered_timeline(CALOT, GALLBLADDER_DISSECTION, seconds=200), REFERENCE_TIMELINES
    ).pace == pytest.approx(2)
    assert compare(
        make_ordered_timeline(*STEPS, seconds=50), [make_ordered_timeline(PREP, CLIP)]
    ).pace == pytest.approx(0.5)
    assert (
        compare(make_ordered_timeline(CALOT), [make_ordered_timeline(GALLBLADDER_DISSECTION)]).pace
        is None
    )


def test_compare_adds_idle_time_to_steps_unless_both_sides_mark_it():
    assert compare(CATARACT_TIMELINE, [CATARACT_TIMELINE]).timings[IDLE_TIME].subject.median == 10
    mixed = compare(CATARACT_TIMELINE, {"other": CATARACT_TIMELINE.remove_idle()})
    assert mixed.pace == pytest.approx(1)
    assert mixed.timings["create_wound"].subject.median == 16
    assert mixed.timings[OPERATING_TIME].subject.median == 55


def test_compare_counts_no_transition_for_idle_time():
    twice = make_timeline(("injection", 5), (IDLE, 5), ("injection", 5), procedure=CATARACT)
    assert compare(twice, CATARACT_TIMELINE).subject.transition_counts == {"injection": {END: 1}}


@pytest.mark.parametrize(
    ("reference", "cause"), [([], "at least one"), ([CATARACT_TIMELINE], "with cataract")]
)
def test_compare_rejects_empty_or_mismatched_reference(reference, cause):
    with pytest.raises(PhaselibError, match=cause):
        compare(make_canonical_timeline(), reference)


def test_curve_fit_recovers_power_law_with_nominal_band_coverage():
    rng, numbers = np.random.default_rng(0), np.arange(1, 21)
    curves = [
        Curve.fit(numbers, 300 * numbers**-0.3 * rng.lognormal(0, 0.2, 20)) for _ in range(400)
    ]
    held = np.mean([curve.low[-1] < 300 * 20**-0.3 < curve.high[-1] for curve in curves])
    assert held == pytest.approx(0.95, abs=0.03)
    assert curves[0].trend == "faster"


def test_curve_fit_finds_no_trend_in_constant_durations():
    assert Curve.fit(np.arange(1, 21), [60] * 20).trend == "no clear change"


def test_curve_fit_returns_none_for_four_cases():
    assert Curve.fit(np.arange(1, 5), [4, 3, 2, 1]) is None


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.id)
def test_bundled_statistics_match_source_data(real_data, source):
    assert source.file.read_text() == summarize_source(source, real_data)


def test_bundled_reference_gives_percentiles_but_no_advice(real_data):
    real = phaselib.read_timelines(
        real_data / "cholecystectomy" / "timelines.csv", "cholecystectomy"
    )
    [bundled] = load_published_cohorts(CHOLECYSTECTOMY).values()
    exact = compare(real["video03"], real)
    foreign = replace(exact, reference=bundled)
    assert foreign.pace == pytest.approx(exact.pace, rel=0.03)
    assert foreign.timings[GALLBLADDER_DISSECTION].slower_than == pytest.approx(
        exact.timings[GALLBLADDER_DISSECTION].slower_than, abs=0.05
    )
    slow = compare(make_canonical_timeline(*[3000] * 7), real)
    assert slow.list_improvement_targets()
    assert not replace(slow, reference=bundled).list_improvement_targets()
