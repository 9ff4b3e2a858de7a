"""A case's complications as events. `cases.complications` holds the types that occurred."""

import json
import sqlite3
from dataclasses import dataclass

from phaselib.errors import PhaselibError
from phaselib.library.access.permissions import PermissionDeniedError, ViewerScopedStore
from phaselib.library.records import Case, validate_single_line


@dataclass(frozen=True)
class ComplicationEvent:
    name: str
    at_s: float | None


class ComplicationStore(ViewerScopedStore):
    def list_events(self, case: Case) -> list[ComplicationEvent] | None:
        """Return the events with those without a time last, or None if none is recorded."""
        with self._begin_read_as_viewer(case.id) as db:
            if self._viewer.presenting or (names := _fetch_names(db, case.id)) is None:
                return None
            query = "SELECT name, at_s FROM complication_times WHERE case_id = ? ORDER BY at_s"
            events = [ComplicationEvent(*row) for row in db.execute(query, (case.id,))]
        timed_names = {event.name for event in events}
        return events + [ComplicationEvent(name, None) for name in names if name not in timed_names]

    def can_record(self, case: Case) -> bool:
        with self._begin_read_as_viewer(case.id) as db:
            return self._can_record(db, case.id)

    def add(self, case: Case, name: str, at_s: float | None) -> None:
        with self._begin_write_as_viewer(case.id) as db:
            name = validate_single_line(name, "a complication")
            self._store_names(db, case.id, [*(_fetch_names(db, case.id) or ()), name])
            if at_s is not None:
                case.check_within(at_s)
                db.execute(
                    "INSERT INTO complication_times SELECT NULL, ?1, ?2, ?3 WHERE NOT EXISTS "
                    "(SELECT 1 "
                    "FROM complication_times WHERE (case_id, name, at_s) = (?1, ?2, ?3))",
                    (case.id, name, at_s),
                )

    def remove(self, case: Case, name: str, at_s: float | None) -> None:
        """Remove one event. Removing the last leaves the complications not recorded."""
        with self._begin_write_as_viewer(case.id) as db:
            db.execute(
                "DELETE FROM complication_times WHERE (case_id, name, at_s) = (?, ?, ?)",
                (case.id, name, at_s),
            )
            query = "SELECT 1 FROM complication_times WHERE case_id = ? AND name = ?"
            has_other_time = bool(db.execute(query, (case.id, name)).fetchall())
            stored_names = _fetch_names(db, case.id)
            names = [other for other in stored_names or () if other != name or has_other_time]
            self._store_names(db, case.id, (names or None) if stored_names else stored_names)

    def record_none(self, case: Case, is_uneventful: bool) -> None:
        """Record that there was no complication, or withdraw that statement."""
        with self._begin_write_as_viewer(case.id) as db:
            if _fetch_names(db, case.id):
                raise PhaselibError("This case has a complication. Remove that first.")
            self._store_names(db, case.id, [] if is_uneventful else None)

    def _can_record(self, db: sqlite3.Connection, case_id: str) -> bool:
        condition = f"{self._viewer.can_edit_sql} OR {self._viewer.can_supervise_sql}"
        query = f"SELECT 1 FROM cases WHERE id = ? AND ({condition})"
        return bool(db.execute(query, (case_id,)).fetchall())

    def _store_names(self, db: sqlite3.Connection, case_id: str, names: list[str] | None) -> None:
        if not self._can_record(db, case_id):
            raise PermissionDeniedError(
                "Only an educator, or the case's surgeon or supervisor, can record a complication."
            )
        db.execute(
            "UPDATE cases SET complications = ?, complications_recorded = ? WHERE id = ?",
            (json.dumps([*dict.fromkeys(names or ())]), names is not None, case_id),
        )


def _fetch_names(db: sqlite3.Connection, case_id: str) -> list[str] | None:
    query = "SELECT complications FROM cases WHERE id = ? AND complications_recorded"
    row = db.execute(query, (case_id,)).fetchone()
    return json.loads(row[0]) if row else None
