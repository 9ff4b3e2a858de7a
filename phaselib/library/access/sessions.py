"""Authentication and sessions. Passwords and tokens are stored only as hashes."""

import hashlib
import secrets
import sqlite3
import time
import unicodedata
from dataclasses import dataclass
from functools import cache
from threading import Semaphore

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from phaselib.errors import PhaselibError
from phaselib.library.access.audit_log import has_accounts, record_event
from phaselib.library.access.people import find_person_id, normalize_person_name
from phaselib.library.access.permissions import OWNER, PermissionDeniedError, Viewer
from phaselib.library.records import check_text_length
from phaselib.library.storage.store import Library
from phaselib.progress import format_estimate

MIN_PASSWORD_LENGTH = 12
MAX_PASSWORD_LENGTH = 1000
_MIN_DISTINCT_CHARACTERS = 5
# By name and address ("pair"), by name, and by address. The pair's limit is the lowest, so an
# attacker who tries a name at first locks out only their own address.
_MAX_FAILURES_BEFORE_BACKOFF = {"pair": 5, "name": 25, "address": 50}
_MAX_BACKOFF_S = 900
_FAILURE_EXPIRY_S = 24 * 3600
_HASHER = PasswordHasher()
_hash_semaphore = Semaphore(2)  # each hash takes 64 MB


class LoginRateLimitError(PermissionDeniedError):
    pass


@dataclass(frozen=True)
class Session:
    viewer: Viewer
    temporary: bool
    """The password is temporary, and grants no access until the user has changed it."""


def hash_password(password: str) -> str:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise PhaselibError(
            f"Choose a password of at least {MIN_PASSWORD_LENGTH} characters, such as four words."
        )
    check_text_length(password, MAX_PASSWORD_LENGTH, "a password")
    if len(set(password)) < _MIN_DISTINCT_CHARACTERS:
        raise PhaselibError(
            f"This password is too repetitive. Use {_MIN_DISTINCT_CHARACTERS} or more different "
            "characters."
        )
    with _hash_semaphore:
        return _HASHER.hash(unicodedata.normalize("NFKC", password))


class Sessions:
    def __init__(self, library: Library) -> None:
        self._library = library

    def is_required(self) -> bool:
        with self._library.begin_read() as db:
            return has_accounts(db)

    def find(self, token: str | None) -> Session | None:
        """Return the unexpired session for `token`. Without accounts, everyone is the owner."""
        with self._library.begin_read() as db:
            if not has_accounts(db):
                row = db.execute("SELECT presenting FROM people WHERE id = ?", (OWNER.id,))
                return Session(Viewer(presenting=bool(row.fetchone()[0])), False)
            session_row = db.execute(
                "SELECT id, name, access, presenting, temporary FROM sessions JOIN accounts USING "
                "(person_id) JOIN people ON id = person_id WHERE token_hash = ? AND expires_at > ?",
                (_hash_text(token or ""), time.time()),
            ).fetchone()
        if session_row is None:
            return None
        viewer = Viewer(
            session_row["id"],
            session_row["name"],
            session_row["access"],
            bool(session_row["presenting"]),
        )
        return Session(viewer, bool(session_row["temporary"]))

    def get_viewer(self, person_id: int) -> Viewer | None:
        """Return the viewer for a job that outlives a session, or None if the account is gone."""
        with self._library.begin_read() as db:
            query = (
                "SELECT id, name, access FROM accounts JOIN people ON id = person_id WHERE id = ?"
            )
            row = db.execute(query, (person_id,)).fetchone()
        return Viewer(*row) if row else OWNER if person_id == OWNER.id else None

    def sign_in(self, name: str, password: str, address: str) -> str:
        """Verify the credentials, and return the token of a new session."""
        account_row = self._verify_credentials(name, password, address)
        with self._library.begin_write() as db:
            record_event(db, account_row["name"], "signed in", description=f"from {address}")
            return self._create_session(db, account_row)

    def change_password(
        self, viewer: Viewer, old_password: str, new_password: str, address: str
    ) -> str:
        """Set `new_password`, end all sessions of `viewer`, and return a new session's token."""
        if new_password == old_password:
            raise PhaselibError("Choose another password than the one that you have.")
        password_hash = hash_password(new_password)
        account_row = self._verify_credentials(viewer.name, old_password, address)
        with self._library.begin_write() as db:
            db.execute("DELETE FROM sessions WHERE person_id = ?", (viewer.id,))
            token = self._create_session(db, account_row)
            db.execute(
                "UPDATE accounts SET password_hash = ?, temporary = 0 WHERE person_id = ?",
                (password_hash, viewer.id),
            )
            record_event(db, viewer.name, "changed their password")
        return token

    def sign_out(self, token: str) -> None:
        with self._library.begin_write() as db:
            db.execute("DELETE FROM sessions WHERE token_hash = ?", (_hash_text(token),))

    def extend(self, token: str, duration_s: float) -> None:
        """Extend a session to `duration_s` from now, if it expires within half of that time.

        This keeps a session from expiring during a live recording.
        """
        now = time.time()
        with self._library.begin_read() as db:
            where = "WHERE token_hash = ? AND expires_at BETWEEN ? AND ?"
            query_values = (_hash_text(token), now, now + duration_s / 2)
            if not db.execute(f"SELECT 1 FROM sessions {where}", query_values).fetchall():
                return
        with self._library.begin_write() as db:
            db.execute(
                f"UPDATE sessions SET expires_at = ? {where}", (now + duration_s, *query_values)
            )

    def _create_session(self, db: sqlite3.Connection, account_row: sqlite3.Row) -> str:
        token, now = secrets.token_urlsafe(32), time.time()
        db.execute("DELETE FROM sessions WHERE expires_at < ?", (now,))
        expires_at = now + 3600 * self._library.get_setting("session_hours")
        cursor = db.execute(
            "INSERT INTO sessions SELECT ?, person_id, ? FROM accounts "
            "WHERE person_id = ? AND password_hash = ?",
            (_hash_text(token), expires_at, account_row["id"], account_row["password_hash"]),
        )
        if not cursor.rowcount:
            raise PermissionDeniedError("The account has just been changed. Sign in again.")
        return token

    def _verify_credentials(self, name: str, password: str, address: str) -> sqlite3.Row:
        """Return the account's row if `password` is correct.

        The attempt is counted before verification, so concurrent attempts cannot bypass the limit.
        """
        # The name is hashed, since users sometimes type a password into the name field.
        name_hash = _hash_text(normalize_person_name(name).casefold())
        keys = {"pair": f"{name_hash} {address}", "name": name_hash, "address": address}
        with self._library.begin_write() as db:
            _record_login_attempt(db, keys)
            account_row: sqlite3.Row | None = db.execute(
                "SELECT * FROM accounts JOIN people ON id = person_id WHERE id = ?",
                (find_person_id(db, name),),
            ).fetchone()
        is_valid = _verify_password(
            account_row["password_hash"] if account_row else _get_decoy_hash(), password
        )
        with self._library.begin_write() as db:
            if account_row and is_valid:
                db.execute("DELETE FROM guesses WHERE key = ?", (keys["pair"],))
                decrement_sql = "UPDATE guesses SET count = count - 1 WHERE key IN (?, ?)"
                db.execute(decrement_sql, (name_hash, address))
                return account_row
            actor_name = account_row["name"] if account_row else "Unknown name"
            record_event(db, actor_name, "gave a wrong password", description=f"from {address}")
        raise PermissionDeniedError("The name or the password is wrong.")


def reset_failed_logins(db: sqlite3.Connection, name: str) -> None:
    db.execute("DELETE FROM guesses WHERE key LIKE ?", (_hash_text(name.casefold()) + "%",))


def _record_login_attempt(db: sqlite3.Connection, keys: dict[str, str]) -> None:
    """Count an attempt under each of `keys`, or raise `LoginRateLimitError` during a backoff."""
    now = time.time()
    db.execute("DELETE FROM guesses WHERE last_at < ? OR count < 1", (now - _FAILURE_EXPIRY_S,))
    for kind, key in keys.items():
        for count, last_at in db.execute("SELECT count, last_at FROM guesses WHERE key = ?", [key]):
            excess_count = min(count - _MAX_FAILURES_BEFORE_BACKOFF[kind], 20)
            if (
                excess_count >= 0
                and (remaining_s := last_at + min(10 * 2**excess_count, _MAX_BACKOFF_S) - now) > 0
            ):
                raise LoginRateLimitError(
                    f"Too many wrong passwords. Try again in {format_estimate(remaining_s)}."
                )
    db.executemany(
        "INSERT INTO guesses VALUES (?1, 1, ?2) ON CONFLICT DO UPDATE SET count = count + 1, "
        "last_at = ?2",
        [(key, now) for key in keys.values()],
    )


def _verify_password(password_hash: str, password: str) -> bool:
    try:
        with _hash_semaphore:
            return _HASHER.verify(password_hash, unicodedata.normalize("NFKC", password))
    except VerificationError:
        return False


@cache
def _get_decoy_hash() -> str:
    """Return a hash to verify for unknown names, so that timing does not reveal accounts."""
    return hash_password(secrets.token_hex())


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
