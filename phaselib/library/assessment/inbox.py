"""What is waiting for the viewer."""

import datetime
from dataclasses import dataclass

from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.storage.job_queue import FAILED_JOB_SQL
from phaselib.library.storage.schema import OWNER_ID
from phaselib.rubrics import OVERALL_ID

_RATING_WINDOW = datetime.timedelta(30)
_COMMENTS_SQL = f"""
    SELECT cases.id, title, at_s, comments.id, text, iif(author_id = {OWNER_ID}, '', author.name),
        ifnull(reviewer.name, ''), written_at
    FROM comments JOIN cases ON cases.id = case_id JOIN people AS author ON author.id = author_id
    LEFT JOIN people AS reviewer ON reviewer.id = reviewer_id
"""
_IS_OPEN_SQL = "reviewer_id NOTNULL AND answered_at ISNULL"


@dataclass(frozen=True)
class InboxComment:
    case_id: str
    case_title: str
    at_s: float
    id: int
    text: str
    author: str
    reviewer: str
    written_at: float


class Inbox(ViewerScopedStore):
    """Every list is empty in presentation mode. Without accounts, the owner gets everyone's."""

    def list_requests_to_answer(self) -> list[InboxComment]:
        return self._list_comments(f"{_IS_OPEN_SQL} AND {self._is_viewer_sql('reviewer_id')}")

    def list_unanswered_sent_requests(self) -> list[InboxComment]:
        if self._viewer.id == OWNER_ID:
            return []
        return self._list_comments(f"{_IS_OPEN_SQL} AND {self._is_viewer_sql('author_id')}")

    def list_unread_comments(self) -> list[InboxComment]:
        """Return the unread comments, except those in `list_requests_to_answer`."""
        return self._list_comments(
            f"comments.id IN (SELECT comment_id FROM unread_comments WHERE person_id = "
            f"{self._viewer.id:d}) AND NOT ({_IS_OPEN_SQL} AND reviewer_id = {self._viewer.id:d})"
        )

    def list_unrated_case_ids(self) -> list[str]:
        """Return the last 30 days' cases that the viewer supervised and has not rated."""
        since = datetime.date.today() - _RATING_WINDOW
        return self._list_case_ids(
            f"{self._is_viewer_sql('supervisor_id')} AND supervisor_id IS NOT surgeon_id "
            f"AND ifnull(date, date(added_at, 'unixepoch')) >= '{since}' AND NOT EXISTS ("
            "SELECT 1 FROM ratings WHERE case_id = cases.id AND role = 'supervisor' "
            f"AND rubric = '{OVERALL_ID}' AND rater_id IN (supervisor_id, {OWNER_ID}))"
        )

    def list_failed_case_ids(self) -> list[str]:
        """Return the cases that the viewer can edit and that have a failed job."""
        return self._list_case_ids(f"{self._viewer.can_edit_sql} AND {FAILED_JOB_SQL}")

    def _is_viewer_sql(self, column: str) -> str:
        is_owner = self._viewer.id == OWNER_ID
        return f"{column} NOTNULL" if is_owner else f"{column} = {self._viewer.id:d}"

    def _list_case_ids(self, condition: str) -> list[str]:
        query = (
            f"SELECT id FROM cases WHERE {self._build_where_sql(condition)} ORDER BY added_at DESC"
        )
        with self._library.begin_read() as db:
            return [row[0] for row in db.execute(query)]

    def _list_comments(self, condition: str) -> list[InboxComment]:
        query = f"{_COMMENTS_SQL} WHERE {self._build_where_sql(condition)} ORDER BY written_at DESC"
        with self._library.begin_read() as db:
            return [InboxComment(*row) for row in db.execute(query)]

    def _build_where_sql(self, condition: str) -> str:
        return (
            "false" if self._viewer.presenting else f"{condition} AND {self._viewer.can_read_sql}"
        )
