import numpy as np
from hypothesis import given

from phaselib.decoding.online import LiveDecoder
from phaselib.decoding.prior import Prior
from phaselib.live.status import compute_live_status
from phaselib.procedures import load_bundled_procedure
from phaselib.timeline import IDLE
from phaselib.workflow.cohort import Cohort
from phaselib.workflow.profile import Profile
from phaselib.workflow.published import load_published_cohorts
from tests.strategies import any_timeline
from tests.synthetic import (
    CALOT,
    CATARACT_TIMELINE,
    CHOLECYSTECTOMY,
    CLIP,
    GALLBLADDER_DISSECTION,
    PREP,
    STEPS,
    list_steps,
    make_canonical_timeline,
    make_timeline,
)

REFERENCE = Cohort.from_profiles(
    CHOLECYSTECTOMY, [Profile(make_canonical_timeline(), CHOLECYSTECTOMY) for _ in range(5)]
)


def make_decoder(procedure_id):
    procedure = load_bundled_procedure(procedure_id)
    prior = Prior.fit(
        procedure, [CATARACT_TIMELINE if procedure.marks_idle else make_canonical_timeline()]
    )
    return LiveDecoder(prior, procedure.step_ids, procedure), np.array(procedure.step_ids)


@given(any_timeline)
def test_live_decoder_follows_strong_evidence_in_any_step_order(timeline):
    decoder, steps = make_decoder(timeline.procedure)
    for segment in timeline.segments:
        for time_s in np.linspace(segment.start_s, segment.end_s, 4, endpoint=False):
            decoder.add_frame(time_s, 4000.0 * (steps == segment.step))
        assert decoder.timeline.segments[-1].step == segment.step


def test_live_decoder_starts_at_first_evidence_and_ignores_outlier_frame():
    decoder, steps = make_decoder("cholecystectomy")
    for time_s in range(900):
        decoder.add_frame(time_s, None)
    assert decoder.timeline is None
    for time_s in range(900, 930):
        decoder.add_frame(
            time_s, 5.0 * (steps == (GALLBLADDER_DISSECTION if time_s == 920 else PREP))
        )
    assert list_steps(decoder.timeline) == [IDLE, PREP]
    assert decoder.timeline.segments[1].start_s == 900


def test_compute_live_status_returns_elapsed_time_and_next_steps():
    now = compute_live_status(make_timeline((PREP, 60), (CALOT, 100)), REFERENCE)
    assert (now.step, now.in_step_s, now.reference_s) == (CALOT, 100, 150)
    assert now.next_steps == [(CLIP, 1)]
    assert not now.notices


def test_compute_live_status_reports_skipped_step_once_next_step_is_stable():
    def list_notices(*parts, unseen=()):
        return compute_live_status(make_timeline(*parts), REFERENCE, unseen).notices

    assert list_notices((CALOT, 99), (GALLBLADDER_DISSECTION, 30)) == [
        "Clipping and cutting has not been seen."
    ]
    assert not list_notices((CALOT, 99), (GALLBLADDER_DISSECTION, 5))
    assert not list_notices((GALLBLADDER_DISSECTION, 30))
    assert not list_notices((CALOT, 99), (GALLBLADDER_DISSECTION, 30), unseen=[CLIP])


def test_compute_live_status_reports_long_step_only_against_local_reference():
    slow = make_timeline((STEPS[0], 9000))
    assert (
        compute_live_status(slow, REFERENCE).notices[0].startswith("Preparation is taking longer")
    )
    assert not compute_live_status(
        slow, next(iter(load_published_cohorts(CHOLECYSTECTOMY).values()))
    ).notices
