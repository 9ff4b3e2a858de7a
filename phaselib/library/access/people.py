"""The roster of surgeons."""

import datetime
import sqlite3
import unicodedata
from dataclasses import replace

from phaselib.errors import PhaselibError
from phaselib.formats.dates import check_date
from phaselib.library.access.anonymization import anonymize_people
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.records import ROLES, Person, check_text_length
from phaselib.library.storage.schema import OWNER_ID

MAX_NAME_LENGTH = 100
MAX_TRAINING_YEAR = 12


class Roster(ViewerScopedStore):
    def list_people(self, include_outside: bool = False) -> list[Person]:
        """Return the roster. A trainee gets only self and the participants of readable cases."""
        with self._library.begin_read() as db:
            people = (
                anonymize_people(_list_people(db)) if self._viewer.presenting else _list_people(db)
            )
            people = [person for person in people if include_outside or not person.source]
            if self._viewer.is_educator:
                return people
            visible_ids = {self._viewer.id, *self._count_cases(db)}
        return [person for person in people if person.id in visible_ids]

    def list_anonymous_people(self) -> dict[int, Person]:
        """Return all people by id without names, for building references by role and year."""
        with self._library.begin_read() as db:
            return {person.id: replace(person, name="") for person in _list_people(db)}

    def get_names(self, include_outside: bool = True) -> dict[int, str]:
        """Return the names by person id. All names that pages display come from this method."""
        return {person.id: person.name for person in self.list_people(include_outside)}

    def save(
        self,
        person_id: int | None,
        name: str,
        role: str,
        training_year: int | None,
        since: datetime.date | None = None,
    ) -> int:
        """Change a person, or add one if `person_id` is None."""
        self._viewer.require("administrator", "change the roster")
        name = validate_name(name)
        check_date(since)
        if role not in ROLES:
            raise PhaselibError(f"The role must be one of {', '.join(ROLES)}.")
        if training_year is not None and not 1 <= training_year <= MAX_TRAINING_YEAR:
            raise PhaselibError(f"The training year must be from 1 to {MAX_TRAINING_YEAR}.")
        with self._library.begin_write() as db:
            check_on_roster(db, person_id)
            if (existing_id := find_person_id(db, name)) not in (None, person_id):
                if person_id or existing_id in (person.id for person in _list_people(db)):
                    raise PhaselibError(f"{name} is already on the roster.")
                person_id = existing_id  # has an account, but is not on the roster yet
            cursor = db.execute(
                "INSERT INTO people (id, name, role, training_year, since) VALUES (?, ?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET name = excluded.name, role = excluded.role, "
                "training_year = excluded.training_year, since = excluded.since RETURNING id",
                (person_id, name, role, training_year, since and since.isoformat()),
            )
            return int(cursor.fetchall()[0]["id"])

    def get_supervisor_names(self) -> dict[int, str]:
        """Return the names of those who can supervise, by id. Trainees need them to ask."""
        with self._library.begin_read() as db:
            return {} if self._viewer.presenting else _fetch_supervisor_names(db)

    def get_reviewer_names(self) -> dict[int, str]:
        """Return the supervisors who can receive a request: on a server, those with an account."""
        with self._library.begin_read() as db:
            account_ids = {row[0] for row in db.execute("SELECT person_id FROM accounts")}
        names = self.get_supervisor_names()
        return {key: name for key, name in names.items() if key in account_ids or not account_ids}

    def get_name(self, person_id: int | None) -> str | None:
        """Return the name of a rater or a supervisor, who need not be on the roster."""
        if self._viewer.presenting or person_id in (None, OWNER_ID):
            return None
        with self._library.begin_read() as db:
            return fetch_person_name(db, person_id)

    def count_cases(self) -> dict[int, int]:
        with self._library.begin_read() as db:
            return self._count_cases(db)

    def remove(self, person_id: int) -> None:
        """Remove a person from the roster. If rows still reference them, only clear their role."""
        self._viewer.require("administrator", "change the roster")
        with self._library.begin_write() as db:
            if person_id in self._count_cases(db):
                raise PhaselibError("This surgeon has cases. Give them to someone else first.")
            try:
                db.execute("DELETE FROM people WHERE id = ? AND role IS NOT NULL", (person_id,))
            except sqlite3.IntegrityError:
                db.execute("UPDATE people SET role = NULL WHERE id = ?", (person_id,))

    def _count_cases(self, db: sqlite3.Connection) -> dict[int, int]:
        visible_sql = f"SELECT surgeon_id, id FROM cases WHERE {self._viewer.can_read_sql}"
        performers_sql = (
            "SELECT person_id, case_id FROM performers WHERE case_id IN (SELECT id FROM visible)"
        )
        participations_sql = f"SELECT * FROM visible UNION {performers_sql}"
        return dict(
            db.execute(
                f"WITH visible AS ({visible_sql}) SELECT surgeon_id, count(*) "
                f"FROM ({participations_sql}) GROUP BY 1"
            )
        )


def normalize_person_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def validate_name(name: str) -> str:
    if not (name := normalize_person_name(name)):
        raise PhaselibError("Give a name.")
    check_text_length(name, MAX_NAME_LENGTH, "a name")
    return name


def find_person_id(db: sqlite3.Connection, name: str) -> int | None:
    """Return the id of the person `name`, on the roster or not. The name is also the login name."""
    rows = db.execute("SELECT id, name FROM people WHERE id != ?", (OWNER_ID,))
    folded_name = normalize_person_name(name).casefold()
    return next(
        (row["id"] for row in rows.fetchall() if row["name"].casefold() == folded_name), None
    )


def fetch_person_name(db: sqlite3.Connection, person_id: int | None) -> str | None:
    row = db.execute("SELECT name FROM people WHERE id = ?", (person_id,)).fetchone()
    return row[0] if row else None


def find_or_add_person(
    db: sqlite3.Connection, name: str, role: str, source: str | None = None
) -> int:
    cursor = db.execute(
        "INSERT INTO people (id, name, role, source) VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET role = ifnull(role, excluded.role) RETURNING id",
        (find_person_id(db, name), validate_name(name), role, source),
    )
    return int(cursor.fetchall()[0]["id"])


def check_on_roster(db: sqlite3.Connection, person_id: int | None) -> None:
    if person_id is not None and person_id not in (person.id for person in _list_people(db)):
        raise PhaselibError("That surgeon is no longer on the roster.")


def check_supervisor(db: sqlite3.Connection, person_id: int | None) -> None:
    if person_id is not None and person_id not in _fetch_supervisor_names(db):
        raise PhaselibError("A supervisor must be staff, a fellow or an educator.")


def _fetch_supervisor_names(db: sqlite3.Connection) -> dict[int, str]:
    return dict(
        db.execute(
            "SELECT id, name FROM people WHERE (role IN ('Staff', 'Fellow') AND source ISNULL) "
            "OR id IN (SELECT person_id FROM accounts WHERE access != 'trainee') ORDER BY "
            "fold(name)"
        )
    )


def _list_people(db: sqlite3.Connection) -> list[Person]:
    rows = db.execute("SELECT * FROM people WHERE role IS NOT NULL ORDER BY fold(name)")
    return [
        Person(
            row["id"],
            row["name"],
            row["role"],
            row["training_year"],
            datetime.date.fromisoformat(row["since"]) if row["since"] else None,
            row["source"],
        )
        for row in rows
    ]
