"""Trainees' goals, and the committee's signed reviews."""

import datetime
import sqlite3
from dataclasses import replace

from phaselib.errors import PhaselibError
from phaselib.library.access.audit_log import record_event
from phaselib.library.access.people import check_on_roster
from phaselib.library.access.permissions import PermissionDeniedError, ViewerScopedStore
from phaselib.library.assessment.review_records import Decision, Goal, TraineeReview
from phaselib.library.records import MAX_COMMENT_LENGTH, check_text_length, validate_single_line
from phaselib.library.storage.schema import OWNER_ID
from phaselib.serialization import from_json, to_json
from phaselib.workflow.periods import Period


class ReviewStore(ViewerScopedStore):
    def check_readable(self, person_id: int | None) -> None:
        """Check access to the review of `person_id`, or to everyone's if it is None."""
        if self._viewer.presenting:
            raise PermissionDeniedError("Committee reviews are hidden in presentation mode.")
        if person_id != self._viewer.id:
            self._viewer.require("educator", "see other people's reviews")

    def can_decide(self, person_id: int) -> bool:
        return self._viewer.is_educator and person_id != self._viewer.id

    def list_goals(self, person_id: int) -> tuple[Goal, ...]:
        self.check_readable(person_id)
        with self._library.begin_read() as db:
            query = "SELECT id, text, set_on, is_met FROM goals WHERE person_id = ? ORDER BY id"
            return tuple(
                Goal(goal_id, text, datetime.date.fromisoformat(set_on), bool(is_met))
                for goal_id, text, set_on, is_met in db.execute(query, (person_id,))
            )

    def add_goal(self, person_id: int, text: str) -> None:
        self._check_can_decide(person_id)
        values = (person_id, validate_single_line(text, "a goal"), str(datetime.date.today()))
        with self._library.begin_write() as db:
            check_on_roster(db, person_id)
            db.execute("INSERT INTO goals VALUES (NULL, ?, ?, ?, 0)", values)

    def set_goal_met(self, person_id: int, goal_id: int, is_met: bool) -> None:
        self._check_can_decide(person_id)
        with self._library.begin_write() as db:
            query = "UPDATE goals SET is_met = ? WHERE person_id = ? AND id = ?"
            db.execute(query, (is_met, person_id, goal_id))

    def delete_goal(self, person_id: int, goal_id: int) -> None:
        self._check_can_decide(person_id)
        with self._library.begin_write() as db:
            db.execute("DELETE FROM goals WHERE person_id = ? AND id = ?", (person_id, goal_id))

    def list_signed_periods(self, person_id: int) -> list[Period]:
        """Return the periods of the person's signed reviews, the latest first."""
        self.check_readable(person_id)
        with self._library.begin_read() as db:
            query = "SELECT since, until FROM reviews WHERE person_id = ? ORDER BY until DESC"
            rows = db.execute(query, (person_id,))
            return [Period(*map(datetime.date.fromisoformat, row)) for row in rows]

    def get_signed(self, person_id: int, period: Period) -> TraineeReview | None:
        self.check_readable(person_id)
        with self._library.begin_read() as db:
            if not (row := _fetch_review(db, person_id, period)):
                return None
            query = (
                "SELECT text, signed_by, signed_on FROM decisions WHERE review_id = ? ORDER BY id"
            )
            decisions = tuple(
                Decision(text, signed_by, datetime.date.fromisoformat(signed_on))
                for text, signed_by, signed_on in db.execute(query, (row["id"],))
            )
        return replace(from_json(TraineeReview, row["figures"]), decisions=decisions)

    def sign(self, review: TraineeReview, text: str, signer_name: str = "") -> None:
        """Freeze `review` with the decision `text`. If it is signed, append `text` as an addendum.

        `signer_name` is used only in a library without accounts.
        """
        self._check_can_decide(review.person_id)
        if not (text := text.strip()):
            raise PhaselibError("Write the committee's decision first.")
        check_text_length(text, MAX_COMMENT_LENGTH, "a decision")
        if self._viewer.id != OWNER_ID:
            signer_name = self._viewer.name
        signer_name = validate_single_line(signer_name, "the name of the person who signs")
        period = review.period
        with self._library.begin_write() as db:
            check_on_roster(db, review.person_id)
            if (row := _fetch_review(db, review.person_id, period)) and not review.decisions:
                raise PhaselibError(
                    "This review has been signed meanwhile. Read the decision first."
                )
            values = (review.person_id, str(period.since), str(period.until), to_json(review))
            review_id = (
                row["id"]
                if row
                else db.execute("INSERT INTO reviews VALUES (NULL, ?, ?, ?, ?)", values).lastrowid
            )
            db.execute(
                "INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?)",
                (review_id, text, signer_name, str(datetime.date.today())),
            )
            description = f"{review.name}, {period.label}"
            record_event(db, self._viewer.name, "signed a review", description=description)

    def _check_can_decide(self, person_id: int) -> None:
        if not self.can_decide(person_id):
            raise PermissionDeniedError("Only an educator can do that, and only for someone else.")


def _fetch_review(db: sqlite3.Connection, person_id: int, period: Period) -> sqlite3.Row | None:
    query = "SELECT id, figures FROM reviews WHERE (person_id, since, until) = (?, ?, ?)"
    row: sqlite3.Row | None = db.execute(
        query, (person_id, str(period.since), str(period.until))
    ).fetchone()
    return row
