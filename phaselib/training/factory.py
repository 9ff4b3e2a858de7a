"""The trainer for each recipe."""

from phaselib.errors import PhaselibError
from phaselib.progress import Progress, ignore_progress
from phaselib.training.adaptation import AdapterTrainer
from phaselib.training.compact import CompactTrainer
from phaselib.training.dataset import Dataset
from phaselib.training.papers import PaperTrainer
from phaselib.training.standard import StandardTrainer
from phaselib.training.trainer import Settings, Trainer

_TRAINERS: dict[str, type[Trainer]] = {
    "standard": StandardTrainer,
    "compact": CompactTrainer,
    "paper": PaperTrainer,
}


def create_trainer(
    dataset: Dataset, settings: Settings, progress: Progress = ignore_progress
) -> Trainer:
    trainer = _TRAINERS[settings.recipe.family]
    if settings.adapt and (trainer is not StandardTrainer or settings.start_from):
        raise PhaselibError("--adapt needs the standard recipe, and no model to start from.")
    if settings.start_from and not settings.recipe.can_warm_start:
        raise PhaselibError("Only the standard recipe can build on another model.")
    if trainer is CompactTrainer and settings.epochs:
        raise PhaselibError("The compact recipe stops by itself, and takes no number of epochs.")
    return (AdapterTrainer if settings.adapt else trainer)(dataset, settings, progress)
