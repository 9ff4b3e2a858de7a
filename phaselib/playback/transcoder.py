"""The calls that a transcoder process serves. It keeps its decoder open between segments."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from phaselib.errors import PhaselibError
from phaselib.media.frames import read_frames
from phaselib.media.image import encode_jpeg
from phaselib.media.probe_cache import probe_files
from phaselib.media.recording import Recording
from phaselib.media.segments import count_segments, encode_segments
from phaselib.playback.source import PlaybackSource
from phaselib.progress import Progress
from phaselib.timeline import Span

# Planning a pass takes time in proportion to its length, which delays its first segment.
_SEGMENTS_PER_PASS = 120
_THUMBNAIL_SIDE_PX = 256
_PASSES: dict[tuple[str, int, int], Iterator[bytes]] = {}
"""The open decoding pass, by source version, decimation and the index of its next segment."""


@dataclass(frozen=True)
class EncodedSegment:
    content: bytes
    recording_duration_s: float
    segment_count: int
    has_audio: bool
    decimation: int
    """The factor by which its frame rate is reduced."""
    cpu_time_s: float | None
    """The cost of encoding. None for the first segment of a pass, which includes a seek."""


def encode_segment(
    source: PlaybackSource, index: int, decimation: int, _: Progress
) -> EncodedSegment:
    recording, started_at = _probe_source(source), time.process_time()
    if index >= (segment_count := count_segments(recording)):
        index = segment_count - 1  # a player learns the duration only from its first segment
    has_audio = source.keeps_audio and recording.has_audio
    segments = _PASSES.pop((source.version, decimation, index), None)
    _PASSES.clear()
    is_continued = bool(content := segments and next(segments, None))
    if not (segments and content):
        indices = range(index, min(index + _SEGMENTS_PER_PASS, segment_count))
        segments = encode_segments(recording, indices, source.redaction, has_audio, decimation)
        content = next(segments)
    _PASSES[source.version, decimation, index + 1] = segments
    cpu_time_s = time.process_time() - started_at if is_continued else None
    return EncodedSegment(
        content, recording.duration_s, segment_count, has_audio, decimation, cpu_time_s
    )


def render_filmstrip(source: PlaybackSource, span: Span, count: int, _: Progress) -> bytes:
    """Return a JPEG of `count` redacted frames side by side, spread evenly over `span`."""
    recording, redaction = _probe_source(source), source.redaction
    interval_s = span.duration_s / count
    times_s = span.start_s + (np.arange(count) + 0.5) * interval_s
    times_s = recording.snap_to_keyframes(times_s, interval_s / 2)
    frame_times_s = recording.snap_to_frame_times(times_s).tolist()
    pixels_by_time = {
        frame.time_s: redaction.apply_masks(frame.pixels, frame.time_s)
        for frame in read_frames(recording, times_s, _THUMBNAIL_SIDE_PX, thread_count=1)
    }
    if not pixels_by_time:
        raise PhaselibError(f"No frame of {recording.name} could be read.")
    black = np.zeros_like(next(iter(pixels_by_time.values())))
    thumbnails = [
        black
        if time_s >= recording.duration_s or any(map(redaction.is_blanked, (time_s, frame_s)))
        else pixels_by_time.get(frame_s, black)
        for time_s, frame_s in zip(times_s, frame_times_s, strict=True)
    ]
    return encode_jpeg(np.concatenate(thumbnails, axis=1))


@lru_cache(2)
def _probe_source(source: PlaybackSource) -> Recording:
    return probe_files(source.files, source.probe_cache_directory)
