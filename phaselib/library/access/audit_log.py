"""The audit log of views, exports and deletions. It is written only if the library has accounts."""

import logging
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from phaselib.errors import get_user_message
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.storage.store import normalize_search_text
from phaselib.serialization import deserialize, stored_keys

_logger = logging.getLogger(__name__)
_VIEW_DEDUPLICATION_WINDOW_S = 1800
# Omits the title, which is often a file name with a patient's name and must not outlive its case.
_CASE_DESCRIPTION_SQL = """
    SELECT printf('Case %d: %s, %s, %s', cases.rowid, ifnull(nullif(procedure, ''), 'unrecognised'),
        ifnull(name, 'surgeon unknown'), ifnull(date, 'undated'))
    FROM cases LEFT JOIN people ON people.id = surgeon_id WHERE cases.id = ?
"""


@stored_keys("at who action what case_id title")
@dataclass(frozen=True)
class Event:
    at: float
    who: str
    action: str
    what: str
    case_id: str | None
    title: str | None
    """The case's title, or None if the case no longer exists."""


def has_accounts(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM accounts LIMIT 1").fetchall())


def record_event(
    db: sqlite3.Connection,
    actor_name: str,
    action: str,
    case_ids: Collection[str] = (),
    description: str = "",
) -> None:
    """Insert one event for each of `case_ids`, or one with `description` if there are none."""
    if not has_accounts(db):
        return
    case_details = [
        (row[0], case_id)
        for case_id in case_ids
        for row in db.execute(_CASE_DESCRIPTION_SQL, (case_id,))
    ]
    db.executemany(
        "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)",
        [
            (time.time(), actor_name, action, *details)
            for details in (case_details if case_ids else [(description, None)])
        ],
    )


class AuditLog(ViewerScopedStore):
    def record_view(self, case_id: str, action: str = "viewed") -> None:
        """Record `action` at most every 30 minutes, since a player requests a video repeatedly."""
        with self._begin_read_as_viewer(case_id) as db:
            query = "SELECT 1 FROM events WHERE case_id = ? AND who = ? AND action = ? AND at > ?"
            query_values = (
                case_id,
                self._viewer.name,
                action,
                time.time() - _VIEW_DEDUPLICATION_WINDOW_S,
            )
            if not has_accounts(db) or db.execute(query, query_values).fetchall():
                return
        with self._log_on_failure(action, [case_id]), self._library.begin_write() as db:
            if not db.execute(query, query_values).fetchall():
                record_event(db, self._viewer.name, action, [case_id])

    def record_export(self, kind: str, case_ids: Collection[str] = (), what: str = "") -> None:
        with self._begin_read_as_viewer(*case_ids) as db:
            if not has_accounts(db):
                return
        with self._log_on_failure(f"exported {kind}", case_ids), self._library.begin_write() as db:
            record_event(db, self._viewer.name, f"exported {kind}", case_ids, what)

    @contextmanager
    def _log_on_failure(self, action: str, case_ids: Collection[str]) -> Iterator[None]:
        """Send the event to the server log if the database cannot be written."""
        try:
            yield
        except sqlite3.OperationalError as error:
            if not (message := get_user_message(error)):
                raise
            event = " ".join([self._viewer.name, action, *case_ids])
            _logger.warning("Not recorded in the library's log: %s. %s", event, message)

    def list_latest(self, text: str = "", limit: int = -1) -> list[Event]:
        self._viewer.require("administrator", "read the log")
        words = normalize_search_text(text).split()[:50]
        filter_sql = " AND instr(fold(printf('%s %s %s %s', who, action, what, title)), ?)" * len(
            words
        )
        with self._library.begin_read() as db:
            rows = db.execute(
                "SELECT at, who, action, what, case_id, title FROM events LEFT JOIN cases "
                f"ON cases.id = case_id WHERE true {filter_sql} ORDER BY events.id DESC LIMIT ?",
                (*words, limit),
            )
            return [deserialize(Event, dict(row)) for row in rows]
