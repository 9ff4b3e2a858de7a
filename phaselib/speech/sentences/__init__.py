"""The training sentences of the speech models. A language model wrote them all."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from phaselib.procedures import Procedure
from phaselib.speech.model import OTHER

_SPANISH = re.compile(
    "[áéíóúñ¿]|\\b(el|la|los|las|de|un|una|con|para|que|otro|por|y|bueno|pues|ahora)\\b", re.I
)
_VARIANT_COUNT, _MENTION_COUNT, _DEFERRED_FRACTION = 12, 6, 0.1
_CONFUSABLE_LETTERS = ("aeiouy", "bpv", "dt", "ckg", "sz", "mn", "lr")


@dataclass(frozen=True)
class Example:
    text: str
    label: str
    source: str
    """The sentence or case that it comes from. Splits keep one source on one side."""


def generate_examples(procedure: Procedure) -> list[Example]:
    """Return each sentence with and without transcription errors, and off-topic mentions.

    A procedure without a sentence file uses its steps' names and definitions.
    """
    procedure_sections, common_sections, rng = (
        _read_sections(procedure.id),
        _read_sections("any"),
        random.Random(0),
    )
    examples = list(
        _generate_variants(
            [*common_sections["off topic"], *procedure_sections["off topic"]], OTHER, rng
        )
    )
    for step in procedure.steps:
        lines = procedure_sections[step.id] or [
            f"* {step.name.lower()}",
            step.name,
            step.definition,
            *step.aliases,
        ]
        sentences = list(
            _generate_variants([line for line in lines if line and line[0] != "*"], step.id, rng)
        )
        examples += sentences
        # The first list of names is in English, and the second in Spanish.
        for is_spanish, line in enumerate(line for line in lines if line.startswith("*")):
            templates = [
                name for name in common_sections["another step"] if _is_spanish(name) == is_spanish
            ]
            for name in map(str.strip, line[1:].split("|")):
                current_templates = (
                    name for name in common_sections["this step"] if _is_spanish(name) == is_spanish
                )
                examples += [
                    Example(template.format(name), step.id, name) for template in current_templates
                ]
                examples += [
                    Example(template.format(name), OTHER, template)
                    for template in rng.sample(templates, _MENTION_COUNT)
                ]
        for example in (sentence for sentence in sentences if rng.random() < _DEFERRED_FRACTION):
            deferred_text = _apply_template(example.text, common_sections["another time"], rng)
            examples.append(Example(deferred_text, OTHER, example.source))
    # Words that can frame any sentence must not count for any class.
    framed = (
        _apply_template(example.text, common_sections["around a sentence"], rng)
        for example in examples
    )
    misspelled_texts = ("".join(_simulate_misspellings(name, rng)) for name in framed)
    return examples + [
        replace(example, text=text)
        for example, text in zip(examples, misspelled_texts, strict=True)
    ]


def list_sentences(procedure: Procedure, transcript: Sequence[str]) -> list[str]:
    """Return the source lines and the steps' labels that are in the language of `transcript`."""
    in_spanish = 2 * sum(map(_is_spanish, transcript)) > len(transcript)
    sections = (*_read_sections(procedure.id).values(), *_read_sections("any").values())
    lines = [line for section in sections for line in section]
    lines += [
        text for step in procedure.steps for text in (step.name, step.definition, *step.aliases)
    ]
    return [line for line in lines if _is_spanish(line) == in_spanish]


def _generate_variants(lines: list[str], label: str, rng: random.Random) -> Iterator[Example]:
    def choose_option(options: re.Match[str]) -> str:
        return rng.choice(options[1].split("|"))

    for line in lines:
        variants = (re.sub("<(.*?)>", choose_option, line) for _ in range(_VARIANT_COUNT))
        for text in dict.fromkeys(re.sub(r" +(?=[.? ])", "", name) for name in variants):
            yield Example(text, label, line)


def _apply_template(text: str, templates: list[str], rng: random.Random) -> str:
    template = rng.choice(
        [template for template in templates if _is_spanish(template) == _is_spanish(text)]
    )
    return template.format(text if template[0] == "{" else text[0].lower() + text[1:]).replace(
        ". ", " "
    )


def _is_spanish(text: str) -> bool:
    return bool(_SPANISH.search(text))


def _simulate_misspellings(text: str, rng: random.Random) -> Iterator[str]:
    """Yield `text` with long words split and misspelled, as a transcriber does to rare words."""
    for token in re.split(r"(\w{7,})", text):
        is_rare = len(token) >= 7 and token.isalpha() and rng.random() < 0.6
        for letter in token:
            confusable_letters = next(
                (group for group in _CONFUSABLE_LETTERS if letter in group), letter
            )
            yield rng.choice(confusable_letters) if is_rare and rng.random() < 0.2 else letter
            yield " " * (is_rare and rng.random() < 0.06)


def _read_sections(name: str) -> dict[str, list[str]]:
    file, sections, heading = Path(__file__).with_name(f"{name}.txt"), defaultdict(list), ""
    for line in file.read_text("utf-8").splitlines() if file.exists() else ():
        if line.startswith("["):
            heading = line.strip("[]")
        elif line and not line.startswith("#"):
            sections[heading].append(line)
    return sections
