"""A speech model: a calibrated linear SVM, stored as arrays. Loading one needs only numpy."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from phaselib.errors import PhaselibError
from phaselib.procedures import Procedure
from phaselib.progress import Progress, ignore_progress
from phaselib.system.files import write_atomically
from phaselib.system.paths import get_bundled_path
from phaselib.timeline import Floats

FORMAT = 1
MIN_CASE_COUNT = 3
OTHER = "other talk"
"""The class of speech that is not about the current step. No step id contains a space."""

_METADATA, _WEIGHTS = "speech.json", "model.safetensors"


@dataclass(frozen=True, eq=False)
class SpeechModel:
    classes: tuple[str, ...]
    weights: np.typing.NDArray[np.float16]
    """One row for each class, scaled by the calibration, with the intercept last."""
    metadata: dict[str, Any]
    """Training metadata that is shown to users."""

    def predict_proba(self, texts: Sequence[str], progress: Progress = ignore_progress) -> Floats:
        """Return texts x classes probabilities."""
        from phaselib.speech.features import compute_features  # imports scikit-learn

        return (
            self.predict_proba_from_features(compute_features(texts, progress))
            if texts
            else np.zeros((0, len(self.classes)))
        )

    def predict_proba_from_features(self, vectors: Any) -> Floats:
        weights = self.weights.astype(float)
        scores = vectors @ weights[:, :-1].T + weights[:, -1]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        stored = {"format": FORMAT, "classes": self.classes, "about": self.metadata}
        with (
            write_atomically(directory / _METADATA) as metadata_path,
            write_atomically(directory / _WEIGHTS) as weights,
        ):
            weights.write_bytes(save({"weights": np.ascontiguousarray(self.weights)}))
            metadata_path.write_text(json.dumps(stored, indent=1) + "\n", "utf-8")

    @classmethod
    def load(cls, directory: Path) -> Self:
        try:
            stored = json.loads((directory / _METADATA).read_bytes())
            if stored["format"] > FORMAT:
                raise PhaselibError(f"{directory} was made by a newer phaselib. Upgrade to use it.")
            weights = load_file(directory / _WEIGHTS)["weights"]
            return cls(tuple(stored["classes"]), weights, stored["about"])
        except (SafetensorError, OSError, KeyError, ValueError, TypeError, RecursionError) as error:
            message = f"The speech model in {directory} is damaged. Delete it, and train it again."
            raise PhaselibError(message) from error


def get_bundled_directory(procedure_id: str) -> Path:
    return get_bundled_path("model_weights") / f"{procedure_id}-speech"


def get_custom_directory(procedure_id: str, library_directory: Path) -> Path:
    """Return the directory of the speech model that overrides the bundled one."""
    return library_directory / "speech" / procedure_id


def load_active_model(procedure: Procedure, library_directory: Path) -> SpeechModel:
    for directory in (
        get_custom_directory(procedure.id, library_directory),
        get_bundled_directory(procedure.id),
    ):
        if directory.is_dir():
            model = SpeechModel.load(directory)
            if {*model.classes} <= {*procedure.step_ids, OTHER}:
                return model
    raise PhaselibError(
        f"There is no speech model for the steps of {procedure.name.lower()}. The Models page "
        "trains one from confirmed cases."
    )
