"""The packets of an MP4's video track, read from its sample table instead of its media data."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from av.video.stream import VideoStream
from numpy.typing import NDArray

from phaselib.media.container import Packet, demux_packets, open_video
from phaselib.media.mp4_boxes import Mp4Box, is_fragmented, read_boxes

_OFFSET_TABLE_PATH = (b"mdia", b"minf", b"stbl", b"ctts")
_TABLE_HEADER_SIZE = 8


class PacketInfo(NamedTuple):
    pts: int | None
    duration: int | None
    offset: int | None
    """The byte offset in the file."""
    is_keyframe: bool
    is_discard: bool

    @classmethod
    def from_packet(cls, packet: Packet) -> PacketInfo:
        return cls(packet.pts, packet.duration, packet.pos, packet.is_keyframe, packet.is_discard)


def read_sample_table(path: Path, first_packets: Sequence[PacketInfo]) -> list[PacketInfo] | None:
    """Return all the video packets of `path`, or None unless it is a complete MP4 in file order.

    The result is accepted only if it starts with `first_packets`, as they were demuxed, and if the
    demuxer confirms it from the last key frame on. Only those last packets have a duration.
    """
    with open_video(path) as (container, stream):
        if container.format.name.split(",")[0] != "mov" or is_fragmented(path):
            return None
        packets = _list_packets(path, stream, first_packets[0])
        key_indices = [index for index, packet in enumerate(packets) if packet.is_keyframe]
        if not key_indices or not _is_same_sequence(packets[: len(first_packets)], first_packets):
            return None
        last_key_index = key_indices[-1]
        try:
            container.seek(packets[last_key_index].pts or 0, stream=stream)
        except av.FFmpegError:
            return None
        last_packets = [*map(PacketInfo.from_packet, demux_packets(container, stream))]
    start_index = len(packets) - len(last_packets)
    is_confirmed = start_index <= last_key_index and _is_same_sequence(
        packets[start_index:], last_packets
    )
    return packets[:start_index] + last_packets if is_confirmed else None


def _list_packets(path: Path, stream: VideoStream, first_packet: PacketInfo) -> list[PacketInfo]:
    """Return an empty list unless the demuxer's index has each sample once, in file order."""
    rows = [(e.timestamp, e.pos, e.size, e.is_keyframe, e.is_discard) for e in stream.index_entries]
    if len(rows) != stream.frames or not rows or first_packet.pts is None:
        return []
    dts, offsets, sizes, is_keyframe, is_discard = np.array(rows).T
    ends = offsets + sizes
    if sizes.min() <= 0 or (ends[:-1] > offsets[1:]).any() or ends[-1] > path.stat().st_size:
        return []
    counts, delays = _read_composition_offsets(path, stream.index).T
    if len(counts) and (counts.min() < 0 or counts.sum(dtype=np.int64) != len(rows)):
        return []
    pts = dts + (delays.repeat(counts) if len(counts) else 0)
    pts += first_packet.pts - pts[0]  # FFmpeg shifts a track whose delays are negative
    columns = (pts, np.zeros_like(pts), offsets, is_keyframe > 0, is_discard > 0)
    return [*map(PacketInfo, *(column.tolist() for column in columns), strict=True)]


def _read_composition_offsets(path: Path, track_index: int) -> NDArray[np.int32]:
    """Return runs of a sample count and a delay from DTS to PTS, which FFmpeg does not expose."""
    with path.open("rb") as file:
        boxes = [Mp4Box(b"", 0, 0, path.stat().st_size)]
        boxes = _find_children(file, _find_children(file, boxes, b"moov"), b"trak")
        boxes = boxes[track_index : track_index + 1]
        for box_type in _OFFSET_TABLE_PATH:
            boxes = _find_children(file, boxes, box_type)
        table = b""
        for box in boxes[:1]:
            file.seek(box.payload_start)
            table = file.read(box.end - box.payload_start)[_TABLE_HEADER_SIZE:]
    return np.frombuffer(table, ">i4", len(table) // 8 * 2).reshape(-1, 2)


def _find_children(file: BinaryIO, parents: Sequence[Mp4Box], box_type: bytes) -> list[Mp4Box]:
    children = (box for p in parents for box in read_boxes(file, p.payload_start, p.end))
    return [box for box in children if box.type == box_type]


def _is_same_sequence(listed: Sequence[PacketInfo], demuxed: Sequence[PacketInfo]) -> bool:
    return list(listed) == [packet._replace(duration=0) for packet in demuxed]
