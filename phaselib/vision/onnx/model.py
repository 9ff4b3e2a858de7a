"""A model of the standard recipe that runs without torch."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from phaselib.media.image import Pixels
from phaselib.progress import Progress, ignore_progress
from phaselib.system.concurrency import map_concurrently
from phaselib.vision.batching import iter_frame_features
from phaselib.vision.feature_cache import Features, FeatureWriter
from phaselib.vision.manifest import SavedModel
from phaselib.vision.onnx.graphs import EXPORT_STAGE, Graph, load_backbone_graph
from phaselib.vision.predictions import FramePredictions
from phaselib.vision.preprocessing import crop_field


class OnnxModel:
    """The `Predictor` for the CPU. Its first load on a computer exports the torch model."""

    def __init__(self, saved: SavedModel, progress: Progress = ignore_progress) -> None:
        self.manifest, self.procedure = (manifest := saved.manifest), saved.procedure

        def export_backbone(path: Path) -> None:
            progress(EXPORT_STAGE, 0)
            from phaselib.vision.model import Model

            Model.load(saved, progress).backbone.export(manifest.size, path, progress)

        def export_head(path: Path) -> None:
            progress(EXPORT_STAGE, 0)
            from phaselib.vision.model import export_head

            export_head(saved, self._backbone.output_shape, path)

        head_key = ("head", manifest.check_weights(saved.directory), manifest.details_only)
        self._backbone = load_backbone_graph(manifest.features_key, manifest.size, export_backbone)
        self._head = Graph((*head_key, manifest.shape, self._backbone.output_shape), export_head)

    def predict(
        self,
        frames: Iterable[tuple[float, Pixels]],
        duration_s: float,
        feature_writer: FeatureWriter | None = None,
    ) -> FramePredictions:
        blank_times_s: list[float] = []
        batches = []
        for times_s, features in iter_frame_features(
            frames, self._cut, self._iter_features, blank_times_s.append
        ):
            if feature_writer:
                feature_writer(times_s, features)
            batches.append((times_s, *self._head.run(features)))
        predictions = FramePredictions.from_blank_frames(blank_times_s, self.manifest.shape)
        if not batches:
            return predictions
        times_s, log_likelihoods, *others = map(np.concatenate, zip(*batches, strict=True))
        likelihoods = np.exp(log_likelihoods, dtype=float)
        return predictions + FramePredictions.from_likelihoods(times_s, likelihoods, *others)

    def _cut(self, pixels: Pixels) -> Pixels:
        return crop_field(pixels, self.manifest.size, self.manifest.crop)

    def _iter_features(self, crops: Iterable[Pixels]) -> Iterator[Features]:
        return map_concurrently(lambda crop: self._backbone.run(crop[None])[0], crops)
