"""Transformations that simulate other hospitals' equipment. Training uses none of them."""

from collections.abc import Callable

import cv2
import numpy as np

from phaselib.media.image import Pixels


def _make_tint(*gains: float) -> Callable[[Pixels], Pixels]:
    return lambda pixels: (pixels * np.array(gains)).clip(0, 255).astype(np.uint8)


def _desaturate(pixels: Pixels) -> Pixels:
    paler = (pixels + pixels.mean(axis=2, keepdims=True)) / 510
    return np.asarray(255 * paler**0.6, np.uint8)


def _crop_center(pixels: Pixels) -> Pixels:
    """Return the 4:3 center of the frame, without the scope's rim."""
    height, width = pixels.shape[:2]
    return pixels[height // 8 :, width // 2 - height // 2 :][: height * 3 // 4, :height]


def _mask_to_circle(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    rows, columns = np.ogrid[:height, :width]
    inside = np.hypot(rows - height / 2, columns - width / 2) < height / 2
    return np.asarray(pixels * inside[..., None])


def _draw_overlay(pixels: Pixels) -> Pixels:
    """A recorder's side panel, banner and captions."""
    framed = np.pad(pixels, ((0, 0), (0, 70), (0, 0)))
    framed[:, -70:], framed[:20] = (25, 50, 110), (70, 70, 70)
    for row, text in enumerate(["CO2 12", "LIGHT 80", "REC", "WB OK"]):
        cv2.putText(framed, text, (framed.shape[1] - 66, 50 + 40 * row), 0, 0.4, (255, 255, 255))
    cv2.putText(framed, "THEATRE 4   2026-03-02 09:41:07", (6, 15), 0, 0.45, (255, 255, 255))
    cv2.putText(framed, "HD 1080p", (12, framed.shape[0] - 12), 0, 0.6, (0, 255, 0), 2)
    return framed


DOMAIN_SHIFTS: dict[str, Callable[[Pixels], Pixels]] = {
    "cold white balance": _make_tint(0.72, 1.05, 1.35),
    "warm and dim": _make_tint(0.8, 0.68, 0.42),
    "washed out": _desaturate,
    "zoomed to 4:3": _crop_center,
    "whole circle": _mask_to_circle,
    "panel and captions": _draw_overlay,
}
