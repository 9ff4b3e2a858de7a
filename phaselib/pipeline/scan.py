"""The privacy scan: finding burnt-in text and out-of-body frames without decoding a timeline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phaselib.media.prefetch import prefetch_frames
from phaselib.media.recording import Recording
from phaselib.media.redaction import PrivacyScan, TextRegion
from phaselib.pipeline import sampling
from phaselib.pipeline.frame_classifier import FrameClassifier
from phaselib.pipeline.validation import check_any_readable
from phaselib.pipeline.video import compute_scan_interval_s, report_frame_progress, select_model
from phaselib.progress import Progress, ignore_progress
from phaselib.text_detection.detector import TextDetector
from phaselib.vision.devices import run_with_cpu_fallback
from phaselib.vision.manifest import SavedModel
from phaselib.vision.predictions import OOD_FRAME_SCORE, FramePredictions

_STAGE = "Looking for names and out-of-body frames"
# In a recording that no model knows, its typical frame is given this OOD score. A frame is then out
# of view if its score is twice the typical one.
_TYPICAL_UNKNOWN_SCORE = OOD_FRAME_SCORE / 2


def summarize_scan(
    recording: Recording, predictions: FramePredictions, text_regions: tuple[TextRegion, ...]
) -> PrivacyScan:
    if not (is_scene_known := not predictions.is_ood) and not predictions.blank:
        distance = predictions.distance
        typical_distance = np.median(distance[np.isfinite(distance)])
        predictions = replace(
            predictions,
            distance=distance * _TYPICAL_UNKNOWN_SCORE / typical_distance,
            is_negative=np.zeros_like(predictions.is_negative),
        )
    return PrivacyScan(
        recording.span,
        text_regions,
        predictions.find_out_of_view(recording.duration_s),
        is_scene_known,
    )


def scan_recording(
    recording: Recording, candidates: Sequence[SavedModel], progress: Progress = ignore_progress
) -> PrivacyScan:
    """Scan `recording`, with the model in `candidates` that fits it best."""
    return run_with_cpu_fallback(lambda: _scan_frames(recording, candidates, progress))


def _scan_frames(
    recording: Recording, candidates: Sequence[SavedModel], progress: Progress
) -> PrivacyScan:
    model = select_model(recording, candidates, progress, anyway=True)
    times_s = sampling.sample_coarse(recording, compute_scan_interval_s(model, recording.span))
    text_detector, classifier = TextDetector(recording), FrameClassifier(recording, model)
    with prefetch_frames(recording, times_s, model.manifest.reading_side) as frames:
        frames = report_frame_progress(frames, len(times_s), progress, _STAGE)
        classifier.add_frames(text_detector.add_frames(frames))
    check_any_readable(recording, classifier.predictions)
    return summarize_scan(recording, classifier.predictions, text_detector.find_regions())
