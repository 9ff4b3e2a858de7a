"""The bundled network that scores each cell of a frame for text."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phaselib.media.image import Pixels
from phaselib.system.onnx_sessions import create_session
from phaselib.system.paths import get_bundled_path

Levels = NDArray[np.uint8]

STRIDE = 4
"""The side of an output cell, in pixels."""
_SIZE_MULTIPLE = 16


def predict_text(pixels: Pixels) -> NDArray[np.float32]:
    """Return the probability that each cell of `pixels` lies in a line of text."""
    height, width = pixels.shape[:2]
    padding = ((0, 0), (0, -height % _SIZE_MULTIPLE), (0, -width % _SIZE_MULTIPLE))
    planes = pixels.transpose(2, 0, 1).copy()  # NumPy is slow along an axis of length 3
    batch = np.pad(planes, padding, "edge")[None].astype(np.float32)
    [probabilities] = _load_session().run(None, {"pixels": batch})
    return np.asarray(probabilities[0, 0, : -(-height // STRIDE), : -(-width // STRIDE)])


@cache
def _load_session() -> Any:
    return create_session(get_bundled_path("model_weights") / "text" / "model.onnx")
