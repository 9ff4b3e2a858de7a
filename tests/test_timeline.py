import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phaselib.procedures import load_bundled_procedure
from phaselib.timeline import IDLE, Evidence, Segment, Span, Timeline
from phaselib.workflow.durations import compute_idle_s, compute_step_durations
from tests.strategies import any_timeline
from tests.synthetic import (
    CATARACT,
    CHOLECYSTECTOMY,
    CLEAN,
    CLIP,
    PACKAGING,
    list_steps,
    make_evidence,
    make_timeline,
)


@pytest.mark.parametrize(
    "segments",
    [
        [],
        [(1, 5, "a")],
        [(0, 5, "a"), (6, 9, "b")],
        [(0, 5, "a"), (4, 9, "b")],
        [(0, 5, "a"), (5, 9, "a")],
        [(0, 0, "a")],
        [(0, float("nan"), "a")],
        [(0, 5, "a", 1.5)],
    ],
)
def test_timeline_rejects_invalid_segments(segments):
    with pytest.raises(ValueError):
        Timeline("cataract", tuple(Segment(*segment) for segment in segments))


def test_from_spans_fills_gaps_with_idle_and_merges_equal_neighbors():
    spans = [Segment(20, 30, "b"), Segment(5, 10, "a"), Segment(10, 15, "a")]
    timeline = Timeline.from_spans("cataract", spans, marks_idle=True)
    assert list_steps(timeline) == [IDLE, "a", IDLE, "b"]
    assert [segment.end_s for segment in timeline.segments] == [5, 15, 20, 30]


@given(any_timeline)
def test_timeline_from_dict_inverts_to_dict(timeline):
    assert Timeline.from_dict(json.loads(json.dumps(timeline.to_dict()))) == timeline


@given(any_timeline, st.integers(2, 5))
def test_evidence_integrate_is_unchanged_by_subdividing_spans(timeline, pieces):
    whole = make_evidence(timeline, load_bundled_procedure(timeline.procedure).step_ids)
    cuts = np.linspace(whole.spans_s[:, 0], whole.spans_s[:, 1], pieces + 1).T
    spans = np.stack([cuts[:, :-1], cuts[:, 1:]], axis=2).reshape(-1, 2)
    fine = Evidence(whole.steps, spans, whole.rates.repeat(pieces, axis=0))
    edges = np.arange(0, timeline.duration_s + 3, 0.7)
    np.testing.assert_allclose(fine.integrate(edges), whole.integrate(edges), atol=1e-6)


def test_compute_step_durations_counts_repeated_step_twice():
    #  0        60    90            190
    #  |packaging|clean|  packaging  |
    rows = compute_step_durations(
        make_timeline((PACKAGING, 60), (CLEAN, 30), (PACKAGING, 100)), CHOLECYSTECTOMY
    )
    row = rows[PACKAGING]
    assert (len(row.occurrences), row.total_s, row.mean_s, row.fraction) == (2, 160, 80, 160 / 190)
    assert (row.shortest.start_s, row.shortest.active_s, row.longest.start_s) == (0, 60, 90)
    assert not rows[CLIP].occurrences
    assert rows[CLIP].assessed


def test_compute_step_durations_excludes_idle_inside_step_without_splitting_it():
    timeline = make_timeline(("injection", 10), (IDLE, 4), ("injection", 6), procedure=CATARACT)
    row = compute_step_durations(timeline, CATARACT)["injection"]
    assert (len(row.occurrences), row.total_s, compute_idle_s(timeline)) == (1, 16, 4)


@given(any_timeline)
def test_compute_step_durations_and_idle_time_sum_to_timeline_duration(timeline):
    rows = compute_step_durations(timeline, load_bundled_procedure(timeline.procedure)).values()
    assert sum(row.total_s for row in rows) + compute_idle_s(timeline) == timeline.duration_s


def test_compute_step_durations_excludes_time_out_of_view():
    #  0          300       360  370      400
    #  |test card|packaging|idle|cleaning|
    timeline = make_timeline((IDLE, 300), (PACKAGING, 60), (IDLE, 10), (CLEAN, 30))
    timeline = replace(timeline, out_of_view=(Span(0, 300), Span(310, 320)))
    assert compute_step_durations(timeline, CHOLECYSTECTOMY)[PACKAGING].fraction == 0.6
    assert compute_idle_s(timeline) == 10
