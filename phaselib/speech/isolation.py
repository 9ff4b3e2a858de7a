"""Calls that load CTranslate2. Each runs in a process that never computes with torch.

Both libraries bundle an OpenMP runtime, and on Windows the second one to start aborts the process.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from phaselib.media.audio import AudioSource
from phaselib.progress import Progress
from phaselib.speech.utterance import Utterance
from phaselib.timeline import Span

CRASH_MESSAGE = "The transcriber stopped unexpectedly. The computer may have run out of memory."
_COPIED_FILES = ["tokenizer.json", "preprocessor_config.json"]


def block_torch() -> None:
    """Make `import torch` fail. CTranslate2 imports it if it can, for its converters alone."""
    for module in ("torch", "transformers"):
        sys.modules[module] = None  # type: ignore[assignment]


def prepare_transcriber(name: str | None, progress: Progress) -> None:
    """Download and convert the transcriber `name`, if that has not been done."""
    block_torch()
    from phaselib.speech.whisper import load_whisper

    load_whisper(name, progress)


def transcribe_spans(
    audio: AudioSource,
    spans: Sequence[Span],
    name: str | None,
    language: str | None,
    progress: Progress,
) -> tuple[tuple[Utterance, ...], str]:
    block_torch()
    from phaselib.speech.transcription import transcribe
    from phaselib.speech.whisper import load_whisper

    return transcribe(audio, spans, load_whisper(name, progress), language, progress)


def convert_whisper(source_directory: Path, output_directory: str, _: Progress) -> None:
    """The converter needs both libraries, but runs no CTranslate2 kernel, so they may coexist."""
    os.environ["KMP_DUPLICATE_LIB_OK"] = "TRUE"
    from ctranslate2.converters import TransformersConverter
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    converter = TransformersConverter(str(source_directory), None, _COPIED_FILES)
    converter.convert(output_directory, None, "int8", True)
