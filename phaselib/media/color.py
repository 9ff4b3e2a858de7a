"""Converting decoded frames to the colors that a player shows on a standard display."""

from functools import cache, reduce

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray
from PIL import Image, ImageFilter

# Code points of ITU-T H.273.
_BT709 = 1
_UNSPECIFIED = 2
_BT601_PAL = 5
_BT601 = 6
_BT2020_PRIMARIES = 9
_PQ = 16
_HLG = 18

_MIN_HD_WIDTH = 1280
_MIN_HD_HEIGHT = 720
# From ITU-R BT.2408.
_REFERENCE_WHITE_NITS = 203
_HLG_PEAK_NITS = 1000
_HLG_GAMMA = 1.2

_TABLE_SIZE = 52
_DISPLAY_GAMMA = 2.4
_TONE_MAPPING_KNEE = 0.75
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def is_hdr(frame: VideoFrame) -> bool:
    return frame.color_trc in (_PQ, _HLG)


def is_untagged_hd(frame: VideoFrame) -> bool:
    """Return whether `frame` is HD without a matrix tag. Players assume BT.709, FFmpeg BT.601."""
    is_hd = frame.width >= _MIN_HD_WIDTH or frame.height >= _MIN_HD_HEIGHT
    return frame.colorspace == _UNSPECIFIED and is_hd and not frame.format.is_rgb


def set_colorspace(frame: VideoFrame) -> VideoFrame:
    """Tag an untagged `frame`, in place, with the matrix that players assume, and return it.

    The matrix depends on the frame size, so call this before scaling or deinterlacing.
    """
    if frame.colorspace == _UNSPECIFIED and not frame.format.is_rgb:
        frame.colorspace = _BT709 if is_untagged_hd(frame) else _BT601
    return frame


def convert_to_rgb(
    frame: VideoFrame, size: tuple[int, int], scaler: VideoReformatter
) -> NDArray[np.uint8]:
    """Return height x width x RGB pixels of `size`, tone-mapped if `frame` is HDR."""
    pixel_format = "rgb48le" if is_hdr(frame) else "rgb24"
    scaled = scaler.reformat(
        set_colorspace(frame), *size, pixel_format, interpolation="AREA", threads=1
    )
    pixels = scaled.to_ndarray()
    if is_hdr(frame):
        pixels = _apply_tone_mapping(
            pixels.astype(np.uint16), frame.color_trc, frame.color_primaries
        )
    return np.asarray(pixels, np.uint8)


def select_output_colorspace(frame: VideoFrame) -> int:
    """Return the matrix to encode with: the frame's own if possible, since converting is slow."""
    is_bt601 = set_colorspace(frame).colorspace in (_BT601, _BT601_PAL) and not is_hdr(frame)
    return _BT601 if is_bt601 else _BT709


def convert_for_encoder(
    frame: VideoFrame, size: tuple[int, int], colorspace: int, scaler: VideoReformatter
) -> VideoFrame:
    """Return a limited-range 4:2:0 SDR frame of `size`, in the matrix `colorspace`."""
    if is_hdr(frame):
        table = _build_tone_mapping_table(frame.color_trc, frame.color_primaries)
        # Without full chroma, swscale is off by a level or two, which the table would amplify.
        flags = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT
        codes = scaler.reformat(
            set_colorspace(frame), *size, "rgba", interpolation=flags
        ).to_ndarray()
        pixels = np.asarray(Image.fromarray(codes).filter(table))
        frame = VideoFrame.from_numpy_buffer(pixels, "rgba")
        scaler = VideoReformatter()
    target = Colorspace.ITU709 if colorspace == _BT709 else Colorspace.ITU601
    is_same_matrix = frame.colorspace in (
        (_BT709,) if colorspace == _BT709 else (_BT601, _BT601_PAL)
    )
    return scaler.reformat(
        frame,
        *size,
        "yuv420p",
        dst_colorspace=None if is_same_matrix else target,
        dst_color_range="MPEG",
    )


@cache
def _build_tone_mapping_table(transfer: int, primaries: int) -> ImageFilter.Color3DLUT:
    """Return `_apply_tone_mapping` as a table for 8-bit codes, which is fast enough for video."""
    axis = np.linspace(0, 2**16 - 1, _TABLE_SIZE).astype(np.uint16)
    codes = np.stack(np.meshgrid(axis, axis, axis, indexing="ij")[::-1], axis=-1)
    levels = _apply_tone_mapping(codes, transfer, primaries) / np.float32(255)
    return ImageFilter.Color3DLUT(_TABLE_SIZE, levels.ravel())


def _apply_tone_mapping(
    codes: NDArray[np.uint16], transfer: int, primaries: int
) -> NDArray[np.uint8]:
    """Convert 16-bit HDR `codes` to 8-bit SDR pixels.

    Light below `_TONE_MAPPING_KNEE` of reference white is unchanged, and highlights are compressed
    towards 1.
    """
    light = _build_linear_table(transfer)[codes]
    if transfer == _HLG:
        light *= (light @ _BT2020_LUMA)[..., None] ** (_HLG_GAMMA - 1)
        light *= _HLG_PEAK_NITS / _REFERENCE_WHITE_NITS
    if primaries in (_BT2020_PRIMARIES, _UNSPECIFIED):
        light = (light @ _BT2020_TO_BT709.T).clip(0)
    peak = reduce(np.maximum, np.moveaxis(light, -1, 0)).clip(_TONE_MAPPING_KNEE)
    headroom = 1 - _TONE_MAPPING_KNEE
    compressed_peak = _TONE_MAPPING_KNEE + headroom * np.tanh(
        (peak - _TONE_MAPPING_KNEE) / headroom
    )
    light *= (compressed_peak / peak)[..., None]
    return np.asarray(255 * light ** np.float32(1 / _DISPLAY_GAMMA) + 0.5, np.uint8)


@cache
def _build_linear_table(transfer: int) -> NDArray[np.float32]:
    """Return the linear light of each 16-bit code, by ITU-R BT.2100.

    For PQ, the unit is reference white. For HLG, it is relative scene light.
    """
    signal = np.linspace(0, 1, 2**16)
    if transfer == _HLG:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, upper).astype(np.float32)
    power = signal ** (1 / 78.84375)
    fraction = ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578)
    return np.asarray(10_000 / _REFERENCE_WHITE_NITS * fraction, np.float32)
