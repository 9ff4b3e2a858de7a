"""Augmentation of training frames that simulates other hospitals' cameras."""

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from phaselib.media.image import Pixels

VERSION = 1
"""Part of the feature cache key. Increment it when the output of `augment` changes."""


def augment(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Return `pixels` with random framing, color, exposure and sharpness, and maybe a caption."""
    image = _shift_colors(_crop_randomly(Image.fromarray(pixels), rng), rng)
    if rng.random() < 0.3:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1.5)))
    if rng.random() < 0.3:
        _draw_caption(image, rng)
    return np.asarray(image)


def _crop_randomly(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    if rng.random() < 0.3:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    image = image.rotate(rng.uniform(-12, 12), Image.Resampling.BILINEAR)
    width = image.width * rng.uniform(0.72, 1)
    height = image.height * rng.uniform(0.8, 1)
    left = (image.width - width) * rng.uniform(0.2, 0.8)
    top = (image.height - height) * rng.uniform(0.2, 0.8)
    return image.crop((left, top, left + width, top + height))


def _shift_colors(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    gains = np.exp(rng.normal(0, 0.12, (3, 1)) + rng.normal(0, 0.1))
    gammas = np.exp(rng.normal(0, 0.06, (3, 1)) + rng.normal(-0.05, 0.2))
    curves = (255 * gains * np.linspace(0, 1, 256) ** gammas).clip(0, 255).astype(int)
    return ImageEnhance.Color(image.point(curves.ravel().tolist())).enhance(rng.uniform(0.6, 1.4))


def _draw_caption(image: Image.Image, rng: np.random.Generator) -> None:
    text = "".join(rng.choice(list("0123456789:/ ABCDEHMORS"), rng.integers(6, 24)))
    position = (image.width * rng.uniform(0, 0.7), image.height * rng.choice([0.02, 0.88]))
    draw = ImageDraw.Draw(image)
    size = max(image.height * rng.uniform(0.04, 0.08), 1)
    if rng.random() < 0.5:
        background_color = tuple(rng.integers(0, 140, 3).tolist())
        draw.rectangle(draw.textbbox(position, text, font_size=size), fill=background_color)
    draw.text(position, text, fill=tuple(rng.integers(160, 256, 3).tolist()), font_size=size)
