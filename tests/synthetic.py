"""Synthetic timelines and recordings for tests."""

from fractions import Fraction
from itertools import accumulate, pairwise

import av
import numpy as np
from PIL import Image, ImageDraw

from phaselib.procedures import load_bundled_procedure
from phaselib.timeline import IDLE, Evidence, Segment, Timeline

CHOLECYSTECTOMY = load_bundled_procedure("cholecystectomy")
CATARACT = load_bundled_procedure("cataract")
STEPS = CHOLECYSTECTOMY.step_ids
PREP, CALOT, CLIP, GALLBLADDER_DISSECTION, PACKAGING, CLEAN, RETRACTION = STEPS
SIZE = (192, 108)


def make_timeline(*parts, procedure=CHOLECYSTECTOMY):
    """A timeline from pairs of a step and its seconds."""
    edges = pairwise(accumulate((seconds for _, seconds in parts), initial=0))
    segments = (Segment(*span, step) for span, (step, _) in zip(edges, parts, strict=True))
    return Timeline.from_spans(procedure.id, segments, procedure.marks_idle)


CATARACT_TIMELINE = make_timeline(
    *((IDLE, 5), ("create_wound", 12), (IDLE, 4), ("injection", 3), (IDLE, 6)),
    ("capsulorrhexis", 30),
    procedure=CATARACT,
)


def make_canonical_timeline(*seconds):
    return make_timeline(*zip(STEPS, seconds or (60, 150, 70, 120, 60, 70, 60), strict=True))


def list_steps(timeline):
    return [segment.step for segment in timeline.segments]


def make_evidence(timeline, steps, strength=20.0):
    """Evidence that favours each segment's step by `strength` a second."""
    spans = np.array([[segment.start_s, segment.end_s] for segment in timeline.segments], float)
    rates = strength * (np.array(list_steps(timeline))[:, None] == np.array(steps))
    return Evidence(tuple(steps), spans, rates - strength)


def draw_scene(step, rng, eye=False):
    """Return red noise, or blue for cataract, with shapes that encode the step. Idle is black."""
    if step == IDLE:
        return np.zeros((*SIZE[::-1], 3), np.uint8)
    blotches = rng.integers((120, 30, 30), (190, 80, 80), (9, 16, 3), np.uint8)
    if eye:
        blotches = blotches[..., ::-1].copy()
    image = Image.fromarray(blotches).resize(SIZE)
    colour = ("white", "lime", "yellow", "blue", "cyan", "magenta", "#202020")[STEPS.index(step)]
    for left in (35, 105):
        x, y = left + rng.integers(-8, 8), 25 + rng.integers(-8, 8)
        ImageDraw.Draw(image).rectangle((x, y, x + 50, y + 55), fill=colour)
    return np.asarray(image)


def draw_wide_scene(step, rng):
    """Return `draw_scene` at twice the size, which leaves room for text."""
    return np.array(Image.fromarray(draw_scene(step, rng)).resize((2 * SIZE[0], 2 * SIZE[1])))


def draw_name(pixels, position, color=(255, 255, 255)):
    image = Image.fromarray(pixels)
    ImageDraw.Draw(image).text(position, "PATIENT NAME 1961", color, font_size=16)
    return np.array(image)


def draw_stripes():
    columns = np.indices(SIZE[::-1])[1] // 6
    return np.array([(0, 0, 0), (255, 255, 255)], np.uint8)[columns % 2]


def encode(path, frames, fps, key_every=10, codec="libx264", rotation=0, **options):
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "Patient Name"
        options = {"g": str(key_every), "sc_threshold": "0", "crf": "18"} | options
        track = container.add_stream(codec, Fraction(fps), options)
        track.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            if not number:
                track.codec_context.height, track.codec_context.width = pixels.shape[:2]
            container.mux(track.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(track.encode(None))
    return path


def write_synthetic_video(path, timeline, seed=0, fps=2, eye=False, **options):
    """Write a recording that shows a timeline."""
    rng = np.random.default_rng(seed)
    steps = timeline.get_steps_at(np.arange(0, timeline.duration_s, 1 / fps))
    return encode(path, (draw_scene(step, rng, eye) for step in steps), fps, **options)


def write_cataract_video(path, seed=0):
    """Write a recording of `CATARACT_TIMELINE`."""
    drawn_as = {"create_wound": PREP, "injection": CALOT, "capsulorrhexis": CLIP, IDLE: RETRACTION}
    drawn_timeline = make_timeline(
        *((drawn_as[segment.step], segment.duration_s) for segment in CATARACT_TIMELINE.segments)
    )
    return write_synthetic_video(path, drawn_timeline, seed, eye=True, key_every=2)


def write_table(path, timelines):
    rows = [
        f"{case},{segment.step},{segment.start_s},{segment.end_s}"
        for case, timeline in timelines.items()
        for segment in timeline.segments
    ]
    path.write_text("\n".join(["case,step,start_s,end_s", *rows]) + "\n")
    return path
