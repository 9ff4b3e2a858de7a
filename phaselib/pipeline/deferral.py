"""Deferring every second frame of a scan, so that most of those inside long steps need no model."""

import heapq
from collections.abc import Generator, Iterable, Iterator

import numpy as np

from phaselib.media.frames import Frame
from phaselib.media.image import Pixels
from phaselib.media.prefetch import prefetch_frames
from phaselib.media.recording import Recording
from phaselib.timeline import Floats

# The squared Hellinger distance between color histograms. Most frames of a cholecystectomy are this
# close to a neighbor, and eye surgery, photographs and test patterns are not.
_MAX_COLOR_DISTANCE = 0.12
# Bounds the memory for a long recording. Later frames are decoded again if they are needed.
_MAX_RETAINED_COUNT = 256


class DeferredFrames:
    """Frames of `recording` that were decoded at `longest_side`, but not classified."""

    def __init__(self, recording: Recording, longest_side: int) -> None:
        self._recording, self._longest_side = recording, longest_side
        self._frames: dict[float, Frame | None] = {}

    @property
    def times_s(self) -> Floats:
        return np.array([*self._frames], float)

    def defer_alternate_frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Yield `frames` in order, except for every second one if it has a neighbor's colors.

        A frame with other colors is never deferred, since it may be out of body.
        """
        previous_colors, candidate = np.zeros(0), None
        for index, frame in enumerate(frames):
            colors = _compute_color_vector(frame.pixels)
            if index % 2:
                candidate = frame, colors
                continue
            if candidate:
                similarity = max(candidate[1] @ colors, candidate[1] @ previous_colors)
                if 1 - similarity > _MAX_COLOR_DISTANCE:
                    yield candidate[0]
                else:
                    is_retained = len(self._frames) < _MAX_RETAINED_COUNT
                    self._frames[candidate[0].time_s] = candidate[0] if is_retained else None
            previous_colors, candidate = colors, None
            yield frame
        if candidate:
            yield candidate[0]

    def pop_frames(self, times_s: Floats) -> Generator[Frame]:
        """Yield the frames at the sorted `times_s`. Those that were deferred no longer are."""
        retained = [self._frames.pop(time_s, None) for time_s in times_s.tolist()]
        missing_times_s = times_s[np.array([frame is None for frame in retained], bool)]
        with prefetch_frames(self._recording, missing_times_s, self._longest_side) as decoded:
            yield from heapq.merge(filter(None, retained), decoded, key=lambda frame: frame.time_s)


def _compute_color_vector(pixels: Pixels) -> Floats:
    """Return the square root of the color histogram, without the black of borders."""
    bins = (pixels[::4, ::4] >> 5).reshape(-1, 3) @ np.array([64, 8, 1])
    counts = np.bincount(bins, minlength=512)[1:]
    return np.asarray(np.sqrt(counts / max(int(counts.sum()), 1)))
