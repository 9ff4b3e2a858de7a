"""The dataset and training settings that `train` and `evaluate` share."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from phaselib.errors import PhaselibError
from phaselib.library import Library, View
from phaselib.procedures import ProcedureRegistry
from phaselib.progress import format_estimate
from phaselib.training.dataset import Dataset, LabeledCase
from phaselib.training.dataset_reader import detect_procedure, read_dataset
from phaselib.vision.recipes import find_recipe
from phaselib.vision.registry import ModelRegistry

if TYPE_CHECKING:
    from phaselib.training.trainer import Settings


def read_cases(arguments: Namespace, procedure: str | None) -> Dataset:
    """Return the dataset in `arguments.data`, or else the library's confirmed cases."""
    procedures = ProcedureRegistry(arguments.library)
    if arguments.data:
        procedure = procedure or detect_procedure(arguments.data, procedures, arguments.fps)
        return read_dataset(arguments.data, procedures.load(procedure), arguments.fps)
    models = View(Library(arguments.library)).models
    procedure_ids = (
        [procedure]
        if procedure
        else [
            procedure_id
            for procedure_id in procedures.list_ids()
            if models.list_confirmed_cases(procedure_id)
        ]
    )
    if len(procedure_ids) > 1:
        raise PhaselibError(f"Name the procedure with --procedure: {', '.join(procedure_ids)}.")
    if not procedure_ids or not (dataset := models.build_dataset(procedure_ids[0])).cases:
        raise PhaselibError(
            "The library has no confirmed case of this kind. Import some, or name a folder."
        )
    return dataset


def find_cases(dataset: Dataset, names: Iterable[str]) -> list[LabeledCase]:
    cases = []
    for name in names:
        if not (matches := [case for case in dataset.cases if name in (case.name, case.title)]):
            raise PhaselibError(f'There is no case "{name}" to leave out.')
        cases += matches
    return cases


def read_settings(arguments: Namespace, procedure: str) -> Settings:
    """Return the training settings. For library cases, the defaults match the Models page."""
    recipe = find_recipe(arguments.recipe)
    from phaselib.jobs.training import build_library_settings
    from phaselib.training.trainer import Settings  # import torch only after validation

    registry = ModelRegistry(arguments.library)
    settings = Settings(recipe, backbones_directory=registry.backbones_directory)
    if not arguments.data:
        warm_start = not (arguments.start_from or arguments.backbone or arguments.adapt)
        settings = build_library_settings(Library(arguments.library), procedure, recipe, warm_start)
    if arguments.start_from not in (None, "nothing"):
        directory = registry.resolve_model(Path(arguments.start_from), procedure).directory
        settings = replace(settings, start_from=directory)
    return replace(
        settings,
        backbone=arguments.backbone,
        adapt=arguments.adapt,
        negatives_path=arguments.unlike,
        epochs=arguments.epochs,
    )


def print_estimate(estimate_s: float) -> None:
    tqdm.write(
        f"This should take {format_estimate(estimate_s)}. If it is interrupted, run it again "
        "to go on.",
        file=sys.stderr,
    )
