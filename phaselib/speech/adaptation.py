"""A department's own speech model, from the transcripts of its confirmed cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.svm import LinearSVC

from phaselib.errors import PhaselibError
from phaselib.procedures import Procedure
from phaselib.progress import Progress
from phaselib.speech.features import compute_features
from phaselib.speech.model import MIN_CASE_COUNT, OTHER, SpeechModel
from phaselib.speech.sentences import Example, generate_examples
from phaselib.speech.spelling import correct_spelling
from phaselib.speech.training import fit
from phaselib.speech.utterance import Utterance
from phaselib.timeline import IDLE, Timeline

_FOLD_COUNT = 3


def adapt(
    procedure: Procedure,
    cases: Mapping[str, tuple[Timeline, Sequence[Utterance]]],
    progress: Progress,
) -> SpeechModel:
    """Return a model of the bundled sentences and `cases`, with its cross-validated scores."""
    if len(cases) < MIN_CASE_COUNT:
        raise PhaselibError(f"A speech model needs {MIN_CASE_COUNT} confirmed cases with speech.")
    bundled_examples, custom_examples = generate_examples(procedure), list[Example]()
    for name, (timeline, utterances) in cases.items():
        steps = timeline.remove_idle().get_steps_at(
            [(utterance.start_s + utterance.end_s) / 2 for utterance in utterances]
        )
        texts = correct_spelling([utterance.text for utterance in utterances], procedure)
        custom_examples += [
            Example(text, str(step), name) for text, step in zip(texts, steps, strict=True)
        ]
    progress("Reading the transcripts", 0)
    bundled_features, custom_features = (
        compute_features([example.text for example in examples], progress)
        for examples in (bundled_examples, custom_examples)
    )
    base_model = fit(bundled_features, bundled_examples)
    base_predictions = _predict_classes(base_model, custom_features)

    def fit_rows(rows: Sequence[int]) -> SpeechModel:
        examples = _label_utterances(
            custom_features[rows], [custom_examples[row] for row in rows], base_predictions[rows]
        )
        return fit(
            sparse.vstack([bundled_features, custom_features[rows]], "csr"),
            [*bundled_examples, *examples],
        )

    folds, held_out_predictions = (
        np.array([list(cases).index(example.source) % _FOLD_COUNT for example in custom_examples]),
        base_predictions.copy(),
    )
    for fold in range(_FOLD_COUNT):
        progress("Training and checking", fold / (_FOLD_COUNT + 1))
        held_out_predictions[folds == fold] = _predict_classes(
            fit_rows(np.flatnonzero(folds != fold).tolist()), custom_features[folds == fold]
        )
    truth = np.array([example.label for example in custom_examples])
    counts = {
        name: {
            "right": int((predicted == truth).sum()),
            "wrong": int(((predicted != truth) & (predicted != OTHER)).sum()),
        }
        for name, predicted in (("own", held_out_predictions), ("plain", base_predictions))
    }
    metadata = {"cases": len(cases), "utterances": len(custom_examples)} | counts
    return replace(fit_rows(list(range(len(custom_examples)))), metadata=metadata)


def _predict_classes(model: SpeechModel, vectors: Any) -> NDArray[np.object_]:
    return np.array(
        [
            model.classes[class_index]
            for class_index in model.predict_proba_from_features(vectors).argmax(axis=1)
        ],
        object,
    )


def _label_utterances(
    vectors: Any, custom_examples: Sequence[Example], base_predictions: NDArray[np.object_]
) -> list[Example]:
    """Return `custom_examples`, with off-topic utterances relabeled as `OTHER`.

    Most speech during a step is not about it. An utterance keeps its step if the base model
    predicts it, or if similar utterances occur in that step in the other cases.
    """
    steps, sources = (
        np.array([example.label for example in custom_examples]),
        np.array([example.source for example in custom_examples]),
    )
    is_on_topic = steps == base_predictions
    for source in np.unique(sources):
        is_other_case = sources != source
        for step in {*steps[~is_other_case]} & {*steps[is_other_case]} - {IDLE}:
            if (steps[is_other_case] != step).any():
                svm = LinearSVC(C=0.3, random_state=0).fit(
                    vectors[is_other_case], steps[is_other_case] == step
                )
                rows = ~is_other_case & (steps == step)
                is_on_topic[rows] |= svm.predict(vectors[rows])
    return [
        example if keeps_label else replace(example, label=OTHER)
        for example, keeps_label in zip(custom_examples, is_on_topic, strict=True)
    ]
