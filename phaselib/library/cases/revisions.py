"""Timeline revisions. None is overwritten, and a confirmed one takes precedence over drafts."""

import json
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import replace

from phaselib.errors import PhaselibError
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.cases import queries
from phaselib.library.records import Case, Revision
from phaselib.library.storage.job_queue import UNFINISHED_STATES, delete_jobs
from phaselib.timeline import Timeline, check_timeline_duration


class Revisions(ViewerScopedStore):
    """Revision history. A write fails if the case has changed since the caller loaded it."""

    def list_history(self, case: Case) -> list[Revision]:
        """Return the revisions of `case`, newest first."""
        with self._begin_read_as_viewer(case.id) as db:
            rows = db.execute("SELECT * FROM revisions WHERE case_id = ? ORDER BY -id", (case.id,))
            return [
                Revision(
                    row["id"],
                    row["created_at"],
                    Timeline.from_dict(json.loads(row["timeline"])),
                    row["confirmed_by"] is not None,
                    row["model"],
                )
                for row in rows
            ]

    def store(self, case: Case, timeline: Timeline) -> None:
        """Add `timeline`, such as that of an earlier revision, as a confirmed revision."""
        if case.duration_s:
            check_timeline_duration(timeline, case.title, case.duration_s, "its recording")
        with self._begin_write_as_editor(case.id) as db:
            self._check_unchanged(db, case)
            add_revision(db, case.id, replace(timeline, doubts=()), confirmed_by=self._viewer.id)

    def revert_to_draft(self, case: Case) -> None:
        """Undo the confirmation of an unedited draft, which makes that draft current again."""
        assert case.confirmed and case.model
        with self._begin_write_as_editor(case.id) as db:
            self._check_unchanged(db, case)
            db.execute("DELETE FROM revisions WHERE id = ?", (case.revision,))

    def _check_unchanged(self, db: sqlite3.Connection, case: Case) -> None:
        current_case = queries.fetch_case(self._library, db, case.id)
        if current_case is None or current_case.revision != case.revision:
            raise PhaselibError("This case has changed since it was shown. Look at it again first.")


def fetch_timeline(db: sqlite3.Connection, case_id: str, revision: int | None) -> Timeline | None:
    """Return the timeline of `revision`, or of the most recently added one if that is None."""
    row = db.execute(
        "SELECT timeline FROM revisions WHERE case_id = ? AND id = ifnull(?, id) ORDER BY -id",
        (case_id, revision),
    ).fetchone()
    return Timeline.from_dict(json.loads(row[0])) if row else None


def splice_draft(db: sqlite3.Connection, case: Case, draft: Timeline) -> Timeline:
    """Return `draft`, which covers the trim of `case`, with the previous steps outside the trim."""
    previous = fetch_timeline(db, case.id, None)
    is_usable = previous and previous.procedure == draft.procedure
    return previous.splice(draft, case.trim) if previous and is_usable else draft


def add_revision(
    db: sqlite3.Connection,
    case_id: str,
    timeline: Timeline,
    *,
    model: str | None = None,
    model_warnings: Sequence[str] = (),
    confirmed_by: int | None = None,
) -> None:
    """Insert a revision. `model_warnings` are stored with it, so a later one does not show them."""
    if model is None and (previous := fetch_timeline(db, case_id, None)):
        timeline = replace(timeline, out_of_view=previous.out_of_view)  # these spans stay blanked
    json_values = (json.dumps(timeline.to_dict()), json.dumps(model_warnings))
    db.execute(
        "INSERT INTO revisions (case_id, created_at, model, timeline, cautions, confirmed_by) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        (case_id, time.time(), model, *json_values, confirmed_by),
    )
    db.execute("UPDATE cases SET procedure = ? WHERE id = ?", (timeline.procedure, case_id))
    if confirmed_by:  # a pending analysis or a stored rejection no longer applies
        delete_jobs(db, ("analysis",), case_id=case_id, states=UNFINISHED_STATES)
        db.execute("UPDATE cases SET withheld = NULL WHERE id = ?", (case_id,))
