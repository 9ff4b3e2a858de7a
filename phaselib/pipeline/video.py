"""From a recording's frames to its timeline, for jobs, commands and evaluation alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from phaselib.decoding.decoder import decode
from phaselib.decoding.templates import add_template_scores
from phaselib.media.frames import Frame
from phaselib.media.prefetch import prefetch_frames
from phaselib.media.recording import Recording
from phaselib.media.redaction import TextRegion
from phaselib.pipeline import sampling
from phaselib.pipeline.deferral import DeferredFrames
from phaselib.pipeline.frame_classifier import FrameClassifier
from phaselib.pipeline.validation import (
    Refusal,
    check_timeline,
    format_procedure_names,
    validate_predictions,
)
from phaselib.procedures import Procedure
from phaselib.progress import Progress, ignore_progress, scale_progress
from phaselib.speech.utterance import Utterance
from phaselib.text_detection.detector import TextDetector
from phaselib.timeline import DecodingResult, Evidence, Floats, Span, Timeline
from phaselib.vision.devices import list_device_warnings, run_with_cpu_fallback
from phaselib.vision.feature_cache import get_analysis_stem, open_feature_writer
from phaselib.vision.loading import Predictor, load_predictor
from phaselib.vision.manifest import Manifest, SavedModel
from phaselib.vision.predictions import FramePredictions
from phaselib.vision.recognition import Votes

_ANALYSIS_STAGE = "Finding the steps"
# The fraction of the progress bar that the scan takes.
_SCAN_FRACTION = 0.7
# A shorter scan has all its frames classified.
_MIN_DEFERRAL_COUNT = 80
_REFINEMENT_ROUNDS = 2
# The weight of the evidence in the pass that finds each step's template.
_TENTATIVE_WEIGHT = 0.3
# The number of frames in each attempt at recognition, until one is decisive.
_PREVIEW_COUNTS = (4, 8, 40)
UNRELIABLE_WARNING = (
    "This draft is unreliable: the video gives little support to most of its steps. "
    "Check every step, or clear the draft and label the case by hand."
)


@dataclass(frozen=True)
class Analysis:
    """The result of `analyze`."""

    timeline: Timeline
    model: str
    """The name of the model."""
    evidence: Mapping[str, Evidence]
    """The evidence of each source, `video` or `speech`."""
    warnings: tuple[str, ...]
    transcript: tuple[Utterance, ...] = field(default=(), kw_only=True)
    text_regions: tuple[TextRegion, ...] = field(default=(), kw_only=True)
    """The burnt-in text. Empty if only speech was analyzed."""


@dataclass(frozen=True)
class VideoAnalysis(Analysis):
    predictions: FramePredictions = field(repr=False)
    decoding: DecodingResult = field(repr=False)
    """The decoding of the video evidence alone."""
    manifest: Manifest = field(repr=False)
    procedure: Procedure = field(repr=False)

    @property
    def frame_count(self) -> int:
        """The number of sampled frames."""
        return len(self.predictions.times_s)


def select_model(
    recording: Recording,
    candidates: Sequence[Predictor | SavedModel],
    progress: Progress = ignore_progress,
    anyway: bool = False,
) -> Predictor:
    """Load the candidate with the lowest OOD score on most of a few sampled frames.

    Raises:
        Refusal: Several models fit about equally well, and `anyway` is false.
    """
    if len(candidates) == 1:
        return load_predictor(candidates[0], progress)
    side = max(model.manifest.reading_side for model in candidates)
    models: list[Predictor] = []
    for count in _PREVIEW_COUNTS:
        with prefetch_frames(recording, sampling.sample_preview(recording, count), side) as frames:
            models = models or [load_predictor(candidate, progress) for candidate in candidates]
            progress("Recognising the procedure", 0)
            samples = [(frame.time_s, frame.pixels) for frame in frames]
        votes = Votes.count([model.predict(samples, recording.duration_s) for model in models])
        if votes.is_decisive:
            break
    if len(votes.contenders) > 1 and not anyway:
        names = format_procedure_names([models[index].procedure for index in votes.contenders])
        raise Refusal(
            f"{recording.name} could be {names}, so it gets no timeline yet. Choose its procedure."
        )
    return models[votes.winner]


def analyze_video(
    recording: Recording,
    *candidates: Predictor | SavedModel,
    dense: bool = False,
    anyway: bool = False,
    features: Path | None = None,
    progress: Progress = ignore_progress,
) -> VideoAnalysis:
    """Return the timeline of `recording`, from the model in `candidates` that fits it best.

    A model of the standard recipe caches its backbone features in the directory `features`.

    Raises:
        Refusal: The recording is blank, mostly unreadable, or unlike the procedure.
    """
    analysis = run_with_cpu_fallback(
        lambda: _analyze_frames(recording, candidates, dense, anyway, features, progress)
    )
    return replace(analysis, warnings=(*analysis.warnings, *list_device_warnings()))


def _analyze_frames(
    recording: Recording,
    candidates: Sequence[Predictor | SavedModel],
    dense: bool,
    anyway: bool,
    features: Path | None,
    progress: Progress,
) -> VideoAnalysis:
    text_detector = TextDetector(recording)
    with ExitStack() as stack:
        with _start_scan(recording, candidates, dense, anyway, progress) as scan:
            model, requested_times_s, frames = scan
            manifest, interval_s = model.manifest, compute_scan_interval_s(model, recording.span)
            stem = features and get_features_path(features, manifest)
            feature_writer = stack.enter_context(open_feature_writer(stem)) if stem else None
            classifier = FrameClassifier(recording, model, feature_writer)
            deferred = DeferredFrames(recording, manifest.reading_side)
            is_single_pass = dense or manifest.interval_s is not None
            scan_progress = scale_progress(progress, 0, 1 if is_single_pass else _SCAN_FRACTION)
            frames = report_frame_progress(frames, len(requested_times_s), scan_progress)
            frames = classifier.detect_freezes(text_detector.add_frames(frames))
            if not is_single_pass and len(requested_times_s) >= _MIN_DEFERRAL_COUNT:
                frames = deferred.defer_alternate_frames(frames)
            classifier.add_frames(frames)
        decoded_count = len(classifier.predictions.times_s) + len(deferred.times_s)
        warnings = [
            *recording.warnings,
            *validate_predictions(
                recording,
                classifier,
                len(requested_times_s),
                len(requested_times_s) - decoded_count,
                [candidate.procedure for candidate in candidates],
                anyway,
            ),
        ]
        text_regions = stack.enter_context(ThreadPoolExecutor(1)).submit(text_detector.find_regions)
        analysis = _decode_usable(classifier, recording, model)
        progress_edges = np.linspace(_SCAN_FRACTION, 1, _REFINEMENT_ROUNDS + 1)
        for start, end in () if is_single_pass else pairwise(progress_edges):
            refinement_times_s = np.union1d(
                sampling.sample_refinement(
                    recording, requested_times_s, analysis.decoding, interval_s
                ),
                sampling.select_unconfirmed(
                    deferred.times_s, analysis.predictions, analysis.timeline, model
                ),
            )
            if count := len(refinement_times_s):
                requested_times_s = np.union1d(requested_times_s, refinement_times_s)
                frames = stack.enter_context(closing(deferred.pop_frames(refinement_times_s)))
                frames = report_frame_progress(frames, count, scale_progress(progress, start, end))
                classifier.add_frames(classifier.detect_freezes(frames))
                analysis = _decode_usable(classifier, recording, model)
    warnings += check_timeline(
        recording, analysis.timeline, model.procedure, classifier.find_frozen_spans()
    )
    warnings += list_draft_warnings(analysis)
    return replace(analysis, warnings=tuple(warnings), text_regions=text_regions.result())


@contextmanager
def _start_scan(
    recording: Recording,
    candidates: Sequence[Predictor | SavedModel],
    dense: bool,
    anyway: bool,
    progress: Progress,
) -> Iterator[tuple[Predictor, Floats, Iterator[Frame]]]:
    """Yield the model that fits `recording`, and the times and the frames of its first pass."""
    plans = [(plan_initial_samples(recording, c, dense), c.manifest) for c in candidates]
    times_s, manifest = min(plans, key=lambda plan: len(plan[0]))
    # While the models load, a core is free to decode the shortest of the possible scans.
    with prefetch_frames(recording, times_s, manifest.reading_side, dense) as frames:
        model = select_model(recording, candidates, progress, anyway)
        if model.manifest.name == manifest.name:
            yield model, times_s, frames
            return
    times_s = plan_initial_samples(recording, model, dense)
    with prefetch_frames(recording, times_s, model.manifest.reading_side, dense) as frames:
        yield model, times_s, frames


def _decode_usable(
    classifier: FrameClassifier, recording: Recording, model: Predictor
) -> VideoAnalysis:
    predictions = classifier.get_usable_predictions()
    return decode_predictions(predictions, model, recording.duration_s, recording.start_s)


def list_draft_warnings(analysis: VideoAnalysis) -> tuple[str, ...]:
    """Return the warnings that no longer apply once a person has confirmed the timeline."""
    return (*[UNRELIABLE_WARNING] * analysis.timeline.is_unreliable, *analysis.manifest.warnings)


def get_features_path(directory: Path, manifest: Manifest) -> Path | None:
    """Return the stem of the features that an analysis caches, or None if it caches none."""
    if not manifest.get_recipe().is_per_frame:
        return None
    return get_analysis_stem(directory, manifest.features_key, manifest.size, manifest.crop)


def compute_scan_interval_s(model: Predictor | SavedModel, trim: Span) -> float:
    length_ratio = trim.duration_s / model.manifest.prior.median_length_s
    return model.procedure.scale_scan_interval_s(length_ratio)


def plan_initial_samples(
    recording: Recording, model: Predictor | SavedModel, dense: bool = False
) -> Floats:
    """Return the times of the first pass. A fixed-rate model always uses its own rate."""
    if interval_s := model.manifest.interval_s:
        return sampling.sample_uniform(recording, interval_s, interval_s / 4)
    if dense:
        return sampling.sample_uniform(recording, 1)
    return sampling.sample_coarse(recording, compute_scan_interval_s(model, recording.span))


def decode_predictions(
    predictions: FramePredictions,
    model: Predictor | SavedModel,
    duration_s: float,
    start_s: float = 0,
) -> VideoAnalysis:
    """Return the analysis that decoding the `predictions` of `model` gives."""
    manifest, procedure = model.manifest, model.procedure
    out_of_view = predictions.find_out_of_view(duration_s)
    trim = Span(start_s, duration_s)
    hidden_s = sum(subspan.duration_s for span in out_of_view for subspan in span.intersect(trim))
    length_ratio = (trim.duration_s - hidden_s) / manifest.prior.median_length_s
    evidence = predictions.to_evidence(
        manifest.steps, procedure, duration_s, length_ratio, compute_scan_interval_s(model, trim)
    )
    if procedure.standardize_scores:
        tentative = evidence.scale(_TENTATIVE_WEIGHT)
        first_pass = decode(manifest.prior, [tentative], duration_s, (), start_s, out_of_view)
        evidence = add_template_scores(evidence, first_pass)
    decoding = decode(manifest.prior, [evidence], duration_s, (), start_s, out_of_view)
    return VideoAnalysis(
        decoding.timeline,
        manifest.name,
        {"video": evidence},
        (),
        predictions,
        decoding,
        manifest,
        procedure,
    )


def report_frame_progress(
    frames: Iterable[Frame], count: int, progress: Progress, stage: str = _ANALYSIS_STAGE
) -> Iterator[Frame]:
    for index, frame in enumerate(frames):
        progress(stage, index / count)
        yield frame
