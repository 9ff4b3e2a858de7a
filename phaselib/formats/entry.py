"""One case of an annotation file, with its times parsed and validated and its recording matched."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formats.labels import LabelRow, Labels
from phaselib.formats.options import IGNORE, AmbiguityError, ImportOptions, Remedy
from phaselib.formats.plausibility import check_plausibility
from phaselib.formats.recording_index import read_cached_header
from phaselib.formats.sheet_reader import Cell, normalize_text
from phaselib.formats.timeline_builder import TimelineBuilder, TimeUnitError
from phaselib.formats.times import TIME_UNITS, TimeUnit
from phaselib.procedures import Procedure, normalize_label
from phaselib.timeline import Timeline, format_duration

_TRIAL_FPS = 25


class MissingFrameRateError(AmbiguityError):
    def __init__(self, hint: str = "") -> None:
        reason = hint or "Neither its file nor a recording gives the frame rate."
        super().__init__(f"it counts frames. {reason}", Remedy("you know the rate", "fps", "N"))


@dataclass(frozen=True)
class AnnotatedCase:
    """A case with either a complete timeline or an error. A row of a log may have neither."""

    name: str
    source: Path
    timeline: Timeline | None = None
    error: PhaselibError | None = None
    recording: Path | None = None
    video_name: str | None = None
    """The name that the annotation file gives the recording, which may be added later."""
    metadata: CaseMetadata = field(default_factory=CaseMetadata)
    metadata_error: PhaselibError | None = None
    """An error that blocks an import, but not reading the timeline."""
    warnings: tuple[str, ...] = ()
    rows: tuple[LabelRow, ...] = field(default=(), compare=False)
    recording_conflict: str = ""
    """The message if two recordings match the case's name, so that neither is attached."""
    source_name: str | None = None
    """The external data set that the case belongs to, or None for the department's own."""
    is_draft: bool = False
    labeled_steps: frozenset[str] | None = None
    """The steps that the file mentions for the case. None if the file states `not_assessed`."""

    @property
    def is_log_only(self) -> bool:
        return not (self.timeline or self.error)

    def get_timeline(self) -> Timeline:
        """Return `timeline`, or raise `error` if there is none."""
        if self.timeline is None:
            raise self.error or PhaselibError(f"{self.name} has no timeline.")
        return self.timeline


def build_entry(
    labels: Labels,
    source: Path,
    recordings: list[Path],
    procedure: Procedure,
    options: ImportOptions,
) -> AnnotatedCase:
    """Return the case for `labels`, with any `PhaselibError` stored in its `error`.

    `recordings` holds the best matches for the case. One is attached only if it is the only one.
    """
    labels = _apply_corrections(labels, options)
    texts = {*labels.listed_labels, *(row.label.text for row in labels.rows)}
    steps = frozenset(filter(None, map(procedure.find_step_id, texts)))
    warnings, recording_conflict = list(labels.warnings), ""
    if len(recordings) > 1:
        recording_conflict = f"{recordings[0]} and {recordings[1]} claim the same case name."
        warnings.append(f"{recording_conflict} Neither was taken.")
    entry = AnnotatedCase(
        labels.name,
        source,
        recording=recordings[0] if len(recordings) == 1 else None,
        video_name=labels.videos[0] if len(labels.videos) == 1 else None,
        metadata=labels.metadata,
        metadata_error=labels.metadata_error,
        warnings=tuple(warnings),
        rows=tuple(labels.rows),
        recording_conflict=recording_conflict,
        source_name=labels.source_name,
        is_draft=labels.is_draft,
        labeled_steps=steps if labels.not_assessed is None else None,
    )
    ignored_labels = {
        normalize_label(text) for text, step in options.labels.items() if step == IGNORE
    }
    if ignored_labels:
        rows = [row for row in labels.rows if normalize_label(row.label.text) not in ignored_labels]
        labels = replace(labels, rows=rows)
    if labels.is_log_row and not (labels.rows or labels.error):
        return entry
    try:
        timeline, build_warnings = _build_timeline(labels, entry.recording, procedure, options)
    except PhaselibError as error:
        if isinstance(error, TimeUnitError):
            remedies = _list_unit_remedies(labels, entry.recording, procedure, options)
            error.remedies = (*remedies, *error.remedies)
        return replace(entry, error=error)
    return replace(
        entry, timeline=timeline, warnings=tuple(dict.fromkeys((*warnings, *build_warnings)))
    )


def _apply_corrections(labels: Labels, options: ImportOptions) -> Labels:
    if (corrected_rows := options.corrections.get(labels.name)) is None:
        return labels
    units = (cell.unit for row in labels.rows for cell in row.time_cells)
    unit, rows = next(units, options.time_unit), []
    has_durations = any(row.duration for row in labels.rows)
    for row_number, texts in enumerate(corrected_rows, 1):
        location = f"{labels.name}, corrected row {row_number}"
        label, start, end_or_duration = (
            Cell(normalize_text(text), location, unit=unit) for text in texts
        )
        if has_durations:
            end_or_duration = end_or_duration._replace(
                unit=next(r.duration.unit for r in labels.rows if r.duration)
            )
            rows.append(LabelRow(label, start if start.text else None, duration=end_or_duration))
        else:
            rows.append(LabelRow(label, start, end_or_duration if end_or_duration.text else None))
    rows = [row for row in rows if any(cell.text for cell in row.time_cells)]
    return replace(labels, rows=rows, error=None, warnings=["It was corrected in the preview."])


def _build_timeline(
    labels: Labels,
    recording: Path | None,
    procedure: Procedure,
    options: ImportOptions,
    trial_unit: TimeUnit | None = None,
) -> tuple[Timeline, list[str]]:
    """Return the validated timeline, and warnings about the assumptions made in reading it."""
    warnings = []

    def get_fps() -> float:
        if fps := options.fps or labels.fps:
            return fps
        if recording and labels.uses_recording_fps and (fps := read_cached_header(recording).fps):
            return fps
        if not labels.default_fps:
            raise MissingFrameRateError(labels.fps_hint)
        warnings.append(f"Its frames were counted at {labels.default_fps:g} a second.")
        return labels.default_fps

    builder = TimelineBuilder(labels, procedure, options, get_fps, trial_unit)
    timeline, recording_name_and_duration = builder.build(), None
    with suppress(PhaselibError, OSError):  # the import reports an unreadable recording later
        if recording and (duration_s := read_cached_header(recording).duration_s):
            recording_name_and_duration = recording.name, duration_s
    # The time unit is certain in an export, and in per-frame rows at a rate that the user gave.
    if labels.is_export:
        options = replace(options, allow_implausible=True)
    elif labels.has_row_per_frame and options.fps and not recording_name_and_duration:
        options = replace(options, is_excerpt=True)
    check_plausibility(
        timeline,
        labels.name,
        procedure,
        options,
        recording_name_and_duration,
        builder.is_time_of_day,
    )
    timeline = timeline.close_last_segment(
        recording_name_and_duration and recording_name_and_duration[1]
    )
    if timeline.segments[-1].cut_off:
        warnings.append("Its last step has no end, and is cut off until a recording comes.")
    return timeline, [*builder.warnings, *warnings]


def _list_unit_remedies(
    labels: Labels, recording: Path | None, procedure: Procedure, options: ImportOptions
) -> Iterator[Remedy]:
    """Yield a remedy for each time unit in which the case is plausible, with its duration."""
    if labels.fixed_unit == "frame":
        yield Remedy("it counts frames at another rate", "fps", "N")
    durations_s = set()
    for unit, description in TIME_UNITS.items() if not labels.fixed_unit else ():
        trial_labels = replace(labels, default_fps=_TRIAL_FPS)
        with suppress(PhaselibError):
            timeline, _ = _build_timeline(trial_labels, recording, procedure, options, unit)
            if timeline.duration_s not in durations_s:
                durations_s.add(timeline.duration_s)
                duration_text = (
                    ""
                    if unit == "frame"
                    else f", so that it lasts {format_duration(timeline.duration_s)}"
                )
                yield Remedy(f"its times are {description}{duration_text}", "time-unit", unit)
