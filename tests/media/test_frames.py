from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phaselib import PhaselibError
from phaselib.media import decord_reader
from phaselib.media.discovery import list_recordings
from phaselib.media.frames import read_frames
from phaselib.media.prefetch import prefetch_frames, read_ahead
from phaselib.media.recording import probe_recording
from phaselib.media.validation import check_recording
from phaselib.pipeline import sampling
from tests.media.segments import write_segments
from tests.synthetic import encode

FRAMES, FPS = 200, 10
KINDS = {
    "closed.mp4": {},
    "open-gop.mp4": {"x264-params": "open-gop=1:b-adapt=0:bframes=3"},
    "open-gop.mkv": {"x264-params": "open-gop=1:b-adapt=0:bframes=3"},
    "open-gop.ts": {"x264-params": "open-gop=1:b-adapt=0:bframes=3"},
    "hevc.mp4": {"codec": "libx265", "x265-params": "log-level=none"},
    "mpeg2.mkv": {"codec": "mpeg2video", "bf": "2", "b": "2M"},
}


def draw_number(number):
    """A picture that spells its number in eight bars."""
    bars = np.unpackbits(np.uint8(number)).repeat(16) * np.uint8(255)
    return np.ascontiguousarray(np.broadcast_to(bars[None, :, None], (64, 128, 3)))


def read_number(pixels):
    return int(np.packbits(pixels[32, 8::16, 1] > 128)[0])


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("numbered")
    return {
        name: probe_recording(
            encode(directory / name, map(draw_number, range(FRAMES)), FPS, 22, **options)
        )
        for name, options in KINDS.items()
    }


@pytest.mark.parametrize("name", KINDS)
@given(st.lists(st.integers(0, FRAMES - 1), max_size=12), st.floats(0, 0.09))
def test_read_frames_returns_displayed_frame_for_any_times(recordings, name, numbers, late_s):
    frames = read_frames(recordings[name], np.array(numbers) / FPS + late_s, 128)
    assert [read_number(frame.pixels) for frame in frames] == sorted(set(numbers))
    with prefetch_frames(recordings[name], np.array(numbers) / FPS + late_s, 128) as frames:
        assert [read_number(frame.pixels) for frame in frames] == sorted(set(numbers))


@given(st.integers(1, 150))
def test_sample_coarse_bounds_gaps_for_any_keyframe_interval(recordings, apart):
    whole = recordings["closed.mp4"]
    times_s = np.arange(2000) / FPS
    index = replace(whole.index, times_s=times_s, keyframe_indices=np.arange(0, 2000, apart))
    scan_s = sampling.sample_coarse(replace(whole, index=index, duration_s=200), interval_s=2)
    assert np.diff(scan_s).max() <= 3


def test_decord_reader_matches_pyav_frames(cholecystectomy_video):
    recording, times_s = probe_recording(cholecystectomy_video), np.arange(0, 590, 7.0)
    by_decord = list(decord_reader.decode_frames(recording, times_s, (96, 54)))
    by_pyav = [frame.pixels for frame in read_frames(recording, times_s, 96)]
    assert len(by_decord) == len(times_s)
    assert abs(np.array(by_decord, float) - by_pyav).mean(axis=(1, 2, 3)).max() < 3


def test_decord_reader_rejects_large_frames_with_sparse_keyframes(recordings):
    full_hd = replace(recordings["closed.mp4"], width=1920, height=1080)
    one_key = replace(full_hd, index=replace(full_hd.index, keyframe_indices=np.array([0])))
    assert decord_reader.supports_recording(full_hd)
    assert not decord_reader.supports_recording(one_key)


def test_read_frames_applies_display_rotation(tmp_path):
    white_on_the_left = [draw_number(0b11000000)] * 5
    path = encode(tmp_path / "turned.mp4", white_on_the_left, FPS, rotation=90)
    [frame] = read_frames(probe_recording(path), [0], 128)
    assert frame.pixels.shape == (128, 64, 3)
    assert frame.pixels[-20:].min() > 200


def test_read_frames_falls_back_to_pyav_when_decord_stops(recordings, monkeypatch):
    monkeypatch.setattr(decord_reader, "decode_frames", lambda *_: iter([draw_number(0)]))
    frames = read_frames(recordings["closed.mp4"], [0, 1, 2], 128, dense=True)
    assert [read_number(frame.pixels) for frame in frames] == [0, 10, 20]


def test_encode_segments_keeps_frame_order_of_h264_in_avi(tmp_path):
    recording = probe_recording(encode(tmp_path / "old.avi", map(draw_number, range(60)), FPS))
    write_segments(recording, tmp_path / "copy.mp4")
    frames = read_frames(probe_recording(tmp_path / "copy.mp4"), np.arange(60) / FPS, 128)
    assert [read_number(frame.pixels) for frame in frames] == list(range(60))


@pytest.mark.parametrize("name", ["open-gop.mkv", "hevc.mp4"])
def test_encode_segments_removes_metadata(recordings, name, tmp_path):
    assert b"Patient Name" in recordings[name].path.read_bytes()
    write_segments(recordings[name], tmp_path / "copy.mp4")
    assert b"Patient Name" not in (tmp_path / "copy.mp4").read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"Dear colleague,\nhere is the recording.\n" * 50, "is not a video recording"),
        (b"ffconcat version 1.0\nfile other.mp4\n", "is not a video recording"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\nother.mp4\n", "is not a video recording"),
    ],
)
def test_check_recording_rejects_non_video_file_by_display_name(tmp_path, content, cause):
    encode(tmp_path / "other.mp4", map(draw_number, range(5)), FPS)
    (tmp_path / "upload").write_bytes(content)
    with pytest.raises(PhaselibError, match=f"^case 7.mp4 {cause}"):
        check_recording(tmp_path / "upload", "case 7.mp4")


def test_probe_rejects_audio_only_file(tmp_path):
    with av.open(tmp_path / "talk.mp4", "w") as container:
        track = container.add_stream("aac", 8000, layout="mono")
        chunk = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        chunk.sample_rate = 8000
        container.mux(track.encode(chunk) + track.encode(None))
    with pytest.raises(PhaselibError, match="has no video track"):
        probe_recording(tmp_path / "talk.mp4")


def test_probe_rejects_recording_over_duration_limit(tmp_path):
    with pytest.raises(PhaselibError, match="The limit is 24 hours"):
        probe_recording(
            encode(tmp_path / "days.mp4", map(draw_number, range(100)), Fraction(1, 1024))
        )


def test_list_recordings_skips_hidden_and_non_video_files(tmp_path):
    (tmp_path / "2026").mkdir()
    for name in ("a.MP4", "._a.MP4", "notes.txt", "2026/b.mts"):
        (tmp_path / name).touch()
    assert list_recordings(tmp_path) == [tmp_path / "2026/b.mts", tmp_path / "a.MP4"]


def test_read_ahead_bounds_buffer_and_propagates_error():
    read = []

    def iter_frames():
        for number in range(1, 100):
            read.append(number)
            yield number
        raise OSError("drive gone")

    with (
        read_ahead(iter_frames(), max_frame_count=5) as ahead,
        pytest.raises(OSError, match="drive gone"),
    ):
        for number in ahead:
            assert number <= len(read) <= number + 5
