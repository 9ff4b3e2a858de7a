"""The process that labels a live recording's frames. `LiveWorkerClient` is its client."""

import io
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from threading import Timer
from typing import Any

import numpy as np
from PIL import Image

from phaselib.decoding.online import LiveDecoder
from phaselib.errors import describe_failure
from phaselib.live.status import compute_live_status
from phaselib.media.image import Pixels
from phaselib.report.blocks import serialize_segments
from phaselib.vision.devices import run_with_cpu_fallback
from phaselib.vision.loading import Predictor, load_predictor
from phaselib.vision.registry import ModelRegistry
from phaselib.workflow.cohort import Cohort

_IDLE_TIMEOUT_S = 90
_MAX_SIDE = 2048


class LivePredictor:
    def __init__(self, model: Predictor) -> None:
        self._model, manifest = model, model.manifest
        self.procedure = model.procedure
        self.decoder = LiveDecoder(manifest.prior, manifest.steps, self.procedure)

    def add_frame(self, time_s: float, pixels: Pixels) -> bool:
        """Decode one more frame, and return whether it shows the operating field."""
        predictions = self._model.predict([(time_s, pixels)], time_s + 1)
        # Look-alike steps are distinguished only by their position in the operation.
        [scores] = predictions.log_likelihoods(
            self._model.manifest.steps, self.procedure, individual_weight=0
        )
        self.decoder.add_frame(time_s, scores if predictions.in_distribution[0] else None)
        return bool(predictions.in_distribution[0])


def _serve(library_directory: Path, model_directory: Path) -> None:
    saved_model = ModelRegistry(library_directory).read_model(model_directory)
    model, pipe = run_with_cpu_fallback(lambda: load_predictor(saved_model)), sys.stdin.buffer
    predictor = LivePredictor(model)
    reference = Cohort.from_dict(predictor.procedure, json.loads(pipe.readline()))
    while True:
        idle_timer = Timer(_IDLE_TIMEOUT_S, os._exit, [0])
        idle_timer.start()
        header = pipe.readline()
        idle_timer.cancel()
        if not header:
            return
        time_s, length = json.loads(header)
        pixels = _decode_jpeg(pipe.read(length))
        response: dict[str, Any] = {
            "in_view": pixels is not None and predictor.add_frame(time_s, pixels)
        }
        if timeline := predictor.decoder.timeline:
            response |= asdict(
                compute_live_status(timeline, reference, model.manifest.untrained_steps)
            )
            response["segments"] = serialize_segments(timeline, predictor.procedure)
        print(json.dumps(response), flush=True)


def _decode_jpeg(jpeg: bytes) -> Pixels | None:
    try:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
            is_valid_size = 16 <= min(image.size) <= max(image.size) <= _MAX_SIDE
            return np.asarray(image.convert("RGB")) if is_valid_size else None
    except OSError, Image.DecompressionBombError:
        return None


if __name__ == "__main__":
    try:
        _serve(*map(Path, sys.argv[1:]))
    except Exception as error:
        print(json.dumps({"error": describe_failure(error)}))
