"""Reading the frames of a recording at given times."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import ArrayLike

from phaselib.media import decord_reader, pyav_reader
from phaselib.media.color import convert_to_rgb
from phaselib.media.image import Pixels
from phaselib.media.recording import Recording


@dataclass(frozen=True, eq=False)
class Frame:
    time_s: float
    """The presentation time."""
    pixels: Pixels = field(repr=False)
    """Rotated upright, with square pixels."""


def read_frames(
    recording: Recording,
    times_s: ArrayLike,
    longest_side: int,
    *,
    dense: bool = False,
    thread_count: int = 0,
) -> Iterator[Frame]:
    """Yield the frames displayed at `times_s`, in order of time and without duplicates.

    Frames that cannot be decoded are skipped.

    Args:
        longest_side: The maximum width and height in pixels. Frames are never upscaled.
        dense: Use decord if it supports `recording`. For closely sampling a whole recording.
        threads: The number of decoder threads, or 0 for all cores.
    """
    requested_s = np.unique(recording.snap_to_frame_times(times_s))
    scale = min(longest_side / max(recording.width, recording.height), 1)
    size = (max(round(recording.width * scale), 1), max(round(recording.height * scale), 1))
    yielded_count, scaler = 0, VideoReformatter()
    if dense and decord_reader.supports_recording(recording):
        for pixels in decord_reader.decode_frames(recording, requested_s, size):
            recording.check_unchanged()
            yield Frame(float(requested_s[yielded_count]), pixels)
            yielded_count += 1
    for time_s, decoded_frame in pyav_reader.decode_frames(
        recording, requested_s[yielded_count:], scale <= 0.4, thread_count
    ):
        yield Frame(
            time_s, recording.orientation.apply(convert_to_rgb(decoded_frame, size, scaler))
        )
