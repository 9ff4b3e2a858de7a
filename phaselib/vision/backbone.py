"""A frozen timm network that maps frames to a coarse grid of features."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn import functional as F

from phaselib.errors import PhaselibError
from phaselib.media.image import Crop, Pixels, crop_and_resize
from phaselib.network import model_hub
from phaselib.procedures import CropMode
from phaselib.progress import Progress, ignore_progress
from phaselib.system.concurrency import map_concurrently
from phaselib.vision.adapters import AdapterWeights, compute_adapters_digest, merge_adapters
from phaselib.vision.devices import select_device, should_use_onnx
from phaselib.vision.feature_cache import Features, make_features_key
from phaselib.vision.onnx.export import export_graph
from phaselib.vision.onnx.graphs import EXPORT_STAGE, Graph, load_backbone_graph
from phaselib.vision.precision import convert_weights, select_precision, use_reduced_precision
from phaselib.vision.preprocessing import find_box

_MAX_CPU_WORKERS = 8
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 4, 32
_CPU = torch.device("cpu")


class Backbone:
    """A convolutional network whose features come from its last two stages."""

    def __init__(
        self,
        name: str,
        progress: Progress = ignore_progress,
        adapters: AdapterWeights | None = None,
        trainable: bool = False,
        search_directory: Path | None = None,
        quantize: bool = False,
        device: torch.device | None = None,
    ) -> None:
        """Load the weights of `name`.

        Args:
            trainable: Whether to keep the weights in float32.
            quantize: Whether `iter_features` runs an int8 export of the network on a CPU.
            device: None for `select_device()`.
        """
        if not (re.fullmatch(r"[\w.-]+", name) and timm.is_model(name)):
            raise PhaselibError(f'"{name}" is not the name of a timm model.')
        hub_model = model_hub.get_backbone(name, search_directory)
        path = hub_model.find(progress) / hub_model.files[0]
        with path.open("rb") as file:
            self.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        try:
            with torch.device("meta"):  # skips random initialization
                network: Any = timm.create_model(name)
            frozen: Any = self._load(network, load_file(path))
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise PhaselibError(
                f"{path} does not hold the weights of {name}. Delete it and try again."
            ) from error
        self.name, self.adapters = name, adapters or {}
        self.adapters_sha256 = compute_adapters_digest(self.adapters)
        self.is_quantized, self._search_directory = quantize, search_directory
        self.features_key = make_features_key(self.sha256, self.adapters_sha256, quantize)
        try:
            merge_adapters(frozen, self.adapters)
        except (AttributeError, KeyError, RuntimeError) as error:
            raise PhaselibError(f"The model's adapters do not fit {name}: {error}") from error
        self._runs_onnx = quantize and should_use_onnx()
        self._graphs: dict[tuple[int, int], Graph] = {}
        self.device = _CPU if self._runs_onnx else device or select_device()
        self.precision = select_precision(self.device)
        self.network = (
            frozen.eval().requires_grad_(False).to(self.device, memory_format=torch.channels_last)
        )
        if not trainable:
            convert_weights(self.network, self.precision)
        # glibc keeps freed blocks up to the largest that it has freed, so after this one each
        # layer's output reuses the last one's memory in place of faulting in new pages.
        np.empty(30 * 2**20, np.uint8)
        self._mean, self._std = (
            255 * torch.tensor(network.pretrained_cfg[key], device=self.device).view(3, 1, 1)
            for key in ("mean", "std")
        )

    def crop(self, pixels: Pixels, mode: CropMode) -> Crop:
        """Return the region of `pixels` that is this backbone's input."""
        return find_box(pixels, mode)

    def cut(self, pixels: Pixels, size: tuple[int, int], mode: CropMode) -> Pixels:
        return crop_and_resize(pixels, self.crop(pixels, mode), size)

    def iter_features(self, frames: Iterable[Pixels]) -> Iterator[Features]:
        """Yield the features of equally sized `frames`, in order, one batch at a time."""
        is_cpu = self.device.type == "cpu"
        batch_size = _CPU_BATCH_SIZE if is_cpu else _GPU_BATCH_SIZE
        batches = map(np.stack, batched(frames, batch_size, strict=False))
        if (first_batch := next(batches, None)) is not None:
            forward = self._select_forward(first_batch.shape[2:0:-1])
            run = _run_on_cpu if is_cpu else _run_on_gpu
            yield from run(forward, chain([first_batch], batches))

    def export(
        self, size: tuple[int, int], path: Path, progress: Progress = ignore_progress
    ) -> None:
        """Write the ONNX graph that maps one frame of `size`, width and height, to its features."""
        progress(EXPORT_STAGE, 0)
        source = Backbone(
            self.name, progress, self.adapters, True, self._search_directory, device=_CPU
        )
        source.precision = torch.float32
        frame = torch.zeros(1, *size[::-1], 3, dtype=torch.uint8)
        source._compute_stored_features(frame)  # the exporter would obscure an unsuitable network
        export_graph(
            source.network, source._compute_stored_features, frame, path, self.is_quantized
        )

    def compute_features(self, frames: torch.Tensor) -> torch.Tensor:
        """Return batch x rows x columns x channels for batch x RGB x height x width `frames`."""
        with use_reduced_precision(self.device, self.precision):
            return self._compute_grid((frames - self._mean) / self._std).permute(0, 2, 3, 1)

    def _select_forward(self, size: tuple[int, int]) -> Callable[[Pixels], Features]:
        if not self._runs_onnx:
            return self._forward
        if size not in self._graphs:
            export = partial(self.export, size)
            self._graphs[size] = load_backbone_graph(self.features_key, size, export)
        return lambda batch: self._graphs[size].run(batch)[0]

    @torch.inference_mode()
    def _forward(self, batch: Pixels) -> Features:
        frames = torch.from_numpy(batch).to(self.device)
        return self._compute_stored_features(frames).contiguous().cpu().numpy()

    def _compute_stored_features(self, batch: torch.Tensor) -> torch.Tensor:
        return self.compute_features(batch.permute(0, 3, 1, 2)).half()

    def _load(self, network: Any, weights: dict[str, torch.Tensor]) -> torch.nn.Module:
        network.load_state_dict(weights, assign=True)
        network.reset_classifier(0)
        return cast(torch.nn.Module, network)

    def _compute_grid(self, pixels: torch.Tensor) -> torch.Tensor:
        stages = self.network.forward_intermediates(pixels, indices=2, intermediates_only=True)
        # The last stage encodes objects. The one before adds the texture that identifies tissue.
        grid = stages[-1].shape[-2:]
        return torch.cat([F.adaptive_avg_pool2d(_normalize(stage), grid) for stage in stages], 1)


def _run_on_cpu(
    forward: Callable[[Pixels], Features], batches: Iterable[Pixels]
) -> Iterator[Features]:
    """Run each batch on one core, since a split batch would stall on the core that decodes."""
    core_count = torch.get_num_threads()
    worker_count = min(core_count, _MAX_CPU_WORKERS)
    limit_threads = partial(torch.set_num_threads, core_count // worker_count)
    limit_threads()  # also in the caller, whose threads would spin
    try:
        yield from map_concurrently(forward, batches, worker_count, limit_threads)
    finally:
        torch.set_num_threads(core_count)


def _run_on_gpu(
    forward: Callable[[Pixels], Features], batches: Iterable[Pixels]
) -> Iterator[Features]:
    """Run padded batches in this thread, since cuDNN plans anew for each thread and batch size."""
    for batch in batches:
        padding = ((0, _GPU_BATCH_SIZE - len(batch)), (0, 0), (0, 0), (0, 0))
        yield forward(np.pad(batch, padding))[: len(batch)]


def _normalize(stage: torch.Tensor) -> torch.Tensor:
    return F.layer_norm(stage.float().movedim(1, -1), stage.shape[1:2]).movedim(-1, 1)
