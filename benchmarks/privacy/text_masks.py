"""How much burnt-in text the automatic masks cover, how much else they hide, and what they cost.

`caption_labels.csv` is model-labelled, with a rectangle around each line of a real caption and
around each inset. Overlaid names are synthetic, and their glyph pixels are known exactly.
"""

import argparse
import csv
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import exp, log
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.privacy.overlays import RenderedText, TextStyle, generate_line, list_fonts
from benchmarks.support.synthetic_video import cut_to_duration, make_full_hd
from phaselib.media.frames import read_frames
from phaselib.media.recording import Recording, probe_recording
from phaselib.media.redaction import TextRegion
from phaselib.pipeline.sampling import sample_coarse
from phaselib.procedures import load_bundled_procedure
from phaselib.text_detection.detector import TextDetector
from phaselib.timeline import Span
from phaselib.vision.preprocessing import get_reading_side

# The detector was trained on no frame of these, and they have no burnt-in text.
_CLEAN_RECORDINGS = (
    "cholecystectomy/surgeries/video0[1235].mp4",
    "cholecystectomy/clips/*.mp4",
    "cataract-operations/*/case_*.mp4",
)
_OVERLAY_COUNT = 5
_OVERLAY_WIDTH_PX = 1280
_MAX_OVERLAY_FPS = 1
# As a fraction of the frame's height: 20 to 86 pixels at 1080p.
_FONT_SIZE_RANGE = (0.0185, 0.08)
_DURATIONS_S = (3, 10, 30, 120, None)
_MIN_VISIBLE_CHANGE = 16
_INVISIBLE_GROUP = "in all, with invisible pixels"
_TIMING_RUN_COUNT = 3
_ANALYZE = "from phaselib.cli import main; main()"
_DISABLE_DETECTOR = (
    "from phaselib.text_detection.detector import TextDetector as T;"
    "T.add_frames = lambda _, frames: frames;"
)

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Label:
    span: Span
    pixels: Mask
    group: str = ""


@dataclass(frozen=True)
class OverlayLabel(Label):
    visible_pixels: Mask = field(kw_only=True)
    """The pixels that the overlay changes in some frame, unlike black text on a black border."""


def detect_regions(recording: Recording) -> tuple[TextRegion, ...]:
    """Sample the frames of an analysis's first pass, and return their text regions."""
    procedure = load_bundled_procedure(
        "cataract" if "cataract" in str(recording.path) else "cholecystectomy"
    )
    times_s = sample_coarse(recording, procedure.scan_interval_s)
    detector = TextDetector(recording)
    list(detector.add_frames(read_frames(recording, times_s, get_reading_side((224, 224)))))
    return detector.find_regions()


def draw_regions(regions: Iterable[TextRegion], width: int, height: int) -> Mask:
    mask = np.zeros((height, width), bool)
    for region in regions:
        left, top, right, bottom = region.box.to_pixels(width, height)
        mask[top:bottom, left:right] = True
    return mask


def score_regions(
    recording: Recording, labels: Sequence[Label]
) -> tuple[list[tuple[float, float]], float]:
    """Return each label's covered and total pixel seconds, and the mean masked fraction."""
    regions = detect_regions(recording)
    spans: list[Span] = [*regions, *(label.span for label in labels)]
    edges_s = sorted({0, recording.duration_s, *(t for s in spans for t in (s.start_s, s.end_s))})
    totals, masked_s = np.zeros((len(labels), 2)), 0.0
    for start_s, duration_s in zip(edges_s, np.diff(edges_s), strict=False):
        current = (region for region in regions if region.contains(start_s))
        mask = draw_regions(current, recording.width, recording.height)
        masked_s += mask.mean() * duration_s
        for index, label in enumerate(labels):
            if label.span.contains(start_s):
                totals[index] += duration_s * np.array(
                    [mask[label.pixels].sum(), label.pixels.sum()]
                )
    return [(covered, total) for covered, total in totals], masked_s / recording.duration_s


def report_real_captions(data_directory: Path) -> None:
    labels_by_name: dict[str, list[Label]] = defaultdict(list)
    with Path(__file__).with_name("caption_labels.csv").open() as file:
        for name, *numbers in list(csv.reader(file))[1:]:
            left, top, right, bottom, start_s, end_s = map(int, numbers)
            pixels = np.zeros((360, 640), bool)
            pixels[top:bottom, left:right] = True
            labels_by_name[name].append(Label(Span(start_s, end_s), pixels))
    for name, labels in labels_by_name.items():
        [path] = data_directory.glob(f"cataract-operations/*/{name}.mp4")
        totals, masked_fraction = score_regions(probe_recording(path), labels)
        covered, total = np.sum(totals, axis=0)
        print(f"{name}: {covered / total:.2%} covered, {masked_fraction:.1%} of the frame masked")


def write_overlaid_recording(
    source: Recording, target: Path, font_paths: list[Path], rng: Random
) -> list[Label]:
    """Write `source`, upscaled, with names of random style, position and duration."""
    width, height = _OVERLAY_WIDTH_PX, _OVERLAY_WIDTH_PX * source.height // source.width // 2 * 2
    interval_s = max(float(np.median(np.diff(source.index.presentation_times_s))), _MAX_OVERLAY_FPS)
    frame_count = int(source.duration_s / interval_s)
    overlays, labels = [], []
    for duration_s in rng.choices(_DURATIONS_S, k=_OVERLAY_COUNT):
        size_px = height * exp(rng.uniform(*map(log, _FONT_SIZE_RANGE)))
        text = RenderedText.render(generate_line(rng), rng.choice(font_paths), size_px, rng)
        left, top = (
            rng.choice((0, limit, rng.randint(0, limit)))
            for limit in np.subtract((width, height), text.glyphs.shape[::-1]).clip(0).tolist()
        )
        text_frame_count = min(
            max(round((duration_s or source.duration_s) / interval_s), 1), frame_count
        )
        first_index = rng.randint(0, frame_count - text_frame_count)
        span = Span(first_index * interval_s, (first_index + text_frame_count) * interval_s)
        overlays.append((TextStyle.generate(rng), text, left, top))
        pixels = np.zeros((height, width), bool)
        glyphs = text.glyphs[: height - top, : width - left] > 0.3
        pixels[top : top + glyphs.shape[0], left : left + glyphs.shape[1]] = glyphs
        group = f"for {duration_s:3} s" if duration_s else "throughout"
        labels.append(OverlayLabel(span, pixels, group, visible_pixels=np.zeros_like(pixels)))
    with av.open(target, "w") as mp4:
        options = {"preset": "ultrafast", "crf": "23", "g": "1"}
        fps = Fraction(1 / interval_s).limit_denominator(100)
        track = mp4.add_stream("libx264", fps, options, width=width, height=height)
        for index, frame in enumerate(
            read_frames(source, np.arange(frame_count) * interval_s, width)
        ):
            image = cv2.resize(frame.pixels, (width, height), interpolation=cv2.INTER_CUBIC)
            canvas = image.astype(np.float32)
            for label, (style, text, left, top) in zip(labels, overlays, strict=True):
                if label.span.contains(index * interval_s):
                    target_cells, _ = style.draw(canvas, text, left, top)
                    change = abs(canvas[target_cells] - image[target_cells]).max(axis=2)
                    label.visible_pixels[target_cells] |= change >= _MIN_VISIBLE_CHANGE
            mp4.mux(track.encode(av.VideoFrame.from_ndarray(canvas.astype(np.uint8), "rgb24")))
        mp4.mux(track.encode(None))
    return [
        *(Label(label.span, label.pixels & label.visible_pixels, label.group) for label in labels),
        *(Label(label.span, label.pixels, _INVISIBLE_GROUP) for label in labels),
    ]


def iter_clean_recordings(data_directory: Path) -> Iterator[Recording]:
    for pattern in _CLEAN_RECORDINGS:
        yield from map(probe_recording, sorted(data_directory.glob(pattern)))


def report_clean_recordings(data_directory: Path) -> None:
    for recording in iter_clean_recordings(data_directory):
        print(f"{recording.name}: {score_regions(recording, [])[1]:.2%} of the frame masked")


def report_overlays(data_directory: Path, font_paths: list[Path], seeds: range) -> None:
    totals_by_group: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with TemporaryDirectory() as directory:
        for source in iter_clean_recordings(data_directory):
            target = Path(directory, f"{source.path.parent.parent.name}.mp4")
            for seed in seeds:
                rng = Random(f"{source.name} {seed}")
                labels = write_overlaid_recording(source, target, font_paths, rng)
                totals, _ = score_regions(probe_recording(target), labels)
                for label, total in zip(labels, totals, strict=True):
                    totals_by_group[label.group].append(total)
                    if label.group != _INVISIBLE_GROUP:
                        totals_by_group["in all"].append(total)
    for group, totals in sorted(totals_by_group.items()):
        covered, total = np.array(totals).T
        print(
            f"Names shown {group}: {covered.sum() / total.sum():.2%} of their pixels covered, and "
            f"{(covered >= 0.99 * total).sum()} of {len(total)} names to at least 99%"
        )


def report_cost(data_directory: Path) -> None:
    operation = data_directory / "cholecystectomy/surgeries/video05.mp4"
    with TemporaryDirectory() as directory:
        full_hd = cut_to_duration(make_full_hd(operation, 20, [1])[0], 1800, Path(directory))
        cataract = data_directory / "cataract-operations/operations/coach1245.mp4"
        for path in (operation, cataract, full_hd):
            durations_s: dict[str, list[float]] = defaultdict(list)
            for prefix in ("", _DISABLE_DETECTOR) * _TIMING_RUN_COUNT:
                command = [
                    sys.executable,
                    "-c",
                    prefix + _ANALYZE,
                    "analyze",
                    str(path),
                    "--anyway",
                ]
                started_at = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True)
                durations_s[prefix].append(time.perf_counter() - started_at)
            with_s, without_s = map(median, durations_s.values())
            increase = with_s / without_s - 1
            print(f"{path.name}: {without_s:.1f} s, or {with_s:.1f} s with text ({increase:+.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds cholecystectomy/")
    parser.add_argument("fonts", type=Path, help="a directory of fonts that training did not use")
    parser.add_argument("--seed", type=int, default=1, help="0 was used to tune the thresholds")
    parser.add_argument("--rounds", type=int, default=3, help="overlaid copies of each recording")
    arguments = parser.parse_args()
    report_real_captions(arguments.data)
    report_clean_recordings(arguments.data)
    seeds = range(arguments.seed, arguments.seed + arguments.rounds)
    report_overlays(arguments.data, list_fonts(arguments.fonts), seeds)
    report_cost(arguments.data)


if __name__ == "__main__":
    main()
