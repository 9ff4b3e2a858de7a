import av
import numpy as np
import pytest

from phaselib import PhaselibError
from phaselib.media.frames import read_frames
from phaselib.media.recording import probe_recording
from tests.media.segments import write_segments
from tests.support import EDGE_CASE_RECORDINGS, read_displayed_second


def assert_on_the_clock(recording, name, **options):
    duration_s, first_s = EDGE_CASE_RECORDINGS[name]
    assert recording.duration_s == pytest.approx(duration_s, abs=0.2)
    for times_s in ([0, 1, 4, 8, 9.6, 11, 16], [7], np.arange(int(duration_s))):
        times_s = [time_s for time_s in times_s if time_s < duration_s]
        frames = list(read_frames(recording, times_s, 160, **options))
        assert [frame.time_s for frame in frames] == pytest.approx(times_s, abs=0.041)
        presentation_times_s = [
            read_displayed_second(frame.pixels.mean()) - first_s for frame in frames
        ]
        assert presentation_times_s == pytest.approx(times_s, abs=0.2)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("name", EDGE_CASE_RECORDINGS)
def test_read_frames_returns_frame_at_each_requested_time(edge_case_recordings, name, dense):
    assert_on_the_clock(probe_recording(edge_case_recordings / name), name, dense=dense)


@pytest.mark.parametrize("name", EDGE_CASE_RECORDINGS)
def test_encode_segments_keeps_timestamps_and_aspect_ratio(edge_case_recordings, name, tmp_path):
    original = probe_recording(edge_case_recordings / name)
    write_segments(original, tmp_path / "copy.mp4")
    copy = probe_recording(tmp_path / "copy.mp4")
    assert_on_the_clock(copy, name)
    assert copy.is_plain_video
    height, width = next(read_frames(original, [0], 160)).pixels.shape[:2]
    assert copy.width / copy.height == pytest.approx(width / height, rel=0.02)


@pytest.mark.parametrize(
    ("name", "silent_s"),
    [("late-clock.ts", ()), ("late-audio.mp4", range(5)), ("audio-gap.mkv", range(5, 10))],
)
def test_encode_segments_keeps_audio_timestamps(edge_case_recordings, name, silent_s, tmp_path):
    write_segments(probe_recording(edge_case_recordings / name), tmp_path / "copy.mp4")
    with av.open(tmp_path / "copy.mp4") as copy:
        samples = np.concatenate([chunk.to_ndarray()[0] for chunk in copy.decode(audio=0)])
    loud = [abs(samples[s * 48_000 + 12_000 :][:24_000]).max() > 0.02 for s in range(19)]
    assert loud == [second not in silent_s for second in range(19)]


def test_read_frames_applies_rotation_and_pixel_aspect_ratio(edge_case_recordings):
    shapes = {
        name: next(
            read_frames(probe_recording(edge_case_recordings / name), [1], 1000)
        ).pixels.shape[:2]
        for name in ("plain.mp4", "rotated.mp4", "interlaced.MTS")
    }
    assert shapes == {"plain.mp4": (96, 160), "rotated.mp4": (160, 96), "interlaced.MTS": (96, 213)}


def test_probe_warns_only_of_truncated_recording(edge_case_recordings):
    warned = {
        name: warnings
        for name in EDGE_CASE_RECORDINGS
        if (warnings := probe_recording(edge_case_recordings / name).warnings)
    }
    assert list(warned) == ["cut-short.mp4"]
    assert "should last 0:20, but its pictures end at 0:11" in warned["cut-short.mp4"][0]


def test_probe_rejects_recording_without_index(edge_case_recordings):
    with pytest.raises(PhaselibError, match=r"no-index\.mp4 has no index"):
        probe_recording(edge_case_recordings / "no-index.mp4")


def test_probe_and_segments_sequence_concatenated_transport_streams(edge_case_recordings, tmp_path):
    joined = tmp_path / "joined.ts"
    joined.write_bytes(2 * (edge_case_recordings / "late-clock.ts").read_bytes())
    write_segments(probe_recording(joined), tmp_path / "copy.mp4")
    for recording in (probe_recording(joined), probe_recording(tmp_path / "copy.mp4")):
        assert recording.duration_s == pytest.approx(40, abs=0.1)
        presentation_times_s = [
            read_displayed_second(f.pixels.mean())
            for f in read_frames(recording, [19, 21, 38], 160)
        ]
        assert presentation_times_s == pytest.approx([19, 1, 18], abs=0.2)
