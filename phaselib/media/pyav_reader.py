"""Reading frames with PyAV, decoding only the packets that the requested frames depend on."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from av.video.frame import VideoFrame

from phaselib.media.container import Packet, decode_packet, demux_packets, open_video
from phaselib.media.recording import Recording
from phaselib.media.seeking import seek_to_keyframe
from phaselib.timeline import Floats

# In other containers a seek often misses, and then packets are read and skipped.
_SEEKABLE_CONTAINERS = {"mov", "matroska", "avi", "mpegts", "mpeg"}
_MAX_REORDERED_FRAMES = 4
_MIN_SEEK_PACKET_COUNT = 8
_MAX_FIELD_DURATION_S = 0.021
_MAX_SUBSTITUTE_DELAY_S = 0.5


@dataclass
class _PacketRun:
    """A range of packets to decode from a key frame, and the requested packets in it."""

    first_index: int
    last_index: int
    requested_indices: list[int]


def can_seek(recording: Recording) -> bool:
    return all(part.container in _SEEKABLE_CONTAINERS for _, part in recording.parts)


def decode_frames(
    recording: Recording, times_s: Floats, skip_loop_filter: bool = False, thread_count: int = 0
) -> Iterator[tuple[float, VideoFrame]]:
    """Yield the time and frame for each of the sorted presentation times `times_s`.

    Frames that cannot be decoded are skipped.

    Args:
        skip_loop_filter: Skip deblocking if only key frames are requested, which saves a quarter of
            the time. For frames that will be scaled well down.
        thread_count: The number of decoder threads, or 0 for all cores.
    """
    split_indices = np.searchsorted(times_s, [start_s for start_s, _ in recording.parts[1:]])
    for (start_s, part), part_times_s in zip(
        recording.parts, np.split(times_s, split_indices), strict=True
    ):
        for time_s, frame in _read_file(
            part, part.snap_to_frame_times(part_times_s - start_s), skip_loop_filter, thread_count
        ):
            yield time_s + start_s, frame


def _read_file(
    recording: Recording, times_s: Floats, skip_loop_filter: bool, thread_count: int
) -> Iterator[tuple[float, VideoFrame]]:
    if not len(times_s):
        return
    presentation_times_s = recording.index.times_s
    # The two fields of an interlaced frame may be two packets that decode to one frame.
    tolerance_s = _MAX_FIELD_DURATION_S if recording.interlaced else 0
    with ExitStack() as stack:
        # Other frames are predicted from deblocked ones, and would drift without the filter.
        skip_loop_filter = (
            skip_loop_filter
            and not recording.has_intra_refresh
            and {*times_s} <= {*recording.key_times_s}
        )
        cursor = _PacketCursor(recording, stack, skip_loop_filter, thread_count)
        for run in _plan_runs(recording, times_s):
            pending_times_s = deque(presentation_times_s[run.requested_indices].tolist())
            for time_s, frame in cursor.decode(run):
                while pending_times_s and pending_times_s[0] <= time_s + tolerance_s:
                    requested_s = pending_times_s.popleft()
                    if time_s - requested_s <= _MAX_SUBSTITUTE_DELAY_S:
                        recording.check_unchanged()
                        yield requested_s, frame
    recording.check_unchanged()


def _has_decode_times(recording: Recording) -> bool:
    """Return whether the packets' times are in decoding order, since AVI stores no others."""
    return recording.container == "avi" and bool((np.diff(recording.index.pts) >= 0).all())


def _plan_runs(recording: Recording, times_s: Floats) -> list[_PacketRun]:
    index = recording.index
    requested_indices = index.presentation_order[
        np.searchsorted(index.presentation_times_s, times_s)
    ]
    keyframe_indices = index.keyframe_indices[
        np.argsort(index.times_s[index.keyframe_indices], kind="stable")
    ]
    key_ranks = np.searchsorted(index.times_s[keyframe_indices], times_s, side="right") - 1
    starts = keyframe_indices[(key_ranks - recording.has_intra_refresh).clip(0)]
    runs: list[_PacketRun] = []
    overrun = recording.interlaced + _MAX_REORDERED_FRAMES * _has_decode_times(recording)
    for start, packet_index in zip(starts.tolist(), requested_indices.tolist(), strict=True):
        last_index = packet_index + overrun
        if runs and start <= runs[-1].last_index + 1:
            runs[-1].last_index = max(runs[-1].last_index, last_index)
            runs[-1].requested_indices.append(packet_index)
        else:
            runs.append(_PacketRun(start, last_index, [packet_index]))
    return runs


class _PacketCursor:
    """A decoder with a video packet index that only moves forward."""

    _packet: Packet | None

    def __init__(
        self, recording: Recording, stack: ExitStack, skip_loop_filter: bool, thread_count: int
    ) -> None:
        self._recording = recording
        self._stack, self._skip_loop_filter, self._thread_count = (
            stack,
            skip_loop_filter,
            thread_count,
        )
        self._may_seek = True
        self._has_decode_times = _has_decode_times(recording)
        self._pending_indices: deque[int] = deque()
        self._open()

    def decode(self, run: _PacketRun) -> Iterator[tuple[float, VideoFrame]]:
        self._seek_before(run.first_index)
        codec = self._stream.codec_context
        requested_indices = set(run.requested_indices)
        may_skip = codec.name in ("h264", "hevc") and not (
            self._recording.interlaced or self._has_decode_times
        )
        self._pending_indices.clear()
        while self._packet is not None and self._packet_index <= run.last_index:
            if self._packet_index >= run.first_index:
                is_needed = self._packet_index in requested_indices or not may_skip
                codec.skip_frame = "DEFAULT" if is_needed else "NONREF"
                # The packet index passes through the decoder instead of the PTS, which may be
                # wrong.
                self._packet.pts = self._packet_index
                self._pending_indices.append(self._packet_index)
                yield from self._iter_timed_frames(self._packet)
            self._packet = next(self._packets, None)
            self._packet_index += 1
        yield from self._iter_timed_frames(None)
        codec.flush_buffers()

    def _iter_timed_frames(self, packet: Packet | None) -> Iterator[tuple[float, VideoFrame]]:
        for frame in decode_packet(self._stream, packet):
            if frame.pts is None:
                continue
            packet_index = frame.pts
            while self._has_decode_times and self._pending_indices:
                # Each frame takes the earliest unused time. A key frame skips those of lost frames.
                packet_index = self._pending_indices.popleft()
                if not frame.key_frame or packet_index >= frame.pts:
                    break
            yield float(self._recording.index.times_s[packet_index]), frame

    def _open(self) -> None:
        self._container, self._stream = self._stack.enter_context(open_video(self._recording.path))
        self._stream.codec_context.thread_type = "AUTO"
        self._stream.codec_context.thread_count = self._thread_count
        self._stream.codec_context.options = (
            {"skip_loop_filter": "all"} if self._skip_loop_filter else {}
        )
        self._packets = demux_packets(self._container, self._stream)
        self._packet, self._packet_index = next(self._packets, None), 0

    def _seek_before(self, keyframe_index: int) -> None:
        """Seek to or before `keyframe_index`. If the seek misses, reopen and stop seeking."""
        if not self._may_seek or keyframe_index - self._packet_index < _MIN_SEEK_PACKET_COUNT:
            return
        if position := seek_to_keyframe(
            self._container, self._stream, self._recording, keyframe_index
        ):
            self._packet_index, self._packets = position
            self._packet = next(self._packets)
        else:
            self._may_seek = False
            self._open()
