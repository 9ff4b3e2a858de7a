"""Loading a model in the runtime that is fastest on this computer. Importing it loads no torch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Protocol

from phaselib.media.image import Pixels
from phaselib.procedures import Procedure
from phaselib.progress import Progress, ignore_progress
from phaselib.vision.devices import select_device, should_analyze_with_onnx
from phaselib.vision.feature_cache import FeatureWriter
from phaselib.vision.manifest import Manifest, SavedModel
from phaselib.vision.onnx.graphs import ExportError
from phaselib.vision.onnx.model import OnnxModel
from phaselib.vision.predictions import FramePredictions

LOADING_STAGE = "Loading the model"


class Predictor(Protocol):
    """A loaded model: a torch `Model`, or an `OnnxModel` that is exported from one."""

    @property
    def manifest(self) -> Manifest: ...

    @property
    def procedure(self) -> Procedure: ...

    def predict(
        self,
        frames: Iterable[tuple[float, Pixels]],
        duration_s: float,
        feature_writer: FeatureWriter | None = None,
    ) -> FramePredictions:
        """Return the predictions for `frames`, which are pairs of a time and pixels."""


_retained_predictors: ContextVar[dict[object, Predictor]] = ContextVar("retained_predictors")


def load_predictor(
    model: Predictor | SavedModel, progress: Progress = ignore_progress
) -> Predictor:
    """Return `model` if it is loaded, and otherwise load it."""
    if not isinstance(model, SavedModel):
        return model
    progress(LOADING_STAGE, 0)
    uses_onnx = model.manifest.get_recipe().is_per_frame and should_analyze_with_onnx()
    runtime = "onnx" if uses_onnx else select_device()
    key = model.directory, model.manifest.name, model.procedure, runtime
    predictors = _retained_predictors.get({})
    if key not in predictors:
        predictors[key] = _load_saved(model, uses_onnx, progress)
    return predictors[key]


@contextmanager
def retain_predictors() -> Iterator[None]:
    """Load each model only once inside this context, for a batch of recordings."""
    with _retained_predictors.set({}):
        yield


def _load_saved(model: SavedModel, uses_onnx: bool, progress: Progress) -> Predictor:
    if uses_onnx:
        with suppress(ExportError):  # a user's model can have any timm backbone
            return OnnxModel(model, progress)
    from phaselib.vision.model import Model

    return Model.load(model, progress)
