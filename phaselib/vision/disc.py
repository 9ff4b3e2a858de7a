"""Locating a dark disc on a bright surround, such as the cornea on the white of the eye."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# The search runs on a thumbnail with this shorter side, in pixels.
_THUMBNAIL_SIDE = 32
# As fractions of the shorter side.
_RADII = np.geomspace(0.17, 0.52, 8)
# The rings that are compared, as multiples of the radius. The centre has reflections.
_INNER_RING, _OUTER_RING = (0.55, 1.0), (1.0, 1.35)
# A ring's standard deviation counts against its contrast with these weights.
_INNER_PENALTY, _OUTER_PENALTY = 0.2, 0.15
# The fraction of the disc that must lie inside the frame.
_MIN_COVERAGE = 0.7

_Float32s = NDArray[np.float32]


def locate_disc(pixels: NDArray[np.uint8]) -> tuple[float, float, float]:
    """Return x, y and the radius, in pixels, of the disc that best contrasts with its surround."""
    scale = min(pixels.shape[:2]) / _THUMBNAIL_SIDE
    height, width = (min(round(side / scale), 4 * _THUMBNAIL_SIDE) for side in pixels.shape[:2])
    thumbnail = np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BOX))
    # Without its red channel, a red reflex is as dark as the iris.
    brightness = thumbnail[..., 1:].mean(axis=2, dtype=np.float32)
    kernels, areas = _build_kernels(height, width)
    mean, mean_square = (_convolve(brightness**power, kernels) / areas for power in (1, 2))
    deviation = np.sqrt((mean_square - mean**2).clip(0))
    # The edge of a dark surround is bright on one side only.
    contrast = (
        (mean[1] + mean[2:].min(axis=0)) / 2
        - mean[0]
        - _INNER_PENALTY * deviation[0]
        - _OUTER_PENALTY * deviation[1]
    )
    coverage = areas / areas.max(axis=(2, 3), keepdims=True)
    scores = np.where(coverage[0] > _MIN_COVERAGE, contrast * coverage[1].clip(max=0.8), -np.inf)
    radius_index, row, column = np.unravel_index(scores.argmax(), scores.shape)
    return (
        float(column + 0.5) * pixels.shape[1] / width,
        float(row + 0.5) * pixels.shape[0] / height,
        float(_RADII[radius_index]) * min(pixels.shape[:2]),
    )


@lru_cache(8)
def _build_kernels(height: int, width: int) -> tuple[NDArray[np.complex64], _Float32s]:
    """Return the spectra at each radius, and the areas inside the thumbnail, of four shapes.

    They are the inner ring, the outer ring, and the left and right halves of the outer ring.
    """
    rows, columns = np.ogrid[-height:height, -width:width]
    radii = _THUMBNAIL_SIDE * _RADII[:, None, None]
    distances = np.fft.ifftshift(np.hypot(rows, columns)) / radii
    inner, outer = (
        (low < distances) & (distances <= high) for low, high in (_INNER_RING, _OUTER_RING)
    )
    is_left = np.fft.ifftshift(columns) < 0
    rings = [inner, outer, outer & is_left, outer & ~is_left]
    kernels = np.fft.rfft2(np.array(rings, np.float32)).astype(np.complex64)
    return kernels, _convolve(np.ones((height, width), np.float32), kernels).clip(1)


def _convolve(image: _Float32s, kernels: NDArray[np.complex64]) -> _Float32s:
    height, width = image.shape
    spectrum = np.fft.rfft2(image, (2 * height, 2 * width))
    return np.asarray(np.fft.irfft2(spectrum * kernels)[..., :height, :width], np.float32)
