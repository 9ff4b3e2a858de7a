"""Analysis of a case's recording. This module returns values, and never accesses the database."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from phaselib.library import Case
from phaselib.library.cases.stills import find_spans_without_still
from phaselib.library.records import (
    Axis,
    Draft,
    RecordingFile,
    RecordingProperties,
    Rejection,
    Stills,
)
from phaselib.media.frames import read_frames
from phaselib.media.image import encode_jpeg, is_blank
from phaselib.media.recording import Recording
from phaselib.media.redaction import PrivacyScan, Redaction
from phaselib.media.sanitized_mp4 import SanitizedMp4
from phaselib.pipeline.scan import scan_recording, summarize_scan
from phaselib.pipeline.validation import Refusal
from phaselib.pipeline.video import analyze_video, list_draft_warnings
from phaselib.progress import Progress
from phaselib.timeline import Span, Timeline
from phaselib.vision.registry import MissingModelError, ModelRegistry

_MAX_STILL_SIDE_PX = 512


@dataclass(frozen=True)
class CaseInput:
    """The fields of a case that an analysis needs. A cluster receives no other case data."""

    parts: tuple[RecordingFile, ...]
    procedure: str | None
    trim: Span | None
    redaction: Redaction

    @classmethod
    def from_case(cls, case: Case) -> Self:
        return cls(case.parts, case.procedure, case.trim, case.redaction)


def get_recording_properties(recording: Recording) -> RecordingProperties:
    lengths_s = tuple(part.duration_s for _, part in recording.parts)
    is_servable = recording.is_plain_mp4 and SanitizedMp4.open(recording.path) is not None
    axis: Axis = "x" if recording.orientation.swaps_axes else "y"
    flipped_axis = axis if recording.orientation.mirrored else None
    return RecordingProperties(
        lengths_s, is_servable, recording.has_audio, recording.warnings, flipped_axis
    )


def analyze_case(
    case: CaseInput,
    recording: Recording,
    registry: ModelRegistry,
    anyway: bool,
    features_directory: Path | None,
    progress: Progress,
) -> Draft | Rejection:
    """Return a draft for `case`, or the reason for rejecting it.

    If `features_directory` is given, the frame features are cached there.
    """
    recording = recording.apply_trim(case.trim)
    try:
        candidates = registry.list_candidates(case.procedure)
        analysis = analyze_video(
            recording, *candidates, anyway=anyway, features=features_directory, progress=progress
        )
    except (Refusal, MissingModelError) as error:
        return Rejection(str(error), isinstance(error, Refusal) and error.final)
    model_warnings = list_draft_warnings(analysis)
    case_warnings = tuple(warning for warning in analysis.warnings if warning not in model_warnings)
    stills = extract_missing_stills(case.redaction, recording, analysis.timeline, ())
    scan = summarize_scan(recording, analysis.predictions, analysis.text_regions)
    return Draft(
        analysis.timeline,
        analysis.model,
        analysis.evidence,
        case_warnings,
        model_warnings,
        stills,
        scan,
    )


def scan_case(
    procedure: str | None, recording: Recording, registry: ModelRegistry, progress: Progress
) -> PrivacyScan:
    """Scan all of `recording`, with any active model if `procedure` has none."""
    has_model = procedure in registry.get_active_directories()
    candidates = registry.list_candidates(procedure if has_model else None)
    return scan_recording(recording, candidates, progress)


def extract_missing_stills(
    redaction: Redaction,
    recording: Recording,
    timeline: Timeline | None,
    existing_times_s: Collection[float],
) -> Stills:
    """Return a still for each step that has none at `existing_times_s`.

    If `timeline` is None and no still exists, return one from the middle of `recording`.
    """
    if timeline:
        spans = find_spans_without_still(timeline, redaction, existing_times_s)
    else:
        spans = (
            []
            if existing_times_s
            else [Span(0.3 * recording.duration_s, 0.6 * recording.duration_s)]
        )
    return dict(_extract_stills(recording, spans, redaction))


def _extract_stills(
    recording: Recording, spans: Sequence[Span], redaction: Redaction
) -> Iterator[tuple[float, bytes]]:
    """Yield a time and a JPEG for each of `spans`, preferring keyframes, which decode fastest."""
    times_s = []
    for span in spans:
        middle_s, keyframe_times_s = (span.start_s + span.end_s) / 2, recording.key_times_s
        keyframe_s = keyframe_times_s[abs(keyframe_times_s - middle_s).argmin()]
        times_s.append(keyframe_s if abs(keyframe_s - middle_s) < span.duration_s / 4 else middle_s)
    requested_s_by_frame_s = dict(
        zip(recording.snap_to_frame_times(times_s).tolist(), times_s, strict=True)
    )
    for frame in read_frames(recording, times_s, _MAX_STILL_SIDE_PX):
        if not (is_blank(frame.pixels) or redaction.is_blanked(frame.time_s)):
            yield float(requested_s_by_frame_s[frame.time_s]), encode_jpeg(frame.pixels)
