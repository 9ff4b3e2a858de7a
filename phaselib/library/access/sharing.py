"""Sharing a case with trainees who did not participate in it."""

from collections.abc import Collection

from phaselib.library.access.audit_log import record_event
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.records import Case


class Sharing(ViewerScopedStore):
    def list_recipients(self, case: Case) -> dict[int, tuple[str, bool]]:
        """Return each trainee's name and whether `case` is shared with them, by person id.

        Educators are omitted, since they can read every case.
        """
        with self._begin_read_as_viewer(case.id) as db:
            rows = db.execute(
                "SELECT id, name, id IN (SELECT person_id FROM shares WHERE case_id = ?) "
                "FROM accounts JOIN people ON id = person_id "
                "WHERE access = 'trainee' AND id NOT IN (?, ?) ORDER BY fold(name)",
                (case.id, self._viewer.id, case.surgeon_id or 0),
            )
            return {person_id: (name, bool(is_shared)) for person_id, name, is_shared in rows}

    def share(self, case: Case, person_ids: Collection[int]) -> None:
        """Share `case` with exactly `person_ids`, who can then view it and comment on it."""
        recipients = self.list_recipients(case)
        with self._begin_write_as_editor(case.id) as db:
            for person_id, (name, is_shared) in recipients.items():
                if is_shared == (person_id in person_ids):
                    continue
                db.execute(
                    "DELETE FROM shares WHERE case_id = ? AND person_id = ?"
                    if is_shared
                    else "REPLACE INTO shares SELECT id, person_id FROM cases, accounts "
                    "WHERE id = ? AND person_id = ?",
                    (case.id, person_id),
                )
                action = f"{'stopped sharing' if is_shared else 'shared'} with {name}"
                record_event(db, self._viewer.name, action, [case.id])
