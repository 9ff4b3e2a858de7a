"""Probing a recording by indexing its packets, since its header may be wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import ArrayLike

from phaselib.errors import PhaselibError
from phaselib.limits import check_duration
from phaselib.media.color import is_hdr, is_untagged_hd, select_output_colorspace
from phaselib.media.container import (
    CLOCK_JUMP_CONTAINERS,
    decode_first_frame,
    open_video,
    read_header_duration_s,
)
from phaselib.media.mp4_boxes import is_fragmented
from phaselib.media.orientation import Orientation
from phaselib.media.packet_index import PacketIndex, scan_packets
from phaselib.system.files import compute_fingerprint, get_file_version
from phaselib.timeline import Floats, Span, format_duration

_MIN_GAP_S = 1.5
_MIN_GAP_INTERVALS = 10
_MAX_LISTED_GAPS = 3
_MAX_AUDIO_DELAY_S = 0.5
_ROUNDING_TOLERANCE_S = 1e-4


@dataclass(frozen=True, eq=False)
class Recording:
    path: Path
    name: str
    """The name that messages use for this recording."""
    duration_s: float
    width: int
    """In square pixels, before rotation."""
    height: int
    orientation: Orientation
    interlaced: bool
    container: str
    is_plain_video: bool
    """Progressive 8-bit 4:2:0 SDR H.264 with square pixels, which every browser can seek in."""
    is_plain_mp4: bool
    """A complete MP4 of plain video from PTS 0, with no audio or one matching AAC track."""
    has_audio: bool
    warnings: tuple[str, ...]
    index: PacketIndex = field(repr=False)
    fingerprint: str
    file_version: tuple[int, int]
    """The result of `get_file_version` when the file was probed."""
    has_intra_refresh: bool
    """Key packets only start an intra refresh, which is complete by the next key packet."""
    has_default_colors: bool
    """FFmpeg's default conversion to RGB is correct for this recording."""
    output_colorspace: int
    """The color matrix with which copies and clips are encoded."""
    gaps: tuple[Span, ...]
    """The spans without frames."""
    joined_parts: tuple[tuple[float, Recording], ...] = field(default=(), repr=False)
    """The start time and the recording of each file, or empty for a single file."""
    start_s: float = 0
    """The start of the trim."""

    @property
    def parts(self) -> tuple[tuple[float, Recording], ...]:
        """The start time in seconds and the recording of each file."""
        return self.joined_parts or ((0, self),)

    @property
    def span(self) -> Span:
        """The trim, or the whole recording if it has none."""
        return Span(self.start_s, self.duration_s)

    @property
    def gap_fraction(self) -> float:
        trim = self.span
        subspans = (subspan for gap in self.gaps for subspan in gap.intersect(trim))
        return sum(subspan.duration_s for subspan in subspans) / trim.duration_s

    def check_unchanged(self) -> None:
        """Raise `PhaselibError` if a file's content has changed since `probe` read it."""
        for _, part in self.parts:
            if (
                get_file_version(part.path) != part.file_version
                and compute_fingerprint(part.path) != part.fingerprint
            ):
                raise PhaselibError(f"{part.name} changed while it was being read. Try again.")

    def apply_trim(self, trim: Span | None) -> Recording:
        """Return a copy that starts and ends with `trim`. Times are not shifted."""
        if trim is None or trim.start_s >= self.duration_s:
            return self
        return replace(self, start_s=trim.start_s, duration_s=min(trim.end_s, self.duration_s))

    @property
    def clock_may_jump(self) -> bool:
        return self.container in CLOCK_JUMP_CONTAINERS

    def snap_to_frame_times(self, times_s: ArrayLike) -> Floats:
        """Return the presentation time of the frame that is displayed at each of `times_s`."""
        presentation_times_s = self.index.presentation_times_s
        frame_indices = (
            np.searchsorted(
                presentation_times_s, np.asarray(times_s) + _ROUNDING_TOLERANCE_S, side="right"
            )
            - 1
        )
        return np.asarray(presentation_times_s[frame_indices.clip(0)])

    def snap_to_keyframes(self, times_s: Floats, tolerance_s: float) -> Floats:
        """Move each of `times_s` to its nearest key frame, if that is within `tolerance_s`."""
        key_times_s = self.key_times_s
        nearest_s = key_times_s[np.searchsorted((key_times_s[1:] + key_times_s[:-1]) / 2, times_s)]
        is_inside = (self.start_s <= nearest_s) & (nearest_s < self.duration_s)
        return np.where(is_inside & (abs(nearest_s - times_s) <= tolerance_s), nearest_s, times_s)

    def count_frames_to_decode(self, times_s: Floats) -> int:
        """Estimate the number of frames decoded to reach the sorted `times_s` from key frames."""
        key_times_s = self.key_times_s
        decode_starts_s = key_times_s[
            (np.searchsorted(key_times_s, times_s, side="right") - 1).clip(0)
        ]
        decode_starts_s[1:] = np.maximum(decode_starts_s[1:], times_s[:-1])
        return int(
            np.diff(
                np.searchsorted(self.index.presentation_times_s, [decode_starts_s, times_s]), axis=0
            ).sum()
        )

    @cached_property
    def key_times_s(self) -> Floats:
        """The presentation times of the key frames, which decode without any other frame."""
        return np.unique(self.index.times_s[self.index.keyframe_indices].clip(0))


def probe_recording(path: Path, name: str | None = None) -> Recording:
    """Index the packets of `path` and return its properties, without decoding the whole video.

    Messages refer to the file as `name`, or by its file name if that is None.
    """
    name = name or path.name
    with open_video(path, name) as (container, stream):
        file_version, content_fingerprint = get_file_version(path), compute_fingerprint(path)
        first_frame = decode_first_frame(path, name)
        container_format = container.format.name.split(",")[0]
        header_duration_s = read_header_duration_s(container, stream)
        scan = scan_packets(
            path, container, stream, first_frame.pts, container_format in CLOCK_JUMP_CONTAINERS
        )
        index, duration_s = scan.index, scan.duration_s
        check_duration(name, duration_s)
        is_truncated = (
            container_format not in CLOCK_JUMP_CONTAINERS and header_duration_s - duration_s > 1
        )
        has_audio = bool(container.streams.audio)
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        is_plain_video = (
            stream.codec_context.name == "h264"
            and first_frame.format.name in ("yuv420p", "yuvj420p")
            and not first_frame.interlaced_frame
            and abs(pixel_aspect - 1) < 0.01
            and not (scan.has_intra_refresh or is_hdr(first_frame))
        )
        plain_mp4 = (
            is_plain_video
            and container_format == "mov"
            and not is_truncated
            and first_frame.pts == 0
            and len(index.presentation_order) == len(index.times_s)
            and len(container.streams.video) == 1
            and _has_matching_audio(container, duration_s)
            and not is_fragmented(path)
        )
    gaps = _find_gaps(index.presentation_times_s)
    warnings = _describe_gaps(name, [*((g.start_s, g.duration_s) for g in gaps), *scan.jumps_s])
    if is_truncated:
        warnings += (
            f"{name} is cut short: it should last {format_duration(header_duration_s)}, but its "
            "pictures end at "
            f"{format_duration(duration_s)}. The rest is missing.",
        )
    recording = Recording(
        path=path,
        name=name,
        duration_s=duration_s,
        width=round(first_frame.width * pixel_aspect),
        height=first_frame.height,
        orientation=Orientation.from_frame(first_frame),
        interlaced=bool(first_frame.interlaced_frame),
        container=container_format,
        is_plain_video=is_plain_video,
        is_plain_mp4=plain_mp4,
        has_audio=has_audio,
        warnings=warnings,
        index=index,
        fingerprint=content_fingerprint,
        file_version=file_version,
        has_intra_refresh=scan.has_intra_refresh,
        has_default_colors=not (is_hdr(first_frame) or is_untagged_hd(first_frame)),
        # Last, since it tags `first_frame`, which changes the result of `is_untagged_hd`.
        output_colorspace=select_output_colorspace(first_frame),
        gaps=gaps,
    )
    recording.check_unchanged()
    return recording


def join_recordings(parts: Sequence[Recording]) -> Recording:
    """Return one recording that concatenates `parts`, a case's files, without copying them."""
    first_part, *later_parts = parts
    if not later_parts:
        return first_part
    for part in later_parts:
        if part.orientation != first_part.orientation:
            raise PhaselibError(f"{part.name} is turned another way than {first_part.name}.")
    *starts_s, end_s = accumulate((part.duration_s for part in parts), initial=0.0)
    check_duration(f"With its other parts, {first_part.name}", end_s)
    indexes = [part.index for part in parts]
    times_s = [
        np.where(index.times_s >= 0, index.times_s + start_s, index.times_s)
        for index, start_s in zip(indexes, starts_s, strict=True)
    ]
    packet_offsets = accumulate((len(index.times_s) for index in indexes), initial=0)
    index = PacketIndex(
        np.concatenate(times_s),
        np.concatenate([index.pts for index in indexes]),
        np.concatenate(
            [
                index.keyframe_indices + offset
                for index, offset in zip(indexes, packet_offsets, strict=False)
            ]
        ),
        np.concatenate([index.keyframe_offsets for index in indexes]),
    )
    return replace(
        first_part,
        duration_s=end_s,
        is_plain_video=all(part.is_plain_video for part in parts),
        is_plain_mp4=False,
        has_audio=any(part.has_audio for part in parts),
        warnings=tuple(warning for part in parts for warning in part.warnings),
        index=index,
        gaps=tuple(
            Span(gap.start_s + start_s, gap.end_s + start_s)
            for part, start_s in zip(parts, starts_s, strict=True)
            for gap in part.gaps
        ),
        joined_parts=tuple(zip(starts_s, parts, strict=True)),
    )


def _find_gaps(presentation_times_s: Floats) -> tuple[Span, ...]:
    if len(intervals_s := np.diff(presentation_times_s)) == 0:
        return ()
    min_gap_s = max(_MIN_GAP_S, _MIN_GAP_INTERVALS * float(np.median(intervals_s)))
    starts = np.flatnonzero(intervals_s > min_gap_s)
    return tuple(
        Span(float(presentation_times_s[i]), float(presentation_times_s[i + 1])) for i in starts
    )


def _describe_gaps(name: str, gaps_s: list[tuple[float, float]]) -> tuple[str, ...]:
    """Return a warning, or none if `gaps_s` is empty. Each gap is a start and a duration."""
    descriptions = [
        f"{format_duration(length_s)} at {format_duration(start_s)}"
        for start_s, length_s in sorted(gaps_s)
    ]
    overflow_text = f" and {len(descriptions) - _MAX_LISTED_GAPS} more" * (
        len(descriptions) > _MAX_LISTED_GAPS
    )
    warning = (
        f"{name} has a gap without pictures: "
        f"{', '.join(descriptions[:_MAX_LISTED_GAPS])}{overflow_text}. "
        "The times of the steps around a gap may be wrong."
    )
    return (warning,) if descriptions else ()


def _has_matching_audio(container: InputContainer, duration_s: float) -> bool:
    codecs = [s.codec_context and s.codec_context.name for s in container.streams.audio]
    # If the audio starts late, Firefox can show the wrong frame after a seek near the end.
    starts_s = [(s.start_time or 0) * (s.time_base or 0) for s in container.streams.audio]
    return (
        (container.duration or 0) / av.time_base < duration_s + 1
        and codecs in ([], ["aac"])
        and max(starts_s, default=0) < _MAX_AUDIO_DELAY_S
    )
