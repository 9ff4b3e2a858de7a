"""Transcription of the spans that contain speech."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel
from faster_whisper.transcribe import Segment

from phaselib.errors import PhaselibError
from phaselib.media.audio import SAMPLE_RATE, AudioSource, Samples
from phaselib.progress import Progress
from phaselib.speech.utterance import LANGUAGES, Utterance
from phaselib.timeline import Span

_WINDOW_S, _GAP_S = 24, 0.8
# Whisper's thresholds for hallucinated and repetitive output.
_MIN_LOG_PROBABILITY, _MAX_NO_SPEECH_PROBABILITY, _MAX_COMPRESSION_RATIO = -1.5, 0.6, 2.4
# Whisper mistakes accents for other languages, so one outside `LANGUAGES` needs this much.
_MIN_OTHER_LANGUAGE_PROBABILITY = 0.9


def transcribe(
    audio: AudioSource,
    spans: Sequence[Span],
    whisper: WhisperModel,
    language: str | None,
    progress: Progress,
) -> tuple[tuple[Utterance, ...], str]:
    """Return the utterances, each with the times of its span, and their language.

    No hot words are passed: Whisper would hallucinate them in noise, and they would count as
    evidence.
    """
    if language and language not in whisper.supported_languages:
        raise PhaselibError(f'The transcriber does not know the language "{language}".')
    language = language or _detect_language(audio, spans, whisper)
    pipeline, utterances = BatchedInferencePipeline(whisper), list[Utterance]()
    span_samples, gap = (
        _iter_span_samples(audio, spans),
        np.zeros(round(_GAP_S * SAMPLE_RATE), np.float32),
    )
    for window in _group_spans(spans):
        progress("Writing down the speech", window[0].start_s / spans[-1].end_s)
        parts = [np.concatenate([samples, gap]) for samples in islice(span_samples, len(window))]
        ends_s = np.cumsum([len(part) / SAMPLE_RATE for part in parts])
        segments, _ = pipeline.transcribe(
            np.concatenate(parts),
            language,
            clip_timestamps=[{"start": 0, "end": ends_s[-1]}],
            beam_size=1,
            without_timestamps=False,
            word_timestamps=True,
        )
        texts = [""] * len(window)
        for word in (
            word for segment in segments if not _is_hallucination(segment) for word in segment.words
        ):
            # Whisper times the start of a word after a pause too early, so its end assigns it.
            texts[np.searchsorted(ends_s[:-1], word.end - _GAP_S / 4)] += word.word
        utterances += [
            Utterance(round(span.start_s, 2), round(span.end_s, 2), text.strip())
            for span, text in zip(window, texts, strict=True)
            if any(map(str.isalpha, text))
        ]
    return tuple(utterances), language


def _group_spans(spans: Sequence[Span]) -> Iterator[list[Span]]:
    """Yield groups of `spans` that fit one window. Whisper takes as long for 3 s as for 30 s."""
    window: list[Span] = []
    for span in spans:
        if window and sum(member.duration_s + _GAP_S for member in (*window, span)) > _WINDOW_S:
            yield window
            window = []
        window.append(span)
    yield window


def _is_hallucination(segment: Segment) -> bool:
    min_log_probability = (
        -1 if segment.no_speech_prob > _MAX_NO_SPEECH_PROBABILITY else _MIN_LOG_PROBABILITY
    )
    return bool(
        segment.avg_logprob < min_log_probability
        or segment.compression_ratio > _MAX_COMPRESSION_RATIO
    )


def _detect_language(audio: AudioSource, spans: Sequence[Span], whisper: WhisperModel) -> str:
    """Return the language of the longest early spans. A word or two is ambiguous."""
    if whisper.supported_languages == ["en"]:
        return "en"
    longest = sorted(sorted(spans[:20], key=lambda span: -span.duration_s)[:8])
    language, probability, probabilities = whisper.detect_language(
        np.concatenate(list(_iter_span_samples(audio, longest)))
    )
    return str(
        language
        if probability >= _MIN_OTHER_LANGUAGE_PROBABILITY
        else max(LANGUAGES, key=dict(probabilities).__getitem__)
    )


def _iter_span_samples(audio: AudioSource, spans: Sequence[Span]) -> Iterator[Samples]:
    """Yield the samples of each of the sorted `spans`, buffering no more audio than one needs."""
    blocks, buffer, buffer_start = audio.iter_blocks(30), np.zeros(0, np.float32), 0
    for span in spans:
        start, stop = round(span.start_s * SAMPLE_RATE), round(span.end_s * SAMPLE_RATE)
        while buffer_start + len(buffer) < stop and (block := next(blocks, None)) is not None:
            dropped_count = min(max(start - buffer_start, 0), len(buffer))
            buffer, buffer_start = (
                np.concatenate([buffer[dropped_count:], block]),
                buffer_start + dropped_count,
            )
        yield buffer[start - buffer_start : stop - buffer_start]
