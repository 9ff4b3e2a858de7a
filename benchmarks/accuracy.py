"""Pipeline accuracy on held-out operations, as excerpts and under simulated domain shifts."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mean

import numpy as np

from benchmarks.support.domain_shifts import DOMAIN_SHIFTS
from benchmarks.support.harness import Options, parse_options
from benchmarks.support.held_out import (
    STORED_EVERY_S,
    analyze_frames,
    iter_folds,
    read_stored_frames,
)
from phaselib import Refusal
from phaselib.media.image import Pixels
from phaselib.training.dataset import LabeledCase
from phaselib.vision.model import Model

_SMALL_FRAME_COUNT = 8


def main(options: Options) -> None:
    results = defaultdict(list)
    for case, model in iter_folds(options):
        frames = read_stored_frames(case, _SMALL_FRAME_COUNT if options.small else None)
        for name, length in {"32 s": 8, "5 minutes": 75, "halves": len(frames) // 2}.items():
            length = min(length, len(frames))
            starts = range(0, len(frames) - length + 1, length)
            scores = [_compute_accuracy(frames[at : at + length], at, case, model) for at in starts]
            results[f"excerpts, {name}"].append(mean(scores))
        for name, domain_shift in DOMAIN_SHIFTS.items():
            results[name].append(
                _compute_accuracy([domain_shift(pixels) for pixels in frames], 0, case, model)
            )
    print(f"{'':22} mean    each operation (a refusal counts as 0)")
    for name, scores in results.items():
        print(f"{name:22} {mean(scores):5.1%}  ", *(f"{score:5.1%}" for score in scores))


def _compute_accuracy(
    frames: Sequence[Pixels], first: int, case: LabeledCase, model: Model
) -> float:
    try:
        timeline = analyze_frames(frames, model)
    except Refusal:
        return 0
    seconds = np.arange(len(frames) * STORED_EVERY_S)
    truth = case.timeline.get_steps_at(first * STORED_EVERY_S + seconds)
    return float((timeline.get_steps_at(seconds) == truth).mean())


if __name__ == "__main__":
    main(parse_options(__doc__))
