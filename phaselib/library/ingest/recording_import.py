"""Atomic creation of a case from a recording file."""

import os
import secrets
import sqlite3
from dataclasses import replace
from math import inf
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formats.case_names import make_name_key
from phaselib.formats.dates import check_date
from phaselib.library.access.people import find_person_id
from phaselib.library.access.permissions import PermissionDeniedError, ViewerScopedStore
from phaselib.library.cases import queries
from phaselib.library.cases.creation import (
    RecordingSource,
    attach,
    fill_missing_details,
    get_display_name,
    has_same_duration,
    insert_case,
)
from phaselib.library.cases.merge_split import reset_derived_data
from phaselib.library.cases.metadata import SurgeonRoles, check_metadata, store_metadata
from phaselib.library.records import MAX_TITLE_LENGTH, AddResult, Case, CaseDetails, RecordingFile
from phaselib.library.storage.job_queue import enqueue, set_job_state
from phaselib.media.discovery import find_recordings
from phaselib.media.validation import Header, check_recording
from phaselib.system.files import compute_fingerprint
from phaselib.timeline import check_timeline_duration

_LOCATION_ASSIGNMENTS_SQL = "outside_path = ?, folder = ?, stored = ?, size_bytes = ?"
_EMPTY_HEADER = Header(None, None)


class RecordingImporter(ViewerScopedStore):
    def parse_server_path(self, text: str) -> Path:
        """Return `text` as an absolute path. Every path typed into a page is parsed here."""
        self._require_path_access()
        # Windows adds quotes to a copied path.
        path = Path(os.path.expanduser(text.strip().strip("\"'")))
        if not path.is_absolute():
            raise PhaselibError("Give the full path of a folder or a file.")
        return path

    def add_by_path(
        self, path: Path, details: CaseDetails, metadata: CaseMetadata | None = None
    ) -> AddResult:
        """Add the file at `path` in place, without modifying it, and enqueue its analysis.

        `metadata` takes precedence over `details`, and both only set values that the case lacks.
        """
        self._require_path_access()
        if metadata is None:
            return self.add(self._describe_external_file(path), details)
        check_metadata(metadata)
        details = replace(details, date=metadata.date or details.date)
        if metadata.surgeon:
            details = replace(details, surgeon=metadata.surgeon, surgeon_id=None)
        file = self._describe_external_file(path)
        if metadata.role:
            with self._library.begin_write() as db:
                SurgeonRoles([metadata]).store(db, metadata.surgeon, False, None)
        result = self.add(file, details)
        with self._library.begin_write() as db:
            store_metadata(db, result.case_id, metadata)
        return result

    def is_deleted(self, path: Path) -> bool:
        """Return whether the file at `path` belonged to a case that was deleted."""
        self._require_path_access()
        with self._library.begin_read() as db:
            query = "SELECT fingerprint FROM forgotten EXCEPT SELECT fingerprint FROM parts"
            return bool(
                db.execute(f"SELECT ? IN ({query})", [compute_fingerprint(path)]).fetchone()[0]
            )

    def list_missing_files(self) -> list[RecordingFile]:
        self._require_path_access()
        with self._library.begin_read() as db:
            parts = [
                queries.parse_part_row(self._library, row)
                for row in db.execute("SELECT * FROM parts")
            ]
        return [part for part in parts if not part.path.is_file()]

    def relink(self, directory: Path) -> list[Path]:
        """Relink missing recordings to files in `directory` by content, and return their paths."""
        missing_files = self.list_missing_files()
        missing_sizes, missing_fingerprints = (
            {part.size_bytes for part in missing_files},
            {part.fingerprint for part in missing_files},
        )
        relinked_paths = []
        for path in find_recordings(directory):
            is_candidate = {
                None,
                path.stat().st_size,
            } & missing_sizes and not self._library.contains_path(path)
            if (
                is_candidate
                and (file := self._describe_external_file(path)).fingerprint in missing_fingerprints
            ):
                with self._library.begin_write() as db:
                    self._find_existing(db, file, CaseDetails(None))
                missing_fingerprints.remove(file.fingerprint)
                relinked_paths.append(path)
        return relinked_paths

    def add(self, file: RecordingSource, details: CaseDetails, check: bool = True) -> AddResult:
        """Add `file` as a new case, or return the case that it belongs to.

        An upload's row is deleted in the same commit, so exactly one row always owns the file.
        """
        details = self.authorize_details(details)
        with self._library.begin_write() as db:
            if existing := self._find_existing(db, file, details):
                return existing
        if check:
            file = replace(file, header=check_recording(file.path, file.name))
        with self._library.begin_write() as db:
            if existing := self._find_existing(db, file, details) or self._update_grown_file(
                db, file
            ):
                return existing
            cursor = db.execute("DELETE FROM uploads WHERE id = ?", (file.directory,))
            if file.directory and not cursor.rowcount:
                raise PhaselibError(f"The upload of {file.name} was cancelled.")
            if imported_case := self._find_case_without_recording(db, file, details):
                case_id = imported_case.id
                fill_missing_details(db, case_id, details)
            else:
                case_id = file.directory or secrets.token_hex(8)
                title = Path(file.name).stem.strip()[:MAX_TITLE_LENGTH] or "Recording"
                insert_case(db, case_id, title, details, self._viewer.id)
            if not (imported_case and imported_case.timeline):
                enqueue(db, case_id, "analysis", interactive=bool(file.directory))
            attach(self._library, db, case_id, file, self._viewer.id)
        return AddResult(case_id, is_new=True)

    def authorize_details(self, details: CaseDetails) -> CaseDetails:
        """Return validated `details`. A trainee can add cases only as their own surgeon."""
        if details.procedure:
            self._library.procedures.load(details.procedure)
        check_date(details.date)
        if self._viewer.is_educator:
            return details
        if details.surgeon or details.surgeon_id not in (None, self._viewer.id):
            self._viewer.require("educator", "add a case of another surgeon")
        with self._library.begin_read() as db:
            query = "SELECT id FROM people WHERE id = ? AND role NOTNULL"
            is_on_roster = db.execute(query, (self._viewer.id,)).fetchall()
        return replace(details, surgeon_id=self._viewer.id if is_on_roster else None)

    def _require_path_access(self) -> None:
        self._viewer.require("administrator", "name a folder on the server")

    def _describe_external_file(self, path: Path) -> RecordingSource:
        if self._library.contains_path(path):
            raise PhaselibError(f"{get_display_name(path)} is the library's own copy of a case.")
        if not path.is_file():
            raise PhaselibError(f"{path} is missing.")
        return RecordingSource(
            compute_fingerprint(path), get_display_name(path), path.resolve(), None, _EMPTY_HEADER
        )

    def _find_case_without_recording(
        self, db: sqlite3.Connection, file: RecordingSource, details: CaseDetails
    ) -> Case | None:
        """Return the imported timeline or log row that `file` is the recording of, if any.

        Recorders reuse file names, so without `details.case_id` the duration must match too. A log
        row has no duration, so its date and surgeon must not differ from those in `details`.
        """
        duration_s = file.header.duration_s
        if details.case_id:
            self._viewer.check(db, self._viewer.can_edit_sql, details.case_id)
            case = queries.fetch_case(self._library, db, details.case_id)
            if case is None or case.parts:
                raise PhaselibError("That case is gone, or has a recording already.")
            if case.timeline:
                check_timeline_duration(case.timeline, case.title, duration_s or inf, file.name)
            return case
        rows = db.execute(
            f"SELECT id FROM cases WHERE imported_as = ? AND {self._viewer.can_edit_sql}",
            (make_name_key(Path(file.name).stem),),
        )
        matches = [
            case
            for row in rows.fetchall()
            if (case := queries.fetch_case(self._library, db, row["id"]))
            and not case.parts
            and details.procedure in (None, case.procedure)
            and (
                has_same_duration(case.timeline, duration_s)
                if case.timeline
                else _matches_details(db, case, details)
            )
        ]
        return matches[0] if len(matches) == 1 else None

    def _find_existing(
        self, db: sqlite3.Connection, file: RecordingSource, details: CaseDetails
    ) -> AddResult | None:
        """Return the case with the fingerprint of `file`, and relink it if its file is missing."""
        query = "SELECT * FROM parts WHERE fingerprint = ?"
        if not (row := db.execute(query, (file.fingerprint,)).fetchone()):
            return None
        if not (case := queries.fetch_case(self._library, db, row["case_id"], self._viewer)):
            raise PermissionDeniedError(
                f"{file.name} is in the library already. Ask an educator for its case."
            )
        stored_path = queries.parse_part_row(self._library, row).path
        if case.is_editable and not (
            stored_path.is_file() and compute_fingerprint(stored_path) == file.fingerprint
        ):
            db.execute(
                f"UPDATE parts SET {_LOCATION_ASSIGNMENTS_SQL} WHERE id = ?",
                (*file.location_columns, row["id"]),
            )
            set_job_state(db, "queued", (), case_id=case.id, states=("failed",))
            if case.audio_removed:  # the relinked file has its audio again
                enqueue(db, case.id, "scan", interactive=False)
        if case.is_editable:
            fill_missing_details(db, case.id, details)
        db.execute("DELETE FROM uploads WHERE id = ?", (file.directory,))
        return AddResult(case.id, is_new=False)

    def _update_grown_file(self, db: sqlite3.Connection, file: RecordingSource) -> AddResult | None:
        """Update the case of a file that has grown, as when a recorder or a browser resumes."""
        outside_path, directory, _, size_bytes = file.location_columns
        query = "SELECT * FROM parts WHERE (outside_path = ? OR folder = ?) AND size_bytes < ?"
        for row in db.execute(query, (outside_path, directory, size_bytes)).fetchall():
            if compute_fingerprint(file.path, row["size_bytes"]) == row["fingerprint"]:
                db.execute(
                    f"UPDATE parts SET {_LOCATION_ASSIGNMENTS_SQL}, fingerprint = ?, "
                    "duration_s = ? WHERE id = ?",
                    (*file.location_columns, file.fingerprint, file.header.duration_s, row["id"]),
                )
                db.execute("DELETE FROM uploads WHERE id = ?", (directory,))
                reset_derived_data(self._library, db, row["case_id"])
                return AddResult(row["case_id"], is_new=True)
        return None


def _matches_details(db: sqlite3.Connection, case: Case, details: CaseDetails) -> bool:
    surgeon_id = details.surgeon_id
    if details.surgeon:
        surgeon_id = find_person_id(db, details.surgeon) or -1  # a new name is another surgeon
    pairs = ((case.date, details.date), (case.surgeon_id, surgeon_id))
    return all(None in pair or pair[0] == pair[1] for pair in pairs)
