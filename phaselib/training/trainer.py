"""The base class and the helpers that all recipes' trainers share."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from phaselib.decoding.prior import Prior
from phaselib.errors import PhaselibError
from phaselib.media.frames import read_frames
from phaselib.media.image import Pixels
from phaselib.progress import Progress, ignore_progress, scale_progress
from phaselib.system.paths import get_cache_directory
from phaselib.training.dataset import Dataset, LabeledCase, sample_frames
from phaselib.vision.adapters import AdapterWeights
from phaselib.vision.backbone import Backbone
from phaselib.vision.feature_cache import CaseFeatures
from phaselib.vision.heads.base import Head
from phaselib.vision.heads.ood import PcaSubspace
from phaselib.vision.manifest import Manifest
from phaselib.vision.model import Model, open_backbone, serialize_weights
from phaselib.vision.preprocessing import get_reading_side
from phaselib.vision.recipes import STANDARD, Recipe

_TIMED_FRAME_COUNT = 8


@dataclass(frozen=True)
class Settings:
    recipe: Recipe = STANDARD
    backbone: str | None = None
    negatives_path: Path | None = None
    """A directory of negative examples: images of other surgery, which the model then refuses."""
    start_from: Path | None = None
    """The directory of a standard model to warm-start from."""
    adapt: bool = False
    """Whether to train adapters in the backbone too."""
    adapters: AdapterWeights = field(default_factory=dict)
    """The adapters of the `start_from` model, which stay frozen."""
    epochs: int | None = None
    licence: str = ""
    notes: tuple[str, ...] = ()
    backbones_directory: Path | None = None
    """Searched first for the weights of the backbone."""
    checkpoints: Path = field(default_factory=lambda: get_cache_directory() / "checkpoints")


class Trainer(ABC):
    """Reads a dataset's frames once, then fits models to the dataset or to subsets of it."""

    size: tuple[int, int]
    interval_s: float
    quantizes_backbone = False

    def __init__(
        self, dataset: Dataset, settings: Settings, progress: Progress = ignore_progress
    ) -> None:
        dataset.check()
        self.dataset, self.settings, self.progress = dataset, settings, progress
        self.crop = dataset.procedure.crop
        name = settings.backbone or settings.recipe.backbone
        self.backbone = open_backbone(
            settings.recipe,
            name,
            progress,
            settings.adapters,
            settings.backbones_directory,
            self.quantizes_backbone,
        )

    def fit(self, leave_out: Collection[str] = (), progress: Progress | None = None) -> Model:
        """Return a model whose head and prior are fitted without the cases in `leave_out`."""
        dataset = self.dataset.exclude_cases(leave_out)
        dataset.check()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return self._fit(dataset, progress or self.progress)

    @abstractmethod
    def estimate_s(self, fits: int = 1) -> float:
        """Return the estimated time to read the frames and to fit `fits` models."""

    def get_features(self, model: Model, case: LabeledCase) -> CaseFeatures | None:
        """Return cached features of `case` that are compatible with `model`, or None."""
        return None

    @abstractmethod
    def _fit(self, dataset: Dataset, progress: Progress) -> Model: ...

    @cached_property
    def _frame_s(self) -> float:
        """The backbone's time for one frame. An incompatible backbone raises `PhaselibError`."""
        blank_frames = [np.zeros((*self.size[::-1], 3), np.uint8)] * _TIMED_FRAME_COUNT
        try:
            list(self.backbone.iter_features(blank_frames))  # the first pass also compiles kernels
        except (AssertionError, AttributeError, RuntimeError, TypeError) as error:
            raise PhaselibError(
                f"{self.backbone.name} cannot serve as a backbone ({error}). "
                "Choose a convolutional model, such as resnet50.a1_in1k."
            ) from error
        return _measure_s_per_call(self.backbone.iter_features(blank_frames), len(blank_frames))

    def _estimate_decoding_s(self, cases: Sequence[LabeledCase]) -> float:
        """Return the time to decode the video of `cases`, extrapolated from a few frames."""
        if not (video_cases := [case for case in cases if case.files]):
            return 0
        times_s = self.interval_s * np.arange(_TIMED_FRAME_COUNT)
        frames = read_frames(video_cases[0].probe(), times_s, get_reading_side(self.size))
        count = sum(case.count_frames(self.interval_s) for case in video_cases)
        return count * _measure_s_per_call(frames, len(times_s))

    def _iter_cases(
        self, cases: Sequence[LabeledCase], progress: Progress
    ) -> Iterator[tuple[LabeledCase, Progress]]:
        """Yield each case with a progress callback scaled to its number of frames."""
        sizes = [case.count_frames(self.interval_s) + 1 for case in cases]
        progress_ranges = pairwise(
            done_count / sum(sizes) for done_count in accumulate(sizes, initial=0)
        )
        return ((case, scale_progress(progress, *next(progress_ranges))) for case in cases)

    def _extract_features(self, backbone: Backbone, frames: Iterable[Pixels]) -> Tensor:
        batches = backbone.iter_features(
            backbone.cut(pixels, self.size, self.crop) for pixels in frames
        )
        return torch.from_numpy(np.concatenate(list(batches)))

    def _embed_negative_examples(self, backbone: Backbone) -> Tensor | None:
        if directory := self.settings.negatives_path:
            return self._extract_features(
                backbone, sample_frames(directory, get_reading_side(self.size))
            )
        return None

    def _build_model(
        self,
        dataset: Dataset,
        backbone: Backbone,
        head: Head,
        steps: Sequence[str],
        **overrides: Any,
    ) -> Model:
        timelines = dataset.timelines
        if dataset.procedure.marks_idle and not dataset.marks_idle:
            timelines = [timeline.remove_idle() for timeline in timelines]
        weights = hashlib.sha256(serialize_weights(head, backbone.adapters)).hexdigest()
        recipe = self.settings.recipe
        recipe_suffix = "" if recipe.family == "standard" else f"-{recipe.id}"
        fields: dict[str, Any] = {
            "name": f"{dataset.procedure.id}{recipe_suffix}-{weights[:8]}",
            "licence": self.settings.licence,
            "trained_on": tuple(case.name for case in dataset.cases_with_frames),
            "identities": tuple(case.compute_identity() for case in dataset.cases_with_frames),
            "steps": tuple(steps),
            "instruments": (),
            "backbone": backbone.name,
            "backbone_sha256": backbone.sha256,
            "adapters_sha256": backbone.adapters_sha256,
            "is_quantized": backbone.is_quantized,
            "size": self.size,
            "crop": self.crop,
            "prior": Prior.fit(dataset.effective_procedure, timelines),
            "recipe": recipe.id,
            "interval_s": None if recipe.is_per_frame else self.interval_s,
            "notes": (*self.settings.notes, *dataset.list_notes()),
        }
        if not any(case.files for case in dataset.cases_with_frames):
            still_count = sum(len(case.stills) for case in dataset.cases_with_frames)
            fields["caution"] = (
                f"This model learned from only {still_count:,} single pictures of "
                f"{len(dataset.cases_with_frames)} operations, and has seen no video. Check "
                "every step."
            )
        head = head.to(backbone.device).eval().requires_grad_(False)
        return Model(Manifest(**fields | overrides), self.dataset.procedure, backbone, head)


def list_trained_steps(dataset: Dataset, labels: Iterable[NDArray[np.str_]]) -> tuple[str, ...]:
    present_steps = set(np.concatenate(list(labels)).tolist())
    steps = tuple(step for step in dataset.effective_procedure.step_ids if step in present_steps)
    if len(steps) < 2:
        raise PhaselibError("Training needs pictures of at least two different steps.")
    return steps


def encode_labels(labels: NDArray[np.str_], steps: Sequence[str]) -> NDArray[np.intp]:
    """Return the index in `steps` of each label, or -1."""
    return np.array([steps.index(label) if label in steps else -1 for label in labels.tolist()])


def fit_scale(head: Head, sample: Tensor) -> None:
    std, mean = torch.std_mean(sample.float(), (0, 1, 2))
    # After a ReLU some channels are rarely active, and a tiny deviation would amplify them.
    floor = std.mean() if sample.min() >= 0 else std.new_zeros(())
    head.register_statistics(mean=mean, std=std.clamp_min(floor).clamp_min(1e-3))


def fit_ood_model(
    head: Head, sample: Tensor, case: NDArray[np.intp], unlike: Tensor | None
) -> None:
    """Register the OOD statistics.

    Distances are scaled by those between two halves of the cases.
    """
    pooled, pooled_negatives = (
        head.pool_features(sample),
        head.pool_features(sample[:0] if unlike is None else unlike),
    )
    is_odd = torch.from_numpy(np.unique(case, return_inverse=True)[1] % 2 == 1)
    cross_distances = [
        PcaSubspace.fit(pooled[half]).compute_distance(pooled[~half]) for half in (is_odd, ~is_odd)
    ]
    head.register_statistics(
        appearance=PcaSubspace.fit(pooled).rows,
        unlike=PcaSubspace.fit(pooled_negatives).rows
        if len(pooled_negatives)
        else pooled_negatives,
        usual_distance=torch.cat(cross_distances).median().clamp_min(1e-3),
    )


def _measure_s_per_call(iterable: Iterable[object], count: int) -> float:
    started = time.perf_counter()
    for _ in iterable:
        pass
    return (time.perf_counter() - started) / count
