"""Import of cases from annotation files and case logs. Each case is imported atomically."""

import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Literal

from phaselib.errors import PhaselibError, wrap_error
from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formats.case_names import make_name_key
from phaselib.formats.dates import check_date
from phaselib.formats.entry import AnnotatedCase
from phaselib.formats.options import AmbiguityError, Remedy
from phaselib.formats.recording_index import read_cached_header
from phaselib.library.access.people import check_on_roster
from phaselib.library.access.permissions import Viewer, ViewerScopedStore
from phaselib.library.cases import queries
from phaselib.library.cases.creation import (
    RecordingSource,
    attach,
    fill_missing_details,
    get_display_name,
    has_same_duration,
    insert_case,
)
from phaselib.library.cases.metadata import (
    SurgeonRoles,
    check_metadata,
    compare_metadata,
    describe_case,
    read_metadata,
    store_metadata,
)
from phaselib.library.cases.revisions import add_revision
from phaselib.library.ingest.case_index import CaseIndex
from phaselib.library.records import MAX_TITLE_LENGTH, Case, CaseDetails, check_text_length
from phaselib.library.storage.job_queue import enqueue
from phaselib.library.storage.store import Library
from phaselib.system.files import compute_fingerprint
from phaselib.timeline import Span, Timeline, check_timeline_duration, format_duration

type Action = Literal["new", "labels", "recording", "details", "nothing", "failed"]

_ROUNDING_TOLERANCE_S = 0.002
# One commit per case would dominate the run time, and a single commit would block other writers.
_BATCH_SIZE = 200


class ConflictError(AmbiguityError):
    """The library has different confirmed labels for the case."""


@dataclass(frozen=True)
class Outcome:
    entry: AnnotatedCase
    action: Action
    """The change made: a new case, or new labels, recording or details for an existing one."""
    case_id: str | None = None
    case_description: str = ""
    """The title, surgeon and date of the matching case in the library."""
    error: PhaselibError | None = None
    warnings: tuple[str, ...] = ()
    has_conflict: bool = False
    """The result depends on `overwrite`."""


class Importer(ViewerScopedStore):
    def import_entries(
        self,
        entries: Sequence[AnnotatedCase],
        defaults: CaseDetails,
        overwrite: bool = False,
        is_preview: bool = False,
    ) -> Iterator[Outcome]:
        """Yield each entry's outcome once it is stored. A preview runs the same checks.

        Args:
            defaults: The procedure, and the surgeon and date of cases that have none.
            overwrite: Replace confirmed steps, and details that differ.
        """
        check_date(defaults.date)
        run = _ImportRun(self._library, self._viewer, entries, defaults, overwrite)
        for batch in batched(entries, _BATCH_SIZE, strict=False):
            files = [self._inspect_recording(entry) for entry in batch]
            with self._library.begin_read() if is_preview else self._library.begin_write() as db:
                run.index.refresh(db)
                check_on_roster(db, defaults.surgeon_id)
                outcomes = [
                    run.import_entry(db, entry, file, is_preview)
                    for entry, file in zip(batch, files, strict=True)
                ]
            yield from outcomes

    def add(
        self, entry: AnnotatedCase, defaults: CaseDetails | None = None, overwrite: bool = False
    ) -> str:
        """Import one entry that has a timeline, and return its case's id."""
        defaults = replace(defaults or CaseDetails(None), procedure=entry.get_timeline().procedure)
        [outcome] = self.import_entries([entry], defaults, overwrite)
        if outcome.error:
            raise outcome.error
        assert outcome.case_id
        return outcome.case_id

    def _inspect_recording(self, entry: AnnotatedCase) -> RecordingSource | PhaselibError | None:
        if entry.error or not (path := entry.recording):
            return None
        try:
            self._viewer.require("administrator", "name a folder on the server")
            header = read_cached_header(path)
            return RecordingSource(
                compute_fingerprint(path), get_display_name(path), path.resolve(), None, header
            )
        except (PhaselibError, OSError) as error:
            return wrap_error(error)


class _ImportRun:
    """The state of one import. `_plan` does all validation, and `_store` only writes."""

    def __init__(
        self,
        library: Library,
        viewer: Viewer,
        entries: Sequence[AnnotatedCase],
        defaults: CaseDetails,
        overwrite: bool,
    ) -> None:
        assert defaults.procedure
        self.index = CaseIndex(defaults.procedure, entries)
        self._library, self._viewer = library, viewer
        self._defaults, self._overwrite = defaults, overwrite
        self._roles = SurgeonRoles(entry.metadata for entry in entries)
        self._names_by_fingerprint: dict[str, str] = {}

    def import_entry(
        self,
        db: sqlite3.Connection,
        entry: AnnotatedCase,
        file: RecordingSource | PhaselibError | None,
        is_preview: bool,
    ) -> Outcome:
        try:
            if isinstance(file, PhaselibError):
                raise file
            outcome, case = self._plan(db, entry, file)
        except PhaselibError as error:
            has_conflict = isinstance(error, ConflictError)
            return Outcome(entry, "failed", error=error, has_conflict=has_conflict)
        if not is_preview and outcome.action != "nothing":
            outcome = replace(outcome, case_id=self._store(db, outcome, case, file))
        if outcome.case_id:
            self.index.claim(outcome.case_id, is_new=case is None)
        if file:
            self._names_by_fingerprint[file.fingerprint] = entry.name
        return outcome

    def _plan(
        self, db: sqlite3.Connection, entry: AnnotatedCase, file: RecordingSource | None
    ) -> tuple[Outcome, Case | None]:
        if error := entry.error or entry.metadata_error:
            raise error
        check_text_length(entry.source_name or "", MAX_TITLE_LENGTH, "a reference's name")
        check_metadata(entry.metadata)
        if entry.timeline and file and file.header.duration_s:
            check_timeline_duration(entry.timeline, entry.name, file.header.duration_s, file.name)
        case, has_same_steps = self._find_case(db, entry, file)
        stored_metadata = read_metadata(db, case) if case else CaseMetadata()
        description = describe_case(case, stored_metadata) if case else ""
        has_addition, differences = compare_metadata(stored_metadata, entry.metadata)
        role_difference = self._roles.find_difference(db, entry.metadata.surgeon)
        warnings = list(entry.warnings)
        if role_difference and not self._viewer.is_administrator:
            warnings.append(f"The roster has {role_difference}. An administrator can change that.")
        elif role_difference:
            differences.append(role_difference)
        verb = "had" if self._overwrite else "keeps"
        warnings += [f"The library {verb} {difference}." for difference in differences]
        has_conflict = bool(differences)
        has_new_details = has_addition or (has_conflict and self._overwrite)
        action: Action = "details" if has_new_details else "nothing"
        if case is None:
            action = "new"
        elif entry.timeline and (not has_same_steps or _is_reimport(entry, case)):
            action = "labels"
            if not has_same_steps:
                self._check_replaceable(entry, case, description, file)
                has_conflict |= case.confirmed
        elif file and not case.parts:
            action = "recording"
        case_id = case.id if case else None
        outcome = Outcome(entry, action, case_id, description, None, tuple(warnings), has_conflict)
        return outcome, case

    def _find_case(
        self, db: sqlite3.Connection, entry: AnnotatedCase, file: RecordingSource | None
    ) -> tuple[Case | None, bool]:
        """Return the library's case for `entry`, and whether it has the entry's steps already.

        Match by fingerprint if the library has `file`. Otherwise match by name, skipping cases
        that have a different recording.
        """
        fingerprint_case_ids = []
        if file:
            if other_name := self._names_by_fingerprint.get(file.fingerprint):
                raise PhaselibError(f"{entry.name} and {other_name} have the same recording.")
            query = "SELECT case_id FROM parts WHERE fingerprint = ?"
            fingerprint_case_ids = [
                row["case_id"] for row in db.execute(query, (file.fingerprint,))
            ]
        matches = [
            case
            for case_id in fingerprint_case_ids or self.index.find_ids(entry)
            if (case := queries.fetch_case(self._library, db, case_id))
            and (fingerprint_case_ids or not (file and case.parts))
        ]
        for case in matches:
            is_comparable = entry.timeline and (case.confirmed or entry.is_draft)
            if is_comparable and _has_labels(case, entry.get_timeline()):
                return case, True
        if len(matches) > 1:
            raise PhaselibError(
                f"{len(matches)} cases in the library are named {entry.name}. Rename one of them, "
                "or put the recording beside the labels."
            )
        return next(iter(matches), None), False

    def _check_replaceable(
        self, entry: AnnotatedCase, case: Case, description: str, file: RecordingSource | None
    ) -> None:
        if case.confirmed and entry.is_draft:
            raise PhaselibError(
                f"{entry.name} is a draft, and cannot replace the confirmed steps of {description}."
            )
        if case.confirmed and not self._overwrite:
            raise ConflictError(
                f"{description} already has other confirmed steps. If the cases differ, "
                "rename one.",
                Remedy("these steps are the right ones", "replace"),
            )
        if (
            case.duration_s
            and not file
            and not has_same_duration(entry.get_timeline(), case.duration_s)
        ):
            raise PhaselibError(
                f"The labels of {entry.name} last "
                f"{format_duration(entry.get_timeline().duration_s)}, but the "
                f"library's {case.title} lasts {format_duration(case.duration_s)}. If they "
                "are one case, put "
                "the labels beside its recording. If not, rename one."
            )

    def _store(
        self,
        db: sqlite3.Connection,
        outcome: Outcome,
        case: Case | None,
        file: RecordingSource | None,
    ) -> str:
        entry, case_id = outcome.entry, case.id if case else secrets.token_hex(8)
        if case is None:
            details = CaseDetails(self._defaults.procedure)
            insert_case(db, case_id, entry.name[:MAX_TITLE_LENGTH], details, self._viewer.id)
        can_change_roles = self._overwrite and self._viewer.is_administrator
        self._roles.store(db, entry.metadata.surgeon, can_change_roles, entry.source_name)
        store_metadata(db, case_id, entry.metadata, self._overwrite, entry.source_name)
        fill_missing_details(db, case_id, self._defaults)
        if outcome.action != "details" or entry.video_name:
            imported_key = make_name_key(entry.video_name or entry.name)
            db.execute("UPDATE cases SET imported_as = ? WHERE id = ?", (imported_key, case_id))
        if outcome.action in ("new", "labels"):
            if timeline := entry.timeline:
                if case and case.untrimmed_timeline and case.trim:
                    timeline = _keep_trimmed_steps(timeline, case)
                confirmed_by = None if entry.is_draft else self._viewer.id
                add_revision(db, case_id, timeline, confirmed_by=confirmed_by)
            if entry.source_name:
                db.execute("UPDATE cases SET source = ? WHERE id = ?", (entry.source_name, case_id))
        if file and not (case and case.parts):
            if not (entry.timeline or (case and case.timeline)):
                enqueue(db, case_id, "analysis", interactive=False)
            attach(self._library, db, case_id, file, self._viewer.id)
        return case_id


def _keep_trimmed_steps(timeline: Timeline, case: Case) -> Timeline:
    """Return `timeline` with the stored steps outside the trim, if it has none there itself.

    An export of a trimmed case has no steps outside the trim.
    """
    assert case.untrimmed_timeline and case.trim
    trim = Span(
        max(case.trim.start_s - _ROUNDING_TOLERANCE_S, 0), case.trim.end_s + _ROUNDING_TOLERANCE_S
    )
    if any(any(occurrence.subtract(trim)) for occurrence in timeline.list_occurrences()):
        return timeline
    return case.untrimmed_timeline.splice(timeline, case.trim)


def _has_labels(case: Case, timeline: Timeline) -> bool:
    return bool(case.timeline and _is_same_timeline(timeline.apply_trim(case.trim), case.timeline))


def _is_reimport(entry: AnnotatedCase, case: Case) -> bool:
    """Return whether `entry` adds information to an outside case that was already imported."""
    if not (
        entry.source_name
        and case.untrimmed_timeline
        and _is_same_timeline(entry.get_timeline(), case.untrimmed_timeline)
    ):
        return False
    if case.source is None:
        return case.surgeon_id is None
    return not {*entry.get_timeline().not_assessed} <= {*case.untrimmed_timeline.not_assessed}


def _is_same_timeline(new: Timeline, stored: Timeline) -> bool:
    """Compare to the millisecond, the precision of exports. A cut-off end matches any end."""
    new_starts, stored_starts = (
        [(segment.step, round(segment.start_s, 3)) for segment in timeline.segments]
        for timeline in (new, stored)
    )
    is_open = new.segments[-1].cut_off or stored.segments[-1].cut_off
    return new_starts == stored_starts and (
        is_open or abs(new.duration_s - stored.duration_s) < _ROUNDING_TOLERANCE_S
    )
