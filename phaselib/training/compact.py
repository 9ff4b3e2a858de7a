"""The compact recipe: a small BiLSTM on the features of a frozen VGG."""

import numpy as np
import torch

from phaselib.progress import Progress
from phaselib.training.dataset import Dataset, LabeledCase
from phaselib.training.frozen import FrozenTrainer
from phaselib.training.sequences import (
    SCHEDULES,
    FrameSequence,
    split_for_validation,
    train_sequence,
)
from phaselib.training.trainer import fit_ood_model, fit_scale, list_trained_steps
from phaselib.vision.feature_cache import compute_digest
from phaselib.vision.heads.papers import CompactHead
from phaselib.vision.model import Model

_SAMPLE_COUNT = 1024


class CompactTrainer(FrozenTrainer):
    views = 2

    def _estimate_cost(self, frame_count: int) -> float:
        return 300 + 0.02 * frame_count

    def _fit(self, dataset: Dataset, progress: Progress) -> Model:
        cases, features = dataset.cases_with_frames, self.features
        training, validation = split_for_validation(cases)
        steps = list_trained_steps(
            dataset, (case.timeline.get_steps_at(features[case.name].times_s) for case in training)
        )
        head = CompactHead(self.size, len(steps))
        rng = np.random.default_rng(0)
        case_indices = np.arange(_SAMPLE_COUNT) % len(cases)
        views = [features[cases[index].name].views for index in case_indices]
        sample = torch.tensor(np.stack([v[tuple(rng.integers(v.shape[:2]))] for v in views]))
        fit_scale(head, sample)
        fit_ood_model(head, sample, case_indices, self._unlike_features)

        def build_sequence(case: LabeledCase) -> FrameSequence:
            case_features = features[case.name]
            summaries = np.stack(
                [head.embed(head.compute_maps(torch.tensor(v))) for v in case_features.views]
            )
            return FrameSequence.from_case(
                case, case_features.times_s, summaries.astype(np.float16), steps, self.interval_s
            )

        training_key = [(case.get_cache_key(self.interval_s), case.timeline) for case in cases]
        schedule = SCHEDULES[self.settings.recipe.id]
        checkpoint_name = compute_digest(
            training_key, steps, self.backbone.sha256, self.size, schedule
        )
        train_sequence(
            head,
            [build_sequence(case) for case in training],
            [build_sequence(case) for case in validation],
            schedule,
            self.backbone,
            self.settings.checkpoints / checkpoint_name,
            progress,
        )
        return self._build_model(dataset, self.backbone, head, steps)
