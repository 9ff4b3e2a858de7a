from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from phaselib import read_timelines
from phaselib.decoding.decoder import decode
from phaselib.decoding.prior import Prior
from phaselib.decoding.restarts import find_second_operation
from phaselib.decoding.viterbi import find_best_path
from phaselib.procedures import load_bundled_procedure
from phaselib.timeline import IDLE, Evidence, Span, StepConstraint
from tests.strategies import any_timeline
from tests.synthetic import (
    CALOT,
    CATARACT,
    CHOLECYSTECTOMY,
    CLEAN,
    CLIP,
    GALLBLADDER_DISSECTION,
    PACKAGING,
    PREP,
    RETRACTION,
    STEPS,
    list_steps,
    make_canonical_timeline,
    make_evidence,
    make_timeline,
)

ROUTINE_CATARACT = make_timeline(
    *(part for step in CATARACT.step_ids[:9] for part in ((IDLE, 8), (step, 40))),
    procedure=CATARACT,
)
PRIORS = {
    "cholecystectomy": Prior.fit(
        CHOLECYSTECTOMY, [make_canonical_timeline(100, 900, 160, 800, 90, 170, 80)] * 50
    ),
    "cataract": Prior.fit(CATARACT, [ROUTINE_CATARACT] * 50),
}


def decode_timeline(timeline, strength=20.0):
    evidence = make_evidence(
        timeline, load_bundled_procedure(timeline.procedure).step_ids, strength
    )
    return decode(PRIORS[timeline.procedure], [evidence], timeline.duration_s).timeline


def list_spans(timeline):
    return [(segment.step, segment.start_s, segment.end_s) for segment in timeline.segments]


@given(any_timeline)
@example(make_timeline(("create_wound", 2), (IDLE, 146), procedure=CATARACT))
def test_decode_follows_strong_evidence_in_any_step_order(truth):
    timeline = decode_timeline(truth, strength=50)
    assert list_spans(timeline) == list_spans(truth)
    assert timeline.marks_idle == truth.marks_idle
    assert not timeline.doubts


@given(st.integers(0, 2**32), st.floats(0.04, 900), st.floats(0, 300))
def test_decode_covers_whole_duration_for_any_evidence(seed, duration_s, noise):
    rng = np.random.default_rng(seed)
    spans_s = np.sort(rng.uniform(0, duration_s, 60)).reshape(-1, 2)
    evidence = Evidence(STEPS, spans_s, rng.normal(0, noise, (30, len(STEPS))))
    timeline = decode(PRIORS["cholecystectomy"], [evidence], duration_s).timeline
    assert timeline.duration_s == duration_s
    edges = [edge for doubt in timeline.doubts for edge in (doubt.start_s, doubt.end_s)]
    assert edges == sorted(edges)
    assert max(edges, default=0) <= duration_s


@given(st.integers(0, 2**32))
def test_find_best_path_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.normal(size=(5, 3)), rng.uniform(0.05, 1, (3, 3))
    cost = np.log(weights) * (1 - np.eye(3))
    best = max(
        product(range(3), repeat=5),
        key=lambda p: scores[range(5), p].sum() + cost[p[:-1], p[1:]].sum(),
    )
    assert tuple(find_best_path(scores, weights)) == best


def test_decode_smooths_noisy_evidence():
    truth = make_canonical_timeline(100, 900, 160, 800, 90, 170, 80)
    rng = np.random.default_rng(0)
    seconds = np.arange(0, truth.duration_s, 4.0)
    guesses = np.where(
        rng.random(len(seconds)) < 0.5, truth.get_steps_at(seconds), rng.choice(STEPS, len(seconds))
    )
    rates = 0.2 * (guesses[:, None] == np.array(STEPS))
    evidence = Evidence(STEPS, np.column_stack([seconds, seconds + 4]), rates)
    timeline = decode(PRIORS["cholecystectomy"], [evidence], truth.duration_s).timeline
    assert list_steps(timeline) == list(STEPS)
    assert (timeline.get_steps_at(seconds) == truth.get_steps_at(seconds)).mean() > 0.95


def test_decode_marks_ends_of_excerpt_cut_off():
    timeline = decode_timeline(
        make_timeline((CALOT, 100), (CLIP, 120), (GALLBLADDER_DISSECTION, 80)), strength=0.2
    )
    assert [(segment.step, segment.cut_off) for segment in timeline.segments] == [
        (CALOT, True),
        (CLIP, False),
        (GALLBLADDER_DISSECTION, True),
    ]
    assert not any(
        segment.cut_off for segment in decode_timeline(make_canonical_timeline()).segments
    )


def test_decode_marks_overruled_evidence_uncertain():
    #  0        400  460        900
    #  |  calot  |bag|  calot   |
    timeline = decode_timeline(
        make_timeline((CALOT, 400), (PACKAGING, 60), (CALOT, 440)), strength=0.2
    )
    assert list_steps(timeline) == [CALOT]
    assert [vars(doubt) for doubt in timeline.doubts] == [
        {"start_s": 400, "end_s": 460, "reason": "overruled", "alternative": PACKAGING}
    ]
    assert timeline.segments[0].confidence < 1 - 0.2 * 60 / 900


def test_decode_marks_step_without_evidence_uncertain():
    truth = make_timeline(
        (PREP, 100),
        (CALOT, 900),
        (GALLBLADDER_DISSECTION, 800),
        (PACKAGING, 90),
        (CLEAN, 170),
        (RETRACTION, 80),
    )
    timeline = decode_timeline(truth, strength=0.1)
    [filled] = [segment for segment in timeline.segments if segment.step == CLIP]
    assert (filled.start_s, "unseen") in [
        (doubt.start_s, doubt.reason) for doubt in timeline.doubts
    ]


def test_decode_gives_low_confidence_to_deviation_with_moderate_evidence():
    truth = make_timeline((CALOT, 400), (PACKAGING, 60), (CALOT, 440))
    middling, clear = (decode_timeline(truth, strength).segments[1] for strength in (1, 20))
    assert middling.step == PACKAGING
    assert clear.step == PACKAGING
    assert middling.confidence < 0.7
    assert clear.confidence > 0.99


def test_decode_sums_evidence_of_two_sources():
    truth = make_timeline((CALOT, 400), (PACKAGING, 60), (CALOT, 440))
    half = make_evidence(truth, STEPS, 0.5)
    prior = PRIORS["cholecystectomy"]
    assert list_steps(decode(prior, [half], 900).timeline) == [CALOT]
    assert list_steps(decode(prior, [half, half], 900).timeline) == list_steps(truth)


def test_decode_marks_unsupported_step_not_assessed():
    known = [step for step in STEPS if step != CLIP]
    timeline = decode(
        PRIORS["cholecystectomy"], [make_evidence(make_canonical_timeline(), known)], 590
    ).timeline
    assert timeline.not_assessed == (CLIP,)
    assert CLIP not in list_steps(timeline)


def test_decode_applies_transition_prior_across_idle_time():
    #  Pictures lean slightly to a wound for the last step, but hydrodissection follows the rhexis.
    truth = make_timeline(
        ("capsulorrhexis", 40), (IDLE, 8), ("hydrodissection", 40), procedure=CATARACT
    )
    evidence = make_evidence(truth, CATARACT.step_ids, 2)
    evidence.rates[-1, CATARACT.step_ids.index("create_wound")] = 0.02
    assert list_steps(decode(PRIORS["cataract"], [evidence], 88).timeline) == list_steps(truth)


def test_decode_inserts_no_idle_between_contiguous_steps():
    # Every training timeline of `prior` has idle time between these two steps.
    truth = make_timeline(("hydrodissection", 20), ("phacoemulsification", 20), procedure=CATARACT)
    prior = Prior.fit(CATARACT, [ROUTINE_CATARACT] * 200)
    decoding = decode(prior, [make_evidence(truth, CATARACT.step_ids, 4)], 40)
    assert prior.marks_idle
    assert list_spans(decoding.timeline) == list_spans(truth)
    assert min(segment.confidence for segment in decoding.timeline.segments) > 0.4


def test_decode_reproduces_real_timelines_from_strong_evidence(real_data):
    real = read_timelines(real_data / "cholecystectomy" / "timelines.csv", "cholecystectomy")
    assert len(real) == 78
    for truth in real.values():
        assert list_spans(decode_timeline(truth)) == list_spans(truth)


def decode_with_gaps(truth, out_of_view, **options):
    """Decode evidence for the steps of `truth`, and none for its idle time."""
    evidence = make_evidence(truth, STEPS, 0.3)
    in_view = np.array(list_steps(truth)) != IDLE
    evidence = Evidence(STEPS, evidence.spans_s[in_view], evidence.rates[in_view])
    prior = PRIORS["cholecystectomy"]
    return decode(prior, [evidence], truth.duration_s, out_of_view=out_of_view, **options).timeline


def pad_textbook(before_s, after_s):
    parts = ((segment.step, segment.duration_s) for segment in make_canonical_timeline().segments)
    return make_timeline((IDLE, before_s), *parts, (IDLE, after_s))


@given(st.integers(5, 2000), st.integers(5, 2000))
def test_decode_makes_leading_and_trailing_time_out_of_view_idle(before_s, after_s):
    truth = pad_textbook(before_s, after_s)
    out_of_view = (Span(0, before_s), Span(truth.duration_s - after_s, truth.duration_s))
    timeline = decode_with_gaps(truth, out_of_view)
    assert list_spans(timeline) == list_spans(truth)
    assert not timeline.doubts
    assert not any(segment.cut_off for segment in timeline.segments)


def test_decode_makes_time_out_of_view_after_trim_start_idle():
    truth = pad_textbook(60, 10)
    assert list_spans(decode_with_gaps(truth, [Span(20, 60)], start_s=30))[0] == (IDLE, 0, 60)


@pytest.mark.parametrize(("gap_s", "expected"), [(60, [CALOT]), (600, [CALOT, IDLE, CALOT])])
def test_decode_makes_only_long_interruption_idle(gap_s, expected):
    truth = make_timeline((CALOT, 300), (IDLE, gap_s), (CALOT, 300))
    assert list_steps(decode_with_gaps(truth, [Span(300, 300 + gap_s)])) == expected


def test_decode_keeps_time_out_of_view_that_has_step_constraint():
    marks = [StepConstraint(10, 11, PREP)]
    timeline = decode_with_gaps(pad_textbook(60, 10), [Span(0, 60)], constraints=marks)
    assert list_spans(timeline)[0] == (PREP, 0, 120)


def test_decode_distinguishes_similar_steps_by_position():
    #  Injection comes twice, and what follows the second looks slightly more like a rhexis.
    steps = ("create_wound", "injection", "capsulorrhexis", "hydrodissection")
    steps += ("phacoemulsification", "irrigation_aspiration", "injection", "place_lens")
    truth = make_timeline(*((step, 30) for step in steps), procedure=CATARACT)
    evidence = make_evidence(truth, CATARACT.step_ids, 1)
    evidence.rates[-1, CATARACT.step_ids.index("capsulorrhexis")] = 0.1
    prior = Prior.fit(CATARACT, [truth] * 5)
    assert list_steps(decode(prior, [evidence], truth.duration_s).timeline) == list(steps)


def test_decode_resumes_step_after_long_idle_time():
    parts = ("capsulorrhexis", 40), (IDLE, 600), ("capsulorrhexis", 20), ("hydrodissection", 30)
    truth = make_timeline(*parts, procedure=CATARACT)
    assert list_spans(decode_timeline(truth, strength=1)) == list_spans(truth)


def test_decode_keeps_constraints_exact_in_recording_of_many_hours():
    truth = make_canonical_timeline(*(3000,) * 7)
    evidence = make_evidence(truth, STEPS, 0.1)
    marks = [StepConstraint(5999, 6000, CLIP, starts_step=True)]
    timeline = decode(PRIORS["cholecystectomy"], [evidence], truth.duration_s, marks).timeline
    assert list_steps(timeline) == list(STEPS)
    assert timeline.segments[2].start_s == 5999
    assert timeline.segments[4].start_s == pytest.approx(12000, abs=3)


def test_decode_marks_draft_unreliable_for_random_evidence():
    rng = np.random.default_rng(0)
    noise = make_timeline(*((step, 4) for step in rng.choice(STEPS, 500).tolist()))
    assert decode_timeline(noise, strength=0.2).is_unreliable
    assert not decode_timeline(make_canonical_timeline(), strength=0.2).is_unreliable


def test_find_second_operation_returns_time_of_restart():
    parts = [(segment.step, segment.duration_s) for segment in make_canonical_timeline().segments]
    assert (
        find_second_operation(decode_timeline(make_timeline(*parts, *parts), 0.3), CHOLECYSTECTOMY)
        == 590
    )


def test_find_second_operation_finds_none_in_real_timelines(real_data):
    sources = [("cholecystectomy/timelines.csv", CHOLECYSTECTOMY)]
    sources += [("cataract/cataract-1k", CATARACT), ("cataract/cataract-101", CATARACT)]
    restarts = [
        find_second_operation(timeline, procedure)
        for path, procedure in sources
        for timeline in read_timelines(real_data / path, procedure.id).values()
    ]
    assert restarts == [None] * 235
