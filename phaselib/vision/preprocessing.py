"""Locating the operating field in a frame, and cropping it for the backbone."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from phaselib.media.image import BLACK_LEVEL, Crop, Pixels, crop_and_resize
from phaselib.procedures import CropMode
from phaselib.vision.disc import locate_disc

VERSION = 1
"""Part of the feature cache key. Increment it when the output of `crop_field` changes."""

# Rows and columns that cross only a caption or the scope's rim have a lower lit fraction.
_MIN_LIT_FRACTION = 0.3
# A taller field, such as a whole circle, is cropped vertically and not distorted.
_MIN_ASPECT_RATIO = 1.45
# The box around a disc, in radii, and its minimum as a fraction of the field's shorter side. In
# a pale iris the disc that is found is the pupil.
_DISC_MARGIN, _MIN_DISC_BOX = 1.4, 0.66


def get_reading_side(size: tuple[int, int]) -> int:
    """Return the longest side at which to decode, so that a crop to `size` stays sharp."""
    return 2 * max(size)


def crop_field(pixels: Pixels, size: tuple[int, int], mode: CropMode = "field") -> Pixels:
    """Return the `find_box` region of `pixels`, resized to `size`, a width and a height."""
    return crop_and_resize(pixels, find_box(pixels, mode), size)


def find_box(pixels: Pixels, mode: CropMode) -> Crop:
    """Return the region of `pixels` that is the input of a model whose crop is `mode`."""
    return find_disc_box(pixels) if mode == "disc" else find_field_box(pixels)


def find_field_box(pixels: Pixels) -> Crop:
    left, top, right, bottom = _find_lit_box(pixels)
    excess = max((bottom - top) - (right - left) / _MIN_ASPECT_RATIO, 0) / 2
    return left, top + excess, right, bottom - excess


def find_disc_box(pixels: Pixels) -> Crop:
    """Return a square around the dark disc in the field, moved to lie inside the field."""
    left, top, right, bottom = _find_lit_box(pixels)
    x, y, radius = locate_disc(pixels[top:bottom, left:right])
    max_half = min(right - left, bottom - top) / 2
    half = min(max(_DISC_MARGIN * radius, _MIN_DISC_BOX * max_half), max_half)
    x = min(max(left + x, left + half), right - half)
    y = min(max(top + y, top + half), bottom - half)
    return max(x - half, left), max(y - half, top), min(x + half, right), min(y + half, bottom)


def get_center_square(pixels: Pixels) -> Crop:
    """Return the papers' crop: the largest centered square, including any borders."""
    height, width = pixels.shape[:2]
    side = min(width, height)
    return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2


def _find_lit_box(pixels: Pixels) -> tuple[int, int, int, int]:
    is_lit = reduce(np.maximum, pixels.transpose(2, 0, 1)) > BLACK_LEVEL
    (left, right), (top, bottom) = (
        _find_extent(is_lit.sum(axis=0)),
        _find_extent(is_lit.sum(axis=1)),
    )
    return left, top, right, bottom


def _find_extent(lit_per_line: NDArray[np.intp]) -> tuple[int, int]:
    lines = np.flatnonzero(lit_per_line >= _MIN_LIT_FRACTION * lit_per_line.max())
    return int(lines[0]), int(lines[-1]) + 1
