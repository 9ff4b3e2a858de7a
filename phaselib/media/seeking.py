"""Seeking to a key frame of a probed file, verified against its packet index."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import av
import numpy as np
from av.container import InputContainer
from av.stream import Stream
from av.video.stream import VideoStream

from phaselib.media.container import Packet, demux_packets
from phaselib.media.recording import Recording


def seek_to_keyframe(
    container: InputContainer,
    video: VideoStream,
    recording: Recording,
    keyframe_index: int,
    *other_streams: Stream,
) -> tuple[int, Iterator[Packet]] | None:
    """Seek to a key frame at or before the packet `keyframe_index` of the file `recording`.

    Returns:
        The index of that key frame, and the packets of all the streams from there on. None if the
        seek missed, which leaves `container` at an unknown position.
    """
    index = recording.index
    key_indices = index.keyframe_indices[index.keyframe_indices <= keyframe_index]
    key_offsets = index.keyframe_offsets[: len(key_indices)]
    with suppress(av.FFmpegError):
        if recording.clock_may_jump:  # timestamps may repeat, and there is no index to seek in
            offset = int(key_offsets.max(initial=0))
            container.seek(offset, unsupported_byte_offset=True)
            key_indices = key_indices[key_offsets >= offset]
        else:
            container.seek(int(index.pts[keyframe_index]), stream=video)
        packets = demux_packets(container, video, *other_streams)
        if packet := next((p for p in packets if p.stream is video and p.is_keyframe), None):
            is_unique = recording.clock_may_jump or index.has_unique_keyframe_pts
            if is_unique and len(matches := np.flatnonzero(index.pts[key_indices] == packet.pts)):
                return int(key_indices[matches[0]]), chain([packet], packets)
    return None
