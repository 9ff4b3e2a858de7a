"""Features of labeled cases, cached so that a second training or evaluation takes seconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from phaselib.errors import PhaselibError
from phaselib.media.image import Pixels, crop_and_resize, is_blank
from phaselib.procedures import CropMode
from phaselib.progress import Progress
from phaselib.training.batch_augmentation import augment_across_cameras, get_canvas_size
from phaselib.training.dataset import LabeledCase
from phaselib.vision import augmentation, preprocessing
from phaselib.vision.backbone import Backbone
from phaselib.vision.feature_cache import (
    CaseFeatures,
    compute_digest,
    get_analysis_stem,
    open_feature_writer,
    read_features,
)

READING_STAGE = "Reading the pictures"

# Individually labeled stills are few, so each gets more augmented views.
_UNTIMED_VIEW_FACTOR = 2


@dataclass(frozen=True)
class Extractor:
    backbone: Backbone
    size: tuple[int, int]
    crop: CropMode
    interval_s: float
    views: int

    def count_views(self, case: LabeledCase) -> int:
        return self.views * (1 if case.timed else _UNTIMED_VIEW_FACTOR)

    def load_cached(self, case: LabeledCase) -> CaseFeatures | None:
        """Return the features that a training cached, else those of an analysis, else None."""
        return read_features(self._get_cache_stem(case)) or read_features(
            get_analysis_stem(case.cache, self.backbone.features_key, self.size, self.crop)
        )

    def extract(self, case: LabeledCase, progress: Progress) -> CaseFeatures:
        if not (features := self.load_cached(case)):
            self._extract(case, progress)
        if not (features := features or self.load_cached(case)):
            raise PhaselibError(f"Every picture of {case} is blank.")
        return features

    def _get_cache_stem(self, case: LabeledCase) -> Path:
        settings = (self.backbone.features_key, self.size, self.count_views(case))
        versions = (
            preprocessing.VERSION,
            augmentation.VERSION,
            *[self.crop] * (self.crop != "field"),
        )
        return case.cache / compute_digest(
            case.get_cache_key(self.interval_s), (*settings, *versions)
        )

    def _extract(self, case: LabeledCase, progress: Progress) -> None:
        stem = self._get_cache_stem(case)
        rng = np.random.default_rng(int(stem.name[:8], 16))
        pending_times_s: list[float] = []

        def iter_views() -> Iterator[Pixels]:
            for frame in case.iter_frames(
                self.interval_s, preprocessing.get_reading_side(self.size)
            ):
                progress(READING_STAGE, min(frame.time_s / case.timeline.duration_s, 1))
                if not is_blank(frame.pixels):
                    pending_times_s.append(frame.time_s)
                    yield from self.make_views(frame.pixels, self.count_views(case), rng)

        with open_feature_writer(stem) as write_batch:
            for batch in self.backbone.iter_features(iter_views()):
                write_batch(np.array(pending_times_s), batch)
                pending_times_s.clear()

    def make_views(self, pixels: Pixels, count: int, rng: np.random.Generator) -> Iterator[Pixels]:
        """Yield the model's input for `pixels`, then `count - 1` augmented copies."""
        box = self.backbone.crop(pixels, self.crop)
        yield crop_and_resize(pixels, box, self.size)
        if self.crop == "disc":  # a disc has no orientation, so any rotation is valid
            canvas = torch.tensor(crop_and_resize(pixels, box, get_canvas_size(self.size)))
            copies = canvas.permute(2, 0, 1).float().expand(count - 1, -1, -1, -1)
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(rng.integers(2**32))
                copies = augment_across_cameras(copies, self.size)
            yield from copies.permute(0, 2, 3, 1).byte().numpy()
        else:
            for _ in range(count - 1):
                yield self.backbone.cut(augmentation.augment(pixels, rng), self.size, self.crop)
