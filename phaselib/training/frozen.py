"""Training on the cached features of a frozen backbone."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from phaselib.progress import Progress, ignore_progress
from phaselib.training.dataset import Dataset, LabeledCase, sample_frames
from phaselib.training.features import Extractor
from phaselib.training.trainer import Settings, Trainer
from phaselib.vision.feature_cache import CaseFeatures
from phaselib.vision.model import Model
from phaselib.vision.preprocessing import get_reading_side


class FrozenTrainer(Trainer):
    views: int
    """The number of views of each frame: the original, and augmented copies."""

    def __init__(
        self, dataset: Dataset, settings: Settings, progress: Progress = ignore_progress
    ) -> None:
        super().__init__(dataset, settings, progress)
        self.size = dataset.procedure.input_size
        self.interval_s = max(dataset.procedure.scan_interval_s / 2, 1.0)

    def estimate_s(self, fits: int = 1) -> float:
        cases, extractor = self.dataset.cases_with_frames, self._extractor
        uncached_cases = [case for case in cases if not extractor.load_cached(case)]
        view_count = sum(
            case.count_frames(self.interval_s) * extractor.count_views(case)
            for case in uncached_cases
        )
        frame_count = sum(case.count_frames(self.interval_s) for case in cases)
        return self._estimate_decoding_s(uncached_cases) + self._frame_s * (
            view_count + fits * self._estimate_cost(frame_count)
        )

    def get_features(self, model: Model, case: LabeledCase) -> CaseFeatures | None:
        manifest = model.manifest
        model_key = (manifest.recipe, manifest.features_key, manifest.size, manifest.crop)
        trainer_key = (self.settings.recipe.id, self.backbone.features_key, self.size, self.crop)
        return self.features[case.name] if model_key == trainer_key else None

    @cached_property
    def features(self) -> dict[str, CaseFeatures]:
        iterator = self._iter_cases(self.dataset.cases_with_frames, self.progress)
        return {case.name: self._extractor.extract(case, progress) for case, progress in iterator}

    @abstractmethod
    def _estimate_cost(self, frame_count: int) -> float:
        """Return the cost of one fit, in forward passes of the backbone."""

    @cached_property
    def _extractor(self) -> Extractor:
        assert self._frame_s
        return Extractor(self.backbone, self.size, self.crop, self.interval_s, self.views)

    @cached_property
    def _unlike_features(self) -> Tensor | None:
        if not (self.settings.negatives_path and self.crop == "disc"):
            return self._embed_negative_examples(self.backbone)
        # Strong augmentation widens the training distribution, so negative examples get it too.
        frames = sample_frames(self.settings.negatives_path, get_reading_side(self.size))
        rng = np.random.default_rng(0)
        views = (view for frame in frames for view in self._extractor.make_views(frame, 2, rng))
        return torch.from_numpy(np.concatenate(list(self.backbone.iter_features(views))))
