"""Accuracy on the five labeled cataract operations, with each surgeon held out in turn.

Only seconds with a step label are scored. Predicted idle time counts as the preceding step.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from benchmarks.cataract_data import write_case_directory
from benchmarks.support.guided_review import simulate_guided_review
from benchmarks.support.harness import Options, parse_options
from benchmarks.support.synthetic_video import run_ffmpeg
from phaselib import Timeline, analyze, read_timelines
from phaselib.decoding.editing import DecoderInputs
from phaselib.evaluation.metrics import compute_accuracy, predict_time_baseline
from phaselib.live.worker import LivePredictor
from phaselib.media.recording import probe_recording
from phaselib.pipeline.video import VideoAnalysis, analyze_video
from phaselib.procedures import load_bundled_procedure
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import IDLE, Floats, Span
from phaselib.training.cross_validation import iter_held_out
from phaselib.training.dataset import Dataset, LabeledCase
from phaselib.training.dataset_reader import read_dataset
from phaselib.training.factory import create_trainer
from phaselib.training.trainer import Settings
from phaselib.vision.model import Model
from phaselib.vision.registry import ModelRegistry

FOLDS = (("coach1087", "coach1206"), ("coach1245",), ("coach2322",), ("case_4687",))

_SLOWDOWN = 3
_MIN_CONFIDENCE = 0.8
_REVIEW_TARGET = 0.95


@dataclass(frozen=True)
class Scorer:
    truth: Timeline

    @property
    def times_s(self) -> Floats:
        seconds = np.arange(self.truth.duration_s, dtype=float)
        return seconds[self.truth.get_steps_at(seconds) != IDLE]

    def predict(self, timeline: Timeline, time_scale: float = 1) -> NDArray[np.str_]:
        return timeline.remove_idle().get_steps_at(time_scale * self.times_s)

    def compute_accuracy(self, predicted: NDArray[np.str_]) -> float:
        return float((predicted == self.truth.get_steps_at(self.times_s)).mean())


def main(arguments: Options) -> None:
    with TemporaryDirectory() as directory:
        write_case_directory(arguments.data, cases_directory := Path(directory, "cases"))
        dataset = read_dataset(cases_directory, load_bundled_procedure("cataract"))
        settings = Settings(negatives_path=arguments.cholecystectomy / "stills")
        folds = [[case for case in dataset.cases if case.name in names] for names in FOLDS]
        print_scores(dataset, iter_held_out(create_trainer(dataset, settings), folds))
    print_narration_scores(arguments.data / "cataract-operations" / "clips")


def print_scores(dataset: Dataset, models: Iterable[tuple[LabeledCase, Model]]) -> None:
    rows: dict[str, list[float]] = defaultdict(list)
    names, confidences, hits = [], [], []
    for case, model in models:
        scorer, analysis = Scorer(case.timeline), _analyze(case.files[0], model)
        timeline, true_steps = analysis.timeline, case.timeline.get_steps_at(scorer.times_s)
        predicted = scorer.predict(timeline)
        others = [other.remove_idle() for other in dataset.exclude_cases([case.name]).timelines]
        baseline = predict_time_baseline(case.timeline, others)
        scores = {
            "accuracy, %": scorer.compute_accuracy(predicted),
            "macro-F1, %": f1_score(true_steps, predicted, average="macro", zero_division=0),
            "ignoring the video, %": scorer.compute_accuracy(scorer.predict(baseline)),
            "slowed 3x, %": scorer.compute_accuracy(_predict_slowed(case, model, scorer)),
            "halves, %": scorer.compute_accuracy(_predict_halves(case, model, scorer)),
            "live, %": scorer.compute_accuracy(_predict_live(case, model, scorer)),
        }
        for label, score in scores.items():
            rows[label].append(100 * score)
        for label, count in _count_review_actions(analysis, scorer):
            rows[label].append(count)
        ends_s = [segment.end_s for segment in timeline.segments]
        indices = np.searchsorted(ends_s, scorer.times_s, "right")
        confidences += [timeline.segments[index].confidence for index in indices]
        hits += list(predicted == true_steps)
        names.append(case.name)
        if case.timeline.marks_idle:
            print(f"{case.name} with idle time: {compute_accuracy(timeline, case.timeline):.1%}")
    print(f"{'':26}{'mean':>6}", *(f"{name:>10}" for name in names))
    for label, values in rows.items():
        print(f"{label:26}{mean(values):6.1f}", *(f"{value:10.1f}" for value in values))
    is_sure = np.array(confidences) >= _MIN_CONFIDENCE
    print(
        f"Segments with a confidence of {_MIN_CONFIDENCE} or more hold {is_sure.mean():.1%} of "
        f"the seconds, of which {np.array(hits)[is_sure].mean():.1%} are right."
    )


def print_narration_scores(clips_directory: Path) -> None:
    """Score the bundled model on the narrated clip, which is not in any training set."""
    [truth] = read_timelines(clips_directory / "narrated-phaco-chop.csv", "cataract").values()
    scorer, path = Scorer(truth), clips_directory / "narrated-phaco-chop.mp4"
    for signals in ("video", "speech", "both"):
        timeline = analyze(path, signals=signals).timeline
        print(f"Narrated clip, {signals}: {scorer.compute_accuracy(scorer.predict(timeline)):.1%}")


def _analyze(path: Path, model: Model) -> VideoAnalysis:
    """Analyze with procedure detection, against the bundled cholecystectomy model."""
    analysis = analyze_video(
        probe_recording(path),
        model,
        ModelRegistry(resolve_library_directory()).require_active("cholecystectomy"),
    )
    assert analysis.timeline.procedure == "cataract", path
    return analysis


def _predict_slowed(case: LabeledCase, model: Model, scorer: Scorer) -> NDArray[np.str_]:
    with TemporaryDirectory() as directory:
        path = Path(directory, "slowed.mp4")
        run_ffmpeg("-itsscale", _SLOWDOWN, "-i", case.files[0], "-an", "-c", "copy", path)
        return scorer.predict(_analyze(path, model).timeline, _SLOWDOWN)


def _predict_halves(case: LabeledCase, model: Model, scorer: Scorer) -> NDArray[np.str_]:
    recording = case.probe()
    middle_s = recording.duration_s // 2
    first, second = (
        scorer.predict(analyze_video(recording.apply_trim(half), model).timeline)
        for half in (Span(0, middle_s), Span(middle_s, recording.duration_s))
    )
    return np.where(scorer.times_s < middle_s, first, second)


def _predict_live(case: LabeledCase, model: Model, scorer: Scorer) -> NDArray[np.str_]:
    """Return, for each second, the latest step that the live decoder had reported."""
    predictor, times_s, steps = LivePredictor(model), [], []
    for frame in case.iter_frames(1, model.manifest.reading_side):
        predictor.add_frame(frame.time_s, frame.pixels)
        occurrences = (
            timeline.list_occurrences() if (timeline := predictor.decoder.timeline) else ()
        )
        times_s.append(frame.time_s)
        steps.append(occurrences[-1].step if occurrences else IDLE)
    return np.take(np.array(steps, np.str_), np.searchsorted(times_s, scorer.times_s, "right") - 1)


def _count_review_actions(analysis: VideoAnalysis, scorer: Scorer) -> Iterator[tuple[str, float]]:
    evidence = [*analysis.evidence.values()]
    basis = DecoderInputs(analysis.manifest.prior, evidence, 0, analysis.timeline.out_of_view)
    states = list(simulate_guided_review(analysis.timeline, basis, scorer.truth))
    scores = [scorer.compute_accuracy(scorer.predict(state.timeline)) for state in states]
    reached = [
        state for state, score in zip(states, scores, strict=True) if score >= _REVIEW_TARGET
    ]
    yield "review to 95%: keys", reached[0].key_count if reached else np.inf
    yield "review to 95%: seeks", reached[0].seek_count if reached else np.inf
    yield "full review: keys", states[-1].key_count
    yield "full review: accuracy, %", 100 * scores[-1]


if __name__ == "__main__":
    main(parse_options(__doc__))
