"""From a recording's audio to step predictions. Models load only if there is speech."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.media.audio import AudioSource
from phaselib.media.recording import Recording
from phaselib.procedures import Procedure
from phaselib.progress import Progress
from phaselib.speech.isolation import CRASH_MESSAGE, transcribe_spans
from phaselib.speech.model import load_active_model
from phaselib.speech.predictions import SpeechPredictions
from phaselib.speech.utterance import LANGUAGES, Transcript, Utterance
from phaselib.speech.vad import SpeechActivity
from phaselib.system import subprocesses


@dataclass(frozen=True)
class TranscriptionOptions:
    language: str | None = None
    """A code such as `es`. None to detect the language."""
    transcriber: str | None = None
    """A faster-whisper name or directory, in place of `PHASELIB_TRANSCRIBER` or the default."""
    microphone: Path | None = None
    """An audio file to use in place of the recording's audio."""
    offset_s: float = 0
    """The time in the recording at which `microphone` starts."""

    def __post_init__(self) -> None:
        if not isfinite(self.offset_s) or (self.offset_s and not self.microphone):
            raise PhaselibError("An offset is a number of seconds, and needs a microphone file.")

    def get_audio(self, recording: Recording, name: str | None = None) -> AudioSource | None:
        if self.microphone:
            display_name = name or self.microphone.name
            return AudioSource.from_microphone(
                self.microphone, display_name, self.offset_s, recording.duration_s
            )
        return AudioSource.from_recording(recording) if recording.has_audio else None


def transcribe_audio(
    audio: AudioSource, activity: SpeechActivity, options: TranscriptionOptions, progress: Progress
) -> Transcript:
    if not activity.spans:
        return Transcript((), None, activity.warnings)
    progress("Loading the transcriber", 0)
    arguments = (audio, activity.spans, options.transcriber, options.language)
    utterances, language = subprocesses.call_in_subprocess(
        transcribe_spans, *arguments, progress=progress, crash_message=CRASH_MESSAGE
    )
    language_warning = (
        f'The speech is in the language "{language}", but the bundled speech models have learned '
        f"only {' and '.join(LANGUAGES.values())}."
    )
    language_warnings = [language_warning] if utterances and language not in LANGUAGES else []
    return Transcript(utterances, language, (*activity.warnings, *language_warnings))


def classify_utterances(
    utterances: Sequence[Utterance],
    procedure: Procedure,
    library_directory: Path,
    progress: Progress,
) -> SpeechPredictions:
    from phaselib.speech.spelling import correct_spelling  # scikit-learn imports slowly

    model = load_active_model(procedure, library_directory)
    progress("Reading the transcript", 0)
    texts = correct_spelling([utterance.text for utterance in utterances], procedure)
    return SpeechPredictions(
        procedure, utterances, model.classes, model.predict_proba(texts, progress)
    )
