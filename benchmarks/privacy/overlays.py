"""Random text, rendered in the styles that recorders and video editors burn into frames."""

import string
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Plane = NDArray[np.float32]

_SUPERSAMPLED_SIZE_PX = 40
_COLORS = (
    *[(255, 255, 255)] * 6,
    *[(255, 255, 0)] * 2,
    *((0, 255, 0), (0, 255, 255), (200, 200, 200), (0, 0, 0), (255, 40, 40), (60, 90, 255)),
)
_FIELD_LABELS = ("ID", "DOB", "Patient", "MRN", "Dr.", "OR", "REC", "Name:", "mmHg", "CDE", "US %")
_ALPHABETS = (
    "абвгдежзиклмнопрстуфя",
    "αβγδεζηθικλμνξπρστω",
    "患者姓名手術日時病院医師田中山王李김이박",
)


def list_fonts(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.suffix in (".ttf", ".otf", ".ttc"))


def generate_line(rng: Random) -> str:
    """Return one to five tokens: pronounceable words, field labels, dates, times and numbers."""

    def generate_word() -> str:
        syllables = (
            rng.choice("bcdfghjklmnprstvwyz") * (rng.random() < 0.9)
            + rng.choice("aaeeiioouéü")
            + rng.choice("lnrst") * (rng.random() < 0.4)
            for _ in range(rng.randint(1, 4))
        )
        return "".join(syllables)

    def generate_number(pattern: str) -> str:
        return "".join(rng.choice(string.digits) if char == "#" else char for char in pattern)

    change_case = rng.choice((str.title, str.title, str.upper, str.lower))
    number_patterns = ("##/##/####", "####-##-##", "##:##:##", "#######", "##", "#.#", "(##)")
    tokens = (
        rng.choices(
            (
                change_case(generate_word()) + rng.choice(("", "", "", ",", ".", ":")),
                generate_number(rng.choice(number_patterns)),
                rng.choice(_FIELD_LABELS),
            ),
            (6, 3, 1),
        )[0]
        for _ in range(rng.randint(1, 5))
    )
    return " ".join(tokens)


def generate_non_latin_line(rng: Random) -> str:
    return "".join(rng.choices(rng.choice(_ALPHABETS), k=rng.randint(3, 9)))


@dataclass(frozen=True)
class RenderedText:
    """Coverage from 0 to 1, in planes of one shape."""

    glyphs: Plane
    outline: Plane
    """The glyphs widened by a stroke, or a drop shadow. All zero if the text has neither."""
    line_box: Plane
    """The bounding box of the line, rotated with it."""

    @classmethod
    def render(
        cls, text: str, font_path: Path, size_px: float, rng: Random, angle_degrees: float = 0
    ) -> Self:
        scale = max(round(_SUPERSAMPLED_SIZE_PX / size_px), 1)
        font = ImageFont.truetype(font_path, size_px * scale)
        left, top, right, bottom = font.getbbox(text)
        margin = round(0.2 * font.size) + scale
        size = (round(right - left) + 2 * margin, round(bottom - top) + 2 * margin)
        glyphs, outline, line_box = layers = [Image.new("L", size) for _ in range(3)]
        x, y = margin - left, margin - top
        ImageDraw.Draw(glyphs).text((x, y), text, 255, font)
        offset = max(round(rng.uniform(0.04, 0.1) * font.size), 1)
        match rng.choices(("plain", "stroke", "shadow"), (6, 3, 1))[0]:
            case "stroke":
                ImageDraw.Draw(outline).text((x, y), text, 255, font, stroke_width=offset)
            case "shadow":
                ImageDraw.Draw(outline).text((x + offset, y + offset), text, 255, font)
        inset = margin // 2
        ImageDraw.Draw(line_box).rectangle((inset, inset, size[0] - inset, size[1] - inset), 255)
        rotated_layers = (
            layer.rotate(angle_degrees, Image.Resampling.BILINEAR, expand=True) for layer in layers
        )
        return cls(*(np.asarray(layer.reduce(scale), np.float32) / 255 for layer in rotated_layers))


@dataclass(frozen=True)
class TextStyle:
    color: tuple[int, ...]
    opacity: float
    panel_opacity: float
    """The opacity of a rectangle behind the text, in the outline's color."""

    @classmethod
    def generate(cls, rng: Random) -> Self:
        color = rng.choice(_COLORS) if rng.random() < 0.8 else tuple(rng.choices(range(256), k=3))
        opacity = 1 if rng.random() < 0.8 else rng.uniform(0.45, 1)
        return cls(color, opacity, rng.choices((0, 0.5, 1), (16, 1, 2))[0])

    def draw(
        self, pixels: Plane, text: RenderedText, left: int, top: int
    ) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """Draw `text` onto `pixels`, and return the slices of both that overlap."""
        height, width = text.glyphs.shape
        rows = slice(max(top, 0), min(top + height, pixels.shape[0]))
        columns = slice(max(left, 0), min(left + width, pixels.shape[1]))
        source = np.s_[
            rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]
        contrast_level = 0 if sum(self.color) > 250 else 255
        target = pixels[rows, columns]
        target += self.panel_opacity * (contrast_level - target)
        target += self.opacity * text.outline[source][..., None] * (contrast_level - target)
        target += self.opacity * text.glyphs[source][..., None] * (np.float32(self.color) - target)
        return (rows, columns), source
