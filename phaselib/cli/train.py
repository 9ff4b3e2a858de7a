import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from phaselib.cli.output import show_progress_bar
from phaselib.cli.training_options import find_cases, print_estimate, read_cases, read_settings
from phaselib.errors import PhaselibError
from phaselib.evaluation.report import ValidationResult
from phaselib.library import Library, View
from phaselib.progress import Progress
from phaselib.training.dataset import Dataset
from phaselib.vision.manifest import MANIFEST, Manifest

if TYPE_CHECKING:
    from phaselib.training.trainer import Settings


def run(arguments: Namespace) -> int:
    output_directory = arguments.out
    if output_directory and (output_directory / MANIFEST).exists():
        raise PhaselibError(
            f"{output_directory} already holds a model. Move it, or choose another --out."
        )
    dataset = read_cases(arguments, arguments.procedure)
    dataset = dataset.exclude_cases(
        [case.name for case in find_cases(dataset, arguments.leave_out)]
    )
    dataset.check()
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
    settings = read_settings(arguments, dataset.procedure.id)
    settings = replace(settings, licence=arguments.licence, notes=tuple(arguments.note))
    with show_progress_bar() as progress:
        directory, validation = _train(arguments, dataset, settings, progress)
    manifest = Manifest.read(directory)
    if arguments.json:
        metadata = {
            "model": manifest.name,
            "folder": str(directory),
            "trained_on": manifest.trained_on,
        }
        details = {
            "not_assessed": manifest.untrained_steps,
            "notes": (*manifest.notes, *manifest.warnings),
        }
        print(
            json.dumps(
                metadata | details | ({"check": validation.report.to_dict()} if validation else {})
            )
        )
        return 0
    print(f"Saved in {directory}, from pictures of {len(dataset.cases_with_frames)} operations.")
    if untrained_steps := ", ".join(manifest.untrained_steps):
        print(f"It has no example of these steps and will not find them: {untrained_steps}.")
    for line in (
        *manifest.notes,
        *manifest.warnings,
        *([validation.summarize()] if validation else []),
    ):
        print(line)
    if not output_directory:
        print(f"To put it to use: phaselib models use {manifest.name}")
    return 0


def _train(
    arguments: Namespace, dataset: Dataset, settings: Settings, progress: Progress
) -> tuple[Path, ValidationResult | None]:
    from phaselib.jobs.training import train_for_library
    from phaselib.training.factory import create_trainer

    if not (arguments.data or arguments.out):
        models = View(Library(arguments.library)).models
        installed_model = train_for_library(models, dataset, settings, print_estimate, progress)
        return installed_model.directory, models.read_validation(installed_model)
    trainer = create_trainer(dataset, settings, progress)
    print_estimate(trainer.estimate_s())
    model = trainer.fit()
    if arguments.out:
        model.save(arguments.out)
        return arguments.out, None
    return View(Library(arguments.library)).models.install(model.save).directory, None
