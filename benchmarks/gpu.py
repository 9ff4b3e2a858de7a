"""A GPU against the CPU: timelines, speed, and the papers' recipes at their full epochs."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.cataract import FOLDS, Scorer
from benchmarks.cataract_data import write_case_directory
from benchmarks.support.harness import Options, parse_options, run_module
from benchmarks.support.held_out import read_cholecystectomy_cases
from phaselib import Timeline
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.media.frames import read_frames
from phaselib.media.recording import probe_recording
from phaselib.pipeline.video import analyze_video
from phaselib.procedures import load_bundled_procedure
from phaselib.training import papers, sequences
from phaselib.training.cross_validation import iter_held_out, list_testable_cases
from phaselib.training.dataset_reader import read_dataset
from phaselib.training.factory import create_trainer
from phaselib.training.trainer import Settings
from phaselib.vision import recipes
from phaselib.vision.devices import select_device
from phaselib.vision.heads.papers import SEQUENCE_LENGTH
from phaselib.vision.model import open_backbone
from phaselib.vision.precision import select_precision


def main(options: Options) -> None:
    if not (options.small or torch.cuda.is_available()):
        raise SystemExit("This benchmark needs a CUDA GPU.")
    compare_devices(options)
    measure_speed(options)
    if not options.small:
        for procedure_id in ("cholecystectomy", "cataract"):
            score_recipes(options, procedure_id)


def compare_devices(options: Options) -> None:
    operations = sorted(options.operation.parent.glob("*.mp4"))
    cataracts = sorted((options.data / "cataract-operations" / "operations").glob("*.mp4"))
    if options.small:
        operations, cataracts = options.clips[:1], []
    _compare_timelines("Standard", [*operations, *cataracts], options.clips[0])
    _compare_timelines(
        "Bundled VGG16 + BiLSTM", operations, options.clips[0], "--model", recipes.BILSTM.id
    )


def measure_speed(options: Options) -> None:
    for precision in (select_precision(select_device()), torch.float32):
        print(f"Pictures a second in {precision}")
        with patch("phaselib.vision.backbone.select_precision", return_value=precision):
            _benchmark_inference(options)
            if not options.small:  # the tests train every recipe, at a size that takes seconds
                _benchmark_training(options)


def score_recipes(options: Options, procedure_id: str) -> None:
    """Cross-validate the papers' recipes on the folds of the standard recipe's benchmarks."""
    with TemporaryDirectory() as directory:
        if procedure_id == "cataract":
            write_case_directory(options.data, cases_directory := Path(directory, "cases"))
            dataset = read_dataset(cases_directory, load_bundled_procedure(procedure_id))
            folds = [[case for case in dataset.cases if case.name in names] for names in FOLDS]
        else:
            dataset = read_cholecystectomy_cases(options)
            folds = [[case] for case in list_testable_cases(dataset)]
        for recipe in (recipes.VGG, recipes.BILSTM, recipes.WINDOW):
            settings = Settings(recipe, epochs=options.epochs, checkpoints=Path(directory, "state"))
            start_time, scores = time.perf_counter(), {}
            for case, model in iter_held_out(create_trainer(dataset, settings), folds):
                timeline = analyze_video(case.probe(), model, anyway=True).timeline
                scorer = Scorer(case.timeline)
                scores[case.name] = scorer.compute_accuracy(scorer.predict(timeline))
            print(
                f"{procedure_id}, {recipe.id}: {mean(scores.values()):.1%} "
                f"in {time.perf_counter() - start_time:.0f} s;",
                ", ".join(f"{name} {score:.1%}" for name, score in scores.items()),
                flush=True,
            )


def _compare_timelines(name: str, paths: Sequence[Path], warm_up_path: Path, *more: str) -> None:
    """Analyze all the recordings in one process per device, after a run that warms the caches."""
    runs = []
    for device in (select_device().type, "cpu"):
        with patch.dict(os.environ, PHASELIB_DEVICE=device):
            run_module("phaselib", "analyze", warm_up_path, *more)
            runs.append(run_module("phaselib", "analyze", *paths, "--json", *more))
    on_gpu, on_cpu = runs
    print(f"{name}: {on_gpu.seconds:.1f} s on {select_device()}, {on_cpu.seconds:.1f} s on cpu")
    sides = (map(json.loads, run.output.splitlines()) for run in (on_gpu, on_cpu))
    for path, *stored in zip(paths, *sides, strict=True):
        gpu_timeline, cpu_timeline = map(Timeline.from_dict, stored)
        verdict = "OTHER STEPS"
        if [segment.step for segment in gpu_timeline.segments] == [
            segment.step for segment in cpu_timeline.segments
        ]:
            pairs = zip(gpu_timeline.segments, cpu_timeline.segments, strict=True)
            moved_s = max(abs(one.start_s - other.start_s) for one, other in pairs)
            verdict = f"the same {len(gpu_timeline.segments)} segments, within {moved_s:.0f} s"
        print(
            f"  {path.stem}: {compute_accuracy(gpu_timeline, cpu_timeline):.2%} alike, {verdict}",
            flush=True,
        )


def _benchmark_inference(options: Options) -> None:
    """Time in-memory frames to features, as the median of five passes."""
    frames = list(read_frames(probe_recording(options.clips[0]), range(32), 640))
    count = 4 if options.small else 2048
    for recipe, size in (
        (recipes.STANDARD, load_bundled_procedure("cholecystectomy").input_size),
        (recipes.STANDARD, load_bundled_procedure("cataract").input_size),
        (recipes.COMPACT, papers.PaperTrainer.size),
    ):
        backbone, seconds = open_backbone(recipe, recipe.backbone), []
        images = list(
            islice(cycle([backbone.cut(frame.pixels, size, "field") for frame in frames]), count)
        )
        for _ in range(6):
            start_time = time.perf_counter()
            for _ in backbone.iter_features(images):
                pass
            seconds.append(time.perf_counter() - start_time)
        print(f"  {backbone.name} at {size[0]}x{size[1]}: {count / median(seconds[1:]):.0f}")


def _benchmark_training(options: Options) -> None:
    """Time an epoch of VGG16 with augmentation, then the BiLSTM, by the median update."""
    updates: dict[str, list[float]] = defaultdict(list)

    def record_update(stage: str, _: float) -> None:
        updates[stage].append(time.perf_counter())

    with TemporaryDirectory() as directory:
        settings = Settings(recipes.BILSTM, epochs=1, checkpoints=Path(directory))
        create_trainer(read_cholecystectomy_cases(options), settings, record_update).fit()
    for stage, frames_per_sample in (
        (papers.STAGE, papers.BATCH_SIZE),
        (sequences.STAGE, SEQUENCE_LENGTH),
    ):
        print(
            f"  {stage}: {frames_per_sample / np.median(np.diff(updates[stage])):.0f}", flush=True
        )


if __name__ == "__main__":
    main(parse_options(__doc__))
