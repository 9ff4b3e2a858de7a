"""Invalidation of the data that is derived from a case's recording."""

import sqlite3
from typing import Literal, get_args

from phaselib.library.cases.evidence import drop_speech_evidence
from phaselib.library.records import JobKind
from phaselib.library.storage.job_queue import delete_jobs
from phaselib.library.storage.store import Library

type Change = Literal["files", "procedure", "audio", "orientation"]

_STALE_ROWS: dict[str, set[Change]] = {
    "DELETE FROM evidence WHERE case_id = ?": {"files", "procedure"},
    "DELETE FROM exhibits WHERE case_id = ?": {"files", "procedure", "orientation"},
    "DELETE FROM stills WHERE case_id = ?": {"files", "orientation"},
    "DELETE FROM scans WHERE case_id = ?": {"files"},
    "DELETE FROM text_regions WHERE case_id = ? AND detected ISNULL": {"files"},
    "UPDATE cases SET withheld = NULL WHERE id = ?": {"files", "procedure"},
    "UPDATE cases SET warnings = '[]' WHERE id = ?": {"files"},
    "UPDATE recordings SET plays_as_is = NULL WHERE case_id = ?": {"files"},
    "UPDATE recordings SET duration_s = NULL, has_sound = NULL WHERE case_id = ?": {"files"},
}
_STALE_JOBS: dict[Change, tuple[JobKind, ...]] = {
    "files": get_args(JobKind),
    "procedure": ("analysis", "gallery", "speech"),
    "audio": ("speech", "scan"),
}


def invalidate_derived_data(
    library: Library, db: sqlite3.Connection, case_id: str, change: Change
) -> None:
    """Remove the rows, jobs and files that `change` makes stale. The caller enqueues new jobs."""
    for statement, changes in _STALE_ROWS.items():
        if change in changes:
            db.execute(statement, (case_id,))
    if change in _STALE_JOBS:
        delete_jobs(db, _STALE_JOBS[change], case_id=case_id)
        drop_speech_evidence(db, case_id)
    if change == "files":
        delete_jobs(db, ("clip",), options_contain=case_id)
        library.remove_features(case_id)
        library.get_thumbnail_path(case_id).unlink(missing_ok=True)
