"""The types of model that can be trained. Listing them needs no torch."""

from dataclasses import dataclass
from typing import Literal

from phaselib.errors import PhaselibError


@dataclass(frozen=True)
class Recipe:
    id: str
    name: str
    summary: str
    backbone: str = "vgg16.tv_in1k"
    family: Literal["standard", "compact", "paper"] = "paper"
    """Selects the backbone wrapper, the head and the trainer."""
    is_per_frame: bool = False
    """Whether frames are scored alone, which allows any sampling, caching and live use."""
    can_warm_start: bool = False
    output_count: int = 1
    """The number of log-likelihood vectors that the head returns for a frame."""
    fine_tuned: bool = False
    """Whether the backbone's last layers are trained too, which is slow without a GPU."""
    needs_whole_recording: bool = False
    """Whether the elapsed fraction of the recording is an input, which is wrong in an excerpt."""


STANDARD = Recipe(
    "standard",
    "Standard",
    "The quickest to train and to run, and the most accurate in our measurements.",
    backbone="convnext_tiny.fb_in22k",
    family="standard",
    is_per_frame=True,
    can_warm_start=True,
    output_count=2,
)
VGG = Recipe(
    "vgg16",
    "VGG16",
    "Judges each second from its picture and the share of time elapsed, as in PhacoTrainer.",
    fine_tuned=True,
    needs_whole_recording=True,
)
BILSTM = Recipe(
    "vgg16-bilstm",
    "VGG16 + BiLSTM",
    "Reads 90 seconds at a time, forwards and backwards, as in PhacoTrainer.",
    fine_tuned=True,
)
WINDOW = Recipe(
    "vgg16-lstm9",
    "VGG16 + LSTM, 9 frames",
    "Judges each second with the four before and after it, as in the speech-and-video paper.",
    fine_tuned=True,
)
COMPACT = Recipe(
    "vgg16-bilstm-compact",
    "Compact VGG16 + BiLSTM",
    "A small BiLSTM on a frozen VGG16, which trains in minutes.",
    family="compact",
)
RECIPES = {recipe.id: recipe for recipe in (STANDARD, VGG, BILSTM, WINDOW, COMPACT)}


def find_recipe(recipe_id: str) -> Recipe:
    if recipe_id not in RECIPES:
        raise PhaselibError(f'There is no recipe "{recipe_id}". Choose from: {", ".join(RECIPES)}.')
    return RECIPES[recipe_id]
