"""Copying a recording without its audio, with every copied packet verified."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from phaselib.errors import PhaselibError
from phaselib.media.container import Packet, decode_packet, demux_packets, open_video
from phaselib.media.orientation import Orientation
from phaselib.media.recording import Recording, probe_recording

_MUXERS = {"mov": "mp4", "mpeg": "vob"}
_DV_BLOCK_BYTES = 80
_DV_BLOCK_ID_BYTES = 3
_DV_AUDIO_SECTION = 3
# The overhead that a container may add to its packets: headers, an index, and in some formats
# framing.
_MAX_HEADER_BYTES = 2**16
_INDEX_BYTES_PER_PACKET = 20
_MAX_FRAMING_FRACTION = 0.05
_UNFRAMED_CONTAINERS = ("mov", "matroska", "avi")


class LossyRemovalError(PhaselibError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(
            f"The sound stays in the file {name}, because {reason}. It is never played or read, "
            "and deleting the case removes it from the disk."
        )


@dataclass(frozen=True)
class _TrackSummary:
    packets_sha256: str
    aspect_ratio: float
    orientation: Orientation


def write_without_audio(recording: Recording, target: Path) -> Recording:
    """Copy every video and subtitle track of `recording` to `target`, and return the copy.

    The copy is verified, so the original can then be deleted.

    Raises:
        LossyRemovalError: Part of the original is unreadable, or no muxer gives an identical copy.
    """
    if recording.gaps or _has_unread_bytes(recording):
        raise LossyRemovalError(recording.name, "a copy would lose its unreadable parts")
    expected = _summarize_tracks(recording.path, erase_dv_audio=True)
    native_muxer = _MUXERS.get(recording.container, recording.container)
    for muxer in dict.fromkeys((native_muxer, "mov", "matroska")):
        with suppress(av.InvalidDataError, av.ArgumentError, PhaselibError, ValueError):
            _copy_tracks(recording.path, expected, target, muxer)
            copy = probe_recording(target, recording.name)
            original_times_s, copy_times_s = (
                recording.index.presentation_times_s,
                copy.index.presentation_times_s,
            )
            if (
                not copy.has_audio
                and len(original_times_s) == len(copy_times_s)
                and np.allclose(original_times_s, copy_times_s, atol=0.05)
                and _summarize_tracks(target, erase_dv_audio=False) == expected
            ):
                recording.check_unchanged()
                return copy
    raise LossyRemovalError(recording.name, "no copy without it has exactly the same picture")


def _has_unread_bytes(recording: Recording) -> bool:
    """Return whether the file has more content than its readable packets and overhead explain.

    It compares with the raw bytes, so the result does not depend on what FFmpeg can read.
    """
    with recording.path.open("rb") as file:
        unread_bytes = sum(map(_count_content_bytes, iter(lambda: file.read(2**22), b"")))
    with open_video(recording.path) as (container, _):
        for packet in demux_packets(container):
            unread_bytes -= _count_content_bytes(bytes(packet)) + _INDEX_BYTES_PER_PACKET
    framing_bytes = _MAX_FRAMING_FRACTION * recording.path.stat().st_size
    is_framed = recording.container not in _UNFRAMED_CONTAINERS
    return unread_bytes > _MAX_HEADER_BYTES + is_framed * framing_bytes


def _count_content_bytes(content: bytes) -> int:
    """Count the bytes of `content` other than 0x00 and 0xFF, which recorders use as padding."""
    return len(content.translate(None, b"\0\xff"))


def _list_retained_streams(container: InputContainer) -> list[Stream]:
    videos = (s for s in container.streams.video if not s.disposition & Disposition.attached_pic)
    return [*videos, *container.streams.subtitles]


def _read_packets(
    container: InputContainer, erase_dv_audio: bool
) -> Iterator[tuple[Stream, Packet]]:
    for packet in demux_packets(container, *_list_retained_streams(container)):
        assert packet.stream
        codec = packet.stream.codec_context
        if erase_dv_audio and codec and codec.name == "dvvideo":  # each frame holds its audio
            blocks = np.frombuffer(bytearray(packet), np.uint8).reshape(-1, _DV_BLOCK_BYTES)
            blocks[blocks[:, 0] >> 5 == _DV_AUDIO_SECTION, _DV_BLOCK_ID_BYTES:] = 0xFF
            packet.update(blocks.tobytes())
        yield packet.stream, packet


def _summarize_tracks(path: Path, erase_dv_audio: bool) -> list[_TrackSummary]:
    with open_video(path) as (container, _):
        streams = _list_retained_streams(container)
        digests = {stream.index: hashlib.sha256() for stream in streams}
        orientations: dict[int, Orientation] = {}
        for stream, packet in _read_packets(container, erase_dv_audio):
            digests[stream.index].update(bytes(packet))
            if isinstance(stream, VideoStream) and stream.index not in orientations:
                for frame in decode_packet(stream, packet):
                    orientations[stream.index] = Orientation.from_frame(frame)
        return [
            _TrackSummary(
                digests[stream.index].hexdigest(),
                round(float(getattr(stream, "sample_aspect_ratio", None) or 1), 3),
                orientations.get(stream.index, Orientation()),
            )
            for stream in streams
        ]


def _copy_tracks(path: Path, summaries: list[_TrackSummary], target: Path, muxer: str) -> None:
    with open_video(path) as (source, _), av.open(f"file:{target}", "w", muxer) as copy:
        # A random tag keeps the files of two cases from becoming identical.
        copy.metadata["comment"] = secrets.token_hex(8)
        tracks = {}
        for stream, summary in zip(_list_retained_streams(source), summaries, strict=True):
            track = tracks[stream.index] = copy.add_stream_from_template(stream, opaque=True)
            if isinstance(stream, VideoStream) and isinstance(track, VideoStream):
                summary.orientation.write_to(track)
                if stream.sample_aspect_ratio:
                    track.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio
        for stream, packet in _read_packets(source, erase_dv_audio=True):
            packet.stream = tracks[stream.index]
            copy.mux(packet)
