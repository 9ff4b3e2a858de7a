"""Detecting frozen video, such as a stalled recorder or a test card."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from phaselib.media.image import BLACK_LEVEL, Pixels
from phaselib.timeline import Floats, Span

_MIN_FROZEN_S = 30
_THUMBNAIL_SIZE = (48, 27)
# In grey levels. Encoding noise stays below it, and the drift of a still eye does not.
_MAX_DIFFERENCE = 2
# The fraction of a frozen frame that may change, as a burnt-in clock does.
_MAX_CHANGED_FRACTION = 0.02


class FreezeDetector:
    """Accepts sampled frames in any order, and stores a grayscale thumbnail of each."""

    def __init__(self) -> None:
        self._thumbnails: dict[float, NDArray[np.uint8]] = {}

    def add(self, time_s: float, pixels: Pixels) -> None:
        image = Image.fromarray(pixels).resize(_THUMBNAIL_SIZE, Image.Resampling.BOX)
        self._thumbnails[time_s] = np.asarray(image.convert("L"))

    def find_spans(self) -> Iterator[Span]:
        """Yield the spans from the first to the last sample of one unchanging frame."""
        times_s, first_index = sorted(self._thumbnails), 0
        for index in range(1, len(times_s) + 1):
            if index == len(times_s) or self._has_changed(times_s[first_index], times_s[index]):
                is_long = times_s[index - 1] - times_s[first_index] >= _MIN_FROZEN_S
                # A black frame is a camera that is switched off, which needs no warning.
                if is_long and self._thumbnails[times_s[first_index]].max() > BLACK_LEVEL:
                    yield Span(times_s[first_index], times_s[index - 1])
                first_index = index

    def is_frozen(self, times_s: Floats) -> NDArray[np.bool_]:
        frozen = np.zeros(len(times_s), bool)
        for span in self.find_spans():
            frozen |= (span.start_s <= times_s) & (times_s <= span.end_s)
        return frozen

    def _has_changed(self, first_s: float, second_s: float) -> bool:
        difference = self._thumbnails[first_s].astype(np.int16) - self._thumbnails[second_s]
        return bool((abs(difference) > _MAX_DIFFERENCE).mean() > _MAX_CHANGED_FRACTION)
