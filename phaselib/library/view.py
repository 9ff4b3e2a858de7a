"""The library scoped to one viewer. Pages, routes and commands access data only through `View`."""

import datetime
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from sqlite3 import Connection
from typing import TypedDict, Unpack

from phaselib.errors import PhaselibError, locate_errors
from phaselib.formats.dates import check_date
from phaselib.formats.export import ExportRecord, Format
from phaselib.library.access.accounts import Accounts
from phaselib.library.access.anonymization import (
    anonymize_case,
    anonymize_summary,
    format_case_title,
)
from phaselib.library.access.audit_log import AuditLog, record_event
from phaselib.library.access.people import Roster, check_on_roster, check_supervisor
from phaselib.library.access.permissions import OWNER, Viewer, ViewerScopedStore
from phaselib.library.access.sharing import Sharing
from phaselib.library.assessment.complications import ComplicationStore
from phaselib.library.assessment.inbox import Inbox
from phaselib.library.assessment.programme import ProgrammeStore
from phaselib.library.assessment.ratings import RatingStore
from phaselib.library.assessment.review_store import ReviewStore
from phaselib.library.assessment.rubric_stills import RubricStillStore
from phaselib.library.assessment.rubric_store import RubricStore
from phaselib.library.cases import queries
from phaselib.library.cases.clips import Clips
from phaselib.library.cases.collections import Playlists, ReferenceSets
from phaselib.library.cases.comments import CommentStore
from phaselib.library.cases.derived_data import invalidate_derived_data
from phaselib.library.cases.editor import Editor
from phaselib.library.cases.gradcam import Galleries
from phaselib.library.cases.masks import Masks
from phaselib.library.cases.performers import PerformerStore
from phaselib.library.cases.playback import PlaybackStore
from phaselib.library.cases.recording_files import RecordingFiles
from phaselib.library.cases.revisions import Revisions
from phaselib.library.cases.scans import Scans
from phaselib.library.cases.stills import StillStore
from phaselib.library.cases.summaries import list_case_summaries
from phaselib.library.cases.transcripts import Transcripts
from phaselib.library.ingest.annotation_import import Importer
from phaselib.library.ingest.import_mappings import ImportMappings
from phaselib.library.ingest.recording_import import RecordingImporter
from phaselib.library.ingest.uploads import Uploads
from phaselib.library.ingest.url_import import UrlImporter
from phaselib.library.job_options import AnalysisOptions
from phaselib.library.model_store import ModelStore, SpeechModelStore
from phaselib.library.records import (
    MAX_NOTES_LENGTH,
    ROLES,
    Case,
    CaseFilter,
    CaseSummary,
    JobKind,
    check_text_length,
    validate_single_line,
)
from phaselib.library.storage.job_queue import ACTIVE_STATES, delete_jobs, enqueue, set_job_state
from phaselib.library.storage.reserve import MIN_FREE_BYTES
from phaselib.library.storage.store import Library
from phaselib.serialization import to_json
from phaselib.timeline import Span
from phaselib.vision.registry import ModelRegistry

_NO_FILTER = CaseFilter()
_EDUCATOR_ONLY_FIELDS = {"surgeon_id", "excluded", "starred"}


class Changes(TypedDict, total=False):
    """The editable fields of a case. Each key is also a column of the `cases` table."""

    title: str
    notes: str
    surgeon_id: int | None
    supervisor_id: int | None
    date: datetime.date | None
    complex: bool
    starred: bool
    complications: Sequence[str] | None
    """None if not recorded."""
    excluded: str | None
    blanked: Sequence[Span]
    blank_detected: bool


class View(ViewerScopedStore):
    """The library's stores and case operations, restricted to what `viewer` may access.

    In presentation mode, returned records contain no names, dates or free text.
    """

    def __init__(self, library: Library, viewer: Viewer = OWNER) -> None:
        super().__init__(library, viewer)
        self.viewer, self.presenting = viewer, viewer.presenting
        self.procedures = library.procedures
        self.registry = ModelRegistry(library.root)
        self.recording_importer = RecordingImporter(library, viewer)
        self.uploads = Uploads(library, viewer)
        self.links = UrlImporter(library, viewer)
        self.parts = RecordingFiles(library, viewer)
        self.roster = Roster(library, viewer)
        self.revisions = Revisions(library, viewer)
        self.galleries = Galleries(library, viewer)
        self.editor = Editor(library, viewer)
        self.comments = CommentStore(library, viewer)
        self.performers = PerformerStore(library, viewer)
        self.ratings = RatingStore(library, viewer)
        self.rubric_stills = RubricStillStore(library, viewer)
        self.complications = ComplicationStore(library, viewer)
        self.programme = ProgrammeStore(library, viewer)
        self.reviews = ReviewStore(library, viewer)
        self.inbox = Inbox(library, viewer)
        self.transcripts = Transcripts(library, viewer)
        self.stills = StillStore(library, viewer)
        self.playback = PlaybackStore(library, viewer)
        self.scans = Scans(library, viewer)
        self.clips = Clips(library, viewer)
        self.reference_sets = ReferenceSets(library, viewer)
        self.sharing = Sharing(library, viewer)
        self.audit_log = AuditLog(library, viewer)

    @property
    def importer(self) -> Importer:
        self.viewer.require("educator", "import labels")
        return Importer(self._library, self.viewer)

    @property
    def import_mappings(self) -> ImportMappings:
        self.viewer.require("educator", "import labels")
        return ImportMappings(self._library, self.viewer)

    @property
    def models(self) -> ModelStore:
        self.viewer.require("educator", "work with models")
        return ModelStore(self._library)

    @property
    def speech_models(self) -> SpeechModelStore:
        self.viewer.require("educator", "work with models")
        return SpeechModelStore(self._library)

    @property
    def masks(self) -> Masks:
        self.viewer.require("educator", "work with masks")
        return Masks(self._library, self.viewer)

    @property
    def rubrics(self) -> RubricStore:
        self.viewer.require("educator", "manage rubrics")
        return RubricStore(self._library, self.viewer)

    @property
    def playlists(self) -> Playlists:
        self.viewer.require("educator", "work with playlists")
        return Playlists(self._library, self.viewer)

    @property
    def accounts(self) -> Accounts:
        self.viewer.require("administrator", "manage accounts and settings")
        return Accounts(self._library, self.viewer)

    @property
    def signed_in(self) -> bool:
        return self.viewer.id != OWNER.id

    def set_presenting(self, is_presenting: bool) -> None:
        with self._library.begin_write() as db:
            db.execute(
                "UPDATE people SET presenting = ? WHERE id = ?", (is_presenting, self.viewer.id)
            )

    @property
    def is_sample(self) -> bool:
        return self._library.sample_note.exists()

    def get_case(self, case_id: str) -> Case | None:
        case = queries.get_case(self._library, case_id, self.viewer)
        return anonymize_case(case) if case and self.presenting else case

    def list_cases(
        self, case_filter: CaseFilter = _NO_FILTER, limit: int = -1, offset: int = 0
    ) -> list[Case]:
        """Return the matching cases, in the filter's order. A `limit` of -1 means no limit."""
        cases = queries.list_cases(
            self._library, self._restrict_filter(case_filter), limit, offset, self.viewer
        )
        return list(map(anonymize_case, cases)) if self.presenting else cases

    def list_titles(self, case_filter: CaseFilter = _NO_FILTER) -> dict[str, str]:
        """Return the titles by case id. Unlike `list_cases`, this is fast for a whole library."""
        return {
            case_id: format_case_title(number) if self.presenting else title
            for case_id, number, title in queries.list_titles(
                self._library, self._restrict_filter(case_filter), self.viewer
            )
        }

    def list_complication_names(self) -> list[str]:
        return (
            [] if self.presenting else queries.list_complication_names(self._library, self.viewer)
        )

    def list_case_summaries(self, procedure: str) -> list[CaseSummary]:
        return [
            summary for summary in self.list_reference_candidates(procedure) if summary.is_visible
        ]

    def list_reference_candidates(self, procedure: str) -> list[CaseSummary]:
        """Return summaries that include cases hidden from the viewer, for references only."""
        return [
            summary if summary.is_visible and not self.presenting else anonymize_summary(summary)
            for summary in list_case_summaries(self._library, procedure, self.viewer)
        ]

    def check_editable(self, *case_ids: str) -> None:
        """Check edit permission on `case_ids`, so that a long upload can fail before it starts."""
        with self._library.begin_read() as db:
            self.viewer.check(db, self.viewer.can_edit_sql, *case_ids)

    def edit(self, case_ids: Collection[str], **changes: Unpack[Changes]) -> None:
        """Apply `changes` to all `case_ids`, and leave the other fields unchanged."""
        columns = self._to_columns(changes)
        with self._begin_write_as_editor(*case_ids) as db:
            check_on_roster(db, changes.get("surgeon_id"))
            self._check_changes(db, case_ids, changes)
            _update_cases(db, case_ids, columns)

    def edit_individually(
        self, changes_by_id: Mapping[str, Changes], roles: Mapping[int, str]
    ) -> None:
        """Apply `changes_by_id` to cases and `roles` to people by id, in one transaction."""
        if roles:
            self.viewer.require("administrator", "change the roster")
        if {*roles.values()} - {*ROLES}:
            raise PhaselibError(f"The role must be one of {', '.join(ROLES)}.")
        with self._begin_write_as_editor(*changes_by_id) as db:
            for person_id in {
                *roles,
                *(changes.get("surgeon_id") for changes in changes_by_id.values()),
            }:
                check_on_roster(db, person_id)
            for case_id, changes in changes_by_id.items():
                self._check_changes(db, [case_id], changes)
                row = db.execute("SELECT title FROM cases WHERE id = ?", (case_id,)).fetchone()
                with locate_errors(row["title"] if row else "A deleted case"):
                    _update_cases(db, [case_id], self._to_columns(changes))
            rows = [(role, person_id) for person_id, role in roles.items()]
            db.executemany("UPDATE people SET role = ? WHERE id = ?", rows)

    def _check_changes(self, db: Connection, case_ids: Collection[str], changes: Changes) -> None:
        check_supervisor(db, changes.get("supervisor_id"))
        if "date" in changes:  # another date would move a rating out of a review's period
            self.viewer.check(db, f"(date ISNULL OR {self.viewer.is_unlocked_sql})", *case_ids)

    def _to_columns(self, changes: Changes) -> dict[str, object]:
        """Validate `changes`, and return the values by column of the `cases` table."""
        if changes.keys() & _EDUCATOR_ONLY_FIELDS:
            self.viewer.require("educator", "change a case's surgeon, star it, or leave it out")
        if "title" in changes:
            changes["title"] = validate_single_line(changes["title"], "a title")
        if (reason := changes.get("excluded")) is not None:
            changes["excluded"] = validate_single_line(reason, "a reason for leaving the case out")
        check_text_length(changes.get("notes", ""), MAX_NOTES_LENGTH, "notes")
        check_date(changes.get("date"))
        columns: dict[str, object] = {
            column: changes.get(column) for column in Changes.__optional_keys__ & changes.keys()
        }
        if "complications" in changes:
            columns["complications_recorded"] = changes["complications"] is not None
            columns["complications"] = changes["complications"] or ()
        return columns

    def count_manual_labels(self, case_id: str) -> int:
        """Count the unconfirmed corrections and performers that `change_procedure` would drop."""
        with self._begin_read_as_viewer(case_id) as db:
            return _count_manual_labels(db, case_id)

    def change_procedure(
        self, case_id: str, procedure: str, anyway: bool = False, discard_labels: bool = False
    ) -> None:
        """Correct the procedure of a case that is not confirmed, and replace its drafts."""
        with self._begin_write_as_editor(case_id) as db:
            self.viewer.check(db, self.viewer.is_unlocked_sql, case_id)
            if not db.execute("SELECT 1 FROM parts WHERE case_id = ?", (case_id,)).fetchall():
                raise PhaselibError("A case without a recording keeps its procedure.")
            cursor = db.execute(
                "UPDATE cases SET procedure = ? WHERE id = ? "
                "AND NOT EXISTS (SELECT 1 FROM revisions "
                "WHERE case_id = cases.id AND confirmed_by IS NOT NULL)",
                (procedure, case_id),
            )
            if not cursor.rowcount:
                raise PhaselibError("A confirmed case keeps its procedure.")
            if _count_manual_labels(db, case_id) and not discard_labels:
                raise PhaselibError("This case has labels made by hand, which would be deleted.")
            for table in ("revisions", "unsaved_work", "performers"):
                db.execute(f"DELETE FROM {table} WHERE case_id = ?", (case_id,))
            invalidate_derived_data(self._library, db, case_id, "procedure")
            enqueue(db, case_id, "analysis", AnalysisOptions(anyway), interactive=True)

    def delete(self, case_ids: Collection[str]) -> None:
        """Delete cases and their uploaded files. Files outside the library are never deleted."""
        rows = [(case_id,) for case_id in case_ids]
        with self._library.begin_write() as db:
            self.viewer.check(db, self.viewer.can_delete_sql, *case_ids)
            if case_ids:
                record_event(db, self.viewer.name, "deleted", case_ids)
            db.executemany("DELETE FROM cases WHERE id = ?", rows)
            for case_id in case_ids:
                delete_jobs(db, ("clip", "link"), options_contain=case_id)
            self._library.remove_clips()
        self._library.remove_deleted_files()

    def analyze(self, case_ids: Collection[str], *, anyway: bool = False) -> int:
        """Enqueue an analysis of each unconfirmed case with a recording, and return their count.

        `anyway` overrides a refusal, in this analysis and in later ones.
        """
        queued_count = 0
        with self._begin_write_as_editor(*case_ids) as db:
            for case_id in case_ids:
                case = queries.fetch_case(self._library, db, case_id)
                if case and case.parts and not case.confirmed:
                    previous_options = case.analysis and case.analysis.get_options(AnalysisOptions)
                    options = AnalysisOptions(True) if anyway else previous_options
                    enqueue(db, case_id, "analysis", options, interactive=len(case_ids) == 1)
                    queued_count += 1
        return queued_count

    def export(self, case_ids: Iterable[str], export_format: Format) -> bytes:
        """Return the exported timelines of `case_ids`, oldest first, skipping cases without one."""
        requested_ids = set(case_ids)
        exports_by_id = {
            case_id: ExportRecord(
                case.title,
                case.file_name,
                self.procedures.load(case.timeline.procedure),
                case.timeline,
                case.confirmed,
            )
            for case_id in reversed(self.list_titles())
            if case_id in requested_ids and (case := self.get_case(case_id)) and case.timeline
        }
        if not exports_by_id:
            raise PhaselibError("There is no timeline to export.")
        content = export_format.write(list(exports_by_id.values()))
        self.audit_log.record_export("the timeline", exports_by_id)
        return content

    def is_disk_full(self) -> bool:
        """Return whether free space is down to what the reserve releases for the database."""
        return self._library.get_free_bytes() < MIN_FREE_BYTES + 2**20

    def cancel(self, case_id: str | None, kind: JobKind) -> None:
        with self._begin_job_write(case_id, kind) as db:
            set_job_state(db, "cancelled", (kind,), case_id=case_id, states=ACTIVE_STATES)

    def retry(self, case_id: str | None, kind: JobKind) -> None:
        with self._begin_job_write(case_id, kind) as db:
            set_job_state(db, "queued", (kind,), case_id=case_id, states=("failed", "cancelled"))

    def _begin_job_write(
        self, case_id: str | None, kind: JobKind
    ) -> AbstractContextManager[Connection]:
        if case_id is None:
            self.viewer.require("educator", "start or stop that")
            return self._library.begin_write()
        return (
            self._begin_write_as_viewer
            if kind in ("scan", "gallery")
            else self._begin_write_as_editor
        )(case_id)

    def _restrict_filter(self, case_filter: CaseFilter) -> CaseFilter:
        if not self.presenting:
            return case_filter
        order = "longest" if case_filter.order == "longest" else _NO_FILTER.order
        return replace(case_filter, text="", since=None, until=None, complication=None, order=order)


def _update_cases(db: Connection, case_ids: Collection[str], columns: Mapping[str, object]) -> None:
    for column, value in columns.items():
        if isinstance(value, datetime.date):
            value = value.isoformat()
        elif isinstance(value, list | tuple):
            value = to_json(value)
        rows = [(value, case_id) for case_id in case_ids]
        db.executemany(f"UPDATE cases SET {column} = ? WHERE id = ?", rows)


def _count_manual_labels(db: Connection, case_id: str) -> int:
    return sum(
        db.execute(f"SELECT count(*) FROM {table} WHERE case_id = ?", (case_id,)).fetchone()[0]
        for table in ("unsaved_work", "performers")
    )
