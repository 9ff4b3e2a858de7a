"""Encoding a recording as short fragmented MP4 segments, which every browser plays.

Each segment is a complete file whose timestamps start at 0. Segment `n` starts at
`n * SEGMENT_DURATION_S` of the recording's time, and none carries the recording's metadata.
"""

import io
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice, pairwise
from math import ceil

import av
import numpy as np
from av.video.frame import PictureType, VideoFrame

from phaselib.media import segment_audio
from phaselib.media.container import Packet
from phaselib.media.recording import Recording
from phaselib.media.redaction import Redaction
from phaselib.media.rendering import build_encoder_options, fit_size, render_frames
from phaselib.timeline import Floats

_AUDIO_PACKETS_PER_SEGMENT = 48
SEGMENT_DURATION_S = _AUDIO_PACKETS_PER_SEGMENT * segment_audio.PACKET_DURATION_S
"""1.024 s. With a whole number of audio packets, both tracks end at the same time."""
_TICKS_PER_SECOND = 90_000
_TIME_BASE = Fraction(1, _TICKS_PER_SECOND)
_MAX_FPS = 31
# Browsers decode a few frames ahead before they show one, so a long frame is repeated.
_MAX_FRAME_DURATION_S = 0.2
_MIN_FRAME_DURATION_S = 0.001
# At this decimation, only key frames are shown if they are at most the interval apart.
_KEYFRAMES_ONLY_DECIMATION = 8
_MAX_KEYFRAME_INTERVAL_S = 2.1
# The fastest preset, with entropy coding and deblocking re-enabled. It has no B-frames.
_ENCODER_OPTIONS = {
    "preset": "ultrafast",
    "crf": "24",
    "x264-params": "cabac=1:deblock=0,0:vbv-maxrate=8000:vbv-bufsize=8000",
}
_MUXER_OPTIONS = {"movflags": "empty_moov+default_base_moof+frag_custom+skip_trailer"}


def count_segments(recording: Recording) -> int:
    return max(ceil((recording.duration_s - _MIN_FRAME_DURATION_S) / SEGMENT_DURATION_S), 1)


def encode_segments(
    recording: Recording, indices: range, redaction: Redaction, has_audio: bool, decimation: int = 1
) -> Iterator[bytes]:
    """Yield the segments with the consecutive `indices`, from one pass of the decoder.

    Args:
        has_audio: Whether to add an audio track, which is silent where `recording` has no audio.
        decimation: The factor by which to reduce the frame rate, for fast playback.
    """
    edges_s = (np.arange(indices.start, indices.stop + 1) * SEGMENT_DURATION_S).clip(
        max=recording.duration_s
    )
    frame_times_s = _select_frame_times(recording, decimation)
    segment_times_s = [_list_output_times(frame_times_s, *pair) for pair in pairwise(edges_s)]
    output_times_s = np.concatenate([times_s[:-1] for times_s in segment_times_s])
    if decimation > 1:  # repeat a selected frame, so that no other frame needs decoding
        ranks = np.searchsorted(frame_times_s, output_times_s + _MIN_FRAME_DURATION_S) - 1
        output_times_s = frame_times_s[ranks.clip(0)]
    frames = render_frames(
        recording, output_times_s, redaction, fit_size(recording), recording.output_colorspace
    )
    audio_packets = segment_audio.encode_audio(recording, edges_s[0], edges_s[-1])
    for times_s in segment_times_s:
        packet_count = ceil(round((times_s[-1] - times_s[0]) / segment_audio.PACKET_DURATION_S, 3))
        yield _write_segment(
            recording,
            islice(frames, len(times_s) - 1),
            np.round((times_s - times_s[0]) * _TICKS_PER_SECOND).astype(int).tolist(),
            list(islice(audio_packets, packet_count * has_audio)),
        )


def _select_frame_times(recording: Recording, decimation: int) -> Floats:
    """Return the times of the frames to show, at most `_MAX_FPS / decimation` a second."""
    key_intervals_s = np.diff(recording.key_times_s, append=recording.duration_s)
    if (
        decimation >= _KEYFRAMES_ONLY_DECIMATION
        and np.median(key_intervals_s) <= _MAX_KEYFRAME_INTERVAL_S
    ):
        return recording.key_times_s
    times_s, min_interval_s = np.unique(recording.index.presentation_times_s), decimation / _MAX_FPS
    durations_s = np.diff(times_s, append=np.inf)
    stride = max(ceil(min_interval_s / np.median(durations_s)), 1)
    return times_s[(np.arange(len(times_s)) % stride == 0) | (durations_s >= min_interval_s)]


def _list_output_times(frame_times_s: Floats, start_s: float, end_s: float) -> Floats:
    """Return the start of each frame of the segment from `start_s` to `end_s`, and then `end_s`."""
    first, stop = np.searchsorted(
        frame_times_s, [start_s + _MIN_FRAME_DURATION_S, end_s - _MIN_FRAME_DURATION_S]
    )
    times_s = [
        time_s
        for frame_start_s, frame_end_s in pairwise([start_s, *frame_times_s[first:stop], end_s])
        for time_s in np.arange(
            frame_start_s, frame_end_s - _MIN_FRAME_DURATION_S / 2, _MAX_FRAME_DURATION_S
        )
    ]
    return np.array([*(times_s or [start_s]), end_s])


def _write_segment(
    recording: Recording, frames: Iterator[VideoFrame], ticks: list[int], audio: list[Packet]
) -> bytes:
    """Return an MP4 of `frames` and `audio`. `ticks` has each frame's start, and then the end."""
    width, height = fit_size(recording)
    with av.open(output := io.BytesIO(), "w", "mp4", container_options=_MUXER_OPTIONS) as mp4:
        options = _ENCODER_OPTIONS | build_encoder_options(recording)
        track = mp4.add_stream("libx264", 30, options, width=width, height=height)
        track.time_base = track.codec_context.time_base = _TIME_BASE
        track.codec_context.thread_type = "FRAME"
        audio_track = segment_audio.add_track(mp4) if audio else None
        packets = []
        for frame, start_tick in zip(frames, ticks, strict=False):
            frame.pts, frame.time_base, frame.pict_type = start_tick, _TIME_BASE, PictureType.NONE
            packets += track.encode(frame)
        for packet, duration in zip([*packets, *track.encode(None)], np.diff(ticks), strict=True):
            packet.duration = int(duration)
            mp4.mux(packet)
        for index, audio_packet in enumerate(audio):
            audio_packet.stream = audio_track
            audio_packet.pts = audio_packet.dts = index * segment_audio.PACKET_SAMPLE_COUNT
            mp4.mux(audio_packet)
    return output.getvalue()
