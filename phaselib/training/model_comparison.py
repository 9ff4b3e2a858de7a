"""Training a department's model, with cross-validation against the active model."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from phaselib.evaluation.report import CaseScore, ValidationResult
from phaselib.evaluation.scoring import make_report, score_case
from phaselib.progress import Progress, scale_progress
from phaselib.training.cross_validation import (
    iter_held_out,
    list_held_out_cases,
    list_testable_cases,
    plan_folds,
    predict_case,
)
from phaselib.training.dataset import Dataset, LabeledCase
from phaselib.training.factory import create_trainer
from phaselib.training.trainer import Settings, Trainer
from phaselib.vision.manifest import SavedModel
from phaselib.vision.model import Model

_FOLD_COUNT = 5


def train_and_check(
    dataset: Dataset,
    settings: Settings,
    incumbent: SavedModel | None,
    incumbent_scores: Mapping[str, CaseScore],
    on_estimate: Callable[[float], None],
    progress: Progress,
) -> tuple[Model, ValidationResult]:
    """Cross-validate the recipe on whole cases, then fit it to all of them.

    `incumbent` is the active model. `incumbent_scores` are from its own validation, and cover cases
    that it has been trained on since.
    """
    folds = plan_folds(dataset, list_testable_cases(dataset), settings, _FOLD_COUNT)
    if settings.recipe.fine_tuned:  # each fold costs as much as the model itself
        folds = folds[:1]
    trainer = create_trainer(dataset, settings, progress)
    on_estimate(trainer.estimate_s(len(folds) + 1))
    predictions = [
        predict_case(model, case, dataset, trainer.get_features(model, case), progress=progress)
        for case, model in iter_held_out(trainer, folds)
    ]
    report = make_report(dataset.procedure, predictions)
    test_cases = [case for fold in folds for case in fold]
    scores = (
        list(_score_incumbent(incumbent, incumbent_scores, trainer, test_cases))
        if incumbent
        else []
    )
    return trainer.fit(), ValidationResult(
        report, incumbent.manifest.name if incumbent else None, scores
    )


def _score_incumbent(
    incumbent: SavedModel,
    stored_scores: Mapping[str, CaseScore],
    trainer: Trainer,
    cases: Sequence[LabeledCase],
) -> Iterator[CaseScore]:
    model = Model.load(incumbent, trainer.progress)

    def report_progress(_: str, fraction: float) -> None:
        trainer.progress("Scoring the model in use", fraction)

    for index, case in enumerate(cases):
        if list_held_out_cases(model.manifest, [case]):
            case_progress = scale_progress(
                report_progress, index / len(cases), (index + 1) / len(cases)
            )
            features = trainer.get_features(model, case)
            yield score_case(
                predict_case(model, case, trainer.dataset, features, progress=case_progress)
            )
        elif case.name in stored_scores and stored_scores[case.name].truth == case.timeline:
            yield stored_scores[case.name]
