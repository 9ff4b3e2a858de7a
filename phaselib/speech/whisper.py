"""Locating a faster-whisper model: in a directory, on the hub, or converted from OpenAI's."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from faster_whisper import WhisperModel, download_model

from phaselib.errors import PhaselibError
from phaselib.network import model_hub
from phaselib.progress import Progress
from phaselib.speech.isolation import CRASH_MESSAGE, convert_whisper
from phaselib.system import subprocesses
from phaselib.system.paths import get_backbones_directory


def load_whisper(name: str | None, progress: Progress) -> WhisperModel:
    name = name or os.environ.get("PHASELIB_TRANSCRIBER") or model_hub.TRANSCRIBER.repository
    if (directory := Path(name).expanduser()).is_dir():
        return _load_model(directory)
    if name.startswith("openai/whisper-"):
        return _load_model(_convert_model(name, progress))
    with suppress(Exception):  # not in the hub's cache
        return _load_model(Path(download_model(name, local_files_only=True)))
    progress("Downloading the transcriber, once only", 0)
    model_hub.limit_timeouts()
    try:
        return _load_model(Path(download_model(name)))
    except Exception as error:  # the hub client raises the errors of several HTTP stacks
        raise PhaselibError(
            f'The transcriber "{name}" is no folder, and could not be downloaded.'
        ) from error


def _load_model(directory: Path) -> WhisperModel:
    """Load the model on the CPU, since CTranslate2 needs another CUDA release than torch's."""
    if not (directory / "tokenizer.json").is_file():  # faster-whisper would download one
        raise PhaselibError(f"{directory} is not a faster-whisper model: it has no tokenizer.json.")
    try:
        return WhisperModel(str(directory), "cpu", compute_type="int8", cpu_threads=_count_cores())
    except (RuntimeError, ValueError) as error:
        raise PhaselibError(f"{directory} is not a faster-whisper model: {error}") from error


def _count_cores() -> int:
    return min(os.process_cpu_count() or 1, 8)


def _convert_model(name: str, progress: Progress) -> Path:
    target = get_backbones_directory() / f"faster-{name.removeprefix('openai/')}"
    if not target.is_dir():
        source = model_hub.get_whisper(name).find(progress)
        progress("Preparing the transcriber, once only", 0)
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_directory = mkdtemp(".part", dir=target.parent)
        try:
            subprocesses.call_in_subprocess(
                convert_whisper,
                source,
                temporary_directory,
                progress=progress,
                crash_message=CRASH_MESSAGE,
            )
            with suppress(OSError):  # another process has converted it already
                os.rename(temporary_directory, target)
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)
    return target
