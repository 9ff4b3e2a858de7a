"""Encoding a span of a recording's audio as AAC packets, for playback segments."""

from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import count, islice

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import OutputContainer

from phaselib.media.audio import Resampler
from phaselib.media.container import Packet, demux_packets, open_video, select_audio_stream
from phaselib.media.recording import Recording
from phaselib.media.seeking import seek_to_keyframe

_SAMPLE_RATE = 48_000
PACKET_SAMPLE_COUNT = 1024
PACKET_DURATION_S = PACKET_SAMPLE_COUNT / _SAMPLE_RATE
# AAC frames overlap, so the encoder needs the samples before the first packet.
_PREROLL_PACKET_COUNT = 2
# The furthest that a container stores audio from the video of the same time.
_MAX_INTERLEAVE_S = 2


def add_track(mp4: OutputContainer) -> AudioStream:
    """Add a track with the parameters of the packets from `encode_audio`."""
    return mp4.add_stream("aac", _SAMPLE_RATE, layout="stereo")


def encode_audio(recording: Recording, start_s: float, end_s: float) -> Iterator[Packet]:
    """Yield packets from `start_s`, without end. They are silent after `end_s`."""
    encoder = av.CodecContext.create("aac", "w")
    encoder.sample_rate, encoder.layout, encoder.format = _SAMPLE_RATE, "stereo", "fltp"
    encoder.options, encoder.time_base = {"aac_coder": "fast"}, Fraction(1, _SAMPLE_RATE)
    frames = _decode_span(recording, start_s - _PREROLL_PACKET_COUNT * PACKET_DURATION_S, end_s)

    def iter_packets() -> Iterator[Packet]:
        for frame_index in count():
            samples = np.zeros((2, PACKET_SAMPLE_COUNT), np.float32)
            if decoded_frame := next(frames, None):
                samples[:, : decoded_frame.samples] = np.nan_to_num(decoded_frame.to_ndarray())
            frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
            frame.sample_rate, frame.pts = _SAMPLE_RATE, frame_index * PACKET_SAMPLE_COUNT
            yield from encoder.encode(frame)

    yield from islice(iter_packets(), _PREROLL_PACKET_COUNT + 1, None)  # and the encoder's delay


def _decode_span(recording: Recording, start_s: float, end_s: float) -> Iterator[av.AudioFrame]:
    resampler = Resampler(_SAMPLE_RATE, "stereo", end_s - start_s, PACKET_SAMPLE_COUNT)
    for part_start_s, part in recording.parts:
        if part.has_audio and start_s < part_start_s + part.duration_s and part_start_s < end_s:
            offset_s = part_start_s - start_s
            for packet, shift_s, video_time_s in _demux_span(part, -offset_s, end_s - part_start_s):
                adjacent_time_s = video_time_s + offset_s if part.clock_may_jump else None
                resampler.add(packet, shift_s + offset_s, adjacent_time_s)
                yield from resampler.pull_frames()
    yield from resampler.pull_frames(flush=True)


def _demux_span(
    part: Recording, start_s: float, end_s: float
) -> Iterator[tuple[Packet, float, float]]:
    """Yield each audio packet, its offset to the file's time, and the adjacent video's time."""
    index = part.index
    key_indices = index.keyframe_indices
    earlier_key_indices = key_indices[index.times_s[key_indices] <= start_s - _MAX_INTERLEAVE_S]
    with ExitStack() as stack:
        position = None
        for key_index in (int(earlier_key_indices.max(initial=0)), 0):  # 0 if the seek misses
            container, video = stack.enter_context(open_video(part.path))
            if not (audio := select_audio_stream(container)):
                return
            if position := (
                seek_to_keyframe(container, video, part, key_index, audio)
                if key_index
                else (0, demux_packets(container, video, audio))
            ):
                break
        assert position
        packet_index, packets = position
        for packet in packets:
            adjacent_index = min(packet_index, len(index.times_s) - 1)
            video_time_s = float(index.times_s[adjacent_index])
            if video_time_s > end_s + _MAX_INTERLEAVE_S:
                return
            if packet.stream is video:
                packet_index += 1
            else:
                shift_s = video_time_s - float(index.pts[adjacent_index] * (video.time_base or 0))
                yield packet, shift_s, video_time_s
