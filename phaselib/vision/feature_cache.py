"""The cached features of one case, written and read without holding them in memory."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phaselib.procedures import CropMode
from phaselib.system.files import write_atomically
from phaselib.timeline import Floats
from phaselib.vision import preprocessing

Features = NDArray[np.float16]
"""Frames x rows x columns x channels."""

FeatureWriter = Callable[[Floats, Features], None]
"""Appends frame times and their features, with the views of each frame consecutive."""

_BATCH_SIZE = 64


@dataclass(frozen=True, eq=False)
class CaseFeatures:
    times_s: Floats
    """Not necessarily sorted."""
    views: Features
    """Frames x views x rows x columns x channels, memory-mapped. View 0 is not augmented."""

    def iter_batches(self, view: int = 0) -> Iterator[tuple[Floats, Features]]:
        for start in range(0, len(self.times_s), _BATCH_SIZE):
            yield (
                self.times_s[start : start + _BATCH_SIZE],
                self.views[start : start + _BATCH_SIZE, view],
            )


def compute_digest(*parts: object) -> str:
    """Return a cache key for the `repr` of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def make_features_key(backbone_sha256: str, adapters_sha256: str, is_quantized: bool) -> str:
    """Return a key that is equal for backbones that give the same features."""
    return "int8" * is_quantized + (adapters_sha256 or backbone_sha256)


def get_analysis_stem(
    directory: Path, features_key: str, size: tuple[int, int], crop: CropMode
) -> Path:
    """Return the path, without suffix, of the features that an analysis caches."""
    suffix = "" if crop == "field" else f"-{crop}"
    return (
        directory
        / f"analysis-{features_key[:16]}-{size[0]}x{size[1]}-{preprocessing.VERSION}{suffix}"
    )


def read_features(stem: Path) -> CaseFeatures | None:
    try:
        with np.load(stem.with_suffix(".npz")) as index:
            times_s, shape = index["times_s"], index["shape"]
        values = np.memmap(stem.with_suffix(".f16"), np.float16, "r")
    except FileNotFoundError:
        return None
    return CaseFeatures(times_s, values.reshape(len(times_s), -1, *shape))


@contextmanager
def open_feature_writer(stem: Path) -> Iterator[FeatureWriter]:
    """Yield a writer whose features are stored if the block succeeds and writes any."""
    times_s: list[float] = []
    shape: list[int] = []
    stem.parent.mkdir(parents=True, exist_ok=True)
    with (
        write_atomically(stem.with_suffix(".f16")) as temporary_path,
        temporary_path.open("wb") as file,
    ):

        def write_batch(batch_times_s: Floats, features: Features) -> None:
            times_s.extend(batch_times_s)
            shape[:] = features.shape[1:]
            file.write(features.tobytes())

        yield write_batch
        stem.with_suffix(".npz").unlink(missing_ok=True)
    if times_s:
        with (
            write_atomically(stem.with_suffix(".npz")) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            np.savez(file, times_s=times_s, shape=shape)
