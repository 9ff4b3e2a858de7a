"""Who performed each step of a case."""

from collections.abc import Mapping

from phaselib.library.access.people import check_on_roster
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.records import Case


class PerformerStore(ViewerScopedStore):
    def assign(self, case: Case, performers: Mapping[str, int | None]) -> None:
        """Set the person id for each step in `performers`. None is someone not on the roster.

        A step assigned to the case's surgeon gets no row, so it follows a later change of surgeon.
        """
        if performers:
            self._viewer.require("educator", "say who performed a step")
        with self._begin_write_as_editor(case.id) as db:
            for step, person_id in performers.items():
                check_on_roster(db, person_id)
                db.execute("DELETE FROM performers WHERE case_id = ? AND step = ?", (case.id, step))
                db.execute(
                    "INSERT INTO performers SELECT id, ?, ? FROM cases "
                    "WHERE id = ? AND surgeon_id IS NOT ?",
                    (step, person_id, case.id, person_id),
                )
