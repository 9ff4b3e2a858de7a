"""Training, installation and activation of a library's custom models."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from phaselib.errors import PhaselibError
from phaselib.evaluation.report import VALIDATION_FILE, ValidationResult
from phaselib.library.cases import queries
from phaselib.library.job_options import TrainingOptions
from phaselib.library.records import Case, CaseFilter, Job
from phaselib.library.storage.job_queue import ACTIVE_STATES, enqueue, list_jobs
from phaselib.library.storage.store import Library
from phaselib.speech.model import SpeechModel, get_custom_directory
from phaselib.system.files import remove_path, write_atomically
from phaselib.training.dataset import Dataset, LabeledCase
from phaselib.vision import model_archive
from phaselib.vision.manifest import MANIFEST, WEIGHTS, Manifest
from phaselib.vision.recipes import STANDARD
from phaselib.vision.registry import BUNDLED, InstalledModel, ModelRegistry


class ModelStore:
    def __init__(self, library: Library) -> None:
        self._library = library
        self.registry = ModelRegistry(library.root)

    def get_base_model(self, procedure: str) -> InstalledModel | None:
        """Return the bundled model from which training for `procedure` can warm-start, if any."""
        models = self.registry.list_installed(procedure)
        return next((model for model in models if model.id == f"{BUNDLED}/{procedure}"), None)

    def activate(self, model: InstalledModel) -> None:
        procedure = model.manifest.procedure
        model.manifest.check_weights(model.directory)
        with self._library.begin_write():
            if (history := self.registry.read_history(procedure))[-1:] != [model.id]:
                self._write_history(procedure, [*history, model.id])

    def get_previous(self, procedure: str) -> InstalledModel | None:
        """Return the model that was active before the current one, if it is still installed."""
        history = self.registry.read_history(procedure)
        previous_ids = [model_id for model_id in history if [model_id] != history[-1:]]
        return next(
            (
                model
                for model in self.registry.list_installed(procedure)
                if [model.id] == previous_ids[-1:]
            ),
            None,
        )

    def delete(self, model: InstalledModel) -> None:
        with self._library.begin_write():
            if (
                model.bundled
                or model.id in self.registry.read_history(model.manifest.procedure)[-1:]
            ):
                raise PhaselibError("A model that is bundled or in use cannot be deleted.")
            remove_path(model.directory)

    def has_validation(self, model: InstalledModel) -> bool:
        return (model.directory / VALIDATION_FILE).exists()

    def read_validation(self, model: InstalledModel) -> ValidationResult | None:
        """Return the stored validation result of `model`, or None if it has none."""
        if not self.has_validation(model):
            return None
        return ValidationResult.read(model.directory / VALIDATION_FILE)

    def list_confirmed_cases(self, procedure: str) -> list[Case]:
        """Return the confirmed cases, oldest first. Drafts are never used for training."""
        case_filter = CaseFilter(procedure=procedure, status="confirmed")
        return queries.list_cases(self._library, case_filter)[::-1]

    def build_dataset(self, procedure: str, case_ids: Collection[str] | None = None) -> Dataset:
        """Return a dataset of the confirmed cases in `case_ids`, or of all if that is None.

        Cases without a recording are always included, because their step order informs the prior.
        """
        labeled_cases = (
            LabeledCase(
                case.id,
                case.timeline,
                tuple(part.path for part in case.parts),
                trim=case.trim,
                title=case.title,
                cache=self._library.get_features_directory(case.id),
            )
            for case in self.list_confirmed_cases(procedure)
            if case.timeline and (case_ids is None or case.id in case_ids or not case.parts)
        )
        return Dataset(self._library.procedures.load(procedure), tuple(labeled_cases))

    def train(
        self,
        procedure: str,
        case_ids: Collection[str],
        recipe: str = STANDARD.id,
        warm_start: bool = True,
    ) -> None:
        """Enqueue a training job. With `warm_start`, it starts from the bundled model if it can."""
        self.build_dataset(procedure, case_ids).check(at_least=3)
        self.queue_training(TrainingOptions(procedure, tuple(case_ids), recipe, warm_start))

    def queue_training(self, options: TrainingOptions) -> None:
        with self._library.begin_write() as db:
            if list_jobs(db, ("training",), states=ACTIVE_STATES):
                raise PhaselibError("A model is being trained already. Wait for it, or cancel it.")
            enqueue(db, None, "training", options, interactive=True)

    def get_training_job(self) -> Job | None:
        """Return the latest training job, if any."""
        with self._library.begin_read() as db:
            return next(iter(list_jobs(db, ("training",))), None)

    def install(
        self, save: Callable[[Path], None], validation: ValidationResult | None = None
    ) -> InstalledModel:
        """Install the model that `save` writes to a directory, with its `validation` result.

        If the same model is already installed with damaged weights, its weights are replaced.
        """
        with self._library.create_temporary_directory() as temporary_directory:
            save(temporary_directory)
            name = Manifest.read(temporary_directory).name
            with self._library.begin_write():
                self.registry.models_directory.mkdir(exist_ok=True)
                existing = next(
                    (
                        model
                        for model in self.registry.list_installed()
                        if model.manifest.name == name
                    ),
                    None,
                )
                if existing and not existing.bundled and not _has_intact_weights(existing):
                    (temporary_directory / WEIGHTS).replace(existing.directory / WEIGHTS)
                elif not (existing and _has_intact_weights(existing)):
                    (directory := self.registry.models_directory / name).mkdir(exist_ok=True)
                    for path in sorted(
                        temporary_directory.iterdir(), key=lambda path: path.name == MANIFEST
                    ):
                        path.replace(directory / path.name)
        model = self.registry.find_by_name(name)
        if validation and not model.bundled:
            validation.write(model.directory / VALIDATION_FILE)
            self._library.redact_model_validations()  # a case may have been deleted during training
        return model

    def import_model(self, file: Path | IO[bytes], name: str) -> InstalledModel:
        """Import a model archive, and its procedure if the library does not have that yet."""

        def unpack(directory: Path) -> None:
            procedure_path = model_archive.unpack(file, name, directory, self._library.procedures)
            if procedure_path.stem not in self._library.procedures.list_ids():
                (self._library.root / "procedures").mkdir(exist_ok=True)
                procedure_path.move_into(self._library.root / "procedures")
            procedure_path.unlink(missing_ok=True)

        return self.install(unpack)

    def export(self, model: InstalledModel, target: Path) -> None:
        """Write `model` as an archive, without its validation result, which has case timelines."""
        model.manifest.check_weights(model.directory)
        model_archive.pack(
            model.directory, self._library.procedures.get_path(model.manifest.procedure), target
        )

    @contextmanager
    def export_to_temporary_file(self, model: InstalledModel) -> Iterator[Path]:
        with self._library.create_temporary_directory() as directory:
            self.export(model, directory / "model")
            yield directory / "model"

    def _write_history(self, procedure: str, model_ids: list[str]) -> None:
        self.registry.models_directory.mkdir(exist_ok=True)
        with write_atomically(self.registry.get_history_path(procedure)) as temporary_path:
            temporary_path.write_text("\n".join(model_ids) + "\n", "utf-8")


def _has_intact_weights(model: InstalledModel) -> bool:
    try:
        model.manifest.check_weights(model.directory)
    except PhaselibError:
        return False
    return True


class SpeechModelStore:
    def __init__(self, library: Library) -> None:
        self._library = library

    def train(self, procedure: str) -> None:
        ModelStore(self._library).queue_training(TrainingOptions(procedure, is_speech=True))

    def get_active(self, procedure: str) -> SpeechModel | None:
        """Return the active custom model, or None if the bundled model is active."""
        directory = get_custom_directory(procedure, self._library.root)
        return SpeechModel.load(directory) if directory.is_dir() else None

    def get_trained(self, procedure: str) -> SpeechModel | None:
        directory = get_custom_directory(f"{procedure}.trained", self._library.root)
        return SpeechModel.load(directory) if directory.is_dir() else None

    def install(self, procedure: str, model: SpeechModel) -> None:
        self._replace_directory(f"{procedure}.trained", model)

    def activate(self, procedure: str) -> None:
        if model := self.get_trained(procedure):
            self._replace_directory(procedure, model)

    def deactivate(self, procedure: str) -> None:
        self._replace_directory(procedure, None)

    def _replace_directory(self, name: str, model: SpeechModel | None) -> None:
        """Replace the directory `name` with `model`, or remove it if `model` is None.

        Whole directories are swapped, so that a job never reads files of two different models.
        """
        target = get_custom_directory(name, self._library.root)
        target.parent.mkdir(exist_ok=True)
        with (
            self._library.create_temporary_directory() as temporary_directory,
            self._library.begin_write(),
        ):
            if model:
                model.save(temporary_directory / "new")
            if target.exists():
                target.rename(temporary_directory / "old")
            if model:
                (temporary_directory / "new").rename(target)
