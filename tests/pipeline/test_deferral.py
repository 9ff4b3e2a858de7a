"""Which frames of a long scan are classified. Those at 8 s, 24 s and so on are deferred."""

import numpy as np
import pytest

import phaselib
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.pipeline import deferral
from tests.synthetic import (
    CATARACT,
    CHOLECYSTECTOMY,
    CLIP,
    STEPS,
    draw_scene,
    draw_stripes,
    encode,
    list_steps,
    make_canonical_timeline,
)

TRUTH = make_canonical_timeline(100, 400, 100, 300, 100, 100, 100)
INTRUSION_S = 296


@pytest.fixture
def analyze_with_intrusion(synthetic_model, tmp_path):
    """Return a function that analyzes `TRUTH` with other pixels for 4 s from `start_s`."""

    def analyze(pixels=None, start_s=INTRUSION_S):
        rng, times_s = np.random.default_rng(0), np.arange(0, TRUTH.duration_s, 2)
        frames = [draw_scene(step, rng) for step in TRUTH.get_steps_at(times_s)]
        if pixels is not None:
            frames[start_s // 2 : start_s // 2 + 2] = pixels, pixels
        path = encode(tmp_path / "long.mp4", frames, 0.5, key_every=1)
        return phaselib.analyze(path, model=synthetic_model)

    return analyze


def test_analyze_skips_frames_inside_long_steps(analyze_with_intrusion):
    analysis = analyze_with_intrusion()
    assert INTRUSION_S not in analysis.predictions.times_s
    assert analysis.frame_count < TRUTH.duration_s / CHOLECYSTECTOMY.scan_interval_s
    assert list_steps(analysis.timeline) == list(STEPS)
    assert compute_accuracy(analysis.timeline, TRUTH) > 0.98
    assert not analysis.warnings


def test_analyze_finds_out_of_body_frame_between_two_confirming_frames(analyze_with_intrusion):
    [span] = analyze_with_intrusion(draw_stripes()).timeline.out_of_view
    assert span.start_s <= INTRUSION_S < INTRUSION_S + 4 <= span.end_s


def test_analyze_classifies_deferred_frames_beside_a_contradicting_one(analyze_with_intrusion):
    analysis = analyze_with_intrusion(draw_scene(CLIP, np.random.default_rng(1)), 288)
    assert {280, 296} <= {*analysis.predictions.times_s}


def test_analyze_gives_same_timeline_if_deferred_frames_are_decoded_again(
    analyze_with_intrusion, monkeypatch
):
    expected = analyze_with_intrusion().timeline
    monkeypatch.setattr(deferral, "_MAX_RETAINED_COUNT", 5)
    assert analyze_with_intrusion().timeline == expected


@pytest.mark.parametrize(
    ("procedure", "length_ratio", "expected_s"),
    [(CATARACT, 0.1, 2), (CATARACT, 4, 4), (CATARACT, 100, 8), (CHOLECYSTECTOMY, 4, 8)],
)
def test_scale_scan_interval_grows_with_duration_up_to_limit(procedure, length_ratio, expected_s):
    assert procedure.scale_scan_interval_s(length_ratio) == expected_s
