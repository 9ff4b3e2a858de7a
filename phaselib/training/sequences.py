"""Training a recurrent network on frame embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from phaselib.progress import Progress
from phaselib.timeline import Floats
from phaselib.training.dataset import LabeledCase
from phaselib.training.loop import TrainingLoop
from phaselib.training.trainer import encode_labels
from phaselib.vision import recipes
from phaselib.vision.backbone import Backbone
from phaselib.vision.heads.papers import Centering, SequenceHead
from phaselib.vision.model import list_run_indices

STAGE = "Learning how steps follow each other"
MAX_EPOCHS = 40

_MIN_UPDATES = 20
_CASES_PER_VALIDATION_CASE = 10
_SAMPLE_COUNT = 1024


@dataclass(frozen=True)
class Schedule:
    runs_per_batch: int
    learning_rate: float
    input_dropout: float = 0.0


# The BiLSTM's is PhacoTrainer's. The second paper gives none, so it borrows that learning rate.
SCHEDULES = {
    recipes.BILSTM.id: Schedule(1, 1e-4),
    recipes.WINDOW.id: Schedule(4, 1e-4),
    recipes.COMPACT.id: Schedule(16, 1e-3, input_dropout=0.3),
}


@dataclass(frozen=True, eq=False)
class FrameSequence:
    """The embeddings and labels of one case, at the model's frame rate."""

    embeddings: NDArray[np.float16]
    """Frames x views x features."""
    indices: NDArray[np.intp]
    steps: NDArray[np.intp]
    """The step index at each position, or -1."""

    @classmethod
    def from_case(
        cls,
        case: LabeledCase,
        times_s: Floats,
        summaries: NDArray[np.float16],
        steps: Sequence[str],
        interval_s: float,
    ) -> FrameSequence:
        positions = list_run_indices(times_s, interval_s)
        return cls(
            summaries,
            positions,
            encode_labels(case.timeline.get_steps_at(times_s[positions]), steps),
        )


def split_for_validation(
    cases: Sequence[LabeledCase],
) -> tuple[list[LabeledCase], list[LabeledCase]]:
    """Return training and validation cases: one in ten, at least one, of median length."""
    candidates = [case for case in cases if case.files] or cases
    by_length = sorted(candidates, key=lambda case: case.timeline.duration_s)
    count = max(len(by_length) // _CASES_PER_VALIDATION_CASE, 1)
    validation_cases = by_length[(len(by_length) - count) // 2 :][:count]
    names = {case.name for case in validation_cases}
    return [case for case in cases if case.name not in names], validation_cases


def train_sequence(
    head: SequenceHead,
    training: Sequence[FrameSequence],
    validation: Sequence[FrameSequence],
    schedule: Schedule,
    backbone: Backbone,
    checkpoint: Path,
    progress: Progress,
) -> None:
    """Train `head` on windows at random offsets. An epoch covers as many positions as frames."""
    device, length = backbone.device, head.block
    frame_counts = np.array([len(run.embeddings) for run in training])

    for layer in head.network.children():
        if isinstance(layer, Centering):
            stride = frame_counts.sum() // _SAMPLE_COUNT + 1
            sample = np.concatenate([run.embeddings[::stride, 0] for run in training])
            layer.fit(torch.tensor(sample).float())

    def compute_loss(update: int) -> Tensor:
        rng = np.random.default_rng(update)
        indices = rng.choice(
            len(training), schedule.runs_per_batch, p=frame_counts / frame_counts.sum()
        )
        windows = (_sample_window(training[index], length, rng) for index in indices.tolist())
        summaries, steps = (torch.tensor(np.stack(column)) for column in zip(*windows, strict=True))
        logits = head.network(F.dropout(summaries.to(device).float(), schedule.input_dropout))
        return _sum_loss(logits.flatten(0, 1), steps.flatten()) / steps.numel()

    @torch.no_grad()
    def compute_validation_loss() -> float:
        sequences = (
            (torch.tensor(run.embeddings[run.indices, 0]), run.steps) for run in validation
        )
        losses = (
            _sum_loss(head.compute_logits(s.to(device)), torch.tensor(t)) for s, t in sequences
        )
        return sum(map(float, losses))

    TrainingLoop(
        STAGE,
        head.network.to(device),
        schedule.learning_rate,
        MAX_EPOCHS,
        max(int(frame_counts.sum()) // (schedule.runs_per_batch * length), _MIN_UPDATES),
        compute_loss,
        compute_validation_loss,
        # On a CPU, an LSTM is slower in 16 bits.
        torch.float32 if device.type == "cpu" else backbone.precision,
    ).run(checkpoint, progress)
    steps = np.concatenate([run.steps for run in training])
    head.register_statistics(step_shares=compute_class_priors(steps[steps >= 0]))


def compute_class_priors(steps: NDArray[np.intp]) -> Tensor:
    return torch.tensor(np.bincount(steps) / len(steps)).float()


def _sample_window(
    run: FrameSequence, length: int, rng: np.random.Generator
) -> tuple[NDArray[np.float16], NDArray[np.intp]]:
    """Return a window that may overhang either end, so that every position is equally likely."""
    window_indices = rng.integers(len(run.indices)) - length // 2 + np.arange(length)
    clipped_indices = window_indices.clip(0, len(run.indices) - 1)
    view = rng.integers(run.embeddings.shape[1])
    return run.embeddings[run.indices[clipped_indices], view], np.where(
        window_indices == clipped_indices, run.steps[clipped_indices], -1
    )


def _sum_loss(logits: Tensor, steps: Tensor) -> Tensor:
    return F.cross_entropy(logits, steps.to(logits.device), ignore_index=-1, reduction="sum")
