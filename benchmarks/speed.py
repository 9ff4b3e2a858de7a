"""The whole `phaselib analyze` process against the papers' pipeline. `--dense` adds that too."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.cataract import FOLDS, Scorer
from benchmarks.cataract_data import write_case_directory
from benchmarks.support import synthetic_video
from benchmarks.support.harness import Options, parse_options, run_module
from phaselib import Timeline, read_timelines
from phaselib.media import pyav_reader
from phaselib.media.recording import probe_recording
from phaselib.pipeline.video import analyze_video, plan_initial_samples
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import Span
from phaselib.vision.registry import ModelRegistry

_REPEAT_COUNT = 3


class SpeedComparison:
    """The baselines are timed on an excerpt and extrapolated."""

    def __init__(self, options: Options, path: Path, truth: Timeline) -> None:
        self._path, self._truth, self._small = path, truth, options.small
        self._warm_up_path = options.clips[0]
        self._excerpt_s = 4 if options.small else 30

    def measure_phaselib(self, name: str, *more: str, repeats: int = 1) -> float:
        """Return the median time of `repeats` runs, after a run that exports the models.

        The runs alternate with the papers' pipeline, so that both meet the same machine load.
        """
        run_module("phaselib", "analyze", self._warm_up_path, "--anyway", *more)
        command = ("analyze", self._path, "--json", *more)
        runs, papers_times_s = [], []
        for _ in range(1 if self._small else repeats):
            papers_times_s.append(round(self._measure_baseline("papers_pipeline")))
            runs.append(run_module("phaselib", *command))
        seconds, papers_s = median(run.seconds for run in runs), median(papers_times_s)
        scorer = Scorer(self._truth)
        predicted = scorer.predict(Timeline.from_dict(json.loads(runs[0].output)))
        print(
            f"{name}\n  papers {papers_s:.0f} s {papers_times_s}, ours {seconds:.1f} s "
            f"{[round(run.seconds, 1) for run in runs]}: {papers_s / seconds:.1f}x, "
            f"{runs[0].peak_mb:.0f} MB, {scorer.compute_accuracy(predicted):.1%} right",
            flush=True,
        )
        return seconds

    def measure_baselines(self, phaselib_s: float) -> None:
        simple_s = self._measure_baseline("baseline_pipeline", self._truth.procedure)
        frame_count, bound_s = self._measure_lower_bound()
        print(
            f"  simple pipeline {simple_s:.0f} s, {simple_s / phaselib_s:.1f}x ours; "
            f"lower bound {bound_s:.1f} s for {frame_count} frames",
            flush=True,
        )

    def _measure_baseline(self, module: str, *more: str) -> float:
        run = run_module(f"benchmarks.support.{module}", self._path, self._excerpt_s, *more)
        return run.seconds + float(run.output) * (self._truth.duration_s / self._excerpt_s - 1)

    def _measure_lower_bound(self) -> tuple[int, float]:
        """Return the lower bound: the time to decode only the sampled frames, on all cores."""
        recording = probe_recording(self._path)
        model = ModelRegistry(resolve_library_directory()).require_active(self._truth.procedure)
        classified_times_s = analyze_video(recording, model, anyway=True).predictions.times_s
        times_s = np.union1d(classified_times_s, plan_initial_samples(recording, model))
        keys = np.isin(times_s, recording.key_times_s)
        cores = os.process_cpu_count() or 1
        batches = [
            batch_times_s
            for selection in (keys, ~keys)
            for batch_times_s in np.array_split(times_s[selection], cores)
        ]
        start_time = time.perf_counter()
        with ThreadPoolExecutor(cores) as pool:
            count = sum(
                pool.map(
                    lambda selected: sum(
                        1 for _ in pyav_reader.decode_frames(recording, selected, True)
                    ),
                    batches,
                )
            )
        return count, time.perf_counter() - start_time


def main(options: Options) -> None:
    case, duration_s = (
        options.timed_operation.stem,
        24 if options.small else synthetic_video.DEFAULT_DURATION_S,
    )
    truths = read_timelines(options.cholecystectomy / "timelines.csv", "cholecystectomy")
    truth = truths[case].apply_trim(Span(0, duration_s))
    near, far = synthetic_video.make_full_hd(options.timed_operation, duration_s, (1, 10))
    cataract_input = synthetic_video.make_cataract_video(options.data, duration_s)
    with TemporaryDirectory() as directory, patch.dict(os.environ, PHASELIB_LIBRARY=directory):
        if not options.small:
            _install_held_out_models(options, Path(directory))
        rows = {
            "Cholecystectomy, key frame every 1 s": (near, truth),
            "Cholecystectomy, key frame every 10 s": (far, truth),
            "Cataract, key frame every 1 s": cataract_input,
        }
        for name, (path, inputs) in list(rows.items())[-1 if options.small else 0 :]:
            comparison = SpeedComparison(options, path, inputs)
            comparison.measure_baselines(comparison.measure_phaselib(name, repeats=_REPEAT_COUNT))
            if options.dense:
                comparison.measure_phaselib("  with --dense", "--dense")
            if path == near:
                comparison.measure_phaselib(
                    "  with the bundled VGG16 + BiLSTM", "--model", "vgg16-bilstm"
                )


def _install_held_out_models(options: Options, library_directory: Path) -> None:
    """Train models without the timed operations. They are active, so recognition runs too."""
    write_case_directory(options.data, cataract_cases := library_directory / "training")
    [fold] = (names for names in FOLDS if synthetic_video.CATARACT_CASE in names)
    for procedure, cases, negatives, held_out_names in (
        (
            "cholecystectomy",
            options.cholecystectomy,
            cataract_cases,
            [options.timed_operation.stem],
        ),
        ("cataract", cataract_cases, options.cholecystectomy / "stills", fold),
    ):
        arguments = [part for name in held_out_names for part in ("--leave-out", name)]
        output = ("--out", library_directory / "models" / procedure)
        run_module("phaselib", "train", cases, "--unlike", negatives, *arguments, *output)


if __name__ == "__main__":
    main(parse_options(__doc__))
