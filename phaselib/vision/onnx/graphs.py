"""The cache of exported graphs. Loading a cached graph needs no torch."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from phaselib.errors import PhaselibError
from phaselib.media.image import Pixels
from phaselib.system.files import write_atomically
from phaselib.system.onnx_sessions import create_session
from phaselib.system.paths import get_cache_directory
from phaselib.vision.feature_cache import Features, compute_digest

INPUT_NAME = "input"
EXPORT_STAGE = "Preparing the model for this computer, once only"

# Increment it when a change to `Backbone` or `StandardHead` changes their outputs.
_VERSION = 1


class ExportError(PhaselibError):
    """A network has an operation that ONNX does not support."""


class Graph:
    """An exported network whose input is a batch of one. Several threads may call `run` at once."""

    def __init__(self, key: object, export: Callable[[Path], None]) -> None:
        """Load the graph that is cached under `key`. If there is none, `export` writes it."""
        path = get_cache_directory() / "graphs" / f"{compute_digest(_VERSION, key)}.onnx"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            self._session = _load_cached(path) or _export_and_load(path, export)
        self.output_shape = tuple(self._session.get_outputs()[0].shape)
        """The shape of the first output."""

    def run(self, batch: Pixels | Features) -> list[Any]:
        """Return the outputs for `batch`.

        Each row runs alone, since int8 scales are computed over the whole input. A frame's result
        therefore does not depend on the frames beside it.
        """
        rows = (self._session.run(None, {INPUT_NAME: row[None]}) for row in batch)
        return [np.concatenate(output) for output in zip(*rows, strict=True)]


def load_backbone_graph(
    features_key: str, size: tuple[int, int], export: Callable[[Path], None]
) -> Graph:
    """Return the graph that maps frames of `size`, a width and a height, to their features."""
    return Graph(("backbone", features_key, *size), export)


def _load_cached(path: Path) -> Any:
    """Return the session for `path`, or None if that file is missing or damaged."""
    with suppress(Exception):  # ONNX Runtime's errors have no other common base
        return create_session(path)


def _export_and_load(path: Path, export: Callable[[Path], None]) -> Any:
    with write_atomically(path) as temporary_path:
        export(temporary_path)
        if session := _load_cached(temporary_path):
            return session
        raise ExportError("ONNX Runtime cannot run the exported network.")
