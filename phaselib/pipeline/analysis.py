"""The stages that turn a recording into a timeline, in order, for the API, jobs and the cluster.

`analyze` runs them all in one process. The library runs `analyze_video` in one job, and
`start_transcription` and `analyze_speech` in the next.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal, get_args

from phaselib.decoding.prior import Prior
from phaselib.errors import PhaselibError
from phaselib.media.audio import AudioSource
from phaselib.media.recording import Recording, probe_recording
from phaselib.pipeline.fusion import FusionResult, fuse, fuse_equally
from phaselib.pipeline.speech import TranscriptionOptions, classify_utterances, transcribe_audio
from phaselib.pipeline.video import (
    Analysis,
    VideoAnalysis,
    analyze_video,
    select_model,
)
from phaselib.procedures import Procedure
from phaselib.progress import Progress, ignore_progress
from phaselib.speech.hmm import check_hmmlearn
from phaselib.speech.predictions import SpeechPredictions
from phaselib.speech.utterance import Transcript, Utterance, describe_speech_failure
from phaselib.speech.vad import start_vad_process
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import Evidence, Timeline
from phaselib.vision.devices import run_with_cpu_fallback
from phaselib.vision.registry import ModelRegistry

Signals = Literal["video", "speech", "both", "paper"]

_NO_TRANSCRIPT = Transcript((), None, ())


def analyze(
    path: str | PathLike[str],
    procedure: str | None = None,
    model: str | PathLike[str] | None = None,
    *,
    signals: Signals = "both",
    dense: bool = False,
    anyway: bool = False,
    language: str | None = None,
    transcriber: str | None = None,
    microphone: str | PathLike[str] | None = None,
    offset_s: float = 0,
    library: str | PathLike[str] | None = None,
    progress: Progress = ignore_progress,
) -> Analysis:
    """Return the timeline of the recording at `path`. Nothing is stored.

    Args:
        path: The recording.
        procedure: A procedure id. None to recognize the procedure.
        model: A model's directory or name, or a recipe id. None for the active model.
        signals: The sources of evidence. `paper` is both, with equal weights.
        dense: Whether to sample a frame every second.
        anyway: Whether to analyze a recording that does not look like the procedure.
        language: The code of the spoken language, such as `es`. None to detect it.
        transcriber: A faster-whisper name or directory.
        microphone: An audio file to use in place of the recording's audio.
        offset_s: The time in the recording at which `microphone` starts.
        library: The directory of the library whose models and procedures are used. The default is
            `PHASELIB_LIBRARY`, or else the default library.
        progress: Called with the name of a stage and the fraction of it that is done.

    Raises:
        Refusal: The recording is blank, mostly unreadable, or unlike the procedure.
        PhaselibError: A file or an argument is invalid.
    """
    if signals not in get_args(Signals):
        raise PhaselibError(f"The signals must be one of {', '.join(get_args(Signals))}.")
    if signals == "speech":
        check_hmmlearn()
    microphone_path = Path(microphone) if microphone else None
    options = TranscriptionOptions(language, transcriber, microphone_path, offset_s)
    library_directory = resolve_library_directory(library)
    registry = ModelRegistry(library_directory)
    if signals == "speech" and procedure:
        speech_procedure, candidates = registry.procedures.load(procedure), []
    else:
        speech_procedure = None
        candidates = registry.list_candidates(procedure, Path(model) if model else None)
    progress("Reading the recording", 0)
    recording = probe_recording(Path(path))
    audio = None if signals == "video" else options.get_audio(recording)
    with start_transcription(audio, options, progress) as transcribe:
        if signals == "speech":
            speech_procedure = speech_procedure or run_with_cpu_fallback(
                lambda: select_model(recording, candidates, progress, anyway).procedure
            )
            analysis = _analyze_speech_alone(
                recording, speech_procedure, transcribe(), library_directory, progress
            )
        else:
            video = analyze_video(
                recording, *candidates, dense=dense, anyway=anyway, progress=progress
            )
            analysis = _add_speech(
                video, transcribe, signals == "paper", library_directory, progress
            )
    recording.check_unchanged()
    return analysis


@contextmanager
def start_transcription(
    audio: AudioSource | None, options: TranscriptionOptions, progress: Progress, start_s: float = 0
) -> Iterator[Callable[[], Transcript]]:
    """Start to detect speech in `audio`, and yield a function to transcribe from `start_s`."""
    if audio is None:
        yield lambda: _NO_TRANSCRIPT
        return
    with start_vad_process(audio) as wait_for_activity:

        def transcribe() -> Transcript:
            activity = wait_for_activity(progress)
            spans = tuple(span for span in activity.spans if span.end_s > start_s)
            return transcribe_audio(audio, replace(activity, spans=spans), options, progress)

        yield transcribe


@dataclass(frozen=True)
class VideoDraft:
    """The parts of a video analysis that fusion needs."""

    prior: Prior
    evidence: Evidence
    timeline: Timeline
    start_s: float = 0


def analyze_speech(
    utterances: Sequence[Utterance],
    procedure: Procedure,
    video: VideoDraft | None,
    library_directory: Path,
    progress: Progress,
) -> tuple[SpeechPredictions, FusionResult | None]:
    """Classify `utterances`, and fuse them with `video` if there is one."""
    predictions = classify_utterances(utterances, procedure, library_directory, progress)
    if video is None:
        return predictions, None
    return predictions, fuse(
        video.prior, video.evidence, video.timeline, predictions, video.start_s
    )


def _analyze_speech_alone(
    recording: Recording,
    procedure: Procedure,
    transcript: Transcript,
    library_directory: Path,
    progress: Progress,
) -> Analysis:
    predictions, _ = analyze_speech(
        transcript.utterances, procedure, None, library_directory, progress
    )
    timeline = predictions.decode_timeline(recording.duration_s)
    if not (timeline and (evidence := predictions.to_evidence())):
        message = " ".join([f"Nobody speaks of a step in {recording.name}.", *transcript.warnings])
        raise PhaselibError(f"{message} Analyse its video instead.")
    return Analysis(
        timeline,
        f"{procedure.id}-speech",
        {"speech": evidence},
        (*recording.warnings, *transcript.warnings),
        transcript=predictions.label_utterances(),
    )


def _add_speech(
    video: VideoAnalysis,
    transcribe: Callable[[], Transcript],
    has_equal_weights: bool,
    library_directory: Path,
    progress: Progress,
) -> VideoAnalysis:
    """Return `video` fused with speech. If a speech stage fails, only add a warning."""
    draft = VideoDraft(video.manifest.prior, video.evidence["video"], video.timeline)
    try:
        transcript = transcribe()
        warnings = (*video.warnings, *transcript.warnings)
        video = replace(video, warnings=warnings, transcript=transcript.utterances)
        if not transcript.utterances:
            return video
        predictions, fused = analyze_speech(
            transcript.utterances,
            video.procedure,
            None if has_equal_weights else draft,
            library_directory,
            progress,
        )
    except PhaselibError as error:
        return replace(video, warnings=(*video.warnings, describe_speech_failure(error)))
    evidence = predictions.to_evidence()
    return replace(
        video,
        timeline=fused.timeline if fused else fuse_equally(video.decoding, predictions),
        evidence={**video.evidence, "speech": evidence} if evidence else video.evidence,
        transcript=predictions.label_utterances(),
    )
