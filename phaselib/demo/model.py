"""Small models for synthetic recordings, which need no download."""

from dataclasses import replace
from fractions import Fraction
from itertools import count

import timm
import torch
from safetensors.torch import save_file

from phaselib.demo.synthetic_video import write_synthetic_video
from phaselib.library import Library, View
from phaselib.procedures import Procedure
from phaselib.timeline import IDLE, Segment, Timeline
from phaselib.training.dataset import Dataset, LabeledCase
from phaselib.training.factory import create_trainer
from phaselib.training.trainer import Settings

_BACKBONE = "test_convnext"
_FRAMES_PER_STEP = 3
_SIZE = (128, 64)


def write_random_backbone(library: Library) -> None:
    """Write a backbone with random weights, which is enough for synthetic shapes."""
    torch.manual_seed(0)
    directory = library.root / "backbones" / _BACKBONE
    directory.mkdir(parents=True)
    save_file(timm.create_model(_BACKBONE).state_dict(), directory / "model.safetensors")


def train(library: Library, procedure: Procedure, timelines: list[Timeline]) -> None:
    """Train and activate a model on short synthetic videos, with a prior from `timelines`."""
    models, interval_s = View(library).models, max(procedure.scan_interval_s / 2, 1)
    steps = [name for step in procedure.steps for name in (step.id, *[IDLE] * procedure.marks_idle)]
    starts_s = count(0, _FRAMES_PER_STEP * interval_s)
    segments = (
        Segment(start_s, start_s + _FRAMES_PER_STEP * interval_s, name)
        for name, start_s in zip(steps, starts_s, strict=False)
    )
    training_timeline = Timeline.from_spans(procedure.id, segments, procedure.marks_idle)
    with library.create_temporary_directory() as directory:
        cases = [LabeledCase(f"timeline {n}", timeline) for n, timeline in enumerate(timelines)]
        for seed in range(3):
            path = write_synthetic_video(
                directory / f"{seed}.mp4",
                procedure,
                training_timeline,
                1 / Fraction(interval_s),
                seed,
            )
            cases.append(LabeledCase(f"film {seed}", training_timeline, (path,), cache=directory))
        notes = ("It knows only drawn recordings.",)
        settings = Settings(
            backbone=_BACKBONE,
            epochs=1,
            notes=notes,
            backbones_directory=models.registry.backbones_directory,
        )
        model = create_trainer(
            Dataset(replace(procedure, input_size=_SIZE), tuple(cases)), settings
        ).fit()
    models.activate(models.install(model.save))
