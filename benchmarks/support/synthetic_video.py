"""Full-size recordings made from operations that are stored small and at a low frame rate."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from phaselib import read_timelines
from phaselib.media.frames import read_frames
from phaselib.media.image import Pixels
from phaselib.media.recording import probe_recording
from phaselib.procedures import normalize_label
from phaselib.system.files import write_atomically
from phaselib.system.paths import get_cache_directory
from phaselib.timeline import Segment, Span, Timeline

FPS = 25
DEFAULT_DURATION_S = 1800
WIDTH, HEIGHT = 1920, 1080
CATARACT_CASE = "coach1206"

_MARGIN = 24
_GRAIN = 6
# The fastest preset, with the tools turned back on that make real recordings costly to decode.
_X264 = "cabac=1:deblock=0,0:8x8dct=1:bframes=2:scenecut=0:vbv-maxrate=12000:vbv-bufsize=20000"


@dataclass(frozen=True)
class Kind:
    """A recorder's container and codec settings."""

    options: str
    suffix: str = ".mp4"


_H264 = "-c:v libx264 -preset ultrafast -x264-params cabac=1:deblock=0,0:bframes=2:scenecut=0"
KINDS = {
    "H.264 480p": Kind(f"-s 854x480 {_H264} -g 25 -b:v 2M"),
    "H.264 1080p": Kind(f"{_H264} -g 25 -b:v 10M"),
    "H.264 1080p, keys 10 s apart": Kind(f"{_H264} -g 250 -b:v 10M"),
    "H.264 4K": Kind(f"-s 3840x2160 {_H264} -g 25 -b:v 25M"),
    "HEVC 1080p": Kind("-c:v libx265 -preset ultrafast -x265-params log-level=0 -g 50 -b:v 6M"),
    "MPEG-2 1080i": Kind("-c:v mpeg2video -flags +ilme+ildct -top 1 -g 12 -bf 2 -b:v 15M", ".ts"),
}


def make_full_hd(
    operation: Path, duration_s: int, key_every_s: Sequence[int], slowdown: float = 1
) -> list[Path]:
    """Return cached or new 1080p H.264 at 10 Mb/s for each key frame interval.

    Each second of `operation` lasts for `slowdown` seconds.
    """
    recording = probe_recording(operation)
    times_s = recording.index.presentation_times_s
    source_times_s = np.arange(duration_s * FPS) / FPS / slowdown
    nearest = np.searchsorted((times_s[1:] + times_s[:-1]) / 2, source_times_s)
    stored = (frame.pixels for frame in read_frames(recording, times_s[: nearest[-1] + 1], WIDTH))
    frame_runs = zip(stored, np.bincount(nearest).tolist(), strict=False)
    return _write_videos(f"{operation.stem}-{duration_s}s", frame_runs, key_every_s)


def make_cataract_video(data: Path, duration_s: int) -> tuple[Path, Timeline]:
    """Return the start of a real operation that is slowed to 30 minutes, and its true steps."""
    directory = data / "cataract-operations" / "operations"
    truth = read_timelines(directory / "coach-timelines.csv", "cataract")[CATARACT_CASE]
    slowdown = DEFAULT_DURATION_S / truth.duration_s
    [path] = make_full_hd(directory / f"{CATARACT_CASE}.mp4", duration_s, [1], slowdown)
    segments = tuple(
        Segment(segment.start_s * slowdown, segment.end_s * slowdown, segment.step)
        for segment in truth.segments
    )
    return path, replace(truth, segments=segments).apply_trim(Span(0, duration_s))


def transcode(source: Path, kind: str, start_s: int, duration_s: int) -> Path:
    """Re-encode part of a recording from `make_full_hd` in another recorder's format."""
    name = f"{source.stem}-{start_s}+{duration_s}s-{normalize_label(kind)}{KINDS[kind].suffix}"
    if not (path := source.with_name(name)).exists():
        with write_atomically(path) as partial:
            muxer = "mp4" if path.suffix == ".mp4" else "mpegts"
            cut = ("-ss", start_s, "-t", duration_s, "-i", source)
            run_ffmpeg(*cut, *KINDS[kind].options.split(), "-f", muxer, partial)
    return path


def run_ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)], check=True)


def _write_videos(
    name: str, frame_runs: Iterable[tuple[Pixels, int]], key_every_s: Sequence[int]
) -> list[Path]:
    directory = get_cache_directory() / "benchmarks"
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"{name}-key{key_interval_s}s.mp4" for key_interval_s in key_every_s]
    with ExitStack() as stack:
        outputs = []
        for path, interval_s in zip(paths, key_every_s, strict=True):
            if not path.exists():
                mp4 = stack.enter_context(
                    av.open(stack.enter_context(write_atomically(path)), "w", "mp4")
                )
                options = {
                    "preset": "ultrafast",
                    "x264-params": f"{_X264}:keyint={interval_s * FPS}",
                }
                track = mp4.add_stream("libx264", FPS, options, width=WIDTH, height=HEIGHT)
                track.codec_context.bit_rate = 10_000_000
                track.codec_context.thread_type = "FRAME"
                outputs.append((mp4, track))
        for number, planes in enumerate(_simulate_motion(frame_runs) if outputs else ()):
            frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
            frame.pts = number
            for mp4, track in outputs:
                mp4.mux(track.encode(frame))
        for mp4, track in outputs:
            mp4.mux(track.encode(None))
    return paths


def cut_to_duration(source: Path, duration_s: int, directory: Path) -> Path:
    """Cut or loop a recording to another length, without re-encoding."""
    path = directory / f"{source.stem}-for-{duration_s}s{source.suffix}"
    run_ffmpeg("-stream_loop", -1, "-i", source, "-t", duration_s, "-c", "copy", path)
    return path


def _simulate_motion(frame_runs: Iterable[tuple[Pixels, int]]) -> Iterator[NDArray[np.uint8]]:
    """Repeat each still, with camera motion and different noise in every frame."""
    numbers = count()
    rng = np.random.default_rng(0)
    grain = rng.integers(0, _GRAIN + 1, (2 * HEIGHT, 2 * WIDTH), dtype=np.uint8)
    size = (WIDTH + 2 * _MARGIN, HEIGHT + 2 * _MARGIN)
    for pixels, frames in frame_runs:
        large = cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)
        flat = cv2.cvtColor(large, cv2.COLOR_RGB2YUV_I420)
        luma = flat[: size[1]].clip(_GRAIN // 2) - _GRAIN // 2
        chroma = flat[size[1] :].reshape(2, size[1] // 2, size[0] // 2)
        for number in islice(numbers, frames):
            x, y = (round(_MARGIN / 2 * (1 + np.sin(number / pace))) for pace in (9, 13))
            top, left = rng.integers(0, (HEIGHT, WIDTH))
            noisy = cv2.add(
                luma[2 * y : 2 * y + HEIGHT, 2 * x : 2 * x + WIDTH],
                grain[top : top + HEIGHT, left : left + WIDTH],
            )
            colour = chroma[:, y : y + HEIGHT // 2, x : x + WIDTH // 2].reshape(-1, WIDTH)
            yield np.concatenate([noisy, colour])
