"""Comments on moments of a case, their replies, and requests for a review."""

import sqlite3
import time
from collections.abc import Collection

from phaselib.errors import PhaselibError
from phaselib.library.access.audit_log import record_event
from phaselib.library.access.people import check_supervisor
from phaselib.library.access.permissions import PermissionDeniedError, ViewerScopedStore
from phaselib.library.records import MAX_COMMENT_LENGTH, Case, Comment, check_text_length
from phaselib.library.storage.schema import OWNER_ID

_COMMENTS_SQL = f"""
    SELECT comments.*, iif(author_id = {OWNER_ID}, '', author.name) AS author,
        reviewer.name AS reviewer,
        EXISTS (SELECT 1 FROM unread_comments WHERE comment_id = comments.id AND person_id = ?)
            AS is_unread
    FROM comments JOIN people AS author ON author.id = author_id
    LEFT JOIN people AS reviewer ON reviewer.id = reviewer_id
    WHERE case_id = ? ORDER BY at_s, ifnull(parent_id, comments.id), comments.id
"""
# The case's surgeon and supervisor, and everyone who takes part in the thread.
_NOTIFY_SQL = """
    INSERT INTO unread_comments SELECT person_id, :id FROM accounts
    WHERE person_id != :author AND person_id IN (
        SELECT surgeon_id FROM cases WHERE id = :case
        UNION SELECT supervisor_id FROM cases WHERE id = :case
        UNION SELECT author_id FROM comments WHERE :thread IN (id, parent_id) AND case_id = :case
        UNION SELECT reviewer_id FROM comments WHERE id = :thread
    )
"""


class CommentStore(ViewerScopedStore):
    def list_comments(self, case_id: str) -> list[Comment]:
        """Return the comments by moment, each followed by its replies."""
        with self._begin_read_as_viewer(case_id) as db:
            rows = db.execute(_COMMENTS_SQL, (self._viewer.id, case_id)).fetchall()
        return [
            Comment(
                row["id"],
                row["at_s"],
                row["text"],
                row["author"],
                self._can_change(row),
                row["written_at"],
                row["parent_id"],
                row["reviewer"],
                row["answered_at"] is not None,
                self._can_mark_answered(row),
                bool(row["is_unread"]),
            )
            for row in (() if self._viewer.presenting else rows)
        ]

    def save_comment(
        self, case: Case, at_s: float, text: str, comment_id: int | None = None
    ) -> int:
        """Add a comment, or change the one with `comment_id`, and return its id."""
        with self._begin_write_as_viewer(case.id) as db:
            text = _validate_text(text, "the comment")
            case.check_within(at_s)
            if not comment_id:
                return self._insert(db, case, at_s, text)
            self._check_changeable(db, case, comment_id)
            db.execute("UPDATE comments SET text = ? WHERE id = ?", (text, comment_id))
            db.execute(
                "UPDATE comments SET at_s = ? WHERE case_id = ? AND ifnull(parent_id, id) = ?",
                (at_s, case.id, comment_id),
            )
            return comment_id

    def request_review(self, case: Case, at_s: float, text: str, reviewer_id: int) -> int:
        """Ask `reviewer_id` about a moment, which lets them open and rate the case.

        They become the case's supervisor if it has none.
        """
        with self._begin_write_as_editor(case.id) as db:
            text = _validate_text(text, "your question")
            case.check_within(at_s)
            check_supervisor(db, reviewer_id)
            if reviewer_id in (self._viewer.id, case.surgeon_id):
                raise PhaselibError("Ask someone other than yourself and the case's surgeon.")
            db.execute(
                "UPDATE cases SET supervisor_id = ifnull(supervisor_id, ?) WHERE id = ?",
                (reviewer_id, case.id),
            )
            record_event(db, self._viewer.name, "asked for a review", [case.id])
            return self._insert(db, case, at_s, text, reviewer_id=reviewer_id)

    def get_last_reviewer_id(self) -> int | None:
        """Return the person whom the viewer last asked for a review."""
        with self._library.begin_read() as db:
            row = db.execute(
                "SELECT reviewer_id FROM comments WHERE reviewer_id NOTNULL AND author_id = ? "
                "ORDER BY id DESC",
                (self._viewer.id,),
            ).fetchone()
        return row[0] if row else None

    def reply(self, case: Case, comment_id: int, text: str) -> int:
        """Add a reply. One from the reviewer or from an educator answers a request."""
        with self._begin_write_as_viewer(case.id) as db:
            text, parent = _validate_text(text, "the reply"), self._fetch(db, case, comment_id)
            parent = self._fetch(db, case, parent["parent_id"]) if parent["parent_id"] else parent
            is_own_question = parent["author_id"] == self._viewer.id != OWNER_ID
            if self._can_mark_answered(parent) and not is_own_question:
                _set_answered(db, parent["id"], True)
            return self._insert(db, case, parent["at_s"], text, parent_id=parent["id"])

    def set_answered(self, case: Case, comment_id: int, is_answered: bool) -> None:
        with self._begin_write_as_viewer(case.id) as db:
            if not self._can_mark_answered(self._fetch(db, case, comment_id)):
                raise PermissionDeniedError(
                    "Only an educator, or those who asked and were asked, can mark a request."
                )
            _set_answered(db, comment_id, is_answered)

    def mark_read(self, case: Case, comment_ids: Collection[int]) -> None:
        with self._begin_write_as_viewer(case.id) as db:
            db.executemany(
                "DELETE FROM unread_comments WHERE person_id = ? AND comment_id = ?",
                [(self._viewer.id, comment_id) for comment_id in comment_ids],
            )

    def delete_comment(self, case: Case, comment_id: int) -> None:
        """Delete a comment with its replies. Other people's replies need an administrator."""
        with self._begin_write_as_viewer(case.id) as db:
            self._check_changeable(db, case, comment_id)
            replies = db.execute("SELECT * FROM comments WHERE parent_id = ?", (comment_id,))
            if not all(map(self._can_change, replies.fetchall())):
                raise PermissionDeniedError("Someone has replied to this comment, so it stays.")
            db.execute("DELETE FROM comments WHERE id = ?", (comment_id,))

    def _insert(
        self,
        db: sqlite3.Connection,
        case: Case,
        at_s: float,
        text: str,
        parent_id: int | None = None,
        reviewer_id: int | None = None,
    ) -> int:
        rows = db.execute(
            "INSERT INTO comments SELECT NULL, id, ?, ?, ?, ?, ?, ?, NULL FROM cases WHERE id = ? "
            "RETURNING id",
            (at_s, text, self._viewer.id, time.time(), parent_id, reviewer_id, case.id),
        ).fetchall()
        if not rows:
            raise PhaselibError("This case has been deleted.")
        comment_id: int = rows[0][0]
        values = {"id": comment_id, "author": self._viewer.id, "case": case.id}
        db.execute(_NOTIFY_SQL, values | {"thread": parent_id or comment_id})
        return comment_id

    def _can_change(self, row: sqlite3.Row) -> bool:
        return row["author_id"] == self._viewer.id or self._viewer.is_administrator

    def _can_mark_answered(self, row: sqlite3.Row) -> bool:
        is_party = self._viewer.id in (row["author_id"], row["reviewer_id"])
        return row["reviewer_id"] is not None and (is_party or self._viewer.is_educator)

    def _fetch(self, db: sqlite3.Connection, case: Case, comment_id: int) -> sqlite3.Row:
        query = "SELECT * FROM comments WHERE case_id = ? AND id = ?"
        row: sqlite3.Row | None = db.execute(query, (case.id, comment_id)).fetchone()
        if not row:
            raise PhaselibError("This comment has been deleted.")
        return row

    def _check_changeable(self, db: sqlite3.Connection, case: Case, comment_id: int) -> None:
        if not self._can_change(self._fetch(db, case, comment_id)):
            raise PermissionDeniedError("Only its author can change a comment.")


def _validate_text(text: str, noun: str) -> str:
    if not (text := text.strip()):
        raise PhaselibError(f"Write {noun} first.")
    check_text_length(text, MAX_COMMENT_LENGTH, "a comment")
    return text


def _set_answered(db: sqlite3.Connection, comment_id: int, is_answered: bool) -> None:
    answered_at = time.time() if is_answered else None
    db.execute("UPDATE comments SET answered_at = ? WHERE id = ?", (answered_at, comment_id))
