"""Voice activity detection."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from phaselib.media.audio import SAMPLE_RATE, AudioSource, Samples
from phaselib.progress import Progress
from phaselib.speech.isolation import block_torch
from phaselib.system import subprocesses
from phaselib.timeline import Span, find_runs

_BLOCK_S = 60
_MAX_SPEECH_DURATION_S, _MIN_SILENCE_S, _SPEECH_PAD_S = 14, 0.5, 0.2

# The gate measures bands of 250 Hz every 32 ms. Speech raises several of them above their noise
# floor at once, which hum, hiss and a monitor's beep do not.
_WINDOW_SIZE, _BAND_COUNT, _BINS_PER_BAND = 512, 14, 8
_MIN_POWER_RATIO, _MIN_ACTIVE_BANDS, _MIN_VOICED_FRAMES_PER_S, _MIN_NOISE_FLOOR = 4.0, 4, 5, 1e-5


@dataclass(frozen=True)
class SpeechActivity:
    spans: tuple[Span, ...]
    warnings: tuple[str, ...]


def start_vad_process(
    audio: AudioSource,
) -> AbstractContextManager[Callable[[Progress], SpeechActivity]]:
    """Detect speech in a child process. The context yields a function that waits for it."""
    crash_message = f"The sound of {audio.name} could not be read."
    return subprocesses.start_call(_detect_without_torch, audio, crash_message=crash_message)


def _detect_without_torch(audio: AudioSource, _: Progress) -> SpeechActivity:
    block_torch()
    return detect_speech(audio)


def detect_speech(audio: AudioSource) -> SpeechActivity:
    spans: list[Span] = []
    warnings: list[str] = []
    for index, block in enumerate(audio.iter_blocks(_BLOCK_S, warnings)):
        for start_s, end_s in _detect_speech(block):
            span = Span(index * _BLOCK_S + start_s, index * _BLOCK_S + end_s)
            is_continuation = (
                spans
                and start_s < _MIN_SILENCE_S
                and span.start_s - spans[-1].end_s < _MIN_SILENCE_S
            )
            spans.append(
                Span(spans.pop().start_s, span.end_s)
                if is_continuation and _is_short(spans[-1])
                else span
            )
    return SpeechActivity(tuple(spans), tuple(warnings))


def _is_short(span: Span) -> bool:
    """Return whether two such spans together fit Whisper's window of 30 s."""
    return span.duration_s <= _MAX_SPEECH_DURATION_S + 2 * _SPEECH_PAD_S


def _detect_speech(block: Samples) -> Iterator[tuple[float, float]]:
    is_active = _mark_active_seconds(block)
    for first, stop in (run for run in find_runs(is_active) if is_active[run[0]]):
        # Importing it takes longer than the gate does for a whole recording.
        from faster_whisper.vad import VadOptions, get_speech_timestamps

        options = VadOptions(
            min_speech_duration_ms=250,
            max_speech_duration_s=_MAX_SPEECH_DURATION_S,
            min_silence_duration_ms=round(1000 * _MIN_SILENCE_S),
            speech_pad_ms=round(1000 * _SPEECH_PAD_S),
        )
        for timestamp in get_speech_timestamps(
            block[first * SAMPLE_RATE : stop * SAMPLE_RATE], options
        ):
            yield first + timestamp["start"] / SAMPLE_RATE, first + timestamp["end"] / SAMPLE_RATE


def _mark_active_seconds(block: Samples) -> np.typing.NDArray[np.bool_]:
    """Return which seconds could contain speech, dilated by one second on each side."""
    seconds = -(-len(block) // SAMPLE_RATE)
    if not (count := len(block) // _WINDOW_SIZE):
        return np.zeros(seconds, bool)
    frames = block[: count * _WINDOW_SIZE].reshape(count, _WINDOW_SIZE) * np.hanning(
        _WINDOW_SIZE
    ).astype("f4")
    power = abs(np.fft.rfft(frames)[:, 4 : 4 + _BAND_COUNT * _BINS_PER_BAND]) ** 2
    bands = power.reshape(count, _BAND_COUNT, _BINS_PER_BAND).mean(axis=2)
    floor = np.maximum(np.quantile(bands, 0.3, axis=0), _MIN_NOISE_FLOOR)
    is_voiced = (bands > _MIN_POWER_RATIO * floor).sum(axis=1) >= _MIN_ACTIVE_BANDS
    counts = np.bincount(np.arange(count) * _WINDOW_SIZE // SAMPLE_RATE, is_voiced, seconds)
    return np.convolve(counts >= _MIN_VOICED_FRAMES_PER_S, np.ones(3))[1:-1] > 0
