"""Sound on the recording's clock, and a recording without it."""

import numpy as np
import pytest

from phaselib import PhaselibError
from phaselib.media import pyav_reader
from phaselib.media.audio import SAMPLE_RATE, AudioSource
from phaselib.media.audio_removal import write_without_audio
from phaselib.media.recording import probe_recording
from tests.support import EDGE_CASE_RECORDINGS, make_tone, mux_audio
from tests.synthetic import CLIP, make_timeline, write_synthetic_video


def find_loud_seconds(audio):
    samples = np.concatenate(list(audio.iter_blocks(4)))
    seconds = samples[: len(samples) // SAMPLE_RATE * SAMPLE_RATE].reshape(-1, SAMPLE_RATE)
    return np.flatnonzero(seconds.std(axis=1) > 0.25).tolist()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_audio_source_keeps_timestamps_with_late_start_and_gap(tmp_path, suffix):
    video_path = write_synthetic_video(tmp_path / "a.mp4", make_timeline((CLIP, 20)))
    path = mux_audio(video_path, tmp_path / f"b{suffix}", {3: make_tone(2), 12: make_tone(1.2)})
    assert find_loud_seconds(AudioSource.from_recording(probe_recording(path))) == [3, 4, 12]


def test_audio_source_continues_after_timestamp_reset(tmp_path):
    part = mux_audio(
        write_synthetic_video(tmp_path / "a.mp4", make_timeline((CLIP, 20)), fps=5),
        tmp_path / "b.ts",
        {0: np.r_[0 * make_tone(5), make_tone(1), 0 * make_tone(13.9)]},
    )
    (tmp_path / "joined.ts").write_bytes(2 * part.read_bytes())
    assert find_loud_seconds(
        AudioSource.from_recording(probe_recording(tmp_path / "joined.ts"))
    ) == [5, 25]


@pytest.mark.parametrize(("offset_s", "loud"), [(0, [4]), (3, [7]), (-2, [2]), (30, [])])
def test_from_microphone_applies_offset(tmp_path, offset_s, loud):
    path = mux_audio(
        None, tmp_path / "mic.flac", {0: np.r_[0 * make_tone(4), make_tone(1), 0 * make_tone(1)]}
    )
    audio = AudioSource.from_microphone(path, path.name, offset_s, 20)
    assert (find_loud_seconds(audio) if loud else list(audio.iter_blocks(4))) == loud


def test_from_microphone_rejects_file_without_audio(tmp_path):
    (tmp_path / "list.wav").write_text("#EXTM3U\nother.wav\n")
    for path, cause in (
        (tmp_path / "list.wav", "not a sound file"),
        (write_synthetic_video(tmp_path / "a.mp4", make_timeline((CLIP, 2))), "has no sound"),
    ):
        with pytest.raises(PhaselibError, match=cause):
            AudioSource.from_microphone(path, path.name, 0, 20)


@pytest.mark.parametrize("name", EDGE_CASE_RECORDINGS)
def test_write_without_audio_keeps_identical_frames(edge_case_recordings, tmp_path, name):
    original = probe_recording(edge_case_recordings / name)
    copy = write_without_audio(original, tmp_path / "copy")
    assert not copy.has_audio
    first, second = (
        [
            frame.to_ndarray(format="gray")
            for _, frame in pyav_reader.decode_frames(
                recording, recording.index.presentation_times_s[[0, 9, -9]]
            )
        ]
        for recording in (original, copy)
    )
    assert len(first) == 3
    assert all(map(np.array_equal, first, second, strict=True))
