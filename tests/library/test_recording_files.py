"""Split recordings as one case, and trims."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phaselib import PhaselibError
from phaselib.decoding.editing import Edit
from phaselib.library import CaseDetails
from phaselib.media.audio import SAMPLE_RATE, AudioSource
from phaselib.media.frames import read_frames
from phaselib.media.recording import join_recordings, probe_recording
from phaselib.playback.transcoder import encode_segment
from phaselib.timeline import IDLE, Span
from phaselib.workflow.profile import Profile
from tests.media.segments import write_segments
from tests.strategies import any_timeline
from tests.support import make_tone, mux_audio, run_jobs
from tests.synthetic import (
    CALOT,
    CHOLECYSTECTOMY,
    CLEAN,
    CLIP,
    GALLBLADDER_DISSECTION,
    PACKAGING,
    PREP,
    RETRACTION,
    STEPS,
    encode,
    list_steps,
    make_canonical_timeline,
    make_timeline,
    write_synthetic_video,
)

FIRST = make_timeline((PREP, 60), (CALOT, 150), (CLIP, 30))
SECOND = make_timeline(
    (CLIP, 40), (GALLBLADDER_DISSECTION, 120), (PACKAGING, 60), (CLEAN, 70), (RETRACTION, 60)
)


@pytest.fixture
def halves(view, tmp_path):
    """Two cases: one uploaded, one from a folder."""
    first, second = (
        write_synthetic_video(tmp_path / f"{n}.mp4", timeline, n)
        for n, timeline in enumerate((FIRST, SECOND))
    )
    details = CaseDetails("cholecystectomy")
    return [
        view.recording_importer.add_by_path(first, details).case_id,
        view.uploads.add_file(second, second.name, details).case_id,
    ]


@pytest.mark.parametrize("suffixes", [(".mp4",) * 3, (".ts",) * 3, (".mkv", ".ts", ".mp4")])
def test_join_concatenates_frames_audio_and_segments(tmp_path, suffixes):
    parts = []
    for number, suffix in enumerate(suffixes):
        greys = (np.full((64, 96, 3), 20 * (4 * number + n // 5), np.uint8) for n in range(20))
        video_path = encode(tmp_path / f"{number}.mp4", greys, 5)
        parts.append(
            probe_recording(
                mux_audio(video_path, tmp_path / f"part{number}{suffix}", {1: make_tone(1.1)})
            )
        )
    write_segments(whole := join_recordings(parts), tmp_path / "copy.mp4")
    for recording in (whole, probe_recording(tmp_path / "copy.mp4")):
        assert recording.duration_s == pytest.approx(12, abs=0.05)
        frames = read_frames(recording, np.arange(12) + 0.1, 96)
        assert [round(frame.pixels.mean() / 20) for frame in frames] == list(range(12))
        samples = np.concatenate(list(AudioSource.from_recording(recording).iter_blocks(4)))[
            : 10 * SAMPLE_RATE
        ]
        assert np.flatnonzero(samples.reshape(-1, SAMPLE_RATE).std(axis=1) > 0.25).tolist() == [
            1,
            5,
            9,
        ]


def test_join_analyzes_files_as_one_case_in_selected_order(
    library_with_model, view, halves, tmp_path
):
    library = library_with_model
    run_jobs(library, "analysis")
    view.comments.save_comment(view.get_case(halves[1]), 5, "in the second")
    view.edit([halves[0]], blanked=[Span(10, 20)])
    case = view.get_case(view.parts.join(halves[::-1]))
    assert [part.name for part in case.parts] == ["1.mp4", "0.mp4"]
    assert len(view.list_cases()) == 1
    view.parts.reorder(case, [part.id for part in case.parts[::-1]])
    run_jobs(library, "analysis", "scan")
    case = view.get_case(case.id)
    assert list_steps(case.timeline) == list(STEPS)
    assert case.timeline.duration_s == 590
    assert encode_segment(view.playback.get_source(case.id), 0, 1, None).recording_duration_s == 590
    assert [comment.at_s for comment in view.comments.list_comments(case.id)] == [245]
    assert case.blanked == (Span(10, 20),)
    view.delete([case.id])
    assert (tmp_path / "0.mp4").exists()
    assert not list(library.root.glob("[cfp][aelr]*/*"))


def test_join_and_split_preserve_confirmed_steps(library_with_model, view, halves):
    run_jobs(library_with_model, "analysis")
    view.revisions.store(view.get_case(halves[0]), FIRST)
    with pytest.raises(PhaselibError, match="Only some of these cases are confirmed"):
        view.parts.join(halves)
    view.revisions.store(view.get_case(halves[1]), SECOND)
    case = view.get_case(view.parts.join(halves))
    assert case.confirmed
    assert case.timeline == make_canonical_timeline()
    view.parts.split(case)
    second, first = view.list_cases()
    assert (list_steps(first.timeline), list_steps(second.timeline)) == (
        list_steps(FIRST),
        list_steps(SECOND),
    )
    assert first.timeline.segments[-1].cut_off
    assert second.timeline.segments[0].cut_off
    view.delete([first.id])
    assert second.parts[0].verify_path()


def test_trim_keeps_timestamps_and_is_reversible(library_with_model, view, cholecystectomy_video):
    case_id = view.recording_importer.add_by_path(
        cholecystectomy_video, CaseDetails("cholecystectomy")
    ).case_id
    run_jobs(library_with_model, "analysis")
    view.parts.trim(view.get_case(case_id), Span(100, 380))
    run_jobs(library_with_model, "analysis")
    case = view.get_case(case_id)
    assert list_steps(case.timeline) == [IDLE, CALOT, CLIP, GALLBLADDER_DISSECTION]
    assert case.timeline.duration_s == 380
    assert case.timeline.segments[2].start_s == pytest.approx(210, abs=3)
    assert case.redaction.is_blanked(99)
    assert case.redaction.is_blanked(380)
    assert not case.redaction.is_blanked(100)
    session = view.editor.open(case)
    session = view.editor.edit(case_id, session.version, session.work, Edit("is", 150, CALOT))
    assert not session.overtaken
    assert session.work.timeline.segments[1].start_s == 100
    assert not view.editor.confirm(case_id, session.version, session.work, False).overtaken
    assert Profile(view.get_case(case_id).timeline, CHOLECYSTECTOMY).deviations == ()

    view.parts.trim(view.get_case(case_id), None)
    view.revisions.store(view.get_case(case_id), make_canonical_timeline())
    view.parts.trim(view.get_case(case_id), Span(20, 570))
    [entry] = view.list_case_summaries("cholecystectomy")
    assert Profile(entry.timeline, CHOLECYSTECTOMY).get_durations_s(False).keys() == set(
        STEPS[1:-1]
    )
    view.parts.trim(view.get_case(case_id), None)
    assert view.get_case(case_id).timeline == make_canonical_timeline()


@given(any_timeline, st.floats(0, 0.9), st.floats(0.01, 1))
def test_apply_trim_keeps_steps_inside_span_and_removes_others(timeline, start, length):
    trim = Span(start * timeline.duration_s, (start + length) * timeline.duration_s)
    trimmed = timeline.apply_trim(trim)
    times_s = np.linspace(0, trimmed.duration_s, 200, endpoint=False)
    expected = np.where(times_s < trim.start_s, IDLE, timeline.get_steps_at(times_s))
    assert (trimmed.get_steps_at(times_s) == expected).all()
    assert trimmed.apply_trim(trim) == trimmed
    assert trimmed.duration_s == min(trim.end_s, timeline.duration_s)
