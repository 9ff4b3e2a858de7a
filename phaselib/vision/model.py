"""A model: a backbone, a trained head and a manifest, stored as one directory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from phaselib.errors import PhaselibError
from phaselib.media.image import Pixels
from phaselib.procedures import Procedure
from phaselib.progress import Progress, ignore_progress
from phaselib.system.files import write_atomically
from phaselib.timeline import Floats
from phaselib.vision.adapters import AdapterWeights, compute_adapters_digest
from phaselib.vision.backbone import Backbone
from phaselib.vision.batching import iter_frame_features
from phaselib.vision.devices import select_device
from phaselib.vision.feature_cache import Features, FeatureWriter
from phaselib.vision.heads.base import Head
from phaselib.vision.heads.papers import PAPER_HEADS
from phaselib.vision.heads.standard import StandardHead
from phaselib.vision.manifest import MANIFEST, WEIGHTS, Manifest, SavedModel
from phaselib.vision.onnx.export import export_graph
from phaselib.vision.precision import use_reduced_precision
from phaselib.vision.predictions import FramePredictions
from phaselib.vision.recipes import Recipe
from phaselib.vision.vgg import FrozenVgg, VggTrunk

# In a sequence, a frame is repeated for at most this many missing frames.
_MAX_REPEAT_COUNT = 5
_ADAPTER_PREFIX = "adapters."

_loaded_backbones: WeakValueDictionary[str, Backbone] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class FrameEmbeddings:
    """The head's embedding and OOD scores of each frame, before sequence scoring."""

    times_s: Floats
    embeddings: Tensor
    distance: Floats
    is_negative: NDArray[np.bool_]

    def compute_elapsed_fractions(self, indices: NDArray[np.intp], duration_s: float) -> Tensor:
        return torch.tensor(self.times_s[indices] / duration_s).float().to(self.embeddings.device)


@dataclass(frozen=True)
class Model:
    manifest: Manifest
    procedure: Procedure
    backbone: Backbone
    head: Head

    @classmethod
    def load(cls, saved: SavedModel, progress: Progress = ignore_progress) -> Self:
        directory, manifest = saved.directory, saved.manifest
        head, adapters = load_weights(directory, manifest)
        backbone = open_backbone(
            manifest.get_recipe(),
            manifest.backbone,
            progress,
            adapters,
            saved.backbones_directory,
            manifest.is_quantized,
        )
        if backbone.sha256 != manifest.backbone_sha256:
            raise PhaselibError(
                f"The weights of {manifest.backbone} on this computer are not the ones that "
                f"{directory} was trained on, whose SHA-256 is {manifest.backbone_sha256}."
            )
        if isinstance(backbone, VggTrunk):
            backbone.set_pixel_mean(manifest.pixel_mean)
        return cls(manifest, saved.procedure, backbone, head.to(backbone.device))

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        with (
            write_atomically(directory / MANIFEST) as manifest,
            write_atomically(directory / WEIGHTS) as weights,
        ):
            weights.write_bytes(serialize_weights(self.head, self.backbone.adapters))
            manifest.write_text(self.manifest.to_json(), "utf-8")

    def predict(
        self,
        frames: Iterable[tuple[float, Pixels]],
        duration_s: float,
        feature_writer: FeatureWriter | None = None,
    ) -> FramePredictions:
        """Return the predictions for `frames`, which are pairs of a time and pixels."""
        blank_times_s: list[float] = []
        embeddings = self.embed_frames(
            self.iter_features(frames, blank_times_s.append), feature_writer
        )
        return FramePredictions.from_blank_frames(
            blank_times_s, self.manifest.shape
        ) + self.classify_embeddings(embeddings, duration_s)

    def iter_features(
        self,
        frames: Iterable[tuple[float, Pixels]],
        on_blank: Callable[[float], None] = lambda _: None,
    ) -> Iterator[tuple[Floats, Features]]:
        """Yield batches of times and features. Blank frames go to `on_blank` instead."""
        cut = partial(self.backbone.cut, size=self.manifest.size, mode=self.manifest.crop)
        return iter_frame_features(frames, cut, self.backbone.iter_features, on_blank)

    def embed_frames(
        self,
        batches: Iterable[tuple[Floats, Features]],
        feature_writer: FeatureWriter | None = None,
    ) -> FrameEmbeddings:
        return embed_batches(self.head, self.backbone, batches, feature_writer)

    @torch.inference_mode()
    def classify_embeddings(
        self, embeddings: FrameEmbeddings, duration_s: float
    ) -> FramePredictions:
        """Return the predictions for `embeddings`, averaged where a frame is repeated."""
        if not len(embeddings.times_s):
            return FramePredictions.from_blank_frames([], self.manifest.shape)
        indices = list_run_indices(embeddings.times_s, self.manifest.interval_s)
        log_likelihoods = self.head.compute_log_likelihoods(
            embeddings.embeddings[indices],
            embeddings.compute_elapsed_fractions(indices, duration_s),
        )
        log_likelihoods = log_likelihoods.cpu().double()
        first_positions, counts = np.unique(indices, return_index=True, return_counts=True)[1:]
        likelihoods = (
            np.add.reduceat(log_likelihoods.exp().numpy(), first_positions) / counts[:, None, None]
        )
        return FramePredictions.from_likelihoods(
            embeddings.times_s,
            likelihoods,
            self.head.step_shares.cpu().numpy(),
            embeddings.distance,
            embeddings.is_negative,
        )


@torch.inference_mode()
def embed_batches(
    head: Head,
    backbone: Backbone,
    batches: Iterable[tuple[Floats, Features]],
    feature_writer: FeatureWriter | None = None,
) -> FrameEmbeddings:
    """Return the embeddings of the frames in `batches`, sorted by time."""
    # Only the fine-tuned convolutions are large enough to gain from reduced precision.
    precision = backbone.precision if isinstance(backbone, VggTrunk) else torch.float32
    columns: list[tuple[Tensor, ...]] = []
    for times_s, features in batches:
        if feature_writer:
            feature_writer(times_s, features)
        grid = torch.tensor(features, device=backbone.device)
        with use_reduced_precision(backbone.device, precision):
            summaries = head.embed(head.compute_maps(grid))
        columns.append((torch.tensor(times_s), summaries, *head.compute_ood_scores(grid)))
    if not columns:
        return FrameEmbeddings(np.zeros(0), torch.zeros(0), np.zeros(0), np.zeros(0, bool))
    times, summaries, distance, unlike = map(torch.cat, zip(*columns, strict=True))
    order = times.argsort()
    ood_arrays = (tensor[order].cpu().numpy() for tensor in (distance.cpu().double(), unlike))
    return FrameEmbeddings(times[order].numpy(), summaries[order], *ood_arrays)


def list_run_indices(times_s: Floats, interval_s: float | None) -> NDArray[np.intp]:
    """Return the frame index at each position of a sequence sampled every `interval_s`.

    A frame is repeated while it stays on screen.

    >>> list_run_indices(np.array([0, 1, 4, 5]), interval_s=1).tolist()
    [0, 1, 1, 1, 2, 3]
    """
    repeat_counts = np.ones(len(times_s), int)
    if interval_s:
        repeat_counts[:-1] = (np.diff(times_s) / interval_s).round().clip(1, _MAX_REPEAT_COUNT)
    return np.arange(len(times_s)).repeat(repeat_counts)


def open_backbone(
    recipe: Recipe,
    name: str,
    progress: Progress = ignore_progress,
    adapters: AdapterWeights | None = None,
    search_directory: Path | None = None,
    quantize: bool = False,
) -> Backbone:
    """Return the backbone `name`. Standard models in memory at once share one instance."""
    if vgg_class := {"paper": VggTrunk, "compact": FrozenVgg}.get(recipe.family):
        return vgg_class(name, progress, search_directory=search_directory)
    key = f"{name} {compute_adapters_digest(adapters or {})} {select_device()} {quantize}"
    backbone = _loaded_backbones[key] = _loaded_backbones.get(key) or Backbone(
        name, progress, adapters, search_directory=search_directory, quantize=quantize
    )
    return backbone


def load_weights(directory: Path, manifest: Manifest) -> tuple[Head, AdapterWeights]:
    manifest.check_weights(directory)
    try:
        tensors = load_file(directory / WEIGHTS)
        keys = [key for key in tensors if key.startswith(_ADAPTER_PREFIX)]
        adapters = {key.removeprefix(_ADAPTER_PREFIX): tensors.pop(key) for key in keys}
        if compute_adapters_digest(adapters) != manifest.adapters_sha256:
            raise KeyError(_ADAPTER_PREFIX)
        with torch.device("meta"):  # skips random initialization
            head = (
                StandardHead(
                    len(tensors["mean"]),
                    len(manifest.steps),
                    len(manifest.instruments),
                    manifest.details_only,
                )
                if manifest.recipe not in PAPER_HEADS
                else PAPER_HEADS[manifest.recipe](manifest.size, len(manifest.steps))
            )
        head.restore(tensors)
    except (SafetensorError, FileNotFoundError, KeyError, RuntimeError) as error:
        raise PhaselibError(f"{directory / WEIGHTS} is damaged or from another model.") from error
    return head.eval().requires_grad_(False), adapters


def export_head(saved: SavedModel, features_shape: tuple[int, ...], path: Path) -> None:
    """Write the graph that maps one frame's features to the arguments of `from_likelihoods`."""
    head, _ = load_weights(saved.directory, saved.manifest)

    def score_frame(features: Tensor) -> tuple[Tensor, ...]:
        embedding = head.embed(head.compute_maps(features))
        log_likelihoods = head.compute_log_likelihoods(embedding, torch.zeros(1))
        return log_likelihoods, head.step_shares[None], *head.compute_ood_scores(features)

    export_graph(head, score_frame, torch.zeros(features_shape, dtype=torch.float16), path)


def serialize_weights(head: Head, adapters: AdapterWeights) -> bytes:
    tensors = head.state_dict() | {_ADAPTER_PREFIX + key: adapters[key] for key in adapters}
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})
