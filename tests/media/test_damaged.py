"""The recordings of `damaged-recordings`, and their relatives."""

import shutil
import subprocess

import av
import numpy as np
import pytest

import phaselib
from phaselib.errors import PhaselibError
from phaselib.media.audio import SAMPLE_RATE, AudioSource
from phaselib.media.audio_removal import write_without_audio
from phaselib.media.clips import Cut, write_clip
from phaselib.media.frames import read_frames
from phaselib.media.recording import join_recordings, probe_recording
from phaselib.media.redaction import Box, Redaction
from phaselib.progress import ignore_progress
from phaselib.timeline import Span
from tests.media.segments import write_segments
from tests.synthetic import make_canonical_timeline, write_synthetic_video

COLOR = np.array([190, 70, 50])


def run_ffmpeg(*arguments):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True).stdout


def read_frame(path, time_s=0):
    [frame] = read_frames(probe_recording(path), [time_s], 160)
    return frame.pixels.astype(int)


def list_audible_seconds(recording):
    samples = np.concatenate(list(AudioSource.from_recording(recording).iter_blocks(10)))
    seconds = samples[: len(samples) // SAMPLE_RATE * SAMPLE_RATE].reshape(-1, SAMPLE_RATE)
    return np.flatnonzero(seconds.std(axis=1) > 0.03).tolist()


def write_still_video(path, pixels, pixel_format="yuv420p", colorspace=None, **options):
    frame = av.VideoFrame.from_ndarray(pixels, "rgb48le" if pixels.itemsize == 2 else "rgb24")
    frame = frame.reformat(format=pixel_format, dst_colorspace=colorspace, dst_color_range="MPEG")
    planes = np.concatenate([np.frombuffer(plane, np.uint8) for plane in frame.planes])
    path.with_suffix(".yuv").write_bytes(planes.tobytes() * 5)
    source = ["-f", "rawvideo", "-pix_fmt", pixel_format, "-s", f"{frame.width}x{frame.height}"]
    tags = [text for key, value in options.items() for text in (f"-{key}", value)]
    run_ffmpeg(*source, "-r", 5, "-i", path.with_suffix(".yuv"), *tags, path)
    return path


@pytest.mark.parametrize(
    ("name", "duration_s"), [("zero-padded.ts", 60), ("stream-id-changes.ts", 120)]
)
def test_probe_reads_whole_transport_stream(damaged_recordings, name, duration_s):
    recording = probe_recording(damaged_recordings / name)
    assert recording.duration_s == pytest.approx(duration_s, abs=0.1)
    assert recording.warnings == ()
    assert len(list(read_frames(recording, range(duration_s), 32))) == duration_s


def test_probe_reads_past_zeros_in_middle_of_transport_stream(damaged_recordings, tmp_path):
    content = (damaged_recordings / "intact.ts").read_bytes()
    (tmp_path / "a.ts").write_bytes(content[:1_000_000] + bytes(200_000) + content[1_200_000:])
    recording = probe_recording(tmp_path / "a.ts")
    assert recording.duration_s == pytest.approx(60, abs=0.1)
    assert "gap without pictures: 0:05 at 0:23" in recording.warnings[0]


def test_probe_warns_of_dropout(damaged_recordings):
    recording = probe_recording(damaged_recordings / "dropout.ts")
    assert len(recording.index.presentation_order) > 990
    assert "gap without pictures: 0:20 at 0:20" in recording.warnings[0]


def test_probe_reads_past_damaged_fragment(damaged_recordings):
    recording = probe_recording(damaged_recordings / "damaged-fragment.mp4")
    assert recording.duration_s == pytest.approx(60, abs=0.1)
    assert "gap without pictures" in recording.warnings[0]
    assert len(list(read_frames(recording, range(35, 60), 32))) == 25
    assert list_audible_seconds(recording)[-1] >= 58


def test_read_frames_decodes_intra_refresh_like_plain_stream(damaged_recordings):
    times_s = np.arange(0, 60, 3.52)
    expected, actual = (
        [
            frame.pixels.astype(int)
            for frame in read_frames(probe_recording(damaged_recordings / name), times_s, 48)
        ]
        for name in ("intact.ts", "intra-refresh.mp4")
    )
    assert len(actual) == len(times_s)
    assert np.abs(np.subtract(actual, expected)).mean(axis=(1, 2, 3)).max() < 3


def test_analyze_rejects_mostly_unreadable_recording_when_forced(synthetic_model, tmp_path):
    content = bytearray(
        write_synthetic_video(tmp_path / "a.mp4", make_canonical_timeline()).read_bytes()
    )
    start, end = len(content) // 10, content.rindex(b"moov") - 8
    content[start:end] = bytes(end - start)
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(phaselib.Refusal, match=r"only \d+% of it could be read"):
        phaselib.analyze(tmp_path / "a.mp4", model=synthetic_model, anyway=True)


def test_analyze_fails_if_file_is_overwritten_during_analysis(
    synthetic_model, cholecystectomy_video, tmp_path
):
    path = shutil.copy(cholecystectomy_video, tmp_path / "a.mp4")
    replacements = [
        write_synthetic_video(
            tmp_path / "b.mp4", make_canonical_timeline(150, 60, 70, 120, 60, 70, 60), seed=1
        )
    ]

    def overwrite(stage, _):
        if stage == "Finding the steps" and replacements:
            shutil.copy(replacements.pop(), path)

    with pytest.raises(PhaselibError, match="changed while it was being read"):
        phaselib.analyze(path, model=synthetic_model, progress=overwrite)


@pytest.mark.parametrize(
    "names", [["second-audio-track.mkv"], ["part-1-48k.mp4", "part-2-44k.mp4"]]
)
def test_audio_source_and_segments_are_continuous_across_tracks_and_parts(
    damaged_recordings, tmp_path, names
):
    recording = join_recordings([probe_recording(damaged_recordings / name) for name in names])
    write_segments(recording, tmp_path / "copy.mp4")
    expected = set(range(int(recording.duration_s) - 1))
    assert expected <= set(list_audible_seconds(recording))
    assert expected <= set(list_audible_seconds(probe_recording(tmp_path / "copy.mp4")))


def test_write_without_audio_keeps_second_video_track(damaged_recordings, tmp_path):
    write_without_audio(probe_recording(damaged_recordings / "two-cameras.mp4"), tmp_path / "copy")
    expected, actual = (
        run_ffmpeg("-i", path, "-map", "0:v", "-c", "copy", "-f", "streamhash", "-")
        for path in (damaged_recordings / "two-cameras.mp4", tmp_path / "copy")
    )
    assert actual == expected


def test_write_without_audio_keeps_container_aspect_ratio(damaged_recordings, tmp_path):
    copy = write_without_audio(
        probe_recording(damaged_recordings / "container-aspect.mkv"), tmp_path / "copy"
    )
    assert (copy.width, copy.height, copy.has_audio) == (128, 96, False)


def test_write_without_audio_erases_audio_inside_dv_frames(damaged_recordings, tmp_path):
    write_without_audio(probe_recording(damaged_recordings / "with-audio.dv"), tmp_path / "copy")
    run_ffmpeg("-i", tmp_path / "copy", "-c", "copy", "-f", "rawvideo", tmp_path / "frames.dv")
    assert not probe_recording(tmp_path / "frames.dv").has_audio
    assert (read_frame(tmp_path / "copy") == read_frame(damaged_recordings / "with-audio.dv")).all()


@pytest.mark.parametrize("name", ["damaged-fragment.mp4", "appended.mp4"])
def test_write_without_audio_rejects_file_with_unreadable_part(damaged_recordings, tmp_path, name):
    shutil.copy(damaged_recordings / "damaged-fragment.mp4", tmp_path)
    unindexed = (damaged_recordings / "intact.ts").read_bytes()[:300_000]
    (tmp_path / "appended.mp4").write_bytes(
        (damaged_recordings / "two-cameras.mp4").read_bytes() + unindexed
    )
    with pytest.raises(PhaselibError, match="lose its unreadable parts"):
        write_without_audio(probe_recording(tmp_path / name), tmp_path / "copy")


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_frames_clips_and_segments_apply_mirroring_before_masks(
    damaged_recordings, tmp_path, rotation
):
    path = tmp_path / "mirrored.mp4"
    with av.open(damaged_recordings / "part-1-48k.mp4") as source, av.open(path, "w") as target:
        track = target.add_stream_from_template(source.streams.video[0])
        track.set_display_rotation(rotation, hflip=True)
        for packet in (packet for packet in source.demux(video=0) if packet.size):
            packet.stream = track
            target.mux(packet)
    expected = np.rot90(read_frame(damaged_recordings / "part-1-48k.mp4"), rotation // 90)[:, ::-1]
    redaction = Redaction((Box(0, 0, 0.5, 0.25),))
    write_clip(
        [Cut(probe_recording(path), Span(0, 1), redaction)], tmp_path / "clip.mp4", ignore_progress
    )
    write_segments(probe_recording(path), tmp_path / "copy.mp4")
    assert (read_frame(path) == expected).all()
    assert np.abs(read_frame(tmp_path / "copy.mp4").astype(int) - expected).mean() < 6
    assert np.abs(read_frame(tmp_path / "clip.mp4") - redaction.apply_masks(expected, 0)).mean() < 6


def encode_hdr(transfer):
    """Return the 16-bit BT.2020 codes of `COLOR`, by the encoding side of BT.2100."""
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * (to_bt2020 @ (COLOR / 255) ** 2.4)
    if transfer == "smpte2084":
        power = (nits / 10_000) ** (2610 / 16384)
        return 65535 * ((107 / 128 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000) ** (-0.2 / 1.2)
    upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return 65535 * np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


@pytest.mark.usefixtures("damaged_recordings")
@pytest.mark.parametrize("kind", ["smpte2084", "arib-std-b67", "untagged HD", "untagged SD"])
def test_frames_clips_and_segments_preserve_colors(tmp_path, kind):
    path = tmp_path / "a.mkv"
    if kind.startswith("untagged"):
        shape, matrix = ((720, 1280), "ITU709") if "HD" in kind else ((96, 128), "ITU601")
        write_still_video(path, np.full((*shape, 3), COLOR, np.uint8), "yuv422p", matrix)
    else:
        pixels = np.full((96, 128, 3), encode_hdr(kind)).astype(np.uint16)
        tags = {"color_trc": kind, "color_primaries": "bt2020"}
        write_still_video(path, pixels, "yuv420p10le", "BT2020", **tags)
        metadata = "h264_metadata=matrix_coefficients=9"
        run_ffmpeg("-i", path, "-c", "copy", "-bsf:v", metadata, path := tmp_path / "a.mp4")
    write_clip(
        [Cut(probe_recording(path), Span(0, 1), Redaction())],
        tmp_path / "clip.mp4",
        ignore_progress,
    )
    write_segments(probe_recording(path), tmp_path / "copy.mp4")
    colors = [read_frame(p)[40, 40] for p in (path, tmp_path / "clip.mp4", tmp_path / "copy.mp4")]
    assert np.abs(colors - COLOR).max() <= 5
