"""The metadata in a model's directory. Reading it needs no torch."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from phaselib.decoding.prior import Prior
from phaselib.errors import PhaselibError
from phaselib.procedures import CropMode, Procedure
from phaselib.serialization import (
    deserialize,
    serialize,
    stored_keys,
)
from phaselib.timeline import IDLE
from phaselib.vision.feature_cache import make_features_key
from phaselib.vision.preprocessing import VERSION, get_reading_side
from phaselib.vision.recipes import RECIPES, STANDARD, Recipe

FORMAT = 3
CARD = "README.md"
MANIFEST = "manifest.json"
WEIGHTS = "model.safetensors"

_FULL_RECORDING_WARNING = (
    "This model reads the share of time elapsed, so it needs a whole recording. "
    "On an excerpt its timeline is wrong."
)


@stored_keys("name duration_s fingerprints")
@dataclass(frozen=True)
class CaseIdentity:
    """Distinguishes a training case from another case of the same name."""

    name: str
    duration_s: float
    fingerprints: tuple[str, ...]
    """The fingerprints of its recording's files, or of its first still."""


@stored_keys(
    "name licence trained_on steps instruments backbone backbone_sha256 size recipe "
    "pixel_mean details_only notes caution crop adapters_sha256 identities preprocessing "
    "format",
    unstored="prior",
    interval_s="every_s",
    is_quantized="int8",
)
@dataclass(frozen=True)
class Manifest:
    name: str
    licence: str
    trained_on: tuple[str, ...]
    """The names of the cases whose frames were in the training set."""
    steps: tuple[str, ...]
    """The steps in the training set, in the order of the model's outputs."""
    instruments: tuple[str, ...]
    backbone: str
    backbone_sha256: str
    size: tuple[int, int]
    """The width and height of the model's input."""
    prior: Prior
    recipe: str = STANDARD.id
    interval_s: float | None = None
    """The interval between frames, for a model with a fixed frame rate."""
    pixel_mean: tuple[float, ...] = ()
    """The training set's mean color, for a model that subtracts it."""
    details_only: bool = False
    """As in `Procedure`."""
    notes: tuple[str, ...] = ()
    """Statements about the training that are shown to users."""
    caution: str = ""
    """A warning that is attached to each of the model's timelines."""
    crop: CropMode = "field"
    """As in `Procedure`."""
    adapters_sha256: str = ""
    """The digest of the backbone adapters in the model's weights. Empty without any."""
    identities: tuple[CaseIdentity, ...] = ()
    """The identities of the cases in `trained_on`. Formats 1 and 2 have none."""
    is_quantized: bool = False
    """Whether the backbone's linear layers run in int8 on a CPU, as they did for training."""
    preprocessing: int = VERSION
    format: int = FORMAT

    @property
    def procedure(self) -> str:
        return self.prior.procedure

    @property
    def features_key(self) -> str:
        """Equal for models whose backbones give the same features."""
        return make_features_key(self.backbone_sha256, self.adapters_sha256, self.is_quantized)

    @property
    def reading_side(self) -> int:
        return get_reading_side(self.size)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of outputs for a frame, and the number of steps in each."""
        return self.get_recipe().output_count, len(self.steps)

    @property
    def untrained_steps(self) -> tuple[str, ...]:
        return tuple(step for step in self.prior.labels if step not in self.steps)

    @property
    def warnings(self) -> tuple[str, ...]:
        recipe_warning = _FULL_RECORDING_WARNING if self.get_recipe().needs_whole_recording else ""
        return tuple(filter(None, (self.caution, recipe_warning)))

    def get_recipe(self) -> Recipe:
        return RECIPES[self.recipe]

    def to_json(self) -> str:
        return json.dumps(serialize(self) | {"prior": serialize(self.prior)}, indent=1) + "\n"

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the manifest in `directory`, and check that this release supports its format."""
        if not (path := directory / MANIFEST).is_file():
            raise PhaselibError(
                f"{directory} is not a model: it has no {MANIFEST}. If it was one, import its file "
                "again, or choose another model."
            )
        try:
            return cls._parse(json.loads(path.read_bytes()), directory)
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise PhaselibError(f"{path} is damaged: it is not readable JSON.") from error
        except ValueError as error:
            raise PhaselibError(f"{path} is damaged: {error}.") from error

    @classmethod
    def _parse(cls, stored: object, directory: Path) -> Self:
        if not isinstance(stored, dict):
            raise ValueError("it must be a table of keys and values")
        versions = ((stored.get("format"), FORMAT), (stored.get("preprocessing"), VERSION))
        if any(isinstance(version, int) and version > latest for version, latest in versions):
            raise PhaselibError(f"{directory} was made by a newer phaselib. Upgrade to use it.")
        try:
            prior = Prior.from_dict(stored.pop("prior", None))
        except ValueError as error:
            raise ValueError(f"in prior, {error}") from error
        manifest = deserialize(cls, stored, prior=prior)
        if manifest.recipe not in RECIPES:
            raise ValueError(f'its recipe "{manifest.recipe}" is unknown')
        if not all(0 < side <= 1024 for side in manifest.size):
            raise ValueError(f"its size must be from 1 to 1024 pixels, not {manifest.size}")
        if not manifest.steps or not {*manifest.steps} <= {*prior.steps, IDLE}:
            raise ValueError("its steps are not those of its prior")
        return manifest

    def check_weights(self, directory: Path) -> str:
        """Return the SHA-256 of the weights, after checking that `name` ends in its prefix."""
        path, expected = directory / WEIGHTS, re.search(r"-([0-9a-f]{8})$", self.name)
        if path.is_file():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            if not expected or digest.startswith(expected[1]):
                return digest
        raise PhaselibError(
            f"{path} is damaged or from another model. Import the model's file again, or choose "
            "another model."
        )


@dataclass(frozen=True)
class SavedModel:
    """A model on disk, with all that `Model.load` needs to load it."""

    directory: Path
    manifest: Manifest
    procedure: Procedure
    backbones_directory: Path | None = None
    """Searched first for the weights of its backbone."""

    def __post_init__(self) -> None:
        if {*self.manifest.prior.steps, IDLE} != {*self.procedure.step_ids, IDLE}:
            raise PhaselibError(
                f"The steps of {self.manifest.procedure} have changed since {self.directory} was "
                "trained. Train it again."
            )
