"""Training a model on the library's confirmed cases."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from phaselib.library import Job, Library
from phaselib.library.job_options import TrainingOptions
from phaselib.library.model_store import ModelStore
from phaselib.library.storage.job_queue import JobQueue
from phaselib.progress import Progress
from phaselib.training.dataset import Dataset
from phaselib.training.model_comparison import train_and_check
from phaselib.training.trainer import Settings
from phaselib.vision.recipes import Recipe, find_recipe
from phaselib.vision.registry import InstalledModel


def run_training_job(library: Library, job: Job, progress: Progress) -> None:
    progress("Working out how long it will take", 0)
    models, queue = ModelStore(library), JobQueue(library)
    options = job.get_options(TrainingOptions)

    def save_results(**results: Any) -> None:
        nonlocal options
        queue.update_options(job, options := replace(options, **results))

    recipe = find_recipe(options.recipe)
    model = train_for_library(
        models,
        models.build_dataset(options.procedure, options.case_ids),
        build_library_settings(library, options.procedure, recipe, options.warm_start),
        lambda estimate_s: save_results(estimate_s=estimate_s),
        progress,
    )
    save_results(model_id=model.id)
    library.evict_feature_cache()


def build_library_settings(
    library: Library, procedure: str, recipe: Recipe, warm_start: bool
) -> Settings:
    models = ModelStore(library)
    base_model = models.get_base_model(procedure) if warm_start and recipe.can_warm_start else None
    return Settings(
        recipe,
        start_from=base_model.directory if base_model else None,
        backbones_directory=models.registry.backbones_directory,
        checkpoints=library.checkpoints,
    )


def train_for_library(
    models: ModelStore,
    dataset: Dataset,
    settings: Settings,
    on_estimate: Callable[[float], None],
    progress: Progress,
) -> InstalledModel:
    """Train a model, validate it against the active one, and install it without activating it."""
    case_ids = {case.name for case in dataset.cases_with_frames}
    for case in models.list_confirmed_cases(dataset.procedure.id):
        for part in case.parts if case.id in case_ids else ():
            part.verify_path()
    incumbent = models.registry.get_active(dataset.procedure.id)
    incumbent_validation = models.read_validation(incumbent) if incumbent else None
    incumbent_scores = (
        {score.case: score for score in incumbent_validation.report.cases}
        if incumbent_validation
        else {}
    )
    model, validation = train_and_check(
        dataset, settings, incumbent, incumbent_scores, on_estimate, progress
    )
    return models.install(model.save, validation)
