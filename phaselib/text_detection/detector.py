"""Finding burnt-in text in the frames that an analysis samples anyway."""

from collections.abc import Iterable, Iterator
from math import inf

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from phaselib.media.frames import Frame, read_frames
from phaselib.media.image import Pixels
from phaselib.media.recording import Recording
from phaselib.media.redaction import TextRegion
from phaselib.system.concurrency import map_concurrently
from phaselib.text_detection.network import STRIDE, Levels, predict_text

_Sample = tuple[float, Levels, Levels, Levels]

# Bounds the memory for a very long recording.
_MAX_SAMPLE_COUNT = 4000
# Small or faint permanent text stays in the mean of a few large frames, and the scene blurs.
_MEAN_FRAME_COUNT = 6
_MEAN_FRAME_SIDE_PX = 896
# The squared gradient of noise, so that a flat cell does not count as still.
_NOISE_ENERGY = 20


class TextDetector:
    """Accepts frames of one size from `recording`, in order of time."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._span = recording.span
        self._samples: list[_Sample] = []
        self._previous_frame: Frame | None = None

    def add_frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Score `frames` for text, and yield them unchanged."""
        for frame, sample in map_concurrently(_score_frame, self._pair_frames(frames)):
            if sample:
                self._samples.append(sample)
            yield frame

    def find_regions(self) -> tuple[TextRegion, ...]:
        if not self._samples:
            return ()
        from phaselib.text_detection.regions import TextSamples, find_text_regions  # imports SciPy

        times_s, scores, stillness, grey_levels = map(np.array, zip(*self._samples, strict=True))
        mean_scores = self._score_mean_frame(scores[0])
        samples = TextSamples(times_s, scores, stillness, grey_levels, mean_scores)
        return find_text_regions(samples, self._span)

    def _pair_frames(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, bool, Frame | None]]:
        """Yield each frame, whether it is a sample, and the previous sample."""
        for frame in frames:
            previous = self._previous_frame
            gap_s = frame.time_s - previous.time_s if previous else inf
            if is_sample := gap_s >= self._span.duration_s / _MAX_SAMPLE_COUNT:
                self._previous_frame = frame
            yield frame, is_sample, previous

    def _score_mean_frame(self, grid: Levels) -> Levels:
        """Return the scores of the mean frame, in the shape of `grid`."""
        interval_s = self._span.duration_s / _MEAN_FRAME_COUNT
        times_s = self._span.start_s + (np.arange(_MEAN_FRAME_COUNT) + 0.5) * interval_s
        times_s = self._recording.snap_to_keyframes(times_s, interval_s / 4)
        frames = [f.pixels for f in read_frames(self._recording, times_s, _MEAN_FRAME_SIDE_PX)]
        if not frames:
            return np.zeros_like(grid)
        scores = _score_cells(
            (np.sum(frames, axis=0, dtype=np.uint16) // len(frames)).astype(np.uint8)
        )
        return np.asarray(Image.fromarray(scores).resize(grid.shape[::-1], Image.Resampling.BOX))


def _score_frame(item: tuple[Frame, bool, Frame | None]) -> tuple[Frame, _Sample | None]:
    frame, is_sample, previous = item
    if not is_sample:
        return frame, None
    scores, image = _score_cells(frame.pixels), _to_grey(frame)
    stillness = _compare_edges(_to_grey(previous), image) if previous else np.zeros_like(scores)
    return frame, (frame.time_s, scores, stillness, np.asarray(image.reduce(STRIDE)))


def _to_grey(frame: Frame) -> Image.Image:
    return Image.fromarray(frame.pixels).convert("L")


def _score_cells(pixels: Pixels) -> Levels:
    return (255 * predict_text(pixels)).astype(np.uint8)


def _compare_edges(first: Image.Image, second: Image.Image) -> Levels:
    """Return how well each cell's vertical edges agree in two grey images, from 0 to 255."""

    def compute_cell_means(values: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(Image.fromarray(values).reduce(STRIDE))

    a, b = (
        np.diff(levels, append=levels[:, -1:])
        for levels in (np.asarray(image, np.float32) for image in (first, second))
    )
    agreement = compute_cell_means(2 * a * b) / (compute_cell_means(a * a + b * b) + _NOISE_ENERGY)
    return np.asarray(255 * agreement.clip(0, 1), np.uint8)
