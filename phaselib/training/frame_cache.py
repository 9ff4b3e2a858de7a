"""A case's frames, cropped and cached, for recipes that augment them in every epoch."""

import io
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from phaselib.errors import PhaselibError
from phaselib.media.image import Pixels, is_blank
from phaselib.progress import Progress
from phaselib.system.files import write_atomically
from phaselib.timeline import Floats
from phaselib.training.dataset import LabeledCase
from phaselib.training.features import READING_STAGE
from phaselib.training.trainer import Trainer
from phaselib.vision.feature_cache import compute_digest
from phaselib.vision.preprocessing import get_reading_side

_DECODERS = ThreadPoolExecutor(2, "jpeg")


@dataclass(frozen=True, eq=False)
class FrameCache:
    key: str
    times_s: Floats
    mean_colors: Floats
    ends: NDArray[np.intp]
    jpegs: NDArray[np.uint8]
    """The concatenated JPEG files. `ends` has the end offset of each."""

    def __len__(self) -> int:
        return len(self.times_s)

    def __getitem__(self, index: int) -> Pixels:
        jpeg = self.jpegs[self.ends[index - 1] if index else 0 : self.ends[index]]
        return np.asarray(Image.open(io.BytesIO(jpeg.tobytes())))


class FrameCacheTrainer(Trainer):
    """A trainer that passes augmented frames through its network in every epoch."""

    cached_size: tuple[int, int]

    def estimate_s(self, fits: int = 1) -> float:
        cases = self.dataset.cases_with_frames
        uncached_cases = [case for case in cases if not self._get_index_path(case).exists()]
        count = sum(case.count_frames(self.interval_s) for case in uncached_cases)
        count += sum(
            len(self._read(case, self.progress)) for case in cases if case not in uncached_cases
        )
        pass_count = fits * self._count_forward_passes(count)
        return self._estimate_decoding_s(uncached_cases) + self._frame_s * pass_count

    @cached_property
    def frame_caches(self) -> dict[str, FrameCache]:
        iterator = self._iter_cases(self.dataset.cases_with_frames, self.progress)
        return {case.name: self._read(case, progress) for case, progress in iterator}

    @abstractmethod
    def _count_forward_passes(self, frame_count: int) -> float:
        """Return the cost of one fit, in forward passes of the backbone."""

    def _get_index_path(self, case: LabeledCase) -> Path:
        key = compute_digest(
            "pictures",
            case.get_cache_key(self.interval_s),
            self.cached_size,
            self.crop,
            self.backbone.name,
        )
        return case.cache / f"{key}.npz"

    def _read(self, case: LabeledCase, progress: Progress) -> FrameCache:
        index = self._get_index_path(case)
        crop_frame = partial(self.backbone.cut, size=self.cached_size, mode=self.crop)
        return _read_cache(
            case, index, self.interval_s, get_reading_side(self.cached_size), crop_frame, progress
        )


def start_decoding(items: Sequence[tuple[FrameCache, int]]) -> Future[Pixels]:
    """Decode the frame at each index of its cache, in a background thread."""
    return _DECODERS.submit(lambda: np.stack([cache[index] for cache, index in items]))


def load_batch(decoding: Future[Pixels], device: torch.device) -> Tensor:
    """Wait for `decoding`, and return its frames as batch x RGB x height x width floats."""
    frames = torch.from_numpy(decoding.result()).to(device, non_blocking=True)
    return frames.permute(0, 3, 1, 2).float()


def _read_cache(
    case: LabeledCase,
    index: Path,
    interval_s: float,
    longest_side: int,
    crop_frame: Callable[[Pixels], Pixels],
    progress: Progress,
) -> FrameCache:
    jpegs = index.with_suffix(".jpegs")
    if not (index.exists() and jpegs.exists()):
        case.cache.mkdir(parents=True, exist_ok=True)
        rows = []
        with write_atomically(jpegs) as temporary_path, temporary_path.open("wb") as file:
            for frame in case.iter_frames(interval_s, longest_side):
                progress(READING_STAGE, min(frame.time_s / case.timeline.duration_s, 1))
                if not is_blank(frame.pixels):
                    square = crop_frame(frame.pixels)
                    Image.fromarray(square).save(file, "JPEG", quality=95)
                    rows.append((frame.time_s, square[::4, ::4].mean(axis=(0, 1)), file.tell()))
            if not rows:
                raise PhaselibError(f"Every picture of {case} is blank.")
        with write_atomically(index) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, *zip(*rows, strict=True))
    with np.load(index) as arrays:
        times_s, mean_colours, ends = arrays.values()
    return FrameCache(index.stem, times_s, mean_colours, ends, np.memmap(jpegs, np.uint8, "r"))
