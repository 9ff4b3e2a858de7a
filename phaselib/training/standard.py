"""The standard recipe: a frozen backbone, augmented views of each frame, and a small head."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from phaselib.progress import Progress, ignore_progress
from phaselib.training.dataset import Dataset
from phaselib.training.examples import Examples
from phaselib.training.frozen import FrozenTrainer
from phaselib.training.instrument_priors import compute_cue_statistics
from phaselib.training.trainer import (
    Settings,
    fit_ood_model,
    fit_scale,
    list_trained_steps,
)
from phaselib.training.warm_start import WarmStart
from phaselib.vision.feature_cache import CaseFeatures
from phaselib.vision.heads.standard import MEMBERS, Member, StandardHead
from phaselib.vision.model import Model

EPOCHS = 6

_BATCH_SIZE = 32
_UPDATE_COUNT_RANGE = (150, 6000)
_LEARNING_RATE = 3e-3
_CHANNEL_DROPOUT = 0.1
_SAMPLE_COUNT = 1024
# From a single sample, the OOD scores of unrelated pictures vary by a tenth between trainings.
_OOD_DRAW_COUNT = 4
_UPDATE_COST = 0.3


class StandardTrainer(FrozenTrainer):
    views = 3
    quantizes_backbone = True

    def __init__(
        self, dataset: Dataset, settings: Settings, progress: Progress = ignore_progress
    ) -> None:
        self._warm_start = WarmStart(settings.start_from, dataset) if settings.start_from else None
        if self._warm_start:
            settings = self._warm_start.adapt(settings)
        super().__init__(dataset, settings, progress)
        if self._warm_start:
            self.size, self.crop = self._warm_start.manifest.size, self._warm_start.manifest.crop

    def _estimate_cost(self, frame_count: int) -> float:
        return MEMBERS * self._count_updates(frame_count) * _UPDATE_COST

    def _count_updates(self, frame_count: int) -> int:
        epochs = self.settings.epochs or (EPOCHS // 2 if self._warm_start else EPOCHS)
        return int(np.clip(epochs * frame_count // _BATCH_SIZE, *_UPDATE_COUNT_RANGE))

    def _fit(self, dataset: Dataset, progress: Progress) -> Model:
        cases, warm_start = dataset.cases_with_frames, self._warm_start
        features = [self.features[case.name] for case in cases]
        labels = [c.timeline.get_steps_at(f.times_s) for c, f in zip(cases, features, strict=True)]
        steps = list_trained_steps(dataset, labels)
        instruments = tuple(sorted({name for case in cases for name in case.instruments}))
        if warm_start:
            instruments = warm_start.manifest.instruments
        examples = Examples.collect(
            cases, [f.times_s for f in features], steps, instruments, dataset.procedure.balance
        )

        rng = np.random.default_rng(0)
        _, sample = _draw_features(examples, features, _SAMPLE_COUNT, rng)
        details_only = (warm_start.manifest if warm_start else dataset.procedure).details_only
        head = StandardHead(sample.shape[-1], len(steps), len(instruments), details_only)
        head.register_statistics(step_shares=examples.compute_class_priors())
        if warm_start:
            warm_start.initialize(head, steps)
            presence = np.concatenate(
                [warm_start.predict_instruments(feature) for feature in features]
            )
            case_offsets = np.cumsum([0, *(len(feature.times_s) for feature in features)])
            pseudo_labels = presence[case_offsets[examples.case_indices] + examples.frame_indices]
            examples = replace(examples, instruments=pseudo_labels)
        else:
            fit_scale(head, sample)
            instrument_labels = (examples.instruments, examples.probabilities)
            head.register_statistics(
                **compute_cue_statistics(dataset.cases, steps, instruments, *instrument_labels)
            )
        rows, pooled = _draw_pooled_features(examples, features, rng)
        fit_ood_model(head, pooled, examples.case_indices[rows], self._unlike_features)
        if warm_start and not self.settings.negatives_path:
            head.register_statistics(unlike=warm_start.head.unlike)
        # Individually labeled stills have more views, and each view counts toward an epoch.
        view_counts = np.array([case_features.views.shape[1] for case_features in features])
        example_count = np.maximum(view_counts / self.views, 1)[examples.case_indices].sum()
        for index, member in enumerate(head.members):
            progress("Training", index / MEMBERS)
            assert isinstance(member, Member)
            _train_member(
                member, head, examples, features, self._count_updates(int(example_count)), rng
            )
        model = self._build_model(
            dataset, self.backbone, head, steps, instruments=instruments, details_only=details_only
        )
        return warm_start.merge_provenance(model) if warm_start else model


def _draw_features(
    examples: Examples, features: Sequence[CaseFeatures], count: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], Tensor]:
    """Return the rows of `count` examples, and one random view of each, read from disk."""
    rows = examples.draw(count, rng)
    arrays = [features[index].views for index in examples.case_indices[rows]]
    views = rng.integers([array.shape[1] for array in arrays])
    indices = zip(arrays, examples.frame_indices[rows], views, strict=True)
    return rows, torch.from_numpy(np.stack([array[frame, view] for array, frame, view in indices]))


def _draw_pooled_features(
    examples: Examples, features: Sequence[CaseFeatures], rng: np.random.Generator
) -> tuple[NDArray[np.intp], Tensor]:
    """Like `_draw_features`, with each grid averaged to one cell so that more fit in memory."""
    draws = (_draw_features(examples, features, _SAMPLE_COUNT, rng) for _ in range(_OOD_DRAW_COUNT))
    rows, pooled = zip(
        *((rows, grids.mean((1, 2), True, dtype=torch.float32)) for rows, grids in draws),
        strict=True,
    )
    return np.concatenate(rows), torch.cat(pooled)


def _train_member(
    member: Member,
    head: StandardHead,
    examples: Examples,
    features: Sequence[CaseFeatures],
    update_count: int,
    rng: np.random.Generator,
) -> None:
    optimizer = torch.optim.AdamW(member.parameters(), _LEARNING_RATE, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _LEARNING_RATE, update_count, pct_start=0.15
    )
    for _ in range(update_count):
        rows, batch = _draw_features(examples, features, _BATCH_SIZE, rng)
        dropout_mask = F.dropout(torch.ones(_BATCH_SIZE, 1, 1, batch.shape[-1]), _CHANNEL_DROPOUT)
        optimizer.zero_grad()
        torch.autograd.backward(
            examples.compute_loss(rows, member(head.compute_maps(batch) * dropout_mask))
        )
        optimizer.step()
        schedule.step()
