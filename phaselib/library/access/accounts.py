"""Administration of accounts, their sessions, and library settings."""

import json
import secrets
import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass

from phaselib.errors import PhaselibError
from phaselib.library.access.audit_log import has_accounts, record_event
from phaselib.library.access.people import find_person_id, validate_name
from phaselib.library.access.permissions import Access, ViewerScopedStore
from phaselib.library.access.sessions import hash_password, reset_failed_logins
from phaselib.library.storage.reserve import fill_reserve
from phaselib.library.storage.schema import OWNER_ID
from phaselib.network.urls import normalize_host
from phaselib.serialization import deserialize, stored_keys

MAX_SESSION_HOURS = 720
_ROSTER_ROLE_BY_ACCESS = {"trainee": "Trainee", "educator": "Staff", "administrator": None}
_OWNER_COLUMN_BY_TABLE = {
    "cases": "added_by",
    "revisions": "confirmed_by",
    "comments": "author_id",
    "unsaved_work": "person_id",
    "uploads": "person_id",
    "live_recordings": "person_id",
}


@stored_keys("id name access temporary", session_count="sessions")
@dataclass(frozen=True)
class Account:
    id: int
    name: str
    access: Access
    temporary: bool
    session_count: int


def generate_temporary_password() -> str:
    """Return a random password without look-alike characters, so that it is easy to read out."""
    groups = ("".join(secrets.choice("acdefhjkmnprtwxy3479") for _ in range(4)) for _ in range(4))
    return "-".join(groups)


class Accounts(ViewerScopedStore):
    """Account administration. `View.accounts` restricts it to administrators."""

    def list_all(self) -> list[Account]:
        with self._library.begin_read() as db:
            rows = db.execute(
                "SELECT id, name, access, temporary, (SELECT count(*) FROM sessions WHERE "
                "sessions.person_id = id AND expires_at > ?) AS sessions "
                "FROM accounts JOIN people ON id = person_id ORDER BY fold(name)",
                (time.time(),),
            )
            return [deserialize(Account, dict(row)) for row in rows]

    def find_by_name(self, name: str) -> Account:
        with self._library.begin_read() as db:
            person_id = find_person_id(db, name)
        if not (matches := [account for account in self.list_all() if account.id == person_id]):
            raise PhaselibError(f'There is no account for "{name}".')
        return matches[0]

    def add(self, name: str, access: Access, password: str, temporary: bool = False) -> int:
        """Create an account for the person `name`, added if needed, and return the person's id.

        The first account must be an administrator. The owner's existing rows are reassigned to it.
        """
        name, password_hash = validate_name(name), hash_password(password)
        with self._library.begin_write() as db:
            if (is_first_account := not has_accounts(db)) and access != "administrator":
                raise PhaselibError("The first account must be an administrator's.")
            if not (person_id := find_person_id(db, name)):
                person_values = (name, _ROSTER_ROLE_BY_ACCESS[access])
                cursor = db.execute("INSERT INTO people (name, role) VALUES (?, ?)", person_values)
                person_id = cursor.lastrowid or 0
            account_values = (person_id, access, password_hash, temporary)
            if not db.execute(
                "INSERT OR IGNORE INTO accounts VALUES (?,?,?,?)", account_values
            ).rowcount:
                raise PhaselibError(f"{name} has an account already.")
            for table, column in _OWNER_COLUMN_BY_TABLE.items() if is_first_account else ():
                statement = f"UPDATE {table} SET {column} = ? WHERE {column} = {OWNER_ID}"
                db.execute(statement, (person_id,))
            record_event(db, self._viewer.name, f"added an account as {access}", description=name)
        fill_reserve(self._library.root)
        return person_id

    def set_access(self, account: Account, access: Access) -> None:
        statement = "UPDATE accounts SET access = ? WHERE person_id = ?"
        self._update_account(account, f"changed an account to {access}", statement, access)

    def set_password(self, account: Account, password: str, temporary: bool = False) -> None:
        statement = "UPDATE accounts SET password_hash = ?, temporary = ? WHERE person_id = ?"
        self._update_account(
            account, "reset a password", statement, hash_password(password), temporary
        )

    def revoke(self, account: Account) -> None:
        self._update_account(
            account, "ended all sessions", "DELETE FROM sessions WHERE person_id = ?"
        )

    def remove(self, account: Account) -> None:
        """Delete `account`. The person's cases and roster entry remain."""
        self._update_account(
            account, "removed an account", "DELETE FROM accounts WHERE person_id = ?"
        )

    def get_settings(self) -> tuple[int, list[str]]:
        """Return the session lifetime in hours, and the private hosts that URLs may point to."""
        return self._library.get_setting("session_hours"), self._library.get_setting("link_hosts")

    def save_settings(self, session_hours: int, link_hosts: Iterable[str]) -> None:
        if not 1 <= session_hours <= MAX_SESSION_HOURS:
            raise PhaselibError(f"A session can last from 1 to {MAX_SESSION_HOURS} hours.")
        hosts = list(
            dict.fromkeys(
                normalize_host(link_host) for link_host in link_hosts if link_host.strip()
            )
        )
        settings = {"session_hours": session_hours, "link_hosts": hosts}
        with self._library.begin_write() as db:
            rows = [(name, json.dumps(value)) for name, value in settings.items()]
            db.executemany("REPLACE INTO settings VALUES (?, ?)", rows)
            db.execute(
                "UPDATE sessions SET expires_at = min(expires_at, ?)",
                (time.time() + 3600 * session_hours,),
            )
            description = (
                f"sessions of {session_hours} h, links to {', '.join(hosts) or 'no private host'}"
            )
            record_event(db, self._viewer.name, "changed the settings", description=description)

    def _update_account(
        self, account: Account, action: str, statement: str, *values: object
    ) -> None:
        """Execute `statement` and end the account's sessions, so no open page keeps old access."""
        with self._library.begin_write() as db:
            db.execute(statement, (*values, account.id))
            _check_administrator_remains(db)
            db.execute("DELETE FROM sessions WHERE person_id = ?", (account.id,))
            reset_failed_logins(db, account.name)
            record_event(db, self._viewer.name, action, description=account.name)


def _check_administrator_remains(db: sqlite3.Connection) -> None:
    if not db.execute("SELECT 1 FROM accounts WHERE access = 'administrator'").fetchall():
        raise PhaselibError("This is the only administrator. Make someone else one first.")
