"""The bundled speech models on real operative notes, sentence by sentence.

`note_labels.csv` has each sentence's offsets and the steps that it describes, the main one first.
They were model-labelled before any prediction was seen.
"""

import csv
import json
import re
from itertools import groupby
from pathlib import Path

from sklearn.metrics import f1_score

from benchmarks.support.harness import Options, parse_options
from phaselib.pipeline.speech import classify_utterances
from phaselib.procedures import load_bundled_procedure
from phaselib.progress import ignore_progress
from phaselib.speech.model import OTHER
from phaselib.speech.sentences import generate_examples
from phaselib.speech.utterance import Utterance
from phaselib.system.paths import resolve_library_directory


def main(options: Options) -> None:
    with Path(__file__).with_name("note_labels.csv").open() as file:
        labels = list(csv.DictReader(file))
    for procedure in map(load_bundled_procedure, ("cholecystectomy", "cataract")):
        lines = (options.data / "operative-notes" / f"{procedure.id}.jsonl").read_text("utf-8")
        notes = [json.loads(line)["text"] for line in lines.splitlines()]
        rows = [label for label in labels if label["procedure"] == procedure.id]
        texts = [notes[int(row["note"])][int(row["start"]) : int(row["end"])] for row in rows]
        alone: list[str] = []
        together: list[str] = []
        for _, note in groupby(zip(rows, texts, strict=True), lambda pair: pair[0]["note"]):
            speech_predictions = classify_utterances(
                [Utterance(0, 1, text) for _, text in note],
                procedure,
                resolve_library_directory(),
                ignore_progress,
            )
            alone += [
                speech_predictions.classes[class_index]
                for class_index in speech_predictions.probabilities.argmax(axis=1)
            ]
            together += [
                utterance.step or OTHER for utterance in speech_predictions.label_utterances()
            ]
        named = [row["steps"].split() or [OTHER] for row in rows]
        strict = [pair[0] for pair in named]
        steps = [step_id for step_id in procedure.step_ids if step_id in strict]
        learned = {_split_words(example.text) for example in generate_examples(procedure)}
        print(
            f"{procedure.id}: {len(rows)} sentences, "
            f"{sum(len(pair) > 1 for pair in named)} of several "
            f"steps, {sum(_split_words(text) in learned for text in texts)} also in the "
            "training set"
        )
        for model, predicted in (("SVM", alone), ("SVM and HMM", together)):
            any_of = [
                name if name in predicted_step else predicted_step[0]
                for name, predicted_step in zip(predicted, named, strict=True)
            ]
            for name, truth in (("main step", strict), ("any of its steps", any_of)):
                scores = f1_score(truth, predicted, labels=steps, average=None)
                by_step = " ".join(f"{score:.2f}" for score in scores)
                print(f"  {model:12} {name:17} macro-F1 {scores.mean():.3f}   {by_step}")


def _split_words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.lower()))


if __name__ == "__main__":
    main(parse_options(__doc__))
