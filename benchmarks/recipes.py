"""Every recipe and the time-only baseline on one split that holds out the first operation.

An interrupted run resumes from its checkpoint.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.support import synthetic_video
from benchmarks.support.harness import Options, parse_options, run_module
from benchmarks.support.held_out import read_cholecystectomy_cases
from phaselib.evaluation.metrics import predict_time_baseline
from phaselib.evaluation.scoring import score_case, wrap_timeline
from phaselib.timeline import format_duration
from phaselib.vision.recipes import RECIPES

_TIMED_S = 300


def main(options: Options) -> None:
    case = options.operation.stem
    print(
        "recipe                 accuracy  macro-F1  undecoded  segments  duration error  analysis"
    )
    _print("blind", _score_time_baseline(options, case), "")
    if options.small:  # the tests train every recipe, at a size that takes seconds
        return
    [recording] = synthetic_video.make_full_hd(options.operation, _TIMED_S, [1])
    for recipe in RECIPES.values():
        with TemporaryDirectory() as directory:
            model = Path(directory) / "model"
            shortened = ("--epochs", options.epochs) if options.epochs and recipe.fine_tuned else ()
            recipe_arguments = (
                "--recipe",
                recipe.id,
                *shortened,
                "--leave-out",
                case,
                "--out",
                model,
            )
            run_module("phaselib", "train", options.cholecystectomy, *recipe_arguments)
            evaluation_run = run_module(
                "phaselib", "evaluate", options.cholecystectomy, "--model", model, "--json"
            )
            analysis_run = run_module(
                "phaselib", "analyze", recording, "--model", model, "--anyway"
            )
        _print(
            recipe.id,
            json.loads(evaluation_run.output)["cases"][0],
            f"{analysis_run.seconds:.1f} s",
        )


def _score_time_baseline(options: Options, name: str) -> dict[str, Any]:
    dataset = read_cholecystectomy_cases(options)
    [truth] = (case.timeline for case in dataset.cases if case.name == name)
    prediction = predict_time_baseline(truth, dataset.exclude_cases([name]).timelines)
    seconds = np.arange(truth.duration_s, dtype=float)
    return vars(score_case(wrap_timeline(name, truth, prediction, seconds)))


def _print(name: str, score: dict[str, Any], seconds: str) -> None:
    print(
        f"{name:22} {score['accuracy']:8.1%} {score['macro_f1']:9.3f} "
        f"{score['undecoded_accuracy']:10.1%} {score['segments']:9} "
        f"{format_duration(score['duration_error_s'] or 0):>15} {seconds:>9}"
        + " refused"
        * score["refused"],
        flush=True,
    )


if __name__ == "__main__":
    main(parse_options(__doc__))
