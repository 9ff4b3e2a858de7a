"""Fitting a speech model. Run as a program, it regenerates the bundled ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.svm import LinearSVC

from phaselib.procedures import load_bundled_procedure
from phaselib.progress import ignore_progress
from phaselib.speech.features import compute_features
from phaselib.speech.model import SpeechModel, get_bundled_directory
from phaselib.speech.sentences import Example, generate_examples

_FOLD_COUNT = 5
_C = 0.3


def fit(vectors: Any, examples: Sequence[Example], **metadata: Any) -> SpeechModel:
    """Return a linear SVM, temperature-calibrated on folds that hold out whole sources."""
    labels, sources = (
        [example.label for example in examples],
        [example.source for example in examples],
    )
    splitter = StratifiedGroupKFold(_FOLD_COUNT, shuffle=True, random_state=0)
    splits = list(splitter.split(vectors, labels, sources))
    svm = LinearSVC(C=_C, random_state=0)
    calibrated = CalibratedClassifierCV(svm, method="temperature", cv=splits, ensemble=False)
    [classifier] = calibrated.fit(vectors, labels).calibrated_classifiers_
    weights = np.column_stack([classifier.estimator.coef_, classifier.estimator.intercept_])
    scaled = (classifier.calibrators[0].beta_ * weights).astype(np.float16)
    return SpeechModel(
        tuple(classifier.classes.tolist()), scaled, {"sentences": len(examples)} | metadata
    )


if __name__ == "__main__":
    for procedure_id in ("cholecystectomy", "cataract"):
        bundled_examples = generate_examples(load_bundled_procedure(procedure_id))
        fit(
            compute_features([example.text for example in bundled_examples], ignore_progress),
            bundled_examples,
        ).save(get_bundled_directory(procedure_id))
