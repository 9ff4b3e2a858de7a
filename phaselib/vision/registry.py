"""The installed models, and the active one for each procedure. It needs no torch."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.procedures import ProcedureRegistry
from phaselib.system.paths import get_bundled_path
from phaselib.vision.manifest import MANIFEST, Manifest, SavedModel
from phaselib.vision.recipes import RECIPES

BUNDLED = "bundled"


class MissingModelError(PhaselibError):
    """No model is installed for the procedure."""


@dataclass(frozen=True)
class InstalledModel(SavedModel):
    id: str = field(kw_only=True)
    """`bundled/DIRECTORY` or `library/DIRECTORY`.

    It is stable when bundled weights are upgraded.
    """

    @property
    def bundled(self) -> bool:
        return self.id.startswith(f"{BUNDLED}/")

    @property
    def saved_at(self) -> float:
        return (self.directory / MANIFEST).stat().st_mtime


class ModelRegistry:
    def __init__(self, library_directory: Path) -> None:
        self.models_directory = library_directory / "models"
        self.backbones_directory = library_directory / "backbones"
        self.procedures = ProcedureRegistry(library_directory)

    def read_model(self, directory: Path) -> SavedModel:
        """Return the model in `directory`, checked against this library's procedure."""
        manifest = Manifest.read(directory)
        procedure = self.procedures.load(manifest.procedure)
        return SavedModel(directory, manifest, procedure, self.backbones_directory)

    def list_installed(self, procedure: str | None = None) -> list[InstalledModel]:
        """Return the usable models: the library's, newest first, then the bundled ones."""
        models = []
        for model_id, directory in self._iter_directories():
            with suppress(PhaselibError):
                models.append(InstalledModel(**vars(self.read_model(directory)), id=model_id))
        matching_models = (
            model for model in models if procedure in (None, model.manifest.procedure)
        )
        return sorted(
            matching_models,
            key=lambda model: (model.bundled, 0 if model.bundled else -model.saved_at, model.id),
        )

    def get_history_path(self, procedure: str) -> Path:
        return self.models_directory / f"{procedure}.txt"

    def read_history(self, procedure: str) -> list[str]:
        """Return the ids of the models that were active, ending with the current one.

        Deleted models are omitted, except the current one, so that none replaces it unnoticed.
        """
        path, directories = self.get_history_path(procedure), dict(self._iter_directories())
        activated_ids = path.read_text("utf-8", "replace").splitlines() if path.exists() else []
        library_ids = [
            *[f"library/{procedure}"] * (self.models_directory / procedure).is_dir(),
            *activated_ids,
        ]
        ids = [
            model_id
            for model_id in (f"{BUNDLED}/{procedure}", *library_ids)
            if model_id in directories and self._is_applicable(model_id, directories[model_id])
        ]
        return ids + [
            model_id
            for model_id in library_ids[-1:]
            if model_id.startswith("library/") and model_id not in directories
        ]

    def get_active_directories(self) -> dict[str, Path]:
        """Return the active model's directory for each procedure that has one."""
        directories = dict(self._iter_directories())
        histories = {
            procedure: self.read_history(procedure) for procedure in self.procedures.list_ids()
        }
        return {
            procedure: directories.get(
                ids[-1], self.models_directory / ids[-1].removeprefix("library/")
            )
            for procedure, ids in histories.items()
            if ids
        }

    def get_load_error(self, procedure: str) -> str | None:
        """Return the reason why the active model of `procedure` is unusable, or None."""
        try:
            if directory := self.get_active_directories().get(procedure):
                self.read_model(directory).manifest.check_weights(directory)
        except PhaselibError as error:
            return str(error)
        return None

    def get_active(self, procedure: str) -> InstalledModel | None:
        """Return the active model of `procedure`, or None if it has no usable one."""
        active_ids = self.read_history(procedure)[-1:]
        return next(
            (model for model in self.list_installed(procedure) if model.id in active_ids), None
        )

    def require_active(self, procedure: str) -> SavedModel:
        """Return the active model of `procedure`, or raise the reason why there is none."""
        name = self.procedures.load(procedure).name
        if procedure not in (models := self.get_active_directories()):
            raise MissingModelError(
                f"There is no model for {name.lower()} yet. Label some cases, and train one."
            )
        return self.read_model(models[procedure])

    def find_by_name(self, name: str, procedure: str | None = None) -> InstalledModel:
        """Return the model whose name or id is `name`, or the newest of the recipe `name`."""
        models = self.list_installed(procedure)
        matches = [model for model in models if name in (model.id, model.manifest.name)]
        matches += [model for model in models if model.manifest.recipe == name]
        matches += [model for model in models if model.manifest.recipe == f"{name}-compact"]
        if matches:
            return matches[0]
        if name in RECIPES:
            raise MissingModelError(
                f"No {RECIPES[name].name} model has been trained yet. "
                f"`phaselib train --recipe {name}` makes one."
            )
        raise MissingModelError(
            f"{name} is not a model. `phaselib models` lists those that are here."
        )

    def list_candidates(self, procedure: str | None, model: Path | None = None) -> list[SavedModel]:
        """Return the models that could analyze a recording: one for each possible procedure."""
        procedure_ids = self.procedures.list_ids()
        if model is None:
            active = [] if procedure else list(self.get_active_directories().values())
            models = [self.read_model(directory) for directory in active]
            return models or [self.require_active(procedure or procedure_ids[0])]
        models = [self.resolve_model(model, procedure)]
        for procedure_id in procedure_ids if str(model) in RECIPES and not procedure else ():
            with suppress(PhaselibError):
                models.append(self.resolve_model(model, procedure_id))
        return list({model.directory: model for model in models}.values())

    def resolve_model(self, name: Path, procedure: str | None = None) -> SavedModel:
        """Return the model in the directory `name`, or else the installed model of that name."""
        model = self.read_model(name) if name.is_dir() else self.find_by_name(str(name), procedure)
        if procedure not in (None, model.procedure.id):
            raise PhaselibError(
                f"{model.directory} is a model for {model.procedure.id}, not for {procedure}."
            )
        return model

    def _iter_directories(self) -> Iterator[tuple[str, Path]]:
        for kind, root in (
            (BUNDLED, get_bundled_path("model_weights")),
            ("library", self.models_directory),
        ):
            for manifest in root.glob(f"*/{MANIFEST}"):
                yield f"{kind}/{manifest.parent.name}", manifest.parent

    def _is_applicable(self, model_id: str, directory: Path) -> bool:
        """Return False for a bundled model whose procedure the library gives other steps."""
        with suppress(PhaselibError):
            return not model_id.startswith(f"{BUNDLED}/") or bool(self.read_model(directory))
        return False
