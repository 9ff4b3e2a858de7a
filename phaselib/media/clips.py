"""Exporting spans of recordings as one MP4, redacted and without audio or metadata."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.frame import PictureType, VideoFrame

from phaselib.errors import PhaselibError
from phaselib.media.recording import Recording
from phaselib.media.redaction import Redaction
from phaselib.media.rendering import (
    build_encoder_options,
    fit_size,
    make_black_frame,
    render_frames,
)
from phaselib.progress import Progress
from phaselib.timeline import Floats, Span, format_duration

_MIXED_SOURCE_SIZE = (1280, 720)
_PAUSE_S = 0.4


@dataclass(frozen=True)
class Cut:
    recording: Recording
    span: Span
    redaction: Redaction


def write_clip(cuts: Sequence[Cut], target: Path, progress: Progress) -> None:
    """Write `cuts` to `target` in order, with a short black pause between them.

    It always re-encodes, since a stream copy would start at a key frame before the cut.
    """
    sizes = {fit_size(cut.recording) for cut in cuts}
    width, height = size = sizes.pop() if len(sizes) == 1 else _MIXED_SOURCE_SIZE
    first_recording = cuts[0].recording
    fps = (
        30
        if round(len(first_recording.index.presentation_times_s) / first_recording.duration_s) % 30
        == 0
        else 25
    )
    total_frame_count = fps * sum(cut.span.duration_s + _PAUSE_S for cut in cuts)
    black_frame = make_black_frame(size)

    def iter_frames() -> Iterator[VideoFrame]:
        for cut_index, cut in enumerate(cuts):
            yield from [black_frame] * round(_PAUSE_S * fps) * (cut_index > 0)
            yield from render_frames(
                cut.recording,
                _list_output_times(cut, fps),
                cut.redaction,
                size,
                first_recording.output_colorspace,
            )

    with av.open(f"file:{target}", "w", "mp4", container_options={"movflags": "+faststart"}) as mp4:
        encoder_options = {
            "preset": "superfast",
            "x264-params": "mbtree=1:rc-lookahead=10",  # that preset's files are large without it
            "crf": "21",
            "g": str(2 * fps),
        } | build_encoder_options(first_recording)
        track = mp4.add_stream("libx264", fps, encoder_options, width=width, height=height)
        track.codec_context.thread_type = "AUTO"
        for frame_index, frame in enumerate(iter_frames()):
            frame.pts, frame.time_base = frame_index, Fraction(1, fps)
            frame.pict_type = PictureType.NONE
            mp4.mux(track.encode(frame))
            progress("Making the video", frame_index / total_frame_count)
        mp4.mux(track.encode(None))


def _list_output_times(cut: Cut, fps: int) -> Floats:
    recording, span = cut.recording, cut.span
    if span.start_s >= recording.duration_s:
        raise PhaselibError(f"{recording.name} ends before {format_duration(span.start_s)}.")
    return np.arange(span.start_s, min(span.end_s, recording.duration_s), 1 / fps, dtype=float)
