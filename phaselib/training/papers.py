"""The papers' recipes: fine-tune the end of VGG16, then train a recurrent network on it."""

from collections.abc import Sequence
from concurrent.futures import Future
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from phaselib.media.image import Pixels
from phaselib.procedures import Procedure
from phaselib.progress import Progress, ignore_progress
from phaselib.training.batch_augmentation import augment_as_published
from phaselib.training.dataset import Dataset, LabeledCase
from phaselib.training.frame_cache import FrameCache, FrameCacheTrainer, load_batch, start_decoding
from phaselib.training.loop import TrainingLoop
from phaselib.training.sequences import (
    SCHEDULES,
    FrameSequence,
    compute_class_priors,
    split_for_validation,
    train_sequence,
)
from phaselib.training.trainer import (
    Settings,
    encode_labels,
    fit_ood_model,
    fit_scale,
    list_trained_steps,
)
from phaselib.vision import recipes
from phaselib.vision.feature_cache import compute_digest, open_feature_writer, read_features
from phaselib.vision.heads.papers import PAPER_HEADS, SequenceHead, TunedHead, apply_last_pooling
from phaselib.vision.model import Model
from phaselib.vision.precision import use_reduced_precision
from phaselib.vision.vgg import VggTrunk

STAGE = "Fine-tuning VGG16"
EPOCHS = 9
BATCH_SIZE = 16

_LEARNING_RATE = 1e-5
# The number of batches that are decoded ahead, while the device trains on the current one.
_PREFETCH_COUNT = 2
_SAMPLE_COUNT = 256
# The cost for each frame, as a multiple of its pass through the frozen layers.
_EPOCH_COST = 1.25
_SEQUENCE_COST = {recipes.VGG.id: 0.0, recipes.BILSTM.id: 2.5, recipes.WINDOW.id: 1.2}


@dataclass(frozen=True)
class Example:
    cache: FrameCache
    frame_index: int
    step: int
    elapsed: float


class PaperTrainer(FrameCacheTrainer):
    size = (256, 256)
    interval_s = 1.0

    def __init__(
        self, dataset: Dataset, settings: Settings, progress: Progress = ignore_progress
    ) -> None:
        super().__init__(dataset, settings, progress)
        self.cached_size = self.size

    @property
    def _epochs(self) -> int:
        return self.settings.epochs or EPOCHS

    def _count_forward_passes(self, frame_count: int) -> float:
        cost = self._epochs * _EPOCH_COST + _SEQUENCE_COST[self.settings.recipe.id]
        return frame_count * cost + _SAMPLE_COUNT

    def _fit(self, dataset: Dataset, progress: Progress) -> Model:
        """All three recipes use one validation split, so they share the first stage's result."""
        training, validation = split_for_validation(dataset.cases_with_frames)
        training_caches = [self.frame_caches[case.name] for case in training]
        labels = [
            c.timeline.get_steps_at(p.times_s)
            for c, p in zip(training, training_caches, strict=True)
        ]
        steps = list_trained_steps(dataset, labels)
        pixel_mean = (
            np.concatenate([cache.mean_colors for cache in training_caches]).mean(axis=0).round(2)
        )
        trunk = copy(self.backbone)
        head = PAPER_HEADS[self.settings.recipe.id](self.size, len(steps))
        assert isinstance(trunk, VggTrunk) and isinstance(head, TunedHead)
        trunk.set_pixel_mean(pixel_mean.tolist())
        examples = upsample_examples(training, training_caches, steps, dataset.procedure)
        training_key = [
            (example.cache.key, example.frame_index, example.step, example.elapsed)
            for example in examples
        ]
        checkpoint_name = compute_digest(training_key, steps, trunk.sha256, self._epochs)
        self._train_frame_network(head, trunk, examples, checkpoint_name, progress)
        head.register_statistics(
            step_shares=compute_class_priors(np.array([example.step for example in examples]))
        )
        if isinstance(head, SequenceHead):
            sequences = {
                case.name: self._build_sequence(
                    case, head, trunk, steps, checkpoint_name, case_progress
                )
                for case, case_progress in self._iter_cases(dataset.cases_with_frames, progress)
            }
            recipe = self.settings.recipe.id
            validation_key = [
                (self.frame_caches[case.name].key, case.timeline) for case in validation
            ]
            train_sequence(
                head,
                [sequences[case.name] for case in training],
                [sequences[case.name] for case in validation],
                SCHEDULES[recipe],
                trunk,
                self.settings.checkpoints / compute_digest(checkpoint_name, recipe, validation_key),
                progress,
            )
        progress("Learning what the procedure looks like", 0)
        self._fit_ood_model(head, trunk, dataset.cases_with_frames)
        return self._build_model(dataset, trunk, head, steps, pixel_mean=tuple(pixel_mean.tolist()))

    def _train_frame_network(
        self,
        head: TunedHead,
        trunk: VggTrunk,
        examples: Sequence[Example],
        checkpoint_name: str,
        progress: Progress,
    ) -> None:
        device, updates_per_epoch = trunk.device, ceil(len(examples) / BATCH_SIZE)
        head.frame.convolutions.load_state_dict(trunk.tuned_weights)

        @lru_cache(_PREFETCH_COUNT + 1)
        def prefetch_batch(update: int) -> tuple[list[Example], Future[Pixels]]:
            epoch, index = divmod(update, updates_per_epoch)
            order = np.random.default_rng(epoch).permutation(len(examples))
            batch = [examples[row] for row in order[index * BATCH_SIZE :][:BATCH_SIZE].tolist()]
            return batch, start_decoding([(item.cache, item.frame_index) for item in batch])

        def compute_loss(update: int) -> Tensor:
            (batch, decoding), *_ = map(prefetch_batch, range(update, update + _PREFETCH_COUNT + 1))
            frames = load_batch(decoding, device)
            # Copying a list to a GPU waits for its queue, so do that before the queue fills.
            steps = torch.tensor([example.step for example in batch], device=device)
            elapsed = torch.tensor([example.elapsed for example in batch], device=device)
            with torch.autocast(device.type, enabled=False):
                frames = augment_as_published(frames)
            logits = head.frame(trunk.compute_features(frames), elapsed)
            return F.cross_entropy(logits, steps)

        TrainingLoop(
            STAGE,
            head.frame.to(device),
            _LEARNING_RATE,
            self._epochs,
            updates_per_epoch,
            compute_loss,
            precision=trunk.precision,
        ).run(self.settings.checkpoints / checkpoint_name, progress)

    @torch.no_grad()
    def _build_sequence(
        self,
        case: LabeledCase,
        head: TunedHead,
        trunk: VggTrunk,
        steps: Sequence[str],
        checkpoint_name: str,
        progress: Progress,
    ) -> FrameSequence:
        """Return the sequence of `case`.

        Its last pooling layer is cached for both recurrent networks.
        """
        cache, device = self.frame_caches[case.name], trunk.device
        stem = case.cache / compute_digest(cache.key, checkpoint_name)
        if not read_features(stem):
            with (
                open_feature_writer(stem) as write_batch,
                use_reduced_precision(device, trunk.precision),
            ):
                done_count = 0
                for batch in trunk.iter_features(cache[index] for index in range(len(cache))):
                    progress(
                        "Passing the pictures through the tuned VGG16", done_count / len(cache)
                    )
                    pooling = apply_last_pooling(
                        head.compute_maps(torch.tensor(batch, device=device))
                    )
                    write_batch(
                        cache.times_s[done_count:][: len(batch)], pooling.half().cpu().numpy()
                    )
                    done_count += len(batch)
        features = read_features(stem)
        assert features
        embeddings = features.views
        if (
            self.settings.recipe != recipes.BILSTM
        ):  # the BiLSTM reads the layer unchanged, from disk
            batches = (
                torch.tensor(batch, device=device).float() for _, batch in features.iter_batches()
            )
            embeddings = torch.cat([*map(head.from_pooling, batches)])[:, None].half().cpu().numpy()
        return FrameSequence.from_case(case, features.times_s, embeddings, steps, self.interval_s)

    def _fit_ood_model(
        self, head: TunedHead, trunk: VggTrunk, cases: Sequence[LabeledCase]
    ) -> None:
        rng = np.random.default_rng(0)
        case_indices = np.arange(_SAMPLE_COUNT) % len(cases)
        caches = [self.frame_caches[cases[index].name] for index in case_indices.tolist()]
        sample = self._extract_features(
            trunk, (cache[int(rng.integers(len(cache)))] for cache in caches)
        )
        fit_scale(head, sample)
        fit_ood_model(head, sample, case_indices, self._embed_negative_examples(trunk))


def upsample_examples(
    cases: Sequence[LabeledCase],
    caches: Sequence[FrameCache],
    steps: Sequence[str],
    procedure: Procedure,
) -> list[Example]:
    """Return one epoch: every labeled frame, with those of rare steps repeated."""
    return [
        Example(cache, index, step, float(cache.times_s[index]) / case.timeline.duration_s)
        for case, cache in zip(cases, caches, strict=True)
        for index, step in enumerate(
            encode_labels(case.timeline.get_steps_at(cache.times_s), steps).tolist()
        )
        if step >= 0
        for _ in range(procedure.get_step(steps[step]).upsample)
    ]
