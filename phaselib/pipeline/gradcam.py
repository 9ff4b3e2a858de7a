"""Selection of each step's most typical and most doubtful frames, with their Grad-CAM maps."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from phaselib.errors import PhaselibError
from phaselib.media.frames import read_frames
from phaselib.media.image import crop_and_resize, encode_jpeg
from phaselib.media.prefetch import prefetch_frames
from phaselib.media.recording import Recording
from phaselib.media.redaction import Redaction
from phaselib.pipeline.video import plan_initial_samples, report_frame_progress
from phaselib.progress import Progress, scale_progress
from phaselib.timeline import Timeline
from phaselib.vision.feature_cache import CaseFeatures
from phaselib.vision.gradcam import compute_gradcam
from phaselib.vision.gradcam_sample import GradCamSample, Kind
from phaselib.vision.model import Model
from phaselib.vision.predictions import FramePredictions

_SAMPLES_PER_KIND = 2
# The minimum distance between two samples of a step, as a fraction of its frames.
_MIN_SPACING_FRACTION = 0.1
_DISPLAY_SIDE = 512


def make_gallery(
    recording: Recording,
    timeline: Timeline,
    redaction: Redaction,
    model: Model,
    features: CaseFeatures | None,
    progress: Progress,
) -> Iterator[tuple[GradCamSample, bytes]]:
    """Yield each sample with a JPEG of the model's input crop, with masks applied."""
    manifest, duration_s = model.manifest, recording.duration_s
    if features:
        embeddings = model.embed_frames(features.iter_batches())
    else:
        times_s = plan_initial_samples(recording, model)
        with prefetch_frames(recording, times_s, manifest.reading_side) as frames:
            frames = report_frame_progress(
                frames, len(times_s), scale_progress(progress, 0, 0.8), "Choosing pictures"
            )
            timed_frames = ((frame.time_s, frame.pixels) for frame in frames)
            embeddings = model.embed_frames(model.iter_features(timed_frames))
    predictions = model.classify_embeddings(embeddings, duration_s)
    if predictions.blank:
        raise PhaselibError(f"{recording.name} shows only a black or blank picture.")
    samples = dict(_select_samples(predictions, manifest.steps, timeline, redaction))
    frame_indices = {float(embeddings.times_s[frame_index]): frame_index for frame_index in samples}
    width, height = manifest.size
    display_size = (_DISPLAY_SIDE, _DISPLAY_SIDE * height // width)
    for done_count, frame in enumerate(
        read_frames(recording, list(frame_indices), manifest.reading_side)
    ):
        progress("Finding what the model looks at", 0.8 + 0.2 * done_count / len(frame_indices))
        frame_index = frame_indices[frame.time_s]
        for _, grid in model.iter_features([(frame.time_s, frame.pixels)]):
            maps = compute_gradcam(model, embeddings, frame_index, grid, duration_s)
            scaled = (1000 * maps / abs(maps).max(initial=1e-30)).round().astype(int)
            crop = model.backbone.crop(frame.pixels, manifest.crop)
            jpeg = encode_jpeg(
                crop_and_resize(
                    redaction.apply_masks(frame.pixels, frame.time_s), crop, display_size
                )
            )
            probabilities, maps_by_step = (
                dict(zip(manifest.steps, values.tolist(), strict=True))
                for values in (predictions.probabilities[frame_index].round(4), scaled)
            )
            yield (
                GradCamSample(*samples[frame_index], frame.time_s, probabilities, maps_by_step),
                jpeg,
            )


def _select_samples(
    predictions: FramePredictions, steps: tuple[str, ...], timeline: Timeline, redaction: Redaction
) -> Iterator[tuple[int, tuple[str, Kind]]]:
    """Yield frame indices with their step and kind.

    Out-of-view frames may show people, and are skipped.
    """
    is_usable = predictions.in_view & (predictions.times_s < timeline.duration_s)
    is_usable &= [not redaction.is_blanked(time_s) for time_s in predictions.times_s]
    labels = timeline.get_steps_at(predictions.times_s)
    for column, step in enumerate(steps):
        step_indices = np.flatnonzero(is_usable & (labels == step))
        is_available = np.ones(len(step_indices), bool)
        kinds: tuple[Kind, ...] = ("typical", "doubtful") * _SAMPLES_PER_KIND
        for kind in kinds:
            if is_available.any():
                probabilities = predictions.probabilities[step_indices, column] * (
                    1 if kind == "typical" else -1
                )
                best_index = int(np.where(is_available, probabilities, -np.inf).argmax())
                is_available &= _mark_distant(best_index, len(step_indices))
                yield int(step_indices[best_index]), (step, kind)


def _mark_distant(index: int, count: int) -> NDArray[np.bool_]:
    return abs(np.arange(count) - index) > _MIN_SPACING_FRACTION * count
