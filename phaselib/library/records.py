"""The immutable records that the library returns."""

import datetime
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from phaselib.errors import PhaselibError
from phaselib.media.probe_cache import SourceFile
from phaselib.media.redaction import Box, PrivacyScan, Redaction
from phaselib.serialization import deserialize, stored_keys
from phaselib.timeline import Evidence, Span, Timeline, format_duration

JobKind = Literal["analysis", "scan", "gallery", "training", "clip", "speech", "link"]
JobState = Literal["queued", "running", "done", "failed", "cancelled"]
Status = Literal["working", "failed", "draft", "confirmed", "no_timeline"]

CaseOrder = Literal["added", "newest", "oldest", "title", "surgeon", "longest"]
COMPLICATION_STATES = ("Any complication", "No complication", "Not recorded")
Axis = Literal["x", "y"]
Stills = Mapping[float, bytes]
"""JPEG images by time in seconds."""
ROLES = ("Trainee", "Fellow", "Staff")
MAX_TITLE_LENGTH = 200
MAX_NOTES_LENGTH = 20_000
MAX_COMMENT_LENGTH = 2_000


def validate_single_line(text: str, required_noun: str | None) -> str:
    """Return `text` with its whitespace collapsed, after checking its length.

    Args:
        required_noun: Names the value in error messages, such as "a title". If None, `text` may be
            empty.
    """
    text = " ".join(text.split())
    if required_noun and not text:
        raise PhaselibError(f"Give {required_noun}.")
    check_text_length(text, MAX_TITLE_LENGTH, required_noun or "a text")
    return text


def check_text_length(text: str, max_length: int, noun: str) -> None:
    if len(text) > max_length:
        raise PhaselibError(
            f"{noun.capitalize()} can have at most {max_length:,} characters, not {len(text):,}."
        )


@dataclass(frozen=True)
class Person:
    id: int
    name: str
    role: str
    training_year: int | None
    since: datetime.date | None = None
    """The date from which `role` and `training_year` apply. If None, they apply to all cases."""
    source: str | None = None
    """The person's outside data set, or None for a member of the department."""

    def get_year_on(self, date: datetime.date | None) -> int | None:
        """Return the training year on `date`, or None if it is unknown or before the first year."""
        if not (self.training_year and self.since and date):
            return self.training_year
        before_anniversary = (date.month, date.day) < (self.since.month, self.since.day)
        year = self.training_year + date.year - self.since.year - before_anniversary
        return year if year >= 1 else None

    def is_staff_on(self, date: datetime.date | None) -> bool:
        return self.role == "Staff" and not (self.since and date and date < self.since)


@dataclass(frozen=True)
class TeachingNotes:
    """An educator's annotations of a case."""

    complex: bool
    complications: tuple[str, ...] | None
    """None if not recorded, and empty if there were none."""
    excluded: str | None
    """The reason for excluding the case from all references and statistics, if it is excluded."""
    performers: Mapping[str, int | None]
    """Person ids for the steps that the surgeon did not perform. None if not on the roster."""
    starred: bool
    """Whether the case is a teaching example."""


@dataclass(frozen=True)
class Comment:
    id: int
    at_s: float
    text: str
    author: str
    """Empty in a library without accounts."""
    is_editable: bool
    written_at: float
    parent_id: int | None
    """The id of the comment that this replies to."""
    reviewer: str | None
    """The name of the person who was asked, if this is a request for a review."""
    is_answered: bool
    can_mark_answered: bool
    is_unread: bool


@dataclass(frozen=True)
class Mask:
    name: str
    boxes: tuple[Box, ...]
    for_new_cases: bool
    case_count: int


@dataclass(frozen=True)
class PlaylistItem:
    case_id: str
    span: Span
    note: str = ""
    id: int = 0
    caption: str = ""
    """Written for the audience, and so shown in presentation mode, unlike `note`."""


@dataclass(frozen=True)
class Revision:
    id: int
    created_at: float
    timeline: Timeline
    confirmed: bool
    model: str | None


@dataclass(frozen=True, eq=False)
class CaseSummary:
    """A row of the case log. Fields that `Case` also has have the same meaning."""

    index: int
    """Position in the case log, which is sorted from oldest to newest."""
    id: str
    number: int
    title: str
    date: datetime.date | None
    surgeon_id: int | None
    timeline: Timeline | None
    revision: int | None
    confirmed: bool
    has_recording: bool
    teaching: TeachingNotes
    reference_date: datetime.date | None
    """The date for selecting references. It is set in presentation mode too, so never show it."""
    trim: Span | None
    supervisor_id: int | None
    is_visible: bool
    """If false, the case may reach the viewer only through a reference's aggregate statistics."""
    source: str | None


@stored_keys(
    "id case_id kind state attempt stage error",
    stored_options="options",
    fraction="share",
    remaining_s="left_s",
    crash_count="crashes",
)
@dataclass(frozen=True)
class Job:
    id: int
    case_id: str | None
    """None for training, clip and link jobs, which belong to no single case."""
    kind: JobKind
    stored_options: dict[str, Any]
    state: JobState
    attempt: int
    """Incremented at each start, so that a superseded child process can no longer write."""
    stage: str
    fraction: float
    """Completed fraction of `stage`, from 0 to 1."""
    remaining_s: float | None
    error: str | None
    crash_count: int

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    def get_options[T](self, cls: type[T]) -> T:
        """Return the options as `cls`, the dataclass in `job_options` for this job's kind."""
        return deserialize(cls, self.stored_options)


@stored_keys("reason final")
@dataclass(frozen=True)
class Rejection:
    """The reason why the last analysis produced no timeline."""

    reason: str
    final: bool
    """Whether an analysis with `anyway` would also be rejected."""


@dataclass(frozen=True)
class RecordingProperties:
    """The properties found by probing all files of a case."""

    lengths_s: tuple[float, ...]
    is_plain_mp4: bool
    has_audio: bool
    warnings: tuple[str, ...]
    flipped_axis: Axis | None = None
    """For a mirrored recording, the axis that is reversed if its rotation alone is applied."""


@dataclass(frozen=True)
class Draft:
    timeline: Timeline
    model: str
    evidence: Mapping[str, Evidence]
    warnings: tuple[str, ...]
    model_warnings: tuple[str, ...]
    """Warnings about the model. They are stored with the draft's revision, not with the case."""
    stills: Stills
    scan: PrivacyScan


@dataclass(frozen=True)
class RecordingFile(SourceFile):
    """One file of a case's recording."""

    id: int
    uploaded: bool
    size_bytes: int | None
    duration_s: float | None


@dataclass(frozen=True)
class Case:
    id: str
    number: int
    """Sequence number, in the order in which cases were added."""
    procedure: str | None
    """None until the procedure is detected."""
    title: str
    notes: str
    date: datetime.date | None
    surgeon_id: int | None
    supervisor_id: int | None
    status: Status
    parts: tuple[RecordingFile, ...]
    """The recording's files, in order. Empty for an imported timeline without a recording."""
    duration_s: float | None
    """Total duration of all files, untrimmed. None until a job has read them."""
    trim: Span | None
    is_editable: bool
    is_deletable: bool
    is_browser_playable: bool | None
    timeline: Timeline | None
    """The latest confirmed revision, or else the latest draft, with `trim` applied."""
    untrimmed_timeline: Timeline | None
    revision: int | None
    confirmed: bool
    model: str | None
    """None if a person made the timeline."""
    rejection: Rejection | None
    warnings: tuple[str, ...]
    analysis: Job | None
    scan: Job | None
    gallery: Job | None
    speech: Job | None
    has_audio: bool | None
    """None until a job has read the file."""
    audio_removed: bool
    teaching: TeachingNotes
    source: str | None
    """The case's outside data set. None once a department surgeon is assigned to the case."""
    mask_ids: tuple[int, ...]
    blanked: tuple[Span, ...]
    """The spans that a user has blanked manually."""
    blank_detected: bool
    """Whether the spans that the model detected as outside the operating field are blanked too."""
    redaction: Redaction
    needs_redaction: bool
    """Whether the viewer is presenting, or may only watch this case."""
    is_scanned: bool
    """Whether a privacy scan covers the trimmed recording. True without a recording."""
    is_scene_known: bool
    """False if the scan found that no model knows this kind of video."""
    detected_blanks: tuple[Span, ...]
    """The spans in which a model did not see the operating field."""

    @property
    def is_withheld(self) -> bool:
        """Whether the viewer may see none of the frames until the recording has been scanned."""
        return self.needs_redaction and not self.is_scanned

    @property
    def file_name(self) -> str | None:
        return (self.parts[0].name or None) if self.parts else None

    @property
    def uploaded(self) -> bool:
        return any(part.uploaded for part in self.parts)

    @property
    def missing_parts(self) -> list[RecordingFile]:
        return [part for part in self.parts if not part.path.is_file()]

    @property
    def media_version(self) -> str:
        """A hash that changes with the case's files, its trim and the removal of its audio."""
        key_text = repr(([part.fingerprint for part in self.parts], self.audio_removed, self.trim))
        return hashlib.sha256(key_text.encode()).hexdigest()[:8]

    @property
    def start_s(self) -> float:
        return self.trim.start_s if self.trim else 0

    @property
    def end_s(self) -> float | None:
        """The end of the trim or of the recording, whichever is earlier."""
        return min(self.trim.end_s, self.duration_s or inf) if self.trim else self.duration_s

    @property
    def length_s(self) -> float:
        return max(self.end_s or 0, self.timeline.duration_s if self.timeline else 0)

    def check_within(self, time_s: float) -> None:
        """Raise `PhaselibError` if `time_s` is after the end of the case."""
        if time_s > self.length_s:
            raise PhaselibError(
                f"{format_duration(time_s)} lies after the end, at "
                f"{format_duration(self.length_s)}."
            )

    def get_job(self, kind: JobKind) -> Job | None:
        jobs = (self.analysis, self.scan, self.gallery, self.speech)
        return next((job for job in jobs if job and job.kind == kind), None)


@stored_keys("procedure surgeon_id date case_id surgeon")
@dataclass(frozen=True)
class CaseDetails:
    """The metadata supplied for a case before it is analyzed."""

    procedure: str | None
    """None to detect the procedure automatically."""
    surgeon_id: int | None = None
    date: datetime.date | None = None
    case_id: str | None = None
    """The imported case to attach the recording to, if the user selected one."""
    surgeon: str | None = None
    """A name, as an alternative to `surgeon_id`. One not on the roster is added as a trainee."""


@dataclass(frozen=True)
class AddResult:
    case_id: str
    is_new: bool
    """False if the library already had this recording."""


@dataclass(frozen=True)
class CaseFilter:
    """Search criteria. A case must match every field that is set."""

    text: str = ""
    procedure: str | None = None
    surgeon_id: int | None = None
    status: Status | None = None
    since: datetime.date | None = None
    until: datetime.date | None = None
    complication: str | None = None
    """A type of complication, or one of `COMPLICATION_STATES`."""
    is_editable: bool | None = None
    order: CaseOrder = "added"
