"""Images as arrays: cropping, encoding, and detecting blank ones."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]
"""Height x width x RGB."""

Crop = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""

BLACK_LEVEL = 20


def is_blank(pixels: Pixels) -> bool:
    """Return whether `pixels` is black or of one color, as when the camera is off."""
    planes = np.moveaxis(pixels[::4, ::4], 2, 0).copy()  # NumPy is slow along an axis of length 3
    is_lit = planes.max(axis=0) > BLACK_LEVEL
    return bool(is_lit.mean() < 0.03 or planes.std(axis=(1, 2)).max() < 3)


def crop_and_resize(pixels: Pixels, box: Crop, size: tuple[int, int]) -> Pixels:
    """Return the region `box` of `pixels`, resized to `size` (width, height)."""
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR, box))


def encode_jpeg(pixels: Pixels) -> bytes:
    jpeg = io.BytesIO()
    Image.fromarray(pixels).save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()
