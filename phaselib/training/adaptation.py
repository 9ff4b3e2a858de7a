"""The standard recipe with `--adapt`: the head and adapters in the backbone, trained together."""

from math import ceil, cos, pi

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from phaselib.progress import Progress, ignore_progress
from phaselib.training.batch_augmentation import augment_across_cameras, get_canvas_size
from phaselib.training.dataset import Dataset
from phaselib.training.examples import Examples
from phaselib.training.frame_cache import FrameCacheTrainer, load_batch, start_decoding
from phaselib.training.instrument_priors import compute_cue_statistics
from phaselib.training.loop import TrainingLoop
from phaselib.training.trainer import Settings, fit_ood_model, fit_scale, list_trained_steps
from phaselib.vision.adapters import Adapters
from phaselib.vision.backbone import Backbone
from phaselib.vision.feature_cache import compute_digest
from phaselib.vision.heads.standard import StandardHead
from phaselib.vision.model import Model

STAGE = "Adapting the image model"
EPOCHS = 10
BATCH_SIZE = 32

_LEARNING_RATE = 1e-3
_WARMUP_FRACTION = 0.1
_SCALE_BATCH_COUNT = 2
_OOD_BATCH_COUNT = 12
# The cost of training on a frame, as a multiple of its forward pass.
_TRAINING_COST = 2.3


class AdapterTrainer(FrameCacheTrainer):
    def __init__(
        self, dataset: Dataset, settings: Settings, progress: Progress = ignore_progress
    ) -> None:
        super().__init__(dataset, settings, progress)
        self.size = dataset.procedure.input_size
        self.cached_size = get_canvas_size(self.size)
        self.interval_s = max(dataset.procedure.scan_interval_s / 2, 1.0)

    def _count_forward_passes(self, frame_count: int) -> float:
        sample_count = BATCH_SIZE * (_SCALE_BATCH_COUNT + _OOD_BATCH_COUNT)
        return (self.settings.epochs or EPOCHS) * frame_count * _TRAINING_COST + sample_count

    def _fit(self, dataset: Dataset, progress: Progress) -> Model:
        cases, device = dataset.cases_with_frames, self.backbone.device
        caches = [self.frame_caches[case.name] for case in cases]
        times_s = [cache.times_s for cache in caches]
        labels = (c.timeline.get_steps_at(t) for c, t in zip(cases, times_s, strict=True))
        steps = list_trained_steps(dataset, labels)
        instruments = tuple(
            sorted({checkpoint_name for case in cases for checkpoint_name in case.instruments})
        )
        examples = Examples.collect(cases, times_s, steps, instruments, dataset.procedure.balance)

        def draw_batch(rng: np.random.Generator) -> tuple[NDArray[np.intp], Tensor]:
            rows = examples.draw(BATCH_SIZE, rng)
            indices = zip(examples.case_indices[rows], examples.frame_indices[rows], strict=True)
            decoding = start_decoding([(caches[case], frame) for case, frame in indices])
            frames = load_batch(decoding, device)
            with torch.autocast(device.type, enabled=False):
                return rows, augment_across_cameras(frames, self.size)

        @torch.no_grad()
        def sample_features(backbone: Backbone, count: int) -> tuple[NDArray[np.intp], Tensor]:
            torch.manual_seed(0)
            rng = np.random.default_rng(0)
            rows, batches = zip(*(draw_batch(rng) for _ in range(count)), strict=True)
            features = [backbone.compute_features(frames).cpu() for frames in batches]
            return examples.case_indices[np.concatenate(rows)], torch.cat(features)

        _, sample = sample_features(self.backbone, _SCALE_BATCH_COUNT)
        details_only = dataset.procedure.details_only
        head = StandardHead(sample.shape[-1], len(steps), len(instruments), details_only)
        fit_scale(head, sample)
        instrument_labels = (examples.instruments, examples.probabilities)
        head.register_statistics(step_shares=examples.compute_class_priors())
        head.register_statistics(
            **compute_cue_statistics(dataset.cases, steps, instruments, *instrument_labels)
        )
        trainable = Backbone(
            self.backbone.name, trainable=True, search_directory=self.settings.backbones_directory
        )
        adapters = Adapters(trainable.network)

        def compute_loss(update: int) -> Tensor:
            rows, frames = draw_batch(np.random.default_rng(update))
            maps = head.compute_maps(trainable.compute_features(frames))
            return torch.stack(
                [examples.compute_loss(rows, member(maps)) for member in head.members]
            ).mean()

        epochs = self.settings.epochs or EPOCHS
        training_key = [
            (cache.key, case.timeline) for cache, case in zip(caches, cases, strict=True)
        ]
        checkpoint_name = compute_digest(
            STAGE, training_key, instruments, self.backbone.sha256, epochs, dataset.procedure
        )
        with adapters.attach():
            TrainingLoop(
                STAGE,
                nn.ModuleList([adapters, head]).to(device),
                _LEARNING_RATE,
                epochs,
                ceil(len(examples.probabilities) / BATCH_SIZE),
                compute_loss,
                precision=self.backbone.precision,
                schedule=_compute_learning_rate_factor,
            ).run(self.settings.checkpoints / checkpoint_name, progress)
        progress("Learning what the procedure looks like", 0)
        backbone = Backbone(
            self.backbone.name,
            adapters=adapters.export_weights(),
            search_directory=self.settings.backbones_directory,
        )
        case_indices, sample = sample_features(backbone, _OOD_BATCH_COUNT)
        fit_ood_model(head.cpu(), sample, case_indices, self._embed_negative_examples(backbone))
        return self._build_model(
            dataset, backbone, head, steps, instruments=instruments, details_only=details_only
        )


def _compute_learning_rate_factor(fraction_done: float) -> float:
    """Return the factor of a linear warm-up followed by a cosine decay to 0."""
    return min(fraction_done / _WARMUP_FRACTION, 1) * (1 + cos(pi * fraction_done)) / 2
