"""A naive baseline: decord reads one frame per second, and our model classifies each.

It prints the elapsed seconds, excluding start-up.
"""

import sys
import time

import decord

from phaselib.system.paths import resolve_library_directory
from phaselib.vision.loading import load_predictor
from phaselib.vision.registry import ModelRegistry


def main(path: str, excerpt_s: int, procedure: str) -> None:
    model = load_predictor(ModelRegistry(resolve_library_directory()).require_active(procedure))
    side = model.manifest.reading_side
    video = decord.VideoReader(path, width=side, height=side * 9 // 16)
    fps, start_time = video.get_avg_fps(), time.perf_counter()
    model.predict(((at, video[round(at * fps)].asnumpy()) for at in range(excerpt_s)), excerpt_s)
    print(time.perf_counter() - start_time)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
