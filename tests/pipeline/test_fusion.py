"""What utterances add up to, with a classifier's chances given."""

import sys

import numpy as np
import pytest

from phaselib import PhaselibError, analyze
from phaselib.decoding.decoder import decode
from phaselib.decoding.prior import Prior
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.pipeline.fusion import fuse, fuse_equally
from phaselib.speech.hmm import compute_state_posteriors
from phaselib.speech.model import OTHER
from phaselib.speech.predictions import SpeechPredictions
from phaselib.speech.utterance import Utterance
from phaselib.timeline import IDLE
from tests.support import require_hmmlearn
from tests.synthetic import (
    CATARACT,
    CATARACT_TIMELINE,
    CHOLECYSTECTOMY,
    CLIP,
    GALLBLADDER_DISSECTION,
    PACKAGING,
    STEPS,
    list_steps,
    make_canonical_timeline,
    make_evidence,
    make_timeline,
)

TRUTH = make_canonical_timeline()
PRIOR = Prior.fit(CHOLECYSTECTOMY, [TRUTH])


def make_speech_predictions(utterances, procedure=CHOLECYSTECTOMY, sure=0.9):
    """From pairs of a time and a class."""
    classes = (OTHER, *(step.id for step in procedure.steps))
    probabilities = np.full((len(utterances), len(classes)), (1 - sure) / (len(classes) - 1))
    for row, (_, name) in zip(probabilities, utterances, strict=True):
        row[classes.index(name)] = sure
    return SpeechPredictions(
        procedure, [Utterance(at, at + 3, name) for at, name in utterances], classes, probabilities
    )


def make_narration(timeline, interval_s=15):
    return [(at, str(timeline.get_steps_at(at + 1))) for at in range(2, 585, interval_s)]


def make_video_evidence(timeline, strength=0.15, prior=PRIOR, steps=STEPS):
    video = make_evidence(timeline, steps, strength)
    return video, decode(prior, [video], timeline.duration_s)


def test_decode_timeline_finds_steps_from_speech_and_ignores_outlier():
    require_hmmlearn()
    utterances = make_narration(TRUTH)
    utterances[8], utterances[9] = (utterances[8][0], PACKAGING), (utterances[9][0], OTHER)
    timeline = make_speech_predictions(utterances).decode_timeline(590)
    assert list_steps(timeline) == list(STEPS)
    assert compute_accuracy(timeline, TRUTH) > 0.93
    assert [
        utterance.step for utterance in make_speech_predictions(utterances).label_utterances()[7:10]
    ] == [
        STEPS[1],
        None,
        None,
    ]


def test_only_speech_alone_needs_hmmlearn(monkeypatch):
    monkeypatch.setitem(sys.modules, "hmmlearn", None)
    predictions = make_speech_predictions(make_narration(TRUTH))
    video, decoding = make_video_evidence(TRUTH)
    assert list_steps(fuse(PRIOR, video, decoding.timeline, predictions).timeline) == list(STEPS)
    assert compute_accuracy(fuse_equally(decoding, predictions), TRUTH) > 0.9
    with pytest.raises(PhaselibError, match='extra "hmm"'):
        predictions.decode_timeline(590)
    with pytest.raises(PhaselibError, match='extra "hmm"'):
        analyze("unread.mp4", signals="speech")


def test_contextual_probabilities_match_hmmlearn():
    require_hmmlearn()
    predictions = make_speech_predictions(make_narration(TRUTH)[::-3], sure=0.6)
    expected = compute_state_posteriors(*predictions._build_hmm(), np.log(predictions.likelihoods))
    np.testing.assert_allclose(predictions.contextual_probabilities, expected, atol=1e-9)


@pytest.mark.parametrize("utterances", [[], [(at, OTHER) for at in range(0, 500, 10)]])
def test_fuse_ignores_unrelated_utterances(utterances):
    video, video_timeline = make_video_evidence(TRUTH)
    assert make_speech_predictions(utterances).decode_timeline(590) is None
    assert (
        fuse(PRIOR, video, video_timeline.timeline, make_speech_predictions(utterances)).timeline
        == video_timeline.timeline
    )
    assert (
        fuse_equally(video_timeline, make_speech_predictions(utterances)) == video_timeline.timeline
    )


def test_fuse_keeps_step_despite_outlier_utterance():
    video, video_timeline = make_video_evidence(TRUTH)
    assert list_steps(
        fuse(
            PRIOR, video, video_timeline.timeline, make_speech_predictions([(120, PACKAGING)])
        ).timeline
    ) == list(STEPS)


def test_fuse_lowers_weight_of_video_that_narration_contradicts():
    right, wrong = (
        make_video_evidence(TRUTH),
        make_video_evidence(make_canonical_timeline(20, 40, 220, 50, 130, 70, 60)),
    )
    good, bad = (
        fuse(PRIOR, item, video_timeline.timeline, make_speech_predictions(make_narration(TRUTH)))
        for item, video_timeline in (right, wrong)
    )
    assert good.video_weight == 1
    assert bad.video_weight < 0.5
    assert compute_accuracy(wrong[1].timeline, TRUTH) < 0.6
    assert compute_accuracy(bad.timeline, TRUTH) > 0.9


def test_fuse_equally_affects_only_span_of_utterance():
    _, video_timeline = make_video_evidence(TRUTH, strength=0.004)
    at_s = (
        next(
            segment.start_s
            for segment in video_timeline.timeline.segments
            if segment.step == GALLBLADDER_DISSECTION
        )
        + 2
    )
    fused = fuse_equally(video_timeline, make_speech_predictions([(at_s, CLIP)], sure=0.99))
    assert fused.get_steps_at([at_s - 1, at_s + 1, at_s + 4]).tolist() == [
        GALLBLADDER_DISSECTION,
        CLIP,
        GALLBLADDER_DISSECTION,
    ]


def test_fuse_keeps_idle_time_during_utterance():
    prior = Prior.fit(CATARACT, [CATARACT_TIMELINE])
    video, video_timeline = make_video_evidence(CATARACT_TIMELINE, 2, prior, CATARACT.step_ids)
    fused = fuse(
        prior,
        video,
        video_timeline.timeline,
        make_speech_predictions([(25, "capsulorrhexis")], CATARACT),
    )
    assert fused.timeline.get_steps_at(26) == IDLE


def test_fuse_moves_boundary_only_as_far_as_utterance_start():
    video, video_timeline = make_video_evidence(TRUTH, strength=0.08)
    at_s = video_timeline.timeline.segments[2].start_s
    for spoken_s, expected_s in ((at_s - 9, at_s - 9), (at_s + 2, at_s)):
        utterances = [(spoken_s, CLIP), (spoken_s + 20, CLIP)]
        fused = fuse(
            PRIOR, video, video_timeline.timeline, make_speech_predictions(utterances, sure=0.99)
        ).timeline
        assert fused.segments[2].start_s == expected_s


def test_fuse_lowers_weight_of_contradicted_video_with_idle_time():
    steps = [step.id for step in CATARACT.steps if not step.optional]
    truth, wrong = (
        make_timeline(
            *(items for step in order for items in ((step, 50), (IDLE, 15))), procedure=CATARACT
        )
        for order in (steps, steps[:2] * 4 + steps[-1:])
    )
    prior = Prior.fit(CATARACT, [truth])
    video, video_timeline = make_video_evidence(wrong, 0.5, prior, CATARACT.step_ids)
    utterances = [item for item in make_narration(truth) if item[1] != IDLE]
    fused = fuse(
        prior, video, video_timeline.timeline, make_speech_predictions(utterances, CATARACT)
    )
    assert fused.video_weight < 0.5
    assert compute_accuracy(video_timeline.timeline, truth) < 0.6
    assert compute_accuracy(fused.timeline, truth) > 0.8
