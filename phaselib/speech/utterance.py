"""Utterances and transcripts."""

from dataclasses import dataclass

from phaselib.serialization import stored_keys
from phaselib.timeline import Span

LANGUAGES = {"en": "English", "es": "Spanish"}
"""The languages that the bundled models were trained on."""


@stored_keys("text step id")
@dataclass(frozen=True)
class Utterance(Span):
    text: str
    step: str | None = None
    """The step that it describes as in progress, if any."""
    id: int = 0
    """Its row id in a library."""


@dataclass(frozen=True)
class Transcript:
    utterances: tuple[Utterance, ...]
    language: str | None
    warnings: tuple[str, ...]


def describe_speech_failure(error: object) -> str:
    return f"Speech was not used, so the steps are from the video alone. {error}"
