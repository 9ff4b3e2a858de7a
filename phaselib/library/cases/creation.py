"""Insertion of a new case's rows, from either a recording or an annotation file."""

import os
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path

from phaselib.library.access.people import check_on_roster, find_or_add_person
from phaselib.library.cases import queries
from phaselib.library.cases.revisions import add_revision
from phaselib.library.records import CaseDetails
from phaselib.library.storage.job_queue import enqueue
from phaselib.library.storage.store import Library
from phaselib.media.validation import Header
from phaselib.timeline import Timeline, is_within_duration


@dataclass(frozen=True)
class RecordingSource:
    """A recording file that is about to be attached to a case."""

    fingerprint: str
    name: str
    path: Path
    directory: str | None
    """Name of an upload's directory under `cases/`. None for a file outside the library."""
    header: Header

    @property
    def location_columns(self) -> tuple[bytes | None, str | None, str | None, int]:
        """The values of the columns `outside_path`, `folder`, `stored` and `size_bytes`."""
        size_bytes = self.path.stat().st_size
        if self.directory:
            return None, self.directory, self.path.name, size_bytes
        return os.fsencode(self.path), None, None, size_bytes


def get_display_name(path: Path) -> str:
    return os.fsencode(path.name).decode(errors="replace")


def insert_case(
    db: sqlite3.Connection, case_id: str, title: str, details: CaseDetails, added_by: int
) -> None:
    db.execute(
        "INSERT INTO cases (id, procedure, title, added_by, added_at) VALUES (?, ?, ?, ?, ?)",
        (case_id, details.procedure or "", title, added_by, time.time()),
    )
    db.execute("INSERT INTO case_masks SELECT ?, id FROM masks WHERE for_new_cases", (case_id,))
    fill_missing_details(db, case_id, details)


def fill_missing_details(db: sqlite3.Connection, case_id: str, details: CaseDetails) -> None:
    """Set the surgeon and date from `details`, where the case has none yet."""
    if not (details.surgeon_id or details.surgeon or details.date):
        return
    check_on_roster(db, surgeon_id := details.surgeon_id)
    no_surgeon_cursor = db.execute(
        "SELECT 1 FROM cases WHERE id = ? AND surgeon_id ISNULL", (case_id,)
    )
    if details.surgeon and no_surgeon_cursor.fetchall():
        surgeon_id = find_or_add_person(db, details.surgeon, "Trainee")
    db.execute(
        "UPDATE cases SET surgeon_id = ifnull(surgeon_id, ?), date = ifnull(date, ?) WHERE id = ?",
        (surgeon_id, details.date and details.date.isoformat(), case_id),
    )


def attach(
    library: Library, db: sqlite3.Connection, case_id: str, file: RecordingSource, viewer_id: int
) -> None:
    """Attach `file` as the recording of `case_id`.

    A case that has a timeline gets no analysis job, so a scan job reads its properties.
    """
    db.execute(
        "INSERT INTO parts VALUES (NULL, ?, 0, ?, ?, ?, ?, ?, ?, ?)",
        (case_id, file.fingerprint, file.name, *file.location_columns, file.header.duration_s),
    )
    db.execute("INSERT INTO recordings (case_id) VALUES (?)", (case_id,))
    case = queries.fetch_case(library, db, case_id)
    if case and case.timeline:
        if (
            closed_timeline := case.timeline.close_last_segment(file.header.duration_s)
        ) != case.timeline:
            add_revision(
                db, case_id, closed_timeline, confirmed_by=viewer_id if case.confirmed else None
            )
        enqueue(db, case_id, "scan", interactive=bool(file.directory))


def has_same_duration(timeline: Timeline, duration_s: float | None) -> bool:
    """Return whether `timeline` matches `duration_s`, allowing for an unlabeled tail."""
    return bool(
        duration_s
        and 0.75 * duration_s - 30 <= timeline.duration_s
        and is_within_duration(timeline, duration_s)
    )
