"""Synthetic recordings: a field, and instruments whose color identifies the step."""

from fractions import Fraction
from functools import cache, partial
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from phaselib.media.redaction import Box
from phaselib.procedures import Procedure
from phaselib.timeline import IDLE, Timeline

SIZE = (384, 216)
NAME_BOX = Box(0.01, 0.02, 0.34, 0.12)
"""The region in which the simulated recorder burns in a name."""

_FIELD_COLORS = {"cataract": (214, 196, 184), "cholecystectomy": (150, 62, 56)}


def write_synthetic_video(
    path: Path, procedure: Procedure, timeline: Timeline, fps: Fraction, seed: int
) -> Path:
    rng = np.random.default_rng(seed)
    field, phase = _draw_field(procedure.id, rng), rng.uniform(0, 6)
    times_s = np.arange(0, timeline.duration_s, float(1 / fps))
    with av.open(path, "w") as mp4:
        quality = {"preset": "ultrafast", "crf": "24", "g": "4", "threads": "1"}
        track = mp4.add_stream("libx264", fps, quality, width=SIZE[0], height=SIZE[1])
        for frame_index, step in enumerate(timeline.get_steps_at(times_s).tolist()):
            image = field.copy()
            if step != IDLE:
                _draw_instruments(image, procedure, step, np.sin(frame_index / 2.5 + phase))
            image.paste(_draw_captions(), mask=_draw_captions())
            mp4.mux(track.encode(av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")))
        mp4.mux(track.encode(None))
    return path


def _draw_field(procedure_id: str, rng: np.random.Generator) -> Image.Image:
    blotches = _FIELD_COLORS[procedure_id] + rng.integers(-14, 14, (6, 10, 1))
    field = Image.fromarray(blotches.astype(np.uint8)).resize(SIZE, Image.Resampling.BICUBIC)
    draw, center = ImageDraw.Draw(field), (SIZE[0] / 2 + rng.uniform(-6, 6), SIZE[1] / 2)
    if procedure_id == "cataract":
        draw.circle(center, 92, "#5E7480")
        draw.circle(center, 62, "#7A2E1C")
    else:
        draw.ellipse((center[0] - 60, 35, center[0] + 60, 190), "#B9A58B")
    return field


def _draw_instruments(image: Image.Image, procedure: Procedure, step: str, offset: float) -> None:
    """Draw the instrument of `step`, in its color and from its own direction."""
    index, draw = procedure.step_ids.index(step), ImageDraw.Draw(image)
    angle = 2.4 * index + 0.06 * offset
    x, y = SIZE[0] / 2 + 7 * offset, SIZE[1] / 2 + 4 * offset
    draw.line((x, y, x + 300 * np.cos(angle), y + 300 * np.sin(angle)), "#39434D", 26)
    draw.regular_polygon(
        (x, y, 58), 3 + index % 4, 15 * index, procedure.get_step(step).color, "white", 3
    )


@cache
def _draw_captions() -> Image.Image:
    captions = Image.new("RGBA", SIZE)
    write = partial(ImageDraw.Draw(captions).text, stroke_width=2, stroke_fill="black")
    corner = (SIZE[0] - 8, SIZE[1] - 6)
    write(corner, "SIMULATED", "white", ImageFont.load_default(20), "rd")
    write((8, 6), "PATIENT'S NAME", "white", ImageFont.load_default(14))
    return captions
