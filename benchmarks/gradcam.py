"""How often Grad-CAM's peak lies in an instrument's box, on stills of unseen operations."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.support.harness import Options, parse_options
from benchmarks.support.held_out import iter_folds
from phaselib.media.image import Pixels
from phaselib.procedures import load_bundled_procedure
from phaselib.training.dataset import read_still
from phaselib.vision.gradcam import compute_gradcam
from phaselib.vision.preprocessing import find_field_box

_FOLDS = 2
_ONE_IN = 3
_FULL_SIZE = 10_000


def main(options: Options) -> None:
    boxes = _read_boxes(options.cholecystectomy / "stills" / "boxes.csv")
    results = defaultdict(list)
    for case, model in iter_folds(options, stills=True, count=_FOLDS):
        duration_s = case.timeline.duration_s
        for still in (still for still in case.stills[::_ONE_IN] if still.path in boxes):
            image = read_still(still.path, model.manifest.reading_side)
            step = str(case.timeline.get_steps_at(still.time_s))
            for batch in model.iter_features([(still.time_s, image)]):
                maps = compute_gradcam(model, model.embed_frames([batch]), 0, batch[1], duration_s)
                heat = maps[model.manifest.steps.index(step)]
                inside = _mark_cells_in_boxes(
                    read_still(still.path, _FULL_SIZE), heat.shape, boxes[still.path]
                )
                for group in (step, "all"):
                    results[group].append((inside.flat[heat.argmax()], inside.mean()))
    print(f"{'true step':24} stills  peak in a box  chance")
    for group in (*load_bundled_procedure("cholecystectomy").step_ids, "all"):
        if rows := results[group]:
            hits, probability = np.mean(rows, axis=0)
            print(f"{group:24} {len(rows):6} {hits:14.1%} {probability:7.1%}")


def _read_boxes(table: Path) -> dict[Path, list[list[float]]]:
    boxes = defaultdict(list)
    with table.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            sides = [float(row[side]) for side in ("xmin", "ymin", "xmax", "ymax")]
            boxes[table.parent / row["file"]].append(sides)
    return boxes


def _mark_cells_in_boxes(
    pixels: Pixels, grid: tuple[int, ...], boxes: list[list[float]]
) -> NDArray[np.bool_]:
    """Return whether each cell's center is in a box. The mean is the chance level."""
    left, top, right, bottom = find_field_box(pixels)
    down, across = ((np.arange(count) + 0.5) / count for count in grid)
    y, x = top + down[:, None] * (bottom - top), left + across * (right - left)
    inside = [(x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1) for x0, y0, x1, y1 in boxes]
    return np.asarray(np.any(inside, axis=0))


if __name__ == "__main__":
    main(parse_options(__doc__))
