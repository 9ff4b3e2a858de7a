"""The times and key frames of a video track, read from its packets."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream
from numpy.typing import NDArray

from phaselib.media.container import Packet, decode_packet, demux_packets
from phaselib.media.sample_table import PacketInfo, read_sample_table
from phaselib.timeline import Floats

_MIN_FORWARD_JUMP_S = 10
_MIN_BACKWARD_JUMP_S = 2
# A longer forward jump is the clock of another recording, not lost video.
_MAX_DROPOUT_S = 4 * 3600
# An MP4 is demuxed up to this key frame, and the rest is read from its sample table.
_VERIFIED_KEY_COUNT = 4


@dataclass(frozen=True, eq=False)
class PacketIndex:
    """The video packets in file order."""

    times_s: Floats
    """The presentation time of each packet. Negative for those that an edit list hides."""
    pts: NDArray[np.int64]
    """The PTS of each packet, as stored in the file."""
    keyframe_indices: NDArray[np.intp]
    """The indices of the packets at which decoding can start."""
    keyframe_offsets: NDArray[np.int64]
    """The byte offset of each of those packets in its file, or -1 if it is unknown."""

    @cached_property
    def has_unique_keyframe_pts(self) -> bool:
        return len(np.unique(self.pts[self.keyframe_indices])) == len(self.keyframe_indices)

    @cached_property
    def presentation_order(self) -> NDArray[np.intp]:
        """The indices of the packets that a player displays, in presentation order."""
        order = np.argsort(self.times_s, kind="stable")
        return order[self.times_s[order] >= 0]

    @cached_property
    def presentation_times_s(self) -> Floats:
        return self.times_s[self.presentation_order]


@dataclass(frozen=True, eq=False)
class PacketScan:
    index: PacketIndex
    duration_s: float
    jumps_s: list[tuple[float, float]]
    """The time and the length of each forward clock jump. They are removed, as in players."""
    has_intra_refresh: bool


def scan_packets(
    path: Path,
    container: InputContainer,
    stream: VideoStream,
    first_pts: int | None,
    clock_may_jump: bool,
) -> PacketScan:
    """Index the packets of `stream` of `path`. Second 0 is the packet with `first_pts`."""
    tick_s = float(stream.time_base or 0)
    frame_ticks = round(1 / (stream.guessed_rate or 25) / tick_s)
    pts_values: list[int] = []
    duration_ticks: list[int] = []
    keyframe_indices, keyframe_offsets, discarded_indices, jumps = [], [], [], []
    packets, has_intra_refresh = _list_packets(path, container, stream)
    for packet_index, packet in enumerate(packets):
        next_pts = pts_values[-1] + duration_ticks[-1] if pts_values else 0
        pts_values.append(next_pts if packet.pts is None else packet.pts)
        duration_ticks.append(packet.duration or frame_ticks)
        if packet.is_keyframe:
            keyframe_indices.append(packet_index)
            keyframe_offsets.append(-1 if packet.offset is None else packet.offset)
        if packet.is_discard:
            discarded_indices.append(packet_index)
    ticks = np.array(pts_values)
    origin_index = pts_values.index(first_pts) if first_pts in pts_values else 0
    if clock_may_jump:
        intervals_s = np.diff(ticks) * tick_s
        for jump_index in np.flatnonzero(
            (intervals_s > _MIN_FORWARD_JUMP_S) | (intervals_s < -_MIN_BACKWARD_JUMP_S)
        ):
            jumps += [(jump_index, float(intervals_s[jump_index]))] * int(
                0 < intervals_s[jump_index] < _MAX_DROPOUT_S
            )
            ticks[jump_index + 1 :] += (
                ticks[: jump_index + 1].max() + duration_ticks[jump_index] - ticks[jump_index + 1]
            )
    times_s = (ticks - ticks[origin_index]) * tick_s
    times_s[[packet_index for packet_index in discarded_indices if times_s[packet_index] > 0]] = -1
    last_index = int(times_s.argmax())
    duration_s = round(float(times_s[last_index]) + duration_ticks[last_index] * tick_s, 3)
    index = PacketIndex(
        times_s,
        np.array(pts_values),
        np.array(keyframe_indices or [0]),
        np.array(keyframe_offsets or [-1]),
    )
    jumps_s = [(max(float(times_s[packet_index]), 0), length_s) for packet_index, length_s in jumps]
    return PacketScan(index, duration_s, jumps_s, has_intra_refresh)


def _list_packets(
    path: Path, container: InputContainer, stream: VideoStream
) -> tuple[list[PacketInfo], bool]:
    """Return the packets of `stream`, and whether its second key frame is a recovery point."""
    packets: list[PacketInfo] = []
    key_count, has_intra_refresh = 0, False
    for packet in demux_packets(container, stream):
        packets.append(PacketInfo.from_packet(packet))
        if not packet.is_keyframe:
            continue
        key_count += 1
        has_intra_refresh |= key_count == 2 and _is_recovery_point(stream, packet)
        if key_count == _VERIFIED_KEY_COUNT and (table := read_sample_table(path, packets)):
            return table, has_intra_refresh
    return packets, has_intra_refresh


def _is_recovery_point(stream: VideoStream, key_packet: Packet) -> bool:
    """Return whether `key_packet`, although flagged as a key frame, decodes to no intra frame."""
    if stream.codec_context.name not in ("h264", "hevc"):
        return False
    frames = [*decode_packet(stream, key_packet), *decode_packet(stream, None)]
    return not any(frame.pict_type == PictureType.I for frame in frames)
