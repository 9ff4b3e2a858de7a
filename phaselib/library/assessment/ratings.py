"""Scores that a supervisor or the surgeon gives to a case. A rating is about the case's surgeon."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from phaselib.errors import PhaselibError
from phaselib.library.access.audit_log import record_event
from phaselib.library.access.permissions import PermissionDeniedError, ViewerScopedStore
from phaselib.library.records import Case
from phaselib.library.storage.schema import OWNER_ID
from phaselib.rubrics import Rubric

RaterRole = Literal["supervisor", "self"]


@dataclass(frozen=True, slots=True)
class Rating:
    """One rater's scores for one case on one rubric."""

    case_id: str
    role: RaterRole
    rater_id: int
    """`OWNER_ID` for a rater who is not named."""
    rubric_id: str
    scores: Mapping[str, int]
    """Scores by item id. An item that was not scored is absent."""
    rated_at: float


class RatingStore(ViewerScopedStore):
    def list_rubrics(self, procedure_id: str | None) -> list[Rubric]:
        procedure = self._library.procedures.load(procedure_id) if procedure_id else None
        return self._library.rubrics.list_for_procedure(procedure)

    def list_for_case(self, case_id: str) -> list[Rating]:
        with self._begin_read_as_viewer(case_id) as db:
            return self._fetch(db, "cases.id = ?", case_id)

    def list_for_procedure(self, procedure_id: str, surgeon_id: int | None = None) -> list[Rating]:
        with self._library.begin_read() as db:
            condition = "procedure = ?1 AND (?2 ISNULL OR surgeon_id = ?2)"
            return self._fetch(db, condition, procedure_id, surgeon_id)

    def get_rater_ids(self, case: Case) -> dict[RaterRole, int]:
        """Return the roles in which the viewer may rate `case`, each with the id that is stored."""
        with self._begin_read_as_viewer(case.id) as db:
            return self._get_rater_ids(db, case.id)

    def set_score(
        self, case: Case, role: RaterRole, rubric_id: str, item_id: str, score: int | None
    ) -> None:
        """Store the viewer's score for one item, or clear it if `score` is None."""
        with self._begin_write_as_viewer(case.id) as db:
            if (rater_id := self._get_rater_ids(db, case.id).get(role)) is None:
                raise PermissionDeniedError(
                    "Only an educator or the case's supervisor can rate it, besides its surgeon."
                )
            rubric = self.get_rubric(case.procedure, rubric_id)
            if score is not None and score not in rubric.get_score_range(item_id):
                raise PhaselibError(f'{rubric.name} has no score {score} for "{item_id}".')
            store_score(db, case.id, role, rater_id, rubric_id, item_id, score)

    def remove(self, case: Case, role: RaterRole, rater_id: int, rubric_id: str) -> None:
        """Remove another person's rating, such as one given to the wrong case."""
        with self._begin_write_as_viewer(case.id) as db:
            if not self.can_remove(case):
                raise PermissionDeniedError(
                    "Only an educator who is not the case's surgeon can remove a rating."
                )
            db.execute(
                "DELETE FROM ratings WHERE (case_id, role, rater_id, rubric) = (?, ?, ?, ?)",
                (case.id, role, rater_id, rubric_id),
            )
            record_event(db, self._viewer.name, "removed a rating", [case.id])

    def can_remove(self, case: Case) -> bool:
        with self._begin_read_as_viewer(case.id):
            return self._viewer.is_educator and case.surgeon_id != self._viewer.id

    def get_rubric(self, procedure_id: str | None, rubric_id: str) -> Rubric:
        for rubric in self.list_rubrics(procedure_id):
            if rubric.id == rubric_id:
                return rubric
        raise PhaselibError(f'This procedure has no rubric "{rubric_id}". Reload the page.')

    def _get_rater_ids(self, db: sqlite3.Connection, case_id: str) -> dict[RaterRole, int]:
        row = db.execute(
            f"SELECT surgeon_id, supervisor_id, {self._viewer.can_supervise_sql}, EXISTS (SELECT 1 "
            "FROM ratings WHERE case_id = cases.id AND role = 'supervisor' AND rater_id = ?) "
            "FROM cases WHERE id = ?",
            (OWNER_ID, case_id),
        ).fetchone()
        if not row:
            raise PhaselibError("This case has been deleted.")
        surgeon_id, supervisor_id, can_supervise, has_unnamed_rating = row
        if self._viewer.id == OWNER_ID:  # without accounts, the owner enters both ratings
            rater_id = OWNER_ID if has_unnamed_rating else supervisor_id or OWNER_ID
            return (
                {"supervisor": rater_id, "self": surgeon_id}
                if surgeon_id
                else {"supervisor": rater_id}
            )
        if self._viewer.id == surgeon_id:
            return {"self": surgeon_id}
        return {"supervisor": self._viewer.id} if can_supervise else {}

    def _fetch(self, db: sqlite3.Connection, condition: str, *values: object) -> list[Rating]:
        """Omit ratings whose role no longer fits their rater, after a change of surgeon."""
        if self._viewer.presenting:
            return []
        cursor = db.execute(
            "SELECT case_id, role, rater_id, rubric, item, score, rated_at "
            f"FROM ratings JOIN cases ON cases.id = case_id WHERE {condition} "
            f"AND {self._viewer.can_read_rating_sql} AND (role = 'self') = (rater_id IS "
            "surgeon_id) "
            "ORDER BY case_id, role, rater_id, rubric",
            values,
        )
        cursor.row_factory = None
        return [
            Rating(*key, {row[4]: row[5] for row in rows}, max(row[6] for row in rows))  # type: ignore[call-arg]
            for key, group in groupby(cursor, lambda row: row[:4])
            for rows in [list(group)]
        ]


def store_score(
    db: sqlite3.Connection,
    case_id: str,
    role: RaterRole,
    rater_id: int,
    rubric_id: str,
    item_id: str,
    score: int | None,
    rated_at: float | None = None,
) -> None:
    key = (case_id, role, rater_id, rubric_id, item_id)
    if score is None:
        db.execute(
            "DELETE FROM ratings WHERE (case_id, role, rater_id, rubric, item) = (?, ?, ?, ?, ?)",
            key,
        )
    else:
        values = (*key, score, rated_at or time.time())
        db.execute("REPLACE INTO ratings VALUES (?, ?, ?, ?, ?, ?, ?)", values)


def merge_ratings(db: sqlite3.Connection, sources: Sequence[Case]) -> None:
    """Copy the ratings of `sources` to the first of them. Contradictory scores are an error."""
    for case in sources[1:]:
        case_ids = (sources[0].id, case.id)
        if db.execute(
            "SELECT 1 FROM ratings AS a JOIN ratings AS b USING (role, rater_id, rubric, item) "
            "WHERE a.case_id = ? AND b.case_id = ? AND a.score != b.score",
            case_ids,
        ).fetchall():
            raise PhaselibError(
                f"One person has given {case.title} other scores than an earlier part. Remove one "
                "of the two ratings first."
            )
        db.execute(
            "INSERT OR IGNORE INTO ratings SELECT ?, role, rater_id, rubric, item, score, rated_at "
            "FROM ratings WHERE case_id = ?",
            case_ids,
        )
