"""The viewer and their permissions. All access rules are defined in this module."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, get_args

from phaselib.errors import PhaselibError
from phaselib.library.storage.schema import OWNER_ID
from phaselib.library.storage.store import Library

Access = Literal["trainee", "educator", "administrator"]
"""Access levels in ascending order. Each includes the permissions of those before it."""
ACCESS_LEVELS: tuple[Access, ...] = get_args(Access)


class PermissionDeniedError(PhaselibError):
    """The viewer lacks permission for the operation."""


@dataclass(frozen=True)
class Viewer:
    """The current user. The default is the owner: anyone who can open the library directory."""

    id: int = OWNER_ID
    name: str = "Command line"
    access: Access = "administrator"
    presenting: bool = False

    @property
    def is_educator(self) -> bool:
        return self.has_access("educator")

    @property
    def is_administrator(self) -> bool:
        return self.has_access("administrator")

    def has_access(self, access: Access) -> bool:
        return ACCESS_LEVELS.index(self.access) >= ACCESS_LEVELS.index(access)

    def require(self, access: Access, action: str) -> None:
        """Raise `PermissionDeniedError` without `access`. `action` completes "Only an ... can"."""
        if not self.has_access(access):
            raise PermissionDeniedError(f"Only an {access} can {action}.")

    @property
    def can_edit_sql(self) -> str:
        """SQL condition on `cases` for editing: the viewer is the surgeon, or else added it."""
        is_owner_sql = f"(ifnull(cases.surgeon_id, cases.added_by) = {self.id:d})"
        return "true" if self.is_educator else is_owner_sql

    @property
    def can_delete_sql(self) -> str:
        """SQL condition on `cases` for deleting.

        Trainees may delete only cases that they added and that no supervisor has rated, so they
        cannot prune their own record.
        """
        if self.is_educator:
            return "true"
        return f"({self.can_edit_sql} AND cases.added_by = {self.id:d} AND {self.is_unlocked_sql})"

    @property
    def is_unlocked_sql(self) -> str:
        """SQL condition on `cases` for changes that would remove a supervisor's rating."""
        rated_sql = "SELECT 1 FROM ratings WHERE case_id = cases.id AND role = 'supervisor'"
        return "true" if self.is_educator else f"NOT EXISTS ({rated_sql})"

    @property
    def can_supervise_sql(self) -> str:
        """SQL condition on `cases`: the viewer supervised it, or was asked to review it."""
        requested_sql = f"SELECT case_id FROM comments WHERE reviewer_id = {self.id:d}"
        condition = f"(cases.supervisor_id IS {self.id:d} OR cases.id IN ({requested_sql}))"
        return "true" if self.is_educator else condition

    @property
    def can_read_rating_sql(self) -> str:
        """SQL condition on `ratings` joined to `cases`: the viewer gave or received the rating."""
        condition = f"({self.id:d} IN (cases.surgeon_id, ratings.rater_id) AND {self.can_read_sql})"
        return "true" if self.is_educator else condition

    @property
    def can_read_sql(self) -> str:
        """SQL condition on `cases` for reading."""
        if self.is_educator:
            return "true"
        person_filter = f"WHERE person_id = {self.id:d}"
        related_cases_sql = (
            f"SELECT case_id FROM shares {person_filter} UNION SELECT case_id FROM performers "
            f"{person_filter}"
        )
        return (
            f"({self.can_edit_sql} OR {self.can_supervise_sql} OR cases.id IN "
            f"({related_cases_sql}))"
        )

    def check(self, db: sqlite3.Connection, condition: str, *case_ids: str) -> None:
        """Raise `PermissionDeniedError` unless all `case_ids` satisfy the SQL `condition`.

        A case that the viewer cannot read gets the same message as one that does not exist.
        """
        query = f"SELECT {condition} FROM cases WHERE id = ? AND {self.can_read_sql}"
        for case_id in () if self.is_educator else case_ids:
            if not (row := db.execute(query, (case_id,)).fetchone()):
                raise PermissionDeniedError("This case is not in the library.")
            if not row[0]:
                raise PermissionDeniedError("Only an educator can do that with this case.")


OWNER = Viewer()


class ViewerScopedStore:
    """Base class of a view's stores, which access a case only through these transactions."""

    def __init__(self, library: Library, viewer: Viewer = OWNER) -> None:
        self._library, self._viewer = library, viewer

    @contextmanager
    def _begin_read_as_viewer(self, *case_ids: str) -> Iterator[sqlite3.Connection]:
        with self._library.begin_read() as db:
            self._viewer.check(db, "true", *case_ids)
            yield db

    @contextmanager
    def _begin_write_as_viewer(self, *case_ids: str) -> Iterator[sqlite3.Connection]:
        """Open a write transaction that requires only read permission on `case_ids`.

        Used for comments and for enqueuing scan and Grad-CAM jobs.

        Raises:
            PermissionDeniedError: The viewer cannot read one of `case_ids`.
        """
        with self._library.begin_write() as db:
            self._viewer.check(db, "true", *case_ids)
            yield db

    @contextmanager
    def _begin_write_as_editor(self, *case_ids: str) -> Iterator[sqlite3.Connection]:
        with self._library.begin_write() as db:
            self._viewer.check(db, self._viewer.can_edit_sql, *case_ids)
            yield db
