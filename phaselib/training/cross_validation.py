"""Evaluation of models on held-out cases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phaselib.errors import PhaselibError
from phaselib.evaluation.metrics import predict_time_baseline
from phaselib.evaluation.scoring import CasePredictions, wrap_timeline
from phaselib.pipeline.validation import Refusal
from phaselib.pipeline.video import (
    analyze_video,
    decode_predictions,
    report_frame_progress,
)
from phaselib.progress import Progress, ignore_progress
from phaselib.timeline import Timeline
from phaselib.training.dataset import Dataset, LabeledCase
from phaselib.training.trainer import Settings, Trainer
from phaselib.vision.feature_cache import CaseFeatures
from phaselib.vision.manifest import Manifest
from phaselib.vision.model import Model
from phaselib.vision.predictions import FramePredictions

_SAME_DURATION_S = 2
_IDLE_MISMATCH_NOTE = (
    "Only one of the model and the labels marks idle time, so idle time was counted to the step "
    "before it in both."
)


def list_testable_cases(dataset: Dataset, stills: bool = False) -> list[LabeledCase]:
    """Return the cases with a recording. If `stills`, or if there are none, those with stills."""
    video_cases = [case for case in dataset.cases if case.files]
    others = [case for case in dataset.cases_with_frames if not case.files]
    return others if stills or not video_cases else video_cases


def list_held_out_cases(manifest: Manifest, cases: Sequence[LabeledCase]) -> list[LabeledCase]:
    return [case for case in cases if not _is_training_case(manifest, case)]


def _is_training_case(manifest: Manifest, case: LabeledCase) -> bool:
    """Match by content, by library id, or by name and duration, which a re-encoded copy keeps."""
    case_identity, names = case.compute_identity(), {case.name, case.title}
    unidentified = {*manifest.trained_on} - {identity.name for identity in manifest.identities}
    has_library_id = bool(case.title)
    return bool(names & unidentified) or any(
        {*case_identity.fingerprints} & {*identity.fingerprints}
        or (has_library_id and identity.name == case.name)
        or (
            identity.name in names
            and abs(identity.duration_s - case_identity.duration_s) <= _SAME_DURATION_S
        )
        for identity in manifest.identities
    )


def plan_folds(
    dataset: Dataset, cases: Sequence[LabeledCase], settings: Settings, count: int | None
) -> list[Sequence[LabeledCase]]:
    """Split `cases` into `count` folds, or into one fold each if `count` is None."""
    dataset.check(at_least=3)
    if settings.start_from and not (
        cases := list_held_out_cases(Manifest.read(settings.start_from), cases)
    ):
        raise PhaselibError(
            "The model to build on was trained on all these cases, so none could test the new one. "
            "Train from nothing instead."
        )
    count = min(count or len(cases), len(cases))
    folds = [cases[offset::count] for offset in range(count)]
    for fold in folds:
        try:
            dataset.exclude_cases([case.name for case in fold]).check()
        except PhaselibError as error:
            raise PhaselibError(f"With {fold[0]} left out for testing: {error}") from error
    return folds


def iter_held_out(
    trainer: Trainer, folds: Sequence[Sequence[LabeledCase]]
) -> Iterator[tuple[LabeledCase, Model]]:
    """Yield each case of `folds` with a model that was trained without its fold."""
    for number, fold in enumerate(folds, 1):

        def report_progress(stage: str, fraction: float, number: int = number) -> None:
            trainer.progress(f"Check {number} of {len(folds)}: {stage.lower()}", fraction)

        model = trainer.fit([case.name for case in fold], report_progress)
        yield from ((case, model) for case in fold)


def predict_case(
    model: Model,
    case: LabeledCase,
    dataset: Dataset,
    features: CaseFeatures | None = None,
    *,
    dense: bool = False,
    progress: Progress = ignore_progress,
) -> CasePredictions:
    """Return the predictions that `analyze` gives for `case`, from `features` if given."""
    manifest, truth = model.manifest, case.timeline
    times_s = np.array([still.time_s for still in case.stills], float)
    if case.files:
        times_s = np.arange(truth.duration_s, dtype=float)
    try:
        if case.files and not features:
            analysis = analyze_video(case.probe(), model, dense=dense, progress=progress)
        else:
            analysis = decode_predictions(
                _predict_frames(model, case, features, progress), model, truth.duration_s
            )
    except Refusal:
        return wrap_timeline(case.name, truth, None, times_s)
    predictions = analysis.predictions
    nearest_indices = np.searchsorted(
        (predictions.times_s[1:] + predictions.times_s[:-1]) / 2, times_s
    )
    undecoded_steps = np.array(manifest.steps)[predictions.probabilities.argmax(axis=1)][
        nearest_indices
    ]
    if not case.timed:  # untimed stills cannot be decoded
        true_steps, probabilities = (
            truth.get_steps_at(times_s),
            predictions.probabilities[nearest_indices],
        )
        return CasePredictions(
            case.name,
            true_steps,
            undecoded_steps,
            undecoded_steps,
            manifest.steps,
            probabilities,
            probabilities.max(axis=1),
        )
    timeline, is_idle_mismatched = (
        analysis.timeline,
        analysis.timeline.marks_idle != truth.marks_idle,
    )
    if is_idle_mismatched:
        timeline, truth = timeline.remove_idle(), truth.remove_idle()
    decoding = analysis.decoding
    seconds = times_s.astype(int).clip(0, len(decoding.probabilities) - 1)
    case_predictions = CasePredictions(
        case.name,
        truth.get_steps_at(times_s),
        timeline.get_steps_at(times_s),
        undecoded_steps,
        decoding.steps,
        decoding.probabilities[seconds],
        decoding.confidence[seconds],
        truth,
        timeline,
        _predict_baseline(truth, dataset.exclude_cases([case.name])),
    )
    return (
        replace(case_predictions, note=_IDLE_MISMATCH_NOTE)
        if is_idle_mismatched
        else case_predictions
    )


def _predict_frames(
    model: Model, case: LabeledCase, features: CaseFeatures | None, progress: Progress
) -> FramePredictions:
    duration_s = case.timeline.duration_s
    if features:
        predictions = model.classify_embeddings(
            model.embed_frames(features.iter_batches()), duration_s
        )
    else:
        frames = case.iter_frames(1, model.manifest.reading_side)
        frames = report_frame_progress(frames, len(case.stills), progress)
        predictions = model.predict(((frame.time_s, frame.pixels) for frame in frames), duration_s)
    if predictions.blank or (predictions.is_ood and case.timed):
        raise Refusal(f"{case} does not look like the procedure.")
    return predictions


def _predict_baseline(truth: Timeline, others: Dataset) -> Timeline | None:
    comparable_timelines = [
        timeline for timeline in others.timelines if timeline.marks_idle == truth.marks_idle
    ]
    return predict_time_baseline(truth, comparable_timelines) if comparable_timelines else None
