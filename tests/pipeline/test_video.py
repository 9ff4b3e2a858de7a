import numpy as np
import pytest

import phaselib
from phaselib import PhaselibError, Refusal
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.timeline import IDLE
from tests.synthetic import (
    CALOT,
    CATARACT_TIMELINE,
    CLEAN,
    CLIP,
    GALLBLADDER_DISSECTION,
    PACKAGING,
    PREP,
    RETRACTION,
    STEPS,
    draw_scene,
    draw_stripes,
    encode,
    list_steps,
    make_canonical_timeline,
    make_timeline,
    write_synthetic_video,
)


def test_analyze_matches_dense_result_with_fewer_frames(cholecystectomy_video, synthetic_model):
    tuned = phaselib.analyze(cholecystectomy_video, "cholecystectomy", synthetic_model)
    dense = phaselib.analyze(cholecystectomy_video, "cholecystectomy", synthetic_model, dense=True)
    assert list_steps(tuned.timeline) == list(STEPS)
    assert list_steps(dense.timeline) == list(STEPS)
    assert compute_accuracy(tuned.timeline, make_canonical_timeline()) > 0.96
    assert compute_accuracy(tuned.timeline, dense.timeline) > 0.98
    assert dense.frame_count == 590
    assert tuned.frame_count < 590 / 3
    assert not tuned.warnings
    assert not tuned.timeline.out_of_view


def test_analyze_refines_boundaries_between_sparse_keyframes(tmp_path, synthetic_model):
    truth = make_canonical_timeline(
        65, 150, 70, 120, 70, 70, 60
    )  # every boundary is 5 s from a key frame
    analysis = phaselib.analyze(
        write_synthetic_video(tmp_path / "a.mp4", truth, key_every=20), model=synthetic_model
    )
    spans_s = analysis.evidence["video"].spans_s
    for segment in truth.segments[1:]:
        assert abs(spans_s[:, 0] - segment.start_s).min() <= 1.5
        [[start_s, end_s]] = spans_s[
            (spans_s[:, 0] <= segment.start_s) & (segment.start_s < spans_s[:, 1])
        ]
        assert end_s - start_s <= 3


def test_analyze_returns_one_cut_off_step_for_short_clip(tmp_path, synthetic_model):
    clip = write_synthetic_video(tmp_path / "clip.mp4", make_timeline((CLIP, 32)))
    [segment] = phaselib.analyze(clip, model=synthetic_model).timeline.segments
    assert (segment.step, segment.end_s, segment.cut_off) == (CLIP, 32, True)


def test_analyze_keeps_step_whole_across_black_span(tmp_path, synthetic_model):
    parts = [
        (PREP, 60),
        (CALOT, 80),
        (IDLE, 40),
        (CALOT, 80),
        (CLIP, 70),
        (GALLBLADDER_DISSECTION, 100),
        (PACKAGING, 60),
        (CLEAN, 60),
        (RETRACTION, 60),
    ]
    timeline = phaselib.analyze(
        write_synthetic_video(tmp_path / "a.mp4", make_timeline(*parts)), model=synthetic_model
    ).timeline
    assert list_steps(timeline) == list(STEPS)
    [away] = timeline.out_of_view
    assert (away.start_s, away.end_s) == pytest.approx((140, 180), abs=6)


def test_analyze_rejects_black_recording_when_forced(tmp_path, synthetic_model):
    black = write_synthetic_video(tmp_path / "black.mp4", make_timeline((IDLE, 20)))
    with pytest.raises(Refusal, match="only a black or blank picture"):
        phaselib.analyze(black, model=synthetic_model, anyway=True)


def test_analyze_rejects_out_of_distribution_recording_unless_forced(tmp_path, synthetic_model):
    pattern = encode(tmp_path / "pattern.mp4", [draw_stripes()] * 20, 2)
    with pytest.raises(Refusal, match="does not look like laparoscopic cholecystectomy"):
        phaselib.analyze(pattern, model=synthetic_model)
    analysis = phaselib.analyze(pattern, model=synthetic_model, anyway=True)
    assert "analysed anyway" in analysis.warnings[0]
    assert not analysis.timeline.out_of_view


def test_analyze_returns_partial_timeline_for_truncated_recording(tmp_path, synthetic_model):
    whole = write_synthetic_video(tmp_path / "whole.mkv", make_canonical_timeline()).read_bytes()
    (tmp_path / "part.mkv").write_bytes(whole[: len(whole) // 2])
    analysis = phaselib.analyze(tmp_path / "part.mkv", model=synthetic_model)
    assert list_steps(analysis.timeline)[:3] == [PREP, CALOT, CLIP]
    assert analysis.timeline.duration_s < 350
    assert "is cut short: it should last 9:50" in analysis.warnings[0]


@pytest.mark.parametrize("dense", [False, True])
def test_analyze_skips_only_damaged_frames(cholecystectomy_video, tmp_path, synthetic_model, dense):
    data = np.fromfile(cholecystectomy_video, np.uint8)
    data[len(data) * 18 // 100 : len(data) * 22 // 100] = 0
    data.tofile(tmp_path / "scratched.mp4")
    analysis = phaselib.analyze(tmp_path / "scratched.mp4", model=synthetic_model, dense=dense)
    assert compute_accuracy(analysis.timeline, make_canonical_timeline()) > 0.95
    assert "is damaged in places" in analysis.warnings[0]


def test_analyze_rejects_model_of_other_procedure(cholecystectomy_video, synthetic_model):
    with pytest.raises(PhaselibError, match="is a model for cholecystectomy, not for cataract"):
        phaselib.analyze(cholecystectomy_video, "cataract", synthetic_model)


def test_analyze_detects_procedure_if_omitted(
    cholecystectomy_video, cataract_video, library_with_models, tmp_path
):
    assert phaselib.analyze(cholecystectomy_video).timeline.procedure == "cholecystectomy"
    assert phaselib.analyze(cataract_video).timeline.procedure == "cataract"
    pattern = encode(tmp_path / "pattern.mp4", [draw_stripes()] * 20, 2)
    with pytest.raises(Refusal, match="like cataract surgery or laparoscopic cholecystectomy"):
        phaselib.analyze(pattern)


def test_analyze_finds_idle_time_and_short_steps_with_cataract_model(
    cataract_video, cataract_model
):
    timeline = phaselib.analyze(cataract_video, model=cataract_model).timeline
    assert list_steps(timeline) == list_steps(CATARACT_TIMELINE)
    assert timeline.marks_idle
    assert "phacoemulsification" in timeline.not_assessed


def write_frames(path, *parts):
    """Write one frame a second. A part is a timeline to draw, or a frame and its repeat count."""
    rng, frames = np.random.default_rng(0), []
    for part in parts:
        if isinstance(part, tuple):
            frames += [part[0]] * part[1]
        else:
            frames += [
                draw_scene(step, rng) for step in part.get_steps_at(np.arange(part.duration_s))
            ]
    return encode(path, frames, 1, key_every=1)


def test_analyze_marks_leading_test_card_and_trailing_blue_screen_idle(
    tmp_path, library_with_models
):
    blue = np.full_like(draw_stripes(), (0, 0, 255))
    path = write_frames(
        tmp_path / "a.mp4", (draw_stripes(), 2400), make_canonical_timeline(), (blue, 200)
    )
    timeline = phaselib.analyze(path).timeline
    assert list_steps(timeline) == [IDLE, *STEPS, IDLE]
    durations_s = [occurrence.active_s for occurrence in timeline.list_occurrences()]
    assert durations_s == pytest.approx(
        [s.duration_s for s in make_canonical_timeline().segments], abs=6
    )


def test_analyze_lists_frozen_video_as_out_of_view_and_warns(tmp_path, synthetic_model):
    frozen = draw_scene(RETRACTION, np.random.default_rng(1))
    path = write_frames(tmp_path / "a.mp4", make_canonical_timeline(), (frozen, 1140))
    analysis = phaselib.analyze(path, model=synthetic_model)
    [span] = analysis.timeline.out_of_view
    assert (span.start_s, span.end_s) == pytest.approx((590, 1730), abs=4)
    assert list_steps(analysis.timeline) == [*STEPS, IDLE]
    assert "is frozen from 9:5" in analysis.warnings[0]


def test_analyze_rejects_entirely_frozen_recording(tmp_path, synthetic_model):
    path = write_frames(tmp_path / "a.mp4", (draw_scene(CLIP, np.random.default_rng(1)), 90))
    with pytest.raises(Refusal, match="only a frozen picture"):
        phaselib.analyze(path, model=synthetic_model)


def test_analyze_warns_of_two_operations(tmp_path, synthetic_model):
    path = write_frames(tmp_path / "a.mp4", make_canonical_timeline(), make_canonical_timeline())
    warnings = phaselib.analyze(path, model=synthetic_model).warnings
    assert "seems to hold two operations: the steps start over at 9:" in warnings[0]


def test_analyze_requires_procedure_if_two_fit(tmp_path, library_with_models):
    rng = np.random.default_rng(0)
    frames = [draw_scene(CLIP, rng, eye=index >= 30) for index in range(60)]
    path = encode(tmp_path / "both.mp4", frames, 1)
    with pytest.raises(Refusal, match="could be cataract surgery or laparoscopic cholecystectomy"):
        phaselib.analyze(path)
    assert phaselib.analyze(path, "cataract").timeline.procedure == "cataract"
